"""The one rule by which every source tells splits from the names of files and folders.

A name belongs to a split if it has that split's word, whole, in any case and at any place: `train2017`, `seg_train`,
`imagenet1k-validation-00.tar` and `val_db` do, and `trainer` and `interval` do not. "val", "valid" and "validation" are
one split. "trainval" is a split of its own, and neither of those.
"""

import os
import re
from collections.abc import Callable, Iterable
from typing import TypeVar

from pixfeed.errors import NoSuchSplit, printable

Item = TypeVar("Item")

_SPLIT_OF_WORD = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
    "trainval": "trainval",
}
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")


def words_of(name: str) -> list[str]:
    """A name's words and numbers, with each split's word in its one spelling."""
    words = [word.lower() for word in _WORDS.findall(name)]
    joined = " ".join(_SPLIT_OF_WORD.get(word, word) for word in words)
    return joined.replace("train val", "trainval").split()


def split_of(path: str | os.PathLike[str]) -> str | None:
    """The split that a name or a relative path belongs to: "train", "val", "test", "trainval", or None.

    In a path, the last part that has a split's word decides.
    """
    for part in reversed(os.fspath(path).split("/")):
        for word in words_of(part):
            if word in _SPLIT_OF_WORD:
                return word
    return None


def is_in_split(path: str | os.PathLike[str], split: str) -> bool:
    """Whether a name or a relative path has all of `split`'s words in a row. It may be any, such as "val2017"."""
    wanted = words_of(split)
    if len(wanted) == 1 and wanted[0] in _SPLIT_OF_WORD:
        return split_of(path) == wanted[0]
    return bool(wanted) and f" {' '.join(wanted)} " in f" {' '.join(words_of(os.fspath(path)))} "


def in_split(items: Iterable[Item], split: str | None, where: object, name: Callable[[Item], str] = str) -> list[Item]:
    """The items, such as a folder's shards, that belong to `split`. `name` gives an item's path below `where`.

    With no `split` it is all of them, unless they belong to several: splits are never merged unasked. "all" asks.
    """
    items = list(items)
    found = list(dict.fromkeys(split_of(name(item)) for item in items))
    listed = ", ".join(filter(None, found))
    if split is None and len(found) > 1:
        others = " and files of no split" if None in found else ""
        raise ValueError(printable(f"{where} holds the splits {listed}{others}. Name one with split="))
    if split is None:
        return items
    chosen = [item for item in items if is_in_split(name(item), split)]
    if not chosen and split == "all":
        return items
    if not chosen:
        raise NoSuchSplit(printable(f"{where} has no split {split!r}; it has {listed or 'none'}"))
    return chosen
