"""The cache's memory: its budget, who shares that, and how it is given back."""

import ctypes
import threading
import time

import numpy as np
import pytest
from helpers import encode, end_other_loaders, epoch_bytes, photo_like, run_python, write

import pixfeed as pf
from pixfeed.loader.caches.budget import Budget
from pixfeed.loader.caches.chunk import Chunk
from pixfeed.loader.caches.memory import MemoryStore
from pixfeed.system import machine
from pixfeed.system.stores.store import Record, lay_out

COUNT = 40
IMAGE_BYTES = 160 * 200 * 3
STEPS = pf.RandomCrop(32)


@pytest.fixture(scope="module")
def bitmaps(tmp_path_factory):
    root = tmp_path_factory.mktemp("bitmaps")
    image = photo_like(np.random.default_rng(0), 160, 200)
    write(root, {f"{number:02}.bmp": encode(np.roll(image, number), "BMP") for number in range(COUNT)})
    time.sleep(0.03)
    return root


@pytest.fixture
def set_free(tmp_path, monkeypatch):
    """Put the process in a control group, and give a function that sets how much of its memory is free."""
    end_other_loaders()
    write(tmp_path, {"proc/self/cgroup": "0::/", "sys/fs/cgroup/memory.max": str(2**30)})
    monkeypatch.setattr(machine, "ROOT", tmp_path)

    def set_free(size):
        write(tmp_path, {"new": f"anon {2**30 - size}"})
        (tmp_path / "new").rename(tmp_path / "sys/fs/cgroup/memory.stat")

    return set_free


def kept_after_passes(loader, passes=3):
    for _ in range(passes):
        epoch_bytes(loader)
    return loader._runtime.caches.pixels.store.used


def test_data_ten_times_the_budget_keeps_one_tenth_for_good(bitmaps):
    options = {"batch_size": 4, "shuffle": True, "seed": 0}
    budget = COUNT * (IMAGE_BYTES + 1000) // 10
    loader = pf.Loader(bitmaps, STEPS, cache_bytes=budget, **options)
    plain = pf.Loader(bitmaps, STEPS, cache=None, **options)
    keys = []
    for _ in range(9):
        assert epoch_bytes(loader) == epoch_bytes(plain)
        store = loader._runtime.caches.pixels.store
        keys.append(set(store._entries.keys()))
    assert 4 * IMAGE_BYTES < store.used <= budget
    assert keys[2] == keys[-1]
    assert loader._runtime.caches.pixels.hits >= 7 * 4


