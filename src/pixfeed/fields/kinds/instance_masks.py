"""A mask for each object, as (n, H, W). They are drawn from the moved outlines, or else are moved as bitmaps."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.batch_format import BatchFormat, common_size
from pixfeed.errors import BadSample
from pixfeed.fields.follow import KEPT, OUTSIDE
from pixfeed.fields.kind import Follower, Movement, by_sample
from pixfeed.fields.kinds.objects import PerObject
from pixfeed.fields.moved import MovedObjects
from pixfeed.fields.names import Fields
from pixfeed.fields.objects import is_blank, is_to_be_made
from pixfeed.fields.outlines.drawing import aim, draw, stencils_for
from pixfeed.fields.resampled import Resampled
from pixfeed.plan.draft import Draft
from pixfeed.plan.primitives import Images
from pixfeed.plan.table import Plan
from pixfeed.support.columns import Column, Ragged, starts_of

_SECONDS_PER_SAMPLE = 1e-4  # Python's share
_SECONDS_PER_DRAWN_CELL = 5e-11  # most of a mask is never touched
_SECONDS_PER_DRAWN_MASK = 3e-6


def _cells(pixels: Any, stride: Any) -> Any:
    """How many cells cover so many pixels."""
    return -(-pixels // stride)


class _DrawnMasks(Follower):
    """A batch's masks lie in one array, and a chunk's are drawn in one native call."""

    has_work = True

    def __init__(self, name: str, plan: Plan, objects: MovedObjects, stride: int) -> None:
        self._name = name
        self._plan = plan
        self._stride = stride
        self._paths = objects.paths_to_draw()
        kept = objects.kept_numbers(range(len(plan.height)))
        self._starts = kept.starts
        heights = _cells(plan.height, stride)[kept.owners]
        widths = _cells(plan.width, stride)[kept.owners]
        self._stencils = stencils_for(self._paths, kept.values, heights, widths)

    def allocate(self, rows: range, batch_format: BatchFormat) -> Fields:
        height, width, _ = common_size(self._plan, rows, batch_format)
        starts = self._starts[rows.start : rows.stop + 1]
        stencils = self._stencils[starts[0] : starts[-1]]
        # Large blocks of zeros come straight from the system, which provides only the pages that are touched.
        masks = np.zeros((len(stencils), _cells(height, self._stride), _cells(width, self._stride)), np.uint8)
        aim(stencils, masks)
        return {self._name: Ragged(masks, starts - starts[0]).split()}

    def run(self, first: int, end: int) -> list[BadSample]:
        copies = self._plan.copies
        draw(self._stencils[self._starts[first * copies] : self._starts[end * copies]], self._stride)
        return []

    def costs(self) -> NDArray[np.float64]:
        cells = self._plan.height * self._plan.width / self._stride**2
        by_row = np.diff(self._starts) * (_SECONDS_PER_DRAWN_MASK + _SECONDS_PER_DRAWN_CELL * cells)
        return by_sample(by_row, self._plan)


class _Slot(NamedTuple):
    """Where a row's masks go. Their array is made only when it is known how many are kept."""

    batch: list[Any]
    place: int
    size: tuple[int, int]


