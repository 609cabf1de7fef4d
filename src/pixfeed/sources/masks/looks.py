"""Tell from its pixels whether a file is a mask or a photo. Many files are plainly neither."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from pixfeed.decoders.masks import LOSSY_FORMATS
from pixfeed.decoders.pillow import opened
from pixfeed.sources.file_access import open_file

_SIDE = 256  # larger images are thinned to this
_FEW_VALUES = 16
_FLAT = 0.7  # the share of a mask's pixels that equal their neighbours, at the least
_ROUGH = 0.6  # and of a photo's, at the most
_NOISE = 32


class Look(NamedTuple):
    sides: tuple[int, ...]  # the shorter first, since a tag may turn one file of a pair
    is_mask: bool
    is_photo: bool
    is_blank: bool


def look_at(path: Path) -> Look | None:
    """How a file looks, or None if it cannot be read."""
    try:
        with open_file(path) as file, opened(file) as image:
            sides = tuple(sorted(image.size))
            is_lossy = image.format in LOSSY_FORMATS
            thinned = image.resize((min(image.width, _SIDE), min(image.height, _SIDE)), Image.Resampling.NEAREST)
    except Exception:  # Pillow's readers raise many kinds
        return None
    if len(thinned.getbands()) > 1:
        values = np.asarray(thinned.convert("RGBA")).view(np.uint32)[..., 0]
    else:
        values = np.asarray(thinned)
    value_count = len(np.unique(values))
    flat_share = (values[:, 1:] == values[:, :-1]).mean() if thinned.width > 1 else 1
    is_mask = value_count <= _FEW_VALUES or flat_share >= _FLAT
    if is_lossy:
        greys = np.asarray(thinned.convert("L"))
        is_white = greys > 255 - _NOISE
        is_mask = is_mask or (is_white.any() and (is_white | (greys < _NOISE)).mean() > 0.98)
    return Look(sides, bool(is_mask), not is_mask and bool(flat_share <= _ROUGH), value_count == 1)
