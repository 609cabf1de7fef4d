"""The decoder of last resort: Pillow reads every file that no other decoder does, or says what is wrong with it."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageMode

from pixfeed.decoders import pillow
from pixfeed.decoders.decoding import Decoding
from pixfeed.decoders.modes import Bands, in_mode
from pixfeed.decoders.protocol import Decoded, Header, PythonDecoder, Slices
from pixfeed.decoders.raw_arrays import EndsEarly
from pixfeed.decoders.tiff.decoder import SIGNATURES as TIFF_SIGNATURES
from pixfeed.decoders.tiff.decoder import TIFF
from pixfeed.decoders.tiff.layout import GEO_TAGS
from pixfeed.decoders.unfinished_jpegs import END_MARKER, lacks_only_end_marker

_JPEG_SIGNATURE = b"\xff\xd8"
_NEEDS_TIFF_EXTRA = "the tiff extra reads it: pip install tifffile imagecodecs"
_TIFF_SUBFILE_TYPE = 254  # this tag marks previews and masks
_MOST_PREVIEWS = 64

# Pillow keeps only the high byte of a PNG's 16-bit colour. For each such layout: the number of bands, and the layouts
# that make it unpack the same pixels so as to give all their bytes.
_DEEP_PNG_LAYOUTS = {
    "RGB;16B": (3, ("RGB;16B", "RGB;16L")),
    "RGBA;16B": (4, ("RGBA;16B", "RGBA;16L")),
    "LA;16B": (2, ("RGBA",)),
}
_SHALLOW_PNG_WHITES = {"1": 1, "L;2": 3, "L;4": 15}


def _png_layout(image: Any) -> str | None:
    """How a PNG that is not yet loaded stores a pixel, by Pillow's name for that."""
    if image.format != "PNG" or not image.tile:
        return None
    arguments = image.tile[0].args  # newer Pillows have the interlacing after it
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _has_clear_colour(image: Image.Image, decoding: Decoding) -> bool:
    """Whether the file names one value as transparent. That is not a band of its own."""
    return "transparency" in image.info and image.mode != "P" and decoding.mode != "unchanged"


def _plain_mode(image: Image.Image, decoding: Decoding) -> str:
    """The one of Pillow's modes in which its values are taken."""
    if image.mode == "P" and decoding.keeps_indices:
        return "P"
    if image.mode == "CMYK" and decoding.mode == "unchanged":
        return "CMYK"
    if image.mode in pillow.OWN_MODES or image.mode.startswith("I;16"):
        return image.mode
    return "RGBA" if image.mode != "RGB" and image.has_transparency_data else "RGB"


def bands_of(image: Image.Image, decoding: Decoding) -> Bands:
    """What `_values_of` gives for an image, which need not be loaded."""
    mode = ImageMode.getmode(_plain_mode(image, decoding))
    count = len(mode.bands)
    dtype = np.dtype(mode.typestr)
    layout = _png_layout(image)
    if layout in _DEEP_PNG_LAYOUTS:
        count, _ = _DEEP_PNG_LAYOUTS[layout]
        dtype = np.dtype(np.uint16)
    elif image.format == "PPM" and image.mode == "I":  # the file has only 16 bits
        dtype = np.dtype(np.uint16)
    if mode.bands[-1] != "A" and _has_clear_colour(image, decoding):
        return Bands(count + 1, np.dtype(np.uint8) if dtype.kind == "b" else dtype, has_alpha=True)
    return Bands(count, dtype, has_alpha=mode.bands[-1] == "A")


def _values_of(image: Image.Image, decoding: Decoding) -> NDArray[Any]:
    """A loaded image's (H, W, C) values."""
    mode = _plain_mode(image, decoding)
    if mode != image.mode:
        image = image.convert(mode)
    return pillow.rgb_array(image) if mode == "RGB" else np.atleast_3d(np.asarray(image))


def _with_clear_colour(values: NDArray[Any], colour: Any, bands: Bands, layout: str | None) -> NDArray[Any]:
    """Values with an alpha that is 0 wherever they are this colour."""
    if values.dtype.kind == "b":
        values = values * np.uint8(255)
    if layout in _SHALLOW_PNG_WHITES and colour <= _SHALLOW_PNG_WHITES[layout]:  # Pillow has scaled only the pixels
        colour *= 255 // _SHALLOW_PNG_WHITES[layout]
    alpha = (values != colour).any(axis=2, keepdims=True) * np.iinfo(bands.dtype).max
    return np.concatenate([values, alpha.astype(values.dtype)], axis=2)


def _is_clipped(image: Image.Image, decoding: Decoding) -> bool:
    return decoding.clips_deep_values and decoding.is_eight_bit and image.mode[0] in "IF"


def pixels_of(image: Image.Image, decoding: Decoding) -> NDArray[Any]:
    """The pixels of an image that users' code has opened or made, as those of its file would be. It is not turned."""
    image.load()
    if _is_clipped(image, decoding):
        image = image.convert("RGB")
    return _in_mode(_values_of(image, decoding), image, bands_of(image, decoding), None, decoding)


def _in_mode(
    values: NDArray[Any], image: Image.Image, bands: Bands, layout: str | None, decoding: Decoding
) -> NDArray[Any]:
    if values.shape[2] < bands.count:
        values = _with_clear_colour(values, image.info["transparency"], bands, layout)
    return in_mode(values.astype(bands.dtype, copy=False), bands, decoding)


# Files.


