"""The crop and the targets of OpenPose's training."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pixfeed.fields.skeleton import BY_COUNT, Skeleton, checked_skeleton
from pixfeed.plan.primitives import Channels, Images, Primitive, Warp
from pixfeed.steps.base import Step
from pixfeed.steps.matrices import about
from pixfeed.steps.options import (
    Fill,
    Range,
    Size,
    check_fill,
    check_filter,
    fill_values,
    height_and_width,
    low_and_high,
    spread,
)
from pixfeed.support.arguments import one_of, positive, real, whole

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng


@dataclass(frozen=True)
class PersonCrop(Step):
    """One warp to a crop of `size` around the primary person.

    The person's height becomes `target_dist` of the crop's, times a factor from `scale`. The picture turns by an angle
    from `degrees`, and the person's centre lands up to `jitter` pixels from the middle on each axis.
    The person is the sample's `person_center` and `person_height`, or else its first object.
    """

    size: Size = 368
    scale: Sequence[float] = (0.5, 1.1)
    degrees: Range = 40
    jitter: float = 40
    target_dist: float = 0.6
    fill: Fill = 128
    interpolation: str = "bilinear"
    antialias: bool = True

    needs = ("person_center", "person_height", "boxes", "keypoints")

    def __post_init__(self) -> None:
        self._set(size=height_and_width(self.size), scale=low_and_high("scale", self.scale, above=0))
        self._set(degrees=spread("degrees", self.degrees), jitter=spread("jitter", real("jitter", self.jitter))[1])
        self._set(target_dist=positive("target_dist", self.target_dist), **check_fill(self.fill))
        self._set(**check_filter(self.interpolation, self.antialias))

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        if (people := images.targets().people) is None:
            raise images.error("it needs the fields 'person_center' and 'person_height', or 'boxes', or 'keypoints'")
        if (wrong := ~(np.isfinite(people).all(axis=1) & (people[:, 2] > 0))).any():
            row = int(wrong.argmax())
            raise images.error(f"its person's centre and height are {people[row].tolist()}", row)
        height, width = height_and_width(self.size)
        scale = rng.between(*self.scale) * self.target_dist * height / people[:, 2]
        clockwise = -rng.between(*spread("degrees", self.degrees))
        destination = (
            width / 2 - rng.between(-self.jitter, self.jitter),
            height / 2 - rng.between(-self.jitter, self.jitter),
        )
        fill = images.grey(128) if self.fill == 128 else fill_values(self.fill)
        matrix = about((people[:, 0], people[:, 1]), destination, clockwise, scale)
        return [Warp(matrix, height, width, self.interpolation, self.antialias, fill)]


@dataclass(frozen=True)
class PoseTargets(Step):
    """Draw `heatmaps`, `pafs` and `weights` from the keypoints, a cell for every `stride` pixels of the final image.

    COCO's 17 keypoints are drawn as OpenPose's 18, MPII's 16 as its 15, and any other `skeleton` as it is.
    `form="cpm"` draws `heatmaps`, `primary_heatmaps` and a `center_map` instead. `rules="caffe"` draws as the original
    did, joins the maps into its `label` blob, and makes the image BGR. docs/pose.md has the details.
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
        self._set(stride=whole("stride", self.stride, most=1024), skeleton=checked_skeleton(self.skeleton))
        self._set(sigma=positive("sigma", self.sigma), center_sigma=positive("center_sigma", self.center_sigma))
        one_of("rules", self.rules, ("paper", "caffe"))
        one_of("form", self.form, ("paf", "cpm"))

    @property
    def makes(self) -> tuple[str, ...]:
        maps = ("pafs", "weights") if self.form == "paf" else ("primary_heatmaps", "center_map")
        return ("heatmaps", *maps, *["label"] * (self.rules == "caffe"))

    def skeleton_for(self, samples: Skeleton, count: int) -> Skeleton:
        """Its own skeleton or the samples'. One with no names or limbs is completed by the number of keypoints."""
        skeleton: Skeleton = self.skeleton or samples
        if skeleton.names or skeleton.limbs or count not in BY_COUNT:
            return skeleton
        return BY_COUNT[count] if skeleton.pairs is None else replace(BY_COUNT[count], pairs=skeleton.pairs)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Channels(images.channels)] if self.rules == "caffe" else []
