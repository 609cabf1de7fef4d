"""The order of a stream: shuffling, ranks, resuming and bad samples."""

import itertools
import json
import multiprocessing
import pickle
import threading

import numpy as np
import pytest
from helpers import end_other_loaders, torchrun
from made_shards import STEPS, jpeg, loader_of, numbers_in, samples_in, write_shards

import pixfeed as pf
from pixfeed.sources.streams import shards

UNEVEN = [70, 3, 0, 120, 41, 9, 66, 1, 30, 25, 50]
SMALL_BUFFER = 100_000  # for blocks of about 25 samples


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    return write_shards(tmp_path_factory.mktemp("uneven"), UNEVEN)


def on_ranks(pattern, world_size, length=None, **options):
    """Each rank's batches. The ranks share nothing."""
    loaders = [
        loader_of(pf.Stream(pattern, length, buffer_bytes=SMALL_BUFFER), rank=rank, world_size=world_size, **options)
        for rank in range(world_size)
    ]
    batches = list(map(list, loaders))
    assert world_size == 1 or list(map(len, batches)) == list(map(len, loaders))
    return batches


def test_bytes_depend_on_the_seed_and_the_pass_alone(uneven):
    stream = pf.Stream(uneven)
    loader = loader_of(stream)
    first, second = samples_in(loader), samples_in(loader)
    assert sorted(number for number, _ in first) == sorted(number for number, _ in second) == list(range(sum(UNEVEN)))
    assert first != second
    assert first != samples_in(loader_of(stream, seed=4))
    for threads, batch_size in ((1, 1), (5, 7), (3, 200)):
        assert samples_in(loader_of(stream, threads=threads, batch_size=batch_size, repeat=2)) == first + second


def test_the_seeded_order_stays(uneven):
    loader = loader_of(pf.Stream(uneven), rank=1, world_size=2, batch_size=1, fields=("txt",))
    numbers = [int(text) for ([text],) in loader]
    assert numbers[::30] == [256, 367, 347, 259, 215, 107, 230]


