"""Albumentations' changes of colour, filters, noise and dropout, against the library itself."""

import inspect
import pickle

import albumentations as A
import numpy as np
import pytest
from comparing import is_fused
from helpers import assert_same_distribution, photo_like

import pixfeed as pf

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # Albumentations' own, about grey images

PUBLIC = ["RandomBrightnessContrast", "RandomGamma", "HueSaturationValue", "RGBShift", "ChannelShuffle", "Blur"]
PUBLIC += ["MedianBlur", "MotionBlur", "Sharpen", "ImageCompression", "CoarseDropout"]
UNCHANGED = {"brightness": 0, "contrast": 0, "saturation": 0, "hue": 0}


def both(value):
    return value, value


def picture(channels=3, dtype="uint8", shape=(45, 70)):
    pixels = photo_like(np.random.default_rng(0), *shape, channels)
    pixels[:9] = np.random.default_rng(1).integers(0, 256, pixels[:9].shape)
    return pixels if dtype == "uint8" else (pixels / 255).astype(dtype)


def theirs(transform, image):
    """Where a float64 statistic has made their result float64, it is made float32 as their manual says."""
    result = np.atleast_3d(transform(image=image.copy())["image"])
    return result.astype(np.float32) if result.dtype == np.float64 else result


def ours(transform, image, count=1):
    """`count` results, as (count, H, W, C)."""
    assert is_fused(transform, "array")
    loader = pf.Loader(pf.Arrays([image] * count), transform, batch_size=count, seed=0, layout="NHWC", to="numpy")
    return loader.peek()["image"]


