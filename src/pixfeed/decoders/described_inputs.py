"""Put some images in one table, read the headers of those that are files, and settle the type of their pixels."""

import ctypes
import io
import time
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders import input_tables
from pixfeed.decoders.decoding import DEFAULT, RGB, Decoding, PixelType
from pixfeed.decoders.dispatch import decoders_among, decoders_for, number_of, start_compiling
from pixfeed.decoders.files import open_regular_file, sample_error
from pixfeed.decoders.in_python import first_to_accept
from pixfeed.decoders.input_tables import dense
from pixfeed.decoders.limits import most_pixels
from pixfeed.decoders.locations import (
    PIXEL_TYPES,
    InArrays,
    InBytes,
    InFiles,
    InMemory,
    InParts,
    InStack,
    OnDevice,
    Pending,
    Stored,
)
from pixfeed.decoders.modes import check_joins
from pixfeed.decoders.probing import (
    DECODER_BITS,
    SOME_ARE_LEFT,
    SOME_ARE_NOT_RGB,
    SOME_NEED_CONVERTING,
    probe,
    probe_files,
)
from pixfeed.decoders.protocol import SIGNATURE_BYTES, Header, PythonDecoder
from pixfeed.decoders.records import NO_DECODER, WHOLE_FILE, Input
from pixfeed.errors import BadSample
from pixfeed.native.picture import FOREIGN
from pixfeed.plan.primitives import LARGEST, Images
from pixfeed.support.addresses import address_of
from pixfeed.support.dtypes import dtype_name


def _differs(pixel_type: PixelType, other: PixelType) -> str:
    return "it has {} channels of {}, but another image has {} of {}".format(*pixel_type, *other)


