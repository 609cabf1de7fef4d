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
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pixfeed.errors import extra, printable
from pixfeed.fields.skeleton import Skeleton, checked_skeleton
from pixfeed.sources.annotated.other_splits import default_split
from pixfeed.sources.annotated.relocating import relocated, tails_of
from pixfeed.sources.file_access import exists, is_file, is_folder, read_bytes
from pixfeed.sources.folders.scanning import glob, images_under, scan_folder
from pixfeed.sources.split_names import in_split, split_of, words_of
from pixfeed.sources.text import read_lines

MOST_CLASSES = 1 << 20
_MOST_KEYPOINTS = 10_000
_NOTHING = ("null", "Null", "NULL", "None", "~")  # how YAML and Python write a setting that has no value
_USUAL_STEMS = ("data", "dataset")
_OWN_SETTINGS = re.compile(rb"^\W*(names|nc|train|val|kpt_shape)\W?\s*:", re.IGNORECASE | re.MULTILINE)


class MissingSplit(FileNotFoundError):
    """A YAML file names a split whose images are not there."""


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

    @property
    def splits(self) -> list[str]:
        """The settings that give a split's images."""
        return [key for key in self.settings if split_of(key) and len(words_of(key)) == 1]

    def list_images(self, split: str | None) -> list[str]:
        """The paths of a split's images. By default it is the training split, or the only one."""
        split = split or default_split(self.splits)
        if split in self.settings:
            return self._images_of(str(split))
        keys = in_split(self.splits, split, self.file)
        return list(dict.fromkeys(image for key in keys for image in self._images_of(key)))

    def has_split_in(self, folder: Path) -> bool:
        """Whether the images of one of its splits are in a folder."""
        for key in self.splits:
            with suppress(MissingSplit):
                if any(location.resolve().is_relative_to(folder.resolve()) for location in self._locations(key)):
                    return True
        return False

    def _locations(self, key: str) -> list[Path]:
        entries = self.settings[key]
        if not isinstance(entries, list):
            entries = [entries]
        return [self._resolve(str(entry).replace("\\", "/"), key) for entry in entries]

    def _images_of(self, key: str) -> list[str]:
        images = []
        for location in self._locations(key):
            images += images_under(location) if is_folder(location) else read_image_list(location, *self._roots)
        return images

    @property
    def _roots(self) -> tuple[Path, Path]:
        """The folders from which paths may start: the one that the file names, and its own."""
        return self.file.parent / str(self.settings.get("path", "")), self.file.parent

    def _resolve(self, entry: str, split: str) -> Path:
        """The folder or text file that one of a split's entries means."""
        # Exports name the root as it was on their own machine, or start with a folder too many.
        tails = [tail for tail in tails_of(entry.rstrip("/")) if split_of(tail) == split_of(entry)]
        for tail in tails:
            for root in self._roots:
                if exists(root / tail):
                    return root / tail
        for tail in tails:
            if renamed := _respelt(self.file.parent, tail):
                return renamed
        problem = f"{self.file} names {entry} for the split {split!r}, and {self._roots[0] / entry} does not exist"
        raise MissingSplit(printable(problem))


def _respelt(folder: Path, entry: str) -> Path | None:
    """What is at a relative path but for its spelling, as val/Images is for valid/images."""
    for part in entry.split("/"):
        names = scan_folder(folder).folders
        matching = [name for name in names if words_of(part) and words_of(name) == words_of(part)]
        if not matching:
            return None
        folder = folder / matching[0]
    return folder


def read_image_list(file: Path, *roots: Path) -> list[str]:
    """The images that a text file names, one a line, from its own folder or from one of `roots`."""
    lines = read_lines(file, is_entry=lambda line: is_file(file.parent / line))
    names = [line.replace("\\", "/") for _, line in lines]
    return [os.path.abspath(path) for path in relocated(names, [file.parent, *roots])]


def find_yaml_files(path: Path) -> list[Path]:
    """The file itself if it is YAML, or those of a folder's YAML files that may describe a data set."""
    files = glob(path, "*.y*") if is_folder(path) else [path]
    files = [file for file in files if file.suffix.lower() in (".yaml", ".yml")]
    return [
        file
        for file in files
        if file == path or file.stem.lower() in _USUAL_STEMS or _OWN_SETTINGS.search(read_bytes(file))
    ]


def find_configuration(path: Path) -> YoloConfiguration | None:
    """The configuration in a YAML file, or in a folder's. Of several, one with a usual name is taken."""
    files = find_yaml_files(path)
    for file in files:
        if file.stem.lower() in _USUAL_STEMS:
            return _read_configuration(file)
    if len(files) > 1:
        names = ", ".join(file.name for file in files)
        raise ValueError(printable(f"{path} has several YAML files; open one of {names}"))
    return _read_configuration(files[0]) if files else None


def configuration_above(folder: Path) -> YoloConfiguration | None:
    """The configuration of the data set of which a folder, such as `train` or `images/train`, is one split."""
    for root in folder.parents[:2]:
        if split_of(folder.relative_to(root)):
            with suppress(ValueError, OSError, ImportError):  # it may be anything, since it was not asked for
                configuration = find_configuration(root)
                if configuration and configuration.has_split_in(folder):
                    return configuration
    return None


def _read_configuration(file: Path) -> YoloConfiguration:
    yaml = extra("yaml", "pyyaml", "reading YOLO's configuration")
    try:
        settings = yaml.load(
            read_bytes(file), yaml.BaseLoader
        )  # plain text only, so that a class named "no" stays that
        if not isinstance(settings, dict):
            raise ValueError("it has no settings, such as train and names")
        settings = {key.lower(): value for key, value in settings.items() if value and value not in _NOTHING}
        return YoloConfiguration(
            file, settings, _class_names(settings), keypoint_shape_of(settings.get("kpt_shape")), _skeleton(settings)
        )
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


def keypoint_shape_of(kpt_shape: Any) -> KeypointShape:
    """The shape that a pair of numbers gives, or no keypoints for an empty one."""
    if not kpt_shape:
        return KeypointShape()
    points, values_per_point = map(int, kpt_shape)
    if values_per_point not in (2, 3) or not 0 <= points <= _MOST_KEYPOINTS:
        raise ValueError(f"kpt_shape must be up to {_MOST_KEYPOINTS:,} points, and then 2 or 3")
    return KeypointShape(points, values_per_point)


def _skeleton(settings: dict[str, Any]) -> Skeleton | None:
    if "flip_idx" not in settings:
        return None
    return checked_skeleton([int(number) for number in settings["flip_idx"]])
