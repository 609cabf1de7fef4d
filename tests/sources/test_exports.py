"""Data sets with objects, as labelling tools export them."""

import json
import pickle

import pytest
from helpers import JPEG, write
from PIL import Image

import pixfeed as pf
from pixfeed.sources.opening import open_every_split

ROW = "0 0.5 0.5 0.5 0.5"
BOX = [[20, 10, 60, 30]]


def coco(name, categories=((1, "cat"),), key="file_name"):
    """A file of one image, whose object is of the last category."""
    annotation = {"id": 1, "image_id": 1, "category_id": categories[-1][0], "bbox": [20, 10, 40, 20]}
    listed = [{"id": number, "name": title} for number, title in categories]
    return json.dumps({"images": [{"id": 1, key: name}], "annotations": [annotation], "categories": listed})


def xml(name="cat"):
    box = "<bndbox><xmin>21</xmin><ymin>11</ymin><xmax>60</xmax><ymax>30</ymax></bndbox>"
    return f"<annotation><object><name>{name}</name>{box}</object></annotation>"


def names_in(source):
    return [source.classes[label] for label in source[0]["box_labels"]]


@pytest.mark.parametrize(
    ("image", "others"),
    [
        ("images/a.jpg", {"result.json": coco("images\\a.jpg")}),
        ("images/a.jpg", {"result.json": coco("/data/upload/3/a.jpg")}),
        ("data/a.jpg", {"labels.json": coco("a.jpg")}),
        ("train/a.jpg", {"train/_annotations.coco.json": coco("a.jpg")}),
        ("images/default/a.jpg", {"annotations/instances_default.json": coco("a.jpg")}),
        ("train2017/a.jpg", {"lvis_v1_val.json": coco("train2017/a.jpg", key="coco_url")}),
        ("obj_train_data/a.jpg", {"obj_train_data/a.txt": ROW, "obj.names": "cat"}),
        ("train/a.jpg", {"train/a.txt": ROW, "train/_darknet.labels": "cat"}),
        ("Images/a.jpg", {"Annotations/a.txt": ROW, "Annotations/classes.txt": "cat"}),
        ("x/val/images/a.jpg", {"x/val/labels/a.txt": ROW, "x/data.yaml": "val: x/valid/images\nnames: [cat]"}),
        ("images/a.jpg", {"labels/a.txt": ROW, "l.txt": "data/images/a.jpg", "d.yml": "train: l.txt\nnames: [cat]"}),
        ("a.jpg", {"a.xml": xml()}),
        ("images/a.jpg", {"annotations/a.xml": xml()}),
        ("data/a.jpg", {"labels/a.xml": xml()}),
        ("JPEGImages/x/a.jpg", {"Annotations/x/a.xml": xml(), "ImageSets/Main/Train.txt": "x/a"}),
        ("train/images/a.jpg", {"train/labelTxt/a.txt": "gsd:0.1\n20 10 60 10 60 30 20 30 cat 0"}),
    ],
)
def test_an_export_opens_with_its_objects(image, others, tmp_path):
    source = pickle.loads(pickle.dumps(pf.open(write(tmp_path, {image: JPEG} | others))))
    assert len(source) == 1
    assert source[0]["boxes"].tolist() == BOX
    assert names_in(source) == ["cat"]


@pytest.mark.parametrize(
    "annotate",
    [
        lambda split, name: {f"{split}/_annotations.coco.json": coco("a.jpg", [(1, name)])},
        lambda split, name: {f"annotations/{split}.json": coco("a.jpg", [(1, name)])},
        lambda split, name: {f"{split}/a.xml": xml(name)},
        lambda split, name: {f"{split}_labels/a.xml": xml(name)},
        lambda split, name: {f"{split}/a.txt": ROW, f"{split}/classes.txt": name},
        lambda split, name: {f"{split}/a.txt": f"0 0 9 0 9 9 0 9 {name} 0"},
    ],
)
def test_splits_stay_apart_and_share_class_numbers(annotate, tmp_path):
    images = {"train/a.jpg": JPEG, "valid/a.jpg": JPEG}
    write(tmp_path, images | annotate("train", "helmet") | annotate("valid", "car"))
    splits = open_every_split(tmp_path)
    train, val = splits.values()
    assert train.classes == val.classes
    assert (names_in(train), names_in(val)) == (["helmet"], ["car"])
    assert val.name(0) == str(tmp_path / "valid/a.jpg")
    assert len(pf.open(tmp_path, split="all")) == 2
    with pytest.raises(ValueError, match="'test'"):
        pf.open(tmp_path, split="test")


def test_a_split_that_is_opened_alone_has_the_shared_numbers(tmp_path):
    write(tmp_path, {"train/a.jpg": JPEG, "train/a.xml": xml("ant"), "val/a.jpg": JPEG, "val/a.xml": xml("car")})
    assert pf.open(tmp_path / "val").classes == ["background", "ant", "car"]


def test_coco_takes_classes(tmp_path):
    write(tmp_path, {"a.jpg": JPEG, "a.json": coco("a.jpg", [(3, "unused"), (7, "cat")])})
    source = pf.open(tmp_path, classes=["dog", "cat"])
    assert source[0]["box_labels"].tolist() == [1]
    assert source.category_ids == [None, 7]
    with pytest.raises(ValueError, match="the class 'cat', which is not among"):
        pf.open(tmp_path, classes=["dog"])


