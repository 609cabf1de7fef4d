"""`pf.open` goes by evidence: the right labels, or a refusal that gives the call to write."""

import json

import numpy as np
import pytest
from cli.test_cli import run
from helpers import JPEG, write

import pixfeed as pf
from pixfeed.sources.split_names import split_of


def images(root, *names, **others):
    return write(root, dict.fromkeys(names, JPEG) | others)


def labelled(source):
    """Each file's name, with its class's."""
    return [(source.name(i).rpartition("/")[2], source.classes[label]) for i, label in enumerate(source.labels())]


@pytest.mark.parametrize(
    ("split", "names"),
    [
        ("train", ["train2017", "seg_train", "TRAIN", "Training", "trainA", "myTrainSet", "val/train-00.tar"]),
        ("val", ["imagenet1k-validation-00.tar", "val_db", "valid", "Val", "ILSVRC2012_img_val"]),
        ("trainval", ["trainval", "train_val", "TrainVal2014"]),
        (None, ["trainer", "interval", "contest", "strain", "valley"]),
    ],
)
def test_a_split_is_a_whole_word(split, names):
    assert [split_of(name) for name in names] == [split] * len(names)


@pytest.mark.parametrize("inner", ["", "{}/"])
def test_split_folders_under_any_name_share_their_class_numbers(inner, tmp_path):
    train, test = (f"{name}/{inner.format(name)}" for name in ("seg_train", "seg_test"))
    images(
        tmp_path, *(f"{train}{name}/1.jpg" for name in ("ant", "bee", "cat")), f"{test}bee/1.jpg", f"{test}cat/1.jpg"
    )
    images(tmp_path, "seg_pred/1.jpg")
    with pytest.raises(ValueError, match=r"splits seg_test, seg_train.*split="):
        pf.open(tmp_path)
    assert pf.open(tmp_path, split="train").labels().tolist() == [0, 1, 2]
    assert pf.open(tmp_path, split="test").labels().tolist() == [1, 2]
    assert pf.open(tmp_path / "seg_test").labels().tolist() == [1, 2]
    assert len(pf.open(tmp_path, split="all")) == 5
    with pytest.raises(ValueError, match="no split 'val'"):
        pf.open(tmp_path, split="val")


@pytest.mark.parametrize(
    "classes", [("car", "train"), ("mask", "no_mask"), ("bullet_train", "test_tube", *"abcdefghijkl"), ("cat",)]
)
def test_real_class_folders_open_whatever_lies_beside_them(classes, tmp_path):
    images(tmp_path, *(f"{name}/{name}_{number}.jpg" for name in classes for number in range(3)))
    write(tmp_path, {"README.txt": "Photos.", "notes.json": "{}", f"{classes[0]}/{classes[0]}_0.xml": "<camera/>"})
    assert pf.open(tmp_path).classes == sorted(classes)


def test_a_folder_that_only_holds_the_images_is_no_class(tmp_path):
    images(tmp_path, "flat/images/1.jpg", "dogs/Images/pug/1.jpg", "dogs/Images/lab/1.jpg", "zip/pets/cat/1.jpg")
    write(tmp_path, {"dogs/Annotation/pug/1": "<annotation/>", "zip/pets/dog/1.jpg": JPEG})
    assert pf.open(tmp_path / "flat").field_names == ()
    assert pf.open(tmp_path / "dogs").classes == ["lab", "pug"]
    assert pf.open(tmp_path / "zip").classes == ["cat", "dog"]
    assert pf.ImageFolder(tmp_path / "zip").classes == ["pets"]


def test_pairs_of_pictures_are_no_classes(tmp_path):
    images(tmp_path, "blur/1.jpg", "blur/2.jpg", "sharp/1.jpg", "sharp/2.jpg")
    with pytest.raises(ValueError, match=r"files of the same names.*pf\.ImageFolder"):
        pf.open(tmp_path)


@pytest.mark.parametrize(
    "annotations",
    [
        {"via.json": json.dumps({"a": {"filename": "1.jpg", "regions": []}, "b": {"filename": "2.jpg"}})},
        {"ann/1.json": "{}", "ann/2.json": "{}"},
    ],
)
def test_annotations_of_an_unknown_kind_are_not_dropped_in_silence(annotations, tmp_path):
    images(tmp_path, "img/1.jpg", "img/2.jpg", **annotations)
    with pytest.raises(ValueError, match=r"\.json seems to describe the images.*pf\.ImageFolder"):
        pf.open(tmp_path)


