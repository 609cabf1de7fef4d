"""Steps on one image at a time."""

import copy
import functools
import inspect
import os
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.decoders.given_images import Encoded, located, plain_image, sample_of
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.locations import encoded_path
from pixfeed.decoders.masks import photo_headers, read_mask
from pixfeed.errors import BadSample, SampleError
from pixfeed.fields.inference import inferred_kinds, is_paired_mask
from pixfeed.fields.rules import Rules
from pixfeed.fields.typed import as_typed
from pixfeed.pipeline.call_draws import CallDraws
from pixfeed.runner.brief import placed
from pixfeed.runner.drawing import Chance
from pixfeed.runner.layers import is_channels_first
from pixfeed.runner.route import Route, steps_of
from pixfeed.runner.single import run_single
from pixfeed.runner.stock import Stock
from pixfeed.steps.barriers import Mixing
from pixfeed.steps.base import Step
from pixfeed.steps.listing import as_steps, checked_order, has_transforms, listed, rules_for
from pixfeed.support.arguments import flag, seed_bits
from pixfeed.support.columns import Column, stacked
from pixfeed.translation.forms import FORMS, form_of

AnyImage: TypeAlias = NDArray[Any] | Image.Image | Encoded


class _Program:
    """A Pipeline's steps for images of one form, and their routes for the sets of fields that have come."""

    def __init__(self, steps: tuple[Step, ...], rules: Rules) -> None:
        for step in steps_of(Mixing, steps):
            raise ValueError(f"{step} mixes the samples of a batch, so it needs a Loader")
        self.steps = steps
        self.placed = placed(steps)
        self.rules = rules
        self.route = functools.lru_cache(16)(partial(_route, steps, rules))
        bare = self.route((), ())
        self.has_short_way = not (bare.rest or bare.whole.views or len(bare.whole.names) > 1)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Program, (self.steps, self.rules)


def _route(steps: tuple[Step, ...], rules: Rules, names: tuple[str, ...], kinds: tuple[tuple[str, str], ...]) -> Route:
    made = [name for step in steps for name in step.makes]
    return Route(steps, rules.with_inferred(dict(kinds)), ("image", *names, *made), names)


def _with_channels_first(mask: Any) -> Any:
    """A mask, or one for each view, in the layout that it came in. A Map may have taken its channels away."""
    if isinstance(mask, list):
        return list(map(_with_channels_first, mask))
    return np.moveaxis(mask, -1, -3) if mask.ndim > 2 else mask


