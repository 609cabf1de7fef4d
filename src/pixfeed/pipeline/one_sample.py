"""Run a Pipeline's steps on one sample, whatever fields it comes with."""

import functools
import os
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from pixfeed.decoders.decoding import Decoding
from pixfeed.decoders.given_images import PlainImage, located, plain_image
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.locations import InBytes, in_files
from pixfeed.errors import BadSample, SampleError, SizesDiffer
from pixfeed.fields.box_formats import in_format
from pixfeed.fields.clips import are_clips
from pixfeed.fields.inference import inferred_kinds, is_paired_mask
from pixfeed.fields.names import FRAMES
from pixfeed.fields.picture_files import PictureFiles
from pixfeed.fields.resampled import is_channels_first
from pixfeed.fields.schema import Schema
from pixfeed.fields.typed import as_typed
from pixfeed.runner.drawing import Draws
from pixfeed.runner.job import Job
from pixfeed.runner.later_stages import JobOptions
from pixfeed.runner.program import Program, adjusted
from pixfeed.runner.reading import only_sample
from pixfeed.steps.barriers.base import barriers_in
from pixfeed.steps.base import Step
from pixfeed.support.columns import Column

_MOST_PROGRAMS = 16
_FILE = (str, os.PathLike, bytes)  # a path, or the content


class SampleRunner:
    """Steps for images of one form, and their programs for the sets of fields that have come lately."""

    def __init__(self, steps: tuple[Step, ...], schema: Schema, decoding: Decoding) -> None:
        for barrier in barriers_in(steps):
            if barrier.mixes_samples:
                raise ValueError(f"{barrier} mixes the samples of a batch, so it needs a Loader")
        self.steps = steps
        self._schema = schema
        self._options = JobOptions(decoding, is_single=True)
        self._program_for = functools.lru_cache(_MOST_PROGRAMS)(
            functools.partial(_compile, steps, adjusted(schema, steps))
        )
        bare = self._program_for((), ())
        self.placed_steps = bare.steps
        # Whether a bare image comes out as one array, from one plan.
        self.is_simple = not (bare.first.later or bare.first.has_views or bare.first.makes)

    def __reduce__(self) -> tuple[Any, ...]:
        return SampleRunner, (self.steps, self._schema, self._options.decoding)

    def run(self, image: PlainImage, sample: Mapping[str, Any], draws: Draws, dropped: Counter[str]) -> dict[str, Any]:
        """The sample after the steps, with `image` in place of its own. It adds the objects that go to `dropped`."""
        try:
            program, columns = self._program_and_columns(image, sample)
            if are_clips([image]):
                columns[FRAMES] = [image]
                image = image[0]  # type: ignore[assignment]
            inputs = Inputs(located([image], self._options.decoding), self._options.decoding)
            for name, value in sample.items():
                if isinstance(value, _FILE) and name != "image" and program.schema.kind(name).is_raster:
                    columns[name] = self._file_column(name, value, inputs)
            batch = Job(program, inputs, columns, draws, self._options).run()
        except SizesDiffer:
            raise SampleError(_name_of(image), None, "its crops end up with different sizes") from None
        except BadSample as error:
            raise SampleError(_name_of(image), None, str(error)) from error.__cause__
        if batch.dropped:
            dropped.update(batch.dropped)

        result = only_sample(batch)
        for name in result.keys() & columns.keys():
            kind = program.schema.kind(name)
            if kind.name == "boxes":
                result[name] = in_format(result[name], program.schema.box_format)
            if kind.keeps_layout and is_channels_first(_shape_of(sample[name]), inputs.images, 0):
                result[name] = _with_channels_first(result[name])
            # Only users' code can have changed a field that follows nothing. Otherwise it is the very same object.
            if not (kind.follows_pixels or program.first.later or name in ("transform", *program.first.makes)):
                result[name] = sample[name]
        in_given_order = {name: None for name in sample if name in result}
        return in_given_order | result

    def _program_and_columns(self, image: PlainImage, sample: Mapping[str, Any]) -> tuple[Program, dict[str, Column]]:
        others = {name: value for name, value in sample.items() if name != "image"}
        try:
            typed = {name: as_typed(value) for name, value in others.items()}
        except ValueError as error:
            raise BadSample(0, str(error)) from None
        kinds = inferred_kinds(typed) if typed else {}
        if "label" in typed and is_paired_mask(typed | {"image": image}):
            kinds.setdefault("label", "mask")
        program = self._program_for(tuple(others), tuple(kinds.items()))
        columns: dict[str, Column] = {}
        for name, value in others.items():
            kind = program.schema.kind(name)
            if isinstance(value, Image.Image) and kind is program.schema.image_kind:
                keeps_mode = isinstance(image, np.ndarray) and image.shape[-1] != 3  # as a translated image does
                typed[name] = plain_image(value, keeps_mode, decoding=self._options.decoding)
            columns[name] = [typed[name] if kind.follows_pixels else value]
        return program, columns

    def _file_column(self, name: str, file: str | os.PathLike[str] | bytes, inputs: Inputs) -> Column:
        stored = InBytes([file]) if isinstance(file, bytes) else in_files([file])
        path = "" if isinstance(file, bytes) else os.fspath(file)
        drawn = "upright" if self._options.decoding.exif else None
        return PictureFiles(name, stored, inputs.images, lambda row: path, drawn=lambda row: drawn).column(1)


def _compile(
    steps: tuple[Step, ...], schema: Schema, names: tuple[str, ...], kinds: tuple[tuple[str, str], ...]
) -> Program:
    made = [name for step in steps for name in step.makes]
    return Program(steps, schema.with_inferred(dict(kinds)), ("image", *names, *made), names, takes_any_field=True)


def _name_of(image: PlainImage) -> str:
    if isinstance(image, str):
        return image
    return "the given bytes" if isinstance(image, bytes) else "the given image"


def _shape_of(value: Any) -> tuple[int, ...]:
    return () if isinstance(value, (*_FILE, Image.Image)) else tuple(np.shape(value))


def _with_channels_first(mask: Any) -> Any:
    """A mask, or one for each view, in the layout that it came in. A Map may have taken its channels away."""
    if isinstance(mask, list):
        return list(map(_with_channels_first, mask))
    return np.moveaxis(mask, -1, -3) if mask.ndim > 2 else mask
