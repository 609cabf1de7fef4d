"""A mask for each object, as (n, H, W)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.batch_format import BatchFormat, common_size
from pixfeed.errors import BadSample
from pixfeed.fields.follow import KEPT, OUTSIDE
from pixfeed.fields.kind import Follower, Movement
from pixfeed.fields.kinds.objects import PerObject
from pixfeed.fields.moved import MovedObjects
from pixfeed.fields.names import Fields
from pixfeed.fields.resampled import Resampled
from pixfeed.plan.draft import Draft
from pixfeed.plan.primitives import Images
from pixfeed.support.columns import Column, Lazy, Ragged, starts_of

_SECONDS_PER_SAMPLE = 1e-4  # Python's share


class _Slot(NamedTuple):
    """Where a row's masks go. Their array is made only when it is known how many are kept."""

    batch: list[Any]
    place: int
    size: tuple[int, int]


class _MovedMasks(Resampled):
    """A sample's masks move as the channels of one picture."""

    def __init__(self, name: str, column: Column, draft: Draft, objects: MovedObjects) -> None:
        most = max(int(objects.counts.max()), 1)
        plan = draft.layer_plan("uint8", most, lambda _: [0] * most, nearest=True, mirrors=False)
        super().__init__(name, column, draft.original, plan)
        self._objects = objects
        self._slots: dict[int, _Slot] = {}

    def allocate(self, rows: range, batch_format: BatchFormat) -> Fields:
        height, width, _ = common_size(self._plan, rows, batch_format)
        batch: list[Any] = [None] * len(rows)
        for place, row in enumerate(rows):
            self._slots[row] = _Slot(batch, place, (height, width))
        return {self._name: batch}

    def _run_one(self, number: int, values: NDArray[Any]) -> list[BadSample]:
        copies = self._plan.copies
        rows = range(number * copies, (number + 1) * copies)
        fates = self._objects.fates_of(rows).reshape(copies, -1)
        is_needed = (fates == KEPT).any(axis=0)
        slots = [self._slots.pop(row) for row in rows]
        outputs = [np.zeros((np.count_nonzero(is_needed), *slot.size), np.uint8) for slot in slots]

        errors = []
        if is_needed.any():
            self._check_size(number, values.shape[1:], values.shape)
            masks = _as_bytes(values if is_needed.all() else values[is_needed])
            errors = self._move(number, masks, rows, outputs)
            if self._objects.go_by_masks:
                had_pixels = masks.any(axis=(1, 2))
                for row_fates, output in zip(fates, outputs, strict=True):
                    row_fates[had_pixels & ~output.any(axis=(1, 2))] = OUTSIDE

        dtype = values.dtype if values.ndim == 3 else np.dtype(np.uint8)
        for slot, row_fates, output in zip(slots, fates, outputs, strict=True):
            is_kept = row_fates[is_needed] == KEPT
            kept = output if is_kept.all() else output[is_kept]
            slot.batch[slot.place] = kept.view(dtype) if dtype.itemsize == 1 else kept.astype(dtype)
        return errors

    def _move(self, number: int, masks: NDArray[np.uint8], rows: range, outputs: list[NDArray[Any]]) -> list[BadSample]:
        for row, output in zip(rows, outputs, strict=True):
            self._backend.aim(row, output.transpose(1, 2, 0)[None])
        with self._backend.inputs.pointed_at(number, masks.transpose(1, 2, 0)):
            return self._backend.run(number, number + 1)

    def costs(self) -> NDArray[np.float64]:
        seconds: NDArray[np.float64] = super().costs() / self._plan.channels * self._objects.counts
        return seconds + _SECONDS_PER_SAMPLE


def _as_bytes(masks: NDArray[Any]) -> NDArray[np.uint8]:
    if masks.itemsize == 1:
        return masks.view(np.uint8)
    narrow = masks.clip(0, 255).astype(np.uint8)
    if (narrow != masks).any():
        raise ValueError("its instance_masks must be whole numbers from 0 to 255")
    return narrow


class InstanceMasks(PerObject):
    """They take the nearest pixel, and are padded with 0. With no boxes or keypoints, they decide which objects go."""

    name = "instance_masks"
    is_costly = True

    def follow(self, name: str, column: Column, movement: Movement) -> Follower:
        assert movement.objects is not None
        return _MovedMasks(name, column, movement.draft, movement.objects)

    def flatten(self, name: str, column: Column, images: Images) -> Ragged | None:
        """Only their numbers, since the masks themselves stay where they are until a worker moves them."""
        if isinstance(column, Lazy):
            return None
        starts = starts_of([len(column[row]) for row in range(len(column))])
        return Ragged(np.arange(starts[-1]), starts)

    def picture_of(self, value: Any) -> NDArray[Any]:
        return np.moveaxis(np.asarray(value), 0, -1)

    def join(self, parts: Sequence[Any], corners: NDArray[np.int64], size: tuple[int, int]) -> Any:
        masks = np.zeros((sum(map(len, parts)), *size), max(parts, key=len).dtype)
        first = 0
        for part, (top, left) in zip(parts, corners.tolist(), strict=True):
            count, height, width = part.shape
            masks[first : first + count, top : top + height, left : left + width] = part
            first += count
        return masks
