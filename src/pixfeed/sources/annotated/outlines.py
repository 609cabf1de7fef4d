"""Hold objects' outlines compactly, and draw their masks as pycocotools does.

An outline is what COCO calls a segmentation, in one of three forms:

    [[x, y, x, y, ...], ...]                    polygons
    {"size": [H, W], "counts": [7, 3, ...]}     run lengths, which `run_lengths` describes
    {"size": [H, W], "counts": "Xa61n0..."}     run lengths that are packed into text
"""

from array import array
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Images
from pixfeed.sources.annotated.run_lengths import Region, import_pycocotools, region_from_runs, subtract, unpack_runs
from pixfeed.support.columns import Lazy, Ragged

_POLYGONS = 0
_RUNS = 1
_PACKED_RUNS = 2

_POINT_BYTES = 16  # x and y, as doubles
_FEWEST_POINTS = 3
_FARTHEST_POINT = 10  # in image sizes; drawing takes time and memory in step with a polygon's length


class Outlines:
    """The outlines of all of a data set's objects, which are numbered as they are added.

    As Python lists they would take several times the memory. So each outline is a few pieces of one block of bytes: a
    piece for each polygon, or one for the size and one for the runs. Numbers are stored as doubles. An outline is
    checked only when it is drawn.

    With `relative`, polygons' coordinates are shares of the image's width and height, and not pixels.
    """

    def __init__(self, relative: bool = False) -> None:
        self._is_relative = relative
        self._block = bytearray()
        self._piece_starts = array("q", [0])  # in the block
        self._object_starts = array("q", [0])  # among the pieces
        self._forms = bytearray()  # by object

    def __bool__(self) -> bool:
        """Whether any object has an outline."""
        return bool(self._block)

    def add(self, segmentation: Any) -> None:
        """Append the next object's outline, or None if it has none. If that raises an error, nothing is added."""
        pieces: list[Any]
        if not isinstance(segmentation, dict):
            form = _POLYGONS
            polygons = segmentation or []
            if polygons and not isinstance(polygons[0], list):  # some tools leave out the list round a lone polygon
                polygons = [polygons]
            pieces = [array("d", coordinates) for coordinates in polygons]
        elif isinstance(segmentation["counts"], str):
            form = _PACKED_RUNS
            pieces = [array("d", segmentation["size"]), segmentation["counts"].encode()]
        else:
            form = _RUNS
            pieces = [array("d", segmentation["size"]), array("d", segmentation["counts"])]
        for piece in pieces:
            self._block += piece
            self._piece_starts.append(len(self._block))
        self._forms.append(form)
        self._object_starts.append(len(self._piece_starts) - 1)

    def lazy_masks(self, objects: Ragged, images: Images) -> Lazy:
        """The `instance_masks` of some images, for the workers to draw. `objects` has each one's objects' numbers."""
        keys = list(zip(objects.split(), images.height.tolist(), images.width.tolist(), strict=True))
        return Lazy(keys, self._draw_masks)

    def _draw_masks(self, objects: Sequence[int], height: int, width: int) -> NDArray[np.uint8]:
        """An (n, H, W) array of zeros and ones. Raises ValueError for an outline that is damaged."""
        if len(objects) == 0:
            return np.zeros((0, height, width), np.uint8)
        regions = [self.union([number], height, width) for number in objects]
        masks: NDArray[np.uint8] = import_pycocotools().decode(regions)
        return masks.transpose(2, 0, 1)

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
            bounds = self._piece_starts[self._object_starts[number] : self._object_starts[number + 1] + 1]
            pieces = [self._block[start:end] for start, end in pairwise(bounds)]
            if self._forms[number] == _POLYGONS:
                regions += self._polygon_regions(pieces, height, width)
            else:
                regions.append(_checked_run_region(pieces, self._forms[number] == _PACKED_RUNS, height, width))
        return regions or [region_from_runs([height * width], height, width)]

    def _polygon_regions(self, pieces: list[bytearray], height: int, width: int) -> list[Region]:
        """A region for each polygon. Those with too few points to enclose anything are left out."""
        polygons = [
            self._checked_polygon(piece, height, width)
            for piece in pieces
            if len(piece) >= _FEWEST_POINTS * _POINT_BYTES
        ]
        if not polygons:
            return []
        regions: list[Region] = import_pycocotools().frPyObjects(polygons, height, width)
        return regions

    def _checked_polygon(self, piece: bytearray, height: int, width: int) -> NDArray[np.float64]:
        """A polygon's coordinates in pixels, as x, y, x, y and so on."""
        if len(piece) % _POINT_BYTES != 0:
            raise ValueError("one of its polygons has an odd number of coordinates")
        coordinates = np.frombuffer(piece)
        if self._is_relative:
            coordinates = (coordinates.reshape(-1, 2) * (width, height)).ravel()
        reach = abs(coordinates).max()
        if not reach <= _FARTHEST_POINT * max(height, width):  # which refuses NaN too
            raise ValueError(f"one of its polygons reaches {reach:g}, far outside the {height} x {width} image")
        return coordinates


def _checked_run_region(pieces: list[bytearray], is_packed: bool, height: int, width: int) -> Region:
    """The region of an outline that is run lengths. They must cover this image exactly."""
    size_piece, runs_piece = pieces
    size = np.frombuffer(size_piece).tolist()
    if size != [height, width]:
        raise ValueError(f"the image is {height} x {width}, but one of its masks has the size {size}")
    runs = unpack_runs(runs_piece) if is_packed else np.frombuffer(runs_piece)
    if runs.sum() != height * width or (runs < 0).any() or (runs % 1).any():
        raise ValueError(f"the run lengths of one of its masks do not add up to {height} x {width}")
    return region_from_runs(runs, height, width)
