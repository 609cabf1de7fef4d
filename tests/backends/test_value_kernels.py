"""The kernels that have a quicker way for some sizes, types or weights, against plain references at every size."""

import cv2
import numpy as np
import pytest
from own_primitives import Drawing, planar, random_images

import pixfeed as pf
from pixfeed.plan import primitives as p

SHAPES = [(1, 1), (2, 70), (5, 21), (30, 22), (9, 64), (7, 600)]


def results(primitive, image, *later):
    """What the primitive makes of the image when that is interleaved, and when it is planar."""
    source = pf.Arrays([image, planar(image)])
    return pf.Loader(source, Drawing(primitive, *later), batch_size=2, layout="NHWC", to="numpy").peek()["image"]


def images(channels=3, dtype="uint8"):
    rng = np.random.default_rng(0)
    return [random_images(rng, 1, (*shape, channels), dtype)[0] for shape in SHAPES]


def squares(image, height, width, border):
    padded = np.pad(image, ((height // 2,) * 2, (width // 2,) * 2, (0, 0)), border)
    return np.lib.stride_tricks.sliding_window_view(padded, (height, width), (0, 1))


def assert_gives(primitive, image, expected, levels=0):
    """Both whole and under a later crop."""
    assert abs(results(primitive, image) - expected.astype(float)).max() <= levels
    top, left = image.shape[0] // 3, image.shape[1] // 5
    cropped = results(primitive, image, p.Window(top, left, max(top, 1), max(3 * left, 1)))
    part = expected[top : top + max(top, 1), left : left + max(3 * left, 1)]
    assert abs(cropped - part.astype(float)).max() <= levels


@pytest.mark.parametrize("reach", [1, 2, 7, 8, 20])
def test_averages_of_bytes_are_the_nearest_level(reach):
    side = 2 * reach + 1
    for image in [*images(), *images(1), np.full((3, 90, 2), 255, np.uint8)]:
        assert_gives(p.Average(reach), image, squares(image, side, side, "reflect").mean((3, 4)), levels=0.501)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("reach", [0, 1, 2, 3, 8])
def test_medians_are_exact(reach, dtype):
    side = 2 * reach + 1
    for image in images(2, dtype)[:-1]:
        image = image - 0.5 if dtype == "float32" else image
        assert_gives(p.Median(reach), image, np.median(squares(image, side, side, "edge"), (3, 4)))


@pytest.mark.parametrize("border", ["constant", "reflect"])
def test_short_weights_give_the_exact_sum_with_ties_to_even(border):
    weights = np.array([[0, -3, 0, 1, 2], [1, 0, 9, 0, -2], [0, 0, 1, 0, 0]]) / 8
    for image in [*images(), *images(1)]:
        expected = np.rint(np.tensordot(squares(image, 3, 5, border), weights)).clip(0, 255)
        assert_gives(p.Convolve(weights, border), image, expected)


def test_a_short_colour_matrix_gives_the_exact_sum_with_ties_to_even():
    matrix = np.array([[5, -2, 1], [0, 0, 4], [1, 2, 3]]) / 4
    offset = np.array([-20.5, 0, 255])
    for image in images():
        assert_gives(p.ColorMatrix(matrix, offset), image, np.rint(image @ matrix.T + offset).clip(0, 255))


@pytest.mark.parametrize(("hue", "saturation", "value"), [(0.013, 1.6, 0.7), (-0.011, 0.4, 1.35), (0.5, 1, 1)])
def test_hsv_of_bytes_is_within_a_level_of_opencvs(hue, saturation, value):
    levels = np.arange(256)
    tables = np.dstack([(levels + 180 * hue) % 180, levels * saturation + 1e-6, levels * value + 1e-6])
    for image in images():
        changed = cv2.LUT(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), tables.clip(0, 255).astype(np.uint8))
        expected = cv2.cvtColor(changed, cv2.COLOR_HSV2RGB)
        assert_gives(p.Hsv(hue, saturation_gain=saturation, value_gain=value), image, expected, levels=1)


@pytest.mark.parametrize("hue", [0, 0.3])
def test_hsv_is_within_a_level_of_opencvs_for_half_a_million_colours(hue):
    colours = np.random.default_rng(0).integers(0, 256, (512, 1024, 3), np.uint8)
    colours[0, :256] = np.arange(256)[:, None]
    hsv = cv2.cvtColor(colours, cv2.COLOR_RGB2HSV)
    hsv[..., 0] = (hsv[..., 0].astype(int) + round(180 * hue)) % 180
    assert abs(results(p.Hsv(hue), colours) - cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB).astype(int)).max() <= 1


@pytest.mark.parametrize("channels", [1, 2, 3])
def test_every_byte_finds_its_entry_of_a_table(channels):
    tables = np.random.default_rng(0).integers(0, 256, (channels, 256), np.uint8)
    for image in images(channels):
        assert_gives(p.Lut(tables), image, tables[np.arange(channels), image])


def test_hsv_of_deeper_types_loses_nothing():
    for image in images(dtype="float32"):
        hsv = cv2.cvtColor(image, cv2.COLOR_RGB2HSV) * (1, 1.2, 0.8) + (360 * 0.3, -0.1, 0.3)
        hsv = np.dstack([hsv[..., 0] % 360, hsv[..., 1:].clip(0, 1)]).astype(np.float32)
        assert_gives(p.Hsv(0.3, 1.2, -0.1, 0.8, 0.3), image, cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB), levels=1e-4)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_neighbouring_curves_are_one_pass_and_give_what_they_do_in_turn(dtype):
    curves = [p.Curve(1.2, -0.2, bias_unit="mean"), p.Curve(power=0.8), p.Curve(-1, 1)]
    image = expected = images(2, dtype)[-1]
    for curve in curves:
        expected = pf.Pipeline(Drawing(curve))(expected)
    loader = pf.Loader(pf.Arrays([image]), Drawing(*curves), layout="NHWC", to="numpy")
    assert loader.explain().count("curve:") == 1
    np.testing.assert_array_equal(loader.peek()["image"][0], expected)


