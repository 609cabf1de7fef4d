"""The table of a job's input images: their sizes now, and how to get their pixels later."""

import ctypes
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders import pillow
from pixfeed.decoders import read_ahead as ahead
from pixfeed.decoders.jpeg.decoder import decode
from pixfeed.decoders.locations import (
    InArrays,
    InBytes,
    InFiles,
    InMemory,
    InParts,
    InStack,
    OnDevice,
    Pending,
    Stored,
    is_dense,
)
from pixfeed.decoders.reader import (
    CACHED,
    COLD,
    DECODABLE,
    DISTANT,
    HOST_LOADERS,
    JPEG,
    OTHER,
    PIXELS,
    Input,
    Reader,
    probe,
)
from pixfeed.errors import BadSample, ChangedError, FileChanged
from pixfeed.native.picture import DONE
from pixfeed.plan.primitives import LARGEST, Images
from pixfeed.support.addresses import address_of
from pixfeed.support.dtypes import dtype_name
from pixfeed.support.tensors import picture_of_tensor
from pixfeed.system.machine import usable_cores
from pixfeed.system.thread_local import ThreadStruct

_HAS_SPARE_CORE = usable_cores() > 1
_reader = ThreadStruct(Reader)


def picture_of(array: NDArray[Any], transposed: bool = False) -> tuple[int, ...]:
    """The fields of a Picture, for a dense (..., H, W, C) array."""
    row, pixel, channel = (stride // array.itemsize for stride in array.strides[-3:])
    return address_of(array), array.shape[-1], row, pixel, channel, transposed


def _dense(image: NDArray[Any]) -> NDArray[Any]:
    return image if is_dense(image) else np.array(image, image.dtype.name, order="C")


def _address(data: bytes | memoryview) -> int:
    return int(np.frombuffer(data, np.uint8).ctypes.data)


class Inputs:
    """Making this reads headers. For the first file that is not an image it raises BadSample.

    With `lists_failures` it carries on instead, and each such file's error is in `failures`.
    """

    images: Images

    def __init__(
        self,
        stored: Stored | Pending | OnDevice,
        exif: bool | None,
        lists_failures: bool = False,
        samples: NDArray[np.int64] | None = None,
    ) -> None:
        self._stored = stored
        self._exif = exif
        self._samples = samples
        self._lists_failures = lists_failures
        self.failures: list[BadSample] = []
        channels, dtype, self.encoded, self._parts = 3, "uint8", False, list[Inputs]()
        match stored:
            case InFiles(paths, starts, offsets, sizes, modified):
                self.table = np.zeros(len(starts), Input.dtype)
                self.table["path"], self.table["size"] = starts + _address(paths), -1 if sizes is None else sizes
                self.table["offset"] = 0 if offsets is None else offsets
                self.table["expected"] = 0 if modified is None else modified
                self._probe()
            case InBytes(files):
                self.table = np.zeros(len(files), Input.dtype)
                self.table["data"], self.table["size"] = [_address(f) for f in files], [len(f) for f in files]
                self._probe()
            case InStack(stack, rows):
                self.table = np.zeros(len(rows), Input.dtype)
                (_, self.table["height"], self.table["width"], channels), dtype = stack.shape, stack.dtype.name
                self.table["picture"] = picture_of(stack)
                self.table["picture"]["data"] += rows * stack.strides[0]
            case InArrays(images):
                self.table = np.zeros(len(images), Input.dtype)
                channels, dtype = images[0].shape[2], images[0].dtype.type.__name__
                self._dense = [_dense(image) for image in images]
                self.table["height"], self.table["width"] = zip(*(image.shape[:2] for image in images), strict=True)
                self.table["picture"] = [picture_of(image) for image in self._dense]
            case InMemory(places, _, shapes, pixels):
                self.table = table = np.zeros(len(places), Input.dtype)
                table["data"], table["size"], table["checksum"] = places["data"], places["size"], places["checksum"]
                table["index"]["known"], table["index"]["size"] = (
                    places["index"] * (places["index_size"] > 0),
                    places["index_size"],
                )
                if shapes is None:
                    self._probe()
                else:
                    channels, dtype = self._agreed(
                        [(int(count), str(pixels)) for count in shapes[:, 2]], range(len(shapes))
                    )
                    table["height"], table["width"], table["picture"] = (
                        shapes[:, 0],
                        shapes[:, 1],
                        (0, channels, 0, channels, 1, 0),
                    )
                    table["picture"]["data"], table["picture"]["row_pitch"] = places["data"], shapes[:, 1] * channels
            case InParts(parts):
                self.table = np.zeros(sum(len(rows) for rows, _ in parts), Input.dtype)
                for rows, part in parts:
                    self._parts.append(Inputs(part, exif, lists_failures, self.samples[rows]))
                    self._take_over(rows, self._parts[-1])
                kinds = [(part.images.channels, part.images.dtype) for part in self._parts]
                channels, dtype = self._agreed(kinds, [int(rows[0]) for rows, _ in parts])
            case OnDevice(images):
                self.table = np.zeros(len(images), Input.dtype)
                channels, dtype, self.table["kind"] = images[0].shape[2], dtype_name(images[0].dtype), CACHED
                own = images if isinstance(images, list) else [images[0]]
                self.table["height"], self.table["width"] = zip(*(image.shape[:2] for image in own), strict=True)
                self.table["picture"] = [picture_of_tensor(image) for image in own]
                if own is not images:
                    self.table["picture"]["data"] += np.arange(len(images)) * (images.stride(0) * images.element_size())
            case Pending(heights, widths, channels, dtype):
                self.table = np.zeros(len(heights), Input.dtype)
                self.table["height"], self.table["width"] = heights, widths
            case _:
                raise TypeError(f"a source must locate its images as one of {Stored}, not as {stored!r}")
        self._describe(channels, dtype)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def samples(self) -> NDArray[np.int64]:
        """The sample in each row, which its errors carry."""
        return np.arange(len(self.table)) if self._samples is None else self._samples

    def _describe(self, channels: int, dtype: str) -> None:
        table = self.table
        self.images = Images(
            table["height"].copy(),
            table["width"].copy(),
            channels,
            dtype,
            LARGEST.get(dtype),
            self.samples,
            orientation=table["orientation"],
            exif=self._exif,
        )

    def _take_over(self, rows: NDArray[np.int64], part: "Inputs") -> None:
        self.table[rows] = part.table
        self.encoded |= part.encoded
        self.failures += part.failures

    def substitute(self, rows: NDArray[np.int64], others: "Inputs") -> None:
        """Put other images in the rows that have failed."""
        kinds = [(inputs.images.channels, inputs.images.dtype) for inputs in (self, others)]
        self._stored = InParts([(rows, others._stored), (np.arange(len(self.table)), self._stored)])  # type: ignore[list-item]
        self._parts.append(others)
        self.failures = []
        self._take_over(rows, others)
        self._describe(*self._agreed(kinds, [0, int(rows[0])]))

    def _agreed(self, kinds: Sequence[tuple[int, str]], rows: Sequence[int]) -> tuple[int, str]:
        for row, kind in zip(rows, kinds, strict=True):
            if kind != kinds[0]:
                cause = "it has {} channels of {}, but another image has {} of {}".format(*kind, *kinds[0])
                raise BadSample(int(self.samples[row]), cause)
        return kinds[0]

    def _where(self, row: int) -> tuple[bytes | None, bytes]:
        """A path for Pillow to open, or else the bytes."""
        given = self.table[row]
        is_current = given["expected"] in (0, given["modified"])
        if given["ahead"] and given["ahead_size"] == given["length"] and is_current:
            return None, ctypes.string_at(int(given["ahead"]), int(given["length"]))
        if given["size"] < 0:
            return ctypes.string_at(int(given["path"])), b""
        try:
            return None, self._stored.content(row)  # type: ignore[union-attr,return-value]
        except FileChanged:
            raise ChangedError(int(self.samples[row])) from None
        except OSError as error:
            raise BadSample(int(self.samples[row]), error.strerror or str(error)) from error

    def _probe(self) -> None:
        table, self.encoded = self.table, True
        table["exif"] = self._exif is not False
        look = partial(probe, _reader.address, table, len(table), pillow.most_pixels(), DECODABLE)
        is_alone = len(table) == 1  # then there is nothing to read beside it
        if (others := look(is_alone)) == DISTANT:
            self._ahead = ahead.hold(table)
        elif not is_alone:
            ahead.rest()
        if others == COLD:
            ahead.warm(table)
        others = look(True) if others < 0 else others
        if _HAS_SPARE_CORE and (table["kind"] == JPEG).any():
            decode.compile_elsewhere()
        if others:
            for row in np.flatnonzero(table["kind"] == OTHER).tolist():
                self._probe_with_pillow(row)

    def _probe_with_pillow(self, row: int) -> None:
        given = self.table[row]
        try:
            header = pillow.read_header(int(self.samples[row]), *self._where(row), self._exif is not False)
        except BadSample as error:
            if error.transient or not self._lists_failures:
                raise
            self.failures.append(BadSample(int(self.samples[row]), str(error)))
        else:
            given["height"], given["width"], given["orientation"] = header

    def add_to_totals(self, totals: dict[str, float], first: int, end: int) -> None:
        """Add up how many of these files were decoded, how many natively, and the seconds that it took."""
        table = self.table[first:end]
        totals["files"] += np.count_nonzero(table["kind"] != CACHED)
        totals["fast files"] += np.count_nonzero(DECODABLE >> table["kind"] & 1)
        totals["reading"] += 1e-9 * table["reading"].sum()
        totals["decoding"] += 1e-9 * table["decoding"].sum()

    def is_decoded_natively(self) -> NDArray[np.bool_]:
        """For each file, whether one of pixfeed's decoders expects to take it, and not Pillow."""
        return self.is_decoded_on_device() | np.isin(self.table["kind"], [*HOST_LOADERS])

    def is_decoded_on_device(self) -> NDArray[np.bool_]:
        """For each file, whether a GPU would decode it."""
        return np.asarray(self.table["index"]["size"] > 0)

    @contextmanager
    def pointed_at(self, row: int, pixels: NDArray[Any]) -> Iterator[None]:
        """Give a pending row its (H, W, C) pixels."""
        sideways = pixels.itemsize == 1 and pixels.strides[0] == 1 < pixels.strides[1]  # as COCO's masks come
        pixels = pixels.swapaxes(0, 1) if sideways else _dense(pixels)
        self.table["picture"][row] = picture_of(pixels, sideways)
        yield

    def decode_with_pillow(self, row: int) -> NDArray[np.uint8]:
        """Point the table at Pillow's pixels. They are valid while the result is kept."""
        start = time.perf_counter_ns()
        pixels = pillow.decode(int(self.samples[row]), *self._where(row), self._exif is not False)
        if pixels.shape[:2] != (self.images.height[row], self.images.width[row]):
            raise ChangedError(int(self.samples[row]))
        given = self.table[row]
        given["decoding"] += time.perf_counter_ns() - start
        given["kind"], given["status"], given["picture"] = PIXELS, DONE, picture_of(pixels)
        return pixels
