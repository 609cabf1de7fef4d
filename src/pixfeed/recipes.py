"""Standard pipelines, as plain lists of steps."""

from pixfeed.steps.base import Step
from pixfeed.steps.choice import RandomApply
from pixfeed.steps.colour import ColorJitter, RandomGrayscale, RandomSolarize
from pixfeed.steps.constants import CIFAR10_MEAN, CIFAR10_STD, IMAGENET_MEAN, IMAGENET_STD
from pixfeed.steps.crop import CenterCrop, RandomCrop
from pixfeed.steps.filters import GaussianBlur
from pixfeed.steps.flip import RandomHorizontalFlip
from pixfeed.steps.pose import PersonCrop, PoseTargets
from pixfeed.steps.resize import RandomResizedCrop, Resize
from pixfeed.steps.values import Normalize
from pixfeed.steps.views import Views
from pixfeed.support.arguments import whole


def cifar() -> list[Step]:
    """A 32-pixel crop from the image padded by 4, a flip, and CIFAR-10's statistics."""
    return [RandomCrop(32, padding=4), RandomHorizontalFlip(), Normalize(CIFAR10_MEAN, CIFAR10_STD)]


def imagenet_train(size: int = 224) -> list[Step]:
    """A random resized crop, a flip, and ImageNet's statistics."""
    return [RandomResizedCrop(size), RandomHorizontalFlip(), Normalize(IMAGENET_MEAN, IMAGENET_STD)]


def imagenet_eval(size: int = 224) -> list[Step]:
    """The short side to 256 (or in proportion), the centre crop, and ImageNet's statistics."""
    return [Resize(round(whole("size", size) * 256 / 224)), CenterCrop(size), Normalize(IMAGENET_MEAN, IMAGENET_STD)]


def gan(size: int = 64, antialias: bool = True) -> list[Step]:
    """The short side to `size`, the centre square, and float32 from -1 to 1.

    `antialias=False` resizes as OpenCV and MindSpore do.
    """
    return [Resize(size, antialias=antialias), CenterCrop(size), Normalize(0.5, 0.5)]


def _dino_view(size: int, scale: tuple[float, float], blur: float, solarize: float) -> list[Step]:
    return [
        RandomResizedCrop(size, scale, interpolation="bicubic"),
        RandomHorizontalFlip(),
        RandomApply([ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
        RandomGrayscale(0.2),
        RandomApply([GaussianBlur(9, (0.1, 2))], blur),
        *([RandomSolarize(128, solarize)] if solarize else []),
        Normalize(IMAGENET_MEAN, IMAGENET_STD),
    ]


def dino(size: int = 224, local_size: int = 96, local_views: int = 8) -> list[Step]:
    """DINO's views: two large crops and eight small ones, each with its own colour changes and blur."""
    local = [_dino_view(local_size, (0.05, 0.4), 0.5, 0)] * whole("local_views", local_views, 0, 256)
    return [Views(_dino_view(size, (0.4, 1), 1, 0), _dino_view(size, (0.4, 1), 0.1, 0.2), *local)]


def openpose(size: int = 368, rules: str = "paper", form: str = "paf", train: bool = True) -> list[Step]:
    """A crop around the primary person, a flip, pixels as `(value - 128) / 256`, and `PoseTargets`.

    Without `train`, the crop is centred and upright, at one scale, and never flipped.
    """
    geometry = [PersonCrop(size), RandomHorizontalFlip()] if train else [PersonCrop(size, (1, 1), 0, 0)]
    return [*geometry, Normalize(128 / 255, 256 / 255), PoseTargets(rules=rules, form=form)]
