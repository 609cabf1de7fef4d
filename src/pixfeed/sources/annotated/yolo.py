"""Data sets in YOLO's layout.

Each image's label file is at the same place under `labels` as the image is under `images`:

    data.yaml               which `yolo_configuration` describes; it may be missing
    images/train/a.jpg      or train/images/a.jpg
    labels/train/a.txt      or train/labels/a.txt, which `yolo_labels` describes
"""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import NoSuchSplit, printable
from pixfeed.plan.primitives import Images
from pixfeed.sources.annotated.yolo_configuration import (
    SPLIT_SYNONYMS,
    KeypointShape,
    find_configuration,
    find_yaml_files,
)
from pixfeed.sources.annotated.yolo_labels import YoloLabels
from pixfeed.sources.folders.files import Files
from pixfeed.sources.folders.scanning import images_under
from pixfeed.sources.text import read_lines
from pixfeed.support.columns import Column, Ragged

_CLASS_NAME_FILES = ("classes.txt", "labels/classes.txt", "obj.names")


class Yolo(Files):
    """A YOLO data set's images, with `boxes` and `box_labels`, and `instance_masks` or `keypoints` where it has them.

    An image with no label file has no objects. The YAML file needs PyYAML, and masks need pycocotools; the `yolo` extra
    has both.

    Args:
        path: the data set's YAML file, or its folder. With no YAML file, it reads `images` and `labels` there.
        split: the split's name in the YAML file, or its folder's. By default it is "train". "val" and "valid" stand for
            each other.
        classes: the class names, in the order of their numbers. By default they come from the YAML file, or else from
            `classes.txt`; without either, the numbers are the names.

    >>> source = pf.Yolo("pets/data.yaml", split="val")  # doctest: +SKIP
    >>> source.classes, source.field_names  # doctest: +SKIP
    (['cat', 'dog'], ('boxes', 'box_labels'))
    """

    def __init__(
        self, path: str | os.PathLike[str], split: str | None = None, classes: Iterable[str] | None = None
    ) -> None:
        location = Path(path).expanduser().absolute()
        configuration = find_configuration(location)
        if configuration is None:
            images = _images_by_convention(location, split)
            class_names = []
            keypoint_shape = KeypointShape()
        else:
            images = configuration.list_images(split or "train")
            class_names = configuration.class_names
            keypoint_shape = configuration.keypoint_shape
            self.skeleton = configuration.skeleton
        label_files = _find_label_files(images)
        if not any(label_files):
            problem = f"found {len(images)} images, and no .txt label file for any of them"
            raise ValueError(printable(f"{location}: {problem}"))
        super().__init__(images)

        class_names = class_names or _read_class_names(location)
        if classes is not None:
            class_names = list(classes)
        labels = YoloLabels(keypoint_shape, len(class_names) or None)
        for file in label_files:
            labels.add_image(file)
        self._set_broken(labels.faults)
        self.classes = class_names or [str(number) for number in range(labels.count_classes())]
        self._columns = labels.columns()
        self._outlines = labels.outlines

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        columns = super().fields(names, indices, images)
        if not images:
            return columns
        # Only now are the images' sizes known, to turn shares into pixels. The columns are copies, so it is in place.
        image_sizes = np.stack([images.width, images.height], axis=1)
        boxes = columns.get("boxes")
        if isinstance(boxes, Ragged):
            boxes.values[...] *= np.tile(image_sizes[boxes.owners], 2)
        keypoints = columns.get("keypoints")
        if isinstance(keypoints, Ragged):
            keypoints.values[..., :2] *= image_sizes[keypoints.owners, None]
        objects = columns.get("instance_masks")
        if isinstance(objects, Ragged):
            columns["instance_masks"] = self._outlines.lazy_masks(objects, images)
        return columns


def is_yolo(path: Path) -> bool:
    """Whether it is a YAML file, or a folder with `images` and text `labels` side by side, in it or one level down."""
    if not path.is_dir():
        return bool(find_yaml_files(path))
    label_folders = [*path.glob("labels"), *path.glob("*/labels")]
    return any((folder.parent / "images").is_dir() and any(folder.rglob("*.[tT][xX][tT]")) for folder in label_folders)


def _images_by_convention(root: Path, split: str | None) -> list[str]:
    """A split's images in a data set with no YAML file. If no split is named, one with no splits gives all."""
    names = [split, SPLIT_SYNONYMS.get(split, split)] if split else ["train"]
    candidates = []
    for name in names:
        candidates += [root / "images" / name, root / name / "images"]
    if not split:
        candidates += [root / "images", root]
    for folder in candidates:
        if folder.is_dir():
            return images_under(folder)
    raise NoSuchSplit(printable(f"{root}: expected a YAML file, or a folder such as {candidates[0]}"))


def _find_label_files(images: list[str]) -> list[Path | None]:
    """Each image's label file, in any case, or None. It is under "labels", or if there is no such folder, beside it."""
    # Each folder is listed once, which is far quicker than asking for each file.
    listings: dict[str, tuple[str, dict[str, str]]] = {}
    label_files = []
    for image in images:
        image_folder, name = os.path.split(os.path.splitext(image)[0] + ".txt")
        if image_folder not in listings:
            listings[image_folder] = _list_label_folder(image_folder)
        label_folder, real_names = listings[image_folder]
        real_name = real_names.get(name.lower())
        label_files.append(Path(label_folder, real_name) if real_name else None)
    return label_files


def _list_label_folder(image_folder: str) -> tuple[str, dict[str, str]]:
    """The folder with the labels of a folder's images, and the names of its files by their lower case."""
    parallel_folder = "/labels/".join(f"{image_folder}/".rsplit("/images/", 1))  # the last "images" is replaced
    for folder in (parallel_folder, image_folder):
        if os.path.isdir(folder):
            return folder, {name.lower(): name for name in os.listdir(folder)}
    return image_folder, {}


def _read_class_names(root: Path) -> list[str]:
    """The lines of the data set's text file of class names, or none if it has no such file."""
    for name in _CLASS_NAME_FILES:
        if (root / name).is_file():
            return [line for _, line in read_lines(root / name, is_entry=_is_class_name)]
    return []


def _is_class_name(line: str) -> bool:
    """Whether a line that starts with # is a name, as "#", "#2" and "#10 screw" are. A comment has no digit there."""
    return line == "#" or line[1].isdigit()
