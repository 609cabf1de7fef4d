"""Transforms that have nothing to draw but their chance, and whose usual call takes longer than their work does.

Their own `apply` is called directly. That gives what they would, and is quicker than a plan.
"""

from collections import Counter
from typing import Any

import albumentations
import numpy as np

from pixfeed.pipeline.series import Series
from pixfeed.steps.randomness import next_seed

_FLIPS = (albumentations.HorizontalFlip, albumentations.VerticalFlip)


def happens(p: float, seed: int) -> bool:
    """Draw from a seed whether something that has this probability happens."""
    return bool(next_seed.entry(seed) >= (1 - p) * 2**63)


class Flips:
    """All of a Compose's transforms, for a call that has only an image, or that and a mask."""

    def __init__(self, transforms: list[Any]) -> None:
        self._transforms = transforms

    @classmethod
    def of(cls, transforms: list[Any]) -> "Flips | None":
        """Return None unless the transforms are one or two flips. A plan makes only one copy for more."""
        return cls(transforms) if 0 < len(transforms) <= 2 and all(type(one) in _FLIPS for one in transforms) else None

    def __call__(self, pictures: dict[str, Any], seed: int) -> dict[str, Any]:
        for number, flip in enumerate(self._transforms, 1):
            if happens(flip.p, seed + number):
                for name, picture in pictures.items():
                    pictures[name] = flip.apply(np.ascontiguousarray(picture))
        return pictures


class ToTensors:
    """A `ToTensorV2` that always applies."""

    def __init__(self, transform: Any) -> None:
        self._transform = transform
        self._other_targets = transform.available_keys - {"image", "mask"}

    def __call__(self, keywords: dict[str, Any], series: Series, call: int, dropped: Counter[str]) -> dict[str, Any]:
        transform = self._transform
        image = keywords.get("image")
        mask = keywords.get("mask")
        if image is None or not self._other_targets.isdisjoint(keywords):
            return transform(**keywords)  # type: ignore[no-any-return]
        keywords["image"] = transform.apply(np.ascontiguousarray(image))
        if mask is not None:
            keywords["mask"] = transform.apply_to_mask(np.ascontiguousarray(mask))
        return keywords
