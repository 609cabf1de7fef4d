"""The ways of other libraries that their translated steps keep."""

from dataclasses import dataclass
from typing import Literal

from pixfeed.plan.operations.formats import LARGEST
from pixfeed.plan.operations.geometry import RESIZE_LIBRARIES, RESIZE_MODES

_OVERSHOOTING_FILTERS = ("bicubic", "lanczos4")


@dataclass(frozen=True)
class Conventions:
    """What a step that was translated from another library keeps of that library's ways.

    Args:
        mask_fill: The value with which the step pads masks. With None, it is pixfeed's own choice.
        floors_images: Whether a nearest resize of an image takes the pixel at each output pixel's first corner, and not
            the one at its centre.
        floors_masks: The same for masks.
        resamples_alone: Whether the step's resize or warp must not be merged with another.
        resize_rounding: How integers are rounded in a resize. "pillow" and "torch" round after the pass along each
            axis, as those libraries do for uint8. "once" works in floats, and rounds at the end. "opencv" has
            OpenCV's nearest pixels, and like it clips only at the end.
        as_pillow: Whether uint8 images get Pillow's arithmetic. Its warps have a hard edge and a cubic filter of their
            own, its hue has 8 bits, its warps and autocontrast round down, and its enhancers blend two uint8 images.
        unit_floats: Whether changes of colour take floats to go from 0 to 1, even if they are normalised.
        through_bytes: Whether pixels of another type become uint8 for each change of their values, and then turn back.
        boxes_by_corners: Whether a box goes by its moved corners, and a source's instance masks move as bitmaps, even
            where objects have outlines. Every translated step has this.

    >>> from pixfeed.plan.primitives import Conventions
    >>> Conventions(mask_fill=255).floors_masks
    False
    """

    mask_fill: float | None = None
    floors_images: bool = False
    floors_masks: bool = False
    resamples_alone: bool = False
    resize_rounding: Literal["pillow", "torch", "once", "opencv"] = "pillow"
    as_pillow: bool = False
    unit_floats: bool = False
    through_bytes: bool = False
    boxes_by_corners: bool = False


def resize_method(conventions: Conventions, interpolation: str, dtype: str) -> tuple[int, bool]:
    """Return the mode of a resize of this type, and whether its integers must go through floats.

    For a nearest resize, the mode's library decides between pixels that are equally near.
    """
    rounding = conventions.resize_rounding
    are_integers = dtype in LARGEST
    if rounding == "opencv":
        library = "opencv"
        goes_through_floats = dtype == "uint16" and interpolation in _OVERSHOOTING_FILTERS  # uint8 has a kernel for it
    elif rounding == "pillow":
        library = "pillow"
        goes_through_floats = False
    elif interpolation == "nearest" or (rounding == "torch" and dtype == "uint8"):
        library = "torch"
        goes_through_floats = False
    else:
        library = "pillow"
        goes_through_floats = are_integers
    return RESIZE_MODES.index(RESIZE_LIBRARIES[library] + interpolation), goes_through_floats
