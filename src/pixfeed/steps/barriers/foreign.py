"""Other libraries' transforms that have no translation, and any other callable."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.given_images import plain_image
from pixfeed.fields.forms import fits_pil, form_of, in_form
from pixfeed.fields.names import CLIP_AXES
from pixfeed.fields.typed import as_typed
from pixfeed.steps.barriers.alike import transform_alike
from pixfeed.steps.barriers.base import Barrier, Batch
from pixfeed.steps.barriers.left_behind import Snapshot
from pixfeed.steps.barriers.torchvision_pairs import (
    GIVEN_KINDS,
    WithTarget,
    is_v2,
    on_image,
    run_with_targets,
    takes_target,
)
from pixfeed.support.columns import stack_values
from pixfeed.support.phases import Phases

_REMEDY = "It is given only the image: move the pixels with a step, or change the whole sample in a Map"


def as_pixels(result: Any) -> NDArray[Any] | None:
    """Return what a transform gave as (H, W, C) pixels, or None if it is not one image that steps can work on."""
    if form_of(result) is None:
        return None
    try:
        return plain_image(result, keeps_mode=True)  # type: ignore[return-value]
    except (TypeError, ValueError):
        return None


def name_of(transform: Any) -> str:
    """Return what to call a transform in a message."""
    return str(getattr(transform, "__name__", type(transform).__name__))


@dataclass(frozen=True)
class _AsItIs:
    """What a transform gave, where it is not taken for an image."""

    value: Any


@dataclass(frozen=True)
class Foreign(Barrier):
    """Call some transforms as they are, one after the other, on each image in the `form` that they would have had.

    The last step may give anything, such as a list of views.
    """

    transforms: tuple[Any, ...]
    form: str
    reasons: tuple[str, ...] = field(compare=False)  # why each is not translated
    continues: bool = field(default=False, compare=False)  # whether it takes just what another such step gives

    goes_anywhere = True

    def __str__(self) -> str:
        names = " and ".join(map(name_of, self.transforms))
        return f"{names} as it is" if len(self.transforms) == 1 else f"{names} as they are"

    @property
    def user_functions(self) -> tuple[Callable[[Any], Any], ...]:
        return (self,)

    @property
    def notes(self) -> list[str]:
        pairs = zip(self.transforms, self.reasons, strict=True)
        return [f"{name_of(transform)} is not fused: {reason}" for transform, reason in pairs]

    def __call__(self, pixels: NDArray[Any] | WithTarget) -> NDArray[Any] | _AsItIs | WithTarget:
        """Transform one image."""
        if isinstance(pixels, WithTarget):
            return pixels.transformed(self.transforms, self._form_for(pixels.image))
        result = self.result_for(pixels)
        new_pixels = as_pixels(result)
        return _AsItIs(result) if new_pixels is None else new_pixels

    def result_for(self, pixels: NDArray[Any]) -> Any:
        """Return just what the last transform gives for (H, W, C) pixels."""
        result = in_form(pixels, self._form_for(pixels))
        for transform in self.transforms:
            result = on_image(transform, result)
        return result

    def _form_for(self, pixels: NDArray[Any]) -> str:
        """pixfeed's own steps may have made of a file what no PIL image can hold."""
        if self.form != "pil" or fits_pil(pixels):
            return self.form
        first = self.transforms[0]
        return "tensor" if hasattr(first, "forward") or takes_target(first) else "array"

    def run(self, batch: Batch) -> Phases[None]:
        images = batch.fields["image"]
        if self._can_be_given_targets(batch):
            yield from run_with_targets(batch, self)
            return
        snapshots = self._snapshots(batch)
        results = yield from transform_alike(batch, self)

        for row, result in zip(batch.rows, results, strict=True):
            if isinstance(result, _AsItIs) and (snapshots or not batch.is_last or len(results) < len(images)):
                needing = "targets" if snapshots else "steps"
                raise batch.error(f"it gave {_in_words(result.value)}, where the {needing} need an image", row)
            images[row] = result
        for row, before in snapshots.items():
            self._check_targets(batch, row, before)

        if any(isinstance(result, _AsItIs) for result in results):
            values = [result.value if isinstance(result, _AsItIs) else result for result in results]
            batch.fields["image"] = _batched(values, batch.keeps_lists)
            batch.is_finished = True

    def _can_be_given_targets(self, batch: Batch) -> bool:
        has_target = any(kind.name in GIVEN_KINDS for kind in batch.schema.kinds(batch.fields).values())
        are_clips = batch.fields["image"][0].ndim == CLIP_AXES
        return has_target and not are_clips and all(map(_would_move_targets, self.transforms))

    def _snapshots(self, batch: Batch) -> dict[int, Snapshot]:
        """Note how each row's targets stand, if there are any."""
        kinds = batch.schema.kinds(batch.fields)
        targets = [name for name, kind in kinds.items() if kind.follows_pixels and name != "image"]
        if not targets and "transform" not in kinds:
            return {}
        movers = [transform for transform in self.transforms if _would_move_targets(transform)]
        if targets and movers:
            cause = f"{name_of(movers[0])} is not translated, so {targets[0]!r} would not follow. Call it in a Map"
            raise batch.error(cause)
        return {row: Snapshot(_sample(batch, row), kinds) for row in batch.rows}

    def _check_targets(self, batch: Batch, row: int, before: Snapshot) -> None:
        sample = _sample(batch, row)
        try:
            before.check(sample, batch.asked_for, _REMEDY)
        except ValueError as error:
            raise batch.error(str(error), row) from None
        if "transform" in sample:
            batch.fields["transform"][row] = sample["transform"]


def _sample(batch: Batch, row: int) -> dict[str, Any]:
    return {name: column[row] for name, column in batch.fields.items()}


def _would_move_targets(transform: Any) -> bool:
    return is_v2(transform) or takes_target(transform)


def _in_words(value: Any) -> str:
    if hasattr(value, "shape"):
        return f"{tuple(value.shape)} values of {value.dtype}"
    return f"a {type(value).__name__}"


def _batched(values: list[Any], is_single: bool) -> Any:
    """Stack the samples' values as arrays. Lists and dicts give a list or a dict of those, but for a lone sample."""
    first = values[0]
    if isinstance(first, list | tuple):
        parts = [_batched(list(column), is_single) for column in zip(*values, strict=True)]
        return [[part[0] for part in parts]] if is_single else parts
    if isinstance(first, Mapping):
        named = {key: _batched([value[key] for value in values], is_single) for key in first}
        return [{key: part[0] for key, part in named.items()}] if is_single else named
    typed = map(as_typed, values)
    return stack_values([np.asarray(value) if isinstance(value, np.ndarray) else value for value in typed])
