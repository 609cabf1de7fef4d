"""Read a pack in place."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import InMemory
from pixfeed.errors import BadSample, printable
from pixfeed.fields.rules import GEOMETRY
from pixfeed.fields.skeleton import Skeleton
from pixfeed.plan.primitives import Images
from pixfeed.sources.archives import pack_format as form
from pixfeed.sources.base import Source
from pixfeed.sources.watching import MappedFile
from pixfeed.support.columns import Column, Lazy, Ragged, merged, parted, starts_of, taken

# Where each sample's bytes are. It is filled a shard at a time, so that a batch costs the same however many it touches.
_PLACE = np.dtype([(name, np.int64) for name in ("data", "size", "index", "index_size", "checksum")])


@dataclass(frozen=True)
class _Mapped:
    shards: dict[int, Any]
    files: dict[int, MappedFile]
    is_open: NDArray[np.bool_]
    places: NDArray[np.void]
    numbers: dict[str, NDArray[Any]]


def _spans(column: Any) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    _, offsets, data = column.buffers()
    starts = np.frombuffer(offsets, np.int64, len(column) + 1)
    if starts[0] < 0 or (np.diff(starts) < 0).any() or starts[-1] > (0 if data is None else data.size):
        raise ValueError("its offsets are out of order")
    return starts[:-1] + (0 if data is None else data.address), np.diff(starts)


class Pack(Source):
    """A folder that `pixfeed pack` or `pf.pack` wrote. It is memory-mapped, and each shard is checked on first use."""

    has_index = is_mapped = True

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self._manifest = manifest = form.read_manifest(self.path)
        if "shards" not in manifest:
            raise ValueError(f"{printable(self.path)} is an unfinished pack; run the same command again to finish it")
        for number, shard in enumerate(manifest["shards"]):
            file = self.path / form.shard_name(number)
            if (size := file.stat().st_size) != shard["bytes"] or shard["samples"] > size:
                raise ValueError(f"{printable(file)} is damaged: it has {size:,} bytes, not {shard['bytes']:,}")
        self._starts, self._fields = starts_of([shard["samples"] for shard in manifest["shards"]]), manifest["fields"]
        super().__init__(int(self._starts[-1]), {}, manifest["classes"])
        self.skeleton, self.category_ids = (
            manifest["skeleton"] and Skeleton(**manifest["skeleton"]),
            manifest["category_ids"],
        )
        self.in_memory = manifest["pixels"] is not None
        self.samples_per_job = 4096 if self.in_memory else 256
        self.__setstate__({})

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_mapped"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        shapes = {name: (f["shape"], f["dtype"]) for name, f in self._fields.items() if f["form"] == form.NUMBERS}
        shapes |= {form.SHAPE: ([3], "int64")} if self.in_memory else {}
        numbers = {name: np.empty((len(self), *shape), dtype) for name, (shape, dtype) in shapes.items()}
        self._mapped = _Mapped({}, {}, np.zeros(len(self._starts) - 1, bool), np.empty(len(self), _PLACE), numbers)

    @property
    def field_names(self) -> tuple[str, ...]:
        return tuple(name for name in self._fields if name not in GEOMETRY or "image_id" in self._fields)

    def _open(self, indices: NDArray[np.int64]) -> None:
        owners, mapped = self._starts.searchsorted(indices, "right") - 1, self._mapped
        for number, row in zip(*np.unique(owners, return_index=True), strict=True):
            if mapped.is_open[number]:
                mapped.files[number].check(int(row))
        for number in np.unique(owners[~mapped.is_open[owners]]).tolist():
            file, own = self.path / form.shard_name(number), slice(*self._starts[number : number + 2])
            try:
                mapped.files[number] = MappedFile(file)
                batch = form.read_shard(file)
                if form.shard_crc(batch) != self._manifest["shards"][number]["crc"]:
                    raise ValueError("its checksum does not match")
                batch = mapped.shards.setdefault(number, batch)  # another thread may have been quicker
                places = mapped.places[own]
                (places["data"], places["size"]), (places["index"], places["index_size"]) = (
                    _spans(batch[form.IMAGE]),
                    _spans(batch[form.INDEX]),
                )
                places["checksum"] = batch[form.CHECKSUM].to_numpy()
                for name, values in mapped.numbers.items():
                    column = batch[name].flatten() if values.ndim > 1 else batch[name]
                    values[own] = column.to_numpy(zero_copy_only=False).reshape(values[own].shape)
                shapes, item = mapped.numbers.get(form.SHAPE), np.dtype(self._manifest["pixels"]).itemsize
                if (
                    shapes is not None
                    and (shapes[own].clip(0, 1 << 20).prod(axis=1) * item != places["size"].clip(1)).any()
                ):
                    raise ValueError("its images do not have their shapes")
            except (form.arrow().ArrowException, ValueError, OSError, KeyError) as error:
                raise BadSample(
                    int((owners == number).argmax()), f"its shard {file.name} is damaged: {error}"
                ) from error
            mapped.is_open[number] = True

    def locate(self, indices: NDArray[np.int64]) -> InMemory:
        self._open(indices)
        shapes = self._mapped.numbers[form.SHAPE][indices] if self.in_memory else None
        return InMemory(self._mapped.places[indices], self._mapped, shapes, self._manifest["pixels"])

    def _part(self, name: str, number: int, rows: NDArray[np.int64]) -> Column:
        field, column = self._fields[name], self._mapped.shards[number][name]
        if field["form"] == form.OBJECTS:
            values = column.values.to_numpy(zero_copy_only=False).astype(field["dtype"], copy=False)
            size = int(np.prod(field["shape"]))
            return Ragged(values.reshape(len(values) // size, *field["shape"]), column.offsets.to_numpy() // size).take(
                rows
            )
        if field["form"] == form.VALUES:
            return [json.loads(column[row].as_py()) for row in rows.tolist()]
        keys = [(column[row].as_buffer(),) for row in rows.tolist()]
        return (
            Lazy(keys, form.unpacked_array, field["dtype"])
            if field["is_lazy"]
            else [form.unpacked_array(*key) for key in keys]
        )

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        self._open(indices)
        columns = {name: taken(self._mapped.numbers[name], indices) for name in names if name in self._mapped.numbers}
        parts = parted(self._starts, indices) if len(columns) < len(names) else []
        others = [name for name in names if name not in columns]
        return columns | {
            name: merged([(rows, self._part(name, number, own)) for number, rows, own in parts]) for name in others
        }

    def name(self, index: int) -> str:
        number = int(self._starts.searchsorted(index, "right")) - 1
        row = int(index - self._starts[number])
        is_open = self._mapped.is_open[number] and self._mapped.files[number].is_safe
        was = f" ({self._mapped.shards[number][form.NAME][row].as_py()})" if is_open else ""
        return f"{self.path / form.shard_name(number)}, row {row}{was}"

    def listing(self) -> Iterator[bytes]:
        yield str(self._manifest["digest"]).encode()
