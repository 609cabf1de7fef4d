"""A draft for a Pipeline's calls, which can tell what other calls it would suit, and can be continued by another."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.checks import Rows
from pixfeed.plan.draft import ALL, OWN_CONVENTIONS, Draft
from pixfeed.plan.operations.values import ValuePrimitive
from pixfeed.plan.primitives import (
    Branch,
    Channels,
    Conventions,
    Convert,
    Flip,
    Images,
    KeepObjects,
    Primitive,
    Rescale,
)

_SUIT_ANY_SIZE = (Branch, Convert, Channels, KeepObjects, ValuePrimitive)  # the last are shown `images`, as steps are


class _SizesOnRequest(Images):
    """Images whose heights and widths are fetched when they are first asked for."""

    fetch: Callable[[], dict[str, NDArray[np.int64]]]

    def __getattr__(self, name: str) -> Any:
        if name not in ("height", "width"):
            raise AttributeError(name)
        vars(self).update(self.fetch())
        return vars(self)[name]


def like(
    size: tuple[int, ...], count: int, channels: int, dtype: str, white: float | None, brightness: Convert | None = None
) -> Images:
    """Describe so many images that are all alike."""
    heights = np.array(size[:1]).repeat(count)
    widths = np.array(size[1:2]).repeat(count)
    return Images(heights, widths, channels, dtype, white, np.arange(count), from_brightness=brightness)


class CallDraft(Draft):
    """With a `head`, it is for the steps after those of that draft, and `images` are as that has left them.

    Attributes:
        depends_on_size: whether anything so far would be different for images of another size.
        keeps_size: whether the results have the images' own size, whatever that is.
    """

    def __init__(self, images: Images, head: "CallDraft | None" = None) -> None:
        super().__init__(images)
        self.depends_on_size = False
        self.keeps_size = True
        self._first_heights = images.height
        self._first_widths = images.width
        if head:
            self.original = head.original
            self._stored_dtype = head._stored_dtype
            self._pending = head._pending

    @property
    def state(self) -> Hashable:
        """All that a draft which continues this one depends on, apart from the rows' sizes."""
        images = self._images
        types = (self.original.dtype, self._stored_dtype, images.dtype)
        return *types, images.channels, images.white, self._pending, self._brightness

    def tail(self, size: tuple[int, ...], count: int) -> "CallDraft":
        """Return a draft that continues this one, with so many rows of this height and width."""
        now = self._images
        return CallDraft(like(size, count, now.channels, now.dtype, now.white, self._brightness), self)

    def images(self, rows: Rows = ALL) -> Images:
        if not self.keeps_size:
            return super().images(rows)
        images = _SizesOnRequest.__new__(_SizesOnRequest)
        facts = vars(images)
        facts.update(vars(self._images), samples=self._images.samples[rows], from_brightness=self._brightness)
        del facts["height"], facts["width"]
        facts["fetch"] = partial(self._sizes_seen, rows)
        return images

    def _sizes_seen(self, rows: Rows) -> dict[str, NDArray[np.int64]]:
        self.depends_on_size = True
        return {"height": self._first_heights[rows].copy(), "width": self._first_widths[rows].copy()}

    def add(self, primitive: Primitive, rows: Rows = ALL, conventions: Conventions = OWN_CONVENTIONS) -> None:
        is_mirror = isinstance(primitive, Flip) and primitive.diagonal is False
        if self.keeps_size and not (is_mirror or isinstance(primitive, _SUIT_ANY_SIZE)):
            self.keeps_size = False
            self.depends_on_size |= not (isinstance(primitive, Rescale) and rows is ALL)
        super().add(primitive, rows, conventions)
