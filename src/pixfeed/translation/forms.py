"""Which form another library would have had an image in. Its transforms treat each form a little differently.

`fields/forms.py` lists the forms.
"""

from typing import Any, NamedTuple

from pixfeed.translation.registry import takes_keywords

TENSOR_FORMS = ("tensor", "tv_image")

# torchvision's transforms that show what form they expect.
_FOR_TENSORS = ("ToPILImage", "Normalize", "ToDtype", "ConvertImageDtype", "RandomErasing", "GaussianNoise")
_FOR_PIL_IMAGES = ("ToTensor", "PILToTensor", "ToImage", "MaybeToTensor", "MaybePILToTensor", "ToNumpy")


class Becomes(NamedTuple):
    """Among the steps of a translation, this says that the image has another form from there on."""

    form: str


class Guessed(str):
    """A form that the image does not really have, since it is a file or an array, but that its transforms expect."""


def guessed_form(transforms: list[Any]) -> Guessed | None:
    """Return the form that these transforms would have worked on, if one of them shows it."""
    for transform in transforms:
        if takes_keywords(type(transform)):
            return Guessed("array")
        name = type(transform).__name__
        if name in _FOR_TENSORS:
            return Guessed("tensor")
        if name in _FOR_PIL_IMAGES:
            return Guessed("pil")
    return None


def is_tensor_form(form: str | None) -> bool:
    """Tell whether the image is known to be a tensor. A guess from the transforms that follow does not count."""
    return form in TENSOR_FORMS and not isinstance(form, Guessed)


def is_unknown(form: str | None) -> bool:
    """Tell whether nothing shows the image's form, or it is only guessed."""
    return form is None or isinstance(form, Guessed)


def may_be_pil(form: str | None) -> bool:
    """Tell whether the image is a PIL image, or may be taken for one."""
    return form == "pil" or is_unknown(form)


def on_pil_image(form: str | None, *steps: Any) -> list[Any]:
    """Return the translation of a transform that is known only for PIL images."""
    if not may_be_pil(form):
        raise ValueError(f"it is translated for PIL images, and here the image's form is {form!r}")
    return [Becomes("pil"), *steps]
