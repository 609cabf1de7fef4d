"""Describe each row's field of displacements in the form that compiled code reads, which is two `Grid`s."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pixfeed.plan.displacements import LANES
from pixfeed.plan.images import Images
from pixfeed.plan.operations.displace import Displace, SmoothNoise
from pixfeed.plan.operations.values import finite_floats, with_row_axis
from pixfeed.plan.projection import X, Y
from pixfeed.plan.requests import row_addresses
from pixfeed.plan.table import Grid
from pixfeed.support.arguments import one_of

_MOST_DEVIATIONS = 5  # noise is cut off at so many, since the planner must know how far it can reach
_BLUR_RADII = 4  # standard deviations
_WIDEST_BLUR = 8  # times the picture's side; the noise is all but level by then


class Grids(NamedTuple):
    """Some rows' fields."""

    grids: NDArray[np.void]  # Grid, (rows, 2)
    values: tuple[NDArray[np.float32], ...]  # that they point at

    @property
    def most_bytes(self) -> int:
        """The memory that `write_field` takes for the largest."""
        return 2 * int(Grid.dtype.itemsize) + 4 * int(self.grids["floats"].sum(axis=1).max())


def grids_for(displace: Displace, images: Images) -> Grids:
    """Check a field against the rows that it is for, and describe it."""
    sides = np.rint(np.stack([images.width, images.height], axis=1) / displace.scale)
    grids = np.zeros((len(sides), 2), Grid.dtype)
    values = []
    for axis, given in enumerate((displace.x, displace.y)):
        if isinstance(given, SmoothNoise):
            _describe_noise(grids[:, axis], given, sides)
        else:
            values.append(_checked_nodes(given, images))
            _describe_nodes(grids[:, axis], values[-1], _spacing(displace, values[-1], sides))
    for name in ("start", "spacing", "gain", "reach"):
        grids[name] *= displace.scale
    return Grids(grids, tuple(values))


def _checked_nodes(given: ArrayLike, images: Images) -> NDArray[np.float32]:
    name = "a Displace's x and y"
    nodes = with_row_axis(name, finite_floats(name, given), 2, images)
    if nodes.ndim != 3 or not nodes.size:
        raise ValueError(f"{name} must have the shape (height, width) or (rows, height, width), not {nodes.shape}")
    return nodes


def _spacing(displace: Displace, nodes: NDArray[np.float32], sides: NDArray[np.float64]) -> NDArray[np.float64]:
    """The pixels between the nodes, in x and y."""
    if displace.spacing is None:
        gaps = np.array(nodes.shape[:0:-1]) - 1
        return np.asarray(np.maximum(sides - 1, 1) / np.maximum(gaps, 1))
    spacing = np.stack(np.broadcast_arrays(*displace.spacing[::-1]), axis=-1, dtype=np.float64)
    if not (np.isfinite(spacing) & (spacing > 0)).all():
        raise ValueError(f"a Displace's spacing must be finite and above 0, not {displace.spacing}")
    return spacing


def _describe_nodes(grids: NDArray[np.void], nodes: NDArray[np.float32], spacing: NDArray[np.float64]) -> None:
    _, height, width = nodes.shape
    grids["values"] = row_addresses(nodes)
    grids["counts"] = width, height
    grids["start"] = 0.5
    grids["spacing"] = spacing
    grids["gain"] = 1
    grids["reach"] = abs(nodes).max(axis=(1, 2))
    grids["pitch"] = width + 1
    grids["floats"] = (height + 1) * (width + 1)


def _describe_noise(grids: NDArray[np.void], noise: SmoothNoise, sides: NDArray[np.float64]) -> None:
    """Cut the picture into cells, each with a node at its centre, and add a node beyond each end."""
    holds_edges = one_of("a SmoothNoise's border", noise.border, ("symmetric", "edge")) == "edge"
    amplitude = finite_floats("a SmoothNoise's amplitude", noise.amplitude)
    if not (min(*noise.sigma, noise.radius) >= 0 and 0 <= noise.part[0] < noise.part[1]):
        raise ValueError(f"a SmoothNoise's sigma and radius must be 0 or more, and its part one of them all: {noise}")
    sigma = np.minimum(noise.sigma[::-1], _WIDEST_BLUR * sides)
    radius = np.minimum(noise.radius, np.ceil(_BLUR_RADII * sigma)) + 0.5  # to the far side of its last pixel
    spread = np.minimum(sigma, radius / 2)  # about the blur's own deviation, once it is cut off

    # Wide blurs get more nodes to a deviation, which cost little, since a strong field would show kinks.
    widest_cell = np.minimum(spread / 1.5, 1.6 * np.sqrt(spread))
    cells = np.ceil(sides / np.maximum(widest_cell, 1)).astype(np.int64)
    inset = np.zeros_like(sides)
    if holds_edges:  # the outer pixels then belong with what lies beyond them, unless each pixel has a cell anyway
        inner_cells = np.ceil((sides - 2) / np.maximum(widest_cell, 1)).astype(np.int64)
        inset[(inner_cells > 0) & (inner_cells < sides - 2)] = 1
        cells = np.where(inset, inner_cells, cells)
    spacing = (sides - 2 * inset) / cells
    taps = np.ceil(radius / spacing - 0.5).astype(np.int64)

    # The variance along an axis is largest at its ends, where the blur meets the same noise again.
    variance = 1 / np.maximum(2 * np.sqrt(np.pi) * spread, 1)
    most_variance = variance + 0.25 if holds_edges else 2 * variance
    most_deviation = np.sqrt(most_variance.prod(axis=1) / 3)

    counts = cells + 2
    grids["counts"] = counts
    grids["start"] = inset - spacing / 2
    grids["spacing"] = spacing
    grids["gain"] = amplitude
    grids["reach"] = abs(amplitude) * np.minimum(_MOST_DEVIATIONS * most_deviation, 1)
    recipe = grids["noise"]
    recipe["seed"] = noise.seeds
    recipe["sigma"] = sigma / spacing
    recipe["radius"] = radius / spacing
    recipe["cell"] = spacing
    recipe["taps"] = taps
    recipe["holds_edges"] = holds_edges
    recipe["part"] = noise.part[0]
    recipe["parts"] = noise.part[1]

    # `write_field` works in the rows after the nodes, and in three lines and the weights after those.
    pitch = _whole_vectors(counts[:, X] + 1)
    line = _whole_vectors(pitch + 2 * taps[:, X])
    grids["pitch"] = pitch
    grids["floats"] = pitch * (counts[:, Y] + 1 + 2 * taps[:, Y]) + 3 * line + 2 * (taps.sum(axis=1) + 1)


def _whole_vectors(counts: NDArray[Any]) -> NDArray[Any]:
    return np.asarray((counts + LANES - 1) & -LANES)
