"""Drive the JPEG decoder alone, with no Pillow behind it, on bytes that end at a guard page."""

import ctypes

import numpy as np

from pixfeed.decoders.decoding import DEFAULT
from pixfeed.decoders.dispatch import ENTRIES_ADDRESS, link_decoders, number_of
from pixfeed.decoders.jpeg.decoder import JPEG
from pixfeed.decoders.probing import probe_files
from pixfeed.decoders.reader import load_image, thread_reader
from pixfeed.decoders.records import Input
from pixfeed.native.picture import DONE, FOREIGN, Region
from pixfeed.system.buffer import Buffer, reserve

MOST_PIXELS = 1 << 24
_file = np.zeros(1, Buffer.dtype)


class NativeJpeg:
    def __init__(self, data):
        self.data = data
        self.table = np.zeros(1, Input.dtype)
        self._place()
        probe_files(self.table, DEFAULT, MOST_PIXELS)
        self.height = self.table["header"]["height"].item()
        self.width = self.table["header"]["width"].item()
        self.record = np.zeros(self.table["index"]["size"].item(), np.uint8)
        self.is_indexed = False

    @property
    def index_outcome(self):
        return self.table["index"]["outcome"].item()

    def _place(self):
        """Put the bytes right before the guard page."""
        assert reserve(_file, len(self.data))
        start = _file["start"].item() + _file["capacity"].item() - len(self.data)
        ctypes.memmove(start, self.data, len(self.data))
        self.table["location"]["data"] = start
        self.table["location"]["size"] = len(self.data)

    def decode(self, window=None):
        """(status, pixels) for (top, left, bottom, right). The first call scans, and later ones use its index."""
        if self.table["recognition"]["decoder"] != number_of(JPEG):
            return FOREIGN, None
        link_decoders(1 << number_of(JPEG), has_gpu=False)
        self._place()
        window = window or (0, 0, self.height, self.width)
        slot = self.table["index"]
        slot[:] = 0
        slot["known" if self.is_indexed else "fresh"] = self.record.ctypes.data
        slot["size"] = len(self.record)
        status = load_image(thread_reader.address, ENTRIES_ADDRESS, self.table, np.array([window], Region.dtype))
        if status != DONE:
            return status, None
        self.is_indexed = True
        return status, self._pixels(*window)

    def _pixels(self, top, left, bottom, right):
        data, _, pitch, _, plane, transposed = self.table["picture"].item()
        down, across = (1, pitch) if transposed else (pitch, 1)
        size = 2 * plane + (bottom - top - 1) * down + (right - left - 1) * across + 1
        memory = ctypes.string_at(data + top * down + left * across, size)
        return np.ndarray((bottom - top, right - left, 3), np.uint8, memory, strides=(down, across, plane))

    def random_window(self, rng):
        top, bottom = sorted(rng.choice(self.height + 1, 2, replace=False).tolist())
        left, right = sorted(rng.choice(self.width + 1, 2, replace=False).tolist())
        return top, left, bottom, right
