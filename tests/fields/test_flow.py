"""Optical flow, checked by warping one frame onto the other."""

import cv2
import numpy as np
import pytest
from helpers import assert_same, encode, photo_like, write

import pixfeed as pf

KINDS = {"next": "photo", "flow": "flow"}
HEIGHT, WIDTH = 72, 96


def scene(x, y):
    """A smooth picture, at any places. Its last channel shows what is not padding."""
    return np.dstack([np.sin(x / 6 + y / 11), np.cos(y / 5 - x / 13), np.ones_like(x)]).astype(np.float32)


def moving_scene(factor=1):
    """Two frames, and the flow from the first to the second, at `factor` times their size."""

    def flow_at(x, y):
        return 3 + 1.5 * np.sin(y / 30), -2 + np.cos(x / 25)

    y, x = np.indices((HEIGHT, WIDTH)) + 0.5
    right, down = flow_at(x, y)
    fine_y, fine_x = (np.indices((HEIGHT * factor, WIDTH * factor)) + 0.5) / factor
    flow = factor * np.dstack(flow_at(fine_x, fine_y))
    return {"image": scene(x + right, y + down), "next": scene(x, y), "flow": flow}


def mismatch(first, second, flow):
    """For each pixel that both frames show, how far the second, warped back by OpenCV, is from the first."""
    y, x = np.indices(flow.shape[:2], np.float32)
    warped = cv2.remap(second, x + flow[..., 0], y + flow[..., 1], cv2.INTER_LINEAR)
    is_in_both = np.isclose(warped[..., 2], 1) & np.isclose(first[..., 2], 1)
    return abs(warped - first)[is_in_both].max(axis=1)


STEPS = [
    pf.RandomHorizontalFlip(0.8),
    pf.RandomVerticalFlip(0.8),
    pf.RandomCrop(56, pad_if_needed=True),
    pf.RandomResizedCrop((60, 80), (0.5, 1)),
    pf.Resize((90, 70)),
    pf.RandomRotation(180, "bilinear"),
    pf.RandomAffine(20, (0.1, 0.1), (0.8, 1.3), 15, "bilinear"),
    pf.RandomPerspective(0.5, 1),
    pf.Pad(9),
]


@pytest.mark.parametrize("factor", [1, 2])
def test_flow_still_leads_from_one_frame_to_the_other_after_random_chains(factor):
    rng = np.random.default_rng(factor)
    sample = moving_scene(factor)
    for seed in range(40):
        steps = [STEPS[number] for number in rng.integers(len(STEPS), size=rng.integers(1, 4))]
        out = pf.Pipeline(steps, field_kinds=KINDS)(sample, seed)
        height, width, _ = out["image"].shape
        flow = out["flow"].reshape(height, factor, width, factor, 2).mean((1, 3)) / factor
        assert np.quantile(mismatch(out["image"], out["next"], flow), 0.9) < 0.03, steps
        assert np.median(mismatch(out["image"], out["next"], 0 * flow)) > 0.1


@pytest.mark.parametrize("border", ["reflect", "symmetric"])
def test_vectors_are_mirrored_in_mirrored_padding(border):
    sample = moving_scene()
    out = pf.Pipeline([pf.Pad(40, padding_mode=border), pf.RandomHorizontalFlip(1)], field_kinds=KINDS)(sample)
    expected = np.pad(sample["flow"], [(40, 40), (40, 40), (0, 0)], border)
    expected[:, :40, 0] *= -1
    expected[:, -40:, 0] *= -1
    expected[:40, :, 1] *= -1
    expected[-40:, :, 1] *= -1
    np.testing.assert_allclose(out["flow"], expected[:, ::-1] * [-1, 1], atol=1e-5)


def test_flow_keeps_its_layout_and_is_float32():
    flow = np.broadcast_to(np.int16([3, -2])[:, None, None], (2, 10, 20))
    steps = [pf.Resize((30, 10)), pf.RandomVerticalFlip(1)]
    out = pf.Pipeline(steps, field_kinds=KINDS)({"image": np.zeros((10, 20, 3), np.uint8), "flow": flow})
    assert_same(out["flow"], np.broadcast_to(np.float32([1.5, 6])[:, None, None], (2, 30, 10)))


@pytest.mark.parametrize("extension", ["flo", "npy"])
def test_flow_files_in_a_padded_batch(tmp_path, rng, extension):
    flows = [rng.normal(size=(height, 20 + height, 2)).astype(np.float32) for height in (12, 9)]
    (tmp_path / "flow").mkdir()
    for name, flow in zip("ab", flows, strict=True):
        write(tmp_path, {f"first/{name}.png": encode(photo_like(rng, *flow.shape[:2]), "PNG")})
        save = cv2.writeOpticalFlow if extension == "flo" else np.save
        save(str(tmp_path / f"flow/{name}.{extension}"), flow)
    source = pf.Paired(tmp_path / "first", flow=tmp_path / "flow")
    batch = pf.Loader(source, pf.RandomHorizontalFlip(1), batch_size=2, ragged="pad", layout="NHWC").peek()
    assert_same(batch["flow"][0], flows[0][:, ::-1] * np.float32([-1, 1]))
    assert_same(batch["flow"][1], np.pad(flows[1][:, ::-1] * np.float32([-1, 1]), [(0, 3), (0, 3), (0, 0)]))


def test_what_is_not_flow_is_refused():
    image = np.zeros((10, 20, 3), np.uint8)
    with pytest.raises(pf.SampleError, match=r"flow is \(H, W, 2\) floats.*KITTI"):
        pf.Pipeline(field_kinds=KINDS)({"image": image, "flow": image.astype(np.uint16)})
