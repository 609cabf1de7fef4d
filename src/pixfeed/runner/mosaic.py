"""Mosaic: cut four images to the quarters of a canvas as any crop would, and join the pieces."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pixfeed.errors import BadSample
from pixfeed.fields.rules import LAYERS, OBJECTS, POINTS, Rules
from pixfeed.fields.undeclared import refuse_per_object
from pixfeed.plan.primitives import Images, Primitive, Window
from pixfeed.runner.canvas import Arrays
from pixfeed.steps.barriers import Mosaic
from pixfeed.steps.base import Step
from pixfeed.steps.options import fill_values, height_and_width
from pixfeed.steps.randomness import Rng

_BELOW, _RIGHT = np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])


@dataclass(frozen=True, eq=False)
class Quarters(Step):
    """For four rows a sample: the window of each image that falls in its quarter, with a corner on the centre."""

    mosaic: Mosaic
    shares: Any  # (samples, 2): the centre

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        size = self.mosaic.size or (2 * int(images.height.max()), 2 * int(images.width.max()))
        starts, lengths = [], []
        for side, own, share, beyond in zip(
            height_and_width(size), (images.height, images.width), self.shares.T, (_BELOW, _RIGHT), strict=True
        ):
            centre, beyond = (share * side).astype(np.int64).clip(1, side - 1).repeat(4), np.resize(beyond, len(own))
            starts.append(np.where(beyond, 0, own - centre))
            lengths.append(np.where(beyond, side - centre, centre))
        fill = images.grey(114) if self.mosaic.fill == 114 else fill_values(self.mosaic.fill)
        return [Window(starts[0], starts[1], lengths[0], lengths[1], "constant", fill)]

    def __str__(self) -> str:
        return str(self.mosaic)


def refuse_unjoinable(fields: Arrays, rules: Rules) -> None:
    """Refuse the fields that would stay the top left image's, but should be all four images'."""
    objects = next((name for name in fields if rules.kind(name) in OBJECTS), None)
    counts = np.array([len(own) for own in fields[objects]]) if objects else np.zeros(0, np.int64)
    for name, column in fields.items():
        if rules.kind(name) in POINTS:
            raise BadSample(0, f"Mosaic cannot join the points in {name!r}; give them as keypoints")
        if counts.any() and name != "image" and rules.kind(name) == "plain" and name not in rules.declared:
            refuse_per_object(name, column, counts, 0)


def in_fours(fields: Arrays) -> Arrays:
    """Each sample, followed by the next three."""
    count = len(fields["image"])
    rows = ((np.arange(count)[:, None] + np.arange(4)) % count).ravel()
    return {
        name: [column[row] for row in rows] if isinstance(column, list) else column[rows]
        for name, column in fields.items()
    }


def joined(quarters: Arrays, sample: int, rules: Rules) -> dict[str, Any]:
    """One sample's pictures and objects. Its other fields are those of its own quarter, which is at the top left."""
    own = {name: column[4 * sample : 4 * sample + 4] for name, column in quarters.items()}
    (top, left), (bottom, right) = own["image"][0].shape[:2], own["image"][3].shape[:2]
    places = [
        (slice(top, None) if below else slice(top), slice(left, None) if beyond else slice(left))
        for below, beyond in zip(_BELOW, _RIGHT, strict=True)
    ]
    result = {}
    for name, parts in own.items():
        if name == "image" or rules.kind(name) in LAYERS:
            result[name] = np.empty((top + bottom, left + right, *parts[0].shape[2:]), parts[0].dtype)
            for place, part in zip(places, parts, strict=True):
                result[name][place] = part
        elif rules.kind(name) == "instance_masks":
            result[name] = masks = np.zeros(
                (sum(map(len, parts)), top + bottom, left + right), max(parts, key=len).dtype
            )
            for place, part in zip(places, parts, strict=True):
                masks[: len(part), *place], masks = part, masks[len(part) :]
        elif rules.kind(name) in OBJECTS:
            result[name] = np.concatenate(parts)
            shifts = np.stack([_RIGHT * left, _BELOW * top], axis=1).repeat(list(map(len, parts)), axis=0)
            if rules.kind(name) == "boxes":
                result[name] += np.tile(shifts, 2)
            elif rules.kind(name) == "keypoints":
                result[name][..., :2] += shifts[:, None]
    return result
