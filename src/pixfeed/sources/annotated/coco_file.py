"""A COCO annotation file as flat arrays. Annotations are packed as they are parsed, which keeps memory low."""

import json
import os
from array import array
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import printable
from pixfeed.fields.skeleton import COCO, Skeleton
from pixfeed.sources.annotated.outlines import Outlines
from pixfeed.support.columns import Ragged, starts_of

_OTHER_KINDS = {"segments_info": "panoptic segments", "caption": "captions"}


class _Collector:
    def __init__(self) -> None:
        self.image_ids: list[Any] = []
        self.category_ids: list[Any] = []
        self.numbers = array("d")  # x, y, width, height, crowd, area
        self.points, self.with_points, self.point_values = array("f"), array("q"), 0
        self.outlines = Outlines()
        self.faults: list[tuple[Any, str]] = []  # with their images' ids

    def __call__(self, entry: dict[str, Any]) -> dict[str, Any] | None:
        if "image_id" not in entry or "category_id" not in entry:
            return entry
        try:
            x, y, width, height = map(float, entry["bbox"])  # some tools write them as text
            crowd, area = float(entry.get("iscrowd") or 0), float(entry.get("area") or width * height)
            points = array("f", entry.get("keypoints") or ())
            if len(points) not in (0, self.point_values or len(points)) or len(points) % 3:
                raise ValueError(f"it has {len(points)} keypoint values; all need the same number of (x, y, v)")
            self.outlines.add(entry.get("segmentation"))
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            self.faults.append((entry["image_id"], f"annotation {entry.get('id', '')} is malformed: {cause}"))
            return None
        self.numbers.extend((x, y, width, height, crowd, area))
        if points:
            self.point_values = len(points)
            self.points.extend(points)
            self.with_points.append(len(self.image_ids))
        self.image_ids.append(entry["image_id"])
        self.category_ids.append(entry["category_id"])
        return None


def _positions(wanted: list[Any], ids: list[Any], kind: str) -> NDArray[np.int64]:
    position_of = {key: position for position, key in enumerate(ids)}
    if len(position_of) < len(ids):
        raise ValueError(f"the {kind} id {next(k for n, k in enumerate(ids) if position_of[k] != n)!r} stands twice")
    try:
        return np.fromiter(map(position_of.__getitem__, wanted), np.int64, len(wanted))
    except KeyError as error:
        raise ValueError(f"an annotation has the {kind} id {error}, which the file does not list") from None


def _skeleton(categories: list[dict[str, Any]]) -> Skeleton | None:
    named = [category for category in categories if category.get("keypoints")]
    if not named or any(category["keypoints"] != named[0]["keypoints"] for category in named):
        return None
    limbs = np.reshape(named[0].get("skeleton") or (), (-1, 2)).astype(np.int64)
    return Skeleton.from_names(named[0]["keypoints"], (limbs - limbs.all()).tolist())  # COCO counts these from 1


class CocoFile:
    """Arrays by image are in the file's order, and so are those by annotation. `members` joins the two."""

    def __init__(self, images: str | os.PathLike[str], annotations: str | os.PathLike[str]) -> None:
        self.folder, self.path = Path(images).expanduser().absolute(), Path(annotations).expanduser().absolute()
        if not self.folder.is_dir():
            raise NotADirectoryError(f"{printable(self.folder)} is not a folder; give the images first, then the JSON")
        found = _Collector()
        try:
            self._arrange(json.loads(self.path.read_bytes(), object_hook=found), found)
        except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
            cause = f"an image or a category has no {error}" if isinstance(error, KeyError) else error
            raise ValueError(printable(f"{self.path} cannot be read as COCO annotations: {cause}")) from error

    def _arrange(self, content: Any, found: _Collector) -> None:
        if not isinstance(content, dict) or not content.get("images"):
            raise ValueError("it lists no images")
        if other := next(filter(None, content.get("annotations") or ()), None):
            kinds = [kind for key, kind in _OTHER_KINDS.items() if key in other]
            raise ValueError(f"it holds {kinds[0]}, not objects" if kinds else f"{other} lacks image_id or category_id")
        images, categories = content["images"], sorted(content.get("categories") or (), key=lambda entry: entry["id"])
        ids, self.category_ids = [image["id"] for image in images], [category["id"] for category in categories]
        self.image_ids, self.classes = np.array(ids), [str(category["name"]) for category in categories]
        self.files = [os.path.join(self.folder, image["file_name"].replace("\\", "/")) for image in images]
        self.sizes = np.array([(image.get("height") or 0, image.get("width") or 0) for image in images], np.int64)
        owners = _positions(found.image_ids, ids, "image")
        faulty = zip(_positions([key for key, _ in found.faults], ids, "image").tolist(), found.faults, strict=True)
        self.faults = {image: f"in {self.path}, {cause}" for image, (_, cause) in faulty}
        self.members = Ragged(owners.argsort(kind="stable"), starts_of(np.bincount(owners, minlength=len(ids))))
        self.labels, self.outlines = _positions(found.category_ids, self.category_ids, "category"), found.outlines
        numbers = np.frombuffer(found.numbers).reshape(-1, 6)
        self.corners, self.extents, self.crowd, self.areas = (
            numbers[:, :2],
            numbers[:, 2:4],
            numbers[:, 4] != 0,
            numbers[:, 5],
        )
        self.skeleton = _skeleton(categories)
        count = found.point_values // 3 or len(self.skeleton.names if self.skeleton else ())
        self.keypoints = np.zeros((len(owners), count, 3), np.float32)
        self.keypoints[found.with_points] = np.frombuffer(found.points, np.float32).reshape(
            len(found.with_points), count, 3
        )
        if self.skeleton is None and count == len(COCO.names) and self.classes == ["person"]:
            self.skeleton = COCO
