import gc
import itertools
import pickle
import shutil
import threading
import time

import numpy as np
import pytest
import torch
from helpers import assert_same, end_other_loaders, epoch_bytes, photo_like, pillow_pixels, save_jpeg
from torchvision import datasets
from torchvision.transforms import v2

import pixfeed as pf
from pixfeed.loader.prefetch import Prefetcher

STEPS = pf.recipes.imagenet_train(32)


def numbered(count, size=4):
    """Images that are filled with their own index."""
    return pf.Arrays(
        np.arange(count, dtype=np.float32)[:, None, None] * np.ones((size, size), np.float32), np.arange(count) % 3
    )


def order(loader):
    return [batch["index"].tolist() for batch in loader]


@pytest.mark.reference("PIL", "13.1")
def test_batches_equal_torchvisions(folder):
    mean, std = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    theirs = v2.Compose(
        [v2.Resize(36), v2.CenterCrop(32), v2.ToImage(), v2.ToDtype(torch.float32, True), v2.Normalize(mean, std)]
    )
    expected = torch.utils.data.DataLoader(datasets.ImageFolder(folder, theirs), 8)
    steps = [pf.Resize(36), pf.CenterCrop(32), pf.Normalize(mean, std)]
    loader = pf.Loader(folder, steps, batch_size=8, to="torch", fields=("image", "label"), exif=False)
    assert len(loader) == len(expected) == 4
    for (images, labels), (their_images, their_labels) in zip(loader, expected, strict=True):
        torch.testing.assert_close(images, their_images, atol=1e-6, rtol=0)
        torch.testing.assert_close(labels, their_labels)


def test_a_batch_is_a_dict_of_arrays():
    batch = pf.Loader(numbered(5), batch_size=4).peek()
    assert {name: (value.shape, value.dtype.name) for name, value in batch.items()} == {
        "image": ((4, 1, 4, 4), "float32"),
        "label": ((4,), "int64"),
        "index": ((4,), "int64"),
    }


def test_bytes_depend_on_nothing_but_seed_and_pass(folder):
    def passes(seed=0, **options):
        loader = pf.Loader(folder, STEPS, shuffle=True, seed=seed, **options)
        return [epoch_bytes(loader) for _ in range(3)]

    expected = passes(threads=1, batch_size=4, cache=None)
    for options in (
        {"threads": 8, "batch_size": 4},
        {"batch_size": 1},
        {"batch_size": 30},
        {"cache_bytes": 1500, "batch_size": 7},
    ):
        assert passes(**options) == expected
    assert len({image for one in expected + passes(seed=1) for _, image in one}) == 6 * 30


def test_copies_of_one_image_get_their_own_draws(rng):
    loader = pf.Loader(pf.Arrays([photo_like(rng, 90, 90)] * 64), STEPS, batch_size=16)
    assert len({image for _ in range(3) for _, image in epoch_bytes(loader)}) == 3 * 64


@pytest.mark.parametrize("count", [1, 2, 3, 17, 64, 1000, 9001])
def test_a_shuffle_is_a_permutation(count):
    batches = list(pf.Loader(numbered(count), batch_size=50, shuffle=True))
    indices = np.concatenate([batch["index"] for batch in batches])
    assert sorted(indices) == list(range(count))
    assert np.concatenate([batch["image"][:, 0, 0, 0] for batch in batches]).tolist() == indices.tolist()
    assert np.concatenate([batch["label"] for batch in batches]).tolist() == (indices % 3).tolist()


def test_shuffles_are_uniform():
    orders = order(pf.Loader(numbered(4), batch_size=4, shuffle=True, repeat=4800, fields=None))
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 24
    assert ((counts - 200) ** 2 / 200).sum() < 57  # chi-squared with 23 degrees of freedom, at 0.0001
    (indices,) = pf.Loader(numbered(40_000, 1), batch_size=40_000, shuffle=True, fields=("index",)).peek()
    for lag in (1, 200):
        assert abs(np.corrcoef(indices[:-lag], indices[lag:])[0, 1]) < 0.02
    assert abs(np.corrcoef(indices, np.arange(40_000))[0, 1]) < 0.02


