"""Answer a call with keywords just as an Albumentations `Compose` would.

The Compose itself checks and converts the targets on their way in and out, so its formats, labels and errors are its
own. In between, each run of transforms that have translations is one plan, and the others are called as they are.
"""

import copy
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import partial
from itertools import groupby
from typing import Any

import albumentations
import numpy as np

from pixfeed.decoders.decoding import DEFAULT
from pixfeed.errors import SampleError
from pixfeed.fields.forms import with_axes_of
from pixfeed.fields.schema import Schema
from pixfeed.pipeline.compose_direct import Flips, ToTensors, happens
from pixfeed.pipeline.compose_ends import quick_ends
from pixfeed.pipeline.compose_fields import ComposeFields, are_plain_pictures, is_usual_image
from pixfeed.pipeline.compose_seeding import Seeded
from pixfeed.pipeline.compose_worth import WorthAPlan
from pixfeed.pipeline.one_sample import SampleRunner
from pixfeed.pipeline.series import Series, next_call_in_worker
from pixfeed.steps.base import every_step
from pixfeed.support.fork_safety import cached_property
from pixfeed.support.global_generators import one_at_a_time
from pixfeed.translation.albumentations.as_it_is import ForeignWithTargets
from pixfeed.translation.albumentations.compose import in_turn, leaves_of
from pixfeed.translation.registry import takes_keywords, translated
from pixfeed.translation.translate import checked_steps, translation_of

Keywords = dict[str, Any]

_PLAIN_KEYPOINT_FORMATS = ("xy", "yx", "xyz")  # the others have angles or scales, which no step follows
_NO_FIELDS = Schema()
_TRIAL_SIDE = 640
_TRIAL_CALLS = 12
_PART_SHIFT = 48  # bits; the parts' seeds must not be those of other calls, which are often consecutive
_NO_LOCK = nullcontext()


def compose_call_for(items: Sequence[Any], schema: Schema = _NO_FIELDS) -> "ComposeCall | None":
    """Return the call for a Pipeline's transforms, or None if no one Compose can stand for them all."""
    composes = [item for item in items if isinstance(item, albumentations.Compose)]
    if len(items) == 1 and composes:
        return ComposeCall(composes[0], _children_of(composes[0]), schema, may_stand_aside=schema == _NO_FIELDS)
    if len(composes) > 1 or (composes and not _only_calls_its_transforms(composes[0])):
        return None
    compose = composes[0] if composes else albumentations.Compose([], is_check_shapes=False)
    return ComposeCall(compose, _in_one_list(items), schema)


class ComposeCall:
    """`transforms` stand in for the Compose's own. With None, only the Compose itself can do what it does.

    If it `may_stand_aside`, the calls that the Compose would be quicker at are left to that.
    """

    def __init__(
        self, compose: Any, transforms: list[Any] | None, schema: Schema, may_stand_aside: bool = False
    ) -> None:
        self._compose = compose
        self._is_taken_apart = transforms is not None
        self._parts: list[_Fused | _AsTheyAre | ToTensors] = []
        for is_fused, group in groupby(transforms or (), partial(_fuses, compose)):
            run = list(group)
            self._parts.append(_Fused(compose, run, schema) if is_fused else _unfused(compose, run))
        fused = [part for part in self._parts if isinstance(part, _Fused)]
        self._ends = quick_ends(compose) if fused and compose.check_each_transform else compose
        self._flips = Flips.of(transforms) if transforms and may_stand_aside else None
        self._is_worth_a_plan = None
        if may_stand_aside and fused and not any(isinstance(part, _AsTheyAre) for part in self._parts):
            self._is_worth_a_plan = WorthAPlan(compose, any(part.reads_masks for part in fused))

    @cached_property
    def _itself(self) -> Seeded:
        """The Compose. One that is wholly translated is safe to copy, and then its generators stay the user's."""
        return Seeded(copy.deepcopy(self._compose) if self._is_taken_apart else self._compose)

    def knows(self, name: str) -> bool:
        """Tell whether a keyword is one of the Compose's targets."""
        return name in self._compose.available_keys

    def load_kernels(self) -> None:
        """Run its plans a few times, on an image and a mask. None of the user's code is called."""
        for part in self._parts:
            if isinstance(part, _Fused):
                part.load_kernels()

    def for_sample(self, keywords: Keywords) -> Keywords:
        """Answer a call whose draws go by the sample that a loader's worker is making, or else by a fresh seed."""
        return self(keywords, *next_call_in_worker(), Counter())

    def __call__(self, keywords: Keywords, series: Series, call: int, dropped: Counter[str]) -> Keywords:
        compose = self._compose
        are_plain = not compose.processors and are_plain_pictures(keywords)  # so its two ends have nothing to do
        if are_plain and self._flips:
            seed = _seed_of(series, call)
            return self._flips(keywords, seed) if compose.p >= 1 or happens(compose.p, seed) else keywords
        if not self._is_taken_apart or (self._is_worth_a_plan and not self._is_worth_a_plan(keywords, series)):
            return self._itself(keywords, _seed_of(series, call))
        is_forced = keywords.pop("force_apply", False)
        if not is_forced and compose.p < 1 and not happens(compose.p, _seed_of(series, call)):
            return keywords
        if are_plain:
            return self._through_parts(keywords, series, call, dropped)

        # Between its two ends, a Compose remembers how these came.
        keeps_state = compose.processors or "masks" in keywords or "images" in keywords
        with one_at_a_time() if keeps_state else _NO_LOCK:
            self._ends.preprocess(keywords)
            keywords = self._through_parts(keywords, series, call, dropped)
            return self._ends.postprocess(keywords)  # type: ignore[no-any-return]

    def _through_parts(self, keywords: Keywords, series: Series, call: int, dropped: Counter[str]) -> Keywords:
        for number, part in enumerate(self._parts):
            keywords = part(keywords, _for_part(series, number) if number else series, call, dropped)
        return keywords


