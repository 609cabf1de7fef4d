"""Which form another library would have had an image in. Its transforms treat each form a little differently.

`fields/forms.py` lists the forms.
"""

from typing import Any, NamedTuple

from pixfeed.translation.registry import takes_keywords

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