def test_drop_last_and_repeat():
    assert order(pf.Loader(numbered(5), batch_size=2, repeat=2)) == [[0, 1], [2, 3], [4]] * 2
    loader = pf.Loader(numbered(5), batch_size=2, repeat=3, drop_last=True)
    assert (len(loader), order(loader)) == (6, [[0, 1], [2, 3]] * 3)
    assert order(pf.Loader(numbered(5), batch_size=6, drop_last=True, repeat=6)) == []
    endless = pf.Loader(numbered(3), batch_size=2, repeat=None)
    assert order(itertools.islice(endless, 41)) == [[0, 1], [2]] * 20 + [[0, 1]]
    with pytest.raises(TypeError, match="endless"):
        len(endless)


def test_each_iteration_is_the_next_pass():
    def make(**options):
        return pf.Loader(numbered(40), batch_size=8, shuffle=True, seed=0, **options)

    loader = make()
    passes = [order(loader) for _ in range(4)]
    assert len({str(one) for one in passes}) == 4
    twice = make(repeat=2)
    assert [order(twice), order(twice)] == [passes[0] + passes[1], passes[2] + passes[3]]
    loader.set_epoch(1)
    assert next(iter(loader))["index"].tolist() == passes[1][0]
    assert loader.peek()["index"].tolist() == passes[2][0]
    assert "5 batches of 8" in loader.explain()
    first, second = iter(loader), iter(loader)
    assert [order(pair) for pair in zip(first, second, strict=True)] == [
        list(pair) for pair in zip(*passes[2:], strict=True)
    ]


@pytest.mark.parametrize("to", ["numpy", "torch"])
def test_kept_batches_and_views_never_change(folder, to):
    loader = pf.Loader(folder, pf.recipes.imagenet_train(64), batch_size=4, shuffle=True, repeat=8, to=to, threads=4)
    kept = [
        (view, np.asarray(view).copy()) for n, batch in enumerate(loader) if n % 3 for view in [batch["image"][1:, 0]]
    ]
    list(loader)
    loader.close()
    for view, copy in kept:
        assert_same(np.asarray(view), copy)


def test_memory_is_reused_once_a_batch_is_let_go():
    loader = pf.Loader(numbered(600, 256), batch_size=20, threads=2)
    assert len({batch["image"].ctypes.data for batch in loader}) < 20


def test_a_cheap_batch_does_not_deepen_the_prefetch(monkeypatch):
    """Or the pool would grow by a batch whenever one first came."""
    depths, start = [], Prefetcher._start
    # Three chunks to a batch, and one to the last.
    monkeypatch.setattr("pixfeed.runner.planned_stage._CHUNK_SECONDS", 2e-3)
    monkeypatch.setattr(Prefetcher, "_start", lambda own, group: start(own, group) or depths.append(len(own._running)))
    end_other_loaders()
    depths.clear()
    with pf.Loader(pf.Arrays(np.zeros((4 * 8 + 1, 768, 768), np.uint8)), batch_size=8, threads=2, repeat=5) as loader:
        assert sum(1 for _ in loader) == 25
    assert max(depths) == 2


def test_changing_a_batch_changes_nothing_else():
    loader = pf.Loader(source := numbered(6), batch_size=2)
    for batch in loader:
        for values in batch.values():
            values += 1
    assert [source[i]["label"] for i in range(3)] == [0, 1, 2]
    assert [batch["image"].max() for batch in loader] == [1, 3, 5]


def test_layouts_agree(folder):
    first, last = (
        pf.Loader(folder, STEPS, batch_size=30, layout=layout, seed=0).peek()["image"] for layout in ("NCHW", "NHWC")
    )
    assert first.flags.c_contiguous
    assert last.flags.c_contiguous
    assert_same(last.transpose(0, 3, 1, 2), first)


def test_ragged_batches(folder):
    source = pf.open(folder)
    images = [source[i]["image"].transpose(2, 0, 1) for i in range(30)]
    with pytest.raises(pf.SampleError, match=r"03\.jpg \(sample 1\): it is \d+ x \d+, but .*00\.jpg is \d+ x \d+"):
        pf.Loader(source, batch_size=2).peek()
    assert [batch["image"][0].shape for batch in pf.Loader(source)] == [image.shape for image in images]
    for batch in pf.Loader(source, batch_size=4, ragged="list", to="torch"):
        for index, image in zip(batch["index"], batch["image"], strict=True):
            assert_same(image.numpy(), images[index])
    for batch in pf.Loader(source, batch_size=4, ragged="pad", repeat=3, shuffle=True):
        assert batch["image"].shape[2:] == tuple(batch["image_size"].max(axis=0))
        for index, image, (height, width) in zip(batch["index"], batch["image"], batch["image_size"], strict=True):
            assert_same(image[:, :height, :width], images[index])
            assert image.sum() == images[index].sum()


