"""LMDB databases of Caffe's Datum records."""

import gzip
import pickle

import lmdb
import numpy as np
import pytest
from caffe_writer import datum, encoded_datum, write_database
from helpers import assert_same, photo_like, pillow_pixels, save_jpeg

import pixfeed as pf


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize(("dtype", "packed"), [("u1", False), ("<f4", False), ("<f4", True)])
def test_raw_records(channels, dtype, packed, rng, tmp_path):
    planes = (rng.random((3, channels, 9, 20)) * 255).astype(dtype)
    source = pf.open(
        write_database(tmp_path, [datum(one, label, packed) for one, label in zip(planes, (300, -1, 0), strict=True)])
    )
    batch = pf.Loader(pickle.loads(pickle.dumps(source)), batch_size=3).peek()
    assert_same(batch["image"], planes[:, ::-1] if channels == 3 else planes)
    assert batch["label"].tolist() == [300, -1, 0]
    assert source.classes == []


def test_encoded_records_alone_and_among_raw_ones(rng, tmp_path):
    file = save_jpeg(photo_like(rng, 20, 30))
    pixels = pillow_pixels(file).transpose(2, 0, 1)
    for name, other in (("alone", encoded_datum(file, 2)), ("mixed", datum(pixels[::-1], 2))):
        batch = pf.Loader(write_database(tmp_path / name, [encoded_datum(file, 7), other]), batch_size=2).peek()
        assert_same(batch["image"], np.stack([pixels] * 2))
        assert batch["label"].tolist() == [7, 2]


GOOD = datum(np.zeros((3, 4, 5), np.uint8))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (GOOD[:30], "declares 60 bytes, and 22 are left"),
        (b"\x08\x09" + GOOD[2:], "declares 9 x 4 x 5 values, but holds 60"),
        (b"\x08" + b"\xff" * 20, "does not end"),
        (b"", "declares 0 x 0 x 0"),
        (b"\x08\x01" * 5000, "over 1000 fields"),
        (datum(np.zeros((1, 4, 5), np.uint8)), "1 channels of uint8, but another .* has 3"),
    ],
)
def test_a_damaged_record_is_named(value, message, tmp_path):
    with pytest.raises(pf.SampleError, match=f"0000001.*{message}"):
        pf.Loader(write_database(tmp_path, [GOOD, value, GOOD]), batch_size=3).peek()


def test_other_datums_are_not_pose_records(tmp_path):
    with pytest.raises(pf.SampleError, match=r"3 planes of uint8.*pf\.Lmdb reads"):
        pf.CpmLmdb(write_database(tmp_path, [GOOD]))


def test_real_databases(real_data, tmp_path):
    root = real_data / "formats/caffe_lmdb"
    (tmp_path / "data.mdb").write_bytes(gzip.decompress((root / "small_32x32/data.mdb.gz").read_bytes()))
    for path, count, side in ((root / "cats_cars", 8, 256), (tmp_path, 380, 32)):
        with lmdb.open(str(path), readonly=True, lock=False) as environment, environment.begin() as reading:
            values = [value for _, value in reading.cursor()]
        starts = [value.index(b"\x22") + (4 if side == 256 else 3) for value in values]
        planes = np.array(
            [np.frombuffer(v, np.uint8, 3 * side * side, at) for v, at in zip(values, starts, strict=True)]
        )
        batch = pf.Loader(path, batch_size=count).peek()
        assert_same(batch["image"], planes.reshape(count, 3, side, side)[:, ::-1])
    assert sorted(pf.open(root / "cats_cars").labels()) == [0] * 4 + [1] * 4
