"""Stand-ins for an image, which record what a function does to them. Whatever they cannot record raises an error."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NoReturn, Self

from pixfeed.translation.function_steps import TARGET_MODES, Arithmetic


class NoSuchChannel(Exception):
    """A real tensor with so few channels would have raised an error too."""


class Record:
    """What has been done to one image."""

    def __init__(self, channels: int = 0) -> None:
        self.latest: Unknown | None = None  # the stand-in for the result so far
        self.modes: list[str] = []  # that a PIL image has been converted to
        self.arithmetic: list[Arithmetic] = []
        self.channels = tuple(range(channels))  # the first tensor's channel in each of the latest's
        self.depends_on_channels = False


class Unknown:
    """A value that a function may pass on, but may not look at."""

    def _refuse(self, *_: Any) -> NoReturn:
        raise TypeError("it depends on the image")

    __eq__ = __ne__ = __bool__ = __repr__ = __iter__ = _refuse


class _StandIn(Unknown):
    """Only the latest result may be used, so the record is one chain, and no alias shows a change in place."""

    def __init__(self, record: Record) -> None:
        record.latest = self
        self._whole_record = record

    @property
    def _record(self) -> Record:
        if self._whole_record.latest is not self:
            raise TypeError("it uses an image twice")
        return self._whole_record


class PilStandIn(_StandIn):
    """A PIL image of some mode."""

    def __init__(self, record: Record, mode: str) -> None:
        super().__init__(record)
        self.mode = mode

    def convert(self, mode: str) -> PilStandIn:
        if mode != self.mode:
            if mode not in TARGET_MODES:
                raise TypeError(f"it converts to the mode {mode!r}")
            self._record.modes.append(mode)
        return PilStandIn(self._record, mode)

    def copy(self) -> PilStandIn:
        return PilStandIn(self._record, self.mode)


def _operator(formula: Callable[[Any], Arithmetic], in_place: bool = False) -> Callable[..., Any]:
    """Make a method of a tensor and a number, from a function that gives the step for that number."""

    def method(tensor: TensorStandIn, number: Any) -> TensorStandIn:
        if type(number) not in (int, float) or not math.isfinite(number):
            raise TypeError("its arithmetic is not with a plain number")
        tensor._record.arithmetic.append(formula(number))
        return tensor if in_place else tensor.clone()

    return method


def _cast(dtype: str) -> Callable[..., Any]:
    def method(tensor: TensorStandIn) -> TensorStandIn:
        tensor._record.arithmetic.append(Arithmetic(dtype=dtype))
        return tensor.clone()

    return method


class TensorStandIn(_StandIn):
    """A (C, H, W) tensor of any type."""

    ndim = 3

    __add__ = __radd__ = add = _operator(lambda number: Arithmetic(bias=number))
    __sub__ = sub = _operator(lambda number: Arithmetic(bias=-number))
    __rsub__ = _operator(lambda number: Arithmetic(gain=-1, bias=number))
    __mul__ = __rmul__ = mul = _operator(lambda number: Arithmetic(gain=number))
    __truediv__ = div = _operator(lambda number: Arithmetic(gain=1 / number))
    __iadd__ = add_ = _operator(lambda number: Arithmetic(bias=number), in_place=True)
    __isub__ = sub_ = _operator(lambda number: Arithmetic(bias=-number), in_place=True)
    __imul__ = mul_ = _operator(lambda number: Arithmetic(gain=number), in_place=True)
    __itruediv__ = div_ = _operator(lambda number: Arithmetic(gain=1 / number), in_place=True)
    float = _cast("float32")
    half = _cast("float16")
    bfloat16 = _cast("bfloat16")

    def __neg__(self) -> Any:
        return self * -1

    def clone(self) -> Self:
        return type(self)(self._record)

    contiguous = clone

    @property
    def _channels(self) -> tuple[int, ...]:
        self._record.depends_on_channels = True
        return self._record.channels

    @property
    def shape(self) -> tuple[Any, ...]:
        return len(self._channels), Unknown(), Unknown()

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def dim(self) -> int:
        return self.ndim

    def repeat(self, *counts: Any) -> Self:
        copies, *others = counts[0] if len(counts) == 1 else counts
        if others != [1, 1]:
            raise TypeError("it repeats more than the channels")
        return self._with_channels(self._channels * copies)

    def expand(self, *sizes: Any) -> Self:
        count, *others = sizes[0] if len(sizes) == 1 else sizes
        if others != [-1, -1]:
            raise TypeError("it expands more than the channels")
        if count in (-1, len(self._channels)):
            return self.clone()
        if len(self._channels) > 1:
            raise NoSuchChannel
        return self._with_channels(self._channels * count)

    def __getitem__(self, index: Any) -> Self:
        wanted, *others = index if isinstance(index, tuple) else (index,)
        if others not in ([], [...], [slice(None)], [slice(None)] * 2):
            raise TypeError("it indexes more than the channels")
        if isinstance(wanted, slice):
            return self._with_channels(self._channels[wanted])
        if not isinstance(wanted, list) or any(type(number) is not int for number in wanted):
            raise TypeError("its index is not a slice or a list of channels")
        try:
            return self._with_channels(tuple(self._channels[number] for number in wanted))
        except IndexError:
            raise NoSuchChannel from None

    def _with_channels(self, channels: tuple[int, ...]) -> Self:
        self._record.channels = channels
        return self.clone()