def test_other_fields_pass_through():
    source = pf.Arrays(np.zeros((3, 4, 4), np.uint8), weight=[0.5, 1, 2], name=["a", "b", "c"], vector=np.eye(3))
    batch = pf.Loader(source, pf.CenterCrop(2), batch_size=2, to="torch").peek()
    assert list(batch) == ["image", "weight", "name", "vector", "index"]
    assert (batch["weight"].tolist(), batch["name"], batch["vector"].shape) == ([0.5, 1], ["a", "b"], (2, 3))


def test_fields_that_are_not_asked_for_cost_nothing():
    loader = pf.Loader(
        pf.Files(["no.jpg", "such.jpg"], [7, 8]), STEPS, batch_size=2, fields=("label", "index"), label_dtype="int32"
    )
    ((labels, indices),) = loader
    assert (labels.tolist(), labels.dtype, indices.tolist()) == ([7, 8], np.int32, [0, 1])


def test_labels_are_never_wrapped():
    with pytest.raises(ValueError, match="300 does not fit"):
        pf.Loader(pf.Arrays(np.zeros((1, 2, 2), np.uint8), [300]), label_dtype=np.uint8).peek()


@pytest.mark.parametrize("cache", ["index", None])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[:-300] + b"\xff\xd9", "truncated"),
        (lambda data: b"<html>", "HTML"),
    ],
)
def test_a_bad_file_raises_in_its_turn(folder, tmp_path, cache, damage, cause):
    source = pf.open(shutil.copytree(folder, tmp_path / "copy"))
    with open(source.name(13), "rb") as file:
        data = file.read()
    (path := tmp_path / source.name(13)).write_bytes(damage(data))
    loader, seen = pf.Loader(source, pf.CenterCrop(2), batch_size=4, cache=cache), []
    with pytest.raises(pf.SampleError, match=rf"{path.name} \(sample 13\): .*{cause}") as caught:
        seen.extend(batch["index"][0] for batch in loader)
    assert (seen, caught.value.index, caught.value.name) == ([0, 4, 8], 13, str(path))
    path.write_bytes(data)
    assert len(list(loader)) == 8


@pytest.mark.parametrize("size", [(64, 64), (50, 90)])
def test_a_replaced_file_gives_its_new_pixels(tmp_path, rng, size):
    old, new = save_jpeg(photo_like(rng, 64, 64)), save_jpeg(photo_like(rng, *size))
    (path := tmp_path / "a.jpg").write_bytes(old)
    (tmp_path / "b.jpg").write_bytes(old)
    # Large outputs keep the workers a long way behind the planner.
    loader = pf.Loader(pf.Files([path] * 40), pf.Pad(700), layout="NHWC", threads=1)
    list(loader)
    for number, batch in enumerate(loader):
        if number == 0:
            (tmp_path / "b.jpg").write_bytes(new)
            (tmp_path / "b.jpg").replace(path)
        if number > 10:
            assert_same(batch["image"][0, 700:-700, 700:-700], pillow_pixels(new))


def test_the_index_cache_hits_and_keeps_its_budget(folder):
    def cache_after_passes(**options):
        loader = pf.Loader(folder, STEPS, batch_size=5, repeat=6, cache="index", **options)
        list(loader)
        return loader._runtime.caches.index

    full, small = cache_after_passes(), cache_after_passes(cache_bytes=2000)
    assert full.hits >= 4 * 25
    assert 0 < small.hits < full.hits
    assert small.store.used <= 2000 < full.store.used
    assert cache_after_passes(cache_bytes=0).hits == 0


