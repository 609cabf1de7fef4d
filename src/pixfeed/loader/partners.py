"""Which samples are the partners of others, as in a mosaic."""

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.order import Order
from pixfeed.loader.sampled_order import SampledOrder
from pixfeed.loader.streams.order import StreamOrder
from pixfeed.steps.randomness import Rng

_PARTNERS = -16  # the stream of random numbers
_MOST_TRIES_IN_POOL = 50  # a small one may have only bad samples


def partners_at(order: Order, pass_number: int, positions: NDArray[np.int64], tries: int = 0) -> NDArray[np.int64]:
    """The samples at these partners' positions, or their stand-ins once so many have turned out bad.

    They are drawn from those that the order gives: a sample with no weight, or that a sampler leaves out, may be held
    out for validation.
    """
    drawn = Rng(order.seed, pass_number, _PARTNERS, positions).uniforms(1 + tries)[:, -1]
    if isinstance(order, StreamOrder):
        return order.near(positions, drawn)
    if order.cumulative_weights is not None:
        return order.cumulative_weights.searchsorted(drawn, "right")
    pool = order.partner_pool() if isinstance(order, SampledOrder) else None
    if pool is None or tries > _MOST_TRIES_IN_POOL:
        return (drawn * order.size).astype(np.int64)
    return pool[(drawn * len(pool)).astype(np.int64)]
