"""Splits that are lists of images, such as `train.txt` and `val.txt`, beside one pair of folders."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pixfeed.errors import printable
from pixfeed.sources.folders.scanning import is_image_name
from pixfeed.sources.split_names import in_split, split_of
from pixfeed.sources.survey import Survey
from pixfeed.sources.text import BLANKS, read_lines

_MOST_LISTS = 16  # more in one folder are annotations of single images


class SplitLists:
    """The lists under a root that name some of these images. A lone list for validation leaves the rest to train on."""

    def __init__(self, survey: Survey, images: Iterable[str]) -> None:
        self._root = survey.root
        self._images = images
        self._by_stem: dict[str, list[str]] = {}
        self.lines: dict[Path, list[tuple[int, str]]] = {}
        for folder, contents in survey.folders.items():
            names = [name for name in contents.files if name.endswith(".txt")]
            if len(names) <= _MOST_LISTS:
                self._read([folder / name for name in names if split_of(name)])

    def _read(self, files: list[Path]) -> None:
        if files and not self._by_stem:
            for image in self._images:
                self._by_stem.setdefault(_stem(image), []).append(image)
        for file in files:
            with suppress(OSError, ValueError):  # it is no list
                lines = read_lines(file, is_entry=lambda line: bool(self.image_of(line)))
                if any(self.image_of(line) for _, line in lines):
                    self.lines[file] = lines

    def image_of(self, line: str) -> str | None:
        """The image that a line names, as a whole or by its first word. It may be a path, or have no extension."""
        for entry in (line.strip(BLANKS + '"'), *re.split(f'[{BLANKS}"]+', line.strip(BLANKS + '"'))[:1]):
            path = entry.replace("\\", "/")
            images = self._by_stem.get(_stem(path), [])
            if len(images) > 1:
                ending = "/" + _without_extension(path).lstrip("./")
                images = [image for image in images if _without_extension(image).endswith(ending)]
            if len(images) == 1:
                return images[0]
        return None

    def images_in(self, split: str | None) -> list[str]:
        """A split's images, in their lists' order. Raises as `in_split` does."""
        splits = {split_of(file.name) for file in self.lines}
        has_rest = splits == {"val"}
        if split == "all" or (split is None and len(splits) < 2 and not has_rest):
            return list(self._images)
        rest = self._root / "train"
        files = in_split([*[rest] * has_rest, *self.lines], split, self._root, name=lambda file: file.stem)
        if files == [rest]:
            listed = set(self.images_in("val"))
            return [image for image in self._images if image not in listed]
        files = [file for file in files if file.stem == split] or files
        if len(files) > 1:
            names = ", ".join(os.path.relpath(file, self._root) for file in files)
            remedy = "Give split= the name of one, or use pf.MaskFolder and its subset method"
            raise ValueError(printable(f"{self._root} has several lists for that split: {names}. {remedy}"))
        return list(self._listed(files[0]))

    def _listed(self, file: Path) -> dict[str, str]:
        """The images in a list, each with its line."""
        lines = {}
        for number, line in self.lines[file]:
            image = self.image_of(line)
            if image is None:
                raise ValueError(printable(f"{file}, line {number}: {line!r} names no one image that has a mask"))
            lines[image] = line
        return lines

    def class_numbers(self) -> dict[str, int]:
        """Each listed image's class from 0, if every line has that second and counts from 1. Otherwise it is empty."""
        words = {image: line.split() for file in self.lines for image, line in self._listed(file).items()}
        if all(len(line) > 1 and line[1].isdecimal() and int(line[1]) for line in words.values()):
            return {image: int(line[1]) - 1 for image, line in words.items()}
        return {}


def _without_extension(path: str) -> str:
    return os.path.splitext(path)[0] if is_image_name(path) else path


def _stem(path: str) -> str:
    return _without_extension(os.path.basename(path))
