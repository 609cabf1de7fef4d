"""Read a pack in place. `pack_format` describes the files, and `tools.packing` writes them."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.decoding import Decoding
from pixfeed.decoders.locations import InMemory
from pixfeed.decoders.mask_values import as_stored
from pixfeed.errors import BadSample, printable, with_urls
from pixfeed.fields.names import PLAN_FIELDS
from pixfeed.fields.outlines.column import from_flat
from pixfeed.fields.picture_files import PLAIN_COLOUR, PictureFiles
from pixfeed.fields.skeleton import Skeleton
from pixfeed.plan.primitives import Images
from pixfeed.sources.archives import pack_format
from pixfeed.sources.archives.pack_shards import MappedShards
from pixfeed.sources.archives.remote_shards import RemoteShards
from pixfeed.sources.base import Source
from pixfeed.sources.remote.fetching import samples_per_job
from pixfeed.sources.remote.mounts import StorageOptions, is_remote, mount_of
from pixfeed.sources.remote.opening import expanded, takes_urls
from pixfeed.support.columns import Column, Lazy, Ragged, group_by_part, merge_parts, part_numbers, starts_of, take_rows

_SAMPLES_PER_JOB_OF_PIXELS = 4096
_SAMPLES_PER_JOB_OF_FILES = 256
_SAMPLES_PER_REMOTE_JOB = 1024  # the more are fetched at once, the more are neighbours, which share a request


class Pack(Source):
    """A pack: a folder that `pixfeed pack` or `pf.pack` wrote. It gives its source's batches, byte for byte.

    On a disk it is memory-mapped, so all of a machine's ranks share one copy, and each shard is checked on first
    use. It needs the `arrow` extra.

    Args:
        path: the pack's folder, or its URL.
        storage_options: for a URL, the options of its fsspec file system, such as credentials.

    >>> _ = pf.pack(pf.Arrays(np.zeros((4, 8, 8, 3), np.uint8), ["a", "b", "a", "b"]), "letters-pack")
    >>> pf.Pack("letters-pack")
    Pack(4 samples, 2 classes, fields: image label)
    """

    has_index = True

    @takes_urls
    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        storage_options: StorageOptions = None,
    ) -> None:
        self.path = Path(expanded(path)).absolute()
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
        self._mount = mount_of(self.path)  # it is pickled with the path, which needs it
        self.is_remote = self._mount is not None
        self.is_mapped = not self.is_remote
        if self.is_remote:
            self.numbered_files = len(self) * len(pack_format.bulky_fields(manifest))  # so that a cache has room
            most = max(self.samples_per_job, _SAMPLES_PER_REMOTE_JOB)
            self.samples_per_job = samples_per_job(most, [self.stored_bytes / len(self)])
        self._shards = (RemoteShards if self.is_remote else MappedShards)(self.path, manifest, self._shard_starts)

    @property
    def stored_bytes(self) -> int:
        """The size of its shards together."""
        return sum(shard["bytes"] for shard in self._manifest["shards"])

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
        return replace(shards.locate(shards.places, indices), shapes=shapes, dtype=self._manifest["pixels"])

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        self._shards.prepare(indices)
        numbers = self._shards.numbers
        columns = {name: take_rows(numbers[name], indices) for name in names if name in numbers}
        for name in names:
            if self._field_descriptions[name]["form"] in pack_format.PICTURE_FORMS:
                columns[name] = self._picture_files(name, indices, images).column(len(indices))
            elif self._field_descriptions[name]["form"] == pack_format.ARRAYS:
                columns[name] = self._arrays(name, indices)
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
        files = self._shards.locate(self._shards.field_places[name], indices)
        if description["form"] == pack_format.MASKS:
            dtype = description["dtype"]
            return PictureFiles(name, files, images, drawn=lambda row: "upright", numbering=as_stored, dtype=dtype)
        drawn = description["drawn"] or ("upright" if images and images.exif else None)
        own_type = description["type"] and tuple(description["type"])
        unless_photo = PLAIN_COLOUR if description.get("is_plain_colour") else Decoding(mode="unchanged")
        decoding = self.decoding if description["kind"] == "photo" else unless_photo
        return PictureFiles(name, files, images, drawn=lambda row: drawn, own_type=lambda: own_type, decoding=decoding)

    def _arrays(self, name: str, indices: NDArray[np.int64]) -> Column:
        """Some rows of a field whose form is ARRAYS."""
        description = self._field_descriptions[name]
        stored = self._shards.locate(self._shards.field_places[name], indices)
        contents = [stored.content(row) for row in range(len(indices))]
        if description["is_lazy"]:
            return Lazy([(content,) for content in contents], pack_format.decode_array, description["dtype"])
        arrays = []
        for row, content in enumerate(contents):
            try:
                arrays.append(pack_format.decode_array(content))
            except ValueError as error:
                raise BadSample(row, str(error)) from error
        return arrays

    def _read_field(self, name: str, shard: int, shard_rows: NDArray[np.int64]) -> Column:
        """Some rows of one shard, of a field whose form is OBJECTS or VALUES."""
        description = self._field_descriptions[name]
        column = self._shards.columns[shard][name]
        if description["form"] == pack_format.OBJECTS:
            return _as_ragged(column, description).take(shard_rows)
        return [json.loads(column[row].as_py()) for row in shard_rows.tolist()]

    def name(self, index: int) -> str:
        shard = int(part_numbers(self._shard_starts, index))
        row = int(index - self._shard_starts[shard])
        name = with_urls(f"{self.path / pack_format.shard_name(shard)}, row {row}")
        if not self._shards.is_readable(shard):  # a name must not depend on what has been read: caches go by it
            with suppress(BadSample):  # a damaged shard's samples need names too, for their errors
                self._shards.prepare(np.array([index]))
        if self._shards.is_readable(shard):
            original_name = self._shards.columns[shard][pack_format.NAME_COLUMN][row].as_py()
            name += f" ({original_name})"
        return name

    def listing(self) -> Iterator[bytes]:
        yield str(self._manifest["digest"]).encode()


def _check_complete(folder: Path, manifest: dict[str, Any]) -> None:
    """Raise ValueError unless the pack was finished, and each shard has the size that the manifest says."""
    if "shards" not in manifest:
        raise ValueError(f"{printable(folder)} is an unfinished pack; run the same command again to finish it")
    for number, shard in enumerate(manifest["shards"]):
        file = folder / pack_format.shard_name(number)
        size = shard["bytes"] if is_remote(folder) else file.stat().st_size  # a remote one is checked on first use
        # Memory is set aside for every sample, so an absurd count is refused too.
        if size != shard["bytes"] or shard["samples"] > size:
            raise ValueError(f"{printable(file)} is damaged: it has {size:,} bytes, not {shard['bytes']:,}")


def _as_ragged(column: Any, description: dict[str, Any]) -> Ragged:
    """A whole Arrow column of the form OBJECTS, with each object's values in their own shape again."""
    flat_values = column.values.to_numpy(zero_copy_only=False).astype(description["dtype"], copy=False)
    values_per_object = int(np.prod(description["shape"]))
    objects = flat_values.reshape(len(flat_values) // values_per_object, *description["shape"])
    return Ragged(objects, column.offsets.to_numpy() // values_per_object)
