"""What some of a Pipeline's steps have drawn for some calls, ready to run."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.cpu.between_arrays import RequestTable
from pixfeed.pipeline.call_draft import CallDraft
from pixfeed.pipeline.call_masks import MaskTables
from pixfeed.plan.draft import Draft, Requested
from pixfeed.support.dtypes import numpy_dtype
from pixfeed.support.fork_safety import cached_property

Shape: TypeAlias = tuple[int, ...]


class Drawn:
    """A draft with a row for each of the `calls`, or several after a multi-crop. Threads may share it.

    Attributes:
        rows: the place of each call, by its number.
        any_row: the place of every other call, if the steps drew nothing at random; otherwise None.
        decides_by_targets: whether a step asked where the objects are, and so drew for samples that have none.
        masks: the requests that move masks.
    """

    def __init__(
        self, draft: CallDraft, calls: Sequence[int], writes_output: bool, is_random: bool, decides_by_targets: bool
    ) -> None:
        self.draft = draft
        self.rows = dict(zip(calls, range(len(calls)), strict=True))
        self.any_row = None if is_random else 0
        self.decides_by_targets = decides_by_targets
        self.masks = MaskTables(draft, writes_output)
        if writes_output:
            draft.request_output()
        requested = draft.requested()
        self.table = RequestTable(requested, draft.original.dtype, draft.copies)
        self._channels = requested.outputs.channels
        self._shapes = None if draft.keeps_size else _shapes(draft, requested)
        self.expects = requested.expects
        self.dtype = numpy_dtype(requested.outputs.dtype) if writes_output else None
        self.state = None if writes_output else draft.state

    def shape(self, row: int, before: Shape) -> Shape | None:
        """Return the shape of a call's result, from that of what the steps start with. None if its crops differ."""
        return self._shapes[row] if self._shapes else (before[0], before[1], self._channels)

    @cached_property
    def geometry(self) -> NDArray[np.int64]:
        """The words of the requests that objects follow, as (rows, primitives, words). NumPy is slow with structs."""
        requests = self.draft.geometry()
        return requests[..., None].view(np.int64).swapaxes(0, 1)


def _shapes(draft: Draft, requested: Requested) -> Sequence[Shape | None]:
    outputs = requested.outputs
    copies = draft.copies
    leading_axes = () if draft.grouping == "single" else (copies,)
    heights = outputs.height.tolist()
    widths = outputs.width.tolist()
    if heights.count(heights[0]) == widths.count(widths[0]) == len(heights):  # as they nearly always are
        return [(*leading_axes, heights[0], widths[0], outputs.channels)] * (len(heights) // copies)
    sizes = list(zip(heights, widths, strict=True))
    crops = (set(sizes[row : row + copies]) for row in range(0, len(sizes), copies))
    return [(*leading_axes, *one.pop(), outputs.channels) if len(one) == 1 else None for one in crops]
