"""Fusing steps changes no pixel."""

import numpy as np
import pytest
from helpers import assert_same, photo_like, pillow_pixels, save_jpeg
from own_primitives import planar
from PIL import Image
from planning import Nothing, plan_for, step_by_step

import pixfeed as pf
from pixfeed.backends.cpu.backend import CpuBackend
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.locations import InArrays, InBytes
from pixfeed.decoders.records import INDEX_WRITTEN
from pixfeed.errors import BadSample
from pixfeed.plan.draft import Draft
from pixfeed.plan.primitives import (
    BORDERS,
    RESIZE_FILTERS,
    Conventions,
    Convert,
    Erase,
    Flip,
    Measure,
    Repeat,
    Rescale,
    Warp,
    Window,
)
from pixfeed.plan.table import CONVERT, COPY, RESAMPLE


def random_step(rng):
    size = rng.integers(1, 70, 2).tolist()
    mode = str(rng.choice(BORDERS))
    resampling = {"interpolation": str(rng.choice(RESIZE_FILTERS)), "antialias": bool(rng.integers(4))}
    steps = [
        pf.Resize(size, **resampling),
        pf.Resize(size[0], max_size=90, **resampling),
        pf.RandomResizedCrop(size, **resampling),
        pf.CenterCrop(size),
        pf.RandomCrop(size, int(rng.integers(5)), True, int(rng.integers(256)), mode),
        pf.Pad(rng.integers(0, 25, 4).tolist(), int(rng.integers(256)), mode),
        pf.RandomHorizontalFlip(0.8),
        pf.RandomVerticalFlip(0.8),
    ]
    return steps[rng.integers(len(steps))]


def random_conversion(rng, dtype):
    if rng.random() >= 0.7:
        return pf.ToDtype("uint16")
    if dtype == np.float32:  # these floats go up to 256, while integers are first divided by their maximum
        return pf.Normalize(102, 77)
    return pf.Normalize(0.4, 0.3)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("is_planar", [False, True])
def test_random_chains_equal_their_steps_one_by_one(dtype, is_planar, rng):
    for seed in range(150):
        image = (rng.random((*rng.integers(1, 80, 2), rng.choice([1, 2, 3, 3, 4, 7]))) * 256).astype(dtype)
        image = planar(image) if is_planar else image
        before = image.copy()
        steps = [random_step(rng) for _ in range(rng.integers(1, 7))]
        if rng.random() < 0.4:
            conversion = random_conversion(rng, dtype)
            steps.insert(rng.integers(len(steps) + 1), conversion)
        expected = step_by_step(steps, before, seed)
        assert_same(pf.Pipeline(steps)(image, seed), expected)
        assert_same(pf.Loader(pf.Arrays([image]), steps, seed=seed).peek()["image"][0], expected.transpose(2, 0, 1))
        assert_same(image, before)


def test_random_chains_on_jpegs_equal_those_on_their_pixels(rng):
    for seed in range(200):
        image = photo_like(rng, *rng.integers(1, 150, 2))
        image = image[..., 0] if seed % 5 == 0 else image
        data = save_jpeg(image, subsampling=seed % 3, orientation=int(rng.integers(1, 9)))
        steps = [random_step(rng) for _ in range(rng.integers(1, 5))]
        if seed % 2:
            steps.append(pf.Pad(1, (1, 2, 3)))
        steps.insert(rng.integers(len(steps) + 1), pf.Normalize((0.1, 0.2, 0.3), 0.5) if seed % 4 == 0 else Nothing())
        assert_same(pf.Pipeline(steps)(data, seed), pf.Pipeline(steps)(pillow_pixels(data), seed))


def test_conversions_merge_without_changing_their_meaning(rng):
    image = photo_like(rng, 9, 30)
    steps = [
        pf.ToDtype("float32", scale=True),
        pf.RandomHorizontalFlip(1),
        pf.Normalize(0.5, 0.25),
        pf.ToDtype("float16"),
    ]
    np.testing.assert_allclose(pf.Pipeline(steps)(image), (image[:, ::-1] / 255 - 0.5) / 0.25, atol=1e-3)
    steps = [pf.Normalize(0.5, 0.1), pf.ToDtype("uint8"), pf.ToDtype("float32")]
    assert_same(pf.Pipeline(steps)(image), step_by_step(steps, image, 0))


@pytest.mark.parametrize(
    ("steps", "opcodes"),
    [
        ([pf.CenterCrop(9)], [CONVERT]),
        ([pf.Pad(4), pf.RandomCrop(302), *pf.recipes.cifar()[1:]], [COPY, CONVERT]),
        (
            [pf.RandomVerticalFlip(1), pf.RandomCrop(200), pf.Resize(99), pf.CenterCrop(50), *pf.recipes.cifar()[1:]],
            [RESAMPLE, CONVERT],
        ),
        ([pf.Resize(99), pf.Resize(50)], [RESAMPLE, RESAMPLE, CONVERT]),
    ],
)
def test_what_fuses(steps, opcodes):
    plan = plan_for(steps)
    assert plan.operations["opcode"][0, : plan.rows["count"][0]].tolist() == opcodes


