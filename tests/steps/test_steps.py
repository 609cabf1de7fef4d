"""The resizes, crops, flips and conversions, each against torchvision; and the errors of bad arguments."""

import pickle

import numpy as np
import PIL
import pytest
import torch
from helpers import assert_same, assert_same_distribution, photo_like
from PIL import Image
from torchvision.transforms import InterpolationMode, functional, v2

import pixfeed as pf
from pixfeed.plan.primitives import BORDERS, Conventions, Images
from pixfeed.steps.randomness import Rng


def ours(step, image, seed=0):
    return pf.Pipeline([step])(image, seed)


def on_pillow(transform, image):
    return np.asarray(transform(Image.fromarray(image)))


def on_tensor(transform, image):
    return transform(torch.from_numpy(image).permute(2, 0, 1)).permute(1, 2, 0)


def white_of(dtype):
    return 1 if dtype == np.float32 else np.iinfo(dtype).max


def draw_window(step, height, width, count=1, seed=0):
    """Return the Window that a RandomResizedCrop draws for `count` images of one size."""
    rows = np.arange(count)
    images = Images(np.full(count, height), np.full(count, width), 3, "uint8", 255, rows)
    window, _ = step.draw(Rng(seed, 0, 0, rows), images)
    return window


def assert_resized_alike(actual, expected):
    if int(PIL.__version__.split(".")[0]) >= 13:
        assert_same(actual, expected)
    else:  # older Pillows order the two passes differently for some sizes
        assert actual.shape == expected.shape
        assert abs(actual.astype(int) - expected).mean() < 1


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic", "lanczos", "box", "hamming"])
@pytest.mark.reference("PIL", "13.1")
def test_resize_gives_pillows_pixels(interpolation, rng):
    for _ in range(150):
        image = rng.integers(0, 256, (*rng.integers(1, rng.choice([9, 60, 200]), 2), 3), np.uint8)
        size = rng.integers(1, rng.choice([9, 60, 200]), 2).tolist()
        expected = on_pillow(v2.Resize(size, InterpolationMode(interpolation)), image)
        assert_resized_alike(ours(pf.Resize(size, interpolation), image), expected)


@pytest.mark.parametrize(
    "options", [{"size": 17}, {"size": [40]}, {"size": 20, "max_size": 27}, {"size": None, "max_size": 33}]
)
def test_resize_gives_torchvisions_sizes(options, rng):
    for size in [(30, 30), *rng.integers(12, 120, (60, 2))]:
        image = np.zeros((*size, 3), np.uint8)
        assert ours(pf.Resize(**options), image).shape == on_pillow(v2.Resize(**options), image).shape


def test_shrinking_antialiases():
    chessboard = (np.indices((500, 500)).sum(0) % 2 * 255).astype(np.uint8)
    assert abs(ours(pf.Resize(64), chessboard) - 127.5).max() <= 1


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.parametrize("channels", [1, 2, 3, 6])
def test_resize_of_floats_matches_the_tensor_path(interpolation, antialias, channels, rng):
    for _ in range(12):
        image = rng.normal(size=(*rng.integers(2, 90, 2), channels)).astype(np.float32)
        size = rng.integers(2, 90, 2).tolist()
        expected = on_tensor(v2.Resize(size, InterpolationMode(interpolation), antialias=antialias), image)
        actual = ours(pf.Resize(size, interpolation, antialias=antialias), image)
        np.testing.assert_allclose(actual, expected, atol=2e-4)


@pytest.mark.parametrize(
    ("interpolation", "antialias"),
    [("bilinear", True), ("bilinear", False), ("bicubic", True), ("bicubic", False), ("lanczos", True)],
)
def test_a_resize_can_round_as_torch_does(interpolation, antialias, rng):
    for _ in range(40):
        image = rng.integers(0, 256, (*rng.integers(1, rng.choice([9, 200]), 2), 3), np.uint8)
        size = rng.integers(2, rng.choice([9, 200]), 2).tolist()
        step = pf.Resize(size, interpolation, antialias=antialias)
        step._set(conventions=Conventions(resize_rounding="torch"))
        batch = torch.from_numpy(image).permute(2, 0, 1)[None]
        expected = torch.nn.functional.interpolate(batch, size, mode=interpolation, antialias=antialias)
        expected = expected[0].permute(1, 2, 0).numpy()
        assert_same(ours(step, image), expected)
        crop = pf.CenterCrop(2)
        assert_same(pf.Pipeline([step, crop])(image), ours(crop, expected))


