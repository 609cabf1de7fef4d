"""What a step is told about the rows that it draws for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import BadSample
from pixfeed.plan.operations.formats import LARGEST, Convert
from pixfeed.support.columns import Ragged

Result = TypeVar("Result")


@dataclass(frozen=True)
class Targets:
    """The targets that a step may decide by, where the samples have them. `images.targets()` gives them.

    Args:
        boxes: For each row, the boxes of the objects that are still in the picture, as x1, y1, x2, y2 in pixels.
        people: An array of (rows, 3), with the x and y of the primary person's centre and that person's height, in
            pixels.
        keypoints: For each row, the keypoints of the objects that are still in the picture, as x, y and visibility.
            Left and right have not traded places yet, even in a row that is mirrored.

    >>> from pixfeed.plan.primitives import Targets
    >>> Targets().boxes is None
    True
    """

    boxes: Ragged | None = None
    people: NDArray[np.float64] | None = None
    keypoints: Ragged | None = None


class Masks(Protocol):
    """The rows' masks, as the steps so far have left them. They are read only when a step asks."""

    def fill(self) -> float:
        """The value that the masks are padded with, by a step that has none of its own."""

    def each(self, function: Callable[[int, NDArray[Any]], Result], fill: float | None = None) -> list[Result]:
        """Return `function(row, mask)` for every row. With a `fill`, the masks show that in place of the usual one."""


@dataclass(frozen=True)
class Images:
    """What a step knows about the rows that it draws for. It never sees their pixels.

    Args:
        height: Each row's height in pixels, after the steps so far.
        width: Each row's width in pixels.
        channels: The number of channels, which all rows share.
        dtype: The name of the pixels' type, such as "uint8".
        white: The value of full brightness, if it is known.
        samples: For each row, the number of the sample that it is made of.
        targets: A function that works out where the targets are by now.
        from_brightness: The conversion from a brightness of 0 to 1 to the values that the pixels have by now.
        orientation: For sources, the EXIF tag by which each file is turned, from 1 to 8.
        exif: For sources, what the user has said about such tags.
        masks: For a step that has "mask" among its `needs`, if the samples have one. `masks.each(function)` calls
            `function(row, mask)` with each row's mask as it is by now, and returns the results.

    >>> from pixfeed.plan.primitives import Images
    >>> images = Images(np.array([30]), np.array([40]), 3, "uint8", 255, np.array([0]))
    >>> images.full_brightness()
    255
    """

    height: NDArray[np.int64]
    width: NDArray[np.int64]
    channels: int
    dtype: str
    white: float | None
    samples: NDArray[np.int64]
    targets: Callable[[], Targets] = Targets
    from_brightness: Convert | None = None
    orientation: NDArray[np.int64] | None = None
    exif: bool | None = None
    masks: Masks | None = None

    def take(self, rows: NDArray[np.int64]) -> "Images":
        """The same facts for only these rows."""
        orientation = None if self.orientation is None else self.orientation[rows]
        return replace(
            self, height=self.height[rows], width=self.width[rows], samples=self.samples[rows], orientation=orientation
        )

    def error(self, cause: str, row: int = 0) -> BadSample:
        """An error to raise for the sample in this row. What is wrong with every row is reported for the first."""
        return BadSample(int(self.samples[row]), cause)

    def full_brightness(self) -> float:
        """The value of white, for work that clips there. Floats from a source are taken to go from 0 to 1."""
        if self.dtype in LARGEST:
            return LARGEST[self.dtype]
        if self.white:
            return self.white
        if self.from_brightness and (any(self.from_brightness.bias) or not np.allclose(self.from_brightness.gain, 1)):
            raise self.error("it needs pixels from black to white, and these are normalised. Put it before Normalize")
        return 1

    def grey(self, level: int) -> tuple[float, ...]:
        """The values that a grey of this level, out of 255, has by now."""
        assert self.from_brightness is not None
        values = np.multiply(self.from_brightness.gain, level / 255) + self.from_brightness.bias
        if self.dtype in LARGEST:
            values = np.rint(values).clip(0, LARGEST[self.dtype])
        return tuple(values.tolist())
