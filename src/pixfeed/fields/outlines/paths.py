"""An outline is a *path*: one closed polygon of (k, 2) points, however many pieces and holes the object has.

A path's first point is its *hub*. After the first ring of points, it reaches each further ring from the hub and comes
back the same way, so these bridges enclose nothing:

    a b c    a d e f d    a a a g h i g         three rings: abc, def and ghi

A pixel is inside if an odd number of rings surround it, so a ring within another is a hole. But COCO's objects have
*parts*, which may overlap and are then united. A new part begins where the hub stands three times in a row.

Sources use this module, so it loads no kernel.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.fields.outlines.runs import checked_runs, path_of_runs
from pixfeed.support.columns import Ragged, starts_of
from pixfeed.support.tensors import as_array

Path: TypeAlias = NDArray[np.float64]

FEWEST_POINTS = 3  # that enclose anything
HUBS_BEFORE_PART = 3
NO_PATH: Path = np.zeros((0, 2))

_FORMS = "an outline is (k, 2) points, a list x, y, x, y, ..., a list of such parts, or COCO's run lengths"


def path_of_parts(parts: Sequence[Sequence[float]]) -> Sequence[float]:
    """Join polygons, each as x, y, x, y and so on, into one such list. Those that enclose nothing are left out."""
    parts = [part for part in parts if len(part) >= 2 * FEWEST_POINTS]
    if any(len(part) % 2 for part in parts):
        raise ValueError("one of its polygons has an odd number of coordinates")
    if len(parts) == 1:
        return parts[0]
    path: list[float] = []
    for part in parts:
        if path:
            path += [*path[:2] * HUBS_BEFORE_PART, *part, *part[:2]]
        else:
            path += part
    return path


def parts_of(path: Path) -> list[Path]:
    """Cut a path into its parts, each of which is a path itself."""
    is_hub = (path == path[:1]).all(axis=1)
    return np.split(path, np.flatnonzero(is_hub[:-2] & is_hub[1:-1] & is_hub[2:]))


def rings_of(path: Path) -> list[Path]:
    """Cut a path into its rings, without the bridges."""
    loops = np.split(path, np.flatnonzero((path == path[:1]).all(axis=1)))
    rings = [loop[1:-1] if len(loop) > 2 and (loop[1] == loop[-1]).all() else loop for loop in loops]
    return [ring for ring in rings if len(ring) >= FEWEST_POINTS]


def as_path(outline: Any, height: int, width: int) -> NDArray[Any]:
    """The path of an outline in any usual form, in an image of this size. Raises ValueError for anything else."""
    if type(outline) is np.ndarray and outline.shape[1:] == (2,) and outline.dtype.kind == "f":
        return outline
    try:
        if isinstance(outline, Mapping):
            return path_of_runs(checked_runs(outline["size"], outline["counts"], height, width), height)
        if outline is None or len(outline) == 0:
            return NO_PATH
        is_one_part = np.ndim(outline[0]) == 0 or np.shape(outline[0]) in ((2,), (1, 2))  # OpenCV's are (k, 1, 2)
        parts = [as_array(part) for part in ([outline] if is_one_part else outline)]
    except (TypeError, KeyError):
        raise ValueError(f"its polygons hold a {type(outline).__name__}, but {_FORMS}") from None
    for part in parts:
        is_flat = part.ndim == 1 and len(part) % 2 == 0
        if part.dtype.kind not in "iuf" or not (is_flat or (part.ndim > 1 and part.shape[-1] == 2)):
            raise ValueError(f"its polygons hold {part.dtype} values with shape {part.shape}, but {_FORMS}")
    return np.array(path_of_parts([part.ravel().tolist() for part in parts]), np.float64).reshape(-1, 2)


def joined_paths(paths: Sequence[NDArray[Any]]) -> Ragged:
    """Paths in one flat array, with a row for each."""
    return Ragged(np.concatenate([NO_PATH, *paths], dtype=np.float64), starts_of([len(path) for path in paths]))


def with_paths(paths: Ragged, replacements: Mapping[int, Path]) -> Ragged:
    """The paths, with those of some numbers replaced."""
    if not replacements:
        return paths
    pieces = []
    counts = paths.counts
    done = 0
    for number, path in sorted(replacements.items()):
        pieces += [paths.values[done : paths.starts[number]], path]
        counts[number] = len(path)
        done = paths.starts[number + 1]
    return Ragged(np.concatenate([*pieces, paths.values[done:]]), starts_of(counts))


def or_else(paths: Ragged | None, corners: NDArray[np.float64]) -> Ragged:
    """The paths, with its (4, 2) corners for each object that has no points; or for all, if there are no paths."""
    if paths is None:
        return Ragged(corners.reshape(-1, 2), 4 * np.arange(len(corners) + 1))
    return with_paths(paths, {number: corners[number] for number in np.flatnonzero(paths.counts == 0).tolist()})


def boxes_round(paths: Ragged) -> NDArray[np.float64]:
    """The upright box round each path, or zeros for one with no points."""
    boxes = np.zeros((len(paths), 4))
    has_points = paths.counts > 0
    firsts = paths.starts[:-1][has_points]
    boxes[has_points, :2] = np.minimum.reduceat(paths.values, firsts)
    boxes[has_points, 2:] = np.maximum.reduceat(paths.values, firsts)
    return boxes


def corners_of(oriented_boxes: NDArray[Any]) -> NDArray[np.float64]:
    """The (n, 4, 2) corners of boxes that are cx, cy, width, height and degrees counter-clockwise."""
    x, y, width, height, degrees = np.asarray(oriented_boxes, np.float64).T[..., None]
    # As complex numbers. The y axis points down, so a counter-clockwise turn has a negative angle.
    upright = width * np.array([-0.5, 0.5, 0.5, -0.5]) + 1j * height * np.array([-0.5, -0.5, 0.5, 0.5])
    corners = x + 1j * y + upright * np.exp(-1j * np.radians(degrees))
    return np.stack([corners.real, corners.imag], axis=2)
