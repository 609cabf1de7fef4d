"""Masks, boxes and keypoints follow the pixels."""

import pickle

import numpy as np
import pytest
import torch
from backends.test_warps import source_places, well_inside
from helpers import assert_same, photo_like
from PIL import Image

import pixfeed as pf


def random_chain(rng):
    size = rng.integers(70, 130, 2).tolist()
    steps = [
        pf.Resize(size),
        pf.RandomResizedCrop(size, (0.5, 1)),
        pf.CenterCrop(size),
        pf.RandomCrop(size, 6, True),
        pf.Pad(rng.integers(0, 12, 4).tolist()),
        pf.RandomHorizontalFlip(0.8),
        pf.RandomVerticalFlip(0.8),
        pf.RandomRotation(180, "bilinear", bool(rng.integers(2))),
        pf.RandomAffine(40, (0.1, 0.1), (0.7, 1.3), 10, "bilinear"),
        pf.RandomPerspective(0.2, 1),
        pf.RandomZoomOut(0, (1, 1.4), 1),
        pf.ScaleJitter(size, (0.8, 1.3)),
        pf.Letterbox(size, 0),
    ]
    return [steps[number] for number in rng.integers(len(steps), size=rng.integers(1, 5))]


def sample_with_objects(rng, height=90, width=110):
    corners = rng.integers(0, (width - 30, height - 30), (4, 2))
    boxes = np.hstack([corners, corners + rng.integers(8, 30, (4, 2))])
    masks = np.zeros((4, height, width), np.uint8)
    for mask, (left, top, right, bottom) in zip(masks, boxes, strict=True):
        mask[top:bottom, left:right] = 1
    return {
        "image": photo_like(rng, height, width),
        "mask": (masks * np.array([3, 20, 77, 140], np.uint8)[:, None, None]).max(axis=0),
        "boxes": boxes.astype(np.float32),
        "box_labels": np.arange(4),
        "instance_masks": masks,
        "keypoints": np.dstack([(boxes[:, None, :2] + boxes[:, None, 2:]) / 2, np.full((4, 1), 2)]).astype(np.float32),
    }


def test_a_blob_stays_on_its_keypoint(rng):
    y, x = np.mgrid[:90, :110] + 0.5
    checked = 0
    for seed in range(400):
        point = rng.uniform(35, 60, 2)
        blob = np.exp(-((x - point[0]) ** 2 + (y - point[1]) ** 2) / 10).astype(np.float32)
        out = pf.Pipeline(random_chain(rng))(
            {"image": blob, "keypoints": [[[*point, 2]]], "transform": np.eye(3)}, seed
        )
        weights, depth = out["image"][..., 0], out["transform"][2] @ [*point, 1]
        if (
            abs(weights.sum() / (blob.sum() * abs(np.linalg.det(out["transform"])) / depth**3) - 1) < 0.005
        ):  # it is whole
            centre = [(weights * (axis + 0.5)).sum() / weights.sum() for axis in np.indices(weights.shape)[::-1]]
            np.testing.assert_allclose(out["keypoints"][0, 0], [*centre, 2], atol=0.1)
            checked += 1
    assert checked > 300


def test_boxes_enclose_their_masks_and_no_value_appears(rng):
    for seed in range(300):
        sample, steps = sample_with_objects(rng), random_chain(rng) + [pf.RandomIoUCrop()] * (seed % 3 == 0)
        before = pickle.loads(pickle.dumps(sample))
        out = pf.Pipeline(steps)(sample, seed)
        size, slack = out["image"].shape[:2], 0.6 * len(steps)  # each nearest sampling may move an edge half a pixel
        assert set(np.unique(out["mask"])) <= {0, 3, 20, 77, 140, 255}
        assert out["mask"].shape == out["instance_masks"].shape[1:] == size
        assert (out["boxes"] >= 0).all()
        assert (out["boxes"][:, 2:] <= size[::-1]).all()
        for box, label, mask, _ in zip(
            out["boxes"], out["box_labels"], out["instance_masks"], out["keypoints"], strict=True
        ):
            centres = np.argwhere(mask)[:, ::-1] + 0.5
            assert ((centres >= box[:2] - slack) & (centres <= box[2:] + slack)).all()
            assert (out["mask"][mask == 1] >= [3, 20, 77, 140][label]).all()
            assert mask.max() <= 1
        for name, values in before.items():
            assert_same(sample[name], values)


