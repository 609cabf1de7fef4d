"""A Pipeline's short way, with its plans that are drawn ahead, against the runner, which plans each call afresh."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import albumentations as A
import numpy as np
import pytest
import torch
from helpers import photo_like
from steps.test_every_step import MIXING, NEED_TARGETS, arguments, names_without

import pixfeed as pf
from pixfeed.pipeline import plans_ahead
from pixfeed.pipeline.leading_crop import LeadingCrop
from pixfeed.pipeline.one_sample import SampleRunner
from pixfeed.plan.primitives import Flip, Lut

PHOTO = photo_like(np.random.default_rng(0), 80, 100)
CALLS = 30
STEPS = {
    "sized by the image": [
        pf.RandomResizedCrop(24),
        pf.RandomHorizontalFlip(),
        pf.ColorJitter(0.3),
        pf.Normalize(0.5, 0.2),
    ],
    "blind to sizes": [pf.RandomHorizontalFlip(), pf.RandomInvert(), pf.RandomVerticalFlip()],
    "resized first": [pf.RandomVerticalFlip(), A.Resize(20, 28), pf.RandomAffine(30, fill=7), pf.RandomCrop(24, 4)],
    "resized at times": [A.Resize(20, 28, p=0.5), A.HorizontalFlip(), A.Transpose()],
    "fills on both sides of the cut": [
        pf.RandomApply([pf.Pad(3, fill=9)]),
        pf.ToDtype(torch.float32, True),
        pf.RandomCrop(24),
        pf.Normalize(0.5, 0.2),
        pf.Pad(2, fill=1),
    ],
    "never one size": [pf.RandomRotation(40, expand=True), pf.RandomResize(20, 30), pf.FilterObjects(min_size=5)],
    "nothing random": [pf.Resize(30), pf.CenterCrop(24), pf.Normalize(0.5, 0.2)],
    "bent": [A.Rotate(p=0.7), A.GridDistortion(), A.RandomCrop(24, 24), A.ElasticTransform(20, 5), A.CoarseDropout()],
}


def sample_with_targets(rng, height, width):
    image = PHOTO[:height, :width]
    count = rng.integers(4)
    starts = rng.uniform(0, 0.6, (count, 2)) * (width, height)
    places = rng.uniform(0, 1, (count, 3, 2)) * (width, height)
    return {
        "label": 3,
        "image": image,
        "after": 255 - image,
        "mask": (image[..., 0] // rng.choice([128, 64])).astype(rng.choice(["uint8", "int64"])),
        "depth": image[..., :2] / np.float32(7),
        "boxes": np.hstack([starts, starts + rng.uniform(2, 16, (count, 2))]),
        "box_labels": np.arange(count),
        "keypoints": np.dstack([places, rng.integers(0, 3, (count, 3))]),
        "corners": places[:, 0],
    }


def samples(sizes, left_out):
    rng = np.random.default_rng(1)
    for number in range(CALLS):
        height, width = {"same": (40, 50), "three": (40, 50 + number % 3), "all": (30 + number, 90 - number)}[sizes]
        sample = sample_with_targets(rng, height, width)
        if number % 4 == 1:
            del sample[left_out]
        yield sample["image"] if number % 4 == 2 else sample


def results(steps, given, is_seeded=False):
    pipeline = pf.Pipeline(
        steps, seed=5, skeleton=[(0, 2)], field_kinds={"after": "photo", "depth": "depth", "corners": "points"}
    )
    return [pipeline(sample, number if is_seeded else None) for number, sample in enumerate(given)], pipeline.dropped


def assert_identical(ours, expected):
    assert type(ours) is type(expected)
    if isinstance(ours, dict):
        assert list(ours) == list(expected)
        for name in ours:
            assert_identical(ours[name], expected[name])
    else:
        np.testing.assert_array_equal(ours, expected, strict=True)


def assert_as_the_runner(monkeypatch, steps, given, is_seeded=False, is_short=True):
    with monkeypatch.context() as patch:
        patch.setattr(plans_ahead.PlansAhead, "plan", lambda *_: None)
        expected, expected_dropped = results(steps, given, is_seeded)
    if is_short:
        monkeypatch.delattr(SampleRunner, "run")
    ours, dropped = results(steps, given, is_seeded)
    for one, other in zip(ours, expected, strict=True):
        assert_identical(one, other)
    assert dropped == expected_dropped


@pytest.mark.parametrize("is_seeded", [False, True], ids=["in turn", "seeded"])
@pytest.mark.parametrize("sizes", ["same", "three", "all"])
@pytest.mark.parametrize("name", STEPS)
def test_it_gives_the_runners_bytes(monkeypatch, name, sizes, is_seeded):
    left_out = "keypoints" if name == "never one size" else "boxes"
    assert_as_the_runner(monkeypatch, STEPS[name], list(samples(sizes, left_out)), is_seeded)


@pytest.mark.sweep
@pytest.mark.parametrize("name", names_without(*MIXING, *NEED_TARGETS, "Map", "Views", "CopyPaste"))
def test_every_step_gives_the_runners_bytes_whatever_size_it_was_drawn_for(monkeypatch, name):
    step = getattr(pf, name)(*arguments(name))
    images = [PHOTO[: 30 + number, : 90 - number] for number in range(CALLS)]
    with_masks = [] if step.multiplies else [{"image": image, "mask": image[..., 0] // 64} for image in images]
    given = [*with_masks, *images]
    assert_as_the_runner(monkeypatch, [step, pf.Resize((20, 24)), pf.RandomHorizontalFlip()], given)


CROPS = [pf.RandomResizedCrop(24), pf.RandomCrop(26), A.RandomResizedCrop((20, 28))]
AFTER_CROPS = {
    "nothing": [],
    "flips and values": [pf.RandomHorizontalFlip(), pf.ColorJitter(0.3, 0.3), pf.Normalize(0.5, 0.2)],
    "a warp": [pf.RandomAffine(30, scale=(0.5, 2), interpolation="bilinear", fill=7)],
    "a bend": [A.Transpose(), A.GridDistortion()],
    "a blur": [pf.GaussianBlur(5), pf.Pad(3, padding_mode="reflect")],
    "a crop": [pf.RandomCrop(15), pf.FiveCrop(9)],
}


@pytest.mark.parametrize("is_seeded", [False, True], ids=["in turn", "seeded"])
@pytest.mark.parametrize("after", AFTER_CROPS)
@pytest.mark.parametrize("crop", CROPS, ids=lambda crop: type(crop).__name__)
def test_a_leading_crop_that_is_taken_as_a_view_gives_the_runners_bytes(monkeypatch, crop, after, is_seeded):
    views = []
    view = LeadingCrop.view
    monkeypatch.setattr(LeadingCrop, "view", lambda *arguments: views.append(view(*arguments)) or views[-1])
    given = [PHOTO[: 30 + number, : 90 - number] for number in range(CALLS)]
    given += [PHOTO[..., 0], PHOTO[::-1], PHOTO.astype(np.uint16)[:70]]
    assert_as_the_runner(monkeypatch, [crop, *AFTER_CROPS[after]], given, is_seeded)
    assert sum(one is not None for one in views) > 10


def test_an_image_that_is_too_small_for_a_leading_crop_is_refused():
    pipeline = pf.Pipeline(pf.RandomCrop(26))
    for number in range(CALLS):
        pipeline(PHOTO[: 30 + number])
    with pytest.raises(pf.SampleError, match="20 x 100"):
        pipeline(PHOTO[:20])


def test_a_step_may_decide_by_the_masks_of_several_crops(monkeypatch):
    given = [{"image": PHOTO, "mask": PHOTO[..., 0] // 200}] * 3
    assert_as_the_runner(monkeypatch, [pf.FiveCrop(30), pf.CropNonEmptyMaskIfExists(8, 8)], given, is_short=False)


@pytest.mark.parametrize("sizes", ["same", "all"])
@pytest.mark.parametrize("step", [pf.TenCrop(9), pf.NRandomCrop(9, 3, flatten=False)], ids=str)
def test_several_crops_of_an_array_are_the_runners(monkeypatch, step, sizes):
    given = [sample for sample in samples(sizes, "boxes") if isinstance(sample, np.ndarray)] * 4
    assert_as_the_runner(monkeypatch, [pf.RandomResizedCrop(20), step, pf.RandomInvert()], given)


MASK_CROPS = {
    "first": [pf.CropNonEmptyMaskIfExists(8, 9), pf.RandomHorizontalFlip(), pf.Pad(1), pf.Normalize(0.5, 0.2)],
    "after padding": [pf.RandomAffine(40), pf.Pad(9), pf.CropNonEmptyMaskIfExists(8, 9, ignore_values=[2])],
    "after a step's own fill": [A.Rotate(fill_mask=3, p=1), A.CropNonEmptyMaskIfExists(8, 9, p=0.6), A.Transpose()],
    "balanced": [pf.RandomResize(20, 60), pf.Pad(5), pf.ClassBalancedCrop(32, 0.5), pf.RandomInvert()],
    "in a choice": [pf.RandomChoice([pf.ClassBalancedCrop(12), pf.CropNonEmptyMaskIfExists(9, 9), pf.Resize(7)])],
    "twice": [pf.ClassBalancedCrop(24), pf.RandomVerticalFlip(), pf.CropNonEmptyMaskIfExists(4, 4)],
}


@pytest.mark.parametrize("is_seeded", [False, True], ids=["in turn", "seeded"])
@pytest.mark.parametrize("name", MASK_CROPS)
def test_steps_decide_by_each_calls_own_mask(monkeypatch, name, is_seeded):
    given = [sample for sample in samples("three", "boxes") if isinstance(sample, dict)]
    for number, sample in enumerate(given):
        dtype = ("uint8", "int64", "bool", "float32")[number % 4]
        sample["mask"] = np.roll(sample["mask"], 3 * number, axis=1).astype(dtype)
    assert_as_the_runner(monkeypatch, MASK_CROPS[name], given, is_seeded)


@pytest.mark.parametrize("step", [pf.RandomIoUCrop(), pf.CropNonEmptyMaskIfExists(8, 8), pf.FiveCrop(9)], ids=str)
def test_steps_that_decide_by_targets_or_multiply_them_still_do(monkeypatch, step):
    rng = np.random.default_rng(2)
    given = [sample_with_targets(rng, 40, 50) for _ in range(12)]
    names = ("image", "mask") if step.multiplies else ("image", "mask", "boxes")
    assert_as_the_runner(monkeypatch, step, [{name: one[name] for name in names} for one in given], is_short=False)


@pytest.mark.parametrize(
    "image",
    [
        PHOTO[..., 0],
        PHOTO[..., ::-1],
        PHOTO[::-1, ::2],
        PHOTO[:, :1],
        PHOTO[:, 3, None, 1],
        np.moveaxis(np.moveaxis(PHOTO, 2, 0).copy(), 0, 2),
        np.broadcast_to(PHOTO[:1, :, :1], PHOTO.shape),
        np.frombuffer(bytes(1) + PHOTO.astype(np.uint16).tobytes(), np.uint16, offset=1).reshape(PHOTO.shape),
    ],
    ids=["grey", "reversed", "strided", "a column", "a grey column", "planes", "broadcast", "unaligned"],
)
def test_it_reads_any_layout(monkeypatch, image):
    given = [{"image": image, "mask": image}] * 4
    assert_as_the_runner(monkeypatch, [pf.RandomHorizontalFlip(), pf.Pad(1), pf.Resize((9, 7))], given)


@pytest.mark.parametrize("name", ["resized first", "resized at times", "bent"])
def test_a_mask_of_planes_moves_as_they_do(monkeypatch, name):
    planes = np.moveaxis(np.stack([PHOTO[..., number % 3] // (number + 2) for number in range(5)]), 0, 2)
    assert_as_the_runner(monkeypatch, STEPS[name], [{"image": PHOTO, "mask": planes}] * 12)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"boxes": [[9, 2, 3, 4]]}, "ends before it starts"),
        ({"boxes": [[1, 2, 3, np.nan]]}, "not finite"),
        ({"boxes": [[1, 2, 3, 4]], "box_labels": [1, 2]}, "each object needs both"),
        ({"boxes": [[0, 0, 2, 2]], "scores": [0.5]}, "has a value for each object"),
        ({"keypoints": np.full((1, 2, 3), 40)}, "must trade places"),
        ({"mask": PHOTO[:7, :20, 0]}, "mask has shape"),
        ({"image": PHOTO.astype(np.float32)}, "well outside 0 to 1"),
        ({"image": np.zeros((3, 80, 100), np.uint8)}, "channels-first"),
        ({"image": PHOTO[:0]}, "no empty axis"),
    ],
)
def test_what_is_wrong_is_refused_although_plans_are_drawn_ahead(fields, message):
    is_for_objects = "scores" in fields
    pipeline = pf.Pipeline([pf.RandomHorizontalFlip(1), pf.ColorJitter(0.3), *[pf.CenterCrop(9)] * is_for_objects])
    for _ in range(3):
        pipeline(PHOTO)
        pipeline(PHOTO / np.float32(255))
    with pytest.raises((pf.SampleError, ValueError), match=message):
        pipeline({"image": PHOTO, **fields})


def test_a_users_step_may_go_by_sizes_or_by_a_generator_of_its_own():
    class FlipWide(pf.Step):
        def draw(self, rng, images):
            return [Flip(horizontal=images.width > images.height)]

    @dataclass(frozen=True)
    class Paint(pf.Step):
        generator = np.random.default_rng(0)

        def draw(self, rng, images):
            return [Lut(self.generator.integers(0, 256, (len(images.samples), 1, 1)).repeat(256, axis=2))]

    pipeline = pf.Pipeline(FlipWide())
    for width in range(70, 90):
        assert_identical(pipeline(PHOTO[:, :width]), PHOTO[:, :width][:, :: -1 if width > 80 else 1])
    pipeline = pf.Pipeline(Paint())
    assert len({pipeline(PHOTO).item(0) for _ in range(20)}) > 15


def test_threads_get_each_calls_result_once():
    given = [PHOTO[:40, :50]] * 200
    pipeline = pf.Pipeline(STEPS["resized first"], seed=5)
    with ThreadPoolExecutor(4) as pool:
        ours = Counter(image.tobytes() for image in pool.map(pipeline, given))
    assert ours == Counter(image.tobytes() for image in results(STEPS["resized first"], given)[0])
