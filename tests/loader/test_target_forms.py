"""The field `target`, `box_format`, `area` and `mask_dtype`."""

import numpy as np
import pytest
import torch
from helpers import JPEG, assert_same, write
from made_coco import made_coco, write_coco
from torchvision.models import detection
from torchvision.ops import MultiScaleRoIAlign, box_area, box_convert

import pixfeed as pf

AS_TORCHVISION = {"fields": ("image", "target"), "to": "torch", "ragged": "list", "seed": 0}
STEPS = [pf.RandomCrop(50), pf.RandomShortestSize([40, 64]), pf.Pad((3, 0)), pf.RandomHorizontalFlip()]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    content = made_coco()
    for number, annotation in enumerate(content["annotations"]):
        annotation |= {"area": 100 + number, "category_id": 5 if number % 2 else 2}
    return write_coco(tmp_path_factory.mktemp("coco"), content)


def boxed(**fields):
    return [{"image": np.zeros((20, 30, 3), np.uint8), "boxes": [[1, 2, 11, 6], [0, 0, 3, 3]], **fields}] * 2


def test_target_has_torchvisions_keys_and_types(files):
    source = pf.Coco(*files)
    plain = pf.Loader(source, STEPS, batch_size=4, ragged="list", seed=0).peek()
    loader = pf.Loader(source, STEPS, batch_size=4, **AS_TORCHVISION)
    _, targets = loader.peek()
    assert loader.target_classes == ["background", "dog", "person"]
    assert [target["image_id"] for target in targets] == [70, 69, 68, 67]
    for row, target in enumerate(targets):
        assert type(target.pop("image_id")) is int
        assert target.pop("area").shape == target["labels"].shape
        expected = {
            "boxes": plain["boxes"][row],
            "labels": plain["box_labels"][row] + 1,
            "masks": plain["instance_masks"][row],
            "keypoints": plain["keypoints"][row],
            "iscrowd": plain["iscrowd"][row].astype(np.int64),
        }
        assert target.keys() == expected.keys()
        for key, values in expected.items():
            assert_same(target[key].numpy(), values)


def test_target_keys_spare_the_masks(files):
    loader = pf.Loader(pf.Coco(*files), target_keys=("boxes", "labels"), **AS_TORCHVISION)
    assert list(loader.peek()[1][0]) == ["boxes", "labels"]
    assert "instance_masks" not in loader._spec.program.wanted


@pytest.mark.parametrize(
    ("classes", "labels", "names"),
    [
        ("ids", [2, 5], ["background", "N/A", "dog", "N/A", "N/A", "person"]),
        (["__background__", "person", "dog"], [2, 1], ["__background__", "person", "dog"]),
    ],
)
def test_a_source_may_keep_class_0_itself(files, classes, labels, names):
    source = pf.Coco(*files, classes=classes)
    loader = pf.Loader(source, **AS_TORCHVISION)
    assert loader.peek()[1][0]["labels"][:2].tolist() == source[0]["box_labels"][:2].tolist() == labels
    assert loader.target_classes == source.classes == names
    assert [source.category_ids[label] for label in labels] == [2, 5]


@pytest.mark.parametrize(
    ("fields", "labels"), [({"box_labels": [0, 3]}, [1, 4]), ({"labels": [7, 3]}, [7, 3]), ({}, [1, 1])]
)
def test_target_is_whole_for_samples_with_only_boxes(fields, labels):
    _, [_, target] = pf.Loader(boxed(**fields), batch_size=2, **AS_TORCHVISION).peek()
    assert {key: np.asarray(value).tolist() for key, value in target.items()} == {
        "boxes": [[1, 2, 11, 6], [0, 0, 3, 3]],
        "labels": labels,
        "area": [40, 9],
        "iscrowd": [0, 0],
        "image_id": 1,
    }


def test_a_map_may_make_the_objects_or_a_target_of_its_own():
    source = pf.Arrays(np.zeros((2, 9, 9, 3), np.uint8))
    adding = pf.Map(lambda sample, rng: sample | {"boxes": np.array([[0, 0, 4, 5]]), "labels": np.array([6])})
    assert pf.Loader(source, adding, **AS_TORCHVISION).peek()[1][0]["labels"].tolist() == [6]
    own = pf.Map(lambda sample, rng: sample | {"target": 3})
    assert pf.Loader(source, own, batch_size=2, **AS_TORCHVISION).peek()[1].tolist() == [3, 3]


def test_an_object_is_never_given_as_the_background(tmp_path):
    write(tmp_path, {"images/a.jpg": JPEG, "labels/a.txt": "0 0.5 0.5 0.2 0.2\n"})
    assert pf.Loader(pf.Yolo(tmp_path), **AS_TORCHVISION).peek()[1][0]["labels"].tolist() == [1]
    with pytest.raises(ValueError, match="take for the background"):
        pf.Loader(pf.Yolo(tmp_path, classes=["background", "cat"]), **AS_TORCHVISION).peek()


