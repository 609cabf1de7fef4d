"""Images that each have a mask file: a palette or grey image whose values are class numbers.

The two are paired by their names:

    images/berlin/001.jpg       masks/berlin/001.png
    images/berlin/002.jpg       masks/berlin/002.png
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.decoding import DEFAULT
from pixfeed.decoders.in_python import first_to_accept
from pixfeed.decoders.locations import in_files
from pixfeed.decoders.mask_values import ColourTable, Numbering, ValueTable, numbering_for
from pixfeed.decoders.masks import DRAWN, drawn_by_sizes, photo_headers, read_mask
from pixfeed.decoders.protocol import Header
from pixfeed.plan.primitives import Images
from pixfeed.sources.file_access import open_file, read_bytes
from pixfeed.sources.folders.files import Files
from pixfeed.sources.folders.label_maps import LabelMap, fit_label_map, label_maps_near
from pixfeed.sources.folders.mask_pairs import pair_up
from pixfeed.sources.mask_sets import fitted_numbering
from pixfeed.support.arguments import one_of
from pixfeed.support.columns import Column, Lazy

_PAIRS_CONSULTED = 32  # to learn how the masks of turned photos were drawn
_UPRIGHT = 1  # the EXIF orientation of a photo that needs no turning


class MaskedFiles(Files):
    """Image files, each with the mask file at the same place in `masks`. If that is empty, there is no `mask` field.

    Masks have the type of the first: uint8, unless that file is deeper. `masks_drawn` and `values` are as for
    `MaskFolder`.
    """

    def __init__(
        self,
        paths: Iterable[str | os.PathLike[str]],
        masks: Iterable[str | os.PathLike[str]],
        masks_drawn: str | None = None,
        values: str | Mapping[Any, int] | None = None,
    ) -> None:
        super().__init__(paths)
        self._masks = in_files(masks)
        self._has_masks = len(self._masks.starts) > 0
        self._masks_drawn = one_of("masks_drawn", masks_drawn, (None, *DRAWN))
        numbering = numbering_for(values)
        self._numbering = fitted_numbering(numbering, len(self._masks.starts), self._read_mask_file)
        self._mask_dtype = _dtype_of_mask(self._masks.path(0), numbering) if self._has_masks else ""

    def _read_mask_file(self, index: int) -> bytes:
        return read_bytes(self._masks.path(index))

    @property
    def field_names(self) -> tuple[str, ...]:
        if self._has_masks:
            return ("mask", *super().field_names)
        return super().field_names

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        if not self._has_masks or "mask" not in names:
            return super().fields(names, indices, images)
        columns = super().fields([name for name in names if name != "mask"], indices, images)
        return columns | {"mask": self._lazy_masks(indices, images)}

    def _lazy_masks(self, indices: NDArray[np.int64], images: Images | None) -> Lazy:
        """These samples' masks, which the workers will read, and turn so that they lie on their photos."""
        photos = photo_headers(images) if images else [None] * len(indices)
        user_chose_upright = bool(images and images.exif)
        how_drawn = partial(self._how_masks_were_drawn, user_chose_upright)
        keys = [
            (self._masks.path(index), self._mask_dtype, photo, how_drawn, self._numbering, open_file)
            for index, photo in zip(indices.tolist(), photos, strict=True)
        ]
        return Lazy(keys, read_mask, self._mask_dtype)

    def _how_masks_were_drawn(self, user_chose_upright: bool) -> str | None:
        """Whether masks were drawn on the "upright" photos or on their "stored" pixels; None if nothing tells.

        `read_mask` asks this only for a photo that an EXIF tag turns, when the two files' sizes do not show it.
        """
        if self._masks_drawn:
            return str(self._masks_drawn)
        if user_chose_upright:
            return "upright"
        return self._drawn_by_other_pairs

    @cached_property
    def _drawn_by_other_pairs(self) -> str | None:
        """How masks were drawn, going by the first pairs whose sizes show it. None if there are none or they differ."""
        answers = (self._drawn_by_pair(index) for index in range(len(self)))
        ways = set(islice(filter(None, answers), _PAIRS_CONSULTED))
        return ways.pop() if len(ways) == 1 else None

    def _drawn_by_pair(self, index: int) -> str | None:
        """How one sample's mask was drawn, if its size and its photo's show it."""
        try:
            photo = _header_at(self._files.path(index))
            if photo.orientation == _UPRIGHT:
                return None
            mask = _header_at(self._masks.path(index))
        except Exception:  # Pillow's readers raise many kinds; a bad file is reported when its turn comes
            return None
        return drawn_by_sizes(photo, mask)


