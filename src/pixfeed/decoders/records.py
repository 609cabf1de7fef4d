"""The structs in which kernels see an input image. Each part of an `Input` says which code fills it."""

import numpy as np

from pixfeed.native.memory import Bytes, Struct
from pixfeed.native.picture import Picture

NO_DECODER = 0  # decoders are numbered from 1, so that a zeroed Input is plain pixels
WHOLE_FILE = -1

# What a decoder did with an IndexSlot.
INDEX_UNUSED = 0
INDEX_HIT = 1  # it used the known record
INDEX_WRITTEN = 2  # it wrote a fresh one
INDEX_STALE = 3  # the known record is not this file's

# The modes, as kernels know them: their positions in `(None, *decoding.MODES)`.
DEFAULT_MODE, RGB_MODE, L_MODE, RGBA_MODE, UNCHANGED_MODE = range(5)
DROPS_ALPHA = -1


class Choices(Struct):
    """A `Decoding`, as far as kernels need it."""

    applies_exif: np.uint8  # whether to turn the image by its orientation tag
    mode: np.uint8
    keeps_truncated: np.uint8
    keeps_indices: np.uint8
    background: np.int32  # a byte each for red, green and blue, the last lowest; or DROPS_ALPHA


class Location(Struct):
    """Where an image's bytes are stored. `input_tables` fills it."""

    path: Bytes  # of a file, or null for the bytes at `data`
    data: Bytes
    size: int  # of those bytes, or of the file's part from `offset` on; or WHOLE_FILE
    offset: int
    index_size: int  # of the seek index that a pack stores with the bytes, and that is in the IndexSlot; or 0
    checksum: int  # of the bytes and that index, as a pack stores it; or 0
    modified: int  # for a part of a file, the modification time that the file must still have; or 0


class ReadAhead(Struct):
    """The start of an image's bytes, or all of them, if they were fetched early. `read_ahead` fills it."""

    data: Bytes  # or null
    size: int
    length: int  # of the whole image
    modified: int  # the file's modification time then


class Recognition(Struct):
    """Which file this is, and which decoder it is for. It is filled when the headers are read."""

    decoder: int  # the number of the one that accepted its header
    candidates: int  # a bit for the number of each decoder that has its signature
    choices: Choices
    converter: int  # the address of `convert_bands` for its type, once that is linked, if it needs it


class ImageHeader(Struct):
    """What a decoder reads from a file's header. Plain pixels have only a height and a width."""

    height: int  # of the upright image
    width: int
    orientation: int  # the EXIF tag by which it is turned; 1 for none
    channels: int
    value_type: int  # a position in `locations.PIXEL_TYPES`
    bands: int  # that its native decoder gives, before the mode makes `channels` of them
    has_alpha: int  # whether the last of those is opacity
    index_size: int  # the bytes that its seek index would take, or 0 for none
    is_only_checked: int  # the decoder will look for damage, and then leave the pixels to Pillow


class IndexSlot(Struct):
    """How a file's seek index goes in and out of its decoder. An index cache fills it, unless a pack has."""

    known: Bytes  # a record made earlier, or null
    fresh: Bytes  # memory for a new one, or null
    size: int  # of each
    outcome: int  # the decoder's answer, such as INDEX_HIT


class PixelSlot(Struct):
    """What the cache of pixels has for an image. That fills it."""

    is_resident: int  # the picture is in the back end's memory already, from the cache or from an earlier stage
    is_recalled: int  # the cache has given its header, decoder and `is_native`, and expects to have its pixels too
    nanoseconds: int  # then, roughly how long fetching those takes


class Result(Struct):
    """How the work on an image went. The decoder and the back end fill it."""

    status: int  # DONE, or what stopped it. FOREIGN means that it waits for a decoder in Python.
    is_native: int  # whether a native decoder has the file, and has not given it up
    reading: int  # in nanoseconds
    decoding: int


class Input(Struct):
    """One row of `Inputs.table`."""

    location: Location
    ahead: ReadAhead
    recognition: Recognition
    header: ImageHeader
    index: IndexSlot
    cache: PixelSlot
    picture: Picture  # its pixels, once there are any
    result: Result


class EncodedFile(Struct):
    """A file's bytes, as a native decoder gets them."""

    data: Bytes
    size: int  # how many bytes are at `data`
    length: int  # of the whole file
    choices: Choices
