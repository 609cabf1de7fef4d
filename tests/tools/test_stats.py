import numpy as np
import pytest
import torch
from helpers import photo_like

import pixfeed as pf


def check(found, images, white, rtol=1e-12):
    flat = [image.reshape(-1, image.shape[-1]).astype(np.longdouble) / white for image in images]
    assert found.count == len(images)
    np.testing.assert_allclose(found.mean, np.concatenate(flat).mean(0).astype(float), rtol)
    np.testing.assert_allclose(found.std, np.concatenate(flat).std(0).astype(float), rtol)
    stds = [one.std(0, ddof=len(one) > 1) for one in flat]
    np.testing.assert_allclose(found.mean_image_std, np.mean(stds, 0).astype(float), rtol)


@pytest.mark.parametrize(("dtype", "white"), [(np.uint8, 255), (np.uint16, 65535), (np.float32, 1)])
@pytest.mark.parametrize("channels", [1, 3, 7])
def test_any_sizes_types_and_channels(dtype, white, channels, rng):
    images = [(rng.random((*rng.integers(1, 50, 2), channels)) * white).astype(dtype) for _ in range(300)]
    check(pf.stats(pf.Arrays(images)), images, white)


def test_floats_far_from_zero_keep_their_spread(rng):
    images = rng.normal(1e6, 1, (20, 30, 30, 2)).astype(np.float32)
    check(pf.stats(pf.Arrays(images)), images, 1, rtol=1e-9)


def test_files_at_any_thread_count(folder):
    check(pf.stats(folder), [sample["image"] for sample in pf.open(folder)], 255)
    assert pf.stats(folder, threads=1) == pf.stats(folder, threads=8)


def test_after_steps(folder):
    images = [sample["image"] for sample in pf.open(folder)]
    for steps, white in (
        ([pf.Resize(20), pf.CenterCrop(16)], 255),
        ([pf.Normalize(0.3, 0.2), pf.Pad(2)], 1),
        ([pf.ToDtype("float32")], 255),
    ):
        check(pf.stats(folder, steps), [pf.Pipeline(steps)(image) for image in images], white, rtol=1e-9)
    check(pf.stats(folder, pf.FiveCrop(9)), [crop for i in images for crop in pf.Pipeline(pf.FiveCrop(9))(i)], 255)


def test_pooled_and_per_image_deviations_differ():
    found = pf.stats(pf.Arrays(np.array([[[0, 0], [1, 1]], [[1, 1], [1, 1]]], np.float32)))
    assert (*found.mean, *found.std, *found.mean_image_std) == pytest.approx((0.75, 0.433013, 0.288675), abs=1e-6)
    black_and_white = pf.stats(pf.Arrays(np.stack([np.zeros((4, 4), np.uint8), np.full((4, 4), 255, np.uint8)])))
    assert (black_and_white.mean, black_and_white.std, black_and_white.mean_image_std) == ((0.5,), (0.5,), (0.0,))


def test_parts_add_up_in_any_order(rng):
    images = [photo_like(rng, 9 + n, 20) for n in range(9)]
    a, b, c = (pf.stats(pf.Arrays(images[start : start + 3])) for start in (0, 3, 6))
    assert a + b + c == c + (a + b) == b + c + a
    check(a + b + c, images, 255)


@pytest.mark.parametrize("is_planar", [False, True])
def test_nan_is_left_out(is_planar, rng):
    images = rng.normal(50, 9, (300, 9, 21, 3)).astype(np.float32)
    images[rng.random(images.shape) < 0.01] = np.nan
    images[7, ..., 1] = np.nan
    found = pf.stats(pf.Arrays(np.moveaxis(np.moveaxis(images, -1, 1).copy(), 1, -1) if is_planar else images))
    values = images.astype(float)
    np.testing.assert_allclose(found.mean, np.nanmean(values, (0, 1, 2)), 1e-12)
    np.testing.assert_allclose(found.std, np.nanstd(values, (0, 1, 2)), 1e-12)
    assert found.mean_image_std[1] == pytest.approx(np.nanstd(np.delete(values, 7, 0)[..., 1], (1, 2), ddof=1).mean())
    assert np.isnan(pf.stats(pf.Arrays(images[7:8])).std).tolist() == [False, True, False]


def test_an_infinity_is_named():
    images = np.zeros((5, 2, 2), np.float32)
    images[3, 1, 1] = np.inf
    with pytest.raises(pf.SampleError, match=r"sample 3\).*infinite"):
        pf.stats(pf.Arrays(images))


def test_every_rank_measures_everything(folder, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert pf.stats(folder).count == 30


def test_real_cifar(real_data):
    found = pf.stats(real_data / "cifar10")
    assert found.mean == pytest.approx((0.49018372, 0.48262248, 0.44785689), abs=1e-8)
    assert found.std == pytest.approx((0.24496012, 0.24215081, 0.26162625), abs=1e-8)
    assert found.mean_image_std == pytest.approx((0.20307027, 0.19936708, 0.20231789), abs=1e-8)
    assert found.std == pytest.approx(pf.CIFAR10_STD, abs=0.003)


def test_the_meter_takes_totals():
    meter = pf.AverageMeter()
    meter.update(torch.tensor(200, dtype=torch.uint8), 3)
    meter.update(torch.tensor(100.0, requires_grad=True))
    assert (meter.val, meter.numerator, meter.denominator, meter.avg) == (100, 300, 4, 75)
    meter.reset()
    assert (meter.val, meter.numerator, meter.denominator, meter.avg) == (0, 0, 0, 0)
    with pytest.raises(ZeroDivisionError):
        meter.update(1, 0)