def test_files_for_which_there_is_no_room_are_not_even_stamped(bitmaps, monkeypatch):
    loader = pf.Loader(bitmaps, STEPS, batch_size=4, cache_bytes=COUNT * (IMAGE_BYTES + 1000) // 10, threads=1)
    kept_after_passes(loader)
    stamped = set()
    ask = Chunk.ask

    def noting_ask(chunk, may_be_slow):
        ask(chunk, may_be_slow)
        stamped.update(chunk.numbers[chunk.demands["stamp"] != 0].tolist())

    monkeypatch.setattr(Chunk, "ask", noting_ask)
    kept_after_passes(loader)
    assert len(stamped) == COUNT // 10


def test_an_image_is_not_decoded_whole_for_the_disk_if_memory_is_short(bitmaps, set_free, tmp_path, monkeypatch):
    monkeypatch.setattr("pixfeed.loader.caches.budget._SMALL_WORK", 0)
    set_free(4 * IMAGE_BYTES)
    loader = pf.Loader(bitmaps, STEPS, cache_dir=tmp_path / "kept")
    assert kept_after_passes(loader) < IMAGE_BYTES
    set_free(2**30)
    assert kept_after_passes(loader) > COUNT * IMAGE_BYTES


def test_loaders_share_a_quarter_of_what_is_free(bitmaps, set_free):
    set_free(32 * IMAGE_BYTES)
    loaders = [pf.Loader(bitmaps, STEPS, batch_size=4) for _ in range(3)]
    for loader in loaders:
        loader.peek()
    assert 6 * IMAGE_BYTES < sum(map(kept_after_passes, loaders)) <= 8 * IMAGE_BYTES


@pytest.mark.parametrize("is_given", [False, True])
def test_a_machines_ranks_share_one_budget(bitmaps, set_free, is_given, monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    set_free(2**30 if is_given else 64 * IMAGE_BYTES)
    budget = 16 * IMAGE_BYTES if is_given else None
    rank = pf.Loader(bitmaps, STEPS, batch_size=2, shuffle=True, rank=1, world_size=4, cache_bytes=budget)
    assert 3 * IMAGE_BYTES < kept_after_passes(rank, 4) <= 4 * IMAGE_BYTES


def test_what_saves_more_for_its_bytes_takes_the_room(bitmaps, set_free):
    set_free(32 * IMAGE_BYTES)
    training = pf.Loader(bitmaps, STEPS, batch_size=4)
    validation = pf.Loader(bitmaps, pf.Resize((40, 40)), batch_size=4)
    validation.peek()
    before = kept_after_passes(training)
    assert kept_after_passes(validation) > COUNT * 40 * 40 * 3
    assert 0 < kept_after_passes(training) < before


@pytest.mark.parametrize("budget", [None, 2**29])
def test_an_idle_loader_gives_memory_back_when_the_machine_runs_short(bitmaps, set_free, budget):
    set_free(2**30)
    loader = pf.Loader(bitmaps, pf.RandomCrop(32), batch_size=4, seed=0, cache_bytes=budget)
    plain = pf.Loader(bitmaps, pf.RandomCrop(32), batch_size=4, seed=0, cache=None)
    assert kept_after_passes(loader) > COUNT * IMAGE_BYTES
    set_free(0)
    store = loader._runtime.caches.pixels.store
    for _ in range(3000):
        if store.used < COUNT * IMAGE_BYTES // 2:
            break
        time.sleep(0.01)
    assert store.used < COUNT * IMAGE_BYTES // 2
    plain.set_epoch(3)
    assert epoch_bytes(loader) == epoch_bytes(plain)

    del loader, plain, store
    end_other_loaders()
    assert "pixfeed-cache" not in [thread.name for thread in threading.enumerate()]


@pytest.mark.sweep
def test_a_process_stays_under_a_tight_cap_while_the_rest_of_it_grows(tmp_path):
    """The control group's files report the process's real memory, so dropped pixels must truly go back."""
    program = """
        import pathlib, sys, time, numpy as np, pixfeed as pf
        from pixfeed.system import machine
        root = pathlib.Path(sys.argv[1])
        def taken():
            return 1024 * int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0])
        def report():
            (root / "new").write_text(f"anon {taken()}")
            (root / "new").rename(root / "sys/fs/cgroup/memory.stat")
            return taken()
        def run(**options):
            loader = pf.Loader(root / "images", pf.RandomCrop(64), batch_size=4, threads=2, **options)
            return loader, [report() for _ in range(3) for _ in loader]
        run(cache_bytes=10 << 20)[0].close()  # loads the kernels
        cap = report() + (240 << 20)
        (root / "sys/fs/cgroup/memory.max").write_text(str(cap))
        machine.ROOT = root
        loader, seen = run()
        store = loader._runtime.caches.pixels.store
        kept = store.used
        model = []
        while len(model) < 19:
            model.append(np.ones(10 << 20, np.uint8))
            seen.append(report())
            time.sleep(0.1)
        print(kept >> 20, store.used >> 20, max(seen) < cap)
    """
    content = encode(np.zeros((1000, 1000, 3), np.uint8), "PNG")
    write(tmp_path, {f"images/{number}.png": content for number in range(200)})
    write(tmp_path, {"proc/self/cgroup": "0::/", "sys/fs/cgroup/memory.max": "max"})
    at_first, at_last, is_under = run_python(program, tmp_path).split()
    assert 40 < int(at_first) <= 60
    assert int(at_last) < 20
    assert is_under == "True"


def test_jobs_that_know_nothing_of_each_other_leave_memory_free(monkeypatch):
    stores = []
    monkeypatch.setattr("pixfeed.loader.caches.budget.free_memory", lambda: 800_000 - sum(one.used for one in stores))
    budgets = [Budget(None, 1) for _ in range(6)]
    stores += map(MemoryStore, budgets)
    for key in range(1, 200):
        for budget, store in zip(budgets, stores, strict=True):
            records = np.array([(key, 0, 2000, 0, 0, 0)], Record.dtype)
            memory = lay_out(records)
            store.keep(records)
            del memory
            budget.measure()
    assert 400_000 < sum(store.used for store in stores) < 600_000


def test_it_stays_within_a_limit_on_the_address_space(bitmaps):
    program = """
        import resource, sys, pixfeed as pf
        from pixfeed.system.machine import free_memory
        loader = pf.Loader(pf.Files([sys.argv[1] + "/00.bmp"]), pf.Resize(64), threads=1)
        for _ in range(3):
            list(loader)
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + (400 << 20), resource.RLIM_INFINITY))
        print(free_memory() >> 20)
    """
    assert 300 < int(run_python(program, bitmaps)) <= 400


def test_records_stay_whole_while_threads_keep_find_and_evict():
    budget = Budget(200_000, 1, follows_machine=False)
    stores = [MemoryStore(budget), MemoryStore(budget)]
    faults = []

    def work(seed):
        rng = np.random.default_rng(seed)
        for _ in range(150):
            store = stores[rng.integers(2)]
            records = np.zeros(6, Record.dtype)
            records["key"] = rng.integers(1, 250, 6)
            records["size"] = 16 * records["key"]
            records["grade"] = records["key"] % 5
            block = lay_out(records)
            block[:] = records["key"].repeat(records["size"])
            store.keep(records)
            memory = store.find(records[:, None])
            if rng.random() < 0.1:
                store.age()
            for key, address, size in records[["key", "address", "size"]].tolist():
                if address and ctypes.string_at(address, size) != bytes([key]) * 16 * key:
                    faults.append(key)
            del memory

    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not faults
    assert 100_000 < sum(store.used for store in stores) <= 200_000
