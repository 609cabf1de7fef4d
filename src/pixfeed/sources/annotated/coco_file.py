"""Read a COCO annotation file into flat arrays.

The file is one JSON object with three lists, which refer to each other by ids:

    "images":       [{"id": 9, "file_name": "9.jpg", "height": 480, "width": 640}, ...]
    "categories":   [{"id": 1, "name": "person", "keypoints": ["nose", ...], "skeleton": [[1, 2], ...]}, ...]
    "annotations":  [{"image_id": 9, "category_id": 1, "bbox": [x, y, width, height], "iscrowd": 0, "area": 702.1,
                      "segmentation": ..., "keypoints": [x, y, visibility, ...]}, ...]

Each annotation is one object. `outlines` describes its segmentation, which, like the keypoints, may be missing.
LVIS's images have a "coco_url" in place of a file name, which ends with their folder and name.

As Python's dicts and lists, a large file's annotations would take gigabytes. So each is moved into arrays as soon as
the JSON parser has made it, and then dropped.
"""

import json
import os
from array import array
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import printable
from pixfeed.fields.skeleton import COCO, Skeleton
from pixfeed.sources.annotated.coco_classes import Category, chosen_categories, class_numbers
from pixfeed.sources.annotated.coco_layout import find_images
from pixfeed.sources.annotated.outlines import Outlines
from pixfeed.sources.annotated.relocating import holds_any, relocated
from pixfeed.sources.file_access import is_file, is_folder, read_bytes
from pixfeed.sources.remote.mounts import is_remote
from pixfeed.sources.remote.opening import expanded
from pixfeed.support.columns import Ragged, starts_of

_NUMBERS_PER_OBJECT = 6  # x, y, width, height, whether it is a crowd, and its area
_VALUES_PER_KEYPOINT = 3
_OTHER_ANNOTATIONS = {"segments_info": "panoptic segments", "caption": "captions"}  # by a key that marks them


class _ObjectCollector:
    """Takes the annotations from the JSON parser, one by one, and keeps their values in arrays, in the file's order."""

    def __init__(self) -> None:
        self.image_ids: list[Any] = []
        self.category_ids: list[Any] = []
        self.numbers = array("d")
        self.outlines = Outlines()
        self.keypoint_values = array("f")
        self.objects_with_keypoints = array("q")
        self.keypoint_values_per_object = 0  # until an object has some
        self.faults: list[tuple[Any, str]] = []  # each with its image's id

    def take(self, entry: dict[str, Any]) -> dict[str, Any] | None:
        """The parser's hook for every dict. An annotation is kept here and becomes None; others stay as they are."""
        if "image_id" not in entry or "category_id" not in entry:
            return entry
        # All that can fail comes before anything is kept, so that the arrays stay in step.
        try:
            x, y, width, height = map(float, entry["bbox"])  # some tools write them as text
            is_crowd = float(entry.get("iscrowd") or 0)
            area = float(entry.get("area") or width * height)
            keypoint_values = array("f", entry.get("keypoints") or ())
            if keypoint_values:
                self._check_keypoint_count(len(keypoint_values))
            self.outlines.add(entry.get("segmentation"))
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            self.faults.append((entry["image_id"], f"annotation {entry.get('id', '')} is malformed: {cause}"))
            return None
        self.numbers.extend((x, y, width, height, is_crowd, area))
        if keypoint_values:
            self.keypoint_values_per_object = len(keypoint_values)
            self.keypoint_values.extend(keypoint_values)
            self.objects_with_keypoints.append(len(self.image_ids))
        self.image_ids.append(entry["image_id"])
        self.category_ids.append(entry["category_id"])
        return None

    def _check_keypoint_count(self, value_count: int) -> None:
        matches_earlier = self.keypoint_values_per_object in (0, value_count)
        if not matches_earlier or value_count % _VALUES_PER_KEYPOINT != 0:
            raise ValueError(f"it has {value_count} keypoint values; all need the same number of (x, y, v)")


