"""Steps on one image at a time."""

import functools
import os
import secrets
from collections import Counter
from collections.abc import Mapping
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.arguments import flag, seed_bits
from pixfeed.columns import Column, stacked
from pixfeed.errors import RowError, SampleError
from pixfeed.reading.inputs import Inputs
from pixfeed.reading.objects import Encoded, located, plain_image
from pixfeed.reading.pillow import read_mask
from pixfeed.steps.barriers import Mixing
from pixfeed.steps.listing import checked_steps, mask_fill_of
from pixfeed.stored import encoded_path
from pixfeed.targets.rules import checked_rules
from pixfeed.work.brief import placed
from pixfeed.work.route import Route, steps_of
from pixfeed.work.single import run_single
from pixfeed.work.stock import Stock

AnyImage: TypeAlias = NDArray[Any] | Image.Image | Encoded


def _seed(given: int | None) -> int:
    return seed_bits(secrets.randbits(64) if given is None else given)


class Pipeline:
    """The steps without a loader. It can be pickled, and called from many threads at once.

    >>> pf.Pipeline([pf.Resize(16), pf.CenterCrop(12)])(np.zeros((48, 64, 3), np.uint8)).shape
    (12, 12, 3)
    """

    def __init__(
        self,
        steps: Any = (),
        *,
        exif: bool = True,
        skeleton: Any = None,
        mask_fill: int = 255,
        field_kinds: Mapping[str, str] | None = None,
    ) -> None:
        self.steps, self.exif = checked_steps(steps), flag("exif", exif)
        for step in steps_of(Mixing, self.steps):
            raise ValueError(f"{step} mixes the samples of a batch, so it needs a Loader")
        self._rules = checked_rules(skeleton, mask_fill_of(self.steps, mask_fill), field_kinds)
        self.dropped: Counter[str] = Counter()  # objects so far: "empty" in their source, or moved "outside"
        self._prepare()

    def _prepare(self) -> None:
        steps, rules, made = self.steps, self._rules, [name for step in self.steps for name in step.makes]
        self._route = functools.lru_cache(16)(lambda names: Route(steps, rules, ("image", *names, *made), names))
        route = self._route(())
        self._stock = None if route.rest or route.whole.views or made else Stock(placed(steps))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_route", "_stock")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._prepare()

    @overload
    def __call__(self, sample: AnyImage, seed: int | None = None) -> NDArray[Any]: ...
    @overload
    def __call__(self, sample: Mapping[str, Any], seed: int | None = None) -> dict[str, Any]: ...
    def __call__(self, sample: Any, seed: int | None = None) -> Any:
        """Transform an (H, W, C) array, a PIL image, a path, a file's bytes, or a dict with one of those as "image".

        The result is a new (H, W, C) array, or a dict in which masks, boxes and keypoints have followed it, and the
        steps are added to any `transform`. Without a seed, every call draws afresh.
        """
        if type(sample) is not np.ndarray:
            if isinstance(sample, Mapping):
                return self._run(dict(sample), _seed(seed))
            sample = plain_image(sample)
        is_usual = isinstance(sample, np.ndarray) and (flags := sample.flags).c_contiguous and flags.aligned
        stock = self._stock if is_usual else None
        if stock and seed is None and (out := stock.run(sample)) is not None:
            return out
        seed = _seed(seed)
        out = stock.run_seeded(sample, seed) if stock else None
        return self._run({"image": sample}, seed)["image"] if out is None else out

    def batch(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """A call for each row of a dict of columns, as Ray Data's `map_batches` gives and takes."""
        samples = [self(dict(zip(batch, row, strict=True))) for row in zip(*batch.values(), strict=True)]
        return {name: stacked([sample[name] for sample in samples]) for name in samples[0]} if samples else dict(batch)

    def _run(self, fields: dict[str, Any], seed: int) -> dict[str, Any]:
        if "image" not in fields:
            raise ValueError(f"a sample needs an 'image' field, and this one has {list(fields)}")
        image = plain_image(fields["image"])
        untouched = {
            "image",
            "image_size",
            *["transform"] * ("transform" in fields and np.shape(fields["transform"]) != (3, 3)),
        }
        columns: dict[str, Column] = {key: [value] for key, value in fields.items() if key not in untouched}
        route = self._route(tuple(columns))
        try:
            if isinstance(fields.get("mask"), str | os.PathLike) and self._rules.kind("mask") == "mask":
                columns["mask"] = [read_mask(encoded_path(fields["mask"]))]
            made, dropped = run_single(route, Inputs(located([image], self.exif), self.exif), columns, seed)
        except RowError as error:
            name = image if isinstance(image, str) else f"the given {'bytes' if isinstance(image, bytes) else 'image'}"
            raise SampleError(name, None, str(error)) from error.__cause__
        if dropped:
            self.dropped.update(dropped)
        return {name: value for name, value in fields.items() if name in made or name in untouched} | made

    def __repr__(self) -> str:
        return f"Pipeline([{', '.join(map(str, self.steps))}])"


def decode(path_or_bytes: Encoded, *, exif: bool = True) -> NDArray[np.uint8]:
    """An image file as (H, W, 3) uint8 RGB, turned upright. Its format is read from its content, not its name."""
    if not isinstance(path_or_bytes, str | os.PathLike | bytes | bytearray | memoryview):
        raise TypeError(f"decode takes a path or bytes, not a {type(path_or_bytes).__name__}")
    return _decoder(flag("exif", exif))(path_or_bytes, seed=0)


@functools.cache
def _decoder(exif: bool) -> Pipeline:
    return Pipeline(exif=exif)
