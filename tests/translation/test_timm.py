"""timm's transforms against timm itself."""

import pickle

import numpy as np
import pytest
import torch
from comparing import (
    as_array,
    assert_same_draws,
    assert_within_a_level,
    is_fused,
    our_results,
    picture,
    their_results,
)
from PIL import Image
from timm.data import auto_augment, create_transform, transforms
from timm.data.random_erasing import RandomErasing
from torchvision import transforms as v1

import pixfeed as pf

IMAGE = picture(37, 50)
NORMALIZED_LEVEL = 1 / 255 / 0.224
FILL = (124, 116, 104)


def operation(name, magnitude, **hparams):
    return auto_augment.AugmentOp(name, 1, magnitude, {"translate_const": 13, "img_mean": FILL, **hparams})


@pytest.mark.parametrize("name", sorted(auto_augment.NAME_TO_OP.keys() - {"GaussianBlurRand"}))
def test_each_operation_gives_timms_pixels(name):
    """Some go either way at random, so each of our results must be one of theirs, and all of theirs must appear."""
    for magnitude, interpolation, mode in [(0, 2, "RGB"), (3.7, 2, "L"), (7.3, 3, "RGB"), (10, 2, "RGB"), (17, 3, "L")]:
        image = picture(37, 50, mode)
        transform = operation(
            name, magnitude, interpolation=interpolation, magnitude_max=20, img_mean=FILL[: len(mode)]
        )
        ours = np.array(our_results(transform, image, 12), int)
        theirs = np.array([as_array(result) for result in their_results(transform, image, 12)])
        errors = abs(ours[:, None] - theirs).max(axis=(2, 3, 4))
        assert max(errors.min(axis=0).max(), errors.min(axis=1).max()) <= 1


def test_one_number_is_a_red_fill_as_in_pillow():
    transform = operation("TranslateX", 10, img_mean=(90,), interpolation=0, translate_const=99)
    assert_within_a_level(transform, IMAGE, level=0)


@pytest.mark.parametrize(
    "configuration",
    [
        "rand-m9-mstd0.5-inc1",
        pytest.param("rand-m7-n3-p0.9", marks=pytest.mark.sweep),
        "rand-m15-mmax20-mstd101-n1-p1-inc1",
        "rand-m4-mstd3-n1-p1",
        "rand-m6-n4-p1-tweights",
        "rand-m8-t3a",
        pytest.param("rand-m8-t3aw", marks=pytest.mark.sweep),
        "v0",
        pytest.param("v0r-mstd2", marks=pytest.mark.sweep),
        pytest.param("original", marks=pytest.mark.sweep),
        pytest.param("originalr", marks=pytest.mark.sweep),
        "3a",
    ],
)
@pytest.mark.reference("PIL", "13.1")
def test_a_policy_has_timms_distribution(configuration):
    make = auto_augment.rand_augment_transform if "rand" in configuration else auto_augment.auto_augment_transform
    assert_same_draws(make(configuration, {"translate_const": 13, "img_mean": FILL}), picture(20, 26), count=1000)


@pytest.mark.parametrize("configuration", ["augmix-m5", "augmix-m9-w2-d2-a0.4-mstd1", "augmix-m7-b1"])
@pytest.mark.reference("PIL", "13.1")
def test_augmix_has_timms_distribution(configuration):
    transform = auto_augment.augment_and_mix_transform(configuration, {"img_mean": FILL})
    assert_same_draws(transform, picture(20, 26), count=400)


@pytest.mark.sweep
def test_rand_m9_leaves_as_many_images_unchanged_as_timms():
    transform = auto_augment.rand_augment_transform("rand-m9-mstd0.5-inc1")
    image = picture(20, 26)
    ours = np.mean([np.array_equal(out, as_array(image)) for out in our_results(transform, image, 3000)])
    theirs = np.mean([out == image for out in their_results(transform, image, 3000)])
    assert ours == pytest.approx(theirs, abs=0.04)


def test_weighted_operations_are_not_drawn_twice():
    transform = auto_augment.rand_augment_transform("rand-n2-p1-m0", transforms={"Invert": 9, "ShearX": 1})
    assert all(np.array_equal(out, 255 - as_array(IMAGE)) for out in our_results(transform, IMAGE, 50))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"interpolation": "bicubic", "crop_pct": 0.95},
        {"interpolation": "lanczos", "crop_pct": 1.15},
        {"interpolation": "nearest"},
        {"crop_mode": "squash"},
        {"crop_mode": "border", "crop_pct": 1},
        {"crop_border_pixels": 3},
        {"input_size": (3, 21, 40), "interpolation": "hamming"},
        {"use_prefetcher": True},
        {"normalize": False, "crop_mode": "border"},
        {"is_training": True, "no_aug": True, "interpolation": "random"},
    ],
    ids=str,
)
def test_a_fixed_pipeline_is_within_a_level(options):
    transform = create_transform(**{"input_size": 24} | options)
    is_normalized = isinstance(transform.transforms[-1], v1.Normalize)
    for image in (IMAGE, picture(61, 28), picture(13, 16)):
        assert_within_a_level(transform, image, NORMALIZED_LEVEL if is_normalized else 1)


