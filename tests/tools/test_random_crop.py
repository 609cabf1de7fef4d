"""`random_crop`, on arrays and tensors of any rank, type and strides."""

import numpy as np
import pytest
import torch
from helpers import assert_same

import pixfeed as pf


def offsets(x_shape, shape, seed):
    """Return each instance's offsets, which are read from a crop of element numbers."""
    numbers = np.arange(np.prod(x_shape)).reshape(x_shape)
    out, _ = pf.random_crop(numbers, shape, seed)
    first_elements = out.reshape(-1, int(np.prod(shape)))[:, 0]
    coordinates = np.stack(np.unravel_index(first_elements, x_shape), axis=1)
    return coordinates[:, -len(shape) :]


def strided_array(rng, sides, is_fortran):
    """Return a view of random type, each of whose axes is contiguous, or skips forwards, or skips backwards."""
    dtype = rng.choice(["u1", "?", ">i2", "f2", "f4", "i8", "c16"])
    larger = (rng.random([2 * side for side in sides]) * 100).astype(dtype)
    if is_fortran:
        larger = np.asfortranarray(larger)
    slices = []
    for side in sides:
        choices = [slice(side), slice(side), slice(None, None, 2), slice(None, None, -2)]
        slices.append(choices[rng.integers(len(choices))])
    return larger[tuple(slices)]


def test_any_rank_type_and_strides(rng):
    for seed in range(400):
        sides = rng.integers(1, 6, rng.integers(2, 6)).tolist()
        sides[-1] = int(rng.integers(1, rng.choice([5, 40, 300])))
        x = strided_array(rng, sides, is_fortran=seed % 5 == 0)
        cropped_sides = sides[rng.integers(1, len(sides)) :]
        shape = [side if rng.random() < 0.3 else int(rng.integers(1, side + 1)) for side in cropped_sides]
        out, _ = pf.random_crop(x, shape, seed)
        assert out.flags.c_contiguous
        for instance, corner in zip(np.ndindex(*sides[: -len(shape)]), offsets(sides, shape, seed), strict=True):
            assert_same(out[instance], x[instance][tuple(map(slice, corner, corner + shape))])


def test_offsets_are_uniform_and_independent():
    found = offsets((30_000, 3, 4), (1, 1), seed=0)
    of_neighbours = np.hstack([found[::2], found[1::2]])
    _, counts = np.unique(of_neighbours, axis=0, return_counts=True)
    assert len(counts) == 144
    assert counts.min() > 0.65 * counts.mean()


def test_threads_change_nothing(rng, monkeypatch):
    x = rng.random((50, 3, 20, 20))
    alone, _ = pf.random_crop(x, (9, 9), seed=5)
    monkeypatch.setattr("pixfeed.tools.cropping._THREADS", 4)
    monkeypatch.setattr("pixfeed.tools.cropping._BYTES_PER_THREAD", 1000)
    assert_same(pf.random_crop(x, (9, 9), seed=5)[0], alone)


def test_seeds_chain():
    x = np.arange(2000).reshape(20, 100)
    seed = 0
    seen = set()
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
