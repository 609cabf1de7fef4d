"""Image folders, lists of files, and arrays."""

import os
import pickle

import numpy as np
import pytest
from helpers import assert_same, encode, photo_like
from torchvision import datasets

import pixfeed as pf

PNG = encode(np.zeros((2, 3, 3), np.uint8), "PNG")


def tree(root, *names):
    """Make a small image for each name, or an empty folder for one that ends with a slash. Returns `root`."""
    for name in names:
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith("/"):
            path.mkdir()
        else:
            path.write_bytes(PNG)
    return root


def listing(source):
    """Each sample's relative path and label."""
    return [(os.path.relpath(source.name(i), source.root), source[i].get("label")) for i in range(len(source))]


def test_folder_order_and_labels_are_torchvisions(tmp_path):
    tree(
        tmp_path,
        "b/2.png",
        "b/10.PNG",
        "B/x.Jpeg",
        "a/z.jpg",
        "a/deep/er/1.webp",
        "a/deep/0.bmp",
        "a/deep-2/0.tif",
        "a/n.txt",
    )
    tree(tmp_path, "10/é 猫.jpg", "2/a.JPG")
    source = pf.ImageFolder(tmp_path)
    expected = datasets.ImageFolder(tmp_path)
    assert source.classes == expected.classes
    assert [(source.name(i), source[i]["label"]) for i in range(len(source))] == expected.samples


def test_hidden_and_system_files_change_nothing(tmp_path):
    before = listing(pf.open(tree(tmp_path, "cat/1.jpg", "dog/1.jpg")))
    tree(
        tmp_path,
        ".ipynb_checkpoints/a.jpg",
        ".DS_Store",
        "cat/._x.jpg",
        "cat/.thumbs/1.jpg",
        "__MACOSX/cat/._1.jpg",
        "README",
    )
    assert listing(pf.open(tmp_path)) == before
    assert pf.open(tmp_path).classes == ["cat", "dog"]


def test_a_flat_folder_has_no_labels(tmp_path):
    source = pf.open(tree(tmp_path, "b.png", "a.png", "logs/", "test"))
    assert listing(source) == [("a.png", None), ("b.png", None)]
    assert source.classes == []
    assert list(pf.Loader(source).peek()) == ["image", "index"]


def test_images_beside_class_folders_are_never_dropped_silently(tmp_path):
    with pytest.warns(UserWarning, match=r"cover\.png"):
        assert len(pf.open(tree(tmp_path, "cover.png", "cat/1.png", "cat/2.png"))) == 2
    with pytest.raises(ValueError, match="2 images in class folders and 3 outside"):
        pf.open(tree(tmp_path, "1.png", "2.png"))


def test_given_classes_keep_their_numbers(tmp_path):
    tree(
        tmp_path,
        "train/ant/1.png",
        "train/bee/1.png",
        "train/cat/1.png",
        "val/bee/1.png",
        "val/cat/1.png",
        "odd/dog/1.png",
    )
    train = pf.open(tmp_path / "train")
    val = pf.open(tmp_path / "val", classes=train.classes)
    assert [label for _, label in listing(val)] == [1, 2]
    assert val.classes == ["ant", "bee", "cat"]
    with pytest.raises(ValueError, match="not among the given classes: dog"):
        pf.ImageFolder(tmp_path / "odd", train.classes)


def test_an_empty_class_keeps_its_number(tmp_path):
    assert listing(pf.open(tree(tmp_path, "a/", "b/1.png"))) == [("b/1.png", 1)]


def test_links_are_followed_but_not_round_in_circles(tmp_path):
    tree(tmp_path, "data/cat/1.png", "elsewhere/2.png")
    (tmp_path / "data/dog").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/cat/up").symlink_to(tmp_path / "data")
    assert listing(pf.open(tmp_path / "data")) == [("cat/1.png", 0), ("dog/2.png", 1)]


def test_open_says_what_it_found(tmp_path):
    tree(tmp_path, "docs/a.pdf", "docs/b/c.txt", "splits/train/cat/1.png", "splits/val/cat/1.png")
    for name, message in (
        ("docs", r"found 1 \.pdf, 1 \.txt; expected \.jpg"),
        ("docs/a.pdf", r"a \.pdf file"),
        ("splits", "splits train, val"),
    ):
        with pytest.raises(ValueError, match=message):
            pf.open(tmp_path / name)
    with pytest.raises(FileNotFoundError, match="nothing"):
        pf.open(tmp_path / "nothing")
    with pytest.raises(TypeError, match=r"pf\.Arrays"):
        pf.Loader(np.zeros((1, 2, 2, 3), np.uint8))


def test_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tree(tmp_path, "a.png", os.fsdecode(b"\xff.png")))
    source = pf.Files(["a.png", os.fsdecode(b"\xff.png"), tmp_path / "a.png"], ["dog", "cat", "dog"])
    monkeypatch.chdir("/")
    source = pickle.loads(pickle.dumps(source))
    assert [sample["label"] for sample in source] == [1, 0, 1]
    assert source.classes == ["cat", "dog"]
    assert source[-1]["image"].shape == (2, 3, 3)
    with pytest.raises(IndexError):
        source[3]


def test_arrays(rng, tmp_path):
    images = np.stack([photo_like(rng, 5, 7, 4) for _ in range(6)])
    np.save(tmp_path / "images.npy", images)
    planar = np.moveaxis(np.moveaxis(images, 3, 1).copy(), 1, 3)
    for layout in (
        images,
        list(images),
        planar,
        np.asfortranarray(images),
        np.load(tmp_path / "images.npy", mmap_mode="r"),
    ):
        source = pf.Arrays(layout, range(6), extra=np.arange(6) * 2.0)
        assert_same(source[2]["image"], images[2])
        assert source[2]["label"] == 2
        assert source[2]["extra"] == 4
        assert_same(pf.Loader(source, batch_size=6, layout="NHWC").peek()["image"], images)
    assert_same(
        pf.Loader(pf.Arrays(images[::-2, 1:, 2:, 0]), batch_size=6).peek()["image"][:, 0], images[::-2, 1:, 2:, 0]
    )


GREY = np.zeros((2, 4, 4), np.uint8)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pf.Files("a.jpg"), "list of paths"),
        (lambda: pf.Files([]), "at least one"),
        (lambda: pf.Files(["a\0b"]), "zero byte"),
        (lambda: pf.Files(["a.jpg"], [1, 2]), "1 images, but label has 2"),
        (lambda: pf.Files(["a.jpg"], [None]), "labels must be"),
        (lambda: pf.Arrays([]), "at least one"),
        (lambda: pf.Arrays(GREY.astype(int)), "int64"),
        (lambda: pf.Arrays(np.zeros((9, 3, 32, 32), np.uint8)), "channels-first"),
        (lambda: pf.Arrays([GREY[0], GREY[0].astype(np.uint16)]), r"image\[1\] has 1 channels of uint16"),
        (lambda: pf.Arrays(GREY, index=[1, 2]), "another name"),
        (lambda: pf.Arrays(GREY, weight=3), "array or a list"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
