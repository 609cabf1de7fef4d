"""Decode a whole grey or palette PNG natively, for the numberings, which take a Pillow image."""

import ctypes
from typing import BinaryIO

from PIL import Image

from pixfeed.decoders.decoding import AS_MASK
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.locations import InBytes
from pixfeed.decoders.reader import thread_reader


def loaded_natively(image: Image.Image, file: BinaryIO) -> Image.Image:
    """A PNG of mode L or P that has just been opened from this file, with its pixels. Raises ValueError for damage.

    If only Pillow can decode it, it is returned as it is.
    """
    file.seek(0)
    inputs = Inputs(InBytes([file.read()]), AS_MASK)
    if not inputs.decode_natively(0):
        return image
    picture = inputs.table["picture"][0]
    pitch = int(picture["row_pitch"])
    rows = (ctypes.c_char * (pitch * (image.height - 1) + image.width)).from_address(int(picture["data"]))
    loaded = Image.frombytes(image.mode, image.size, memoryview(rows), "raw", image.mode, pitch)
    thread_reader.trim()
    if image.palette:
        loaded.putpalette(image.palette)
    loaded.info = image.info
    return loaded