def test_tiny_imagenet(tmp_path):
    images(tmp_path, *(f"train/n{n}/images/{n}.JPEG" for n in range(3)), "test/images/t.JPEG")
    images(tmp_path, "val/images/a.JPEG", "val/images/b.JPEG")
    write(tmp_path, {"val/val_annotations.txt": "a.JPEG\tn2\t0\t2\t20\t30\nb.JPEG\tn1\t0\t2\t20\t30\n"})
    assert pf.open(tmp_path, split="train").labels().tolist() == [0, 1, 2]
    assert pf.open(tmp_path, split="validation").labels().tolist() == [2, 1]
    assert pf.open(tmp_path / "val").labels().tolist() == [2, 1]
    assert pf.open(tmp_path, split="test").labels() is None
    assert "2 samples, 3 classes, read as Tiny-ImageNet, split val, fields: image label" in repr(
        pf.open(tmp_path, split="val")
    )
    with pytest.raises(ValueError, match="holds the splits train, val, test"):
        pf.open(tmp_path)
    text = run("info", tmp_path).stdout
    assert "val: 2 samples\n  format   Tiny-ImageNet\n  fields   image, label\n  classes  3: 0 n0, 1 n1, 2 n2" in text


def test_kaggles_imagenet(tmp_path):
    folders = tmp_path / "ILSVRC/Data/CLS-LOC"
    images(folders, "train/n1/1.JPEG", "train/n2/2.JPEG", "val/v1.JPEG", "val/v2.JPEG")
    write(tmp_path, {"LOC_val_solution.csv": "ImageId,PredictionString\nv2,n1 1 2 3 4 n1 5 6 7 8\nv1,n2 1 2 3 4 \n"})
    assert labelled(pf.open(tmp_path, split="val")) == [("v1.JPEG", "n2"), ("v2.JPEG", "n1")]


def test_cub_food_and_dogs(tmp_path):
    paths = ["auk/1.jpg", "auk/2.jpg", "wren/3.jpg"]
    for folder in ("cub/images", "food/images", "dogs/Images"):
        images(tmp_path / folder, *paths)
    cub = {"images.txt": "1 auk/1.jpg\n2 auk/2.jpg\n3 wren/3.jpg\n", "train_test_split.txt": "1 1\n2 1\n3 0\n"}
    write(tmp_path / "cub", cub | {"image_class_labels.txt": "1 1\n2 1\n3 2\n"})
    write(tmp_path / "food/meta", {"train.txt": "auk/1\nauk/2\n", "test.txt": "wren/3\n", "classes.txt": "auk\nwren\n"})
    for name, listed in {"train": paths[:2], "test": paths[2:], "file": paths}.items():
        cells = np.array(listed, object)[:, None]
        pytest.importorskip("scipy.io").savemat(tmp_path / f"dogs/{name}_list.mat", {"file_list": cells})
    for name in ("cub", "food", "dogs"):
        assert labelled(pf.open(tmp_path / name, split="train")) == [("1.jpg", "auk"), ("2.jpg", "auk")]
        assert pf.open(tmp_path / name, split="test").labels().tolist() == [1]
        assert len(pf.open(tmp_path / name, split="all")) == 3


@pytest.mark.parametrize(
    "files",
    [
        {
            "list_eval_partition.txt": "1.jpg 0\n2.jpg 1\n",
            "list_attr_celeba.txt": "2\nBald Young \n1.jpg -1  1\n2.jpg  1 -1\n",
            "img_align_celeba/2.jpg": JPEG,
        },
        {
            "list_eval_partition.csv": "image_id,partition\n1.jpg,0\n2.jpg,1\n",
            "list_attr_celeba.csv": "image_id,Bald,Young\n1.jpg,-1,1\n2.jpg,1,-1\n",
            "img_align_celeba/img_align_celeba/2.jpg": JPEG,
        },
        {
            "list_eval_partition.csv": '"image_id";"partition"\n"1.jpg";"0"\n"2.jpg";"1"\n',
            "list_attr_celeba.csv": "Faces,2015,\nimage_id,Bald,Young,\n1.jpg,-1.0,1.0,\n2.jpg,1.0,-1.0,\n",
            "img_align_celeba/2.jpg": JPEG,
        },
        {
            "list_eval_partition.csv": "image_id,partition\n1.jpg,0\n2.jpg,1\n",
            "list_attr_celeba.csv": "image_id,Bald,Young\nname,flag,flag\n1.jpg,-1,1\n2.jpg,1,-1\n",
            "img_align_celeba/2.jpg": JPEG,
        },
    ],
)
def test_celeba(files, tmp_path):
    source = pf.open(write(tmp_path, files), split="valid")
    assert source.classes == ["Bald", "Young"]
    assert pf.Loader(source).peek()["label"].tolist() == [[1, 0]]