class CocoFile:
    """What an annotation file says. Images and objects are numbered in the file's order, and classes by their ids."""

    # By class.
    classes: list[str]
    category_ids: list[Any]
    skeleton: Skeleton | None

    # By image.
    image_ids: NDArray[Any]
    image_paths: list[str]  # a source empties this once it holds them in its own, smaller form
    image_sizes: NDArray[np.int64]  # height and width, or zeros
    objects: Ragged  # the numbers of its objects
    faults: dict[int, str]  # what is wrong, for an image that has a malformed annotation

    # By object.
    labels: NDArray[np.int64]
    corners: NDArray[np.float64]  # x and y of its box's top left
    extents: NDArray[np.float64]  # its box's width and height
    is_crowd: NDArray[np.bool_]
    areas: NDArray[np.float64]
    keypoints: NDArray[np.float32]  # (objects, keypoints, 3), with zeros for an object that has none
    outlines: Outlines

    def __init__(self, images: str | os.PathLike[str] | None, annotations: str | os.PathLike[str]) -> None:
        folder = None if images is None else Path(expanded(images)).absolute()
        self.path = Path(expanded(annotations)).absolute()
        # A web server need not list its folders.
        if folder and (is_file(folder) if is_remote(folder) else not is_folder(folder)):
            raise NotADirectoryError(f"{printable(folder)} is not a folder; give the images first, then the JSON")
        collected = _ObjectCollector()
        try:
            content = json.loads(read_bytes(self.path), object_hook=collected.take)
            _check_holds_objects(content)
            categories = sorted(content.get("categories") or (), key=lambda category: category["id"])
            listed_image_ids = [image["id"] for image in content["images"]]
            self.category_ids = [category["id"] for category in categories]
            self.classes = [str(category["name"]) for category in categories]
            names = [_file_name(image) for image in content["images"]]
            url_names = _names_in_urls(content["images"])
            self._set_images(content["images"], listed_image_ids)
            self._set_objects(collected, listed_image_ids)
            self._set_keypoints(collected, categories)
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
            cause = f"an image or a category has no {error}" if isinstance(error, KeyError) else error
            raise ValueError(printable(f"{self.path} cannot be read as COCO annotations: {cause}")) from error
        try:
            self.folder = folder or find_images(Path(os.path.abspath(self.path)), names)
        except FileNotFoundError:
            if not url_names:
                raise
            self.folder = find_images(Path(os.path.abspath(self.path)), url_names)
        if url_names and not holds_any(self.folder, names) and holds_any(self.folder, url_names):
            names = url_names
        self.image_paths = relocated(names, [self.folder])

    def share_classes(self, names: Iterable[str] | None) -> None:
        """Number the classes by these names, or else as the data set's other splits do."""
        own = list(map(Category, self.category_ids, self.classes))
        classes = chosen_categories(Path(os.path.abspath(self.path)), own, names)
        numbers = np.array(class_numbers(own, classes), np.int64)
        unknown = self.labels[numbers[self.labels] < 0]
        if len(unknown) > 0:
            problem = f"{self.path} has the class {self.classes[unknown[0]]!r}, which is not among the given classes"
            raise ValueError(printable(problem))
        # A class that this file lacks keeps the id of another split, unless that means something else here.
        taken_ids = set(self.category_ids)
        id_of = dict(zip(numbers.tolist(), self.category_ids, strict=True))
        self.category_ids = [
            id_of.get(number, None if category.id in taken_ids else category.id)
            for number, category in enumerate(classes)
        ]
        self.classes = [category.name for category in classes]
        self.labels = numbers[self.labels]

    @property
    def has_keypoints(self) -> bool:
        return bool(self.keypoints.shape[1])

    def _set_images(self, images: list[dict[str, Any]], image_ids: list[Any]) -> None:
        self.image_ids = np.array(image_ids)
        sizes = [(image.get("height") or 0, image.get("width") or 0) for image in images]
        self.image_sizes = np.array(sizes, np.int64)

    def _set_objects(self, collected: _ObjectCollector, image_ids: list[Any]) -> None:
        image_of_object = _positions(collected.image_ids, image_ids, "image")
        object_counts = np.bincount(image_of_object, minlength=len(image_ids))
        self.objects = Ragged(image_of_object.argsort(kind="stable"), starts_of(object_counts))

        faulty_images = _positions([image_id for image_id, _ in collected.faults], image_ids, "image")
        causes = [f"in {self.path}, {cause}" for _, cause in collected.faults]
        self.faults = dict(zip(faulty_images.tolist(), causes, strict=True))

        self.labels = _positions(collected.category_ids, self.category_ids, "category")
        self.outlines = collected.outlines
        numbers = np.frombuffer(collected.numbers).reshape(-1, _NUMBERS_PER_OBJECT)
        self.corners = numbers[:, 0:2]
        self.extents = numbers[:, 2:4]
        self.is_crowd = numbers[:, 4] != 0
        self.areas = numbers[:, 5]

    def _set_keypoints(self, collected: _ObjectCollector, categories: list[dict[str, Any]]) -> None:
        self.skeleton = _skeleton_of(categories)
        keypoint_count = collected.keypoint_values_per_object // _VALUES_PER_KEYPOINT
        if keypoint_count == 0 and self.skeleton:
            keypoint_count = len(self.skeleton.names)
        shape = (keypoint_count, _VALUES_PER_KEYPOINT)
        objects = collected.objects_with_keypoints
        self.keypoints = np.zeros((len(self.labels), *shape), np.float32)
        self.keypoints[objects] = np.frombuffer(collected.keypoint_values, np.float32).reshape(len(objects), *shape)
        # Some exports of COCO's people leave out the keypoints' names.
        if self.skeleton is None and keypoint_count == len(COCO.names) and self.classes == ["person"]:
            self.skeleton = COCO


