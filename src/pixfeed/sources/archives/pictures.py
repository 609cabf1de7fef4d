"""Fields that are image files of their own, kept in a shard beside each sample's image: masks and second pictures."""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.decoding import Decoding
from pixfeed.decoders.files import cause_of
from pixfeed.decoders.locations import InBytes
from pixfeed.decoders.mask_values import Numbering, numbering_for
from pixfeed.decoders.masks import DRAWN, laid_on, photo_headers
from pixfeed.decoders.pillow import header_of, opened, own_pixels, to_rgb
from pixfeed.decoders.protocol import Header
from pixfeed.errors import BadSample
from pixfeed.fields.picture_files import PictureFiles
from pixfeed.plan.primitives import Images
from pixfeed.sources.mask_sets import fitted_numbering
from pixfeed.sources.split_names import words_of
from pixfeed.support.arguments import one_of
from pixfeed.support.columns import Column

_MASK_WORDS = {"mask", "masks", "annotation", "annotations", "label", "labels", "seg", "segmentation", "segmap", "gt"}
_PHOTO_WORDS = {"image", "img", "rgb", "masked"}  # "gt_image" is no mask


def is_mask_name(name: str) -> bool:
    """Whether a column's name, or a member's ending, says that it is a mask."""
    words = set(words_of(name))
    return "mask" in words or (not _MASK_WORDS.isdisjoint(words) and _PHOTO_WORDS.isdisjoint(words))


@dataclass(frozen=True)
class PictureField:
    """How one field's files become arrays that lie on their images."""

    name: str
    numbering: Numbering | None  # of a mask
    keeps_depth: bool
    dtype: str
    drawn: str | None  # as the user's `masks_drawn` says

    @property
    def kind(self) -> str:
        if self.numbering:
            return "mask"
        return "depth" if "depth" in words_of(self.name) else "image"

    def column(self, files: Sequence[bytes | None], images: Images | None) -> Column:
        """The field of some samples. Masks and depth maps are decoded as images are. Raises BadSample."""
        for row, file in enumerate(files):
            if not file:
                raise BadSample(row, f"it has no {self.name}")
        drawn = self.drawn or ("upright" if images and images.exif else None)
        if self.kind != "image":
            return PictureFiles(
                self.name,
                InBytes([file for file in files if file]),
                images,
                drawn=lambda row: drawn,
                decoding=Decoding(mode="unchanged"),
                numbering=self.numbering,
                dtype=self.dtype,
            ).column(len(files))
        photos = photo_headers(images) if images else [None] * len(files)
        keys = [(file, photo, drawn) for file, photo in zip(files, photos, strict=True)]
        pictures = []
        for row, key in enumerate(keys):
            try:
                pictures.append(self._read(*key))
            except ValueError as error:
                raise BadSample(row, str(error)) from error
        return pictures

    def _read(self, file: bytes | None, photo: Header | None, drawn: str | None) -> NDArray[Any]:
        try:
            with opened(io.BytesIO(file or b"")) as image:
                turned = laid_on(photo, image, lambda: drawn) if photo else image
                values = own_pixels(turned) if self.keeps_depth else to_rgb(turned)
                if not np.can_cast(values.dtype, self.dtype) and (values.astype(self.dtype) != values).any():
                    raise ValueError(f"its values do not fit {self.dtype}, which is the type of the first")
                return values
        except Exception as error:  # Pillow's readers raise many kinds
            raise ValueError(f"its {self.name}: {cause_of(error)}") from error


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
    """The field that the first files show. It is None unless they are masks, or have their images' sizes.

    `read` gives the file of one of the `count` samples, and `image_file` is the first one's image.
    """
    try:
        with opened(io.BytesIO(read(0) or b"")) as picture:
            keeps_depth = picture.mode.startswith(("I", "F")) or "depth" in words_of(name)
            if is_mask_name(name):
                stored_dtype = np.asarray(picture).dtype.name if picture.mode.startswith(("I", "F")) else "uint8"
                dtype = getattr(options.numbering, "dtype", stored_dtype)
                numbering = fitted_numbering(options.numbering, count, read)
                return PictureField(name, numbering, keeps_depth, dtype, options.drawn)
            with opened(io.BytesIO(image_file)) as image:
                if sorted(header_of(image)[:2]) != sorted(header_of(picture)[:2]):
                    return None
            dtype = own_pixels(picture).dtype.name if keeps_depth else "uint8"
            return PictureField(name, None, keeps_depth, dtype, options.drawn)
    except (ValueError, OSError):
        return None