def test_a_resize_can_round_once(rng):
    image = rng.integers(0, 2, (41, 67, 3), np.uint8) * 255
    step = pf.Resize((90, 50), "bicubic")
    step._set(conventions=Conventions(resize_rounding="once"))
    expected = on_tensor(lambda tensor: functional.resize(tensor, [90, 50], InterpolationMode.BICUBIC), image)
    actual = ours(step, image)
    assert actual.dtype == np.uint8
    assert abs(actual.astype(int) - expected.numpy()).max() <= 1


@pytest.mark.parametrize("interpolation", ["lanczos", "box", "hamming"])
def test_the_filters_that_no_warp_has(interpolation, rng):
    image = rng.normal(size=(41, 67)).astype(np.float32)
    resize = pf.Resize((17, 90), interpolation)
    expected = Image.fromarray(image).resize((90, 17), Image.Resampling[interpolation.upper()])
    resized = ours(resize, image)
    np.testing.assert_allclose(resized[..., 0], expected, atol=1e-5)
    turn = pf.RandomRotation((20, 20), "bilinear")
    assert_same(pf.Pipeline([resize, turn])(image), ours(turn, resized))
    assert_same(pf.Pipeline([turn, resize])(image), ours(resize, ours(turn, image)))


def test_resize_can_set_one_side(rng):
    line = photo_like(rng, 45, 400)
    expected = np.asarray(Image.fromarray(line).resize((284, 32), Image.Resampling.BILINEAR))
    np.testing.assert_allclose(pf.Pipeline(pf.Resize((32, None)))(line), expected.astype(int), atol=1)
    assert pf.Pipeline(pf.Resize((32, None), max_size=100))(line).shape == (32, 100, 3)
    assert pf.Pipeline(pf.Resize((None, 4)))(line).shape == (1, 4, 3)


def test_resize_of_uint16_keeps_its_depth(rng):
    image = rng.integers(0, 65536, (41, 67, 2), np.uint16)
    actual = ours(pf.Resize((23, 90)), image)
    expected = on_tensor(v2.Resize((23, 90)), image.astype(np.float32))
    assert actual.dtype == np.uint16
    assert abs(actual - expected.numpy()).max() < 1.5


def test_a_nan_spreads_only_as_far_as_the_filter():
    image = np.ones((64, 64, 1), np.float32)
    image[0, 0] = np.nan
    assert np.isnan(ours(pf.Resize(32), image)).sum() == 1


def test_center_crop(rng):
    for height in range(3, 16):
        for width in range(3, 16):
            image = photo_like(rng, height, width)
            assert_same(ours(pf.CenterCrop((8, 9)), image), on_pillow(v2.CenterCrop((8, 9)), image))


@pytest.mark.parametrize("size", [(375, 500), (500, 333)])
def test_the_evaluation_recipe(size, rng):
    image = photo_like(rng, *size)
    expected = on_pillow(v2.Compose([v2.Resize(256), v2.CenterCrop(224)]), image)
    assert_resized_alike(pf.Pipeline([pf.Resize(256), pf.CenterCrop(224)])(image), expected)


@pytest.mark.parametrize("mode", BORDERS)
@pytest.mark.parametrize("padding", [3, (2, 5), (1, 0, 4, 2), 40, (-2, 3, 6, -1)])
def test_pad(mode, padding, rng, monkeypatch):
    # For negative padding, torchvision gives Pillow's crop NumPy integers, which Pillow 13.1 refuses.
    crop = Image.Image.crop
    monkeypatch.setattr(Image.Image, "crop", lambda image, box: crop(image, tuple(map(int, box))))
    fills = [0, 9, (1, 2, 3)] if mode == "constant" else [0]
    for image in (photo_like(rng, 7, 23), photo_like(rng, 30, 4)):
        for fill in fills:
            assert_same(ours(pf.Pad(padding, fill, mode), image), on_pillow(v2.Pad(padding, fill, mode), image))


@pytest.mark.parametrize("mode", BORDERS)
@pytest.mark.parametrize(
    "options",
    [{"size": 3}, {"size": (4, 5), "padding": (1, 2, 0, 1)}, {"size": (7, 4), "padding": 0, "pad_if_needed": True}],
)
def test_random_crop_makes_torchvisions_crops_equally_often(mode, options, rng):
    image = rng.integers(0, 256, (5, 6, 3), np.uint8)
    torch.manual_seed(0)
    expected = {on_pillow(v2.RandomCrop(**options, padding_mode=mode), image).tobytes() for _ in range(500)}
    source = pf.Arrays(np.broadcast_to(image, (6000, 5, 6, 3)))
    step = pf.RandomCrop(**options, padding_mode=mode)
    crops = pf.Loader(source, step, batch_size=6000, layout="NHWC").peek()["image"]
    found, counts = np.unique(crops, axis=0, return_counts=True)
    assert {crop.tobytes() for crop in found} == expected
    assert counts.min() > 0.75 * counts.mean()


