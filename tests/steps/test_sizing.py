"""The public steps that resize in proportion, pad up to a size, or crop and pad to one."""

import albumentations as A
import cv2
import numpy as np
import pytest
from helpers import assert_same, photo_like

import pixfeed as pf


@pytest.mark.parametrize(
    ("step", "arguments"),
    [
        (pf.RandomScale, {"scale_limit": (0.3, 0.3), "interpolation": cv2.INTER_CUBIC, "p": 1}),
        (pf.LongestMaxSize, {"max_size": [30], "area_for_downscale": "image"}),
        (pf.SmallestMaxSize, {"max_size_hw": (50, 20)}),
        (pf.PadIfNeeded, {"min_height": 50, "min_width": 60, "fill": 114, "fill_mask": 2}),
    ],
)
def test_they_take_albumentations_arguments(step, arguments):
    image = photo_like(np.random.default_rng(0), 37, 53)
    sample = {"image": image, "mask": image[..., 0] // 9}
    ours = pf.Pipeline(step(**arguments))(sample)
    theirs = getattr(A, step.__name__)(**arguments)(**sample)
    assert abs(ours["image"].astype(int) - theirs["image"]).max() <= 1
    assert_same(ours["mask"], theirs["mask"])


def test_masks_can_take_the_pixel_at_the_centre():
    mask = np.arange(6, dtype=np.uint8)[None].repeat(3, axis=0)
    out = pf.Pipeline(pf.LongestMaxSize(2, mask_interpolation="nearest"))({"image": mask, "mask": mask})
    assert out["mask"].tolist() == [[1, 4]]


def test_padding_has_the_loaders_mask_fill():
    sample = {"image": np.zeros((1, 1, 3), np.uint8), "mask": np.uint8([[3]])}
    assert pf.Pipeline(pf.PadIfNeeded(1, 3))(sample)["mask"].tolist() == [[255, 3, 255]]
    assert pf.Pipeline(pf.PadIfNeeded(1, 3), mask_fill=9)(sample)["mask"].tolist() == [[9, 3, 9]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pf.PadIfNeeded(pad_height_divisor=32), "one of min_height and pad_height_divisor"),
        (lambda: pf.PadIfNeeded(position="left"), "position must be one of"),
        (lambda: pf.LongestMaxSize(), "either max_size or max_size_hw"),
        (lambda: pf.SmallestMaxSize(max_size_hw=(None, None)), "a height, a width or both"),
        (lambda: pf.RandomScale((-2, 0)), "above -1"),
        (lambda: pf.RandomScale(mask_interpolation=cv2.INTER_LINEAR), "masks take the nearest pixel"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_fixed_size_crop_lies_on_the_diagonal_and_pads_at_the_end():
    image = np.uint8(np.dstack([*np.indices((30, 50)), np.ones((30, 50))]))
    pipeline = pf.Pipeline(pf.FixedSizeCrop(10), seed=0)
    tops, lefts = np.array([pipeline(image)[0, 0, :2] for _ in range(300)]).T
    assert set(tops) == set(range(20))
    assert_same(lefts // 2, tops)

    out = pf.Pipeline(pf.FixedSizeCrop((33, 50), fill=7))({"image": image, "boxes": [[5, 5, 50, 30]]})
    assert_same(out["image"], np.pad(image, ((0, 3), (0, 0), (0, 0)), constant_values=7))
    assert out["boxes"].tolist() == [[5, 5, 50, 30]]
