"""Compare a few items that a short cut has made with the data set's own."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pixfeed.sources.datasets.tracing import Slot
from pixfeed.support.global_generators import global_states
from pixfeed.support.tensors import as_array, is_tensor

_MEAN_TOLERANCE = 1.5 / 255  # of an image's range of values


class OwnItems(NamedTuple):
    """Some of a data set's items."""

    items: list[Any]
    are_fixed: bool  # whether nothing about them is random


def own_items(dataset: Any, indices: list[int]) -> OwnItems:
    """Fetch some items as torch would."""

    def fetch() -> list[Any]:
        if hasattr(dataset, "__getitems__"):
            return list(dataset.__getitems__(indices))
        return [dataset[index] for index in indices]

    before = global_states()
    items = fetch()
    has_drawn = before != global_states()
    return OwnItems(items, not has_drawn and not _difference(items, fetch(), True))


def difference(own: OwnItems, items: list[Any]) -> str:
    """Return how items differ from the data set's own, or "". Of random ones, only the structure can be compared."""
    found = _difference(own.items, items, own.are_fixed)
    return found and f"a trial gave other items than its own code: {found}"


def _difference(theirs: Any, ours: Any, compares_values: bool) -> str:
    if type(ours) is Slot:  # which stands for anything
        return ""
    if _kind(theirs) != _kind(ours):
        return f"a {type(ours).__name__} for a {type(theirs).__name__}"
    if isinstance(theirs, Mapping):
        if list(theirs) != list(ours):
            return f"the keys {list(ours)} for {list(theirs)}"
        return _difference(list(theirs.values()), list(ours.values()), compares_values)
    if isinstance(theirs, list | tuple):
        if len(theirs) != len(ours):
            return f"{len(ours)} parts for {len(theirs)}" if compares_values else ""
        differences = (_difference(one, other, compares_values) for one, other in zip(theirs, ours, strict=True))
        return next(filter(None, differences), "")
    if isinstance(theirs, np.ndarray | Image.Image) or is_tensor(theirs):
        return _array_difference(theirs, ours, compares_values)
    is_plain = isinstance(theirs, int | str | bytes | np.integer)
    return f"{ours!r:.40} for {theirs!r:.40}" if compares_values and is_plain and theirs != ours else ""


def _kind(value: Any) -> type:
    """Whole numbers are collated alike, and a watched image is of a class of its own."""
    if isinstance(value, Image.Image):
        return Image.Image
    return int if isinstance(value, np.int64) else type(value)


def _array_difference(their_value: Any, our_value: Any, compares_values: bool) -> str:
    theirs = as_array(their_value)
    ours = as_array(our_value)
    is_same_type = getattr(their_value, "dtype", theirs.dtype) == getattr(our_value, "dtype", ours.dtype)
    if not is_same_type or theirs.ndim != ours.ndim or (compares_values and theirs.shape != ours.shape):
        return f"{ours.shape} values of {ours.dtype} for {theirs.shape} of {theirs.dtype}"
    if not compares_values or not theirs.size or theirs.dtype.kind not in "biuf":
        return ""
    reference = np.nan_to_num(theirs.astype(np.float64))
    error = np.abs(np.nan_to_num(ours.astype(np.float64)) - reference).mean()
    scale = 255 if theirs.dtype == np.uint8 else max(np.ptp(reference), np.abs(reference).max())
    return f"values that are {error:.3g} apart on average" if error > _MEAN_TOLERANCE * scale else ""
