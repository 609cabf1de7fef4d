"""Albumentations' compositions: `Compose`, `OneOf` and the rest."""

import copy
from dataclasses import dataclass, fields
from typing import Any

import albumentations

from pixfeed.steps.choice import RandomChoice
from pixfeed.translation import known_arguments
from pixfeed.translation.albumentations.compose_steps import FilterBoxes, NameTargets, SomeOf
from pixfeed.translation.albumentations.registering import translates
from pixfeed.translation.forms import Becomes
from pixfeed.translation.registry import register, translated

# The kind of field that stands for each type of additional target. Those for boxes and keypoints are not fields.
_KINDS = {"image": "photo", "mask": "mask"}
_COMPOSE_ARGUMENTS = "transforms bbox_params keypoint_params additional_targets is_check_shapes"


@dataclass(frozen=True)
class Forced:
    """A transform that a choice has picked. It then applies whatever its own probability is."""

    transform: Any

    def __call__(self, **targets: Any) -> Any:
        return self.transform(force_apply=True, **targets)


def unforced(transform: Any) -> Any:
    """Return Albumentations' own transform, whether or not it is inside a `Forced`."""
    return transform.transform if isinstance(transform, Forced) else transform


def _forced(forced: Forced, form: str | None) -> Any:
    transform = forced.transform
    if not isinstance(transform, albumentations.SomeOf | albumentations.OneOrOther):  # which take no notice
        transform = copy.copy(transform)
        transform.p = 1
    return translated(transform, form)


register(Forced, _forced)


def leaves_of(transform: Any) -> list[Any]:
    """Return the transforms that do the work, in a composition of any depth."""
    transform = unforced(transform)
    if isinstance(transform, albumentations.BaseCompose):
        return [leaf for child in transform.transforms for leaf in leaves_of(child)]
    return [transform]


def changes_only_images(transform: Any) -> bool:
    """Tell whether a transform leaves masks, boxes and keypoints as they are."""
    return all(isinstance(leaf, albumentations.ImageOnlyTransform) for leaf in leaves_of(transform))


def _box_filter(composition: Any) -> list[FilterBoxes]:
    """Return the step that must follow each of a composition's transforms, if any must."""
    if "bboxes" not in composition.processors:
        return []
    params = composition.processors["bboxes"].params
    step = FilterBoxes(**{field.name: getattr(params, field.name) for field in fields(FilterBoxes)})
    return [] if step == FilterBoxes() else [step]


def in_turn(composition: Any, transforms: list[Any]) -> list[Any]:
    """Return some of a composition's transforms, with its filter wherever that could drop a box."""
    box_filter = _box_filter(composition)
    steps = []
    for number, transform in enumerate(transforms):
        steps.append(transform)
        if number == 0 or not changes_only_images(transform):
            steps += box_filter
    return steps


def _named_targets(compose: Any) -> list[NameTargets]:
    kinds = {name: _KINDS[target] for name, target in compose.additional_targets.items() if target in _KINDS}
    if processor := compose.processors.get("bboxes"):
        kinds |= dict.fromkeys(processor.params.label_fields or (), "object")
    return [NameTargets(tuple(kinds.items()))] if kinds else []


@translates("Compose", f"{_COMPOSE_ARGUMENTS} strict mask_interpolation seed save_applied_params")
@translates("ReplayCompose", f"{_COMPOSE_ARGUMENTS} save_key")
def _compose(compose: Any) -> list[Any]:
    for processor in compose.processors.values():
        if not processor.params.check_each_transform:
            raise ValueError("with check_each_transform=False, targets that have left the picture may come back")
    return [*_named_targets(compose), *in_turn(compose, compose.transforms)]


@translates("Sequential", "transforms")
def _sequential(sequential: Any) -> list[Any]:
    return in_turn(sequential, sequential.transforms)


@translates("OneOf", "transforms")
def _one_of(choice: Any) -> list[Any]:
    return [RandomChoice(list(map(Forced, choice.transforms)), choice.transforms_ps)] if choice.transforms else []


@translates("SomeOf", "transforms n replace")
@translates("RandomOrder", "transforms n replace")
def _some_of(choice: Any) -> list[Any]:
    parts = [in_turn(choice, [transform]) for transform in choice.transforms]
    if not (parts and choice.n):
        return []
    keeps_order = not isinstance(choice, albumentations.RandomOrder)
    return [SomeOf(parts * choice.n if choice.replace else parts, choice.n, choice.replace, keeps_order)]


@known_arguments.translates(albumentations, "OneOrOther", "first second transforms p")
def _one_or_other(choice: Any, form: str | None) -> list[Any]:
    both = [Forced(choice.transforms[0]), Forced(choice.transforms[-1])]
    return [Becomes("array"), RandomChoice(both, [choice.p, 1 - choice.p])]


@translates("Lambda", "image mask keypoints bboxes name")
def _lambda(transform: Any) -> list[Any]:
    raise ValueError("it calls functions of your own")


@known_arguments.translates(albumentations, "ToTensorV2", "transpose_mask p")
def _to_tensor(transform: Any, form: str | None) -> list[Any]:
    if transform.p < 1:
        raise ValueError("it makes tensors of only some images")
    return [Becomes("tensor")]
