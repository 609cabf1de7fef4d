"""Under Pillow's conventions, kernels give Pillow's own bytes, so that a chain of them does too."""

import numpy as np
import pytest
from helpers import photo_like
from own_primitives import Drawing, planar
from PIL import Image, ImageEnhance, ImageOps
from torchvision.transforms import functional

import pixfeed as pf
from pixfeed.plan import primitives as p

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter's idle lanes divide by zero

HEIGHT = 37
WIDTH = 50
FILL = (124, 116, 104)
TURN = (0.9, 0.4, -3.3, -0.4, 0.9, 9.1)
HALF_PIXEL_SHIFT = (1, 0, -4.5, 0, 1, 2.5)  # which puts centres on the image's very edge


def warp(coefficients, name):
    matrix = np.linalg.inv(np.reshape([*coefficients, 0, 0, 1], (3, 3)))
    resample = Image.Resampling[name.upper()]
    return (
        p.Warp(matrix, HEIGHT, WIDTH, name, antialias=False, fill=FILL),
        lambda image: image.transform(image.size, Image.Transform.AFFINE, coefficients, resample, fillcolor=FILL),
    )


CASES = {
    "brightness": (p.Tone(p.BLEND, 1.37), lambda image: ImageEnhance.Brightness(image).enhance(1.37)),
    "saturation": (p.Tone(p.BLEND, 1.8, -0.8), lambda image: ImageEnhance.Color(image).enhance(1.8)),
    "contrast": (p.Tone(p.CONTRAST, 0.31), lambda image: ImageEnhance.Contrast(image).enhance(0.31)),
    "hue": (p.Tone(p.HUE, 0.13), lambda image: functional.adjust_hue(image, 0.13)),
    "hue backwards": (p.Tone(p.HUE, -0.4), lambda image: functional.adjust_hue(image, -0.4)),
    "sharpness": (p.Filter(p.SHARPEN, 1.81, 1, 1), lambda image: ImageEnhance.Sharpness(image).enhance(1.81)),
    "autocontrast": (p.Levels("stretch"), ImageOps.autocontrast),
    "equalize": (p.Levels("equalize"), ImageOps.equalize),
    "bilinear turn": warp(TURN, "bilinear"),
    "bicubic turn": warp(TURN, "bicubic"),
    "bicubic shift": warp(HALF_PIXEL_SHIFT, "bicubic"),
}


def as_pillow(primitives, images, device="cpu"):
    step = Drawing(*primitives)
    step._set(conventions=p.Conventions(as_pillow=True))
    loader = pf.Loader(pf.Arrays(images), step, batch_size=len(images), layout="NHWC", to="torch", device=device)
    return loader.peek()["image"].cpu().numpy()


def assert_nearly_same(actual, expected):
    errors = abs(actual.astype(int) - np.asarray(expected))
    assert errors.max() <= 1
    assert errors.mean() < 0.01


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("name", CASES)
@pytest.mark.reference("PIL", "13.1")
def test_an_operation_gives_pillows_bytes(name, device):
    if device == "cuda":
        pytest.importorskip("triton")
    primitive, reference = CASES[name]
    rng = np.random.default_rng(0)
    images = [photo_like(rng, HEIGHT, WIDTH), planar(photo_like(rng, HEIGHT, WIDTH))]
    for image, out in zip(images, as_pillow([primitive], images, device), strict=True):
        assert_nearly_same(out, reference(Image.fromarray(image)))


def test_a_warp_follows_a_flip_and_does_not_merge_with_a_resize():
    image = photo_like(np.random.default_rng(0), HEIGHT, WIDTH)
    primitive, reference = warp(HALF_PIXEL_SHIFT, "bilinear")
    [out] = as_pillow([p.Flip(True, True), primitive, p.Rescale(20, 30)], [image])
    assert_nearly_same(out, reference(Image.fromarray(image[::-1, ::-1])).resize((30, 20), Image.Resampling.BILINEAR))


def test_a_nearest_warp_picks_the_pixels_that_pillow_picks():
    image = photo_like(np.random.default_rng(0), HEIGHT, WIDTH)
    for coefficients in np.random.default_rng(0).normal(TURN, 0.1, (20, 6)).tolist():
        primitive, reference = warp(coefficients, "nearest")
        np.testing.assert_array_equal(as_pillow([primitive], [image])[0], reference(Image.fromarray(image)))


def test_floats_keep_their_precision():
    image = np.random.default_rng(0).random((HEIGHT, WIDTH, 3), np.float32)
    np.testing.assert_allclose(as_pillow([p.Tone(p.BLEND, 0.5)], [image])[0], image / 2)


@pytest.mark.sweep
def test_every_colour_gets_pillows_hue():
    colours = np.moveaxis(np.indices((256, 256, 256), np.uint8), 0, -1).reshape(4096, 4096, 3)
    [out] = as_pillow([p.Tone(p.HUE, 0.13)], [colours])
    assert_nearly_same(out, functional.adjust_hue(Image.fromarray(colours), 0.13))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_each_row_can_be_erased_to_its_own_colour(device):
    if device == "cuda":
        pytest.importorskip("triton")
    images = [np.zeros((4, 5, 3), np.uint8), planar(np.zeros((4, 5, 3), np.uint8))]
    out = as_pillow([p.Erase(1, 2, 2, 3, np.array([[1, 2.2, 3], [-4, 5, 300]]))], images, device)
    expected = np.zeros_like(out)
    expected[:, 1:3, 2:] = np.reshape([[1, 2, 3], [0, 5, 255]], (2, 1, 1, 3))
    np.testing.assert_array_equal(out, expected)
