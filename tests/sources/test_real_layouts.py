"""What real downloads and exports hold besides the files that their descriptions name."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from helpers import JPEG, assert_same, write
from PIL import Image

import pixfeed as pf
from pixfeed.cli.info import info
from pixfeed.sources.annotated import voc
from pixfeed.sources.opening import open_every_split


def mask(value):
    pixels = np.zeros((40, 80), np.uint8)
    pixels[:10] = value
    return Image.fromarray(pixels)


def xml(*names):
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
    return f"<annotation>{''.join(f'<object><name>{name}</name>{box}</object>' for name in names)}</annotation>"


def test_pets_have_boxes_of_some_heads_too(tmp_path):
    files = {"annotations/trainval.txt": "Pug_1 1 1 1\nRex_1 2 2 1\n", "annotations/test.txt": "Rex_2 2 2 1\n"}
    for name in ("Pug_1", "Rex_1", "Rex_2"):
        files |= {f"images/{name}.jpg": JPEG, f"annotations/trimaps/{name}.png": mask(2)}
    files |= {"annotations/xmls/Pug_1.xml": xml("dog"), "annotations/xmls/Rex_1.xml": xml("cat")}
    splits = open_every_split(write(tmp_path, files))
    assert {name: source.labels().tolist() for name, source in splits.items()} == {"trainval": [0, 1], "test": [1]}


def test_lists_of_splits_may_have_a_title(tmp_path):
    files = {f"images/{name}.jpg": JPEG for name in ("pie/1", "pie/2", "soup/3")}
    write(tmp_path, files | {"meta/train.txt": "path\npie/1\nsoup/3\n", "meta/test.txt": "pie/2\n"})
    assert pf.open(tmp_path, split="train").labels().tolist() == [0, 1]


def test_lvis_may_have_the_file_names_of_another_year(tmp_path):
    files = {}
    for split in ("train", "val"):
        image = {"id": 1, "file_name": "COCO_2014_1.jpg", "coco_url": f"/{split}2017/1.jpg", "neg_category_ids": []}
        annotation = {"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4]}
        content = {"images": [image], "annotations": [annotation], "categories": [{"id": 1, "name": "acorn"}]}
        files |= {f"annotations/lvis_v0.5_{split}.json": json.dumps(content), f"{split}2017/1.jpg": JPEG}
    splits = open_every_split(write(tmp_path, files))
    assert list(splits) == ["train", "val"]
    assert splits["val"].name(0) == str(tmp_path / "val2017/1.jpg")


@pytest.mark.parametrize("split", ["train", "train_images"])
def test_an_image_and_its_class_in_one_cell(split, tmp_path):
    rows = "ImageId_ClassId,EncodedPixels\na.jpg_1,\na.jpg_2,1 3\nb.jpg_1,41 2\nb.jpg_2,\n"
    images = ("train_images/a.jpg", "train_images/b.jpg", "test_images/c.jpg")
    source = pf.open(write(tmp_path, dict.fromkeys(images, JPEG) | {"train.csv": rows}), split=split)
    expected = np.zeros((2, 40, 80), np.uint8)
    expected[0, :3, 0] = 2
    expected[1, :2, 1] = 1
    assert_same(np.stack([sample["mask"] for sample in source]), expected)


def test_label_studios_table(tmp_path):
    rows = "annotator,id,image,label\n1,1,/data/upload/4/8f3a-a.jpg,dog\n1,2,/data/upload/4/77c0-b.jpg,cat\n"
    write(tmp_path, {"images/8f3a-a.jpg": JPEG, "images/77c0-b.jpg": JPEG, "result.csv": rows})
    assert pf.open(tmp_path).labels().tolist() == [1, 0]


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({"data/0001.jpg": JPEG, "data/0002.jpg": JPEG, "labels.json": '{"labels": {"0001": 0, "0002": 1}}'}, {}),
        ({"train/a.jpg": JPEG, "test/b.jpg": JPEG, "train.json": '[["a.jpg", 1]]'}, {"split": "train"}),
    ],
)
def test_labels_of_an_unknown_form_are_not_dropped(files, options, tmp_path):
    with pytest.raises(ValueError, match=r"\.json seems to describe"):
        pf.open(write(tmp_path, files), **options)


def test_full_ade20k_is_named(tmp_path):
    write(tmp_path, {"a.jpg": JPEG, "a_seg.png": mask(9), "a_parts_1.png": mask(9), "a_atr.txt": "001 # 0"})
    with pytest.raises(ValueError, match=r"full release of ADE20K.*ADEChallengeData2016"):
        pf.open(tmp_path)


@pytest.mark.parametrize(
    ("folders", "classes"), [(("benign", "normal"), ["benign", "normal"]), (("fold1", "fold2"), [])]
)
def test_pairs_in_folders_of_classes_have_labels(folders, classes, tmp_path):
    for split, names in (("train", folders), ("val", folders[1:])):
        for name in names:
            write(tmp_path / split / name, {"images/a.jpg": JPEG, "masks/a.png": mask(1)})
    source = pf.open(tmp_path, split="val")
    assert (source.classes, source[0].get("label")) == (classes, 1 if classes else None)
    assert source[0]["mask"].max() == 1


YOLO = {
    "data.yaml": "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: [cat, dog, emu]\n",
    **{f"{split}/images/a.jpg": JPEG for split in ("train", "valid")},
    **{f"{split}/labels/a.txt": "1 0.5 0.5 0.2 0.2" for split in ("train", "valid")},
}


def test_a_yolo_split_alone_has_its_data_sets_names(tmp_path):
    write(tmp_path, YOLO | {"train_extra/images/a.jpg": JPEG, "train_extra/labels/a.txt": "0 0.5 0.5 0.2 0.2"})
    assert pf.open(tmp_path / "valid").classes == ["cat", "dog", "emu"]
    assert pf.open(tmp_path / "train_extra").classes == ["0"]


def test_info_says_which_split_is_missing(tmp_path):
    result = CliRunner().invoke(info, [str(write(tmp_path, YOLO) / "data.yaml")])
    assert result.exit_code == 0
    assert "val: 1 samples" in result.output
    assert "test: missing" in result.output

    assert list(open_every_split(tmp_path)) == ["train", "valid"]
    (tmp_path / "valid").rename(tmp_path / "other")
    with pytest.raises(FileNotFoundError, match="valid/images for the split"):
        open_every_split(tmp_path / "data.yaml")


def test_voc_parses_only_the_files_of_other_splits_that_have_new_names(tmp_path, monkeypatch):
    files = {"ImageSets/Main/train.txt": "0\n"}
    for number, text in enumerate([*[xml("yak")] * 20, xml("yak", "ant"), xml("bee").replace("<name>", "<a/><name>")]):
        files |= {f"JPEGImages/{number}.jpg": JPEG, f"Annotations/{number}.xml": text}
    parsed = []
    read_annotation = voc.read_annotation
    monkeypatch.setattr(voc, "read_annotation", lambda file: parsed.append(file) or read_annotation(file))
    assert pf.Voc(write(tmp_path, files)).classes == ["background", "ant", "bee", "yak"]
    assert len(parsed) <= 4


IMAGES = {"images/a.jpg": JPEG, "images/b.jpg": JPEG}


def test_text_lists_open(tmp_path):
    write(tmp_path, IMAGES | {"train.txt": "a.jpg dog\nb.jpg cat\n", "README.txt": "See a.jpg\nfor\nmore\n"})
    assert pf.open(tmp_path).labels().tolist() == pf.open(tmp_path / "train.txt").labels().tolist() == [1, 0]

    write(tmp_path, {"train.txt": "images/b.jpg\n"})
    assert len(pf.open(tmp_path / "train.txt")) == 1
    write(tmp_path, {"labels/b.txt": "0 0.5 0.5 0.2 0.2"})
    with pytest.raises(ValueError, match=r"only the names.*split='train'"):
        pf.open(tmp_path / "train.txt")
    assert pf.open(tmp_path / "train.txt", label=False).field_names == ()


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("image,mask\nimages/a.png,masks/a.png\nimages/b.png,masks/b.png", {}),
        ("mask_path,image_path,fold\na.png,a.png,0\nb.png,b.png,1", {}),
        ("images/a.png masks/a.png\nimages/b.png masks/b.png", {}),
        ("x,y\nimages/a.png,masks/a.png\nimages/b.png,masks/b.png", {"image": "x", "label": "y"}),
        ("image,label\na.png,masks/a.png\nb.png,masks/b.png", {}),
    ],
)
def test_a_column_of_masks(text, options, tmp_path):
    files = {"images/a.png": JPEG, "images/b.png": JPEG, "masks/a.png": mask(3), "masks/b.png": mask(5), "t.csv": text}
    source = pf.Table(write(tmp_path, files) / "t.csv", values={0: 0, 3: 1, 5: 2}, **options)
    assert source.field_names == ("mask",)
    [masks] = pf.Loader(source, pf.RandomVerticalFlip(1), batch_size=2, fields=["mask"]).peek()
    assert_same(masks, np.stack([np.asarray(mask(value))[::-1] for value in (1, 2)]))


def test_transcriptions_of_which_a_few_recur_are_no_classes(tmp_path):
    words = [f"w{number % 20}" for number in range(24)]
    lines = "".join(f'{number}.jpg, "{word}"\n' for number, word in enumerate(words))
    source = pf.open(write(tmp_path, {f"{number}.jpg": JPEG for number in range(24)} | {"gt.txt": lines}))
    assert (source.field_names, source[21]["text"]) == (("text",), "w1")


@pytest.mark.parametrize(
    ("cell", "message"),
    [("cat\0", "spell them alike"), ("\x1b[32mcat\x1b[0m", "spell them alike"), ("R&amp;D", "may be several tags")],
)
def test_stray_marks_in_a_label_make_no_classes(cell, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        pf.open(write(tmp_path, IMAGES | {"t.csv": f"image,label\na.jpg,cat\nb.jpg,{cell}\n"}) / "t.csv")


def test_a_frames_masks_and_labels(tmp_path):
    write(tmp_path, IMAGES | {"m/1.png": mask(3), "m/2.png": mask(5)})
    paths = {"image": [str(tmp_path / name) for name in IMAGES], "mask": [f"{tmp_path}/m/{n}.png" for n in (1, 2)]}
    frame = pd.DataFrame(paths | {"diagnosis": ["b", "a"]})
    sample = pf.Table(frame)[1]
    assert (sample["mask"].max(), sample["label"]) == (5, 0)
    kept = pf.Table(frame.rename(columns={"mask": "mask_path"}), keep=["mask_path"])
    assert_same(kept[1]["mask_path"], np.asarray(mask(5)))
    with pytest.raises(ValueError, match="names no mask files"):
        pf.Table(frame.drop(columns="mask"), values="binary")
    frame.loc[1, "mask"] = None
    with pytest.raises(ValueError, match="line 2 has no mask"):
        pf.Table(frame)
