"""Other libraries' targets follow their pixels, or are refused until they are declared."""

import numpy as np
import pytest
import torch
from helpers import assert_same, photo_like
from PIL import Image
from torchvision import datasets, tv_tensors
from torchvision.transforms import v2

import pixfeed as pf

PIXELS = photo_like(np.random.default_rng(0), 40, 60)
TENSOR = torch.from_numpy(PIXELS).permute(2, 0, 1).contiguous()
MASK = np.random.default_rng(1).integers(0, 5, (40, 60), np.uint8)
CORNERS = [[1.0, 1, 8, 8], [20, 10, 50, 30], [28, 18, 31, 21]]
CROP = v2.Compose([v2.RandomHorizontalFlip(1), v2.CenterCrop((20, 30)), v2.SanitizeBoundingBoxes()])
FLIP = pf.RandomHorizontalFlip(1)


def detection_target(box_format="XYXY", corners=CORNERS):
    boxes = tv_tensors.BoundingBoxes(
        torch.tensor(corners, dtype=torch.float32).reshape(-1, 4), format="XYXY", canvas_size=(40, 60)
    )
    masks = torch.zeros(len(corners), 40, 60, dtype=torch.uint8)
    for mask, (left, top, right, bottom) in zip(masks, boxes.int().tolist(), strict=True):
        mask[top:bottom, left:right] = 1
    return {
        "boxes": v2.ConvertBoundingBoxFormat(box_format)(boxes),
        "masks": tv_tensors.Mask(masks),
        "labels": torch.arange(len(corners)) + 7,
    }


def first_row(batch):
    return {name: np.asarray(values[0]) for name, values in batch.items()}


def through_both(sample, steps, **options):
    """What a Pipeline makes of a sample, and then what a Loader does."""
    yield pf.Pipeline(steps, **options)(sample)
    yield first_row(pf.Loader([sample] * 2, steps, batch_size=2, layout="NHWC", **options).peek())


@pytest.mark.parametrize("box_format", ["XYXY", "XYWH", "CXCYWH"])
@pytest.mark.parametrize("corners", [CORNERS, CORNERS[:1], CORNERS[1:2], []])
def test_labels_and_masks_go_with_their_boxes(box_format, corners):
    sample = {"image": tv_tensors.Image(TENSOR), **detection_target(box_format, corners)}
    expected = CROP(sample)
    for out in through_both(sample, CROP):
        assert_same(out["boxes"], v2.ConvertBoundingBoxFormat("XYXY")(expected["boxes"]).numpy())
        assert_same(out["labels"], expected["labels"].numpy())
        assert_same(out["masks"], expected["masks"].numpy())


def test_a_pair_comes_back_as_a_pair():
    target = detection_target() | {"area": torch.tensor([49.0, 600, 9]), "image_id": 12}
    image, out = pf.Pipeline(CROP)((TENSOR, target))
    assert image.shape == (20, 30, 3)
    assert (out["labels"].tolist(), out["area"].tolist(), out["image_id"]) == ([8, 9], [600, 9], 12)


@pytest.mark.parametrize(
    "geometry", [v2.CenterCrop(200), v2.Resize((150, 170)), v2.RandomAffine((30, 30), scale=(2, 2))], ids=str
)
def test_real_coco_as_torchvision_wraps_it(real_data, geometry):
    coco = datasets.CocoDetection(real_data / "coco/val2017", real_data / "coco/annotations/instances_val2017.json")
    dataset = datasets.wrap_dataset_for_transforms_v2(coco, target_keys=("boxes", "labels", "masks"))
    transform = v2.Compose([v2.ToImage(), geometry, v2.CenterCrop(150), v2.SanitizeBoundingBoxes(min_size=4)])
    batch = pf.Loader(dataset, transform, batch_size=len(dataset)).peek()
    for row, (image, target) in enumerate(dataset):
        if "boxes" not in target:  # torchvision leaves the keys out for an image with no objects
            assert len(batch["boxes"][row]) == len(batch["labels"][row]) == len(batch["masks"][row]) == 0
            assert (batch["boxes"][row].shape, batch["masks"][row].shape) == ((0, 4), (0, 150, 150))
            assert [batch[name][row].dtype for name in ("boxes", "labels", "masks")] == ["float32", "int64", "uint8"]
            continue
        _, expected = transform(image, target)
        assert_same(batch["labels"][row], expected["labels"].numpy())
        np.testing.assert_allclose(batch["boxes"][row], expected["boxes"], atol=0.01)
        assert (batch["masks"][row] != expected["masks"].numpy()).sum() <= 5


