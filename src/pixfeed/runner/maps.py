"""The fields that `PoseTargets` draws."""

from collections.abc import Collection
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.batch_format import BatchFormat
from pixfeed.errors import BadSample
from pixfeed.fields.moved import Moved
from pixfeed.fields.paint import Sheet, Style, paint
from pixfeed.fields.skeleton import Skeleton, drawn_as
from pixfeed.plan.table import Plan
from pixfeed.runner.canvas import Arrays, Block, Canvas
from pixfeed.runner.layers import Layer
from pixfeed.steps.pose import PoseTargets

_FLOAT = np.dtype(np.float32)
_CPM_JOINTS = 14  # of MPII's 15: the 4-channel form has no torso
_BICUBIC_MIDPOINT = (-0.09375, 0.59375, 0.59375, -0.09375)


def _midpoints(keypoints: NDArray[np.float64], ends: NDArray[np.int64]) -> NDArray[np.float64]:
    one, other = keypoints[:, ends[:, 0]], keypoints[:, ends[:, 1]]
    joints = np.ascontiguousarray((one + other) / 2)
    joints[..., 2] = np.where(one[..., 2] * other[..., 2] == 0, 0, np.minimum(one[..., 2], other[..., 2]))
    return joints


class Maps(Canvas):
    """It must run after the layer of the mask, which it shrinks into the weights."""

    def __init__(
        self,
        step: PoseTargets,
        names: Collection[str],
        plan: Plan,
        moved: Moved,
        skeleton: Skeleton,
        mask: Layer | None,
    ) -> None:
        self._step, self._names, self._plan, self._mask = step, [n for n in step.makes if n in names], plan, mask
        if mask and not mask.is_grey_bytes:
            raise BadSample(0, f"{step} weights the loss by mask / 255, so the mask must be (H, W) uint8")
        if (small := np.minimum(plan.height, plan.width) < step.stride).any():
            raise BadSample(int(small.argmax()) // plan.copies, f"{step}: the image is smaller than one cell")
        keypoints = moved.joints(skeleton)
        count = keypoints.shape[1] or len(skeleton.names)
        if not count:
            raise BadSample(
                0, f"{step}: with no people, keypoints must have shape (0, K, 3), to say how many joints to draw"
            )
        self.skeleton, ends = drawn_as(skeleton, count)
        is_cpm_mpii = step.form == "cpm" and self.skeleton.names[_CPM_JOINTS:] == ("torso",)
        self._joints = _midpoints(
            keypoints.reshape(-1, count, 3), np.array(ends[:_CPM_JOINTS] if is_cpm_mpii else ends)
        )
        self._limbs = np.array(self.skeleton.limbs if step.form == "paf" else (), np.int64)
        caffe, stride = step.rules == "caffe", step.stride
        taps = ((1,) if stride % 2 else _BICUBIC_MIDPOINT) if caffe else (1 / stride,) * stride
        self._taps = np.array(taps, np.float32)
        tables = [(self._joints.shape[1], self._joints.ctypes.data)]
        tables += [(len(table), table.ctypes.data) for table in (self._limbs, self._taps)]
        self._style = np.array((stride, step.sigma, step.center_sigma, caffe, *chain(*tables)), Style.dtype)
        self._sheets = sheets = np.zeros(len(plan.rows), Sheet.dtype)
        sheets["first"], sheets["end"] = moved.starts[:-1], moved.starts[1:]
        if "center_map" in self._names and (people := moved.people()) is not None:
            sheets["center_x"], sheets["center_y"] = people[:, 0], people[:, 1]

    def allocate(self, block: Block, room: BatchFormat) -> Arrays:
        count, stride, sheets = block.end - block.first, self._step.stride, self._sheets[block.first : block.end]
        grid, heatmaps, pafs = (
            (block.height // stride, block.width // stride),
            self._joints.shape[1] + 1,
            self._limbs.size,
        )
        is_paf = self._step.form == "paf"
        channels = {"weights": pafs + heatmaps, "pafs": pafs} if is_paf else {"primary_heatmaps": heatmaps}
        channels["heatmaps"] = heatmaps
        if "label" in self._names:
            label = room.empty((count, sum(channels.values()), *grid), _FLOAT)
            maps = dict(zip(channels, np.split(label, np.cumsum(list(channels.values()))[:-1], axis=1), strict=True))
        else:
            maps = {
                name: room.empty((count, size, *grid), _FLOAT) for name, size in channels.items() if name in self._names
            }
        if "center_map" in self._names:
            maps["center_map"] = room.empty((count, 1, block.height, block.width), _FLOAT)
        for name, array in maps.items():
            sheets[name] = array.ctypes.data + array.strides[0] * np.arange(count)
        sheets["height"], sheets["width"] = block.height, block.width
        sheets["mask"] = self._mask.addresses[block.first : block.end] if self._mask else 0
        maps |= {"label": label} if "label" in self._names else {}
        return {name: np.moveaxis(maps[name], 1, 3) if room.maps_last else maps[name] for name in self._names}

    def run(self, first: int, end: int) -> list[BadSample]:
        sheets = self._sheets[first * self._plan.copies : end * self._plan.copies]
        cells = sheets["width"] * (sheets["height"] // self._step.stride**2 + 1)
        paint(sheets, len(sheets), self._style, np.empty(cells.max(), np.float32))
        return []

    def costs(self) -> NDArray[np.float64]:
        cells = (self._plan.height * self._plan.width).reshape(-1, self._plan.copies).sum(axis=1) / self._step.stride**2
        seconds: NDArray[np.float64] = cells * (self._joints.shape[1] + self._limbs.size) * 1e-9
        return seconds
