"""A loader's saved state. Its version also covers the shuffle and the random generator."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pixfeed.arguments import seed_bits, whole
from pixfeed.loader.order import Order, Place
from pixfeed.sources.base import Source

VERSION = 1
_PROBES = 8


@dataclass(frozen=True)
class Progress:
    place: Place  # of the next batch
    passes_done: int = 0  # of the iteration's `repeat`


def _digest(data: Any) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def identity(source: Source, order: Order) -> dict[str, Any]:
    """What must be the same for a position to mean the same. It does not depend on where the data is kept."""
    probed = np.linspace(0, len(source) - 1, min(_PROBES, len(source))).astype(np.int64)
    weights = order.cumulative_weights
    unweighted = "shuffled" if order.shuffle else "in order"
    return {
        "samples": len(source),
        "listing": _digest(source.listing()),
        "probes": [_digest(excerpt)[:8] for excerpt in source.locate(probed).excerpts()],
        "order": unweighted if weights is None else f"weights {_digest(weights)}",
    }


def saved(progress: Progress, seed: int, data: dict[str, Any]) -> dict[str, Any]:
    place = progress.place
    position = {"epoch": place.epoch, "position": place.position, "passes_done": progress.passes_done}
    return {"version": VERSION, "seed": seed, **position, **data, "probes": list(data["probes"])}


def loaded(state: Mapping[str, Any], data: dict[str, Any]) -> tuple[Progress, int]:
    """The progress and the seed in a state, if it was saved from this data."""
    if not isinstance(state, Mapping) or "version" not in state:
        raise ValueError("this is not a state from a pixfeed Loader's state_dict()")
    if state["version"] != VERSION:
        raise ValueError(
            f"the state has format version {state['version']!r}, and this pixfeed reads {VERSION}; upgrade it"
        )
    if missing := [key for key in ("seed", "epoch", "position", "passes_done", *data) if key not in state]:
        raise ValueError(f"the state is damaged: it has no {', '.join(missing)}")
    if state["samples"] != data["samples"]:
        raise ValueError(
            f"the state is from other data: it had {state['samples']} samples, and this has {data['samples']}"
        )
    if state["listing"] != data["listing"]:
        raise ValueError("the state is from other data: the names or labels of its samples differ")
    # Mending one bad file must not cost a run its state.
    if 2 * sum(old != new for old, new in zip(state["probes"], data["probes"], strict=False)) > len(data["probes"]):
        raise ValueError("the state is from other data: its images differ")
    if state["order"] != data["order"]:
        raise ValueError(f"the state is for another order ({state['order']}) than this loader's ({data['order']})")
    place = Place(whole("epoch", state["epoch"], 0), whole("position", state["position"], 0, data["samples"] - 1))
    return Progress(place, whole("passes_done", state["passes_done"], 0)), seed_bits(state["seed"])
