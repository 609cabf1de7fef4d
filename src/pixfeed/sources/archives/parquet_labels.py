"""Number the labels of a Parquet file, which may be numbers, names, or lists of either."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import printable


def flattened(labels: list[Any]) -> list[Any]:
    """The labels in one list, whether each sample has one or a list of them."""
    return [tag for tags in labels for tag in tags or ()] if labels and isinstance(labels[0], list) else labels


def names_among(labels: list[Any]) -> list[str]:
    """The sorted names, if the labels are text."""
    return sorted({label for label in flattened(labels) if isinstance(label, str)})


def are_tags(labels: list[Any], declared: list[str]) -> bool:
    """Whether each label lists its classes. Lists of numbers that have no names and are all as long are vectors."""
    if not labels or not isinstance(labels[0], list):
        return False
    tags = flattened(labels)
    if declared or all(isinstance(tag, str) for tag in tags):
        return True
    return len(set(map(len, labels))) > 1 and all(isinstance(tag, int) for tag in tags)


def class_numbers(labels: list[Any], declared: list[str], classes: list[str]) -> NDArray[Any]:
    """Labels as numbers among `classes`. They are names, or numbers among the `declared` names, or bare numbers."""
    is_text = bool(labels) and isinstance(labels[0], str)
    if not is_text and declared == classes[: len(declared)]:
        numbers = np.array(labels) if labels else np.zeros(0, np.int64)
        if numbers.dtype == object:
            raise ValueError("some labels are neither numbers nor names")
        return numbers
    number_of: dict[Any, int] = {name: number for number, name in enumerate(classes)}
    if not is_text:
        number_of = {old: number_of[name] for old, name in enumerate(declared) if name in number_of}
        number_of[-1] = -1  # Hugging Face's mark for no label
    try:
        return np.array([number_of[label] for label in labels], np.int64)
    except KeyError as error:
        raise ValueError(printable(f"the label {error.args[0]!r} is not among the given classes")) from None


def multi_hot(labels: list[list[Any]], declared: list[str], classes: list[str], class_count: int) -> NDArray[Any]:
    """A row for each sample, with 1 for each of its classes."""
    numbers = class_numbers(flattened(labels), declared, classes)
    if numbers.ndim != 1 or numbers.dtype.kind not in "iu":
        raise ValueError("the lists of labels hold neither class numbers nor names")
    if len(numbers) and not 0 <= numbers.min() <= numbers.max() < class_count:
        raise ValueError(f"the lists of labels have numbers from {numbers.min()} to {numbers.max()}, for {class_count}")
    rows = np.zeros((len(labels), class_count), np.float32)
    rows[np.arange(len(labels)).repeat([len(tags) for tags in labels]), numbers] = 1
    return rows
