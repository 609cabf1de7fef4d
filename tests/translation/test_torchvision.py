"""Every translated class of torchvision, v1 and v2, over every argument of its constructor, against the real one."""

import inspect
import warnings

import numpy as np
import pytest
import torch
import torchvision
from helpers import assert_same, encode, photo_like
from PIL import Image
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

import pixfeed as pf
from pixfeed.steps.barriers.base import barriers_in
from pixfeed.translation.registry import is_registered

NEAREST, EXACT, BILINEAR, BICUBIC = (
    InterpolationMode(name) for name in ("nearest", "nearest-exact", "bilinear", "bicubic")
)
PIXELS = np.asarray(Image.fromarray(photo_like(np.random.default_rng(0), 12, 15)).resize((53, 37), Image.BICUBIC))
MASK = np.random.default_rng(1).integers(0, 9, (37, 53), np.uint8)
BOXES = [[4, 6, 30, 20], [20, 2, 50, 35], [40, 30, 42, 36]]
FILLS = [90, (200, 10, 60), {tv_tensors.Image: 9, Image.Image: 70, torch.Tensor: 130, tv_tensors.Mask: 77, "others": 1}]
SAMPLING = {
    "interpolation": [NEAREST, EXACT, BICUBIC, Image.NEAREST, Image.LANCZOS, Image.BOX],
    "antialias": [False, None],
}
BORDERS = {"fill": FILLS, "padding_mode": ["edge", "reflect", "symmetric"]}
POLICY = {"interpolation": [BILINEAR], "fill": [128, (255, 0, 0)]}
NEVER = {"p": [0, 0.3]}
FLIP, INVERT = "RandomHorizontalFlip", "RandomInvert"  # stand for those transforms, with p=1, of the same version

