"""The small files beside masks that name their classes, and say which colour or value each has.

labelmap.txt        road:128,64,128::                           CVAT
label_colors.txt    128 64 128  Road                            CamVid
class_dict.csv      name,r,g,b                                  any table with such titles, or a "color" column
_classes.csv        Pixel Value, Class                          Roboflow; or any table of ids and names
dataset_meta.json   "label_map" and "segmentation_colors"       Datumaro
codes.txt           Road                                        fastai
"""

import csv
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.mask_values import Colour, Numbering, as_stored, colour_of, numbering_for
from pixfeed.decoders.masks import read_mask
from pixfeed.decoders.pillow import opened
from pixfeed.errors import printable
from pixfeed.sources.file_access import open_file, read_bytes, size_of
from pixfeed.sources.folders.sampling import spread
from pixfeed.sources.folders.scanning import contents_of
from pixfeed.sources.split_names import split_of
from pixfeed.sources.tables.rows import read_rows
from pixfeed.sources.text import read_lines

IGNORED = 255  # the usual number of pixels that belong to no class

_FILE_SUFFIXES = (".txt", ".csv", ".tsv", ".json")
_FILE_WORD = re.compile("label|class|colou?r|palette|objectinfo|dataset_meta|codes", re.IGNORECASE)
_MASKS_CONSULTED = 8
_LARGEST_FILE = 1 << 18  # bytes
_MOST_FILES = 8  # in one folder; more with such names are annotations of single images
_NAME_FIRST = re.compile(r"(?P<name>[^:]+):\s*(?P<r>\d+)\s*,\s*(?P<g>\d+)\s*,\s*(?P<b>\d+)\s*(:.*)?")
_COLOUR_FIRST = re.compile(r"(?P<r>\d+)[\s,]+(?P<g>\d+)[\s,]+(?P<b>\d+)[\s,]+(?P<name>[^\d\s,].*)")
_HEX_COLOUR = re.compile("#[0-9a-f]{6}", re.IGNORECASE)
_NAME_TITLES = ("name", "classname", "classnames", "labelname", "class", "label", "category")
_ID_TITLES = ("pixelvalue", "value", "id", "idx", "index", "classid", "labelid")
_IGNORED_NAMES = ("void", "ignore", "ignored", "unlabeled", "unlabelled")


class LabelMap(NamedTuple):
    """Class names, each with the value that it has in grey masks, and with its colour if those are known."""

    names: Sequence[str]
    ids: Sequence[int]
    colours: Sequence[Colour] = ()

    @classmethod
    def in_order(cls, names: Sequence[str], colours: Sequence[Colour] = ()) -> "LabelMap":
        return cls(names, range(len(names)), colours)

    def numbered(self) -> tuple[list[str], list[int]]:
        """The classes from 0, and each entry's number. Ids with gaps, such as 0, 128 and 255, are closed up."""
        name_of = dict(sorted(zip(self.ids, self.names, strict=True)))
        if name_of.get(IGNORED, "").lower() in _IGNORED_NAMES:
            del name_of[IGNORED]
        if list(name_of) == list(range(1, len(name_of) + 1)):
            name_of = {0: "unlabelled"} | name_of
        number_of = {value: number for number, value in enumerate(name_of)}
        return list(name_of.values()), [number_of.get(value, IGNORED) for value in self.ids]


def label_maps_near(mask_folder: Path, root: Path | None = None) -> Iterator[LabelMap]:
    """The label maps in a folder of masks and above it, the nearest first, as far as the data set's root.

    If that is unknown it is the folder's parent, or the next one up from `masks/train` or `train/masks`.
    """
    levels = 2 if split_of("/".join(mask_folder.parts[-2:])) else 1
    if root:
        levels = max(levels, len(mask_folder.parts) - len(root.parts))
    for folder in [mask_folder, *mask_folder.parents[:levels]]:
        names = contents_of(folder).other_names()
        files = [name for name in names if name.lower().endswith(_FILE_SUFFIXES) and _FILE_WORD.search(name)]
        if len(files) <= _MOST_FILES:
            yield from filter(None, (read_label_map(folder / name) for name in files))


