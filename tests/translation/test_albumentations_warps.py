"""Turns, warps and distortions against Albumentations' own, and the elastic transform against torchvision's."""

import numpy as np
import pytest
import torch
from comparing import is_fused
from helpers import assert_same, assert_same_distribution, photo_like
from own_primitives import Drawing
from planning import plan_for
from torchvision.transforms import v2

import pixfeed as pf
from pixfeed.plan.primitives import Displace
from pixfeed.plan.table import CONVERT, WARP
from pixfeed.steps.randomness import Rng
from pixfeed.translation.translate import checked_steps

A = pytest.importorskip("albumentations")
pytestmark = pytest.mark.filterwarnings("ignore:ShiftScaleRotate is a special case")

HEIGHT = 67
WIDTH = 93
BOXES = np.float32([[30, 22, 60, 41], [41, 30, 50, 48]])
POINTS = np.float32([[40, 30], [52.5, 37.25]])


def places(height=HEIGHT, width=WIDTH):
    """An image whose pixels hold their own column and row, and 1."""
    y, x = np.mgrid[:height, :width]
    return np.dstack([x, y, np.ones_like(x)]).astype(np.float32)


def composed(transform, **options):
    return A.Compose(
        [transform],
        A.BboxParams("pascal_voc", label_fields=["labels"]),
        A.KeypointParams("xy", remove_invisible=False),
        **options,
    )


def ours_with_targets(step, image, mask, seed=0):
    assert is_fused(composed(step))
    return pf.Pipeline(composed(step), seed=seed)(image=image, mask=mask, bboxes=BOXES, labels=[0, 1], keypoints=POINTS)


def assert_agrees(transform, box_tolerance=0.01, point_tolerance=0.01):
    """A transform that draws nothing gives the same image and targets as its translation."""
    rng = np.random.default_rng(0)
    image = photo_like(rng, HEIGHT, WIDTH)
    mask = image[..., 0] // 32
    theirs = transform(image=image, mask=mask)
    assert is_fused(transform)
    ours = pf.Pipeline(transform)({"image": image, "mask": mask})
    assert ours["image"].shape == theirs["image"].shape
    errors = abs(ours["image"].astype(int) - theirs["image"])
    is_exact = transform.interpolation == 1 and not isinstance(transform, A.OpticalDistortion)
    assert errors.max() <= 2 if is_exact else errors.mean() < 0.6
    assert (ours["mask"] != theirs["mask"]).mean() < 0.02

    shown = pf.Pipeline(transform)(places())
    expected = transform(image=places())["image"]
    if transform.interpolation == 1 and transform.border_mode != 3:
        is_clear = (abs(expected[..., 2] - 1) < 1e-4) & (abs(shown[..., 2] - 1) < 1e-4)
        assert abs(shown - expected)[is_clear].max() < 0.25

    if transform.border_mode not in (2, 4):
        theirs = composed(transform)(image=image, bboxes=BOXES, labels=[0, 1], keypoints=POINTS)
        ours = ours_with_targets(transform, image, mask)
        assert ours["bboxes"] == pytest.approx(theirs["bboxes"], abs=box_tolerance)
        assert ours["keypoints"] == pytest.approx(theirs["keypoints"], abs=point_tolerance)


SKEW = {"scale": {"x": 0.8, "y": 1.1}, "rotate": 20, "shear": {"x": 10, "y": -5}, "translate_percent": {"x": -0.1}}
FIXED = [
    *(("Affine", SKEW | {"border_mode": border}) for border in range(5)),
    ("Affine", SKEW | {"fill": 99, "fill_mask": 9, "rotate_method": "ellipse"}),
    ("Affine", SKEW | {"fill": (1, 200, 30), "fit_output": True}),
    ("Affine", SKEW | {"interpolation": 0}),
    ("Affine", SKEW | {"interpolation": 2, "border_mode": 4}),
    ("Affine", {"scale": 1.3, "translate_px": -3, "shear": {"x": 7}}),
    ("Affine", {"fit_output": True}),
    ("ShiftScaleRotate", {"shift_limit": (0.05, 0.05), "scale_limit": (-0.2, -0.2), "rotate_limit": (-31, -31)}),
    ("Rotate", {"limit": (200, 200), "border_mode": 1}),
    *(("Rotate", {"limit": (angle, angle), "crop_border": True}) for angle in (9, 45, -71)),
    ("SafeRotate", {"limit": (33, 33)}),
]


@pytest.mark.parametrize(("name", "options"), FIXED)
def test_an_affine_warp_gives_albumentations_pixels_and_targets(name, options):
    transform = getattr(A, name)(**options, p=1)
    assert_agrees(transform)
    assert_same(pf.Pipeline(getattr(pf, name)(**options, p=1))(places()), pf.Pipeline(transform)(places()))


