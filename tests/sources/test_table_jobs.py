"""Tables with tags, text, boxes, run lengths and splits, and the folders that they describe."""

import pickle

import numpy as np
import pytest
from helpers import JPEG, encode, write
from PIL import Image

import pixfeed as pf


@pytest.fixture
def table(tmp_path):
    """Opens a table with some text, beside three images of 4 x 6 pixels."""
    for name in "abc":
        Image.new("RGB", (6, 4)).save(tmp_path / f"{name}.png")

    def open_table(text, name="t.csv", **options):
        write(tmp_path, {name: text.encode()})
        return pickle.loads(pickle.dumps(pf.Table(tmp_path / name, **options)))

    return open_table


def test_tags_and_columns_give_vectors(table):
    assert table("id,labels\na,x\nb,y\nc,y x").labels().tolist() == [[1, 0], [0, 1], [1, 1]]
    assert table("id,label\na,x\na,y\nb,y", separator="|").labels().tolist() == [[1, 1], [0, 1]]
    assert table("id,x,y\na,1,5", label=["y", "x"]).labels().tolist() == [[5, 1]]
    assert table("1\nHat Tie\na.png  1 -1", "t.txt").classes == ["Hat", "Tie"]
    with pytest.raises(ValueError, match="separator="):
        table("id,label\na,x\nb,y\nc,y x")


def test_text_and_folds_are_no_labels(table):
    assert table("id,text\na,007")[0]["text"] == "007"
    assert table("id,text\na,007").classes == ["007"]
    assert table("id,text\na,A dog").field_names == ("text",)
    assert table("id,fold\na,1").field_names == ("fold",)
    assert table("id,label\na,007\nb,12").classes == ["007", "12"]
    assert table("id,y,age\na,1,30", keep=["age"]).field_names == ("label", "age")


def test_spellings_of_numbers(table):
    assert table("id;y\na;\u22122\nb;1,234\nc;1,000.5").labels().tolist() == [-2, 1234, 1000.5]
    with pytest.raises(ValueError, match="thousands or decimals"):
        table("id;y\na;1,234")


def test_rows_of_boxes_are_grouped(table):
    source = table("file,class,xmin,ymin,xmax,ymax\na,y,0,0,2,2\nb,,,,,\na,x,1,1,5,3")
    assert source[0]["boxes"].tolist() == [[0, 0, 2, 2], [1, 1, 5, 3]]
    assert source[0]["box_labels"].tolist() == [1, 0]
    assert len(source[1]["boxes"]) == 0
    objects = table('{"file_name": "a.png", "objects": {"bbox": [[1, 1, 2, 2]], "category": [3]}}', "t.jsonl")
    assert objects[0]["boxes"].tolist() == [[1, 1, 3, 3]]


def test_run_lengths_become_masks(table):
    source = table("ImageId,ClassId,EncodedPixels\na,2,2 2 6 2\nb,1,")
    assert np.argwhere(source[0]["mask"] == 2).tolist() == [[1, 0], [1, 1], [2, 0], [2, 1]]
    assert not next(iter(pf.Loader(source.subset([1]), batch_size=1)))["mask"].any()
    by_rows = table("img,rle_mask\na,2 2 8 2 14 2 20 2")
    assert by_rows[0]["mask"].tolist() == [[0, 1, 1, 0, 0, 0]] * 4


def test_a_turned_photo_does_not_show_the_order_of_runs(table, tmp_path):
    write(tmp_path, {"turned.jpg": encode(np.zeros((6, 4, 3), np.uint8), "JPEG", orientation=6)})
    runs = " ".join(f"{start} 2" for start in range(2, 24, 4))
    assert table(f"id,EncodedPixels\nturned,{runs}")[0]["mask"].T.tolist() == [[0, 1, 1, 0]] * 6
    with pytest.raises(ValueError, match="run_order="):
        table(f"id,mask\nturned,{runs}")


def test_a_split_with_no_mask_files_is_named(table):
    with pytest.raises(ValueError, match="line 3 has no mask"):
        table("image,mask,split\na.png,b.png,train\nc.png,,test", split="test")


def test_splits_stay_apart_and_share_numbers(table):
    text = "id,label,split\na,x,train\nb,y,valid"
    assert table(text, split="val").labels().tolist() == [1]
    with pytest.raises(ValueError, match="split="):
        table(text)
    table("id,label\na,x\nb,y", "train.csv")
    assert table("id,label\nc,y", "val.csv").labels().tolist() == [1]


@pytest.mark.parametrize(
    ("train", "val"),
    [("train.CSV", "val.csv"), ("train/t.csv", "val/t.csv"), ("train/labels/t.csv", "val/labels/t.csv")],
)
def test_the_training_table_numbers_the_classes(train, val, table, tmp_path):
    table("id,label\na,x\nb,y", train, images=tmp_path)
    assert table("id,label\nc,y", val, images=tmp_path).labels().tolist() == [1]


def test_a_dataframe(table, tmp_path):
    frame = pytest.importorskip("pandas").DataFrame({"id": ["b", "a"], "label": ["y", "x"]})
    assert pf.Table(frame, images=tmp_path).labels().tolist() == [1, 0]


def test_folders_with_tables(tmp_path):
    write(tmp_path / "hub", {"train/a.jpg": JPEG, "train/b.jpg": JPEG, "test/a.jpg": JPEG})
    write(tmp_path / "hub", {"train/metadata.csv": "file_name,label\na.jpg,x\nb.jpg,y"})
    assert pf.open(tmp_path / "hub").classes == ["x", "y"]
    assert pf.open(tmp_path / "hub", split="test").field_names == ()
    write(tmp_path / "hub", {"test/metadata.csv": "file_name,label\na.jpg,y"})
    assert pf.open(tmp_path / "hub", split="test").labels().tolist() == [1]
    with pytest.raises(ValueError, match="split="):
        pf.open(tmp_path / "hub")
    write(tmp_path / "pets", {"cat/a.jpg": JPEG, "dog/b.jpg": JPEG, "notes.csv": "file,by\ncat/a.jpg,me"})
    assert pf.open(tmp_path / "pets").classes == ["cat", "dog"]
