"""The primitives that become no operation: they choose rows, copy rows or drop objects."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.operations.base import Primitive


@dataclass(frozen=True)
class Branch(Primitive):
    """Send some rows through some of the steps that this step holds in its `inner`.

    Args:
        where: An array that says for each row whether it takes the branch.
        steps: The positions in `inner` of the steps that those rows go through.

    >>> from pixfeed.plan.primitives import Branch
    >>> class InvertIfWide(pf.Step):
    ...     inner = (pf.RandomInvert(1),)
    ...
    ...     def draw(self, rng, images):
    ...         return [Branch(images.width > images.height, range(1))]
    >>> pf.Pipeline(InvertIfWide())(np.uint8([[0, 55]])).ravel().tolist()
    [255, 200]
    """

    where: NDArray[np.bool_]
    steps: range


@dataclass(frozen=True)
class Repeat(Primitive):
    """Make every row into `count` consecutive rows. Primitives after it have a value for each of those.

    Args:
        count: The number of rows to make of each, at least 1.
        flatten: Whether a batch lists the copies as samples. Otherwise it gives them an axis of their own.

    >>> from pixfeed.plan.primitives import Flip, Repeat
    >>> class WithMirrorImage(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Repeat(2), Flip(horizontal=np.tile([False, True], len(images.height)))]
    >>> pf.Loader(pf.Arrays([np.uint8([[1, 2]])]), WithMirrorImage()).peek()["image"].ravel().tolist()
    [1, 2, 2, 1]
    """

    count: int
    flatten: bool = True


@dataclass(frozen=True)
class KeepObjects(Primitive):
    """Drop the objects whose boxes have become too small by this point in the steps.

    Args:
        least_size: The shortest side that a box may have, in pixels.
        least_area: The smallest area that a box may have, in pixels.
        least_visibility: The smallest share of a box that crops may have left, from 0 to 1.
        least_width: The smallest width that a box may have, in pixels.
        least_height: The smallest height that a box may have, in pixels.
        most_ratio: The most that a box's longer side may be, as a multiple of its shorter one.
        resets_visibility: Whether what is left of a box counts as all of it from here on.
        least_outlined_visibility: What takes the place of `least_visibility` for a box that goes by its outline.

    >>> from pixfeed.plan.primitives import KeepObjects
    >>> class DropSpecks(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [KeepObjects(least_size=2)]
    >>> sample = {"image": np.zeros((9, 9, 3), np.uint8), "boxes": np.float32([[0, 0, 1, 1], [2, 2, 8, 8]])}
    >>> pf.Pipeline(DropSpecks())(sample)["boxes"].tolist()
    [[2.0, 2.0, 8.0, 8.0]]
    """

    least_size: float = 0
    least_area: float = 0
    least_visibility: float = 0
    least_width: float = 0
    least_height: float = 0
    most_ratio: float = np.inf
    resets_visibility: bool = False
    least_outlined_visibility: float | None = None
