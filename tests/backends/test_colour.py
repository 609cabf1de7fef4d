"""Colour, filters, noise and erasing, against torchvision's tensor path and OpenCV."""

import cv2
import numpy as np
import pytest
import torch
from helpers import assert_same, assert_same_distribution, photo_like, pillow_pixels, save_jpeg
from own_primitives import planar
from planning import plan_for, step_by_step
from torchvision.transforms import v2

import pixfeed as pf
from pixfeed.plan.describe import describe_row


def by_torchvision(transform, image):
    return transform(torch.from_numpy(image.copy()).permute(2, 0, 1)).permute(1, 2, 0).numpy()


FIXED = [
    *(
        ("ColorJitter", {name: (factor, factor)})
        for name in ("brightness", "contrast", "saturation")
        for factor in (0, 0.6, 1.9)
    ),
    *(("ColorJitter", {"hue": (turn, turn)}) for turn in (-0.5, -0.13, 0.02, 0.4)),
    *(("RandomAdjustSharpness", {"sharpness_factor": factor, "p": 1}) for factor in (0, 0.5, 2)),
    *(("RandomPosterize", {"bits": bits, "p": 1}) for bits in (0, 3, 8)),
    *(("GaussianBlur", {"kernel_size": size, "sigma": sigma}) for size, sigma in ((3, 0.1), (5, 0.8), ((1, 5), 3))),
    ("Grayscale", {}),
    ("Grayscale", {"num_output_channels": 3}),
    *((name, {"p": 1}) for name in ("RandomGrayscale", "RandomInvert", "RandomAutocontrast", "RandomEqualize")),
]


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize(("name", "arguments"), FIXED, ids=str)
def test_one_operation_matches_torchvision(name, arguments, dtype, rng):
    level = 1 if dtype == "uint8" else 1 / 255
    levels_allowed = 2 if dtype == "uint8" else 0.05
    if name in ("RandomPosterize", "RandomInvert", "RandomEqualize"):
        levels_allowed = 0.001
    for shape in ((37, 53, 3), (40, 64, 1), (3, 5, 3)):
        image = (photo_like(rng, *shape) * 0.8 + 9).astype(np.uint8)
        if dtype == "float32":
            image = image / np.float32(255)
        expected = by_torchvision(getattr(v2, name)(**arguments), image)
        for pixels in (image, planar(image)):
            out = pf.Pipeline(getattr(pf, name)(**arguments))(pixels)
            assert (out.shape, out.dtype) == (expected.shape, expected.dtype)
            assert abs(out / level - expected / level).max() <= levels_allowed


def test_the_reported_cases():
    red = np.array([[[255, 0, 0]]], np.uint8)
    assert pf.Pipeline(pf.ColorJitter(hue=(1 / 3, 1 / 3)))(red).ravel().tolist() == [0, 255, 0]
    ramp = np.array([[0, 100, 200]], np.uint8)
    assert pf.Pipeline(pf.ColorJitter((1.5, 1.5)))(ramp).ravel().tolist() == [0, 150, 255]
    assert pf.Pipeline(pf.RandomSolarize(100, 1))(ramp).ravel().tolist() == [0, 155, 55]


def test_every_colour_has_one_grey_whatever_its_path():
    colours = np.indices((256, 256, 256), np.uint8).reshape(3, 4096, 4096).transpose(1, 2, 0).copy()
    expected = np.rint(colours @ (np.float32([19595, 38470, 7471]) / 65536)).astype(np.uint8)
    for channels in (1, 3):
        assert_same(pf.Pipeline(pf.Grayscale(channels))(colours)[..., 0], expected)


def test_greys_stay_as_they_are():
    greys = np.arange(256, dtype=np.uint8).reshape(16, 16, 1).repeat(3, axis=2)
    assert_same(pf.Pipeline([pf.ColorJitter(saturation=3, hue=0.5), pf.Grayscale(3)])(greys), greys)


@pytest.mark.parametrize("channels", [2, 5])
def test_channels_that_are_not_colours_are_treated_alike(channels, rng):
    image = photo_like(rng, 30, 41, channels).astype(np.uint16) * 257
    steps = [
        pf.ColorJitter(0.5),
        pf.RandomAutocontrast(1),
        pf.GaussianBlur(5),
        pf.RandomEqualize(1),
        pf.RandomSolarize(40000, 1),
    ]
    out = pf.Pipeline(steps)(image, 0)
    for channel in range(channels):
        assert_same(out[..., channel], pf.Pipeline(steps)(image[..., channel], 0)[..., 0])
    with pytest.raises(pf.SampleError, match=f"grey or RGB image, and this has {channels}"):
        pf.Pipeline(pf.ColorJitter(hue=0.1))(image)


