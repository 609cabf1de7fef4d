"""Find the image files that a table's cells name."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pixfeed.errors import with_urls
from pixfeed.sources.file_access import is_file, is_folder
from pixfeed.sources.folders.scanning import images_under, is_image_name, scan_folder
from pixfeed.sources.remote.mounts import is_remote, path_for
from pixfeed.sources.remote.opening import given_options
from pixfeed.sources.split_names import is_in_split, split_of
from pixfeed.storage.credentials import options_for, service_of
from pixfeed.storage.urls import WEB_SCHEMES, is_url, resolve

_UPLOADED = re.compile(r"/data/upload/\d+/(?P<name>[^/]+)")  # Label Studio's address, with a name that it made unique


class ImageFinder:
    """Finds the file that a cell names by its path under a folder, in any case, with or without the extension.

    `names` gives the path for each name. Without any, only exact paths are found.
    """

    def __init__(self, folder: Path, names: list[tuple[str, str]]) -> None:
        self.folder = folder
        self._by_exact_name: dict[str, str | None] = {}  # None where a name fits several files
        self._by_loose_name: dict[str, str | None] = {}
        for name, path in names:
            self._by_exact_name[name] = None if name in self._by_exact_name else path
            for loose_name in (name.lower(), name.rpartition(".")[0].lower()):
                self._by_loose_name[loose_name] = None if loose_name in self._by_loose_name else path

    def find(self, cell: str) -> str | None:
        """The file's path, or None if the cell names none, or several."""
        if path := self._by_exact_name.get(cell):
            return path
        name = os.path.normpath(cell.replace("\\", "/"))
        if path := self._by_exact_name.get(name) or self._by_loose_name.get(name.lower()):
            return path
        # An absolute path, or one with "..", may lead out of the folder that was listed.
        if is_image_name(name) and is_file(self.folder / name):
            return str(self.folder / name)
        if upload := _UPLOADED.fullmatch(name):
            return self._by_exact_name.get(upload["name"])
        return None

    def finds_any(self, cells: list[str]) -> bool:
        return any(map(self.find, cells))


class UrlFinder(ImageFinder):
    """Takes cells that are URLs at their word, since asking for each would take long.

    Many tables say where on the web their images once came from. So unless the user has named the column, a web address
    counts only if it is on the table's own host.

    `storage_options` are for the table's own store. If it is on a disk, they are for the one that its cells name.
    """

    def __init__(self, folder: Path, is_column_named: bool) -> None:
        super().__init__(folder, [])
        self._is_column_named = is_column_named
        self._own_host = with_urls(str(folder)).split("/")[:3]
        self._is_table_remote = is_remote(folder)
        self._service = service_of(with_urls(os.path.join(folder, ""))) if self._is_table_remote else None

    def find(self, cell: str) -> str | None:
        if not is_url(cell):
            return None
        item = resolve(cell)
        is_trusted = item.store.scheme not in WEB_SCHEMES or item.url.split("/")[:3] == self._own_host
        if self._is_column_named or (is_trusted and is_image_name(item.url)):
            return path_for(cell, self._options_for(cell))
        return None

    def _options_for(self, url: str) -> Mapping[str, Any]:
        given = given_options()
        if not given:
            return given
        self._service = self._service or service_of(url)
        options = options_for(url, given, self._service)
        if options != given and not self._is_table_remote:
            raise ValueError(
                f"its cells name both {self._service} and {service_of(url)}, and nothing says which of them "
                "storage_options are for. Make a Table of each one's rows, and add the Tables"
            )
        return options


def finder_by_path(folder: Path) -> ImageFinder:
    """A finder for paths that start from this folder."""
    prefix_length = len(os.path.join(folder, ""))
    return ImageFinder(folder, [(path[prefix_length:], path) for path in images_under(folder)])


def finder_by_file_name(folder: Path, split: str | None) -> ImageFinder:
    """A finder for the names of files at any depth under this folder, except in the folders of other splits."""
    paths = images_under(folder)
    folders = {os.path.dirname(path) for path in paths}
    allowed = {name for name in folders if not split or split_of(os.path.relpath(name, folder)) in (None, split)}
    return ImageFinder(folder, [(os.path.basename(path), path) for path in paths if os.path.dirname(path) in allowed])


def likely_folders(table: Path) -> list[Path]:
    """The folders in which a table's images may be, the likeliest first."""
    home = table.parent
    first_word = re.split("[-_]", table.stem)[0]  # "train", for train_labels.csv
    names = (table.stem, f"{table.stem}_images", first_word, f"{first_word}_images")
    split = split_of(table.name)
    folders = [*(home / name for name in names), *folders_of_split(home, split), home / "images", home / "train", home]
    if home.name.lower() in ("annotations", "labels", "data", "meta", "csv"):
        folders += [*folders_of_split(home.parent, split), home.parent / "images"]
    return [*filter(is_folder, dict.fromkeys(folders))]


def folders_of_split(root: Path, split: str | None) -> Iterator[Path]:
    """The folders of a split's images, in the root or in its folder "images"."""
    if not split:
        return
    for parent in (root, root / "images"):
        with suppress(OSError):
            names = [name for name in scan_folder(parent).folders if is_in_split(name, split)]
            yield from (parent / name for name in names if not re.search("mask|label|annot", name, re.IGNORECASE))
