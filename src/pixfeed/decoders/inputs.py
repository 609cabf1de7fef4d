"""The input images of one job: their sizes now, to plan with, and how to get their pixels later."""

import copy
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.described_inputs import DescribedInputs
from pixfeed.decoders.dispatch import BY_NUMBER, ENTRIES_ADDRESS, link_decoders
from pixfeed.decoders.files import sample_error
from pixfeed.decoders.in_python import decode_window, first_to_accept
from pixfeed.decoders.input_tables import dense, picture_of
from pixfeed.decoders.limits import most_pixels_of, too_much_to_decode
from pixfeed.decoders.locations import InParts
from pixfeed.decoders.native_modes import convert_bands
from pixfeed.decoders.protocol import NativeDecoder, PythonDecoder
from pixfeed.decoders.reader import load_image, thread_reader
from pixfeed.decoders.registry import DECODERS
from pixfeed.errors import BadSample, ChangedError
from pixfeed.native.picture import CHANGED, DAMAGED, DONE, FOREIGN, NO_MEMORY, Region
from pixfeed.support.addresses import address_of

_CAUSES = {
    DAMAGED: "the pack is damaged: these bytes or their seek index do not match their checksum",
    NO_MEMORY: "there is not enough memory to work on this image",
}

# By the decoder's number. The first is for plain pixels, which only have to be fetched from memory.
_NANOSECONDS_PER_PIXEL = np.array([0.0, *(decoder.nanoseconds_per_pixel for decoder in DECODERS)])
_NANOSECONDS_PER_USED_PIXEL = np.array([0.5, *(decoder.nanoseconds_per_used_pixel for decoder in DECODERS)])
_IS_ON_GPU = np.array([False, *(decoder.is_on_gpu for decoder in DECODERS)])


