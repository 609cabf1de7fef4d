"""Read YOLO's label files. Each image has one, with a line for each object, in one of three forms:

    class  centre_x centre_y width height                   a box
    class  centre_x centre_y width height  x y [v] ...      a box with keypoints, and perhaps their visibilities
    class  x y x y x y ...                                  a polygon, or the four corners of an oriented box

The class is a number from 0. Coordinates are shares of the image's width and height, from 0 to 1.
"""

import re
from array import array
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.sources.annotated.outlines import Outlines
from pixfeed.sources.annotated.yolo_configuration import MOST_CLASSES, KeypointShape
from pixfeed.sources.text import BLANKS, read_lines
from pixfeed.support.columns import Column, Ragged, starts_of

_Object: TypeAlias = tuple[int, list[float], bool]  # its class, the numbers after that, and whether it is a polygon

_SEPARATORS = re.compile(r",?[\s;|]+")
_NUMBER_START = re.compile(r"[-+]?[.\d]")
BOX_VALUES = 4
_FEWEST_POLYGON_VALUES = 6
_LARGEST_SHARE = 2  # a coordinate beyond this was meant as pixels
_VISIBLE = 2.0
_MOST_SKEW = 0.1  # between the middles of a rectangle's diagonals, as a share of their length


class YoloLabels:
    """Gathers the objects of a data set's label files in flat arrays, which take far less memory than Python's lists.

    `class_count` is None if the classes are not known.
    """

    def __init__(self, keypoint_shape: KeypointShape, class_count: int | None) -> None:
        self._keypoint_shape = keypoint_shape
        self._class_count = class_count
        self._object_counts = array("q")  # by image
        self._labels = array("q")
        self._boxes = array("d")  # left, top, right and bottom
        self._keypoint_values = array("d")
        self.outlines = Outlines(relative=True)
        self.faults: dict[int, str] = {}  # what is wrong, for each image whose file cannot be read

    def add_image(self, label_file: Path | None) -> None:
        """Read the next image's objects. One with no file has none, and nor has one whose file has a fault."""
        objects = []
        if label_file is not None:
            try:
                objects = self._parse_file(label_file)
            except (ValueError, OSError) as error:
                index = len(self._object_counts)
                self.faults[index] = str(error)
        for label, values, is_polygon in objects:
            self._add_object(label, values, is_polygon)
        self._object_counts.append(len(objects))

    def count_classes(self) -> int:
        """How many classes the labels need."""
        return max(self._labels, default=-1) + 1

    def columns(self) -> dict[str, Column]:
        """The fields of all the images, with coordinates still as shares.

        `polygons`, and the field that is made from them, hold the numbers by which `outlines` knows the objects.
        """
        starts = starts_of(self._object_counts)
        columns: dict[str, Column] = {
            "boxes": Ragged(np.reshape(self._boxes, (-1, BOX_VALUES)), starts),
            "box_labels": Ragged(np.array(self._labels, np.int64), starts),
        }
        if self.outlines:
            made = "oriented_boxes" if _are_turned_rectangles(self.outlines.polygons) else "instance_masks"
            columns[made] = columns["polygons"] = Ragged(np.arange(len(self._labels)), starts)
        if self._keypoint_shape.points > 0:
            columns["keypoints"] = Ragged(self._keypoints(), starts)
        return columns

    def _keypoints(self) -> NDArray[np.float64]:
        """(objects, keypoints, 3). Where files give no visibility, a point is unlabelled if it is negative or 0, 0."""
        keypoints = np.reshape(self._keypoint_values, (-1, *self._keypoint_shape))
        if self._keypoint_shape.values_per_point == 3:
            return keypoints
        is_labelled = (keypoints >= 0).all(axis=2) & keypoints.any(axis=2)
        return np.dstack([keypoints, _VISIBLE * is_labelled])

    def _parse_file(self, path: Path) -> list[_Object]:
        lines = read_lines(path)
        objects: list[_Object] = []
        for position, (line_number, line) in enumerate(lines):
            words = _split_words(line)
            may_be_title = not objects and position < len(lines) - 1  # a title has something under it
            if may_be_title and _is_title(words):
                continue
            try:
                objects.append(self._parse_object(words))
            except ValueError as error:
                raise ValueError(f"{path}, line {line_number}: {error}") from None
        return objects

    def _parse_object(self, words: list[str]) -> _Object:
        label, *values = map(float, words)
        if not (label.is_integer() and 0 <= label < (self._class_count or MOST_CLASSES)):
            upper_end = f"to {self._class_count - 1}" if self._class_count else "up"
            raise ValueError(f"the class is {label:g}, but classes go from 0 {upper_end}")

        points, values_per_point = self._keypoint_shape
        is_polygon = points == 0 and len(values) >= _FEWEST_POLYGON_VALUES and len(values) % 2 == 0
        if not is_polygon and len(values) != BOX_VALUES + points * values_per_point:
            expected = f"4 and then {points} x {values_per_point}" if points else "4 for a box, or a polygon's pairs"
            raise ValueError(f"it has {len(values)} numbers after the class; expected {expected}")

        if is_polygon and has_visibilities(values) and _VISIBLE in values[BOX_VALUES + 2 :: 3]:
            raise ValueError("it is a box with keypoints, among rows that are not; give kpt_shape= if all should be")

        coordinates = list(values)
        if points > 0 and values_per_point == 3:
            del coordinates[BOX_VALUES + 2 :: 3]  # the visibilities
        for value in coordinates:
            if not abs(value) <= _LARGEST_SHARE:  # which refuses NaN too
                raise ValueError(f"it has the value {value:g}, but YOLO's are shares of the image's size, from 0 to 1")
        return int(label), values, is_polygon

    def _add_object(self, label: int, values: list[float], is_polygon: bool) -> None:
        self._labels.append(label)
        if is_polygon:
            if not self.outlines:  # boxes get outlines only in a data set that has polygons
                for box in np.reshape(self._boxes, (-1, BOX_VALUES)).tolist():
                    self._add_rectangle(*box)
            xs = values[0::2]
            ys = values[1::2]
            self._boxes.extend((min(xs), min(ys), max(xs), max(ys)))
            self.outlines.add([values])
        else:
            x, y, width, height = values[:BOX_VALUES]
            half_width = max(width, 0) / 2
            half_height = max(height, 0) / 2
            self._boxes.extend((x - half_width, y - half_height, x + half_width, y + half_height))
            self._keypoint_values.extend(values[BOX_VALUES:])
            if self.outlines:
                self._add_rectangle(*self._boxes[-BOX_VALUES:])

    def _add_rectangle(self, left: float, top: float, right: float, bottom: float) -> None:
        self.outlines.add([[left, top, right, top, right, bottom, left, bottom]])


