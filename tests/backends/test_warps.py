"""General warps against torchvision, Pillow and plain NumPy."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from helpers import assert_same, assert_same_distribution, photo_like, pillow_pixels, save_jpeg
from PIL import Image
from planning import plan_for, step_by_step
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

import pixfeed as pf
from pixfeed.plan.primitives import Warp
from pixfeed.plan.table import CONVERT, COPY, PICK, RESAMPLE, WARP


@dataclass(frozen=True)
class Fixed(pf.Step):
    matrix: tuple
    size: tuple
    interpolation: str = "bilinear"
    antialias: bool = True

    def draw(self, rng, images):
        return [Warp(np.reshape(self.matrix, (3, 3)), *self.size, self.interpolation, self.antialias, (7,))]


def run(steps, image, seed=0):
    out = pf.Pipeline(steps)({"image": image, "transform": np.eye(3)}, seed)
    return out["image"], out["transform"]


def source_places(transform, height, width):
    """Where each output pixel's centre lies in the source."""
    y, x = np.mgrid[:height, :width] + 0.5
    x, y, depth = np.tensordot(np.linalg.inv(transform), [x, y, np.ones_like(x)], 1)
    return x / depth, y / depth


def well_inside(x, y, image, margin):
    return (x > margin) & (x < image.shape[1] - margin) & (y > margin) & (y < image.shape[0] - margin)


def filtered(image, x, y, stretch=1.0, kernel=lambda d: np.maximum(1 - d, 0)):
    """The filter's sum at each place, straight from its definition."""
    across, down = (
        kernel(abs(np.arange(n) + 0.5 - at.reshape(-1, 1)) / stretch)
        for at, n in ((x, image.shape[1]), (y, image.shape[0]))
    )
    total = np.einsum("py,yxc,px->pc", down, image.astype(float), across, optimize=True)
    return (total / (across.sum(1) * down.sum(1)).clip(1e-9)[:, None]).reshape(*x.shape, -1)


def tensor(image):
    return torch.from_numpy(image.copy()).permute(2, 0, 1)


def assert_matches_torchvision(image, steps, reference, interpolation, seed=0):
    out, transform = run(steps, image, seed)
    expected = reference(transform).permute(1, 2, 0).numpy()
    assert out.shape == expected.shape
    x, y = source_places(transform, *out.shape[:2])
    clear = well_inside(x, y, image, 1) | ~well_inside(x, y, image, -1)
    if interpolation == "nearest":
        clear &= (abs(x - x.round()) > 1e-3) & (abs(y - y.round()) > 1e-3)
    assert abs(out.astype(int) - expected)[clear].max(initial=0) <= (interpolation == "bilinear")


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
def test_one_warp_matches_torchvision(interpolation, rng):
    options = {"interpolation": v2.InterpolationMode(interpolation), "fill": (9, 99, 199)}
    for number in range(40):
        image = photo_like(rng, *rng.integers(8, 90, 2))
        angle = float(rng.choice([90, -90, 180, 0]) if number % 4 == 0 else rng.uniform(-180, 180))
        center, expand = (rng.uniform(0, 20, 2).tolist(), False) if number % 3 == 1 else (None, number % 2 == 0)
        step = pf.RandomRotation((angle, angle), expand=expand, center=center, antialias=False, **options)
        expected = F.rotate(tensor(image), angle, expand=expand, center=center, **options)
        assert_matches_torchvision(image, step, lambda _, e=expected: e, interpolation)

        scale, (x, y) = rng.uniform(0.4, 2.5), rng.uniform(-30, 30, 2)
        step = pf.RandomAffine(
            (angle, angle), (0.2, 0.3), (scale, scale), (x, x, y, y), center=center, antialias=False, **options
        )
        middle = np.array(center or np.divide(image.shape[1::-1], 2))
        shift = ((run(step, image, number)[1] @ [*middle, 1])[:2] - middle).round().tolist()
        expected = F.affine(tensor(image), angle, shift, scale, [x, y], center=center, **options)
        assert_matches_torchvision(image, step, lambda _, e=expected: e, interpolation, number)

        step, (bottom, right) = (
            pf.RandomPerspective(0.6, 1, antialias=False, **options),
            np.subtract(image.shape[:2], 1),
        )
        starts = np.array([[0, 0, 1], [right, 0, 1], [right, bottom, 1], [0, bottom, 1]])
        ends = starts @ run(step, image, number)[1].T
        expected = F.perspective(
            tensor(image), starts[:, :2].tolist(), (ends[:, :2] / ends[:, 2:]).round().tolist(), **options
        )
        assert_matches_torchvision(image, step, lambda _, e=expected: e, interpolation, number)


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_quarter_turns_are_exact(interpolation, rng):
    image = photo_like(rng, 13, 30)
    for turns in range(4):
        step = pf.RandomRotation((90 * turns,) * 2, interpolation, expand=True)
        assert_same(pf.Pipeline(step)(image), np.rot90(image, turns))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("planar", [False, True])
