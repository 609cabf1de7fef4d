"""Parse Caffe's Datum records, leaving their pixels where they are, which no protobuf library offers.

A Datum is a protobuf message with these fields:

    1 channels, 2 height, 3 width
    4 data          (C, H, W) bytes, or an image file
    5 label
    6 float_data    (C, H, W) floats, in place of `data`
    7 encoded       whether `data` is an image file

A message is a row of fields, in any order. Each starts with a tag: its number times 8, plus a "wire type" that says how
its value is stored. Tags, whole numbers and lengths are varints: groups of seven bits, the lowest first, in bytes whose
top bit says that another follows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Field numbers.
_CHANNELS = 1
_HEIGHT = 2
_WIDTH = 3
_DATA = 4
_LABEL = 5
_FLOAT_DATA = 6
_ENCODED = 7

# Wire types.
_VARINT = 0
_FIXED64 = 1
_LENGTH_AND_BYTES = 2
_FIXED32 = 5
_FIXED_LENGTHS = {_FIXED32: 4, _FIXED64: 8}

_FIRST_TAGS = b"\x08\x10\x18\x22\x28"  # those of fields 1 to 5; no image format starts with one of these bytes
_TAGGED_FLOAT = np.dtype([("tag", "u1"), ("value", "<f4")])
_LONGEST_VARINT = 10
_MOST_FIELDS = 1000  # so that junk is soon refused; a run of floats counts as one


@dataclass(frozen=True)
class Datum:
    """A parsed record. Its planes, unless they are floats, and its data are views of the record's own bytes."""

    planes: NDArray[Any] | None  # (C, H, W), or None where `data` is an image file
    data: memoryview
    label: int


def is_datum(record: memoryview) -> bool:
    """Whether a record starts as a Datum does, and not as an image file."""
    return len(record) > 0 and record[0] in _FIRST_TAGS


def parse_datum(record: memoryview) -> Datum:
    """Parse a record. Raises ValueError if it is damaged, or no Datum."""
    numbers, data, float_runs = _read_fields(record)
    label = (numbers.get(_LABEL, 0) + 2**31) % 2**32 - 2**31  # its low 32 bits, with their sign
    if numbers.get(_ENCODED):
        return Datum(None, data, label)
    channels = numbers.get(_CHANNELS, 0)
    height = numbers.get(_HEIGHT, 0)
    width = numbers.get(_WIDTH, 0)
    values = np.concatenate(float_runs) if float_runs and not data else np.frombuffer(data, np.uint8)
    if values.size == 0 or values.size != channels * height * width:
        raise ValueError(f"its Datum declares {channels} x {height} x {width} values, but holds {values.size:,}")
    return Datum(values.reshape(channels, height, width), data, label)


def _read_fields(record: memoryview) -> tuple[dict[int, int], memoryview, list[NDArray[np.float32]]]:
    """The whole numbers by their fields, the bytes of `data`, and the pieces of `float_data`. Others are skipped."""
    numbers: dict[int, int] = {}
    data = record[:0]
    float_runs: list[NDArray[np.float32]] = []
    position = 0
    for _ in range(_MOST_FIELDS):
        if position == len(record):
            return numbers, data, float_runs
        tag, start = _read_varint(record, position)
        field = tag >> 3
        wire_type = tag & 7
        if field == 0 or wire_type not in (_VARINT, _LENGTH_AND_BYTES, _FIXED32, _FIXED64):
            raise ValueError(f"it is not a Caffe Datum: byte {position} is no field's tag")

        if wire_type == _VARINT:
            numbers[field], position = _read_varint(record, start)
            continue
        if wire_type == _FIXED32 and field == _FLOAT_DATA:
            run = _read_tagged_floats(record, position, tag)
            if len(run) > 0:
                float_runs.append(run)
                position += len(run) * _TAGGED_FLOAT.itemsize
                continue

        if wire_type == _LENGTH_AND_BYTES:
            length, start = _read_varint(record, start)
        else:
            length = _FIXED_LENGTHS[wire_type]
        position = start + length
        if position > len(record):
            left = len(record) - start
            raise ValueError(f"its Datum is cut short: it declares {length:,} bytes, and {left:,} are left")
        if field == _DATA:
            data = record[start:position]
        elif field == _FLOAT_DATA:
            float_runs.append(np.frombuffer(record, "<f4", count=length // 4, offset=start))
    raise ValueError(f"it is not a Caffe Datum: it has over {_MOST_FIELDS} fields")


def _read_varint(record: memoryview, position: int) -> tuple[int, int]:
    """The number at a position, and the position after it."""
    number = 0
    for count, byte in enumerate(record[position : position + _LONGEST_VARINT]):
        number |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return number, position + count + 1
    raise ValueError(f"its Datum is damaged: the number at byte {position} does not end")


def _read_tagged_floats(record: memoryview, position: int, tag: int) -> NDArray[np.float32]:
    """The floats that follow each other from a position, each after a one-byte tag of its own, as Caffe writes them.

    There are as many as the image has values, so they are read at once, and not as fields.
    """
    most = (len(record) - position) // _TAGGED_FLOAT.itemsize
    candidates = np.frombuffer(record, _TAGGED_FLOAT, count=most, offset=position)
    ends_run = np.append(candidates["tag"] != tag, True)
    floats: NDArray[np.float32] = candidates["value"][: ends_run.argmax()]
    return floats
