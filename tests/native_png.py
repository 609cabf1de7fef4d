"""Drive the PNG decoder and its inflater alone, with no Pillow behind them, on bytes that end at guard pages."""

import ctypes

import numpy as np

from pixfeed.decoders.decoding import Decoding
from pixfeed.decoders.dispatch import ENTRIES_ADDRESS, link_decoders, number_of
from pixfeed.decoders.png.blocks import STREAM_PADDING
from pixfeed.decoders.png.decoder import PNG
from pixfeed.decoders.png.index import Entry
from pixfeed.decoders.png.inflate import ENDED, OVERSHOOT_BYTES, PAUSED, Inflater, inflate, start_inflating
from pixfeed.decoders.probing import probe_files
from pixfeed.decoders.reader import load_image, thread_reader
from pixfeed.decoders.records import INDEX_WRITTEN, Input
from pixfeed.native.hashing import checksum
from pixfeed.native.picture import DONE, Region
from pixfeed.system.buffer import Buffer, reserve

_buffers = {}


def guarded(name, data):
    """The address of a copy of these bytes that ends at a guard page. It lasts until the next with that name."""
    buffer = _buffers.setdefault(name, np.zeros(1, Buffer.dtype))
    assert reserve(buffer, len(data))
    start = buffer["start"].item() + buffer["capacity"].item() - len(data)
    ctypes.memmove(start, data, len(data))
    return start


def inflated(stream, most, pause_every):
    """The bytes of a bare deflate stream; or None if it is not sound, or has `most` bytes or more."""
    inflater = np.zeros(1, Inflater.dtype)
    inflater["stream"]["data"] = guarded("stream", stream + bytes(STREAM_PADDING))
    inflater["stream"]["size"] = len(stream)
    out = guarded("out", bytes(most + OVERSHOOT_BYTES))
    if not start_inflating(inflater, 0, out):
        return None
    for limit in [*range(pause_every, most, pause_every), most]:
        outcome = inflate(inflater, out + limit)
        if outcome != PAUSED:
            break
    return ctypes.string_at(out, inflater["out"].item() - out) if outcome == ENDED else None


def forged(record, sound):
    """A changed record, with a stamp that passes for that of the sound one's file."""
    stamped = np.frombuffer(sound[:24] + record[24:], np.uint8).copy()
    stamp = stamped[:24].view(np.int64)
    stamp[2] = len(stamped)
    stamp[1] = checksum(stamped[16:], len(stamped) - 16, np.zeros(64, np.uint8))
    return stamped.tobytes()


class NativePng:
    """Its first `decode` scans the file, and later ones use the `record` that this left."""

    def __init__(self, data):
        self.data = data
        self.table = np.zeros(1, Input.dtype)
        self._place()
        probe_files(self.table, Decoding(mode="unchanged"), 1 << 24)
        assert self.table["recognition"]["decoder"] == number_of(PNG)
        link_decoders(1 << number_of(PNG), has_gpu=False)
        self.height, self.width, _, self.channels, value_type, *_ = self.table["header"].item()
        self.dtype = np.dtype(np.uint16 if value_type else np.uint8)
        self.room = self.table["index"]["size"].item()
        self.record = b""

    @property
    def index_outcome(self):
        return self.table["index"]["outcome"].item()

    @staticmethod
    def entry_offsets(record):
        offsets = [24]  # after the stamp
        while offsets[-1] < len(record):
            [entry] = np.frombuffer(record, Entry.dtype, 1, offsets[-1])
            offsets.append(offsets[-1] + entry.nbytes + int(entry["packed_size"]))
        return offsets[:-1]

    def _place(self):
        self.table["location"]["data"] = guarded("file", self.data)
        self.table["location"]["size"] = len(self.data)

    def decode(self, window=None):
        """(status, pixels) for (top, left, bottom, right)."""
        self._place()
        window = window or (0, 0, self.height, self.width)
        slot = self.table["index"]
        slot[:] = 0
        slot["size"] = len(self.record) or self.room
        slot["known" if self.record else "fresh"] = guarded("record", self.record or bytes(self.room))
        status = load_image(thread_reader.address, ENTRIES_ADDRESS, self.table, np.array([window], Region.dtype))
        if self.index_outcome == INDEX_WRITTEN:
            self.record = ctypes.string_at(slot["fresh"].item(), slot["size"].item())
        return status, self._pixels(*window) if status == DONE else None

    def _pixels(self, top, left, bottom, right):
        data, _, row_pitch, pixel_pitch, *_ = self.table["picture"].item()
        down, across, value = np.array([row_pitch, pixel_pitch, 1]) * self.dtype.itemsize
        size = (bottom - top - 1) * down + (right - left) * across
        memory = ctypes.string_at(int(data + top * down + left * across), int(size))
        shape = (bottom - top, right - left, self.channels)
        return np.ndarray(shape, self.dtype, memory, strides=(down, across, value))

    def random_window(self, rng):
        top, bottom = sorted(rng.choice(self.height + 1, 2, replace=False).tolist())
        left, right = sorted(rng.choice(self.width + 1, 2, replace=False).tolist())
        return top, left, bottom, right