class Counting(pf.Arrays):
    located = 0

    def locate(self, indices):
        self.located += len(indices)
        return super().locate(indices)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_prefetching_runs_into_the_next_pass_and_no_further():
    source = Counting(np.zeros((100, 4, 4), np.uint8))
    source.is_borrowed = False  # as files are not
    loader = pf.Loader(source, batch_size=10)
    list(itertools.islice(loader, 10))
    wait_until(lambda: source.located == 200)
    list(loader)
    wait_until(lambda: source.located == 300)
    loader.close()
    assert source.located == 300


def test_prefetching_is_bounded():
    source = Counting(np.broadcast_to(np.zeros((256, 256, 3), np.uint8), (10**6, 256, 256, 3)))
    with pf.Loader(source, batch_size=64, threads=2) as loader:
        batches = iter(loader)
        next(batches)
        assert len(batches.gi_frame.f_locals["prefetcher"]._running) <= 3
    assert source.located < 20_000


def pixfeed_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("pixfeed")]


def test_threads_end_with_the_loader(folder):
    gc.collect()
    wait_until(lambda: not pixfeed_threads())
    with pf.Loader(folder, STEPS, batch_size=2) as loader:
        batches = iter(loader)
        next(batches)
        assert pixfeed_threads()
    assert not pixfeed_threads()
    with pytest.raises(RuntimeError, match="closed"):
        list(batches)
    assert len(list(loader)) == 15
    del loader, batches
    wait_until(lambda: gc.collect() is not None and not pixfeed_threads())


def test_a_pickled_loader_carries_on(folder):
    loader = pf.Loader(folder, STEPS, batch_size=7, shuffle=True)
    list(loader)
    assert epoch_bytes(pickle.loads(pickle.dumps(loader))) == epoch_bytes(loader)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size"),
        ({"shuffle": "yes"}, "True or False"),
        ({"seed": 0.5}, "seed"),
        ({"repeat": 0}, "repeat"),
        ({"repeat": None, "drop_last": True, "batch_size": 9}, "no batch"),
        ({"threads": 0}, "threads"),
        ({"to": "tensorflow"}, "'numpy', 'torch'"),
        ({"device": "tpu"}, "device"),
        ({"layout": "CHW"}, "'NCHW', 'NHWC'"),
        ({"ragged": True}, "ragged"),
        ({"label_dtype": "str"}, "label_dtype"),
        ({"fields": "image"}, "tuple of names"),
        ({"fields": ("image", "labels")}, "'label'.*not 'labels'"),
        ({"cache": "disk"}, "cache"),
        ({"cache_bytes": -1}, "cache_bytes"),
    ],
)
def test_a_bad_option_raises_at_once(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pf.Loader(numbered(4), **options)


def test_real_photos_against_torchvision(real_data):
    expected = datasets.ImageFolder(real_data / "photos", v2.Compose([v2.Resize(256), v2.CenterCrop(224)]))
    loader = pf.Loader(
        real_data / "photos", [pf.Resize(256), pf.CenterCrop(224)], batch_size=16, layout="NHWC", exif=False, repeat=2
    )
    for batch in loader:
        for image, label, index in zip(*batch.values(), strict=True):
            assert abs(image.astype(int) - expected[index][0]).max() <= 1
            assert label == expected.targets[index]


@pytest.mark.parametrize("budget", [None, 200_000, 0])
def test_kept_pixels_change_no_byte(budget, folder):
    steps, options = pf.recipes.imagenet_train(20), {"batch_size": 4, "shuffle": True, "repeat": 3}
    loader = pf.Loader(folder, steps, cache="decoded", cache_bytes=budget, seed=0, **options)
    assert epoch_bytes(loader) == epoch_bytes(pf.Loader(folder, steps, cache=None, seed=0, **options))
    kept = loader._runtime.caches.pixels
    assert kept.store.used <= kept.store.limit
    assert {None: kept.hits >= 30, 200_000: 0 < kept.hits < 60, 0: kept.hits == 0}[budget]


def test_kept_pixels_are_dropped_when_their_file_changes(rng, tmp_path):
    path, loader = tmp_path / "a.jpg", None
    for _ in range(3):
        path.write_bytes(save_jpeg(photo_like(rng, 20, 30)))
        loader = loader or pf.Loader(tmp_path, cache="decoded", layout="NHWC")
        assert_same(loader.peek()["image"][0], pf.decode(path))
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(pf.SampleError, match="truncated"):
        loader.peek()
