"""Data sets in YOLO's layout.

Each image's label file is at the same place under `labels` as the image is under `images`, or wherever else
`sidecars` finds it:

    data.yaml               which `yolo_configuration` describes; it may be missing
    images/train/a.jpg      or train/images/a.jpg
    labels/train/a.txt      or train/labels/a.txt, which `yolo_labels` describes
"""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import printable
from pixfeed.plan.primitives import Images
from pixfeed.sources.annotated.sidecars import Sidecars
from pixfeed.sources.annotated.sizes import scale_boxes, widths_and_heights
from pixfeed.sources.annotated.yolo_configuration import configuration_above, find_configuration, keypoint_shape_of
from pixfeed.sources.annotated.yolo_labels import YoloLabels
from pixfeed.sources.annotated.yolo_layout import (
    find_class_names,
    images_by_convention,
    read_class_names,
    shared_class_names,
)
from pixfeed.sources.annotated.yolo_poses import infer_keypoint_shape
from pixfeed.sources.file_access import exists, is_folder
from pixfeed.sources.folders.files import Files
from pixfeed.sources.labels import renumbered, renumbering
from pixfeed.sources.remote.mounts import StorageOptions
from pixfeed.sources.remote.opening import expanded, takes_urls
from pixfeed.support.columns import Column, Ragged


class Yolo(Files):
    """A YOLO data set's images, with `boxes` and `box_labels`, and `polygons` or `keypoints` where it has them.

    With polygons come `instance_masks`; or `oriented_boxes`, if they are turned rectangles. A loader's `fields` can ask
    for either. An image with no label file has no objects. The YAML file needs PyYAML, which the `yolo` extra has.

    Args:
        path: the data set's YAML file, or its folder. With no YAML file, it reads the images there that have label
            files beside them, or in a folder such as `labels`.
        split: the split's name in the YAML file, or in the name of its folder or list. By default it is "train", or the
            only one.
        classes: the class names, in the order of their numbers. By default they come from the YAML file, or else from
            `classes.txt`; without either, the numbers are the names.
        kpt_shape: the number of keypoints in a row, and 2 or 3 values for each; or `()` if long rows are polygons. By
            default it comes from the YAML file, or else from the rows.
        storage_options: for a URL, the options of its fsspec file system, such as credentials.

    >>> source = pf.Yolo("pets/data.yaml", split="val")  # doctest: +SKIP
    >>> source.classes, source.field_names  # doctest: +SKIP
    (['cat', 'dog'], ('boxes', 'box_labels'))
    """

    @takes_urls
    def __init__(
        self,
        path: str | os.PathLike[str],
        split: str | None = None,
        classes: Iterable[str] | None = None,
        *,
        kpt_shape: Sequence[int] | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        location = Path(os.path.abspath(expanded(path)))
        if not exists(location):
            raise FileNotFoundError(f"{printable(location)} does not exist")
        root = location if is_folder(location) else location.parent
        sidecars = Sidecars(root, ".txt")
        configuration = find_configuration(location)
        if configuration and (configuration.splits or split in configuration.settings):
            images = configuration.list_images(split)
        else:
            images = images_by_convention(root, split, sidecars)
        label_files = sidecars.of_images(images)
        found_files = list(filter(None, label_files))
        if not found_files:
            problem = f"found {len(images)} images, and no .txt label file for any of them"
            raise ValueError(printable(f"{location}: {problem}"))
        super().__init__(images)
        if configuration is None and find_class_names(root, found_files[0]) is None:
            configuration = configuration_above(root)

        if kpt_shape is not None:
            keypoint_shape = keypoint_shape_of(kpt_shape)
        elif configuration and configuration.keypoint_shape.points > 0:
            keypoint_shape = configuration.keypoint_shape
        else:
            keypoint_shape = infer_keypoint_shape(found_files)
        self.skeleton = configuration.skeleton if configuration else None

        class_names = configuration.class_names if configuration else []
        if classes is not None:
            class_names = list(classes)
        names_file = None if class_names else find_class_names(root, found_files[0])
        if names_file:
            class_names = read_class_names(names_file)
        labels = YoloLabels(keypoint_shape, len(class_names) or None)
        for file in label_files:
            labels.add_image(file)
        self._set_broken(labels.faults)
        self.classes = class_names or [str(number) for number in range(labels.count_classes())]
        self._columns = labels.columns()
        self._outlines = labels.outlines
        if names_file and class_names:
            self._renumber(shared_class_names(names_file))

    def _renumber(self, classes: list[str]) -> None:
        numbers = renumbering(self.classes, classes)
        self._columns["box_labels"] = renumbered("box_labels", self._columns["box_labels"], numbers)
        self.classes = classes

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        columns = super().fields(names, indices, images)
        if not images:
            return columns
        # Only now are the images' sizes known, to turn shares into pixels. The columns are copies, so it is in place.
        boxes = columns.get("boxes")
        if isinstance(boxes, Ragged):
            scale_boxes(boxes, images)
        keypoints = columns.get("keypoints")
        if isinstance(keypoints, Ragged):
            keypoints.values[..., :2] *= widths_and_heights(images)[keypoints.owners, None]
        return self._outlines.filled_in(columns, images)