def random_step(rng):
    steps = [
        pf.ColorJitter(0.5, 0.5, 0.5, 0.3),
        pf.ColorJitter(0.5, hue=0.1),
        pf.RandomGrayscale(0.5),
        pf.Grayscale(int(rng.choice([1, 3]))),
        pf.RandomSolarize(100, 0.7),
        pf.RandomPosterize(5, 0.7),
        pf.RandomInvert(),
        pf.RandomAutocontrast(0.8),
        pf.RandomEqualize(0.8),
        pf.RandomAdjustSharpness(3, 0.8),
        pf.GaussianBlur((int(rng.choice([3, 23])), 7), (0.5, 4)),
        pf.GaussianNoise(),
        pf.RandomErasing(0.8, value=[7, "random"][rng.integers(2)]),
        pf.Clahe(),
        pf.RandAugment(magnitude=20),
        pf.RandomApply([pf.RandomInvert(1), pf.RandomCrop(9, 5)]),
        pf.RandomCrop(rng.integers(1, 40, 2).tolist(), 2, True),
        pf.RandomResizedCrop(int(rng.choice([5, 32])), interpolation="nearest"),
        pf.RandomHorizontalFlip(),
    ]
    return steps[rng.integers(len(steps))]


def test_fused_chains_equal_their_steps_one_by_one(rng):
    for seed in range(500):
        image = photo_like(rng, *rng.integers(1, 70, 2))
        data = save_jpeg(image[..., 0] if seed % 4 == 0 else image, orientation=seed % 8 + 1)
        steps = [random_step(rng) for _ in range(rng.integers(1, 6))]
        steps += [pf.Normalize(0.5, 0.2), pf.RandomErasing(value="random"), pf.RandomCrop(9, 4)][: rng.integers(4)]
        expected = step_by_step(steps, pillow_pixels(data), seed)
        assert_same(pf.Pipeline(steps)(pillow_pixels(data), seed), expected)
        assert_same(pf.Pipeline(steps)(data, seed), expected)
        assert_same(
            pf.Loader(pf.Arrays([planar(pillow_pixels(data))]), steps, seed=seed).peek()["image"][0],
            expected.transpose(2, 0, 1),
        )


def test_neighbouring_colour_steps_are_one_pass():
    steps = [pf.Resize(50), pf.ColorJitter(0.5), pf.RandomGrayscale(1), pf.RandomSolarize(9, 1), pf.CenterCrop(10)]
    passes = describe_row(plan_for(steps), 0)
    assert [line.split(":")[0] for line in passes] == ["read", "resample", "tone", "convert"]
    assert "blend + blend + solarize" in passes[2]


def test_jitter_has_torchvisions_distribution_and_order():
    torch.manual_seed(0)
    image = np.array([[[230, 40, 90], [20, 200, 250]]], np.uint8)
    arguments = (0.9, 0.9, 0.9, 0.4)
    expected = np.array(
        [by_torchvision(v2.ColorJitter(*arguments), image / np.float32(255)).ravel() for _ in range(1500)]
    )
    source = pf.Arrays(np.stack([image / np.float32(255)] * 1500))
    ours = (
        pf.Loader(source, pf.ColorJitter(*arguments), batch_size=1500, layout="NHWC").peek()["image"].reshape(1500, -1)
    )
    for one, other in zip(ours.T, expected.T, strict=True):
        assert_same_distribution(one.round(3), other.round(3))


@pytest.mark.parametrize("shape", [(64, 96), (61, 96), (200, 133), (9, 12)])
def test_clahe_is_opencvs(shape, rng):
    image = photo_like(rng, *shape)
    theirs = cv2.createCLAHE(3.0, (8, 4))
    ours = pf.Pipeline(pf.Clahe(3, (8, 4)))
    assert abs(ours(image[..., 1])[..., 0].astype(int) - theirs.apply(image[..., 1].copy())).max() <= 1
    to_xyz = np.array([[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]])
    to_xyz /= to_xyz.sum(axis=1, keepdims=True)
    xyz = np.where(image > 10, ((image / 255 + 0.055) / 1.055) ** 2.4, image / 255 / 12.92) @ to_xyz.T
    roots = np.where(xyz > 0.008856, np.cbrt(xyz), xyz * 7.787 + 16 / 116)
    lightness = theirs.apply(((116 * roots[..., 1] - 16) * 2.55).round().astype(np.uint8)) / 2.55
    roots += ((lightness + 16) / 116 - roots[..., 1])[..., None]
    linear = (np.where(roots > 0.206893, roots**3, (roots - 16 / 116) / 7.787) @ np.linalg.inv(to_xyz).T).clip(0, 1)
    expected = 255 * np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
    assert (abs(ours(image) - expected) < 1).mean() > 0.95  # the others are ties


def test_noise_is_normal_and_independent(rng):
    zeros = np.zeros((200, 300, 3), np.float32)
    step = pf.GaussianNoise(0.3, 2, clip=False)
    noise, other = ((pf.Pipeline(step)(zeros, seed) - 0.3) / 2 for seed in (0, 1))
    assert_same_distribution(noise.ravel(), rng.standard_normal(500_000))
    assert 4 < abs(noise).max() < 6.5
    for one, two in (
        (noise, other),
        (noise[1:], noise[:-1]),
        (noise[:, 1:], noise[:, :-1]),
        (noise[..., 0], noise[..., 1]),
    ):
        assert abs((one * two).mean()) < 0.015
    grey = pf.Pipeline(pf.GaussianNoise())(np.full((200, 300), 128, np.uint8), 0)
    np.testing.assert_allclose([grey.mean(), grey.std()], [128, 25.5], atol=0.3)
    assert pf.Pipeline(pf.GaussianNoise())(zeros).min() == 0


