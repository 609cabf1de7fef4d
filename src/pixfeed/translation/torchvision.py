"""torchvision's transforms, v1 and v2, as pixfeed's steps."""

import inspect
from collections.abc import Sequence
from functools import partial
from types import ModuleType
from typing import Any, Literal

import torch
from torchvision import transforms as v1
from torchvision.transforms import _presets as presets
from torchvision.transforms import v2

from pixfeed.fields.box_formats import BOX_FORMATS
from pixfeed.plan.primitives import Conventions
from pixfeed.steps.augmix import AugMix
from pixfeed.steps.barriers.linear import LinearTransformation
from pixfeed.steps.barriers.mixing import CutMix, MixUp
from pixfeed.steps.barriers.torchvision_pairs import is_v2
from pixfeed.steps.base import Step
from pixfeed.steps.choice import RandomApply, RandomChoice, RandomOrder
from pixfeed.steps.colour import (
    ColorJitter,
    Grayscale,
    RandomChannelPermutation,
    RandomGrayscale,
    RandomInvert,
    RandomPhotometricDistort,
    RandomPosterize,
    RandomSolarize,
)
from pixfeed.steps.crop import CenterCrop, Pad, RandomCrop
from pixfeed.steps.detection import FilterObjects, RandomIoUCrop, RandomZoomOut
from pixfeed.steps.filters import JPEG, GaussianBlur, GaussianNoise, RandomAdjustSharpness, RandomErasing
from pixfeed.steps.flip import RandomHorizontalFlip, RandomVerticalFlip
from pixfeed.steps.levels import RandomAutocontrast, RandomEqualize
from pixfeed.steps.listing import flattened
from pixfeed.steps.multicrop import FiveCrop, TenCrop
from pixfeed.steps.options import resize_filter
from pixfeed.steps.policies import AutoAugment, RandAugment, TrivialAugmentWide
from pixfeed.steps.resize import RandomResize, RandomResizedCrop, RandomShortestSize, Resize, ScaleJitter
from pixfeed.steps.values import Normalize, ToDtype
from pixfeed.steps.warp import ElasticTransform, RandomAffine, RandomPerspective, RandomRotation
from pixfeed.support.dtypes import dtype_name
from pixfeed.translation.forms import TENSOR_FORMS, Becomes, is_tensor_form, is_unknown
from pixfeed.translation.known_arguments import TranslateInForm, translates
from pixfeed.translation.torchvision_steps import BoxFormat, MaskFill, Rgb, TargetsToDtype, ToPILImage, ToTensor

_RESIZES = (Resize, RandomResizedCrop, RandomResize, RandomShortestSize, ScaleJitter)
_WARPS = (RandomRotation, RandomAffine, RandomPerspective)
# These need pixels from black to white.
_COLOUR_CHANGES = (
    *(ColorJitter, RandomPhotometricDistort, Grayscale, RandomGrayscale, RandomInvert, RandomPosterize, RandomSolarize),
    *(RandomAutocontrast, RandomEqualize, RandomAdjustSharpness, AutoAugment, RandAugment, TrivialAugmentWide, AugMix),
)
_MIXES = (MixUp, CutMix)
_SAME_NAME: dict[str, type[Step]] = {
    kind.__name__: kind
    for kind in (
        *_RESIZES,
        *_WARPS,
        ElasticTransform,
        *(CenterCrop, RandomCrop, Pad, RandomZoomOut, RandomIoUCrop, FiveCrop, TenCrop),
        *(RandomHorizontalFlip, RandomVerticalFlip),
        *_COLOUR_CHANGES,
        *(RandomChannelPermutation, GaussianBlur, GaussianNoise, JPEG, RandomErasing),
        *(*_MIXES, Normalize, LinearTransformation),
    )
}
ATTRIBUTES = {"sampler_options": "options"}  # where an argument is kept under another name

# Keys of the dicts that v2 takes for fills and types.
_IMAGE_KEYS = {"pil": "PIL.Image", "tensor": "torch.Tensor", "tv_image": "torchvision.Image"}
_TARGET_KINDS = {
    "torchvision.Mask": ("mask", "binary_mask", "instance_masks"),
    "torchvision.BoundingBoxes": ("boxes",),
    "torchvision.KeyPoints": ("pixel_points",),
}