class Inputs(DescribedInputs):
    """Some images, one to a row, with one number of channels and one type.

    Making this reads the headers of those that are files, and raises BadSample for the first that is not an image.

    Args:
        stored: where the images are.
        decoding: how those that are files become pixels.
        lists_failures: whether to carry on past files that are not images, and put their errors in `failures`.
        samples: for each row, the number that its errors carry. By default it is the row.

    Attributes:
        decoding: as it was given.
        images: what the steps need to know about them.
        encoded: whether any of them is a file, and not plain pixels.
        check_decoded: if it is set, it is shown each window that is decoded in Python, and may raise ValueError.
        made_at: the time, in nanoseconds, before any of their bytes were read.
        table: an `Input` record for each row, which kernels find at `address`. Other packages use the methods.
    """

    check_decoded: Callable[[NDArray[Any]], None] | None = None

    def substitute(self, rows: NDArray[np.int64], others: "Inputs") -> None:
        """Put other images in the rows that have failed. `failures` then lists those that have failed in their turn."""
        pixel_type = self._common_type_of_parts([self, others], [0, int(rows[0])])
        parts: Any = [(rows, others._stored), (np.arange(len(self)), self._stored)]  # the first to have a row counts
        self._stored = InParts(parts)
        self.failures = []
        self._copy_rows_from(others, rows)
        self._describe(pixel_type)

    def take(self, rows: NDArray[np.int64]) -> "Inputs":
        """Only these images, each once and in this order. Their headers are not read again."""
        new_rows = np.full(len(self), -1)
        new_rows[rows] = np.arange(len(rows))
        parts: Any = [(new_rows, self._stored)]
        taken = copy.copy(self)
        taken._stored = InParts(parts)
        taken._samples = self.samples[rows]
        taken.table = self.table.take(rows)
        taken.address = address_of(taken.table)
        taken.images = self.images.take(rows)
        return taken

    # Giving pixels to pending rows.

    @contextmanager
    def pointed_at(self, row: int, pixels: NDArray[Any]) -> Iterator[None]:
        """Give a pending row its (H, W, C) pixels, for as long as the context lasts."""
        is_transposed = pixels.itemsize == 1 and pixels.strides[0] == 1 < pixels.strides[1]  # as COCO's masks come
        pixels = pixels.swapaxes(0, 1) if is_transposed else dense(pixels)
        self.table["picture"][row] = picture_of(pixels, is_transposed)
        yield

    # For the back ends.

    @property
    def statuses(self) -> NDArray[np.int64]:
        """For each row: DONE, or FOREIGN if it waits for `decode_in_python`, or else a failure."""
        return self.table["result"]["status"]

    def set_status(self, rows: int | Sequence[int], status: int) -> None:
        """Note how some rows fared outside the native call that usually notes it."""
        self.table["result"]["status"][rows] = status

    def decoding_nanoseconds(self, used_pixels: NDArray[np.int64]) -> NDArray[np.float64]:
        """For each row, roughly how long the CPU takes to get a window of so many pixels."""
        numbers = self.decoder_numbers
        for_file = _NANOSECONDS_PER_PIXEL[numbers] * self.images.height * self.images.width
        nanoseconds: NDArray[np.float64] = for_file + _NANOSECONDS_PER_USED_PIXEL[numbers] * used_pixels
        if self.encoded:
            slots = self.table["cache"]
            np.copyto(nanoseconds, slots["nanoseconds"], where=slots["is_recalled"] != 0)
        return nanoseconds

    def check_regions(self, regions: NDArray[np.void]) -> None:
        """Raise BadSample for the first file of which too much is wanted, before memory is taken for the result."""
        if self._has_python_decoders:  # the native ones take no file that is too large to decode whole
            heights = regions["bottom"] - regions["top"]
            widths = regions["right"] - regions["left"]
            is_too_large = (heights * widths > most_pixels_of(self.images.channels)) & (self.statuses == FOREIGN)
            if is_too_large.any():
                row = int(is_too_large.argmax())
                raise self.error_in(row, too_much_to_decode(heights[row], widths[row], self.images.channels))

    def link_decoders(self, has_gpu: bool) -> int:
        """Compile or load the native decoders that these files need. Returns the address of `load_image`, or 0."""
        if not self._native_decoders:
            return 0
        address = load_image.address()  # first, since another process may still be compiling a decoder
        link_decoders(self._native_decoders, has_gpu and self.images.channels == 3)  # a GPU makes only RGB
        if self._needs_converter and self.images.dtype != "float32":  # among floats, such files are left to Python
            self.table["recognition"]["converter"] = convert_bands.address(np.dtype(self.images.dtype))
        return address

    def decode_natively(self, row: int) -> bool:
        """Decode all of a row on this thread, with no back end. Returns False if it is left to Python.

        Its picture lasts until the thread next uses `thread_reader`. Raises BadSample if it is damaged.
        """
        if self.statuses[row] == DONE:
            self.link_decoders(has_gpu=False)
            whole = np.array([(0, 0, self.images.height[row], self.images.width[row])], Region.dtype)
            self.set_status(row, load_image(thread_reader.address, ENTRIES_ADDRESS, self.table[row:], whole))
        if self.statuses[row] not in (DONE, FOREIGN):
            raise self.error_in(row)
        return bool(self.statuses[row] == DONE)

    def decode_in_python(self, row: int, wanted: tuple[int, int, int, int]) -> NDArray[Any]:
        """Decode the (top, left, bottom, right) of a row whose status is FOREIGN, and make it ready to run again.

        The row points at the returned pixels, so keep them until it has run. Raises BadSample if it cannot be decoded.
        """
        start = time.perf_counter_ns()
        record = self.table[row]
        header = self.header_in(row)
        top, left, bottom, right = wanted
        decoder = BY_NUMBER.get(int(record["recognition"]["decoder"]))
        try:
            with self._open(row, record) as file:
                if not isinstance(decoder, PythonDecoder):  # a native decoder has given it up
                    decoder, _ = first_to_accept(file, self.decoding)
                pixels = decode_window(file, decoder, header, (slice(top, bottom), slice(left, right)), self.decoding)
            if self.check_decoded:
                self.check_decoded(pixels)
        except Exception as error:
            raise sample_error(self._sample_in(row), error) from error
        self._check_window(row, pixels, (bottom - top, right - left, self.images.channels))

        pixels = dense(pixels)
        corner, *layout = picture_of(pixels)
        record["picture"] = (corner - top * pixels.strides[0] - left * pixels.strides[1], *layout)
        result = record["result"]
        result["status"] = DONE
        result["is_native"] = False
        result["decoding"] += time.perf_counter_ns() - start
        return pixels

    def _check_window(self, row: int, pixels: NDArray[Any], shape: tuple[int, int, int]) -> None:
        """Kernels check no bounds, so they must get exactly the pixels that were planned for."""
        dtype = self.images.dtype
        if pixels.shape != shape or pixels.dtype.type.__name__ != dtype:
            cause = f"it was decoded to {pixels.shape} of {pixels.dtype}, but its header promised {shape} of {dtype}"
            raise BadSample(self._sample_in(row), cause)

    def error_in(self, row: int, cause: str | None = None) -> BadSample:
        """The error for a row that has failed. By default its status gives the cause."""
        sample = self._sample_in(row)
        status = self.statuses.item(row)
        if status == CHANGED:
            return ChangedError(sample)
        decoder = BY_NUMBER.get(self.decoder_numbers.item(row))
        causes = {**decoder.causes, **_CAUSES} if isinstance(decoder, NativeDecoder) else _CAUSES
        return BadSample(sample, cause or causes[status])

    # For the caches.

    def index_slots(self, rows: slice) -> NDArray[np.void]:
        """The IndexSlots of these rows, for a cache to fill."""
        return self.table["index"][rows]

    def pixel_slots(self, rows: slice) -> NDArray[np.void]:
        """The PixelSlots of these rows."""
        return self.table["cache"][rows]

    def decoded_bytes(self, rows: slice) -> NDArray[np.int64]:
        """The memory that each of these images takes when it is whole, or 0 if it may not be decoded whole."""
        images = self.images
        pixels = images.height[rows] * images.width[rows]
        pixels[pixels > most_pixels_of(images.channels)] = 0
        return pixels * (images.channels * np.dtype(images.dtype).itemsize)

    # For reports.

    def add_to_totals(self, totals: dict[str, float], first: int, end: int) -> None:
        """Add up how many of these files were decoded, how many natively, and the seconds that it took."""
        results = self.table["result"][first:end]
        was_read = results["reading"] + results["decoding"] > 0
        totals["files"] += np.count_nonzero(was_read)
        totals["fast files"] += np.count_nonzero(results["is_native"][was_read])
        totals["reading"] += 1e-9 * results["reading"].sum()
        totals["decoding"] += 1e-9 * results["decoding"].sum()

    def is_decoded_natively(self) -> NDArray[np.bool_]:
        """For each file, whether a native decoder expects to make its pixels."""
        return np.asarray((self.table["result"]["is_native"] != 0) & (self.table["header"]["is_only_checked"] == 0))

    def is_decoded_on_device(self) -> NDArray[np.bool_]:
        """For each file, whether a GPU would decode it."""
        return np.asarray(self.is_decoded_natively() & _IS_ON_GPU[self.decoder_numbers] & (self.images.channels == 3))
