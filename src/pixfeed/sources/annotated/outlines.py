"""Objects' outlines, as polygons or run lengths, and their masks as pycocotools draws them."""

from array import array
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import extra
from pixfeed.plan.primitives import Images
from pixfeed.support.columns import Lazy, Ragged

_POLYGONS, _RUNS, _PACKED_RUNS = range(3)
_FARTHEST = 10  # image sizes; drawing takes time and memory in step with a polygon's length


class Outlines:
    """Each object has some pieces, which are slices of one block of bytes. `relative` polygons are in image sizes."""

    def __init__(self, relative: bool = False) -> None:
        self._relative, self._forms, self._bytes = relative, bytearray(), bytearray()
        self._piece_starts, self._object_starts = array("q", [0]), array("q", [0])

    def __bool__(self) -> bool:
        return bool(self._bytes)

    def add(self, segmentation: Any) -> None:
        """Append the next object's: a list of polygons, either form of COCO's RLE, or None."""
        if isinstance(segmentation, dict):
            counts, size = segmentation["counts"], array("d", segmentation["size"])
            form = _PACKED_RUNS if isinstance(counts, str) else _RUNS
            pieces: list[Any] = [size, counts.encode() if isinstance(counts, str) else array("d", counts)]
        else:
            is_bare = segmentation and not isinstance(segmentation[0], list)
            form, pieces = (
                _POLYGONS,
                [array("d", points) for points in ([segmentation] if is_bare else segmentation or ())],
            )
        for piece in pieces:
            self._bytes += piece
            self._piece_starts.append(len(self._bytes))
        self._forms.append(form)
        self._object_starts.append(len(self._piece_starts) - 1)

    def lazy_masks(self, members: Ragged, images: Images) -> Lazy:
        """`members` has the numbers of each image's objects."""
        return Lazy(list(zip(members.split(), images.height.tolist(), images.width.tolist(), strict=True)), self._masks)

    def _masks(self, numbers: Sequence[int], height: int, width: int) -> NDArray[np.uint8]:
        """(n, H, W) zeros and ones. Raises ValueError for an outline that is damaged."""
        if not len(numbers):
            return np.zeros((0, height, width), np.uint8)
        masks: NDArray[np.uint8] = _library().decode([self.union([number], height, width) for number in numbers])
        return masks.transpose(2, 0, 1)

    def union(self, numbers: Iterable[int], height: int, width: int, without: Iterable[int] = ()) -> Any:
        """A region, in pycocotools's form."""
        library = _library()
        region = library.merge(self._parts(numbers, height, width))
        if without := list(without):
            rest = np.append(0, _unpacked(library.merge(self._parts(without, height, width))["counts"]))
            rest = library.frPyObjects({"size": [height, width], "counts": rest.astype(np.uint32)}, height, width)
            region = library.merge([region, rest], intersect=True)
        return region

    def _parts(self, numbers: Iterable[int], height: int, width: int) -> list[Any]:
        library, size = _library(), [height, width]
        parts: list[Any] = []
        for number in numbers:
            bounds = self._piece_starts[self._object_starts[number] : self._object_starts[number + 1] + 1]
            pieces = [self._bytes[bounds[n] : bounds[n + 1]] for n in range(len(bounds) - 1)]
            if self._forms[number] == _POLYGONS:
                polygons = [self._polygon(piece, height, width) for piece in pieces if len(piece) >= 48]
                parts += library.frPyObjects(polygons, height, width) if polygons else []
                continue
            if (own_size := np.frombuffer(pieces[0]).tolist()) != size:
                raise ValueError(f"the image is {height} x {width}, but one of its masks has the size {own_size}")
            runs = np.frombuffer(pieces[1]) if self._forms[number] == _RUNS else _unpacked(pieces[1])
            if runs.sum() != height * width or (runs < 0).any() or (runs % 1).any():
                raise ValueError(f"the run lengths of one of its masks do not add up to {height} x {width}")
            parts.append(library.frPyObjects({"size": size, "counts": runs.astype(np.uint32)}, height, width))
        return parts or [library.frPyObjects({"size": size, "counts": [height * width]}, height, width)]

    def _polygon(self, piece: bytearray, height: int, width: int) -> NDArray[np.float64]:
        if len(piece) % 16:
            raise ValueError("one of its polygons has an odd number of coordinates")
        points = np.frombuffer(piece)
        points = (points.reshape(-1, 2) * (width, height)).ravel() if self._relative else points
        if not abs(points).max() <= _FARTHEST * max(height, width):
            raise ValueError(
                f"one of its polygons reaches {abs(points).max():g}, far outside the {height} x {width} image"
            )
        return points


def _library() -> Any:
    return extra("pycocotools.mask", "pycocotools", "drawing masks from polygons and run lengths")


def runs_of(regions: list[Any]) -> NDArray[np.int32]:
    """The lengths of the runs outside and inside any of the regions, in turn, column by column."""
    return _unpacked(_library().merge(regions)["counts"]).astype(np.int32)


def painted(runs: NDArray[np.int32], height: int, outside: int, inside: int) -> NDArray[np.uint8]:
    return np.resize(np.array([outside, inside], np.uint8), len(runs)).repeat(runs).reshape(-1, height).T


def _unpacked(text: bytes | bytearray) -> NDArray[np.int64]:
    """The runs in COCO's text form. pycocotools reads it unchecked, and a damaged one can hang it or overrun memory.

    A number is groups of five bits, low first, signed; from the fourth on, it is relative to the one two before.
    """
    digits = np.frombuffer(text, np.uint8).astype(np.int64) - ord("0")
    ends = np.flatnonzero(digits & 32 == 0)
    firsts = np.append(0, ends[:-1] + 1)
    if not len(ends) or ends[-1] != len(digits) - 1 or (ends - firsts).max() > 6 or (digits >> 6).any():
        raise ValueError("the run lengths of one of its masks are damaged")
    shifts = 5 * (np.arange(len(digits)) - firsts.repeat(ends - firsts + 1))
    runs: NDArray[np.int64] = np.add.reduceat((digits & 31) << shifts, firsts) - (
        (digits[ends] & 16) << 1 + shifts[ends]
    )
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs
