"""Drive the JPEG decoder alone, with no Pillow behind it, on bytes that end at a guard page."""

import ctypes

import numpy as np

from pixfeed.backends.cpu.backend import _workspace
from pixfeed.decoders.reader import DECODABLE, JPEG, Input, load, probe
from pixfeed.native.picture import DONE, FOREIGN, Region
from pixfeed.system.buffer import Buffer, reserve

_file = np.zeros(1, Buffer.dtype)


class NativeJpeg:
    def __init__(self, data):
        self.data, self.given = data, np.zeros(1, Input.dtype)
        self._place()
        probe(_workspace.address, self.given, 1, 1 << 24, DECODABLE, True)
        self.height, self.width = self.given["height"].item(), self.given["width"].item()
        self.record, self.indexed = np.zeros(self.given["index"]["size"].item(), np.uint8), False

    def _place(self):
        assert reserve(_file, len(self.data))
        start = _file["start"].item() + _file["capacity"].item() - len(self.data)
        ctypes.memmove(start, self.data, len(self.data))
        self.given["data"], self.given["size"], self.given["exif"] = start, len(self.data), True

    def decode(self, window=None):
        """(status, pixels) for (top, left, bottom, right). The first call scans, and later ones use its index."""
        if self.given["kind"] != JPEG:
            return FOREIGN, None
        self._place()
        top, left, bottom, right = window = window or (0, 0, self.height, self.width)
        record = self.record.ctypes.data
        self.given["index"] = (record * self.indexed, record * (not self.indexed), len(self.record), 0)
        status = load(_workspace.address, self.given, np.array([window], Region.dtype))
        if status != DONE:
            return status, None
        self.indexed = True
        data, _, pitch, _, plane, transposed = self.given["picture"].item()
        down, across = (1, pitch) if transposed else (pitch, 1)
        size = 2 * plane + (bottom - top - 1) * down + (right - left - 1) * across + 1
        memory = ctypes.string_at(data + top * down + left * across, size)
        return status, np.ndarray((bottom - top, right - left, 3), np.uint8, memory, strides=(down, across, plane))

    def random_window(self, rng):
        top, bottom = sorted(rng.choice(self.height + 1, 2, replace=False).tolist())
        left, right = sorted(rng.choice(self.width + 1, 2, replace=False).tolist())
        return top, left, bottom, right