def test_any_channels_and_type_against_the_definition(dtype, planar, rng):
    def cubic(d):
        return np.where(d < 1, (1.25 * d - 2.25) * d * d + 1, np.where(d < 2, -0.75 * (((d - 5) * d + 8) * d - 4), 0))

    for channels in (1, 2, 3, 4, 5, 9):
        image = (rng.random((31, 45, channels)) * 256).astype(dtype)
        image = np.moveaxis(np.moveaxis(image, 2, 0).copy(), 0, 2) if planar else image
        for interpolation, kernel in (
            ("nearest", {"kernel": lambda d: 1.0 * (d < 0.5)}),
            ("bilinear", {}),
            ("bicubic", {"kernel": cubic}),
        ):
            step = pf.RandomAffine(180, (0.1, 0.1), (0.6, 1.5), 10, interpolation, np.arange(channels), antialias=False)
            out, transform = run(step, image, channels)
            x, y = source_places(transform, *out.shape[:2])
            expected = filtered(image, x, y, **kernel)
            expected = expected if dtype == np.float32 else expected.clip(0, np.iinfo(dtype).max)
            assert abs(out - expected)[well_inside(x, y, image, 2)].max() < (0.01 if dtype == np.float32 else 0.51)
            assert (out[~well_inside(x, y, image, -1)] == np.arange(channels)).all()


@pytest.mark.parametrize("channels", [1, 2, 3])
def test_bytes_with_fewer_than_four_channels_are_warped_as_those_with_four_are(channels, rng):
    """Most of their pixels take a quicker way."""
    for seed in range(20):
        image = rng.integers(0, 256, (*rng.integers(20, 150, 2), 4), np.uint8)
        step = pf.RandomPerspective(0.5, 1) if seed % 2 else pf.RandomAffine(40, None, (0.5, 2), 9, "bilinear", fill=9)
        pipeline = pf.Pipeline(step)
        assert_same(pipeline(image[..., :channels].copy(), seed), pipeline(image, seed)[..., :channels])


@pytest.mark.parametrize("scale", [0.8, 1 / 2, 0.4, 1 / 3, 1 / 4, 0.2, 0.1])
def test_a_shrinking_warp_filters_as_a_resize_does(scale, rng):
    """Exactly at a half, a third and a quarter; and elsewhere to the same sharpness."""
    image = photo_like(rng, 150, 170)
    out, transform = run(pf.RandomAffine((25, 25), scale=(scale, scale), interpolation="bilinear"), image)
    x, y = source_places(transform, *out.shape[:2])
    inside = well_inside(x, y, image, 2 / scale)
    expected = filtered(image, x[inside], y[inside], 1 / scale)
    errors = abs(out[inside] - expected)
    assert (errors.max() if 1 / scale in (2, 3, 4) else errors.mean()) < 1.6
    assert out[inside].std() == pytest.approx(expected.std(), rel=0.02)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_a_checkerboard_shrinks_to_grey(interpolation):
    board = (np.indices((500, 500)).sum(0) % 2 * 255).astype(np.uint8)
    for steps in (
        [pf.RandomAffine(30, scale=(0.3, 0.3), interpolation=interpolation)],
        [pf.RandomRotation(30, interpolation), pf.Resize(64)],
        [pf.RandomPerspective(0.3, 1, interpolation), pf.Resize(100)],
    ):
        assert abs(pf.Pipeline([*steps, pf.CenterCrop(30)])(board, 1) - 127.5).max() < 4


def test_merged_chains_equal_their_composed_map(rng):
    for seed in range(100):
        image = photo_like(rng, *rng.integers(40, 90, 2))
        flips = [pf.RandomHorizontalFlip(), pf.RandomVerticalFlip()]
        warp = (
            pf.RandomPerspective(0.4, 1, antialias=False)
            if seed % 3 == 0
            else pf.RandomAffine(40, None, (0.8, 1.3), 9, "bilinear", antialias=False)
        )
        resize = pf.Resize(rng.integers(36, 100, 2).tolist(), antialias=False)
        first, second = (warp, resize) if seed % 2 else (resize, warp)
        out, transform = run([*flips, first, *flips, second, pf.CenterCrop(14), *flips], image, seed)
        x, y = source_places(transform, 14, 14)
        assert abs(out - filtered(image, x, y))[well_inside(x, y, image, 3)].max() < 0.51


