"""What a source is."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import RowError, SampleError
from pixfeed.stored import Stored

Column: TypeAlias = NDArray[Any] | list[Any]


class Source(ABC):
    """Samples with random access. `source[i]` is a dict of decoded fields.

    `classes` names the labels, and is empty where they have no names.
    """

    in_memory = False  # whether the images are decoded already
    samples_per_job = 256  # how many are worth locating at once

    def __init__(self, count: int, columns: Mapping[str, Column], classes: Iterable[str] = ()) -> None:
        for name, column in columns.items():
            if len(column) != count:
                raise ValueError(f"there are {count} images, but {name} has {len(column)} values")
        self._count, self._columns = count, dict(columns)
        self.classes = list(classes)

    @abstractmethod
    def locate(self, indices: NDArray[np.int64]) -> Stored:
        """Where these samples' images are."""

    @abstractmethod
    def name(self, index: int) -> str:
        """A sample's file or record, for messages."""

    @property
    def field_names(self) -> tuple[str, ...]:
        """The fields besides the image and the index."""
        return tuple(self._columns)

    def field(self, name: str, indices: NDArray[np.int64]) -> Column:
        column = self._columns[name]
        return column[indices] if isinstance(column, np.ndarray) else [column[i] for i in indices.tolist()]

    def listing(self) -> bytes:
        """Bytes that differ between data sets with other names or labels, wherever they are kept."""
        labels = self._columns.get("label")
        return b"" if labels is None else np.asarray(labels, "<f8").tobytes()

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> dict[str, Any]:
        from pixfeed.pipeline import transform  # not at the top: it loads Numba

        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"index {index} is outside the source's {len(self)} samples")
        index = operator.index(index) % len(self)
        indices = np.array([index])
        try:
            sample = {"image": transform(self.locate(indices))}
        except RowError as error:
            raise SampleError(self.name(index), index, str(error)) from error.__cause__
        values = {name: self.field(name, indices)[0] for name in self.field_names}
        return sample | {name: v.item() if isinstance(v, np.generic) else v for name, v in values.items()}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,} samples, {len(self.classes):,} classes)"


def label_column(labels: Any) -> tuple[dict[str, Column], list[str]]:
    """The label field, if there are labels, and the classes. Text labels are numbered in sorted order."""
    if labels is None:
        return {}, []
    values = np.asarray(labels if hasattr(labels, "__len__") else list(labels))
    if values.ndim == 1 and values.dtype.kind in "UO" and all(isinstance(label, str) for label in labels):
        classes, numbers = np.unique(values, return_inverse=True)
        return {"label": numbers}, classes.tolist()
    if values.ndim == 0 or values.dtype.kind not in "biuf":
        raise TypeError("labels must be a sequence of numbers, or of class names")
    return {"label": values}, []
