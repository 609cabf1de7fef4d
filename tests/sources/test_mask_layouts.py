"""How `pf.open` finds images with masks, their splits and their label maps."""

import json

import numpy as np
import pytest
from helpers import JPEG, assert_same, encode, write

import pixfeed as pf
from pixfeed.errors import NoSuchSplit
from pixfeed.sources.masks.recognising import recognise_masks
from pixfeed.sources.survey import Survey

CLASSES = np.uint8(np.indices((40, 80))[1] // 30)
MASK = encode(CLASSES, "PNG")
COLOURED = encode(np.uint8([(0, 0, 0), (128, 64, 128), (64, 0, 128)])[CLASSES], "PNG")
NAMES = ["void", "road", "car"]


def write_pairs(root, image, mask, counts, content=MASK):
    for split, count in counts.items():
        for number in range(count):
            write(root, {image.format(split, number): JPEG, mask.format(split, number): content})


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{}/{}.jpg", "annotations/{}/{}.png"),
        ("{}/images/{}.jpg", "{}/masks/{}.png"),
        ("{}_images/{}.jpg", "{}_masks/{}_mask.png"),
        ("{}/{}.jpg", "{}annot/{}.png"),
        ("{}/{}.jpg", "{}_labels/{}_L.png"),
        ("img_dir/{}/town/{}.jpg", "ann_dir/{}/town/{}.png"),
        ("set/{}/camera/{}.jpg", "set/{}/drawn/{}.png"),
        ("{}/{}.jpg", "{}/{}_mask.png"),
        ("{}/{}_sat.jpg", "{}/{}_mask.png"),
        ("images/{}/image_{}.jpg", "masks/{}/mask_{}.png"),
        ("images/{}/{}.jpg", "labels/{}/{}_P.png"),
        ("{0}/tile {1}/images/a.jpg", "{0}/tile {1}/masks/a.png"),
    ],
)
def test_splits_are_found_and_kept_apart(image, mask, tmp_path):
    write_pairs(tmp_path, image, mask, {"Training": 14, "valid": 2})
    assert [len(pf.open(tmp_path, split=split)) for split in ("train", "val", "validation", "all")] == [14, 2, 2, 16]
    assert_same(pf.open(tmp_path, split="val")[1]["mask"], CLASSES)
    with pytest.raises(ValueError, match="holds the splits train, val"):
        pf.open(tmp_path)
    with pytest.raises(NoSuchSplit):
        pf.open(tmp_path, split="test")


@pytest.mark.parametrize(
    ("image", "mask"), [("images/{}/{}.jpg", "masks/{}/{}.png"), ("{}/images/{}.jpg", "{}/masks/{}.png")]
)
def test_a_test_split_may_have_no_masks(image, mask, tmp_path):
    write_pairs(tmp_path, image, mask, {"train": 2, "val": 1})
    write(tmp_path, {image.format("test", 0): JPEG})
    assert pf.open(tmp_path, split="test").field_names == ()
    assert len(pf.open(tmp_path, split="train")) == 2


def test_splits_may_be_lists(tmp_path):
    write_pairs(tmp_path, "images/{1}.jpg", "masks/{1}.png", {"": 4})
    write(tmp_path, {"valid.txt": "\ufeff3.jpg\r\n"})
    assert [len(pf.open(tmp_path, split=split)) for split in ("train", "val", "all")] == [3, 1, 4]
    write(tmp_path, {"lists/train.txt": "images/2.jpg masks/2.png\n0\n"})
    assert pf.open(tmp_path, split="train").name(0).endswith("2.jpg")
    with pytest.raises(ValueError, match="holds the splits"):
        pf.open(tmp_path)
    with pytest.raises(ValueError, match=r"valid\.txt, line 2: '9'"):
        pf.open(write(tmp_path, {"valid.txt": "3\n9\n"}), split="val")


@pytest.mark.parametrize("line", ["b/1", "/elsewhere/images/b/1.jpg", '"b\\1.jpg",', "images/b/1.jpg masks/a/1.png"])
def test_a_list_names_an_image_by_the_end_of_its_path(line, tmp_path):
    write_pairs(tmp_path, "images/{}/{}.jpg", "masks/{}/{}.png", {"a": 2, "b": 2})
    source = pf.open(write(tmp_path, {"val.TXT": f"# not images/a/0.jpg\n{line}\n"}), split="val")
    assert (len(source), source.name(0)) == (1, str(tmp_path / "images/b/1.jpg"))


@pytest.mark.parametrize(
    "contents",
    [
        {"cat": JPEG, "dog": JPEG},
        {"mask": JPEG, "no_mask": JPEG},
        {"face": JPEG, "mask": JPEG},
        {"circle": MASK, "square": MASK},
        {"cat": JPEG, "dog": JPEG, "emu": JPEG, "cartoon": MASK},
    ],
    ids="-".join,
)
def test_classes_of_numbered_files_are_not_masks(contents, tmp_path):
    write(tmp_path, {f"{name}/{number}.png": content for name, content in contents.items() for number in range(3)})
    assert recognise_masks(Survey(tmp_path)) is None


def test_depth_is_neither_a_photo_nor_a_mask(tmp_path):
    write(tmp_path, {"rgb/a.jpg": JPEG, "depth/a.png": MASK})
    assert recognise_masks(Survey(tmp_path)) is None
    assert pf.open(write(tmp_path, {"gt/a.png": MASK})).name(0).endswith("a.jpg")


def test_two_kinds_of_masks_are_refused_with_the_calls(tmp_path):
    write(tmp_path, {"photos/a.jpg": JPEG, "semantic/a.png": MASK, "instance_masks/a.png": MASK})
    with pytest.raises(ValueError, match=r"pf\.MaskFolder\(.*instance_masks'\) or pf\.MaskFolder\(.*semantic'\)"):
        pf.open(tmp_path)


