"""What makes a Compose's call quick must not change it: the spared checks, the rule, and plans drawn in workers."""

import copy
import pickle
from collections import Counter

import albumentations as A
import numpy as np
import pytest
from helpers import photo_like

import pixfeed as pf
from pixfeed.pipeline.one_sample import SampleRunner
from pixfeed.pipeline.plans_ahead import PlansAhead
from pixfeed.runner.drawing import Drawing
from pixfeed.workers.calls import Calls, make

IMAGE = photo_like(np.random.default_rng(0), 60, 80)
SIDES = np.array([80, 60, 80, 60])


def outcome(call, keywords):
    try:
        return call(**copy.deepcopy(keywords))
    except ValueError as error:
        return str(error)


def assert_alike(compose, pipeline, keywords):
    theirs = outcome(compose, keywords)
    ours = outcome(pipeline, keywords)
    if isinstance(theirs, str):
        assert ours == theirs
        return
    assert ours.keys() == theirs.keys()
    for name, value in theirs.items():
        assert type(ours[name]) is type(value)
        assert np.shape(ours[name]) == np.shape(value)
        np.testing.assert_allclose(ours[name], value, atol=1e-3)


@pytest.mark.parametrize("options", [{}, {"clip": True}, {"filter_invalid_bboxes": True}, {"min_area": 90}], ids=str)
@pytest.mark.parametrize("box_format", ["pascal_voc", "coco", "yolo", "albumentations"])
def test_boxes_at_and_past_the_edges_fare_as_they_do_there(box_format, options):
    rng = np.random.default_rng(0)
    compose = A.Compose([A.Crop(10, 0, 80, 50), A.HorizontalFlip(p=1)], A.BboxParams(box_format, ["ids"], **options))
    pipeline = pf.Pipeline(compose)
    for _ in range(60):
        count = rng.integers(4)
        starts = rng.choice([-3, 0, 0, 5.5, 20, 31], (count, 2))
        ends = np.where(rng.random((count, 2)) < 0.2, SIDES[:2], starts + rng.choice([0, 4, 9, 17, 29, 30], (count, 2)))
        boxes = {
            "pascal_voc": np.hstack([starts, ends]),
            "coco": np.hstack([starts, ends - starts]),
            "yolo": np.hstack([(starts + ends) / 2, ends - starts]) / SIDES,
            "albumentations": np.hstack([starts, ends]) / SIDES,
        }[box_format]
        assert_alike(compose, pipeline, {"image": IMAGE, "bboxes": boxes, "ids": list(range(count))})


@pytest.mark.parametrize("remove_invisible", [True, False])
def test_keypoints_at_and_past_the_edges_fare_as_they_do_there(remove_invisible):
    rng = np.random.default_rng(0)
    params = A.KeypointParams("xy", ["ids"], remove_invisible)
    compose = A.Compose([A.Crop(10, 0, 80, 50), A.HorizontalFlip(p=1)], keypoint_params=params)
    pipeline = pf.Pipeline(compose)
    for _ in range(60):
        points = rng.choice([-1, 0, 10, 10.5, 33, 49, 50, 59, 60], (rng.integers(4), 2))
        assert_alike(compose, pipeline, {"image": IMAGE, "keypoints": points, "ids": list(range(len(points)))})


@pytest.mark.parametrize(
    ("transforms", "keywords"),
    [
        ([A.HorizontalFlip(p=0.3)], {"mask": IMAGE[..., 0]}),
        ([A.HorizontalFlip(p=0.3), A.NoOp()], {"mask": IMAGE[..., 0]}),
        ([A.HorizontalFlip(p=0.3), A.ToFloat()], {"seed": True}),
    ],
    ids=["a flip with a mask", "copies with a mask", "a seed for a small image"],
)
def test_a_call_that_is_left_to_the_compose_still_goes_by_its_seed(monkeypatch, transforms, keywords):
    monkeypatch.delattr(PlansAhead, "plan")
    compose = A.Compose(transforms)
    generator = compose.py_random

    def flips(pipeline):
        seeds = range(400) if "seed" in keywords else [None] * 400
        images = [pipeline(image=IMAGE, **keywords | {"seed": seed})["image"] for seed in seeds]
        return [image[0, 0, 0] / image.max() != pytest.approx(IMAGE[0, 0, 0] / IMAGE.max()) for image in images]

    pipeline = pf.Pipeline(compose, seed=1)
    first = flips(pipeline)
    assert 90 < sum(first) < 150
    assert flips(pf.Pipeline(compose, seed=1)) == first
    assert flips(pickle.loads(pickle.dumps(pipeline))) == flips(pipeline)
    assert compose.py_random is generator


