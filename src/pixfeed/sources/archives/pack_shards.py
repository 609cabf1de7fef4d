"""A pack's shards, as one process has opened them. `remote_shards` has those of a pack behind a URL."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import PLACE, InMemory
from pixfeed.errors import BadSample
from pixfeed.sources.archives import pack_format
from pixfeed.sources.watching import MappedFile
from pixfeed.support.columns import part_numbers

_LONGEST_SIDE = 1 << 20  # sides are clipped to this, so that the product of a damaged shape cannot overflow


class PackShards(ABC):
    """What is known of the samples of the shards that are open.

    `places`, and the arrays of `field_places` and `numbers`, have a row for every sample of the pack, and are filled a
    shard at a time. So a batch is one look-up in each, and costs the same however many shards it touches. Rows that are
    never filled take no memory.

    Attributes:
        places: of the images.
        field_places: of the fields that are files or arrays. They have no checksums, since a shard's CRC covers them.
        numbers: the fields that have the form NUMBERS.
        columns: for each shard, the Arrow columns of the names and of the remaining fields.
    """

    def __init__(self, folder: Path, manifest: dict[str, Any], shard_starts: NDArray[np.int64]) -> None:
        self._folder = folder
        self._manifest = manifest
        self._shard_starts = shard_starts
        self._is_open = np.zeros(len(manifest["shards"]), bool)
        sample_count = int(shard_starts[-1])
        self.places = np.zeros(sample_count, PLACE)
        self.field_places = {name: np.zeros(sample_count, PLACE) for name in pack_format.bulky_fields(manifest)}
        self.numbers = {
            name: np.empty((sample_count, *description["shape"]), description["dtype"])
            for name, description in pack_format.number_columns(manifest).items()
        }
        self.columns: dict[int, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """It is pickled with no shard open: addresses mean nothing in another process."""
        return type(self), (self._folder, self._manifest, self._shard_starts)

    @abstractmethod
    def prepare(self, indices: NDArray[np.int64]) -> None:
        """Make these samples safe to read, by opening their shards. Raises BadSample."""

    @abstractmethod
    def locate(self, places: NDArray[np.void], indices: NDArray[np.int64]) -> InMemory:
        """These samples' files, given the `places` or one of the `field_places`."""

    def is_readable(self, shard: int) -> bool:
        return bool(self._is_open[shard])

    def _shards_of(self, indices: NDArray[np.int64]) -> dict[int, int]:
        """The shards that these samples are in, each with the first row that needs it."""
        shards, first_rows = np.unique(part_numbers(self._shard_starts, indices), return_index=True)
        return dict(zip(shards.tolist(), first_rows.tolist(), strict=True))

    def _fill(self, shard: int, batch: Any, origin: int = 0) -> None:
        """Fill a shard's rows of the arrays from its record batch. Places are counted from the address `origin`."""
        samples = slice(self._shard_starts[shard], self._shard_starts[shard + 1])
        index_columns = pack_format.index_columns(self._manifest)
        for name, places in {pack_format.IMAGE_COLUMN: self.places, **self.field_places}.items():
            _fill_places(places[samples], batch, name, index_columns.get(name), origin)
        self.places["checksum"][samples] = batch[pack_format.CHECKSUM_COLUMN].to_numpy()
        for name, values in self.numbers.items():
            column = batch[name].flatten() if values.ndim > 1 else batch[name]
            values[samples] = column.to_numpy(zero_copy_only=False).reshape(values[samples].shape)
        if self._manifest["pixels"] is not None:
            self._check_shapes(samples)
        self._is_open[shard] = True

    def _check_shapes(self, samples: slice) -> None:
        """Raise ValueError unless each image has as many bytes as its shape needs, since kernels trust the shape."""
        shapes = self.numbers[pack_format.SHAPE_COLUMN][samples].clip(0, _LONGEST_SIDE)
        needed_sizes = shapes.prod(axis=1) * np.dtype(self._manifest["pixels"]).itemsize
        stored_sizes = self.places["size"][samples].clip(min=1)  # so that an empty shape never matches
        if (needed_sizes != stored_sizes).any():
            raise ValueError("its images do not have their shapes")


class MappedShards(PackShards):
    """Shards on a disk. The addresses in their places are valid while this lives."""

    def __init__(self, folder: Path, manifest: dict[str, Any], shard_starts: NDArray[np.int64]) -> None:
        super().__init__(folder, manifest, shard_starts)
        self._files: dict[int, MappedFile] = {}

    def is_readable(self, shard: int) -> bool:
        return super().is_readable(shard) and self._files[shard].problem() is None

    def locate(self, places: NDArray[np.void], indices: NDArray[np.int64]) -> InMemory:
        return InMemory(places[indices], self, None, None)

    def prepare(self, indices: NDArray[np.int64]) -> None:
        for shard, first_row in self._shards_of(indices).items():
            if self._is_open[shard]:
                self._files[shard].check(first_row)
            else:
                with blaming_shard(shard, first_row):
                    self._open(shard)

    def _open(self, shard: int) -> None:
        file = self._folder / pack_format.shard_name(shard)
        self._files[shard] = MappedFile(file)
        batch = pack_format.read_shard(file)
        check_crc(pack_format.shard_crc(batch), self._manifest["shards"][shard]["crc"])
        # Another thread may have been quicker. Both then write the same values, from its mapping.
        self._fill(shard, self.columns.setdefault(shard, batch))


def check_crc(found: int, expected: int) -> None:
    if found != expected:
        raise ValueError("its checksum does not match")


@contextmanager
def blaming_shard(shard: int, row: int) -> Iterator[None]:
    """Turn what a damaged shard raises into the error of a row that needs it."""
    try:
        yield
    except (pack_format.import_arrow().ArrowException, ValueError, OSError, KeyError, StopIteration) as error:
        raise BadSample(row, f"its shard {pack_format.shard_name(shard)} is damaged: {error}") from error


def _fill_places(places: NDArray[np.void], batch: Any, name: str, index_column: str | None, origin: int) -> None:
    """Note where the values of one of a record batch's columns lie, and their seek indexes if they have some."""
    if batch[name].type == pack_format.pair_type():
        starts, sizes = _starts_and_sizes(batch[name].values, origin)
        places["data"], places["index"] = starts.reshape(-1, 2).T
        places["size"], places["index_size"] = sizes.reshape(-1, 2).T
        return
    places["data"], places["size"] = _starts_and_sizes(batch[name], origin)
    if index_column:
        places["index"], places["index_size"] = _starts_and_sizes(batch[index_column], origin)


def _starts_and_sizes(column: Any, origin: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Where each value of an Arrow column of bytes lies. Raises ValueError if one is outside the column."""
    _, offset_buffer, data_buffer = column.buffers()
    data_size = 0 if data_buffer is None else data_buffer.size
    data_start = data_buffer.address - origin if data_size else 0
    offsets = np.frombuffer(offset_buffer, np.int64, len(column) + 1)
    sizes = np.diff(offsets)
    if offsets[0] < 0 or (sizes < 0).any() or offsets[-1] > data_size:
        raise ValueError("its offsets are out of order")
    return data_start + offsets[:-1], sizes
