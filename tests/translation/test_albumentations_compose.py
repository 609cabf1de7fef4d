"""Albumentations' compositions, in a Loader and called with keywords, against Albumentations itself."""

import pickle
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import albumentations as A
import numpy as np
import pytest
import torch
from helpers import photo_like

import pixfeed as pf
from pixfeed.steps.barriers.base import barriers_in

IMAGE = photo_like(np.random.default_rng(0), 60, 80)
MASK = (np.arange(60)[:, None] // 20 * 4 + np.arange(80) // 20).astype(np.uint8)
CORNERS = np.array([[2, 3, 30, 28], [35, 20, 78, 55], [60, 2, 76, 14], [22, 30, 28, 50]], np.float32)
SIZES = np.array([80, 60, 80, 60])
BOXES = {
    "pascal_voc": CORNERS,
    "coco": np.hstack([CORNERS[:, :2], CORNERS[:, 2:] - CORNERS[:, :2]]),
    "albumentations": CORNERS / SIZES,
    "yolo": np.hstack([(CORNERS[:, :2] + CORNERS[:, 2:]) / 2, CORNERS[:, 2:] - CORNERS[:, :2]]) / SIZES,
}
POINTS = [(5.0, 6.0), (40.5, 30.0), (70.0, 50.0), (25.0, 12.25)]


def geometry():
    return [A.Crop(20, 10, 72, 52), A.HorizontalFlip(p=1), A.Pad(9), A.VerticalFlip(p=1)]


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        for name in ours:
            assert_same(ours[name], theirs[name])
    elif isinstance(ours, list):
        assert len(ours) == len(theirs)
        for one, other in zip(ours, theirs, strict=True):
            assert_same(one, other)
    elif isinstance(ours, str | None):
        assert ours == theirs
    else:
        assert np.shape(ours) == np.shape(theirs)
        np.testing.assert_allclose(ours, theirs, atol=1e-3)


def assert_answers_alike(compose, is_native=True, **keywords):
    pipeline = pf.Pipeline(compose)
    assert is_native == (not barriers_in(pipeline.steps))
    ours = pipeline(**keywords)
    theirs = compose(**keywords)
    assert_same(ours, theirs)
    assert ours["image"].dtype == theirs["image"].dtype


class Roll(A.DualTransform):
    """A home-made transform, which moves everything to the right by a number that it draws."""

    def get_params(self):
        return {"shift": self.py_random.randint(1, 9) + random.randint(1, 9) + int(self.random_generator.integers(9))}

    def apply(self, image, shift, **params):
        return np.pad(image[:, :-shift], [(0, 0), (shift, 0), *[(0, 0)] * (image.ndim - 2)])

    def apply_to_bboxes(self, boxes, shift, shape, **params):
        return boxes + np.pad([1, 0, 1, 0], (0, boxes.shape[1] - 4)) * shift / shape[1]

    def apply_to_keypoints(self, points, shift, **params):
        return points + np.pad([shift], (0, points.shape[1] - 1))


class Add(A.ImageOnlyTransform):
    def __init__(self, amount, p):
        super().__init__(p=p)
        self.amount = amount

    def apply(self, image, **params):
        return image + np.uint8(self.amount)


@pytest.mark.parametrize("box_format", BOXES)
@pytest.mark.parametrize("container", [np.array, np.ndarray.tolist])
def test_boxes_and_their_labels_come_back_as_they_went_in(box_format, container):
    compose = A.Compose(geometry(), A.BboxParams(box_format, ["names", "numbers"]))
    boxes = container(BOXES[box_format])
    assert_answers_alike(compose, image=IMAGE, bboxes=boxes, names=list("abcd"), numbers=np.arange(4), path="a.jpg")
    assert_answers_alike(compose, image=IMAGE, bboxes=boxes[:0], names=[], numbers=[])


@pytest.mark.parametrize(
    "limits",
    [{"min_area": 150}, {"min_visibility": 0.3}, {"min_width": 11}, {"min_height": 19}, {"max_accept_ratio": 2}],
    ids=str,
)
def test_each_filter_drops_the_boxes_that_it_does_there(limits):
    compose = A.Compose(geometry()[:1], A.BboxParams("pascal_voc", **limits))
    boxes = np.column_stack([CORNERS, np.arange(4)])
    assert 0 < len(compose(image=IMAGE, bboxes=boxes)["bboxes"]) < 4
    assert_answers_alike(compose, image=IMAGE, bboxes=boxes)

    batch = pf.Loader(pf.Arrays(IMAGE[None], boxes=[boxes[:, :4]]), compose, batch_size=1).peek()
    np.testing.assert_allclose(batch["boxes"][0], compose(image=IMAGE, bboxes=boxes)["bboxes"][:, :4], atol=1e-3)


def test_visibility_is_judged_for_each_transform_alone():
    halving = [A.Crop(0, 0, 48, 60), A.Crop(0, 0, 29, 60)]
    compose = A.Compose(halving, A.BboxParams("pascal_voc", min_visibility=0.5))
    assert len(pf.Pipeline(compose)(image=IMAGE, bboxes=[[0, 0, 80, 60]])["bboxes"]) == 1


@pytest.mark.parametrize("point_format", ["xy", "yx", "xyz", "xya"])
@pytest.mark.parametrize("remove_invisible", [True, False])
def test_keypoints_move_and_go_as_they_do_there(point_format, remove_invisible):
    compose = A.Compose(geometry(), keypoint_params=A.KeypointParams(point_format, ["joints"], remove_invisible))
    points = [(y, x) if point_format == "yx" else (x, y, 30.0)[: len(point_format)] for x, y in POINTS]
    assert_answers_alike(compose, image=IMAGE, keypoints=points, joints=list("abcd"))


def test_every_type_of_additional_target_follows():
    targets = {"after": "image", "roads": "mask", "cars": "bboxes", "corners": "keypoints"}
    steps = [*geometry(), A.Normalize(), A.ToTensorV2(transpose_mask=True)]
    compose = A.Compose(steps, A.BboxParams("coco"), A.KeypointParams("xy"), targets)
    pictures = {"image": IMAGE, "after": IMAGE[::-1], "mask": MASK.astype(np.int32), "roads": np.dstack([MASK, MASK])}
    tables = {"bboxes": BOXES["coco"][:2], "cars": BOXES["coco"][1:], "keypoints": POINTS, "corners": POINTS[1:]}
    assert_answers_alike(compose, **pictures, **tables)


@pytest.mark.parametrize(
    "keywords",
    [
        {"image": IMAGE[..., 0], "mask": MASK[..., None]},
        {"image": IMAGE[..., :1], "mask": None},
        {"image": IMAGE / np.float32(255), "masks": [MASK, MASK + 1]},
        {"image": IMAGE, "masks": np.stack([IMAGE, IMAGE // 2])},
        {"image": IMAGE, "masks": []},
        {"image": IMAGE / 255, "mask": MASK / 2},
        {"images": [IMAGE, IMAGE // 2], "image": IMAGE},
        {"image": np.tile(IMAGE, 3)[:, ::-1]},
    ],
    ids=lambda keywords: " ".join(keywords),
)
def test_pictures_keep_their_shapes_and_types(keywords):
    assert_answers_alike(A.Compose(geometry()), **keywords)


def test_its_errors_are_albumentations_own():
    pipeline = pf.Pipeline(A.Compose([A.CenterCrop(99, 99)], A.BboxParams("yolo")))
    with pytest.raises(ValueError, match=r"in the range \[0.0, 1.0\]"):
        pipeline(image=IMAGE, bboxes=CORNERS)
    with pytest.raises(Exception, match="Crop size"):
        pipeline(image=IMAGE, bboxes=[])


def test_records_are_kept_by_the_compose_itself():
    result = pf.Pipeline(A.ReplayCompose([A.RandomCrop(9, 9)]))(image=IMAGE)
    assert (A.ReplayCompose.replay(result["replay"], image=IMAGE)["image"] == result["image"]).all()


def test_steps_answer_keywords_without_a_compose():
    pipeline = pf.Pipeline([pf.RandomHorizontalFlip(1)])
    result = pipeline(image=IMAGE[..., 0], mask=MASK, boxes=CORNERS[:1], name="a")
    assert_same(
        result, {"image": IMAGE[:, ::-1, 0], "mask": MASK[:, ::-1], "boxes": np.array([[50, 3, 78, 28]]), "name": "a"}
    )
    with pytest.raises(ValueError, match="which format bboxes are in"):
        pipeline(image=IMAGE, bboxes=CORNERS)


def test_steps_may_stand_beside_a_compose():
    compose = A.Compose(geometry(), A.BboxParams("yolo"))
    ours = pf.Pipeline([pf.RandomHorizontalFlip(1), compose, A.ToTensorV2()])(image=IMAGE, bboxes=BOXES["yolo"])
    theirs = A.Compose([A.HorizontalFlip(p=1), *geometry(), A.ToTensorV2()], A.BboxParams("yolo"))
    assert_same(ours, theirs(image=IMAGE, bboxes=BOXES["yolo"]))


def adding(kind):
    """Makes transforms that each add a number, so that a pixel shows which have been applied."""
    if kind == "home-made":
        return Add
    return lambda amount, p: A.RandomBrightnessContrast([(amount + 0.5) / 255] * 2, 0, p=p)


COMPOSITIONS = {
    "OneOf": lambda add: [A.OneOf([add(1, 0.1), add(2, 0.6), A.Compose([add(4, 0.5), add(8, 1)], p=0.3)], p=0.7)],
    "SomeOf": lambda add: [A.SomeOf([add(1, 1), add(2, 0.5), add(4, 0.8)], 2, p=0.9)],
    "replacing": lambda add: [A.SomeOf([add(1, 0.5), add(4, 0.9)], 3, replace=True)],
    "RandomOrder": lambda add: [A.RandomOrder([add(1, 1), add(2, 0.5), A.InvertImg(p=1)], 2)],
    "OneOrOther": lambda add: [A.OneOf([A.OneOrOther(add(1, 0.1), add(2, 0.1), p=0.3), A.SomeOf([add(4, 1)], p=0.5)])],
    "Sequential": lambda add: [A.Sequential([add(1, 0.5), add(2, 1)], p=0.6), add(4, 0.25)],
}


@pytest.mark.parametrize("kind", ["native", "home-made"])
@pytest.mark.parametrize("name", COMPOSITIONS)
def test_choices_are_as_likely_as_they_are_there(name, kind):
    count = 1200
    compose = A.Compose(COMPOSITIONS[name](adding(kind)), p=0.8)
    compose.set_random_state(np.random.default_rng(0), random.Random(0))  # with seed=, all its parts would draw alike
    images = np.zeros((count, 1, 1, 3), np.uint8)
    theirs = Counter(int(compose(image=image)["image"].flat[0]) for image in images)
    loader = pf.Loader(pf.Arrays(images), compose, batch_size=count, seed=0, workers=0)
    assert (kind == "native") == (not barriers_in(loader.steps))
    ours = Counter(loader.peek()["image"][:, 0, 0, 0].tolist())
    for value in ours | theirs:
        assert abs(ours[value] - theirs[value]) <= 4 * (ours[value] + theirs[value]) ** 0.5, value


def people():
    masks = np.zeros((4, 60, 80), np.uint8)
    for mask, (left, top, right, bottom) in zip(masks, CORNERS.astype(int), strict=True):
        mask[top:bottom, left:right] = 1
    keypoints = np.dstack([CORNERS[:, None, :2] + 1.5, np.full((4, 1, 1), 2)])
    fields = {"boxes": CORNERS, "box_labels": np.arange(4), "instance_masks": masks, "keypoints": keypoints}
    pictures = {"mask": np.stack([MASK + 1] * 8), "after": np.stack([IMAGE] * 8)}
    return pf.Arrays(np.stack([IMAGE] * 8), **pictures, **{name: [value] * 8 for name, value in fields.items()})


def test_an_untranslated_transform_moves_every_target_in_a_loader():
    compose = A.Compose([A.VerticalFlip(p=1), Roll(p=0.8), A.VerticalFlip(p=1)], additional_targets={"after": "image"})
    loader = pf.Loader(people(), compose, batch_size=8, seed=1, workers=0, layout="NHWC")
    batch = loader.peek()
    assert "Roll is not fused" in loader.explain()
    assert (batch["after"] == batch["image"]).all()
    shifts = (batch["mask"][:, 0] == 0).sum(axis=1)
    assert 0 in shifts and len(set(shifts)) > 3 and shifts.max() >= 20
    for row, shift in enumerate(shifts):
        assert (batch["image"][row][:, shift:] == IMAGE[:, : 80 - shift]).all()
        kept = batch["box_labels"][row]
        assert kept.tolist() == np.flatnonzero(CORNERS[:, 0] + shift < 80).tolist()
        expected = np.minimum(CORNERS[kept] + [shift, 0, shift, 0], SIZES)
        np.testing.assert_allclose(batch["boxes"][row], expected, atol=1e-3)
        np.testing.assert_allclose(batch["keypoints"][row][:, 0, :2], expected[:, :2] + 1.5, atol=1e-3)
        assert (batch["instance_masks"][row].any(axis=1).argmax(axis=1) == np.rint(expected[:, 0])).all()


def test_an_untranslated_transform_draws_by_the_sample():
    def images(**options):
        with pf.Loader(people(), Roll(p=1), seed=1, fields=("image",), **options) as loader:
            return np.concatenate([batch[0] for batch in loader])

    assert (images(batch_size=8, workers=0) == images(batch_size=2, workers=2)).all()


def test_a_compose_that_runs_as_a_whole_gets_boxes_in_its_own_way():
    compose = A.Compose([*geometry(), A.ToTensorV2()], A.BboxParams("yolo", check_each_transform=False))
    batch = pf.Loader(people(), compose, batch_size=1, workers=0, fields=("image", "mask", "boxes")).peek()
    theirs = compose(image=IMAGE, mask=MASK + 1, bboxes=BOXES["yolo"])
    assert (batch[1][0] == theirs["mask"].numpy()).all()
    np.testing.assert_allclose((batch[2][0][:, 2:] - batch[2][0][:, :2]) / [70, 60], theirs["bboxes"][:, 2:], atol=1e-5)


def to_planes(picture, **_):
    return picture.transpose(2, 0, 1).astype("float32")


def centred(image, **_):
    return image / 255 - 0.5


@pytest.mark.parametrize("gives_tensors", [False, True])
def test_the_last_transform_may_put_the_channels_first(gives_tensors):
    last = A.ToTensorV2(transpose_mask=True) if gives_tensors else A.Lambda(to_planes, to_planes)
    as_a_whole = A.BboxParams("coco", check_each_transform=False) if gives_tensors else None
    compose = A.Compose([A.Crop(20, 10, 72, 52), A.Lambda(centred), last], as_a_whole)
    one_hot = np.eye(12, dtype=np.uint8)[MASK]
    batch = pf.Loader(pf.Arrays(IMAGE[None], mask=one_hot[None]), compose, batch_size=1, workers=0).peek()
    theirs = compose(image=IMAGE, mask=one_hot)
    for name in ("image", "mask"):
        assert_same(batch[name][0], np.asarray(theirs[name]))


def test_keyword_calls_repeat_by_their_seeds_on_any_thread():
    compose = A.Compose([A.RandomCrop(50, 70), Roll(p=0.7), A.HorizontalFlip()], A.BboxParams("coco", ["names"]), p=0.9)
    pipeline = pickle.loads(pickle.dumps(pf.Pipeline(compose)))

    def call(seed):
        return pipeline(image=IMAGE, bboxes=BOXES["coco"][seed % 3 :], names=list("abcd")[seed % 3 :], seed=seed)

    alone = list(map(call, range(24)))
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(call, range(24))), alone)
    assert len({result["image"].tobytes() for result in alone}) > 18


def test_the_composes_seed_is_the_pipelines():
    def crops(torch_seed):
        torch.manual_seed(torch_seed)
        pipeline = pf.Pipeline([A.NoOp(), A.Compose([A.RandomCrop(9, 9)], seed=137)])
        return [pipeline(image=IMAGE)["image"] for _ in range(3)]

    assert_same(crops(1), crops(2))


@pytest.mark.parametrize("kind", ["list", "Arrays", "dict"])
@pytest.mark.parametrize("tables", [("bboxes", "keypoints"), ("keypoints",)], ids=" ".join)
def test_samples_may_hold_targets_in_the_composes_own_form(kind, tables):
    targets = {"bboxes": BOXES["yolo"], "keypoints": np.array(POINTS)}
    sample = {"image": IMAGE, "mask": MASK, "names": list("abcd"), **{name: targets[name] for name in tables}}
    box_params = A.BboxParams("yolo", ["names"], min_area=150) if "bboxes" in tables else None
    compose = A.Compose([*geometry(), A.ToTensorV2()], box_params, A.KeypointParams("xy"))
    theirs = compose(**sample)
    if kind == "dict":
        assert_same(pf.Pipeline(compose)(sample), theirs)
        return
    fields = {name: [value] * 2 for name, value in sample.items() if name != "image"}
    source = [sample] * 2 if kind == "list" else pf.Arrays(np.stack([IMAGE] * 2), **fields)
    batch = pf.Loader(source, compose, batch_size=2, workers=0).peek()
    assert list(batch["names"][1]) == theirs["names"]
    for name in ("image", "mask", *tables):
        np.testing.assert_allclose(batch[name][1], theirs[name], atol=1e-4)


def test_an_untranslated_transform_takes_a_sample_with_no_objects():
    source = pf.Arrays(IMAGE[None], boxes=[CORNERS[:0]], instance_masks=[np.zeros((0, 60, 80), np.uint8)])
    compose = A.Compose([A.PixelDropout(p=1), A.Pad(2, border_mode=4)], A.BboxParams("coco"))
    assert pf.Loader(source, compose, workers=0).peek()["instance_masks"][0].shape == (0, 64, 84)


def test_outlines_are_left_behind_unless_they_are_asked_for():
    outlines = [box[[[0, 1], [2, 1], [2, 3]]] for box in CORNERS]
    source = pf.Arrays(IMAGE[None], boxes=[CORNERS], polygons=[outlines])
    batch = pf.Loader(source, Roll(p=1), workers=0).peek()
    assert [len(outline) for outline in batch["polygons"][0]] == [0] * len(batch["boxes"][0])
    with pytest.raises(pf.SampleError, match="no target like 'polygons'"):
        pf.Loader(source, Roll(p=1), workers=0, fields=("image", "boxes", "polygons")).peek()


def transposed(image, **_):
    height, width = image.shape
    return image.T.reshape(width, height)


def test_an_untranslated_transform_gets_a_grey_image_with_two_axes():
    batch = pf.Loader(pf.Arrays([IMAGE[..., 0]]), A.Compose([A.Lambda(transposed)]), workers=0).peek()
    assert_same(batch["image"][0, 0], IMAGE[..., 0].T)
