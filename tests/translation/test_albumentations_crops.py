"""Albumentations' flips, resizes, crops and pads, against the library itself."""

import albumentations as A
import cv2
import numpy as np
import pytest
from comparing import is_fused
from helpers import assert_same_distribution, encode, photo_like

import pixfeed as pf

FILTERS = [cv2.INTER_NEAREST, cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_AREA, cv2.INTER_LANCZOS4]
BOXES = [[8, 6, 30, 22], [25, 12, 44, 31]]


def named(transform):
    return type(transform).__name__


def noise(rng, *shape, dtype=np.uint8):
    """Sharp edges everywhere, which is where filters differ most."""
    if dtype == np.float32:
        return rng.random(shape, np.float32)
    return rng.choice([0, np.iinfo(dtype).max // 3, np.iinfo(dtype).max], shape).astype(dtype)


def assert_same_result(transform, image, mask, level=1):
    assert is_fused(transform, "array")
    theirs = transform(image=image, mask=mask)
    ours = pf.Pipeline(transform)({"image": image, "mask": mask})
    assert (ours["image"].shape, ours["image"].dtype) == (np.atleast_3d(theirs["image"]).shape, image.dtype)
    assert abs(ours["image"].astype(float) - np.atleast_3d(theirs["image"])).max() <= level, (transform, image.shape)
    assert np.array_equal(ours["mask"], theirs["mask"]), (transform, image.shape)


@pytest.mark.parametrize("interpolation", FILTERS)
@pytest.mark.parametrize(("dtype", "level"), [(np.uint8, 1), (np.uint16, 3), (np.float32, 1e-4)])
def test_resizes_have_opencvs_pixels(interpolation, dtype, level):
    rng = np.random.default_rng(0)
    sizes = [
        (64, 96, 32, 48),
        (30, 45, 90, 15),
        (1, 70, 9, 1),
        (288, 16, 352, 7),
        *rng.integers(2, 120, (20, 4)).tolist(),
    ]
    for number, (height, width, *new_size) in enumerate(sizes):
        image = noise(rng, height, width, [3, 1, 4][number % 3], dtype=dtype)
        mask = rng.integers(0, 256, (height, width), np.uint8)
        assert_same_result(A.Resize(*new_size, interpolation), image, mask, level)


FIXED = [
    A.HorizontalFlip(p=1),
    A.VerticalFlip(p=1),
    A.Resize(45, 45, area_for_downscale="image"),
    A.Resize(90, 90, cv2.INTER_CUBIC, area_for_downscale="image"),
    A.RandomScale((0.37, 0.37), p=1),
    A.RandomScale((-0.45, -0.45), area_for_downscale="image", p=1),
    A.LongestMaxSize(41),
    A.LongestMaxSize(max_size_hw=(30, 35)),
    A.LongestMaxSize(max_size_hw=(None, 70)),
    A.SmallestMaxSize(25),
    A.SmallestMaxSize(max_size_hw=(30, 35)),
    A.SmallestMaxSize(max_size_hw=(50, None)),
    A.CenterCrop(24, 30),
    A.CenterCrop(24, 70, pad_if_needed=True, pad_position="top_right", fill=9, fill_mask=7),
    A.RandomCrop(60, 70, pad_if_needed=True, border_mode=cv2.BORDER_REPLICATE),
    A.Crop(3, 5, 33, 30),
    A.Crop(3, 5, 70, 61, pad_if_needed=True, fill=(1, 2, 3)),
    A.Crop(3, 5, 70, 61, pad_if_needed=True, pad_position="bottom_left", border_mode=cv2.BORDER_REPLICATE),
    A.Pad((1, 2, 3, 4), fill=(123.675, 116.28, 300), fill_mask=255),
    A.Pad((3, 5), fill=(5, 6)),
    A.PadIfNeeded(64, 50),
    A.PadIfNeeded(None, 60, pad_height_divisor=32, position="bottom_right"),
    A.PadIfNeeded(150, 150, position="top_left", border_mode=cv2.BORDER_REFLECT_101),
    A.PadIfNeeded(150, 150, border_mode=cv2.BORDER_REFLECT),
    A.CropAndPad(px=(-3, 4, 5, -6), fill=114, fill_mask=3),
    A.CropAndPad(percent=(0.2, -0.1, -0.15, 0.3), keep_size=False, border_mode=cv2.BORDER_REPLICATE),
    A.CropAndPad(percent=-0.1),
    A.RandomResizedCrop((20, 30), scale=(1, 1), ratio=(3, 3)),
]


@pytest.mark.parametrize("transform", FIXED, ids=named)
def test_fixed_transforms(transform):
    rng = np.random.default_rng(0)
    for size in [(37, 53), (54, 48)]:
        assert_same_result(transform, noise(rng, *size, 3), rng.integers(0, 256, size, np.uint8))

    image = noise(rng, 37, 53, 3)
    if getattr(transform, "border_mode", None) not in (cv2.BORDER_REFLECT, cv2.BORDER_REFLECT_101):
        theirs = A.Compose([transform], A.BboxParams("pascal_voc", []))(image=image, bboxes=np.float32(BOXES))
        ours = pf.Pipeline(transform)({"image": image, "boxes": BOXES})
        np.testing.assert_allclose(ours["boxes"], theirs["bboxes"], atol=1e-3)

        points = np.float32([[0, 0], [20.5, 11], [36, 29], [52, 36]])
        compose = A.Compose([transform], keypoint_params=A.KeypointParams("xy"))
        assert is_fused(compose, "array")
        ours = pf.Pipeline(compose)(image=image, keypoints=points)
        np.testing.assert_allclose(ours["keypoints"], compose(image=image, keypoints=points)["keypoints"], atol=1e-3)


RANDOM = [
    A.HorizontalFlip(p=0.3),
    A.RandomScale((-0.5, 1)),
    A.LongestMaxSize([20, 30, 70]),
    A.PadIfNeeded(45, 60, position="random"),
    A.RandomCrop(30, 45),
    A.RandomCrop(30, 60, pad_if_needed=True, pad_position="random"),
    A.RandomResizedCrop((24, 24), p=0.8),
    A.RandomSizedCrop((20, 45), (30, 30), w2h_ratio=1.3),
    A.RandomCropFromBorders(0.1, 0.2, 0.3, 0.4),
    A.CropAndPad(px=(-4, 3), keep_size=False),
    A.CropAndPad(percent=(-0.2, 0.2), sample_independently=False),
    A.CropAndPad(px=((0, 2), (-5, -1), (-2, 2), (3, 9)), keep_size=False),
    A.BBoxSafeRandomCrop(0.3),
    A.RandomSizedBBoxSafeCrop(30, 30),
    A.AtLeastOneBBoxRandomCrop(20, 15, 0.4),
]


def features(sample):
    """Its size, and for a picture of coordinates, which part of the source it shows and where."""
    image = sample["image"]
    height, width, _ = image.shape
    places = image[[0, height // 2, -1], [0, width // 2, -1], :2]
    return [height, width, *np.rint(places / 4).ravel(), *np.round((image[..., 2] > 127).mean(axis=0)[[0, -1]], 1)]


def assert_same_draws(transform, count=500, **targets):
    rows, columns = np.indices((37, 53))
    image = np.uint8(np.dstack([4 * rows, 4 * columns, np.full_like(rows, 255)]))
    source = pf.Arrays([image] * count, **{name: [value] * count for name, value in targets.items()})
    batch = pf.Loader(source, transform, batch_size=count, seed=0, layout="NHWC", to="numpy", ragged="list").peek()
    ours = np.array([features({"image": one}) for one in batch["image"]])

    compose = A.Compose([transform], A.BboxParams("pascal_voc", []), seed=0)
    their_targets = {"bboxes": targets.pop("boxes", np.zeros((0, 4))), **targets}
    theirs = np.array([features(compose(image=image, **their_targets)) for _ in range(count)])
    for our_values, their_values in zip(ours.T, theirs.T, strict=True):
        assert_same_distribution(our_values, their_values)


@pytest.mark.parametrize("transform", RANDOM, ids=named)
def test_random_transforms_draw_alike(transform):
    assert is_fused(transform, "array")
    assert_same_draws(transform, boxes=np.float32(BOXES))


@pytest.mark.parametrize("count", [0, 1])
@pytest.mark.parametrize("transform", [A.BBoxSafeRandomCrop(0.4), A.AtLeastOneBBoxRandomCrop(20, 15, 1)], ids=named)
def test_crops_by_boxes_with_few_boxes(transform, count):
    assert_same_draws(transform, boxes=np.float32(BOXES)[:count])


def test_a_crop_after_a_resize_reads_the_right_window():
    rng = np.random.default_rng(0)
    image = photo_like(rng, 150, 210)
    mask = rng.integers(0, 256, (150, 210), np.uint8)
    for interpolation in FILTERS:
        for size in [(41, 47), (300, 50), (330, 420)]:
            transforms = [
                A.HorizontalFlip(p=1),
                A.Resize(*size, interpolation),
                A.VerticalFlip(p=1),
                A.Crop(9, 7, 40, 33),
            ]
            theirs = A.Compose(transforms)(image=image, mask=mask)
            ours = pf.Pipeline(transforms)({"image": image, "mask": mask})
            assert abs(ours["image"].astype(int) - theirs["image"]).max() <= 1
            assert np.array_equal(ours["mask"], theirs["mask"])


@pytest.mark.parametrize(
    "transform",
    [
        A.Resize(9, 9, mask_interpolation=cv2.INTER_LINEAR),
        A.Resize(9, 9, area_for_downscale="image_mask"),
        A.CropAndPad(px=3, fill=(0, 255)),
        A.Pad(1, fill_mask=(1, 2)),
    ],
    ids=named,
)
def test_what_would_differ_is_not_translated(transform):
    assert not is_fused(transform, "array")


def test_reflected_padding_is_not_translated_with_boxes():
    compose = A.Compose([A.PadIfNeeded(border_mode=cv2.BORDER_REFLECT)], A.BboxParams("coco", []))
    assert not is_fused(compose.transforms[0], "array")


@pytest.mark.parametrize("transform", [A.RandomCrop(20, 9), A.CenterCrop(9, 20), A.Crop(0, 15, 5, 20)], ids=named)
def test_a_small_image_is_refused(transform):
    with pytest.raises(Exception, match=r"the image is 10 x 10, smaller than .*pad_if_needed=True"):
        pf.Pipeline(transform)(np.zeros((10, 10, 3), np.uint8))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter's idle lanes divide by zero
@pytest.mark.parametrize("interpolation", FILTERS)
def test_a_gpu_resizes_alike(interpolation):
    pytest.importorskip("triton")
    rng = np.random.default_rng(0)
    images = [noise(rng, 30, 41, 3), noise(rng, 9, 33, 3)]
    transform = A.Resize(13, 18, interpolation)
    batch = pf.Loader(pf.Arrays(images), transform, batch_size=2, device="cuda", layout="NHWC").peek()
    for ours, image in zip(batch["image"].cpu().numpy(), images, strict=True):
        assert abs(ours.astype(int) - transform(image=image)["image"]).max() <= 1


@pytest.mark.parametrize("interpolation", FILTERS)
@pytest.mark.parametrize("orientation", [1, 6, 7])
def test_a_jpeg_is_resized_as_its_pixels_are(interpolation, orientation, tmp_path):
    """Its planes may lie sideways in memory."""
    path = tmp_path / "a.jpg"
    path.write_bytes(encode(noise(np.random.default_rng(0), 90, 130, 3), "JPEG", orientation))
    for size in [(70, 45), (5, 200)]:
        steps = [A.Crop(3, 5, 80, 88), A.HorizontalFlip(p=1), A.Resize(*size, interpolation)]
        image = pf.Loader(pf.Files([path]), steps, layout="NHWC").peek()["image"][0]
        assert np.array_equal(image, pf.Pipeline(steps)(pf.decode(path)))
