"""Labels as class numbers, and the numbers of classes across sources."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.support.columns import Column, Ragged

# For each of a source's class numbers, the one that it has among other classes; None where they are the same.
Renumbering: TypeAlias = NDArray[np.int64] | None

_CLASS_FIELDS = ("label", "box_labels")


def label_column(labels: Any, classes: Iterable[str] | None = None) -> tuple[dict[str, Column], list[str]]:
    """The label field, if there are labels, and the classes. Text labels are numbered by `classes`, or sorted."""
    if labels is None:
        return {}, []
    values = np.asarray(labels if hasattr(labels, "__len__") else list(labels))
    if values.ndim == 1 and values.dtype.kind in "UO" and all(isinstance(label, str) for label in labels):
        found, numbers = np.unique(values, return_inverse=True)
        names = found.tolist() if classes is None else list(classes)
        number_of = {name: number for number, name in enumerate(names)}
        for name in found.tolist():
            if name not in number_of:
                raise ValueError(f"the label {name!r} is not among the given classes")
        return {"label": np.array([number_of[name] for name in found.tolist()])[numbers]}, names
    if values.ndim == 0 or values.dtype.kind not in "biuf":
        raise TypeError("labels must be a sequence of numbers, or of class names")
    return {"label": values}, list(classes or ())


def united_classes(lists: Sequence[list[str]]) -> list[str]:
    """The first list's classes, and then each later one's new ones."""
    if all(classes == lists[0] for classes in lists):
        return lists[0]
    return list(dict.fromkeys(name for classes in lists for name in classes))


def renumbering(classes: list[str], united: list[str]) -> Renumbering:
    """Where each of a source's classes stands among the `united` ones."""
    if classes == united[: len(classes)]:
        return None
    number_of = {name: number for number, name in enumerate(united)}
    return np.array([number_of[name] for name in classes])


def chained(first: Renumbering, then: Renumbering) -> Renumbering:
    """One renumbering that does what two do in turn."""
    if first is None:
        return then
    return first if then is None else then[first]


def renumbered(name: str, values: Any, numbers: Renumbering) -> Any:
    """A column, or one sample's value, with its class numbers changed if it is a field that holds those."""
    if numbers is None or name not in _CLASS_FIELDS:
        return values
    if isinstance(values, Ragged):
        return Ragged(numbers[values.values], values.starts)
    if isinstance(values, list):
        return [numbers[np.asarray(value, np.int64)] for value in values]
    return numbers[values]