def test_an_image_that_a_downloads_list_puts_in_no_split_is_an_error(tmp_path):
    files = {
        "list_eval_partition.csv": "image_id,partition\n1.jpg,\n2.jpg,1\n",
        "list_attr_celeba.csv": "image_id,Bald,Young\n1.jpg,-1,1\n2.jpg,1,-1\n",
        "img_align_celeba/2.jpg": JPEG,
    }
    with pytest.raises(ValueError, match=r"list_eval_partition\.csv has nothing beside 1\.jpg"):
        pf.open(write(tmp_path, files), split="valid")


@pytest.mark.parametrize("steps", [[], [pf.Map(lambda sample, rng: sample), pf.CenterCrop(4)]])
def test_every_source_gives_its_files_names(steps, tmp_path):
    source = pf.open(images(tmp_path, "a.jpg", "b.jpg"))
    names, _ = pf.Loader(source, steps, batch_size=2, fields=("name", "image")).peek()
    assert names == [str(tmp_path / "a.jpg"), str(tmp_path / "b.jpg")]
    items = [source[0]["image"]]
    assert pf.Loader(items, steps, fields=("name", "image")).peek()[0] == ["list[0]"]


def test_check_finds_what_is_wrong_with_the_whole(tmp_path):
    write(tmp_path, {"a/cat/1.jpg": JPEG, "a/dog/2.jpg": JPEG + b"2", "b/dog/3.jpg": JPEG, "b/dog/4.jpg": JPEG + b"4"})
    result = run("check", tmp_path / "a", tmp_path / "b", "--json")
    problems = [problem.replace(f"{tmp_path}/", "") for problem in json.loads(result.stdout)["problems"]]
    assert result.exit_code == 1
    assert problems == [
        "every sample of b has the one class dog",
        "the class dog is 1 in a, and 0 in b",
        "a and b share 1 of their images",
    ]


@pytest.mark.parametrize("line", ["{}.jpg", "{}", "Images/{}.jpg 7", "/data/Images/{}.jpg\r"])
def test_lists_divide_a_folder_of_classes_into_splits(line, tmp_path):
    images(tmp_path, "Images/bar/a b.jpg", "Images/gym/2.jpg", "Images/gym/3.jpg")
    lists = {"TrainImages.txt": ["gym/2", "bar/a b"], "TestImages.txt": ["gym/3"]}
    write(tmp_path, {name: "\n".join(map(line.format, paths)) + "\n\n" for name, paths in lists.items()})
    assert labelled(pf.open(tmp_path, split="train")) == [("2.jpg", "gym"), ("a b.jpg", "bar")]
    assert pf.open(tmp_path, split="test").labels().tolist() == [1]
    with pytest.raises(ValueError, match="holds the splits test, train"):
        pf.open(tmp_path)


@pytest.mark.parametrize(("kind", "cause"), [("captions", "seems to describe"), ("panoptic", "panoptic segments")])
def test_coco_files_without_objects_are_refused(kind, cause, tmp_path):
    texts = {}
    for split in ("train", "val"):
        images(tmp_path, f"images/{split}/{split}.jpg")
        annotation = {"image_id": 1, "segments_info": []} if kind == "panoptic" else {"image_id": 1, "caption": "A cat"}
        content = {"images": [{"id": 1, "file_name": f"{split}.jpg"}], "annotations": [annotation], "categories": []}
        texts[f"annotations/{kind}_{split}.json"] = json.dumps(content)
    with pytest.raises(ValueError, match=cause):
        pf.open(write(tmp_path, texts), split="val")


def test_a_sum_refuses_vectors_of_other_classes():
    first = pf.Files(["a.jpg"], [[1, 0]], ["cat", "dog"])
    assert (first + first).labels().tolist() == [[1, 0], [1, 0]]
    with pytest.raises(ValueError, match="same classes="):
        first + pf.Files(["b.jpg"], [[1, 0]], ["dog", "cat"])


@pytest.mark.parametrize("classes", [["with_mask", "without_mask"], ["mask", "no_mask"], ["blur", "not_blur"]])
def test_classes_that_share_a_word_for_pairs_are_classes(classes, tmp_path):
    images(tmp_path, *(f"{name}/{number}.jpg" for name in classes for number in range(3)))
    assert pf.open(tmp_path).classes == classes
