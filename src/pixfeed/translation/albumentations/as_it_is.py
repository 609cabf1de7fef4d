"""Run one of Albumentations' transforms as it is, on each sample with its targets."""

from __future__ import annotations

import copy
import random
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import albumentations
import numpy as np
from numpy.typing import NDArray

from pixfeed.steps.barriers.base import Batch
from pixfeed.steps.barriers.foreign import Foreign, name_of
from pixfeed.steps.barriers.left_behind import lost_transform
from pixfeed.steps.barriers.outlines_left import no_outlines
from pixfeed.steps.base import Step
from pixfeed.steps.choice import RandomApply
from pixfeed.support.global_generators import sample_seed
from pixfeed.support.phases import Phases
from pixfeed.translation.albumentations.compose import Forced, changes_only_images, leaves_of, unforced
from pixfeed.translation.albumentations.targets import Targets, can_follow
from pixfeed.translation.registry import register_untranslated

if TYPE_CHECKING:
    from collections.abc import Collection


def seed_generators(transform: Any, seed: int) -> None:
    """Seed the generators that Albumentations keeps in a transform, and in all that it holds."""
    unforced(transform).set_random_state(np.random.default_rng(seed), random.Random(~seed))


@dataclass(frozen=True)
class ForeignWithTargets(Foreign):
    """Its one transform takes a sample's image and targets as keywords."""

    def __str__(self) -> str:
        return f"{self._name} as it is"

    @property
    def _name(self) -> str:
        return name_of(unforced(self.transforms[0]))

    @property
    def notes(self) -> list[str]:
        return [f"{self._name} is not fused: {self.reasons[0]}"]

    def needs_for(self, wanted: Collection[str]) -> tuple[str, ...]:
        return () if changes_only_images(self.transforms[0]) else ("mask", "boxes")

    def __call__(self, targets: Targets) -> dict[str, Any]:  # type: ignore[override]
        """Transform one sample. Returns the fields that have changed."""
        [transform] = self.transforms
        if isinstance(transform, albumentations.Compose):
            transform = copy.copy(transform)
            transform.disable_check_args_private()  # as inside another, where it converts no formats
        seed_generators(transform, sample_seed.value or 0)
        for leaf in leaves_of(transform):
            if targets.additional and isinstance(leaf, albumentations.BasicTransform):
                leaf.add_targets(targets.additional)
        result = transform(**targets.keywords())
        processors = getattr(unforced(transform), "processors", {})
        return targets.fields_from(result, processors.get("bboxes"))

    def result_for(self, pixels: NDArray[Any]) -> Any:
        return self(Targets({"image": pixels}, {}))["image"]

    def run(self, batch: Batch) -> Phases[None]:
        kinds = batch.schema.kinds(name for name in batch.fields if name != "image")
        moves_pixels = not changes_only_images(self.transforms[0])
        if moves_pixels:
            kinds = {name: kind for name, kind in kinds.items() if kind.follows_pixels}
        else:
            kinds = {name: kind for name, kind in kinds.items() if kind is batch.schema.image_kind}
        # Albumentations knows no outlines. Unless they are asked for, the boxes and masks go on without them.
        boxes = next((name for name, kind in kinds.items() if kind.name == "boxes"), "")
        outlines = [name for name, kind in kinds.items() if kind.name == "polygons" and name not in batch.asked_for]
        kinds = {name: kind for name, kind in kinds.items() if not (boxes and name in outlines)}
        for name, kind in kinds.items():
            if not can_follow(kind):
                cause = f"it is not translated, and Albumentations has no target like {name!r}. Leave that field out"
                raise batch.error(cause)

        kind_names = {name: kind.name for name, kind in kinds.items()}
        samples = [{name: batch.fields[name][row] for name in ("image", *kinds)} for row in batch.rows]
        results = yield from batch.call_each(self, [Targets(sample, kind_names, batch.is_last) for sample in samples])
        for row, result in zip(batch.rows, results, strict=True):
            if not moves_pixels and result["image"].shape[:-1] != batch.fields["image"][row].shape[:-1]:
                self._refuse_targets(batch, row)
            for name, value in result.items():
                batch.fields[name][row] = value
            for name in outlines:
                batch.fields[name][row] = no_outlines(len(result[boxes]))
            if moves_pixels and "transform" in batch.fields:
                batch.fields["transform"][row] = lost_transform()

    def _refuse_targets(self, batch: Batch, row: int) -> None:
        """For a transform that has changed the size of an image alone."""
        for name, kind in batch.schema.kinds(batch.fields).items():
            if kind.follows_pixels and kind is not batch.schema.image_kind:
                cause = f"it changes the image's size, and as an ImageOnlyTransform leaves {name!r} behind"
                raise batch.error(cause, row)


def _as_it_is(transform: Any, reason: str) -> Step:
    """A transform's chance is drawn here, so that only the samples that it applies to go to a worker."""
    if isinstance(transform, albumentations.BasicTransform) and transform.p < 1:
        return RandomApply([ForeignWithTargets((Forced(transform),), "array", (reason,))], transform.p)
    return ForeignWithTargets((transform,), "array", (reason,))


for _kind in (albumentations.BasicTransform, albumentations.BaseCompose, Forced):
    register_untranslated(_kind, _as_it_is)
