"""Photos, depth maps and masks at a multiple or a fraction of their image's size."""

import numpy as np
import pytest
import torch
from helpers import assert_same, photo_like
from PIL import Image
from torchvision.transforms.v2 import functional

import pixfeed as pf

KINDS = {"other": "photo", "depth": "depth", "aside": "image"}


def enlarged(pixels, factor, axes=(0, 1)):
    return pixels.repeat(factor, axes[0]).repeat(factor, axes[1])


def exact_step(rng):
    """One that only copies pixels. Its sizes suit every factor up to 4."""
    border = rng.choice(["constant", "edge", "reflect", "symmetric"])
    return [
        pf.RandomCrop((24, 36), pad_if_needed=True),
        pf.RandomCrop(24, padding=int(rng.integers(1, 9)), pad_if_needed=True, padding_mode=border),
        pf.CenterCrop((36, 24)),
        pf.Pad(tuple(rng.integers(0, 9, 4).tolist()), padding_mode=border),
        pf.RandomZoomOut(side_range=(1, 1.5)),
        pf.RandomHorizontalFlip(),
        pf.RandomVerticalFlip(),
        pf.RandomApply([pf.RandomCrop(12)]),
        pf.RandomRotation((90, 90), expand=True),
        pf.RandomInvert(),
    ][rng.integers(10)]


def resampling_step(rng):
    return [
        pf.RandomResizedCrop((48, 60), scale=(0.4, 1)),
        pf.Resize(int(rng.integers(50, 80))),
        pf.ScaleJitter(72, (0.8, 1.3)),
        pf.Letterbox(72),
        pf.RandomRotation(40, "bilinear", expand=bool(rng.integers(2))),
        pf.RandomAffine(15, (0.1, 0.1), (0.8, 1.2), 8, "bilinear"),
        pf.RandomPerspective(0.25, 1),
        pf.RandomCrop(48, pad_if_needed=True),
        pf.RandomHorizontalFlip(),
    ][rng.integers(9)]


@pytest.mark.parametrize("image_is_larger", [False, True])
@pytest.mark.parametrize("factor", [1, 2, 3, 4])
def test_random_crops_flips_and_pads_keep_every_pixel_with_its_partner(factor, image_is_larger):
    rng = np.random.default_rng(factor)
    for seed in range(25):
        small = rng.integers(0, 256, (*rng.integers(37, 50, 2), 3), np.uint8)
        spare = [(0, int(rng.integers(factor))), (0, int(rng.integers(factor))), (0, 0)]
        large = np.pad(enlarged(small, factor), spare, constant_values=7)
        image, other = (large, small) if image_is_larger else (small, large)
        steps = [exact_step(rng) for _ in range(rng.integers(5))]
        sample = {"image": image, "other": other, "depth": other[..., 0] * np.uint16(200), "mask": other[..., 0]}
        out = pf.Pipeline(steps, field_kinds=KINDS, mask_fill=0)(sample, seed)

        large, small = (out["image"], out["other"]) if image_is_larger else (out["other"], out["image"])
        assert_same(large, enlarged(small, factor))
        assert_same(out["depth"], out["mask"] * np.uint16(200))
        assert out["mask"].shape == out["other"].shape[:2]
        if not any(isinstance(step, pf.RandomInvert) for step in steps):
            assert_same(out["mask"], out["other"][..., 0])


def places(height, width, factor):
    """A picture whose pixels say where their centres are, in pixels `factor` times as large, and 1 for being there."""
    y, x = (np.indices((height * factor, width * factor), np.float32) + 0.5) / factor
    return np.dstack([x, y, np.ones_like(x)])


