"""Work and memory that must not grow faster than the data. These count calls and bytes, and time nothing."""

import functools
import operator
import pickle
import tracemalloc

import numpy as np
import pytest
from helpers import assert_same

import pixfeed as pf

PIXEL = np.zeros((2, 2, 3), np.uint8)


class Counted:
    """A data set that counts its fetches."""

    def __init__(self, size, has_bad=False):
        self.size, self.has_bad, self.fetches = size, has_bad, 0

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        self.fetches += 1
        if self.has_bad and index % 200 == 7:
            raise OSError("unreadable")
        return PIXEL, index % 5


def test_replacing_bad_samples_does_not_remake_the_batch_for_each():
    dataset = Counted(4000, has_bad=True)
    loader = pf.Loader(dataset, batch_size=4000, on_error="replace", threads=1)
    assert len(loader.peek()["label"]) == 4000
    assert dataset.fetches < 3 * 4000


def test_the_first_state_needs_little_memory():
    source = pf.Files((f"/data/train/{n:09}.jpg" for n in range(400_000)), np.zeros(400_000, np.int8))
    loader = pf.Loader(source)
    tracemalloc.start()
    loader.state_dict()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 30e6


def test_a_mapped_array_is_pickled_by_reference(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (600, 16, 16, 3), np.uint8)
    np.save(tmp_path / "a.npy", images)
    data = pickle.dumps(pf.Loader(pf.Arrays(np.load(tmp_path / "a.npy", mmap_mode="r")[100::2]), layout="NHWC"))
    assert len(data) < 20_000
    assert_same(pickle.loads(data).peek()["image"][0], images[100])


def test_thousands_of_sources_can_be_added():
    parts = [pf.Arrays(np.full((2, 2, 2, 3), number % 256, np.uint8), [number] * 2) for number in range(2000)]
    source = pickle.loads(pickle.dumps(functools.reduce(operator.add, parts)))
    batch = pf.Loader(source, batch_size=64, shuffle=True).peek()
    assert_same(batch["label"], batch["index"] // 2)
    assert_same(batch["image"][:, 0, 0, 0], batch["label"].astype(np.uint8))


def test_mixing_does_not_fetch_a_data_set_to_count_its_classes():
    dataset = Counted(5000)
    with pytest.raises(ValueError, match="needs num_classes"):
        pf.Loader(dataset, pf.MixUp())
    dataset.targets = [index % 5 for index in range(5000)]
    assert pf.Loader(dataset, pf.MixUp(), batch_size=2).peek()["label"].shape == (2, 5)
    assert dataset.fetches < 200