class DescribedInputs:
    """The part of `Inputs` that is settled when it is made: its table, with every header read, and its `images`."""

    images: Images

    def __init__(
        self,
        stored: Stored | Pending | OnDevice,
        decoding: Decoding = DEFAULT,
        lists_failures: bool = False,
        samples: NDArray[np.int64] | None = None,
    ) -> None:
        self._stored = stored
        self.decoding = decoding
        self._lists_failures = lists_failures
        self._samples = samples
        self._kept_alive: list[object] = []  # whatever else the table has addresses in
        self._native_decoders = 0  # a bit for the number of each that is in use
        self._needs_converter = False  # whether any of their files' bands must be converted to the mode's
        self._has_python_decoders = False
        self.failures: list[BadSample] = []
        self.encoded = False
        self.made_at = time.time_ns()
        pixel_type = self._make_table(stored)
        self.address = address_of(self.table)
        self._describe(pixel_type)

    @staticmethod
    def own_types(stored: Stored, decoding: Decoding) -> list[PixelType]:
        """The type that each image would have by itself, leaving out the files that are not images."""
        if isinstance(stored, InParts):
            return [pixel_type for _, part in stored.parts for pixel_type in DescribedInputs.own_types(part, decoding)]
        inputs = _Surveyed(stored, decoding, lists_failures=True)
        if not inputs.encoded:
            return [(inputs.images.channels, inputs.images.dtype)] * len(inputs)
        return [inputs._own_type(row) for row in np.flatnonzero(inputs.decoder_numbers != NO_DECODER).tolist()]

    def __len__(self) -> int:
        return len(self.table)

    @property
    def samples(self) -> NDArray[np.int64]:
        """The sample in each row, which its errors carry."""
        return np.arange(len(self.table)) if self._samples is None else self._samples

    def _sample_in(self, row: int) -> int:
        return row if self._samples is None else int(self._samples[row])

    @property
    def decoder_numbers(self) -> NDArray[np.int64]:
        """For each row, the number of the decoder that accepted its header, or NO_DECODER."""
        return self.table["recognition"]["decoder"]

    # Making the table.

    def _make_table(self, stored: Stored | Pending | OnDevice) -> PixelType:
        """Set `table`, and return the type of the images' pixels."""
        match stored:
            case InFiles():
                self.table = input_tables.of_files(stored)
                return self._read_headers()
            case InBytes():
                self.table = input_tables.of_bytes(stored)
                return self._read_headers()
            case InStack():
                self.table = input_tables.of_stack(stored)
                return stored.stack.shape[3], stored.stack.dtype.name
            case InArrays():
                arrays = [dense(image) for image in stored.images]
                self._kept_alive.append(arrays)
                self.table = input_tables.of_arrays(arrays)
                return arrays[0].shape[2], arrays[0].dtype.type.__name__
            case InMemory():
                self.table = input_tables.of_pack(stored)
                if stored.shapes is None:
                    return self._read_headers()
                pixel_types = [(channels, str(stored.dtype)) for channels in stored.shapes[:, 2].tolist()]
                return self._common_type(pixel_types, range(len(pixel_types)))
            case InParts():
                return self._join_parts(stored)
            case OnDevice():
                self.table = input_tables.of_tensors(stored)
                return stored.images[0].shape[2], dtype_name(stored.images[0].dtype)
            case Pending():
                self.table = input_tables.of_pending(stored)
                return stored.channels, stored.dtype
            case _:
                raise TypeError(f"a source must locate its images as one of {Stored}, not as {stored!r}")

    def _join_parts(self, stored: InParts) -> PixelType:
        """Make the table from the Inputs of each part."""
        self.table = np.zeros(sum(len(rows) for rows, _ in stored.parts), Input.dtype)
        parts = []
        for rows, location in stored.parts:
            parts.append(DescribedInputs(location, self.decoding, self._lists_failures, self.samples[rows]))
            self._copy_rows_from(parts[-1], rows)
        return self._common_type_of_parts(parts, [int(rows[0]) for rows, _ in stored.parts])

    def _copy_rows_from(self, part: "DescribedInputs", rows: NDArray[np.int64]) -> None:
        self.table[rows] = part.table
        self._kept_alive.append(part)
        self._native_decoders |= part._native_decoders
        self._needs_converter |= part._needs_converter
        self._has_python_decoders |= part._has_python_decoders
        self.encoded |= part.encoded
        self.failures += part.failures

    def _common_type(self, pixel_types: Sequence[PixelType], rows: Sequence[int]) -> PixelType:
        """The type that these rows share. Raises BadSample for the first that has another."""
        first = pixel_types[0]
        for row, pixel_type in zip(rows, pixel_types, strict=True):
            if pixel_type != first:
                raise BadSample(self._sample_in(row), _differs(pixel_type, first))
        return first

    def _common_type_of_parts(self, parts: Sequence["DescribedInputs"], first_rows: Sequence[int]) -> PixelType:
        """The same for whole parts. One whose files have all failed has no type to speak of."""
        pixel_types = []
        rows = []
        for part, row in zip(parts, first_rows, strict=True):
            if len(part.failures) < len(part):
                pixel_types.append((part.images.channels, part.images.dtype))
                rows.append(row)
        return self._common_type(pixel_types, rows) if rows else self.decoding.pixel_type or RGB

    def _describe(self, pixel_type: PixelType) -> None:
        channels, dtype = pixel_type
        headers = self.table["header"]
        self.images = Images(
            headers["height"].copy(),
            headers["width"].copy(),
            channels,
            dtype,
            LARGEST.get(dtype),
            self.samples,
            orientation=headers["orientation"],
            exif=self.decoding.exif,
        )

    # Reading headers.

    def _read_headers(self) -> PixelType:
        """Find each file's decoder and header, and return the type that all will be decoded to."""
        decided = self.decoding.pixel_type
        are_all_rgb = self._read_own_headers()
        if are_all_rgb and decided in (None, RGB):
            return RGB
        rows = np.flatnonzero(self.decoder_numbers != NO_DECODER)
        if not len(rows):
            return decided or RGB
        headers = self.table["header"]
        channels, dtype = decided or self._own_type(int(rows[0]))
        is_other = (headers["channels"] != channels) | (headers["value_type"] != PIXEL_TYPES.index(dtype))
        for row in rows[is_other[rows]].tolist():
            self._leave_for_joining(row, (channels, dtype))
        return channels, dtype

    def _read_own_headers(self) -> bool:
        """Read them natively where that can be done, and otherwise in Python. Returns whether all give 8-bit RGB."""
        self.encoded = True
        if probe.needs_compiling():
            self._start_compiling_decoder()
        bits, read_ahead_memory = probe_files(self.table, self.decoding, most_pixels())
        self._kept_alive.append(read_ahead_memory)
        self._native_decoders = bits & DECODER_BITS
        self._needs_converter = bool(bits & SOME_NEED_CONVERTING)
        are_all_rgb = not bits & SOME_ARE_NOT_RGB
        self._has_python_decoders = bool(bits & SOME_ARE_LEFT)
        if self._has_python_decoders:
            for row in np.flatnonzero(self.decoder_numbers == NO_DECODER).tolist():
                header = self._read_header_in_python(row)
                if header and (header.channels, header.dtype) != RGB:
                    are_all_rgb = False
        return are_all_rgb

    def _start_compiling_decoder(self) -> None:
        """Recognise the first file in Python, so that a second process can start on its decoder a second sooner."""
        try:
            with self._open(0, self.table[0]) as file:
                start = file.read(SIGNATURE_BYTES)
        except Exception:  # a bad file is reported in its turn
            return
        start_compiling(decoders_for(start))

    def _own_type(self, row: int) -> PixelType:
        return self.header_in(row)[-2:]

    def header_in(self, row: int) -> Header:
        """A file's header, with the type that it would have by itself."""
        height, width, orientation, channels, value_type, *_ = self.table["header"].item(row)
        return Header(height, width, orientation, channels, PIXEL_TYPES[value_type])

    def _leave_for_joining(self, row: int, common: PixelType) -> None:
        """Leave a file of another type to Python, which converts it; or fail it, if it cannot be converted."""
        own = self._own_type(row)
        try:
            if self.decoding.pixel_type is None:
                raise ValueError(_differs(own, common) + '. mode="RGB" makes all files 8-bit colour')
            check_joins(own, self.decoding)
        except ValueError as error:
            self.table["recognition"]["decoder"][row] = NO_DECODER
            self._fail(row, error)
        self.table["result"]["status"][row] = FOREIGN
        self.table["result"]["is_native"][row] = False

    def _fail(self, row: int, error: Exception) -> None:
        """Raise a row's error, or list it."""
        failure = sample_error(self._sample_in(row), error)
        if failure.transient or not self._lists_failures:
            raise failure from error
        self.failures.append(failure)

    def _read_header_in_python(self, row: int) -> Header | None:
        """Note and return a row's header. If it has none, raise its error, or list that and return None."""
        record = self.table[row]
        candidates = decoders_among(int(record["recognition"]["candidates"])).values()
        try:
            with self._open(row, record) as file:
                in_python = [decoder for decoder in candidates if isinstance(decoder, PythonDecoder)]
                decoder, header = first_to_accept(file, self.decoding, in_python)
        except Exception as error:
            self._fail(row, error)
            return None
        record["recognition"]["decoder"] = number_of(decoder)
        value_type = PIXEL_TYPES.index(header.dtype)
        record["header"] = (header.height, header.width, header.orientation, header.channels, value_type, 0, 0, 0, 0)
        return header

    def _open(self, row: int, record: np.void) -> BinaryIO:
        """The bytes of a row, whose record in the table is given too, as an open file."""
        location = record["location"]
        ahead = record["ahead"]
        if ahead["data"] and ahead["size"] == ahead["length"] and location["modified"] in (0, ahead["modified"]):
            return io.BytesIO(ctypes.string_at(int(ahead["data"]), int(ahead["length"])))
        if location["size"] == WHOLE_FILE:
            return open_regular_file(ctypes.string_at(int(location["path"])))
        return io.BytesIO(self._stored.content(row))  # type: ignore[union-attr,arg-type]


class _Surveyed(DescribedInputs):
    """Files whose headers are read, and whose types need not agree. They cannot be run."""

    def _read_headers(self) -> PixelType:
        self._read_own_headers()
        return RGB