def block_means(pixels, factor):
    height, width, channels = pixels.shape
    return pixels.reshape(height // factor, factor, width // factor, factor, channels).mean((1, 3))


@pytest.mark.parametrize("image_is_larger", [False, True])
@pytest.mark.parametrize("factor", [1, 2, 3, 4])
def test_random_resizes_and_warps_sample_both_pictures_at_the_same_places(factor, image_is_larger):
    rng = np.random.default_rng(factor)
    for seed in range(20):
        size = rng.integers(60, 90, 2) // (factor if image_is_larger else 1)
        small, large = places(*size, 1), places(*size, factor)
        image, other = (large, small) if image_is_larger else (small, large)
        steps = [resampling_step(rng) for _ in range(rng.integers(1, 4))]
        sample = {"image": image, "other": other, "aside": other, "depth": other}
        out = pf.Pipeline(steps, field_kinds=KINDS)(sample, seed)

        # Filters ripple a little round the right place, and the nearest pixel is up to half a pixel from it.
        for name, ripple, drift in [("other", 0.12, 0.04), ("aside", 0.12, 0.04), ("depth", 0.6, 0.3)]:
            large, small = (out["image"], out[name]) if image_is_larger else (out[name], out["image"])
            large = block_means(large, factor)
            is_inside = np.isclose(large[..., 2], 1, atol=1e-4) & np.isclose(small[..., 2], 1, atol=1e-4)
            errors = (large - small)[is_inside, :2]
            assert np.median(abs(errors)) < ripple, (name, steps)
            assert abs(errors.mean(0)).max() < drift, (name, steps)


def test_a_larger_photo_is_what_torchvision_makes_of_it_with_the_same_draws(rng):
    high = photo_like(rng, 96, 120)
    low = np.asarray(Image.fromarray(high).reduce(3))
    steps = [pf.RandomCrop(16), pf.RandomHorizontalFlip(1), pf.ColorJitter(brightness=(1.3, 1.3)), pf.Normalize(0.4, 2)]
    out = pf.Pipeline(steps, field_kinds=KINDS)({"image": low, "other": high, "transform": np.eye(3)}, seed=5)
    left, top = round(out["transform"][0, 2]) - 16, -round(out["transform"][1, 2])
    expected = functional.hflip(functional.crop(functional.to_image(high), 3 * top, 3 * left, 48, 48))
    expected = (functional.adjust_brightness(expected, 1.3) / 255 - 0.4) / 2
    np.testing.assert_allclose(out["other"], expected.permute(1, 2, 0), atol=0.51 / 255)


def test_erasing_and_blurring_speak_in_the_images_pixels(rng):
    low = photo_like(rng, 30, 40)
    sample = {"image": low, "other": enlarged(low, 4)}
    erased = pf.Pipeline(pf.RandomErasing(1), field_kinds=KINDS)(sample, 0)
    assert (erased["image"] != low).any()
    assert_same(erased["other"], enlarged(erased["image"], 4))
    blurred = pf.Pipeline(pf.GaussianBlur(9, 1.5), field_kinds=KINDS)(sample, 0)
    assert_same(blurred["other"], pf.Pipeline(pf.GaussianBlur(33, 6.0))(sample["other"]))


def test_the_moves_inside_augmix_are_scaled_too():
    y, x = np.indices((120, 160))
    high = np.uint8(127 + 120 * np.sin(x / 9) * np.cos(y / 7))[..., None].repeat(3, 2)
    sample = {"image": np.uint8(block_means(high, 2).round()), "other": high}
    pipeline = pf.Pipeline(pf.AugMix(10, all_ops=False), field_kinds=KINDS)
    outputs = [pipeline(sample, seed) for seed in range(8)]
    assert np.median([abs(block_means(out["other"], 2) - out["image"]) for out in outputs]) <= 1


def test_depth_gets_no_new_values_and_keeps_nan(rng):
    depth = rng.choice(np.float32([0.5, 3, 70, np.nan]), (1, 40, 50))
    steps = [pf.RandomResizedCrop(64), pf.RandomRotation((45, 45), "bilinear"), pf.Normalize(0.5, 0.5)]
    out = pf.Pipeline(steps, field_kinds=KINDS)({"image": photo_like(rng, 40, 50), "depth": torch.from_numpy(depth)})
    assert out["depth"].shape == (1, 64, 64)
    assert_same(np.unique(out["depth"]), np.float32([0, 0.5, 3, 70, np.nan]))


@pytest.mark.parametrize(
    ("shape", "steps", "message"),
    [
        ((41, 48, 3), [], r"40 x 48, but other has shape \(41, 48, 3\), which is no whole multiple"),
        ((80, 144, 3), [], "no whole multiple"),
        ((82, 96, 3), [], "no whole multiple"),
        ((10, 12, 3), [pf.RandomCrop(30)], "end at 30 x 30.*multiples of 4"),
        ((10, 12, 1), [], "1 channels of uint8, and the image 3"),
    ],
)
def test_what_cannot_stay_aligned_is_refused(shape, steps, message):
    with pytest.raises(pf.SampleError, match=message):
        pf.Pipeline(steps, field_kinds=KINDS)({"image": np.zeros((40, 48, 3), "u1"), "other": np.zeros(shape, "u1")})


def test_one_sample_at_another_scale_is_the_bad_one():
    images = np.zeros((6, 8, 8, 3), np.uint8)
    source = pf.Arrays(images, mask=[np.zeros((side, side), np.uint8) for side in (16, 8, 8, 8, 8, 8)])
    with pytest.raises(pf.SampleError, match=r"sample 0.*\(16, 16\), and it must be as large as the image"):
        pf.Loader(source, batch_size=6).peek()
    assert pf.Loader(source, batch_size=6, on_error="replace").peek()["mask"].shape == (6, 8, 8)


def test_a_mask_that_a_map_leaves_behind_is_not_taken_for_a_larger_one():
    halve = pf.Map(lambda sample, rng: sample | {"image": sample["image"][:8, :8]})
    with pytest.raises(pf.SampleError, match="from 16 x 16 to 8 x 8, and not 'mask'"):
        pf.Pipeline(halve)({"image": np.zeros((16, 16, 3), np.uint8), "mask": np.zeros((16, 16), np.uint8)})


def pairs_source(image_is_larger, ragged=False):
    rng = np.random.default_rng(0)
    smalls = [rng.integers(0, 256, (12 + ragged * number, 16, 3), np.uint8) for number in range(4)]
    larges = [enlarged(small, 2) for small in smalls]
    images, others = (larges, smalls) if image_is_larger else (smalls, larges)
    return pf.Arrays(images, other=others, mask=[other[..., 0] for other in others])


@pytest.mark.parametrize("image_is_larger", [False, True])
@pytest.mark.parametrize(
    ("steps", "options"),
    [
        ([pf.Map(lambda sample, rng: sample), pf.RandomCrop(8)], {}),
        ([pf.RandomCrop(10), pf.CutMix()], {}),
        ([pf.RandomCrop(10), pf.CutMix(), pf.RandomHorizontalFlip()], {"layout": "NHWC"}),
        ([pf.Mosaic(22, fill=0), pf.RandomCrop(16)], {"mask_fill": 0}),
        ([pf.RandomHorizontalFlip()], {"ragged": "pad", "mask_fill": 0}),
        ([pf.RandomHorizontalFlip()], {"ragged": "list"}),
        ([pf.TenCrop(6)], {}),
        ([pf.Views([pf.RandomCrop(8)], [pf.RandomCrop(4), pf.RandomVerticalFlip()])], {}),
        ([pf.RandomCrop(8), pf.CutMix(), pf.RandomVerticalFlip()], {"device": "cuda"}),
    ],
)
def test_partners_stay_aligned_through_barriers_and_in_every_form_of_batch(steps, options, image_is_larger):
    source = pairs_source(image_is_larger, "ragged" in options)
    batch = pf.Loader(source, steps, batch_size=4, field_kinds={"other": "photo"}, seed=1, **options).peek()
    fields = [batch[name] if isinstance(batch[name], list) else [batch[name]] for name in ("image", "other", "mask")]
    for parts in zip(*fields, strict=True):
        image, other, mask = (np.asarray(torch.as_tensor(part).cpu()) for part in parts)
        if "layout" in options:
            image, other = np.moveaxis(image, -1, 1), np.moveaxis(other, -1, 1)
        large, small = (image, other) if image_is_larger else (other, image)
        assert_same(large, enlarged(small, 2, axes=(-2, -1)))
        assert_same(mask, other[..., 0, :, :])


def test_mixup_blends_photos_as_their_images_and_refuses_masks():
    options = {"batch_size": 4, "field_kinds": {"other": "photo"}, "seed": 1}
    images, others = pf.Loader(pairs_source(False), pf.MixUp(9), fields=("image", "other"), **options).peek()
    assert (images != pf.Loader(pairs_source(False), **options).peek()["image"]).any()
    assert_same(others, enlarged(images, 2, axes=(-2, -1)))
    with pytest.raises(pf.SampleError, match="'mask' cannot be mixed"):
        pf.Loader(pairs_source(False), pf.MixUp(), **options).peek()


def test_a_photo_is_bfloat16_when_its_image_is():
    steps = pf.ToDtype(torch.bfloat16, scale=True)
    batch = pf.Loader(pairs_source(False), steps, batch_size=4, field_kinds={"other": "photo"}, to="torch").peek()
    assert batch["other"].dtype == torch.bfloat16
    assert torch.equal(batch["other"][..., ::2, ::2], batch["image"])
