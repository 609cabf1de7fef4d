"""Steps that pad up to a size, with OpenCV's borders."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.primitives import Images, PerRow, Primitive, Window
from pixfeed.steps.albumentations.arguments import BORDER_CONSTANT, OpenCvFill, border_name
from pixfeed.steps.options import Fill, optional
from pixfeed.support.arguments import one_of, whole

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng

POSITIONS = ("center", "top_left", "top_right", "bottom_left", "bottom_right", "random")


class OpenCvPad(OpenCvFill):
    """A step that pads as OpenCV does. Subclasses have this field too."""

    border_mode: int | str

    def __post_init__(self) -> None:
        super().__post_init__()
        border_name(self.border_mode)

    def window(self, images: Images, top: PerRow, left: PerRow, height: PerRow, width: PerRow) -> Window:
        """Return a window that may reach outside the images, where it shows this step's border."""
        return Window(top, left, height, width, border_name(self.border_mode), self._stored_fill(images))


def padding_before(
    rng: Rng, position: str, rows: NDArray[np.int64], columns: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return how many of so many new rows go above an image at one of the POSITIONS, and how many columns before it."""
    if position == "center":
        return rows // 2, columns // 2
    if position == "random":
        return rng.up_to(rows), rng.up_to(columns)
    return rows * position.startswith("bottom"), columns * position.endswith("right")


@dataclass(frozen=True)
class PadIfNeeded(OpenCvPad):
    """Pad the image up to a least size, or up to a multiple. Each axis takes one of the two, and None for the other.

    Args:
        min_height: The least height, in pixels.
        min_width: The least width, in pixels.
        pad_height_divisor: The number of which the height must be a multiple.
        pad_width_divisor: The number of which the width must be a multiple.
        position: Where the image lies in the result: "center", "top_left", "top_right", "bottom_left", "bottom_right"
            or "random".
        border_mode: What the padding holds, as OpenCV's constant or as a `padding_mode` of `Pad`: 0 or "constant", 1 or
            "edge", 2 or "symmetric", 4 or "reflect". Boxes and keypoints are not repeated in a reflection.
        fill: The value of "constant" padding, in the pixels' own scale: one number, or one for each channel.
        fill_mask: The same for masks. With None, it is the loader's `mask_fill`.
        p: The probability that an image is padded, from 0 to 1.

    >>> image = np.zeros((30, 50, 3), np.uint8)
    >>> pf.Pipeline(pf.PadIfNeeded(40, 40))(image).shape
    (40, 50, 3)
    >>> pf.Pipeline(pf.PadIfNeeded(None, None, 32, 32))(image).shape
    (32, 64, 3)
    """

    min_height: int | None = 1024
    min_width: int | None = 1024
    pad_height_divisor: int | None = None
    pad_width_divisor: int | None = None
    position: str = "center"
    border_mode: int | str = BORDER_CONSTANT
    fill: Fill = 0
    fill_mask: float | None = None
    p: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("position", self.position, POSITIONS)
        for least, divisor in (("min_height", "pad_height_divisor"), ("min_width", "pad_width_divisor")):
            if (getattr(self, least) is None) == (getattr(self, divisor) is None):
                raise ValueError(f"one of {least} and {divisor} must be a number, and the other None")
            self._check(**{least: optional(whole), divisor: optional(whole)})

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        rows = _missing(images.height, self.min_height, self.pad_height_divisor)
        columns = _missing(images.width, self.min_width, self.pad_width_divisor)
        top, left = padding_before(rng, self.position, rows, columns)
        return [self.window(images, -top, -left, images.height + rows, images.width + columns)]


def _missing(sides: NDArray[np.int64], least: int | None, divisor: int | None) -> NDArray[np.int64]:
    """Return the pixels that each side lacks, to reach `least` or else a multiple of `divisor`."""
    if least is not None:
        return np.maximum(least - sides, 0)
    assert divisor is not None
    return -sides % divisor
