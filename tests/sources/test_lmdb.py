"""LMDB databases of image files."""

import hashlib
import os
import pickle

import lmdb
import numpy as np
import pytest
from helpers import assert_same, encode, epoch_bytes, photo_like, pillow_pixels, run_python

import pixfeed as pf


def write_lsun(folder, rng, count=6):
    """Write a database of WebP and JPEG files, as LSUN's are. Returns its values in key order."""
    values = {}
    for number in range(count):
        key = hashlib.sha1(rng.bytes(8)).hexdigest().encode()
        values[key] = encode(photo_like(rng, 40, 50 + number), "JPEG" if number % 2 else "WEBP")
    with lmdb.open(str(folder)) as environment, environment.begin(write=True) as transaction:
        for key, value in values.items():
            transaction.put(key, value)
    (folder / "lock.mdb").unlink()
    return [values[key] for key in sorted(values)]


def test_an_lsun_database(tmp_path, rng):
    folder = tmp_path / "church_outdoor_train_lmdb"
    values = write_lsun(folder, rng)
    source = pf.open(folder)
    again = pf.Lmdb(folder / "data.mdb")
    assert source.classes == again.classes == ["church_outdoor"]
    for sample, value in zip(source, values, strict=True):
        assert_same(sample["image"], pillow_pixels(value))
    batch = pf.Loader(again, pf.recipes.gan(32), batch_size=4, label_dtype="int32").peek()
    assert batch["image"].shape == (4, 3, 32, 32)
    assert batch["label"].dtype == np.int32
    assert os.listdir(folder) == ["data.mdb"]


def test_each_database_is_a_class(tmp_path, rng):
    values = [
        write_lsun(tmp_path / name, rng, 2) for name in ("bedroom_train_lmdb", "tower_train_lmdb", "tower_val_lmdb")
    ]
    with pytest.raises(ValueError, match="splits train, val"):
        pf.open(tmp_path)
    source = pf.open(tmp_path, split="train")
    assert source.classes == ["bedroom", "tower"]
    assert [sample["label"] for sample in source] == [0, 0, 1, 1]
    for batch in pf.Loader(source, batch_size=4, shuffle=True, ragged="list", layout="NHWC", repeat=3):
        for index, image in zip(batch["index"], batch["image"], strict=True):
            assert_same(image, pillow_pixels(values[index // 2][index % 2]))
    assert pf.Lmdb([tmp_path / "tower_val_lmdb", tmp_path / "bedroom_train_lmdb"]).classes == ["tower", "bedroom"]


def test_a_pickled_source_reads_a_read_only_folder_in_another_process(tmp_path, rng):
    folder = tmp_path / "db"
    write_lsun(folder, rng)
    for path in (folder / "data.mdb", folder):
        path.chmod(0o555)
    loader = pf.Loader(folder, pf.recipes.gan(16))
    (tmp_path / "source").write_bytes(pickle.dumps(loader.source))
    program = """
        import pathlib, pickle, sys, pixfeed as pf
        loader = pf.Loader(pickle.loads(pathlib.Path(sys.argv[1]).read_bytes()), pf.recipes.gan(16))
        print(b"".join(batch["image"].tobytes() for batch in loader).hex())
    """
    assert run_python(program, tmp_path / "source").strip() == b"".join(image for _, image in epoch_bytes(loader)).hex()
    assert os.listdir(folder) == ["data.mdb"]


def test_bad_databases_and_values_are_named(tmp_path, rng):
    with lmdb.open(str(tmp_path / "text")) as environment, environment.begin(write=True) as transaction:
        transaction.put(b"k1", b"not a picture")
    with pytest.raises(pf.SampleError, match=r"text/data\.mdb, key b'k1' \(sample 0\): not an image"):
        pf.Loader(tmp_path / "text").peek()
    write_lsun(tmp_path / "cut", rng, 40)
    os.truncate(tmp_path / "cut/data.mdb", 5 * 4096)
    lmdb.open(str(tmp_path / "empty")).close()
    (tmp_path / "junk.mdb").write_bytes(b"x" * 20_000)
    for name, message in (("cut", "cut/data.mdb"), ("empty", "is empty"), ("junk.mdb", "cannot be opened")):
        with pytest.raises(ValueError, match=message):
            pf.open(tmp_path / name)
