"""Images with a mask file each."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import in_files
from pixfeed.decoders.masks import DRAWN, drawn_by_sizes, photo_headers, read_mask
from pixfeed.decoders.pillow import read_header
from pixfeed.errors import BadSample, printable
from pixfeed.plan.primitives import Images
from pixfeed.sources.folders.files import Files
from pixfeed.sources.folders.scanning import images_under
from pixfeed.support.arguments import one_of
from pixfeed.support.columns import Column, Lazy

_SUFFIXES = ("", "_mask", "_masks", "_label", "_labels", "_seg", "_segmentation", "_gt")
_IMAGE_FOLDERS = ("images", "image", "imgs", "img")
_MASK_FOLDERS = ("masks", "mask", "annotations", "labels", "segmentations", "gt")
_WITNESSES = 32


class MaskedFiles(Files):
    """Masks have the type of the first: uint8, unless that file is deeper."""

    def __init__(
        self,
        paths: Iterable[str | os.PathLike[str]],
        masks: Iterable[str | os.PathLike[str]],
        masks_drawn: str | None = None,
    ) -> None:
        super().__init__(paths)
        self._masks = in_files(masks)
        self._has_masks = bool(len(self._masks.starts))
        self._masks_drawn = one_of("masks_drawn", masks_drawn, (None, *DRAWN))
        try:
            self._mask_type = read_mask(self._masks.path(0)).dtype.name if self._has_masks else ""
        except BadSample:  # it is reported when its turn comes
            self._mask_type = "uint8"

    @property
    def field_names(self) -> tuple[str, ...]:
        return ("mask",) * self._has_masks + super().field_names

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        columns = super().fields([name for name in names if name != "mask"], indices, images)
        if "mask" in names:
            photos = photo_headers(images) if images else [None] * len(indices)
            drawn = partial(self._how_masks_were_drawn, bool(images and images.exif))
            keys = [
                (self._masks.path(index), self._mask_type, photo, drawn)
                for index, photo in zip(indices.tolist(), photos, strict=True)
            ]
            columns["mask"] = Lazy(keys, read_mask, self._mask_type)
        return columns

    def _how_masks_were_drawn(self, is_told_upright: bool) -> str | None:
        return self._masks_drawn or ("upright" if is_told_upright else self._shown_by_other_pairs)

    @cached_property
    def _shown_by_other_pairs(self) -> str | None:
        """The way on which the first pairs whose sizes show one agree."""
        ways = set(islice(filter(None, map(self._shown_by_pair, range(len(self)))), _WITNESSES))
        return ways.pop() if len(ways) == 1 else None

    def _shown_by_pair(self, index: int) -> str | None:
        with suppress(BadSample):  # a bad file is reported when its turn comes
            photo = read_header(0, self._files.path(index), b"", exif=True)
            if photo.orientation != 1:
                return drawn_by_sizes(photo, read_header(0, self._masks.path(index), b"", exif=True))
        return None


def _by_stem(folder: Path) -> dict[str, str]:
    found: dict[str, str] = {}
    for path in images_under(folder):
        stem = os.path.splitext(path)[0][len(str(folder)) :]
        if found.setdefault(stem.lower(), path) != path:
            raise ValueError(
                printable(f"{found[stem.lower()]} and {path} have the same name, so they cannot be paired")
            )
    return found


class MaskFolder(MaskedFiles):
    """The images under `images`, each with the `mask` at the same place under `masks`, whatever their extensions.

    Masks are palette or grey images of class numbers, which `classes` may name. Their names may end in "_mask",
    "_label", "_seg" or "_gt". For other endings, `suffixes` gives the image's and the mask's.
    `masks_drawn` is "upright" or "stored": how masks lie on photos that an EXIF tag turns, if nothing shows it.
    """

    def __init__(
        self,
        images: str | os.PathLike[str],
        masks: str | os.PathLike[str],
        classes: Iterable[str] = (),
        suffixes: tuple[str, str] | None = None,
        masks_drawn: str | None = None,
    ) -> None:
        folders = [Path(os.path.abspath(os.path.expanduser(folder))) for folder in (images, masks)]
        pictures, labels = map(_by_stem, folders)
        if suffixes is not None:
            own, endings = suffixes[0].lower(), [suffixes[1].lower()]
            pictures = {stem.removesuffix(own): path for stem, path in pictures.items() if stem.endswith(own)}
        else:
            endings = list(_SUFFIXES[folders[0] == folders[1] :])
        ending = max(endings, key=lambda ending: sum(stem + ending in labels for stem in pictures))
        paired = {path: labels.get(stem + ending) for stem, path in pictures.items()}
        for mask in list(paired.values()):  # in one folder, the masks were listed as images too
            paired.pop(mask or "", None)
        if not paired:
            raise ValueError(f"{printable(folders[0])} has no images")
        if lone := [path for path, mask in paired.items() if mask is None]:
            found = f"{len(lone)} of {len(paired)} images have no mask of the same name in {folders[1]}"
            raise ValueError(printable(f"{found}, such as {lone[0]}. If the names end differently, give suffixes="))
        super().__init__(paired, filter(None, paired.values()), masks_drawn)
        self.classes = list(classes)


def find_mask_folders(folder: Path) -> tuple[Path, Path] | None:
    """A folder's images and masks, if it has folders with their usual names."""
    inner = {path.name.lower(): path for path in folder.iterdir() if path.is_dir()} if folder.is_dir() else {}
    images, masks = ([inner[name] for name in names if name in inner] for names in (_IMAGE_FOLDERS, _MASK_FOLDERS))
    masks = [candidate for candidate in masks if images and images_under(candidate)]
    return (images[0], masks[0]) if masks else None
