"""The crop and the targets with which a top-down pose model, such as HRNet, learns from one person at a time."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import NDArray

from pixfeed.fields.skeleton import completed_skeleton, lower_body_of
from pixfeed.plan.primitives import Images, Primitive, Targets, Warp
from pixfeed.steps.base import Step
from pixfeed.steps.matrices import affine_matrices
from pixfeed.steps.options import (
    Fill,
    Pair,
    Size,
    antialiasing,
    colour,
    fill_values,
    not_negative,
    optional,
    probability,
    warp_filter,
    whole_pair,
    wholes,
)
from pixfeed.steps.pose import LONGEST_STRIDE
from pixfeed.support.arguments import positive, whole

if TYPE_CHECKING:
    from pixfeed.fields.kind import Follower, Movement
    from pixfeed.fields.schema import Schema
    from pixfeed.steps.randomness import Rng

Pairs = NDArray[np.float64]  # an x and a y for each row

_TURN_CHANCE = 0.6
_MOST_DEVIATIONS = 2  # of a turn

_FEWEST_JOINTS = 9  # that a person needs for a half-body crop
_FEWEST_IN_HALF = 3
_UPPER_CHANCE = 0.7
_HALF_PADDING = 1.5


@dataclass(frozen=True)
class TopDownCrop(Step):
    """One warp from a person's box, widened to the crop's shape, to a crop of `size`. The draws are HRNet's.

    With this step, a `Loader` makes a sample of each person, as `People` does. A `Pipeline` takes a sample's first.
    Where there are no `boxes`, the box is the one round the labelled keypoints.

    Args:
        size: Of the crop, in pixels: (height, width), or one number for a square.
        padding: The factor by which the box grows, so that the crop has room round the person.
        scale: The standard deviation of a further factor round 1, which is cut off at one deviation. Less than 1.
        degrees: The standard deviation of the turn that 60% of the crops get, which is cut off at two deviations.
        half_body: The probability that a person with at least nine labelled joints is cropped round only those of the
            upper body (70%) or the lower. A half needs three, and the box round them grows by 1.5.
        lower_body: The numbers of the lower body's keypoints. With None, they are known for COCO's 17 keypoints, MPII's
            16 and OpenPose's 18 or 15, and other skeletons get no half-body crops.
        fill: For what lies outside the image, in the pixels' own scale: one number, or one for each channel.
        interpolation: "nearest", "bilinear" or "bicubic".
        antialias: Whether to blur as far as the picture shrinks.

    >>> sample = {"image": np.zeros((200, 300, 3), np.uint8), "boxes": [[50, 20, 90, 180]]}
    >>> pf.Pipeline(pf.TopDownCrop((100, 80), scale=0, degrees=0))(sample)["boxes"].tolist()
    [[30.0, 10.0, 50.0, 90.0]]
    """

    size: Size = (256, 192)
    padding: float = 1.25
    scale: float = 0.35
    degrees: float = 45
    half_body: float = 0.3
    lower_body: Sequence[int] | None = None
    fill: Fill = 0
    interpolation: str = "bilinear"
    antialias: bool = True

    needs = ("boxes", "keypoints")

    def __post_init__(self) -> None:
        self._check(size=whole_pair, padding=positive, scale=not_negative, degrees=not_negative, fill=colour)
        self._check(half_body=probability, lower_body=optional(partial(wholes, least=0)))
        self._check(interpolation=warp_filter, antialias=antialiasing)
        if self.scale >= 1:
            raise ValueError(f"scale is how far a factor may be from 1, so it must be less than 1, not {self.scale}")

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        boxes, joints = _first_people(images.targets(), images)
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        extents = np.maximum(boxes[:, 2:] - boxes[:, :2], 1) * self.padding

        deviations = rng.normals(2)
        growth = 1 + self.scale * deviations[:, 0].clip(-1, 1)
        clockwise = self.degrees * deviations[:, 1].clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS) * rng.chance(_TURN_CHANCE)
        if self.half_body and joints is not None:
            half = self._draw_half(rng, images, joints[..., 2] > 0)
            half_centres, half_extents = _centres_and_extents(joints, half)
            is_half = (half_extents.max(axis=1) >= 1)[:, None]
            centres = np.where(is_half, half_centres, centres)
            extents = np.where(is_half, half_extents * _HALF_PADDING, extents)

        height, width = cast(Pair, self.size)
        zoom = 1 / ((extents / (width, height)).max(axis=1) * growth)
        matrix = affine_matrices((centres[:, 0], centres[:, 1]), (width / 2, height / 2), clockwise, zoom)
        return [Warp(matrix, height, width, self.interpolation, self.antialias, fill_values(self.fill))]

    def _draw_half(self, rng: Rng, images: Images, is_labelled: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return which joints each row's crop goes round. A row that keeps its whole box has none."""
        count = is_labelled.shape[1]
        lower_body = self.lower_body or lower_body_of(count)
        if max(lower_body, default=0) >= count:
            raise images.error(f"its people have {count} keypoints, but lower_body names number {max(lower_body)}")
        is_lower = np.isin(np.arange(count), lower_body)
        upper = is_labelled & ~is_lower
        lower = is_labelled & is_lower

        is_chosen = rng.chance(self.half_body) & (is_labelled.sum(axis=1) >= _FEWEST_JOINTS) & bool(lower_body)
        prefers_upper = rng.chance(_UPPER_CHANCE) & (upper.sum(axis=1) >= _FEWEST_IN_HALF)
        takes_upper = prefers_upper | (lower.sum(axis=1) < _FEWEST_IN_HALF)
        return np.asarray(np.where(takes_upper[:, None], upper, lower) & is_chosen[:, None])


