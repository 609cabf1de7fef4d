"""Small TIFFs whose pixels lie in the file as they would in memory, without the GIL. Most satellite chips are such.

Parsing their tags in Python would take far longer than reading them. Any other file is left to `decoder`, whose
values these must match. A file starts with "II*" and the offset of a *directory*: a count, and that many tags.
"""

import numpy as np

from pixfeed.decoders.limits import MOST_BANDS
from pixfeed.decoders.protocol import NativeDecoder
from pixfeed.decoders.records import DEFAULT_MODE, UNCHANGED_MODE, EncodedFile, ImageHeader, IndexSlot
from pixfeed.decoders.tiff.decoder import HAS_TIFF_EXTRA
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Struct, address, cast, copy
from pixfeed.native.picture import DONE, FOREIGN, NEEDS_MORE, NO_MEMORY, Picture, Region
from pixfeed.system.buffer import Buffer, reserve

_LARGEST_FILE = 2 << 20  # since it is read whole, whichever window is wanted
_FILE_HEADER_BYTES = 8
_TAG_BYTES = 12  # two for its code, two for its type, four for its count, and four for its values or their offset
_SHORT = 3  # types
_LONG = 4

_WIDTH = 256
_HEIGHT = 257
_BITS = 258
_COMPRESSION = 259
_PHOTOMETRIC = 262
_FILL_ORDER = 266
_STRIP_OFFSETS = 273
_ORIENTATION = 274
_BANDS = 277
_STRIP_ROWS = 278
_STRIP_SIZES = 279
_PLANAR = 284
_PREDICTOR = 317
_TILE_WIDTH = 322
_EXTRA_BANDS = 338
_NUMBER_FORMAT = 339
_DEPTH = 32997


class Values(Struct):
    """Where a tag's numbers are in the file. All of them have been found to lie in the bytes at hand."""

    at: int
    count: int
    size: int  # of each


class PlainTiffState(Struct):
    """What the file last parsed says."""

    directory: int  # the offset of its first tag
    tag_count: int
    status: int  # DONE, until something is unusual or out of reach
    values: Values
    offsets: Values
    height: int
    width: int
    bands: int
    planes: int
    value_bytes: int
    start: int  # of the pixels


@helper
def _number(at: Bytes, size: int) -> int:
    """The little-endian number of two or four bytes at this address."""
    return int(cast(at, np.uint16)[0] if size == 2 else cast(at, np.uint32)[0])


@helper
def _value(file: EncodedFile, values: Values, position: int) -> int:
    return _number(file.data + (values.at + position * values.size), values.size)


@routine
def _find(state: PlainTiffState, file: EncodedFile, code: int, values: Values) -> int:
    """Fill `values` for the first tag with this code. Returns their count, which is 0 if they cannot be read."""
    values.count = 0
    for number in range(state.tag_count):
        at = state.directory + number * _TAG_BYTES
        if _number(file.data + at, 2) != code:
            continue
        kind = _number(file.data + (at + 2), 2)
        count = _number(file.data + (at + 4), 4)
        values.size = 2 if kind == _SHORT else 4
        values.at = at + 8 if count * values.size <= 4 else _number(file.data + (at + 8), 4)
        if (kind != _SHORT and kind != _LONG) or count == 0:
            state.status = FOREIGN
        elif values.at + count * values.size <= file.size:
            values.count = count
        elif state.status == DONE:
            state.status = NEEDS_MORE
        break
    return values.count


@routine
def _tag(state: PlainTiffState, file: EncodedFile, code: int, default: int) -> int:
    """A tag's value, which must be the same for every band."""
    count = _find(state, file, code, state.values)
    if count == 0:
        return default
    first = _value(file, state.values, 0)
    for position in range(1, count):
        if _value(file, state.values, position) != first:
            state.status = FOREIGN
    return first


@helper
def _read_directory(state: PlainTiffState, file: EncodedFile) -> int:
    """Find the tags of the one page. Returns DONE, NEEDS_MORE or FOREIGN."""
    start = _number(file.data + 4, 4)
    if start + 2 > file.size:
        return NEEDS_MORE
    state.directory = start + 2
    state.tag_count = _number(file.data + start, 2)
    end = state.directory + state.tag_count * _TAG_BYTES
    if end + 4 > file.size:
        return NEEDS_MORE
    next_directory = _number(file.data + end, 4)
    return DONE if start >= _FILE_HEADER_BYTES and next_directory == 0 else FOREIGN


