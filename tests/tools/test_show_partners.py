"""`show` on deep images, many bands, partners and clips."""

import numpy as np
import pytest
from helpers import assert_same, encode, photo_like, write

import pixfeed as pf

SIDE = 96  # which is shown without zooming
GAP = 4


def tile(sheet, column, row=0, height=SIDE):
    left = GAP + column * (SIDE + GAP)
    top = GAP + row * (height + GAP)
    return np.asarray(sheet)[top : top + SIDE, left : left + SIDE]


@pytest.mark.parametrize("steps", [[], [pf.ToDtype("float32", scale=True), pf.Normalize(0.1, 0.02)]])
def test_a_deep_image_that_uses_little_of_its_range_is_stretched(rng, steps):
    heat = rng.integers(7000, 7500, (SIDE, SIDE), np.uint16)
    heat[:10] = 0
    low, high = np.percentile(heat[10:], [1, 99])
    shown = np.asarray(pf.show(pf.Loader(pf.Arrays([heat]), steps)))
    np.testing.assert_allclose(shown[..., 0], ((heat - low) / (high - low)).clip(0, 1) * 255, atol=1)


def test_floats_in_their_own_units_with_nan(rng):
    heights = rng.uniform(-400, 3000, (SIDE, SIDE)).astype(np.float32)
    heights[0] = np.nan
    low, high = np.nanpercentile(heights, [1, 99])
    shown = np.asarray(pf.show(pf.Loader(pf.Arrays([heights]))))[..., 0]
    np.testing.assert_allclose(shown, np.nan_to_num((heights - low) / (high - low)).clip(0, 1) * 255, atol=1)


def test_one_bright_pixel_does_not_darken_a_sample_in_its_own_units(rng):
    scene = rng.uniform(500, 1500, (SIDE, SIDE, 3)).astype(np.float32)
    scene[0, 0] = 20000
    assert 120 < np.asarray(pf.show({"image": scene})).mean() < 135


def test_a_dark_8_bit_photo_is_not_stretched(rng):
    dark = photo_like(rng, SIDE, SIDE) // 8
    assert_same(np.asarray(pf.show(pf.Loader(pf.Arrays([dark]), pf.Normalize(0.5, 0.2)))), dark)


def test_a_choice_of_bands(rng):
    source = pf.Arrays(rng.integers(0, 256, (1, SIDE, SIDE, 13), np.uint8))
    image = source[0]["image"]
    assert_same(np.asarray(pf.show(pf.Loader(source), bands=(3, 2, 1))), image[..., [3, 2, 1]])
    assert_same(np.asarray(pf.show(source[0], bands=12)), image[..., [12] * 3])
    for bands, message in [(13, "have 13 bands"), ((1, 2), "one number or three")]:
        with pytest.raises(ValueError, match=message):
            pf.show(source[0], bands=bands)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_partners_stand_beside_their_images(rng, layout):
    highs = np.stack([photo_like(rng, SIDE, SIDE) for _ in range(2)])
    depths = np.broadcast_to(np.uint16(np.arange(24) * 100), (2, 24, 24))
    flows = np.broadcast_to(np.float32([2, 0]), (2, 24, 24, 2))
    source = pf.Arrays(highs[:, ::4, ::4], high=highs, depth=depths, flow=flows, camera=np.ones((2, 3, 3)))
    kinds = {"high": "photo", "depth": "depth", "flow": "flow"}
    sheet = pf.show(pf.Loader(source, pf.Normalize(0.5, 0.2), batch_size=2, field_kinds=kinds, layout=layout), nrow=6)
    assert sheet.width == 4 * (SIDE + GAP) + GAP
    image, high, depth, flow = (tile(sheet, column, 1, height=SIDE + 18) for column in range(4))
    assert_same(image[::4, ::4], highs[1, ::4, ::4])
    assert_same(high, highs[1])
    assert depth[0, 0].tolist() == [0, 0, 0]
    assert (np.diff(depth[0, 4::4].sum(axis=1, dtype=int)) < 0).all()  # the further, the darker
    assert (flow == (255, 0, 0)).all()


def test_partners_under_views_and_the_frames_of_clips(rng, tmp_path):
    frames = np.stack([photo_like(rng, SIDE, SIDE) for _ in range(3)])
    source = pf.Arrays(frames[:2], ["a", "b"], after=frames[1:])
    views = pf.Views([], [pf.RandomHorizontalFlip(1)])
    sheet = pf.show(pf.Loader(source, views, batch_size=2, field_kinds={"after": "photo"}))
    assert_same(tile(sheet, 7), frames[2, :, ::-1])

    clips = pf.Clips(write(tmp_path, {f"{n}.png": encode(frame, "PNG") for n, frame in enumerate(frames)}), 3)
    assert_same(tile(pf.show(pf.Loader(clips)), 2), frames[2])
    assert_same(tile(pf.show(pf.Loader(clips, pf.FiveCrop(SIDE))), 4), frames[1])
