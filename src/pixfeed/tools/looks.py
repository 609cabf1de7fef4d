"""Turn a batch's values into colours, for `show`: images of any depth and bands, depth maps, masks and flow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.loader.appearance import Appearance
from pixfeed.plan.primitives import LARGEST
from pixfeed.tools.overlays import class_colours

_CLIPPED_PERCENT = 1  # of a stretched image's values, at each end
_LEAST_RANGE_IN_USE = 0.5  # a deep image that spans less of black to white is stretched
_LARGEST_LEVEL = 255
_MOST_CLASSES = 64  # whole numbers with more levels than this are measurements
_UNKNOWN_FLOW = 1e9  # from here up, as Middlebury's files mark it
# From near to far. Pixels with no measurement are black.
_DEPTH_COLOURS = np.array([(255, 240, 120), (240, 130, 50), (170, 50, 120), (50, 30, 140)])


def photo_look(image: NDArray[Any], appearance: Appearance | None, bands: Sequence[int] | None) -> Image.Image:
    """An (H, W, C) image with its conversions undone. It shows these bands, or else the first three, or the first."""
    values = image.astype(np.float32)
    if appearance:
        values = (values - appearance.bias) / appearance.gain
        values = values[..., ::-1] if appearance.reversed else values
    else:
        values /= LARGEST.get(image.dtype.name, 1)
    channels = values.shape[2]
    if bands and max(bands) >= channels:
        raise ValueError(f"bands has {max(bands)}, but the images have {channels} bands, numbered from 0")
    values = values[..., list(bands or range(3 if channels >= 3 else 1))]

    known = values[np.isfinite(values)]
    tolerance = 0.5 if appearance else 0.001  # bicubic floats overshoot, and fills may be any value
    is_on_scale = not known.size or (known.min() >= -tolerance and known.max() <= 1 + tolerance)
    if not (is_on_scale or appearance) and known.max() <= _LARGEST_LEVEL:  # it may be normalised, or in 8-bit levels
        values = (values - known.min()) / max(np.ptp(known), 1e-5)
    elif not is_on_scale or _is_deep_and_dim(known):
        values = _stretched(values)
    pixels = np.rint(np.nan_to_num(values).clip(0, 1) * 255).astype(np.uint8)
    return Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]).convert("RGB")


def _is_deep_and_dim(brightness: NDArray[Any]) -> bool:
    """Whether values lie between the levels of 8 bits, and most of them so close together that little would show."""
    levels = brightness * 255
    if np.allclose(levels, np.rint(levels), rtol=0, atol=1e-3):
        return False
    low, high = _usual_range(brightness)
    return high - low < _LEAST_RANGE_IN_USE


def _usual_range(values: NDArray[Any]) -> tuple[float, float]:
    """Where nearly all the values lie. NaN and 0 do not count, since they mark padding and missing data."""
    known = values[np.isfinite(values) & (abs(values) > 1e-6)]
    if not known.size:
        return 0, 1
    low, high = np.percentile(known, [_CLIPPED_PERCENT, 100 - _CLIPPED_PERCENT]).tolist()
    if low == high:
        low = min(float(known.min()), 0)
        high = max(float(known.max()), 0)
    return low, high


def _stretched(values: NDArray[Any]) -> NDArray[Any]:
    low, high = _usual_range(values)
    return np.asarray((values - low) / (high - low))


def partner_look(values: NDArray[Any]) -> Image.Image:
    """An (H, W, C) field that is no photo. Its values tell whether it is flow, a mask or a measurement."""
    if values.shape[2] == 2 and values.dtype.kind == "f":
        return _flow_look(values)
    if values.shape[2] > 1:
        return photo_look(values, None, None)
    plane = values[..., 0]
    if plane.dtype.kind in "biu" and plane.dtype != np.uint16 and len(np.unique(plane)) <= _MOST_CLASSES:
        return Image.fromarray((class_colours(plane) * (plane != 0)[..., None]).astype(np.uint8))
    return _depth_look(plane.astype(np.float32))


def _depth_look(depth: NDArray[np.float32]) -> Image.Image:
    stops = np.linspace(0, 1, len(_DEPTH_COLOURS))
    shares = np.nan_to_num(_stretched(depth))
    colours = np.dstack([np.interp(shares, stops, channel) for channel in _DEPTH_COLOURS.T])
    is_measured = np.isfinite(depth) & (depth != 0)
    return Image.fromarray((colours * is_measured[..., None]).astype(np.uint8))


def _flow_look(flow: NDArray[Any]) -> Image.Image:
    """A vector's direction is its hue, red for rightwards, and its length is how far from white it is."""
    x, y = np.moveaxis(np.where(abs(flow) < _UNKNOWN_FLOW, flow, 0), 2, 0)
    lengths = np.hypot(x, y)
    hues = np.arctan2(y, x) / (2 * np.pi) % 1
    saturations = (lengths / _usual_range(lengths)[1]).clip(0, 1)
    channels = np.dstack([hues, saturations, np.ones_like(hues)])
    return Image.fromarray(np.rint(channels * 255).astype(np.uint8), "HSV").convert("RGB")