# For each class: arguments with which it does something, and then other values for each argument in turn.
SWEEP = {
    "Resize": ({"size": 20}, {"size": [(50, 31), [70], None], "max_size": [24], **SAMPLING}),
    "RandomResizedCrop": (
        {"size": (20, 24), "scale": (1, 1), "ratio": (53 / 37, 53 / 37)},
        {"size": [61], "scale": [(0.2, 0.6)], "ratio": [(4, 4), (0.5, 0.8)], **SAMPLING},
    ),
    "ScaleJitter": (
        {"target_size": (40, 30), "scale_range": (0.7, 0.7)},
        {"target_size": [(90, 99)], "scale_range": [(0.5, 1.5)], **SAMPLING},
    ),
    # With 3, 7, 11... pixels missing, torchvision's boxes are one pixel away from its own picture.
    "CenterCrop": ({"size": 20}, {"size": [(22, 31), (46, 61)]}),
    "RandomCrop": (
        {"size": (43, 57), "padding": (1, 2, 3, 4)},
        {"size": [(40, 50)], "padding": [(2, 3), (9, 3), 3, [4]], "pad_if_needed": [True], **BORDERS},
    ),
    "Pad": ({"padding": (1, 2, 3, 4)}, {"padding": [3, (2, 5), [4], (-2, 3, 1, -4)], **BORDERS}),
    "RandomZoomOut": ({"side_range": (1.5, 1.5), "p": 1}, {"side_range": [(1, 2)], "fill": FILLS, **NEVER}),
    "RandomIoUCrop": (
        {},
        {
            "min_scale": [0.8],
            "max_scale": [0.5],
            "min_aspect_ratio": [1.5],
            "max_aspect_ratio": [0.9],
            "sampler_options": [[0.5, 1], [1]],
            "trials": [1],
        },
    ),
    "FiveCrop": ({"size": 20}, {"size": [(10, 31)]}),
    "TenCrop": ({"size": 20}, {"size": [(10, 31)], "vertical_flip": [True]}),
    "RandomHorizontalFlip": ({"p": 1}, NEVER),
    "RandomVerticalFlip": ({"p": 1}, NEVER),
    "RandomRotation": (
        {"degrees": (25, 25)},
        {"degrees": [40, (-90, -90)], "interpolation": [BILINEAR], "expand": [True], "center": [(5, 9)], "fill": FILLS},
    ),
    "RandomAffine": (
        {"degrees": (25, 25), "scale": (0.55, 0.55)},
        {
            "degrees": [40],
            "translate": [(0.3, 0.1)],
            "scale": [None, (1.4, 1.4), (0.5, 1)],
            "shear": [(15, 15), (5, 5, -20, -20), 25],
            "interpolation": [BILINEAR],
            "fill": FILLS,
            "center": [(5, 9)],
        },
    ),
    "RandomPerspective": ({"p": 1}, {"distortion_scale": [0, 0.2], "interpolation": [NEAREST], "fill": FILLS, **NEVER}),
    "ElasticTransform": (
        {"fill": 30},
        {"alpha": [0.0, (70.0, 5.0)], "sigma": [(7.0, 4.0)], "interpolation": [NEAREST], "fill": [90]},
    ),
    "ColorJitter": (
        {},
        {
            "brightness": [(1.3, 1.3), 0.5],
            "contrast": [(0.6, 0.6), 0.5],
            "saturation": [(1.4, 1.4), 0.8],
            "hue": [(0.2, 0.2), 0.3],
        },
    ),
    "RandomResize": ({"min_size": 20, "max_size": 21}, {"min_size": [9], "max_size": [70], **SAMPLING}),
    "RandomShortestSize": ({"min_size": 20}, {"min_size": [[9, 70]], "max_size": [24], **SAMPLING}),
    "RandomPhotometricDistort": (
        {"p": 1},
        {"brightness": [(0.2, 0.3)], "contrast": [(0, 0.3)], "saturation": [(0, 0.1)], "hue": [(0.2, 0.3)], **NEVER},
    ),
    "JPEG": ({"quality": 20}, {"quality": [(1, 9)]}),
    "RandomOrder": ({"transforms": [FLIP]}, {"transforms": [[FLIP, INVERT]]}),
    "RandomChannelPermutation": ({}, {}),
    "Grayscale": ({}, {"num_output_channels": [3]}),
    "RandomGrayscale": ({"p": 1}, NEVER),
    "RandomInvert": ({"p": 1}, NEVER),
    "RandomPosterize": ({"bits": 3, "p": 1}, {"bits": [1], **NEVER}),
    "RandomSolarize": ({"threshold": 100, "p": 1}, {"threshold": [160.5], **NEVER}),
    "RandomAutocontrast": ({"p": 1}, NEVER),
    "RandomEqualize": ({"p": 1}, NEVER),
    "RandomAdjustSharpness": ({"sharpness_factor": 2, "p": 1}, {"sharpness_factor": [0], **NEVER}),
    "GaussianBlur": ({"kernel_size": 9, "sigma": 3}, {"kernel_size": [(1, 11)], "sigma": [0.8, (0.3, 4)]}),
    "GaussianNoise": ({"mean": 0.5, "sigma": 0}, {"mean": [-0.2], "sigma": [0.2], "clip": [False]}),
    "RandomErasing": (
        {"p": 1},
        {"scale": [(0.4, 0.5)], "ratio": [(2, 3)], "value": [1, (1, 0, 0.5), "random"], "inplace": [True], **NEVER},
    ),
    "RandAugment": ({}, {"num_ops": [0, 4], "magnitude": [25], "num_magnitude_bins": [11], **POLICY}),
    "TrivialAugmentWide": ({}, {"num_magnitude_bins": [2], **POLICY}),
    "AutoAugment": ({}, {"policy": [v1.AutoAugmentPolicy.SVHN, v1.AutoAugmentPolicy.CIFAR10], **POLICY}),
    "Normalize": ({"mean": [0.5], "std": [0.2]}, {"mean": [(0.1, 0.2, 0.3)], "std": [(0.5, 1, 2)], "inplace": [True]}),
    "RandomApply": ({"transforms": [FLIP], "p": 1}, {"transforms": [[FLIP, INVERT]], **NEVER}),
    "RandomChoice": (
        {"transforms": [FLIP, INVERT], "p": [0, 1]},
        {"transforms": [[INVERT, FLIP]], "p": [None, [5, 1]]},
    ),
    "Compose": ({"transforms": [FLIP]}, {"transforms": [[FLIP, INVERT]]}),
    "ToDtype": (
        {"dtype": torch.float32},
        {
            "dtype": [
                torch.float16,
                {tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64, "others": None},
                {tv_tensors.BoundingBoxes: torch.float64, tv_tensors.Mask: None, "others": torch.float32},
            ],
            "scale": [True],
        },
    ),
    "ConvertImageDtype": ({"dtype": torch.float32}, {"dtype": [torch.float16, torch.uint8]}),
    "ToPILImage": ({}, {"mode": ["RGB"]}),
    "SanitizeBoundingBoxes": (
        {},
        {"min_size": [3, 14, 15], "min_area": [12, 13, 400], "labels_getter": [lambda sample: sample["labels"]]},
    ),
    "ClampBoundingBoxes": ({}, {"clamping_mode": ["hard", "soft"]}),
    "SetClampingMode": ({"clamping_mode": "soft"}, {"clamping_mode": ["hard"]}),
    **{name: ({}, {}) for name in ("ToTensor", "PILToTensor", "ToImage", "ToPureTensor", "Identity", "RGB")},
}
BATCH_SWEEP = {"alpha": [0.2, 4.0], "num_classes": [5], "labels_getter": ["default"]}
FOR_FLOATS = ("Normalize", "GaussianNoise", "RandomErasing")
FOR_TENSORS = (*FOR_FLOATS, "ToDtype", "ConvertImageDtype", "ToPILImage")
NEED_BOXES = ("RandomIoUCrop", "SanitizeBoundingBoxes")
TAKE_NO_TARGETS = ("FiveCrop", "TenCrop", "RandAugment", "TrivialAugmentWide", "AutoAugment", "RandomErasing")
WARPS = ("RandomRotation", "RandomAffine", "RandomPerspective")
NOT_SWEPT = ("Compose", "Lambda", "AugMix", "LinearTransformation", "ConvertBoundingBoxFormat")  # tested elsewhere
DRAWS = 120


