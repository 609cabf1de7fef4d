"""What a pack is on disk. docs/packs.md describes it; a change here needs a new version and a way to read the old.

A pack is a folder:

    pixfeed-pack.json   the manifest: the version, the classes, how each field is stored, and the list of shards
    00000.arrow         the first shard: an Arrow IPC file with one record batch, and a row for each sample
    00001.arrow         and so on

The list of shards is written last, so a manifest without it marks an unfinished pack.

A column of image files has a *pair* in each row: the file's bytes, and its seek index or nothing. Arrow lays those side
by side, so one request to a store fetches both. Older shards keep the indexes in columns of their own.

Three checks find damage. The manifest holds a digest of itself. It also holds a CRC of each shard, which leaves out the
bytes of the images and their indexes, so that opening a shard reads little of it. Each row has a checksum of those,
which is checked when its image is decoded. A reader that fetches samples from a store has no use for a CRC that covers
files and arrays, so a second one, the *skeleton's*, leaves those out as well.
"""

import hashlib
import io
import json
import zlib
from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.decoders.decoding import Decoding
from pixfeed.errors import extra, printable
from pixfeed.sources.file_access import is_file, read_bytes

# Version 2 has no fields of masks and no indexes for fields. Version 1 also lacks `decoding`, `kind` and files.
VERSION = 3
MANIFEST = "pixfeed-pack.json"

# A shard has these columns, and then one for each field.
IMAGE_COLUMN = "image"  # a pair, or raw (H, W, C) pixels
INDEX_COLUMN = "seek_index"  # only in a shard that has no pairs
CHECKSUM_COLUMN = "checksum"  # of the image and its index
NAME_COLUMN = "source_name"
SHAPE_COLUMN = "image_shape"  # only in a pack of raw pixels
RESERVED_COLUMNS = (IMAGE_COLUMN, INDEX_COLUMN, CHECKSUM_COLUMN, NAME_COLUMN, SHAPE_COLUMN)

# The forms in which a field is stored, by what its column holds for each sample.
NUMBERS = "numbers"  # a number, or a list of a fixed size
OBJECTS = "objects"  # a flat list of its objects' values
ARRAYS = "arrays"  # a .npy file, compressed with zlib
FILES = "files"  # the bytes of a picture's file
MASKS = "masks"  # a grey PNG of class numbers
VALUES = "values"  # JSON

PICTURE_FORMS = (FILES, MASKS)
MASK_TYPES = ("uint8", "uint16")

_ARRAY_COMPRESSION_LEVEL = 3


def import_arrow() -> Any:
    """The pyarrow module, or an error that says how to install it."""
    return extra("pyarrow", "pyarrow", "a pack")


def shard_name(number: int) -> str:
    return f"{number:05}.arrow"


def pair_type() -> Any:
    """The Arrow type of a file with its seek index."""
    arrow = import_arrow()
    return arrow.list_(arrow.large_binary(), 2)


def index_columns(manifest: dict[str, Any]) -> dict[str, str]:
    """For each column whose files have seek indexes, the one that holds those in a shard that has no pairs."""
    columns = {name: f"{name}.{INDEX_COLUMN}" for name, field in manifest["fields"].items() if field.get("has_index")}
    return {IMAGE_COLUMN: INDEX_COLUMN} | columns if manifest["pixels"] is None else columns


def bulky_fields(manifest: dict[str, Any]) -> list[str]:
    """The fields that have a file or an array for each sample."""
    return [name for name, field in manifest["fields"].items() if field["form"] in (*PICTURE_FORMS, ARRAYS)]


def bulky_columns(manifest: dict[str, Any]) -> set[str]:
    """The columns whose bytes a remote reader leaves in the store until a sample needs them."""
    return {IMAGE_COLUMN, INDEX_COLUMN, *bulky_fields(manifest), *index_columns(manifest).values()}


