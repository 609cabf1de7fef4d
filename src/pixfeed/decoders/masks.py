"""Read a mask file, turned so that it lies on its photo.

A mask with an EXIF tag of its own is turned by that. One with none, whose photo has a tag, was drawn either on the
upright photo or on its stored pixels, since labelling tools differ. Something has to tell which.
"""

import os
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.decoders.files import cause_of, open_regular_file
from pixfeed.decoders.mask_images import opened_mask
from pixfeed.decoders.mask_values import Numbering, as_stored
from pixfeed.decoders.pillow import TURNS, header_of, upright
from pixfeed.decoders.protocol import FIRST_SIDEWAYS, Header
from pixfeed.plan.primitives import Images
from pixfeed.plan.scales import scale_of

DRAWN = ("upright", "stored")  # the two forms of its photo on which a mask may have been drawn
LOSSY_FORMATS = ("JPEG", "MPO")


def photo_headers(images: Images) -> list[Header | None]:
    """What `mask_in` needs to know of each photo. With exif=False it is nothing, since nothing is turned."""
    if images.exif is False or images.orientation is None:
        return [None] * len(images.height)
    orientations = np.maximum(images.orientation, 1)  # plain pixels have 0
    return list(map(Header, images.height.tolist(), images.width.tolist(), orientations.tolist()))


def drawn_by_sizes(photo: Header, mask: Header) -> str | None:
    """How an untagged mask was drawn, if its size shows it: the photo must be stored sideways, and not be square."""
    if photo.orientation < FIRST_SIDEWAYS or mask.orientation != 1:
        return None
    ways = _ways_that_fit(photo, mask)
    return ways[0] if len(ways) == 1 else None


def _ways_that_fit(photo: Header, mask: Header) -> list[str]:
    """Those of DRAWN that an untagged mask has the size for, at any scale."""
    size = (mask.height, mask.width)
    turned_size = size[::-1] if photo.orientation >= FIRST_SIDEWAYS else size
    sizes = {"upright": size, "stored": turned_size}
    return [way for way in DRAWN if scale_of(sizes[way], (photo.height, photo.width))]


def turn_for(photo: Header, mask: Header, drawn: Callable[[], str | None]) -> int:
    """The EXIF orientation that lays an untagged mask on the upright photo. Raises ValueError if nothing tells."""
    if photo.orientation == 1 or not _ways_that_fit(photo, mask):  # a wrong size is reported later
        return 1
    way = drawn_by_sizes(photo, mask) or drawn()
    if way is None:
        raise ValueError(
            f"the photo is turned by its EXIF tag ({photo.orientation}), the mask has no tag, and their sizes do not "
            "show which way the mask was drawn. Give exif=True if that was on the upright photo, or exif=False if on "
            'its stored pixels; or give the source masks_drawn="upright" or "stored"'
        )
    return 1 if way == "upright" else photo.orientation


def laid_on(photo: Header, image: Image.Image, drawn: Callable[[], str | None]) -> Image.Image:
    """A mask's image, turned so that it lies on the upright photo."""
    mask = header_of(image)
    if mask.orientation != 1:
        return upright(image)
    turn = turn_for(photo, mask, drawn)
    return image if turn == 1 else image.transpose(TURNS[turn])


def mask_in(
    file: BinaryIO, dtype: str | None, photo: Header | None, drawn: Callable[[], str | None], numbering: Numbering
) -> NDArray[Any]:
    """An open file's (H, W) class numbers, which must fit `dtype`. It raises whatever Pillow raises.

    With no `photo` it is as stored. `drawn` is asked for one of DRAWN only where the two files leave that open.
    """
    with opened_mask(file, dtype) as image:
        values = numbering(laid_on(photo, image, drawn) if photo else image, image.format in LOSSY_FORMATS)
    if dtype and not np.can_cast(values.dtype, dtype) and (values.astype(dtype) != values).any():
        raise ValueError(f"its values do not fit {dtype}, which is the type of the first mask")
    return values


def read_mask(
    path: bytes, numbering: Numbering = as_stored, open_file: Callable[[bytes], BinaryIO] = open_regular_file
) -> NDArray[Any]:
    """A mask file's class numbers, unturned. By default they are its palette indices or greys. Raises ValueError."""
    try:
        with open_file(path) as file:
            return mask_in(file, None, None, lambda: None, numbering)
    except Exception as error:  # Pillow's readers raise many kinds
        raise ValueError(f"its mask {os.fsdecode(path)}: {cause_of(error)}") from error
