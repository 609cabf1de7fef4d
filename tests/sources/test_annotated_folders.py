"""VOC, YOLO, and images beside masks."""

import pickle

import numpy as np
import pytest
from helpers import JPEG, assert_same, write
from PIL import Image

import pixfeed as pf

INDICES = np.tile(np.array([0, 1, 15, 255], np.uint8), (40, 20))


def palette_mask():
    """INDICES as a palette image, with colours that say nothing of them."""
    image = Image.fromarray(INDICES).convert("P")
    image.putpalette(np.random.default_rng(0).integers(0, 256, 768).tolist())
    return image


@pytest.mark.parametrize(
    ("mask", "expected"),
    [
        (palette_mask(), INDICES),
        (Image.fromarray(INDICES).convert("RGB"), INDICES),
        (Image.fromarray(INDICES.astype(np.uint16) * 200), INDICES.astype(np.uint16) * 200),
        (Image.fromarray(INDICES > 1), (INDICES > 1).astype(np.uint8)),
    ],
)
def test_masks_keep_their_numbers(mask, expected, tmp_path):
    write(tmp_path, {"Images/x/a.JPG": JPEG, "Masks/x/A_mask.png": mask})
    assert_same(pickle.loads(pickle.dumps(pf.open(tmp_path)))[0]["mask"], expected)
    assert_same(pf.Loader(tmp_path, pf.RandomHorizontalFlip(1)).peek()["mask"][0], expected[:, ::-1])
    assert_same(pf.Pipeline()({"image": JPEG, "mask": tmp_path / "Masks/x/A_mask.png"})["mask"], expected)


def test_pairing_images_with_masks(tmp_path):
    write(
        tmp_path,
        {"one/a.jpg": JPEG, "one/a_gt.png": palette_mask(), "i/a_left.jpg": JPEG, "m/a_ids.png": palette_mask()},
    )
    assert len(pf.MaskFolder(tmp_path / "one", tmp_path / "one")) == 1
    assert len(pf.MaskFolder(tmp_path / "i", tmp_path / "m", suffixes=("_left", "_ids"))) == 1
    with pytest.raises(ValueError, match=r"1 of 1 images have no mask.*a_left\.jpg"):
        pf.MaskFolder(tmp_path / "i", tmp_path / "m")
    write(
        tmp_path,
        {f"{kind}/{split}/a.png": palette_mask() for kind in ("images", "masks") for split in ("train", "val")},
    )
    assert len(pf.open(tmp_path, split="val")) == 1
    with pytest.raises(ValueError, match="holds the splits train, val"):
        pf.open(tmp_path)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (palette_mask().convert("RGB"), r"b\.png: it is coloured"),
        (palette_mask().resize((9, 9)), r"40 x 80, but mask has shape \(9, 9\)"),
        (Image.fromarray(INDICES.astype(np.uint16) * 200), "do not fit uint8"),
        (b"", r"b\.png: the file is empty"),
    ],
)
def test_a_bad_mask_is_named(mask, message, tmp_path):
    write(tmp_path, {"images/a.jpg": JPEG, "images/b.jpg": JPEG, "masks/a.png": palette_mask(), "masks/b.png": mask})
    with pytest.raises(pf.SampleError, match=rf"b\.jpg \(sample 1\).*{message}"):
        list(pf.Loader(tmp_path))


def voc_xml(*names, width=80):
    """An annotation with an object of each class. The second is difficult, and each has a part to be ignored."""
    box = "<bndbox><xmin>1</xmin><ymin>11</ymin><xmax>20.0</xmax><ymax>40</ymax></bndbox>"
    part = "<part><name>hand</name><bndbox><xmin>5</xmin></bndbox></part>"
    objects = [
        f"<object><name>{name}</name>{part}<difficult>{n}</difficult>{box}</object>" for n, name in enumerate(names)
    ]
    return f"<annotation><size><width>{width}</width><height>40</height></size>{''.join(objects)}</annotation>"


