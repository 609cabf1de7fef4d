"""Text files that list a split's images, such as `train.txt`: which one is meant, and which image a line names."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Generic, TypeVar

from pixfeed.errors import printable
from pixfeed.sources.annotated.relocating import tails_of
from pixfeed.sources.split_names import in_split
from pixfeed.sources.text import BLANKS

Item = TypeVar("Item")


class ImageNames(Generic[Item]):
    """Finds an image by its path or by any end of that, with or without an extension.

    The keys of `images` are as `name_below` gives them.
    """

    def __init__(self, images: Mapping[str, Item]) -> None:
        self._images: dict[str, Item | None] = {}  # None where a name fits several
        for name, image in images.items():
            for tail in tails_of(name)[1:]:
                self._images[tail] = None if tail in self._images else image
        self._images |= images

    def __contains__(self, name: str) -> bool:
        """Whether an image has just this name, with or without an extension. It is stricter than `find`."""
        return name in self._images or os.path.splitext(name)[0] in self._images

    def find(self, line: str) -> Item | None:
        """The image that a line names, or None if it names none, or several."""
        if line in self._images:  # as nearly all are
            return self._images[line]
        written = line.strip(BLANKS + '"').replace("\\", "/")  # a spreadsheet may have saved it
        for name in (*tails_of(written), *tails_of(os.path.splitext(written)[0])):
            if name in self._images:
                return self._images[name]
        return None


def name_below(folder: str | Path, image: str) -> str:
    """An image's path below a folder, without its extension."""
    return os.path.splitext(image)[0][len(os.path.join(folder, "")) :]


def list_of_split(lists: list[Path], split: str | None, root: Path) -> Path:
    """The one of a data set's lists that `split` means. Raises as `in_split` does, and ValueError for several."""
    chosen = in_split(lists, split, root, name=lambda file: file.stem)
    chosen = [file for file in chosen if file.stem == split] or chosen
    if len(chosen) > 1:
        names = ", ".join(os.path.relpath(file, root) for file in chosen)
        raise ValueError(printable(f"{root} has several lists for {split!r}: {names}. Give split= the name of one"))
    return chosen[0]
