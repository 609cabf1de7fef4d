"""The recipe for GANs, and the resizing that it relies on."""

import cv2
import numpy as np

import pixfeed as pf


def test_the_recipe_spans_minus_one_to_one():
    image = np.array([0, 64, 128, 255], np.uint8).repeat(4).reshape(4, 4)
    out = pf.Pipeline(pf.recipes.gan(4))(image)[:, 0, 0]
    assert out.dtype == np.float32
    assert out.min() == -1
    assert out.max() == 1
    np.testing.assert_allclose(out, [-1, -0.4980392, 0.0039216, 1], atol=1e-6)


def test_without_antialiasing_resizing_is_opencvs(rng):
    for _ in range(100):
        image = rng.integers(0, 256, (*rng.integers(1, 300, 2), 3), np.uint8)
        height, width = rng.integers(1, 130, 2).tolist()
        actual = pf.Pipeline(pf.Resize((height, width), antialias=False))(image)
        assert abs(actual.astype(int) - cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)).max() <= 1
    row = np.array([[0, 100, 200, 250]], np.uint8)
    assert pf.Pipeline(pf.Resize((1, 8), antialias=False))(row).ravel().tolist() == [0, 25, 75, 125, 175, 213, 238, 250]