def test_only_the_needed_window_is_read():
    assert plan_for([pf.CenterCrop(10)]).regions.item() == (145, 195, 155, 205)
    assert plan_for([pf.Resize(150), pf.CenterCrop(10)]).regions.item() == (139, 189, 161, 211)


def run(draft, inputs):
    plan = draft.finish()
    backend = CpuBackend([plan], inputs)
    outputs = [np.empty((h, w, 3), plan.dtype) for h, w in zip(plan.height, plan.width, strict=True)]
    for slot, output in enumerate(outputs):
        backend.aim(slot, output[None])
    assert backend.run(0, len(inputs.table)) == []
    return plan, outputs


def test_rows_with_different_operations(rng):
    images = [photo_like(rng, 20, 30) for _ in range(4)]
    inputs = Inputs(InArrays(images))
    draft = Draft(inputs.images)
    draft.add(Rescale(11, 13), np.array([1, 3]))
    draft.add(Window(-2, -2, np.array([24, 15]), np.array([34, 17]), "edge"), np.array([2, 3]))
    draft.add(Flip(vertical=True), np.array([3]))
    plan, outputs = run(draft, inputs)
    assert plan.rows["count"].tolist() == [1, 2, 2, 3]
    resized = [np.asarray(Image.fromarray(image).resize((13, 11), Image.BILINEAR)) for image in images]
    edges = ((2, 2), (2, 2), (0, 0))
    expected = [images[0], resized[1], np.pad(images[2], edges, "edge"), np.pad(resized[3], edges, "edge")[::-1]]
    for output, wanted in zip(outputs, expected, strict=True):
        assert_same(output, wanted)


@pytest.mark.parametrize("primitive", [Convert("float32", gain=(2,)), Repeat(2), Measure()])
def test_what_changes_every_row_is_refused_for_only_some(primitive):
    draft = Draft(Inputs(InArrays(np.zeros((3, 6, 6, 3), np.uint8))).images)
    with pytest.raises(BadSample, match=f"{type(primitive).__name__}, which must apply to every image or to none"):
        draft.add(primitive, np.array([0, 2]))
    draft.add(primitive, np.arange(3))


@pytest.mark.parametrize(
    ("primitive", "message"),
    [
        (Window(0, 0, 9, 9, "wrap"), "a Window's border must be one of 'constant'"),
        (Rescale(9, 9, "cubic"), "a Rescale's interpolation must be one of 'nearest'"),
        (Warp(np.eye(3), 9, 9, "lanczos"), "a Warp's interpolation must be one of 'nearest'"),
        (Repeat(0), "a Repeat's count must be from 1"),
    ],
)
def test_a_primitives_wrong_argument_is_named(primitive, message):
    with pytest.raises(ValueError, match=message):
        Draft(Inputs(InArrays(np.zeros((1, 6, 6, 3), np.uint8))).images).add(primitive)


def test_work_in_place_on_bytes_leaves_the_other_rows_as_they_are():
    images = np.full((2, 4, 4, 3), 0.2, np.float32)
    inputs = Inputs(InArrays(images))
    draft = Draft(inputs.images)
    draft.add(Erase(0, 0, 2, 4, fill=(255,)), np.array([0]), Conventions(through_bytes=True))
    _, (erased, other) = run(draft, inputs)
    np.testing.assert_allclose(erased[:, 0, 0], [1, 1, 0.2, 0.2], atol=1e-6)
    assert_same(other, images[1])


@pytest.mark.parametrize("progressive", [False, True])
def test_two_rows_from_one_source_share_one_decode(progressive, rng):
    files = [save_jpeg(photo_like(rng, 90, 120), progressive=progressive) for _ in range(2)]
    inputs = Inputs(InBytes(files))
    draft = Draft(inputs.images)
    draft.add(Repeat(2))
    draft.add(Window(np.array([5, 60, 0, 0]), np.array([70, 10, 0, 0]), 20, 30))
    records = np.empty((2, inputs.table["index"]["size"][0]), np.uint8)
    inputs.table["index"]["fresh"] = [record.ctypes.data for record in records]
    plan, outputs = run(draft, inputs)
    assert plan.regions.tolist() == [(5, 10, 80, 100), (0, 0, 20, 30)]
    assert (inputs.table["index"]["outcome"] == INDEX_WRITTEN).all() != progressive
    first, second = map(pillow_pixels, files)
    expected = [first[5:25, 70:100], first[60:80, 10:40], second[:20, :30], second[:20, :30]]
    for output, wanted in zip(outputs, expected, strict=True):
        assert_same(output, wanted)


def test_a_late_row_may_have_more_operations_than_all_the_first():
    """A large plan's table is sized by its first rows."""
    count = 3000
    draft = Draft(Inputs(InArrays(np.zeros((count, 6, 6, 3), np.uint8))).images)
    draft.add(Rescale(4, 4), np.array([2500]))
    draft.add(Rescale(5, 5), np.array([2500, 2501]))
    plan = draft.finish()
    opcodes = [plan.operations[row]["opcode"][: plan.rows["count"][row]].tolist() for row in (0, 2500, 2501, 2502)]
    assert opcodes == [[CONVERT], [RESAMPLE, RESAMPLE, CONVERT], [RESAMPLE, CONVERT], [CONVERT]]
