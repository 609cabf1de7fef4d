"""YOLO's label files: a line for each object, with its class and then shares of the image's width and height."""

import re
from array import array
from pathlib import Path

from pixfeed.sources.annotated.outlines import Outlines
from pixfeed.sources.text import read_lines

_SEPARATORS, _NUMBER = re.compile(r",?[\s;|]+"), re.compile(r"[-+]?[.\d]")
_FARTHEST = 2  # a share beyond this was meant as pixels


def _words(line: str) -> list[str]:
    words = _SEPARATORS.split(line := line.replace('"', "").strip(" \t,;"))
    return [word.replace(",", ".") for word in words] if len(words) > 1 else line.split(",")


class YoloLabels:
    """Every file's objects, in flat arrays. `point_shape` is the keypoints' count and their numbers of values."""

    def __init__(self, point_shape: tuple[int, int], class_count: int | None) -> None:
        self._point_shape, self._class_count = point_shape, class_count
        self.counts, self.labels, self.boxes, self.points = array("q"), array("q"), array("d"), array("d")
        self.outlines = Outlines(relative=True)

    def add(self, path: Path | None) -> str | None:
        """The next image's objects. One with no file has none, and nor has one whose fault is returned."""
        try:
            objects, fault = self._parsed(path) if path else [], None
        except (ValueError, OSError) as error:
            objects, fault = [], str(error)
        for found in objects:
            self._add_object(*found)
        self.counts.append(len(objects))
        return fault

    def _parsed(self, path: Path) -> list[tuple[int, list[float], bool]]:
        lines, objects = read_lines(path), list[tuple[int, list[float], bool]]()
        for number, line in lines:
            words = _words(line)
            is_title = not objects and number < lines[-1][0] and not _NUMBER.match(words[0])
            if is_title and sum(map(bool, map(_NUMBER.match, words))) < 4:
                continue
            try:
                objects.append(self._checked([float(word) for word in words]))
            except ValueError as error:
                raise ValueError(f"{path}, line {number}: {error}") from None
        return objects

    def _checked(self, numbers: list[float]) -> tuple[int, list[float], bool]:
        (label, *values), (points, each) = numbers, self._point_shape
        if not (label.is_integer() and 0 <= label < (self._class_count or 1 << 20)):
            known = f" to {self._class_count - 1}" if self._class_count else " up"
            raise ValueError(f"the class is {label:g}, but classes go from 0{known}")
        is_polygon = not points and len(values) >= 6 and len(values) % 2 == 0
        if not is_polygon and len(values) != 4 + points * each:
            expected = f"4 and then {points} x {each}" if points else "4 for a box, or a polygon's pairs"
            raise ValueError(f"it has {len(values)} numbers after the class; expected {expected}")
        shares = [value for at, value in enumerate(values) if not (each == 3 and at >= 4 and at % 3 == 0)]
        if wrong := [value for value in shares if not abs(value) <= _FARTHEST]:
            raise ValueError(f"it has the value {wrong[0]:g}, but YOLO's are shares of the image's size, from 0 to 1")
        return int(label), values, is_polygon

    def _add_object(self, label: int, values: list[float], is_polygon: bool) -> None:
        if is_polygon:
            self.boxes.extend((min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])))
        else:
            x, y, half_width, half_height = values[0], values[1], max(values[2], 0) / 2, max(values[3], 0) / 2
            self.boxes.extend((x - half_width, y - half_height, x + half_width, y + half_height))
            self.points.extend(values[4:])
        self.outlines.add([values] if is_polygon else None)
        self.labels.append(label)
