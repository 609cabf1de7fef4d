"""The way back from what a model predicts for a batch to the source's pixels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.support.arguments import positive
from pixfeed.support.tensors import as_array

_FAINTEST = 1e-10  # a heatmap's values are raised to this, to have a logarithm


def heatmap_peaks(heatmaps: Any, stride: float = 4) -> NDArray[np.float32]:
    """Return the x, y and score of each heatmap's peak, in the pixels of the image that it covers.

    The score is the highest cell's value. The place is that of a Gaussian through that cell and its neighbours, so it
    is exact for the heatmaps of `JointHeatmaps`.

    Args:
        heatmaps: An array or a tensor of (..., H, W). The result is an array of (..., 3).
        stride: The side of a cell, in pixels.

    >>> sample = {"image": np.zeros((64, 48, 3), np.uint8), "keypoints": [[[10.5, 31.25, 2]]]}
    >>> pf.heatmap_peaks(pf.Pipeline(pf.JointHeatmaps())(sample)["heatmaps"])[:, :2].round(3).tolist()
    [[10.5, 31.25]]
    """
    maps = as_array(heatmaps)
    if maps.ndim < 2 or 0 in maps.shape[-2:]:
        raise ValueError(f"heatmaps must be (..., H, W), not {maps.shape}")
    planes = maps.reshape(-1, *maps.shape[-2:])
    numbers = np.arange(len(planes))
    _, height, width = planes.shape
    rows, columns = np.divmod(planes.reshape(-1, height * width).argmax(axis=1), width)
    x = _peaks_along(planes[numbers, rows], columns)
    y = _peaks_along(planes[numbers, :, columns], rows)
    places = (np.column_stack([x, y]) + 0.5) * positive("stride", stride)
    peaks = np.column_stack([places, planes[numbers, rows, columns]])
    return peaks.astype(np.float32).reshape(*maps.shape[:-2], 3)


def _peaks_along(lines: NDArray[Any], highest: NDArray[np.int64]) -> NDArray[np.float64]:
    """Fit a parabola to the logarithms of three cells round each line's `highest`. Its top stays inside that cell."""
    if lines.shape[1] < 3:
        return highest.astype(np.float64)
    middles = highest.clip(1, lines.shape[1] - 2)
    cells = np.take_along_axis(lines, middles[:, None] + (-1, 0, 1), axis=1).astype(np.float64)
    before, middle, after = np.log(np.maximum(cells, _FAINTEST)).T
    bend = 2 * middle - before - after
    has_top = (bend > 0) & (cells > 0).all(axis=1)
    tops = middles + (after - before) / (2 * np.where(has_top, bend, 1))
    return np.where(has_top, tops.clip(highest - 0.5, highest + 0.5), highest)


def to_source(points: Any, transform: Any) -> NDArray[np.float32]:
    """Return points of a batch's images in their sources' pixels, by undoing the field `transform`.

    It only moves points. Left and right joints do not trade places again where an image was mirrored.

    Args:
        points: An array or a tensor of (B, ..., 2), or of (..., 2) for one sample: x and y. Values after those two,
            such as a score, are kept.
        transform: The batch's (B, 3, 3) matrices, or one sample's (3, 3).

    >>> source = pf.Arrays(np.zeros((1, 40, 40, 3), np.uint8))
    >>> batch = pf.Loader(source, pf.Resize(10), fields=("image", "transform")).peek()
    >>> pf.to_source([[[5, 2, 0.5]]], batch[1]).tolist()
    [[[20.0, 8.0, 0.5]]]
    """
    values = as_array(points).astype(np.float64)
    matrices = as_array(transform)
    batch_shape = matrices.shape[:-2]
    is_paired = values.ndim > len(batch_shape) and values.shape[: len(batch_shape)] == batch_shape
    if matrices.shape[-2:] != (3, 3) or not is_paired or values.shape[-1] < 2:
        found = f"{values.shape} and {matrices.shape}"
        raise ValueError(f"points must be (B, ..., 2 or more) and transform (B, 3, 3), or both lack B; not {found}")
    point_axes = (1,) * (values.ndim - 1 - len(batch_shape))
    inverses = np.linalg.inv(matrices).reshape(*batch_shape, *point_axes, 3, 3)
    moved = (inverses[..., :2] * values[..., None, :2]).sum(axis=-1) + inverses[..., 2]
    values[..., :2] = moved[..., :2] / moved[..., 2:]
    return values.astype(np.float32)