def test_what_was_cropped_away_stays_gone_and_padding_keeps_its_fill():
    image = np.full((60, 60, 1), 255, np.uint8)
    image[20:40, 20:40] = 100
    shrink = pf.RandomAffine(45, scale=(0.5, 0.5), interpolation="bilinear", fill=100)
    assert (pf.Pipeline([pf.CenterCrop(20), pf.Resize(50), shrink])(image, 0) == 100).all()
    assert (pf.Pipeline([pf.Resize(120), pf.CenterCrop(30), shrink])(image, 0) == 100).all()
    out = pf.Pipeline([pf.RandomRotation((45, 45), "bilinear", fill=1), pf.Pad(3, 2)])(image)
    assert (out[0, 0], out[3, 3]) == (2, 1)


def test_no_fill_bleeds_into_a_picture_that_covers_the_canvas():
    white, half_turn = np.full((20, 30, 3), 255, np.uint8), pf.RandomRotation((180, 180), "bilinear")
    for size in (3, 11, 90):
        assert (pf.Pipeline([pf.Resize(size), half_turn])(white) == 255).all()
        assert (pf.Pipeline([half_turn, pf.Resize(size)])(white) == 255).all()


def test_tiles_leave_no_seams():
    y, x = np.mgrid[:900, :1300].astype(np.float32) + 0.5
    ramps = np.dstack([x, y])
    for steps in (
        [pf.RandomRotation(20, "bicubic")],
        [pf.RandomPerspective(0.5, 1)],
        [pf.RandomPerspective(0.5, 1), pf.Resize(200)],
    ):
        out, transform = run(steps, ramps, 3)
        x, y = source_places(transform, *out.shape[:2])
        errors = abs(out - np.dstack([x, y]))[well_inside(x, y, ramps, 30)]
        assert errors.max() < 0.02 * 900 / len(out)


ROTATION = pf.RandomRotation(30, "bilinear")


@pytest.mark.parametrize(
    ("steps", "opcodes"),
    [
        ([pf.RandomResizedCrop(99), pf.RandomHorizontalFlip(1), ROTATION, pf.CenterCrop(50)], [WARP]),
        ([pf.RandomCrop(200), ROTATION, pf.RandomVerticalFlip(1), pf.RandomResizedCrop(50)], [WARP]),
        ([pf.Resize(99), ROTATION, pf.Resize(50)], [WARP, RESAMPLE]),
        ([pf.Resize(99), pf.RandomRotation(30)], [RESAMPLE, PICK]),
        ([pf.Pad(5), ROTATION, ROTATION], [COPY, WARP, WARP]),
        ([pf.RandomPerspective(p=0)], []),
    ],
)
def test_what_fuses(steps, opcodes):
    plan = plan_for(steps)
    assert plan.operations["opcode"][0, : plan.rows["count"][0]].tolist() == [*opcodes, CONVERT]


def test_only_the_needed_window_is_read():
    top, left, bottom, right = plan_for([pf.RandomRotation((45, 45), "bilinear"), pf.CenterCrop(20)]).regions.item()
    assert (top, left, bottom, right) == (133, 183, 167, 217)


def random_warp(rng):
    options = {"interpolation": str(rng.choice(["nearest", "bilinear", "bicubic"])), "fill": (1, 2, 3)}
    warps = [
        pf.RandomRotation(180, expand=True, **options),
        pf.RandomAffine(90, (0.6, 0.6), (0.1, 3), 20, **options),
        pf.RandomPerspective(1, 0.9, **options),
    ]
    return warps[rng.integers(3)]


def test_a_window_of_a_jpeg_gives_what_its_pixels_give(rng):
    for seed in range(150):
        image = photo_like(rng, *rng.integers(1, 150, 2))
        data = save_jpeg(image[..., 0] if seed % 5 == 0 else image, subsampling=seed % 3, orientation=seed % 8 + 1)
        steps = [pf.RandomVerticalFlip(), random_warp(rng), pf.RandomResizedCrop(int(rng.integers(1, 60)))]
        steps = [steps[n] for n in rng.permutation(3)]
        assert_same(pf.Pipeline(steps)(data, seed), pf.Pipeline(steps)(pillow_pixels(data), seed))


