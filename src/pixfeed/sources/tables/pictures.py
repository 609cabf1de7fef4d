"""Columns of paths or URLs besides the images': those of masks, and of other pictures such as depth maps.

image,mask                          or, with no header:     images/1.jpg masks/1.png
images/1.jpg,masks/1.png                                    images/2.jpg masks/2.png
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from pixfeed.sources.archives.pictures import is_mask_name
from pixfeed.sources.file_access import is_file, is_folder
from pixfeed.sources.folders.file_fields import is_kind_name, is_picture_name, url_among
from pixfeed.sources.folders.scanning import glob, is_image_name
from pixfeed.sources.masks.trees import has_mask_word
from pixfeed.sources.split_names import split_of
from pixfeed.sources.tables.cells import Cells, Columns, is_missing
from pixfeed.sources.tables.images import ImageFinder, finder_by_path
from pixfeed.storage.urls import is_url, shown


def names_masks(title: str, cell: str) -> bool:
    """Whether a column with this cell has the paths of masks. With no title, the path itself must say so."""
    path = shown(cell)
    return is_image_name(path) and (is_mask_name(title) if title else has_mask_word(path))


def find_mask_column(columns: Columns) -> int | None:
    """The position of the column of masks' paths, if there is one. Raises ValueError if there are several."""
    firsts = {position: cells.distinct()[:1] for position, cells in columns.items()}
    found = [position for position, first in firsts.items() if first and names_masks(columns[position].name, first[0])]
    if len(found) > 1:
        listed = ", ".join(columns[position].name or str(position) for position in found)
        raise ValueError(f"its columns {listed} all name masks; choose one with label=")
    return found[0] if found else None


def mask_paths(cells: Cells, images: list[str], image_folder: Path, home: Path) -> list[str]:
    """Each row's mask. `image_folder` is where the paths of the `images` start, and `home` is the table's folder."""
    for text in filter(is_missing, cells.texts):
        cells.refuse(text, "has no mask")
    first = cells.texts[0]
    if is_url(first):
        return _paths_of_urls(cells, "mask", images, home)

    image = images[0]
    exact = [ImageFinder(image_folder, []), ImageFinder(home, [])]
    fitting = _fitting(exact, first, image) or _fitting(_in_mask_folders(image_folder, home, Path(image)), first, image)
    if len(fitting) > 1:
        cells.refuse(first, f"names a mask that may be {' or '.join(fitting)}; write its folder too")

    finder = next(iter(fitting.values()), exact[0])
    paths = []
    for text, image in zip(cells.texts, images, strict=True):
        path = finder.find(text)
        if path is None or path == image:
            cells.refuse(text, f"names the mask {text!r}, which is not there")
        paths.append(path)
    return paths


def picture_paths(
    cells: Cells, images: list[str], image_folder: Path, home: Path, is_asked_for: bool
) -> list[str] | None:
    """Each row's file, if a column names pictures other than the `images`; or None if it is only text.

    Many tables say where on the web their images came from. So URLs are pictures only if they are in the stores of
    their images or of the table. Others are an error where the column's name says that it has pictures, or where the
    user has asked for a column that starts with one.
    """
    first = cells.texts[0]
    if not is_picture_name(shown(first)):
        return None
    if is_url(first):
        try:
            paths = _paths_of_urls(cells, cells.name, images, home)
        except ValueError:
            if is_kind_name(cells.name) or (is_asked_for and _path_of_url(first, images[0], home)):
                raise
            return None
        return paths if paths != images else None

    for folder in (image_folder, home):
        paths = [os.path.normpath(folder / text.replace("\\", "/")) for text in cells.texts]
        if is_file(paths[0]) and paths != images:
            return paths
    return None


def _paths_of_urls(cells: Cells, noun: str, images: list[str], home: Path) -> list[str]:
    """The path for each row's URL. Raises ValueError for a cell that leads to another store."""
    paths = []
    for text, image in zip(cells.texts, images, strict=True):
        path = _path_of_url(text, image, home)
        if path is None:
            problem = f"names the {noun} {shown(text)!r}, which is not a URL in the store of its image or of the table"
            cells.refuse(text, problem)
        paths.append(path)
    return paths


def _path_of_url(text: str, image: str, home: Path) -> str | None:
    return url_among(text, [image, os.path.join(home, "")])


def _fitting(finders: Iterable[ImageFinder], cell: str, image: str) -> dict[str, ImageFinder]:
    """The files that a cell may name, each with its finder. Its image is none of them, though it may have that name."""
    found = {finder.find(cell): finder for finder in finders}
    return {path: finder for path, finder in found.items() if path and path != image}


def _in_mask_folders(image_folder: Path, home: Path, image: Path) -> Iterator[ImageFinder]:
    """Finders for the folders of masks beside the table, or beside the images' own folder."""
    split = split_of(image.parent.name) or split_of(image.parent.parent.name)
    for parent in dict.fromkeys([home, home if image_folder == home else image_folder.parent]):
        for folder in glob(parent, "*"):
            if has_mask_word(folder.name) and split_of(folder.name) in (None, split) and is_folder(folder):
                yield finder_by_path(folder)
                if is_folder(folder / image.parent.name):
                    yield finder_by_path(folder / image.parent.name)
