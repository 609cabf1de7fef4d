"""One sweep over every public step, which it finds by itself. A new step fails here until it has arguments below."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import assert_same, photo_like, run_python
from planning import Nothing
from torchvision import transforms as v1
from torchvision.transforms import v2

import pixfeed as pf

NAMES = [
    name
    for name in pf.__all__
    if isinstance(kind := getattr(pf, name), type) and issubclass(kind, pf.Step) and kind is not pf.Step
]


def unchanged(sample, rng):
    return sample


def arguments(name, library=pf):
    """Arguments with which it draws at random."""
    return {
        **dict.fromkeys(("Resize", "CenterCrop", "RandomCrop", "RandomResizedCrop", "FiveCrop", "TenCrop"), (24,)),
        **dict.fromkeys(("NRandomCrop", "Letterbox", "PersonCrop", "Mosaic", "RandomRotation"), (24,)),
        **dict.fromkeys(("Pad", "RandomPosterize", "RandomAdjustSharpness", "GaussianBlur"), (3,)),
        **dict.fromkeys(("RandomApply", "RandomChoice"), ([library.RandomInvert(), library.Pad(2)],)),
        "RandomAffine": (20, (0.1, 0.2), (0.8, 1.1), 9),
        "ScaleJitter": ((40, 30),),
        "ColorJitter": (0.4, 0.4, 0.4, 0.1),
        "RandomSolarize": (100,),
        "Normalize": ((0.5,), (0.2,)),
        "ToDtype": (torch.float32, True),
        "Map": (unchanged,),
        "Views": ([pf.RandomCrop(9)], [pf.RandomInvert()]),
    }.get(name, ())


# Arguments with which torchvision's step is one operation and draws nothing.
FIXED = {
    **{
        name: arguments(name) for name in ("Resize", "CenterCrop", "Pad", "FiveCrop", "TenCrop", "ToDtype", "Grayscale")
    },
    **{name: (*arguments(name), 1) for name in ("RandomHorizontalFlip", "RandomVerticalFlip", "RandomGrayscale")},
    **{name: (*arguments(name), 1) for name in ("RandomInvert", "RandomAutocontrast", "RandomEqualize")},
    **{name: (*arguments(name), 1) for name in ("RandomSolarize", "RandomPosterize", "RandomAdjustSharpness")},
    "RandomCrop": ((41, 57), 2),
    "RandomResizedCrop": (24, (1, 1), (53 / 37, 53 / 37)),
    "RandomRotation": ((180, 180),),
    "RandomAffine": ((180, 180),),
    "RandomPerspective": (0, 1, v2.InterpolationMode.NEAREST),
    "RandomZoomOut": (0, (1, 1)),
    "ScaleJitter": ((40, 30), (1.5, 1.5)),
    "ColorJitter": (None, (1.4, 1.4)),
    "GaussianBlur": (5, 1.1),
    "GaussianNoise": (0.2, 0),
    "RandomErasing": (0,),
    "RandAugment": (0,),
}
# These draw in ways that no argument fixes, or need floats or a batch. Their own files compare them.
COMPARED_ELSEWHERE = {
    "Normalize",
    "RandomIoUCrop",
    "RandomApply",
    "RandomChoice",
    "TrivialAugmentWide",
    "AutoAugment",
    "MixUp",
    "CutMix",
}
MIXING = ("MixUp", "CutMix", "Mosaic")


def samples():
    rng = np.random.default_rng(0)
    return [
        {
            "image": photo_like(rng, 37, 53),
            "boxes": np.float32([[9, 8, 40, 30]]),
            "keypoints": np.float32([[[20, 20, 2]]]),
        }
        for _ in range(6)
    ]


def images_of(step, **options):
    source = pf.Arrays(**{name: [sample[name] for sample in samples()] for name in samples()[0]})
    batches = [
        images
        for [images] in pf.Loader(source, step, ragged="list", layout="NHWC", fields=("image",), seed=0, **options)
    ]
    batches = [
        [np.concatenate(list(map(np.ravel, views))) for views in zip(*b, strict=True)] if isinstance(b[0], list) else b
        for b in batches
    ]
    return [image.tobytes() for batch in batches for image in batch]


@pytest.mark.parametrize("name", NAMES)
def test_it_repeats_pickles_and_is_the_same_in_any_batch(name):
    step = getattr(pf, name)(*arguments(name))
    assert (pickle.loads(pickle.dumps(step)), str(step).startswith(f"{name}(")) == (step, True)
    expected = images_of(step, batch_size=6, threads=1)
    assert images_of(pickle.loads(pickle.dumps(step)), batch_size=6 if name in MIXING else 1, threads=3) == expected
    if name not in MIXING:
        sample = samples()[0]
        sample["image"].flags.writeable = False
        out = pickle.loads(pickle.dumps(pf.Pipeline(step)))(sample, 0)["image"]
        assert b"".join(expected).startswith(
            b"".join(part.tobytes() for part in (out if isinstance(out, list) else [out]))
        )
        assert not any(np.shares_memory(part, sample["image"]) for part in out)
        assert_same(sample["image"], samples()[0]["image"])


@pytest.mark.parametrize("name", [name for name in NAMES if hasattr(v2, name) and name not in COMPARED_ELSEWHERE])
def test_it_is_within_two_levels_of_torchvision(name):
    image = samples()[0]["image"]
    expected = getattr(v2, name)(*FIXED[name])(torch.from_numpy(image).permute(2, 0, 1))
    expected = (torch.stack(expected) if isinstance(expected, tuple) else expected).movedim(-3, -1).numpy()
    pipeline, slack = pf.Pipeline(getattr(pf, name)(*FIXED[name])), 2 if expected.dtype == np.uint8 else 1e-6
    for _ in range(3):  # later calls take plans that were drawn ahead
        out = pipeline(image)
        assert (out.shape, out.dtype) == (expected.shape, expected.dtype)
        assert abs(out.astype(float) - expected).max() <= slack


@pytest.mark.parametrize(
    ("library", "name"), [(library, name) for library in (v1, v2) for name in NAMES if hasattr(library, name)]
)
def test_torchvisions_own_translates_to_it(library, name):
    [translated] = pf.Loader(
        pf.Arrays([samples()[0]["image"]]), getattr(library, name)(*arguments(name, library)), seed=0
    ).steps
    theirs = {"FiveCrop": {"flatten": False}, "TenCrop": {"flatten": False}, "RandomPerspective": {"antialias": False}}
    own = getattr(pf, name)(*arguments(name), **theirs.get(name, {}))
    assert images_of(translated, batch_size=3) == images_of(own, batch_size=3)


@pytest.mark.parametrize("name", [name for name in NAMES if name not in (*MIXING, "PoseTargets", "Views")])
def test_fusing_it_with_colour_changes_nothing(name):
    steps, sample = (
        [pf.ColorJitter(0.3, 0.3, 0.3, 0.1), getattr(pf, name)(*arguments(name)), pf.RandomSolarize(1, 1)],
        samples()[0],
    )
    for seed in range(4):
        one_by_one = pf.Pipeline([Nothing(), steps[1]])(pf.Pipeline(steps[0])(sample, seed), seed)["image"]
        count = 2 if name == "Normalize" else 3
        last = pf.Pipeline(steps[2:count])
        assert_same(
            pf.Pipeline(steps[:count])(sample, seed)["image"],
            np.stack(list(map(last, one_by_one))) if one_by_one.ndim == 4 else last(one_by_one),
        )


@pytest.mark.parametrize(
    "name", [name for name in NAMES if name not in (*MIXING, "PersonCrop", "PoseTargets", "RandomIoUCrop", "Views")]
)
def test_a_bare_array_gives_what_it_does_in_a_dict(name):
    pipeline, image = pf.Pipeline(getattr(pf, name)(*arguments(name))), samples()[0]["image"].copy()
    for seed in range(4):
        assert_same(pipeline(image, seed), pipeline({"image": image}, seed)["image"])


def test_plans_drawn_ahead_are_fresh_and_evenly_spread():
    pipeline, ramp = (
        pf.Pipeline([pf.RandomCrop((1, 1)), pf.RandomApply([pf.Pad(1)])]),
        np.arange(20, dtype=np.uint8)[None],
    )
    outs = [pipeline(ramp[:, : 20 - number % 2]) for number in range(4000)]
    assert np.bincount([out.max() for out in outs[::2]]).tolist() == pytest.approx([100] * 20, abs=45)
    assert np.mean([len(out) == 3 for out in outs]) == pytest.approx(0.5, abs=0.04)
    for _ in range(3):
        with pytest.raises(pf.SampleError, match="smaller than"):
            pf.Pipeline(pf.RandomCrop(2))(ramp)


def test_a_forked_child_does_not_repeat_plans_drawn_ahead():
    program = """
        import os, numpy as np, pixfeed as pf
        pipeline, ramp = pf.Pipeline(pf.RandomCrop(1)), np.arange(60000, dtype=np.uint16)[None]
        [pipeline(ramp) for _ in range(30)]
        child = os.fork()
        child and os.wait()
        print([pipeline(ramp).item() for _ in range(5)])
    """
    assert len(set(run_python(program, env=os.environ).splitlines())) == 2


def test_the_manual_lists_and_shows_every_step():
    docs = Path(__file__).parents[2] / "docs"
    text = "".join((docs / f"{page}.md").read_text() for page in ("steps", "extending"))
    assert [name for name in NAMES if f"`{name}" not in text or not (docs / f"gallery/{name}.jpg").exists()] == []