class _OffScale(str):
    """The form of a tensor whose floats need not go from 0 to 1, as after `Normalize`."""


def _going_off_scale(form: str | None) -> list[Becomes]:
    return [Becomes(_OffScale(form))] if is_tensor_form(form) else []


def _rewrapped(form: str | None, new_form: str) -> list[Becomes]:
    """For a transform that gives the same values in another form."""
    return [Becomes(_OffScale(new_form) if isinstance(form, _OffScale) else new_form)]


def _refuse_off_scale(form: str | None) -> None:
    if isinstance(form, _OffScale):
        raise ValueError("its pixels need not go from 0 to 1. It would fuse before Normalize, and after scale=True")


def _entry(setting: dict[Any, Any], *keys: str) -> Any:
    """From a dict by type, the value for the first of these that it has, or else for "others"."""
    by_key = {
        kind if isinstance(kind, str) else f"{kind.__module__.partition('.')[0]}.{kind.__name__}": value
        for kind, value in setting.items()
    }
    return next((by_key[key] for key in (*keys, "others") if key in by_key), None)


def _for_image(setting: dict[Any, Any], form: str | None) -> Any:
    """From a dict by type, the value that the image would get."""
    known = [_IMAGE_KEYS[form]] if form in _IMAGE_KEYS else []
    possible = ["torchvision.Image", "torch.Tensor", "PIL.Image"] if is_unknown(form) else []
    return _entry(setting, *known, *possible)


def _arguments_of(kind: type[Step]) -> list[str]:
    return list(inspect.signature(kind).parameters)


def _same_step(theirs: type, kind: type[Step], transform: Any, form: str | None) -> list[Any]:
    """For a transform whose step has its name and its arguments."""
    parameters = inspect.signature(theirs).parameters
    arguments = {
        name: getattr(transform, ATTRIBUTES.get(name, name)) for name in _arguments_of(kind) if name in parameters
    }
    fill = arguments.get("fill")
    if kind in _MIXES and transform._labels_getter.__name__ != "_find_labels_default_heuristic":
        raise TypeError("pixfeed mixes the field 'label', so it takes no labels_getter")
    if kind in _COLOUR_CHANGES or arguments.get("clip"):
        _refuse_off_scale(form)
    try:
        step = kind(**arguments | _changed_arguments(transform, kind, arguments, form))
    except TypeError as error:  # torchvision is less strict about its arguments' types
        raise ValueError(str(error)) from None
    mask_fill = _entry(fill, "torchvision.Mask") if isinstance(fill, dict) else fill
    step._set(conventions=_conventions(transform, kind, mask_fill, form))
    if kind in (Normalize, LinearTransformation):
        return [step, *_going_off_scale(form)]
    return [step, MaskFill(mask_fill)] if isinstance(fill, dict) and isinstance(mask_fill, int) else [step]


def _changed_arguments(transform: Any, kind: type[Step], arguments: dict[str, Any], form: str | None) -> dict[str, Any]:
    """Those that the transform keeps in another way than it takes them, or that depend on the image's form."""
    changed: dict[str, Any] = {}
    if "fill" in arguments:
        changed["fill"] = image_fill(arguments["fill"], form)
    if kind in _RESIZES and form:
        changed["antialias"] = form == "pil" or bool(arguments["antialias"])  # Pillow always does
    if kind in _WARPS:
        changed["antialias"] = False
    if kind is RandomRotation and arguments["expand"] and arguments["center"] is not None:
        raise ValueError("with expand, it cuts off part of the image unless center is None")
    if kind is RandomCrop and is_v2(transform) and arguments["padding"]:
        left, right, top, bottom = arguments["padding"]
        changed["padding"] = left, top, right, bottom
    if kind is RandomErasing and arguments["value"] is None:
        changed["value"] = "random"
    if kind is RandomSolarize and form == "pil" and 0 < arguments["threshold"] < 1:
        changed["threshold"] = 1  # which inverts the same levels, and is not taken for a mistake
    if kind in (FiveCrop, TenCrop):
        changed["flatten"] = False  # as stacking their tuple does
    return changed