def _first_people(targets: Targets, images: Images) -> tuple[NDArray[np.float64], NDArray[np.float64] | None]:
    """Return the box of each row's first person, and their (rows, K, 3) joints if there are keypoints."""
    people = targets.keypoints if targets.boxes is None else targets.boxes
    if people is None:
        raise images.error("it needs the field 'boxes' or 'keypoints'")
    if not people.counts.all():
        raise images.error("it crops round a person, and the picture has none", int(people.counts.argmin()))
    firsts = people.starts[:-1]
    joints = None if targets.keypoints is None else targets.keypoints.values[firsts]
    if targets.boxes is not None:
        return targets.boxes.values[firsts], joints
    assert joints is not None
    is_labelled = joints[..., 2] > 0
    has_joints = is_labelled.any(axis=1)
    if not has_joints.all():
        raise images.error("its first person has no box and no labelled keypoint", int(has_joints.argmin()))
    return np.hstack(_lows_and_highs(joints, is_labelled)), joints


def _lows_and_highs(joints: NDArray[np.float64], chosen: NDArray[np.bool_]) -> tuple[Pairs, Pairs]:
    lows = joints[..., :2].min(axis=1, where=chosen[..., None], initial=np.inf)
    highs = joints[..., :2].max(axis=1, where=chosen[..., None], initial=-np.inf)
    return lows, highs


def _centres_and_extents(joints: NDArray[np.float64], chosen: NDArray[np.bool_]) -> tuple[Pairs, Pairs]:
    """Return the mean of each row's chosen joints, and the width and height that they span. With none, those are 0."""
    sums = joints[..., :2].sum(axis=1, where=chosen[..., None])
    lows, highs = _lows_and_highs(joints, chosen)
    return sums / np.maximum(chosen.sum(axis=1), 1)[:, None], np.maximum(highs - lows, 0)


@dataclass(frozen=True)
class JointHeatmaps(Step):
    """Draw `heatmaps` of the first person's joints in the final image, and give each joint its loss's `weights`.

    A heatmap has a cell for every `stride` pixels, and a Gaussian whose peak of 1 is at the joint's exact place, even
    between cells. A joint that is unlabelled, or outside the picture, has an empty heatmap and the weight 0. The others
    have the weight 1. `heatmap_peaks` finds the joints again.

    Args:
        stride: The side of a cell, in pixels.
        sigma: Of each Gaussian, in pixels. It ends where it falls below 1%.

    >>> sample = {"image": np.zeros((64, 48, 3), np.uint8), "keypoints": [[[10, 30, 2], [0, 0, 0]]]}
    >>> out = pf.Pipeline(pf.JointHeatmaps())(sample)
    >>> out["heatmaps"].shape, out["weights"].tolist(), float(out["heatmaps"][0, 7, 2])
    ((2, 16, 12), [1.0, 0.0], 1.0)
    """

    stride: int = 4
    sigma: float = 8

    reshapes = True
    takes_stream = False
    needs = ("keypoints",)

    def __post_init__(self) -> None:
        self._check(stride=partial(whole, most=LONGEST_STRIDE), sigma=positive)

    @property
    def makes(self) -> tuple[str, ...]:
        return ("heatmaps", "weights")

    def needs_for(self, wanted: Collection[str]) -> tuple[str, ...]:
        return () if set(self.makes).isdisjoint(wanted) else self.needs

    def adjust(self, schema: Schema) -> Schema:
        return replace(schema, complete_skeleton=completed_skeleton)

    def follower(self, movement: Movement, others: Mapping[str, Follower]) -> Follower | None:
        from pixfeed.fields.joint_maps import JointMaps  # not at the top: it loads Numba

        if set(self.makes).isdisjoint(movement.wanted):
            return None
        return JointMaps(self.stride, self.sigma, str(self), movement)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return []
