"""One file to pixels."""

import functools
import os
from typing import Any

from numpy.typing import NDArray

from pixfeed.decoders.decoding import DEFAULT, WHITE, Background, Decoding
from pixfeed.decoders.given_images import Encoded
from pixfeed.pipeline.pipeline import Pipeline
from pixfeed.support.arguments import flag


def decode(
    path_or_bytes: Encoded,
    *,
    exif: bool = True,
    mode: str | None = None,
    background: Background = WHITE,
    truncated: str = "error",
) -> NDArray[Any]:
    """An image file as (H, W, C) pixels, turned upright. Its format is read from its content, not its name.

    Args:
        path_or_bytes: The file's path or URL, or its content.
        exif: Whether its orientation tag turns it.
        mode: "RGB", "L" or "RGBA" in 8 bits, or "unchanged" for the file's own bands and type. By default it has its
            full depth and all its bands, and grey is repeated three times.
        background: The colour that transparent pixels are laid on, or None to drop alpha.
        truncated: Whether a file that ends early is an "error", or is to "keep" what there is.

    >>> from PIL import Image
    >>> Image.new("L", (3, 2), 7).save("grey.png")
    >>> pf.decode("grey.png").shape
    (2, 3, 3)
    """
    if not isinstance(path_or_bytes, str | os.PathLike | bytes | bytearray | memoryview):
        raise TypeError(f"decode takes a path or bytes, not a {type(path_or_bytes).__name__}")
    decoding = DEFAULT.with_options(None if flag("exif", exif) else False, mode, background, truncated)
    return _decoder(decoding)(path_or_bytes, seed=0)


@functools.lru_cache(16)
def _decoder(decoding: Decoding) -> Pipeline:
    return Pipeline(
        seed=0, exif=decoding.exif, mode=decoding.mode, background=decoding.background, truncated=decoding.truncated
    )
