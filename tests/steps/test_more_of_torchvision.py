"""JPEG, AugMix, the random orders and sizes, and LinearTransformation, each against torchvision or Pillow."""

import itertools
import pickle

import numpy as np
import pytest
import torch
from helpers import assert_same, assert_same_distribution, encode, photo_like, save_jpeg
from own_primitives import Drawing, planar
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import v2

import pixfeed as pf
from pixfeed.plan import primitives as p
from pixfeed.steps.draws import dirichlet
from pixfeed.steps.randomness import Rng

pytestmark = pytest.mark.filterwarnings("ignore:The image decoding:DeprecationWarning")


def by_torchvision(transform, image):
    return transform(torch.tensor(image).permute(2, 0, 1)).permute(1, 2, 0).numpy()


def draws(steps, image, count):
    source = pf.Arrays([image] * count)
    return pf.Loader(source, steps, batch_size=count, ragged="list", layout="NHWC", seed=0).peek()["image"]


def their_draws(transform, image, count):
    torch.manual_seed(0)
    return [by_torchvision(transform, image) for _ in range(count)]


def test_jpeg_gives_libjpegs_pixels(rng):
    for number in range(300):
        shape = (*rng.integers(1, rng.choice([7, 40, 110]), 2), 3 if number % 5 else 1)
        extremes = rng.integers(0, 2, shape, np.uint8) * 255
        image = extremes if number % 3 == 0 else photo_like(rng, *shape)
        quality = int(rng.choice([1, 100, *rng.integers(1, 101, 6)]))
        expected = by_torchvision(v2.JPEG(quality), image)
        given = planar(image) if number % 2 else image
        assert_same(pf.Pipeline(pf.JPEG(quality))(given), expected)
        crop = pf.RandomCrop(rng.integers(1, np.add(shape[:2], 1)).tolist())
        assert_same(pf.Pipeline([pf.JPEG(quality), crop])(given, 0), pf.Pipeline([Drawing(), crop])(expected, 0))


@pytest.mark.parametrize("channels", [1, 3])
def test_jpeg_between_other_steps_on_a_file(channels, rng):
    data = save_jpeg(photo_like(rng, 150, 171, channels).squeeze())
    before = [pf.CenterCrop((99, 120)), pf.RandomHorizontalFlip(1)]
    expected = v2.JPEG(30)(Image.fromarray(pf.Pipeline(before)(data)))
    assert_same(pf.Pipeline([*before, pf.JPEG(30), pf.CenterCrop(21)])(data), np.asarray(v2.CenterCrop(21)(expected)))


def test_jpeg_draws_both_ends_of_its_range(rng):
    image = photo_like(rng, 16, 16)
    expected = {by_torchvision(v2.JPEG(quality), image).tobytes() for quality in (20, 21, 22)}
    assert {out.tobytes() for out in draws(pf.JPEG((20, 22)), image, 50)} == expected


def test_jpeg_refuses_what_libjpeg_does_not_take():
    with pytest.raises(pf.SampleError, match="needs uint8 pixels"):
        pf.Pipeline(pf.JPEG(50))(np.zeros((4, 4, 3), np.float32))
    with pytest.raises(pf.SampleError, match="grey or RGB"):
        pf.Pipeline(pf.JPEG(50))(np.zeros((4, 4, 2), np.uint8))
    for quality in (0, 101, (60, 50)):
        with pytest.raises(ValueError, match="quality"):
            pf.JPEG(quality)


@pytest.mark.parametrize("alpha", [0.05, 1, 7])
def test_dirichlet_shares_have_numpys_distribution(alpha, rng):
    shares = dirichlet(Rng(0, 0, 0, np.arange(20000)), alpha, 3)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert_same_distribution(shares[:, 1].round(6), rng.dirichlet([alpha] * 3, 20000)[:, 1].round(6))


@pytest.mark.parametrize(
    "options", [{}, {"severity": 10, "mixture_width": 1, "chain_depth": 1, "alpha": 0.3, "all_ops": False}]
)
@pytest.mark.sweep
def test_augmix_has_torchvisions_distribution(options, rng):
    image = np.float32(photo_like(rng, 24, 33) / 255)  # floats, since torchvision rounds integers down at every turn
    ours = np.array(draws(pf.AugMix(**options), image, 500))
    theirs = np.array(their_draws(v2.AugMix(**options), image, 500))
    for measure in (lambda out: out, lambda out: abs(out - image), lambda out: out[:, :3], lambda out: out[:, :, -3:]):
        assert_same_distribution(*(measure(out).mean(axis=(1, 2, 3)).round(3) for out in (ours, theirs)))


@pytest.mark.parametrize("library", [v1, v2])
def test_augmix_is_translated_with_every_argument(library):
    arguments = (7, 2, 4, 0.5, False, v2.InterpolationMode.NEAREST, [1, 2, 3])
    assert pf.Pipeline(library.AugMix(*arguments)).steps == (pf.AugMix(*arguments),)


@pytest.mark.parametrize("mask_size", [(30, 40), (15, 20), (60, 80)])
def test_targets_do_not_follow_augmixs_warps(mask_size, rng):
    sample = {"image": photo_like(rng, 30, 40), "mask": rng.integers(0, 5, mask_size, np.uint8)}
    sample["boxes"] = np.float32([[2, 3, 20, 25]])
    out = pf.Pipeline([pf.AugMix(10, chain_depth=3), pf.RandomHorizontalFlip(1)])(sample, 0)
    assert_same(out["mask"], sample["mask"][:, ::-1])
    assert out["boxes"].tolist() == [[20, 3, 38, 25]]


