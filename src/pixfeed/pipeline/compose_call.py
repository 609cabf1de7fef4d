"""Answer a call with keywords just as an Albumentations `Compose` would.

The Compose itself checks and converts the targets on their way in and out, so its formats, labels and errors are its
own. In between, each run of transforms that have translations is one plan, and the others are called as they are.
"""

import copy
import random
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from itertools import groupby, product
from typing import Any

import albumentations
import numpy as np

from pixfeed.decoders.decoding import DEFAULT
from pixfeed.errors import SampleError
from pixfeed.fields.schema import Schema
from pixfeed.pipeline.compose_fields import ComposeFields
from pixfeed.pipeline.one_sample import SampleRunner
from pixfeed.runner.drawing import Draws
from pixfeed.steps.base import every_step
from pixfeed.support.global_generators import generators_kept, one_at_a_time, seed_all
from pixfeed.translation.albumentations.as_it_is import ForeignWithTargets, seed_generators
from pixfeed.translation.albumentations.compose import in_turn, leaves_of
from pixfeed.translation.registry import takes_keywords, translated
from pixfeed.translation.translate import checked_steps, translation_of

Keywords = dict[str, Any]

_PLAIN_KEYPOINT_FORMATS = ("xy", "yx", "xyz")  # the others have angles or scales, which no step follows
_NO_FIELDS = Schema()
_TRIAL_SIDE = 640
_TRIAL_CALLS = 12


def compose_call_for(items: Sequence[Any], schema: Schema = _NO_FIELDS) -> "ComposeCall | None":
    """Return the call for a Pipeline's transforms, or None if no one Compose can stand for them all."""
    composes = [item for item in items if isinstance(item, albumentations.Compose)]
    if len(items) == 1 and composes:
        return ComposeCall(composes[0], _children_of(composes[0]), schema)
    if len(composes) > 1 or (composes and not _only_calls_its_transforms(composes[0])):
        return None
    compose = composes[0] if composes else albumentations.Compose([], is_check_shapes=False)
    return ComposeCall(compose, _in_one_list(items), schema)


class ComposeCall:
    """`transforms` stand in for the Compose's own. With None, only the Compose itself can do what it does."""

    def __init__(self, compose: Any, transforms: list[Any] | None, schema: Schema) -> None:
        self._compose = compose
        self._parts: list[_Fused | _AsTheyAre] | None = None
        if transforms is not None:
            self._parts = [
                _Fused(compose, list(run), schema) if is_fused else _AsTheyAre(compose, list(run))
                for is_fused, run in groupby(transforms, partial(_fuses, compose))
            ]

    def knows(self, name: str) -> bool:
        """Tell whether a keyword is one of the Compose's targets."""
        return name in self._compose.available_keys

    def load_kernels(self) -> None:
        """Run its plans a few times, on an image and a mask. None of the user's code is called."""
        image = np.zeros((_TRIAL_SIDE, _TRIAL_SIDE, 3), np.uint8)
        for part, call in product(self._parts or (), range(_TRIAL_CALLS)):
            if isinstance(part, _Fused):
                with suppress(SampleError):
                    part.run({"image": image, "mask": image[..., 0].copy()}, Draws(0, 0, np.array([call])), Counter())

    def with_seed(self, keywords: Keywords, seed: int) -> Keywords:
        """Answer a call whose draws all come from a seed."""
        return self(keywords, Draws(seed, 0, np.zeros(1, np.int64)), Counter())

    def __call__(self, keywords: Keywords, draws: Draws, dropped: Counter[str]) -> Keywords:
        compose = self._compose
        if self._parts is None:
            return _called_as_it_is(compose, keywords, _seed_of(draws))
        is_forced = keywords.pop("force_apply", False)
        if not is_forced and compose.p < 1 and random.Random(_seed_of(draws)).random() >= compose.p:
            return keywords

        # Between its two ends, a Compose remembers how these came.
        keeps_state = compose.processors or "masks" in keywords or "images" in keywords
        with one_at_a_time() if keeps_state else nullcontext():
            compose.preprocess(keywords)
            for number, part in enumerate(self._parts):
                keywords = part(keywords, draws._replace(seed=draws.seed ^ number), dropped)
            return compose.postprocess(keywords)  # type: ignore[no-any-return]


class _AsTheyAre:
    """Some of a Compose's transforms, called in turn."""

    def __init__(self, compose: Any, transforms: list[Any]) -> None:
        self._compose = compose
        self._transforms = transforms

    def __call__(self, keywords: Keywords, draws: Draws, dropped: Counter[str]) -> Keywords:
        seed = _seed_of(draws)
        for number, transform in enumerate(self._transforms):
            if type(transform).__name__ == "ToTensorV2" and transform.p >= 1:  # seeding would take longer than it does
                keywords = transform(**keywords)
            else:
                keywords = _called_as_it_is(transform, keywords, seed + number + 1)
            keywords = self._compose.check_data_post_transform(keywords)
        return keywords


class _Fused:
    """Some of a Compose's transforms, as one plan. They are called as they are on what the steps cannot take."""

    def __init__(self, compose: Any, transforms: list[Any], schema: Schema) -> None:
        self._fields = ComposeFields(compose)
        steps = checked_steps(in_turn(compose, transforms), "array")
        self._runner = SampleRunner(steps, self._fields.schema(schema), DEFAULT)
        are_all_theirs = all(takes_keywords(type(transform)) for transform in transforms)
        self._otherwise = _AsTheyAre(compose, transforms) if are_all_theirs else None

    def __call__(self, keywords: Keywords, draws: Draws, dropped: Counter[str]) -> Keywords:
        if self._otherwise is None:
            return self.run(keywords, draws, dropped)
        if self._fields.can_stand_for(keywords):
            with suppress(SampleError):  # Albumentations will say whether that is an error
                return self.run(keywords, draws, dropped)
        return self._otherwise(keywords, draws, dropped)

    def run(self, keywords: Keywords, draws: Draws, dropped: Counter[str]) -> Keywords:
        """Run the plan. Raises SampleError."""
        sample = self._fields.sample_of(keywords)
        return self._fields.keywords_of(self._runner.run(sample["image"], sample, draws, dropped), keywords)


def _seed_of(draws: Draws) -> int:
    return hash((draws.seed, draws.pass_number, draws.positions.item())) % 2**62


def _called_as_it_is(transform: Callable[..., Keywords], keywords: Keywords, seed: int) -> Keywords:
    """Users' own code may draw from the global generators too."""
    has_own_code = not all(map(_is_albumentations_own, leaves_of(transform)))
    with generators_kept() if has_own_code else one_at_a_time():
        if has_own_code:
            seed_all(seed)
        seed_generators(transform, seed)
        return transform(**keywords)


def _is_albumentations_own(transform: Any) -> bool:
    return type(transform).__module__.startswith("albumentations.") and not isinstance(transform, albumentations.Lambda)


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
