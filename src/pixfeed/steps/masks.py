"""Steps that concern instance masks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pixfeed.plan.mask_grid import MaskGrid
from pixfeed.plan.primitives import Images, Primitive
from pixfeed.steps.base import Step
from pixfeed.support.arguments import whole

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng


@dataclass(frozen=True)
class MaskStride(Step):
    """Deliver `instance_masks` at a fraction of the image's size, at which a model such as YOLO predicts them.

    A cell of a mask says whether the object covers the middle of its pixels. Masks that come from `polygons` are drawn
    at that size straight away. Put the step after any `Map` that is followed by steps that move pixels. Inserting it
    changes no other step's draws.

    Args:
        stride: The pixels of the image to one cell, along each axis; 1 or more. The masks' sides are rounded up.

    >>> square = [(0, 0), (8, 0), (8, 8), (0, 8)]
    >>> sample = {"image": np.zeros((8, 16, 3), np.uint8), "polygons": [square], "instance_masks": None}
    >>> pf.Pipeline(pf.MaskStride(4))(sample)["instance_masks"].tolist()
    [[[1, 1, 0, 0], [1, 1, 0, 0]]]
    """

    stride: int = 4

    reshapes = True
    takes_stream = False

    def __post_init__(self) -> None:
        self._check(stride=whole)

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [MaskGrid(self.stride)]
