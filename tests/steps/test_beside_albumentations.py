"""Every public step that has Albumentations' meaning, against that library, with amounts drawn from their whole range.

The sweep finds the steps by itself. `tests/translation` compares their distributions, borders and targets.
"""

import numpy as np
import pytest
from helpers import assert_same_distribution, photo_like
from steps.test_every_step import NAMES
from torchvision.transforms import v2

import pixfeed as pf

A = pytest.importorskip("albumentations")
pytestmark = pytest.mark.filterwarnings("ignore:ShiftScaleRotate is a special case")

HEIGHT = 150
WIDTH = 211
TRIALS = 6

# For each step, the ranges from which its arguments are drawn. It is then given each as a range of one value.
COLOURS_AND_FILTERS = {
    "Blur": {"blur_limit": range(3, 16, 2)},
    "HueSaturationValue": {"hue_shift_limit": (-90, 90), "sat_shift_limit": (-99, 99), "val_shift_limit": (-99, 99)},
    "ImageCompression": {"quality_range": range(1, 101)},
    "MedianBlur": {"blur_limit": range(3, 10, 2)},
    "MotionBlur": {"blur_limit": range(3, 16, 2), "angle_range": (0, 360), "direction_range": (-1, 1)},
    "RGBShift": {"r_shift_limit": (-99, 99), "g_shift_limit": (-1, 1), "b_shift_limit": (-20, 20)},
    "RandomBrightnessContrast": {"brightness_limit": (-0.6, 0.6), "contrast_limit": (-0.6, 0.9)},
    "RandomGamma": {"gamma_limit": (30, 300)},
    "Sharpen": {"alpha": (0, 1), "lightness": (0, 2)},
}
GEOMETRY = {
    "Affine": {"scale": (0.5, 2), "translate_percent": (-0.2, 0.2), "rotate": (-180, 180), "shear": (-30, 30)},
    "GridDistortion": {"distort_limit": (-0.5, 0.5)},
    "LongestMaxSize": {"max_size": range(60, 400)},
    "OpticalDistortion": {"distort_limit": (-0.5, 0.5)},
    "PadIfNeeded": {},
    "RandomScale": {"scale_limit": (-0.7, 1)},
    "Rotate": {"limit": (-180, 180)},
    "SafeRotate": {"limit": (-180, 180)},
    "ShiftScaleRotate": {"shift_limit": (-0.2, 0.2), "scale_limit": (-0.5, 0.5), "rotate_limit": (-180, 180)},
    "SmallestMaxSize": {"max_size": range(60, 300)},
    "Transpose": {},
}
OTHER_ARGUMENTS = {
    "GridDistortion": {"normalized": False},
    "MotionBlur": {"allow_shifted": False},
    "PadIfNeeded": {"min_height": 201, "min_width": 230},
}
# These draw in ways that no argument narrows. Their outcomes are compared below, or in their own files.
COMPARED_BY_OUTCOMES = (
    "ChannelShuffle",
    "CoarseDropout",
    "CropNonEmptyMaskIfExists",
    "D4",
    "Perspective",
    "RandomRotate90",
)
NAMESAKES = ("Mosaic",)  # which mean something else


def both_results(name, ranges, image, rng):
    """What pixfeed and Albumentations make of an image with the same amounts, as floats."""
    arguments = OTHER_ARGUMENTS.get(name, {}) | {"p": 1}
    for argument, bounds in ranges.items():
        amount = int(rng.choice(bounds)) if isinstance(bounds, range) else rng.uniform(*bounds)
        arguments[argument] = (amount, amount)
    ours = pf.Pipeline(getattr(pf, name)(**arguments))(image)
    theirs = getattr(A, name)(**arguments)(image=image)["image"]
    assert ours.shape == theirs.shape
    return ours.astype(float), theirs.astype(float)


def test_every_step_is_compared():
    shared = {name for name in NAMES if hasattr(A, name) and not hasattr(v2, name)}
    assert shared == {*COLOURS_AND_FILTERS, *GEOMETRY, *COMPARED_BY_OUTCOMES, *NAMESAKES}


@pytest.mark.parametrize("name", COLOURS_AND_FILTERS)
def test_colours_and_filters_are_within_two_levels(name, rng):
    image = photo_like(rng, HEIGHT, WIDTH)
    image[:50] = rng.integers(0, 256, image[:50].shape)
    for _ in range(TRIALS):
        ours, theirs = both_results(name, COLOURS_AND_FILTERS[name], image, rng)
        assert abs(ours - theirs).max() <= 2


@pytest.mark.parametrize("name", GEOMETRY)
def test_geometry_is_within_a_quarter_of_a_pixel(name, rng):
    """Each pixel holds its own column and row, and a 1 that the fill lacks."""
    rows, columns = np.indices((HEIGHT, WIDTH), np.float32)
    image = np.dstack([columns, rows, np.ones_like(rows)])
    for _ in range(TRIALS):
        ours, theirs = both_results(name, GEOMETRY[name], image, rng)
        shows_no_fill = np.minimum(ours[..., 2], theirs[..., 2]) > 0.9999
        assert abs(ours - theirs)[shows_no_fill].max() < 0.25
        assert abs(ours - theirs)[..., 2].max() < 0.25  # so the edges are in their places too


def test_channel_shuffle_gives_each_of_their_orders_as_often():
    pixel = np.uint8([[[1, 2, 3]]])
    pipeline = pf.Pipeline(pf.ChannelShuffle(p=0.7), seed=0)
    transform = A.Compose([A.ChannelShuffle(p=0.7)], seed=0)
    ours = [pipeline(pixel).ravel() @ (100, 10, 1) for _ in range(600)]
    theirs = [transform(image=pixel)["image"].ravel() @ (100, 10, 1) for _ in range(600)]
    assert set(ours) == set(theirs)
    assert_same_distribution(ours, theirs)


@pytest.mark.parametrize(
    ("name", "arguments"), [("SafeRotate", {"p": 0.8}), ("SmallestMaxSize", {"max_size": [9, 20, 31], "p": 0.8})]
)
def test_the_draws_have_their_distribution(name, arguments):
    image = np.arange(24 * 30, dtype=np.float32).reshape(24, 30, 1) / 720
    pipeline = pf.Pipeline(getattr(pf, name)(**arguments), seed=0)
    transform = A.Compose([getattr(A, name)(**arguments)], seed=0)
    ours = np.array([pipeline(image)[8, 8, 0] for _ in range(600)])
    theirs = np.array([transform(image=image)["image"][8, 8, 0] for _ in range(600)])
    assert_same_distribution(ours.round(3), theirs.round(3))
