"""Read encoded images without the GIL: first their headers, to plan with, and later the whole files."""

from typing import Annotated

from pixfeed.decoders import webp
from pixfeed.decoders.jpeg.decoder import Decoder, IndexSlot, decode
from pixfeed.decoders.jpeg.header import Header, parse_header
from pixfeed.decoders.jpeg.index import record_size
from pixfeed.decoders.jpeg.stream import checksum
from pixfeed.decoders.png import zlib
from pixfeed.decoders.png.chunks import is_png, parse_png
from pixfeed.decoders.png.decoder import PngDecoder, decode_png
from pixfeed.decoders.webp import WebpDecoder, decode_webp, is_webp, parse_webp
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Pointer, Struct, address
from pixfeed.native.picture import CHANGED, DAMAGED, DONE, FOREIGN, NEEDS_MORE, Picture, Region
from pixfeed.system.buffer import Buffer, reserve
from pixfeed.system.libc import (
    close_file,
    file_size,
    modification_time,
    nanoseconds,
    open_file,
    read_file,
    times_asleep,
)

# CACHED pixels are in the memory of the back end that reads them.
KINDS = PIXELS, JPEG, OTHER, CACHED, PNG, WEBP = range(6)
DECODABLE = 1 << JPEG | zlib.IS_THERE << PNG | webp.IS_THERE << WEBP  # the rest are OTHER

COLD, DISTANT = -1, -2  # slow files, which the system caches once they are read, or does not

_FIRST_READ = 4096
_SLOW_READ = 400_000  # nanoseconds
_LARGEST_FILE = 1 << 30  # Pillow reads larger ones piece by piece


class Input(Struct):
    kind: int
    path: Bytes  # of a file, or null for the bytes at `data`
    data: Bytes
    size: int  # of those bytes, or of the file's part from `offset` on; -1 for a whole file
    offset: int
    ahead: Bytes  # the first `ahead_size` of its `length` bytes, if they were read ahead
    ahead_size: int
    length: int
    checksum: int  # of its bytes and its index, as they were stored; or 0
    expected: int  # the time at which its file must have been modified, if it is a part of one; or 0
    exif: int  # whether to apply the orientation tag
    orientation: int  # the tag that is applied; 1 for none
    height: int  # upright
    width: int
    index: IndexSlot
    picture: Picture
    status: int
    modified: int  # when its file last was
    stamp: int  # of that, the file's length and its first bytes
    reading: int  # nanoseconds that it took
    decoding: int
    keep: int  # where to keep all its pixels, as planes; or 0


class Reader(Struct):
    decoder: Decoder
    header: Annotated[Pointer[Header], 1]
    pngs: PngDecoder
    webps: WebpDecoder
    file: Buffer
    data: Bytes  # the bytes last read
    size: int
    file_size: int
    kind: int  # what they seem to be, and its upright size
    height: int
    width: int
    whole: Region


@helper
def length_of(given: Input, file: int) -> int:
    return file_size(file) if given.size < 0 else given.size


@helper
def stored_checksum(reader: Reader, given: Input) -> int:
    index, spare = given.index, reader.decoder.spare
    return (
        checksum(given.data, given.size, spare)
        ^ checksum(index.known, index.size if address(index.known) else 0, spare) << 1
        | 1
    )


@helper
def verify(reader: Reader, given: Input) -> None:
    if given.checksum and given.kind != CACHED and stored_checksum(reader, given) != given.checksum:
        given.kind, given.status = OTHER, DAMAGED


@routine
def _read(reader: Reader, given: Input, limit: int) -> int:
    """Read up to `limit` bytes and parse their header. Python finds out what is wrong with a file that fails here."""
    reader.data, reader.size, reader.file_size = given.data, given.size, given.size
    if address(given.ahead) and given.ahead_size >= min(limit, given.length):
        reader.data, reader.size, reader.file_size = given.ahead, min(limit, given.length), given.length
    elif address(given.path):
        file, reader.size = open_file(given.path), 0
        if file < 0:
            return FOREIGN
        size = reader.file_size = length_of(given, file)
        given.modified = modification_time(file)
        if size < _LARGEST_FILE and reserve(reader.file, min(size, limit)):
            reader.data, reader.size = (
                reader.file.data,
                read_file(file, reader.file.data, min(size, limit), given.offset),
            )
        close_file(file)
    if given.expected and given.modified and given.modified != given.expected:
        return CHANGED
    if is_png(reader.data, reader.size):
        png = reader.pngs.png
        status = parse_png(png, reader.data, reader.size)
        reader.kind, reader.height, reader.width = PNG, png.height, png.width
    elif is_webp(reader.data, reader.size):
        status = parse_webp(reader.webps, reader.data, reader.file_size)
        reader.kind, reader.height, reader.width = WEBP, reader.webps.height, reader.webps.width
    else:
        status, header = parse_header(reader.header, reader.data, reader.size), reader.header[0]
        header.orientation, reader.kind = header.orientation if given.exif else 1, JPEG
        is_sideways = header.orientation >= 5
        reader.height, reader.width = (header.width, header.height) if is_sideways else (header.height, header.width)
    return FOREIGN if status == NEEDS_MORE and (reader.size != limit or limit >= _LARGEST_FILE) else status


