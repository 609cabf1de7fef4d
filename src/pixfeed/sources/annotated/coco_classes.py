"""Number a COCO file's categories so that a name has the same number in every split."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pixfeed.errors import printable
from pixfeed.sources.annotated.other_splits import in_every_split
from pixfeed.sources.file_access import open_file, size_of

_LIST_START = re.compile(rb'"categories"\s*:\s*(?=\[)')
_BLOCK_BYTES = 1 << 20
_OVERLAP_BYTES = 256  # so that a key is found where two blocks meet
_LONGEST_LIST = 1 << 24
_HIGHEST_ID = 1 << 20


class Category(NamedTuple):
    id: Any
    name: str


def categories_of(entries: list[dict[str, Any]]) -> list[Category]:
    """A file's categories, in the order of their ids."""
    categories = [Category(entry["id"], str(entry["name"])) for entry in entries]
    return sorted(categories, key=lambda category: category.id)


def shared_categories(file: Path, own: list[Category]) -> list[Category]:
    """The categories of the training split, and then those that only other splits have. `own` are this file's."""
    united: list[Category] = []
    for other in in_every_split(file):
        names = {category.name for category in united}
        listed = own if other == file else _read_categories(other)
        united += [category for category in listed if category.name not in names]
    return united


def chosen_categories(file: Path, own: list[Category], classes: Iterable[str] | None) -> list[Category]:
    """The category of each class number, for the argument `classes` of `Coco`."""
    if classes is None:
        return shared_categories(file, own)
    if not isinstance(classes, str):
        return [Category(None, name) for name in classes]
    if classes != "ids":
        raise ValueError(f'classes must be a list of names, or "ids", not {classes!r}')
    return _by_ids(file, own)


def _by_ids(file: Path, own: list[Category]) -> list[Category]:
    """Every number up to the highest id of any split is a class, as for torchvision's pretrained models."""
    by_id = {category.id: category for category in (*shared_categories(file, own), *own)}
    for category in by_id.values():
        if type(category.id) is not int or not 0 <= category.id <= _HIGHEST_ID:
            problem = f"in {file} or another split, {category.name!r} has the id {category.id!r}"
            raise ValueError(printable(f'{problem}, which cannot be a class number. Leave out classes="ids"'))
    by_id.setdefault(0, Category(None, "background"))
    return [by_id.get(number, Category(None, "N/A")) for number in range(max(by_id) + 1)]


def class_numbers(own: list[Category], classes: list[Category]) -> list[int]:
    """Where each of a file's categories stands among the classes, or -1. The id decides between equal names."""
    by_category = {category: number for number, category in enumerate(classes)}
    by_name = {category.name: number for number, category in enumerate(classes)}
    return [by_category.get(category, by_name.get(category.name, -1)) for category in own]


def _read_categories(file: Path) -> list[Category]:
    """Another file's categories. Parsing all of it could take many seconds, so only their list is parsed."""
    # A file that cannot be read is reported when it is opened itself.
    with suppress(OSError, ValueError), open_file(file) as stream:
        starts = range(0, size_of(stream), _BLOCK_BYTES)
        for start in (*starts[-2:], *starts[:-2]):  # the list is usually at one end
            stream.seek(start)
            for match in _LIST_START.finditer(stream.read(_BLOCK_BYTES + _OVERLAP_BYTES)):
                stream.seek(start + match.end())
                if categories := _parse_list(stream.read(_LONGEST_LIST)):
                    return categories
    return []


def _parse_list(text: bytes) -> list[Category]:
    """The categories at the start of some JSON, or none if it is a list of something else."""
    try:
        entries, _ = json.JSONDecoder().raw_decode(text.decode(errors="replace"))
        return categories_of(entries)
    except (KeyError, TypeError, ValueError, RecursionError):
        return []
