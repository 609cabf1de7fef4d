"""One sweep over every public step, which it finds by itself. A new step fails here until it has arguments below."""

import os
import pickle
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import assert_same, photo_like, run_python
from planning import Nothing, plan_for
from torchvision import transforms as v1
from torchvision.transforms import v2

import pixfeed as pf
from pixfeed.backends.cuda.schedule import has_gpu_lowering


def is_step_class(value):
    return isinstance(value, type) and issubclass(value, pf.Step) and value is not pf.Step


ALL_NAMES = [name for name in pf.__all__ if is_step_class(getattr(pf, name))]
NAMES = [name for name in ALL_NAMES if name != "LinearTransformation"]  # its matrix would take 140 MB here
MIXING = ("MixUp", "CutMix", "Mosaic", "MixUpObjects", "CopyPaste")  # these need a batch
HOLDERS = ("Map", "RandomApply", "RandomChoice", "RandomOrder", "Views")  # of functions, or of other steps
# These leave the image as it is.
FOR_TARGETS_ONLY = ("DropSlivers", "FilterObjects", "JointHeatmaps", "MaskStride", "PoseTargets")
NEED_TARGETS = (
    "ClassBalancedCrop",
    "CropNonEmptyMaskIfExists",
    "JointHeatmaps",
    "PersonCrop",
    "PoseTargets",
    "RandomIoUCrop",
    "TopDownCrop",
)
ONLY_ON_THE_CPU = ("AugMix", "Clahe")
HEIGHT = 37
WIDTH = 53
SEEDS = range(4)


def names_without(*left_out):
    return [name for name in NAMES if name not in left_out]


