"""Refuse floats that are on another scale than the steps are for, such as 0 to 255 where they clip at 1."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.records import NO_DECODER, Input
from pixfeed.native.compiler import brief_routine, helper
from pixfeed.native.memory import Floats, Pointer, address, cast
from pixfeed.plan.table import Plan

_LOOKED_AT = 16  # pixels along each side: a wrong scale shows all over an image
_TOLERATED_SHARE = 0.02


@helper
def _has_pixels_at_hand(image: Input) -> bool:
    """Whether it is plain pixels that are in the host's memory by now."""
    is_plain = image.recognition.decoder == NO_DECODER
    return is_plain and not image.cache.is_resident and address(image.picture.data) != 0


@helper
def _is_outside(image: Input, low: float, high: float) -> bool:
    """Whether too many of the values on a coarse grid lie outside these limits."""
    picture = image.picture
    height = image.header.height
    width = image.header.width
    looked_at = 0
    outside = 0
    for y in range(0, height, height // _LOOKED_AT + 1):
        for x in range(0, width, width // _LOOKED_AT + 1):
            pixel = cast(picture.data, np.float32) + (y * picture.row_pitch + x * picture.pixel_pitch)
            for channel in range(picture.channels):
                value = pixel[channel * picture.plane_pitch]
                if value < low or value > high:
                    outside += 1
            looked_at += picture.channels
    return outside > _TOLERATED_SHARE * looked_at


@brief_routine
def first_outside(inputs: Pointer[Input], first: int, end: int, limits: Floats) -> int:
    """The number of the first of these inputs that is outside the low and the high limit, or -1."""
    for number in range(first, end):
        if _has_pixels_at_hand(inputs[number]) and _is_outside(inputs[number], limits[0], limits[1]):
            return number
    return -1


def check_ranges(plans: Sequence[Plan], inputs: Inputs, first: int, end: int) -> None:
    """Raise BadSample for the first of these inputs whose values are not where a plan expects them.

    Files have no values yet, so they are checked as they are decoded. Floats always come from a decoder in Python.
    """
    all_limits = {plan.expects for plan in plans if plan.expects}
    if all_limits and inputs.encoded:
        inputs.check_decoded = partial(_check_pixels, all_limits)
    for limits in all_limits:
        number = first_outside(inputs.address, first, end, np.array(limits, np.float32))
        if number >= 0:
            remedy = "Scale them first, as by dividing by 255, or convert them to uint8 or uint16"
            raise inputs.images.error(f"{_cause(limits)}. {remedy}", number)


def _check_pixels(all_limits: set[tuple[float, float]], pixels: NDArray[Any]) -> None:
    height, width, _ = pixels.shape
    values = pixels[:: height // _LOOKED_AT + 1, :: width // _LOOKED_AT + 1]
    for low, high in all_limits:
        if np.count_nonzero((values < low) | (values > high)) > _TOLERATED_SHARE * values.size:
            remedy = "Give Normalize the data's own mean and std, and scale them with a Map before any colour step"
            raise ValueError(f"{_cause((low, high))}. {remedy}")


def _cause(limits: tuple[float, float]) -> str:
    found = f"its floats reach well outside 0 to 1 (past {limits[0]:g} or {limits[1]:g})"
    return f"{found}, and the steps take 0 as black and 1 as white"