def test_a_mask_is_sampled_where_its_image_is(rng):
    numbers = np.arange(90 * 110, dtype=np.int32).reshape(90, 110)
    for seed in range(50):
        steps = [
            pf.Resize(rng.integers(30, 200, 2).tolist()),
            pf.RandomAffine(90, None, (0.2, 2), 9, "bicubic"),
            pf.RandomCrop(30),
        ]
        out = pf.Pipeline(steps, mask_fill=-1)(
            {"image": numbers.astype(np.float32), "mask": numbers, "transform": np.eye(3)}, seed
        )
        x, y = source_places(out["transform"], 30, 30)
        assert_same(
            out["mask"], np.where(well_inside(x, y, numbers, 0), np.floor(y) * 110 + np.floor(x), -1).astype(np.int32)
        )


@pytest.mark.parametrize("dtype", ["u1", "i2", ">u2", "i4", "i8", "f4", "f8"])
def test_masks_keep_their_type_and_values(dtype, rng):
    values = rng.integers(0, 200, (23, 31)).astype(np.uint8)
    out = pf.Pipeline([pf.Resize((40, 17)), pf.Pad(2), pf.RandomRotation((90, 90), expand=True)])(
        {"image": values, "mask": values.astype(dtype)}
    )
    resized = np.asarray(Image.fromarray(values).resize((17, 40), Image.NEAREST))
    expected = np.pad(resized, 2, constant_values=0 if "f" in dtype else 255)
    assert_same(out["mask"], np.rot90(expected).astype(dtype.lstrip(">")))