def assert_within(levels, actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    level = 1 if expected.dtype == np.uint8 else 1 / 255
    assert abs(actual.astype(float) - expected).max() <= (levels + 0.01) * level


def described(case):
    return case if isinstance(case, str) else None


# A name, arguments with which nothing that matters is drawn, and by how many levels uint8 results may differ.
FIXED = [
    ("RandomBrightnessContrast", {"brightness_limit": both(-0.13), "contrast_limit": both(0.27)}, 0),
    ("RandomBrightnessContrast", {"brightness_limit": both(0.3), "contrast_limit": 0, "brightness_by_max": False}, 0),
    (
        "RandomBrightnessContrast",
        {"brightness_limit": both(0.13), "contrast_limit": both(0.2), "ensure_safe_range": True},
        1,
    ),
    ("RandomGamma", {"gamma_limit": both(63)}, 1),
    ("RandomGamma", {"gamma_limit": both(170)}, 1),
    ("HueSaturationValue", {"hue_shift_limit": both(-13.4), "sat_shift_limit": both(27.7), "val_shift_limit": 0}, 1),
    (
        "HueSaturationValue",
        {"hue_shift_limit": both(20), "sat_shift_limit": both(-60), "val_shift_limit": both(-9.5)},
        1,
    ),
    ("HueSaturationValue", {"hue_shift_limit": 0, "sat_shift_limit": 0, "val_shift_limit": 0}, 0),
    ("RGBShift", {"r_shift_limit": both(12.6), "g_shift_limit": both(-0.1), "b_shift_limit": both(-30)}, 0),
    ("Blur", {"blur_limit": (3, 3)}, 0),
    ("Blur", {"blur_limit": (15, 15)}, 1),
    ("Blur", {"blur_limit": (20, 20)}, 1),
    ("MedianBlur", {"blur_limit": 3}, 0),
    ("MedianBlur", {"blur_limit": (5, 5)}, 0),
    ("MedianBlur", {"blur_limit": (7, 7)}, 0),
    ("MedianBlur", {"blur_limit": (17, 17)}, 0),
    (
        "MotionBlur",
        {"blur_limit": (9, 9), "allow_shifted": False, "angle_range": both(110), "direction_range": both(0.4)},
        1,
    ),
    ("Sharpen", {"alpha": both(0.4), "lightness": both(0.7)}, 1),
    ("ImageCompression", {"quality_range": both(30)}, 0),
    ("ColorJitter", UNCHANGED | {"brightness": both(1.37)}, 0),
    ("ColorJitter", UNCHANGED | {"contrast": both(0.63)}, 1),
    ("ColorJitter", UNCHANGED | {"saturation": both(1.63)}, 1),
    ("ColorJitter", UNCHANGED | {"hue": both(-0.13)}, 1),
    ("GaussianBlur", {"sigma_limit": both(1.7)}, 1),
    ("GaussianBlur", {"blur_limit": (4, 4), "sigma_limit": both(3)}, 1),
    ("Emboss", {"alpha": both(0.4), "strength": both(0.6)}, 1),
    ("Defocus", {"radius": both(3), "alias_blur": both(0.5)}, 1),
    ("Defocus", {"radius": both(10), "alias_blur": both(1.5)}, 1),
    ("CLAHE", {"clip_limit": both(3), "tile_grid_size": (4, 3)}, 2),
    ("UnsharpMask", {"blur_limit": (5, 5), "alpha": both(0.4)}, 2),
    ("UnsharpMask", {"blur_limit": (9, 9), "alpha": both(1), "threshold": 0}, 1),
    ("UnsharpMask", {"blur_limit": (13, 13), "alpha": both(1), "threshold": 30}, 1),
    ("UnsharpMask", {"blur_limit": (7, 7), "sigma_limit": both(3), "alpha": both(1)}, 1),
    ("Downscale", {}, 0),
    ("Downscale", {"scale_range": both(0.3)}, 0),
    ("Downscale", {"scale_range": both(0.87)}, 0),
    ("Equalize", {}, 1),
    ("Equalize", {"mode": "pil"}, 0),
    ("ToGray", {}, 1),
    ("ToGray", {"num_output_channels": 1}, 1),
    ("ToGray", {"num_output_channels": 4, "method": "average"}, 0),
    ("ToSepia", {}, 1),
    ("ToRGB", {}, 0),
    ("InvertImg", {}, 0),
    ("Solarize", {"threshold_range": both(0.3)}, 0),
    ("Posterize", {"num_bits": 3}, 0),
    ("RandomToneCurve", {"scale": 0}, 1),
    ("MultiplicativeNoise", {"multiplier": both(1.27)}, 0),
    ("MultiplicativeNoise", {"multiplier": both(1.27), "per_channel": True}, 1),
    ("MultiplicativeNoise", {"multiplier": both(1.27), "elementwise": True}, 1),
    ("GaussNoise", {"std_range": both(0), "mean_range": both(-0.1)}, 0),
    ("GridDropout", {"holes_number_xy": (5, 7), "random_offset": False, "shift_xy": (7, 1), "fill": 1}, 0),
    ("CoarseDropout", {"hole_height_range": both(45), "hole_width_range": both(70), "fill": 1}, 0),
    ("Normalize", {}, 0),
    ("Normalize", {"mean": 0.5, "std": (0.2, 0.3), "max_pixel_value": 2}, 0.1),
    *[("Normalize", {"normalization": name}, 0) for name in ("image", "image_per_channel", "min_max")],
    ("Normalize", {"normalization": "min_max_per_channel"}, 0),
    ("ToFloat", {}, 0),
    ("ToFloat", {"max_value": 100}, 0),
    ("NoOp", {}, 0),
]


# ColorJitter's result would depend on its order, since even a change that does nothing else may clip.
# UnsharpMask clips each of the two images that it blends.
AFTER_NORMALIZE = [case for case in FIXED if case[0] not in ("Normalize", "ColorJitter", "UnsharpMask")]


@pytest.mark.parametrize(("channels", "dtype"), [(3, "uint8"), (1, "uint8"), (3, "float32")])
@pytest.mark.parametrize(("name", "arguments", "levels"), FIXED, ids=described)
def test_it_gives_their_pixels(name, arguments, levels, channels, dtype):
    transform = getattr(A, name)(**arguments, p=1)
    image = picture(channels, dtype)
    expected = theirs(transform, image)
    assert_within(levels, ours(transform, image)[0], expected)
    if name in PUBLIC and dtype == "uint8":
        assert_within(levels, pf.Pipeline(getattr(pf, name)(**arguments, p=1))(image), expected)


@pytest.mark.parametrize(("name", "arguments", "levels"), AFTER_NORMALIZE, ids=described)
@pytest.mark.filterwarnings("ignore:invalid value encountered in power")
def test_after_normalize_it_gives_their_floats(name, arguments, levels):
    """Most clip them to 0 and 1. That is seldom what was meant, but it is what their users train on."""
    transform = getattr(A, name)(**arguments, p=1)
    expected = theirs(transform, theirs(A.Normalize(), picture()))
    [actual] = ours([A.Normalize(), transform], picture())
    is_number = ~np.isnan(expected)  # which a power of a negative value is not
    is_close = abs(actual - expected)[is_number] <= (levels + 0.01) / 255
    assert is_close.mean() > 0.99  # since a value on the edge between two bytes may take either


@pytest.mark.parametrize("channels", [2, 5])
def test_image_compression_takes_any_channels(channels):
    transform = A.ImageCompression(quality_range=(30, 30), p=1)
    expected = theirs(transform, picture(channels))
    assert_within(0, ours(transform, picture(channels))[0], expected)
    assert_within(0, ours([transform, A.Crop(41, 26, 60, 33)], picture(channels))[0], expected[26:33, 41:60])


def test_from_float_rounds_and_clips():
    image = picture(dtype="float32") * 1.3 - 0.1
    for transform in (A.FromFloat(), A.FromFloat("uint16", max_value=1000)):
        actual = ours(transform, image)[0]
        expected = theirs(transform, image)
        assert actual.dtype == expected.dtype
        assert abs(actual.astype(int) - expected).max() <= 1


def test_images_that_are_not_chosen_do_not_go_through_bytes():
    image = picture(dtype="float32") * 0.987
    results = ours(A.ImageCompression(quality_range=(10, 10), p=0.5), image, 12)
    is_same = (results == image).all(axis=(1, 2, 3))
    assert 0 < is_same.sum() < len(results)
    assert_within(0, results[is_same.argmin()], theirs(A.ImageCompression(quality_range=(10, 10), p=1), image))


RANDOM = [
    *[(name, {}) for name in PUBLIC],
    ("MotionBlur", {"blur_limit": (5, 11), "angle_range": (10, 80), "direction_range": (-1, 0)}),
    ("CoarseDropout", {"num_holes_range": (2, 6), "hole_height_range": (2, 99), "hole_width_range": (1, 4)}),
    ("CoarseDropout", {"fill": "random"}),
    ("CoarseDropout", {"fill": "random_uniform"}),
    ("GridDropout", {}),
    ("GridDropout", {"unit_size_range": (4, 9), "ratio": 0.7}),
    ("Erasing", {"fill": (9, 99, 199)}),
    ("XYMasking", {"num_masks_x": (1, 3), "num_masks_y": 1, "mask_x_length": (1, 5), "mask_y_length": 6}),
    ("ColorJitter", {}),
    ("GaussianBlur", {}),
    ("GaussianBlur", {"blur_limit": 5}),
    ("AdvancedBlur", {"sigma_x_limit": (2, 3), "rotate_limit": (20, 60)}),
    ("Defocus", {}),
    ("GaussNoise", {}),
    ("GaussNoise", {"std_range": (0.005, 0.01), "per_channel": False}),
    ("AdditiveNoise", {}),
    ("AdditiveNoise", {"spatial_mode": "shared"}),
    ("AdditiveNoise", {"noise_type": "gaussian", "spatial_mode": "per_pixel"}),
    ("MultiplicativeNoise", {"elementwise": True, "per_channel": True}),
    ("PixelDropout", {"dropout_prob": 0.2, "drop_value": None}),
    ("PixelDropout", {"dropout_prob": 0.2, "per_channel": True}),
    ("ChannelDropout", {"channel_drop_range": (1, 2), "fill": 7}),
    ("Posterize", {"num_bits": [(1, 3), (4, 4), (5, 7)]}),
    ("SaltAndPepper", {"amount": (0.3, 0.9), "salt_vs_pepper": (0.1, 0.9)}),
    ("ISONoise", {}),
    ("ISONoise", {"intensity": (0.8, 3), "color_shift": (0.9, 1)}),
    ("FancyPCA", {"alpha": 3}),
    ("RandomToneCurve", {"per_channel": True}),
]


def measures(results, image):
    """For each result: how much it has changed, in which way, and where."""
    change = results.astype(float) - image
    size = abs(change)
    return [
        size.mean(axis=(1, 2, 3)),
        change[..., 0].mean(axis=(1, 2)),
        (change[..., 0] - change[..., 2]).std(axis=(1, 2)),
        size[:, :5].mean(axis=(1, 2, 3)),
        size[:, :, -5:].mean(axis=(1, 2, 3)),
        (change[:, 1:, 1:] * image[:-1, :-1]).mean(axis=(1, 2, 3)) / 255,
    ]


@pytest.mark.parametrize(("name", "arguments"), RANDOM, ids=described)
def test_it_draws_as_they_do(name, arguments):
    count = 300
    transform = getattr(A, name)(**arguments, p=0.8)
    transform.set_random_seed(0)
    image = picture(shape=(21, 32))
    expected = np.array([theirs(transform, image) for _ in range(count)])
    for our_values, their_values in zip(
        measures(ours(transform, image, count), image), measures(expected, image), strict=True
    ):
        dither = np.random.default_rng(0).normal(0, 0.1, (2, count))  # or a rounding would tell few outcomes apart
        assert_same_distribution(our_values + dither[0], their_values + dither[1])


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_step_has_their_arguments_and_defaults(name):
    def defaults(library):
        return [(one.name, one.default) for one in inspect.signature(getattr(library, name)).parameters.values()]

    assert defaults(pf) == defaults(A)


def test_holes_do_not_depend_on_the_other_images_of_a_batch():
    images = [picture(shape=(21, 32)), picture(shape=(70, 23)), picture(shape=(9, 90))]
    transform = A.GridDropout(unit_size_range=(3, 7), fill="random_uniform", p=1)

    def results(batch_size):
        steps = pickle.loads(pickle.dumps(pf.Pipeline(transform).steps))
        loader = pf.Loader(
            pf.Arrays(images[:batch_size]), steps, batch_size=batch_size, seed=0, ragged="list", to="numpy"
        )
        return loader.peek()["image"]

    np.testing.assert_array_equal(results(1)[0], results(3)[0])


@pytest.mark.parametrize("fill_mask", [None, 300])
def test_masks_have_the_images_holes_only_if_asked(fill_mask):
    steps = [A.CoarseDropout((3, 5), fill=7, fill_mask=fill_mask, p=1), pf.RandomCrop(30), pf.RandomHorizontalFlip(1)]
    sample = pf.Pipeline(steps, seed=0)({"image": np.zeros((40, 50, 3), np.uint8), "mask": np.ones((40, 50), np.int64)})
    is_hole = sample["image"][..., 0] == 7
    assert is_hole.any()
    np.testing.assert_array_equal(sample["mask"], np.where(is_hole, fill_mask or 1, 1))


@pytest.mark.parametrize(
    "transform",
    [
        A.Compose([A.CoarseDropout()], bbox_params=A.BboxParams("pascal_voc")),
        A.Compose([A.GridDropout()], keypoint_params=A.KeypointParams("xy")),
        A.CoarseDropout(fill="inpaint_ns"),
        A.ImageCompression("webp"),
        A.Sharpen(method="gaussian"),
        A.GaussNoise(noise_scale_factor=0.5),
        A.GaussianBlur(sigma_limit=0),
        A.Equalize(by_channels=False),
        A.ToGray(method="pca"),
        A.ToGray(1),
        A.Downscale(interpolation_pair={"downscale": 3, "upscale": 1}),
        A.Normalize(p=0.5),
        A.PixelDropout(mask_drop_value=1),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_what_would_differ_is_not_translated(transform):
    assert not is_fused(transform, "array")
