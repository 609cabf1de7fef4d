"""Move a call's masks, which are arrays, by the requests of a draft: when that is finished, or while it is drawn."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.cpu.between_arrays import RequestTable, run_between_arrays
from pixfeed.errors import BadSample
from pixfeed.fields.mask_fill import fill_for
from pixfeed.plan.draft import Draft, Requested
from pixfeed.plan.images import Masks
from pixfeed.support.fork_safety import cached_property

Result = TypeVar("Result")
# A mask's padding, from the mask fill that a translated step has, if any.
FillRule: TypeAlias = Callable[[float | None], float]


class MaskTables:
    """A draft's geometry, as requests that move masks' bytes. Threads may share it."""

    def __init__(self, draft: Draft, writes_output: bool) -> None:
        self._draft = draft
        self._writes_output = writes_output
        self._requests: dict[int, tuple[Requested, list[float | None]]] = {}
        self._tables: dict[tuple[Any, ...], RequestTable] = {}

    def table_for(self, mask: NDArray[Any], fill_rule: FillRule) -> RequestTable:
        """Return the requests for masks like this one. Raises BadSample for a fill that its type cannot hold."""
        dtype = mask.dtype
        channels = mask.shape[2] if mask.ndim > 2 else 1
        byte_count = channels * dtype.itemsize
        requested, steps_fills = self._requests.get(byte_count) or self._request(byte_count)
        fills = (0, *map(fill_rule, steps_fills))  # the first is for padding that shows no fill
        key = (dtype, channels, fills)
        if key not in self._tables:
            constants = b"".join(_stored(fill, dtype).tobytes() * channels for fill in fills)
            self._tables[key] = RequestTable(requested._replace(constants=list(constants)), "uint8", nearest=True)
        return self._tables[key]

    def _request(self, byte_count: int) -> tuple[Requested, list[float | None]]:
        """Return the requests for pixels of so many bytes, and the mask fill of each step that needs a constant."""
        steps_fills: list[float | None] = []

        def make_room(of_step: float | None) -> list[float]:
            steps_fills.append(of_step)
            return [0] * byte_count

        requested = self._draft.requested_for_layer("uint8", byte_count, make_room, nearest=True)
        if not self._writes_output:
            requested = requested._replace(requests=requested.requests[:-1])
        self._requests[byte_count] = requested, steps_fills
        return requested, steps_fills


def moved_mask(
    mask: NDArray[Any],
    size: tuple[int, ...],
    head: RequestTable | None,
    head_row: int,
    tail: RequestTable,
    tail_row: int,
) -> NDArray[Any]:
    """Return an (H, W) or (H, W, C) mask after these requests, which give it this size. Raises BadSample."""
    dtype = mask.dtype
    if mask.ndim > 2 and mask.shape[2] > 1 and mask.strides[1] == dtype.itemsize == 1:
        moved = np.empty((mask.shape[2], *size), dtype).transpose(1, 2, 0)  # planes stay planes, as a stack of masks is
    else:
        moved = np.empty(size + mask.shape[2:], dtype)
    out = moved
    if dtype.itemsize > 1:
        mask = _as_bytes(np.ascontiguousarray(mask))
        out = _as_bytes(moved)
    if not run_between_arrays(head, head_row, tail, tail_row, mask, out):
        raise BadSample(0, "there is no memory for its mask")
    return moved


class CallMask:
    """One call's mask, of its image's size. Unless it `has_classes`, it is always padded with 0."""

    def __init__(self, array: NDArray[Any], has_classes: bool, users_fill: int | None) -> None:
        self.array = array
        self._has_classes = has_classes
        self._users_fill = users_fill

    @cached_property
    def _suitable_fill(self) -> int:
        return fill_for([self.array])

    def fill(self, of_step: float | None) -> float:
        """Its `FillRule`. The mask is looked at only if nothing else says, and only once."""
        if not self._has_classes:
            return 0
        if self._users_fill is not None:
            return self._users_fill
        return self._suitable_fill if of_step is None else of_step

    def showing(self, fill: float) -> "CallMask":
        """The same mask, with this padding wherever a step has none of its own."""
        mask = CallMask(self.array, self._has_classes, None)
        mask._suitable_fill = int(fill) if self.array.dtype.kind in "iu" else 0
        return mask

    def so_far(self, draft: Draft, rows: NDArray[np.int64] | None) -> Masks:
        """What a step gets as `images.masks`, if the draft has a row for this call and no other."""
        if draft.copies > 1:
            raise BadSample(0, "it has several crops")
        return _MaskSoFar(self, draft)


class _MaskSoFar:
    def __init__(self, mask: CallMask, draft: Draft) -> None:
        self._mask = mask
        self._draft = draft

    def fill(self) -> float:
        return float(_stored(self._mask.fill(None), self._mask.array.dtype))

    def each(self, function: Callable[[int, NDArray[Any]], Result], fill: float | None = None) -> list[Result]:
        array = self._mask.array
        if not self._draft.moves_pixels:
            return [function(0, array.copy())]
        mask = self._mask if fill is None else self._mask.showing(fill)
        table = MaskTables(self._draft, writes_output=True).table_for(array, mask.fill)
        now = self._draft.images()
        return [function(0, moved_mask(array, (now.height.item(), now.width.item()), None, 0, table, 0))]


def _stored(fill: float, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return a fill as a mask of this type holds it. Raises BadSample."""
    try:
        return np.array(fill == 1 if dtype.kind == "b" else fill, dtype)
    except (OverflowError, ValueError):
        raise BadSample(0, f"its mask is {dtype}, which cannot hold mask_fill={fill}") from None


def _as_bytes(mask: NDArray[Any]) -> NDArray[np.uint8]:
    return mask.reshape(*mask.shape[:2], -1).view(np.uint8)