@routine
def probe(reader: Reader, inputs: Pointer[Input], count: int, most_pixels: int, decodable: int, is_patient: int) -> int:
    """Find the `decodable` kinds among `inputs`, and their sizes. Returns how many others there are.

    Unless it is patient, it gives up with COLD or DISTANT once reads prove slow.
    """
    others, slow, sleeps, header = 0, 0, times_asleep(), reader.header[0]
    for number in range(count):
        given, limit = inputs[number], _FIRST_READ
        start = nanoseconds()
        status = _read(reader, given, limit)
        # A busy core also makes a read slow, but does not put the thread to sleep.
        if not is_patient and nanoseconds() - start > _SLOW_READ and times_asleep() > sleeps:
            sleeps = times_asleep()
            status = _read(reader, given, limit)  # again, to see whether the system has cached it
            is_distant = times_asleep() > sleeps
            slow, sleeps = slow + 1 + is_distant, times_asleep()
            if slow > 1 + number // 16:
                return DISTANT if is_distant else COLD
        while status == NEEDS_MORE:  # a PNG's tags may follow its pixels
            limit = _LARGEST_FILE if reader.kind == PNG else 8 * limit
            status = _read(reader, given, limit)
        given.stamp = checksum(reader.data, min(reader.size, _FIRST_READ), reader.decoder.spare) ^ reader.file_size
        given.stamp ^= given.modified << 20
        if status == DONE and reader.height * reader.width <= most_pixels and decodable >> reader.kind & 1:
            given.kind, given.height, given.width = reader.kind, reader.height, reader.width
            given.orientation = header.orientation if reader.kind == JPEG else 1
            if reader.kind == JPEG and not address(given.index.known):
                given.index.size = record_size(header) if header.decodable else 0
        else:
            given.kind, given.status, others = OTHER, FOREIGN, others + 1
    return others


@helper
def region_to_read(reader: Reader, given: Input, wanted: Region) -> Region:
    """An image that is to be kept is read whole."""
    reader.whole.bottom, reader.whole.right = given.height, given.width
    return reader.whole if given.keep else wanted


@routine
def fetch(reader: Reader, given: Input) -> int:
    """Read the whole file, and check that it still has the size that the plan was made for."""
    start = nanoseconds()
    status = _read(reader, given, _LARGEST_FILE)
    given.reading = nanoseconds() - start
    if status != DONE or reader.kind != given.kind:
        return CHANGED if status == CHANGED else FOREIGN
    return DONE if reader.height == given.height and reader.width == given.width else CHANGED


@routine
def load(reader: Reader, given: Input, wanted: Region) -> int:
    """Make `given.picture` hold the wanted region of a JPEG, until the reader's next use."""
    status, header = fetch(reader, given), reader.header[0]
    return status or decode(reader.decoder, header, reader.data, reader.size, given.index, wanted, given.picture)


@helper
def _pixels(reader: Reader) -> Buffer:
    """All the decoders write to one place."""
    return reader.decoder.window.pixels


@routine
def load_png(reader: Reader, given: Input, wanted: Region) -> int:
    return fetch(reader, given) or decode_png(reader.pngs, reader.data, wanted, _pixels(reader), given.picture)


@routine
def load_webp(reader: Reader, given: Input, wanted: Region) -> int:
    return fetch(reader, given) or decode_webp(reader.webps, reader.data, reader.size, _pixels(reader), given.picture)


HOST_LOADERS = {PNG: load_png, WEBP: load_webp}  # for the kinds that every back end decodes on the CPU