def test_crops_flips_and_pads_around_a_warp_change_no_pixel(rng):
    for seed in range(100):
        image = (rng.random((*rng.integers(20, 80, 2), 3)) * 255).astype(np.float32)
        warp = pf.RandomAffine(180, None, (0.5, 2), 9, str(rng.choice(["bilinear", "bicubic"])), 5)
        steps = [
            pf.RandomCrop(19),
            pf.RandomHorizontalFlip(),
            warp,
            pf.RandomVerticalFlip(),
            pf.RandomCrop(15, 3, fill=8),
        ]
        np.testing.assert_allclose(pf.Pipeline(steps)(image, seed), step_by_step(steps, image, seed), atol=0.01)


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_extreme_warps_stay_inside_their_buffers(interpolation, rng):
    for number in range(400):
        shape = [(1, 1, 3), (1, 10000, 1), (3000, 1, 2), (37, 23, 3)][number % 4]
        matrix = rng.normal(size=(3, 3)) * 10.0 ** rng.integers(-6, 7, (3, 3))
        matrix[2] = matrix[2] if number % 3 == 0 else (0, 0, 1)
        step = Fixed(tuple(matrix.ravel()), tuple(rng.integers(1, 70, 2)), interpolation)
        assert set(np.unique(pf.Pipeline(step)(np.full(shape, 7, np.uint8)))) == {7}


@pytest.mark.parametrize(
    "matrix", [(1, 2, 0, 2, 4, 0, 0, 0, 1), (np.nan, 0, 0, 0, 1, 0, 0, 0, 1), (np.inf, 0, 0, 0, 1, 0, 0, 0, 1)]
)
def test_a_singular_warp_is_refused(matrix):
    with pytest.raises(pf.SampleError, match="singular, or not finite"):
        pf.Pipeline(Fixed(matrix, (5, 5)))(np.zeros((5, 5), np.uint8))


BOXES = np.array([[10, 12, 50, 40], [45, 5, 78, 55], [30, 30, 36, 38]], np.float32)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("RandomRotation", (50,)),
        ("RandomAffine", (20, (0.1, 0.2), (0.6, 1.2), (-9, 9, 0, 20))),
        ("RandomPerspective", (0.5, 0.7)),
        ("RandomZoomOut", ()),
        ("ScaleJitter", ((100, 40),)),
        ("RandomIoUCrop", ()),
    ],
)
def test_draws_have_torchvisions_distribution(name, arguments):
    def summary(size, boxes):
        boxes = np.asarray(boxes)
        boxes = boxes[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]
        return np.round([*size, len(boxes), *boxes[0]], 1)

    torch.manual_seed(0)
    image, theirs, count = torch.zeros((1, 60, 80), dtype=torch.uint8), getattr(v2, name)(*arguments), 700
    pairs = [theirs(image, tv_tensors.BoundingBoxes(BOXES, format="XYXY", canvas_size=(60, 80))) for _ in range(count)]
    expected = np.array([summary(out.shape[1:], boxes) for out, boxes in pairs])
    source = pf.Arrays(np.zeros((count, 60, 80), np.uint8), boxes=[BOXES] * count)
    sizes, boxes = pf.Loader(
        source, getattr(pf, name)(*arguments), batch_size=count, fields=("image_size", "boxes")
    ).peek()
    for ours, wanted in zip(np.array(list(map(summary, sizes, boxes))).T, expected.T, strict=True):
        assert_same_distribution(ours, wanted)


def test_letterbox(rng):
    image = photo_like(rng, 30, 90)
    out = pf.Pipeline(pf.Letterbox((41, 60)))(image)
    assert_same(out[10:30], np.asarray(Image.fromarray(image).resize((60, 20), Image.BILINEAR)))
    assert set(np.unique([*out[:10], *out[30:]])) == {114}
    out = pf.Pipeline(pf.Letterbox(100, 0, center=False, scale_up=False))(image)
    assert_same(out, np.pad(image, ((0, 70), (0, 10), (0, 0))))
    normalize = pf.Normalize(pf.IMAGENET_MEAN, pf.IMAGENET_STD)
    np.testing.assert_allclose(
        *(pf.Pipeline([normalize, pf.Letterbox(90)][::way])(image) for way in (1, -1)), atol=1e-5
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: pf.RandomRotation(-5),
        lambda: pf.RandomRotation((9, 3)),
        lambda: pf.RandomRotation(5, center=(1,)),
        lambda: pf.RandomAffine(0, translate=(2, 0)),
        lambda: pf.RandomAffine(0, scale=(0, 1)),
        lambda: pf.RandomAffine(0, shear=90),
        lambda: pf.RandomPerspective(1.5),
        lambda: pf.RandomZoomOut(side_range=(0.5, 2)),
        lambda: pf.ScaleJitter(64, (2, 1)),
        lambda: pf.RandomIoUCrop(0.9, 0.3),
        lambda: pf.Letterbox(0),
    ],
)
def test_a_bad_argument_raises_when_the_step_is_made(make):
    with pytest.raises(ValueError, match="must"):
        make()