def test_crops_and_views_have_targets_of_their_own():
    _, crops = pf.Loader(boxed(), pf.FiveCrop(10, flatten=False), batch_size=2, **AS_TORCHVISION).peek()
    assert [(len(crop["boxes"]), crop["image_id"]) for crop in crops[1]] == [(2, 1), (0, 1), (0, 1), (0, 1), (1, 1)]
    views = pf.Views([], pf.RandomHorizontalFlip(1), pf.Resize(40))
    _, targets = pf.Loader(boxed(), views, batch_size=2, box_format="cxcywhn", **AS_TORCHVISION).peek()
    np.testing.assert_allclose([view[1]["boxes"][0, 0] for view in targets], [0.2, 0.8, 0.2])
    assert [[target["image_id"] for target in view] for view in targets] == [[0, 1]] * 3


@pytest.mark.parametrize("box_format", ["xywh", "cxcywh", "cxcywhn"])
@pytest.mark.parametrize("last", [[], [pf.Map(lambda sample, rng: sample)]])
def test_box_formats_match_torchvision(files, box_format, last):
    options = {"batch_size": 4, "ragged": "pad", "pad_to": 32, "to": "torch", "seed": 0}
    plain = pf.Loader(pf.Coco(*files), [*STEPS, *last], **options).peek()
    batch = pf.Loader(pf.Coco(*files), [*STEPS, *last], box_format=box_format, **options).peek()
    assert batch.keys() == plain.keys()
    for boxes, corners, size in zip(batch["boxes"], plain["boxes"], plain["image_size"], strict=True):
        scale = size.flip(0).repeat(2) if box_format == "cxcywhn" else 1
        torch.testing.assert_close(boxes, box_convert(corners, "xyxy", box_format.removesuffix("n")) / scale)
    assert pf.show(batch).tobytes() == pf.show(plain).tobytes()


def test_area_is_the_annotations_or_else_the_boxs(files):
    source = pf.Coco(*files).subset([0, 1])
    steps = [pf.Resize(30), pf.Pad((0, 0, -20, 0))]
    areas, labels = pf.Loader(source + source, steps, fields=("area", "box_labels")).peek()
    assert 0 < len(areas[0]) < 5
    assert_same((areas[0].astype(np.int64) - 100) % 2, labels[0])
    assert "area" not in pf.Loader(source).peek()

    areas, boxes = pf.Loader(boxed(), pf.Resize(40), fields=("area", "boxes"), to="torch").peek()
    torch.testing.assert_close(areas[0], box_area(boxes[0]))


def test_masks_can_be_int64_and_lose_nothing():
    masks = np.arange(32, dtype=np.uint8).reshape(2, 4, 4) % 5
    images = np.zeros((2, 4, 4, 3), np.uint8)
    batch = pf.Loader(pf.Arrays(images, mask=masks), pf.Pad(1), batch_size=2, mask_dtype=torch.int64).peek()
    assert_same(batch["mask"], np.pad(masks, [(0, 0), (1, 1), (1, 1)], constant_values=255).astype(np.int64))
    with pytest.raises(ValueError, match=r"the value 0\.25"):
        pf.Loader(pf.Arrays(images, mask=masks / 4), mask_dtype="int64").peek()


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        (boxed(), {"box_format": "yolo"}, "box_format must be one of"),
        (boxed(), {"target_keys": ("boxes",)}, "so give fields="),
        (boxed(), {"target_keys": ("boxes", "mask"), "fields": ("target",)}, "each of target_keys"),
        (boxed(category=[1, 2]), {"fields": ("target",)}, "has only 'category'"),
        (pf.Arrays(np.zeros((1, 2, 2), np.uint8)), {"fields": ("target",)}, "is made from boxes"),
    ],
)
def test_options_that_cannot_work_are_refused(source, options, words):
    with pytest.raises(ValueError, match=words):
        pf.Loader(source, **options)


def test_mask_r_cnn_trains_with_no_glue(files):
    backbone = torch.nn.Conv2d(3, 8, 8, stride=8)
    backbone.out_channels = 8
    steps = [*STEPS, pf.ToDtype("float32", scale=True)]
    loader = pf.Loader(pf.Coco(*files), steps, batch_size=4, group_by="aspect", shuffle=True, **AS_TORCHVISION)
    model = detection.MaskRCNN(
        backbone,
        len(loader.target_classes),
        min_size=64,
        rpn_anchor_generator=detection.rpn.AnchorGenerator([(16, 32)], [(1.0,)]),
        box_roi_pool=MultiScaleRoIAlign(["0"], 2, 1),
        mask_roi_pool=MultiScaleRoIAlign(["0"], 2, 1),
        box_batch_size_per_image=8,
    )
    for images, targets in loader:
        losses = model(images, targets)
        sum(losses.values()).backward()
        assert "loss_mask" in losses
        assert all(map(torch.isfinite, losses.values()))
    assert backbone.weight.grad.abs().sum() > 0