@pytest.mark.parametrize("content", [COLOURED, MASK], ids=["coloured", "grey"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labelmap.txt", "# label:color_rgb:parts:actions\nvoid:0,0,0::\nroad:128,64,128::\ncar:64,0,128::\n"),
        ("label_colors.txt", "0 0 0\t\tvoid\n128 64 128\troad\n64 0 128\tcar\n"),
        ("masks/class_dict.csv", "\ufeffname, r, g, b\r\nvoid,0, 0, 0\r\nroad,128,64,128\r\ncar,64,0,128"),
        ("classes.csv", "id;class;color\n2;car;#400080\n0;void;#000000\n1;road;#804080\n"),
        ("classes.csv", "sep=;\nMy classes;;\n\ncolor;class\n#000000;void\n#804080;road\n# new\n#400080;car\n"),
        ("classes.csv", "id,name,r,g,b\n0.0,void,0.0,0.0,0.0\n1.0,road,128.0,64.0,128.0\n2.0,car,64.0,0.0,128.0\n"),
        (
            "dataset_meta.json",
            json.dumps(
                {"label_map": dict(enumerate(NAMES)), "segmentation_colors": [[0, 0, 0], [128, 64, 128], [64, 0, 128]]}
            ),
        ),
    ],
)
def test_a_label_map_names_and_numbers_the_classes(name, text, content, tmp_path):
    source = pf.open(write(tmp_path, {"images/a.jpg": JPEG, "masks/a.png": content, name: text}))
    assert source.classes == NAMES
    assert_same(source[0]["mask"], CLASSES)


def test_the_users_classes_and_values_come_before_a_label_map(tmp_path):
    label_map = "0 0 0 void\n128 64 128 road\n64 0 128 car"
    write(tmp_path, {"images/a.jpg": JPEG, "masks/a.png": COLOURED, "label_colors.txt": label_map})
    assert_same(pf.open(tmp_path, classes=NAMES[::-1])[0]["mask"], 2 - CLASSES)
    assert_same(pf.open(tmp_path, values="binary")[0]["mask"], np.uint8(CLASSES > 0))
    with pytest.raises(ValueError, match="the class 'void', which is not among"):
        pf.open(tmp_path, classes=["road", "car"])
    with pytest.raises(ValueError, match="both 'car' and 'bus'"):
        pf.open(write(tmp_path, {"label_colors.txt": label_map + "\n64 0 128 bus"}))


def test_a_table_of_ids_with_gaps_is_closed_up(tmp_path):
    table = "Pixel Value, Class\n0, void\n100, road\n200, car\n"
    write(tmp_path, {"a.jpg": JPEG, "a_mask.png": encode(CLASSES * 100, "PNG"), "_classes.csv": table})
    source = pf.MaskFolder(tmp_path, tmp_path)
    assert source.classes == NAMES
    assert_same(source[0]["mask"], CLASSES)


def test_cityscapes_gives_training_ids(tmp_path):
    ids = np.uint8([4, 7, 33])[CLASSES]
    for kind, content in {"labelIds": encode(ids, "PNG"), "instanceIds": MASK, "color": COLOURED}.items():
        image = "leftImg8bit/{}/ulm/ulm_{}_leftImg8bit.png"
        write_pairs(tmp_path, image, "gtFine/{}/ulm/ulm_{}_gtFine_" + kind + ".png", {"train": 2, "val": 1}, content)
    write(tmp_path, {"leftImg8bit/train_extra/bonn/bonn_0_leftImg8bit.png": JPEG})
    source = pf.open(tmp_path, split="train")
    assert (len(source), len(source.classes), source.classes[18]) == (2, 19, "bicycle")
    assert_same(source[0]["mask"], np.uint8([255, 0, 18])[CLASSES])
    assert_same(pf.open(tmp_path, split="val", suffixes=("_leftImg8bit", "_gtFine_labelIds"))[0]["mask"], ids)


def test_camvid_needs_no_label_map(tmp_path):
    write(tmp_path, {"701_StillsRaw_full/0001TP_01.png": JPEG, "LabeledApproved_full/0001TP_01_L.png": COLOURED})
    source = pf.open(tmp_path)
    assert [source.classes[number] for number in source[0]["mask"][0, ::30]] == ["Void", "Road", "Car"]


def test_ade20k_keeps_its_numbers(tmp_path):
    write_pairs(tmp_path, "images/{}/{}.jpg", "annotations/{}/{}.png", {"training": 2, "validation": 1})
    write(tmp_path, {"objectInfo150.txt": "Idx\tRatio\tTrain\tVal\tName\n1\t.2\t9\t1\twall\n2\t.1\t6\t1\tcar, auto\n"})
    source = pf.open(tmp_path, split="val")
    assert source.classes == ["unlabelled", "wall", "car, auto"]
    assert_same(source[0]["mask"], CLASSES)


def test_pets_have_trimaps_and_breeds(tmp_path):
    for name in ("Bengal_1", "great_dane_1", "great_dane_2"):
        write(tmp_path, {f"images/{name}.jpg": JPEG, f"annotations/trimaps/{name}.png": MASK})
    write(tmp_path / "annotations", {"trainval.txt": "Bengal_1 1 1 1\ngreat_dane_1 2 2 1\n"})
    write(tmp_path / "annotations", {"test.txt": "great_dane_2 2 2 1\n"})
    source = pf.open(tmp_path, split="test")
    assert (source.classes, source.labels().tolist()) == (["Bengal", "great_dane"], [1])
    assert_same(source[0]["mask"], CLASSES)
    assert len(pf.open(tmp_path, split="trainval")) == 2