def test_each_kind_of_mask_has_its_own_fill():
    ones = np.ones((40, 50), np.uint8)
    sample = {"image": ones * 9, "mask": ones * 2, "instance_masks": ones[None] > 0, "extra": ones}
    out = pf.Pipeline(pf.RandomRotation((30, 30), fill=4), field_kinds={"extra": "binary_mask"})(sample)
    assert [np.unique(out[name]).tolist() for name in sample] == [[4, 9], [2, 255], [False, True], [0, 1]]
    assert np.unique(pf.Pipeline(pf.Pad(2), mask_fill=0)({"image": ones, "mask": ones * 255})["mask"]).tolist() == [
        0,
        255,
    ]
    out = pf.Pipeline(pf.Pad(2, padding_mode="reflect"), field_kinds={"extra": "mask"})(sample)
    assert (out["mask"].sum() // 2, out["extra"].sum(), out["instance_masks"].sum()) == (44 * 54, 44 * 54, 40 * 50)
    assert not pf.Pipeline(pf.Pad(2))({"image": ones, "mask": ones > 0})["mask"][0, 0]
    with pytest.raises(pf.SampleError, match="int8, which cannot hold mask_fill=255"):
        pf.Pipeline(pf.Pad(2))({"image": ones, "mask": 2 * ones.astype(np.int8)})


EYES = {"image": np.zeros((50, 100, 3), np.uint8), "keypoints": np.array([[[60, 10, 2], [30, 12, 1]]])}


@pytest.mark.parametrize("skeleton", [[(0, 1)], [1, 0], pf.Skeleton.from_names(["L eye", "R eye"])])
def test_a_mirror_swaps_left_and_right(skeleton):
    flip, both = pf.RandomHorizontalFlip(1), [pf.RandomHorizontalFlip(1), pf.RandomVerticalFlip(1)]
    assert pf.Pipeline(flip, skeleton=skeleton)(EYES)["keypoints"].tolist() == [[[70, 12, 1], [40, 10, 2]]]
    assert pf.Pipeline(both, skeleton=skeleton)(EYES)["keypoints"].tolist() == [[[40, 40, 2], [70, 38, 1]]]


def test_a_mirror_needs_a_skeleton():
    flip = pf.RandomHorizontalFlip(1)
    with pytest.raises(pf.SampleError, match=r'skeleton="coco".*skeleton=\[\] if there are no pairs'):
        pf.Pipeline(flip)(EYES)
    with pytest.raises(pf.SampleError, match="have 2 keypoints, but the skeleton has 17"):
        pf.Pipeline(flip, skeleton="coco")(EYES)
    assert pf.Pipeline(flip, skeleton=[])(EYES)["keypoints"][0, :, 0].tolist() == [40, 70]
    source = pf.Arrays([EYES["image"]], keypoints=[EYES["keypoints"]])
    assert pf.Loader(source, flip, skeleton=[(0, 1)]).peek()["keypoints"][0][0, :, 0].tolist() == [70, 40]
    assert pf.Loader(source, flip, fields=("image",)).peek()[0].shape == (1, 3, 50, 100)


def test_a_keypoint_that_was_cropped_away_stays_gone():
    out = pf.Pipeline([pf.CenterCrop((50, 30)), pf.Pad((35, 0))])(EYES)
    assert out["keypoints"].tolist() == [[[60, 10, 2], [30, 12, 0]]]
    assert pf.Pipeline(pf.CenterCrop(4))(EYES)["keypoints"].shape == (0, 2, 3)


def test_boxes_are_clipped_and_empty_ones_counted():
    image, boxes = np.zeros((48, 640, 3), np.uint8), [[600, 5, 642, 20], [7, 5, 7, 20], [0, 0, 9, 9]]
    loader = pf.Loader(
        pf.Arrays([image] * 2, boxes=[boxes, []], box_labels=[[4, 5, 6], []]), pf.Pad((-20, 0, 0, 0)), batch_size=2
    )
    loader.peek()
    [batch] = loader
    assert_same(batch["boxes"][0], np.array([[580, 5, 620, 20]], np.float32))
    assert_same(batch["boxes"][1], np.zeros((0, 4), np.float32))
    assert [labels.tolist() for labels in batch["box_labels"]] == [[4], []]
    assert loader.dropped == {"empty": 1, "outside": 1}
    assert "1 objects with no area" in loader.explain()
    pipeline = pf.Pipeline()
    assert len(pipeline({"image": image, "boxes": boxes})["boxes"]) == 2
    assert pipeline.dropped == {"empty": 1}
    out = pipeline({"image": image, "boxes": [], "box_labels": [], "instance_masks": []})
    assert (out["boxes"].shape, out["box_labels"].dtype, out["instance_masks"].shape) == (
        (0, 4),
        np.int64,
        (0, 48, 640),
    )


def test_with_no_boxes_an_object_goes_when_its_mask_does():
    masks = np.zeros((3, 20, 20), np.int64)
    masks[0, :3, :3] = masks[1, 8:12, 8:12] = 1
    sample = {"image": masks[0].astype(np.uint8), "instance_masks": masks, "name": ["corner", "middle", "blank"]}
    out = pf.Pipeline(pf.CenterCrop(10), field_kinds={"name": "object"})(sample)
    assert out["name"].tolist() == ["middle", "blank"]
    assert_same(out["instance_masks"], masks[1:, 5:15, 5:15])


def test_declared_fields_follow_and_others_pass_or_are_refused(rng):
    depth = rng.random((40, 50), np.float32)
    sample = {
        "image": depth,
        "depth": depth.astype(np.float64),
        "flow": np.dstack([depth] * 2),
        "note": "text",
        "k": np.eye(3),
    }
    steps = [pf.RandomResizedCrop(20), pf.RandomRotation(30, "bilinear"), pf.Normalize(0.5, 2)]
    out = pf.Pipeline(steps, field_kinds={"depth": "image", "flow": "image"})(sample, 0)
    np.testing.assert_allclose(out["depth"], out["image"][..., 0] * 2 + 0.5, atol=1e-6)
    assert_same(out["flow"][..., 1], out["depth"])
    assert out["note"] == "text"
    assert out["k"] is sample["k"]
    with pytest.raises(pf.SampleError, match=r"'flow' would not follow.*field_kinds"):
        pf.Pipeline(steps, field_kinds={"depth": "image"})(sample)
    assert pf.Pipeline(steps, field_kinds={"depth": "plain", "flow": "plain"})(sample)["flow"] is sample["flow"]
    with pytest.raises(ValueError, match="a name in field_kinds"):
        pf.Loader(pf.Arrays([depth], depth=[depth]), field_kinds={"dept": "image"}, seed=0)


def as_source(samples, stacked=False):
    return pf.Arrays(
        **{name: (np.stack if stacked else list)([sample[name] for sample in samples]) for name in samples[0]}
    )


@pytest.mark.parametrize("stacked", [False, True])
def test_the_loader_gives_what_the_pipeline_gives_at_any_batch_size(stacked, rng):
    samples = [sample_with_objects(rng) for _ in range(12)]
    for seed in range(10):
        steps = [*random_chain(rng), pf.RandomIoUCrop(), pf.Resize((33, 41))]
        whole = pf.Loader(as_source(samples, stacked), steps, batch_size=12, seed=seed, threads=1).peek()
        singles = list(pf.Loader(as_source(samples, stacked), steps, seed=seed, threads=4, to="torch"))
        first = pf.Pipeline(steps)(samples[0], seed)
        for name in samples[0].keys() - {"image"}:
            assert_same(whole[name][0], first[name])
            for values, single in zip(whole[name], singles, strict=True):
                assert isinstance(single[name][0], torch.Tensor)
                assert_same(values, single[name][0].numpy())
        assert_same(
            pf.Loader(as_source(samples), steps, batch_size=12, seed=seed, fields=("box_labels",)).peek()[0][5],
            whole["box_labels"][5],
        )


@pytest.mark.parametrize("ragged", ["error", "list"])
@pytest.mark.parametrize("flatten", [False, True])
def test_every_crop_has_its_own_targets(flatten, ragged, rng):
    samples = [sample_with_objects(rng) for _ in range(2)]
    names = ("mask", "boxes", "box_labels", "instance_masks", "transform", "source_size")
    batch = pf.Loader(as_source(samples), pf.FiveCrop(40, flatten), batch_size=2, fields=names, ragged=ragged).peek()
    assert batch[-1].tolist() == [[90, 110]] * (10 if flatten else 2)
    crops = [column if flatten else [crop for sample in column for crop in sample] for column in batch[:-1]]
    assert len(crops[0]) == 10
    for row, (mask, boxes, labels, masks, transform) in enumerate(zip(*crops, strict=True)):
        sample, (left, top) = samples[row // 5], -transform[:2, 2].astype(int)
        cut = sample["instance_masks"][:, top : top + 40, left : left + 40]
        assert_same(mask, sample["mask"][top : top + 40, left : left + 40])
        assert_same(labels, np.flatnonzero(cut.any(axis=(1, 2))))
        assert_same(masks, cut[labels])
        np.testing.assert_array_equal(boxes, (sample["boxes"][labels] - [left, top] * 2).clip(0, 40))
    out = pf.Pipeline(pf.FiveCrop(40, flatten))(samples[0])
    assert (out["mask"].shape, len(out["boxes"])) == ((5, 40, 40), 5)


def test_padded_batches_pad_masks_with_their_fill(rng):
    samples = [sample_with_objects(rng, 60, 70), sample_with_objects(rng, 50, 90)]
    batch = pf.Loader(as_source(samples), batch_size=2, ragged="pad").peek()
    assert_same(batch["mask"][0], np.pad(samples[0]["mask"], ((0, 0), (0, 20)), constant_values=255))
    assert_same(batch["instance_masks"][1], np.pad(samples[1]["instance_masks"], ((0, 0), (0, 10), (0, 0))))


def test_the_transform_maps_predictions_back(rng):
    sample, names = sample_with_objects(rng), ("boxes", "transform", "source_size", "image_id")
    steps = [pf.RandomHorizontalFlip(1), pf.Letterbox(64)]
    [boxes], [transform], [size], [image_id] = pf.Loader(as_source([sample]), steps, fields=names).peek()
    corners = np.column_stack([boxes.reshape(-1, 2), np.ones(8)]) @ np.linalg.inv(transform).T
    np.testing.assert_allclose(
        np.sort(corners[:, :2].reshape(-1, 2, 2), axis=1).reshape(-1, 4), sample["boxes"], atol=1e-4
    )
    assert (size.tolist(), image_id) == ([90, 110], 0)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"mask": np.zeros((9, 8), int)}, r"image is 8 x 9, but mask has shape \(9, 8\).*exif=False"),
        ({"mask": np.zeros(5)}, "must be numbers"),
        ({"boxes": [1, 2, 3, 4]}, r"shape \(4,\), but must be \(n, 4\)"),
        ({"boxes": [[5, 5, 2, 2]]}, "not x, y, w, h"),
        ({"boxes": [[0, 0, np.nan, 2]]}, "not finite"),
        ({"boxes": [[0, 0, 2, 2]], "box_labels": [1, 2]}, "1 boxes, but 2 box_labels"),
        ({"keypoints": [[[1, 2]]]}, r"must be \(n, K, 3\)"),
        ({"instance_masks": np.zeros((1, 4, 4), bool)}, r"instance_masks has shape \(1, 4, 4\)"),
    ],
)
def test_bad_targets_name_the_sample_and_the_cause(fields, message):
    with pytest.raises(pf.SampleError, match=rf"image\[0\] \(sample 0\).*{message}"):
        pf.Loader(pf.Arrays([np.zeros((8, 9), np.uint8)], **{name: [value] for name, value in fields.items()})).peek()
