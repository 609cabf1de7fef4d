"""The transforms in torchvision's reference scripts for detection and segmentation.

They are in no package: people copy the scripts, and edit them. So a class's name only suggests a **twin**, a transform
that does the same and has a translation. It is believed only if, under the same seeds, both give the same images and
boxes. Any other runs as it is.
"""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from pixfeed.plan.primitives import Conventions
from pixfeed.steps.albumentations.pad import PadIfNeeded
from pixfeed.steps.barriers.torchvision_pairs import WithTarget, is_v2
from pixfeed.steps.crop import FixedSizeCrop
from pixfeed.support.global_generators import generators_kept
from pixfeed.translation.torchvision import ATTRIBUTES, image_fill, mask_fill_of
from pixfeed.translation.torchvision_steps import MaskFill

_SEEDS = range(8)
_TRIAL_SIDE = 48
_TRIAL_SHAPES = ((0.75, 1.125), (1.25, 1.0625), (1.125, 0.5), (0.625, 0.75))  # as multiples of the side
_TRIAL_BOXES = np.array([[0.05, 0.1, 0.45, 0.5], [0.3, 0.25, 0.95, 0.9], [0.85, 0.02, 0.98, 0.1]])  # as shares
_BOX_TOLERANCE = 0.01  # in pixels
_DISTORTING_DRAWS = ("brightness", "order", "early contrast", "saturation", "hue", "late contrast", "channels")

_verdicts: WeakKeyDictionary[type, dict[str, bool]] = WeakKeyDictionary()  # by class, and then by its arguments


class _Twin(NamedTuple):
    """What a transform is thought to be."""

    run: Any  # one of v2's transforms, for the trial
    steps: Callable[[str | None], list[Any]]  # for an image in this form
    side: int = _TRIAL_SIDE  # round which the image's size makes a difference


def _of_v2(transform: Any) -> _Twin:
    """v2 took these over from the scripts, with their names and arguments."""
    if is_v2(transform):
        raise ValueError("it is v2's own, or extends it")
    theirs = getattr(v2, type(transform).__name__)
    attributes = {name: ATTRIBUTES.get(name, name) for name in inspect.signature(theirs).parameters}
    twin = theirs(**{name: getattr(transform, own) for name, own in attributes.items() if hasattr(transform, own)})
    return _Twin(twin, lambda form: [twin])


