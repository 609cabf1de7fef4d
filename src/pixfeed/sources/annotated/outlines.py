"""Hold the outlines of a data set's objects compactly.

An outline is what COCO calls a segmentation, in one of three forms:

    [[x, y, x, y, ...], ...]                    polygons
    {"size": [H, W], "counts": [7, 3, ...]}     run lengths, which `fields.outlines.runs` describes
    {"size": [H, W], "counts": "Xa61n0..."}     run lengths that are packed into text
"""

from array import array
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.fields.outlines.column import SampleOutlines
from pixfeed.fields.outlines.paths import FEWEST_POINTS, NO_PATH, Path, parts_of, path_of_parts, with_paths
from pixfeed.fields.outlines.runs import checked_runs, path_of_runs
from pixfeed.plan.primitives import Images
from pixfeed.sources.annotated.run_lengths import Region, import_pycocotools, region_from_runs, subtract
from pixfeed.sources.annotated.sizes import widths_and_heights
from pixfeed.support.columns import Column, Lazy, Ragged

_FARTHEST_POINT = 10  # in image sizes; beyond that it is a mistake


class _Runs(NamedTuple):
    size: list[float]
    counts: "str | array[float]"


class Outlines:
    """The outlines of all of a data set's objects, which are numbered as they are added.

    As Python lists they would take several times the memory, so polygons lie in one array, as a path for each object.
    An outline is checked only when it is read.

    With `relative`, polygons' coordinates are shares of the image's width and height, and not pixels.
    """

    def __init__(self, relative: bool = False) -> None:
        self._is_relative = relative
        self._coordinates = array("d")
        self._starts = array("q", [0])  # of each object's points
        self._others: dict[int, _Runs | str] = {}  # by object: its run lengths, or what is wrong with its polygons

    def __bool__(self) -> bool:
        """Whether any object has an outline."""
        return bool(self._coordinates or self._others)

    def add(self, segmentation: Any) -> None:
        """Append the next object's outline, or None if it has none. If that raises an error, nothing is added."""
        number = len(self._starts) - 1
        if isinstance(segmentation, dict):
            counts = segmentation["counts"]
            size = array("d", segmentation["size"]).tolist()
            self._others[number] = _Runs(size, counts if isinstance(counts, str) else array("d", counts))
        elif segmentation:
            # Some tools leave out the list round a lone polygon.
            polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]
            parts = [array("d", coordinates) for coordinates in polygons]
            try:
                self._coordinates.extend(path_of_parts(parts))
            except ValueError as error:
                self._others[number] = str(error)
        self._starts.append(len(self._coordinates) // 2)

    @property
    def polygons(self) -> Ragged:
        """Every object's path as it was given, or no points for run lengths. Nothing can be added while this lives."""
        return Ragged(np.frombuffer(self._coordinates).reshape(-1, 2), np.frombuffer(self._starts, np.int64))

    def columns(self, objects: Ragged, images: Images) -> dict[str, Column]:
        """Some images' `polygons`, `instance_masks` and `oriented_boxes`. `objects` has each one's objects' numbers."""
        return SampleOutlines(objects.starts, images, partial(self._paths, objects, images)).columns()

    def filled_in(self, columns: dict[str, Column], images: Images) -> dict[str, Column]:
        """The columns with those three in place of the objects' numbers, which a source keeps under their names."""
        names = [name for name in ("polygons", "instance_masks", "oriented_boxes") if name in columns]
        if not names:
            return columns
        objects = columns[names[0]]
        assert isinstance(objects, Ragged)
        made = self.columns(objects, images)
        return columns | {name: made[name] for name in names}

    def lazy_masks(self, objects: Ragged, images: Images) -> Lazy:
        """The `instance_masks` alone."""
        masks = self.columns(objects, images)["instance_masks"]
        assert isinstance(masks, Lazy)
        return masks

    def _paths(self, objects: Ragged, images: Images) -> tuple[Ragged, dict[int, str]]:
        """These objects' paths in pixels, and what is wrong for each image that has a damaged one."""
        rows = objects.owners
        paths = self.polygons.take(objects.values)
        sizes = widths_and_heights(images)[rows]
        if self._is_relative:
            paths.values[...] *= sizes.repeat(paths.counts, axis=0)

        # Run lengths, and what may be damaged, are looked at one by one.
        is_far = ~(abs(paths.values.ravel()) <= _FARTHEST_POINT * sizes.max(axis=1).repeat(2 * paths.counts))
        far_objects = paths.starts.searchsorted(np.flatnonzero(is_far) // 2, "right") - 1
        unusual = {*far_objects.tolist(), *np.flatnonzero(paths.counts == 0).tolist()}
        replacements = {}
        faults: dict[int, str] = {}
        for place in sorted(unusual):
            width, height = sizes[place].tolist()
            try:
                outline = self._checked(objects.values.item(place), height, width)
                replacements[place] = path_of_runs(outline, height) if outline.ndim == 1 else outline
            except ValueError as error:
                replacements[place] = NO_PATH
                faults.setdefault(rows.item(place), str(error))
        return with_paths(paths, replacements), faults

    def _checked(self, number: int, height: int, width: int) -> NDArray[Any]:
        """An object's runs, or its (k, 2) path in pixels. Raises ValueError if it is damaged."""
        other = self._others.get(number)
        if isinstance(other, str):
            raise ValueError(other)
        if other:
            return checked_runs(other.size, other.counts, height, width)
        path: Path = self.polygons[number] * ((width, height) if self._is_relative else 1)
        reach = abs(path).max(initial=0)
        if not reach <= _FARTHEST_POINT * max(height, width):  # which refuses NaN too
            raise ValueError(f"one of its polygons reaches {reach:g}, far outside the {height} x {width} image")
        return path

    def union(self, objects: Iterable[int], height: int, width: int, without: Iterable[int] = ()) -> Region:
        """The region that some objects cover, less what the objects `without` cover."""
        region: Region = import_pycocotools().merge(self._regions(objects, height, width))
        without = list(without)
        if without:
            return subtract(region, self._regions(without, height, width))
        return region

    def _regions(self, objects: Iterable[int], height: int, width: int) -> list[Region]:
        """A region for each polygon or list of runs that these objects have; or, if they have none, an empty one."""
        regions = []
        for number in objects:
            outline = self._checked(number, height, width)
            if outline.ndim == 1:
                regions.append(region_from_runs(outline, height, width))
            elif polygons := [part.ravel() for part in parts_of(outline) if len(part) >= FEWEST_POINTS]:
                regions += import_pycocotools().frPyObjects(polygons, height, width)
        return regions or [region_from_runs([height * width], height, width)]
