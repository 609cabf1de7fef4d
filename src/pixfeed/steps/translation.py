"""torchvision's transforms, v1 and v2, as pixfeed's steps. It reads their attributes and imports nothing of theirs."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from pixfeed.plan.primitives import Channels, Images, Primitive
from pixfeed.steps import (
    barriers,
    choice,
    colour,
    crop,
    detection,
    filters,
    flip,
    levels,
    multicrop,
    policies,
    resize,
    values,
    warp,
)
from pixfeed.steps.base import Step
from pixfeed.steps.listing import MaskFill, flattened, no_equivalent

if TYPE_CHECKING:
    from pixfeed.randomness import Rng

_MODULES = (barriers, colour, crop, detection, filters, flip, levels, multicrop, policies, resize, values, warp)
_SAME_NAME = {
    name: kind
    for module in _MODULES
    for name, kind in vars(module).items()
    if isinstance(kind, type) and issubclass(kind, Step)
}
# Images are arrays throughout, and boxes are always clipped and sanitised.
_NEEDLESS = ("ToImage", "PILToTensor", "ToPureTensor", "Identity", "ClampBoundingBoxes", "SanitizeBoundingBoxes")
_ATTRIBUTES = {"sampler_options": "options"}


@dataclass(frozen=True)
class Rgb(Step):
    """Repeat a grey image's channel three times."""

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return [Channels(3)] if images.channels == 1 else []


def _for(setting: dict[Any, Any], *kinds: str) -> Any:
    """From a dict by type, as v2 takes for fills and dtypes, the value for the first of these that it has."""
    by_name = {getattr(kind, "__name__", kind): value for kind, value in setting.items()}
    return next((by_name[kind] for kind in (*kinds, "others") if kind in by_name), None)


def _same_step(transform: Any, kind: type[Step]) -> list[Step]:
    names = {field.name: _ATTRIBUTES.get(field.name, field.name) for field in fields(kind)}  # type: ignore[arg-type]
    arguments = {name: getattr(transform, theirs) for name, theirs in names.items() if hasattr(transform, theirs)}
    extra: list[Step] = []
    if isinstance(fill := arguments.get("fill"), dict):
        arguments["fill"], mask_fill = _for(fill, "Image", "Tensor"), _for(fill, "Mask")
        extra += [MaskFill(mask_fill)] * isinstance(mask_fill, int)
    if isinstance(dtype := arguments.get("dtype"), dict):
        arguments["dtype"] = _for(dtype, "Image", "Tensor")
        if arguments["dtype"] is None:
            return []
    if arguments.get("value", 0) is None:
        arguments["value"] = "random"
    if kind in (multicrop.FiveCrop, multicrop.TenCrop):
        arguments["flatten"] = False  # as stacking their tuple does
    return [kind(**arguments), *extra]


def translated(transform: Any, place: str) -> Any:
    """Steps, or further transforms to translate."""
    name = type(transform).__name__
    match name:
        case "Compose":
            return transform.transforms
        case "RandomApply":
            return choice.RandomApply(flattened(transform.transforms, place), transform.p)
        case "RandomChoice":
            return choice.RandomChoice([flattened(one, place) for one in transform.transforms], transform.p)
        case "ToTensor":
            return values.ToDtype("float32", scale=True)
        case "ConvertImageDtype":
            return values.ToDtype(transform.dtype, scale=True)
        case "ToPILImage":
            return values.ToDtype("uint8", scale=True)
        case "RGB":
            return Rgb()
    if name in _NEEDLESS:
        return []
    if name not in _SAME_NAME:
        raise no_equivalent(place, transform)
    try:
        return _same_step(transform, _SAME_NAME[name])
    except (TypeError, ValueError) as error:
        raise type(error)(f"{place}, torchvision's {name}: {error}") from None
