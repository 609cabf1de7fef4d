"""timm's transforms as pixfeed's steps. With torchvision's, they are all that `create_transform` is made of."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from timm.data import auto_augment, random_erasing, transforms
from torchvision.transforms import RandomResizedCrop

from pixfeed.steps.choice import RandomChoice
from pixfeed.steps.crop import Pad, RandomCrop
from pixfeed.steps.options import resize_filter, warp_filter
from pixfeed.steps.values import ToDtype
from pixfeed.support.arguments import positive, whole
from pixfeed.support.global_generators import generators_kept
from pixfeed.translation.forms import Becomes, is_tensor_form, on_pil_image
from pixfeed.translation.known_arguments import translates
from pixfeed.translation.timm_policies import (
    EFFECTS,
    FULL_MAGNITUDE,
    WARPS,
    Operation,
    Scale,
    TimmAugMix,
    TimmAutoAugment,
    TimmRandAugment,
    amount_for,
)
from pixfeed.translation.timm_steps import CenterCropOrPad, RandomPad, ResizeKeepRatio, TimmRandomErasing, padding_fill
from pixfeed.translation.torchvision_steps import ToTensor


def _choices(interpolation: Any) -> Sequence[Any]:
    """Return the interpolations that timm draws from. It keeps a lone one bare."""
    return interpolation if isinstance(interpolation, tuple | list) else [interpolation]


def _one_of(steps: list[Any]) -> Any:
    return steps[0] if len(steps) == 1 else RandomChoice(steps)


@translates(transforms, "RandomResizedCropAndInterpolation", "size scale ratio interpolation")
def _random_resized_crop(crop: Any, form: str | None) -> list[Any]:
    if len(crop.size) != 2:
        raise ValueError("with one number in a list for size, it resizes the crop's short side")
    crops = [RandomResizedCrop(crop.size, crop.scale, crop.ratio, one) for one in _choices(crop.interpolation)]
    return [_one_of(crops)]


@translates(
    transforms,
    "ResizeKeepRatio",
    "size longest interpolation random_scale_prob random_scale_range random_scale_area random_aspect_prob"
    " random_aspect_range",
)
def _resize_keep_ratio(resize: Any, form: str | None) -> list[Any]:
    steps = [
        ResizeKeepRatio(
            resize.size,
            resize_filter("interpolation", interpolation),
            resize.longest,
            scale_p=resize.random_scale_prob,
            scale=tuple(resize.random_scale_range),
            scale_is_area=resize.random_scale_area,
            aspect_p=resize.random_aspect_prob,
            aspect=tuple(resize.random_aspect_range),
        )
        for interpolation in _choices(resize.interpolation)
    ]
    return on_pil_image(form, _one_of(steps))


@translates(transforms, "CenterCropOrPad", "size fill padding_mode")
def _center_crop_or_pad(crop: Any, form: str | None) -> list[Any]:
    return [CenterCropOrPad(crop.size, padding_fill(crop.fill, form), crop.padding_mode)]


@translates(transforms, "RandomCropOrPad", "size fill padding_mode")
def _random_crop_or_pad(crop: Any, form: str | None) -> list[Any]:
    fill = padding_fill(crop.fill, form)
    return [RandomCrop(crop.size, pad_if_needed=True, fill=fill, padding_mode=crop.padding_mode)]


@translates(transforms, "RandomPad", "input_size fill")
def _random_pad(pad: Any, form: str | None) -> list[Any]:
    return [RandomPad(pad.input_size, padding_fill(pad.fill, form))]


@translates(transforms, "TrimBorder", "border_size")
def _trim_border(trim: Any, form: str | None) -> list[Any]:
    return [Pad(-trim.border_size)]


@translates(transforms, "ToNumpy")
def _to_numpy(conversion: Any, form: str | None) -> list[Any]:
    return on_pil_image(form, Becomes("planes"))


@translates(transforms, "ToTensor", "dtype")
def _to_unscaled_tensor(conversion: Any, form: str | None) -> list[Any]:
    return on_pil_image(form, ToDtype(conversion.dtype), Becomes("tensor"))


@translates(transforms, "MaybeToTensor")
def _maybe_to_tensor(conversion: Any, form: str | None) -> list[Any]:
    if form == "planes":
        raise ValueError("it would take the array's last axis for the channels")
    return [] if is_tensor_form(form) else [ToTensor(), Becomes("tensor")]


@translates(transforms, "MaybePILToTensor")
def _maybe_pil_to_tensor(conversion: Any, form: str | None) -> list[Any]:
    return [] if is_tensor_form(form) else on_pil_image(form, Becomes("tensor"))


@translates(
    random_erasing,
    "RandomErasing",
    "probability min_area max_area min_aspect max_aspect mode min_count max_count num_splits device",
)
def _random_erasing(erasing: Any, form: str | None) -> list[Any]:
    """`num_splits` matters only for a whole batch, and `device` only for where the noise is made."""
    mode = "pixel" if erasing.per_pixel else "rand" if erasing.rand_color else "const"
    areas = (erasing.min_area, erasing.max_area)
    counts = (erasing.min_count, erasing.max_count)
    if erasing.min_count > erasing.max_count:
        raise ValueError("its min_count is above its max_count")
    return [TimmRandomErasing(erasing.probability, areas, tuple(erasing.log_aspect_ratio), mode, counts)]


def _between(hparams: dict[str, Any], min_val: float = 0, max_val: float = 1, clamp: bool = True) -> Scale:
    scale = Scale(max_val - min_val, start=min_val)
    return scale._replace(lowest=min_val, highest=max_val) if clamp else scale


# By the names of timm's functions from a magnitude to an amount. Each of these takes their other arguments.
_SCALES: dict[str, Callable[..., Scale]] = {
    "_rotate_level_to_arg": lambda hparams: Scale(30, is_signed=True),
    "_shear_level_to_arg": lambda hparams: Scale(0.3, is_signed=True),
    "_translate_abs_level_to_arg": lambda hparams: Scale(hparams["translate_const"], is_signed=True),
    "_translate_rel_level_to_arg": lambda hparams: Scale(hparams.get("translate_pct", 0.45), is_signed=True),
    "_enhance_level_to_arg": lambda hparams: Scale(1.8, start=0.1),
    "_enhance_increasing_level_to_arg": lambda hparams: Scale(0.9, start=1, is_signed=True, lowest=0.1),
    "_posterize_level_to_arg": lambda hparams: Scale(4, is_whole=True),
    "_posterize_increasing_level_to_arg": lambda hparams: Scale(-4, start=4, is_whole=True),
    "_posterize_original_level_to_arg": lambda hparams: Scale(4, start=4, is_whole=True),
    "_solarize_level_to_arg": lambda hparams: Scale(256, is_whole=True, highest=256),
    "_solarize_increasing_level_to_arg": lambda hparams: Scale(-256, start=256, is_whole=True, lowest=0),
    "_solarize_add_level_to_arg": lambda hparams: Scale(110, is_whole=True, highest=128),
    "_minmax_level_to_arg": _between,
}
_TRIAL_MAGNITUDES = 8


def _name_in_timm(function: Any) -> str | None:
    return function.__name__ if getattr(function, "__module__", None) == auto_augment.__name__ else None


def _scale(operation: Any, most_magnitude: float) -> Scale:
    """Return the scale of an `AugmentOp`. timm has changed some between versions, so it is tried against its own."""
    function = operation.level_fn
    if function is None:
        return Scale()
    bound = partial(function)  # which unwraps a function that is a partial already
    make_scale = _SCALES.get(_name_in_timm(bound.func) or "")
    if make_scale is None:
        raise ValueError(f"pixfeed does not know how {operation.name} uses its magnitude")
    scale = make_scale(operation.hparams, **bound.keywords)
    magnitudes = np.linspace(0, most_magnitude, _TRIAL_MAGNITUDES)
    with generators_kept():
        theirs = [function(magnitude, operation.hparams)[0] for magnitude in magnitudes.tolist()]
    ours = amount_for(scale, magnitudes, is_backwards=[[False], [True]])
    if not np.isclose(ours, theirs).any(axis=0).all():
        raise ValueError(f"this version of timm gives {operation.name} other strengths than pixfeed knows")
    return scale


def _operation(operation: Any) -> Operation:
    is_plain = type(operation) is auto_augment.AugmentOp
    effect = _name_in_timm(operation.aug_fn) if is_plain else None
    if effect not in EFFECTS or operation.kwargs.keys() != {"fillcolor", "resample"}:
        raise ValueError(f"pixfeed does not know its operation {getattr(operation, 'name', type(operation).__name__)}")
    most_magnitude = operation.magnitude_max or FULL_MAGNITUDE
    return Operation(
        EFFECTS.index(effect),
        operation.prob,
        operation.magnitude,
        max(operation.magnitude_std, 0),
        most_magnitude,
        _scale(operation, most_magnitude),
    )


def _policy_arguments(theirs: Sequence[Any]) -> tuple[tuple[Operation, ...], tuple[str, ...], tuple[int, ...]]:
    """Return the operations, and the interpolations and the fill that their warps share."""
    operations = tuple(map(_operation, theirs))
    warps = [one.kwargs for one in theirs if one.aug_fn.__name__ in WARPS]
    if not warps:
        return operations, (), ()
    if any(warp != warps[0] for warp in warps):
        raise ValueError("its warps differ in their fills or interpolations")
    fill = warps[0]["fillcolor"] or 0
    fill = fill if isinstance(fill, tuple) else (fill,)
    if not all(isinstance(value, int) and 0 <= value <= 255 for value in fill):
        raise ValueError("its fill is not a tuple of whole numbers from 0 to 255")
    interpolations = tuple(warp_filter("interpolation", one) for one in _choices(warps[0]["resample"]))
    return operations, interpolations, fill


@translates(auto_augment, "AugmentOp", "name prob magnitude hparams")
def _lone_operation(operation: Any, form: str | None) -> list[Any]:
    return on_pil_image(form, TimmRandAugment(*_policy_arguments([operation]), rounds=1))


@translates(auto_augment, "RandAugment", "ops num_layers choice_weights")
def _rand_augment(policy: Any, form: str | None) -> list[Any]:
    weights = None if policy.choice_weights is None else tuple(map(float, policy.choice_weights))
    if weights and policy.num_layers > np.count_nonzero(weights):
        raise ValueError("it has fewer operations than layers, and takes none twice")
    return on_pil_image(form, TimmRandAugment(*_policy_arguments(policy.ops), policy.num_layers, weights))


@translates(auto_augment, "AutoAugment", "policy")
def _auto_augment(policy: Any, form: str | None) -> list[Any]:
    operations = [operation for sub_policy in policy.policy for operation in sub_policy]
    return on_pil_image(form, TimmAutoAugment(*_policy_arguments(operations), tuple(map(len, policy.policy))))


@translates(auto_augment, "AugMixAugment", "ops alpha width depth blended")
def _augmix(policy: Any, form: str | None) -> list[Any]:
    """`blended` reaches the same weights by one blend for each chain."""
    alpha = positive("alpha", policy.alpha)
    width = whole("width", policy.width)
    return on_pil_image(form, TimmAugMix(*_policy_arguments(policy.ops), alpha, width, policy.depth))
