"""Look at one image's own type and values, which a loader's first crop does not show."""

import io
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders import pillow
from pixfeed.decoders.decoding import RGB, Decoding
from pixfeed.decoders.in_python import candidates_for, decode_window, first_to_accept
from pixfeed.decoders.pillow_decoder import PILLOW
from pixfeed.decoders.protocol import Header, PythonDecoder, Slices

_WINDOW_VALUES = 1 << 24  # a large scene is read in squares of about so many
_LITTLE_OF_THE_RANGE = 65535 // 8


@dataclass
class Pixels:
    """What an image holds."""

    encoding: str  # such as "JPEG RGB" or "TIFF 13 x uint16"
    lowest: float = np.inf  # of a deep image's finite values
    highest: float = -np.inf
    doubt: str | None = None

    def add(self, values: NDArray[Any]) -> None:
        """Take a part of the image into the range."""
        if values.dtype != np.uint8:
            finite = values[np.isfinite(values)]
            if finite.size:
                self.lowest = min(self.lowest, finite.min().item())
                self.highest = max(self.highest, finite.max().item())

    def judge_range(self, dtype: str) -> None:
        if dtype == "uint16" and self.highest - self.lowest < _LITTLE_OF_THE_RANGE:
            found = f"its values go from {self.lowest:,} to {self.highest:,}, which is little of 0 to 65,535"
            self.doubt = self.doubt or f"{found}; normalise with the data's own statistics"


def pixels_in_array(image: NDArray[Any]) -> Pixels:
    """Describe (H, W, C) pixels."""
    dtype = image.dtype.type.__name__  # far quicker than the dtype's own name
    pixels = Pixels(f"{image.shape[2]} x {dtype}")
    pixels.add(image)
    pixels.judge_range(dtype)
    return pixels


def pixels_in_file(content: bytes, header: Header, decoding: Decoding) -> Pixels:
    """Describe the file that has this header. It raises what the decoders raise, since it reads every tile."""
    file = io.BytesIO(content)
    own_decoding = replace(decoding, pixel_type=None)
    decoder = PILLOW
    if candidates_for(content) != [PILLOW]:  # Pillow takes longer to read a header than a kernel does to check a file
        decoder, header = first_to_accept(file, own_decoding)
    pixels = Pixels(_encoding(content, decoder, header))
    own_type = (header.channels, header.dtype)
    if decoding.pixel_type not in (None, own_type):
        template = "it has {} channels of {}, and is converted to its source's {} of {}"
        pixels.doubt = template.format(*own_type, *decoding.pixel_type)

    if decoder.reads_windows or header.dtype != "uint8":
        for window in _squares(header) if decoder.reads_windows else [header.whole]:
            pixels.add(decode_window(file, decoder, header, window, own_decoding))
        pixels.judge_range(header.dtype)
    return pixels


def _encoding(content: bytes, decoder: PythonDecoder, header: Header) -> str:
    """A file's format and type, in Pillow's words for an ordinary picture."""
    if decoder is PILLOW or (header.channels, header.dtype) == RGB:
        with suppress(ValueError):
            words = pillow.format_and_mode(content)
            return words if header.dtype == "uint8" else f"{words} {header.dtype}"
    return f"{decoder.name.upper()} {header.channels} x {header.dtype}"


def _squares(header: Header) -> Iterator[Slices]:
    """Windows that cover an image, and each fit in memory."""
    side = math.isqrt(_WINDOW_VALUES // header.channels)
    for top, left in product(range(0, header.height, side), range(0, header.width, side)):
        yield slice(top, min(top + side, header.height)), slice(left, min(left + side, header.width))