def mask_fill_of(fill: Any) -> Any:
    """What masks get of a transform's `fill`."""
    return (_entry(fill, "torchvision.Mask") if isinstance(fill, dict) else fill) or 0


def image_fill(fill: Any, form: str | None) -> Any:
    """What an image in this form gets of a transform's `fill`."""
    fill = _for_image(fill, form) if isinstance(fill, dict) else fill
    if form != "pil" or fill is None:
        return fill
    return [int(value) for value in fill] if isinstance(fill, Sequence) else int(fill)


def _conventions(transform: Any, kind: type[Step], mask_fill: Any, form: str | None) -> Conventions:
    """How torchvision would sample and fill, where pixfeed's own steps do otherwise."""
    interpolation = getattr(transform, "interpolation", None)
    floors = getattr(interpolation, "value", interpolation) != "nearest-exact"  # as PyTorch's "nearest" does
    floors_masks = floors or kind is RandomResizedCrop  # which does not pass the mode on
    return Conventions(
        mask_fill=mask_fill if isinstance(mask_fill, int | float) else 0,
        floors_images=floors and form in TENSOR_FORMS,
        floors_masks=floors_masks and is_v2(transform),  # v1 has no masks, except as PIL images
        resamples_alone=True,
        resize_rounding=_resize_rounding(transform, form) if kind in _RESIZES else "pillow",
        as_pillow=form == "pil" and kind is not AugMix,  # which makes a tensor of it first
    )


def _resize_rounding(transform: Any, form: str | None) -> Literal["pillow", "torch", "once"]:
    if form not in TENSOR_FORMS:
        return "pillow"
    if is_v2(transform):
        return "torch"
    # v1 works in floats. Two quicker passes in integers are within a level of that, if the filter is bilinear.
    return "pillow" if resize_filter("interpolation", transform.interpolation) == "bilinear" else "once"


def _to_dtype(transform: Any, form: str | None) -> list[Any]:
    is_by_type = isinstance(transform.dtype, dict)
    steps: list[Any] = []
    if (dtype := _for_image(transform.dtype, form) if is_by_type else transform.dtype) is not None:
        steps.append(ToDtype(dtype, transform.scale))
        if dtype.is_floating_point and not transform.scale:
            steps += _going_off_scale(form)
    if is_by_type:
        for_targets = {kind: _entry(transform.dtype, key) for key, kinds in _TARGET_KINDS.items() for kind in kinds}
        if dtypes := tuple((kind, dtype_name(dtype)) for kind, dtype in for_targets.items() if dtype is not None):
            steps.append(TargetsToDtype(dtypes))
    return steps


def _convert_image_dtype(transform: Any, form: str | None) -> list[Any]:
    """For all its name, v2's gives masks, boxes and keypoints the type too."""
    dtypes = tuple((kind, dtype_name(transform.dtype)) for kinds in _TARGET_KINDS.values() for kind in kinds)
    return [ToDtype(transform.dtype, scale=True), *([TargetsToDtype(dtypes)] if is_v2(transform) else [])]


def _to_tensor(transform: Any, form: str | None) -> list[Any]:
    passes_it_on = is_v2(transform) and is_tensor_form(form)
    return [] if passes_it_on else [ToTensor(), Becomes("tensor")]


def _to_pil_image(transform: Any, form: str | None) -> list[Any]:
    if transform.mode not in (None, "L", "LA", "RGB", "RGBA"):
        raise ValueError(f"pixfeed has no mode {transform.mode!r}")
    _refuse_off_scale(form)  # such values wrap round
    return [ToPILImage(), Becomes("pil")]


def _lambda(transform: Any, form: str | None) -> list[Any]:
    if getattr(transform, "types", (object,)) != (object,):
        raise ValueError("it picks among its inputs by their types")
    return [transform.lambd]


def _branches(transform: Any) -> Any:
    """What a choice holds. The rows of one plan must have the same number of channels, whichever branch they take."""
    for part in flattened(transform.transforms, "transforms"):
        if isinstance(part, v1.Grayscale | v2.Grayscale) and part.num_output_channels == 1:
            raise ValueError("it holds a Grayscale that changes the number of channels")
    return transform.transforms