class _MovedMasks(Resampled):
    """A sample's masks move as the channels of one picture.

    With `redraws`, those of a sample whose objects all have outlines are drawn from these instead.
    """

    def __init__(self, name: str, column: Column, draft: Draft, objects: MovedObjects, redraws: bool) -> None:
        most = max(int(objects.counts.max()), 1)
        plan = draft.layer_plan("uint8", most, lambda _: [0] * most, nearest=True, mirrors=False)
        super().__init__(name, column, draft.original, plan)
        self._objects = objects
        self._stride = draft.mask_stride
        self._moves_pixels = draft.moves_pixels
        self._paths = objects.paths_to_draw() if redraws else None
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
        if stride := self._stride_so_far(number, values):
            for slot, row_fates in zip(slots, fates, strict=True):
                missing = _cells(np.array(slot.size), stride) - values.shape[1:]
                padding = [(0, 0), *((0, max(cells, 0)) for cells in missing)]
                slot.batch[slot.place] = np.pad(values[row_fates == KEPT], padding)
            return []
        dtype = values.dtype if values.ndim == 3 else np.dtype(np.uint8)
        if self._paths is not None and self._objects.all_have_outlines(number):
            for row, slot in zip(rows, slots, strict=True):
                slot.batch[slot.place] = _as_type(self._drawn(self._paths, row, slot.size), dtype)
            return []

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

        for slot, row_fates, output in zip(slots, fates, outputs, strict=True):
            is_kept = row_fates[is_needed] == KEPT
            kept = _sampled(output if is_kept.all() else output[is_kept], self._stride)
            slot.batch[slot.place] = _as_type(kept, dtype)
        return errors

    def _drawn(self, paths: Ragged, row: int, size: tuple[int, int]) -> NDArray[np.uint8]:
        kept = self._objects.kept_numbers(range(row, row + 1))
        masks = np.zeros((len(kept.values), *_cells(np.array(size), self._stride)), np.uint8)
        height = _cells(self._plan.height[row], self._stride)
        width = _cells(self._plan.width[row], self._stride)
        stencils = stencils_for(paths, kept.values, height, width)
        aim(stencils, masks)
        draw(stencils, self._stride)
        return masks

    def _stride_so_far(self, number: int, values: NDArray[Any]) -> int | None:
        """The stride that an earlier stage has given these masks, if any. Raises ValueError if they must move."""
        size = np.array([self._images.height[number], self._images.width[number]])
        if values.ndim != 3 or 0 in values.shape[1:]:
            return None
        stride = int(_cells(size, np.array(values.shape[1:])).max())
        if stride == 1 or (_cells(size, stride) != values.shape[1:]).any():
            return None
        if self._moves_pixels:
            found = f"its {self._name} have shape {values.shape}, but the image is {size[0]} x {size[1]}"
            raise ValueError(f"{found}. Masks must have its size while it moves; put any MaskStride last")
        return stride

    def _move(self, number: int, masks: NDArray[np.uint8], rows: range, outputs: list[NDArray[Any]]) -> list[BadSample]:
        for row, output in zip(rows, outputs, strict=True):
            self._backend.aim(row, output.transpose(1, 2, 0)[None])
        with self._backend.inputs.pointed_at(number, masks.transpose(1, 2, 0)):
            return self._backend.run(number, number + 1)

    def costs(self) -> NDArray[np.float64]:
        seconds: NDArray[np.float64] = super().costs() / self._plan.channels * self._objects.counts
        return seconds + _SECONDS_PER_SAMPLE


def _sampled(masks: NDArray[np.uint8], stride: int) -> NDArray[np.uint8]:
    """The pixel in the middle of each cell."""
    if stride == 1:
        return masks
    rows, columns = ((np.arange(0, side, stride) + stride // 2).clip(max=side - 1) for side in masks.shape[1:])
    return masks.take(rows, axis=1).take(columns, axis=2)


def _as_type(masks: NDArray[np.uint8], dtype: np.dtype[Any]) -> NDArray[Any]:
    return masks.view(dtype) if dtype.itemsize == 1 else masks.astype(dtype)


def _as_bytes(masks: NDArray[Any]) -> NDArray[np.uint8]:
    if masks.itemsize == 1:
        return masks.view(np.uint8)
    narrow = masks.clip(0, 255).astype(np.uint8)
    if (narrow != masks).any():
        raise ValueError("its instance_masks must be whole numbers from 0 to 255")
    return narrow


class InstanceMasks(PerObject):
    """Bitmaps take the nearest pixel, and are padded with 0. With no other shapes, they decide which objects go."""

    name = "instance_masks"
    is_costly = True

    def follow(self, name: str, column: Column, movement: Movement) -> Follower:
        assert movement.objects is not None
        draft = movement.draft
        # Another library's transform gives the masks that it would make of the source's.
        is_foreign = draft.mask_stride == 1 and draft.geometry()["by_corners"].any()
        uses_outlines = movement.objects.has_outlines and not is_foreign
        if is_blank(column) or (is_to_be_made(column) and uses_outlines):
            return _DrawnMasks(name, movement.plan, movement.objects, draft.mask_stride)
        return _MovedMasks(name, column, draft, movement.objects, redraws=uses_outlines and draft.moves_pixels)

    def flatten(self, name: str, column: Column, images: Images) -> Ragged | None:
        """Only their numbers, since the masks themselves stay where they are until a worker moves them."""
        if is_to_be_made(column):
            return None
        starts = starts_of([len(column[row]) for row in range(len(column))])
        return Ragged(np.arange(starts[-1]), starts)

    def picture_of(self, value: Any) -> NDArray[Any]:
        return np.moveaxis(np.asarray(value), 0, -1)
