"""pixfeed turns image data sets into augmented training batches."""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import pixfeed.system  # noqa: F401  # first, since it refuses Windows in plain words
from pixfeed import recipes
from pixfeed.errors import SampleError, extra
from pixfeed.fields.skeleton import Skeleton
from pixfeed.sources.annotated.coco import Coco
from pixfeed.sources.annotated.voc import Voc
from pixfeed.sources.annotated.yolo import Yolo
from pixfeed.sources.archives.lmdb import Lmdb
from pixfeed.sources.archives.pack import Pack
from pixfeed.sources.archives.parquet import Parquet
from pixfeed.sources.archives.tar import Tar
from pixfeed.sources.archives.zip import Zip
from pixfeed.sources.base import Concat, Source, Subset
from pixfeed.sources.folders.clips import Clips
from pixfeed.sources.folders.files import Files
from pixfeed.sources.folders.folder import ImageFolder
from pixfeed.sources.folders.paired import Paired
from pixfeed.sources.in_memory.arrays import Arrays
from pixfeed.sources.in_memory.cifar import Cifar
from pixfeed.sources.in_memory.mnist import Mnist
from pixfeed.sources.masks.mask_folder import MaskFolder
from pixfeed.sources.opening import open
from pixfeed.sources.pose.coco_pose import CocoPose
from pixfeed.sources.pose.cpm import CpmLmdb
from pixfeed.sources.pose.each_person import People
from pixfeed.sources.streams.stream import Stream
from pixfeed.sources.tables.table import Table
from pixfeed.sources.tiles import Tiles
from pixfeed.steps.albumentations.affine import Affine, Rotate, SafeRotate, ShiftScaleRotate
from pixfeed.steps.albumentations.colour import (
    ChannelShuffle,
    HueSaturationValue,
    RandomBrightnessContrast,
    RandomGamma,
    RGBShift,
)
from pixfeed.steps.albumentations.distortions import GridDistortion, OpticalDistortion
from pixfeed.steps.albumentations.dropout import CoarseDropout
from pixfeed.steps.albumentations.filters import Blur, ImageCompression, MedianBlur, MotionBlur, Sharpen
from pixfeed.steps.albumentations.pad import PadIfNeeded
from pixfeed.steps.albumentations.perspective import Perspective
from pixfeed.steps.albumentations.resize import LongestMaxSize, RandomScale, SmallestMaxSize
from pixfeed.steps.albumentations.turns import D4, RandomRotate90, Transpose
from pixfeed.steps.augmix import AugMix
from pixfeed.steps.barriers.linear import LinearTransformation
from pixfeed.steps.barriers.map import Map
from pixfeed.steps.barriers.mixing import CutMix, MixUp
from pixfeed.steps.barriers.mosaic import Mosaic
from pixfeed.steps.barriers.overlay import CopyPaste, MixUpObjects
from pixfeed.steps.base import Step
from pixfeed.steps.buckets import AspectBuckets
from pixfeed.steps.choice import RandomApply, RandomChoice, RandomOrder
from pixfeed.steps.colour import (
    ColorJitter,
    Grayscale,
    RandomChannelPermutation,
    RandomGrayscale,
    RandomInvert,
    RandomPhotometricDistort,
    RandomPosterize,
    RandomSolarize,
)
from pixfeed.steps.constants import CIFAR10_MEAN, CIFAR10_STD, CIFAR100_MEAN, CIFAR100_STD, IMAGENET_MEAN, IMAGENET_STD
from pixfeed.steps.crop import CenterCrop, FixedSizeCrop, Pad, RandomCrop
from pixfeed.steps.detection import FilterObjects, MaskStride, RandomIoUCrop, RandomZoomOut
from pixfeed.steps.filters import JPEG, GaussianBlur, GaussianNoise, RandomAdjustSharpness, RandomErasing
from pixfeed.steps.flip import RandomHorizontalFlip, RandomVerticalFlip
from pixfeed.steps.levels import Clahe, RandomAutocontrast, RandomEqualize
from pixfeed.steps.mask_crops import ClassBalancedCrop, CropNonEmptyMaskIfExists
from pixfeed.steps.multicrop import FiveCrop, NRandomCrop, TenCrop
from pixfeed.steps.policies import AutoAugment, RandAugment, TrivialAugmentWide
from pixfeed.steps.pose import PersonCrop, PoseTargets
from pixfeed.steps.resize import RandomResize, RandomResizedCrop, RandomShortestSize, Resize, ScaleJitter
from pixfeed.steps.topdown import JointHeatmaps, TopDownCrop
from pixfeed.steps.values import Normalize, ToDtype
from pixfeed.steps.views import Views
from pixfeed.steps.warp import ElasticTransform, RandomAffine, RandomPerspective, RandomRotation
from pixfeed.steps.yolo import DropSlivers, Letterbox, LetterboxToStride, YoloHsv, YoloWarp
from pixfeed.tools.grid import make_grid
from pixfeed.tools.meter import AverageMeter
from pixfeed.tools.predictions import heatmap_peaks, to_source
from pixfeed.translation.registry import register