@pytest.mark.parametrize("step", [v2.RandomHorizontalFlip(1), v2.RandomVerticalFlip(1), v2.Resize(20), v2.Pad(3)])
def test_typed_keypoints_and_second_images_follow(step):
    points = tv_tensors.KeyPoints([[[5.0, 6], [30, 20]]], canvas_size=(40, 60))
    sample = {"image": tv_tensors.Image(TENSOR), "right": tv_tensors.Image(TENSOR.flip(0)), "joints": points}
    transform = v2.Compose([step, v2.RandomInvert(1)])
    expected = transform(sample)
    for out in through_both(sample, transform):
        np.testing.assert_allclose(out["joints"], expected["joints"], atol=1e-4)
        assert abs(out["right"].astype(int) - expected["right"].permute(1, 2, 0).numpy()).max() <= 1


def test_a_photo_takes_the_images_draws():
    steps = [pf.RandomResizedCrop(16), pf.ColorJitter(0.5, hue=0.3), pf.Normalize(0.5, 0.2)]
    for out in through_both({"image": PIXELS, "after": PIXELS}, steps, field_kinds={"after": "photo"}):
        assert_same(out["after"], out["image"])


@pytest.mark.parametrize(
    "mask", [MASK, Image.fromarray(MASK), torch.from_numpy(MASK)[None], tv_tensors.Mask(MASK), MASK > 2], ids=type
)
def test_the_mask_of_an_image_and_mask_pair_follows(mask):
    expected = np.asarray(mask)[..., ::-1]
    assert_same(pf.Pipeline(FLIP)((PIXELS, mask))[1], expected)
    assert_same(pf.Loader([(PIXELS, mask)], FLIP).peek()["label"][0].astype(expected.dtype), expected)


UNDECLARED = {
    "bboxes": CORNERS,
    "gt_boxes": np.array(CORNERS),
    "objects": {"bbox": CORNERS, "category": [1, 2, 3]},
    "annotations": [{"bbox": box, "category_id": 1} for box in CORNERS],
    "landmarks": np.arange(10.0),
    "xy": np.ones((5, 2)),
    "xmin": 3,
    "depth": np.ones((40, 60)),
    "half": np.ones((20, 30, 3), np.uint8),
    "second": TENSOR,
    "scribble": Image.new("L", (60, 40)),
}


@pytest.mark.parametrize("name", UNDECLARED)
def test_what_looks_like_geometry_is_refused_only_if_the_pixels_move(name):
    sample = {"image": PIXELS, name: UNDECLARED[name]}
    with pytest.raises(pf.SampleError, match=f"'{name}' would not follow.*field_kinds"):
        pf.Pipeline(FLIP)(sample)
    with pytest.raises(pf.SampleError, match=f"'{name}' would not follow.*field_kinds"):
        pf.Loader([sample], FLIP).peek()
    assert pf.Pipeline(pf.RandomInvert(1))(sample)[name] is sample[name]
    assert pf.Pipeline(FLIP, field_kinds={name: "plain"})(sample)[name] is sample[name]
    assert pf.Loader([sample], FLIP, fields=("image",)).peek()[0].shape == (1, 3, 40, 60)


def test_ordinary_fields_are_not_refused():
    fields = {"embedding": np.ones(512), "tokens": [1, 2, 3], "camera": np.eye(3), "caption": "a box", "inbox": [4]}
    for out in through_both({"image": PIXELS, **fields}, FLIP):
        assert all(np.array_equal(out[name], value) for name, value in fields.items())


def test_declared_boxes_and_points_follow():
    sample = {"image": PIXELS, "bboxes": CORNERS, "scores": [0.1, 0.2, 0.3], "nose": [[20.0, 15]]}
    kinds = {"bboxes": "boxes", "scores": "object", "nose": "points"}
    for out in through_both(sample, pf.CenterCrop((20, 30)), field_kinds=kinds):
        assert out["bboxes"].tolist() == [[5, 0, 30, 20], [13, 8, 16, 11]]
        assert (out["scores"].tolist(), out["nose"].tolist()) == ([0.2, 0.3], [[5, 5]])


