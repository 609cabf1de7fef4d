"""Put images of like shape together, so that padding them to one size adds few pixels."""

import math

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.grouping.sizes import Sizes

_WIDEST_GAP = math.log(1.1)  # between neighbouring aspect ratios of one group
# Shuffling blurs the logarithms of the aspect ratio and the size by up to so much, so that neighbours differ each pass.
_BLURS = (0.08, 0.04)
_LEAST_SPREAD = 1e-6


def aspect_groups(sizes: Sizes, fewest: int) -> NDArray[np.int64]:
    """Number the images' groups. One ends where tall turns to wide, and at any gap among the aspect ratios.

    A group with fewer than `fewest` images joins the nearer of its neighbours.
    """
    aspects = np.log(sizes[:, 1] / sizes[:, 0])
    ascending = np.sort(aspects)
    gaps = np.diff(ascending, prepend=-np.inf, append=np.inf)  # before each image, and after the last
    is_bound = gaps > _WIDEST_GAP
    is_bound[ascending.searchsorted(0)] = True
    bounds = np.flatnonzero(is_bound).tolist()
    while len(bounds) > 2 and np.diff(bounds).min() < fewest:
        smallest = int(np.diff(bounds).argmin())
        bounds.remove(min(bounds[smallest : smallest + 2], key=lambda bound: gaps[bound]))
    return ascending[bounds[1:-1]].searchsorted(aspects, "right")


def order_by_shape(sizes: Sizes, noise: NDArray[np.float64], batch_size: int) -> NDArray[np.int64]:
    """An order of one group's images, in which each run of `batch_size` is alike in aspect ratio and in size.

    They are sorted by aspect ratio and cut into bands, and each band is then sorted by size, largest first. The more
    their sizes differ, the more batches a band has. `noise` has two numbers from 0 to 1 for each image.
    """
    log_heights, log_widths = np.log(sizes).T
    aspects = log_widths - log_heights + noise[:, 0] * _BLURS[0]
    scales = (log_widths + log_heights) / 2 + noise[:, 1] * _BLURS[1]

    # A step in aspect ratio adds half the padding that the same step in scale does.
    batch_count = math.ceil(len(sizes) / batch_size)
    spread_ratio = 2 * scales.std() / max(aspects.std(), _LEAST_SPREAD)
    batches_per_band = max(round(math.sqrt(batch_count * spread_ratio)), 1)

    by_aspect = aspects.argsort(kind="stable")
    bands = np.arange(len(sizes)) // (min(batches_per_band, batch_count) * batch_size)
    order: NDArray[np.int64] = by_aspect[np.lexsort([-scales[by_aspect], bands])]
    return order
