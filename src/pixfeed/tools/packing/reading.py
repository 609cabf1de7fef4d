"""A source's samples, as they go into a pack."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.errors import BadSample, SampleError
from pixfeed.fields.schema import Schema
from pixfeed.pipeline.pipeline import Pipeline
from pixfeed.runner.reading import Originals, read_originals
from pixfeed.sources.base import Source
from pixfeed.steps.resize import Resize
from pixfeed.support.columns import Column
from pixfeed.support.threads import stop_if_cancelled

_JPEG_START = b"\xff\xd8"
_JPEG_OPTIONS = {"quality": 92, "subsampling": "4:4:4"}


@dataclass(frozen=True)
class Contents:
    """What goes into a pack."""

    source: Source
    max_side: int | None
    schema: Schema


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
        sample |= {name: column[row] for name, column in originals.columns.items()}
        if not contents.max_side:
            return sample
        sample = {"source_size": size, "transform": np.eye(3)} | sample  # these lead back to the source's own size
        return _shrunk(contents, sample) if size.max() > contents.max_side else sample
    except (ValueError, OSError) as error:
        raise images.error(getattr(error, "cause", str(error)), row) from error


def _shrunk(contents: Contents, sample: dict[str, Any]) -> dict[str, Any]:
    """A file is encoded again: a JPEG as a JPEG, and any other as a PNG."""
    pipeline = Pipeline(Resize(None, "bicubic", contents.max_side), seed=0, field_kinds=contents.schema.declared)
    shrunk = pipeline(sample)
    if isinstance(sample["image"], bytes):
        image = Image.fromarray(shrunk["image"])
        file = io.BytesIO()
        if sample["image"].startswith(_JPEG_START):
            image.save(file, "JPEG", **_JPEG_OPTIONS)
        else:
            image.save(file, "PNG")
        shrunk["image"] = file.getvalue()
    return shrunk
