"""open_clip's transforms as pixfeed's steps. The rest of its `image_transform` is torchvision's and timm's."""

from typing import Any

from open_clip import transform as theirs

from pixfeed.steps.choice import RandomApply
from pixfeed.steps.options import resize_filter
from pixfeed.translation.forms import Becomes, is_tensor_form, on_pil_image
from pixfeed.translation.functions import steps_on_pil_image
from pixfeed.translation.known_arguments import translates
from pixfeed.translation.timm_steps import CenterCropOrPad, ResizeKeepRatio, padding_fill
from pixfeed.translation.torchvision_steps import ToTensor


@translates(
    theirs,
    "ResizeKeepRatio",
    "size longest interpolation random_scale_prob random_scale_range random_aspect_prob random_aspect_range",
)
def _resize_keep_ratio(resize: Any, form: str | None) -> list[Any]:
    step = ResizeKeepRatio(
        resize.size,
        resize_filter("interpolation", resize.interpolation),
        resize.longest,
        scale_p=resize.random_scale_prob,
        scale=tuple(resize.random_scale_range),
        aspect_p=resize.random_aspect_prob,
        aspect=tuple(resize.random_aspect_range),
        aspect_is_on_sides=True,
    )
    return on_pil_image(form, step)


@translates(theirs, "CenterCropOrPad", "size fill")
def _center_crop_or_pad(crop: Any, form: str | None) -> list[Any]:
    return [CenterCropOrPad(crop.size, padding_fill(crop.fill, form))]


@translates(theirs, "MaybeConvertMode", "mode")
def _maybe_convert_mode(conversion: Any, form: str | None) -> list[Any]:
    if form not in (None, "pil"):
        return []
    return steps_on_pil_image(lambda image: image.convert(conversion.mode))


@translates(theirs, "MaybeToTensor")
def _maybe_to_tensor(conversion: Any, form: str | None) -> list[Any]:
    if is_tensor_form(form):
        raise ValueError("what it does to a tensor depends on the version of open_clip")
    if form == "planes":
        raise ValueError("it would take the array's last axis for the channels")
    return [ToTensor(), Becomes("tensor")]


@translates(theirs, "color_jitter", "brightness contrast saturation hue p")
@translates(theirs, "gray_scale", "p")
def _sometimes(transform: Any, form: str | None) -> list[Any]:
    return [RandomApply([transform.transf], transform.p)]
