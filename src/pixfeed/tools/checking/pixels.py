"""Look at one image's own type and values, which a loader's first crop does not show."""

import io
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders import pillow
from pixfeed.decoders.decoding import Decoding
from pixfeed.decoders.in_python import decode_window, first_to_accept
from pixfeed.decoders.pillow_decoder import PILLOW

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


def pixels_in(content: bytes | NDArray[Any], decoding: Decoding) -> Pixels:
    """Of a file's bytes or an array. It raises what the decoders raise, since it reads every tile of a scene."""
    if not isinstance(content, bytes):
        pixels = Pixels(f"{content.shape[2]} x {content.dtype}")
        pixels.add(content)
        pixels.judge_range(content.dtype.name)
        return pixels

    file = io.BytesIO(content)
    own_decoding = replace(decoding, pixel_type=None)
    decoder, header = first_to_accept(file, own_decoding)
    own_type = (header.channels, header.dtype)
    pixels = Pixels("{} {} x {}".format(decoder.name.upper(), *own_type))
    if decoder is PILLOW or own_type == (3, "uint8"):
        with suppress(ValueError):
            pixels.encoding = pillow.format_and_mode(content) + ("" if header.dtype == "uint8" else f" {header.dtype}")
    if decoding.pixel_type not in (None, own_type):
        pixels.doubt = "it has {} channels of {}, and is converted to its source's {} of {}".format(
            *own_type, *decoding.pixel_type
        )

    reads_windows = decoder.reads_windows
    if reads_windows or header.dtype != "uint8":
        side = int((_WINDOW_VALUES / header.channels) ** 0.5) if reads_windows else max(header.height, header.width)
        for top, left in product(range(0, header.height, side), range(0, header.width, side)):
            window = (slice(top, min(top + side, header.height)), slice(left, min(left + side, header.width)))
            pixels.add(decode_window(file, decoder, header, window, own_decoding))
        pixels.judge_range(header.dtype)
    return pixels
