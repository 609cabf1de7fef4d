"""Call transforms as torchvision's data sets do, with an image and its target.

Two sorts take such a pair: those of `transforms.v2`, and the classes of its reference scripts and their many copies,
whose second parameter is named for the target. That is a mask, or else a dict of tensors.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.given_images import plain_image
from pixfeed.fields.forms import in_form
from pixfeed.fields.typed import as_typed
from pixfeed.steps.barriers.base import Batch
from pixfeed.steps.barriers.left_behind import lost_transform
from pixfeed.steps.barriers.outlines_left import no_outlines
from pixfeed.support.phases import Phases

_TARGET_PARAMETERS = ("target", "targets", "mask")
_MASK_KINDS = ("mask", "binary_mask")
# The kinds of field that a target can hold, each with its key there if that is fixed.
_KEYS = {"boxes": "boxes", "instance_masks": "masks", "keypoints": "keypoints"}
GIVEN_KINDS = (*_KEYS, *_MASK_KINDS, "pixel_points", "object")


def is_v2(transform: Any) -> bool:
    """Tell whether it is one of torchvision's that a user expects to be given masks and boxes too."""
    modules = [kind.__module__ for kind in type(transform).__mro__]
    return "torchvision.transforms.v2._transform" in modules and type(transform).__name__ != "Lambda"


def takes_target(transform: Any) -> bool:
    """Tell whether it is called as `transform(image, target)`, and so gives such a pair."""
    with suppress(TypeError, ValueError):  # it has no signature
        names = list(inspect.signature(getattr(transform, "forward", transform)).parameters)
        return len(names) == 2 and names[1] in _TARGET_PARAMETERS
    return False


def on_image(transform: Any, image: Any) -> Any:
    """Return what any transform makes of an image that has no target."""
    if not takes_target(transform):
        return transform(image)
    result = transform(image, None)
    return result[0] if isinstance(result, tuple) else result


class WithTarget(NamedTuple):
    """An (H, W, C) image and the `fields` that are its target, with the name of each one's kind."""

    image: NDArray[Any]
    fields: Mapping[str, Any]
    kinds: Mapping[str, str]

    def transformed(self, transforms: Sequence[Any], form: str) -> "WithTarget":
        """The same after the transforms, the first of which gets the image in this form."""
        is_typed = any(map(is_v2, transforms))
        if is_typed and form == "array":  # v2 would move the target, and pass the image on as it is
            form = "tensor"
        image = in_form(self.image, form)
        target: Any = {self._key(name): self._given(name, form, is_typed) for name in self.fields}
        first_name = next(iter(self.fields))
        is_one_mask = len(self.fields) == 1 and self.kinds[first_name] in _MASK_KINDS
        if is_one_mask:
            is_pil = form == "pil" and not is_typed
            target = in_form(np.atleast_3d(self.fields[first_name]), "pil") if is_pil else target[first_name]

        for transform in transforms:
            result = transform(image, target)
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise TypeError(f"it must give an image and its target, and gave a {type(result).__name__}")
            image, target = result

        values = {name: target if is_one_mask else target[self._key(name)] for name in self.fields}
        fields = {name: self._array(name, value) for name, value in values.items()}
        return self._replace(image=plain_image(image, keeps_mode=True), fields=fields)  # type: ignore[arg-type]

    def _key(self, name: str) -> str:
        return "labels" if name == "box_labels" and "labels" not in self.fields else _KEYS.get(self.kinds[name], name)

    def _given(self, name: str, form: str, is_typed: bool) -> Any:
        import torch

        value = np.array(self.fields[name])  # a copy, since transforms write into their targets
        kind = self.kinds[name]
        if form == "array" or value.dtype.kind not in "biuf":
            return value
        tensor = torch.from_numpy(np.moveaxis(value, 2, 0) if kind in _MASK_KINDS and value.ndim == 3 else value)
        if not is_typed:
            return tensor

        from torchvision import tv_tensors

        if kind == "boxes":
            return tv_tensors.BoundingBoxes(tensor, format="XYXY", canvas_size=self.image.shape[:2])
        if kind == "pixel_points":
            return tv_tensors.KeyPoints(tensor, canvas_size=self.image.shape[:2])
        return tv_tensors.Mask(tensor) if kind in (*_MASK_KINDS, "instance_masks") else tensor

    def _array(self, name: str, value: Any) -> NDArray[Any]:
        array = np.asarray(as_typed(value))
        if self.kinds[name] in _MASK_KINDS and array.ndim == 3 and hasattr(value, "numpy"):
            return np.moveaxis(array, 0, 2)
        return array

    def has_moved(self, name: str, before: "WithTarget") -> bool:
        """Whether a field that says where things are differs from what it was."""
        return self.kinds[name] != "object" and not np.array_equal(self.fields[name], before.fields[name])


def run_with_targets(batch: Batch, function: Callable[[WithTarget], Any]) -> Phases[None]:
    """Replace the images and targets of the batch's `rows` by what a barrier's function makes of them."""
    kinds = {name: kind.name for name, kind in batch.schema.kinds(batch.fields).items() if kind.name in GIVEN_KINDS}
    samples = [
        WithTarget(batch.fields["image"][row], {name: batch.fields[name][row] for name in kinds}, kinds)
        for row in batch.rows
    ]
    results = yield from batch.call_each(function, samples)
    for row, before, after in zip(batch.rows, samples, results, strict=True):
        is_resized = after.image.shape[:2] != before.image.shape[:2]
        if is_resized or any(after.has_moved(name, before) for name in kinds):
            _check_none_is_left_behind(batch, row, before, after)
        for name, value in {"image": after.image, **after.fields}.items():
            batch.fields[name][row] = value


def _check_none_is_left_behind(batch: Batch, row: int, before: WithTarget, after: WithTarget) -> None:
    """For a sample whose pixels have moved. Few transforms know of keypoints with a visibility."""
    boxes = next((name for name, kind in after.kinds.items() if kind == "boxes"), None)
    for name, kind in batch.schema.kinds(batch.fields).items():
        if name == "transform" and name not in batch.asked_for:
            batch.fields[name][row] = lost_transform()
            continue
        if kind.name == "polygons" and boxes and name not in batch.asked_for:  # boxes and masks go on without them
            batch.fields[name][row] = no_outlines(len(after.fields[boxes]))
            continue
        if kind.name == "keypoints":
            is_behind = before.fields[name][..., 2].any() and not after.has_moved(name, before)
        else:
            is_behind = name == "transform" or (kind.follows_pixels and name not in ("image", *after.fields))
        if is_behind:
            cause = f"it is not translated, and moves the pixels but not {name!r}. Leave that field out, or use a step"
            raise batch.error(cause, row)
