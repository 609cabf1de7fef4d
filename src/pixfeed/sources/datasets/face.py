"""A wrapper that passes for the data set in it."""

import copy
from typing import Any


class Face:
    """Stands for a data set in every way that Python allows. A subclass adds to it."""

    __slots__ = ("__weakref__", "_pixfeed_dataset")
    _pixfeed_dataset: Any

    def __init__(self, dataset: Any) -> None:
        object.__setattr__(self, "_pixfeed_dataset", dataset)

    def __getitem__(self, key: Any) -> Any:
        return self._pixfeed_dataset[key]

    def __len__(self) -> int:
        return len(self._pixfeed_dataset)

    def __iter__(self) -> Any:
        return iter(self._pixfeed_dataset)

    def __add__(self, other: Any) -> Any:
        return self._pixfeed_dataset + other

    def __getattr__(self, name: str) -> Any:
        return getattr(self._pixfeed_dataset, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._pixfeed_dataset, name, value)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._pixfeed_dataset)

    def __eq__(self, other: object) -> bool:
        return bool(self._pixfeed_dataset == unwrapped(other))

    def __hash__(self) -> int:
        return hash(self._pixfeed_dataset)

    def __repr__(self) -> str:
        return repr(self._pixfeed_dataset)

    def __copy__(self) -> Any:
        """A copy is made to be changed, so it must not stand for the same data set."""
        return copy.copy(self._pixfeed_dataset)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return copy.deepcopy(self._pixfeed_dataset, memo)


def unwrapped(dataset: Any) -> Any:
    """Return the data set that a Face stands for, or any other as it is."""
    return dataset._pixfeed_dataset if issubclass(type(dataset), Face) else dataset
