"""Caffe's Datum, a protobuf message of seven fields. Pixels stay where they are, which no protobuf library offers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5
_CHANNELS, _HEIGHT, _WIDTH, _DATA, _LABEL, _FLOATS, _ENCODED = range(1, 8)
_FIRST_TAGS = b"\x08\x10\x18\x22\x28"  # no image format starts with one of these
_LOOSE_FLOAT = np.dtype([("tag", "u1"), ("value", "<f4")])
_MOST_FIELDS = 1000


@dataclass(frozen=True)
class Datum:
    planes: NDArray[Any] | None  # (C, H, W), or None where the record holds an image file
    file: memoryview
    label: int


def is_datum(value: memoryview) -> bool:
    return len(value) > 0 and value[0] in _FIRST_TAGS


def _varint(value: memoryview, at: int) -> tuple[int, int]:
    number = 0
    for count, byte in enumerate(value[at : at + 10]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, at + count + 1
    raise ValueError(f"its Datum is damaged: the number at byte {at} does not end")


def _fields(value: memoryview) -> tuple[dict[int, int], memoryview, list[NDArray[np.float32]]]:
    numbers: dict[int, int] = {}
    floats: list[NDArray[np.float32]] = []
    at, data = 0, value[:0]
    for _ in range(_MOST_FIELDS):
        if at == len(value):
            return numbers, data, floats
        tag, start = _varint(value, at)
        field, form = tag >> 3, tag & 7
        if form == _VARINT and field:
            numbers[field], at = _varint(value, start)
        elif form == _FIXED32 and field == _FLOATS and start == at + 1 and at + 5 <= len(value):
            run = np.frombuffer(value, _LOOSE_FLOAT, (len(value) - at) // 5, at)
            count = int(np.append(run["tag"] != tag, True).argmax())
            floats.append(run["value"][:count])
            at += 5 * count
        elif form in (_BYTES, _FIXED32, _FIXED64) and field:
            length, start = _varint(value, start) if form == _BYTES else (4 if form == _FIXED32 else 8, start)
            at = start + length
            if at > len(value):
                raise ValueError(
                    f"its Datum is cut short: it declares {length:,} bytes, and {len(value) - start:,} are left"
                )
            data = value[start:at] if field == _DATA else data
            floats += [np.frombuffer(value, "<f4", length // 4, start)] if field == _FLOATS else []
        else:
            raise ValueError(f"it is not a Caffe Datum: byte {at} is no field's tag")
    raise ValueError(f"it is not a Caffe Datum: it has over {_MOST_FIELDS} fields")


def parse_datum(value: memoryview) -> Datum:
    """Raises ValueError for a damaged one."""
    numbers, data, floats = _fields(value)
    label = (numbers.get(_LABEL, 0) + 2**31) % 2**32 - 2**31
    if numbers.get(_ENCODED):
        return Datum(None, data, label)
    channels, height, width = (numbers.get(field, 0) for field in (_CHANNELS, _HEIGHT, _WIDTH))
    values = np.concatenate(floats) if floats and not data else np.frombuffer(data, np.uint8)
    if not 0 < values.size == channels * height * width:
        raise ValueError(f"its Datum declares {channels} x {height} x {width} values, but holds {values.size:,}")
    return Datum(values.reshape(channels, height, width), data, label)
