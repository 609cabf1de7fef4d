"""Read a pack in place. `pack_format` describes the files, and `tools.packing` writes them."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.decoding import Decoding
from pixfeed.decoders.locations import InMemory
from pixfeed.decoders.mask_values import as_stored
from pixfeed.errors import BadSample, printable
from pixfeed.fields.names import PLAN_FIELDS
from pixfeed.fields.outlines.column import from_flat
from pixfeed.fields.picture_files import PLAIN_COLOUR, PictureFiles
from pixfeed.fields.skeleton import Skeleton
from pixfeed.plan.primitives import Images
from pixfeed.sources.archives import pack_format
from pixfeed.sources.base import Source
from pixfeed.sources.watching import MappedFile
from pixfeed.support.columns import Column, Lazy, Ragged, group_by_part, merge_parts, part_numbers, starts_of, take_rows

# The address and size of a sample's image, the same of its seek index, and the checksum of the two.
_LOCATION = np.dtype([(name, np.int64) for name in ("data", "size", "index", "index_size", "checksum")])

_SAMPLES_PER_JOB_OF_PIXELS = 4096
_SAMPLES_PER_JOB_OF_FILES = 256
_LONGEST_SIDE = 1 << 20  # sides are clipped to this, so that the product of a damaged shape cannot overflow


class Pack(Source):
    """A pack: a folder that `pixfeed pack` or `pf.pack` wrote. It gives its source's batches, byte for byte.

    It is memory-mapped, so all of a machine's ranks share one copy, and each shard is checked on first use. It needs
    the `arrow` extra.

    Args:
        path: the pack's folder.

    >>> _ = pf.pack(pf.Arrays(np.zeros((4, 8, 8, 3), np.uint8), ["a", "b", "a", "b"]), "letters-pack")
    >>> pf.Pack("letters-pack")
    Pack(4 samples, 2 classes, fields: image label)
    """

    has_index = True
    is_mapped = True

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        manifest = pack_format.read_manifest(self.path)
        _check_complete(self.path, manifest)
        self._manifest = manifest
        self._field_descriptions = manifest["fields"]
        self._shard_starts = starts_of([shard["samples"] for shard in manifest["shards"]])
        super().__init__(int(self._shard_starts[-1]), {}, manifest["classes"])
        self.skeleton = Skeleton(**manifest["skeleton"]) if manifest["skeleton"] else None
        self.category_ids = manifest["category_ids"]
        self.decoding = pack_format.decoding_in(manifest)
        self.in_memory = manifest["pixels"] is not None
        self.samples_per_job = _SAMPLES_PER_JOB_OF_PIXELS if self.in_memory else _SAMPLES_PER_JOB_OF_FILES
        self._shards = _MappedShards(self.path, manifest, self._shard_starts)

    def __getstate__(self) -> dict[str, Any]:
        """Addresses mean nothing in another process, which maps the shards for itself."""
        return {name: value for name, value in vars(self).items() if name != "_shards"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._shards = _MappedShards(self.path, self._manifest, self._shard_starts)

    @property
    def field_names(self) -> tuple[str, ...]:
        # A pack of shrunken images stores the way back to their sizes. As elsewhere, it is delivered by default only
        # where images have ids.
        has_ids = "image_id" in self._field_descriptions
        return tuple(name for name in self._field_descriptions if has_ids or name not in PLAN_FIELDS)

    @property
    def field_kinds(self) -> Mapping[str, str]:
        stored = {name: field["kind"] for name, field in self._field_descriptions.items() if "kind" in field}
        return {**super().field_kinds, **stored}

    def locate(self, indices: NDArray[np.int64]) -> InMemory:
        shards = self._shards
        shards.prepare(indices)
        shapes = shards.numbers[pack_format.SHAPE_COLUMN][indices] if self.in_memory else None
        return InMemory(shards.locations[indices], shards, shapes, self._manifest["pixels"])

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        self._shards.prepare(indices)
        numbers = self._shards.numbers
        columns = {name: take_rows(numbers[name], indices) for name in names if name in numbers}
        for name in names:
            if self._field_descriptions[name]["form"] in pack_format.PICTURE_FORMS:
                columns[name] = self._picture_files(name, indices, images).column(len(indices))
        other_names = [name for name in names if name not in columns]
        if other_names:
            parts = group_by_part(self._shard_starts, indices)
            for name in other_names:
                pieces = [(rows, self._read_field(name, shard, shard_rows)) for shard, rows, shard_rows in parts]
                columns[name] = column = merge_parts(pieces)
                if self._field_descriptions[name].get("is_outlines") and images and isinstance(column, Ragged):
                    columns[name] = from_flat(column, images)
        return columns

    def _picture_files(self, name: str, indices: NDArray[np.int64], images: Images | None) -> PictureFiles:
        """Some rows of a field whose form is FILES or MASKS."""
        description = self._field_descriptions[name]
        files = InMemory(self._shards.field_locations[name][indices], self._shards, None, None)
        if description["form"] == pack_format.MASKS:
            dtype = description["dtype"]
            return PictureFiles(name, files, images, drawn=lambda row: "upright", numbering=as_stored, dtype=dtype)
        drawn = description["drawn"] or ("upright" if images and images.exif else None)
        own_type = description["type"] and tuple(description["type"])
        unless_photo = PLAIN_COLOUR if description.get("is_plain_colour") else Decoding(mode="unchanged")
        decoding = self.decoding if description["kind"] == "photo" else unless_photo
        return PictureFiles(name, files, images, drawn=lambda row: drawn, own_type=lambda: own_type, decoding=decoding)

    def _read_field(self, name: str, shard: int, shard_rows: NDArray[np.int64]) -> Column:
        """Some rows of one shard, of a field whose form is OBJECTS, VALUES or ARRAYS."""
        description = self._field_descriptions[name]
        column = self._shards.batches[shard][name]
        if description["form"] == pack_format.OBJECTS:
            return _as_ragged(column, description).take(shard_rows)
        if description["form"] == pack_format.VALUES:
            return [json.loads(column[row].as_py()) for row in shard_rows.tolist()]
        buffers = [column[row].as_buffer() for row in shard_rows.tolist()]
        if description["is_lazy"]:
            return Lazy([(buffer,) for buffer in buffers], pack_format.decode_array, description["dtype"])
        return [pack_format.decode_array(buffer) for buffer in buffers]

    def name(self, index: int) -> str:
        shard = int(part_numbers(self._shard_starts, index))
        row = int(index - self._shard_starts[shard])
        name = f"{self.path / pack_format.shard_name(shard)}, row {row}"
        if self._shards.is_readable(shard):  # a damaged shard's samples need names too, for their errors
            original_name = self._shards.batches[shard][pack_format.NAME_COLUMN][row].as_py()
            name += f" ({original_name})"
        return name

    def listing(self) -> Iterator[bytes]:
        yield str(self._manifest["digest"]).encode()


class _MappedShards:
    """The shards of a pack that this process has mapped. The addresses in `locations` are valid while this lives.

    `locations`, and the arrays of `field_locations` and `numbers`, have a row for every sample of the pack, and are
    filled a shard at a time. So a batch is one look-up in each, and costs the same however many shards it touches. Rows
    that are never filled take no memory.
    """

    def __init__(self, folder: Path, manifest: dict[str, Any], shard_starts: NDArray[np.int64]) -> None:
        self._folder = folder
        self._manifest = manifest
        self._shard_starts = shard_starts
        self._is_open = np.zeros(len(manifest["shards"]), bool)
        self._files: dict[int, MappedFile] = {}
        self.batches: dict[int, Any] = {}  # Arrow's record batches, by shard
        sample_count = int(shard_starts[-1])
        self.locations = np.empty(sample_count, _LOCATION)
        self.field_locations = {  # with no checksums, since the shard's CRC covers them
            name: np.zeros(sample_count, _LOCATION)
            for name, description in manifest["fields"].items()
            if description["form"] in pack_format.PICTURE_FORMS
        }
        self.numbers = {
            name: np.empty((sample_count, *description["shape"]), description["dtype"])
            for name, description in pack_format.number_columns(manifest).items()
        }

    def is_readable(self, shard: int) -> bool:
        return bool(self._is_open[shard]) and self._files[shard].problem() is None

    def prepare(self, indices: NDArray[np.int64]) -> None:
        """Make these samples safe to read: check the shards that are open, and open the others. Raises BadSample."""
        shards, first_rows = np.unique(part_numbers(self._shard_starts, indices), return_index=True)
        for shard, first_row in zip(shards.tolist(), first_rows.tolist(), strict=True):
            if self._is_open[shard]:
                self._files[shard].check(first_row)
                continue
            try:
                self._open(shard)
            except (pack_format.import_arrow().ArrowException, ValueError, OSError, KeyError) as error:
                cause = f"its shard {pack_format.shard_name(shard)} is damaged: {error}"
                raise BadSample(first_row, cause) from error

    def _open(self, shard: int) -> None:
        """Map a shard, check it, and fill its rows of the arrays."""
        file = self._folder / pack_format.shard_name(shard)
        self._files[shard] = MappedFile(file)
        batch = pack_format.read_shard(file)
        if pack_format.shard_crc(batch) != self._manifest["shards"][shard]["crc"]:
            raise ValueError("its checksum does not match")
        # Another thread may have been quicker. Both then write the same values, from its mapping.
        batch = self.batches.setdefault(shard, batch)

        samples = slice(self._shard_starts[shard], self._shard_starts[shard + 1])
        locations = self.locations[samples]
        locations["data"], locations["size"] = _addresses_and_sizes(batch[pack_format.IMAGE_COLUMN])
        locations["index"], locations["index_size"] = _addresses_and_sizes(batch[pack_format.INDEX_COLUMN])
        locations["checksum"] = batch[pack_format.CHECKSUM_COLUMN].to_numpy()
        index_columns = pack_format.index_columns(self._manifest)
        for name, all_locations in self.field_locations.items():
            locations = all_locations[samples]
            locations["data"], locations["size"] = _addresses_and_sizes(batch[name])
            if name in index_columns:
                locations["index"], locations["index_size"] = _addresses_and_sizes(batch[index_columns[name]])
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
        stored_sizes = self.locations["size"][samples].clip(min=1)  # so that an empty shape never matches
        if (needed_sizes != stored_sizes).any():
            raise ValueError("its images do not have their shapes")


def _check_complete(folder: Path, manifest: dict[str, Any]) -> None:
    """Raise ValueError unless the pack was finished, and each shard has the size that the manifest says."""
    if "shards" not in manifest:
        raise ValueError(f"{printable(folder)} is an unfinished pack; run the same command again to finish it")
    for number, shard in enumerate(manifest["shards"]):
        file = folder / pack_format.shard_name(number)
        size = file.stat().st_size
        # Memory is set aside for every sample, so an absurd count is refused too.
        if size != shard["bytes"] or shard["samples"] > size:
            raise ValueError(f"{printable(file)} is damaged: it has {size:,} bytes, not {shard['bytes']:,}")


def _addresses_and_sizes(column: Any) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Where each value of an Arrow column of bytes lies in memory. Raises ValueError if one is outside the column."""
    _, offset_buffer, data_buffer = column.buffers()
    data_address = 0 if data_buffer is None else data_buffer.address
    data_size = 0 if data_buffer is None else data_buffer.size
    offsets = np.frombuffer(offset_buffer, np.int64, len(column) + 1)
    sizes = np.diff(offsets)
    if offsets[0] < 0 or (sizes < 0).any() or offsets[-1] > data_size:
        raise ValueError("its offsets are out of order")
    return data_address + offsets[:-1], sizes


def _as_ragged(column: Any, description: dict[str, Any]) -> Ragged:
    """A whole Arrow column of the form OBJECTS, with each object's values in their own shape again."""
    flat_values = column.values.to_numpy(zero_copy_only=False).astype(description["dtype"], copy=False)
    values_per_object = int(np.prod(description["shape"]))
    objects = flat_values.reshape(len(flat_values) // values_per_object, *description["shape"])
    return Ragged(objects, column.offsets.to_numpy() // values_per_object)
