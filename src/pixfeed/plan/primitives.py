"""What a step can ask for. Plain data: a parameter is one value for all rows, or an array with one per row."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import BadSample
from pixfeed.support.columns import Ragged

PerRow: TypeAlias = int | NDArray[np.int64]
Amount: TypeAlias = float | NDArray[Any]
Choice: TypeAlias = bool | NDArray[np.bool_]

BORDERS = ("constant", "edge", "reflect", "symmetric")
INTERPOLATIONS = ("nearest", "bilinear", "bicubic")
DTYPES = ("uint8", "uint16", "float32", "float16", "bfloat16")
TONES = ("blend", "contrast", "hue", "solarize", "posterize")
BLEND, CONTRAST, HUE, SOLARIZE, POSTERIZE = range(len(TONES))
FILTERS = ("blur", "sharpen")
GAUSSIAN, SHARPEN = range(len(FILTERS))
LARGEST = {"uint8": 255, "uint16": 65535}
UNIT_RANGE = (-0.5, 2.0)  # for floats from 0 to 1, with room for overshoot and highlights


class Primitive:
    """The base class of everything that a step's `draw` may return."""


@dataclass(frozen=True)
class Window(Primitive):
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
class Flip(Primitive):
    vertical: Choice = False
    horizontal: Choice = False


@dataclass(frozen=True)
class Rescale(Primitive):
    height: PerRow
    width: PerRow
    interpolation: str = "bilinear"
    antialias: bool = True


@dataclass(frozen=True)
class Warp(Primitive):
    """Move each point (x, y, 1) to `matrix @ point`, on a canvas of `height` by `width`. Pixel i covers i to i + 1."""

    matrix: NDArray[np.float64]  # (3, 3) or (rows, 3, 3); its last row must be positive all over the image
    height: PerRow
    width: PerRow
    interpolation: str = "bilinear"
    antialias: bool = True
    fill: tuple[float, ...] = (0,)


@dataclass(frozen=True)
class Channels(Primitive):
    """Make `count` channels in every row: the image's own in the opposite order, or its only one repeated."""

    count: int


@dataclass(frozen=True)
class Tone(Primitive):
    """Change each pixel by itself, in the rows `where` it applies; then clip it, and round it if it is an integer.

    BLEND gives `value * first + grey * second`. CONTRAST keeps `first` of its distance from the image's mean
    grey. HUE turns it by `first` turns. SOLARIZE inverts values from `first` up. POSTERIZE gives
    `min(floor(value * first), second) / first`. With `to_grey`, only the first channel is kept.
    """

    kind: PerRow
    first: Amount
    second: Amount = 0
    where: Choice = True
    to_grey: bool = False


@dataclass(frozen=True)
class Levels(Primitive):
    """Spread each channel over the whole range: "stretch" it linearly, or "equalize" its histogram."""

    method: str
    where: Choice = True


@dataclass(frozen=True)
class EqualizeTiles(Primitive):
    clip_limit: Amount
    rows: int
    columns: int
    where: Choice = True


@dataclass(frozen=True)
class Filter(Primitive):
    """GAUSSIAN with the sigma `amount`, or SHARPEN by that factor. It reaches so many pixels up and to the left."""

    kind: int
    amount: Amount
    reach_y: int
    reach_x: int
    where: Choice = True


@dataclass(frozen=True)
class Noise(Primitive):
    """Add normal noise, which a `key` from 0 to 1 decides. With `clip`, floats too stay between black and white."""

    mean: Amount
    sigma: Amount
    key: Amount
    clip: bool = True


@dataclass(frozen=True)
class Erase(Primitive):
    top: PerRow
    left: PerRow
    height: PerRow
    width: PerRow
    fill: tuple[float, ...] | Noise
    where: Choice = True


@dataclass(frozen=True)
class Branch(Primitive):
    """Have the rows `where` it applies go through some of the step's `inner` steps."""

    where: NDArray[np.bool_]
    steps: range


@dataclass(frozen=True)
class Convert(Primitive):
    """`value * gain + bias` per channel, in `dtype`, for every row. Integers are clipped and lose their fraction.

    `white` is the value of full brightness afterwards, where that still means something. Floats from a source that lie
    well outside `expects` are on another scale than the step is for, and are refused.
    """

    dtype: str
    gain: tuple[float, ...] = (1,)
    bias: tuple[float, ...] = (0,)
    white: float | None = None
    expects: tuple[float, float] | None = None


@dataclass(frozen=True)
class KeepObjects(Primitive):
    """Drop the objects whose boxes have by now less than this side, area, or share of themselves left."""

    least_size: float = 0
    least_area: float = 0
    least_visibility: float = 0


@dataclass(frozen=True)
class Repeat(Primitive):
    """Make every row into `count` consecutive rows. Primitives after it have a value for each of those."""

    count: int
    flatten: bool = True  # whether a batch lists them as samples, or gives them an axis


@dataclass(frozen=True)
class Measure(Primitive):
    """Replace every image by a 1 x 3 one, in float64: its pixel count, mean, and sum of squared deviations."""


Shading: TypeAlias = Tone | Levels | EqualizeTiles | Filter | Noise | Erase
PRIMITIVES = (
    Window,
    Flip,
    Rescale,
    Warp,
    Tone,
    Levels,
    EqualizeTiles,
    Filter,
    Noise,
    Erase,
    Channels,
    Convert,
    KeepObjects,
    Repeat,
    Measure,
    Branch,
)


@dataclass(frozen=True)
class Conventions:
    """What a step that was translated from another library keeps of that library's ways."""

    mask_fill: float | None = None
    floors_images: bool = False  # whether a nearest resize takes the pixel at each output's corner, not at its centre
    floors_masks: bool = False
    resamples_alone: bool = False  # whether its resize or warp must not be merged with another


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
    samples: NDArray[np.int64]  # for each row, the sample that it is made of
    targets: Callable[[], Targets] = Targets  # works out where they are by now
    shade: Convert | None = None  # from a brightness of 0 to 1 to a value
    orientation: NDArray[np.int64] | None = None  # for sources: the EXIF tag by which each file is turned
    exif: bool | None = None  # and what the user has said about such tags

    def take(self, rows: NDArray[np.int64]) -> "Images":
        orientation = None if self.orientation is None else self.orientation[rows]
        return replace(
            self, height=self.height[rows], width=self.width[rows], samples=self.samples[rows], orientation=orientation
        )

    def error(self, cause: str, row: int = 0) -> BadSample:
        """An error to raise for the sample in this row. What is wrong with every row is reported for the first."""
        return BadSample(int(self.samples[row]), cause)

    def full_brightness(self) -> float:
        """The value of white, for work that clips there. Floats from a source are taken to go from 0 to 1."""
        if self.dtype in LARGEST or self.white:
            return LARGEST.get(self.dtype) or self.white or 1
        if self.shade and (any(self.shade.bias) or not np.allclose(self.shade.gain, 1)):
            raise self.error("it needs pixels from black to white, and these are normalised. Put it before Normalize")
        return 1

    def grey(self, level: int) -> tuple[float, ...]:
        """The values that a grey of this level, out of 255, has by now."""
        assert self.shade is not None
        values = np.multiply(self.shade.gain, level / 255) + self.shade.bias
        return tuple((np.rint(values).clip(0, LARGEST[self.dtype]) if self.dtype in LARGEST else values).tolist())
