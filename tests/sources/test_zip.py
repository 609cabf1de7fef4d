"""Zip files, read in place."""

import json
import os
import pickle
import shutil
import zipfile

import numpy as np
import pytest
from helpers import JPEG, write
from sources.test_real_layouts import YOLO, mask, xml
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
    with pytest.raises(ValueError, match=r"pf\.open"):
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


def coco(name):
    annotations = [{"image_id": 1, "category_id": 7, "bbox": [1, 2, 30, 20]}]
    images = [{"id": 1, "file_name": name}]
    return json.dumps({"images": images, "annotations": annotations, "categories": [{"id": 7, "name": "cat"}]})


KAGGLE = {"train/a.jpg": JPEG, "train/b.jpg": JPEG, "test/c.jpg": JPEG, "train.csv": "id,label\na,dog\nb,cat"}
MASKS = {"images/a.jpg": JPEG, "masks/a.png": mask(128), "class_dict.csv": "id,name\n0,sky\n128,road"}
ANNOTATED = {
    "yolo": (YOLO, "val"),
    "coco": (
        {f"{one}/a.jpg": JPEG for one in ("train", "valid")} | {"valid/_annotations.coco.json": coco("a.jpg")},
        "val",
    ),
    "voc": ({"JPEGImages/a.jpg": JPEG, "Annotations/a.xml": xml("yak"), "SegmentationClass/a.png": mask(1)}, None),
    "masks": (MASKS, None),
    "table": (KAGGLE, "train"),
    "untabled": (KAGGLE, "test"),
    "lists": (
        {"images/a/1.jpg": JPEG, "images/b/2.jpg": JPEG, "meta/train.txt": "b/2", "meta/test.txt": "a/1"},
        "train",
    ),
}


@pytest.mark.parametrize("layout", ANNOTATED)
@pytest.mark.parametrize("wrapper", [".", "set"])
def test_an_annotated_zip_gives_its_folders_samples(layout, wrapper, tmp_path):
    files, split = ANNOTATED[layout]
    options = {"split": split} if split else {}
    expected = pf.open(write(tmp_path / "a/set", files), **options)
    top = tmp_path / ("a/set" if wrapper == "." else "a")
    file = shutil.make_archive(tmp_path / "b/archive", "zip", top, wrapper)

    source = pickle.loads(pickle.dumps(pf.open(file, **options)))
    assert (type(source), source.classes, source.digest()) == (type(expected), expected.classes, expected.digest())
    np.testing.assert_equal(list(source), list(expected))
    assert os.listdir(tmp_path / "b") == ["archive.zip"]


def test_paths_may_lead_into_zips(tmp_path):
    images = write_zip(tmp_path / "val2017.zip", "val2017/a.jpg", method=zipfile.ZIP_STORED)
    annotations = write_zip(tmp_path / "annotations.zip", **{"annotations/val.json": coco("a.jpg")})
    source = pf.open(annotations / "annotations/val.json", images=images / "val2017")
    assert source[0]["boxes"].tolist() == [[1, 2, 31, 22]]

    other = write_zip(tmp_path / "other.zip", "b.jpg")
    plain = write(tmp_path, {"c.jpg": JPEG}) / "c.jpg"
    mixed = pf.Files([images / "val2017/a.jpg", plain, other / "b.jpg", other / "missing.jpg"])
    assert len(pf.Loader(mixed.subset([2, 1, 0]), batch_size=3).peek()["image"]) == 3
    with pytest.raises(pf.SampleError, match=r"other\.zip/missing\.jpg"):
        pf.Loader(mixed, batch_size=4).peek()
    write_zip(other, "a.jpg", "b.jpg")
    with pytest.raises(pf.SampleError, match=r"b\.jpg.*has changed"):
        pf.Loader(mixed.subset([0, 2]), batch_size=2).peek()


def test_what_a_zip_cannot_give_is_refused(tmp_path):
    file = write_zip(tmp_path / "a.zip", "a.jpg", "b.jpg", **{"x.parquet": "", "x.json": '{"a.jpg": 1, "b.jpg": 0}'})
    with pytest.raises(ValueError, match=r"x\.json seems to describe"):
        pf.open(file)
    with pytest.raises(ValueError, match="Unzip it"):
        pf.open(file / "x.parquet")
    file.write_bytes(file.read_bytes()[:-30])
    with pytest.raises(ValueError, match=r"a\.zip cannot be read as a zip file"):
        pf.open(file)
