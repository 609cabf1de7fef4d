"""pixfeed turns image data sets into augmented training batches."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pixfeed import recipes
from pixfeed.errors import SampleError
from pixfeed.sources.arrays import Arrays
from pixfeed.sources.base import Source
from pixfeed.sources.cifar import Cifar
from pixfeed.sources.files import Files
from pixfeed.sources.folder import ImageFolder
from pixfeed.sources.opening import open
from pixfeed.steps.base import Step
from pixfeed.steps.crop import CenterCrop, Pad, RandomCrop
from pixfeed.steps.flip import RandomHorizontalFlip, RandomVerticalFlip
from pixfeed.steps.resize import RandomResizedCrop, Resize
from pixfeed.steps.values import Normalize, ToDtype

if TYPE_CHECKING:
    from pixfeed.loader.loader import Loader
    from pixfeed.pipeline import Pipeline, decode

__version__ = "0.1.0"

__all__ = [
    "Arrays",
    "CenterCrop",
    "Cifar",
    "Files",
    "ImageFolder",
    "Loader",
    "Normalize",
    "Pad",
    "Pipeline",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Resize",
    "SampleError",
    "Source",
    "Step",
    "ToDtype",
    "decode",
    "open",
    "recipes",
]

# These need Numba, which takes half a second to import.
_ON_FIRST_USE = {"Loader": "loader.loader", "Pipeline": "pipeline", "decode": "pipeline"}


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'pixfeed' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"pixfeed.{_ON_FIRST_USE[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
