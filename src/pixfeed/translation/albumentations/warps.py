"""Albumentations' turns, warps and distortions."""

from typing import Any

import numpy as np

from pixfeed.steps.affine import Affine, Rotate, SafeRotate, ShiftScaleRotate
from pixfeed.steps.base import Step
from pixfeed.steps.distortions import GridDistortion, OpticalDistortion
from pixfeed.steps.opencv_warp import OpenCvWarp
from pixfeed.steps.perspective import Perspective
from pixfeed.steps.turns import D4, RandomRotate90, Transpose
from pixfeed.translation.albumentations.elastic import Elastic
from pixfeed.translation.albumentations.registering import arguments_of, refuse_reflected_objects, translates

_SAMPLING = "interpolation mask_interpolation border_mode fill fill_mask"


def _step(kind: type[OpenCvWarp], transform: Any, names: str, **others: Any) -> list[Step]:
    """The step that has the transform's sampling, its attributes of these names, and some other arguments."""
    arguments = arguments_of(transform, f"{_SAMPLING} {names}")
    step = kind(**arguments | others | {"p": 1})
    step._set(keeps_box_offsets=True)
    return [step]


def _affine_step(kind: type[OpenCvWarp], transform: Any, names: str, **others: Any) -> list[Step]:
    refuse_reflected_objects(transform)
    return _step(kind, transform, f"rotate_method {names}", **others)


def _remapping_step(kind: type[OpenCvWarp], transform: Any, names: str) -> list[Step]:
    """These hand OpenCV their fill as it is, and OpenCV takes a lone number to be for the first channel only."""
    return _step(kind, transform, names, fill=tuple(np.ravel(transform.fill).tolist()))


@translates("RandomRotate90")
def _random_rotate_90(transform: Any) -> list[Step]:
    return [RandomRotate90()]


@translates("Transpose")
def _transpose(transform: Any) -> list[Step]:
    return [Transpose(p=1)]


@translates("D4")
@translates("SquareSymmetry")
def _d4(transform: Any) -> list[Step]:
    return [D4()]


_AFFINE = "scale translate_percent translate_px rotate shear fit_output keep_ratio balanced_scale"


@translates("Affine", f"{_AFFINE} rotate_method {_SAMPLING}")
def _affine(transform: Any) -> list[Step]:
    return _affine_step(Affine, transform, _AFFINE)


_LIMITS = "shift_limit_x shift_limit_y rotate_limit"


@translates("ShiftScaleRotate", f"{_LIMITS} shift_limit scale_limit rotate_method {_SAMPLING}")
def _shift_scale_rotate(transform: Any) -> list[Step]:
    scale_limit = tuple(round(factor - 1, 12) for factor in transform.scale_limit)  # it keeps the factors themselves
    return _affine_step(ShiftScaleRotate, transform, _LIMITS, scale_limit=scale_limit)


@translates("Rotate", f"limit crop_border rotate_method {_SAMPLING}")
def _rotate(transform: Any) -> list[Step]:
    return _affine_step(Rotate, transform, "limit crop_border")


@translates("SafeRotate", f"limit rotate_method {_SAMPLING}")
def _safe_rotate(transform: Any) -> list[Step]:
    return _affine_step(SafeRotate, transform, "limit")


@translates("Perspective", f"scale keep_size fit_output {_SAMPLING}")
def _perspective(transform: Any) -> list[Step]:
    return _remapping_step(Perspective, transform, "scale keep_size fit_output")


_ELASTIC = "alpha sigma approximate same_dxdy noise_distribution"


@translates("ElasticTransform", f"{_ELASTIC} keypoint_remapping_method {_SAMPLING}")
def _elastic_transform(transform: Any) -> list[Step]:
    return _remapping_step(Elastic, transform, _ELASTIC)


_GRID = "num_steps distort_limit normalized keypoint_remapping_method"


@translates("GridDistortion", f"{_GRID} {_SAMPLING}")
def _grid_distortion(transform: Any) -> list[Step]:
    return _remapping_step(GridDistortion, transform, _GRID)


_OPTICAL = "distort_limit mode keypoint_remapping_method"


@translates("OpticalDistortion", f"{_OPTICAL} {_SAMPLING}")
def _optical_distortion(transform: Any) -> list[Step]:
    return _remapping_step(OpticalDistortion, transform, _OPTICAL)
