"""Parse a JPEG up to its first scan.

A file is a series of segments. Each has a marker (0xFF and a byte that says what it is), a two-byte length that counts
itself, and a body. The parser checks every segment against the file's length, and every count and table number against
the array that it will index, so that the rest of the decoder can trust a `JpegHeader`. Anything unusual makes the file
FOREIGN, which leaves it to Pillow.
"""

from typing import Annotated

from pixfeed.decoders.jpeg.exif import ABSENT, UNCLEAR, exif_orientation, xmp_orientation
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Ints, Pointer, Struct, clear, find
from pixfeed.native.picture import DONE, FOREIGN, NEEDS_MORE

MOST_BLOCKS = 10  # in one MCU, by the standard
FIRST_AC_TABLE = 4  # we number a file's Huffman tables 0 to 3 for DC, and 4 to 7 for AC
_INDEX_BLOCKS = 12  # the most blocks between two entries of a seek index
_INDEX_MCUS = 8  # and the most MCUs
_LONGEST_SIDE = 65500  # libjpeg's limit

_START_OF_IMAGE = 0xFFD8

# The second bytes of the other markers, by their names in the standard.
_SOF0 = 0xC0  # start of a baseline frame
_SOF1 = 0xC1  # start of an extended sequential frame
_DHT = 0xC4  # Huffman tables
_SOS = 0xDA  # start of the scan
_DQT = 0xDB  # quantisation tables
_DRI = 0xDD  # restart interval
_APP0 = 0xE0  # JFIF; the first of the segments for applications
_APP1 = 0xE1  # EXIF or XMP
_APP14 = 0xEE  # Adobe's colour transform
_APP15 = 0xEF
_COM = 0xFE  # comment

_ADOBE_YCBCR = 1


class Component(Struct):
    """One channel of the file, such as luma, and the tables that it is coded with."""

    identifier: int
    across: int  # blocks per MCU
    down: int
    quant_table: int
    dc_table: int  # 0 to 3
    ac_table: int  # 4 to 7


class JpegHeader(Struct):
    """What the segments before the scan say, and the grid of MCUs that follows from it."""

    height: int  # as stored, before the orientation is applied
    width: int
    orientation: int  # 1 to 8, as in EXIF
    decodable: int  # false if we can check the scan, but only Pillow can make its pixels
    component_count: int
    components: Annotated[Pointer[Component], 4]
    mcu_height: int  # in pixels
    mcu_width: int
    mcu_rows: int
    mcu_columns: int
    mcu_blocks: int  # in one MCU
    block_component: Annotated[Ints, MOST_BLOCKS]  # the component of each of those blocks
    restart_interval: int  # MCUs between two restart markers, or 0 if there are none
    index_step: int  # MCUs between two entries of the seek index
    index_columns: int  # entries in each row of MCUs
    scan_start: int  # the file offset of the Huffman-coded bytes
    huffman_at: Annotated[Ints, 8]  # file offsets of the tables; 0 where one is not defined
    quant_at: Annotated[Ints, 4]


@helper
def _read_uint16(data: Bytes) -> int:
    return int((data[0] << 8) | data[1])


@routine
def _read_tables(header: JpegHeader, data: Bytes, offset: int, end: int, marker: int) -> int:
    """Note where the tables of a DQT or DHT segment are. Returns whether they fill the segment exactly."""
    while offset < end:
        kind = data[offset] >> 4  # in a DQT, 1 means two bytes to a value; in a DHT, it means AC
        number = data[offset] & 15
        if kind > 1 or number > 3 or offset + 17 > end:
            return False
        if marker == _DQT:
            header.quant_at[number] = offset
            offset += 65 + 64 * kind  # this byte, and 64 values
        else:
            header.huffman_at[FIRST_AC_TABLE * kind + number] = offset + 1
            symbol_count = 0
            for code_length in range(1, 17):
                symbol_count += data[offset + code_length]
            if symbol_count > 256:
                return False
            offset += 17 + symbol_count  # this byte, 16 counts, and the symbols
    return offset == end


