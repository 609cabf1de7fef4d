"""COCO's objects, by image.

`coco_file` describes the annotation file, and `coco_layout` where it and its images lie.
"""

import os
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Images
from pixfeed.sources.annotated.coco_file import CocoFile
from pixfeed.sources.annotated.sizes import check_sizes
from pixfeed.sources.folders.files import Files
from pixfeed.sources.remote.mounts import StorageOptions
from pixfeed.sources.remote.opening import takes_urls
from pixfeed.support.arguments import flag
from pixfeed.support.columns import Column, Ragged


class Coco(Files):
    """Every image of a COCO annotation file, with `image_id`, `boxes`, `box_labels` and `iscrowd`.

    Where the file has them, there are also `keypoints`, and `polygons` with the `instance_masks` that are drawn from
    them. Masks take much memory, so leave them out of a loader's `fields` if you train on boxes.
    Label n is `classes[n]`, whose id in the file is `category_ids[n]`. An image whose size is not the one in the file
    is an error. Panoptic and caption files are refused.

    Args:
        images: the folder from which the file's image names start. With None, it is looked for near the file.
        annotations: the JSON file.
        crowds: whether crowd regions are kept among the objects.
        classes: the class names, in the order of their numbers. By default they are the categories in the order of
            their ids: those of the training split's file, and then any that only other splits have. With "ids", a
            class's number is its id, as torchvision's pretrained models and its evaluator have it.
        storage_options: for a URL, the options of its fsspec file system, such as credentials.

    >>> source = pf.Coco("coco/val2017", "coco/annotations/instances_val2017.json")  # doctest: +SKIP
    >>> source.classes[0], source.category_ids[0]  # doctest: +SKIP
    ('person', 1)
    """

    optional_fields = ("area",)

    @takes_urls
    def __init__(
        self,
        images: str | os.PathLike[str] | None,
        annotations: str | os.PathLike[str],
        crowds: bool = True,
        *,
        classes: Iterable[str] | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        file = CocoFile(images, annotations)
        file.share_classes(classes)
        super().__init__(file.image_paths)
        file.image_paths.clear()
        self._file = file
        self._set_broken(file.faults)
        self.images = file.folder
        self.annotations = file.path
        self.classes = file.classes
        self.category_ids = file.category_ids
        self.skeleton = file.skeleton
        self._objects = file.objects
        if not flag("crowds", crowds):
            self._objects = file.objects.where(~file.is_crowd[file.objects.values])

    @property
    def field_names(self) -> tuple[str, ...]:
        names = ["image_id", "boxes", "box_labels", "iscrowd"]
        if self._file.outlines:
            names += ["instance_masks", "polygons"]
        if self._file.has_keypoints:
            names.append("keypoints")
        return tuple(names)

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        columns: dict[str, Column] = {"image_id": self._file.image_ids[indices]}
        if images:
            if names:
                self._refuse_broken(indices)
            check_sizes(self._file.image_sizes[indices], images, self._file.path.name)
            columns |= self._object_fields(self._objects.take(indices), images)
        return {name: columns[name] for name in names}

    def listed_sizes(self) -> NDArray[np.int64]:
        return self._file.image_sizes.copy()

    def _object_fields(self, objects: Ragged, images: Images) -> dict[str, Column]:
        """The fields that have a value for each object. `objects` has the numbers of each image's."""
        file = self._file
        numbers = objects.values
        top_left = file.corners[numbers]
        bottom_right = top_left + file.extents[numbers].clip(min=0)
        # COCO gives a keypoint as the number of a pixel. Here it is at that pixel's centre.
        keypoints = file.keypoints[numbers]
        is_labelled = keypoints[..., 2:] > 0
        keypoints[..., :2] += 0.5 * is_labelled
        return {
            "boxes": Ragged(np.hstack([top_left, bottom_right]), objects.starts),
            "box_labels": Ragged(file.labels[numbers], objects.starts),
            "area": Ragged(file.areas[numbers].astype(np.float32), objects.starts),
            "iscrowd": Ragged(file.is_crowd[numbers], objects.starts),
            "keypoints": Ragged(keypoints, objects.starts),
            **file.outlines.columns(objects, images),
        }
