"""Make one shard's Arrow columns from a source's samples. `sources.archives.pack_format` describes them."""

import json
from typing import Any

import numpy as np

from pixfeed.decoders.decoding import Decoding
from pixfeed.errors import SampleError, printable
from pixfeed.fields.names import KIND_BY_NAME
from pixfeed.fields.outlines.column import as_flat
from pixfeed.fields.picture_files import PLAIN_COLOUR, files_in
from pixfeed.fields.schema import Schema
from pixfeed.sources.archives import pack_format
from pixfeed.support.columns import Column, Lazy, Ragged, RowView, starts_of
from pixfeed.tools.packing.indexing import checksum_of, seek_index
from pixfeed.tools.packing.reading import Contents, read_samples

_MASK_KINDS = ("mask", "binary_mask")
_SAMPLES_PER_READ = 64
_MOST_NUMBERS_PER_SAMPLE = 64  # in a field of the form NUMBERS, which a reader holds in memory

# A row may be this much larger than its file. A JPEG's index gets what the row's name and other bytes leave of that.
_OVERHEAD_SHARE = 0.075
_OTHER_ROW_BYTES = 64  # its offsets, checksum and label


def describe_raster(
    name: str, column: Column, values: list[Any], schema: Schema, image_size: tuple[int, int]
) -> dict[str, Any]:
    """As `describe_field`, for one that covers the image. `image_size` is that of the first sample's."""
    kind = schema.kind(name).name
    files = files_in(column)
    if files and isinstance(values[0], bytes):
        own_type = files.own_type()
        return {
            "form": pack_format.FILES,
            "has_index": True,
            "kind": kind,
            "drawn": files.drawn(0),
            "type": own_type and list(own_type),
            "is_plain_colour": files.decoding == PLAIN_COLOUR,
        }
    description = describe_field(name, column, values, schema)
    if kind in _MASK_KINDS and isinstance(column, Lazy) and column.dtype in pack_format.MASK_TYPES:
        description = {"form": pack_format.MASKS, "has_index": True, "dtype": column.dtype}
    elif np.shape(values[0]) != image_size:  # a reader takes lazy arrays to be as large as their images
        description["is_lazy"] = False
    return description if kind == KIND_BY_NAME.get(name) else description | {"kind": kind}


def describe_field(name: str, column: Column | None, values: list[Any], schema: Schema) -> dict[str, Any]:
    """Choose how a field is stored, and return its entry in the manifest.

    `values` are those of a few samples. `column` is the source's column for them, or None if packing adds the field.
    """
    if schema.kind(name).name == "polygons":
        return {"form": pack_format.OBJECTS, "dtype": "float64", "shape": [2], "is_outlines": True}
    if isinstance(column, Ragged):
        return {"form": pack_format.OBJECTS, "dtype": column.values.dtype.name, "shape": list(column.values.shape[1:])}
    if not isinstance(values[0], np.ndarray | np.generic | int | float):
        return {"form": pack_format.VALUES}

    first = np.asarray(values[0])
    covers_image = schema.kind(name).is_raster or schema.kind(name).name == "instance_masks"
    has_one_shape = column is None or isinstance(column, np.ndarray | RowView) or first.ndim == 0
    is_numeric = first.dtype.kind in "biuf"
    if is_numeric and has_one_shape and not covers_image and first.size <= _MOST_NUMBERS_PER_SAMPLE:
        dtype = np.result_type(*{np.asarray(value).dtype for value in values})
        return {"form": pack_format.NUMBERS, "dtype": dtype.name, "shape": list(first.shape)}
    if first.ndim == 0:
        return {"form": pack_format.VALUES}

    # A reader leaves the unpacking of a lazy field to the workers.
    if isinstance(column, Lazy):
        return {"form": pack_format.ARRAYS, "dtype": column.dtype, "is_lazy": True}
    return {"form": pack_format.ARRAYS, "dtype": first.dtype.name, "is_lazy": covers_image and first.ndim == 2}


def make_record_batch(contents: Contents, manifest: dict[str, Any], first: int, end: int) -> Any:
    """The Arrow record batch of the source's samples from `first` up to `end`. Raises SampleError for a bad one."""
    rows = _encode_samples(contents, manifest, first, end)
    arrow = pack_format.import_arrow()
    column_types = {
        pack_format.IMAGE_COLUMN: pack_format.pair_type() if manifest["pixels"] is None else arrow.large_binary(),
        pack_format.CHECKSUM_COLUMN: arrow.int64(),
        pack_format.NAME_COLUMN: arrow.string(),
    }
    columns = {name: arrow.array([row[name] for row in rows], kind) for name, kind in column_types.items()}
    descriptions = manifest["fields"] | pack_format.number_columns(manifest)  # which adds the images' shapes, if any
    for name, description in descriptions.items():
        columns[name] = _field_column([row[name] for row in rows], description)
    return arrow.record_batch(columns)


