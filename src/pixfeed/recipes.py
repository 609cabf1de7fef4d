"""Standard pipelines, as plain lists of steps."""

from pixfeed.constants import CIFAR10_MEAN, CIFAR10_STD, IMAGENET_MEAN, IMAGENET_STD
from pixfeed.steps.base import Step
from pixfeed.steps.crop import RandomCrop
from pixfeed.steps.flip import RandomHorizontalFlip
from pixfeed.steps.resize import RandomResizedCrop
from pixfeed.steps.values import Normalize


def cifar() -> list[Step]:
    """A 32-pixel crop from the image padded by 4, a flip, and CIFAR-10's statistics."""
    return [RandomCrop(32, padding=4), RandomHorizontalFlip(), Normalize(CIFAR10_MEAN, CIFAR10_STD)]


def imagenet_train(size: int = 224) -> list[Step]:
    """A random resized crop, a flip, and ImageNet's statistics."""
    return [RandomResizedCrop(size), RandomHorizontalFlip(), Normalize(IMAGENET_MEAN, IMAGENET_STD)]
