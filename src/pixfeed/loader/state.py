"""A loader's saved state. Its version also covers the shuffle and the random generator."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.arguments import seed_bits, whole
from pixfeed.errors import RowError
from pixfeed.loader.order import Order, Place
from pixfeed.sources.base import Source
from pixfeed.stored import excerpt

VERSION = 1
_PROBES = 8


@dataclass(frozen=True)
class Progress:
    place: Place  # of the next batch
    passes_done: int = 0  # of the iteration's `repeat`


def _digest(data: Any) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class Identity:
    """What must be the same for a position to mean the same. It does not depend on where the data is kept."""

    def __init__(self, source: Source, order: Order) -> None:
        weights, unweighted = order.cumulative_weights, "shuffled" if order.shuffle else "in order"
        self.facts: dict[str, Any] = {
            "samples": len(source),
            "listing": _digest(source.listing()),
            "order": unweighted if weights is None else f"weights {_digest(weights)}",
        }
        self._source, self._order = source, order
        self._probed: tuple[tuple[int, int], list[str]] | None = None

    def probes(self, seed: int, epoch: int) -> list[str]:
        """Digests of the pass's last images: those are still to be read, wherever in the pass a state was saved."""
        if self._probed is None or self._probed[0] != (seed, epoch):
            order = replace(self._order, seed=seed)
            indices = order.indices(epoch, np.arange(max(order.size - _PROBES, 0), order.size))
            self._probed = (seed, epoch), [_digest(self._excerpt(index))[:8] for index in indices[:, None]]
        return list(self._probed[1])

    def _excerpt(self, index: NDArray[np.int64]) -> bytes:
        if self._source.is_fetched:  # its own code may change them at random
            return b""
        try:
            return excerpt(self._source.locate(index).content(0))
        except (RowError, OSError):  # it is reported when its turn comes
            return b""


def saved(progress: Progress, seed: int, identity: Identity) -> dict[str, Any]:
    place = progress.place
    position = {"epoch": place.epoch, "position": place.position, "passes_done": progress.passes_done}
    return {
        "version": VERSION,
        "seed": seed,
        **position,
        **identity.facts,
        "probes": identity.probes(seed, place.epoch),
    }


def loaded(state: Mapping[str, Any], identity: Identity) -> tuple[Progress, int]:
    """The progress and the seed in a state, if it was saved from this data."""
    data = identity.facts
    if not isinstance(state, Mapping) or "version" not in state:
        raise ValueError("this is not a state from a pixfeed Loader's state_dict()")
    if state["version"] != VERSION:
        raise ValueError(
            f"the state has format version {state['version']!r}, and this pixfeed reads {VERSION}; upgrade it"
        )
    if missing := [key for key in ("seed", "epoch", "position", "passes_done", "probes", *data) if key not in state]:
        raise ValueError(f"the state is damaged: it has no {', '.join(missing)}")
    if state["samples"] != data["samples"]:
        raise ValueError(
            f"the state is from other data: it had {state['samples']} samples, and this has {data['samples']}"
        )
    if state["listing"] != data["listing"]:
        raise ValueError("the state is from other data: the names or labels of its samples differ")
    if state["order"] != data["order"]:
        raise ValueError(f"the state is for another order ({state['order']}) than this loader's ({data['order']})")
    place = Place(whole("epoch", state["epoch"], 0), whole("position", state["position"], 0, data["samples"] - 1))
    seed, left = seed_bits(state["seed"]), data["samples"] - place.position
    differ = [old != new for old, new in zip(state["probes"], identity.probes(seed, place.epoch), strict=False)][-left:]
    if sum(differ) > max(len(differ) // 2, 1):  # mending a bad file must not cost a run its state
        raise ValueError("the state is from other data: its images differ")
    return Progress(place, whole("passes_done", state["passes_done"], 0)), seed
