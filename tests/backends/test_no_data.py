"""NaN stands for no data: steps keep it where torchvision does, and statistics leave it out."""

import numpy as np
import pytest
import torch
from own_primitives import Drawing
from torchvision.transforms.v2 import functional

import pixfeed as pf
from pixfeed.plan.primitives import Standardize

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter's idle lanes divide by zero


def mean_grey(image):
    return functional.rgb_to_grayscale(image).nanmean()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(
    ("step", "reference"),
    [
        (pf.GaussianBlur(3, 1.0), lambda image: functional.gaussian_blur(image, [3, 3], [1.0, 1.0])),
        (pf.GaussianNoise(0.5, 0, clip=False), lambda image: image + 0.5),
        (pf.GaussianNoise(0.5, 0), lambda image: (image + 0.5).clamp(0, 1)),
        (pf.RandomInvert(1), functional.invert),
        (pf.Grayscale(), functional.rgb_to_grayscale),
        (pf.ColorJitter(contrast=(1.5, 1.5)), lambda image: (1.5 * image - 0.5 * mean_grey(image)).clamp(0, 1)),
        (pf.RandomAutocontrast(1), lambda image: image / 0.8),
    ],
    ids=lambda value: type(value).__name__,
)
def test_nan_stays_where_it_is(step, reference, device, rng):
    if device == "cuda":
        pytest.importorskip("triton")
    image = rng.random((20, 37, 3), np.float32) * np.float32(0.8)
    image[0, 0] = image[9:11, 20:23] = np.nan
    image[5, 5:7] = [[0], [0.8]]
    found = pf.Loader(pf.Arrays([image]), step, device=device, to="torch").peek()["image"][0].cpu()
    torch.testing.assert_close(
        found, reference(torch.from_numpy(image).permute(2, 0, 1)), equal_nan=True, atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("per_channel", [False, True])
def test_standardizing_leaves_nan_out(per_channel, device, rng):
    if device == "cuda":
        pytest.importorskip("triton")
    image = rng.random((20, 37, 3), np.float32) * np.float32([1, 2, 3])
    image[0, 0] = image[9:11, 20:23] = np.nan
    axes = (0, 1) if per_channel else None
    expected = (image - np.nanmean(image, axes)) / (np.nanstd(image, axes) + 1e-4)
    step = Drawing(Standardize("moments", per_channel))
    loader = pf.Loader(pf.Arrays([image]), step, device=device, to="torch", layout="NHWC")
    np.testing.assert_allclose(loader.peek()["image"][0].cpu(), expected, atol=1e-4)
