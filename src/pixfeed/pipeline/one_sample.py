"""Run a Pipeline's steps on one sample, whatever fields it comes with."""

import functools
import os
from collections import Counter
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.decoders.decoding import Decoding
from pixfeed.decoders.given_images import PlainImage, located, plain_image
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.locations import InBytes, in_files
from pixfeed.errors import BadSample, SampleError, SizesDiffer
from pixfeed.fields.box_formats import in_format
from pixfeed.fields.clips import are_clips
from pixfeed.fields.inference import OBJECT_NAMES, inferred_kinds, is_paired_mask
from pixfeed.fields.names import FRAMES
from pixfeed.fields.picture_files import PictureFiles
from pixfeed.fields.resampled import is_channels_first
from pixfeed.fields.schema import Schema
from pixfeed.fields.typed import as_typed
from pixfeed.pipeline.plans_ahead import PlansAhead
from pixfeed.pipeline.series import Series
from pixfeed.pipeline.short_way import ShortWay, short_way_for
from pixfeed.runner.drawing import Draws
from pixfeed.runner.job import Job
from pixfeed.runner.later_stages import JobOptions
from pixfeed.runner.program import Program, adjusted
from pixfeed.runner.reading import only_sample
from pixfeed.steps.barriers.base import barriers_in
from pixfeed.steps.base import Step, every_step
from pixfeed.storage.errors import ObjectMissing
from pixfeed.storage.urls import is_url, resolve, shown
from pixfeed.support.columns import Column

_MOST_PROGRAMS = 16
_FILE = (str, os.PathLike, bytes)  # a path, or the content
# The usual types of value that say nothing of their field's kind, and the names under which they may all the same.
_UNTYPED = {np.ndarray, list, tuple, str, int, float, bool, type(None), *np.sctypeDict.values()}
_NAMES_THAT_VALUES_EXPLAIN = {"label", *OBJECT_NAMES}

_Kinds: TypeAlias = tuple[tuple[str, str], ...]  # the names of fields, each with that of its kind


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
        is_one_plan = not (bare.first.later or bare.first.has_views or bare.first.makes)
        self.plans = PlansAhead(bare.steps) if is_one_plan else None
        self.needs = {name for step in every_step(steps) for name in step.needs}  # the fields that steps decide by
        self._short_way_for = functools.lru_cache(_MOST_PROGRAMS)(
            functools.partial(_short_way, bare.schema, self.needs)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return SampleRunner, (self.steps, self._schema, self._options.decoding)

    def call(
        self, image: PlainImage, sample: Mapping[str, Any], series: Series, call: int, dropped: Counter[str]
    ) -> dict[str, Any]:
        """What `run` gives for a call, by the short way if there is one."""
        result = None
        if self.plans and type(image) is np.ndarray and (short_way := self._short_way(image, sample)):
            result = short_way.run(self.plans, image, sample, series, call, dropped)
        return result or self.run(image, sample, series.draws(call), dropped)

    def _short_way(self, image: NDArray[Any], sample: Mapping[str, Any]) -> ShortWay | None:
        others = dict(sample)
        del others["image"]
        if not _UNTYPED.issuperset(map(type, others.values())):
            return None
        kinds = () if _NAMES_THAT_VALUES_EXPLAIN.isdisjoint(others) else _kinds_shown(image, others)
        short_way = self._short_way_for(tuple(others), kinds)
        return None if short_way is None or short_way.is_hopeless else short_way

    def run(self, image: PlainImage, sample: Mapping[str, Any], draws: Draws, dropped: Counter[str]) -> dict[str, Any]:
        """The sample after the steps, with `image` in place of its own. It adds the objects that go to `dropped`."""
        try:
            program, columns = self._program_and_columns(image, sample)
            if are_clips([image]):
                columns[FRAMES] = [image]
                image = image[0]  # type: ignore[assignment]
            inputs = Inputs(located([_fetched(image)], self._options.decoding), self._options.decoding)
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
        program = self._program_for(tuple(others), _kinds_shown(image, typed))
        columns: dict[str, Column] = {}
        for name, value in others.items():
            kind = program.schema.kind(name)
            if isinstance(value, Image.Image) and kind is program.schema.image_kind:
                keeps_mode = isinstance(image, np.ndarray) and image.shape[-1] != 3  # as a translated image does
                typed[name] = plain_image(value, keeps_mode, decoding=self._options.decoding)
            columns[name] = [typed[name] if kind.follows_pixels else value]
        return program, columns

    def _file_column(self, name: str, file: str | os.PathLike[str] | bytes, inputs: Inputs) -> Column:
        path = "" if isinstance(file, bytes) else shown(os.fspath(file))
        file = _fetched(file)
        stored = InBytes([file]) if isinstance(file, bytes) else in_files([file])
        drawn = "upright" if self._options.decoding.exif else None
        return PictureFiles(name, stored, inputs.images, lambda row: path, drawn=lambda row: drawn).column(1)


def _kinds_shown(image: PlainImage, others: Mapping[str, Any]) -> _Kinds:
    kinds = inferred_kinds(others) if others else {}
    if "label" in others and is_paired_mask({**others, "image": image}):
        kinds.setdefault("label", "mask")
    return tuple(kinds.items())


def _short_way(schema: Schema, needs: set[str], names: tuple[str, ...], kinds: _Kinds) -> ShortWay | None:
    return short_way_for(names, schema.with_inferred(dict(kinds)), needs)


def _compile(steps: tuple[Step, ...], schema: Schema, names: tuple[str, ...], kinds: _Kinds) -> Program:
    made = [name for step in steps for name in step.makes]
    return Program(steps, schema.with_inferred(dict(kinds)), ("image", *names, *made), names, takes_any_field=True)


def _fetched(picture: Any) -> Any:
    """Return the bytes behind a URL, and any other picture as it is. A missing file is a BadSample, as on a disk."""
    if not is_url(picture):
        return picture
    from pixfeed.storage.reading import read  # not at the top: it loads asyncio

    try:
        return read(resolve(picture))
    except ObjectMissing as error:
        raise BadSample(0, str(error)) from error


def _name_of(image: PlainImage) -> str:
    if isinstance(image, str):
        return shown(image)
    return "the given bytes" if isinstance(image, bytes) else "the given image"


def _shape_of(value: Any) -> tuple[int, ...]:
    return () if isinstance(value, (*_FILE, Image.Image)) else tuple(np.shape(value))


def _with_channels_first(mask: Any) -> Any:
    """A mask, or one for each view, in the layout that it came in. A Map may have taken its channels away."""
    if isinstance(mask, list):
        return list(map(_with_channels_first, mask))
    return np.moveaxis(mask, -1, -3) if mask.ndim > 2 else mask