CLASSES = [
    kind
    for library in (v1, v2)
    for kind in vars(library).values()
    if inspect.isclass(kind) and is_registered(kind) and kind.__name__ not in NOT_SWEPT
]


def library_of(kind):
    return v2 if ".v2" in kind.__module__ else v1


def identify(kind):
    return f"{'v2' if library_of(kind) is v2 else 'v1'}.{kind.__name__}"


@pytest.mark.parametrize("kind", CLASSES, ids=identify)
def test_the_sweep_knows_every_argument(kind):
    parameters = inspect.signature(kind.__init__).parameters.values()
    arguments = {p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)} - {"self"}
    assert arguments <= set(BATCH_SWEEP if kind.__name__ in ("MixUp", "CutMix") else SWEEP[kind.__name__][1])


def settings(kind):
    usual, others = SWEEP[kind.__name__]
    yield usual
    for name, values in others.items():
        for value in values:
            extra = {"max_size": 30} if (name, value) == ("size", None) else {}
            extra |= {"size": (50, 60)} if name == "pad_if_needed" else {}
            yield usual | {name: value} | extra


def build(kind, arguments):
    if "transforms" in arguments:
        arguments = arguments | {"transforms": [getattr(library_of(kind), n)(1) for n in arguments["transforms"]]}
    return kind(**{name: value.copy() if isinstance(value, dict) else value for name, value in arguments.items()})


