"""Images that each have a mask file: a palette or grey image whose values are class numbers.

The two are paired by their names:

    images/berlin/001.jpg       masks/berlin/001.png
    images/berlin/002.jpg       masks/berlin/002.png
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pixfeed.sources.folders.files import Files
from pixfeed.sources.masks.label_maps import LabelMap, fit_label_map, label_maps_near
from pixfeed.sources.masks.pairs import pair_up
from pixfeed.sources.remote.mounts import StorageOptions
from pixfeed.sources.remote.opening import expanded, takes_urls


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
        masks = list(masks)
        if masks:
            self._add_file_field("mask", masks, values=values, masks_drawn=masks_drawn)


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
        storage_options: for a URL, the options of its fsspec file system, such as credentials.

    >>> source = pf.MaskFolder("roads/images", "roads/masks", classes=["ground", "road"])  # doctest: +SKIP
    >>> source[0]["mask"].shape  # doctest: +SKIP
    (375, 500)
    """

    @takes_urls
    def __init__(
        self,
        images: str | os.PathLike[str],
        masks: str | os.PathLike[str],
        classes: Iterable[str] = (),
        suffixes: tuple[str, str] | None = None,
        *,
        masks_drawn: str | None = None,
        values: str | Mapping[Any, int] | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        image_folder = Path(os.path.abspath(expanded(images)))
        mask_folder = Path(os.path.abspath(expanded(masks)))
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
