"""Reading ahead where reads wait."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import end_other_loaders, epoch_bytes, run_python
from PIL import Image

import pixfeed as pf
from pixfeed.decoders import described_inputs, inputs, probing
from pixfeed.decoders import read_ahead as ahead
from pixfeed.decoders.probing import COLD, DISTANT

STEPS = pf.RandomResizedCrop(12)
SLOW_DISK = """
import ctypes, json, os, sys, time
import numpy as np
from llvmlite import binding

word = ctypes.c_int64
reached = {}
caches = sys.argv[2] == "True"
pread = ctypes.CFUNCTYPE(*[word] * 5)(("pread", ctypes.CDLL(None)))

@type(pread)
def slow_pread(file, target, count, offset):
    inode = os.fstat(file).st_ino
    if not (caches and inode in reached):
        time.sleep(0.002)
    got = pread(file, target, count, offset)
    reached[inode] = max(reached.get(inode, 0), offset + got)
    return got

binding.add_symbol("pread", ctypes.cast(slow_pread, ctypes.c_void_p).value)
import pixfeed as pf
from pixfeed.decoders.inputs import Inputs

source = pf.open(sys.argv[1])
table = Inputs(source.locate(np.arange(len(source)))).table
print(json.dumps([sum(reached.values()), int(table["ahead"]["size"].sum())]))
"""


def make_reads_seem(verdict, monkeypatch, probe=probing.probe):
    """Returns a list, which gets the tables that are probed."""
    tables = []

    def biased(*arguments):
        *others, is_patient = arguments
        return verdict if verdict and not is_patient else probe(*others, True)

    def noting_the_table(table, *rest):
        tables.append(table)
        return probing.probe_files(table, *rest)

    monkeypatch.setattr(probing, "probe", SimpleNamespace(entry=biased))
    monkeypatch.setattr(described_inputs, "probe_files", noting_the_table)
    return tables


@pytest.mark.parametrize("caches", [True, False])
def test_files_are_read_ahead_whole_but_held_only_if_the_system_does_not_cache_them(caches, tmp_path, rng):
    for number, side in enumerate([100, 700, 30, 200]):  # one takes several pieces
        Image.fromarray(rng.integers(0, 256, (side, side, 3), np.uint8)).save(tmp_path / f"{number}.jpg", quality=100)
    total = sum(path.stat().st_size for path in tmp_path.glob("*.jpg"))
    assert json.loads(run_python(SLOW_DISK, tmp_path, caches)) == [total, 0 if caches else total]


@pytest.mark.parametrize("verdict", [COLD, DISTANT])
@pytest.mark.parametrize("kind", ["folder", "pack"])
def test_reading_ahead_changes_nothing(kind, verdict, folder, tmp_path, monkeypatch):
    paths = pf.open(folder)
    source = pf.pack(paths, tmp_path / "pack") if kind == "pack" else paths
    expected = epoch_bytes(pf.Loader(source, STEPS, seed=0))
    tables = make_reads_seem(verdict, monkeypatch)
    assert epoch_bytes(pf.Loader(source, STEPS, seed=0)) == expected
    assert np.all(tables[0]["ahead"]["data"] != 0) == (kind == "folder" and verdict == DISTANT)
    with pytest.raises(pf.SampleError, match=r"gone\.jpg.*No such file"):
        list(pf.Loader(pf.Files([paths.name(0), tmp_path / "gone.jpg"]), STEPS, seed=0))


def test_the_memory_for_reading_ahead_goes_once_files_need_not_be_held(folder, monkeypatch):
    end_other_loaders()
    source = pf.open(folder)
    for verdict in (DISTANT, None, DISTANT, COLD):
        make_reads_seem(verdict, monkeypatch)
        inputs.Inputs(source.locate(np.arange(9)))
        assert bool(ahead._pool._free) == (verdict == DISTANT)