@helper
def _read_format(state: PlainTiffState, file: EncodedFile) -> bool:
    """Whether its values are plain brightness, unsigned, in 8 or 16 bits, and stored in strips as they are."""
    is_plain = _tag(state, file, _TILE_WIDTH, 0) == 0
    for code in (_COMPRESSION, _FILL_ORDER, _ORIENTATION, _PREDICTOR, _NUMBER_FORMAT, _DEPTH):
        is_plain &= _tag(state, file, code, 1) == 1
    photometric = _tag(state, file, _PHOTOMETRIC, 0)  # 1 is grey, and 2 is RGB
    planar = _tag(state, file, _PLANAR, 1)  # 1 is interleaved, and 2 is a plane for each band
    bits = _tag(state, file, _BITS, 1)
    state.height = _tag(state, file, _HEIGHT, 0)
    state.width = _tag(state, file, _WIDTH, 0)
    state.bands = _tag(state, file, _BANDS, 0)
    state.planes = state.bands if planar == 2 else 1
    state.value_bytes = bits // 8
    has_plain_depth = bits == 16 or (bits == 8 and _tag(state, file, _EXTRA_BANDS, 0) == 0)  # others may be alpha
    has_sound_size = 0 < state.height <= _LARGEST_FILE and 0 < state.width <= _LARGEST_FILE
    has_sound_bands = 0 < state.bands <= MOST_BANDS and 1 <= planar <= 2 and 1 <= photometric <= 2
    return is_plain and has_plain_depth and has_sound_size and has_sound_bands


@helper
def _read_strips(state: PlainTiffState, file: EncodedFile) -> bool:
    """Whether the strips follow one another with no gaps, and the file holds them all."""
    rows = min(_tag(state, file, _STRIP_ROWS, state.height), state.height)
    per_plane = (state.height + rows - 1) // rows if rows else 0
    count = per_plane * state.planes
    sizes = state.values
    if count == 0 or _find(state, file, _STRIP_OFFSETS, state.offsets) != count:
        return False
    if _find(state, file, _STRIP_SIZES, sizes) != count:
        return False
    row_bytes = state.width * (state.bands // state.planes) * state.value_bytes
    state.start = _value(file, state.offsets, 0)
    end = state.start
    for strip in range(count):
        size = min(rows, state.height - rows * (strip % per_plane)) * row_bytes
        if _value(file, state.offsets, strip) != end or _value(file, sizes, strip) < size:
            return False
        end += size
    has_room_for_another = end + (end - state.start) <= file.length  # a stack may have tags for only its first page
    return state.start > 0 and end <= file.length and not has_room_for_another


@routine
def read_plain_tiff_header(state: PlainTiffState, file: EncodedFile, header: ImageHeader) -> int:
    """Returns DONE, NEEDS_MORE or FOREIGN."""
    wants_own_bands = file.choices.mode == DEFAULT_MODE or file.choices.mode == UNCHANGED_MODE
    if not wants_own_bands or file.size < _FILE_HEADER_BYTES or file.length > _LARGEST_FILE:
        return FOREIGN
    state.status = _read_directory(state, file)
    is_plain = state.status == DONE and _read_format(state, file) and _read_strips(state, file)
    if state.status != DONE:
        return state.status
    header.height = state.height
    header.width = state.width
    header.channels = state.bands
    header.value_type = state.value_bytes - 1
    return DONE if is_plain else FOREIGN


@routine
def decode_plain_tiff(
    state: PlainTiffState, file: EncodedFile, index: IndexSlot, wanted: Region, memory: Buffer, picture: Picture
) -> int:
    """Point `picture` at the whole image, in the file's own bytes if they are aligned."""
    size = state.height * state.width * state.bands * state.value_bytes
    if state.start + size > file.size:
        return FOREIGN
    picture.data = file.data + state.start
    if address(picture.data) % state.value_bytes:
        if not reserve(memory, size):
            return NO_MEMORY
        copy(memory.data, picture.data, size)
        picture.data = memory.data
    picture.channels = state.bands
    picture.pixel_pitch = state.bands // state.planes
    picture.row_pitch = state.width * picture.pixel_pitch
    picture.plane_pitch = 1 if state.planes == 1 else state.height * state.width
    picture.transposed = False
    return DONE


PLAIN_TIFF = NativeDecoder(
    name="tiff",
    signatures=(b"II*\0",),
    state=PlainTiffState,
    read_header=read_plain_tiff_header,
    decode=decode_plain_tiff,
    nanoseconds_per_pixel=3,
    nanoseconds_per_used_pixel=3,
    is_installed=HAS_TIFF_EXTRA,  # so that whether a file can be read does not depend on its size
    header_spans_file=True,
)