def number_columns(manifest: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The descriptions of the columns that have the form NUMBERS, by name. That of the images' shapes is among them."""
    columns = {name: field for name, field in manifest["fields"].items() if field["form"] == NUMBERS}
    if manifest["pixels"] is not None:
        columns[SHAPE_COLUMN] = {"form": NUMBERS, "dtype": "int64", "shape": [3]}
    return columns


def encode_decoding(decoding: Decoding) -> dict[str, Any]:
    """How its source decoded its files, as the manifest has it."""
    return {name: list(value) if isinstance(value, tuple) else value for name, value in asdict(decoding).items()}


def decoding_in(manifest: dict[str, Any]) -> Decoding:
    """The same the other way. What a manifest does not say has its default."""
    stored: dict[str, Any] = manifest.get("decoding", {})
    options: Any = {name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()}
    return Decoding(**options)


def _manifest_digest(manifest: dict[str, Any]) -> str:
    """The SHA-256 of everything in a manifest but its digest."""
    contents = {key: value for key, value in manifest.items() if key != "digest"}
    return hashlib.sha256(json.dumps(contents, sort_keys=True).encode()).hexdigest()


def encode_manifest(manifest: dict[str, Any]) -> bytes:
    """The bytes of the manifest's file, with its digest brought up to date."""
    return json.dumps(manifest | {"digest": _manifest_digest(manifest)}, indent=1).encode()


def read_manifest(folder: Path) -> dict[str, Any]:
    """A pack's manifest. One that is missing, damaged or of a later version is an error."""
    file = folder / MANIFEST
    if not is_file(file):
        raise FileNotFoundError(f"{printable(folder)} is not a pack: it has no {MANIFEST}")
    try:
        manifest = dict(json.loads(read_bytes(file)))
        version = manifest["version"]
        # A later version may compute its digest in another way.
        if version <= VERSION and manifest["digest"] != _manifest_digest(manifest):
            raise ValueError("its digest does not match")
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise ValueError(printable(f"{file} is damaged: {error}")) from error
    if version > VERSION:
        remedy = f"this pixfeed reads up to {VERSION}; upgrade it"
        raise ValueError(printable(f"{folder} is a pack of version {version}, and {remedy}"))
    return manifest


def read_shard(file: Path) -> Any:
    """A shard's one record batch. Its buffers are memory-mapped, and stay valid for as long as it is kept."""
    with import_arrow().memory_map(str(file)) as mapping:
        return batch_in(mapping)


def batch_in(shard: Any) -> Any:
    """The same for a shard's bytes, or its open file."""
    batch = import_arrow().ipc.open_file(shard).get_batch(0)
    batch.validate()
    return batch


def buffers_of(batch: Any, unread: Collection[str]) -> list[Any]:
    """A record batch's buffers. Of the `unread` columns, those that say where values lie, but not the values' bytes."""
    buffers = []
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        buffers += column.buffers()[:-1] if name in unread else column.buffers()
    return [buffer for buffer in buffers if buffer is not None]


def shard_crc(batch: Any, unread: Collection[str] = (IMAGE_COLUMN, INDEX_COLUMN)) -> int:
    """The CRC of a record batch, without some columns' bytes: by default, those that each sample's checksum covers."""
    crc = zlib.crc32(str([batch.num_rows, batch.schema.names, batch.schema.types]).encode())
    for buffer in buffers_of(batch, unread):
        crc = zlib.crc32(buffer, crc)
    return crc


def encode_array(array: NDArray[Any]) -> bytes:
    """One sample's value of a field that has the form ARRAYS."""
    stream = io.BytesIO()
    np.save(stream, array, allow_pickle=False)
    return zlib.compress(stream.getvalue(), _ARRAY_COMPRESSION_LEVEL)


def encode_mask(mask: NDArray[Any]) -> bytes:
    """One sample's value of a field that has the form MASKS. Its type must be one of MASK_TYPES."""
    stream = io.BytesIO()
    Image.fromarray(mask).save(stream, "PNG")
    return stream.getvalue()


def decode_array(data: Any) -> NDArray[Any]:
    """The array that `encode_array` was given, from a buffer of its result. Raises ValueError if that is damaged."""
    try:
        content = zlib.decompress(data)
    except zlib.error as error:
        raise ValueError(f"the pack is damaged: {error}") from error
    array: NDArray[Any] = np.load(io.BytesIO(content), allow_pickle=False)
    return array