@routine
def _read_frame(header: JpegHeader, body: Bytes, length: int) -> int:
    """Read the image's size and components from a SOF segment. Returns whether it is one that we handle.

    The body has the bits per sample, the height, the width, the number of components, and three bytes for each.
    """
    if header.component_count:  # a second frame
        return False
    if length < 9 or body[0] != 8 or body[5] > 4 or length != 6 + 3 * body[5]:
        return False
    height = _read_uint16(body + 1)
    width = _read_uint16(body + 3)
    component_count = body[5]
    header.height = height
    header.width = width
    header.component_count = component_count

    for number in range(header.component_count):
        entry = body + (6 + 3 * number)
        across = entry[1] >> 4
        down = entry[1] & 15
        if across == 0 or across > 4 or down == 0 or down > 4 or entry[2] > 3:
            return False
        if header.component_count == 1:  # a lone component is never interleaved, whatever its factors say
            across = down = 1
        if header.mcu_blocks + across * down > MOST_BLOCKS:
            return False
        component = header.components[number]
        quant_table = entry[2]
        component.identifier = entry[0]
        component.across = across
        component.down = down
        component.quant_table = quant_table
        for _ in range(across * down):
            header.block_component[header.mcu_blocks] = number
            header.mcu_blocks += 1
        header.mcu_width = max(header.mcu_width, 8 * across)
        header.mcu_height = max(header.mcu_height, 8 * down)

    header.mcu_rows = (header.height + header.mcu_height - 1) // header.mcu_height
    header.mcu_columns = (header.width + header.mcu_width - 1) // header.mcu_width
    header.index_step = min(_INDEX_BLOCKS // header.mcu_blocks, _INDEX_MCUS)
    header.index_columns = (header.mcu_columns + header.index_step - 1) // header.index_step
    return min(header.height, header.width) > 0 and max(header.height, header.width) <= _LONGEST_SIDE


@routine
def _read_scan(header: JpegHeader, body: Bytes, length: int) -> int:
    """Read each component's tables from a SOS segment. Returns whether the scan holds the whole image.

    The body has the number of components, two bytes for each, the first and the last coefficient in the scan, and a
    byte that only progressive files use.
    """
    count = header.component_count
    if count == 0 or length != 4 + 2 * count or body[0] != count:
        return False
    for number in range(count):
        component = header.components[number]
        tables = body[2 + 2 * number]  # four bits each for the DC and the AC table, neither of which may pass 3
        if body[1 + 2 * number] != component.identifier or (tables & 0xCC):
            return False
        if number and component.identifier <= header.components[number - 1].identifier:
            header.decodable = False  # libjpeg treats repeated identifiers, and "R", "G", "B", in ways of its own
        component.dc_table = tables >> 4
        component.ac_table = FIRST_AC_TABLE + (tables & 3)
        if header.huffman_at[component.dc_table] == 0 or header.huffman_at[component.ac_table] == 0:
            return False
        if header.quant_at[component.quant_table] == 0:
            return False

    # We make the pixels of grey files, and of those with up to 2 x 2 luma blocks and two chroma blocks to an MCU.
    luma = header.components[0]
    if count != 1 and (
        count != 3 or max(luma.across, luma.down) > 2 or header.mcu_blocks != luma.across * luma.down + 2
    ):
        header.decodable = False
    has_all_coefficients = _read_uint16(body + (length - 3)) == 63  # from 0, in the high byte, to 63
    return has_all_coefficients and body[length - 1] == 0


@routine
def parse_header(headers: Pointer[JpegHeader], data: Bytes, size: int) -> int:
    """Fill `headers[0]` from the first `size` bytes of a file. Returns DONE, NEEDS_MORE or FOREIGN."""
    clear(headers, 1)
    header = headers[0]
    header.decodable = True
    if size < 4 or _read_uint16(data) != _START_OF_IMAGE:
        return FOREIGN

    offset = 2
    from_exif = ABSENT  # the orientation, by each of the two places where it may be
    from_xmp = ABSENT
    exif_segments = 0
    is_jfif = False
    adobe_transform = _ADOBE_YCBCR
    marker = 0
    while marker != _SOS:
        if offset + 4 > size:
            return NEEDS_MORE
        marker = data[offset + 1]
        body = data + (offset + 4)
        length = _read_uint16(data + (offset + 2)) - 2  # of the body
        if data[offset] == 0xFF and marker == 0xFF:  # a fill byte
            offset += 1
            continue
        if data[offset] != 0xFF or length < 0:
            return FOREIGN
        offset += 4 + length
        if offset > size:
            return NEEDS_MORE

        is_regular = 1
        if marker == _DQT or marker == _DHT:
            is_regular = _read_tables(header, data, offset - length, offset, marker)
        elif marker == _SOF0 or marker == _SOF1:
            is_regular = _read_frame(header, body, length)
        elif marker == _SOS:
            is_regular = _read_scan(header, body, length)
        elif marker == _DRI and length == 2:
            header.restart_interval = _read_uint16(body)
        elif marker == _APP0 and length >= 14 and find(body, 5, "JFIF\0") == 0:
            is_jfif = True
        elif marker == _APP14 and length >= 12 and find(body, 5, "Adobe") == 0:
            adobe_transform = body[11]
        elif marker == _APP1 and length >= 6 and find(body, 6, "Exif\0\0") == 0:
            exif_segments += 1
            if exif_segments == 1:  # Pillow appends later ones, which leaves the first directory as it is
                from_exif = exif_orientation(body + 6, length - 6)
        elif marker == _APP1 and length >= 29 and find(body, 29, "http://ns.adobe.com/xap/1.0/\0") == 0:
            from_xmp = xmp_orientation(body, length)
        elif marker != _COM and (marker < _APP0 or marker > _APP15):
            is_regular = 0
        if not is_regular:
            return FOREIGN

    orientation = from_xmp if from_exif == ABSENT else from_exif
    if orientation == UNCLEAR:
        return FOREIGN
    header.orientation = orientation if 1 <= orientation <= 8 else 1
    header.scan_start = offset
    if header.component_count == 3 and not is_jfif and adobe_transform != _ADOBE_YCBCR:
        header.decodable = False
    return DONE
