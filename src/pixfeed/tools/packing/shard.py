"""Make one shard's columns from a source's samples."""

import json
from typing import Any

import numpy as np

from pixfeed.errors import SampleError, printable
from pixfeed.fields.rules import LAYERS, Rules
from pixfeed.sources.archives import pack_format as form
from pixfeed.support.columns import Column, Lazy, Picked, Ragged, starts_of
from pixfeed.tools.packing.indexing import checksum_of, seek_index
from pixfeed.tools.packing.reading import Contents, read_samples

_AT_ONCE = 64
_INDEX_SHARE, _OTHER_BYTES = 0.075, 64  # of a file's bytes; and a row's offsets, checksum and label


def describe_field(name: str, column: Column | None, values: list[Any], rules: Rules) -> dict[str, Any]:
    """How a field is stored, from the first samples."""
    if name in form.OWN_COLUMNS:
        raise ValueError(f"a pack has a column {name!r} of its own, so that field needs another name")
    is_layer, first = (
        rules.kind(name) in LAYERS or rules.kind(name) == "instance_masks",
        np.asarray(values[0]) if isinstance(values[0], np.ndarray | np.generic | int | float) else None,
    )
    if isinstance(column, Ragged):
        return {"form": form.OBJECTS, "dtype": column.values.dtype.name, "shape": list(column.values.shape[1:])}
    is_regular = column is None or isinstance(column, np.ndarray | Picked) or (first is not None and not first.ndim)
    if first is not None and first.dtype.kind in "biuf" and is_regular and not is_layer:
        dtype = np.result_type(*{np.asarray(value).dtype for value in values})
        if first.size <= 64:  # these are held in memory
            return {"form": form.NUMBERS, "dtype": dtype.name, "shape": list(first.shape)}
    if first is not None and first.ndim:
        is_lazy = isinstance(column, Lazy) or (is_layer and first.ndim == 2)
        return {
            "form": form.ARRAYS,
            "dtype": column.dtype if isinstance(column, Lazy) else first.dtype.name,
            "is_lazy": is_lazy,
        }
    return {"form": form.VALUES}


def _encoded(value: Any, field: dict[str, Any]) -> Any:
    if field["form"] == form.VALUES:
        return json.dumps(value, default=lambda item: item.tolist())
    values = np.asarray(value)
    if field["form"] == form.ARRAYS:
        return form.packed_array(values)
    return values.astype(field["dtype"], casting="same_kind").ravel()


def _column(values: list[Any], field: dict[str, Any]) -> Any:
    arrow = form.arrow()
    if field["form"] in (form.VALUES, form.ARRAYS):
        return arrow.array(values, arrow.large_string() if field["form"] == form.VALUES else arrow.large_binary())
    flat = arrow.array(np.concatenate(values))
    if field["form"] == form.OBJECTS:
        return arrow.LargeListArray.from_arrays(starts_of(list(map(len, values))), flat)
    return arrow.FixedSizeListArray.from_arrays(flat, int(np.prod(field["shape"]))) if field["shape"] else flat


def _row(sample: dict[str, Any], name: str, manifest: dict[str, Any]) -> dict[str, Any]:
    image = sample["image"]
    if (None if isinstance(image, bytes) else image.dtype.name) != manifest["pixels"]:
        raise ValueError("a pack holds image files, or arrays of one type, and the first sample's is another")
    row: dict[str, Any] = {key: _encoded(sample[key], field) for key, field in manifest["fields"].items()}
    if isinstance(image, bytes):
        index = seek_index(image, int(_INDEX_SHARE * len(image)) - _OTHER_BYTES - len(name))
    else:
        row[form.SHAPE], image, index = np.array(image.shape), image.astype(image.dtype.name).tobytes(), b""
    return row | {form.NAME: name, form.IMAGE: image, form.INDEX: index, form.CHECKSUM: checksum_of(image, index)}


def shard_batch(contents: Contents, manifest: dict[str, Any], first: int, end: int) -> Any:
    arrow, rows = form.arrow(), []
    for start in range(first, end, _AT_ONCE):
        indices = np.arange(start, min(start + _AT_ONCE, end))
        for index, sample in zip(indices.tolist(), read_samples(contents, indices)[0], strict=True):
            name = contents.source.name(index)
            try:
                # Only the last part of a path: a pack may be given away, and its owner's folders are private.
                rows.append(_row(sample, printable(name.rsplit("/", 1)[-1]), manifest))
            except (ValueError, TypeError, AttributeError) as error:
                raise SampleError(name, index, str(error)) from error
    types = {
        form.IMAGE: arrow.large_binary(),
        form.INDEX: arrow.large_binary(),
        form.CHECKSUM: arrow.int64(),
        form.NAME: arrow.string(),
    }
    columns = {name: arrow.array([row[name] for row in rows], kind) for name, kind in types.items()}
    fields = manifest["fields"] | ({form.SHAPE: {"form": form.NUMBERS, "shape": [3]}} if manifest["pixels"] else {})
    return arrow.record_batch(
        columns | {name: _column([row[name] for row in rows], field) for name, field in fields.items()}
    )
