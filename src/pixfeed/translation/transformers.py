"""Hugging Face's image processors, as steps that give their `pixel_values`.

A processor derives from one of two back ends, Pillow's or torchvision's, which resize, crop, rescale and normalise by
its options. Most add nothing but defaults. Those that change a method need a recipe here, or else run as they are.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, TypeAlias

from transformers.image_processing_utils import BaseImageProcessor

from pixfeed.plan.primitives import Conventions
from pixfeed.steps.base import Step
from pixfeed.steps.options import resize_filter
from pixfeed.steps.resize import Resize
from pixfeed.support.arguments import reals
from pixfeed.translation.forms import Becomes, may_be_pil
from pixfeed.translation.registry import register, register_family
from pixfeed.translation.torchvision_steps import Rgb
from pixfeed.translation.transformers_steps import (
    CropMiddle,
    NeedsUint8,
    PadToSquare,
    ResizeBySides,
    ResizeToFit,
    ReverseChannels,
    RgbOnWhite,
    Standardise,
)

Options: TypeAlias = SimpleNamespace  # a processor's arguments, with its `backend` and the name of its `interpolation`
Recipe: TypeAlias = Callable[[Options], list[Step]]

_USED_OPTIONS = {
    *("do_convert_rgb", "do_resize", "size", "default_to_square", "resample", "do_center_crop", "crop_size"),
    *("do_rescale", "rescale_factor", "do_normalize", "image_mean", "image_std"),
    *("return_tensors", "disable_grouping", "image_seq_length"),  # which change no pixel
}
_CONVNEXT_SQUASHES_FROM = 384  # pixels; from this size on it does not keep the proportions


@dataclass(frozen=True)
class PixelValues:
    """Calls a processor that has no translation, and picks one image's `pixel_values` from what it gives."""

    processor: Any
    reason: str

    def __call__(self, image: Any) -> Any:
        values = self.processor(image, return_tensors="pt")["pixel_values"]
        return values[0] if len(values) == 1 else values  # some give patches, with no axis for the batch

    def __repr__(self) -> str:
        return f"{type(self.processor).__name__}()"


def _resize(options: Options) -> list[Step]:
    if not options.do_resize:
        return []
    size = options.size
    if size.shortest_edge and size.longest_edge:
        return [ResizeBySides(size.shortest_edge, size.longest_edge, options.interpolation)]
    if size.shortest_edge:
        return [Resize(size.shortest_edge, options.interpolation)]
    if size.max_height and size.max_width:
        return [ResizeToFit(size.max_height, size.max_width, options.interpolation)]
    return [Resize((size.height, size.width), options.interpolation)]


def _middle(options: Options, height: int, width: int) -> Step:
    return CropMiddle(height, width, pads_start_more=options.backend == "pil")


def _crop(options: Options) -> list[Step]:
    return [_middle(options, options.crop_size.height, options.crop_size.width)] if options.do_center_crop else []


def _rescale(options: Options) -> list[Step]:
    return [Standardise(options.rescale_factor)] if options.do_rescale else []


def _normalise(options: Options) -> list[Step]:
    if not options.do_normalize:
        return []
    mean = reals("image_mean", options.image_mean)
    std = reals("image_std", options.image_std)
    spreads_grey = max(len(mean), len(std)) == 3  # as broadcasting does
    return [*([Rgb()] if spreads_grey else []), Standardise(mean=mean, std=std)]


def _after_resize(options: Options) -> list[Step]:
    return [*_crop(options), *_rescale(options), *_normalise(options)]


def _usual(options: Options) -> list[Step]:
    return [*_resize(options), *_after_resize(options)]


def _convnext(options: Options) -> list[Step]:
    side = options.size.shortest_edge
    if not options.do_resize:
        return _after_resize(options)
    if side >= _CONVNEXT_SQUASHES_FROM:
        return [Resize((side, side), options.interpolation), *_after_resize(options)]
    resize = Resize(int(side / options.crop_pct), options.interpolation)
    return [resize, _middle(options, side, side), *_after_resize(options)]


def _poolformer(options: Options) -> list[Step]:
    if not options.do_resize or options.crop_pct is None:
        return _usual(options)
    size = options.size
    sides = [size.shortest_edge] if size.shortest_edge else dict.fromkeys([size.height, size.width])  # a square has one
    return [Resize([int(side / options.crop_pct) for side in sides], options.interpolation), *_after_resize(options)]


def _levit(options: Options) -> list[Step]:
    if not (options.do_resize and options.size.shortest_edge):
        return _usual(options)
    return [Resize(int(256 / 224 * options.size.shortest_edge), options.interpolation), *_after_resize(options)]