def test_voc(tmp_path):
    files = {f"JPEGImages/{name}.jpg": JPEG for name in "ab"} | {"SegmentationClass/a.png": palette_mask()}
    files |= {"Annotations/a.xml": voc_xml("cat", " Person "), "Annotations/b.xml": voc_xml()}
    files |= {"ImageSets/Main/train.txt": "\ufeffa\r\n\r\nb.jpg\r\n", "ImageSets/Segmentation/train.txt": "a\n"}
    write(tmp_path / "VOCdevkit/VOC2012", files)
    with pytest.raises(ValueError, match="1 images for segmentation and 2 images for detection; choose with task="):
        pf.open(tmp_path)
    source = pf.open(tmp_path, task="segmentation")
    sample = source[0]
    assert_same(sample["mask"], INDICES)
    assert sample["boxes"].tolist() == [[0, 10, 20, 40]] * 2
    assert sample["box_labels"].tolist() == [8, 15]
    assert sample["difficult"].tolist() == [0, 1]
    assert source.classes[15] == "person"
    detection = pf.Voc(tmp_path, "train", "detection")
    assert detection.field_names == ("boxes", "box_labels", "difficult")
    assert detection[1]["boxes"].shape == (0, 4)
    with pytest.raises(ValueError, match="no list for the split 'val'"):
        pf.Voc(tmp_path, "val")


def test_a_list_and_class_names_may_have_capitals_in_their_extensions(tmp_path):
    files = {f"JPEGImages/{name}.jpg": JPEG for name in "ab"} | {f"Annotations/{name}.xml": voc_xml() for name in "ab"}
    assert len(pf.open(write(tmp_path / "voc", files | {"ImageSets/Main/train.TXT": "a"}))) == 1
    files = {"images/a.jpg": JPEG, "labels/a.txt": "1 0.5 0.5 1 1", "Classes.TXT": "ant\nbee\n"}
    assert pf.open(write(tmp_path / "yolo", files)).classes == ["ant", "bee"]


def test_voc_with_other_classes_and_mistakes(tmp_path):
    write(tmp_path, {"JPEGImages/a.jpg": JPEG, "Annotations/a.xml": voc_xml("Zebra", "ant", width=70)})
    assert pf.open(tmp_path).classes == ["background", "ant", "Zebra"]
    with pytest.raises(pf.SampleError, match="40 x 80, but its XML file says 40 x 70"):
        pf.open(tmp_path)[0]
    with pytest.raises(ValueError, match=r"a\.xml has the class 'ant'"):
        pf.Voc(tmp_path, classes=["zebra"])
    with pytest.raises(ValueError, match=r"a\.xml cannot be read"):
        pf.Voc(write(tmp_path, {"Annotations/a.xml": "<annotation>"}))


def test_voc_spells_another_splits_class_as_its_first_file_does(tmp_path):
    files = {"JPEGImages/a.jpg": JPEG, "Annotations/a.xml": voc_xml("ant"), "Annotations/b.xml": voc_xml("Zebra")}
    files |= {f"Annotations/c{number}.xml": voc_xml("zebra") for number in range(30)}
    assert pf.open(write(tmp_path, files)).classes == ["background", "ant", "Zebra"]


def yolo(root, labels, settings=""):
    """Open a data set of two images, of which the first has these labels. `settings` are added to its YAML."""
    files = {"train/images/a.jpg": JPEG, "train/images/b.jpg": JPEG, "train/labels/a.txt": labels}
    return pf.open(write(root, files | {"data.yaml": f"train: ../train/images\nnames: [yes, no]\n{settings}"}))


@pytest.mark.parametrize(
    "labels",
    [
        "1 0.5 0.25 0.25 0.5",
        "\ufeff\r\n1\t0.5\t0.25\t0.25\t0.5\r\n\r\n",
        "class,x,y,w,h\n1,0.5,0.25,0.25,0.5\n,,,,\n",
        "Labels of image 1\n1.0, .5, 2.5e-1, 0.25, 0.5",
        "# by hand\n1;0,5;0,25;0,25;0,5",
        "1 0,5 0,25 0,25 0,5",
    ],
)
def test_yolo_boxes_as_people_save_them(labels, tmp_path):
    source = yolo(tmp_path, labels)
    assert source[0]["boxes"].tolist() == [[30, 0, 50, 20]]
    assert source[0]["box_labels"].tolist() == [1]
    assert source.classes == ["yes", "no"]
    assert source[1]["boxes"].shape == (0, 4)