class _AsTheyAre:
    """Some of a Compose's transforms, called in turn."""

    def __init__(self, compose: Any, transforms: list[Any]) -> None:
        self._compose = compose
        self._transforms = list(map(Seeded, transforms))

    def __call__(self, keywords: Keywords, series: Series, call: int, dropped: Counter[str]) -> Keywords:
        seed = _seed_of(series, call)
        for number, transform in enumerate(self._transforms, 1):
            keywords = self._compose.check_data_post_transform(transform(keywords, seed + number))
        return keywords


def _unfused(compose: Any, transforms: list[Any]) -> _AsTheyAre | ToTensors:
    [first, *others] = transforms
    if type(first) is getattr(albumentations, "ToTensorV2", None) and first.p >= 1 and not others:
        return ToTensors(first)
    return _AsTheyAre(compose, transforms)


class _Fused:
    """Some of a Compose's transforms, as one plan. They are called as they are on what the steps cannot take."""

    def __init__(self, compose: Any, transforms: list[Any], schema: Schema) -> None:
        self._fields = ComposeFields(compose)
        steps = checked_steps(in_turn(compose, transforms), "array")
        self._runner = SampleRunner(steps, self._fields.schema(schema), DEFAULT)
        self.reads_masks = "mask" in self._runner.needs
        are_all_theirs = all(takes_keywords(type(transform)) for transform in transforms)
        self._otherwise = _AsTheyAre(compose, transforms) if are_all_theirs else None

    def __call__(self, keywords: Keywords, series: Series, call: int, dropped: Counter[str]) -> Keywords:
        if len(keywords) == 1 and self._runner.plans and is_usual_image(image := keywords.get("image")):
            out = self._runner.plans.run(image, series, call)
            if out is not None:
                return {"image": with_axes_of(image, out)}
        given = self._fields.sorted(keywords)
        if self._otherwise and not given.suit_steps():
            return self._otherwise(keywords, series, call, dropped)
        try:
            sample = given.sample()
            return given.after(self._runner.call(sample["image"], sample, series, call, dropped))
        except SampleError:
            if self._otherwise is None:
                raise
        return self._otherwise(keywords, series, call, dropped)  # Albumentations will say whether that is an error

    def load_kernels(self) -> None:
        """Run the plan a few times, since each call reaches only the kernels of the transforms that it draws."""
        image = np.zeros((_TRIAL_SIDE, _TRIAL_SIDE, 3), np.uint8)
        sample = self._fields.sorted({"image": image, "mask": image[..., 0].copy()}).sample()
        for seed in range(_TRIAL_CALLS):
            with suppress(SampleError):
                self._runner.call(image, sample, Series(seed), 0, Counter())


def _for_part(series: Series, number: int) -> Series:
    return Series(series.seed ^ (number << _PART_SHIFT), series.stream, series.foresee)


def _seed_of(series: Series, call: int) -> int:
    return hash((series.seed, series.stream, call)) % 2**62


def _children_of(composition: Any) -> list[Any] | None:
    """Return a composition's transforms in one list, or None if it does more than call them by chance."""
    certain = copy.copy(composition)
    certain.p = 1
    return _in_one_list(composition.transforms) if _only_calls_its_transforms(certain) else None


def _only_calls_its_transforms(item: Any) -> bool:
    if not isinstance(item, albumentations.Compose | albumentations.Sequential) or item.p < 1:
        return False
    keypoints = item.processors.get("keypoints")
    keeps_record = isinstance(item, albumentations.ReplayCompose) or item.save_applied_params
    if keeps_record or (keypoints and keypoints.params.format not in _PLAIN_KEYPOINT_FORMATS):
        return False
    try:
        translated(item, "array")
    except ValueError:
        return False
    return True


def _in_one_list(items: Sequence[Any]) -> list[Any]:
    return [
        transform
        for item in items
        for transform in (_in_one_list(item.transforms) if _only_calls_its_transforms(item) else [item])
    ]


def _fuses(compose: Any, item: Any) -> bool:
    """Tell whether a transform is best left to a plan. All but Albumentations' must be."""
    if not takes_keywords(type(item)):
        return True
    for leaf in leaves_of(item):
        if not getattr(leaf, "_additional_targets", {}).keys() <= compose.additional_targets.keys():
            return False  # it moves targets that the others do not
    steps, form = translation_of(item, "array")
    return form == "array" and not any(isinstance(step, ForeignWithTargets) for step in every_step(steps))
