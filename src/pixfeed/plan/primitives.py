"""What a step can ask for. Plain data: a parameter is one value for all rows, or an array with one per row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.columns import Ragged

PerRow: TypeAlias = int | NDArray[np.int64]
Choice: TypeAlias = bool | NDArray[np.bool_]

BORDERS = ("constant", "edge", "reflect", "symmetric")
INTERPOLATIONS = ("nearest", "bilinear", "bicubic")
DTYPES = ("uint8", "uint16", "float32", "float16", "bfloat16")
LARGEST = {"uint8": 255, "uint16": 65535}


@dataclass(frozen=True)
class Window:
    """Keep a rectangle. With a `border` it may reach outside the image, which is how padding is asked for.

    With `by_centres`, objects whose boxes have their centres outside it are dropped.
    """

    top: PerRow
    left: PerRow
    height: PerRow
    width: PerRow
    border: str | None = None
    fill: tuple[float, ...] = (0,)
    by_centres: bool = False


@dataclass(frozen=True)
class Flip:
    vertical: Choice = False
    horizontal: Choice = False


@dataclass(frozen=True)
class Rescale:
    height: PerRow
    width: PerRow
    interpolation: str = "bilinear"
    antialias: bool = True


@dataclass(frozen=True)
class Warp:
    """Move each point (x, y, 1) to `matrix @ point`, on a canvas of `height` by `width`. Pixel i covers i to i + 1."""

    matrix: NDArray[np.float64]  # (3, 3) or (rows, 3, 3); its last row must be positive all over the image
    height: PerRow
    width: PerRow
    interpolation: str = "bilinear"
    antialias: bool = True
    fill: tuple[float, ...] = (0,)


@dataclass(frozen=True)
class Reverse:
    """Reverse the order of the channels, in every row."""


@dataclass(frozen=True)
class Convert:
    """`value * gain + bias` per channel, in `dtype`, for every row. Integers are clipped and lose their fraction.

    `white` is the value of full brightness afterwards, where that still means something.
    """

    dtype: str
    gain: tuple[float, ...] = (1,)
    bias: tuple[float, ...] = (0,)
    white: float | None = None


@dataclass(frozen=True)
class Repeat:
    """Make every row into `count` consecutive rows. Primitives after it have a value for each of those."""

    count: int
    flatten: bool = True  # whether a batch lists them as samples, or gives them an axis


@dataclass(frozen=True)
class Measure:
    """Replace every image by a 1 x 3 one, in float64: its pixel count, mean, and sum of squared deviations."""


Primitive: TypeAlias = Window | Flip | Rescale | Warp | Reverse | Convert | Repeat | Measure


@dataclass(frozen=True)
class Targets:
    """The targets that a step may decide by, where the samples have them."""

    boxes: Ragged | None = None  # of the objects that are still in the picture
    people: NDArray[np.float64] | None = None  # (rows, 3): the primary person's centre x and y, and height


@dataclass(frozen=True)
class Images:
    """What a step knows about the rows that it draws for."""

    height: NDArray[np.int64]
    width: NDArray[np.int64]
    channels: int
    dtype: str
    white: float | None  # the value of full brightness, if known
    targets: Callable[[], Targets] = Targets  # works out where they are by now
    shade: Convert | None = None  # from a brightness of 0 to 1 to a value

    def grey(self, level: int) -> tuple[float, ...]:
        """The values that a grey of this level, out of 255, has by now."""
        assert self.shade is not None
        values = np.multiply(self.shade.gain, level / 255) + self.shade.bias
        return tuple((np.rint(values).clip(0, LARGEST[self.dtype]) if self.dtype in LARGEST else values).tolist())
