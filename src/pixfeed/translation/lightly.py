"""lightly's transforms as pixfeed's steps. Most of them only hold torchvision's, in one list for each view."""

from typing import Any

from lightly import transforms
from lightly.transforms import ijepa_transform, multi_view_transform
from torchvision import transforms as v1
from torchvision.transforms import v2

from pixfeed.steps.choice import RandomApply
from pixfeed.steps.colour import RandomSolarize
from pixfeed.steps.views import Views
from pixfeed.translation.forms import is_tensor_form, on_pil_image
from pixfeed.translation.known_arguments import translates
from pixfeed.translation.pillow_steps import PillowBlur
from pixfeed.translation.registry import register

# The classes that build a `transform` from their arguments, and then only call it.
_HOLDERS = (
    "BYOLView1Transform",
    "BYOLView2Transform",
    "DINOViewTransform",
    "IBOTViewTransform",
    "IJEPATransform",
    "MSNViewTransform",
    "RandomRotateDegrees",
    "SimCLRViewTransform",
    "SimSiamViewTransform",
    "SmoGViewTransform",
    "SwaVViewTransform",
    "ToTensor",
    "VICRegLViewTransform",
    "VICRegViewTransform",
)
_ONE_VIEW = ("CAPITransform", "MAETransform")  # these do the same, and put the result in a list


def _register_holders() -> None:
    for name, theirs in (vars(transforms) | vars(ijepa_transform)).items():
        if name in _HOLDERS:
            register(theirs, lambda holder: holder.transform)
        elif name in _ONE_VIEW:
            register(theirs, lambda holder: Views(holder.transform))


_register_holders()


@translates(multi_view_transform, "MultiViewTransform", "transforms")
@translates(transforms, "MultiViewTransformV2", "transforms")
def _views(views: Any, form: str | None) -> list[Any]:
    return [Views(*views.transforms)]


@translates(transforms, "GaussianBlur", "prob sigmas kernel_size scale")
def _gaussian_blur(blur: Any, form: str | None) -> list[Any]:
    """The versions that take `kernel_size` and `scale` beside `sigmas` ignore them."""
    steps = [PillowBlur(tuple(blur.sigmas), blur.prob)] if blur.prob else []
    if is_tensor_form(form):
        return [v2.ToPILImage(), *steps, v1.ToTensor()]
    return on_pil_image(form, *steps)


@translates(transforms, "RandomSolarization", "prob threshold")
def _solarization(solarization: Any, form: str | None) -> list[Any]:
    return on_pil_image(form, RandomSolarize(solarization.threshold, solarization.prob))


@translates(transforms, "RandomRotate", "prob angle")
def _rotation(rotate: Any, form: str | None) -> list[Any]:
    return [RandomApply([v2.RandomRotation((rotate.angle, rotate.angle))], rotate.prob)] if rotate.prob else []