@pytest.mark.parametrize(
    ("size", "options"),
    [
        ((375, 500), {}),
        ((30, 500), {}),
        ((9, 7), {"scale": (0.0, 1.0)}),
        ((200, 60), {"scale": (0.6, 2), "ratio": (1, 3)}),
    ],
)
def test_random_resized_crop_has_torchvisions_distribution(size, options):
    torch.manual_seed(0)
    count = 4000
    height, width = size
    reference = v2.RandomResizedCrop(8, **options)
    image = torch.empty(3, height, width)
    expected = [reference.make_params([image]) for _ in range(count)]
    window = draw_window(pf.RandomResizedCrop(8, **options), height, width, count)
    measures = (
        lambda crop: crop["top"],
        lambda crop: crop["left"],
        lambda crop: crop["height"],
        lambda crop: crop["width"],
        lambda crop: crop["height"] * crop["width"],
        lambda crop: crop["width"] / crop["height"],
        lambda crop: crop["top"] * width + crop["left"] * height,  # shows if the two offsets are not independent
    )
    for measure in measures:
        assert_same_distribution(measure(vars(window)), [measure(crop) for crop in expected])


def test_random_resized_crop_is_a_crop_and_then_a_resize(rng):
    image = photo_like(rng, 90, 130)
    step = pf.RandomResizedCrop((31, 47))
    for seed in range(20):
        window = draw_window(step, 90, 130, seed=seed)
        box = (window.top.item(), window.left.item(), window.height.item(), window.width.item())
        expected = on_pillow(lambda x, box=box: v2.functional.resized_crop(x, *box, [31, 47]), image)
        assert_resized_alike(ours(step, image, seed), expected)


@pytest.mark.parametrize(("step", "axis"), [(pf.RandomHorizontalFlip, 1), (pf.RandomVerticalFlip, 0)])
def test_flips(step, axis, rng):
    for dtype in (np.uint8, np.uint16, np.float32):
        for shape in ((5, 7, 3), (18, 37, 1), (4, 50, 3), (6, 33, 5)):
            image = rng.integers(0, 256, shape).astype(dtype)
            assert_same(ours(step(1), image), np.flip(image, axis))
            assert_same(ours(step(0), image), image)
    source = pf.Arrays(np.broadcast_to(np.eye(2, dtype=np.uint8), (4000, 2, 2)))
    images = pf.Loader(source, step(0.3), batch_size=4000).peek()["image"]
    share_flipped = images[:, 0, 0, 1].mean()
    assert 0.27 < share_flipped < 0.33


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("channels", [1, 3, 5, 19])
def test_normalize(dtype, channels, rng):
    white = white_of(dtype)
    image = (rng.random((23, 21, channels)) * white).astype(dtype)
    mean = rng.random(channels)
    std = rng.random(channels) + 0.2
    actual = ours(pf.Normalize(mean, std), image)
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, (image / white - mean) / std, atol=1e-6)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([pf.Normalize(1353, 245)], "is for deeper ones"),
        ([pf.ToDtype("uint16", scale=True), pf.Normalize(127.5, 127.5)], "may be for 8-bit levels"),
        ([pf.ToDtype("float32", scale=True), pf.Normalize(127.5, 127.5)], "0 to 1 scale"),
        ([pf.ToDtype("float32"), pf.Resize(4), pf.Normalize(0.5, 0.5)], "still go from 0 to 255"),
        ([pf.Normalize((0.5, 0.5), 0.5)], "2 values for an image with 3 channels"),
        ([pf.Pad(1, fill=300)], "from 0 to 255"),
        ([pf.Pad(-4)], "empty"),
        ([pf.Resize(10**6)], "over the limit"),
        ([pf.RandomCrop(9)], r"steps\[0\], RandomCrop.*the image is 8 x 8, smaller than the 9 x 9 crop"),
    ],
)
def test_steps_that_do_not_fit_the_image(steps, message):
    with pytest.raises(pf.SampleError, match=message):
        pf.Pipeline(steps)(np.zeros((8, 8, 3), np.uint8))


