"""A source's samples, as they go into a pack."""

import io
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.decoders.decoding import Decoding
from pixfeed.errors import BadSample, SampleError, extra
from pixfeed.fields.outlines.paths import as_path
from pixfeed.fields.picture_files import files_in
from pixfeed.fields.schema import Schema
from pixfeed.pipeline.one_sample import SampleRunner
from pixfeed.runner.drawing import Draws
from pixfeed.runner.reading import Originals, read_originals
from pixfeed.sources.base import Source
from pixfeed.steps.resize import Resize
from pixfeed.support.columns import Column
from pixfeed.support.threads import stop_if_cancelled

_JPEG_START = b"\xff\xd8"
_JPEG_OPTIONS = {"quality": 92, "subsampling": "4:4:4"}
_MOST_BANDS_IN_NPY = 7  # with more, the shape of a small array may not show which axis they are


@dataclass(frozen=True)
class Contents:
    """What goes into a pack."""

    source: Source
    max_side: int | None
    schema: Schema
    decoding: Decoding


def read_samples(contents: Contents, indices: NDArray[np.int64]) -> tuple[list[dict[str, Any]], dict[str, Column]]:
    """Each sample's fields, with its image as a file's bytes or as pixels; and the source's own columns for them."""
    source = contents.source
    try:
        originals = read_originals(source, indices)
        return [_sample(contents, originals, row) for row in range(len(indices))], originals.columns
    except BadSample as error:
        index = int(indices[error.sample])
        raise SampleError(source.name(index), index, str(error)) from error.__cause__


def _sample(contents: Contents, originals: Originals, row: int) -> dict[str, Any]:
    stop_if_cancelled()
    images = originals.inputs.images
    size = np.array([images.height[row], images.width[row]])
    try:
        sample = {"image": originals.stored.content(row)}
        sample |= {name: _value(contents, name, column, row) for name, column in originals.columns.items()}
        for name in sample:
            if contents.schema.kind(name).name == "polygons":
                sample[name] = [as_path(outline, *size.tolist()) for outline in sample[name]]
        if not contents.max_side:
            return sample
        sample = {"source_size": size, "transform": np.eye(3)} | sample  # these lead back to the source's own size
        return _shrunk(contents, sample) if size.max() > contents.max_side else sample
    except (ValueError, OSError) as error:
        raise images.error(getattr(error, "cause", str(error)), row) from error


def _value(contents: Contents, name: str, column: Column, row: int) -> Any:
    """A sample's value of a field. A picture that is a file stays one, unless it is a mask, which is numbered."""
    files = files_in(column)
    kind = contents.schema.kind(name)
    if files is None or files.numbering:
        return column[row]
    return files.stored.content(row) if kind.is_raster else files.path(row)


def _shrunk(contents: Contents, sample: dict[str, Any]) -> dict[str, Any]:
    """The sample at its largest size. An image that is a file stays one."""
    resize = Resize(None, "bicubic", contents.max_side)
    runner = SampleRunner((resize,), contents.schema, contents.decoding)
    shrunk = runner.run(sample["image"], sample, Draws(0, 0, np.zeros(1, np.int64)), Counter())
    for name, value in sample.items():
        if isinstance(value, bytes) and (name == "image" or contents.schema.kind(name).is_raster):
            shrunk[name] = _encoded(np.atleast_3d(shrunk[name]), was_jpeg=value.startswith(_JPEG_START))
    return shrunk


def _encoded(pixels: NDArray[Any], was_jpeg: bool) -> bytes:
    """A JPEG again, or else a PNG; or, for the types that Pillow cannot write, a .npy file or a TIFF."""
    file = io.BytesIO()
    channels = pixels.shape[2]
    if pixels.dtype == np.uint8 and channels in (1, 3):
        image = Image.fromarray(pixels[..., 0] if channels == 1 else pixels)
        if was_jpeg:
            image.save(file, "JPEG", **_JPEG_OPTIONS)
        else:
            image.save(file, "PNG")
    elif channels <= _MOST_BANDS_IN_NPY:
        is_grey = channels == 3 and np.array_equal(pixels[..., 1:], pixels[..., :2], equal_nan=True)
        np.save(file, pixels[..., 0] if is_grey else pixels)
    else:
        tifffile = extra("tifffile", "tifffile", f"max_side for images of {channels} bands")
        tifffile.imwrite(file, pixels, photometric="minisblack", planarconfig="contig")
    return file.getvalue()