def test_yolo_polygons_and_keypoints(tmp_path):
    sample = yolo(tmp_path, "0 0.25 0.25 0.5 0.25 0.5 0.75 0.25 0.75")[0]
    assert sample["boxes"].tolist() == [[20, 10, 40, 30]]
    assert_same(sample["instance_masks"][0], np.pad(np.ones((20, 20), np.uint8), ((10, 10), (20, 40))))
    for each, points in ((3, "0.25 0.5 2 0 0 0"), (2, "0.25 0.5 0 0")):
        source = yolo(tmp_path, f"0 0.5 0.5 1 1 {points}", f"kpt_shape: [2, {each}]\nflip_idx: [1, 0]")
        [keypoints] = pf.Loader(source, pf.RandomHorizontalFlip(1)).peek()["keypoints"]
        assert keypoints[0, 0, 2] == 0
        assert keypoints[0, 1].tolist() == [60, 20, 2]


def test_yolo_with_no_configuration(tmp_path):
    write(tmp_path, {"images/a.jpg": JPEG, "labels/A.TXT": "1 0.5 0.5 1 1", "classes.txt": "ant\nbee\n"})
    assert pf.open(tmp_path).classes == ["ant", "bee"]
    assert pf.open(tmp_path)[0]["boxes"].tolist() == [[0, 0, 80, 40]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2 0.5 0.5 0.1 0.1", "classes go from 0 to 1"),
        ("0 0.5 0.5 0.1 0.1 0.9", "5 numbers after the class"),
        ("0 40 20 10 10", "the value 40, but YOLO's are shares"),
        ("0 nan 0.5 0.1 0.1", "the value nan"),
        ("0 0.1 0.1 0.5 0.1 0.5 0.5 40 0.5", "the value 40, but YOLO's are shares"),
        ("cat 0.5 0.5 0.1 0.1", "'cat'"),
    ],
)
def test_a_bad_yolo_line_is_named(line, message, tmp_path):
    with pytest.raises(ValueError, match=rf"a\.txt, line 2: .*{message}"):
        list(yolo(tmp_path, f"\n{line}\n0 0.5 0.5 0.1 0.1"))


def test_real_files(real_data):
    root = real_data / "formats"
    voc = pf.open(root / "voc")
    for index, path in enumerate(sorted(root.glob("voc/*/SegmentationClass/*"))):
        assert_same(voc[index]["mask"], np.asarray(Image.open(path)))
    detect = pf.open(root / "yolo/detect")
    assert [detect.classes[label] for label in detect[0]["box_labels"]] == ["potted plant", "vase"]
    sample = pf.open(root / "yolo/segment/config.yaml")[0]
    for box, mask in zip(sample["boxes"], sample["instance_masks"], strict=True):
        places = np.argwhere(mask)[:, ::-1]
        np.testing.assert_allclose([*places.min(0), *places.max(0) + 1], box, atol=2)
    with pytest.raises(FileNotFoundError, match="images/val2017 for the split 'val'"):
        pf.Yolo(root / "yolo/detect", "val")


def test_a_name_that_starts_with_a_hash_is_no_comment(tmp_path):
    images = {f"JPEGImages/{name}.jpg": JPEG for name in ("#1", "a")}
    notes = {f"Annotations/{name}.xml": voc_xml("cat") for name in ("#1", "a")}
    write(tmp_path / "voc", images | notes | {"ImageSets/Main/train.txt": "# by hand\n#1\na"})
    assert len(pf.open(tmp_path / "voc")) == 2

    files = {"images/#1.jpg": JPEG, "images/a.jpg": JPEG, "labels/a.txt": "1 0.5 0.5 1 1"}
    write(tmp_path / "yolo", files | {"classes.txt": "# screws\n#10 screw\nnut"})
    assert pf.open(tmp_path / "yolo").classes == ["#10 screw", "nut"]

    write(tmp_path / "yolo", {"list.csv": "# by hand\nimage,label\n#1.jpg,ant\n# more\na.jpg,bee"})
    assert pf.Table(tmp_path / "yolo/list.csv", images=tmp_path / "yolo/images").labels().tolist() == [0, 1]
