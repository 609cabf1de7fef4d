"""The arithmetic of conversions that have a gain and a bias for each channel."""

import functools
from collections.abc import Sequence
from dataclasses import replace

from pixfeed.plan.primitives import Convert


@functools.lru_cache(64)
def compose(first: Convert, then: Convert) -> Convert:
    """The one conversion that does what two do in turn, apart from any clipping between them."""
    gain = tuple(before * gain for before, gain in zip(first.gain, then.gain, strict=True))
    bias = tuple(before * gain + bias for before, gain, bias in zip(first.bias, then.gain, then.bias, strict=True))
    return Convert(then.dtype, gain, bias, then.white)


def rearrange(convert: Convert, channels: Sequence[int]) -> Convert:
    """The same conversion for an image that is made of these channels of the old one."""
    gain = tuple(convert.gain[channel] for channel in channels)
    bias = tuple(convert.bias[channel] for channel in channels)
    return replace(convert, gain=gain, bias=bias)


def keeps_values(convert: Convert) -> bool:
    """Whether it changes at most the type."""
    return set(convert.gain) == {1} and not any(convert.bias)
