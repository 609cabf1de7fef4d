"""Read the YAML file that describes a YOLO data set.

These are its settings:

    path: ../datasets/pets      # the root, from which the next two start
    train: images/train         # a folder, a text file of image paths, or a list of those
    val: images/val
    names: [cat, dog]           # or {0: cat, 1: dog}, or only their count, as `nc: 2`
    kpt_shape: [17, 3]          # the number of keypoints, and whether each is x, y or x, y, visibility
    flip_idx: [0, 2, 1, ...]    # which keypoint each becomes in a mirror
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pixfeed.errors import NoSuchSplit, extra, printable
from pixfeed.fields.skeleton import Skeleton, checked_skeleton
from pixfeed.sources.folders.scanning import images_under
from pixfeed.sources.text import read_lines

SPLIT_SYNONYMS = {"val": "valid", "valid": "val"}
MOST_CLASSES = 1 << 20
_MOST_KEYPOINTS = 10_000


class KeypointShape(NamedTuple):
    """The keypoints that follow each box in a label file."""

    points: int = 0
    values_per_point: int = 3  # x and y, and then the visibility if this is 3


@dataclass(frozen=True)
class YoloConfiguration:
    """What a data set's YAML file says."""

    file: Path
    settings: dict[str, Any]  # all of them, with their keys in lower case
    class_names: list[str]  # empty if it does not say
    keypoint_shape: KeypointShape
    skeleton: Skeleton | None

    def list_images(self, split: str) -> list[str]:
        """The paths of a split's images."""
        entries = self.settings.get(split) or self.settings.get(SPLIT_SYNONYMS.get(split, ""))
        if not entries:
            raise NoSuchSplit(printable(f"{self.file} has no split named {split!r}"))
        if not isinstance(entries, list):
            entries = [entries]
        images = []
        for entry in entries:
            location = self._resolve(str(entry).replace("\\", "/"), split)
            images += images_under(location) if location.is_dir() else _read_image_list(location)
        return images

    def _resolve(self, entry: str, split: str) -> Path:
        """The folder or text file that one of a split's entries means."""
        folder = self.file.parent
        root = folder / str(self.settings.get("path", ""))
        # Exports name the root as it was on their own machine, or start with a "../" too many.
        for candidate in (root / entry, folder / entry, folder / entry.removeprefix("../")):
            if candidate.exists():
                return candidate
        problem = f"{self.file} names {entry} for the split {split!r}, and {root / entry} does not exist"
        raise FileNotFoundError(printable(problem))


def _read_image_list(file: Path) -> list[str]:
    """The images that a text file names, one a line, from its own folder."""
    lines = read_lines(file, is_entry=lambda line: os.path.isfile(file.parent / line))
    return [os.path.abspath(file.parent / line) for _, line in lines]


def find_yaml_files(path: Path) -> list[Path]:
    """The YAML files in a folder, or the file itself if it is one."""
    files = sorted(path.glob("[!.]*")) if path.is_dir() else [path]
    return [file for file in files if file.suffix.lower() in (".yaml", ".yml")]


def find_configuration(path: Path) -> YoloConfiguration | None:
    """The configuration in a YAML file, or in a folder's. Of several, one with a usual name is taken."""
    files = find_yaml_files(path)
    for file in files:
        if file.stem.lower() in ("data", "dataset"):
            return _read_configuration(file)
    if len(files) > 1:
        names = ", ".join(file.name for file in files)
        raise ValueError(printable(f"{path} has several YAML files; open one of {names}"))
    return _read_configuration(files[0]) if files else None


def _read_configuration(file: Path) -> YoloConfiguration:
    yaml = extra("yaml", "pyyaml", "reading YOLO's configuration")
    try:
        with file.open("rb") as stream:
            settings = yaml.load(stream, yaml.BaseLoader)  # plain text only, so that a class named "no" stays that
        if not isinstance(settings, dict):
            raise ValueError("it has no settings, such as train and names")
        settings = {key.lower(): value for key, value in settings.items()}
        return YoloConfiguration(file, settings, _class_names(settings), _keypoint_shape(settings), _skeleton(settings))
    except (yaml.YAMLError, ValueError, TypeError, AttributeError) as error:
        raise ValueError(printable(f"{file} cannot be read as a YOLO configuration: {error}")) from error


def _class_names(settings: dict[str, Any]) -> list[str]:
    """A name for each class. One that is only counted, or that the numbers skip, is named by its number."""
    names = settings.get("names") or []
    name_of = {int(key): name for key, name in names.items()} if isinstance(names, dict) else dict(enumerate(names))
    if isinstance(names, str) or not all(0 <= number < MOST_CLASSES for number in name_of):
        raise ValueError("names must be a list, or have numbers from 0 as its keys")
    declared_count = int(settings.get("nc") or 0)
    count = max(name_of) + 1 if name_of else min(declared_count, MOST_CLASSES)
    return [str(name_of.get(number, number)) for number in range(count)]


def _keypoint_shape(settings: dict[str, Any]) -> KeypointShape:
    if not settings.get("kpt_shape"):
        return KeypointShape()
    points, values_per_point = map(int, settings["kpt_shape"])
    if values_per_point not in (2, 3) or not 0 <= points <= _MOST_KEYPOINTS:
        raise ValueError(f"kpt_shape must be up to {_MOST_KEYPOINTS:,} points, and then 2 or 3")
    return KeypointShape(points, values_per_point)


def _skeleton(settings: dict[str, Any]) -> Skeleton | None:
    if "flip_idx" not in settings:
        return None
    return checked_skeleton([int(number) for number in settings["flip_idx"]])
