"""Compute with masks as run lengths, which `fields.outlines.runs` describes, by means of pycocotools.

That library holds such a mask as a dict with its "size", and with the "counts" packed into text. Here that dict is
called a region.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pixfeed.errors import extra
from pixfeed.fields.outlines.runs import unpack_runs

Region: TypeAlias = dict[str, Any]


def import_pycocotools() -> Any:
    """pycocotools's module for masks, or an error that says how to install it."""
    return extra("pycocotools.mask", "pycocotools", "making the masks of CocoPose")


def region_from_runs(runs: ArrayLike, height: int, width: int) -> Region:
    """The region with these runs, which must add up to the image's area."""
    unpacked = {"size": [height, width], "counts": np.asarray(runs).astype(np.uint32)}
    region: Region = import_pycocotools().frPyObjects(unpacked, height, width)
    return region


def runs_of(regions: list[Region]) -> NDArray[np.int32]:
    """The runs of the union of some regions."""
    union = import_pycocotools().merge(regions)
    return unpack_runs(union["counts"]).astype(np.int32)


def subtract(region: Region, removed: list[Region]) -> Region:
    """What is left of a region when others are taken away."""
    height, width = region["size"]
    # An empty run at the front swaps inside and outside.
    everything_else = region_from_runs(np.append(0, runs_of(removed)), height, width)
    difference: Region = import_pycocotools().merge([region, everything_else], intersect=True)
    return difference


def paint_runs(runs: NDArray[np.int32], height: int, outside: int, inside: int) -> NDArray[np.uint8]:
    """The (H, W) mask of some runs, with these two values."""
    run_values = np.resize(np.array([outside, inside], np.uint8), len(runs))
    columns = run_values.repeat(runs).reshape(-1, height)
    return columns.T
