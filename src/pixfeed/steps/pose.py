"""The crop and the targets of OpenPose's training."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from pixfeed.fields.skeleton import Skeleton, checked_skeleton, completed_skeleton
from pixfeed.plan.primitives import Channels, Images, Primitive, Warp
from pixfeed.steps.base import Step
from pixfeed.steps.draws import drawn
from pixfeed.steps.matrices import affine_matrices
from pixfeed.steps.options import (
    Fill,
    Pair,
    Range,
    Size,
    antialiasing,
    colour,
    fill_or_grey,
    not_negative,
    positive_range,
    symmetric_range,
    warp_filter,
    whole_pair,
)
from pixfeed.support.arguments import one_of, positive, whole

if TYPE_CHECKING:
    from pixfeed.fields.kind import Follower, Movement
    from pixfeed.fields.schema import Schema
    from pixfeed.steps.randomness import Rng

LONGEST_STRIDE = 1024  # of maps, in pixels
_MID_GREY = 128  # out of 255


@dataclass(frozen=True)
class PersonCrop(Step):
    """One warp to a crop of `size` around the primary person.

    That is the sample's `person_center` and `person_height`, or else its first object.

    Args:
        size: Of the crop, in pixels: one number, or (height, width).
        scale: The (low, high) range of a factor on the person's height.
        degrees: The range of the turn, counter-clockwise: (low, high), or one number for both ways.
        jitter: How far the person's centre may land from the crop's middle on each axis, in pixels.
        target_dist: The person's height as a share of the crop's, before `scale`.
        fill: For what lies outside the image: one value, or one for each channel. The default is mid-grey on any scale.
        interpolation: "nearest", "bilinear" or "bicubic".
        antialias: Whether to blur as far as the picture shrinks.

    >>> sample = {"image": np.zeros((200, 300, 3), np.uint8), "person_center": [50, 80], "person_height": 120}
    >>> out = pf.Pipeline(pf.PersonCrop(100, scale=(1, 1), jitter=0))(sample)
    >>> out["person_center"].round().tolist(), round(float(out["person_height"]))
    ([50.0, 50.0], 60)
    """

    size: Size = 368
    scale: Sequence[float] = (0.5, 1.1)
    degrees: Range = 40
    jitter: float = 40
    target_dist: float = 0.6
    fill: Fill = _MID_GREY
    interpolation: str = "bilinear"
    antialias: bool = True

    needs = ("person_center", "person_height", "boxes", "keypoints")

    def __post_init__(self) -> None:
        self._check(size=whole_pair, scale=positive_range, degrees=symmetric_range, jitter=not_negative)
        self._check(target_dist=positive, fill=colour, interpolation=warp_filter, antialias=antialiasing)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        people = images.targets().people
        if people is None:
            raise images.error("it needs the fields 'person_center' and 'person_height', or 'boxes', or 'keypoints'")
        is_usable = np.isfinite(people).all(axis=1) & (people[:, 2] > 0)
        if not is_usable.all():
            row = int(is_usable.argmin())
            raise images.error(f"its person's centre and height are {people[row].tolist()}", row)
        height, width = cast(Pair, self.size)
        scale = rng.between(*self.scale) * self.target_dist * height / people[:, 2]
        clockwise = -drawn(rng, self.degrees)
        destination = (
            width / 2 - rng.between(-self.jitter, self.jitter),
            height / 2 - rng.between(-self.jitter, self.jitter),
        )
        fill = fill_or_grey(self.fill, _MID_GREY, images)
        matrix = affine_matrices((people[:, 0], people[:, 1]), destination, clockwise, scale)
        return [Warp(matrix, height, width, self.interpolation, self.antialias, fill)]


@dataclass(frozen=True)
class PoseTargets(Step):
    """Draw `heatmaps`, `pafs` and `weights` from the keypoints, a cell for every `stride` pixels of the final image.

    COCO's 17 keypoints are drawn as OpenPose's 18, and MPII's 16 as its 15. docs/pose.md has the details.

    Args:
        stride: The side of a cell, in pixels.
        sigma: Of each joint's Gaussian, in pixels.
        skeleton: The joints and limbs to draw, as `Loader` takes them. By default they are the samples' own.
        rules: "paper"; or "caffe", which draws as the original did, joins the maps into its `label` blob, and makes
            the image BGR.
        form: "paf"; or "cpm", which draws `heatmaps`, `primary_heatmaps` and a `center_map` instead.
        center_sigma: Of the Gaussian in `center_map`, in pixels.

    >>> sample = {"image": np.zeros((64, 64, 3), np.uint8), "keypoints": np.full((1, 17, 3), 2.0)}
    >>> out = pf.Pipeline(pf.PoseTargets())(sample)
    >>> out["heatmaps"].shape, out["pafs"].shape
    ((19, 8, 8), (38, 8, 8))
    """

    stride: int = 8
    sigma: float = 7
    skeleton: Any = None
    rules: str = "paper"
    form: str = "paf"
    center_sigma: float = 21

    reshapes = True
    needs = ("keypoints", "mask", "person_center", "person_height")

    def __post_init__(self) -> None:
        self._check(stride=partial(whole, most=LONGEST_STRIDE), sigma=positive, center_sigma=positive)
        self._set(skeleton=checked_skeleton(self.skeleton))
        one_of("rules", self.rules, ("paper", "caffe"))
        one_of("form", self.form, ("paf", "cpm"))

    @property
    def makes(self) -> tuple[str, ...]:
        maps = ("pafs", "weights") if self.form == "paf" else ("primary_heatmaps", "center_map")
        blob = ("label",) if self.rules == "caffe" else ()
        return ("heatmaps", *maps, *blob)

    def needs_for(self, wanted: Collection[str]) -> tuple[str, ...]:
        painted = set(self.makes).intersection(wanted)
        if not painted:
            return ()
        if painted.isdisjoint(("weights", "label")):
            return tuple(name for name in self.needs if name != "mask")
        return self.needs

    def adjust(self, schema: Schema) -> Schema:
        return replace(schema, complete_skeleton=self._skeleton_for, mask_weights_loss=True)

    def follower(self, movement: Movement, others: Mapping[str, Follower]) -> Follower | None:
        from pixfeed.fields.pose_maps import MapOptions, PoseMaps  # not at the top: it loads Numba

        names = [name for name in self.makes if name in movement.wanted]
        if not names:
            return None
        is_caffe = self.rules == "caffe"
        options = MapOptions(self.stride, self.sigma, self.center_sigma, is_caffe, self.form == "paf", str(self))
        return PoseMaps(options, names, movement, others.get("mask"))

    def _skeleton_for(self, samples: Skeleton, count: int) -> Skeleton:
        return completed_skeleton(self.skeleton or samples, count)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Channels(images.channels)] if self.rules == "caffe" else []
