"""Steps on one image at a time."""

import copy
import inspect
from collections import Counter
from collections.abc import Mapping
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.decoders.decoding import DEFAULT, WHITE, Background
from pixfeed.decoders.given_images import Encoded, PlainImage, sample_of
from pixfeed.decoders.modes import check_array_fits
from pixfeed.fields.forms import form_of
from pixfeed.fields.given_clips import plain_image_or_clip
from pixfeed.fields.schema import checked_schema
from pixfeed.pipeline.call_draws import CallDraws
from pixfeed.pipeline.keyword_call import KeywordCall
from pixfeed.pipeline.one_sample import SampleRunner
from pixfeed.pipeline.series import Series, next_call_in_worker
from pixfeed.steps.base import Step
from pixfeed.steps.listing import listed
from pixfeed.support.arguments import seed_bits
from pixfeed.support.columns import stack_values
from pixfeed.support.global_generators import sample_seed
from pixfeed.support.seeding import fresh_seed
from pixfeed.translation.translate import as_steps, has_transforms, own_seed

AnyImage: TypeAlias = NDArray[Any] | Image.Image | Encoded


class Pipeline:
    """The steps without a loader. It can be pickled, and called from many threads at once.

    Each call draws afresh, and every worker process gets draws of its own.

    Args:
        steps: A step or a list of them. Other libraries' transforms are taken too, such as an `A.Compose`.
        seed: Of all its calls' draws. With none, one comes from torch's or NumPy's global generator, and is drawn again
            whenever torch is seeded.
        exif: Whether orientation tags turn photos that are given as files. By default they do.
        mode: What files give: "RGB", "L" or "RGBA" in 8 bits, or "unchanged" for their own bands and type. By default
            they have their full depth and all their bands, and grey is repeated three times.
        background: The colour that files' transparent pixels are laid on, or None to drop alpha.
        truncated: Whether a file that ends early is an "error", or is to "keep" what there is.
        skeleton: Which keypoints trade places in a mirror: a name such as "coco", a list of pairs, or a `Skeleton`.
        mask_fill: The value that masks are padded with. By default it is 0 for a binary mask, and otherwise 255.
        field_kinds: How fields with other names follow the image, such as `{"after": "photo"}`.

    >>> pf.Pipeline([pf.Resize(16), pf.CenterCrop(12)])(np.zeros((48, 64, 3), np.uint8)).shape
    (12, 12, 3)
    """

    def __init__(
        self,
        steps: Any = (),
        *,
        seed: int | None = None,
        exif: bool | None = None,
        mode: str | None = None,
        background: Background = WHITE,
        truncated: str = "error",
        skeleton: Any = None,
        mask_fill: int | None = None,
        field_kinds: Mapping[str, str] | None = None,
    ) -> None:
        self._decoding = DEFAULT.with_options(exif, mode, background, truncated)
        self._schema = checked_schema(skeleton, mask_fill, field_kinds)
        self._draws = CallDraws(own_seed(steps) if seed is None else seed)
        self.steps = steps
        self.dropped: Counter[str] = Counter()  # objects so far: "empty" in their source, "outside", or "filtered"

    @property
    def steps(self) -> tuple[Step, ...]:
        """Setting them takes effect at the next call."""
        return self._runner_for(None).steps

    @steps.setter
    def steps(self, steps: Any) -> None:
        items = list(listed(steps))
        self._runners: dict[str | None, SampleRunner] = {
            None: SampleRunner(as_steps(items), self._schema, self._decoding)
        }
        self._items = items
        self._is_translated = has_transforms(items)
        self._keywords: KeywordCall | None = None

    @property
    def seed(self) -> int:
        """The one that was given, or last drawn."""
        return self._draws.seed

    @property
    def exif(self) -> bool | None:
        return self._decoding.exif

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
    @overload
    def __call__(self, *, seed: int | None = None, **targets: Any) -> dict[str, Any]: ...
    def __call__(self, sample: Any = None, seed: int | None = None, **targets: Any) -> Any:
        """Transform an image, a dict with an "image", an (image, target) pair, or keywords as an `A.Compose` does.

        An image is an (H, W, C) array, a (C, H, W) tensor, a PIL image, a path, a URL or a file's bytes. It comes back
        as a new (H, W, C) array. Masks, boxes and keypoints follow it, and the steps are added to any `transform`.
        A clip is a (T, H, W, C) array or a (T, C, H, W) tensor. All its frames take one draw, and it comes back as
        (T, H, W, C).

        Args:
            sample: The image, dict or pair.
            seed: Fixes the draws of this one call.
            **targets: In place of a sample: `image=`, `mask=`, `bboxes=` and so on. They come back in a dict, each in
                the form that Albumentations would give it.
        """
        if seed is not None:
            series = Series(seed_bits(seed))
            call = 0
        elif sample_seed.value is None:
            draws = self._draws
            while (next_call := draws.next_call()) is None:
                draws = self._draws = draws.renewed()
            series = draws.series
            call = next_call
        elif targets:  # in a loader's worker, where draws go by the sample
            series, call = next_call_in_worker(self._draws.given_seed or 0)
        else:  # by way of torch's generator, which code may rewind for a second image, as it does for torchvision
            series = Series(fresh_seed() ^ (self._draws.given_seed or 0))
            call = 0

        if targets:
            if sample is not None:
                raise TypeError(f"give a sample or keywords, not both: pipeline(image=..., {next(iter(targets))}=...)")
            return self._keyword_call(targets, series, call)

        form = "array" if self._is_translated else None
        image = sample
        if type(sample) is not np.ndarray or self._decoding.mode:
            if isinstance(sample, Mapping):
                if self._is_translated and self._keyword_caller().has_tables(sample):
                    return self._keyword_call(dict(sample), series, call)
                return self._run(dict(sample), series, call)
            if isinstance(sample, tuple) and len(sample) == 2:
                return self._run_pair(sample, series, call)
            form = form_of(sample) if self._is_translated else None
            image = self._plain(sample)

        runner = self._runners.get(form) or self._runner_for(form)
        if runner.plans and type(image) is np.ndarray and (out := runner.plans.run(image, series, call)) is not None:
            return out
        plain = self._plain(sample) if image is sample else image
        return runner.run(plain, {"image": sample}, series.draws(call), self.dropped)["image"]

    def batch(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """A call for each row of a dict of columns, as Ray Data's `map_batches` gives and takes.

        Args:
            batch: For each field, an array or a list with a value for each sample.

        >>> pf.Pipeline(pf.Resize(4)).batch({"image": np.zeros((2, 6, 6, 3), np.uint8)})["image"].shape
        (2, 4, 4, 3)
        """
        samples = [self(dict(zip(batch, row, strict=True))) for row in zip(*batch.values(), strict=True)]
        return (
            {name: stack_values([sample[name] for sample in samples]) for name in samples[0]}
            if samples
            else dict(batch)
        )

    def _plain(self, image: Any) -> PlainImage:
        """A PIL image gives what its file would."""
        plain = plain_image_or_clip(image, keeps_mode=self._is_translated, decoding=self._decoding)
        if self._decoding.mode and isinstance(plain, np.ndarray):
            check_array_fits((plain.shape[-1], plain.dtype.name), self._decoding.mode)
        return plain

    def _runner_for(self, form: str | None) -> SampleRunner:
        """A transform treats each form of image in its own way, so each has a translation of its own."""
        if form not in self._runners:
            self._runners[form] = SampleRunner(as_steps(self._items, form), self._schema, self._decoding)
        return self._runners[form]

    def _keyword_caller(self) -> KeywordCall:
        if self._keywords is None:
            self._keywords = KeywordCall([item for item, _ in self._items], self._schema)
        return self._keywords

    def _keyword_call(self, keywords: dict[str, Any], series: Series, call: int) -> dict[str, Any]:
        caller = self._keyword_caller()
        answer = caller.as_compose(keywords, series, call, self.dropped)
        return answer or caller.in_given_forms(self._run(keywords, series, call), keywords)

    def _run_pair(self, pair: tuple[Any, Any], series: Series, call: int) -> tuple[NDArray[Any], Any]:
        result = self._run(sample_of(pair), series, call)
        image = result.pop("image")
        return image, result if isinstance(pair[1], Mapping) else result["label"]

    def _run(self, fields: dict[str, Any], series: Series, call: int) -> dict[str, Any]:
        if "image" not in fields:
            raise ValueError(f"a sample needs an 'image' field, and this one has {list(fields)}")
        runner = self._runner_for(form_of(fields["image"]) if self._is_translated else None)
        image = self._plain(fields["image"])
        return runner.call(image, fields, series, call, self.dropped)

    def __repr__(self) -> str:
        return f"Pipeline([{', '.join(map(str, self.steps))}])"


_FIXED = {*inspect.signature(Pipeline).parameters, "transforms"} - {"steps"}
