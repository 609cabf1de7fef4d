"""Which samples are the partners of others, as in a mosaic."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.order import Order
from pixfeed.loader.sampled_order import SampledOrder
from pixfeed.steps.randomness import Rng

_PARTNERS = -16  # the stream of random numbers


def partners_at(order: Order, pass_number: int, positions: NDArray[np.int64], tries: int = 0) -> NDArray[np.int64]:
    """The samples at these partners' positions, or their stand-ins once so many have turned out bad.

    They are drawn from all that the order may give: a sample with no weight, or that a sampler's list leaves out, may
    be held out for validation.
    """
    drawn = Rng(order.seed, pass_number, _PARTNERS, positions).uniforms(1 + tries)[:, -1]
    if order.cumulative_weights is not None:
        return order.cumulative_weights.searchsorted(drawn, "right")
    listed = _listed_by(order.batch_sampler) if isinstance(order, SampledOrder) else None
    if listed is None:
        return (drawn * order.size).astype(np.int64)
    return np.array([int(listed[at]) for at in (drawn * len(listed)).astype(np.int64).tolist()], np.int64) % order.size


def _listed_by(batch_sampler: Any) -> Any:
    """The indices that a sampler takes its own from, if it shows them as torch's samplers do, or is itself a list."""
    sampler = getattr(batch_sampler, "sampler", None)
    if sampler is None:
        is_list = isinstance(batch_sampler, list | tuple)
        return [index for batch in batch_sampler for index in batch] if is_list else None
    if hasattr(sampler, "weights"):
        return np.flatnonzero(np.asarray(sampler.weights))
    indices = getattr(sampler, "indices", sampler)
    return indices if hasattr(indices, "__getitem__") and hasattr(indices, "__len__") else None
