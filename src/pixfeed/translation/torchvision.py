"""torchvision's transforms, v1 and v2, as pixfeed's steps. It reads their attributes and imports nothing of theirs.

A translation uses every argument of the transform, or else refuses it.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

from pixfeed.plan.primitives import Conventions
from pixfeed.steps.barriers.mixing import CutMix, MixUp
from pixfeed.steps.base import Step
from pixfeed.steps.choice import RandomApply, RandomChoice
from pixfeed.steps.colour import ColorJitter, Grayscale, RandomGrayscale, RandomInvert, RandomPosterize, RandomSolarize
from pixfeed.steps.crop import CenterCrop, Pad, RandomCrop
from pixfeed.steps.detection import FilterObjects, RandomIoUCrop, RandomZoomOut, ScaleJitter
from pixfeed.steps.filters import GaussianBlur, GaussianNoise, RandomAdjustSharpness, RandomErasing
from pixfeed.steps.flip import RandomHorizontalFlip, RandomVerticalFlip
from pixfeed.steps.levels import RandomAutocontrast, RandomEqualize
from pixfeed.steps.listing import Listed, listed, no_equivalent
from pixfeed.steps.multicrop import FiveCrop, TenCrop
from pixfeed.steps.policies import AutoAugment, RandAugment, TrivialAugmentWide
from pixfeed.steps.resize import RandomResizedCrop, Resize
from pixfeed.steps.values import Normalize, ToDtype
from pixfeed.steps.warp import RandomAffine, RandomPerspective, RandomRotation
from pixfeed.support.dtypes import dtype_name
from pixfeed.translation.conversions import Rgb, ToPILImage, ToTensor
from pixfeed.translation.target_steps import MaskFill, TargetsToDtype

_RESIZES = (Resize, RandomResizedCrop, ScaleJitter)
_WARPS = (RandomRotation, RandomAffine, RandomPerspective)
_SAME_NAME: dict[str, type[Step]] = {
    kind.__name__: kind
    for kind in (
        *_RESIZES,
        *_WARPS,
        *(CenterCrop, RandomCrop, Pad, RandomZoomOut, RandomIoUCrop, FiveCrop, TenCrop),
        *(RandomHorizontalFlip, RandomVerticalFlip),
        *(ColorJitter, Grayscale, RandomGrayscale, RandomInvert, RandomPosterize, RandomSolarize),
        *(RandomAutocontrast, RandomEqualize, GaussianBlur, GaussianNoise, RandomAdjustSharpness, RandomErasing),
        *(AutoAugment, RandAugment, TrivialAugmentWide, MixUp, CutMix, Normalize),
    )
}
_ATTRIBUTES = {"sampler_options": "options"}  # where an argument is kept under another name

# The form that each conversion leaves; and the transforms that work only on tensors.
_CONVERSIONS = {"ToTensor": "tensor", "PILToTensor": "tensor", "ToImage": "tv_image", "ToPILImage": "pil"}
_FOR_TENSORS = ("ToPILImage", "Normalize", "ToDtype", "ConvertImageDtype", "RandomErasing", "GaussianNoise")
# Keys of the dicts that v2 takes for fills and types.
_IMAGE_KEYS = {"pil": "PIL.Image", "tensor": "torch.Tensor", "tv_image": "torchvision.Image"}
_TARGET_KINDS = {
    "torchvision.Mask": ("mask", "binary_mask", "instance_masks"),
    "torchvision.BoundingBoxes": ("boxes",),
    "torchvision.KeyPoints": ("pixel_points",),
}


def _is_v2(transform: Any) -> bool:
    return ".v2" in type(transform).__module__


def _entry(setting: dict[Any, Any], *keys: str) -> Any:
    """From a dict by type, the value for the first of these that it has, or else for "others"."""
    by_key = {
        kind if isinstance(kind, str) else f"{kind.__module__.partition('.')[0]}.{kind.__name__}": value
        for kind, value in setting.items()
    }
    return next((by_key[key] for key in (*keys, "others") if key in by_key), None)


def _refuse_unknown_arguments(transform: Any, known: Sequence[str]) -> None:
    """A later torchvision may add an argument. It is harmless only at its default."""
    for name, parameter in inspect.signature(type(transform).__init__).parameters.items():
        is_named = parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD) and name != "self"
        if is_named and name not in known and getattr(transform, name, parameter.empty) != parameter.default:
            raise ValueError(f"pixfeed does not know its argument {name}")


class Translator:
    """Translates transforms in their order, keeping track of the form that torchvision would have the image in."""

    def __init__(self, items: Sequence[Listed], form: str | None) -> None:
        self._is_form_known = form is not None
        self._form = form or self._form_taken_by(items)
        # The transforms that have no step of their name, each with its method and its arguments.
        self._others: dict[str, tuple[Callable[[Any, str], list[Step]], tuple[str, ...]]] = {
            "RandomApply": (self._random_apply, ("transforms", "p")),
            "RandomChoice": (self._random_choice, ("transforms", "p")),
            "ToDtype": (self._to_dtype, ("dtype", "scale")),
            "ConvertImageDtype": (self._convert_image_dtype, ("dtype",)),
            "ToTensor": (self._to_tensor, ()),
            "ToPILImage": (self._to_pil_image, ("mode",)),
            "RGB": (lambda *_: [Rgb()], ()),
            "SanitizeBoundingBoxes": (self._sanitize, ("min_size", "min_area", "labels_getter")),
            "ClampBoundingBoxes": (self._clamp, ("clamping_mode",)),
            **dict.fromkeys(("ToImage", "PILToTensor", "ToPureTensor", "Identity"), (lambda *_: [], ())),
        }

    @staticmethod
    def _form_taken_by(items: Sequence[Listed]) -> str | None:
        """For files and arrays: the form on which these transforms would have worked, if they show one."""
        for item, _ in items:
            name = None if isinstance(item, Step) else type(item).__name__
            if name in _FOR_TENSORS:
                return "tensor"
            if name in _CONVERSIONS:
                return "pil"
        return None

    def steps_for(self, items: Sequence[Listed]) -> tuple[Step, ...]:
        return tuple(step for item, place in items for step in self._translated(item, place))

    def _translated(self, transform: Any, place: str) -> list[Step]:
        if isinstance(transform, Step):
            return [transform]
        name = type(transform).__name__
        if name not in _SAME_NAME and name not in self._others:
            raise no_equivalent(place, transform)
        try:
            if name in _SAME_NAME:
                steps = self._same_step(transform, _SAME_NAME[name])
            else:
                translate, arguments = self._others[name]
                _refuse_unknown_arguments(transform, arguments)
                steps = translate(transform, place)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{place}, torchvision's {name}: {error}") from None
        self._convert(name)
        return steps

    def _convert(self, name: str) -> None:
        """Note the form that the transform of this name leaves the image in."""
        leaves_tensors = name in ("ToTensor", "PILToTensor") and self._form == "tv_image"
        if name in _CONVERSIONS and not leaves_tensors:
            self._form = _CONVERSIONS[name]
            self._is_form_known = True
        elif name == "ToPureTensor" and self._form == "tv_image":
            self._form = "tensor"

    def _for_image(self, setting: dict[Any, Any]) -> Any:
        """From a dict by type, the value that the image would get."""
        known = [_IMAGE_KEYS[self._form]] if self._form else []
        guesses = [] if self._is_form_known else ["torchvision.Image", "torch.Tensor", "PIL.Image"]
        return _entry(setting, *known, *guesses)

    def _same_step(self, transform: Any, kind: type[Step]) -> list[Step]:
        """For a transform whose step has its name and its arguments."""
        theirs = inspect.signature(type(transform).__init__).parameters
        names = [field.name for field in fields(kind) if field.name in theirs]  # type: ignore[arg-type]
        arguments = {name: getattr(transform, _ATTRIBUTES.get(name, name)) for name in names}
        fill = arguments.get("fill")
        if kind in (MixUp, CutMix) and transform._labels_getter.__name__ != "_find_labels_default_heuristic":
            raise ValueError("pixfeed mixes the field 'label', so it takes no labels_getter")
        _refuse_unknown_arguments(transform, [*names, *(["labels_getter"] if kind in (MixUp, CutMix) else [])])
        step = kind(**arguments | self._changed_arguments(transform, kind, arguments))
        mask_fill = _entry(fill, "torchvision.Mask") if isinstance(fill, dict) else fill
        step._set(conventions=self._conventions(transform, mask_fill))
        return [step, MaskFill(mask_fill)] if isinstance(fill, dict) and isinstance(mask_fill, int) else [step]

    def _changed_arguments(self, transform: Any, kind: type[Step], arguments: dict[str, Any]) -> dict[str, Any]:
        """Those that the transform keeps in another way than it takes them, or that depend on the image's form."""
        changed: dict[str, Any] = {}
        if "fill" in arguments:
            changed["fill"] = self._image_fill(arguments["fill"])
        if kind in _RESIZES and self._form:
            changed["antialias"] = self._form == "pil" or bool(arguments["antialias"])  # Pillow always does
        if kind in _WARPS:
            changed["antialias"] = False
        if kind is RandomRotation and arguments["expand"] and arguments["center"] is not None:
            raise ValueError("with expand, it cuts off part of the image unless center is None")
        if kind is RandomCrop and _is_v2(transform) and arguments["padding"]:
            left, right, top, bottom = arguments["padding"]
            changed["padding"] = left, top, right, bottom
        if kind is RandomErasing and arguments["value"] is None:
            changed["value"] = "random"
        if kind in (FiveCrop, TenCrop):
            changed["flatten"] = False  # as stacking their tuple does
        return changed

    def _image_fill(self, fill: Any) -> Any:
        fill = self._for_image(fill) if isinstance(fill, dict) else fill
        if self._form != "pil" or fill is None:
            return fill
        return [int(value) for value in fill] if isinstance(fill, Sequence) else int(fill)

    def _conventions(self, transform: Any, mask_fill: Any) -> Conventions:
        """How torchvision would sample and fill, where pixfeed's own steps do otherwise."""
        interpolation = getattr(transform, "interpolation", None)
        floors = getattr(interpolation, "value", interpolation) != "nearest-exact"  # as PyTorch's "nearest" does
        floors_masks = floors or type(transform).__name__ == "RandomResizedCrop"  # which does not pass the mode on
        return Conventions(
            mask_fill=mask_fill if isinstance(mask_fill, int | float) else 0,
            floors_images=floors and self._form in ("tensor", "tv_image"),
            floors_masks=floors_masks and _is_v2(transform),  # v1 has no masks, except as PIL images
            resamples_alone=True,
        )

    def _branch(self, transforms: Any, place: str) -> tuple[Step, ...]:
        form = self._form
        steps = self.steps_for(list(listed(transforms, place)))
        self._form = form
        return steps

    def _random_apply(self, transform: Any, place: str) -> list[Step]:
        return [RandomApply(self._branch(transform.transforms, place), transform.p)]

    def _random_choice(self, transform: Any, place: str) -> list[Step]:
        return [RandomChoice([self._branch(one, place) for one in transform.transforms], transform.p)]

    def _to_dtype(self, transform: Any, place: str) -> list[Step]:
        if not isinstance(transform.dtype, dict):
            return [ToDtype(transform.dtype, transform.scale)]
        steps: list[Step] = []
        if (dtype := self._for_image(transform.dtype)) is not None:
            steps.append(ToDtype(dtype, transform.scale))
        for_targets = {kind: _entry(transform.dtype, key) for key, kinds in _TARGET_KINDS.items() for kind in kinds}
        dtypes = tuple((kind, dtype_name(dtype)) for kind, dtype in for_targets.items() if dtype is not None)
        if dtypes:
            steps.append(TargetsToDtype(dtypes))
        return steps

    @staticmethod
    def _convert_image_dtype(transform: Any, place: str) -> list[Step]:
        """For all its name, v2's gives masks, boxes and keypoints the type too."""
        dtypes = tuple((kind, dtype_name(transform.dtype)) for kinds in _TARGET_KINDS.values() for kind in kinds)
        return [ToDtype(transform.dtype, scale=True), *([TargetsToDtype(dtypes)] if _is_v2(transform) else [])]

    def _to_tensor(self, transform: Any, place: str) -> list[Step]:
        passes_it_on = _is_v2(transform) and self._is_form_known and self._form != "pil"
        return [] if passes_it_on else [ToTensor()]

    @staticmethod
    def _to_pil_image(transform: Any, place: str) -> list[Step]:
        if transform.mode not in (None, "L", "LA", "RGB", "RGBA"):
            raise ValueError(f"pixfeed has no mode {transform.mode!r}")
        return [ToPILImage()]

    @staticmethod
    def _sanitize(transform: Any, place: str) -> list[Step]:
        """Whatever `labels_getter` picks has a value for each object, so it is dropped with them, or refused."""
        return [FilterObjects(transform.min_size, getattr(transform, "min_area", 0))]

    @staticmethod
    def _clamp(transform: Any, place: str) -> list[Step]:
        if getattr(transform, "clamping_mode", "auto") is None:
            raise ValueError("pixfeed always cuts boxes to the picture, so clamping_mode cannot be None")
        return []
