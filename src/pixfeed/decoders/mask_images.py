"""Open a mask's file as a Pillow image, which numberings take, even where Pillow itself would lose some of it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.decoders.decoding import AS_MASK
from pixfeed.decoders.in_python import decode_whole, first_to_accept
from pixfeed.decoders.modes import BYTES_TO_WORDS
from pixfeed.decoders.pillow import opened
from pixfeed.decoders.tiff.decoder import TIFF
from pixfeed.decoders.tiff.layout import layout_of

_PNG_SIGNATURE = b"\x89PNG"
_PNG_TYPE = slice(24, 26)  # its bits for each value, and its colour type
_DEEP_PNG_TYPES = (b"\x10\x02", b"\x10\x04", b"\x10\x06")  # 16 bits of RGB, grey and alpha, or RGBA
_FEW_PIXELS = 1 << 13  # Pillow decodes fewer in less time than a native call takes to set up
_PILLOWS_TYPES = ("bool", "uint8", "uint16", "int16", "uint32", "int32", "float32")  # of a TIFF with one band
_WHITE = 65535


def opened_mask(file: BinaryIO, dtype: str | None = None) -> AbstractContextManager[Image.Image]:
    """`dtype` is that of its source's masks, if that is known. It raises whatever the decoders raise."""
    start = file.read(_PNG_TYPE.stop)
    file.seek(0)
    values = None
    if start.startswith(np.lib.format.MAGIC_PREFIX):
        values = np.load(file, allow_pickle=False)
    elif start.startswith(_PNG_SIGNATURE) and start[_PNG_TYPE] in _DEEP_PNG_TYPES:
        values = _deep_picture(decode_whole(file, AS_MASK), dtype)
    elif start.startswith(_PNG_SIGNATURE) and dtype:
        return _opened_natively(file)
    elif start.startswith(TIFF.signatures):
        values = _unusual_tiff(file, dtype)
    file.seek(0)
    return opened(file) if values is None else nullcontext(_as_image(values))


@contextmanager
def _opened_natively(file: BinaryIO) -> Iterator[Image.Image]:
    """Several times as fast as Pillow, but it loads Numba, so a source that is only finding its type does without."""
    from pixfeed.decoders.native_masks import loaded_natively

    with opened(file) as image:
        is_worth_it = image.mode in ("L", "P") and image.width * image.height >= _FEW_PIXELS
        yield loaded_natively(image, file) if is_worth_it else image


def _as_image(values: NDArray[Any]) -> Image.Image:
    if values.dtype == np.int8 or (values.dtype.kind in "iu" and values.itemsize == 8):  # Pillow has no mode for them
        if (values != values.astype(np.int32)).any():
            raise ValueError("its values do not fit int32")
        values = values.astype(np.int32)
    return Image.fromarray(values)


def _deep_picture(values: NDArray[np.uint16], dtype: str | None) -> NDArray[Any] | None:
    """The values of a picture with several bands of 16 bits; or None if its high bytes, which Pillow keeps, will do."""
    if dtype != "uint16" and not (values % BYTES_TO_WORDS).any():  # 8 bits that a program has widened
        return None
    if values.shape[2] != 3:
        if values[..., -1].min() < _WHITE:  # it is drawn in alpha, or cut out by it
            return None
        values = values[..., :-1]
    if (values == values[..., :1]).all():
        return values[..., 0]
    return values.astype(np.uint8) if values.max() < BYTES_TO_WORDS - 1 else None


def _unusual_tiff(file: BinaryIO, dtype: str | None) -> NDArray[Any] | None:
    """The values of a TIFF whose bands, pages or type Pillow would not keep. Otherwise None."""
    if not TIFF.is_installed:
        first_to_accept(file, AS_MASK)  # which refuses those
        return None
    layout = layout_of(file)
    bands = layout.bands(len(layout.pages))
    marks_alpha = any(layout.pages[0].extrasamples)
    is_picture = len(layout.pages) == 1 and bands.count <= 4 and (bands.starts_with_rgb or marks_alpha)
    is_usual = bands.dtype.name in _PILLOWS_TYPES if bands.count == 1 else is_picture and bands.dtype == np.uint8
    if is_usual or layout.is_for_pillow:
        return None
    file.seek(0)
    values = decode_whole(file, AS_MASK)
    if is_picture and values.dtype == np.uint16:
        return _deep_picture(values, dtype)
    if (values != values[..., :1]).any() and bands.count > 1:
        cause = f"it has {bands.count} bands or pages, and a mask has one class number for each pixel"
        raise ValueError(f'{cause}. To keep them all, give pf.Paired that field\'s kind as "depth" in field_kinds')
    return values[..., 0].astype(np.int64) if bands.dtype.kind in "iu" and values.dtype.kind == "f" else values[..., 0]
