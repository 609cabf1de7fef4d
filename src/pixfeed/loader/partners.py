"""Which samples are the partners of others, as in a mosaic."""

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.order import Order
from pixfeed.loader.streams.order import StreamOrder
from pixfeed.steps.randomness import Rng

_PARTNERS = -16  # the stream of random numbers


def partners_at(order: Order, pass_number: int, positions: NDArray[np.int64], tries: int = 0) -> NDArray[np.int64]:
    """The samples at these partners' positions, or their stand-ins once so many have turned out bad."""
    drawn = Rng(order.seed, pass_number, _PARTNERS, positions).uniforms(1 + tries)[:, -1]
    if isinstance(order, StreamOrder):
        return order.near(positions, drawn)
    return order.others(drawn, tries)