def test_erasing_has_torchvisions_distribution():
    def rectangle(image):
        places = np.argwhere(image[0] == 0)
        return [*places.min(0), *places.max(0)] if len(places) else [-1] * 4

    torch.manual_seed(0)
    ones = np.ones((1500, 30, 50), np.float32)
    arguments = (0.8, (0.05, 0.6), (0.2, 1.5))
    expected = [rectangle(v2.RandomErasing(*arguments)(torch.ones(1, 30, 50)).numpy()) for _ in ones]
    ours = list(
        map(rectangle, pf.Loader(pf.Arrays(ones), pf.RandomErasing(*arguments), batch_size=1500).peek()["image"])
    )
    for one, other in zip(np.transpose(ours), np.transpose(expected), strict=True):
        assert_same_distribution(one, other)


def test_erasing_may_follow_normalize(rng):
    image = photo_like(rng, 100, 100)
    normalize = pf.Normalize(0.5, 0.01)
    plain = pf.Pipeline(normalize)(image)
    out = pf.Pipeline([normalize, pf.RandomErasing(1, value=(1, 2, -300))])(image, 0)
    assert np.unique(out[(out != plain).any(axis=2)], axis=0).tolist() == [[1, 2, -300]]
    out = pf.Pipeline([normalize, pf.RandomErasing(1, (0.3, 0.3), value="random")])(image, 0)
    np.testing.assert_allclose([out[out != plain].mean(), out[out != plain].std()], [0, 1], atol=0.05)


@pytest.mark.parametrize(
    "step", [pf.ColorJitter(0.1), pf.RandomEqualize(), pf.GaussianNoise(), pf.RandAugment()], ids=str
)
def test_colour_after_normalize_is_an_error(step):
    with pytest.raises(pf.SampleError, match="Put it before Normalize"):
        pf.Pipeline([pf.Normalize(0.5, 0.5), step])(np.zeros((5, 5, 3), np.uint8))


def test_a_threshold_on_the_wrong_scale_is_an_error():
    for steps in ([pf.RandomSolarize(0.5)], [pf.ToDtype("float32", True), pf.RandomSolarize(128)]):
        with pytest.raises(pf.SampleError, match="another scale"):
            pf.Pipeline(steps)(np.zeros((5, 5, 3), np.uint8))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("RandAugment", (1, 17)), ("TrivialAugmentWide", (4,)), *(("AutoAugment", (p,)) for p in v2.AutoAugmentPolicy)],
    ids=str,
)
def test_policies_give_torchvisions_images_as_often(name, arguments, rng):
    """Each of ours is one that torchvision makes, and their distances from the input have the same distribution."""
    torch.manual_seed(0)
    image = (photo_like(rng, 24, 38) * 0.7 + 20).astype(np.uint8)
    count = 2000
    transform = getattr(v2, name)(*arguments, fill=3)
    theirs = np.array([by_torchvision(transform, image) for _ in range(count)], np.int16).reshape(count, -1)
    step = getattr(pf, name)(*arguments, fill=3)
    ours = (
        pf.Loader(pf.Arrays([image] * count), step, batch_size=count, layout="NHWC").peek()["image"].reshape(count, -1)
    )
    kinds = np.unique(theirs, axis=0)
    our_kinds, which = np.unique(ours, axis=0, return_inverse=True)
    unlike = np.array([(abs(kinds - one) > 2).mean(axis=1) for one in our_kinds])
    assert (unlike.min(axis=1)[which] < 0.03).mean() > (0.9 if name == "AutoAugment" else 0.999)
    distances = [abs(images - image.ravel().astype(int)).mean(axis=1) for images in (ours, theirs)]
    assert_same_distribution(*(distance + rng.normal(0, 2, count) for distance in distances))


def test_choices_are_drawn_per_sample():
    source = pf.Arrays(np.full((4000, 1, 1), 200, np.uint8))
    invert = pf.RandomInvert(1)
    dim = pf.ColorJitter((0.5, 0.5))
    for step, shares in (
        (pf.RandomApply([dim, invert], 0.3), {200: 0.7, 155: 0.3}),
        (
            pf.RandomChoice([invert, [dim, dim], pf.RandomApply(pf.RandomChoice([dim, []]))], (1, 1, 2)),
            {55: 0.25, 50: 0.25, 100: 0.125, 200: 0.375},
        ),
    ):
        values, counts = np.unique(pf.Loader(source, step, batch_size=4000).peek()["image"], return_counts=True)
        assert dict(zip(values.tolist(), counts / 4000, strict=True)) == pytest.approx(shares, abs=0.025)
    with pytest.raises(ValueError, match="cannot hold Normalize"):
        pf.RandomApply([pf.Normalize(0.5, 0.5)])
    with pytest.raises(pf.SampleError, match="changes the channels"):
        pf.Pipeline(pf.RandomApply([pf.Grayscale()], 1))(np.zeros((2, 2, 3), np.uint8))
