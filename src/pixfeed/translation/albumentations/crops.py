"""Albumentations' flips, resizes, crops and pads."""

from typing import Any

import numpy as np

from pixfeed.steps.albumentations.arguments import border_name
from pixfeed.steps.albumentations.pad import PadIfNeeded
from pixfeed.steps.albumentations.resize import LongestMaxSize, RandomScale, SmallestMaxSize
from pixfeed.steps.base import Step
from pixfeed.steps.mask_crops import CropNonEmptyMaskIfExists
from pixfeed.steps.options import four_sides
from pixfeed.translation.albumentations import crop_steps
from pixfeed.translation.albumentations.registering import (
    arguments_of,
    refuse_reflected_objects,
    translated_alike,
    translates,
)

_FILTERS = "interpolation mask_interpolation area_for_downscale"
_BORDER = "border_mode fill fill_mask"
_CROP_PADDING = f"pad_if_needed pad_position {_BORDER}"


def _filters(transform: Any) -> dict[str, Any]:
    """Some transforms have no `area_for_downscale`."""
    area_for_downscale = getattr(transform, "area_for_downscale", None)
    return arguments_of(transform, "interpolation mask_interpolation") | {"area_for_downscale": area_for_downscale}


def _border(transform: Any) -> dict[str, Any]:
    refuse_reflected_objects(transform)
    return arguments_of(transform, _BORDER)


def _crop_padding(transform: Any) -> dict[str, Any]:
    return _border(transform) | {"pad_position": transform.pad_position} if transform.pad_if_needed else {}


def _resize(transform: Any, size: Any) -> crop_steps.ResizeTo:
    return crop_steps.ResizeTo(tuple(size), **_filters(transform))


translated_alike(None, _filters)(RandomScale)
translated_alike(None, _filters)(LongestMaxSize)
translated_alike(None, _filters)(SmallestMaxSize)
translated_alike(None, refuse_reflected_objects)(PadIfNeeded)
translated_alike(None)(CropNonEmptyMaskIfExists)


@translates("HorizontalFlip")
@translates("TimeReverse")
def _horizontal_flip(transform: Any) -> list[Step]:
    return [crop_steps.Mirror(horizontal=True)]


@translates("VerticalFlip")
def _vertical_flip(transform: Any) -> list[Step]:
    return [crop_steps.Mirror(vertical=True)]


@translates("Resize", f"height width {_FILTERS}")
def _resize_to(transform: Any) -> list[Step]:
    return [_resize(transform, (transform.height, transform.width))]


@translates("Pad", f"padding {_BORDER}")
def _pad(transform: Any) -> list[Step]:
    return [crop_steps.PadSides(four_sides("padding", transform.padding), **_border(transform))]


@translates("RandomCrop", f"height width {_CROP_PADDING}")
def _random_crop(transform: Any) -> list[Step]:
    return [crop_steps.CropToSize((transform.height, transform.width), is_random=True, **_crop_padding(transform))]


@translates("CenterCrop", f"height width {_CROP_PADDING}")
def _center_crop(transform: Any) -> list[Step]:
    return [crop_steps.CropToSize((transform.height, transform.width), is_random=False, **_crop_padding(transform))]


@translates("Crop", f"x_min y_min x_max y_max {_CROP_PADDING}")
def _crop(transform: Any) -> list[Step]:
    corners = (transform.x_min, transform.y_min, transform.x_max, transform.y_max)
    return [crop_steps.CropRectangle(corners, **_crop_padding(transform))]


@translates("RandomResizedCrop", f"size scale ratio {_FILTERS}")
def _random_resized_crop(transform: Any) -> list[Step]:
    if min(transform.ratio) <= 0:
        raise ValueError("its ratio starts at 0, which has no logarithm")
    return [crop_steps.CropByArea(tuple(transform.scale), tuple(transform.ratio)), _resize(transform, transform.size)]


@translates("RandomSizedCrop", f"min_max_height size w2h_ratio {_FILTERS}")
def _random_sized_crop(transform: Any) -> list[Step]:
    crop = crop_steps.CropByHeight(tuple(transform.min_max_height), transform.w2h_ratio)
    return [crop, _resize(transform, transform.size)]


@translates("RandomCropFromBorders", "crop_left crop_right crop_top crop_bottom")
def _random_crop_from_borders(transform: Any) -> list[Step]:
    shares = (transform.crop_left, transform.crop_top, transform.crop_right, transform.crop_bottom)
    return [crop_steps.CropBorders(shares)]


@translates("CropAndPad", f"px percent keep_size sample_independently {_FILTERS} {_BORDER}")
def _crop_and_pad(transform: Any) -> list[Step]:
    are_shares = transform.px is None
    amounts = np.array(transform.percent if are_shares else transform.px, np.float64)
    if amounts.shape == (2,):
        ranges = np.tile(amounts, (4 if transform.sample_independently else 1, 1))
    elif amounts.shape == (4, 2):
        ranges = amounts
    elif amounts.shape in ((), (4,)):
        ranges = np.column_stack([amounts, amounts])
    else:
        raise ValueError("it draws its amounts from lists")

    border = arguments_of(transform, _BORDER)
    for name in ("fill", "fill_mask"):
        values = set(np.ravel(border[name]).tolist())
        if len(values) > 1 and border_name(transform.border_mode) == "constant":
            raise ValueError(f"it draws its {name}")
        border[name] = values.pop()
    filters = _filters(transform) if transform.keep_size else {}
    side_ranges = tuple(map(tuple, ranges.tolist()))
    return [crop_steps.CropOrPadSides(side_ranges, are_shares, transform.keep_size, **filters, **border)]


@translates("BBoxSafeRandomCrop", "erosion_rate")
def _bbox_safe_random_crop(transform: Any) -> list[Step]:
    return [crop_steps.CropRoundAllBoxes(transform.erosion_rate)]


@translates("RandomSizedBBoxSafeCrop", f"height width erosion_rate {_FILTERS}")
def _random_sized_bbox_safe_crop(transform: Any) -> list[Step]:
    crop = crop_steps.CropRoundAllBoxes(transform.erosion_rate)
    return [crop, _resize(transform, (transform.height, transform.width))]


@translates("AtLeastOneBBoxRandomCrop", "height width erosion_factor")
def _at_least_one_bbox_random_crop(transform: Any) -> list[Step]:
    return [crop_steps.CropRoundOneBox((transform.height, transform.width), transform.erosion_factor)]
