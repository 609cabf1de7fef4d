"""From what users give as steps to a tuple of pixfeed's own."""

import copy
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pixfeed.fields.forms import form_of, in_form
from pixfeed.plan.primitives import Conventions
from pixfeed.steps.barriers.base import Barrier
from pixfeed.steps.barriers.foreign import Foreign, as_pixels
from pixfeed.steps.barriers.torchvision_pairs import is_v2, on_image, takes_target
from pixfeed.steps.base import Step, every_step
from pixfeed.steps.listing import Listed, listed
from pixfeed.support.global_generators import generators_kept
from pixfeed.translation.forms import Becomes, guessed_form
from pixfeed.translation.holders import held_transforms
from pixfeed.translation.registry import has_hooks, takes_keywords, translated, untranslated

_TRIAL_SHAPE = (320, 384, 3)
_RESHAPES = "inside a choice, no step may change an image's type, scale or channels"


class Translation(NamedTuple):
    """Steps, and the form in which the transforms that they stand for leave an image, if that is known."""

    steps: tuple[Step, ...]
    form: str | None


def has_transforms(items: Sequence[Listed]) -> bool:
    """Tell whether anything among these, or inside them, has yet to be translated."""
    return any(_is_or_holds_transform(item) for item, _ in items)


def translation_of(steps: Any, form: str | None = None) -> Translation:
    """Translate any nest of steps and transforms, for images that come in one of the FORMS, or else as files."""
    translator = _Translator(form)
    return Translation(translator.steps_for(list(listed(steps))), translator.final_form)


def as_steps(items: Sequence[Listed], form: str | None = None) -> tuple[Step, ...]:
    """Translate steps and transforms that have been listed already."""
    return _Translator(form).steps_for(items)


def checked_steps(steps: Any, form: str | None = None) -> tuple[Step, ...]:
    """Return only the steps of `translation_of`."""
    return translation_of(steps, form).steps


def own_seed(steps: Any) -> int | None:
    """Return the seed that the user has given to a transform itself, as `A.Compose(seed=)` takes one."""
    seeds = (getattr(item, "seed", None) for item, _ in listed(steps) if takes_keywords(type(item)))
    return next((seed for seed in seeds if seed is not None), None)


def _is_or_holds_transform(item: Any) -> bool:
    return not isinstance(item, Step) or any(map(_is_or_holds_transform, item.inner))


class _Image(NamedTuple):
    """What a translator knows about the image at some point among the transforms."""

    form: str | None
    is_settled: bool  # or else it is a file or an array, which may stand in for whatever form is expected
    is_untried: bool = False  # whether a transform that runs as it is may have changed the form since
    is_fresh: bool = False  # whether it is just what such a transform gave
    first_form: str | None = None  # that any transform was given
    passed: tuple[Any, ...] = ()  # the transforms so far

    def settled(self, form: str | None) -> "_Image":
        return self._replace(form=form, is_settled=form is not None, is_untried=False, is_fresh=False)