@contextmanager
def _opened(file: BinaryIO, decoding: Decoding) -> Iterator[Image.Image]:
    """Like `pillow.opened`, but it refuses a TIFF that Pillow would read only a part of."""
    file.seek(0)
    lacks_extra = file.read(4) in TIFF_SIGNATURES and not TIFF.is_installed
    file.seek(0)
    try:
        with pillow.opened(file) as image:
            if lacks_extra and not decoding.clips_deep_values:
                _check_is_read_whole(image, decoding)
            yield image
    except ValueError as error:
        if lacks_extra and str(error).startswith("not an image"):
            raise ValueError(f"it is a TIFF of a kind that Pillow does not know; {_NEEDS_TIFF_EXTRA}") from error
        raise


def _check_is_read_whole(tiff: Any, decoding: Decoding) -> None:
    samples = tiff.tag_v2.get(ExifTags.Base.SamplesPerPixel, 1)
    bits = max(tiff.tag_v2.get(ExifTags.Base.BitsPerSample, (1,)))
    is_signed = 2 in tiff.tag_v2.get(ExifTags.Base.SampleFormat, ())
    mode = ImageMode.getmode(tiff.mode)
    is_mapped_with_alpha = mode.bands[-1] == "A" and any(tag in tiff.tag_v2 for tag in GEO_TAGS)
    loses_bands = samples > len(mode.bands) or tiff.mode == "RGBX" or is_mapped_with_alpha
    loses_values = bits > 8 * np.dtype(mode.typestr).itemsize or (bits, is_signed) in ((8, True), (32, False))
    if decoding.is_eight_bit:
        is_whole = not loses_bands or (tiff.mode == "RGB" and decoding.mode != "RGBA")
    else:
        is_whole = not (loses_bands or (loses_values and tiff.mode != "F") or _has_more_pages(tiff))
    if not is_whole:
        raise ValueError(f"it is a TIFF with bands, pages or depth that Pillow would leave out; {_NEEDS_TIFF_EXTRA}")


def _has_more_pages(tiff: Any) -> bool:
    """Whether it has a second page that is not marked as a preview or a mask."""
    try:
        for number in range(1, _MOST_PREVIEWS):
            tiff.seek(number)
            if not tiff.tag_v2.get(_TIFF_SUBFILE_TYPE, 0) & 0b101:
                return True
    except EOFError:
        return False
    finally:
        tiff.seek(0)
    return True


def _read_header(file: BinaryIO, decoding: Decoding) -> Header:
    with _opened(file, decoding) as image:
        channels, dtype = bands_of(image, decoding).pixel_type(decoding.mode)
        return pillow.header_of(image, decoding.applies_exif)._replace(channels=channels, dtype=dtype)


def _load(image: Any, decoding: Decoding) -> Image.Image:
    """Decode an image, and turn it upright."""
    keeps_truncated = decoding.keeps_truncated and image.format != "TIFF"  # whose stored size may be another
    if keeps_truncated:
        image.im = Image.new(image.mode, image.size).im  # Pillow would drop memory that it had allocated itself
    try:
        image.load()
    except (OSError, ValueError) as error:
        if "truncated" not in str(error).lower():
            raise
        if not decoding.keeps_truncated:
            raise EndsEarly from error
        if not keeps_truncated:
            raise
        image.tile = []  # so that it stays as it is, with what is missing black
    return pillow.upright(image) if decoding.applies_exif else image


def _decode_whole(file: BinaryIO, decoding: Decoding) -> NDArray[Any]:
    with _opened(file, decoding) as image:
        layout = _png_layout(image)
        bands = bands_of(image, decoding)
        if layout in _DEEP_PNG_LAYOUTS:
            values = _deep_png_values(file, layout, decoding)
        elif _is_clipped(image, decoding):
            return pixels_of(_load(image, decoding), decoding)
        else:
            values = _values_of(_load(image, decoding), decoding)
        return _in_mode(values, image, bands, layout, decoding)


def _deep_png_values(file: BinaryIO, layout: str, decoding: Decoding) -> NDArray[np.uint16]:
    count, unpackings = _DEEP_PNG_LAYOUTS[layout]
    parts = []
    for unpacking in unpackings:
        image: Any
        with _opened(file, decoding) as image:
            [tile] = image.tile
            arguments = (unpacking, *tile.args[1:]) if isinstance(tile.args, tuple) else unpacking
            image.tile = [tile._replace(args=arguments)]
            parts.append(np.asarray(_load(image, decoding)))
    height, width, _ = parts[0].shape
    return np.stack(parts, axis=-1).reshape(height, width, count, 2).view(">u2")[..., 0].astype(np.uint16)


def _finished_jpeg(file: BinaryIO, decoding: Decoding) -> BinaryIO:
    """The file, with an end marker if it is a JPEG that may be loaded without one."""
    if file.read(len(_JPEG_SIGNATURE)) != _JPEG_SIGNATURE:
        return file
    file.seek(-len(END_MARKER), io.SEEK_END)
    if file.read() == END_MARKER:
        return file
    file.seek(0)
    data = file.read()
    if decoding.keeps_truncated or lacks_only_end_marker(data):
        return io.BytesIO(data + END_MARKER)
    return file


def _decode_window(file: BinaryIO, window: Slices, decoding: Decoding) -> Decoded:
    """Pillow can only decode everything, so the window is a view of that."""
    pixels = _decode_whole(_finished_jpeg(file, decoding), decoding)
    height, width, _ = pixels.shape
    return pixels[window], (height, width)


PILLOW = PythonDecoder(
    name="pillow",
    signatures=(b"",),  # every file starts with this
    read_header=_read_header,
    decode=_decode_window,
    nanoseconds_per_pixel=15,
    nanoseconds_per_used_pixel=0,
)