@pytest.mark.parametrize(
    "options",
    [
        {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel", "interpolation": "bicubic"},
        {"interpolation": "random", "color_jitter": None, "scale": (1, 1), "ratio": (1.35, 1.35), "hflip": 0},
        {"train_crop_mode": "rkrc", "color_jitter": None, "scale": (0.5, 2), "interpolation": "random"},
        {"train_crop_mode": "rkrr", "color_jitter": None, "scale": (0.5, 2), "use_prefetcher": True},
        {"auto_augment": "3a", "color_jitter_prob": 0.5, "grayscale_prob": 0.2, "vflip": 0.5},
    ],
    ids=str,
)
def test_a_training_pipeline_has_timms_distribution(options):
    assert_same_draws(create_transform(24, is_training=True, **options), IMAGE, count=400)


@pytest.mark.parametrize(
    "transform",
    [
        transforms.ResizeKeepRatio((20, 30), 0.3, random_scale_prob=0.7, random_scale_range=(0.5, 1.5)),
        transforms.ResizeKeepRatio(40, 1, random_aspect_prob=0.7, random_aspect_range=(0.3, 2)),
        transforms.RandomCropOrPad((45, 40), fill=(1, 200, 3)),
        transforms.RandomPad((45, 40), fill=200.7),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_a_random_size_or_place_has_timms_distribution(transform):
    assert_same_draws(transform, IMAGE)


@pytest.mark.parametrize(
    "transform",
    [
        transforms.CenterCropOrPad((44, 47), fill=[9, 8, 7]),
        transforms.CenterCropOrPad((32, 53), padding_mode="symmetric"),
        transforms.TrimBorder(5),
        transforms.ToNumpy(),
        transforms.ToTensor(torch.float16),
        v1.Compose([transforms.MaybePILToTensor(), transforms.MaybeToTensor(), transforms.MaybePILToTensor()]),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_crops_and_conversions_are_exact(transform):
    assert_within_a_level(transform, IMAGE, level=0)


@pytest.mark.parametrize("mode", ["const", "rand", "pixel"])
@pytest.mark.parametrize("counts", [{}, {"max_count": 4}, {"min_count": 2, "min_aspect": 0.1, "max_aspect": 0.5}])
def test_erasing_has_timms_distribution(mode, counts):
    erasing = RandomErasing(0.8, mode=mode, num_splits=2, **counts)
    assert_same_draws(v1.Compose([v1.ToTensor(), erasing]), picture(20, 26))


def test_masks_follow_the_warps():
    mask = np.indices((37, 50)).sum(axis=0) // 9 % 2
    sample = {"image": np.uint8(np.dstack([mask * 200] * 3)), "mask": np.uint8(mask)}
    pipeline = pf.Pipeline(operation("Rotate", 10, img_mean=(0, 0, 0), interpolation=2), mask_fill=0)
    out = pipeline(sample)
    assert (out["mask"] != mask).mean() > 0.2
    assert ((out["image"][..., 0] > 100) != out["mask"]).mean() < 0.03


def test_what_is_not_known_runs_as_it_is():
    own_effect = operation("Invert", 1)
    own_effect.aug_fn = lambda image, **_: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    own_strength = operation("Rotate", 1)
    own_strength.level_fn = lambda *_: (90,)
    two_fills = auto_augment.RandAugment([operation("Rotate", 5), operation("ShearX", 5, img_mean=(1, 2, 3))])
    for transform in (own_effect, own_strength, two_fills, operation("Rotate", 5, img_mean="red")):
        assert not is_fused(transform)
    assert not is_fused(operation("Invert", 1), form="tensor")
    assert np.array_equal(pf.Pipeline(own_effect)(IMAGE), np.asarray(IMAGE)[:, ::-1])


def test_a_version_with_other_strengths_is_noticed(monkeypatch):
    monkeypatch.setattr(auto_augment, "_LEVEL_DENOM", 30)
    assert not is_fused(operation("Rotate", 5))


def test_policies_refuse_pixels_that_pillow_would():
    with pytest.raises(pf.SampleError, match="grey or RGB uint8"):
        pf.Pipeline(operation("Invert", 1))(picture(8, 8, "RGBA"))


def test_translated_steps_can_be_pickled_and_explained():
    transform = create_transform(24, is_training=True, auto_augment="rand-m9", re_prob=0.5)
    loader = pf.Loader(pf.Arrays([np.asarray(IMAGE)]), transform)
    assert pickle.loads(pickle.dumps(loader.steps)) == loader.steps
    assert "TimmRandAugment(2 of 15 operations)" in loader.explain()


@pytest.mark.sweep
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter's idle lanes divide by zero
def test_a_gpu_gives_what_the_cpu_gives():
    pytest.importorskip("triton")
    options = {"auto_augment": "rand-m9-p1-t3aw", "interpolation": "random", "re_prob": 1, "re_mode": "rand"}
    transform = create_transform(16, is_training=True, **options)
    source = pf.Arrays([np.asarray(IMAGE)] * 5)
    cpu, gpu = (
        pf.Loader(source, transform, batch_size=5, seed=0, to="torch", device=device).peek()["image"].cpu()
        for device in ("cpu", "cuda")
    )
    assert (abs(cpu - gpu) > 1e-4).float().mean() < 0.01
