"""Decide once for a source which type of pixels its files give, from the headers of a few of them."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.decoding import Decoding, PixelType
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.locations import InFiles, InMemory, InParts, Stored
from pixfeed.decoders.modes import check_array_fits, widest
from pixfeed.errors import BadSample

_LOOKED_AT = 15


class HasImages(Protocol):
    """All that is asked of a source here."""

    @property
    def decoding(self) -> Decoding: ...

    @property
    def in_memory(self) -> bool: ...

    @property
    def fetch_step(self) -> Any: ...

    def __len__(self) -> int: ...

    def locate(self, indices: NDArray[np.int64]) -> Stored: ...


_decisions: WeakKeyDictionary[HasImages, dict[Decoding, Decoding]] = WeakKeyDictionary()


def decided(source: HasImages, decoding: Decoding) -> Decoding:
    """The decoding for all of a source's files. A subset has that of its whole, so that training and validation agree.

    Where users' code gives the samples nothing is decided, since looking would call it many times.
    """
    if source.in_memory and decoding.is_eight_bit and decoding.mode != source.decoding.mode:
        with suppress(BadSample):
            first = Inputs(source.locate(np.zeros(1, np.int64)), decoding).images
            check_array_fits((first.channels, first.dtype), decoding.mode)
    if source.fetch_step or source.in_memory or decoding.is_eight_bit or decoding.pixel_type:
        return decoding
    whole = source
    while hasattr(whole, "indices") and hasattr(whole, "source"):  # subsets and tiles, in any order
        whole = whole.source
    known = _decisions.setdefault(whole, {})
    if decoding not in known:
        pixel_types = survey(whole, decoding)
        if not pixel_types:  # their errors are reported when their turn comes
            return decoding
        known[decoding] = replace(decoding, pixel_type=common_type(pixel_types, decoding.mode))
    return known[decoding]


def survey(source: HasImages, decoding: Decoding) -> list[PixelType]:
    """The types of some files from all over a source; or of its first, if getting at one means reading much else."""
    count = min(len(source), _LOOKED_AT)
    indices = np.arange(count)
    with suppress(BadSample):
        if _is_cheap_to_reach(source.locate(indices[:1])):
            indices = np.linspace(0, len(source) - 1, count).astype(np.int64)
    with suppress(BadSample):
        return Inputs.own_types(source.locate(indices), decoding)
    pixel_types = []
    for row in range(count):
        with suppress(BadSample):
            pixel_types += Inputs.own_types(source.locate(indices[row : row + 1]), decoding)
    return pixel_types


def _is_cheap_to_reach(stored: Stored) -> bool:
    if isinstance(stored, InParts):
        return all(_is_cheap_to_reach(part) for _, part in stored.parts)
    return isinstance(stored, InFiles | InMemory)


def common_type(pixel_types: list[PixelType], mode: str | None) -> PixelType:
    """The most frequent type, or the first of those. It is widened where that keeps everyone's values as they are."""
    (channels, dtype), _ = Counter(pixel_types).most_common(1)[0]
    if channels == 1 and any(other == 3 for other, _ in pixel_types):
        channels = 3
    if dtype != "uint8" or mode == "unchanged":
        dtype = widest([other for bands, other in pixel_types if bands in (1, channels)])
    return channels, dtype