@pytest.mark.parametrize(
    "options", [{}, {"keep_size": False}, {"fit_output": True, "fill": 200}, {"fit_output": True, "keep_size": False}]
)
def test_a_perspective_with_the_same_corners_is_the_same(options, monkeypatch):
    normals = np.random.default_rng(1).normal(size=(4, 2))
    transform = A.Perspective((0.08, 0.08), **options, p=1)
    monkeypatch.setattr(Rng, "normals", lambda rng, count: normals.reshape(1, 8).repeat(len(rng.uniforms(1)), axis=0))
    points = abs([[0, 0], [1, 0], [1, 1], [0, 1]] - abs(normals * 0.08)) * (WIDTH, HEIGHT)
    monkeypatch.setattr(A.augmentations.geometric.functional, "generate_perspective_points", lambda *_: points)
    assert_agrees(transform)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("GridDistortion", {"distort_limit": (0.2, 0.2), "normalized": False, "fill": 70}),
        ("GridDistortion", {"distort_limit": (-0.1, -0.1), "num_steps": 3, "border_mode": 4}),
        ("OpticalDistortion", {"distort_limit": (0.05, 0.05)}),
        ("OpticalDistortion", {"distort_limit": (1, 1), "border_mode": 2}),
        ("OpticalDistortion", {"distort_limit": (-0.2, -0.2), "mode": "fisheye"}),
    ],
)
def test_a_distortion_gives_albumentations_pixels(name, options):
    """Its own targets are rounded to whole pixels, and its keypoints end a pixel too high."""
    assert_agrees(getattr(A, name)(**options, p=1), box_tolerance=1.6, point_tolerance=2)


def test_a_strong_lens_is_within_a_quarter_of_a_pixel_on_a_large_image():
    image = places(700, 1000)
    for mode in ("camera", "fisheye"):
        transform = A.OpticalDistortion((-0.6, -0.6), mode=mode, p=1)
        assert abs(pf.Pipeline(transform)(image) - transform(image=image)["image"]).max() < 0.25


def test_the_same_dense_field_shows_the_same_places():
    torch.manual_seed(0)
    field = v2.ElasticTransform().make_params([torch.zeros(3, HEIGHT, WIDTH)])["displacement"]
    expected = v2.functional.elastic(torch.from_numpy(places()).permute(2, 0, 1), field).permute(1, 2, 0).numpy()
    x, y = np.moveaxis(field[0].numpy() * (WIDTH / 2, HEIGHT / 2), 2, 0)
    assert abs(pf.Pipeline(Drawing(Displace(x, y)))(places()) - expected).max() < 0.01


@pytest.mark.parametrize(("name", "count"), [("RandomRotate90", 4), ("Transpose", 1), ("D4", 8), ("SquareSymmetry", 8)])
def test_turns_give_albumentations_outcomes_equally_often(name, count):
    def key(image, mask, boxes, points):
        return (
            image.shape,
            image.tobytes(),
            mask.tobytes(),
            *(np.float32(one).round(2).tobytes() for one in (boxes, points)),
        )

    image = photo_like(np.random.default_rng(0), HEIGHT, WIDTH)
    transform = getattr(A, name)(p=1)
    compose = composed(transform, seed=0)
    theirs = set()
    for _ in range(8 * count):
        out = compose(image=image, mask=image[..., 0], bboxes=BOXES, labels=[0, 1], keypoints=POINTS)
        theirs.add(key(out["image"], out["mask"], out["bboxes"], out["keypoints"]))
    outs = (ours_with_targets(transform, image, image[..., 0], seed) for seed in range(6 * count))
    assert {key(out["image"], out["mask"], out["bboxes"], out["keypoints"]) for out in outs} == theirs

    pipeline = pf.Pipeline(transform, seed=0)
    _, counts = np.unique([pipeline(np.uint8([[1, 2], [3, 4]])).tobytes() for _ in range(2000)], return_counts=True)
    assert counts / 2000 == pytest.approx([1 / count] * count, abs=0.04)


def test_left_and_right_swap_only_where_a_symmetry_mirrors():
    sample = {"image": np.zeros((9, 9, 3), np.uint8), "keypoints": [[[1, 2, 1], [3, 7, 2]]], "transform": np.eye(3)}
    pipeline = pf.Pipeline(pf.D4(), skeleton=[(0, 1)])
    for seed in range(16):
        out = pipeline(sample, seed)
        first = out["keypoints"][0, int(np.linalg.det(out["transform"]) < 0)]
        assert first.tolist() == (out["transform"] @ [1, 2, 1]).tolist()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ShiftScaleRotate", {}),
        ("Affine", {"scale": (0.5, 1.2), "balanced_scale": True, "keep_ratio": True, "translate_px": (-2, 3)}),
        ("Affine", {"scale": (0.8, 1.2), "shear": (-9, 20), "translate_percent": (-0.1, 0.05), "rotate": (0, 30)}),
        ("Rotate", {}),
        ("Perspective", {}),
        ("GridDistortion", {}),
        ("OpticalDistortion", {"distort_limit": 0.4}),
        ("ElasticTransform", {"alpha": 60, "sigma": 4}),
    ],
)
def test_the_draws_have_albumentations_distribution(name, options):
    image = places(41, 48)
    transform = getattr(A, name)(**options, p=0.8)
    transform.set_random_seed(0)
    step = transform if name == "ElasticTransform" else getattr(pf, name)(**options, p=0.8)
    pipeline = pf.Pipeline(step, seed=0)
    rows, columns = [14, 20, 27], [30, 18, 25]
    ours = np.array([pipeline(image)[rows, columns, :2].ravel() for _ in range(600)])
    theirs = np.array([transform(image=image)["image"][rows, columns, :2].ravel() for _ in range(600)])
    for one, other in zip(ours.T, theirs.T, strict=True):
        assert_same_distribution(one.round(2), other.round(2))


