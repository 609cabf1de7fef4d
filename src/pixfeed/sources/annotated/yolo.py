"""Data sets in YOLO's layout."""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import NoSuchSplit, extra, printable
from pixfeed.fields.skeleton import checked_skeleton
from pixfeed.plan.primitives import Images
from pixfeed.sources.annotated.yolo_labels import YoloLabels
from pixfeed.sources.folders.files import Files
from pixfeed.sources.folders.scanning import images_under
from pixfeed.sources.text import read_lines
from pixfeed.support.columns import Column, Ragged, starts_of

_NAME_FILES = ("classes.txt", "labels/classes.txt", "obj.names")
_SYNONYMS = {"val": "valid", "valid": "val"}


def _configurations(path: Path) -> list[Path]:
    files = sorted(path.glob("[!.]*")) if path.is_dir() else [path]
    return [file for file in files if file.suffix.lower() in (".yaml", ".yml")]


def is_yolo(path: Path) -> bool:
    """Whether it is a YAML file, or a folder with images and text labels side by side."""
    if not path.is_dir():
        return bool(_configurations(path))
    folders = [folder for depth in ("", "*/") for folder in path.glob(f"{depth}labels")]
    return any((folder.parent / "images").is_dir() and any(folder.rglob("*.[tT][xX][tT]")) for folder in folders)


def _read_configuration(file: Path) -> dict[str, Any]:
    yaml = extra("yaml", "pyyaml", "reading YOLO's configuration")
    try:
        with file.open("rb") as stream:
            settings = yaml.load(stream, yaml.BaseLoader)  # plain text only, so that a class named "no" stays that
        if not isinstance(settings, dict):
            raise ValueError("it has no settings, such as train and names")
        settings = {key.lower(): value for key, value in settings.items()}
        names = settings.get("names") or []
        numbered = (
            {int(key): name for key, name in names.items()} if isinstance(names, dict) else dict(enumerate(names))
        )
        if isinstance(names, str) or not all(0 <= number < 1 << 20 for number in numbered):
            raise ValueError("names must be a list, or have numbers from 0 as its keys")
        count = max(numbered, default=int(settings.get("nc") or 0) - 1) + 1
        points, each = map(int, settings.get("kpt_shape") or (0, 3))
        if each not in (2, 3) or not 0 <= points <= 10_000:
            raise ValueError("kpt_shape must be up to 10,000 points, and then 2 or 3")
        skeleton = checked_skeleton(
            [int(number) for number in settings["flip_idx"]] if "flip_idx" in settings else None
        )
    except (yaml.YAMLError, ValueError, TypeError, AttributeError) as error:
        raise ValueError(printable(f"{file} cannot be read as a YOLO configuration: {error}")) from error
    classes = [str(numbered.get(number, number)) for number in range(min(count, 1 << 20))]
    return settings | {"names": classes, "kpt_shape": (points, each), "flip_idx": skeleton}


def _listed_images(file: Path, settings: dict[str, Any], split: str) -> list[str]:
    entries = settings.get(split) or settings.get(_SYNONYMS.get(split, ""))
    if not entries:
        raise NoSuchSplit(printable(f"{file} has no split named {split!r}"))
    images = []
    for entry in (str(entry).replace("\\", "/") for entry in (entries if isinstance(entries, list) else [entries])):
        # Exports name the root as it was on their own machine, or start with a "../" too many.
        places = [
            file.parent / str(settings.get("path", "")) / entry,
            file.parent / entry,
            file.parent / entry.removeprefix("../"),
        ]
        if not (place := next(filter(Path.exists, places), None)):
            raise FileNotFoundError(
                printable(f"{file} names {entry} for the split {split!r}, and {places[0]} does not exist")
            )
        lines = [] if place.is_dir() else read_lines(place, partial(_names_a_file, place.parent))
        images += images_under(place) if place.is_dir() else [os.path.abspath(place.parent / line) for _, line in lines]
    return images


def _names_a_file(folder: Path, line: str) -> bool:
    return os.path.isfile(folder / line)


def _is_class_name(line: str) -> bool:
    """As in "#", "#2" or "#10 screw". A comment goes on with a space or a letter."""
    return line == "#" or line[1].isdigit()