def test_a_value_for_each_object_is_refused_when_objects_are_dropped():
    sample = {"image": PIXELS, "boxes": CORNERS, "track_ids": [4, 5, 6]}
    assert pf.Pipeline(FLIP)(sample)["track_ids"] == [4, 5, 6]
    with pytest.raises(pf.SampleError, match="'track_ids' has a value for each object"):
        pf.Pipeline(pf.CenterCrop(20))(sample)


def test_rotated_boxes_are_refused():
    boxes = tv_tensors.BoundingBoxes([[20.0, 20, 8, 4, 30]], format="CXCYWHR", canvas_size=(40, 60))
    with pytest.raises(pf.SampleError, match="rotated"):
        pf.Pipeline(FLIP)({"image": PIXELS, "boxes": boxes})


@pytest.mark.parametrize(
    ("limits", "labels"),
    [
        ({}, [0, 1, 2]),
        ({"min_size": 7}, [1]),
        ({"min_size": 6}, [1, 2]),
        ({"min_area": 17}, [1, 2]),
        ({"min_visibility": 0.5}, [1, 2]),
        ({"min_visibility": 0.9}, [2]),
    ],
)
def test_filter_objects_judges_boxes_as_they_are_at_its_place(limits, labels):
    sample = {"image": PIXELS, "boxes": [[9.0, 4, 17, 12], *CORNERS[1:]], "labels": [0, 1, 2]}
    pipeline = pf.Pipeline([pf.CenterCrop((20, 30)), pf.Resize(40), pf.FilterObjects(**limits), pf.Resize(10)])
    assert pipeline(sample)["labels"].tolist() == labels
    assert pipeline.dropped["filtered"] == 3 - len(labels)


def changed(change):
    return pf.Map(lambda sample, rng: sample | {"image": change(sample["image"])})


@pytest.mark.parametrize("change", [lambda image: image[::2, ::2], lambda image: image[:, ::-1], np.flipud])
@pytest.mark.parametrize(("name", "value"), [("boxes", CORNERS), ("mask", MASK)])
def test_a_map_that_leaves_targets_behind_is_an_error(change, name, value):
    with pytest.raises(pf.SampleError, match=name):
        pf.Loader([{"image": PIXELS, name: value}], changed(change)).peek()


def test_a_map_may_recolour_pad_or_move_everything():
    def halve(sample, rng):
        return sample | {"image": sample["image"][::2, ::2], "boxes": sample["boxes"] / 2}

    sample = {"image": PIXELS, "boxes": CORNERS}
    steps = [changed(lambda image: 255 - image), changed(lambda image: np.pad(image, [(0, 8), (0, 4), (0, 0)]))]
    for out in through_both(sample, [*steps, pf.Map(halve)]):
        assert_same(out["boxes"], np.float32(CORNERS) / 2)


@pytest.mark.parametrize(
    "image", [np.zeros((13, 64, 64), np.uint8), np.zeros((3, 40, 60), np.float32), torch.zeros(64, 64, 3)]
)
def test_axes_in_the_wrong_order_are_refused(image):
    with pytest.raises((ValueError, pf.SampleError), match=r"moveaxis|permute"):
        pf.Pipeline(FLIP)(image)
    with pytest.raises((ValueError, pf.SampleError), match=r"moveaxis|permute"):
        pf.Loader([image] * 2, FLIP).peek()


@pytest.mark.parametrize(
    "step", [pf.ColorJitter(0.3), pf.RandomInvert(1), pf.GaussianNoise(), pf.ToDtype("uint8", True)]
)
def test_floats_past_white_are_refused_where_they_would_be_clipped(step):
    with pytest.raises(pf.SampleError, match="0 to 1"):
        pf.Pipeline(step)(np.float32(PIXELS))
    with pytest.raises(pf.SampleError, match="0 to 1"):
        pf.Loader(pf.Arrays(np.float32([PIXELS])), step).peek()
    assert_same(pf.Pipeline(FLIP)(np.float32(PIXELS)), np.float32(PIXELS[:, ::-1]))
