"""A loader's saved state. Its version also covers the shuffle and the random generator."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import excerpt
from pixfeed.errors import BadSample
from pixfeed.loader.order import Leg, Order, Place
from pixfeed.loader.position import Progress
from pixfeed.sources.base import Source
from pixfeed.sources.released_listings import released_digests
from pixfeed.support.arguments import seed_bits, whole

VERSION = 2
_PROBES = 8
_READ_OTHERWISE = (
    "It was saved by pixfeed 0.1, which merged splits, took layouts that it did not know for folders of classes, and "
    'made a sample of each row of boxes or masks. If the files are the same, split="all" or pf.ImageFolder(path) may '
    "give the samples that it had"
)


def _digest(data: Any) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class Identity:
    """What must be the same for a position to mean the same. It does not depend on where the data is kept."""

    is_of_stream = False

    def __init__(self, source: Source, order: Order) -> None:
        self.facts: dict[str, Any] = {
            "samples": len(source),
            "listing": source.digest()[:16],
            "order": order.description,
        }
        self.is_of_data_set = source.image_form is not None  # of another library's
        self._source = source
        self._order = order
        self._probed: tuple[tuple[int, int], list[str]] | None = None

    def had_listing(self, digest: str) -> bool:
        """Whether a state of version 1 has this digest for these samples, by the labels that they had then."""
        return any(released[:16] == digest for released in released_digests(self._source))

    def probes(self, seed: int, pass_number: int) -> list[str]:
        """Digests of the pass's last images: those are still to be read, wherever in the pass a state was saved."""
        if self._probed is None or self._probed[0] != (seed, pass_number):
            order = replace(self._order, seed=seed)
            positions = np.arange(max(order.size - _PROBES, 0), order.size)
            indices = Order.indices(order, pass_number, positions)  # whatever a sampler or groups make of the pass
            self._probed = (seed, pass_number), [_digest(self._excerpt(index))[:8] for index in indices[:, None]]
        return list(self._probed[1])

    def _excerpt(self, index: NDArray[np.int64]) -> bytes:
        if self._source.fetch_step:  # its own code may change them at random
            return b""
        try:
            return excerpt(self._source.locate(index).content(0))
        except (BadSample, OSError):  # it is reported when its turn comes
            return b""


def saved(progress: Progress, seed: int, identity: Identity) -> dict[str, Any]:
    place = progress.place
    return {
        "version": VERSION,
        "seed": seed,
        "epoch": progress.epoch,
        "pass": place.pass_number,
        "position": place.position,
        "passes_done": place.pass_number - progress.first_pass,
        **({} if progress.checksum is None else {"sampled": progress.checksum}),
        **({"legs": [leg._asdict() for leg in progress.legs]} if progress.legs else {}),
        **identity.facts,
        "probes": identity.probes(seed, place.pass_number),
    }


def loaded(state: Mapping[str, Any], identity: Identity, repeat: int | None) -> tuple[Progress, int]:
    """The progress and the seed in a state, if it was saved from this data."""
    if not isinstance(state, Mapping) or "version" not in state:
        raise ValueError("this is not a state from a pixfeed Loader's state_dict()")
    if state["version"] not in range(1, VERSION + 1):
        raise ValueError(
            f"the state has format version {state['version']!r}, and this pixfeed reads up to {VERSION}; upgrade it"
        )
    pass_key = "epoch" if state["version"] == 1 else "pass"  # version 1 counted passes, and called them epochs
    needed = dict.fromkeys(("seed", "epoch", pass_key, "position", "passes_done", "probes", *identity.facts))
    if missing := [key for key in needed if key not in state]:
        raise ValueError(f"the state is damaged: it has no {', '.join(missing)}")

    if not isinstance(state["probes"], list | tuple):
        raise ValueError("the state is damaged: its probes cannot be read")

    if ("stream" in state) != identity.is_of_stream:
        raise ValueError("the state is from other data: only one of the two is a Stream")

    seed = seed_bits(state["seed"])
    pass_number = whole(pass_key, state[pass_key], 0, 2**63 - 1)

    passes_done = whole("passes_done", state["passes_done"], 0, pass_number)
    first_pass = pass_number - (passes_done if repeat is None else min(passes_done, repeat - 1))
    is_released = state["version"] == 1
    epoch = first_pass // (repeat or 1) if is_released else whole("epoch", state["epoch"], 0)

    if difference := _other_data(state, identity):
        restart = f"To start its epoch again on this data, give the loader seed={seed}, and call set_epoch({epoch})"
        history = f"{_READ_OTHERWISE}. " if is_released else ""
        raise ValueError(f"the state is from other data: {difference}. {history}{restart}")
    _check_order(state, identity.facts)
    last_position = 2**62 if "sampled" in state or "stream" in state else state["samples"] - 1  # they give any number
    place = Place(pass_number, whole("position", state["position"], 0, last_position))
    if not _was_fetched(state):
        _check_probes(state, identity.probes(seed, pass_number))

    if is_released:
        return Progress(epoch, first_pass, place, other_epochs=(first_pass, pass_number)), seed
    return Progress(epoch, first_pass, place, checksum=state.get("sampled"), legs=_legs(state)), seed


def _legs(state: Mapping[str, Any]) -> tuple[Leg, ...]:
    try:
        legs = tuple(_checked(Leg(**leg)) for leg in state.get("legs", ()))
    except (TypeError, ValueError):
        raise ValueError("the state is damaged: its legs cannot be read") from None
    if legs and legs[-1].end != state["position"]:
        raise ValueError("the state is damaged: its legs do not end at its position")
    return legs


def _checked(leg: Leg) -> Leg:
    return leg._replace(
        groups=str(leg.groups),
        batch_size=whole("batch_size", leg.batch_size),
        world_size=whole("world_size", leg.world_size),
        end=whole("end", leg.end, 0, 2**62),
    )


def _other_data(state: Mapping[str, Any], identity: Identity) -> str | None:
    """How the state's samples differ from these, if they do."""
    facts = identity.facts
    if state["samples"] != facts["samples"]:
        return f"it had {state['samples']} samples, and this has {facts['samples']}"
    if state["listing"] == facts["listing"] or (state["version"] == 1 and identity.had_listing(state["listing"])):
        return None
    if _was_fetched(state) and identity.is_of_data_set:  # whose lists are read directly by now
        return None
    return "the names or labels of its samples differ, or their order does"


def _was_fetched(state: Mapping[str, Any]) -> bool:
    """Whether a data set's own code gave the state's samples, so that nothing but their number was known."""
    return bool(state["listing"] == _digest(b"") and set(state["probes"]) == {_digest(b"")[:8]})


def _check_order(state: Mapping[str, Any], facts: Mapping[str, Any]) -> None:
    if state["order"] != facts["order"]:
        raise ValueError(f"the state is for another order ({state['order']}) than this loader's ({facts['order']})")


def _check_probes(state: Mapping[str, Any], probes: list[str]) -> None:
    left = state["samples"] - state["position"]
    differ = [old != new for old, new in zip(state["probes"], probes, strict=False)][-left:]
    if sum(differ) > max(len(differ) // 2, 1):  # mending a bad file must not cost a run its state
        raise ValueError("the state is from other data: its images differ")