def inputs_for(kind):
    """The image in each form that the class takes, and for v2 with targets too."""
    name = kind.__name__
    tensor = torch.tensor(PIXELS).permute(2, 0, 1).contiguous()
    tensor = tensor / 255 if name in FOR_FLOATS else tensor
    if name not in NEED_BOXES:
        yield from [] if name in FOR_TENSORS else [Image.fromarray(PIXELS)]
        yield tensor
    if library_of(kind) is v2 and name not in TAKE_NO_TARGETS:
        boxes = tv_tensors.BoundingBoxes(torch.tensor(BOXES, dtype=torch.float32), format="XYXY", canvas_size=(37, 53))
        yield {
            "image": tv_tensors.Image(tensor),
            "mask": tv_tensors.Mask(MASK),
            "boxes": boxes,
            "labels": torch.arange(3),
        }


def as_pixels(image):
    if isinstance(image, tuple):
        return np.stack(list(map(as_pixels, image)))
    return np.atleast_3d(image) if isinstance(image, Image.Image) else image.permute(1, 2, 0).numpy()


def theirs(transform, given):
    given = {name: value.clone() for name, value in given.items()} if isinstance(given, dict) else given
    out = transform(given.clone() if torch.is_tensor(given) else given)
    if not isinstance(out, dict):
        return {"image": as_pixels(out)}
    boxes = out["boxes"].numpy()
    kept = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)  # pixfeed never hands over a box with no area
    targets = {"mask": out["mask"].numpy(), "boxes": boxes[kept], "labels": out["labels"].numpy()[kept]}
    return {"image": as_pixels(out["image"])} | targets


def ours(pipeline, given):
    out = pipeline(given)
    return out if isinstance(out, dict) else {"image": out}


def summary(sample):
    """Numbers that show where things have gone: sizes, and the means of each quarter and of the targets."""
    image = sample["image"].astype(float) * (255 if sample["image"].dtype.kind == "f" else 1)
    quarters = [quarter for half in np.array_split(image, 2) for quarter in np.array_split(half, 2, axis=1)]
    numbers = [*image.shape, image.std(), *np.ravel([quarter.mean(axis=(0, 1)) for quarter in quarters])]
    if "mask" in sample:
        numbers += [sample["mask"].mean(), 10 * len(sample["labels"]), *sample["boxes"].sum(axis=0)]
    return numbers


def assert_alike(actual, expected, kind, arguments, given):
    name, is_pil = kind.__name__, isinstance(given, Image.Image)
    assert {key: (v.shape, v.dtype) for key, v in actual.items()} == {
        k: (v.shape, v.dtype) for k, v in expected.items()
    }
    gap = abs(actual["image"].astype(float) - expected["image"])
    levels = 2e-3 if actual["image"].dtype.kind == "f" else 1 if is_pil else 2
    # A nearest warp may break a tie the other way. On tensors, a bilinear one's rim is mixed with the fill twice over.
    is_soft = arguments.get("interpolation", BILINEAR if name == "RandomPerspective" else None) == BILINEAR
    odd_share = 0 if name not in WARPS else 0.06 if is_soft and not is_pil else 0.01
    assert (gap > levels).mean() <= odd_share
    if "mask" in expected:
        assert (actual["mask"] != expected["mask"]).mean() <= odd_share
        # With expand, torchvision rounds the canvas for the picture and not for the boxes.
        np.testing.assert_allclose(actual["boxes"], expected["boxes"], atol=1 if arguments.get("expand") else 1e-3)
        assert_same(actual["labels"], expected["labels"])