def _encode_samples(contents: Contents, manifest: dict[str, Any], first: int, end: int) -> list[dict[str, Any]]:
    """The rows of the samples from `first` up to `end`. They are read a few at a time, since masks are large."""
    rows = []
    for start in range(first, end, _SAMPLES_PER_READ):
        indices = np.arange(start, min(start + _SAMPLES_PER_READ, end))
        samples, _ = read_samples(contents, indices)
        for index, sample in zip(indices.tolist(), samples, strict=True):
            name = contents.source.name(index)
            # Only the last part of a path: a pack may be given away, and its owner's folders are private.
            stored_name = printable(name.rsplit("/", 1)[-1])
            try:
                rows.append(_encode_sample(sample, stored_name, manifest, contents.decoding))
            except (ValueError, TypeError, AttributeError) as error:
                raise SampleError(name, index, str(error)) from error
    return rows


def _encode_sample(sample: dict[str, Any], name: str, manifest: dict[str, Any], decoding: Decoding) -> dict[str, Any]:
    """One sample's row: its value for each of the shard's columns."""
    image = sample["image"]
    pixel_type = pixel_type_of(image)
    if pixel_type != manifest["pixels"]:
        raise ValueError("a pack holds image files, or arrays of one type, and the first sample's is another")
    row = {field: _encode_value(sample[field], description) for field, description in manifest["fields"].items()}
    for field, description in manifest["fields"].items():
        if description.get("has_index"):
            try:
                row[field] = (row[field], seek_index(row[field], int(_OVERHEAD_SHARE * len(row[field])), decoding))
            except ValueError as error:
                raise ValueError(f"its {field}: {error}") from error
    row[pack_format.NAME_COLUMN] = name
    if pixel_type is None:
        index_budget = int(_OVERHEAD_SHARE * len(image)) - _OTHER_ROW_BYTES - len(name)
        index = seek_index(image, index_budget, decoding)
        row[pack_format.IMAGE_COLUMN] = (image, index)
        row[pack_format.CHECKSUM_COLUMN] = checksum_of(image, index)
    else:
        pixels = image.astype(pixel_type).tobytes()  # in this machine's byte order
        row[pack_format.IMAGE_COLUMN] = pixels
        row[pack_format.CHECKSUM_COLUMN] = checksum_of(pixels, b"")
        row[pack_format.SHAPE_COLUMN] = np.array(image.shape)
    return row


def pixel_type_of(image: Any) -> str | None:
    """What a manifest's "pixels" says of such images: the name of an array's type, or None for a file's bytes."""
    return None if isinstance(image, bytes) else str(image.dtype.name)


def _encode_value(value: Any, description: dict[str, Any]) -> Any:
    """One sample's value of a field, in the form that its description names."""
    if description["form"] == pack_format.VALUES:
        return json.dumps(value, default=_as_list)
    if description["form"] == pack_format.FILES:
        return value
    if description["form"] == pack_format.MASKS:
        return pack_format.encode_mask(np.asarray(value, description["dtype"]))
    if description["form"] == pack_format.ARRAYS:
        return pack_format.encode_array(np.asarray(value))
    if description.get("is_outlines"):
        value = as_flat(value)
    return np.asarray(value).astype(description["dtype"], casting="same_kind").ravel()


def _as_list(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(
            f"a field holds {type(value).__name__}, and a pack keeps only numbers, text, arrays and pictures"
        )
    return value.tolist()


def _field_column(values: list[Any], description: dict[str, Any]) -> Any:
    """A field's Arrow column, from each sample's encoded value."""
    arrow = pack_format.import_arrow()
    if description["form"] == pack_format.VALUES:
        return arrow.array(values, arrow.large_string())
    if description.get("has_index"):
        return arrow.array(values, pack_format.pair_type())
    if description["form"] in (pack_format.ARRAYS, *pack_format.PICTURE_FORMS):
        return arrow.array(values, arrow.large_binary())
    flat_values = arrow.array(np.concatenate(values))
    if description["form"] == pack_format.OBJECTS:
        return arrow.LargeListArray.from_arrays(starts_of([len(value) for value in values]), flat_values)
    if description["shape"]:
        return arrow.FixedSizeListArray.from_arrays(flat_values, int(np.prod(description["shape"])))
    return flat_values
