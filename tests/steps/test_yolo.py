"""The YOLO recipes, and their steps."""

import cv2
import numpy as np
import pytest
from helpers import assert_same, assert_same_distribution, encode, write

import pixfeed as pf

SIZES = [(90, 120), (120, 80), (60, 120), (100, 100), (75, 110), (120, 96)]
DIAMOND = np.array([[0.5, 0.2], [0.8, 0.5], [0.5, 0.8], [0.2, 0.5]])  # in shares of the image's sides
LABELS = {
    "detect": "0.5 0.5 0.6 0.6",
    "segment": " ".join(map(str, [*DIAMOND.ravel(), 0.35, 0.35])),
    "oriented": " ".join(map(str, DIAMOND.ravel())),
    "pose": "0.5 0.5 0.6 0.6 0.4 0.5 2 0.6 0.5 2",
}


def yolo_set(root, task):
    """Black images that each have a white diamond, which is their one object."""
    files = {"data.yaml": b"train: images\nnames: [a, b, c, d, e, f]\n"}
    if task == "pose":
        files["data.yaml"] += b"kpt_shape: [2, 3]\nflip_idx: [1, 0]\n"
    for number, (height, width) in enumerate(SIZES):
        y, x = np.mgrid[:height, :width] + 0.5
        is_inside = abs(x / width - 0.5) + abs(y / height - 0.5) < 0.3
        files[f"images/{number}.jpg"] = encode(np.uint8(np.dstack([255 * is_inside] * 3)), "JPEG", quality=95)
        files[f"labels/{number}.txt"] = f"{number} {LABELS[task]}\n".encode()
    write(root, files)
    return pf.Yolo(root)


def samples_of(source, steps, passes=3, **options):
    loader = pf.Loader(source, steps, batch_size=6, seed=4, layout="NHWC", **options)
    for batch in (batch for _ in range(passes) for batch in loader):
        yield from ({name: values[row] for name, values in batch.items()} for row in range(len(batch["image"])))


def without_colour(steps):
    return [step for step in steps if not isinstance(step, pf.YoloHsv)]


@pytest.mark.parametrize(
    "options",
    [{}, {"mosaic": False}, {"mosaic": 0.5, "degrees": 45, "shear": 10, "perspective": 0.002}, {"copy_paste": 1}],
)
def test_masks_and_boxes_lie_on_their_objects(tmp_path, options):
    steps = without_colour(pf.recipes.yolo(96, mask_stride=2, **options))
    counts = []
    for sample in samples_of(yolo_set(tmp_path, "segment"), steps):
        masks = sample["instance_masks"]
        assert (sample["image"].shape, sample["image"].dtype) == ((96, 96, 3), np.uint8)
        assert masks.shape == (len(sample["boxes"]), 48, 48)
        is_white = sample["image"][..., 0].reshape(48, 2, 48, 2).mean(axis=(1, 3)) > 135
        assert (is_white != masks.any(axis=0)).mean() < 0.025
        for outline, box in zip(sample["polygons"], sample["boxes"], strict=True):
            np.testing.assert_allclose([*outline.min(axis=0), *outline.max(axis=0)], box, atol=0.01)
        counts.append(len(masks))
    assert max(counts) == 1 if options.get("mosaic") is False else max(counts) > 2


def test_with_nothing_else_left_to_chance_the_recipe_only_flips(rng):
    image = rng.integers(0, 256, (32, 32, 3), np.uint8)
    steps = pf.recipes.yolo(32, False, translate=0, scale=0, flip=0, vertical_flip=1, hsv=(0, 0, 0))
    result = pf.Pipeline(steps)({"image": image, "boxes": [[2, 4, 10, 12]]})
    assert_same(result["image"], image[::-1])
    assert result["boxes"].tolist() == [[2, 20, 10, 28]]


def test_keypoints_stay_in_their_objects_and_change_sides(tmp_path):
    seen = 0
    for sample in samples_of(yolo_set(tmp_path, "pose"), without_colour(pf.recipes.yolo(96, degrees=20))):
        assert len(sample["keypoints"]) == len(sample["boxes"])
        for left, right in sample["keypoints"]:
            for x, y, _ in filter(lambda point: point[2] and 1 < min(point[:2]) <= max(point[:2]) < 95, (left, right)):
                assert sample["image"][int(y), int(x), 0] > 150
                seen += 1
            assert left[0] < right[0]
    assert seen > 20


def test_oriented_boxes_turn_with_the_picture(tmp_path):
    names = ("image", "oriented_boxes", "polygons")
    steps = pf.recipes.yolo(96, degrees=45, mixup=0.5)
    samples = list(samples_of(yolo_set(tmp_path, "oriented"), steps, fields={name: name for name in names}))
    for sample in samples:
        for outline, box in zip(sample["polygons"], sample["oriented_boxes"], strict=True):
            _, sides, _ = cv2.minAreaRect(outline.astype(np.float32))
            assert box[2] * box[3] == pytest.approx(np.prod(sides), rel=0.01, abs=0.1)
    assert sum(len(sample["polygons"]) for sample in samples) > 30


def test_closing_the_mosaic_keeps_the_pass(tmp_path):
    source = yolo_set(tmp_path, "detect")
    loader = pf.Loader(source, pf.recipes.yolo(64), batch_size=6, shuffle=True, seed=0)
    assert max(map(len, next(iter(loader))["boxes"])) > 1
    loader.steps = pf.recipes.yolo(64, mosaic=False)
    closed = pf.Loader(source, pf.recipes.yolo(64, mosaic=False), batch_size=6, shuffle=True, seed=0)
    closed.set_epoch(1)
    [batch] = loader
    assert_same(batch["image"], closed.peek()["image"])
    assert [labels.tolist() for labels in batch["box_labels"]] == batch["index"][:, None].tolist()