@pytest.mark.parametrize("kind", [kind for kind in CLASSES if kind.__name__ in SWEEP], ids=identify)
@pytest.mark.sweep
def test_every_argument_means_what_it_does_in_torchvision(kind):
    warnings.simplefilter("ignore")
    compared = 0
    for arguments in settings(kind):
        for given in inputs_for(kind):
            try:
                transform = build(kind, arguments)
                expected = [theirs(transform, given) for _ in range(8)]
            except (TypeError, ValueError, RuntimeError, NotImplementedError):  # this version or form does not take it
                continue
            compared += 1
            pipeline = pf.Pipeline(transform)
            is_fixed = all(np.array_equal(one["image"], expected[0]["image"]) for one in expected)
            if is_fixed and arguments.get("p") not in (0.3, [5, 1]) and arguments.get("trials") != 1:
                assert_alike(ours(pipeline, given), expected[0], kind, arguments, given)
                continue
            actual = np.array([summary(ours(pipeline, given)) for _ in range(DRAWS)])
            wanted = np.array([summary(theirs(transform, given)) for _ in range(DRAWS)])
            error = np.sqrt((actual.var(axis=0) + wanted.var(axis=0)) / DRAWS)
            assert (abs(actual.mean(axis=0) - wanted.mean(axis=0)) <= 4.5 * error + 1.5).all()
            spreads = np.sort([actual.std(axis=0), wanted.std(axis=0)], axis=0)
            assert (spreads[1] <= 1.7 * spreads[0] + 2).all()
    assert compared >= len(SWEEP[kind.__name__][1])


@pytest.mark.parametrize("kind", [v2.MixUp, v2.CutMix])
@pytest.mark.parametrize("alpha", BATCH_SWEEP["alpha"])
def test_mixing_has_torchvisions_shares(kind, alpha):
    transform = kind(alpha=alpha, num_classes=5, labels_getter="default")
    images, labels = np.zeros((2, 20, 20, 3), np.float32), np.array([1, 3])
    loader = pf.Loader(pf.Arrays(images, labels), transform, batch_size=2, repeat=400, threads=1)
    actual = np.array([batch["label"][0] for batch in loader])
    wanted = np.array([transform(torch.zeros(2, 3, 20, 20), torch.tensor(labels))[1][0] for _ in range(400)])
    np.testing.assert_allclose(
        [actual.mean(axis=0), actual.std(axis=0)], [wanted.mean(axis=0), wanted.std(axis=0)], atol=0.09
    )


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (v2.MixUp(num_classes=3, labels_getter=lambda batch: batch["target"]), "labels_getter"),
        (v2.ClampBoundingBoxes(None), "clamping_mode"),
    ],
)
def test_an_argument_about_targets_that_cannot_be_used_is_refused(transform, message):
    with pytest.raises(TypeError, match=f"{type(transform).__name__}.*{message}"):
        pf.Loader(pf.Arrays([PIXELS]), transform)


@pytest.mark.parametrize(
    ("transform", "reason"),
    [
        (v2.RandomRotation(30, expand=True, center=(0, 0)), "center"),
        (v2.ToPILImage("HSV"), "HSV"),
        (v2.ToDtype(torch.float64), "float64"),
    ],
)
def test_a_transform_with_an_argument_that_cannot_be_used_is_not_translated(transform, reason):
    [step] = pf.Pipeline(transform).steps
    assert step.transforms == (transform,)
    assert reason in step.reasons[0]


def test_an_argument_of_a_later_torchvision_is_harmless_only_at_its_default(monkeypatch):
    def with_anchor(self, size, anchor="middle"):
        v2.Transform.__init__(self)
        self.size = (size, size)
        self.anchor = anchor

    monkeypatch.setattr(v2.CenterCrop, "__init__", with_anchor)
    assert pf.Pipeline(v2.CenterCrop(8)).steps == (pf.CenterCrop(8),)
    assert pf.Pipeline(v2.CenterCrop(8, "top")).steps[0].reasons == ("pixfeed does not know its argument anchor",)


def test_a_sequential_with_its_own_forward_runs_it():
    class Twice(torch.nn.Sequential):
        def forward(self, image):
            return super().forward(super().forward(image))

    assert pf.Pipeline(Twice(v2.Pad(1)))(torch.zeros(3, 20, 20)).shape == (24, 24, 3)