def test_a_batch_mixes_shards_and_their_rows(tmp_path):
    loader = loader_of(pf.Stream(write_shards(tmp_path, [40] * 16)), batch_size=64)
    firsts = [next(iter(loader)) for _ in range(3)]
    shard_sets = [frozenset(number // 40 for number in numbers_in([batch])) for batch in firsts]
    assert (len(set(shard_sets)), set(map(len, shard_sets))) == (3, {8})
    rows = np.array(numbers_in(firsts[:1])) % 40
    assert abs(np.corrcoef(rows, np.arange(64))[0, 1]) < 0.4
    for batch in loader:
        assert batch["index"].tolist() == [number % 40 * 16 + number // 40 for number in numbers_in([batch])]


@pytest.mark.parametrize("case", range(16))
def test_ranks_take_equal_steps_and_see_each_sample_once(case, tmp_path):
    rng = np.random.default_rng(case)
    counts = (rng.integers(0, 6, rng.choice([1, 2, 5, 23])) ** 2).tolist()
    counts[0] += 10
    pattern = write_shards(tmp_path, counts, ["tar", "parquet"][case % 4 == 3])
    length = [None, sum(counts)][case % 2]
    options = {"batch_size": int(rng.integers(2, 9)), "shuffle": bool(rng.integers(3))}
    batches = on_ranks(pattern, int(rng.choice([2, 3, 4, 7])), length, **options)
    assert len(set(map(len, batches))) == 1
    assert sorted(numbers_in(itertools.chain(*batches))) == list(range(sum(counts)))


@pytest.mark.parametrize("counts", [[2], [20, 3]])
def test_last_batches_are_padded_or_dropped(counts, tmp_path):
    pattern = write_shards(tmp_path, counts)
    padded = on_ranks(pattern, 3, pad_last=True, shuffle=False, batch_size=4)
    assert len({tuple(len(batch["txt"]) for batch in batches) for batches in padded}) == 1
    real = [np.array(numbers_in([batch]))[~batch["is_padding"]] for batch in itertools.chain(*padded)]
    assert sorted(np.concatenate(real)) == list(range(sum(counts)))
    if sum(counts) == 2:
        assert list(map(len, on_ranks(pattern, 3))) == [1, 1, 1]
        assert list(map(len, on_ranks(pattern, 3, shuffle=False, repeat=2))) == [2, 2, 0]
        with pytest.raises(ValueError, match="2 samples leave this loader no batch"):
            on_ranks(pattern, 1, drop_last=True, repeat=None)
    else:
        for world_size, steps in ((1, 5), (3, 1)):
            dropped = on_ranks(pattern, world_size, drop_last=True, batch_size=4)
            assert [[len(batch["txt"]) for batch in batches] for batches in dropped] == [[4] * steps] * world_size


@pytest.mark.parametrize(("length", "world_size"), [(100, 1), (100, 3), (1000, 1), (1000, 3)])
def test_length_decides_the_pass(length, world_size, uneven):
    numbers = numbers_in(itertools.chain(*on_ranks(uneven, world_size, length)))
    assert (len(numbers), len(set(numbers))) == (length, min(length, sum(UNEVEN)))


def test_a_set_that_is_too_large_to_count(uneven, monkeypatch):
    monkeypatch.setattr(shards, "_MOST_COUNTED_SHARDS", 4)
    for length, expected in ((sum(UNEVEN), sum(UNEVEN)), (None, UNEVEN[0] * len(UNEVEN))):
        batches = on_ranks(uneven, 3, length)
        assert len(set(map(len, batches))) == 1
        assert len(numbers_in(itertools.chain(*batches))) == expected
    assert "an estimated 770 samples" in loader_of(pf.Stream(uneven), rank=0, world_size=3).explain()
    assert sorted(numbers_in(itertools.chain(*on_ranks(uneven, 3, shuffle=False)))) == list(range(sum(UNEVEN)))


@pytest.mark.parametrize(
    ("suffix", "length", "options"),
    [
        ("tar", None, {}),
        ("tar", None, {"shuffle": False, "drop_last": True}),
        ("tar", 300, {"rank": 1, "world_size": 2}),
        ("tgz", None, {"rank": 0, "world_size": 3}),
        ("parquet", None, {"rank": 2, "world_size": 3}),
    ],
)
def test_resuming_after_any_batch(suffix, length, options, tmp_path):
    pattern = write_shards(tmp_path, [50, 3, 0, 70, 9, 31, 2, 1, 5, 8], suffix)

    def new_loader(**others):
        stream = pf.Stream(pattern, length, buffer_bytes=SMALL_BUFFER)
        return loader_of(stream, **{"batch_size": 19, "repeat": 2} | options | others)

    loader = new_loader()
    steps = [(batch, json.dumps(loader.state_dict())) for batch in loader]
    for done, (_, state) in enumerate(steps[:-1], start=1):
        resumed = new_loader(seed=None, threads=1, batch_size=19 if "drop_last" in options else 10)
        resumed.load_state_dict(json.loads(state))
        assert resumed.state_dict() == json.loads(state)
        assert samples_in(resumed) == samples_in(batch for batch, _ in steps[done:])


def state_after(loader, count):
    batches = iter(loader)
    for _ in range(count):
        next(batches)
    return loader.state_dict()


def test_one_ranks_state_serves_another(uneven):
    first, second, resumed = (loader_of(pf.Stream(uneven), rank=rank, world_size=2) for rank in (0, 1, 1))
    resumed.load_state_dict(state_after(first, 20))
    assert samples_in(resumed) == samples_in(second)[160:]


def test_states_that_do_not_fit_are_refused(tmp_path):
    pattern = write_shards(tmp_path / "a", [100, 100])
    state = state_after(loader_of(pf.Stream(pattern)), 20)
    for loader, words in [
        (loader_of(pf.Stream(pattern), rank=0, world_size=2), "by 1 ranks.*among 2"),
        (loader_of(pf.Stream(pattern, buffer_bytes=10**6)), "another order"),
        (loader_of(pf.Stream(tmp_path / "a/0.tar")), "other data"),
        (loader_of(pf.Tar(pattern)), "only one of the two is a Stream"),
    ]:
        with pytest.raises(ValueError, match=words):
            loader.load_state_dict(state)
    with pytest.raises(ValueError, match="damaged"):
        loader_of(pf.Stream(pattern)).load_state_dict(state | {"stream": {"bookmarks": [[1]]}})

    changed = loader_of(pf.Stream(write_shards(tmp_path / "b", [100, 100], image=lambda n: jpeg(min(n, 150)))))
    changed.load_state_dict(state)
    with pytest.raises(ValueError, match="have changed"):
        list(changed)

    wider = loader_of(pf.Stream(pattern), rank=0, world_size=2)
    wider.load_state_dict(state_after(loader_of(pf.Stream(pattern)), 25))
    assert (wider.state_dict()["epoch"], len(numbers_in(wider))) == (1, 100)


@pytest.mark.sweep
def test_in_a_process_group_one_state_has_every_ranks_bookmark(uneven, tmp_path):
    (tmp_path / "job.py").write_text(f"""if True:
        import torch.distributed as dist, pixfeed as pf
        dist.init_process_group("gloo")
        def new_loader():
            stream = pf.Stream({uneven!r}, buffer_bytes={SMALL_BUFFER})
            return pf.Loader(stream, batch_size=8, shuffle=True, distributed=True, fields=("txt",))
        loader, texts = new_loader(), []
        for step, (batch,) in enumerate(loader):
            texts.append(batch)
            dist.barrier()
            if step == 17:
                states = [loader.state_dict()]
        dist.broadcast_object_list(states)
        resumed = new_loader()
        resumed.load_state_dict(states[0])
        assert [batch for (batch,) in resumed] == texts[18:]
        assert all(100 < bookmark[0] <= 144 for bookmark in states[0]["stream"]["bookmarks"])
        dist.all_gather_object(both := [None, None], sum(texts, []))
        assert sorted(map(int, both[0] + both[1])) == list(range({sum(UNEVEN)}))
        dist.destroy_process_group()
    """)
    done = torchrun("job.py", cwd=tmp_path)
    assert done.returncode == 0, done.stderr


def test_bad_samples(tmp_path):
    broken = {20: b"no image", 77: jpeg(77)[:700], 150: b""}
    pattern = write_shards(tmp_path, [60, 60, 60], image=lambda number: broken.get(number, jpeg(number)))
    with pytest.raises(pf.SampleError, match=r"0\.tar, member 20\.jpg \(sample 60\)"):
        list(loader_of(pf.Stream(pattern), shuffle=False))
    stream = pf.Stream(pattern, buffer_bytes=SMALL_BUFFER)
    loader = loader_of(stream, on_error="replace")
    samples = samples_in(loader)
    assert (len(samples), {number for number, _ in samples}) == (180, set(range(180)) - set(broken))
    assert sorted(error.name.rpartition(" ")[2] for error in loader.errors) == ["150.jpg", "20.jpg", "77.jpg"]
    assert samples_in(loader_of(stream, on_error="replace", batch_size=50, threads=1)) == samples

    write_shards(tmp_path, [60, 60, 60], image=lambda number: b"" if number % 4 == 1 else jpeg(number))
    with pytest.raises(pf.SampleError, match="too many"):
        list(loader_of(pf.Stream(pattern), on_error="replace"))


def test_a_bad_sample_that_is_alone_in_its_block_has_a_stand_in(tmp_path):
    pattern = write_shards(tmp_path, [129], image=lambda number: jpeg(number) if number < 128 else b"")
    loader = loader_of(pf.Stream(pattern), on_error="replace")
    numbers = numbers_in(loader)
    assert (len(numbers), set(numbers), len(loader.errors)) == (129, set(range(128)), 1)


def test_steps_that_mix_samples(uneven):
    stream = pf.Stream(uneven, buffer_bytes=SMALL_BUFFER)
    images = [
        np.concatenate([images for (images,) in loader_of(stream, pf.Mosaic(), batch_size=size, fields=("image",))])
        for size in (8, 30)
    ]
    assert images[0].shape == (sum(UNEVEN), 3, 48, 64)
    assert np.array_equal(*images)
    with pytest.raises(ValueError, match="num_classes"):
        loader_of(stream, [STEPS, pf.MixUp()])
    assert loader_of(stream, [STEPS, pf.MixUp(num_classes=5)]).peek()["label"].shape == (8, 5)


def test_what_needs_random_access_is_refused(uneven, tmp_path):
    stream = pf.Stream(uneven, 100)
    for options in ({"weights": "balanced"}, {"sampler": [0]}, {"group_by": "aspect"}, {"cache_dir": tmp_path}):
        with pytest.raises(ValueError, match=r"Stream.*pf\.Tar"):
            pf.Loader(stream, **options)
    with pytest.raises(ValueError, match="AspectBuckets"):
        pf.Loader(stream, pf.AspectBuckets([(16, 16)]))
    for use in (pf.TorchDataset, lambda data: pf.pack(data, tmp_path / "pack"), pf.DataLoader):
        with pytest.raises(TypeError, match="front to back"):
            use(stream)
    with pytest.raises(TypeError, match="length="):
        len(loader_of(pf.Stream(uneven)))


def test_stats(uneven):
    ours, theirs = pf.stats(pf.Stream(uneven), pf.CenterCrop(9)), pf.stats(pf.Tar(uneven), pf.CenterCrop(9))
    assert ours == theirs


def test_the_loaders_other_methods(uneven):
    stream = pf.Stream(uneven)
    expected = samples_in(loader_of(stream))
    loader = loader_of(stream, pf.CenterCrop(4))
    loader.steps = STEPS
    assert loader.source is stream
    assert "Stream(11 shards" in loader.explain()
    assert samples_in([loader.peek()]) == expected[:8]
    batches = iter(loader)
    delivered = samples_in(itertools.islice(batches, 20))
    assert loader.peek()["image"].shape == (8, 3, 16, 16)
    copy = pickle.loads(pickle.dumps(loader))
    copy.load_state_dict(loader.state_dict())
    assert delivered + samples_in(copy) == delivered + samples_in(batches) == expected


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_loader(web, tmp_path):
    loader = loader_of(pf.Stream(write_shards(tmp_path, [200, 200]).replace(str(tmp_path), web.url)))
    batches = iter(loader)
    next(batches)
    receiver, sender = multiprocessing.Pipe()

    def in_child():
        with pytest.raises(RuntimeError, match="forked"):
            next(batches)
        loader.set_epoch(1)
        sender.send(samples_in(loader))

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    assert len(list(batches)) == 49
    assert receiver.poll(60)
    assert receiver.recv() == samples_in(loader)
    child.join()


def test_its_threads_end(uneven):
    def stream_threads():
        threads = [thread for thread in threading.enumerate() if thread.name.startswith("pixfeed-stream")]
        for thread in threads:
            thread.join(2)
        return [thread for thread in threads if thread.is_alive()]

    end_other_loaders()
    loader = loader_of(pf.Stream(uneven, buffer_bytes=SMALL_BUFFER))
    loader.peek()
    loader.explain()
    next(iter(loader))
    list(loader)
    batches = iter(loader)
    next(batches)
    loader.close()
    assert stream_threads() == []
    with pytest.raises(RuntimeError, match="closed"):
        next(batches)
