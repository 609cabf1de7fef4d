"""From a file's own values to the pixels that a `Decoding` asks for. `native_modes` does the usual cases in a kernel.

First the mode turns the file's bands into pixels. Then those join the type that their source has decided on.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.decoding import EIGHT_BIT_MODES, Colour, Decoding, PixelType

LUMA_WEIGHTS = (19595, 38470, 7471)  # Pillow's, out of 2**16
BYTES_TO_WORDS = 257  # takes white to white
_FEW_LEVELS = 64  # what 8 bits keep of 14 that are stored in 16
_WIDENING = ("uint8", "uint16", "float32")  # each holds all the values of those before it


@dataclass(frozen=True)
class Bands:
    """What a file holds for each pixel.

    Attributes:
        count: The number of values, with alpha.
        dtype: Their type, which may be any real one.
        has_alpha: Whether the last is opacity. Then the others are grey, or red, green and blue.
        starts_with_rgb: Whether the file says that the first three of more are red, green and blue.
    """

    count: int
    dtype: np.dtype[Any]
    has_alpha: bool = False
    starts_with_rgb: bool = False

    def pixel_type(self, mode: str | None) -> PixelType:
        """What they become in this mode. Raises ValueError if it cannot be made of them."""
        dtype = pixel_dtype(self.dtype)
        colours = self.count - self.has_alpha
        if mode == "unchanged":
            return self.count, dtype
        if mode is None:
            return 3 if colours == 1 else colours, dtype
        if colours not in (1, 3) and not self.starts_with_rgb and (mode, colours) != ("RGBA", 4):
            cause = f'it has {colours} bands and does not say which are colours, so it has no mode="{mode}"'
            raise ValueError(f"{cause}. Leave mode= out to get them all")
        return EIGHT_BIT_MODES[mode], "uint8"


def pixel_dtype(dtype: np.dtype[Any]) -> str:
    """The type of pixel that holds values of this type."""
    if dtype.kind not in "buif":
        raise ValueError(f"its values are {dtype}, which are not real numbers. Convert them with pf.Files(read=)")
    if dtype.kind in "bu" and dtype.itemsize <= 2:
        return "uint8" if dtype.itemsize == 1 else "uint16"
    return "float32"


def as_pixels(values: NDArray[Any]) -> NDArray[Any]:
    """The same values in a type that pixels have. Floats are rounded to 32 bits, but whole numbers must fit."""
    with np.errstate(over="ignore"):
        pixels = values.astype(pixel_dtype(values.dtype), copy=False)
    if values.dtype.kind in "iu" and values.itemsize >= 4 and (pixels != values).any():
        cause = f"it has {values.dtype.name} values such as {values[pixels != values][0]}, which float32 cannot hold"
        raise ValueError(f"{cause}. Convert them with pf.Files(read=)")
    return pixels


def in_mode(values: NDArray[Any], bands: Bands, decoding: Decoding) -> NDArray[Any]:
    """A file's (H, W, C) values as the pixels of the decoding's mode."""
    mode = decoding.mode
    if bands.count == 3 and values.dtype == np.uint8 and mode in (None, "RGB"):  # as nearly all files are
        return values
    channels, _ = bands.pixel_type(mode)
    if values.dtype.kind == "b" and not decoding.keeps_indices:
        values = values * np.uint8(255)
    if mode == "unchanged":
        return as_pixels(values)
    if mode == "RGBA":
        return _with_alpha(values, bands)
    if bands.has_alpha:
        values = _laid_on(decoding.background, values)
    values = as_pixels(values) if mode is None else to_bytes(values[..., :3])
    return _luma(values) if mode == "L" else _repeated(values, channels)


def _repeated(values: NDArray[Any], channels: int) -> NDArray[Any]:
    """Grey as so many channels, which share their memory. Others stay as they are."""
    return values if values.shape[2] == channels else np.broadcast_to(values, (*values.shape[:2], channels))


def _laid_on(background: Colour | None, values: NDArray[Any]) -> NDArray[Any]:
    """Whole numbers whose last band is alpha, without it."""
    colours = values[..., :-1]
    white = np.iinfo(values.dtype).max
    if background is None or values[..., -1].min() == white:
        return colours
    alpha = values[..., -1:].astype(np.uint32)
    ground = np.array(background, np.uint32) * (white // 255)
    mixed: NDArray[Any] = (colours * alpha + ground * (white - alpha) + white // 2) // white
    return mixed.astype(values.dtype)


def _with_alpha(values: NDArray[Any], bands: Bands) -> NDArray[np.uint8]:
    has_fourth = bands.has_alpha or bands.count == 4
    pixels = np.empty((*values.shape[:2], 4), np.uint8)
    pixels[..., :3] = to_bytes(values[..., : min(bands.count - has_fourth, 3)])
    pixels[..., 3] = to_bytes(values[..., -1]) if has_fourth else 255
    return pixels


def _luma(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    if pixels.shape[2] == 1:
        return pixels
    weighted = pixels @ np.array(LUMA_WEIGHTS, np.uint32)
    return ((weighted[..., None] + 0x8000) >> 16).astype(np.uint8)


def to_bytes(values: NDArray[Any]) -> NDArray[np.uint8]:
    """An 8-bit form of floats from 0 to 1, or of whole numbers from 0 to 65535."""
    if values.dtype == np.uint8:
        return values
    is_float = values.dtype.kind == "f"
    white = 1 if is_float else 65535
    if not 0 <= values.min() <= values.max() <= white:
        found = f"its values go from {values.min()} to {values.max()}, outside 0 to {white}"
        raise ValueError(f'{found}, so their scale is unknown and they have no 8-bit form; mode="unchanged" keeps them')
    scaled = np.rint(values * 255) if is_float else values.astype(np.uint16, copy=False) >> 8
    return scaled.astype(np.uint8)


def check_array_fits(found: PixelType, mode: str | None) -> None:
    """Raise ValueError if plain pixels are not those that a mode asks for, since it converts only files."""
    if mode in EIGHT_BIT_MODES and found != (EIGHT_BIT_MODES[mode], "uint8"):
        cause = 'mode="{}" converts files, but this is an array with {} channels of {}'.format(mode, *found)
        raise ValueError(f"{cause}. Use steps such as Grayscale and ToDtype")


# Joining a source's type.


def widest(dtypes: list[str]) -> str:
    """The one of these types of pixel that holds the values of all."""
    return max(dtypes, key=_WIDENING.index)


def narrows(own: str, joined: str) -> bool:
    """Whether some values of the first type of pixel do not fit the second."""
    return widest([own, joined]) != joined


def check_joins(own: PixelType, decoding: Decoding) -> None:
    """Raise ValueError if a file's header shows that it cannot take its source's type."""
    assert decoding.pixel_type
    channels, dtype = decoding.pixel_type
    has_other_bands = own[0] != channels and (own[0], channels) != (1, 3)
    if has_other_bands or (decoding.mode == "unchanged" and narrows(own[1], dtype)):
        raise ValueError(_differs(own, decoding.pixel_type))


def joined(pixels: NDArray[Any], decoding: Decoding) -> NDArray[Any]:
    """A file's pixels in its source's type. If that narrows them, give all: what they would lose is checked."""
    if decoding.pixel_type is None:
        return pixels
    own = (pixels.shape[2], pixels.dtype.name)
    check_joins(own, decoding)
    channels, dtype = decoding.pixel_type
    if narrows(own[1], dtype):
        pixels = _narrowed(pixels, own, decoding.pixel_type)
    elif (own[1], dtype) == ("uint8", "uint16") and decoding.mode is None:
        pixels = pixels * np.uint16(BYTES_TO_WORDS)
    return _repeated(pixels.astype(dtype, copy=False), channels)


def _narrowed(pixels: NDArray[Any], own: PixelType, decided: PixelType) -> NDArray[Any]:
    """Floats join 16-bit files if they are such numbers. Deep files join 8-bit ones if enough levels are left."""
    if decided[1] == "uint16":
        words: NDArray[Any] = np.nan_to_num(pixels).clip(0, 65535).astype(np.uint16)
        if (words != pixels).any():
            raise ValueError(_differs(own, decided))
        return words
    if own[1] == "float32" and not 0 <= pixels.min() <= pixels.max() <= 1:
        raise ValueError(_differs(own, decided))
    narrow = to_bytes(pixels)
    levels = _count_levels(pixels)
    levels_left = _count_levels(narrow)
    if 2 * levels_left < levels and levels_left <= _FEW_LEVELS:
        raise ValueError(_differs(own, decided, f", which would leave {levels_left} of its {levels:,} levels"))
    return narrow


def _count_levels(pixels: NDArray[Any]) -> int:
    """How many different values there are."""
    if pixels.dtype.kind == "f":
        return len(np.unique(pixels))
    return int(np.count_nonzero(np.bincount(pixels.ravel())))


def _differs(own: PixelType, decided: PixelType, loss: str = "") -> str:
    cause = "it has {} channels of {}, but its source's other files have {} of {}".format(*own, *decided)
    return f'{cause}{loss}. Give mode="RGB" to make all of them 8-bit colour, or keep such files in another source'
