"""The store in a file, as the layers below a loader use it."""

import numpy as np
import pytest

from pixfeed.system.stores.file_store import FileStore


def opened(folder, name="a", budget=None):
    return FileStore(folder, "kept-", name, 100, budget)


def fill(store, rng, count=20, size=10_000):
    """Returns how many of the new contents it gives back."""
    contents = {rng.bytes(9): rng.bytes(size) for _ in range(count)}
    for name, content in contents.items():
        store.put([name], [content])
    found = store.get(list(contents))
    assert all(one is None or one.tobytes() == content for one, content in zip(found, contents.values(), strict=True))
    return sum(one is not None for one in found)


def bytes_in(folder):
    return sum(file.stat().st_size for file in folder.iterdir())


@pytest.mark.parametrize("size", [1, 16384, 16385, 9 << 20])
def test_what_one_puts_another_gets(size, tmp_path, rng):
    content = rng.bytes(size)
    opened(tmp_path).put([b"one", b"two", b"empty"], [content, np.arange(3, dtype=np.uint8), b""])
    two, none, one, empty = opened(tmp_path).get([b"two", b"three", b"one", b"empty"])
    assert (two.tolist(), none, one.tobytes(), empty) == ([0, 1, 2], None, content, None)
    assert opened(tmp_path).get([]) == []


def test_writers_that_take_turns_overwrite_nothing(tmp_path, rng):
    writers = [opened(tmp_path) for _ in range(3)]
    contents = [rng.bytes(int(size)) for size in rng.integers(1, 40_000, 90)]
    names = [b"%d" % number for number in range(90)]
    for name, content in zip(names, contents, strict=True):
        writers[rng.integers(3)].put([name], [content])
    assert [one.tobytes() for one in opened(tmp_path).get(names)] == contents


def test_a_folders_files_share_the_budget_and_only_closed_ones_make_way(tmp_path, rng):
    first, second = (opened(tmp_path, name, 300_000) for name in "ab")
    assert fill(first, rng) == 20
    assert 5 < fill(second, rng) < 10
    assert bytes_in(tmp_path) <= 300_000

    del first
    (tmp_path / "notes.txt").write_text("mine")
    assert fill(opened(tmp_path, "c", 300_000), rng, 15) == 15
    assert bytes_in(tmp_path) <= 300_000
    assert sorted(file.name[:6] for file in tmp_path.glob("[!.]*")) == ["kept-b", "kept-c", "notes."]