def _efficientnet(options: Options) -> list[Step]:
    offset = [Standardise(mean=(1,))] if options.do_rescale and options.rescale_offset else []
    top = [Standardise(std=reals("image_std", options.image_std))] if options.include_top else []
    return [*_resize(options), *_crop(options), *_rescale(options), *offset, *_normalise(options), *top]


def _dinov3(options: Options) -> list[Step]:
    return [*_rescale(options), *_resize(options), *_crop(options), *_normalise(options)]


def _segformer(options: Options) -> list[Step]:
    return [*_resize(options), *_rescale(options), *_normalise(options)]


def _mobilevit(options: Options) -> list[Step]:
    reverse = [ReverseChannels()] if options.do_flip_channel_order else []
    return [*_resize(options), *_crop(options), *_rescale(options), *reverse]


def _llava(options: Options) -> list[Step]:
    pad = [PadToSquare(tuple(int(mean * 255) for mean in options.image_mean))] if options.do_pad else []
    return [*pad, *_usual(options)]


# By the start of the name of the class that changes the back end's methods: its recipe, and the options that it adds.
_RECIPES: dict[str, tuple[Recipe, tuple[str, ...]]] = {
    "Beit": (_usual, ()),
    "ConvNext": (_convnext, ("crop_pct",)),
    "DINOv3ViT": (_dinov3, ()),
    "EfficientNet": (_efficientnet, ("rescale_offset", "include_top")),
    "Levit": (_levit, ()),
    "Llava": (_llava, ("do_pad",)),
    "MobileNetV2": (_usual, ()),
    "MobileViT": (_mobilevit, ("do_flip_channel_order",)),
    "PoolFormer": (_poolformer, ("crop_pct",)),
    "Segformer": (_segformer, ()),
}


def _replaces_a_method(owner: Any, original: type) -> bool:
    """Tell whether a class or an instance has its own version of a method that bears on the pixels."""
    names = vars(owner).keys() - {"__init__", "__repr__", "to_dict"}
    return any(inspect.isroutine(getattr(original, name, None)) for name in names)


def _family(processor: Any) -> str | None:
    """Return the start of the name of the library's class that changes its back end's methods, if any does."""
    classes = type(processor).__mro__
    first = next(number for number, kind in enumerate(classes) if kind.__module__.startswith("transformers."))
    if any(_replaces_a_method(owner, classes[first]) for owner in (processor, *classes[:first])):
        raise ValueError(f"it overrides a method of {classes[first].__name__}")
    base = next((kind for kind in classes if kind.__name__ in ("PilBackend", "TorchvisionBackend")), BaseImageProcessor)
    changers = (kind for kind in classes[first : classes.index(base)] if _replaces_a_method(kind, base))
    return next((kind.__name__.partition("ImageProcessor")[0] for kind in changers), None)


def _options_of(processor: Any, also_used: tuple[str, ...]) -> Options:
    given = {name: getattr(processor, name, None) for name in processor.valid_kwargs.__annotations__}
    for name, value in given.items():
        if value and name not in _USED_OPTIONS and name not in also_used:
            raise ValueError(f"its option {name} has no translation")
    options = SimpleNamespace(**processor._standardize_kwargs(**given), backend=processor.backend)
    resample = "bilinear" if options.resample is None else options.resample
    options.interpolation = resize_filter("resample", resample)
    return options


def _steps_for(processor: Any, form: str | None) -> list[Any]:
    family = _family(processor)
    if family == "TimmWrapper":
        return [processor.val_transforms]
    if not hasattr(processor, "backend") or (family and family not in _RECIPES):
        raise ValueError("it has no translation")
    recipe, also_used = _RECIPES[family] if family else (_usual, ())
    options = _options_of(processor, also_used)
    resizes_by_pillow = options.backend == "pil" and bool(options.do_resize)
    if resizes_by_pillow and not may_be_pil(form):
        raise ValueError("it scales a tensor by the values that it finds in it")

    steps = recipe(options)
    conventions = Conventions(
        floors_images=getattr(options.resample, "value", None) == "nearest" and not resizes_by_pillow,
        resamples_alone=True,
        resize_rounding="pillow" if resizes_by_pillow else "torch",
    )
    for step in steps:
        step._set(conventions=conventions)
    check = [NeedsUint8()] if resizes_by_pillow else []
    to_rgb = [RgbOnWhite()] if options.do_convert_rgb else []
    return [*check, *to_rgb, *steps, Becomes("tensor")]


def _translate(processor: Any, form: str | None) -> list[Any]:
    try:
        return _steps_for(processor, form)
    except (TypeError, ValueError) as reason:  # run as it is, it would give a dict
        return [PixelValues(processor, str(reason))]


def _give_reason(call: PixelValues) -> None:
    raise ValueError(call.reason)


register_family(BaseImageProcessor, _translate)
register(PixelValues, _give_reason)
