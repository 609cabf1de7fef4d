"""COCO's annotation files, against pycocotools."""

import pickle
import sys

import numpy as np
import pytest
from helpers import assert_same, photo_like, pillow_pixels, save_jpeg
from made_coco import made_coco, write_coco
from pycocotools.coco import COCO

import pixfeed as pf


def assert_reads_as_pycocotools(source):
    coco = COCO(source.annotations)
    assert len(source) == len(coco.imgs)
    for index, entry in enumerate(coco.dataset["images"]):
        sample = source[index]
        objects = coco.imgToAnns[entry["id"]]
        assert_same(sample["image"], pillow_pixels((source.images / entry["file_name"]).read_bytes()))
        assert sample["image_id"] == entry["id"]
        assert sample["source_size"].tolist() == [entry["height"], entry["width"]]
        boxes = np.reshape([one["bbox"] for one in objects], (-1, 4))
        np.testing.assert_allclose(sample["boxes"], np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]), atol=0.02)
        assert [source.classes[label] for label in sample["box_labels"]] == [
            coco.cats[o["category_id"]]["name"] for o in objects
        ]
        assert [source.category_ids[label] for label in sample["box_labels"]] == [one["category_id"] for one in objects]
        assert sample["iscrowd"].tolist() == [one["iscrowd"] for one in objects]
        assert sample["instance_masks"].shape == (len(objects), entry["height"], entry["width"])
        for number, one in enumerate(objects):
            assert_same(sample["instance_masks"][number], coco.annToMask(one))
            if "keypoints" in one:
                points = np.reshape(one["keypoints"], (-1, 3))
                np.testing.assert_array_equal(sample["keypoints"][number], points + (points[:, 2:] > 0) * [0.5, 0.5, 0])


def test_every_form_of_annotation(tmp_path):
    source = pickle.loads(pickle.dumps(pf.Coco(*write_coco(tmp_path))))
    assert_reads_as_pycocotools(source)
    assert source.skeleton.pairs == tuple((n, n + 1) for n in range(1, 17, 2))
    assert source[2]["keypoints"].shape == (0, 17, 3)
    assert len(pf.open(tmp_path, crowds=False)[0]["boxes"]) == 4


def test_real_files(real_data):
    root = real_data / "coco"
    assert_reads_as_pycocotools(pf.open(root))
    assert_reads_as_pycocotools(pf.open(root / "annotations/person_keypoints_val2017.json"))
    assert_reads_as_pycocotools(
        pf.Coco(root / "panopticapi/input_images", root / "panopticapi/panoptic_coco_detection_format.json")
    )
    for file, kind in (
        ("annotations/captions_val2017.json", "captions"),
        ("panoptic/annotations/panoptic_val2017.json", "panoptic"),
    ):
        with pytest.raises(ValueError, match=f"it holds {kind}"):
            pf.open(root / file)


def test_the_loader_gives_what_the_pipeline_makes_of_a_sample(tmp_path):
    source = pf.Coco(*write_coco(tmp_path))
    for seed in range(12):
        steps = [
            pf.RandomHorizontalFlip(),
            [pf.RandomRotation(40), pf.Pad(3), pf.Resize(70)][seed % 3],
            pf.RandomIoUCrop(),
        ]
        batch = pf.Loader(source, steps, seed=seed).peek()
        sample = pf.Pipeline(steps, skeleton="coco")(source[0], seed)
        for name in sample.keys() - {"image"}:
            np.testing.assert_equal(batch[name][0], sample[name], name)


def test_boxes_and_masks_need_no_pycocotools(tmp_path, monkeypatch):
    source = pf.Coco(*write_coco(tmp_path))
    monkeypatch.setitem(sys.modules, "pycocotools.mask", None)
    assert pf.Loader(source, fields=("image", "boxes")).peek()[1][0].shape == (5, 4)
    assert pf.Loader(source).peek()["instance_masks"][0].any()


def test_a_size_that_disagrees_is_reported(rng, tmp_path):
    images, file = write_coco(tmp_path)
    (images / "0.jpg").write_bytes(save_jpeg(photo_like(rng, 120, 160), orientation=6))
    with pytest.raises(pf.SampleError, match=r"0\.jpg.*is 160 x 120, but instances_val\.json says 120 x 160.*exif="):
        pf.Loader(pf.Coco(images, file), fields=("boxes",)).peek()
    assert pf.Loader(pf.Coco(images, file), exif=False).peek()["image"].shape == (1, 3, 120, 160)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_id": 1}, "image id 1, which the file does not list"),
        ({"category_id": 1}, "category id 1, which"),
        ({"bbox": [1, 2]}, "annotation 1 is malformed"),
        ({"bbox": ["n/a", 2, 3, 4]}, "annotation 1 is malformed"),
        ({"keypoints": [1, 2, 2]}, "3 keypoint values"),
        ({"segmentation": {"size": [3, 3], "counts": [9]}}, r"0\.jpg.*has the size \[3"),
        ({"segmentation": {"size": [120, 160], "counts": [5, 10**9]}}, r"0\.jpg.*do not add up"),
        ({"segmentation": {"size": [120, 160], "counts": "oooooooooo"}}, r"0\.jpg.*are damaged"),
        ({"segmentation": [[0, 0, 1e9, 0, 5, 5]]}, r"0\.jpg.*far outside"),
        ({"segmentation": [[0, 0, 9, 0, 5, 5, 1]]}, r"0\.jpg.*odd number"),
    ],
)
def test_a_bad_annotation_is_named(change, message, tmp_path):
    content = made_coco()
    content["annotations"][1] |= change
    with pytest.raises(ValueError, match=message):
        pf.Coco(*write_coco(tmp_path, content))[0]


@pytest.mark.parametrize("content", [[], {"images": [{"id": 1}]}, {"images": made_coco()["images"] * 2}])
def test_a_bad_file_is_named(content, tmp_path):
    with pytest.raises(ValueError, match=r"instances_val\.json cannot be read as COCO"):
        pf.Coco(*write_coco(tmp_path, content))


def test_instance_masks_are_made_for_a_map_only_if_it_asks(tmp_path):
    source = pf.Coco(*write_coco(tmp_path))
    seen = set()

    def look(sample, rng):
        seen.update(sample)
        return sample

    def count(sample, rng):
        return sample | {"pixels": int(sample["instance_masks"].sum())}

    list(pf.Loader(source, pf.Map(look), fields=("image", "boxes")))
    assert "boxes" in seen
    assert "instance_masks" not in seen
    counts = [int(pixels[0]) for (pixels,) in pf.Loader(source, pf.Map(count), fields=("pixels",))]
    assert counts == [source[index]["instance_masks"].sum() for index in range(len(source))]
