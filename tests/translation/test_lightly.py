"""lightly's transforms against lightly itself."""

import os

import pytest
import torch
from comparing import (
    assert_alike,
    assert_same_draws,
    assert_within_a_level,
    is_fused,
    our_results,
    picture,
    piped,
    their_results,
)
from torchvision import transforms as v1

import pixfeed as pf

os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"  # some versions otherwise look for a newer one online
transforms = pytest.importorskip("lightly.transforms")

pytestmark = pytest.mark.filterwarnings("ignore:The function `to_tensor")  # which lightly calls

IMAGE = picture(37, 50)
MULTI_VIEW = [
    *("AIM", "BYOL", "CAPI", "DenseCL", "DINO", "FastSiam", "IBOT", "MAE", "MMCR", "MoCoV1", "MoCoV2", "MSN"),
    *("SimCLR", "SimSiam", "SMoG", "SwaV", "TiCo", "VICReg", "WMSE"),
]


@pytest.mark.sweep
@pytest.mark.parametrize("name", MULTI_VIEW)
def test_a_multi_view_class_is_fused_and_gives_lightlys_views(name):
    transform = getattr(transforms, f"{name}Transform")()
    ours = [image for [image] in our_results(transform, IMAGE, 1)]
    theirs = [view.numpy() for view in transform(IMAGE)]
    assert [(view.shape, view.dtype) for view in ours] == [(view.shape, view.dtype) for view in theirs]


@pytest.mark.parametrize(
    "transform",
    [
        transforms.SimCLRTransform(16, rr_prob=0.5, rr_degrees=40),
        transforms.DINOTransform(20, local_crop_size=12, n_local_views=1, rr_prob=0.3, vf_prob=0.3),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_each_view_has_lightlys_distribution(transform):
    theirs = zip(*their_results(transform, IMAGE, 300), strict=True)
    for our_view, their_view in zip(our_results(transform, IMAGE, 300), theirs, strict=True):
        assert_alike(our_view, their_view)


@pytest.mark.parametrize("sigma", [0, 0.1, 0.5, 1, 1.5, 2, 3.3, 40])
def test_the_blur_is_exactly_pillows(sigma):
    for image in (IMAGE, picture(5, 3), picture(9, 70, "L"), picture(20, 21, "RGBA")):
        assert_within_a_level(transforms.GaussianBlur(prob=1, sigmas=(sigma, sigma)), image, level=0)


def test_the_blur_has_lightlys_distribution():
    assert_same_draws(transforms.GaussianBlur(prob=0.7, sigmas=(0.1, 3)), IMAGE)


@pytest.mark.parametrize("p", [0, 1])
def test_a_tensor_is_blurred_by_way_of_bytes(p):
    blur = transforms.GaussianBlur(prob=p, sigmas=(1, 1))
    assert_within_a_level(v1.Compose([v1.PILToTensor(), blur]), IMAGE, level=1e-6)
    tensor = torch.rand(3, 20, 30)
    assert abs(piped(blur, tensor) - blur(tensor)).max() < 1.01 / 255


def test_solarizing_and_turning_are_exact():
    assert_within_a_level(transforms.RandomSolarization(1, threshold=100), IMAGE, level=0)
    for image in (picture(30, 30), picture(30, 36), IMAGE):
        assert_within_a_level(transforms.RandomRotate(1), image, level=0)


def test_views_that_are_not_known_run_as_they_are():
    class Darker(transforms.SimCLRViewTransform):
        def __call__(self, image):
            return super().__call__(image) * 0

    transform = transforms.BYOLTransform(Darker(16), transforms.BYOLView2Transform(16))
    assert not is_fused(transform)
    first, second = pf.Pipeline(transform)(IMAGE)
    assert not first.any()
    assert second.any()