def statistics(fields, lag):
    """Of (count, height, width, 2) displacements: deviations in the middle and along each side, and correlations."""
    middle = fields[:, 16:-16, 16:-16]
    parts = middle, fields[:, 3, 16:-16], fields[:, -4, 16:-16], fields[:, 16:-16, 3], fields[:, 16:-16, -4]
    deviations = [np.sqrt(np.square(part).reshape(-1, 2).mean(axis=0)) for part in parts]
    products = middle[:, lag:] * middle[:, :-lag], middle[:, :, lag:] * middle[:, :, :-lag], middle * middle[..., ::-1]
    return np.array(deviations), np.array([product.mean() / np.square(middle).mean() for product in products])


@pytest.mark.parametrize(
    ("library", "options", "lag"),
    [
        (A, {"alpha": 25, "sigma": 5}, 7),
        (A, {"alpha": 1, "sigma": 50}, 20),
        (A, {"alpha": 9, "sigma": 50, "approximate": True, "noise_distribution": "uniform"}, 8),
        (A, {"alpha": 3, "sigma": 1, "same_dxdy": True}, 1),
        (v2, {"alpha": 25.0, "sigma": 5.0}, 7),
        (v2, {"alpha": (9.0, 18.0), "sigma": (2.0, 4.0)}, 4),
        (v2, {"alpha": 2.0, "sigma": 0.0}, 1),
    ],
)
def test_an_elastic_field_has_the_peers_variance_and_correlation(library, options, lag):
    image = places(64, 72)
    count = 600 if options["sigma"] == 50 else 200
    if library is A:
        step = A.ElasticTransform(**options, p=1)
        step.set_random_seed(0)
        maps = (step.get_params_dependent_on_data({"shape": image.shape}, {}) for _ in range(count))
        theirs = np.array([np.dstack([one["map_x"], one["map_y"]]) - image[..., :2] for one in maps])
    else:
        torch.manual_seed(0)
        step = pf.ElasticTransform(**options)
        draws = (v2.ElasticTransform(**options).make_params([torch.zeros(1, 64, 72)]) for _ in range(count))
        theirs = np.array([draw["displacement"][0].numpy() * (36, 32) for draw in draws])
    pipeline = pf.Pipeline(step, seed=0)
    ours = np.array([(pipeline(image) - image)[..., :2] for _ in range(count)])
    (deviations, correlations), (their_deviations, their_correlations) = statistics(ours, lag), statistics(theirs, lag)
    assert deviations == pytest.approx(their_deviations, rel=0.13)
    assert correlations == pytest.approx(their_correlations, abs=0.08)


def test_a_resize_a_turn_a_warp_and_a_distortion_sample_once():
    turns = [A.HorizontalFlip(p=1), A.Transpose(p=1), A.ShiftScaleRotate(p=1)]
    for distortion in (A.ElasticTransform(p=1), A.GridDistortion(p=1), A.OpticalDistortion(p=1)):
        plan = plan_for(checked_steps([A.Resize(256, 256), *turns, distortion, A.RandomCrop(99, 99)]))
        assert plan.operations[0]["opcode"][: plan.rows["count"][0]].tolist() == [WARP, CONVERT]


@pytest.mark.parametrize(
    "name", ["SafeRotate", "GridDistortion", "OpticalDistortion", "Perspective", "ElasticTransform"]
)
def test_an_image_is_the_same_among_others_of_any_size(name):
    rng = np.random.default_rng(0)
    images = [photo_like(rng, *size) for size in [(40, 50), (1, 1), (90, 33), (5, 200)]]
    step = getattr(A, name)(p=1)
    alone, among_others = (
        pf.Loader(pf.Arrays(some), step, batch_size=4, ragged="list", seed=0, to="numpy").peek()["image"]
        for some in (images[:1], images)
    )
    assert_same(among_others[0], alone[0])


def test_what_differs_runs_as_it_is():
    assert not is_fused(A.Rotate(mask_interpolation=1))
    assert not is_fused(A.Affine(interpolation=4))
    assert is_fused(A.Rotate(border_mode=4))
    assert not is_fused(composed(A.Rotate(border_mode=4)))  # which repeats boxes and keypoints