@pytest.mark.parametrize("image", [IMAGE, IMAGE[..., 0], IMAGE[..., :1], IMAGE[::2] / np.float32(255)], ids=np.shape)
@pytest.mark.parametrize("mask", [None, IMAGE[..., 0], IMAGE[..., :2].astype(np.int32), IMAGE[:7]], ids=np.shape)
@pytest.mark.parametrize("last", [A.VerticalFlip(p=1), A.ToFloat(255)], ids=["only flips", "a plan"])
def test_an_image_and_a_mask_fare_as_they_do_there(last, mask, image):
    compose = A.Compose([A.HorizontalFlip(p=1), last])
    assert_alike(compose, pf.Pipeline(compose), {"image": image} | ({} if mask is None else {"mask": mask}))


def test_flips_and_their_compose_each_have_their_own_chance():
    pipeline = pf.Pipeline(A.Compose([A.HorizontalFlip(p=0.5), A.VerticalFlip(p=0.25)], p=0.8), seed=0)
    corners = np.uint8([[0, 1], [2, 3]])
    answers = [pipeline(image=corners, mask=corners) for _ in range(4000)]
    assert all(np.array_equal(answer["image"], answer["mask"]) for answer in answers)
    shares = np.bincount([answer["image"][0, 0] for answer in answers]) / len(answers)
    np.testing.assert_allclose(shares, [0.5, 0.3, 0.1, 0.1], atol=0.025)


def test_an_untranslated_transform_gets_even_draws_from_consecutive_seeds():
    class Draw(A.ImageOnlyTransform):
        def apply(self, image, **params):
            state = self.py_random.getstate()
            bits = self.py_random.getrandbits(70)
            self.py_random.setstate(state)
            assert bits == self.py_random.getrandbits(70)
            return np.uint8([[(bits >> 69) + 2 * self.py_random.randint(0, 1), self.random_generator.integers(4)]])

    pipeline = pf.Pipeline(A.Compose([Draw(p=1)]))
    counts = Counter(pipeline(image=IMAGE, seed=seed)["image"].tobytes() for seed in range(800))
    assert len(counts) == 16
    assert sum((count - 50) ** 2 / 50 for count in counts.values()) < 33  # chi squared, which 1 in 200 passes by chance


def test_a_users_transform_applies_by_its_chance_and_leaves_the_global_generators_as_they_were():
    class Draw(A.ImageOnlyTransform):
        def apply(self, image, **params):
            return np.float32([[np.random.randn()]])

    pipeline = pf.Pipeline(A.Compose([Draw(p=0.25)]))
    np.random.seed(0)
    expected = np.random.randn(4)
    np.random.seed(0)
    np.random.randn()
    answers = [pipeline(image=IMAGE, seed=seed % 400) for seed in range(800)]
    assert (np.random.randn(3) == expected[1:]).all()
    assert all(answer.keys() == {"image"} for answer in answers)
    drawn = [answer["image"].item() for answer in answers if answer["image"].size == 1]
    assert 70 < len(set(drawn)) == len(drawn) / 2 < 130


def test_the_compose_applies_as_often_as_it_says():
    pipeline = pf.Pipeline(A.Compose([A.ToFloat()], p=0.25), seed=0)
    assert 160 < sum(pipeline(image=IMAGE)["image"] is not IMAGE for _ in range(800)) < 240


def test_a_worker_draws_ahead_for_its_samples_and_gives_each_what_it_would_get_alone(monkeypatch):
    monkeypatch.delattr(SampleRunner, "run")
    drawings = []
    add = Drawing.add
    monkeypatch.setattr(Drawing, "add", lambda self, steps: drawings.append(add(self, steps)))
    pipeline = pf.Pipeline(A.Compose([A.RandomCrop(9, 9), A.HorizontalFlip()]), seed=0)

    def two_views(_):
        return [pipeline(image=IMAGE)["image"].tobytes() for _ in range(2)]

    def made(seeds):
        return make(Calls(two_views, seeds, [*seeds, 0]), lambda _: None).results

    seeds = np.random.default_rng(0).integers(2**62, size=60).tolist()
    together = made(seeds)
    assert len(drawings) < 10
    assert together[::-1] == [made([seed])[0] for seed in seeds[::-1]]
    assert len({view for views in together for view in views}) > 110
