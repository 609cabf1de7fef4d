"""Splits and class numbers of tars, Parquet files and LMDB databases."""

import tarfile

import lmdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import JPEG
from sources.test_shards import write_tar

import pixfeed as pf
from pixfeed.errors import NoSuchSplit


def save(path, labels):
    """Write a shard or a database, by its name, with a sample for each label."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.table({"image": [JPEG] * len(labels), "label": list(labels)}), path)
    elif path.suffix in (".tar", ".tgz"):
        members = [(f"{key}.jpg", JPEG) for key in range(len(labels))]
        members += [(f"{key}.cls", label.encode()) for key, label in enumerate(labels)]
        write_tar(path, members, "w" if path.suffix == ".tar" else "w:gz")
    else:
        with lmdb.open(str(path), subdir=path.suffix != ".lmdb") as database, database.begin(write=True) as writer:
            for key in range(len(labels)):
                writer.put(b"%d" % key, JPEG)


def images(*names):
    return [(name, JPEG) for name in names]


@pytest.mark.parametrize(
    ("train", "val"),
    [
        ("train/0.tar", "val/0.tar"),
        ("in1k-train-0000.tar", "in1k-validation-00.tar"),
        ("set_train.parquet", "set_valid.parquet"),
        ("Training/0.parquet", "Validation/0.parquet"),
        ("train_db", "val_db"),
        ("train.lmdb", "val.lmdb"),
        ("train/cat_lmdb", "val/cat_lmdb"),
        ("train_station_train_lmdb", "train_station_val_lmdb"),
    ],
)
def test_splits_are_joined_only_when_asked(tmp_path, train, val):
    save(tmp_path / train, "abc")
    save(tmp_path / val, "ab")
    with pytest.raises(ValueError, match="holds the splits train, val"):
        pf.open(tmp_path)
    assert [len(pf.open(tmp_path, split=split)) for split in ("train", "validation", "all")] == [3, 2, 5]
    with pytest.raises(NoSuchSplit):
        pf.open(tmp_path, split="test")


def test_hugging_faces_own_splits_and_configurations(tmp_path):
    for name, labels in (("small/train", "a"), ("small/train_extra", "ab"), ("large/train", "abc")):
        save(tmp_path / f"{name}-00000-of-0000{len(labels)}.parquet", labels)
    with pytest.raises(ValueError, match="configurations large, small"):
        pf.open(tmp_path, split="train")
    with pytest.raises(ValueError, match="splits train, train_extra"):
        pf.open(tmp_path / "small")
    assert len(pf.open(tmp_path / "small", split="train")) == 1
    assert len(pf.open(tmp_path / "small", split="train_extra")) == 2
    assert len(pf.Parquet([tmp_path / "small", tmp_path / "large"], split="train")) == 4


@pytest.mark.parametrize("name", ["{}-0.tar", "{}.tgz", "{}/0.tar"])
def test_a_class_has_one_number_in_every_split(tmp_path, name):
    for split, labels in (("train", "bcd"), ("val", "de"), ("test", "ae")):
        save(tmp_path / name.format(split), labels)
    assert pf.open(tmp_path, split="train").labels().tolist() == [0, 1, 2]
    assert pf.open(tmp_path, split="test").labels().tolist() == [3, 4]
    assert pf.open(tmp_path / name.format("val")).labels().tolist() == [2, 4]


def test_a_database_has_one_number_in_every_split(tmp_path):
    for name in ("bedroom_train_lmdb", "tower_train_lmdb", "tower_val_lmdb"):
        save(tmp_path / name, "a")
    assert pf.open(tmp_path, split="val").labels().tolist() == [1]


def test_splits_inside_a_tar(tmp_path):
    file = write_tar(
        tmp_path / "a.tar", images("s/val/dog/1.jpg", "s/train/cat/2.jpg", "s/train/dog/3.jpg", "s/test/4.jpg")
    )
    with pytest.raises(ValueError, match="holds the splits"):
        pf.open(file)
    assert pf.open(file, split="val").labels().tolist() == [1]
    assert pf.open(file, split="train").name(1).endswith("3.jpg")
    assert list(pf.open(file, split="test")[0]) == ["image"]
    assert pf.open(write_tar(tmp_path / "b.tar", images("car/1.jpg", "train/2.jpg"))).classes == ["car", "train"]


def test_members_are_grouped_by_the_first_dot(tmp_path):
    def shard(*endings):
        members = [(f"{key}.{ending}", b"7" if "cls" in ending else JPEG) for key in "ab" for ending in endings]
        return write_tar(tmp_path / "a.tar", members)

    assert len(pf.Tar(shard("png", "seg.png"), image="png")) == 2
    assert pf.Tar(shard("input.jpg", "output.cls")).labels().tolist() == [7, 7]
    for endings in (("cam0.jpg", "cam1.jpg"), ("0.jpg", "1.jpg", "cls")):
        with pytest.raises(ValueError, match="several images"):
            pf.Tar(shard(*endings))
    assert len(pf.Tar(shard("1.jpg", "2.jpg", "1.cls", "2.cls"))) == 4
    assert len(pf.Tar(write_tar(tmp_path / "b.tar", images("St.Paul.jpg", "St.Louis.jpg", "Rome.jpg")))) == 3


def test_links_in_a_tar(tmp_path):
    file = write_tar(tmp_path / "a.tar", images("x/a.jpg"))

    def link(name, kind, target):
        entry = tarfile.TarInfo(name)
        entry.type = kind
        entry.linkname = target
        with tarfile.open(file, "a") as archive:
            archive.addfile(entry)

    link("x/b.jpg", tarfile.LNKTYPE, "x/a.jpg")
    link("x/c.jpg", tarfile.SYMTYPE, "b.jpg")
    assert len(list(pf.Tar(file))) == 3
    link("x/d.jpg", tarfile.SYMTYPE, "gone.jpg")
    with pytest.raises(ValueError, match=r"d\.jpg is a link"):
        pf.Tar(file)
