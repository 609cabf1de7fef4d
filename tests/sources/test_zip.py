"""Zip files, read in place."""

import json
import os
import zipfile

import pytest
from helpers import JPEG
from sources.test_shards import assert_same_batches, write_tar

import pixfeed as pf
from pixfeed.errors import NoSuchSplit


def write_zip(path, *names, method=zipfile.ZIP_DEFLATED, **texts):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name in names:
            archive.writestr(name, b"" if name.endswith("/") else JPEG)
        for name, text in texts.items():
            archive.writestr(name, text)
    return path


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, None])
def test_a_zip_gives_its_folders_batches(folder, tmp_path, method):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for number, file in enumerate(sorted(folder.rglob("*"), reverse=True)):
            archive.write(file, f"set/{file.relative_to(folder)}", 8 * (number % 2) if method is None else method)
        archive.writestr("__MACOSX/set/._a.jpg", b"")
        archive.writestr("set/README.txt", "Some photos")
    source = pf.Zip(tmp_path / "a.zip")
    assert source.classes == pf.open(folder).classes
    assert_same_batches(source, pf.open(folder))


def test_many_members_are_inflated_together(tmp_path):
    file = write_zip(tmp_path / "a.zip", *[f"{number}.jpg" for number in range(100)])
    assert len(pf.Loader(pf.Zip(file), batch_size=100).peek()["image"]) == 100


def test_splits_and_their_classes(tmp_path):
    names = ("preview.jpg", "s/train/ant/", "s/train/cat/1.jpg", "s/train/dog/2.jpg", "s/val/dog/3.jpg", "s/test/4.jpg")
    file = write_zip(tmp_path / "a.zip", *names)
    with pytest.raises(ValueError, match="holds the splits test, train, val"):
        pf.Zip(file)
    assert pf.Zip(file, split="train").labels().tolist() == [1, 2]
    assert pf.Zip(file, split="validation").labels().tolist() == [2]
    assert pf.Zip(file, split="test").labels() is None
    assert len(pf.Zip(file, split="all", classes=())) == 4


def test_a_zip_for_each_split(tmp_path):
    write_zip(tmp_path / "train.zip", "ant/1.jpg", "cat/2.jpg", "dog/3.jpg")
    file = write_zip(tmp_path / "val.zip", "cat/4.jpg", "dog/5.jpg")
    assert pf.Zip(file, split="val").labels().tolist() == [1, 2]
    with pytest.raises(NoSuchSplit):
        pf.Zip(file, split="train")


def test_images_beside_the_classes(tmp_path):
    with pytest.warns(UserWarning, match="left out"):
        assert len(pf.Zip(write_zip(tmp_path / "a.zip", "cat/1.jpg", "dog/2.jpg", "3.jpg"))) == 2
    with pytest.raises(ValueError, match="beside them"):
        pf.Zip(write_zip(tmp_path / "a.zip", "cat/1.jpg", "3.jpg"))


@pytest.mark.parametrize(
    ("names", "texts"),
    [
        (("images/a.jpg", "masks/a.png"), {}),
        (("gtFine/train/a_color.png", "leftImg8bit/train/a.png"), {}),
        (("train/a.jpg", "train/b.jpg"), {"train.csv": "id,label\na,cat\nb,dog"}),
        (("images/a.jpg", "images/b.jpg"), {"labels/a.txt": "", "labels/b.txt": ""}),
        (("day1/a.jpg", "day2/b.jpg"), {"coco.json": json.dumps({"images": [{"file_name": "day1/a.jpg"}]})}),
    ],
)
def test_annotations_are_never_lost_in_silence(tmp_path, names, texts):
    file = write_zip(tmp_path / "a.zip", *names, **texts)
    with pytest.raises(ValueError, match="Unzip it"):
        pf.Zip(file)
    assert pf.Zip(file, classes=()).field_names == ()


def test_a_tars_masks_are_no_class(tmp_path):
    with pytest.raises(ValueError, match="Unpack it"):
        pf.open(write_tar(tmp_path / "a.tar", [("images/a.jpg", JPEG), ("masks/a.png", JPEG)]))


def test_bad_files_are_named(tmp_path):
    file = tmp_path / "a.zip"
    with pytest.raises(ValueError, match=r"a\.jpg is compressed with bzip2"):
        pf.Zip(write_zip(file, "a.jpg", method=zipfile.ZIP_BZIP2))
    whole = write_zip(file, "a.jpg").read_bytes()
    flags = whole.rindex(b"PK\x01\x02") + 8
    file.write_bytes(whole[:flags] + b"\x01" + whole[flags + 1 :])
    with pytest.raises(ValueError, match=r"a\.jpg is encrypted"):
        pf.Zip(file)
    file.write_bytes(whole[:-30])
    with pytest.raises(ValueError, match=r"a\.zip cannot be read"):
        pf.Zip(file)
    file.write_bytes(whole[:100] + bytes(8) + whole[108:])
    with pytest.raises(pf.SampleError, match=r"member a\.jpg"):
        pf.Zip(file)[0]


def test_a_zip_may_be_touched_but_not_replaced(tmp_path):
    file = write_zip(tmp_path / "a.zip", "a.jpg", method=zipfile.ZIP_STORED)
    source = pf.Zip(file)
    os.utime(file, (0, 0))
    assert source[0]["image"].ndim == 3
    write_zip(file, "b.jpg", "a.jpg")
    with pytest.raises(pf.SampleError, match="has changed"):
        source[0]


def test_open_takes_a_zip_and_its_split(tmp_path):
    file = write_zip(tmp_path / "Archive.ZIP", "train/cat/a.jpg", "train/dog/b.jpg", "val/dog/c.jpg")
    validation = pf.open(file, split="val")
    assert (len(validation), validation.classes, validation[0]["label"]) == (1, ["cat", "dog"], 1)