def _file_name(image: dict[str, Any]) -> str:
    if "file_name" not in image and "coco_url" in image:
        return _name_in_url(image)
    name: str = image["file_name"].replace("\\", "/")
    return name


def _name_in_url(image: dict[str, Any]) -> str:
    return "/".join(image["coco_url"].split("/")[-2:])


def _names_in_urls(images: list[dict[str, Any]]) -> list[str]:
    """The images' other names, in LVIS 0.5: its file names are those of COCO 2014, and its addresses those of 2017."""
    is_lvis = all("neg_category_ids" in image and "coco_url" in image for image in images)
    return list(map(_name_in_url, images)) if is_lvis else []


def _check_holds_objects(content: Any) -> None:
    """Raise ValueError unless the parsed file lists images, and the collector took all its annotations."""
    if not isinstance(content, dict) or not content.get("images"):
        raise ValueError("it lists no images")
    for annotation in content.get("annotations") or ():
        if not annotation:
            continue
        for key, description in _OTHER_ANNOTATIONS.items():
            if key in annotation:
                raise ValueError(f"it holds {description}, not objects")
        raise ValueError(f"{annotation} lacks image_id or category_id")


def _positions(used_ids: list[Any], listed_ids: list[Any], kind: str) -> NDArray[np.int64]:
    """Where each id that annotations use stands among those that the file lists. `kind` is "image" or "category"."""
    position_of = {listed_id: position for position, listed_id in enumerate(listed_ids)}
    if len(position_of) < len(listed_ids):
        repeated = [listed_id for position, listed_id in enumerate(listed_ids) if position_of[listed_id] != position]
        raise ValueError(f"the {kind} id {repeated[0]!r} stands twice")
    try:
        return np.fromiter(map(position_of.__getitem__, used_ids), np.int64, len(used_ids))
    except KeyError as error:
        raise ValueError(f"an annotation has the {kind} id {error}, which the file does not list") from None


def _skeleton_of(categories: list[dict[str, Any]]) -> Skeleton | None:
    """The skeleton, if the categories that name keypoints all name the same."""
    with_keypoints = [category for category in categories if category.get("keypoints")]
    if not with_keypoints:
        return None
    first = with_keypoints[0]
    if any(category["keypoints"] != first["keypoints"] for category in with_keypoints):
        return None
    limbs = np.reshape(first.get("skeleton") or (), (-1, 2)).astype(np.int64)
    if not (limbs == 0).any():  # COCO numbers the ends of limbs from 1, but some tools do so from 0
        limbs -= 1
    return Skeleton.from_names(first["keypoints"], limbs.tolist())
