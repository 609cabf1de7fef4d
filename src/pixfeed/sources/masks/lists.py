"""Splits that are lists of images, such as `train.txt` and `val.txt`, beside one pair of folders."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pixfeed.errors import printable
from pixfeed.sources.folders.image_lists import ImageNames, list_of_split, name_below
from pixfeed.sources.folders.scanning import is_image_name
from pixfeed.sources.split_names import split_of
from pixfeed.sources.survey import Survey
from pixfeed.sources.text import BLANKS, read_lines
from pixfeed.support.fork_safety import cached_property

_MOST_LISTS = 16  # more in one folder are annotations of single images

_MOST_CLASSES = 1 << 20  # a larger number is something else, such as an id


class SplitLists:
    """The lists under a root that name some of these images. A lone list for validation leaves the rest to train on."""

    def __init__(self, survey: Survey, images: Iterable[str]) -> None:
        self._root = survey.root
        self._images = images
        self._lines: dict[Path, list[tuple[int, str]]] = {}
        for folder, contents in survey.folders.items():
            names = [name for name in contents.other_names() if name.lower().endswith(".txt")]
            if len(names) <= _MOST_LISTS:
                for name in filter(split_of, names):
                    self._read(folder / name)

    @cached_property
    def _names(self) -> ImageNames[str]:
        return ImageNames({name_below(self._root, image): image for image in self._images})

    def _read(self, file: Path) -> None:
        with suppress(OSError, ValueError):  # it is no list
            lines = read_lines(file, is_entry=lambda line: line in self._names or line.split()[0] in self._names)
            if any(self._image_of(line) for _, line in lines):
                self._lines[file] = lines

    def _image_of(self, line: str) -> str | None:
        """The image that a line names, as a whole or by its first word."""
        first_word = re.split(f'[{BLANKS}"]+', line.strip(BLANKS + '"'))[0]
        if is_image_name(first_word):  # what follows may be the path of its mask
            return self._names.find(first_word)
        return self._names.find(line) or self._names.find(first_word)

    def images_in(self, split: str | None) -> list[str]:
        """A split's images, in their lists' order. Raises as `in_split` does."""
        splits = {split_of(file.name) for file in self._lines}
        has_rest = splits == {"val"}
        if split == "all" or (split is None and len(splits) < 2 and not has_rest):
            return list(self._images)
        rest = self._root / "train"
        file = list_of_split([rest, *self._lines] if has_rest else list(self._lines), split, self._root)
        if file == rest:
            listed = set(self.images_in("val"))
            return [image for image in self._images if image not in listed]
        return list(self._listed(file))

    def _listed(self, file: Path) -> dict[str, str]:
        """The images in a list, each with its line."""
        lines = {}
        for number, line in self._lines[file]:
            image = self._image_of(line)
            if image is None:
                raise ValueError(printable(f"{file}, line {number}: {line!r} names no one image that has a mask"))
            lines[image] = line
        return lines

    def class_numbers(self) -> dict[str, int]:
        """Each listed image's class from 0, if every line has that second and counts from 1. Otherwise it is empty."""
        words = {image: line.split() for file in self._lines for image, line in self._listed(file).items()}
        if all(len(line) > 1 and line[1].isdecimal() and 0 < int(line[1]) <= _MOST_CLASSES for line in words.values()):
            return {image: int(line[1]) - 1 for image, line in words.items()}
        return {}