class Pipeline:
    """The steps without a loader. It can be pickled, and called from many threads at once.

    Each call draws afresh, from `seed`. With none, that comes from torch's or NumPy's global generator, and is drawn
    again whenever torch is seeded. Every worker process gets draws of its own.

    >>> pf.Pipeline([pf.Resize(16), pf.CenterCrop(12)])(np.zeros((48, 64, 3), np.uint8)).shape
    (12, 12, 3)
    """

    def __init__(
        self,
        steps: Any = (),
        *,
        seed: int | None = None,
        exif: bool | None = None,
        skeleton: Any = None,
        mask_fill: int | None = None,
        field_kinds: Mapping[str, str] | None = None,
    ) -> None:
        self._exif = None if exif is None else flag("exif", exif)
        self._options = (skeleton, mask_fill, field_kinds)
        self._draws = CallDraws(seed)
        self.steps = steps
        self.dropped: Counter[str] = Counter()  # objects so far: "empty" in their source, "outside", or "filtered"

    @property
    def steps(self) -> tuple[Step, ...]:
        """Setting them takes effect at the next call."""
        return self._programs[None].steps

    @steps.setter
    def steps(self, steps: Any) -> None:
        items = list(listed(steps))
        is_translated = has_transforms(items)
        programs = {}
        for form in (None, *FORMS) if is_translated else (None,):
            own = checked_order(as_steps(items, form))
            programs[form] = _Program(own, rules_for(own, *self._options))
        self._programs: dict[str | None, _Program] = programs
        self._is_translated = is_translated
        self._draws.stocks = {}

    @property
    def seed(self) -> int:
        """The one that was given, or last drawn."""
        return self._draws.seed

    @property
    def exif(self) -> bool | None:
        return self._exif

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED:
            raise AttributeError(f"a Pipeline's {name} cannot be changed: only its steps can. Make a new Pipeline")
        super().__setattr__(name, value)

    def __copy__(self) -> "Pipeline":
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self), _draws=copy.copy(self._draws), dropped=self.dropped.copy())
        return duplicate

    @overload
    def __call__(self, sample: AnyImage, seed: int | None = None) -> NDArray[Any]: ...
    @overload
    def __call__(self, sample: Mapping[str, Any], seed: int | None = None) -> dict[str, Any]: ...
    @overload
    def __call__(self, sample: tuple[Any, Any], seed: int | None = None) -> tuple[NDArray[Any], Any]: ...
    def __call__(self, sample: Any, seed: int | None = None) -> Any:
        """Transform an image, a dict with an "image", or an (image, target) pair.

        An image is an (H, W, C) array, a (C, H, W) tensor, a PIL image, a path or a file's bytes. It comes back as a
        new (H, W, C) array. Masks, boxes and keypoints follow it, and the steps are added to any `transform`.
        A `seed` fixes the draws of this one call.
        """
        if seed is None:
            draws = self._draws
            call = draws.next_call()
            while call is None:
                draws = self._draws = draws.renewed()
                call = draws.next_call()
        else:
            draws = CallDraws(seed_bits(seed))
            call = 0

        form = None
        image = sample
        if type(sample) is not np.ndarray:
            if isinstance(sample, Mapping):
                return self._run(dict(sample), draws, call)
            if isinstance(sample, tuple) and len(sample) == 2:
                return self._run_pair(sample, draws, call)
            form = form_of(sample) if self._is_translated else None
            image = plain_image(sample, keeps_mode=self._is_translated)

        if isinstance(image, np.ndarray) and (flags := image.flags).c_contiguous and flags.aligned:
            stock = draws.stocks.get(form) or self._new_stock(draws, form)
            if stock and (out := stock.run(image, call)) is not None:
                return out
        return self._run({"image": sample}, draws, call)["image"]

    def batch(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """A call for each row of a dict of columns, as Ray Data's `map_batches` gives and takes."""
        samples = [self(dict(zip(batch, row, strict=True))) for row in zip(*batch.values(), strict=True)]
        return {name: stacked([sample[name] for sample in samples]) for name in samples[0]} if samples else dict(batch)

    def _new_stock(self, draws: CallDraws, form: str | None) -> Stock | None:
        program = self._programs[form]
        if program.has_short_way:
            draws.stocks[form] = Stock(program.placed, draws.seed, draws.stream)
        return draws.stocks.get(form)

    def _run_pair(self, pair: tuple[Any, Any], draws: CallDraws, call: int) -> tuple[NDArray[Any], Any]:
        result = self._run(sample_of(pair), draws, call)
        image = result.pop("image")
        return image, result if isinstance(pair[1], Mapping) else result["label"]

    def _run(self, fields: dict[str, Any], draws: CallDraws, call: int) -> dict[str, Any]:
        if "image" not in fields:
            raise ValueError(f"a sample needs an 'image' field, and this one has {list(fields)}")
        program = self._programs[form_of(fields["image"]) if self._is_translated else None]
        image = plain_image(fields["image"], keeps_mode=self._is_translated)
        name = image if isinstance(image, str) else f"the given {'bytes' if isinstance(image, bytes) else 'image'}"
        try:
            route, columns = self._routed(program, image, fields)
            inputs = Inputs(located([image], self._exif), self._exif)
            if isinstance(fields.get("mask"), str | os.PathLike) and program.rules.kind("mask") == "mask":
                columns["mask"] = [self._mask_from(fields["mask"], inputs)]
            made, dropped = run_single(route, inputs, columns, Chance(draws.seed, draws.stream, np.array([call])))
        except BadSample as error:
            raise SampleError(name, None, str(error)) from error.__cause__
        if dropped:
            self.dropped.update(dropped)
        for name in made.keys() & columns.keys():
            is_mask = route.whole.rules.kind(name) in ("mask", "binary_mask")
            if is_mask and is_channels_first(np.shape(columns[name][0]), inputs.images, 0):
                made[name] = _with_channels_first(made[name])
        if not route.rest:  # only a Map can have changed the fields that follow nothing
            remade = {"transform", *(name for step in program.steps for name in step.makes)}
            made |= {name: fields[name] for name in columns.keys() - remade if route.whole.rules.kind(name) == "plain"}
        return {name: value for name, value in fields.items() if name in made} | made

    @staticmethod
    def _routed(program: _Program, image: Any, fields: Mapping[str, Any]) -> tuple[Route, dict[str, Column]]:
        """The route for a sample's other fields, and those as columns."""
        others = {name: value for name, value in fields.items() if name != "image"}
        try:
            typed = {name: as_typed(value) for name, value in others.items()}
        except ValueError as error:
            raise BadSample(0, str(error)) from None
        kinds = inferred_kinds(typed) if typed else {}
        if "label" in typed and is_paired_mask(typed | {"image": image}):
            kinds.setdefault("label", "mask")
        route = program.route(tuple(others), tuple(kinds.items()))
        rules = route.whole.rules
        return route, {name: [others[name] if rules.kind(name) == "plain" else typed[name]] for name in others}

    def _mask_from(self, path: str | os.PathLike[str], inputs: Inputs) -> NDArray[Any]:
        [photo] = photo_headers(inputs.images)
        return read_mask(encoded_path(path), photo=photo, drawn=lambda: "upright" if self._exif else None)

    def __repr__(self) -> str:
        return f"Pipeline([{', '.join(map(str, self.steps))}])"


_FIXED = {*inspect.signature(Pipeline).parameters, "transforms"} - {"steps"}


def decode(path_or_bytes: Encoded, *, exif: bool = True) -> NDArray[np.uint8]:
    """An image file as (H, W, 3) uint8 RGB, turned upright. Its format is read from its content, not its name."""
    if not isinstance(path_or_bytes, str | os.PathLike | bytes | bytearray | memoryview):
        raise TypeError(f"decode takes a path or bytes, not a {type(path_or_bytes).__name__}")
    return _decoder(flag("exif", exif))(path_or_bytes, seed=0)


@functools.cache
def _decoder(exif: bool) -> Pipeline:
    return Pipeline(seed=0, exif=exif)
