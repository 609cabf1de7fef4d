"""From what users give as steps to a tuple of pixfeed's own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pixfeed.fields.forms import in_form
from pixfeed.steps.barriers.foreign import Foreign, as_pixels
from pixfeed.steps.base import Step, every_step
from pixfeed.steps.listing import Listed, listed
from pixfeed.support.global_generators import generators_kept
from pixfeed.translation.forms import Becomes, form_of, guessed_form
from pixfeed.translation.registry import translated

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


def _is_or_holds_transform(item: Any) -> bool:
    return not isinstance(item, Step) or any(map(_is_or_holds_transform, item.inner))


class _Translator:
    """Translates transforms in their order, and keeps track of the form that the image would have been in.

    Only a trial can show what form an untranslated transform leaves. It is made when a translation depends on that.
    """

    def __init__(self, form: str | None) -> None:
        self._form = form
        self._is_settled = form not in (None, "array")  # a file or an array may stand in for whatever form is expected
        self._untried: Foreign | None = None  # the latest step, if the form that it leaves is not known
        self._is_interrupted = False  # whether one of pixfeed's own steps has come since
        self._first_form: str | None = None  # that a transform was given
        self._passed: list[Any] = []  # the transforms so far

    @property
    def final_form(self) -> str | None:
        return None if self._untried else self._form

    def steps_for(self, items: Sequence[Listed]) -> tuple[Step, ...]:
        steps: list[Step] = []
        for number, (item, place) in enumerate(items):
            if isinstance(item, Becomes):
                self._settle(item.form)
            elif isinstance(item, Step):
                steps.append(self._with_inner_translated(item))
                self._is_interrupted = True
            else:
                _extend(steps, self._steps_for_transform(item, place, [later for later, _ in items[number + 1 :]]))
        return tuple(steps)

    def _settle(self, form: str | None) -> None:
        self._form = form
        self._is_settled = form is not None
        self._untried = None

    def _with_inner_translated(self, step: Step) -> Step:
        """Each list of steps that it holds starts from the present form. Views leave theirs, and choices leave it."""
        if not _is_or_holds_transform(step):
            return step
        self._try_untried()
        before = dict(vars(self))

        def convert(transforms: Sequence[Any]) -> tuple[Step, ...]:
            vars(self).update(before)
            items = list(listed(transforms, "transforms"))
            steps = self.steps_for(items)
            are_all_transforms = not any(isinstance(item, Step) for item, _ in items)
            if step.view_steps or not are_all_transforms or not any(one.reshapes for one in steps):
                return steps
            vars(self).update(before)
            merged: list[Step] = []
            _extend(merged, [self._foreign(item, None, _RESHAPES) for item, _ in items])
            return tuple(merged)

        converted = step.with_inner(convert)
        if not step.view_steps:
            vars(self).update(before)
        return converted

    def _steps_for_transform(self, transform: Any, place: str, later: list[Any]) -> tuple[Step, ...]:
        guess = guessed_form([one for one in (transform, *later) if not isinstance(one, Step)])
        passed = self._passed
        before = dict(vars(self))
        try:
            steps = self._translated(transform, place, guess)
            if any(step.multiplies for step in steps) and not all(map(_has_translation, later)):
                raise ValueError("a later transform takes all its images together")
        except ValueError as reason:
            vars(self).update(before)
            steps = (self._foreign(transform, guess, str(reason)),)
        except TypeError as error:
            raise TypeError(f"{place}, {type(transform).__name__}: {error}") from None
        self._passed = [*passed, transform]
        return steps

    def _translated(self, transform: Any, place: str, guess: str | None) -> tuple[Step, ...]:
        """Raises ValueError if no translation applies."""
        if self._untried:
            translated(transform, self._form)  # so that no trial is made in vain
            if not self._try_untried():
                raise ValueError("the transform before it gives no image")
        if not self._is_settled and guess:
            self._settle(guess)
        form = self._form if self._is_settled else None
        self._first_form = self._first_form or form
        return self.steps_for(list(listed(translated(transform, form), place, also=Becomes)))

    def _foreign(self, transform: Any, guess: str | None, reason: str) -> Foreign:
        if self._is_interrupted:
            self._try_untried()
        continues = self._untried is not None and not self._is_interrupted
        self._is_interrupted = False
        form = self._form or guess or "pil"
        self._first_form = self._first_form or form
        self._untried = Foreign((transform,), str(form), (reason,), continues=continues)
        return self._untried

    def _try_untried(self) -> bool:
        """Find the form that the transforms so far leave. Returns False if they give something else than an image."""
        if not self._untried:
            return True
        image = np.random.default_rng(0).integers(0, 256, _TRIAL_SHAPE, np.uint8)
        try:
            result = in_form(image, self._first_form or "pil")
            with generators_kept():
                for transform in self._passed:
                    result = transform(result)
        except Exception:  # they want another sort of image than this one; most transforms leave the form as it is
            self._settle(self._untried.form)
            return True
        if as_pixels(result) is None:
            return False
        self._settle(form_of(result))
        return True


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
