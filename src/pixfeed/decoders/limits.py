"""How much one file may ask to be decoded, since a few bytes of header can declare any size."""

from PIL import Image

MOST_BANDS = 4096
MOST_USUAL_BANDS = 16  # an axis of an array that is no longer than this may well be its bands
LONGEST_SIDE = (1 << 24) - 1  # coordinates pass through float32
_VALUES_PER_PIXEL = 4  # the limit on pixels is meant for no more bands than this


def most_pixels() -> int:
    """The most pixels that are decoded at once. It is Pillow's limit: twice `Image.MAX_IMAGE_PIXELS`."""
    return int(2 * Image.MAX_IMAGE_PIXELS) if Image.MAX_IMAGE_PIXELS else 2**60


def most_pixels_of(bands: int) -> int:
    """The same for pixels of so many bands."""
    return most_pixels() * _VALUES_PER_PIXEL // max(bands, _VALUES_PER_PIXEL)


def check_shape(height: int, width: int, bands: int) -> None:
    """Raise ValueError for an image that is empty, or too large for even a part of it to be read."""
    if not (0 < height <= LONGEST_SIDE and 0 < width <= LONGEST_SIDE and 0 < bands <= MOST_BANDS):
        limits = f"sides go from 1 to {LONGEST_SIDE:,}, and bands from 1 to {MOST_BANDS:,}"
        raise ValueError(f"it has {height:,} x {width:,} pixels of {bands:,} bands, but {limits}")


def check_decoded_size(height: int, width: int, bands: int) -> None:
    """Raise ValueError if this is too much to decode at once."""
    if height * width > most_pixels_of(bands):
        raise ValueError(too_much_to_decode(height, width, bands))


def too_much_to_decode(height: int, width: int, bands: int) -> str:
    """The cause of that error."""
    size = f"decoding {height:,} x {width:,} pixels at once exceeds limit of {most_pixels_of(bands):,} pixels"
    return f"{size}; crop a tiled file first, or raise PIL.Image.MAX_IMAGE_PIXELS to allow it"
