"""The seek index that ranks share."""

import re

import pytest
from helpers import epoch_bytes

import pixfeed as pf

STEPS = pf.RandomResizedCrop(12)


@pytest.fixture(autouse=True)
def cache(own_cache_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "pixfeed"


def ranks(folder, **options):
    return [
        pf.Loader(folder, STEPS, batch_size=2, shuffle=True, rank=rank, world_size=4, **options) for rank in range(4)
    ]


def passes(loaders):
    return [epoch_bytes(loader) for loader in loaders]


def test_ranks_hit_each_others_records(folder, cache):
    expected = passes(ranks(folder, cache=None))
    assert passes(ranks(folder)) == expected
    later = ranks(folder, seed=1)
    passes(later)
    for loader in later:
        assert re.search(rf"\(100%\); shared in {cache}/seek-index", loader.explain())
    assert [file.stat().st_mode & 0o77 for file in cache.glob("seek-index-*")] == [0]


def test_it_may_be_damaged_deleted_or_out_of_reach(folder, cache, rng, monkeypatch):
    options = {"cache_bytes": 60_000}
    expected = passes(ranks(folder, **options))
    [file] = cache.glob("seek-index-*")
    for start, end in ((0, 8), (8, 248), (248, 20_000), (0, 20_000)):
        with file.open("r+b") as stream:
            for at in rng.integers(start, end, 300).tolist():
                stream.seek(at)
                stream.write(rng.bytes(1))
        assert passes(ranks(folder, **options)) == expected
    assert file.stat().st_size <= 60_000
    running = ranks(folder, **options)
    running[0].peek()
    file.unlink()
    assert passes(running) == expected
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "a/00.jpg"))
    private = ranks(folder)
    assert passes(private) == expected
    assert "; private" in private[0].explain()