@pytest.mark.parametrize(
    "parts",
    [
        [v2.Resize(11, antialias=False), v1.ToTensor()],
        [v1.ToTensor(), v1.Resize(11, antialias=None)],
        [v1.PILToTensor(), v1.RandomApply([v1.Resize((11, 70), NEAREST)], 1), v1.RandomHorizontalFlip(1)],
        [v1.ToTensor(), v1.ToPILImage(), v1.Resize(11, NEAREST), v1.PILToTensor()],
        [v2.ToImage(), v2.RandomVerticalFlip(1), v2.Resize((9, 13), NEAREST), v2.CenterCrop(5)],
        [v2.Pad(3, FILLS[2]), v2.ToImage(), v2.Pad(3, FILLS[2]), v2.ToPureTensor(), v2.Pad(3, FILLS[2])],
        [
            v2.ToImage(),
            v2.Resize(15),
            v2.RandomAffine((30, 30), interpolation=BILINEAR),
            v2.CenterCrop(8),
            v2.Resize(40),
        ],
    ],
)
@pytest.mark.filterwarnings("ignore:Anti-alias option")
def test_the_form_changes_along_a_compose(parts):
    expected = as_pixels(v2.Compose(parts)(Image.fromarray(PIXELS)))
    for given in (Image.fromarray(PIXELS), PIXELS, encode(PIXELS, "PNG")):
        out = pf.Pipeline(v2.Compose(parts))(given)
        assert abs(out.astype(float) - expected).max() <= (2 if expected.dtype == np.uint8 else 1 / 250)


@pytest.mark.parametrize("interpolation", [NEAREST, EXACT])
def test_nearest_on_tensors_and_masks_is_pytorchs_at_any_size(interpolation, rng):
    for _ in range(200):
        pixels = torch.from_numpy(rng.integers(0, 256, (3, *rng.integers(1, 90, 2)), np.uint8))
        sample = {"image": tv_tensors.Image(pixels), "mask": tv_tensors.Mask(pixels[0])}
        size = rng.integers(4, 120, 2).tolist()
        flip = v2.RandomHorizontalFlip(rng.integers(2))
        transform = v2.Compose([flip, v2.Resize(size, interpolation), flip, v2.CenterCrop(size[0] // 2)])
        out, expected = pf.Pipeline(transform)(sample), transform(sample)
        assert_same(out["image"], as_pixels(expected["image"]))
        assert_same(out["mask"], expected["mask"].numpy())


@pytest.mark.parametrize(
    "weights",
    [
        torchvision.models.ResNet50_Weights.DEFAULT,
        torchvision.models.Swin_T_Weights.DEFAULT,
        torchvision.models.segmentation.LRASPP_MobileNet_V3_Large_Weights.DEFAULT,
        torchvision.models.detection.SSD300_VGG16_Weights.DEFAULT,
    ],
    ids=str,
)
def test_the_transforms_of_weights_fuse_and_are_within_a_level(weights, rng):
    preset = weights.transforms()
    pixels = photo_like(rng, 271, 300)
    tensor = torch.tensor(pixels).permute(2, 0, 1)
    assert not barriers_in(pf.Pipeline(preset).steps)
    for given, tolerance in ((Image.fromarray(pixels), 1e-5), (tensor, 0.018), (tensor / 255, 2e-4)):
        np.testing.assert_allclose(pf.Pipeline(preset)(given), as_pixels(preset(given)), atol=tolerance, strict=True)
    from_file = pf.Pipeline(preset)(encode(pixels, "PNG"))
    np.testing.assert_allclose(from_file, as_pixels(preset(Image.fromarray(pixels))), atol=1e-5)


@pytest.mark.parametrize(
    "parts",
    [
        [v1.ToTensor(), v1.Normalize(0.5, 0.2), v1.ColorJitter((1.5, 1.5))],
        [v1.ToTensor(), v1.Normalize(0.5, 0.2), v1.RandomHorizontalFlip(1), v1.RandomApply([v1.Grayscale(3)], 1)],
        [v1.ToTensor(), v1.Normalize(0.5, 0.2), v2.GaussianNoise(0.1, 0)],
        [v1.ToTensor(), v1.Normalize(120, 60)],
        [v2.ToImage(), v2.ToDtype(torch.float32), v2.Normalize([0.5], [0.2])],
        [v1.RandomSolarize(0.5, 1), v1.ToTensor()],
        [v1.ToTensor(), v1.Normalize(0.5, 0.2), v1.ToPILImage()],
        [v2.ToImage(), v2.ToDtype(torch.float32), v2.ColorJitter((1.2, 1.2))],
        [v2.ToImage(), v2.ToDtype({tv_tensors.Image: torch.float32}), v2.ColorJitter((1.2, 1.2))],
        [v2.ToImage(), v2.ToDtype(torch.float32), v2.ToPureTensor(), v2.ColorJitter((1.2, 1.2))],
        [v1.CenterCrop((20.0, 10.0))],
        [v1.RandomOrder([v1.Grayscale(), v1.RandomVerticalFlip(1)])],
    ],
)
def test_what_looks_like_a_mistake_gives_what_torchvision_gives(parts):
    image = Image.fromarray(PIXELS)
    np.testing.assert_allclose(pf.Pipeline(parts)(image), as_pixels(v2.Compose(parts)(image)), atol=1e-5, rtol=1e-5)


def test_normalize_keeps_half_floats():
    transform = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float16, scale=True), v2.Normalize([0.5], [0.5])])
    image = Image.fromarray(PIXELS)
    np.testing.assert_allclose(pf.Pipeline(transform)(image), as_pixels(transform(image)), atol=2e-3, strict=True)


