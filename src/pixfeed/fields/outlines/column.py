"""Some samples' outlines, and the columns that sources make of them. It loads no kernel until one is needed."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.fields.outlines.paths import NO_PATH, Path, as_path, joined_paths
from pixfeed.plan.primitives import Images
from pixfeed.support.columns import Column, Lazy, Ragged, starts_of
from pixfeed.support.fork_safety import cached_property

# Gives a path for each object, and what is wrong for each sample that has a damaged outline. That one has no points.
ReadPaths: TypeAlias = Callable[[], tuple[Ragged, dict[int, str]]]

FROM_POLYGONS = ("boxes", "instance_masks", "oriented_boxes")  # made where they are wanted, and samples lack them

_END_OF_PATH = np.full((1, 2), np.nan)
_FARTHEST = 1e9  # pixels


class SampleOutlines:
    """The outlines of the objects of some `images`. Those of image i are from `starts[i]` to `starts[i + 1]`.

    They are read only if they are needed, which they are not for the boxes of a picture that is only resized.
    """

    def __init__(self, starts: NDArray[np.int64], images: Images, read: ReadPaths) -> None:
        self.starts = starts
        self._images = images
        self._read = read

    @cached_property
    def _paths_and_faults(self) -> tuple[Ragged, dict[int, str]]:
        return self._read()

    @property
    def paths(self) -> Ragged:
        return self._paths_and_faults[0]

    @property
    def faults(self) -> dict[int, str]:
        return self._paths_and_faults[1]

    def columns(self) -> dict[str, Column]:
        """The fields that come from outlines. The runner looks behind these columns, and asks them for no row."""
        keys = [(row,) for row in range(len(self.starts) - 1)]
        return {
            "polygons": Lazy(keys, self, "float64"),  # type: ignore[arg-type]
            "instance_masks": Lazy(keys, self._masks),
            "oriented_boxes": Lazy(keys, self._oriented_boxes, "float64"),
        }

    def _objects(self, row: int) -> NDArray[np.int64]:
        if row in self.faults:
            raise ValueError(self.faults[row])
        return np.arange(self.starts[row], self.starts[row + 1])

    def __call__(self, row: int) -> list[Path]:
        return self.paths.take(self._objects(row)).split()

    def _masks(self, row: int) -> NDArray[np.uint8]:
        from pixfeed.fields.outlines.drawing import masks_of  # not at the top: it loads Numba

        return masks_of(self.paths, self._objects(row), self._images.height.item(row), self._images.width.item(row))

    def _oriented_boxes(self, row: int) -> NDArray[np.float64]:
        from pixfeed.fields.outlines.rectangles import oriented_boxes_of  # not at the top: it loads Numba

        return oriented_boxes_of(self.paths.take(self._objects(row)))


def outlines_in(column: Column, images: Images) -> SampleOutlines:
    """The outlines in a column of any form. Raises BadSample."""
    if isinstance(column, Lazy) and isinstance(column.read, SampleOutlines):
        return column.read
    counts = []
    all_paths: list[NDArray[Any]] = []
    for row, (height, width) in enumerate(zip(images.height.tolist(), images.width.tolist(), strict=True)):
        try:
            outlines = column[row]
            all_paths += [as_path(outline, height, width) for outline in outlines]
        except ValueError as error:
            raise images.error(str(error), row) from None
        except TypeError:
            raise images.error("its polygons must be a list with an outline for each object", row) from None
        counts.append(len(outlines))
    return _checked(starts_of(counts), joined_paths(all_paths), images)


def as_flat(paths: Sequence[NDArray[Any]]) -> NDArray[np.float64]:
    """One sample's paths as one array of points, with a point of NaN after each. Packs keep them so."""
    return np.concatenate([NO_PATH, *(part for path in paths for part in (path, _END_OF_PATH))])


def from_flat(points: Ragged, images: Images) -> Column:
    """The column of polygons, from what `as_flat` has made of each sample's. Raises BadSample."""
    is_end = np.isnan(points.values[:, 0])
    ends = np.flatnonzero(is_end)
    paths = Ragged(points.values[~is_end].astype(np.float64), np.append(0, ends - np.arange(len(ends))))
    return _checked(ends.searchsorted(points.starts), paths, images).columns()["polygons"]


def _checked(starts: NDArray[np.int64], paths: Ragged, images: Images) -> SampleOutlines:
    if not abs(paths.values).max(initial=0) < _FARTHEST:
        is_lost = ~(abs(paths.values) < _FARTHEST).all(axis=1)
        row = Ragged(paths.values, paths.starts[starts]).owners[is_lost.argmax()]
        raise images.error(f"its polygons have the point {paths.values[is_lost.argmax()].tolist()}", int(row))
    return SampleOutlines(starts, images, lambda: (paths, {}))
