"""The cache in a folder: it serves later runs, and nothing that happens to it changes a byte."""

import os
import re
import subprocess
import sys
import textwrap
import time

import numpy as np
import pytest
from helpers import encode, end_other_loaders, epoch_bytes, photo_like, run_python, save_jpeg, write
from PIL import Image

import pixfeed as pf

COUNT = 12
STEPS = pf.RandomCrop(24)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """PNGs with alpha, large enough for several blocks."""
    root = tmp_path_factory.mktemp("data")
    rng = np.random.default_rng(0)
    write(root, {f"{number:02}.png": encode(photo_like(rng, 150, 140, 4), "PNG") for number in range(COUNT)})
    time.sleep(0.03)
    return root


def run(data, folder, steps=STEPS, passes=2, **options):
    """Compare a new loader's passes with those of no cache. Returns how many files it decoded."""
    common = {"batch_size": 4, "shuffle": True, "seed": 0, "repeat": passes, "threads": 1}
    budget = options.pop("cache_bytes", None)
    with pf.Loader(data, steps, cache_dir=folder, cache_bytes=budget, **common, **options) as loader:
        assert epoch_bytes(loader) == epoch_bytes(pf.Loader(data, steps, cache=None, **common, **options))
        return loader._runtime.totals["files"]


@pytest.mark.parametrize("steps", [STEPS, [pf.Resize(100), STEPS], [pf.Resize(50), pf.CenterCrop(40)]], ids=str)
def test_a_later_run_decodes_nothing(data, steps, tmp_path):
    assert run(data, tmp_path / "new/folder", steps) == 2 * COUNT
    assert run(data, tmp_path / "new/folder", steps, passes=1) == 0


@pytest.mark.parametrize("steps", [STEPS, [pf.Resize(50), pf.CenterCrop(40)]], ids=str)
def test_a_later_runs_first_pass_counts_as_a_second(data, steps, tmp_path):
    hits = []
    for _ in range(3):
        dataset = pf.TorchDataset(data, steps, cache_dir=tmp_path)  # which reads nothing ahead
        dataset.__getitems__(range(COUNT))
        hits.append(dataset._runtime.caches.pixels.hits)
    assert hits == [0, 0, COUNT]


@pytest.mark.parametrize("options", [{"background": "black"}, {"mode": "L"}, {"steps": pf.Resize(50, "bicubic")}])
def test_what_was_kept_for_other_options_or_steps_is_not_served(data, options, tmp_path):
    run(data, tmp_path, pf.Resize(50))
    assert run(data, tmp_path, **{"steps": pf.Resize(50), **options}) >= COUNT
    assert run(data, tmp_path, pf.Resize(50), passes=1) == 0


def test_a_lower_limit_on_pixels_still_refuses(data, tmp_path, monkeypatch):
    run(data, tmp_path)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(pf.SampleError, match="exceeds limit"):
        pf.Loader(data, cache_dir=tmp_path).peek()


def test_another_version_starts_anew_and_the_old_file_makes_way(data, tmp_path, monkeypatch):
    budget = COUNT * 150 * 140 * 4
    run(data, tmp_path, cache_bytes=budget)
    [old] = tmp_path.glob("pixfeed-*")
    end_other_loaders()
    monkeypatch.setattr("pixfeed.loader.caches.caches.kernel_digest", lambda module: "other")
    assert run(data, tmp_path, cache_bytes=budget) == 2 * COUNT
    [new] = tmp_path.glob("pixfeed-*")
    assert new != old
    assert new.stat().st_size <= budget


def test_a_full_file_that_no_longer_serves_is_emptied(data, tmp_path):
    budget = COUNT * 100 * 100 * 3
    run(data, tmp_path, pf.Resize((100, 100)), cache_bytes=budget, mode="RGBA")
    run(data, tmp_path, pf.Resize((64, 64)), passes=12, cache_bytes=budget)
    assert run(data, tmp_path, pf.Resize((64, 64)), passes=1, cache_bytes=budget) == 0