def test_a_lambda_of_v2_is_its_function_unless_it_picks_by_type():
    assert pf.Pipeline(v2.Lambda(v2.CenterCrop(4))).steps == (pf.CenterCrop(4),)
    image = Image.fromarray(PIXELS)
    assert_same(pf.Pipeline(v2.Lambda(v2.CenterCrop(4), torch.Tensor))(image), PIXELS)


@pytest.mark.parametrize("mode", ["L", "LA", "RGBA"])
def test_rgb_converts_a_pil_image(mode, rng):
    image = Image.fromarray(photo_like(rng, 9, 20, 4)).convert(mode)
    assert_same(pf.Pipeline(v2.RGB())(image), np.asarray(v2.RGB()(image)))


@pytest.mark.parametrize("mode", ["L", "1", "RGBA", "I;16", "F"])
def test_a_data_set_keeps_its_channels_and_depth(mode):
    image = Image.fromarray(PIXELS).convert("L" if mode in ("I;16", "F") else mode).convert(mode)
    expected = v1.ToTensor()(image).float().numpy()
    batch = pf.Loader([(image, 0)] * 2, v1.ToTensor()).peek()
    np.testing.assert_allclose(batch["image"][0], expected, atol=1e-6, strict=True)
    np.testing.assert_allclose(pf.Pipeline(v1.ToTensor())(image), expected.transpose(1, 2, 0), atol=1e-6, strict=True)


def test_a_few_grey_photos_among_coloured_ones_become_rgb():
    colour = Image.fromarray(PIXELS)
    for images in ([colour, colour.convert("L")], [colour.convert("L"), colour]):
        assert pf.Loader(images, batch_size=2).peek()["image"].shape == (2, 3, 37, 53)
    grey = [colour.convert("L")] * 99
    with pytest.raises(pf.SampleError, match=r"sample 1\).*mode is RGB, and the others' L"):
        list(pf.Loader([grey[0], colour, *grey]))


def test_torchvisions_image_folder_is_not_turned_unless_asked(folder):
    dataset = torchvision.datasets.ImageFolder(folder, v1.PILToTensor())
    images = pf.Loader(dataset, batch_size=30, ragged="list").peek()["image"]
    upright = pf.Loader(dataset, batch_size=30, ragged="list", exif=True).peek()["image"]
    for index in range(30):
        assert_same(images[index], dataset[index][0].numpy())
        assert_same(upright[index], pf.decode(dataset.samples[index][0]).transpose(2, 0, 1))