def darkened(sample, rng):
    return sample | {"image": sample["image"] // 2}


def arguments(name, library=pf):
    """Return arguments with which a step draws at random, if it can. One that is not listed needs none."""
    inner_steps = [library.RandomInvert(), library.Pad(2)]
    by_name = {
        "Affine": ((0.8, 1.2), 0.1, None, (-20, 20)),
        "CenterCrop": (24,),
        "ClassBalancedCrop": (24,),
        "ColorJitter": (0.4, 0.4, 0.4, 0.1),
        "CopyPaste": (1, 2),
        "CropNonEmptyMaskIfExists": (20, 24),
        "FiveCrop": (24,),
        "FixedSizeCrop": ((45, 24),),
        "GaussianBlur": (3,),
        "ImageCompression": ("jpeg", (10, 60)),
        "JPEG": ((10, 60),),
        "Letterbox": (24,),
        "LetterboxToStride": (24, 8),
        "AspectBuckets": ([(24, 20)],),
        "LongestMaxSize": ([24, 30],),
        "Map": (darkened,),
        "Mosaic": (24,),
        "NRandomCrop": (24,),
        "Normalize": ((0.5,), (0.2,)),
        "Pad": (3,),
        "PadIfNeeded": (45, 60, None, None, "random"),
        "PersonCrop": (24,),
        "RandomAdjustSharpness": (3,),
        "RandomAffine": (20, (0.1, 0.2), (0.8, 1.1), 9),
        "RandomApply": (inner_steps,),
        "RandomChoice": (inner_steps,),
        "RandomCrop": (24,),
        "RandomGrayscale": (0.5,),
        "RandomOrder": (inner_steps,),
        "RandomPosterize": (3,),
        "RandomResize": (20, 30),
        "RandomResizedCrop": (24,),
        "RandomRotation": (24,),
        "RandomShortestSize": ([20, 24, 30],),
        "RandomSolarize": (100,),
        "Resize": (24,),
        "ScaleJitter": ((40, 30),),
        "SmallestMaxSize": ([24, 30],),
        "TenCrop": (24,),
        "ToDtype": (torch.float32, True),
        "TopDownCrop": ((32, 24),),
        "YoloWarp": (24, 20),
        "Views": ([pf.RandomCrop(9)], [pf.RandomInvert()]),
    }
    return by_name.get(name, ())


# Arguments with which torchvision's step is one operation, and always gives the same image.
FIXED = {
    "CenterCrop": {"size": 24},
    "ColorJitter": {"contrast": (1.4, 1.4)},
    "FiveCrop": {"size": 24},
    "GaussianBlur": {"kernel_size": 5, "sigma": 1.1},
    "GaussianNoise": {"mean": 0.2, "sigma": 0},
    "Grayscale": {},
    "JPEG": {"quality": 10},
    "Pad": {"padding": 3},
    "RandomAdjustSharpness": {"sharpness_factor": 3, "p": 1},
    "RandomAffine": {"degrees": (180, 180)},
    "RandomAutocontrast": {"p": 1},
    "RandomCrop": {"size": (HEIGHT + 4, WIDTH + 4), "padding": 2},
    "RandomEqualize": {"p": 1},
    "RandomGrayscale": {"p": 1},
    "RandomHorizontalFlip": {"p": 1},
    "RandomInvert": {"p": 1},
    "RandomPosterize": {"bits": 3, "p": 1},
    "RandomResizedCrop": {"size": 24, "scale": (1, 1), "ratio": (WIDTH / HEIGHT, WIDTH / HEIGHT)},
    "RandomResize": {"min_size": 24, "max_size": 25},
    "RandomShortestSize": {"min_size": 24},
    "RandomRotation": {"degrees": (180, 180)},
    "RandomSolarize": {"threshold": 100, "p": 1},
    "RandomVerticalFlip": {"p": 1},
    "Resize": {"size": 24},
    "ScaleJitter": {"target_size": (40, 30), "scale_range": (1.5, 1.5)},
    "TenCrop": {"size": 24},
    "ToDtype": {"dtype": torch.float32, "scale": True},
}
# These always give the same image only if they do nothing. With these arguments they can give so few that both
# libraries are run until they have given them all. Each has its arguments, and the number of those images.
FEW_OUTCOMES = {
    "RandomChannelPermutation": ({}, 6),
    "RandAugment": ({"num_ops": 1}, 23),
    "RandomErasing": ({"p": 1, "scale": (0.8, 0.8), "ratio": (0.7, 0.7), "value": (9, 99, 199)}, 35),
    "RandomPerspective": ({"distortion_scale": 0.06, "p": 1}, 256),
    "RandomZoomOut": ({"fill": (9, 99, 199), "side_range": (1.1, 1.1), "p": 1}, 15),
}
# These draw in ways that no argument narrows, or need floats or a batch. Their own files compare them.
COMPARED_ELSEWHERE = (
    "AugMix",
    "AutoAugment",
    "CutMix",
    "ElasticTransform",
    "MixUp",
    "Normalize",
    "RandomApply",
    "RandomChoice",
    "RandomIoUCrop",
    "RandomOrder",
    "RandomPhotometricDistort",
    "TrivialAugmentWide",
)
# The arguments that only pixfeed's step has, with which it does what torchvision's does.
AS_TORCHVISION = {
    "FiveCrop": {"flatten": False},
    "TenCrop": {"flatten": False},
    "RandomPerspective": {"antialias": False},
}


def make_step(name):
    return getattr(pf, name)(*arguments(name))


def pickled_copy(value):
    return pickle.loads(pickle.dumps(value))


def samples():
    rng = np.random.default_rng(0)
    return [
        {
            "image": photo_like(rng, HEIGHT, WIDTH),
            "boxes": np.float32([[9, 8, 40, 30]]),
            "keypoints": np.float32([[[20, 20, 2]]]),
            "mask": np.tri(HEIGHT, WIDTH, dtype=np.uint8),
        }
        for _ in range(6)
    ]


def joined_bytes(views):
    return b"".join(view.tobytes() for view in views)


def images_of(step, **options):
    """Return the bytes of each image that a Loader makes of the samples. A sample's views are joined."""
    all_samples = samples()
    columns = {name: [sample[name] for sample in all_samples] for name in all_samples[0]}
    if isinstance(step, pf.CopyPaste):
        columns["polygons"] = [[np.float32([[9, 8], [40, 8], [9, 30]])]] * len(all_samples)
    source = pf.Arrays(**columns)
    found = []
    for (images,) in pf.Loader(source, step, ragged="list", layout="NHWC", fields=("image",), seed=0, **options):
        views = images if isinstance(images[0], list) else [images]
        found += map(joined_bytes, zip(*views, strict=True))
    return found


def by_torchvision(transform, image):
    """Return what one of torchvision's transforms makes of an (H, W, C) array, in that form. Crops are stacked."""
    result = transform(torch.from_numpy(image).permute(2, 0, 1))
    if isinstance(result, tuple):
        result = torch.stack(result)
    return result.movedim(-3, -1).numpy()


def is_near(image, expected):
    """Tell whether two images are within two levels of each other, or if they are floats, all but equal."""
    if (image.shape, image.dtype) != (expected.shape, expected.dtype):
        return False
    tolerance = 2 if expected.dtype == np.uint8 else 1e-6
    return abs(image.astype(float) - expected).max() <= tolerance


@pytest.mark.parametrize("name", names_without(*FOR_TARGETS_ONLY))
def test_its_arguments_change_the_image(name):
    """Otherwise the tests below would compare an image with itself."""
    step = make_step(name)
    assert images_of(step, batch_size=6) != images_of([], batch_size=6)
    if name in (*MIXING, "Views"):
        return
    sample = samples()[0]
    for steps in ([step], [Nothing(), step]):  # each place in the list has its own random numbers
        outputs = [pf.Pipeline(steps)(sample, seed)["image"] for seed in SEEDS]
        assert not all(is_near(output, sample["image"]) for output in outputs)


@pytest.mark.parametrize("name", names_without(*HOLDERS))
def test_it_keeps_its_own_form_of_each_argument(name):
    """So it is a value: it can be hashed, compared and retyped, and the caller's arrays are the caller's again."""
    step = make_step(name)
    given = {field.name: getattr(step, field.name) for field in fields(step)}
    given |= {"fill": (1, 2, 3)} if "fill" in given else {}
    step = replace(step, **given)
    of_arrays = replace(step, **{key: np.array(value) for key, value in given.items() if isinstance(value, tuple)})
    assert {step} == {of_arrays, eval(str(step), vars(pf))}


@pytest.mark.parametrize("name", names_without(*HOLDERS))
def test_an_error_names_the_bad_argument(name):
    step = make_step(name)
    for field in fields(step):
        if field.name != "inplace":  # which is ignored
            with pytest.raises((TypeError, ValueError), match=rf"\b{field.name}\b"):
                replace(step, **{field.name: "wrong"})


@pytest.mark.parametrize("name", NAMES)
def test_it_repeats_pickles_and_is_the_same_in_any_batch(name):
    step = make_step(name)
    assert pickled_copy(step) == step
    assert str(step).startswith(f"{name}(")
    expected = images_of(step, batch_size=6, threads=1)
    assert images_of(pickled_copy(step), batch_size=6 if name in MIXING else 1, threads=3) == expected
    if name in MIXING:
        return

    sample = samples()[0]
    sample["image"].flags.writeable = False
    output = pickled_copy(pf.Pipeline(step))(sample, 0)["image"]
    views = output if isinstance(output, list) else [output]
    assert b"".join(expected).startswith(joined_bytes(views))
    assert not any(np.shares_memory(view, sample["image"]) for view in views)
    assert_same(sample["image"], samples()[0]["image"])


@pytest.mark.parametrize(
    "name", [name for name in names_without(*FEW_OUTCOMES, *COMPARED_ELSEWHERE) if hasattr(v2, name)]
)
def test_it_is_within_two_levels_of_torchvision(name):
    image = samples()[0]["image"]
    expected = by_torchvision(getattr(v2, name)(**FIXED[name]), image)
    assert not is_near(image, expected), "these arguments do nothing"
    pipeline = pf.Pipeline(getattr(pf, name)(**FIXED[name]))
    for _ in range(3):  # later calls take plans that were drawn ahead
        assert is_near(pipeline(image), expected)


def every_outcome(augment, count):
    """Call a function until it has given `count` different images, and return those."""
    outcomes = {}
    for _ in range(50 * count):
        outcome = augment()
        outcomes[outcome.tobytes()] = outcome
        if len(outcomes) == count:
            return list(outcomes.values())
    pytest.fail(f"it gave only {len(outcomes)} different images, of {count}")


@pytest.mark.parametrize("name", FEW_OUTCOMES)
def test_it_can_give_the_images_that_torchvision_can_within_two_levels(name):
    options, count = FEW_OUTCOMES[name]
    assert count > 1, "these arguments may do nothing"
    image = samples()[0]["image"]
    transform = getattr(v2, name)(**options)
    pipeline = pf.Pipeline(getattr(pf, name)(**options, **AS_TORCHVISION.get(name, {})), seed=0)
    theirs = every_outcome(lambda: by_torchvision(transform, image), count)
    ours = every_outcome(lambda: pipeline(image), count)

    # A bilinear warp agrees with torchvision's only away from the image's borders.
    compared = np.s_[3:-3, 3:-3] if name == "RandomPerspective" else np.s_[:]
    matches = np.array([[is_near(one[compared], other[compared]) for other in theirs] for one in ours])
    assert matches.any(axis=1).all(), "one of pixfeed's images is like none of torchvision's"
    assert matches.any(axis=0).all(), "one of torchvision's images is like none of pixfeed's"


@pytest.mark.parametrize(
    ("library", "name"), [(library, name) for library in (v1, v2) for name in NAMES if hasattr(library, name)]
)
def test_torchvisions_own_translates_to_it(library, name):
    transform = getattr(library, name)(*arguments(name, library))
    [translated] = pf.Loader(pf.Arrays([samples()[0]["image"]]), transform, seed=0).steps
    step = getattr(pf, name)(*arguments(name), **AS_TORCHVISION.get(name, {}))
    assert images_of(translated, batch_size=3) == images_of(step, batch_size=3)


@pytest.mark.parametrize("name", names_without(*MIXING, "PoseTargets", "Views"))
def test_fusing_it_with_colour_changes_nothing(name):
    before = pf.ColorJitter(0.3, 0.3, 0.3, 0.1)
    step = make_step(name)
    after = [] if name == "Normalize" else [pf.RandomSolarize(1, p=1)]  # colour steps cannot follow Normalize
    sample = samples()[0]
    for seed in SEEDS:
        jittered = pf.Pipeline(before)(sample, seed)
        stepped = pf.Pipeline([Nothing(), step])(jittered, seed)["image"]
        finish = pf.Pipeline(after)
        has_crops = stepped.ndim == 4
        expected = np.stack([finish(crop) for crop in stepped]) if has_crops else finish(stepped)
        assert_same(pf.Pipeline([before, step, *after])(sample, seed)["image"], expected)


@pytest.mark.parametrize("name", names_without(*MIXING, *NEED_TARGETS, "Views"))
def test_a_bare_array_gives_what_it_does_in_a_dict(name):
    pipeline = pf.Pipeline(make_step(name))
    image = samples()[0]["image"]
    for seed in SEEDS:
        assert_same(pipeline(image, seed), pipeline({"image": image}, seed)["image"])


@pytest.mark.sweep
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter's idle lanes divide by zero
@pytest.mark.parametrize("name", names_without(*FOR_TARGETS_ONLY, *MIXING, "Map", "Views"))
def test_a_gpu_runs_it_and_gives_the_cpus_pixels(name):
    """With no GPU, its kernels run in Triton's interpreter. Where roundings add up, a few values may differ more."""
    pytest.importorskip("triton")
    step = make_step(name)
    if hasattr(step, "p") and isinstance(step.p, float):
        step = replace(step, p=1.0)
    two = samples()[:2]
    source = pf.Arrays(**{field: [sample[field] for sample in two] for field in two[0]})
    options = {"batch_size": 2, "ragged": "list", "to": "torch", "fields": ("image",), "seed": 0}
    [on_gpu], [on_cpu] = (pf.Loader(source, step, device=device, **options).peek() for device in ("cuda", "cpu"))
    for image, expected in zip(on_gpu, on_cpu, strict=True):
        assert image.shape == expected.shape
        level = 1 if expected.dtype == torch.uint8 else 1e-5
        assert ((image.cpu().double() - expected).abs() > level).double().mean() < 0.01
    if name not in NEED_TARGETS:
        assert has_gpu_lowering(plan_for([step])) == (name not in ONLY_ON_THE_CPU)


def test_plans_drawn_ahead_are_fresh_and_evenly_spread():
    pipeline = pf.Pipeline([pf.RandomCrop((1, 1)), pf.RandomApply([pf.Pad(1)])])
    ramp = np.arange(20, dtype=np.uint8)[None]
    outputs = [pipeline(ramp[:, : 20 - number % 2]) for number in range(4000)]  # two sizes take turns
    places_in_the_wider = [output.max() for output in outputs[::2]]
    assert np.bincount(places_in_the_wider).tolist() == pytest.approx([100] * 20, abs=45)
    assert np.mean([len(output) == 3 for output in outputs]) == pytest.approx(0.5, abs=0.04)
    for _ in range(3):
        with pytest.raises(pf.SampleError, match="smaller than"):
            pf.Pipeline(pf.RandomCrop(2))(ramp)


def test_a_forked_child_does_not_repeat_plans_drawn_ahead():
    program = """
        import os, numpy as np, pixfeed as pf
        pipeline = pf.Pipeline(pf.RandomCrop(1))
        ramp = np.arange(60000, dtype=np.uint16)[None]
        for _ in range(30):
            pipeline(ramp)
        if os.fork():
            os.wait()
        print([pipeline(ramp).item() for _ in range(5)])
    """
    assert len(set(run_python(program, env=os.environ).splitlines())) == 2


def test_the_manual_lists_and_shows_every_step():
    docs = Path(__file__).parents[2] / "docs"
    text = (docs / "steps.md").read_text() + (docs / "extending.md").read_text()
    assert [name for name in ALL_NAMES if f"`{name}" not in text] == [], "add a row to docs/steps.md"
    assert [name for name in ALL_NAMES if not (docs / f"gallery/{name}.jpg").exists()] == [], "run make_gallery.py"
