"""The parts of which keys are made: an input's *place*, which lasts, and its *stamp*, which changes with its bytes."""

import hashlib
from functools import lru_cache

from PIL import ImageFile

from pixfeed.decoders.decoding import Decoding
from pixfeed.decoders.limits import most_pixels
from pixfeed.decoders.reader import digest
from pixfeed.decoders.records import Input
from pixfeed.native.compiler import helper, routine
from pixfeed.native.hashing import derive
from pixfeed.native.memory import address
from pixfeed.system.file_stamps import file_stamp


@helper
def mix(key: int, number: int) -> int:
    """A hash of a hash and one more number."""
    return derive(key, number)


@routine
def place_of(image: Input, number: int) -> int:
    """A hash of where an image is stored; or, if that is in memory, of the number that its source gives it."""
    location = image.location
    if not address(location.path):
        return mix(0, number)
    length = 0
    while location.path[length]:
        length += 1
    return mix(mix(digest(location.path, length), location.offset), location.size)


@helper
def is_only_on_disk(image: Input) -> bool:
    """Whether it is a file, or a part of one, that has not been fetched whole."""
    is_fetched = address(image.ahead.data) != 0 and image.ahead.size == image.ahead.length
    return address(image.location.path) != 0 and not is_fetched


@routine
def stamp_of(image: Input, settled: int) -> int:
    """A hash that changes with an encoded image's bytes, or 0 if its file has changed after `settled`."""
    location = image.location
    if is_only_on_disk(image):
        stamp = file_stamp(location.path, settled)
        return mix(mix(stamp, place_of(image, 0)), location.modified) if stamp else 0
    if address(location.path):
        return digest(image.ahead.data, image.ahead.size)
    return location.checksum or digest(location.data, location.size)  # the first is checked if its pixels are found


def key_of_options(decoding: Decoding) -> int:
    """A hash of all that decides, beside a file's bytes, which pixels it gives and whether it gives an error."""
    return _hash_of((decoding, most_pixels(), bool(ImageFile.LOAD_TRUNCATED_IMAGES)))


@lru_cache(64)
def _hash_of(value: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(value).encode()).digest()[:8], signed=True)