class MaskFolder(MaskedFiles):
    """The images under one folder, each with the `mask` of the same relative name under another.

    Names match in any case and with any extension, and a mask's may end in "_mask", "_label", "_seg" or "_gt". An image
    with no mask is an error. Masks are palette or grey images of class numbers, and get the type of the first. A
    label map beside them, such as `labelmap.txt` or `class_dict.csv`, names the classes and numbers coloured masks.

    Args:
        images: the folder of images.
        masks: the folder of masks. It may be the same folder, if their names have an ending.
        classes: the names of the class numbers, from 0.
        suffixes: for other endings, the image's and the mask's, such as `("_leftImg8bit", "_gtFine_labelIds")`.
        masks_drawn: how masks lie on photos that an EXIF tag turns, if nothing shows it: "upright" if they were drawn
            on the turned photo, and "stored" if on its pixels as the file has them.
        values: "binary" for 1 wherever something is drawn and 0 elsewhere; or a mapping from the files' values or
            colours to class numbers, such as `{0: 0, 128: 1}` or `{(0, 0, 0): 0, "#ff0000": 1}`. One that the mapping
            lacks is an error.

    >>> source = pf.MaskFolder("roads/images", "roads/masks", classes=["ground", "road"])  # doctest: +SKIP
    >>> source[0]["mask"].shape  # doctest: +SKIP
    (375, 500)
    """

    def __init__(
        self,
        images: str | os.PathLike[str],
        masks: str | os.PathLike[str],
        classes: Iterable[str] = (),
        suffixes: tuple[str, str] | None = None,
        masks_drawn: str | None = None,
        values: str | Mapping[Any, int] | None = None,
    ) -> None:
        image_folder = Path(os.path.abspath(os.path.expanduser(images)))
        mask_folder = Path(os.path.abspath(os.path.expanduser(masks)))
        mask_of = pair_up(image_folder, mask_folder, suffixes)
        self._hold(mask_of, label_maps_near(mask_folder), classes, masks_drawn, values)

    @classmethod
    def _of_pairs(cls, *arguments: Any) -> "MaskFolder":
        """A source of images that `pf.open` has paired already. The arguments are those of `_hold`."""
        source = cls.__new__(cls)
        source._hold(*arguments)
        return source

    def _hold(
        self,
        mask_of: Mapping[str, str],
        label_maps: Iterable[LabelMap],
        classes: Iterable[str],
        masks_drawn: str | None,
        values: str | Mapping[Any, int] | None,
    ) -> None:
        """Take these images and masks. Without `values`, the first label map that fits the masks numbers them."""
        masks = list(mask_of.values())
        classes = list(classes)
        if values is None:
            classes, values = fit_label_map(label_maps, masks, classes)
        super().__init__(mask_of.keys(), masks, masks_drawn, values)
        self.classes = classes


def _header_at(path: bytes) -> Header:
    with open_file(path) as file:
        return first_to_accept(file, DEFAULT)[1]


def _dtype_of_mask(path: bytes, numbering: Numbering) -> str:
    if isinstance(numbering, ValueTable | ColourTable):
        return numbering.dtype
    try:
        return read_mask(path, numbering=numbering, open_file=open_file).dtype.name
    except ValueError:  # it is reported when its turn comes
        return "uint8"