def test_normalize_on_the_scale_of_unscaled_floats():
    image = np.array([[0, 64, 128, 255]], np.uint8)
    actual = pf.Pipeline([pf.ToDtype("float32"), pf.Normalize(127.5, 127.5)])(image)
    np.testing.assert_allclose(actual.ravel(), [-1, -0.4980392, 0.0039216, 1], atol=1e-6)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("before", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("after", [torch.uint8, torch.uint16, torch.float32])
def test_to_dtype(before, after, scale, rng):
    highest = white_of(before) if scale else 255.9
    image = (rng.random((40, 37, 3)) * highest).astype(before)
    assert_same(ours(pf.ToDtype(after, scale), image), on_tensor(v2.ToDtype(after, scale), image).numpy())


def test_to_dtype_clips():
    assert ours(pf.ToDtype(np.uint8), np.array([[-5, 300, np.nan, 7.9]], np.float32)).ravel().tolist() == [0, 255, 0, 7]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_floats_round_as_torchs_do(dtype, rng):
    halfway = np.arange(1 << 20, dtype=np.uint32) << 12
    bits = np.concatenate([halfway, halfway + 1, rng.integers(0, 1 << 32, 1 << 18, np.uint32)])
    image = bits.view(np.float32).reshape(1, -1, 256, 1)
    actual = pf.Loader(pf.Arrays(image), pf.ToDtype(dtype), to="torch", layout="NHWC").peek()["image"]
    torch.testing.assert_close(actual, torch.from_numpy(image).to(dtype), rtol=0, atol=0, equal_nan=True)
    assert ours(pf.ToDtype(dtype), np.full((1, 1), 3, np.uint8)).dtype.name == str(dtype).removeprefix("torch.")


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: pf.Resize(0), ValueError, "size must be from 1"),
        (lambda: pf.Resize(2.5), TypeError, "whole number"),
        (lambda: pf.Resize((1, 2, 3)), ValueError, "1 or 2 values"),
        (lambda: pf.Resize(None), TypeError, "max_size"),
        (lambda: pf.Resize(9, max_size=9), ValueError, "max_size must be from 10"),
        (lambda: pf.Resize((9, 9), max_size=20), ValueError, "one number"),
        (lambda: pf.Resize(9, "sinc"), ValueError, "'nearest', 'bilinear', 'bicubic', 'lanczos'"),
        (lambda: pf.RandomRotation(9, "lanczos"), ValueError, "'nearest', 'bilinear', 'bicubic'"),
        (lambda: pf.CenterCrop("big"), TypeError, "whole number"),
        (lambda: pf.RandomCrop(8, padding=-1), ValueError, "padding"),
        (lambda: pf.RandomCrop(8, padding=(1, 2, 3)), ValueError, "1 or 2 or 4"),
        (lambda: pf.Pad(1, padding_mode="wrap"), ValueError, "padding_mode"),
        (lambda: pf.Pad(1, fill=float("nan")), ValueError, "finite"),
        (lambda: pf.RandomResizedCrop(8, scale=(0.9, 0.1)), ValueError, "scale"),
        (lambda: pf.RandomResizedCrop(8, ratio=(0, 1)), ValueError, "ratio"),
        (lambda: pf.RandomHorizontalFlip(50), ValueError, "probability"),
        (lambda: pf.Normalize(0.5, 0), ValueError, "std"),
        (lambda: pf.Normalize(pf.IMAGENET_MEAN, pf.IMAGENET_STD[:2]), ValueError, "3 values and std has 2"),
        (lambda: pf.Views([pf.JointHeatmaps()]), ValueError, "JointHeatmaps must come after Views"),
        (lambda: pf.ToDtype("int64"), ValueError, "dtype"),
        (lambda: pf.Pipeline([pf.RandomHorizontalFlip]), TypeError, "call it"),
        (lambda: pf.Pipeline([8]), TypeError, "int, and not a step"),
    ],
)
def test_a_bad_argument_raises_at_once(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_steps_are_values():
    for step in (
        *pf.recipes.cifar(),
        *pf.recipes.imagenet_train(),
        pf.Resize([9], InterpolationMode.BICUBIC),
        pf.Pad([1, 2]),
    ):
        unpickled = pickle.loads(pickle.dumps(step))
        retyped = eval(str(step), vars(pf))
        assert {step} == {unpickled, retyped}  # as sets, so that their hashes must agree too


def test_a_step_is_shown_without_its_defaults():
    assert str(pf.Pad(1)) == "Pad(padding=(1, 1, 1, 1))"
    assert str(pf.MotionBlur(p=1)) == "MotionBlur(p=1.0)"
