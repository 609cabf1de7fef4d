"""Top-down pose: a sample for each person, HRNet's crop, the heatmaps, and the way back."""

import json
import pickle
import runpy
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from helpers import assert_same, assert_same_distribution, encode, photo_like, write

import pixfeed as pf
from pixfeed.fields.skeleton import COCO

MIRRORED = COCO.mirror_order(17)


def person(rng, number, image_id, labelled, side=60):
    x, y = rng.uniform(0, 40, 2)
    joints = np.column_stack([np.ceil(rng.uniform((x, y), (x + side / 2, y + side), (17, 2))), np.full(17, 2)])
    joints[rng.permutation(17)[labelled:]] = 0
    box = [x, y, side / 2 + 2, side + 2]
    entry = {"id": number, "image_id": image_id, "category_id": 1, "bbox": box, "area": side * side / 2, "iscrowd": 0}
    return entry | {"keypoints": joints.astype(int).ravel().tolist(), "segmentation": [[1, 1, 9, 1, 9, 9]]}


@pytest.fixture
def coco(tmp_path):
    """The paths, and the annotations that have joints. Among them are people whom OpenPose leaves out."""
    rng = np.random.default_rng(0)
    kinds = [(10, 17), (10, 0), (10, 2), (10, 12, 20), (12, 1), (13, 0), (13, 17), (13, 14)]
    people = [person(rng, number, *kind) for number, kind in enumerate(kinds)]
    images = [{"id": number, "file_name": f"{number}.jpg", "height": 120, "width": 100} for number in range(10, 14)]
    category = {"id": 1, "name": "person", "keypoints": list(COCO.names), "skeleton": []}
    files = {f"images/{image['file_name']}": encode(photo_like(rng, 120, 100), "JPEG") for image in images}
    files["pose.json"] = json.dumps({"images": images, "annotations": people, "categories": [category]}).encode()
    write(tmp_path, files)
    return (tmp_path / "images", tmp_path / "pose.json"), [one for one in people if any(one["keypoints"])]


def joints_of(people):
    """In pixfeed's coordinates, where a pixel's centre is at a half."""
    return np.array([one["keypoints"] for one in people]).reshape(-1, 17, 3) + np.array([0.5, 0.5, 0])


@pytest.mark.parametrize("opener", [pf.CocoPose, pf.Coco])
def test_each_person_with_joints_is_a_sample_and_leads_back(coco, opener):
    paths, people = coco
    loader = pf.Loader(opener(*paths), pf.recipes.topdown_pose(train=False), batch_size=64, to="torch")
    [batch] = pickle.loads(pickle.dumps(loader))
    assert batch["image"].shape == (6, 3, 256, 192)
    assert batch["heatmaps"].shape == (6, 17, 64, 48)
    assert batch["image_id"].tolist() == [one["image_id"] for one in people]

    joints = joints_of(people)
    is_labelled = joints[..., 2] > 0
    assert_same(batch["weights"].numpy(), np.float32(is_labelled))
    assert not batch["heatmaps"][batch["weights"] == 0].any()
    found = pf.to_source(pf.heatmap_peaks(batch["heatmaps"]), batch["transform"])
    np.testing.assert_allclose(found[is_labelled][:, :2], joints[is_labelled][:, :2], atol=1e-3)


def test_training_targets_follow_the_picture(coco):
    paths, people = coco
    joints = joints_of(people)
    grid = np.indices((64, 48))[::-1].transpose(1, 2, 0) * 4 + 2
    lost = 0
    for batch in pf.Loader(pf.CocoPose(*paths), pf.recipes.topdown_pose(), batch_size=6, seed=0, repeat=12):
        for own, matrix, heatmaps, weights in zip(
            joints, batch["transform"], batch["heatmaps"], batch["weights"], strict=True
        ):
            own = own[MIRRORED] if np.linalg.det(matrix) < 0 else own
            places = own[:, :2] @ matrix[:2, :2].T + matrix[:2, 2]
            counts = (own[:, 2] > 0) & ((places >= 0) & (places <= (192, 256))).all(axis=1)
            lost += ((own[:, 2] > 0) & ~counts).sum()
            assert_same(weights, np.float32(counts))
            expected = np.exp(-((grid - places[:, None, None]) ** 2).sum(axis=3) / 128) * counts[:, None, None]
            assert abs(heatmaps - expected).max() <= 0.0101
            np.testing.assert_allclose(pf.heatmap_peaks(heatmaps)[counts, :2], places[counts], atol=1e-3)
    assert lost


