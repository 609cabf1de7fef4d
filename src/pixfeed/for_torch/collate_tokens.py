"""Give a collate function tokens in place of the images. One that only stacks them need never be sent their pixels."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from pixfeed.sources.datasets.stand_ins import Token, Touched
from pixfeed.sources.datasets.tracing import Slot, with_leaves


class Outline(NamedTuple):
    """All that is told of one view's images."""

    shapes: list[tuple[int, ...]]
    dtype: torch.dtype


@dataclass(frozen=True)
class Rows:
    """Where in a batch one of a view's images belongs, or a stack of several."""

    view: int
    rows: int | tuple[int, ...]


class _Images(Token):
    """Passes for a tensor, and allows only what would leave a new, dense one as it is."""

    is_nested = False
    layout = torch.strided

    def __init__(self, place: Rows, shape: tuple[int, ...], dtype: torch.dtype, made: list[Any]) -> None:
        self.place = place
        self.shape = torch.Size(shape)
        self.dtype = dtype
        self.made = made
        made.append(weakref.ref(self))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return torch.Tensor  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return int(self.shape[0])

    def size(self, axis: int | None = None) -> Any:
        return self.shape if axis is None else self.shape[axis]

    def contiguous(self) -> "_Images":
        return self

    def float(self) -> "_Images":
        return self if self.dtype == torch.float32 else self._refuse()

    def to(self, *arguments: Any, **keywords: Any) -> "_Images":
        return self if not arguments and keywords == {"memory_format": torch.contiguous_format} else self._refuse()

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        if function is not torch.stack:
            raise Touched
        return _stacked(*arguments, **keywords or {})


def _stacked(tensors: Any, dim: int = 0, out: Any = None) -> _Images:
    if dim or out is not None or any(type(one) is not _Images or type(one.place.rows) is tuple for one in tensors):
        raise Touched
    first = tensors[0]
    if any((one.place.view, one.shape) != (first.place.view, first.shape) for one in tensors):
        raise Touched
    place = Rows(first.place.view, tuple(one.place.rows for one in tensors))
    return _Images(place, (len(tensors), *first.shape), first.dtype, first.made)


def collated_with_tokens(collate: Callable[[Any], Any], items: list[Any], outlines: list[Outline]) -> tuple[Any] | None:
    """Collate items that have Slots, into a batch that has Rows. Returns None if the function needs the pixels."""
    made: list[weakref.ref[_Images]] = []

    def item_with_tokens(row: int) -> Any:
        def token_for(value: Any) -> Any:
            if type(value) is not Slot:
                return value
            outline = outlines[value.view]
            return _Images(Rows(value.view, row), outline.shapes[row], outline.dtype, made)

        return with_leaves(items[row], token_for)

    try:
        batch = collate([item_with_tokens(row) for row in range(len(items))])
        batch = with_leaves(batch, lambda value: value.place if type(value) is _Images else value)
    except (Touched, Exception):
        return None
    return None if any(token() is not None for token in made) else (batch,)
