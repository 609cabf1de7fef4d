"""The maps that are painted from keypoints: heatmaps, limb fields (PAFs) and the loss's weights."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.batch_format import BatchFormat, common_size
from pixfeed.errors import BadSample
from pixfeed.fields.kind import Follower, Movement, by_sample
from pixfeed.fields.kinds.rasters import MovedRaster
from pixfeed.fields.names import Fields
from pixfeed.fields.paint import Sheet, Style, paint
from pixfeed.fields.skeleton import drawn_as
from pixfeed.plan.requests import row_addresses
from pixfeed.support.addresses import address_of

_FLOAT = np.dtype(np.float32)
_CPM_JOINTS = 14  # of MPII's 15: the 4-channel form has no torso
_BICUBIC_MIDPOINT = (-0.09375, 0.59375, 0.59375, -0.09375)
_SECONDS_PER_VALUE = 1e-9


class MapOptions(NamedTuple):
    """As `PoseTargets` takes them."""

    stride: int
    sigma: float
    center_sigma: float
    is_caffe: bool
    has_limbs: bool  # as the form "paf" has, and "cpm" has not
    step: str  # in words, for errors


def _midpoints(keypoints: NDArray[np.float64], ends: NDArray[np.int64]) -> NDArray[np.float64]:
    """A joint half way between each pair of keypoints. It is as visible as the less visible of them."""
    one = keypoints[:, ends[:, 0]]
    other = keypoints[:, ends[:, 1]]
    joints = np.ascontiguousarray((one + other) / 2)
    is_unlabelled = one[..., 2] * other[..., 2] == 0
    joints[..., 2] = np.where(is_unlabelled, 0, np.minimum(one[..., 2], other[..., 2]))
    return joints


def _shrinking_taps(options: MapOptions) -> Sequence[float]:
    """The weights that shrink the mask to one value a cell: the mean, or as Caffe did a bicubic look at its middle."""
    if not options.is_caffe:
        return (1 / options.stride,) * options.stride
    return (1,) if options.stride % 2 else _BICUBIC_MIDPOINT


def joint_count(movement: Movement, step: str) -> int:
    """The number of keypoints that each person has. Raises BadSample, naming the `step`, if nothing shows it."""
    images = movement.draft.original
    if movement.objects is None or movement.objects.keypoint_count is None or movement.skeleton is None:
        raise images.error(f"{step} draws from the field 'keypoints', and there is none")
    count = movement.objects.keypoint_count or len(movement.skeleton.names)
    if not count:
        remedy = "keypoints must have shape (0, K, 3), to say how many joints to draw"
        raise images.error(f"{step}: with no people, {remedy}")
    return count


def check_cells(movement: Movement, stride: int, step: str) -> None:
    """Raise BadSample for an image whose maps would be empty."""
    plan = movement.plan
    is_small = np.minimum(plan.height, plan.width) < stride
    if is_small.any():
        sample = int(is_small.argmax()) // plan.copies
        raise movement.draft.original.error(f"{step}: the image is smaller than one cell", sample)


class PoseMaps(Follower):
    """Paints the fields `names`. It must run after the `mask`, which it shrinks into the weights."""

    has_work = True

    def __init__(self, options: MapOptions, names: Sequence[str], movement: Movement, mask: Follower | None) -> None:
        self._options = options
        self._names = names
        self._plan = plan = movement.plan
        self._mask = mask if isinstance(mask, MovedRaster) else None
        count = joint_count(movement, options.step)
        self._check_mask(movement)
        check_cells(movement, options.stride, options.step)
        objects = movement.objects
        assert objects is not None and movement.skeleton is not None

        keypoints = objects.joints(movement.skeleton)
        skeleton, ends = drawn_as(movement.skeleton, count)
        if not options.has_limbs and skeleton.names[_CPM_JOINTS:] == ("torso",):
            ends = ends[:_CPM_JOINTS]
        self._joints = _midpoints(keypoints.reshape(-1, count, 3), np.array(ends))
        self._limbs = np.array(skeleton.limbs if options.has_limbs else (), np.int64)
        self._taps = np.array(_shrinking_taps(options), np.float32)
        self._style = self._new_style()

        self._sheets = np.zeros(len(plan.rows), Sheet.dtype)
        self._sheets["first"] = objects.starts[:-1]
        self._sheets["end"] = objects.starts[1:]
        people = objects.people() if "center_map" in names else None
        if people is not None:
            self._sheets["center_x"] = people[:, 0]
            self._sheets["center_y"] = people[:, 1]

    def _check_mask(self, movement: Movement) -> None:
        images = movement.draft.original
        step = self._options.step
        if self._mask and (self._mask.dtype != np.uint8 or self._mask.pixel_shape):
            raise images.error(f"{step} weights the loss by mask / 255, so the mask must be (H, W) uint8")
        if self._mask and self._mask.scale != 1:
            raise images.error(f"{step} weights the loss by the mask, so that must have the image's size")

    def _new_style(self) -> NDArray[np.void]:
        options = self._options
        joints = (self._joints.shape[1], address_of(self._joints))
        limbs = (len(self._limbs), address_of(self._limbs))
        taps = (len(self._taps), address_of(self._taps))
        sizes = (options.stride, options.sigma, options.center_sigma)
        return np.array((*sizes, options.is_caffe, *joints, *limbs, *taps), Style.dtype)

    def _channels(self) -> dict[str, int]:
        """Of each map that has a cell for every `stride` pixels, in the order of Caffe's label blob."""
        heatmaps = self._joints.shape[1] + 1  # the last is the background
        pafs = self._limbs.size
        if self._options.has_limbs:
            return {"weights": pafs + heatmaps, "pafs": pafs, "heatmaps": heatmaps}
        return {"primary_heatmaps": heatmaps, "heatmaps": heatmaps}

    def allocate(self, rows: range, batch_format: BatchFormat) -> Fields:
        height, width, _ = common_size(self._plan, rows, batch_format)
        count = len(rows)
        cells = (height // self._options.stride, width // self._options.stride)
        channels = self._channels()

        maps: dict[str, NDArray[Any]] = {}
        blob = {}
        if "label" in self._names:  # the other maps are then parts of that
            blob["label"] = batch_format.empty((count, sum(channels.values()), *cells), _FLOAT)
            ends = np.cumsum(list(channels.values()))
            maps = dict(zip(channels, np.split(blob["label"], ends[:-1], axis=1), strict=True))
        else:
            for name in filter(self._names.__contains__, channels):
                maps[name] = batch_format.empty((count, channels[name], *cells), _FLOAT)
        if "center_map" in self._names:
            maps["center_map"] = batch_format.empty((count, 1, height, width), _FLOAT)

        sheets = self._sheets[rows.start : rows.stop]
        for name, array in maps.items():
            sheets[name] = row_addresses(array)
        sheets["height"] = height
        sheets["width"] = width
        sheets["mask"] = self._mask.addresses[rows.start : rows.stop] if self._mask else 0

        maps |= blob
        return {name: np.moveaxis(maps[name], 1, 3) if batch_format.maps_last else maps[name] for name in self._names}

    def run(self, first: int, end: int) -> list[BadSample]:
        sheets = self._sheets[first * self._plan.copies : end * self._plan.copies]
        scratch_sizes = sheets["width"] * (sheets["height"] // self._options.stride**2 + 1)
        paint(sheets, len(sheets), self._style, np.empty(scratch_sizes.max(), np.float32))
        return []

    def costs(self) -> NDArray[np.float64]:
        cells = self._plan.height * self._plan.width / self._options.stride**2
        return by_sample(cells * (self._joints.shape[1] + self._limbs.size) * _SECONDS_PER_VALUE, self._plan)