@pytest.mark.parametrize("stride", [None, 16])
def test_evaluation_shows_the_whole_image_and_leads_back(tmp_path, stride):
    names = ("image", "boxes", "transform", "index")
    steps = pf.recipes.yolo_eval(64, stride)
    samples = list(samples_of(yolo_set(tmp_path, "detect"), steps, passes=1, fields={name: name for name in names}))
    assert sorted(sample["index"] for sample in samples) == [*range(6)]
    for sample in samples:
        height, width = SIZES[sample["index"]]
        sides = [round(64 * side / max(height, width)) for side in (height, width)]
        assert sample["image"].shape[:2] == tuple(side + -side % (stride or 64) for side in sides)
        assert (sample["image"] == 114).all(axis=2).sum() >= sample["image"][..., 0].size - np.prod(sides)
        corners = np.c_[sample["boxes"].reshape(2, 2), [1, 1]] @ np.linalg.inv(sample["transform"]).T
        np.testing.assert_allclose(corners[:, :2], np.outer([0.2, 0.8], [width, height]), atol=1e-3)


def test_the_warp_draws_its_scale_turn_and_shift_evenly():
    source = pf.Arrays(np.zeros((500, 20, 30, 3), np.uint8))
    step = pf.YoloWarp((40, 50), degrees=(10, 30), translate=0.2, scale=0.3)
    [matrices] = pf.Loader(source, step, batch_size=500, seed=0, fields=("transform",)).peek()
    rng = np.random.default_rng(0)
    middles = matrices @ [15, 10, 1]
    assert_same_distribution(middles[:, 0], rng.uniform(15, 35, 500))
    assert_same_distribution(middles[:, 1], rng.uniform(12, 28, 500))
    assert_same_distribution(np.linalg.det(matrices) ** 0.5, rng.uniform(0.7, 1.3, 500))
    assert_same_distribution(np.degrees(np.arctan2(matrices[:, 0, 1], matrices[:, 0, 0])), rng.uniform(10, 30, 500))


def test_colour_changes_as_in_opencvs_hsv():
    source = pf.Arrays(np.tile(np.uint8([60, 140, 100]), (600, 1, 1, 1)))
    pixels = pf.Loader(source, pf.YoloHsv(0.1, 0.5, 0.4), batch_size=600, seed=0, layout="NHWC").peek()["image"][:, 0]
    hue, saturation, value = cv2.cvtColor(pixels / np.float32(255), cv2.COLOR_RGB2HSV)[:, 0].T
    rng = np.random.default_rng(0)
    assert_same_distribution(hue, rng.uniform(150 - 36, 150 + 36, 600))
    assert_same_distribution(saturation, rng.uniform(0.5, 1.5, 600) * 80 / 140)
    assert_same_distribution(value, rng.uniform(0.6, 1.4, 600) * 140 / 255)


def test_slivers_are_dropped():
    boxes = np.float32([[5, 5, 6, 50], [0, 0, 290, 2.5], [285, 20, 385, 80], [295, 20, 395, 80], [9, 9, 12, 12]])
    sample = {"image": np.zeros((100, 400, 3), np.uint8), "boxes": boxes, "labels": np.arange(5)}
    pipeline = pf.Pipeline([pf.Pad((0, 0, -100, 0)), pf.DropSlivers()])
    assert pipeline(sample)["labels"].tolist() == [2, 4]
    outlines = [box[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2) for box in boxes]
    assert pipeline(sample | {"polygons": outlines})["labels"].tolist() == [2, 3, 4]


def test_copy_paste_takes_the_pixels_of_objects_that_hide_none():
    corners = np.random.default_rng(0).integers(0, 30, (40, 3, 1, 2))
    outlines = corners + np.float32([[0, 0], [10, 0], [10, 10], [0, 10]])
    images = np.arange(40, dtype=np.uint8)[:, None, None, None] * np.ones((40, 40, 3), np.uint8)
    labels = list(np.arange(120).reshape(40, 3))
    boxes = list(outlines[:, :, ::2].reshape(40, 3, 4))
    source = pf.Arrays(images, boxes=boxes, polygons=[list(three) for three in outlines], box_labels=labels)

    pasted = []
    for share in (1, 0.4):
        batch = pf.Loader(source, pf.CopyPaste(share), batch_size=40, seed=0).peek()
        for number, (image, found) in enumerate(zip(batch["image"][:, 0], batch["box_labels"], strict=True)):
            expected = np.full((40, 40), number, np.uint8)
            for label in found[3:]:
                left, top = corners[label // 3, label % 3, 0]
                expected[top : top + 10, left : left + 10] = label // 3
                assert (10 - abs(corners[number, :, 0] - (left, top))).clip(0).prod(axis=1).max() < 30
            assert_same(image, expected)
            assert_same(found[:3], labels[number])
        pasted.append(sum(map(len, batch["boxes"])) - 120)
    assert pasted[0] > 60
    assert pasted[1] / pasted[0] == pytest.approx(0.4, abs=0.15)

    with pytest.raises(pf.SampleError, match=r"CopyPaste.*no 'polygons'"):
        pf.Loader(pf.Arrays(images, boxes=boxes), pf.CopyPaste()).peek()
