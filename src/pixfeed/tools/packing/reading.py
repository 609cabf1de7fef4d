"""A source's samples, as they go into a pack."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.decoders.given_images import located
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.locations import InParts
from pixfeed.errors import BadSample, SampleError
from pixfeed.fields.rules import Rules
from pixfeed.pipeline.pipeline import Pipeline
from pixfeed.sources.base import Source
from pixfeed.steps.resize import Resize
from pixfeed.support.columns import Column
from pixfeed.support.threads import stop_if_cancelled


@dataclass(frozen=True)
class Contents:
    """What goes into a pack."""

    source: Source
    max_side: int | None
    rules: Rules


def _shrunk(contents: Contents, sample: dict[str, Any]) -> dict[str, Any]:
    image = sample["image"]
    pipeline = Pipeline(Resize(None, "bicubic", contents.max_side), seed=0, field_kinds=contents.rules.declared)
    out = pipeline(sample)
    if isinstance(image, bytes):
        options = (
            {"format": "JPEG", "quality": 92, "subsampling": "4:4:4"}
            if image.startswith(b"\xff\xd8")
            else {"format": "PNG"}
        )
        Image.fromarray(out["image"]).save(stream := io.BytesIO(), **options)
        out["image"] = stream.getvalue()
    return out


def read_samples(contents: Contents, indices: NDArray[np.int64]) -> tuple[list[dict[str, Any]], dict[str, Column]]:
    """Each sample's fields, with its image as a file's bytes or as pixels; and the source's own columns for them."""
    source, samples = contents.source, []
    try:
        fetched = [source[index] for index in indices.tolist()] if source.is_fetched else []
        stored = (
            InParts([(np.array([n]), located([s["image"]], True)) for n, s in enumerate(fetched)])
            if fetched
            else source.locate(indices)
        )
        images = Inputs(stored, None).images
        columns = (
            {name: [s[name] for s in fetched] for name in source.field_names}
            if fetched
            else source.fields(source.field_names, indices, images)
        )
        for row, size in enumerate(zip(images.height.tolist(), images.width.tolist(), strict=True)):
            stop_if_cancelled()
            try:
                sample = {"image": stored.content(row)} | {name: column[row] for name, column in columns.items()}
                if contents.max_side:  # these lead back to the source's own size
                    sample = {"source_size": np.array(size), "transform": np.eye(3)} | sample
                    sample = _shrunk(contents, sample) if max(size) > contents.max_side else sample
            except (ValueError, OSError) as error:
                raise BadSample(row, getattr(error, "cause", str(error))) from error
            samples.append(sample)
    except BadSample as error:
        raise SampleError(
            source.name(int(indices[error.sample])), int(indices[error.sample]), str(error)
        ) from error.__cause__
    return samples, dict(columns)
