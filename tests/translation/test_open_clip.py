"""open_clip's transforms against open_clip itself."""

import numpy as np
import pytest
from comparing import assert_same_draws, assert_within_a_level, is_fused, picture, piped
from open_clip import transform as theirs

LEVEL = 1 / 255 / 0.26


@pytest.mark.parametrize("resize_mode", ["shortest", "longest", "squash"])
@pytest.mark.parametrize("options", [{"image_size": 24}, {"image_size": (20, 33), "interpolation": "bilinear"}])
def test_evaluation_is_within_a_level(resize_mode, options):
    transform = theirs.image_transform(is_train=False, resize_mode=resize_mode, fill_color=200, **options)
    for image in (picture(37, 50), picture(61, 28, "L"), picture(13, 16)):
        assert_within_a_level(transform, image, LEVEL)


@pytest.mark.filterwarnings("ignore:Unused augmentation")
@pytest.mark.parametrize(
    "aug_cfg",
    [
        None,
        {"scale": (0.4, 1), "color_jitter": (0.3, 0.3, 0.3, 0.1), "color_jitter_prob": 0.8, "gray_scale_prob": 0.2},
        {"use_timm": True, "ratio": (0.5, 2), "color_jitter": 0.4, "re_prob": 0.5, "re_count": 2},
    ],
)
def test_training_has_open_clips_distribution(aug_cfg):
    assert_same_draws(theirs.image_transform(24, True, aug_cfg=aug_cfg), picture(37, 50), count=400)


def test_a_jittered_resize_has_open_clips_distribution():
    resize = theirs.ResizeKeepRatio(30, random_scale_prob=0.5, random_aspect_prob=0.8, random_aspect_range=(0.6, 2))
    assert_same_draws(resize, picture(37, 50))


def test_a_pipeline_takes_it():
    transform = theirs.image_transform(24, False)
    image = picture(37, 50)
    np.testing.assert_allclose(piped(transform, image), transform(image), atol=LEVEL)


def test_other_modes_run_as_they_are():
    assert not is_fused(theirs.MaybeConvertMode("HSV"))
    assert is_fused(theirs.MaybeConvertMode("HSV"), form="tensor")
