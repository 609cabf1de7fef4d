"""Learn from a set's first masks how all of them are drawn."""

import io
from collections.abc import Callable, Iterator
from contextlib import suppress

from PIL import Image

from pixfeed.decoders.mask_values import Numbering, numbering_of_set
from pixfeed.decoders.pillow import opened

_MASKS_CONSULTED = 64


def fitted_numbering(numbering: Numbering, count: int, read: Callable[[int], bytes | None]) -> Numbering:
    """The numbering for `count` masks. `read` gives the file of the one with some index."""
    return numbering_of_set(numbering, _first_masks(count, read))


def _first_masks(count: int, read: Callable[[int], bytes | None]) -> Iterator[Image.Image]:
    for index in range(min(count, _MASKS_CONSULTED)):
        mask = None
        with suppress(Exception), opened(io.BytesIO(read(index) or b"")) as image:  # it is reported in its turn
            mask = image.copy()
        if mask is not None:
            yield mask
