"""NRandomCrop, FiveCrop and TenCrop: their pixels, their draws, and the batches that they make."""

import numpy as np
import pytest
from helpers import assert_same, epoch_bytes, photo_like
from PIL import Image
from torchvision.transforms import v2

import pixfeed as pf


def coordinates(height, width):
    """Each pixel holds its row and column, counted from 1."""
    return (np.indices((height, width)).transpose(1, 2, 0) + 1).astype(np.uint8)


@pytest.mark.parametrize("size", [(20, 31), (21, 30), (9, 12), (12, 15)])
def test_five_and_ten_crops_are_torchvisions(size, rng):
    image = photo_like(rng, *size)
    for name, options in (("FiveCrop", {}), ("TenCrop", {}), ("TenCrop", {"vertical_flip": True})):
        expected = np.stack(getattr(v2, name)((9, 12), **options)(Image.fromarray(image)))
        assert_same(pf.Pipeline(getattr(pf, name)((9, 12), **options))(image), expected)


@pytest.mark.parametrize("step", [pf.FiveCrop(9), pf.TenCrop(9), pf.NRandomCrop(9, 2)])
def test_a_small_image_is_named_with_both_sizes(step):
    source = pf.Arrays([np.zeros((9, 9), np.uint8), np.zeros((8, 12), np.uint8)])
    with pytest.raises(pf.SampleError, match=r"sample 1\).*8 x 12, smaller than the 9 x 9"):
        pf.Loader(source, step, batch_size=2).peek()


def test_random_crops_are_uniform_and_independent():
    source = pf.Arrays(np.broadcast_to(coordinates(32, 32), (2000, 32, 32, 2)))
    crops = pf.Loader(source, pf.NRandomCrop(32, 5, padding=4, flatten=False), batch_size=2000).peek()["image"]
    corners = crops[..., 4, 4].astype(int) - 1  # this pixel is never padding, and tells where the crop began
    counts = np.unique(corners.reshape(-1, 2), axis=0, return_counts=True)[1]
    assert len(counts) == 81
    assert counts.min() > 0.65 * counts.mean()
    correlations = np.corrcoef(corners.reshape(-1, 10).T)  # among the two offsets of each of the five crops
    assert abs(correlations - np.eye(10)).max() < 0.09
    canvas = np.pad(coordinates(32, 32), ((4, 4), (4, 4), (0, 0))).transpose(2, 0, 1)
    for crop, (top, left) in zip(crops[0], corners[0], strict=True):
        assert_same(crop, canvas[:, top : top + 32, left : left + 32])


def test_pad_if_needed_adds_half_of_the_shortfall_to_each_side():
    crops = pf.Pipeline(pf.NRandomCrop(32, 60, pad_if_needed=True))(coordinates(30, 29), seed=0)
    assert {tuple(np.argwhere(crop[..., 0])[0]) for crop in crops} == {(1, 1), (1, 2)}
    assert_same(pf.Pipeline(pf.NRandomCrop(5, 3))(coordinates(5, 5)), np.stack([coordinates(5, 5)] * 3))


@pytest.mark.parametrize("batch_size", [1, 4, 7])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_flat_and_grouped_batches_hold_the_same(folder, batch_size, layout):
    def batches(flatten, **options):
        steps = [pf.NRandomCrop((16, 24), 3, flatten=flatten), pf.RandomHorizontalFlip(), pf.Normalize(0.5, 0.5)]
        return pf.Loader(folder, steps, batch_size=batch_size, shuffle=True, layout=layout, seed=0, **options)

    loaders = (
        batches(flatten=True),
        batches(flatten=False),
        batches(flatten=False, ragged="list"),
        batches(flatten=True, fields=("label",)),
    )
    for flat, grouped, listed, (label,) in zip(*loaders, strict=True):
        assert grouped["image"].shape[:2] == (len(grouped["index"]), 3)
        assert_same(flat["image"], grouped["image"].reshape(-1, *flat["image"].shape[1:]))
        assert_same(np.stack(listed["image"]), grouped["image"])
        assert_same(flat["index"], grouped["index"].repeat(3))
        assert_same(flat["label"], grouped["label"].repeat(3))
        assert_same(label, flat["label"])


def test_later_steps_draw_for_each_crop_and_earlier_ones_for_each_image(rng):
    image = photo_like(rng, 40, 40)
    after = pf.Pipeline([pf.NRandomCrop(40, 8), pf.RandomResizedCrop(16)])(image, seed=0)
    before = pf.Pipeline([pf.RandomResizedCrop(16), pf.NRandomCrop(16, 8)])(image, seed=0)
    assert len(np.unique(after, axis=0)) == 8
    assert len(np.unique(before, axis=0)) == 1


def test_crops_do_not_depend_on_batching_and_are_decoded_once(folder):
    steps = [pf.TenCrop(32), pf.RandomResizedCrop(8)]
    loader = pf.Loader(folder, steps, batch_size=30, threads=3, seed=0)
    loader.peek()
    assert loader._runtime.caches.index.reads == 25
    assert epoch_bytes(loader) == epoch_bytes(pf.Loader(folder, steps, threads=1, seed=0))
