"""Decide once for a source which type of pixels its files give."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.decoding import Decoding
from pixfeed.decoders.locations import Stored


class HasImages(Protocol):
    """All that is asked of a source here."""

    @property
    def in_memory(self) -> bool: ...

    @property
    def fetch_step(self) -> Any: ...

    def __len__(self) -> int: ...

    def locate(self, indices: NDArray[np.int64]) -> Stored: ...


def decided(source: HasImages, decoding: Decoding) -> Decoding:
    """The decoding for all of a source's files."""
    return decoding
