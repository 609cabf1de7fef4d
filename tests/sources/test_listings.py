"""Folders are listed once, and large trees are remembered until they change."""

import os
import shutil
import time
from collections import Counter

import pytest
from helpers import write

import pixfeed as pf
from pixfeed.sources.folders import remembered
from pixfeed.system import timestamps

TREE = {f"{name}/{number}.jpg": b"" for name in ("cat", "dog", "dog/pups") for number in ("1", "2", "é\udcff")}


@pytest.fixture
def listed(monkeypatch):
    """How often each folder has been listed."""
    counts = Counter()
    scandir = os.scandir

    def counting(path):
        if not isinstance(path, int):
            counts[os.path.basename(path)] += 1
        return scandir(path)

    monkeypatch.setattr(os, "scandir", counting)
    monkeypatch.setattr(os, "listdir", lambda path: [entry.name for entry in counting(path)])
    return counts


@pytest.fixture
def tree(tmp_path, monkeypatch):
    """A tree that counts as large, and has been remembered."""
    monkeypatch.setattr(remembered, "FEWEST_FILES", 3)
    monkeypatch.setattr(remembered, "stamps_folders", lambda folder: True)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    root = write(tmp_path / "data/set", TREE)
    settle(root)
    pf.open(root)
    return root


def settle(root):
    while not all(timestamps.is_settled(path.lstat()) for path in (root, *root.rglob("*"))):
        time.sleep(0.03)


def assert_current(root):
    source = pf.open(root)
    expected = [
        os.path.join(folder, name)
        for top in sorted(filter(os.path.isdir, root.iterdir()))
        for folder, _, names in sorted(os.walk(top, followlinks=True))
        for name in sorted(names)
    ]
    assert [source.name(index) for index in range(len(source))] == expected


def cache_files(tree):
    return list(tree.parents[1].glob("cache/pixfeed/*"))


@pytest.mark.parametrize("files", [TREE | {"README.md": ""}, {"1.jpg": b"", "2.jpg": b"", "notes.txt": "A note"}])
def test_no_folder_is_listed_twice(files, tmp_path, listed):
    pf.open(write(tmp_path / "set", files))
    assert set(listed.values()) == {1}


def test_a_remembered_tree_is_not_listed(tree, listed):
    digest = pf.open(tree).digest()
    assert pf.ImageFolder(tree).digest() == digest
    assert not listed
    assert [file.stat().st_mode & 0o777 for file in cache_files(tree)] == [0o600]
    assert_current(tree)


def test_a_long_folder_is_sorted_in_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(remembered, "_NAMES_PER_RUN", 7)
    assert_current(write(tmp_path, {f"cat/{number}.jpg": b"" for number in range(30)}))


def test_a_small_tree_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    settle(write(tmp_path / "set", TREE))
    pf.open(tmp_path / "set")
    assert not (tmp_path / "cache").exists()


def rename_and_set_the_time_back(root):
    status = (root / "cat").stat()
    (root / "cat/1.jpg").rename(root / "cat/3.jpg")
    os.utime(root / "cat", ns=(status.st_atime_ns, status.st_mtime_ns))


def swap_classes(root):
    for old, new in (("cat", "other"), ("dog", "cat"), ("other", "dog")):
        (root / old).rename(root / new)


@pytest.mark.parametrize(
    "change",
    [
        lambda root: write(root, {"dog/pups/0.jpg": b""}),
        lambda root: write(root, {"ant/0.jpg": b""}),
        lambda root: (root / "cat/2.jpg").unlink(),
        lambda root: shutil.rmtree(root / "dog/pups"),
        rename_and_set_the_time_back,
        swap_classes,
    ],
)
def test_changes_are_noticed(change, tree):
    change(tree)
    assert_current(tree)
    settle(tree)
    assert_current(tree)
    assert_current(tree)


def test_a_folder_that_has_just_changed_is_not_remembered(tree, monkeypatch):
    """Where timestamps are coarse, the next change leaves them as they are."""
    cache_files(tree)[0].unlink()
    monkeypatch.setattr(remembered, "stamp_of", lambda status: (status.st_ino,))
    monkeypatch.setattr(timestamps, "_FINE_MARGIN", 10**12)
    assert_current(tree)
    write(tree, {"cat/9.jpg": b""})
    assert_current(tree)


def test_what_a_link_leads_to_may_change(tree):
    target = tree.parent / "target"
    target.write_bytes(b"")
    (tree / "cat/more.jpg").symlink_to(target)
    settle(tree)
    assert_current(tree)
    target.unlink()
    write(target, {"5.jpg": b""})
    assert_current(tree)


def test_an_unknown_file_system_is_not_trusted(tree, monkeypatch):
    assert not timestamps.stamps_folders("/proc/self")
    cache_files(tree)[0].unlink()
    monkeypatch.setattr(remembered, "stamps_folders", lambda folder: False)
    assert_current(tree)
    assert not cache_files(tree)


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.write_bytes(b""),
        lambda file: file.write_bytes(file.read_bytes()[:-3]),
        lambda file: file.write_bytes(file.read_bytes().replace(b"2.jpg", b"3.jpg")),
        lambda file: file.chmod(0o666),
    ],
)
def test_a_doubtful_file_is_replaced(damage, tree, listed):
    damage(cache_files(tree)[0])
    pf.open(tree)
    assert listed["cat"] == 1
    pf.open(tree)
    assert listed["cat"] == 1
    assert_current(tree)


def test_another_users_file_is_not_believed(tree, listed, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 54321)
    pf.open(tree)
    assert listed["cat"] == 1


def test_a_cache_folder_that_cannot_be_written_is_no_fault(tree, monkeypatch):
    def fail(*arguments):
        raise OSError(28, "No space left on device")

    cache_files(tree)[0].unlink()
    monkeypatch.setattr(os, "replace", fail)
    assert_current(tree)
    assert not cache_files(tree)
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    assert_current(tree)