def _sanitize(transform: Any, form: str | None) -> list[Any]:
    """Whatever `labels_getter` picks has a value for each object, so it is dropped with them, or refused."""
    return [FilterObjects(transform.min_size, getattr(transform, "min_area", 0))]


def _clamp(transform: Any, form: str | None) -> list[Any]:
    if getattr(transform, "clamping_mode", "auto") is None:
        raise TypeError("pixfeed always cuts boxes to the picture, so clamping_mode cannot be None")
    return []


def _convert_boxes(transform: Any, form: str | None) -> list[Any]:
    box_format = getattr(transform.format, "name", transform.format).lower()
    if box_format not in BOX_FORMATS:
        raise TypeError(f"pixfeed's boxes are upright, so their format cannot be {box_format.upper()}")
    return [BoxFormat(box_format)]


def _detection_preset(preset: Any, form: str | None) -> list[Any]:
    return [v1.PILToTensor(), v1.ConvertImageDtype(torch.float32)]


def _segmentation_preset(preset: Any, form: str | None) -> list[Any]:
    resize = [v1.Resize(preset.resize_size, preset.interpolation, None, preset.antialias)] if preset.resize_size else []
    return [*resize, *_detection_preset(preset, form), v1.Normalize(preset.mean, preset.std)]


def _classification_preset(preset: Any, form: str | None) -> list[Any]:
    resize, *conversions = _segmentation_preset(preset, form)
    return [resize, v1.CenterCrop(preset.crop_size), *conversions]


_PRESET_ARGUMENTS = "resize_size mean std interpolation antialias"

# The transforms that have no step of their name, each with its translation and the arguments that this uses.
_OTHERS: dict[str, tuple[TranslateInForm, str]] = {
    "Compose": (lambda transform, form: list(transform.transforms), "transforms"),
    "Lambda": (_lambda, "lambd"),
    "RandomApply": (lambda transform, form: [RandomApply(_branches(transform), transform.p)], "transforms p"),
    "RandomChoice": (lambda transform, form: [RandomChoice(_branches(transform), transform.p)], "transforms p"),
    "RandomOrder": (lambda transform, form: [RandomOrder(_branches(transform))], "transforms"),
    "ToDtype": (_to_dtype, "dtype scale"),
    "ConvertImageDtype": (_convert_image_dtype, "dtype"),
    "ToTensor": (_to_tensor, ""),
    "ToPILImage": (_to_pil_image, "mode"),
    "ToImage": (lambda transform, form: _rewrapped(form, "tv_image"), ""),
    "PILToTensor": (lambda transform, form: [] if form == "tv_image" else _rewrapped(form, "tensor"), ""),
    "ToPureTensor": (lambda transform, form: _rewrapped(form, "tensor") if form == "tv_image" else [], ""),
    "Identity": (lambda transform, form: [], ""),
    "RGB": (lambda transform, form: [Rgb(drops_alpha=form == "pil")], ""),
    "SanitizeBoundingBoxes": (_sanitize, "min_size min_area labels_getter"),
    "ClampBoundingBoxes": (_clamp, "clamping_mode"),
    "SetClampingMode": (_clamp, "clamping_mode"),  # "soft" and "hard" differ only for rotated boxes
    "ConvertBoundingBoxFormat": (_convert_boxes, "format"),
    # What `weights.transforms()` gives.
    "ObjectDetection": (_detection_preset, ""),
    "SemanticSegmentation": (_segmentation_preset, _PRESET_ARGUMENTS),
    "ImageClassification": (_classification_preset, f"crop_size {_PRESET_ARGUMENTS}"),
}


def _register_all(version: ModuleType) -> None:
    for name, (translate, arguments) in _OTHERS.items():
        translates(version, name, arguments)(translate)
    for name, kind in _SAME_NAME.items():
        known = _arguments_of(kind) + (["labels_getter"] if kind in _MIXES else [])
        if theirs := getattr(version, name, None):
            translates(version, name, " ".join(known))(partial(_same_step, theirs, kind))


for _version in (v1, v2, presets):
    _register_all(_version)
