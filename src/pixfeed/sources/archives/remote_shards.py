"""The shards of a pack behind a URL. Their places are offsets in their files, and samples are fetched by byte ranges.

To open a shard, Arrow is shown its skeleton: memory as long as the file, which holds only the start and the small
buffers. The rest is never touched, so it costs nothing.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import printable
from pixfeed.sources.archives import pack_format
from pixfeed.sources.archives.pack_shards import PackShards, blaming_shard, check_crc
from pixfeed.sources.remote.fetching import Fetched, addresses_of, cached, download, has_cache, record_name
from pixfeed.sources.remote.mounts import object_at
from pixfeed.storage.errors import StorageError
from pixfeed.storage.urls import Range, StoredObject
from pixfeed.support.columns import part_numbers

_MAGIC_BYTES = 8  # after which an Arrow file is an Arrow stream
_HEAD_BYTES = 16 << 10  # hold the schema and the batch's layout,
_HEAD_BYTES_PER_FIELD = 2 << 10  # with so many more for each field
_ALIGNMENT = 64


class RemoteShards(PackShards):
    """Shards in a store. Of an open one, only the offsets, the names and the small fields are in memory."""

    def __init__(self, folder: Path, manifest: dict[str, Any], shard_starts: NDArray[np.int64]) -> None:
        super().__init__(folder, manifest, shard_starts)
        self._objects: dict[int, StoredObject] = {}
        self._bulky = pack_format.bulky_columns(manifest)

    def prepare(self, indices: NDArray[np.int64]) -> None:
        """Open those of these samples' shards that are not open yet, together, in three rounds of requests."""
        first_rows = {shard: row for shard, row in self._shards_of(indices).items() if not self._is_open[shard]}
        if not first_rows:
            return
        self._describe(list(first_rows))
        head_bytes = _HEAD_BYTES + _HEAD_BYTES_PER_FIELD * len(self._manifest["fields"])
        heads = download([Range(self._objects[shard], 0, head_bytes) for shard in first_rows])
        pieces = {shard: {0: head} for shard, head in zip(first_rows, heads, strict=True)}

        wanted: list[tuple[int, Range]] = []
        for shard, row in first_rows.items():
            with blaming_shard(shard, row):
                wanted += [(shard, buffer) for buffer in self._small_buffers(shard, pieces[shard])]
        for (shard, buffer), content in zip(wanted, download([buffer for _, buffer in wanted]), strict=True):
            pieces[shard][buffer.start] = content
        for shard, row in first_rows.items():
            with blaming_shard(shard, row):
                self._open(shard, pieces[shard])

    def _describe(self, shards: list[int]) -> None:
        """Learn their versions. A shard that is missing or has the wrong size is no sample's fault, as on a disk."""
        from pixfeed.storage.listing import describe_all  # not at the top: it loads asyncio

        asked = [object_at(self._folder / pack_format.shard_name(shard)) for shard in shards]
        for shard, name, item in zip(shards, asked, describe_all(asked, missing_ok=True), strict=True):
            size = self._manifest["shards"][shard]["bytes"]
            if item is None:
                raise StorageError(printable(f"{name} does not exist"))
            if item.size != size:
                raise StorageError(printable(f"{name} is damaged, or has changed: it does not have {size:,} bytes"))
            self._objects[shard] = item

    def _skeleton(self, shard: int, pieces: dict[int, Any]) -> tuple[Any, int]:
        """A shard's record batch over these pieces of its file, by their offsets; and the address of its start."""
        arrow = pack_format.import_arrow()
        memory = np.zeros(self._manifest["shards"][shard]["bytes"], np.uint8)
        for start, content in pieces.items():
            memory[start : start + len(content)] = np.frombuffer(content, np.uint8)
        file = arrow.py_buffer(memory)
        return arrow.ipc.open_stream(file[_MAGIC_BYTES:]).read_next_batch(), file.address

    def _small_buffers(self, shard: int, pieces: dict[int, Any]) -> list[Range]:
        """The buffers that are needed to open a shard: all but the bytes of the bulky columns."""
        batch, origin = self._skeleton(shard, pieces)
        buffers = pack_format.buffers_of(batch, self._bulky)
        spans = [(buffer.address - origin, buffer.size) for buffer in buffers if buffer.size]
        if not all(0 < start < self._manifest["shards"][shard]["bytes"] for start, _ in spans):
            raise ValueError("its buffers are not in it")
        return [Range(self._objects[shard], start, start + size) for start, size in spans]

    def _open(self, shard: int, pieces: dict[int, Any]) -> None:
        batch, origin = self._skeleton(shard, pieces)
        batch.validate()
        entry = self._manifest["shards"][shard]
        # An older pack has only one CRC, which is the skeleton's too unless it has bulky fields.
        if "skeleton_crc" in entry or not self.field_places:
            check_crc(pack_format.shard_crc(batch, self._bulky), entry.get("skeleton_crc", entry["crc"]))
        elsewhere = {*self._bulky, *self.numbers, pack_format.CHECKSUM_COLUMN}
        names = [name for name in batch.schema.names if name not in elsewhere]
        for name in names:
            batch[name].validate(full=True)
        # Copies, so that the skeleton can go.
        self.columns[shard] = {name: pack_format.import_arrow().concat_arrays([batch[name]]) for name in names}
        self._fill(shard, batch, origin)

    def locate(self, places: NDArray[np.void], indices: NDArray[np.int64]) -> Fetched:
        places = places[indices]
        shards = part_numbers(self._shard_starts, indices)
        if not has_cache():
            contents = self._files_and_indexes(shards, places)
            places["data"], places["index"] = np.reshape(addresses_of(contents), (2, -1))
            return Fetched(places, contents, None, None)

        # The cache has one record for each: its index, and after some padding its file.
        file_starts = -(-places["index_size"] // _ALIGNMENT) * _ALIGNMENT

        def make_records(rows: Sequence[int]) -> list[bytes]:
            contents = self._files_and_indexes(shards[rows], places[rows])
            parts = zip(contents[len(rows) :], file_starts[rows].tolist(), contents[: len(rows)], strict=True)
            return [bytes(index).ljust(start, b"\0") + file for index, start, file in parts]

        def names() -> list[bytes]:
            of_shard = {shard: record_name(Range(self._objects[shard])) for shard in set(shards.tolist())}
            raw_places = places.view(f"V{places.itemsize}").tolist()
            return [of_shard[shard] + place for shard, place in zip(shards.tolist(), raw_places, strict=True)]

        records = cached(names, make_records, len(indices))
        places["index"] = addresses_of(records)
        places["data"] = places["index"] + file_starts
        return Fetched(places, records, None, None)

    def _files_and_indexes(self, shards: NDArray[np.int64], places: NDArray[np.void]) -> list[Any]:
        """The bytes of all the files, and then those of all their indexes. The two of a pair share a request."""
        objects = [self._objects[shard] for shard in shards.tolist()]
        starts = np.concatenate([places["data"], places["index"]])
        ends = starts + np.concatenate([places["size"], places["index_size"]])
        return download(list(map(Range, 2 * objects, starts.tolist(), ends.tolist())))
