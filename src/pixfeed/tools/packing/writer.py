"""Write a pack's files so that a killed run leaves nothing that looks complete, and the next run carries on."""

import os
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pixfeed.errors import printable
from pixfeed.fields.rules import checked_rules
from pixfeed.sources.archives import pack_format as form
from pixfeed.sources.archives.pack import Pack
from pixfeed.sources.opening import with_steps
from pixfeed.support.arguments import whole
from pixfeed.support.parallel import checked_engine, each
from pixfeed.system.machine import usable_cores
from pixfeed.tools.packing.reading import Contents, read_samples
from pixfeed.tools.packing.shard import describe_field, shard_batch

_UNFINISHED = ".pixfeed-unfinished"
_SHARD_BYTES, _MOST_PER_SHARD, _LOOKED_AT = 128 << 20, 1 << 16, 16


@contextmanager
def _replacing(file: Path) -> Iterator[BinaryIO]:
    temporary = file.with_name(f".{uuid.uuid4().hex}{_UNFINISHED}")
    with temporary.open("wb") as stream:
        yield stream
        stream.flush()
        os.fsync(stream.fileno())
    temporary.replace(file)


def _write_shard(shared: tuple[Contents, dict[str, Any], Path], number: int) -> dict[str, int]:
    contents, manifest, folder = shared
    file, first = folder / form.shard_name(number), number * manifest["samples_per_shard"]
    if not file.exists():
        batch = shard_batch(contents, manifest, first, min(first + manifest["samples_per_shard"], len(contents.source)))
        with _replacing(file) as stream, form.arrow().ipc.new_file(stream, batch.schema) as writer:
            writer.write_batch(batch)
    written = form.read_shard(file)
    return {"samples": written.num_rows, "bytes": file.stat().st_size, "crc": form.shard_crc(written)}


def _planned(contents: Contents, shard_bytes: int) -> dict[str, Any]:
    source = contents.source
    indices = np.unique(np.linspace(0, len(source) - 1, _LOOKED_AT).astype(np.int64))
    samples, columns = read_samples(contents, indices)
    images = [
        sample["image"] if isinstance(sample["image"], bytes) else sample["image"].tobytes() for sample in samples
    ]
    fields = {
        name: describe_field(name, columns.get(name), [s[name] for s in samples], contents.rules)
        for name in samples[0]
        if name != "image"
    }
    return {
        "version": form.VERSION,
        "source": source.digest(before=b"%d" % len(source), after=b"" if source.is_fetched else b"".join(images)),
        "max_side": contents.max_side,
        "samples_per_shard": min(max(shard_bytes * len(images) // max(sum(map(len, images)), 1), 1), _MOST_PER_SHARD),
        "pixels": None if isinstance(samples[0]["image"], bytes) else samples[0]["image"].dtype.name,
        "fields": fields,
        "classes": source.classes,
        "category_ids": getattr(source, "category_ids", None),
        "skeleton": source.skeleton and asdict(source.skeleton),
    }


def _claimed(folder: Path, planned: dict[str, Any]) -> dict[str, Any]:
    """The folder's manifest, which is written first, so that a folder without one is never ours."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / form.MANIFEST).exists():
        if any(not entry.name.endswith(_UNFINISHED) for entry in folder.iterdir()):
            raise FileExistsError(f"{printable(folder)} is not empty and is not a pack; name a new folder")
        with _replacing(folder / form.MANIFEST) as stream:
            stream.write(form.manifest_text(planned))
    manifest = form.read_manifest(folder)
    if any(manifest[key] != planned[key] for key in ("source", "max_side", "fields", "classes")):
        raise FileExistsError(
            f"{printable(folder)} is a pack of other data, or made with other options; name a new folder"
        )
    return manifest


def pack(
    source: Any,
    out: str | os.PathLike[str],
    *,
    max_side: int | None = None,
    engine: str = "threads",
    threads: int | None = None,
    field_kinds: Mapping[str, str] | None = None,
    shard_bytes: int = _SHARD_BYTES,
    progress: Callable[[int], object] | None = None,
) -> Pack:
    """Write a source, with its files' own bytes, all its fields and their seek indexes, to the new folder `out`.

    `max_side` shrinks larger images, and their targets, and encodes them again. A run that was cut off is finished by
    the next. `progress` is told each shard's number of samples.
    """
    engine = checked_engine(engine)
    folder = Path(out).expanduser().absolute()
    source, steps = with_steps(source, ())
    if steps:
        raise ValueError("a pack holds the images as they are, so set the data set's transform to None")
    threads, _ = usable_cores() if threads is None else whole("threads", threads), form.arrow()
    rules = checked_rules(None, None, field_kinds).with_inferred(source.field_kinds)
    contents = Contents(source, None if max_side is None else whole("max_side", max_side), rules)
    manifest = _claimed(folder, _planned(contents, whole("shard_bytes", shard_bytes, most=2**62)))
    if "shards" not in manifest:
        shards, numbers = [], range(-(-len(source) // manifest["samples_per_shard"]))
        for shard in each(engine, threads, _write_shard, (contents, manifest, folder), numbers):
            shards.append(shard)
            if progress:
                progress(shard["samples"])
        for leftover in folder.glob(f".*{_UNFINISHED}"):
            leftover.unlink(missing_ok=True)
        with _replacing(folder / form.MANIFEST) as stream:
            stream.write(form.manifest_text(manifest | {"shards": shards}))
    return Pack(folder)
