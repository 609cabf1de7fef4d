import numpy as np
import pytest
import torch
from helpers import assert_same

import pixfeed as pf


def offsets(x_shape, shape, seed):
    """Each instance's offsets, read from a crop of element numbers."""
    out, _ = pf.random_crop(np.arange(np.prod(x_shape)).reshape(x_shape), shape, seed)
    return np.stack(np.unravel_index(out.reshape(-1, int(np.prod(shape)))[:, 0], x_shape), 1)[:, -len(shape) :]


def test_any_rank_type_and_strides(rng):
    for seed in range(400):
        sides = rng.integers(1, 6, rng.integers(2, 6)).tolist()
        sides[-1] = int(rng.integers(1, rng.choice([5, 40, 300])))
        dtype = rng.choice(["u1", "?", ">i2", "f2", "f4", "i8", "c16"])
        x = (rng.random([2 * side for side in sides]) * 100).astype(dtype)
        x = np.asfortranarray(x) if seed % 5 == 0 else x
        x = x[
            tuple(
                [slice(side), slice(side), slice(None, None, 2), slice(None, None, -2)][rng.integers(4)]
                for side in sides
            )
        ]
        shape = [
            side if rng.random() < 0.3 else int(rng.integers(1, side + 1))
            for side in sides[rng.integers(1, len(sides)) :]
        ]
        out, _ = pf.random_crop(x, shape, seed)
        assert out.flags.c_contiguous
        for instance, corner in zip(np.ndindex(*sides[: -len(shape)]), offsets(sides, shape, seed), strict=True):
            assert_same(out[instance], x[instance][tuple(map(slice, corner, corner + shape))])


def test_offsets_are_uniform_and_independent():
    found = offsets((30_000, 3, 4), (1, 1), seed=0)
    counts = np.unique(np.hstack([found[::2], found[1::2]]), axis=0, return_counts=True)[1]
    assert len(counts) == 144
    assert counts.min() > 0.65 * counts.mean()


def test_threads_change_nothing(rng, monkeypatch):
    x = rng.random((50, 3, 20, 20))
    alone, _ = pf.random_crop(x, (9, 9), seed=5)
    monkeypatch.setattr("pixfeed.tools.cropping._THREADS", 4)
    monkeypatch.setattr("pixfeed.tools.cropping._BYTES_PER_THREAD", 1000)
    assert_same(pf.random_crop(x, (9, 9), seed=5)[0], alone)


def test_seeds_chain():
    x, seed, seen = np.arange(2000).reshape(20, 100), 0, set()
    for _ in range(50):
        out, following = pf.random_crop(x, (4,), seed)
        assert_same(pf.random_crop(x, 4, seed)[0], out)
        assert 0 <= following < 2**63
        seed = following
        seen.add(out.tobytes())
    assert len(seen | {pf.random_crop(x, 4, seed)[0].tobytes() for seed in (1, -1)}) == 52


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.bool, torch.int64, torch.complex64])
def test_tensors(dtype):
    x = (torch.arange(4 * 9 * 8).reshape(4, 9, 8) % 97).to(dtype).transpose(1, 2)
    out, _ = pf.random_crop(x.requires_grad_(x.is_floating_point()), (5, 6), seed=3)
    for crop, image, (top, left) in zip(out, x, offsets((4, 8, 9), (5, 6), 3), strict=True):
        torch.testing.assert_close(crop, image[top : top + 5, left : left + 6], rtol=0, atol=0)


def test_only_the_crop_is_touched(tmp_path):
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate(1 << 36)
    out, _ = pf.random_crop(np.memmap(tmp_path / "sparse", np.uint8, "r", shape=(4, 1 << 17, 1 << 17)), (3, 3))
    assert_same(out, np.zeros((4, 3, 3), np.uint8))


def test_no_instances():
    assert pf.random_crop(np.zeros((0, 5)), (2,))[0].shape == (0, 2)


@pytest.mark.parametrize("shape", [(9, 3), (2, 8, 8), (1, 2, 8, 8)])
def test_a_crop_that_does_not_fit_gives_both_shapes(shape):
    with pytest.raises(ValueError, match="cannot crop") as caught:
        pf.random_crop(np.zeros((2, 8, 8)), shape)
    assert f"{shape} from an array of shape (2, 8, 8)" in str(caught.value)


@pytest.mark.parametrize("shape", [(), (0,), (-1, 2), (1.5,)])
def test_a_bad_shape(shape):
    with pytest.raises((TypeError, ValueError), match="shape"):
        pf.random_crop(np.zeros((2, 8, 8)), shape)