def test_a_larger_photo_takes_a_mixtures_chains_at_its_scale(rng):
    def doubled(image):
        return image.repeat(2, 0).repeat(2, 1)

    shift = p.Warp(np.array([[1.0, 0, 3], [0, 1, 0], [0, 0, 1]]), 30, 40, "nearest")
    pipeline = pf.Pipeline(Drawing(p.Mixture([[shift]], [0.5, 0.5])), field_kinds={"large": "photo"})
    image = photo_like(rng, 30, 40)
    out = pipeline({"image": image, "large": doubled(image)})
    assert_same(out["large"], doubled(out["image"]))


def test_augmix_in_a_choice_on_files_equals_it_on_their_pixels(rng):
    steps = [pf.RandomResizedCrop(40), pf.RandomApply([pf.AugMix(8)]), pf.RandomCrop(17), pf.RandomErasing()]
    for seed in range(12):
        data = encode(photo_like(rng, 60, 70, 3 if seed % 2 else 1).squeeze(), "JPEG")
        assert_same(pf.Pipeline(steps)(data, seed), pf.Pipeline(steps)(pf.decode(data), seed))


@pytest.mark.parametrize(
    ("mixture", "error", "message"),
    [
        (p.Mixture([[p.Window(0, 0, 2, 2)]], [1, 1]), ValueError, "size and channels"),
        (p.Mixture([[p.Convert("float32")]], [1, 1]), TypeError, "only move pixels"),
        (p.Mixture([[]], [1]), ValueError, "a weight for the image and for each"),
    ],
)
def test_a_mixture_that_does_not_add_up_is_refused(mixture, error, message):
    with pytest.raises(error, match=message):
        pf.Pipeline(Drawing(mixture))(np.zeros((4, 4, 3), np.uint8))


def test_every_order_of_steps_is_as_likely():
    parts = [pf.Pad(1, 10), pf.Pad(1, 20), [pf.Pad(1, 30), pf.Pad(1, 40)]]
    rings = [tuple(out[4, :4, 0].tolist()) for out in draws(pf.RandomOrder(parts), np.zeros((1, 1), np.uint8), 1200)]
    orders = [sum(order, ()) for order in itertools.permutations([(10,), (20,), (40, 30)])]
    assert [rings.count(order) for order in orders] == pytest.approx([200] * 6, abs=55)


@pytest.mark.parametrize("values", [np.uint8([0, 7, 255]), np.uint16([1, 999, 65535]), np.float32([-2.5, 0.1, 300])])
def test_every_order_of_channels_is_as_likely(values):
    orders = [tuple(out[0, -1]) for out in draws(pf.RandomChannelPermutation(), np.tile(values, (1, 20, 1)), 1200)]
    assert [orders.count(order) for order in itertools.permutations(values)] == pytest.approx([200] * 6, abs=55)


def test_photometric_distortion_can_give_just_the_images_that_torchvisions_can(rng):
    image = np.float32(photo_like(rng, 4, 5) / 255)
    options = {"brightness": (1.3, 1.3), "contrast": (2.5, 2.5), "saturation": (0.4, 0.4), "hue": (0.2, 0.2)}
    ours = np.array(draws(pf.RandomPhotometricDistort(**options, p=0.7), image, 4000))
    theirs = np.array(their_draws(v2.RandomPhotometricDistort(**options, p=0.7), image, 600))
    assert max(abs(ours - out).max(axis=(1, 2, 3)).min() for out in theirs[:40]) < 1e-3
    for pixel in range(3):
        assert_same_distribution(ours[:, 0, pixel, 0].round(3), theirs[:, 0, pixel, 0].round(3))


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [(pf.RandomResize, (5, 9)), (pf.RandomShortestSize, ([7, 11, 29],)), (pf.RandomShortestSize, ([7, 11, 29], 31))],
)
def test_random_sizes_are_torchvisions(kind, arguments, rng):
    for size in rng.integers(20, 60, (12, 2)):
        image = np.zeros((*size, 1), np.uint8)
        theirs = their_draws(getattr(v2, kind.__name__)(*arguments), image, 40)
        assert {out.shape for out in draws(kind(*arguments), image, 40)} == {out.shape for out in theirs}


def test_linear_transformation(rng):
    images = rng.random((41, 5, 7, 3), np.float32)
    matrix = torch.tensor(rng.normal(size=(105, 105)), dtype=torch.float32)
    mean = torch.rand(105)
    step = pf.LinearTransformation(matrix, mean)
    out = pf.Loader(pf.Arrays(images), step, batch_size=41, layout="NHWC").peek()["image"]
    expected = [by_torchvision(v2.LinearTransformation(matrix, mean), image) for image in images]
    np.testing.assert_allclose(out, expected, atol=1e-4)
    assert_same(pickle.loads(pickle.dumps(pf.Pipeline(step)))(images[40]), out[40])
    assert pf.Pipeline(v2.LinearTransformation(matrix, mean)).steps == (step,)
    with pytest.raises(pf.SampleError, match="which is 70 values"):
        pf.Pipeline(step)(images[0, ..., :2])
    with pytest.raises(ValueError, match=r"must be \(D, D\)"):
        pf.LinearTransformation(matrix, mean[:9])
