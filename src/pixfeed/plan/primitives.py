"""What a step can ask for, and what it is told. This is the list of public names; `plan/operations` defines most.

A primitive is plain data. An argument that is "per row" is one value for all rows, or an array with one for each.
"""

from typing import TypeAlias

from pixfeed.plan.conventions import Conventions
from pixfeed.plan.images import Images, Targets
from pixfeed.plan.operations.alpha import OnWhite
from pixfeed.plan.operations.base import Amount, Choice, PerRow, Primitive
from pixfeed.plan.operations.color_matrix import ColorMatrix
from pixfeed.plan.operations.control import Branch, KeepObjects, Repeat
from pixfeed.plan.operations.convolve import Convolve
from pixfeed.plan.operations.curve import Curve
from pixfeed.plan.operations.displace import Displace, SmoothNoise
from pixfeed.plan.operations.effects import Pixelate, PrincipalColours, SensorNoise, Unsharp
from pixfeed.plan.operations.filters import FILTERS, GAUSSIAN, SHARPEN, BoxBlur, Filter
from pixfeed.plan.operations.formats import DTYPES, LARGEST, UNIT_RANGE, Channels, Convert, Measure
from pixfeed.plan.operations.geometry import BORDERS, INTERPOLATIONS, RESIZE_FILTERS, Flip, Rescale, Warp, Window
from pixfeed.plan.operations.holes import Holes
from pixfeed.plan.operations.hsv import Hsv
from pixfeed.plan.operations.jpeg import Jpeg
from pixfeed.plan.operations.levels import EqualizeTiles, Levels
from pixfeed.plan.operations.lut import Lut
from pixfeed.plan.operations.mixture import Mixture
from pixfeed.plan.operations.neighbourhood import Average, Median
from pixfeed.plan.operations.noise import Erase, Noise
from pixfeed.plan.operations.speckle import Speckle
from pixfeed.plan.operations.standardize import Standardize
from pixfeed.plan.operations.tone import BLEND, CONTRAST, HUE, POSTERIZE, SOLARIZE, TONES, Tone
from pixfeed.plan.operations.values import ValuePrimitive

Geometry: TypeAlias = Window | Flip | Rescale | Warp | Displace  # the primitives that move pixels
Shading: TypeAlias = ValuePrimitive  # and those that change their values

# The table of operations is made of these primitives' entries.
PRIMITIVES: tuple[type[Primitive], ...] = (
    Window,
    Flip,
    Rescale,
    Warp,
    Displace,
    Tone,
    Levels,
    EqualizeTiles,
    Filter,
    BoxBlur,
    Noise,
    Erase,
    Lut,
    ColorMatrix,
    Convolve,
    Channels,
    Convert,
    KeepObjects,
    Repeat,
    Measure,
    Branch,
    Jpeg,
    Mixture,
    OnWhite,
    Curve,
    Hsv,
    Holes,
    Average,
    Median,
    Speckle,
    Standardize,
    Pixelate,
    Unsharp,
    SensorNoise,
    PrincipalColours,
)

__all__ = [
    "BLEND",
    "BORDERS",
    "CONTRAST",
    "DTYPES",
    "FILTERS",
    "GAUSSIAN",
    "HUE",
    "INTERPOLATIONS",
    "LARGEST",
    "POSTERIZE",
    "PRIMITIVES",
    "RESIZE_FILTERS",
    "SHARPEN",
    "SOLARIZE",
    "TONES",
    "UNIT_RANGE",
    "Amount",
    "Average",
    "BoxBlur",
    "Branch",
    "Channels",
    "Choice",
    "ColorMatrix",
    "Conventions",
    "Convert",
    "Convolve",
    "Curve",
    "Displace",
    "EqualizeTiles",
    "Erase",
    "Filter",
    "Flip",
    "Geometry",
    "Holes",
    "Hsv",
    "Images",
    "Jpeg",
    "KeepObjects",
    "Levels",
    "Lut",
    "Measure",
    "Median",
    "Mixture",
    "Noise",
    "OnWhite",
    "PerRow",
    "Pixelate",
    "Primitive",
    "PrincipalColours",
    "Repeat",
    "Rescale",
    "SensorNoise",
    "Shading",
    "SmoothNoise",
    "Speckle",
    "Standardize",
    "Targets",
    "Tone",
    "Unsharp",
    "Warp",
    "Window",
]
