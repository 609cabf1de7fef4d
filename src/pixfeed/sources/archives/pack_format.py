"""What a pack is on disk. docs/packs.md describes it; a change here needs a new version and a way to read the old."""

import hashlib
import io
import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import extra, printable

VERSION = 1
MANIFEST = "pixfeed-pack.json"
IMAGE, INDEX, CHECKSUM, NAME, SHAPE = "image", "seek_index", "checksum", "source_name", "image_shape"
OWN_COLUMNS = (IMAGE, INDEX, CHECKSUM, NAME, SHAPE)
NUMBERS, OBJECTS, ARRAYS, VALUES = "numbers", "objects", "arrays", "values"


def arrow() -> Any:
    return extra("pyarrow", "pyarrow", "a pack")


def shard_name(number: int) -> str:
    return f"{number:05}.arrow"


def _digest(manifest: dict[str, Any]) -> str:
    return hashlib.sha256(
        json.dumps({k: v for k, v in manifest.items() if k != "digest"}, sort_keys=True).encode()
    ).hexdigest()


def manifest_text(manifest: dict[str, Any]) -> bytes:
    return json.dumps(manifest | {"digest": _digest(manifest)}, indent=1).encode()


def read_manifest(folder: Path) -> dict[str, Any]:
    file = folder / MANIFEST
    if not file.is_file():
        raise FileNotFoundError(f"{printable(folder)} is not a pack: it has no {MANIFEST}")
    try:
        manifest = dict(json.loads(file.read_bytes()))
        if manifest["version"] <= VERSION and manifest["digest"] != _digest(manifest):
            raise ValueError("its digest does not match")
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise ValueError(printable(f"{file} is damaged: {error}")) from error
    if (version := manifest["version"]) > VERSION:
        remedy = f"this pixfeed reads up to {VERSION}; upgrade it"
        raise ValueError(printable(f"{folder} is a pack of version {version}, and {remedy}"))
    return manifest


def read_shard(file: Path) -> Any:
    """Its one record batch, mapped."""
    with arrow().memory_map(str(file)) as mapped:
        batch = arrow().ipc.open_file(mapped).get_batch(0)
    batch.validate()
    return batch


def shard_crc(batch: Any) -> int:
    """Of all but the images' and the indexes' bytes, which each sample's checksum covers."""
    crc = zlib.crc32(str([batch.num_rows, batch.schema.names, batch.schema.types]).encode())
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        for buffer in column.buffers()[: 2 if name in (IMAGE, INDEX) else None]:
            crc = zlib.crc32(b"" if buffer is None else buffer, crc)
    return crc


def packed_array(values: NDArray[Any]) -> bytes:
    np.save(stream := io.BytesIO(), values, allow_pickle=False)
    return zlib.compress(stream.getvalue(), 3)


def unpacked_array(data: Any) -> NDArray[Any]:
    values: NDArray[Any] = np.load(io.BytesIO(zlib.decompress(data)), allow_pickle=False)
    return values
