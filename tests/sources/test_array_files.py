"""Images that files hold as arrays: IDX, .npy and .npz."""

import gzip
import struct

import numpy as np
import pytest
from helpers import assert_same, write
from sources.test_shards import assert_same_batches

import pixfeed as pf


def idx(array):
    """The bytes of an IDX file."""
    return struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape) + array.tobytes()


def test_idx(rng, tmp_path):
    images = rng.integers(0, 256, (5, 28, 28), np.uint8)
    labels = np.arange(5, dtype=np.uint8)
    write(
        tmp_path / "MNIST/raw",
        {"train-images-idx3-ubyte.gz": gzip.compress(idx(images)), "train-labels-idx1-ubyte": idx(labels)},
    )
    batch = pf.Loader(tmp_path, batch_size=5).peek()
    assert_same(batch["image"][:, 0], images)
    assert batch["label"].tolist() == [0, 1, 2, 3, 4]
    with pytest.raises(FileNotFoundError, match="t10k-images"):
        pf.Mnist(tmp_path, "test")
    for content, message in (
        (idx(images)[:-1], "declares 3,920 bytes, and has 3,919"),
        (b"\0\0\x08\x03" + b"\xff" * 12, "the limit"),
        (b"", "unpack"),
    ):
        write(tmp_path / "MNIST/raw", {"train-images-idx3-ubyte": content})
        with pytest.raises(ValueError, match=f"idx3-ubyte cannot be read.*{message}"):
            pf.open(tmp_path)


def test_numpy_files(rng, tmp_path):
    images = rng.integers(0, 256, (6, 9, 8, 3), np.uint8)
    labels = np.arange(6)
    np.save(tmp_path / "a.npy", images)
    np.savez(tmp_path / "b.npz", x_train=images, y_train=labels[:, None], x_test=images[:2], y_test=labels[:2])
    np.savez_compressed(tmp_path / "c.npz", images=images, labels=labels)
    for name, options in (("a.npy", {"label": labels}), ("b.npz", {}), ("c.npz", {})):
        source = pf.open(tmp_path / name, **options)
        assert_same_batches(source, pf.Arrays(images, labels))
        assert isinstance(source._images.base, np.memmap) == (name != "c.npz")
    assert len(pf.open(tmp_path / "b.npz", split="test")) == 2
    np.savez(tmp_path / "d.npz", image=np.array([{}]))
    with pytest.raises(ValueError, match=r"d\.npz.*Python objects"):
        pf.open(tmp_path / "d.npz")
