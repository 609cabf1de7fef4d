"""COCO's objects, by image."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Images
from pixfeed.sources.annotated.coco_file import CocoFile
from pixfeed.sources.annotated.sizes import check_sizes
from pixfeed.sources.folders.files import Files
from pixfeed.support.arguments import flag
from pixfeed.support.columns import Column, Ragged


class Coco(Files):
    """Every image of a COCO annotation file, with `image_id`, `boxes`, `box_labels` and `iscrowd`.

    Where the file has them, there are also `instance_masks`, which need pycocotools, and `keypoints`.
    Label n is `classes[n]`, whose id in the file is `category_ids[n]`. Without `crowds`, crowd regions are left out.
    """

    def __init__(
        self, images: str | os.PathLike[str], annotations: str | os.PathLike[str], crowds: bool = True
    ) -> None:
        self._file = file = CocoFile(images, annotations)
        super().__init__(file.files)
        file.files = []
        self._set_broken(file.faults)
        self.images, self.annotations = file.folder, file.path
        self.classes, self.category_ids, self.skeleton = file.classes, file.category_ids, file.skeleton
        self._members = file.members if flag("crowds", crowds) else file.members.where(~file.crowd[file.members.values])

    @property
    def field_names(self) -> tuple[str, ...]:
        shapes = ["instance_masks"] * bool(self._file.outlines) + ["keypoints"] * bool(self._file.keypoints.shape[1])
        return ("image_id", "boxes", "box_labels", "iscrowd", *shapes)

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        file, members = self._file, self._members.take(indices)
        columns: dict[str, Column] = {"image_id": file.image_ids[indices]}
        if images:
            self._refuse_broken(indices if names else indices[:0])
            check_sizes(file.sizes[indices], images, file.path.name)
            corners, keypoints = file.corners[members.values], file.keypoints[members.values]
            keypoints[..., :2] += 0.5 * (keypoints[..., 2:] > 0)  # they are pixel numbers
            objects = {
                "boxes": np.hstack([corners, corners + file.extents[members.values].clip(0)]),
                "box_labels": file.labels[members.values],
                "iscrowd": file.crowd[members.values],
                "keypoints": keypoints,
            }
            columns |= {name: Ragged(values, members.starts) for name, values in objects.items()}
            columns["instance_masks"] = file.outlines.lazy_masks(members, images)
        return {name: columns[name] for name in names}


def find_annotations(folder: Path) -> list[Path]:
    """The annotation files of a data set in COCO's own layout, or as labelling tools export it."""
    patterns = "annotations/instances*.json", "annotations/person_keypoints*.json", "*_annotations.coco.json"
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in patterns)), [])


def find_images(annotations: Path) -> Path:
    """The folder that is named after the file's split, or else a general one."""
    here, split = annotations.absolute().parent, annotations.stem.rsplit("_", 1)[-1]
    roots = [here, here.parent] if here.name.lower().startswith("annotation") else [here]
    folders = [root / name for name in (split, f"images/{split}", "images") for root in roots]
    return next((folder for folder in folders if folder.is_dir()), here)