class _Translator:
    """Translates transforms in their order, and keeps track of the form that the image would have been in.

    Only a trial can show what form an untranslated transform leaves. It is made when something depends on that.
    """

    def __init__(self, form: str | None) -> None:
        self._image = _Image(form, is_settled=form not in (None, "array"))

    @property
    def final_form(self) -> str | None:
        return None if self._image.is_untried else self._image.form

    def steps_for(self, items: Sequence[Listed]) -> tuple[Step, ...]:
        steps: list[Step] = []
        for number, (item, place) in enumerate(items):
            if isinstance(item, Becomes):
                self._image = self._image.settled(item.form)
            elif isinstance(item, Step):
                steps.append(self._with_inner_translated(item))
                self._image = self._image._replace(is_fresh=False)
            else:
                _extend(steps, self._steps_for_transform(item, place, [later for later, _ in items[number + 1 :]]))
        return tuple(steps)

    def _with_inner_translated(self, step: Step) -> Step:
        """Each list of steps that it holds starts from the present form. Only views leave the image in another."""
        if not _is_or_holds_transform(step):
            return step
        before = _tried(self._image) or self._image

        def convert(transforms: Sequence[Any]) -> tuple[Step, ...]:
            self._image = before
            items = list(listed(transforms, "transforms"))
            steps = self.steps_for(items)
            are_all_transforms = not any(isinstance(item, Step) for item, _ in items)
            if step.view_steps or not are_all_transforms or not any(one.reshapes for one in steps):
                return steps
            self._image = before
            merged: list[Step] = []
            _extend(merged, [self._foreign(item, None, _RESHAPES) for item, _ in items])
            return tuple(merged)

        converted = step.with_inner(convert)
        if not step.view_steps:
            self._image = before
        return converted

    def _steps_for_transform(self, transform: Any, place: str, later: list[Any]) -> tuple[Step, ...]:
        guess = guessed_form([one for one in (transform, *later) if not isinstance(one, Step)])
        before = self._image
        try:
            steps = self._translated(transform, place, guess)
            if any(step.multiplies for step in steps) and not all(map(_has_translation, later)):
                raise ValueError("a later transform takes all its images together")
        except ValueError as reason:
            self._image = before
            steps = (self._foreign(transform, guess, str(reason)),)
        except TypeError as error:
            raise TypeError(f"{place}, {type(transform).__name__}: {error}") from None
        self._image = self._image._replace(passed=(*before.passed, transform))
        return steps

    def _translated(self, transform: Any, place: str, guess: str | None) -> tuple[Step, ...]:
        """Raises ValueError if no translation applies."""
        if self._image.is_untried:
            _translation(transform, self._image.form)  # so that no trial is made in vain
        image = _tried(self._image)
        if image is None:
            raise ValueError("the transform before it gives no image")
        if not image.is_settled and guess:
            image = image.settled(guess)
        form = image.form if image.is_settled else None
        self._image = image._replace(first_form=image.first_form or form)
        items = list(listed(_translation(transform, form), place, also=Becomes))
        return self.steps_for([item._replace(item=_by_corners(item.item)) for item in items])

    def _foreign(self, transform: Any, guess: str | None, reason: str) -> Step:
        if takes_keywords(type(transform)):
            self._image = self._image.settled("array")
            return untranslated(transform, reason)  # type: ignore[no-any-return]
        image = self._image if self._image.is_fresh else _tried(self._image) or self._image
        stands_in = takes_target(transform) and not image.is_settled  # an array, for the form that others expect
        form = str((guess if stands_in else None) or image.form or guess or "pil")
        self._image = image._replace(form=form, is_untried=True, is_fresh=True, first_form=image.first_form or form)
        return Foreign((transform,), form, (reason,), continues=image.is_fresh)


def _by_corners(item: Any) -> Any:
    """Other libraries know no outlines, so a step that stands for a transform moves boxes by their corners."""
    if not isinstance(item, Step) or isinstance(item, Barrier) or item.reshapes:  # those move no boxes
        return item
    step = copy.copy(item)  # a translation may give a step that is in use elsewhere
    step._set(conventions=replace(item.conventions or Conventions(), boxes_by_corners=True))
    return step


def _translation(transform: Any, form: str | None) -> Any:
    """A transform of an image and its target may have one although its class is not registered. Raises ValueError."""
    try:
        return translated(transform, form)
    except ValueError:
        if has_hooks(transform) or not (takes_target(transform) or is_v2(transform)):
            raise
        steps = held_transforms(transform)
        if steps is None and "torchvision" in sys.modules:
            from pixfeed.translation.reference_scripts import twin_steps  # not at the top: it imports torchvision

            steps = twin_steps(transform, form)
        if steps is None:
            raise
        return steps


def _tried(image: _Image) -> _Image | None:
    """Find the form that the transforms so far leave. Returns None if they give something else than an image."""
    if not image.is_untried:
        return image
    pixels = np.random.default_rng(0).integers(0, 256, _TRIAL_SHAPE, np.uint8)
    try:
        result = in_form(pixels, image.first_form or "pil")
        with generators_kept():
            for transform in image.passed:
                result = on_image(transform, result)
    except Exception:  # they want another sort of image than this one; most transforms leave the form as it is
        return image.settled(image.form)
    return None if as_pixels(result) is None else image.settled(form_of(result))


def _has_translation(item: Any) -> bool:
    steps = () if isinstance(item, Step) else _Translator(None).steps_for([Listed(item, "steps")])
    return not any(isinstance(step, Foreign) for step in every_step(steps))


def _extend(steps: list[Step], more: Sequence[Step]) -> None:
    """Add steps to a list. Neighbours that run as they are become one step, so that nothing comes between them."""
    for step in more:
        last = steps[-1] if steps else None
        if isinstance(step, Foreign) and step.continues and isinstance(last, Foreign):
            steps[-1] = replace(last, transforms=last.transforms + step.transforms, reasons=last.reasons + step.reasons)
        else:
            steps.append(step)
