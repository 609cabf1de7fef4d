"""Write a pack's files so that a killed run leaves nothing that looks complete, and the next run carries on.

The manifest is written first, without its list of shards, to claim the folder. Then come the shards, each of which
appears only when it is whole. Last, the manifest is replaced by one that lists them.
"""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pixfeed.decoders.deciding import decided
from pixfeed.decoders.decoding import DEFAULT, WHITE, Background
from pixfeed.decoders.given_images import located
from pixfeed.decoders.inputs import Inputs
from pixfeed.errors import printable
from pixfeed.fields.schema import checked_schema
from pixfeed.sources.adopting import with_steps
from pixfeed.sources.archives import pack_format
from pixfeed.sources.archives.pack import Pack
from pixfeed.sources.remote.mounts import StorageOptions, path_for
from pixfeed.support.arguments import whole
from pixfeed.support.parallel import checked_engine, map_tasks
from pixfeed.system.machine import usable_cores
from pixfeed.tools.decoding_options import decoded_as, opened
from pixfeed.tools.packing.destinations import LocalFolder, RemoteFolder, folder_at
from pixfeed.tools.packing.reading import Contents, read_samples
from pixfeed.tools.packing.shard import describe_field, describe_raster, make_record_batch, pixel_type_of

_DEFAULT_SHARD_BYTES = 128 << 20
_MOST_SAMPLES_PER_SHARD = 1 << 16
_SAMPLES_INSPECTED = 16  # to choose the fields' forms and the number of samples in a shard
_KEYS_THAT_MUST_MATCH = ("source", "max_side", "decoding", "classes")  # for a run to finish another's
_STORAGE_KEYS = ("form", "is_lazy", "has_index")  # of a field; the run that claimed the folder decides them


@dataclass(frozen=True)
class _Packing:
    """What every shard's task needs. It is sent to a cluster once."""

    contents: Contents
    manifest: dict[str, Any]
    folder: LocalFolder | RemoteFolder


def pack(
    source: Any,
    out: str | os.PathLike[str],
    *,
    max_side: int | None = None,
    mode: str | None = None,
    background: Background = WHITE,
    truncated: str = "error",
    engine: str = "threads",
    threads: int | None = None,
    field_kinds: Mapping[str, str] | None = None,
    shard_bytes: int = _DEFAULT_SHARD_BYTES,
    progress: Callable[[int], object] | None = None,
    storage_options: StorageOptions = None,
) -> Pack:
    """Write a source as a pack, with its files' own bytes, all its fields and their seek indexes, and open that.

    A run that was cut off is finished by the next. A folder with other files, or with a pack of other data, is never
    written to. It needs the `arrow` extra.

    Args:
        source: a source, a path, or another library's data set with no transform.
        out: the new folder, or its URL.
        max_side: in pixels. Images with a longer side are shrunk to it, with their targets, and encoded again: JPEGs
            at quality 92, and other files without loss. None keeps every image as it is.
        mode: what its files give, as for `Loader`. This and the next two become the pack's defaults.
        background: what their transparent pixels are laid on.
        truncated: whether a file that ends early is an "error", or is to "keep" what there is.
        engine: "threads", or "ray" to write the shards on a Ray cluster. Every node must reach the source and `out`.
        threads: how many shards the "threads" engine writes at once. By default, one for each usable core.
        field_kinds: the kinds of the fields that `max_side` must resize, by name, as for `Loader`.
        shard_bytes: about how many bytes of images go into a shard. Each thread holds the one that it is writing.
        progress: a function that is called with each finished shard's number of samples.
        storage_options: for URLs in `source` and `out`, the options of their fsspec file system. If they need different
            ones, open the source with `pf.open`.

    >>> pf.pack(pf.Arrays(np.zeros((4, 8, 8, 3), np.uint8), ["ant", "bee", "ant", "bee"]), "insects-pack")
    Pack(4 samples, 2 classes, fields: image label)
    """
    engine = checked_engine(engine)
    folder = folder_at(Path(path_for(out, storage_options)).absolute())
    source, steps = with_steps(opened(source, storage_options), ())
    if steps:
        raise ValueError("a pack holds the images as they are, so set the data set's transform to None")
    if source.hidden_fields:
        remedy = "For tiles, pack their source, and give Tiles the pack. Clips are read from their folders"
        raise ValueError(f"a pack holds one whole image for each sample, so it cannot hold {source}. {remedy}")
    source = decoded_as(source, mode, background, truncated)
    threads = usable_cores() if threads is None else whole("threads", threads)
    pack_format.import_arrow()  # so that its lack is reported before anything is written
    schema = checked_schema(None, None, field_kinds).with_inferred(source.field_kinds)
    if max_side is not None:
        max_side = whole("max_side", max_side)
    shard_bytes = whole("shard_bytes", shard_bytes, most=2**62)

    contents = Contents(source, max_side, schema, decided(source, source.decoding))
    manifest = _claim_folder(folder, _plan_manifest(contents, shard_bytes))
    if "shards" not in manifest:
        shards = _write_shards(_Packing(contents, manifest, folder), engine, threads, progress)
        folder.tidy()
        # An older version may have claimed the folder, and could not read these shards.
        _write_manifest(folder, manifest | {"version": pack_format.VERSION, "shards": shards})
    return Pack(folder.path)