class _Fit(v2.Transform):  # type: ignore[misc]
    """Pads below and to the right up to a size. If it `crops`, it first cuts off what is too much, by one draw."""

    def __init__(self, size: tuple[int, int], fill: Any, mode: str, crops: bool) -> None:
        super().__init__()
        self.size = size
        self.fill = fill
        self.mode = mode
        self.crops = crops

    def forward(self, image: Any, target: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        sides = np.array(v2.functional.get_size(image))
        excess = (sides - self.size).clip(0) * self.crops
        top, left = (torch.from_numpy(excess) * torch.rand(1)).int().tolist()
        below, right = (self.size - sides).clip(0).tolist()

        def fitted(value: Any, fill: Any, mode: str) -> Any:
            cropped = v2.functional.crop(value, top, left, *(sides - excess).tolist())
            return v2.functional.pad(cropped, [0, 0, right, below], fill, mode)

        fill = image_fill(self.fill, "tensor" if torch.is_tensor(image) else "pil")
        moved = {
            key: fitted(value, mask_fill_of(self.fill), "constant")
            for key, value in target.items()
            if isinstance(value, tv_tensors.TVTensor)
        }
        return fitted(image, fill, self.mode), target | moved


def _fixed_size_crop(transform: Any) -> _Twin:
    size = (transform.crop_height, transform.crop_width)

    def steps(form: str | None) -> list[Any]:
        step = FixedSizeCrop(size, image_fill(transform.fill, form), transform.padding_mode)
        step._set(conventions=Conventions(mask_fill=0))
        return [step]

    return _Twin(_Fit(size, transform.fill, transform.padding_mode, crops=True), steps, max(size))


def _pad_if_smaller(transform: Any) -> _Twin:
    side = transform.size
    mask_fill = mask_fill_of(transform.fill)

    def steps(form: str | None) -> list[Any]:
        fill = image_fill(transform.fill, form) or 0
        return [PadIfNeeded(side, side, position="top_left", fill=fill, fill_mask=mask_fill), MaskFill(mask_fill)]

    return _Twin(_Fit((side, side), transform.fill, "constant", crops=False), steps, side)


class _Distort(v2.Transform):  # type: ignore[misc]
    """v2's `RandomPhotometricDistort`, with torch's numbers taken in the order in which the script takes them."""

    def __init__(self, ranges: dict[str, Any], p: float) -> None:
        super().__init__()
        self.ranges = ranges
        self.p = p

    def forward(self, image: Any, target: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        draws = dict(zip(_DISTORTING_DRAWS, torch.rand(len(_DISTORTING_DRAWS)).tolist(), strict=True))
        del draws["late contrast" if draws.pop("order") < 0.5 else "early contrast"]
        for change in (name.split()[-1] for name, draw in draws.items() if draw < self.p):
            if change == "channels":
                image = v2.RandomChannelPermutation()(image)
            else:
                image = v1.ColorJitter(**{change: self.ranges[change]})(image)
        return image, target


def _photometric_distort(transform: Any) -> _Twin:
    """The script keeps each range in a ColorJitter of its own, which has None for one that changes nothing."""
    names = ("brightness", "contrast", "saturation", "hue")
    ranges = {name: getattr(getattr(transform, f"_{name}"), name) for name in names}
    if None in ranges.values():
        raise ValueError("it skips a change that v2 would make, with some rounding")
    twin = v2.RandomPhotometricDistort(**ranges, p=transform.p)
    return _Twin(_Distort(ranges, transform.p), lambda form: [twin])


_TWINS: dict[str, Callable[[Any], _Twin]] = {
    **dict.fromkeys(("RandomHorizontalFlip", "RandomIoUCrop", "RandomZoomOut", "RandomShortestSize"), _of_v2),
    **dict.fromkeys(("ScaleJitter", "PILToTensor", "ToDtype"), _of_v2),
    "FixedSizeCrop": _fixed_size_crop,
    "PadIfSmaller": _pad_if_smaller,
    "RandomPhotometricDistort": _photometric_distort,
}


def twin_steps(transform: Any, form: str | None) -> list[Any] | None:
    """Return the translation of a transform's twin, or None if it has none."""
    try:
        twin = _TWINS[type(transform).__name__](transform)
    except (KeyError, AttributeError, TypeError, ValueError):
        return None
    verdicts = _verdicts.setdefault(type(transform), {})
    arguments = repr(vars(transform))
    if arguments not in verdicts:
        verdicts[arguments] = _are_alike(transform, twin)
    return twin.steps(form) if verdicts[arguments] else None


def _are_alike(transform: Any, twin: _Twin) -> bool:
    """Try PIL images, or else tensors: some take only one of the two."""
    for form in ("pil", "tensor"):
        with suppress(Exception), generators_kept():
            return all(_agree(transform, twin, form, seed) for seed in _SEEDS)
    return False


def _agree(transform: Any, twin: _Twin, form: str, seed: int) -> bool:
    height, width = np.multiply(_TRIAL_SHAPES[seed % len(_TRIAL_SHAPES)], twin.side).astype(int).clip(1)
    image = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    boxes = (_TRIAL_BOXES * [width, height, width, height]).astype(np.float32)
    sample = WithTarget(
        image, {"boxes": boxes, "labels": np.arange(len(boxes))}, {"boxes": "boxes", "labels": "object"}
    )
    if is_v2(transform):
        sample = WithTarget(image, {**sample.fields, "mask": image[..., 0]}, {**sample.kinds, "mask": "mask"})

    results = []
    for one in (transform, twin.run):
        torch.default_generator.manual_seed(seed)
        result = sample.transformed([one], form)
        corners = result.fields["boxes"]
        is_left = (corners[:, 2:] > corners[:, :2]).all(axis=1)
        results.append([result.image, corners[is_left], result.fields["labels"][is_left], result.fields.get("mask", 0)])
    return all(
        np.shape(theirs) == np.shape(ours) and np.allclose(theirs, ours, rtol=0, atol=_BOX_TOLERANCE)
        for theirs, ours in zip(*results, strict=True)
    )
