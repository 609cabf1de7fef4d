"""The crops that decide by the mask, and the mechanism by which a step sees it."""

import re
from dataclasses import dataclass, field

import albumentations as A
import numpy as np
import pytest
from helpers import assert_same, assert_same_distribution, encode, photo_like, write

import pixfeed as pf
from pixfeed.fields import masks_so_far


@dataclass(frozen=True)
class Look(pf.Step):
    """Keeps the masks that it is shown."""

    seen: list = field(default_factory=list)

    needs = ("mask",)

    def draw(self, rng, images):
        self.seen.extend(images.masks.each(lambda row, mask: mask.copy()))
        return []


def one_batch(source, steps, **options):
    return pf.Loader(source, steps, batch_size=len(source), seed=0, layout="NHWC", **options).peek()


def with_places(mask, count):
    """Samples whose images say where each pixel was."""
    image = np.uint8(np.dstack([*np.indices(mask.shape[:2]), np.zeros(mask.shape[:2])]))
    return pf.Arrays([image] * count, mask=[mask] * count)


@pytest.fixture
def folder(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(7):
        size = (40 + 3 * number, 61 - number)
        mask = photo_like(rng, *size, 1)[..., 0] // 40
        files = {
            f"images/{number}.jpg": encode(photo_like(rng, *size), "JPEG"),
            f"masks/{number}.png": encode(mask, "PNG"),
        }
        write(tmp_path, files)
    return tmp_path


@pytest.mark.parametrize("from_files", [True, False])
@pytest.mark.parametrize("crops", [[], [pf.NRandomCrop(30, 3)]])
def test_a_step_sees_the_mask_that_a_batch_would_have(folder, from_files, crops, monkeypatch):
    monkeypatch.setattr(masks_so_far, "_CHUNK_PIXELS", 7000)
    source = pf.MaskFolder(folder / "images", folder / "masks")
    if not from_files:
        source = pf.Arrays([one["image"] for one in source], mask=[np.int64(one["mask"]) for one in source])
    steps = [pf.RandomScale((0, 0.5)), pf.RandomHorizontalFlip(), pf.RandomRotation(30), pf.Pad(2), *crops]
    look = Look()
    one_batch(source, [*steps, look, pf.CenterCrop(9)], fields=("image",), threads=2)
    expected = one_batch(source, steps, ragged="list")["mask"]
    assert len(look.seen) == len(expected)
    for seen, mask in zip(look.seen, expected, strict=True):
        assert_same(seen, mask)


def test_a_step_in_a_choice_sees_only_its_rows(folder):
    source = pf.MaskFolder(folder / "images", folder / "masks")
    look = Look()
    batch = one_batch(source, pf.RandomApply([pf.Pad(50), look]), ragged="list")
    padded = [mask for mask in batch["mask"] if len(mask) > 100]
    assert 0 < len(padded) == len(look.seen) < len(source)
    for seen, mask in zip(look.seen, padded, strict=True):
        assert_same(seen, mask)


@pytest.mark.parametrize("side", [8, 32])
def test_a_mask_at_another_scale_is_seen_at_the_images(side):
    mask = np.uint8([[1, 2], [3, 4]]).repeat(side // 2, 0).repeat(side // 2, 1)
    look = Look()
    pf.Pipeline([pf.RandomVerticalFlip(1), look])({"image": np.zeros((16, 16, 3), np.uint8), "mask": mask})
    assert_same(look.seen[0], np.uint8([[3, 4], [1, 2]]).repeat(8, 0).repeat(8, 1))


def test_only_the_images_window_is_decoded(folder):
    loader = pf.Loader(pf.MaskFolder(folder / "images", folder / "masks"), pf.CropNonEmptyMaskIfExists(8, 10))
    window = re.search(r"read: rows (\d+) to (\d+), columns (\d+) to (\d+)", loader.explain())
    top, bottom, left, right = map(int, window.groups())
    assert (bottom - top, right - left) == (8, 10)


def test_a_damaged_mask_is_named(folder):
    path = folder / "masks/3.png"
    path.write_bytes(path.read_bytes()[:90])
    with pytest.raises(pf.SampleError, match=r"3\.png"):
        one_batch(pf.MaskFolder(folder / "images", folder / "masks"), pf.ClassBalancedCrop(8), fields=("image",))


def spotted(dtype=np.uint8):
    mask = np.zeros((40, 70), dtype)
    mask[3:5, 60:66] = 1
    mask[30:33, 20:22] = 2
    mask[15:25, 40:50] = 7
    return mask


@pytest.mark.parametrize(
    ("mask", "options"),
    [
        (spotted(), {}),
        (spotted(), {"ignore_values": [7]}),
        (spotted(np.float32), {"ignore_values": [7], "p": 1}),
        (np.dstack([spotted() == 7, spotted() == 1, spotted() == 2]).astype(np.uint8), {"ignore_channels": [0]}),
        (0 * spotted(), {}),
    ],
)
def test_crop_non_empty_mask_draws_as_albumentations(mask, options):
    transform = A.CropNonEmptyMaskIfExists(12, 16, **options)
    source = with_places(mask, 600)
    ours = one_batch(source, pf.CropNonEmptyMaskIfExists(12, 16, **options))
    assert ours["mask"].reshape(600, -1).any(axis=1).all() == mask.any()
    assert_same(one_batch(source, transform)["image"], ours["image"])

    transform.set_random_seed(0)
    image = source[0]["image"]
    theirs = np.array([transform(image=image, mask=mask)["image"][0, 0] for _ in range(600)])
    for axis in range(2):
        assert_same_distribution(ours["image"][:, 0, 0, axis], theirs[:, axis])


def test_padding_is_not_foreground():
    batch = one_batch(with_places(spotted(), 50), [pf.PadIfNeeded(200, 200), pf.CropNonEmptyMaskIfExists(4, 4)])
    assert np.isin(batch["mask"], (1, 2, 7)).any(axis=(1, 2)).all()


def balanced_corner(rng, mask, size, ignored):
    """The rule in plain NumPy."""
    for _ in range(11):
        top, left = rng.integers(0, np.array(mask.shape) - size + 1)
        values = mask[top : top + size, left : left + size]
        counts = np.unique(values[values != ignored], return_counts=True)[1]
        if len(counts) > 1 and counts.max() / counts.sum() < 0.75:
            break
    return top, left


@pytest.mark.parametrize(
    ("values", "dtype", "ignore_index", "ignored"),
    [((0, 3, 255), np.uint8, None, 255), ((0, 255, 0), np.uint8, None, None), ((700, 5, -1), np.int64, -1, -1)],
)
def test_class_balanced_crop_follows_the_rule(values, dtype, ignore_index, ignored):
    mask = np.full((40, 70), values[0], dtype)
    mask[5:20, 45:] = values[1]
    mask[22:, :30] = values[2]
    ours = one_batch(with_places(mask, 500), pf.ClassBalancedCrop(16, ignore_index=ignore_index))["image"][:, 0, 0]
    rng = np.random.default_rng(0)
    expected = np.array([balanced_corner(rng, mask, 16, ignored) for _ in range(500)])
    for axis in range(2):
        assert_same_distribution(ours[:, axis], expected[:, axis])


def test_class_balanced_crop_pads_a_small_image():
    out = pf.Pipeline(pf.ClassBalancedCrop((50, 20), fill=9))(
        {"image": np.ones((40, 70, 3), np.uint8), "mask": spotted()}
    )
    assert (out["image"][:40] == 1).all() and (out["image"][40:] == 9).all() and (out["mask"][40:] == 255).all()


@pytest.mark.parametrize("step", [pf.ClassBalancedCrop(4), pf.CropNonEmptyMaskIfExists(4, 4)])
def test_they_refuse_a_sample_with_no_mask(step):
    with pytest.raises(ValueError, match="by the field 'mask', and there is none"):
        pf.Pipeline(step)(np.zeros((9, 9, 3), np.uint8))
