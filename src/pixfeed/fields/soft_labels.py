"""Labels as probabilities, which can be mixed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import BadSample


def soft_labels(column: Any, class_count: int, samples: Sequence[int], smoothing: float = 0) -> NDArray[Any]:
    """Class numbers as rows of probabilities. Labels that are real numbers, or rows already, stay what they are.

    The share `smoothing` of each class number's probability is spread evenly over all the classes.
    """
    labels = np.asarray(column)
    if labels.dtype.kind == "f":
        return labels
    if labels.ndim > 1:
        return labels.astype(np.float32)
    is_unknown = (labels < 0) | (labels >= class_count)
    if is_unknown.any():
        row = int(is_unknown.argmax())
        sample = samples[row * len(samples) // len(labels)]  # each may have several crops by now
        raise BadSample(sample, f"its label is {labels[row]}, but mixing has {class_count} classes")
    probabilities = np.full((len(labels), class_count), smoothing / class_count, np.float32)
    probabilities[np.arange(len(labels)), labels.astype(np.int64)] += 1 - smoothing
    return probabilities