def test_it_may_be_damaged_anywhere_and_mends_itself(data, tmp_path, rng):
    run(data, tmp_path)
    [file] = tmp_path.glob("pixfeed-*")
    os.truncate(file, file.stat().st_size // 2)
    assert run(data, tmp_path, passes=4) > 0
    assert run(data, tmp_path, passes=1) == 0
    for end, count in ((2700, 20), (2700, 2000), (file.stat().st_size, 30), (file.stat().st_size, 3000)):
        with file.open("r+b") as stream:
            for at in rng.integers(0, end, count).tolist():
                stream.seek(at)
                stream.write(rng.bytes(1))
        run(data, tmp_path)


def test_a_full_disk_costs_only_time(data, tmp_path):
    program = """
        import resource, sys, numpy as np, pixfeed as pf
        def make(**options):
            return pf.Loader(sys.argv[1], pf.RandomCrop(24), batch_size=4, seed=0, repeat=4, **options)
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
        pairs = zip(make(cache_dir=sys.argv[2]), make(cache=None), strict=True)
        print(all(np.array_equal(a["image"], b["image"]) for a, b in pairs))
    """
    run(data, tmp_path / "warm")
    assert run_python(program, data, tmp_path / "full") == "True\n"
    run(data, tmp_path / "full")
    assert run(data, tmp_path / "full", passes=1) == 0


@pytest.mark.sweep
def test_ranks_that_are_killed_as_they_write_leave_it_usable(data, tmp_path):
    program = """
        import sys, pixfeed as pf
        for size in range(30, 3000):
            steps = pf.Resize((size, size))
            options = dict(rank=int(sys.argv[3]), world_size=2, repeat=3, cache_dir=sys.argv[2], cache_bytes=10**8)
            list(pf.Loader(sys.argv[1], steps, **options))
            print(size, flush=True)
    """
    commands = [[sys.executable, "-c", textwrap.dedent(program), data, tmp_path, rank] for rank in "01"]
    ranks = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for command in commands]
    for rank in ranks:
        with rank:
            assert "33\n" in rank.stdout
            rank.kill()
    assert run(data, tmp_path, pf.Resize((33, 33)), passes=1) < COUNT
    for size in range(34, 38):
        run(data, tmp_path, pf.Resize((size, size)))


def test_ranks_find_each_others_pixels(data, tmp_path):
    options = {"batch_size": 3, "shuffle": True, "seed": 0, "world_size": 2}
    ranks = [pf.Loader(data, STEPS, rank=rank, cache_dir=tmp_path, cache="decoded", **options) for rank in range(2)]
    for rank in ranks:
        rank.peek()
    for rank in ranks:
        epoch_bytes(rank)
    assert run(data, tmp_path, passes=1) == 0


def test_other_users_can_neither_read_it_nor_put_their_own_in_its_place(data, tmp_path):
    folder = tmp_path / "kept"
    run(data, folder)
    [file] = folder.glob("pixfeed-*")
    assert [path.stat().st_mode & 0o77 for path in (folder, file)] == [0, 0]

    file.chmod(0o666)
    assert run(data, folder) == 2 * COUNT
    assert file.stat().st_mode & 0o77 == 0
    for link in (file.symlink_to, file.hardlink_to):
        (precious := tmp_path / link.__name__).write_text("precious")
        precious.chmod(0o600)
        file.unlink()
        link(precious)
        assert run(data, folder) == 2 * COUNT
        assert precious.read_text() == "precious"


def test_a_file_that_cannot_be_made_is_reported_and_memory_serves(data, tmp_path):
    run(data, tmp_path)
    [file] = tmp_path.glob("pixfeed-*")
    file.unlink()
    file.mkdir()
    assert run(data, tmp_path, passes=3) == 2 * COUNT
    assert re.search(rf"nothing is kept in {tmp_path}: \w", pf.Loader(data, cache_dir=tmp_path).explain())


def test_a_folder_that_cannot_be_used_is_refused(data, tmp_path):
    write(tmp_path, {"a.jpg": save_jpeg(np.zeros((8, 8), np.uint8))})
    for options, message in (
        ({"cache_dir": tmp_path / "a.jpg"}, r"cache_dir .*a\.jpg cannot be written"),
        ({"cache_dir": "s3://bucket/cache"}, "folder on this machine"),
        ({"cache_dir": True}, "folder on this machine"),
        ({"cache_dir": tmp_path, "cache": None}, "cache=None keeps nothing"),
    ):
        with pytest.raises(ValueError, match=message):
            pf.Loader(data, **options)
