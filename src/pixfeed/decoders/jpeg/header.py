"""Parse a JPEG up to its first scan."""

from typing import Annotated

from pixfeed.decoders.jpeg.exif import ABSENT, UNCLEAR, exif_orientation, xmp_orientation
from pixfeed.native.compiler import helper, routine
from pixfeed.native.memory import Bytes, Ints, Pointer, Struct, clear, find
from pixfeed.native.picture import DONE, FOREIGN, NEEDS_MORE

MOST_BLOCKS = 10  # in one MCU, by the standard
_INDEX_BLOCKS = 12  # the most blocks between two entries of a seek index

_SOF0, _SOF1, _DHT, _SOS, _DQT, _DRI = 0xC0, 0xC1, 0xC4, 0xDA, 0xDB, 0xDD
_APP0, _APP1, _APP14, _APP15, _COM = 0xE0, 0xE1, 0xEE, 0xEF, 0xFE


class Component(Struct):
    name: int
    across: int  # blocks per MCU
    down: int
    quant_table: int
    dc_table: int  # 0 to 3
    ac_table: int  # 4 to 7


class Header(Struct):
    height: int  # as stored, before the orientation is applied
    width: int
    orientation: int  # 1 to 8
    decodable: int  # false if we can check the scan, but only Pillow can make its pixels
    component_count: int
    components: Annotated[Pointer[Component], 4]
    mcu_height: int
    mcu_width: int
    mcu_rows: int
    mcu_columns: int
    mcu_blocks: int
    block_component: Annotated[Ints, MOST_BLOCKS]
    restart_interval: int
    index_step: int  # MCUs between two entries of the seek index
    index_columns: int
    scan_start: int
    huffman_at: Annotated[Ints, 8]  # file offsets of the tables; 0 where one is not defined
    quant_at: Annotated[Ints, 4]


@helper
def _word(at: Bytes) -> int:
    return int(at[0] << 8 | at[1])


@routine
def _read_tables(header: Header, data: Bytes, at: int, end: int, marker: int) -> int:
    while at < end:
        kind, number = data[at] >> 4, data[at] & 15
        if kind > 1 or number > 3 or at + 17 > end:
            return False
        if marker == _DQT:
            header.quant_at[number] = at
            at += 65 + 64 * kind
        else:
            header.huffman_at[4 * kind + number] = at + 1
            symbols = 0
            for length in range(1, 17):
                symbols += data[at + length]
            if symbols > 256:
                return False
            at += 17 + symbols
    return at == end


@routine
def _read_frame(header: Header, body: Bytes, length: int) -> int:
    if header.component_count or length < 9 or body[0] != 8 or body[5] > 4 or length != 6 + 3 * body[5]:
        return False
    header.height, header.width, header.component_count = _word(body + 1), _word(body + 3), body[5]
    for number in range(header.component_count):
        component, entry = header.components[number], body + (6 + 3 * number)
        across, down = entry[1] >> 4, entry[1] & 15
        if across == 0 or across > 4 or down == 0 or down > 4 or entry[2] > 3:
            return False
        if header.component_count == 1:  # a lone component is never interleaved, whatever its factors say
            across = down = 1
        if header.mcu_blocks + across * down > MOST_BLOCKS:
            return False
        component.name, component.across, component.down, component.quant_table = entry[0], across, down, entry[2]
        for _ in range(across * down):
            header.block_component[header.mcu_blocks] = number
            header.mcu_blocks += 1
        header.mcu_width, header.mcu_height = max(header.mcu_width, 8 * across), max(header.mcu_height, 8 * down)
    header.mcu_rows = (header.height + header.mcu_height - 1) // header.mcu_height
    header.mcu_columns = (header.width + header.mcu_width - 1) // header.mcu_width
    header.index_step = min(_INDEX_BLOCKS // header.mcu_blocks, 8)
    header.index_columns = (header.mcu_columns + header.index_step - 1) // header.index_step
    return min(header.height, header.width) > 0 and max(header.height, header.width) <= 65500  # libjpeg's limit


@routine
def _read_scan(header: Header, body: Bytes, length: int) -> int:
    """Accept only a scan that holds every coefficient of every component."""
    count = header.component_count
    if count == 0 or length != 4 + 2 * count or body[0] != count:
        return False
    for number in range(count):
        component, tables = header.components[number], body[2 + 2 * number]
        if body[1 + 2 * number] != component.name or tables & 0xCC:
            return False
        if number and component.name <= header.components[number - 1].name:
            header.decodable = False  # libjpeg has its own ideas about repeated names and about "RGB"
        component.dc_table, component.ac_table = tables >> 4, 4 + (tables & 3)
        if header.huffman_at[component.dc_table] == 0 or header.huffman_at[component.ac_table] == 0:
            return False
        if header.quant_at[component.quant_table] == 0:
            return False
    luma = header.components[0]
    if count != 1 and (
        count != 3 or max(luma.across, luma.down) > 2 or header.mcu_blocks != luma.across * luma.down + 2
    ):
        header.decodable = False
    return _word(body + (length - 3)) == 63 and body[length - 1] == 0


@routine
def parse_header(headers: Pointer[Header], data: Bytes, size: int) -> int:
    """Fill `headers[0]` from the first `size` bytes of a file. Returns DONE, NEEDS_MORE or FOREIGN."""
    clear(headers, 1)
    header = headers[0]
    header.decodable = True
    if size < 4 or _word(data) != 0xFFD8:
        return FOREIGN
    at, exif, xmp, exif_segments, jfif, adobe_transform = 2, ABSENT, ABSENT, 0, False, 1
    marker = 0
    while marker != _SOS:
        if at + 4 > size:
            return NEEDS_MORE
        marker, body, length = data[at + 1], data + (at + 4), _word(data + (at + 2)) - 2
        if data[at] == 0xFF and marker == 0xFF:  # a fill byte
            at += 1
            continue
        if data[at] != 0xFF or length < 0:
            return FOREIGN
        at += 4 + length
        if at > size:
            return NEEDS_MORE
        regular = 1
        if marker == _DQT or marker == _DHT:
            regular = _read_tables(header, data, at - length, at, marker)
        elif marker == _SOF0 or marker == _SOF1:
            regular = _read_frame(header, body, length)
        elif marker == _SOS:
            regular = _read_scan(header, body, length)
        elif marker == _DRI and length == 2:
            header.restart_interval = _word(body)
        elif marker == _APP0 and length >= 14 and find(body, 5, "JFIF\0") == 0:
            jfif = True
        elif marker == _APP14 and length >= 12 and find(body, 5, "Adobe") == 0:
            adobe_transform = body[11]
        elif marker == _APP1 and length >= 6 and find(body, 6, "Exif\0\0") == 0:
            exif_segments += 1
            if exif_segments == 1:  # Pillow appends later ones, which leaves the first directory as it is
                exif = exif_orientation(body + 6, length - 6)
        elif marker == _APP1 and length >= 29 and find(body, 29, "http://ns.adobe.com/xap/1.0/\0") == 0:
            xmp = xmp_orientation(body, length)
        elif marker != _COM and (marker < _APP0 or marker > _APP15):
            regular = 0
        if not regular:
            return FOREIGN
    orientation = xmp if exif == ABSENT else exif
    if orientation == UNCLEAR:
        return FOREIGN
    header.orientation = orientation if 1 <= orientation <= 8 else 1
    header.scan_start = at
    if header.component_count == 3 and not jfif and adobe_transform != 1:
        header.decodable = False
    return DONE