if TYPE_CHECKING:
    from pixfeed.for_torch.data_loader import DataLoader
    from pixfeed.for_torch.torch_dataset import TorchDataset
    from pixfeed.loader.loader import Loader
    from pixfeed.pipeline.decode import decode
    from pixfeed.pipeline.pipeline import Pipeline
    from pixfeed.tools.cropping import random_crop
    from pixfeed.tools.packing.writer import pack
    from pixfeed.tools.showing import show
    from pixfeed.tools.statistics import Stats, stats

__version__ = "0.2.0"

__all__ = [
    "CIFAR10_MEAN",
    "CIFAR10_STD",
    "CIFAR100_MEAN",
    "CIFAR100_STD",
    "D4",
    "IMAGENET_MEAN",
    "IMAGENET_STD",
    "JPEG",
    "Affine",
    "Arrays",
    "AspectBuckets",
    "AugMix",
    "AutoAugment",
    "AverageMeter",
    "Blur",
    "CenterCrop",
    "ChannelShuffle",
    "Cifar",
    "Clahe",
    "ClassBalancedCrop",
    "Clips",
    "CoarseDropout",
    "Coco",
    "CocoPose",
    "ColorJitter",
    "Concat",
    "CopyPaste",
    "CpmLmdb",
    "CropNonEmptyMaskIfExists",
    "CutMix",
    "DataLoader",
    "DropSlivers",
    "ElasticTransform",
    "Files",
    "FilterObjects",
    "FiveCrop",
    "FixedSizeCrop",
    "GaussianBlur",
    "GaussianNoise",
    "Grayscale",
    "GridDistortion",
    "HueSaturationValue",
    "ImageCompression",
    "ImageFolder",
    "JointHeatmaps",
    "Letterbox",
    "LetterboxToStride",
    "LinearTransformation",
    "Lmdb",
    "Loader",
    "LongestMaxSize",
    "Map",
    "MaskFolder",
    "MaskStride",
    "MedianBlur",
    "MixUp",
    "MixUpObjects",
    "Mnist",
    "Mosaic",
    "MotionBlur",
    "NRandomCrop",
    "Normalize",
    "OpticalDistortion",
    "Pack",
    "Pad",
    "PadIfNeeded",
    "Paired",
    "Parquet",
    "People",
    "PersonCrop",
    "Perspective",
    "Pipeline",
    "PoseTargets",
    "RGBShift",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomBrightnessContrast",
    "RandomChannelPermutation",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGamma",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomIoUCrop",
    "RandomOrder",
    "RandomPerspective",
    "RandomPhotometricDistort",
    "RandomPosterize",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotate90",
    "RandomRotation",
    "RandomScale",
    "RandomShortestSize",
    "RandomSolarize",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "Resize",
    "Rotate",
    "SafeRotate",
    "SampleError",
    "ScaleJitter",
    "Sharpen",
    "ShiftScaleRotate",
    "Skeleton",
    "SmallestMaxSize",
    "Source",
    "Stats",
    "Step",
    "Stream",
    "Subset",
    "Table",
    "Tar",
    "TenCrop",
    "Tiles",
    "ToDtype",
    "TopDownCrop",
    "TorchDataset",
    "Transpose",
    "TrivialAugmentWide",
    "Views",
    "Voc",
    "Yolo",
    "YoloHsv",
    "YoloWarp",
    "Zip",
    "decode",
    "heatmap_peaks",
    "make_grid",
    "open",
    "pack",
    "random_crop",
    "recipes",
    "register",
    "show",
    "stats",
    "to_source",
]

_NEED_TORCH = ("DataLoader", "TorchDataset")
if "torch" not in sys.modules and find_spec("torch") is None:  # so that `import *` and `help` work without it
    __all__[:] = [name for name in __all__ if name not in _NEED_TORCH]

# These need Numba, which takes half a second to import.
_ON_FIRST_USE = {
    "DataLoader": "for_torch.data_loader",
    "TorchDataset": "for_torch.torch_dataset",
    "Loader": "loader.loader",
    "Pipeline": "pipeline.pipeline",
    "decode": "pipeline.decode",
    "random_crop": "tools.cropping",
    "pack": "tools.packing.writer",
    "show": "tools.showing",
    "Stats": "tools.statistics",
    "stats": "tools.statistics",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'pixfeed' has no attribute {name!r}")
    if name in _NEED_TORCH:
        extra("torch", "torch", f"pixfeed.{name}")
    globals()[name] = getattr(import_module(f"pixfeed.{_ON_FIRST_USE[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