def test_the_validation_crop_is_opencvs(coco):
    paths, people = coco
    step = pf.recipes.topdown_pose(train=False)[0]
    ours = pf.Loader(pf.Coco(*paths), step, layout="NHWC").peek()["image"][0]
    x, y, width, height = people[0]["bbox"]
    zoom = 256 / (1.25 * height)
    shift = np.array([96, 128]) - zoom * (np.array([x + width / 2, y + height / 2]) - 0.5) - 0.5
    theirs = cv2.warpAffine(pf.decode(paths[0] / "10.jpg"), np.column_stack([zoom * np.eye(2), shift]), (192, 256))
    assert abs(ours.astype(int) - theirs)[40:-40, 60:-60].max() <= 3


def hrnet_draw(rng, box, joints):
    """The crop's centre, its height in the source, and its turn, by HRNet's rules."""
    centre = (box[:2] + box[2:]) / 2
    sides = (box[2:] - box[:2]) * 1.25
    if (joints[:, 2] > 0).sum() > 8 and rng.random() < 0.3:
        upper, lower = (half[half[:, 2] > 0, :2] for half in (joints[:11], joints[11:]))
        half = upper if (rng.normal() < 0.5 and len(upper) > 2) or len(lower) <= 2 else lower
        centre = half.mean(axis=0)
        sides = np.ptp(half, axis=0) * 1.5
    height = max(sides[1], sides[0] / 0.75) * np.clip(1 + 0.35 * rng.normal(), 0.65, 1.35)
    return *centre, height, np.clip(45 * rng.normal(), -90, 90) * (rng.random() < 0.6)


@pytest.mark.parametrize("labelled", [range(17), range(13), range(4, 12)])
def test_the_draws_are_hrnets(labelled):
    rng = np.random.default_rng(0)
    joints = np.column_stack([rng.uniform(20, 50, 17), np.linspace(12, 88, 17), np.isin(np.arange(17), labelled)])
    box = np.array([18.0, 10, 52, 90])
    count = 2000
    source = pf.Arrays([np.zeros((100, 70, 1), np.uint8)] * count, boxes=[[box]] * count, keypoints=[[joints]] * count)
    [matrices] = pf.Loader(source, pf.TopDownCrop(), batch_size=count, seed=0, fields=("transform",)).peek()
    centres = pf.to_source(np.tile([96, 128], (count, 1)), matrices)
    heights = 256 / np.sqrt(np.linalg.det(matrices))
    ours = np.column_stack([centres, heights, np.degrees(np.arctan2(matrices[:, 1, 0], matrices[:, 0, 0]))])
    theirs = np.array([hrnet_draw(rng, box, joints) for _ in range(count)])
    for our_values, their_values in zip(ours.T, theirs.T, strict=True):
        assert_same_distribution(our_values.round(2), their_values.round(2))


def test_subsets_and_sums(coco):
    paths, _ = coco
    steps = pf.recipes.topdown_pose()
    pose = pf.CocoPose(*paths)
    assert len(pose) < 6 and len(pf.Loader(pose, pf.recipes.openpose())) == len(pose)
    assert len(pf.Loader(pose + pose, steps)) == len(pf.TorchDataset(pose + pose, steps)) == 12
    assert len(pf.Loader(pf.Coco(*paths).subset([0, 1]), steps)) == 3
    assert len(pf.Loader(pf.People(pose).subset([5, 0]), steps)) == 2

    last = pf.Loader(pose.subset([-1]), steps).source
    assert len(last) == 1
    assert_same(last[0]["keypoints"][0], pose[-1]["keypoints"][0])