def read_label_map(file: Path) -> LabelMap | None:
    """What a file says of classes, or None if it is no label map."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, csv.Error):
        with open_file(file) as stream:
            size = size_of(stream)
        if size <= _LARGEST_FILE:
            label_map = _parse(file)
            is_whole = len(label_map.colours) in (0, len(label_map.names))
            if label_map.names and is_whole and len(set(label_map.ids)) == len(label_map.names):
                return label_map
    return None


def _parse(file: Path) -> LabelMap:
    if file.suffix.lower() == ".json":
        content = json.loads(read_bytes(file))
        colours = list(map(colour_of, content.get("segmentation_colors", ())))
        return LabelMap(list(content["label_map"].values()), list(map(int, content["label_map"])), colours)
    lines = [line for _, line in read_lines(file)]
    if file.name.lower() == "codes.txt":
        return LabelMap.in_order(lines)
    for pattern in (_NAME_FIRST, _COLOUR_FIRST):
        matches = [match for line in lines if (match := pattern.fullmatch(line))]
        if matches and len(matches) == len(lines):
            names = [match["name"].strip() for match in matches]
            return LabelMap.in_order(names, [_colour_in(match.group("r", "g", "b")) for match in matches])
    return _parse_table(file)


def _parse_table(file: Path) -> LabelMap:
    """A table with a row for each class. Raises LookupError if its titles are of something else."""
    rows = [cells for _, cells in read_rows(file) if not cells[0].startswith("#") or _HEX_COLOUR.fullmatch(cells[0])]
    rows = list(dropwhile(lambda cells: set(map(_title_key, cells)).isdisjoint(_NAME_TITLES), rows))  # above the header
    columns = {_title_key(title): [row[place] for row in rows[1:]] for place, title in enumerate(rows[0])}
    names = next(columns[title] for title in _NAME_TITLES if title in columns)
    channels = [columns[title] for title in ("r", "g", "b", "red", "green", "blue") if title in columns]
    channels = channels or [columns[title] for title in ("color", "colour", "rgb", "hex") if title in columns][:1]
    colours = [_colour_in(cells) for cells in zip(*channels, strict=True)]
    ids = [columns[title] for title in _ID_TITLES if title in columns]
    if colours and not ids:
        return LabelMap.in_order(names, colours)
    if len(set(names)) < len(names) and not colours:
        raise LookupError("it gives the classes of images")
    return LabelMap(names, list(map(_whole, ids[0])), colours)


def _title_key(title: str) -> str:
    return re.sub("[^a-z]", "", title.lower())


def _colour_in(cells: Sequence[str]) -> Colour:
    text = " ".join(cells)
    return colour_of(text if text.startswith("#") else list(map(_whole, re.findall(r"\d[\d.]*", text))))


def _whole(text: str) -> int:
    """A whole number, which pandas and spreadsheets may write as "128.0"."""
    return int(re.sub(r"\.0*$", "", text))


def fit_label_map(
    label_maps: Iterable[LabelMap], masks: Sequence[str | Path], classes: Sequence[str] = ()
) -> tuple[list[str], dict[Any, int] | None]:
    """The classes and the `values` that the first map to fit a few of the masks gives. `classes` are the user's."""
    samples = list(map(os.fsencode, spread(masks, _MASKS_CONSULTED)))
    for label_map in label_maps:
        names, numbers = label_map.numbered()
        by_colour = dict(zip(label_map.colours, numbers, strict=False))
        by_value = dict(zip(label_map.ids, numbers, strict=True))
        stored = [_read(path, as_stored) for path in samples]
        if by_colour and _go_by_colour(samples, stored, by_colour):
            _refuse_shared_colours(label_map, Path(masks[0]).parent)
            return _in_users_order(names, by_colour, classes)
        found = {value for mask in stored if mask is not None for value in np.unique(mask).tolist()}
        is_closed_up = numbers != list(label_map.ids)
        if found and is_closed_up and found <= set(by_value):
            return _in_users_order(names, by_value, classes)
        if found and found <= {*range(len(names)), IGNORED} and not is_closed_up:
            return list(classes or names), None
    return list(classes), None


def _read(path: bytes, numbering: Numbering) -> NDArray[Any] | None:
    try:
        return read_mask(path, numbering=numbering, open_file=open_file)
    except ValueError:
        return None


def _go_by_colour(samples: Sequence[bytes], stored: list[NDArray[Any] | None], by_colour: dict[Colour, int]) -> bool:
    """Whether masks hold their classes as these colours, and not as palette indices or grey values."""
    table = numbering_for(by_colour)
    mapped = [_read(path, table) for path in samples]
    modes = [mode for path in samples if (mode := _mode_of(path))]
    pairs = [pair for pair in zip(stored, mapped, strict=True) if pair[0] is not None]
    if len(pairs) < len(modes):  # some have no values of their own; any colour that is not listed is reported later
        return True
    if any(by_table is None for _, by_table in pairs):
        return False
    return "RGB" in modes or "RGBA" in modes or any(np.any(own != by_table) for own, by_table in pairs)


def _mode_of(path: bytes) -> str | None:
    with suppress(Exception), open_file(path) as file, opened(file) as image:  # Pillow raises many kinds
        return image.mode
    return None


def _refuse_shared_colours(label_map: LabelMap, mask_folder: Path) -> None:
    name_of: dict[Colour, str] = {}
    for name, colour in zip(label_map.names, label_map.colours, strict=True):
        other = name_of.setdefault(colour, name)
        if other != name:
            problem = f"the label map of {mask_folder} gives both {other!r} and {name!r} the colour {colour}"
            raise ValueError(printable(f"{problem}. Give values= with one class number for each colour"))


def _in_users_order(
    names: list[str], values: dict[Any, int], classes: Sequence[str]
) -> tuple[list[str], dict[Any, int]]:
    """A map's classes and values, numbered by the user's classes if those have the same names in other places."""
    if all(name not in names or names.index(name) == number for number, name in enumerate(classes)):
        return list(classes or names), values
    lacking = [name for name in names if name not in classes]
    if lacking:
        problem = f"the masks' label map has the class {lacking[0]!r}, which is not among the given classes"
        raise ValueError(printable(f"{problem}. Add it, or give values= too"))
    number_of = {number: classes.index(name) for number, name in enumerate(names)}
    return list(classes), {key: number_of.get(number, IGNORED) for key, number in values.items()}