def _plan_manifest(contents: Contents, shard_bytes: int) -> dict[str, Any]:
    """The manifest without its list of shards, judged from a few samples that are spread over the source."""
    source = contents.source
    indices = np.unique(np.linspace(0, len(source) - 1, _SAMPLES_INSPECTED).astype(np.int64))
    samples, columns = read_samples(contents, indices)

    fields = {}
    first = Inputs(located([samples[0]["image"]]), contents.decoding).images
    image_size = (first.height.item(0), first.width.item(0))
    for name in (name for name in samples[0] if name != "image"):
        if name in pack_format.RESERVED_COLUMNS or name.endswith(f".{pack_format.INDEX_COLUMN}"):
            raise ValueError(f"a pack has a column {name!r} of its own, so that field needs another name")
        values = [sample[name] for sample in samples]
        if contents.schema.kind(name).is_raster:
            fields[name] = describe_raster(name, columns[name], values, contents.schema, image_size)
        else:
            fields[name] = describe_field(name, columns.get(name), values, contents.schema)

    images = [sample["image"] for sample in samples]
    image_bytes = b"".join(image if isinstance(image, bytes) else image.tobytes() for image in images)
    other_files = [sample[name] for name in fields if fields[name]["form"] == pack_format.FILES for sample in samples]
    samples_per_shard = (shard_bytes * len(images)) // max(len(image_bytes) + sum(map(len, other_files)), 1)
    # The images tell apart sources whose listings agree. A data set's own code may give other images each time.
    source_digest = source.digest(before=b"%d" % len(source), after=b"" if source.fetch_step else image_bytes)
    return {
        "version": pack_format.VERSION,
        "source": source_digest,
        "max_side": contents.max_side,
        "samples_per_shard": min(max(samples_per_shard, 1), _MOST_SAMPLES_PER_SHARD),
        "pixels": pixel_type_of(images[0]),
        "decoding": pack_format.encode_decoding(contents.decoding),
        "fields": fields,
        "classes": source.classes,
        "category_ids": getattr(source, "category_ids", None),
        "skeleton": asdict(source.skeleton) if source.skeleton else None,
    }


def _fields_of(manifest: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """What a manifest says of its fields, but for how they are stored."""
    return {
        name: {key: value for key, value in description.items() if key not in _STORAGE_KEYS}
        for name, description in manifest["fields"].items()
    }


def _claim_folder(folder: LocalFolder | RemoteFolder, planned: dict[str, Any]) -> dict[str, Any]:
    """Write the planned manifest into an empty folder, or accept an earlier run's. Return the one that is there.

    Since the manifest is written first, a folder that has files and no manifest is never ours.
    """
    names = folder.names()
    if pack_format.MANIFEST not in names:
        if names:
            raise FileExistsError(f"{printable(folder.path)} is not empty and is not a pack; name a new folder")
        _write_manifest(folder, planned)
    manifest = pack_format.read_manifest(folder.path)
    # Version 1 says nothing of decoding, so it has the default options, whatever type its files turn out to give.
    default_decoding = pack_format.encode_decoding(DEFAULT) | {"pixel_type": planned["decoding"]["pixel_type"]}
    found = planned | {"decoding": default_decoding} | manifest
    if any(found[key] != planned[key] for key in _KEYS_THAT_MUST_MATCH) or _fields_of(found) != _fields_of(planned):
        raise FileExistsError(
            f"{printable(folder.path)} is a pack of other data, or made with other options; name a new folder"
        )
    return manifest


def _write_shards(
    packing: _Packing, engine: str, threads: int, progress: Callable[[int], object] | None
) -> list[dict[str, int]]:
    """Write the shards in parallel, and return their entries for the manifest, in order."""
    shard_count = math.ceil(len(packing.contents.source) / packing.manifest["samples_per_shard"])
    shards = []
    for shard in map_tasks(engine, threads, _write_shard, packing, range(shard_count)):
        shards.append(shard)
        if progress:
            progress(shard["samples"])
    return shards


def _write_shard(packing: _Packing, number: int) -> dict[str, int]:
    """Write one shard, unless an earlier run did, and return its entry for the manifest."""

    def write_to(stream: BinaryIO) -> None:
        samples_per_shard = packing.manifest["samples_per_shard"]
        first = number * samples_per_shard
        end = min(first + samples_per_shard, len(packing.contents.source))
        batch = make_record_batch(packing.contents, packing.manifest, first, end)
        with pack_format.import_arrow().ipc.new_file(stream, batch.schema) as writer:
            writer.write_batch(batch)

    # The CRC is of the buffers as a reader will have them, which may differ from those that were written.
    written, size = packing.folder.shard(pack_format.shard_name(number), write_to)
    return {
        "samples": written.num_rows,
        "bytes": size,
        "crc": pack_format.shard_crc(written),
        "skeleton_crc": pack_format.shard_crc(written, pack_format.bulky_columns(packing.manifest)),
    }


def _write_manifest(folder: LocalFolder | RemoteFolder, manifest: dict[str, Any]) -> None:
    folder.write(pack_format.MANIFEST, lambda stream: stream.write(pack_format.encode_manifest(manifest)))