def test_a_sampler_needs_the_people(coco):
    pose = pf.CocoPose(*coco[0])
    with pytest.raises(ValueError, match=r"has 6 people\. Give pf\.People\(source\)"):
        pf.Loader(pose, pf.recipes.topdown_pose(), sampler=range(len(pose)))
    [batch] = pf.Loader(pf.People(pose), pf.recipes.topdown_pose(), sampler=[3])
    assert batch["image_id"].tolist() == [12]


def test_a_bad_annotation_is_reported_in_its_turn(coco):
    paths, _ = coco
    content = json.loads(paths[1].read_text())
    content["annotations"][4]["bbox"] = "none"
    paths[1].write_text(json.dumps(content))
    loader = pf.Loader(pf.Coco(*paths), pf.recipes.topdown_pose(), on_error="replace")
    assert len(list(loader)) == 6
    assert ["12.jpg" in str(error) for error in loader.errors] == [True]


def test_a_detectors_boxes_are_people():
    boxes = [[[0, 0, 8, 8], [4, 4, 4, 9], [10, 2, 20, 12]], np.zeros((0, 4))]
    source = pf.Arrays(np.zeros((2, 20, 20, 3), np.uint8), boxes=boxes)
    batch = pf.Loader(source, pf.TopDownCrop(8, scale=0, degrees=0), batch_size=9).peek()
    np.testing.assert_allclose(pf.to_source([[4, 4]] * 2, batch["transform"]), [[4, 4], [15, 7]], atol=1e-5)


def test_peaks_of_a_models_heatmaps():
    heatmaps = torch.randn(2, 3, 8, 6, generator=torch.Generator().manual_seed(0), requires_grad=True)
    peaks = pf.heatmap_peaks(heatmaps, stride=2)
    scores, cells = heatmaps.detach().flatten(2).max(dim=2)
    assert_same(peaks[..., 2], scores.numpy())
    assert abs(peaks[..., :2] - (2 * np.stack([cells % 6, cells // 6], axis=-1) + 1)).max() <= 1
    with pytest.raises(ValueError, match=r"not \(2, 3, 3\) and \(5, 3, 3\)"):
        pf.to_source(peaks, np.ones((5, 3, 3)))


def test_the_example(coco, tmp_path, monkeypatch):
    paths, people = coco
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["topdown_pose.py", *map(str, paths)])
    results = runpy.run_path(str(Path(__file__).parents[2] / "examples/topdown_pose.py"))["results"]
    found = np.reshape(results[0]["keypoints"], (17, 3))
    np.testing.assert_allclose(found[:, :2], np.reshape(people[0]["keypoints"], (17, 3))[:, :2], atol=1e-3)


def test_yolos_people(tmp_path):
    rows = "0 0.5 0.5 0.4 0.8 0.5 0.25 2 0.5 0.75 2\n0 0.2 0.2 0.1 0.1 0 0 0 0 0 0\n0 0.8 0.5 0.2 0.4 0.8 0.5 2 0 0 0\n"
    image = encode(np.zeros((40, 60, 3), np.uint8), "JPEG")
    settings = b"train: images/train\nnames: [person]\nkpt_shape: [2, 3]\nflip_idx: [0, 1]\n"
    write(tmp_path, {"images/train/a.jpg": image, "labels/train/a.txt": rows.encode(), "data.yaml": settings})
    batch = pf.Loader(tmp_path, pf.recipes.topdown_pose(train=False), batch_size=4).peek()
    assert batch["weights"].tolist() == [[1, 1], [1, 0]]
    noses = pf.to_source(pf.heatmap_peaks(batch["heatmaps"]), batch["transform"])[:, 0, :2]
    np.testing.assert_allclose(noses, [[30, 10], [48, 20]], atol=1e-3)