@pytest.mark.parametrize(
    "primitive", [p.Speckle("add normal", 0, 0.1, 0.3, per_channel=False), p.Holes([[0, 1, 99, 400]], noise_key=0.3)]
)
def test_noise_does_not_depend_on_layout_or_crops(primitive):
    for image in images(4):
        assert_gives(primitive, image, results(primitive, image)[0])


@pytest.mark.parametrize("scale", [0.1, 0.25, 0.3, 0.7, 1])
def test_pixelate_gives_opencvs_two_resizes(scale):
    for image in images()[3:]:
        small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST)
        assert_gives(p.Pixelate(scale), image, cv2.resize(small, image.shape[1::-1], interpolation=cv2.INTER_NEAREST))


@pytest.mark.parametrize("channels", [3, 5])
def test_principal_colours_are_numpys_in_order_of_their_variance(channels):
    noise = images(channels)[-1].astype(float)
    image = (noise @ np.random.default_rng(0).dirichlet([0.4] * channels, channels).T).astype(np.uint8)
    centred = image.reshape(-1, channels) - image.mean(axis=(0, 1))
    variances, axes = np.linalg.eigh(np.cov(centred.T / 255, bias=True))
    for number in range(channels):
        axis = channels - 1 - number
        factors = np.eye(channels)[number] * 0.3 / variances[axis]
        shift = (0.3 * centred[:, number, None] * axes[:, axis]).reshape(image.shape)
        result = results(p.PrincipalColours(factors), image)
        assert min(abs(result - (image + sign * shift).clip(0, 255)).max() for sign in (1, -1)) < 0.6


@pytest.mark.sweep
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("shape", "quality"), [((3, 4, 3), 90), ((45, 70, 3), 100), ((70, 33, 4), 30), ((18, 41, 2), 1), ((20, 9, 1), 60)]
)
def test_a_gpus_jpeg_has_the_cpus_bytes(shape, quality):
    pytest.importorskip("triton")
    source = pf.Arrays(random_images(np.random.default_rng(0), 1, shape, "uint8"))
    jpeg = p.Jpeg(quality, as_opencv=quality != 100)
    for primitives in ([jpeg], [jpeg, p.Window(shape[0] - 3, shape[1] - 4, 2, 3)]):
        loaders = [pf.Loader(source, Drawing(*primitives), to="torch", device=device) for device in ("cpu", "cuda")]
        np.testing.assert_array_equal(*(loader.peek()["image"].cpu() for loader in loaders))