def _unlisted_images(root: Path, split: str | None) -> list[str]:
    names = [split, _SYNONYMS.get(split, split)] if split else ["train"]
    places = [place for name in names for place in (root / "images" / name, root / name / "images")]
    places += [] if split else [root / "images", root]
    if not (place := next(filter(Path.is_dir, places), None)):
        raise NoSuchSplit(printable(f"{root}: expected a YAML file, or a folder such as {places[0]}"))
    return images_under(place)


def _label_files(images: list[str]) -> list[Path | None]:
    """Each image's file: under "labels" where it is under "images", or else beside it. Case does not matter."""
    listings: dict[str, dict[str, str]] = {}
    found: list[Path | None] = []
    for image in images:
        folder, name = os.path.split(os.path.splitext(image)[0] + ".txt")
        parallel = "/labels/".join(f"{folder}/".rsplit("/images/", 1))
        folder = parallel if parallel in listings or os.path.isdir(parallel) else folder
        if folder not in listings:
            listings[folder] = {file.lower(): file for file in os.listdir(folder)} if os.path.isdir(folder) else {}
        found.append(Path(folder, listings[folder][name.lower()]) if name.lower() in listings[folder] else None)
    return found


class Yolo(Files):
    """A YOLO data set's images, with `boxes` and `box_labels`, and `instance_masks` or `keypoints` where it has them.

    `path` is its YAML file, which needs PyYAML, or its folder. `split` is "train" by default. An image with no label
    file has no objects. Masks need pycocotools.
    """

    def __init__(
        self, path: str | os.PathLike[str], split: str | None = None, classes: Iterable[str] | None = None
    ) -> None:
        place = Path(path).expanduser().absolute()
        files = _configurations(place)
        files = [file for file in files if file.stem.lower() in ("data", "dataset")][:1] or files
        if len(files) > 1:
            raise ValueError(
                printable(f"{place} has several YAML files; open one of {', '.join(f.name for f in files)}")
            )
        settings = _read_configuration(files[0]) if files else {}
        images = _listed_images(files[0], settings, split or "train") if files else _unlisted_images(place, split)
        label_files = _label_files(images)
        if not any(label_files):
            raise ValueError(printable(f"{place}: found {len(images)} images, and no .txt label file for any of them"))
        super().__init__(images)
        name_files = [place / name for name in _NAME_FILES if (place / name).is_file()]
        names = settings.get("names") or [
            line for file in name_files[:1] for _, line in read_lines(file, _is_class_name)
        ]
        self.classes, self.skeleton = list(names if classes is None else classes), settings.get("flip_idx")
        points, each = settings.get("kpt_shape", (0, 3))
        found = YoloLabels((points, each), len(self.classes) or None)
        self._set_broken({index: cause for index, file in enumerate(label_files) if (cause := found.add(file))})
        starts, labels, self._outlines = starts_of(found.counts), np.array(found.labels, np.int64), found.outlines
        self.classes = self.classes or [str(number) for number in range(labels.max(initial=-1) + 1)]
        self._columns = {
            "boxes": Ragged(np.reshape(found.boxes, (-1, 4)), starts),
            "box_labels": Ragged(labels, starts),
        }
        if found.outlines:
            self._columns["instance_masks"] = Ragged(np.arange(len(labels)), starts)
        if points:
            values = np.reshape(found.points, (-1, points, each))
            values = (
                values if each == 3 else np.dstack([values, 2.0 * ((values >= 0).all(axis=2) & values.any(axis=2))])
            )
            self._columns["keypoints"] = Ragged(values, starts)

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        columns = super().fields(names, indices, images)
        for name, column in columns.items():
            if images and isinstance(column, Ragged):
                sizes = np.stack([images.width, images.height], axis=1)[column.owners]
                if name == "boxes":
                    column.values[...] *= np.tile(sizes, 2)
                elif name == "keypoints":
                    column.values[..., :2] *= sizes[:, None]
                elif name == "instance_masks":
                    columns[name] = self._outlines.lazy_masks(column, images)
        return columns
