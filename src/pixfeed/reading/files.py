"""Read encoded images without the GIL: first their headers, to plan with, and later the whole files."""

from typing import Annotated

from pixfeed.jpeg.decoder import Decoder, IndexSlot, decode
from pixfeed.jpeg.header import Header, parse_header
from pixfeed.jpeg.index import record_size
from pixfeed.jpeg.stream import checksum
from pixfeed.native.buffer import Buffer, reserve
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Pointer, Struct, address
from pixfeed.native.picture import CHANGED, DAMAGED, DONE, FOREIGN, NEEDS_MORE, Picture, Region
from pixfeed.native.system import close_file, file_size, modification_time, nanoseconds, open_file, read_file

PIXELS, JPEG, OTHER, KEPT = range(4)  # KEPT pixels are in the memory of the back end that reads them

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
    exif: int  # whether to apply the orientation tag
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
    file: Buffer
    data: Bytes  # the bytes last read
    size: int
    file_size: int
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
    if given.checksum and given.kind != KEPT and stored_checksum(reader, given) != given.checksum:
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
    status = parse_header(reader.header, reader.data, reader.size)
    if not given.exif:
        reader.header[0].orientation = 1
    return FOREIGN if status == NEEDS_MORE and reader.size != limit else status


@helper
def _upright_size(header: Header) -> tuple[int, int]:
    return (header.width, header.height) if header.orientation >= 5 else (header.height, header.width)


@routine
def probe(reader: Reader, inputs: Pointer[Input], count: int, most_pixels: int, is_patient: int) -> int:
    """Find the JPEGs among `inputs`, and their sizes. Returns how many others there are.

    Unless it is patient, it gives up with -1 once reads prove slow.
    """
    others, slow, header = 0, 0, reader.header[0]
    for number in range(count):
        given, limit, status = inputs[number], _FIRST_READ, NEEDS_MORE
        start = nanoseconds()
        while status == NEEDS_MORE:
            status, limit = _read(reader, given, limit), 8 * limit
        slow += nanoseconds() - start > _SLOW_READ
        if not is_patient and slow > 1 + number // 16:  # a busy core also makes a read slow now and then
            return -1
        given.stamp = checksum(reader.data, min(reader.size, _FIRST_READ), reader.decoder.spare) ^ reader.file_size
        given.stamp ^= given.modified << 20
        if status == DONE and header.height * header.width <= most_pixels:
            given.kind = JPEG
            if not address(given.index.known):
                given.index.size = record_size(header) if header.decodable else 0
            given.height, given.width = _upright_size(header)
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
    if status != DONE:
        return FOREIGN
    height, width = _upright_size(reader.header[0])
    return DONE if height == given.height and width == given.width else CHANGED


@routine
def load(reader: Reader, given: Input, wanted: Region) -> int:
    """Make `given.picture` hold the wanted region, until the reader's next use."""
    status = fetch(reader, given)
    if status != DONE:
        return status
    start = nanoseconds()
    status = decode(reader.decoder, reader.header[0], reader.data, reader.size, given.index, wanted, given.picture)
    given.decoding = nanoseconds() - start
    return status
