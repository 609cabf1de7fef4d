"""Folders of classes whose splits are lists of paths, such as `meta/train.txt` and `meta/test.txt`."""

import os
from itertools import islice
from pathlib import Path

from pixfeed.errors import printable
from pixfeed.sources.file_access import is_file, open_text
from pixfeed.sources.folders.files import Files
from pixfeed.sources.folders.folder import ImageFolder
from pixfeed.sources.folders.image_lists import list_of_split, name_below
from pixfeed.sources.folders.scanning import is_image_name
from pixfeed.sources.split_names import split_of
from pixfeed.sources.survey import Survey
from pixfeed.sources.text import read_lines


def split_lists(survey: Survey, class_root: Path) -> list[Path]:
    """The lists that divide the images under `class_root` into splits, if there are several splits."""
    classes = set(survey.folders[class_root].folders)
    image_folders = survey.image_folders()
    lists = []
    for file in survey.files(".txt"):
        if file.parent not in image_folders and split_of(file.name) and is_file(file):
            with open_text(file, errors="replace") as text:
                first_lines = list(islice(filter(None, map(str.strip, text)), 2))  # the first may be a title
            if any(_key(line, classes) for line in first_lines):
                lists.append(file)
    return lists if len({split_of(file.name) for file in lists}) > 1 else []


def _key(line: str, classes: set[str]) -> str | None:
    """The path in a line, from its class's folder on and without an extension. A number after it is left out."""
    path, _, last = line.rpartition(" ")
    parts = (path.strip() if last.isdecimal() and path else line).replace("\\", "/").split("/")
    for start, part in enumerate(parts[:-1]):
        if part in classes:
            key = "/".join(parts[start:])
            return os.path.splitext(key)[0] if is_image_name(key) else key
    return None


def open_listed_split(survey: Survey, class_root: Path, lists: list[Path], split: str | None) -> Files:
    """The images in one split's list, with the class numbers of the whole folder."""
    whole = ImageFolder(class_root)
    if split == "all":
        return whole
    file = list_of_split(lists, split, survey.root)
    paths = map(whole._path, range(len(whole)))
    path_of = {name_below(whole.root, path): path for path in paths}
    classes = set(whole.classes)
    lines = read_lines(file, is_entry=lambda line: line.partition("/")[0] in classes)
    keys = []
    for position, (number, line) in enumerate(lines):
        key = _key(line, classes)
        is_title = position == 0 and key is None and "/" not in line
        if is_title:
            continue
        if key is None or key not in path_of:
            raise ValueError(printable(f"{file}, line {number}: there is no {line} in {class_root}"))
        keys.append(key)
    return Files([path_of[key] for key in keys], [key.partition("/")[0] for key in keys], whole.classes)