def test_coco_never_takes_the_images_of_another_split(tmp_path):
    write(tmp_path, {"train/a.jpg": JPEG, "val.json": coco("a.jpg")})
    with pytest.raises(FileNotFoundError, match="images="):
        pf.open(tmp_path)


def test_yolo_splits_with_no_configuration(tmp_path):
    for name in ("train2017/a", "val2017/b"):
        write(tmp_path / "folders", {f"images/{name}.jpg": JPEG, f"labels/{name}.txt": ROW})
    for name, split in (("a", "train"), ("b", "valid")):
        write(
            tmp_path / "lists", {f"obj/{name}.jpg": JPEG, f"obj/{name}.txt": ROW, f"{split}.txt": f"x/obj/{name}.jpg"}
        )
    for root in (tmp_path / "folders", tmp_path / "lists"):
        assert len(pf.open(root)) == 1
        assert pf.open(root, split="validation").name(0).endswith("b.jpg")


@pytest.mark.parametrize("stray", [{"cat/a.xml": xml()}, {"cat/a.txt": ROW}, {"other.json": coco("z.jpg")}])
def test_classes_with_a_stray_annotation_stay_classes(stray, tmp_path):
    write(tmp_path, {"cat/a.jpg": JPEG, "dog/b.jpg": JPEG, "dog/c.jpg": JPEG} | stray)
    assert pf.open(tmp_path).labels().tolist() == [0, 1, 1]


def yolo(root, rows, **options):
    return pf.open(write(root, {"images/a.jpg": JPEG, "labels/a.txt": rows}), **options)


def test_poses_are_not_taken_for_polygons(tmp_path):
    for visibility in (1, 2):
        sample = yolo(tmp_path, f"{ROW} 0.5 0.5 {visibility} 0 0 0")[0]
        assert sample["boxes"].tolist() == BOX
        assert sample["keypoints"].tolist() == [[[40, 20, visibility], [0, 0, 0]]]
    row = "0 0.7 0.7 0.2 0.2 0.65 0.65 0.75 0.75"
    with pytest.raises(ValueError, match=r"kpt_shape=\(2, 2\)"):
        yolo(tmp_path, row)
    assert "keypoints" in yolo(tmp_path, row, kpt_shape=(2, 2)).field_names
    assert "instance_masks" in yolo(tmp_path, row, kpt_shape=()).field_names


def test_a_box_among_polygons_is_its_own_mask(tmp_path):
    masks = yolo(tmp_path, f"{ROW}\n0 0 0 0.5 0 0.5 0.5 0 0.5\n{ROW}")[0]["instance_masks"]
    assert masks.sum(axis=(1, 2)).tolist() == [800] * 3


def test_marks_may_be_class_names(tmp_path):
    assert yolo(write(tmp_path, {"classes.txt": "0\n#\nA\n,\nB\n"}), ROW).classes == ["0", "#", "A", ",", "B"]


@pytest.mark.parametrize("annotation", [{"labels/a.txt": ROW}, {"labels/a.xml": xml()}])
def test_previews_are_not_samples(annotation, tmp_path):
    write(tmp_path, {"images/a.jpg": JPEG, "drawn/a.jpg": JPEG} | annotation)
    assert len(pf.open(tmp_path)) == 1
    (tmp_path / "images").rename(tmp_path / "photos")
    with pytest.raises(ValueError, match="fits an image in drawn and one in photos"):
        pf.open(tmp_path)


def test_an_lvis_split_has_images_of_both_of_cocos(tmp_path):
    content = json.loads(coco("coco/val2017/a.jpg", key="coco_url"))
    content["images"].append({"id": 2, "coco_url": "coco/train2017/b.jpg"})
    write(tmp_path, {"val2017/a.jpg": JPEG, "train2017/b.jpg": JPEG, "lvis_v1_val.json": json.dumps(content)})
    assert [len(sample["boxes"]) for sample in pf.open(tmp_path, split="val")] == [1, 0]


def test_voc_masks_go_by_a_label_map_or_by_values(tmp_path):
    files = {"JPEGImages/a.jpg": JPEG, "SegmentationClass/a.png": Image.new("RGB", (80, 40), (9, 0, 0))}
    files |= {"Annotations/a.xml": xml("ant"), "labelmap.txt": "background:0,0,0::\nbee:0,9,0::\nant:9,0,0::"}
    sample = pf.open(write(tmp_path, files))[0]
    assert sample["box_labels"].tolist() == [sample["mask"].max()] == [2]
    assert pf.open(tmp_path, values={(9, 0, 0): 1})[0]["mask"].max() == 1


def test_data_sets_side_by_side_are_not_merged(tmp_path):
    for name in ("ants", "bees"):
        write(tmp_path / name, {"images/a.jpg": JPEG, "labels/a.txt": ROW, "classes.txt": name})
    with pytest.raises(ValueError, match="the data sets ants, bees"):
        pf.open(tmp_path)