def _are_turned_rectangles(polygons: Ragged) -> bool:
    """Whether all have four corners, not all are upright, and most are about parallelograms.

    That is what a rectangle becomes in shares of an image that is not square.
    """
    if (polygons.counts != 4).any():
        return False
    first, second, third, fourth = polygons.values.reshape(-1, 4, 2).transpose(1, 2, 0)
    skews = np.hypot(*(first + third - second - fourth)) / 2
    are_parallelograms = np.mean(skews <= _MOST_SKEW * np.hypot(*(first - third))) > 0.5
    return bool(are_parallelograms and (first != second).all(axis=0).any())


def has_visibilities(values: list[float]) -> bool:
    """Whether the numbers after a class could be a box, and then keypoints with their visibilities."""
    after_box = values[BOX_VALUES:]
    return bool(after_box) and len(after_box) % 3 == 0 and set(after_box[2::3]) <= {0, 1, 2}


def read_numbers(file: Path) -> list[list[float]]:
    """The numbers after the class, for each line that is a whole number and then numbers. Faults are passed over."""
    rows = []
    with suppress(ValueError, OSError):
        for _, line in read_lines(file):
            with suppress(ValueError):
                label, *values = map(float, _split_words(line))
                if label.is_integer():
                    rows.append(values)
    return rows


def is_yolo_file(file: Path) -> bool:
    """Whether a text file has a line that starts with a class and the shares of a box."""
    boxes = [row[:BOX_VALUES] for row in read_numbers(file) if len(row) >= BOX_VALUES]
    return any(all(abs(value) <= _LARGEST_SHARE for value in box) for box in boxes)


def _split_words(line: str) -> list[str]:
    """A line's words. Commas separate them if nothing else does; otherwise a comma inside one is a decimal point."""
    line = line.replace('"', "").strip(BLANKS)
    words = _SEPARATORS.split(line)
    if len(words) == 1:
        return line.split(",")
    return [word.replace(",", ".") for word in words]


def _is_title(words: list[str]) -> bool:
    """Whether a line is a title or a header. One with a box's worth of numbers is an object with a mistake in it."""
    if _NUMBER_START.match(words[0]):
        return False
    return sum(1 for word in words if _NUMBER_START.match(word)) < BOX_VALUES
