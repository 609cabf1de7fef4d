"""Several files to a sample, each in a folder of its own and paired by their names.

low/0001x4.png      high/0001.png
low/0002x4.png      high/0002.png
"""

import os
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import Any

from pixfeed.errors import printable
from pixfeed.fields.names import PLAN_FIELDS
from pixfeed.sources.file_access import is_folder
from pixfeed.sources.folders.file_fields import FILE_KINDS, is_picture_name
from pixfeed.sources.folders.files import Files
from pixfeed.sources.folders.scanning import scan_tree
from pixfeed.sources.masks.pairs import by_stem
from pixfeed.sources.remote.mounts import StorageOptions
from pixfeed.sources.remote.opening import expanded, takes_urls
from pixfeed.support.arguments import one_of

_ENDING = re.compile(r"([-_.]|(?<=\d))[a-z][^/]*$")  # such as the "x4" of "0001x4", or ".depth"


class Paired(Files):
    """The images of one folder, each with the file of the same relative name in other folders.

    Each other folder is a field. It is a "photo", which takes every step, unless its name is `mask`, `depth` or `flow`,
    or `field_kinds` says. Its files may be a whole multiple or fraction of their images' size.

    Names match in any case and with any extension, and without an ending that all of a folder's files have, such as
    "x4" or "_depth". An image that lacks a partner is an error.

    Args:
        image: The folder of images. Where it holds other files too, give a pattern such as `"scene/*.color.png"`.
        field_kinds: The kinds of fields, by their names: "photo", "mask", "binary_mask", "depth", "flow" or "image".
        classes: The names of the masks' class numbers, from 0.
        values: What numbers the masks, as for `MaskFolder`.
        masks_drawn: How files with no EXIF tag lie on photos that have one, as for `MaskFolder`.
        storage_options: For a URL, the options of its fsspec file system, such as credentials.
        **others: For each field's name, its folder or pattern.

    >>> from pathlib import Path
    >>> from PIL import Image
    >>> for folder, side in [("low", 16), ("high", 64)]:
    ...     Path(folder).mkdir()
    ...     Image.new("RGB", (side, side)).save(f"{folder}/a.png")
    >>> batch = pf.Loader(pf.Paired(image="low", high="high"), pf.RandomCrop(8)).peek()
    >>> batch["image"].shape, batch["high"].shape
    ((1, 3, 8, 8), (1, 3, 32, 32))
    """

    @takes_urls
    def __init__(
        self,
        image: str | os.PathLike[str],
        *,
        field_kinds: Mapping[str, str] | None = None,
        classes: Iterable[str] = (),
        values: str | Mapping[Any, int] | None = None,
        masks_drawn: str | None = None,
        storage_options: StorageOptions = None,
        **others: str | os.PathLike[str],
    ) -> None:
        if not others:
            raise TypeError('Paired needs a second folder, as in pf.Paired(image="low", high="high")')
        kinds = dict(field_kinds or {})
        for name, kind in kinds.items():
            one_of("a name in field_kinds", name, others)
            one_of(f"field_kinds[{name!r}]", kind, FILE_KINDS)
        for name in others.keys() & {"index", *PLAN_FIELDS}:
            raise ValueError(f"pixfeed makes the field {name!r} itself, so that folder needs another name")

        images = _files_by_stem("image", image)
        super().__init__(images.values())
        self.classes = list(classes)
        for name, place in others.items():
            partners = _partners(images, _files_by_stem(name, place), place)
            self._add_file_field(name, partners, kinds.get(name), values, masks_drawn)


def _files_by_stem(name: str, place: str | os.PathLike[str]) -> dict[str, str]:
    """The pictures under a folder, by their relative paths in lower case and without their extensions."""
    if not isinstance(place, str | os.PathLike):
        raise TypeError(
            f"Paired takes a folder for {name}, not {type(place).__name__}. For lists of paths, use pf.Files"
        )
    folder = os.path.abspath(expanded(place))
    pattern = None
    if "*" in os.path.basename(folder) and not is_folder(folder):
        folder, pattern = os.path.split(folder)
    if not is_folder(folder):
        raise FileNotFoundError(printable(f"{folder}, the folder for {name}, does not exist"))

    paths = [
        os.path.join(contents.path, file_name)
        for contents in scan_tree(folder)
        for file_name in contents.files
        if is_picture_name(file_name) and (not pattern or fnmatchcase(file_name, pattern))
    ]
    if not paths:
        raise ValueError(printable(f"{os.fspath(place)} has no images"))
    example = f"{folder}/*{os.path.splitext(paths[0])[1]}"
    return by_stem(folder, paths, remedy=f'Choose one kind with a pattern, such as "{example}"')


def _partners(images: dict[str, str], others: dict[str, str], place: str | os.PathLike[str]) -> list[str]:
    """For each image, the one of the `others` that has its name. Raises ValueError if there is none."""
    if images.keys().isdisjoint(others):
        images = _without_shared_ending(images)
        others = _without_shared_ending(others)
    unpaired = [path for stem, path in images.items() if stem not in others]
    if unpaired:
        problem = f"{len(unpaired)} of {len(images)} images have no file of the same name in {os.fspath(place)}"
        remedy = "For files that are named differently, give pf.Files a list of paths for each field"
        raise ValueError(printable(f"{problem}, such as {unpaired[0]}. {remedy}"))
    return [others[stem] for stem in images]


def _without_shared_ending(paths: dict[str, str]) -> dict[str, str]:
    """Paths by their stems, less the words that all of those end in."""
    letters_from_the_end = zip(*map(reversed, paths), strict=False)
    shared_length = len(list(takewhile(lambda letters: len(set(letters)) == 1, letters_from_the_end)))
    first = next(iter(paths))
    ending = _ENDING.search(first, len(first) - shared_length)
    if not ending:
        return paths
    return {stem.removesuffix(ending.group()): path for stem, path in paths.items()}
