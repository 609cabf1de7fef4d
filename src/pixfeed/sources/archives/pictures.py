"""Fields that are image files of their own, kept in a shard beside each sample's image: masks and second pictures."""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pixfeed.decoders.decoding import DEFAULT, RGB, Decoding
from pixfeed.decoders.in_python import first_to_accept
from pixfeed.decoders.locations import InBytes
from pixfeed.decoders.mask_images import opened_mask
from pixfeed.decoders.mask_values import Numbering, numbering_for
from pixfeed.decoders.masks import DRAWN
from pixfeed.errors import BadSample
from pixfeed.fields.picture_files import PLAIN_COLOUR, PictureFiles
from pixfeed.plan.primitives import Images
from pixfeed.plan.scales import scale_of
from pixfeed.sources.mask_sets import fitted_numbering
from pixfeed.sources.split_names import words_of
from pixfeed.support.arguments import one_of
from pixfeed.support.columns import Column

_MASK_WORDS = {"mask", "masks", "annotation", "annotations", "label", "labels", "seg", "segmentation", "segmap", "gt"}
_PHOTO_WORDS = {"image", "img", "rgb", "masked"}  # "gt_image" is no mask
_FLOW = (2, "float32")
_UNCHANGED = Decoding(mode="unchanged")


def is_mask_name(name: str) -> bool:
    """Whether a column's name, or a member's ending, says that it is a mask."""
    words = set(words_of(name))
    return "mask" in words or (not _MASK_WORDS.isdisjoint(words) and _PHOTO_WORDS.isdisjoint(words))


@dataclass(frozen=True)
class PictureField:
    """How one field's files become arrays that lie on their images."""

    name: str
    kind: str
    drawn: str | None  # as the user's `masks_drawn` says
    decoding: Decoding = _UNCHANGED
    numbering: Numbering | None = None  # of a mask
    dtype: str = "uint8"  # likewise

    def column(self, files: Sequence[bytes | None], images: Images | None) -> Column:
        """The field of some samples, whose files are decoded as images are. Raises BadSample."""
        for row, file in enumerate(files):
            if not file:
                raise BadSample(row, f"it has no {self.name}")
        drawn = self.drawn or ("upright" if images and images.exif else None)
        return PictureFiles(
            self.name,
            InBytes([file for file in files if file]),
            images,
            drawn=lambda row: drawn,
            decoding=self.decoding,
            numbering=self.numbering,
            dtype=self.dtype,
        ).column(len(files))


class MaskOptions(NamedTuple):
    """What the user says of a source's masks."""

    numbering: Numbering
    drawn: str | None

    @classmethod
    def checked(cls, values: str | Mapping[Any, int] | None, masks_drawn: str | None) -> "MaskOptions":
        return cls(numbering_for(values), one_of("masks_drawn", masks_drawn, (None, *DRAWN)))


def picture_field(
    name: str, count: int, read: Callable[[int], bytes | None], image_file: bytes, options: MaskOptions
) -> PictureField | None:
    """The field that the first files show. It is None unless they are masks, or cover their images at a whole scale.

    `read` gives the file of one of the `count` samples, and `image_file` is the first one's image.
    """
    try:
        file = read(0) or b""
        if is_mask_name(name):
            with opened_mask(io.BytesIO(file)) as mask:
                stored_dtype = np.asarray(mask).dtype.name if mask.mode.startswith(("I", "F")) else "uint8"
            dtype = getattr(options.numbering, "dtype", stored_dtype)
            numbering = fitted_numbering(options.numbering, count, read)
            return PictureField(name, "mask", options.drawn, numbering=numbering, dtype=dtype)

        _, image = first_to_accept(io.BytesIO(image_file), DEFAULT)
        _, picture = first_to_accept(io.BytesIO(file), DEFAULT)
    except Exception:  # the decoders' libraries raise many kinds
        return None
    size = (picture.height, picture.width)
    if not any(scale_of(turned, (image.height, image.width)) for turned in (size, size[::-1])):
        return None
    pixel_type = (picture.channels, picture.dtype)
    if "depth" in words_of(name):
        return PictureField(name, "depth", options.drawn)
    if "flow" in words_of(name) and pixel_type == _FLOW:
        return PictureField(name, "flow", options.drawn)
    return PictureField(name, "image", options.drawn, PLAIN_COLOUR if pixel_type == RGB else _UNCHANGED)
