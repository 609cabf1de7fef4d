"""Transpositions, the borders of warps and fields of displacements, against NumPy, on both back ends."""

import numpy as np
import pytest
from helpers import assert_same, photo_like, save_jpeg
from own_primitives import Drawing, planar, random_images
from planning import plan_for

import pixfeed as pf
from pixfeed.plan.primitives import Displace, Flip, Rescale, SmoothNoise, Warp, Window
from pixfeed.plan.table import PICK, RESAMPLE, TRANSPOSE, WARP
from pixfeed.steps.matrices import affine_matrices

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter's idle lanes divide by zero

BORDERS = ("constant", "edge", "reflect", "symmetric", "wrap")
HEIGHT = 45
WIDTH = 61
FILL = 9
TURN = affine_matrices((30, 22), (33.3, 20.1), 25, 0.8)
TILT = np.array([[1.1, 0.1, -3], [0.05, 0.9, 2], [0.002, -0.001, 1]])
NODES = np.random.default_rng(0).uniform(-2.5, 2.5, (2, 4, 5))


def run(primitives, image):
    return pf.Pipeline(Drawing(*primitives))(image)


def opcodes(*primitives, size=(HEIGHT, WIDTH)):
    plan = plan_for([Drawing(*primitives)], *size)
    return plan.operations[0]["opcode"][: plan.rows["count"][0] - 1].tolist()


def centres(height, width):
    y, x = np.mgrid[:height, :width] + 0.5
    return x, y


def sampled(image, x, y, border, nearest=False):
    """The image at these continuous places, once `np.pad` has padded it."""
    pad = int(max(abs(x).max(), abs(y).max())) + 3
    options = {"constant_values": FILL} if border == "constant" else {}
    padded = np.pad(image.astype(float), ((pad, pad), (pad, pad), (0, 0)), border, **options)
    if nearest:
        return padded[np.floor(y).astype(int) + pad, np.floor(x).astype(int) + pad]
    (row, down), (column, across) = (np.divmod(place + pad - 0.5, 1) for place in (y, x))
    row, column, down, across = row.astype(int), column.astype(int), down[..., None], across[..., None]
    upper, lower = (padded[at, column] * (1 - across) + padded[at, column + 1] * across for at in (row, row + 1))
    return upper * (1 - down) + lower * down


def led_back(matrix, x, y):
    x, y, depth = np.tensordot(np.linalg.inv(matrix), [x, y, np.ones_like(x)], 1)
    return x / depth, y / depth


def displaced(nodes, x, y, height=HEIGHT, width=WIDTH):
    """The places that a field whose nodes span the picture shows at these."""
    rows, columns = nodes.shape[1:]
    at_x = (x - 0.5) / (width - 1) * (columns - 1) + 0.5
    at_y = (y - 0.5) / (height - 1) * (rows - 1) + 0.5
    shifts = sampled(np.moveaxis(nodes, 0, 2), at_x, at_y, "edge")
    return x + shifts[..., 0], y + shifts[..., 1]


def assert_near(actual, expected, nearest=False):
    errors = abs(actual - expected)
    if nearest:  # but for a place that is all but on the line between two pixels
        assert errors.any(axis=2).mean() < 0.003
    else:
        assert errors.max() <= {"uint8": 1.1, "uint16": 4, "float32": 1e-4 * FILL}[actual.dtype.name]


@pytest.mark.parametrize(
    ("dtype", "channels"), [("uint8", n) for n in (1, 2, 3, 4, 8)] + [("uint16", 3), ("float32", 1)]
)
def test_a_diagonal_flip_is_exact_among_crops_and_flips(dtype, channels):
    rng = np.random.default_rng(channels)
    for size in [(1, 1), (9, 11), (33, 16), (70, 133)]:
        [image] = random_images(rng, 1, (*size, channels), dtype)
        for _ in range(8):
            primitives = []
            expected = image
            for vertical, horizontal, diagonal in rng.random((3, 3)) < 0.5:
                expected = expected.swapaxes(0, 1) if diagonal else expected
                expected = expected[:: -1 if vertical else 1, :: -1 if horizontal else 1]
                top, left = (int(rng.integers(side // 8 + 1)) for side in expected.shape[:2])
                expected = expected[top:, : expected.shape[1] - left]
                primitives += [Flip(vertical, horizontal, diagonal), Window(top, 0, *expected.shape[:2])]
            assert_same(run(primitives, image), expected)
            assert_same(run(primitives, planar(image)), expected)


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_a_warps_border_is_numpys_padding(border, dtype):
    rng = np.random.default_rng(0)
    for size, channels, matrix in [
        ((HEIGHT, WIDTH), 3, TURN),
        ((9, 7), 1, TILT),
        ((1, 2), 5, TURN),
        ((20, 30), 4, TILT),
    ]:
        [image] = random_images(rng, 1, (*size, channels), dtype)
        x, y = led_back(matrix, *centres(50, 70))
        for interpolation in ("bilinear", "nearest"):
            nearest = interpolation == "nearest"
            warp = Warp(matrix, 50, 70, interpolation, False, (FILL,), border)
            assert_near(run([warp], planar(image)), sampled(image, x, y, border, nearest), nearest)


@pytest.mark.parametrize("border", BORDERS)
def test_a_field_shows_the_displaced_places(border):
    [image] = random_images(np.random.default_rng(0), 1, (HEIGHT, 530, 3), "uint8")  # of two tiles
    x, y = displaced(NODES * 4, *centres(HEIGHT, 530), width=530)
    for interpolation in ("bilinear", "nearest"):
        field = Displace(*NODES * 4, None, interpolation, border, (FILL,))
        nearest = interpolation == "nearest"
        assert_near(run([field], image), sampled(image, x, y, border, nearest), nearest)


def smooth_image(height=HEIGHT, width=WIDTH):
    x, y = centres(height, width)
    return np.dstack([x / width, y / height, np.sin(x / 9) * np.cos(y / 11)]).astype(np.float32)


def random_chain(rng, border):
    """A field with a warp on each side and a resize, among flips and crops; each may be left out."""
    height, width = HEIGHT, WIDTH
    chain = []
    resize_at = rng.integers(5)
    for place in range(4):
        if place == resize_at:
            height, width = int(height * rng.uniform(0.7, 1.4)), int(width * rng.uniform(0.7, 1.4))
            chain.append(Rescale(height, width, antialias=False))
        vertical, horizontal, diagonal = rng.random(3) < 0.4
        height, width = (width, height) if diagonal else (height, width)
        chain += [Flip(vertical, horizontal, diagonal), Window(1, 2, height - 2, width - 3)]
        height, width = height - 2, width - 3
        if place == 1:
            chain.append(Displace(*NODES, border=border(), fill=(1,)))
        elif place < 3 and rng.random() < 0.7:
            chain.append(Warp(TURN if rng.random() < 0.5 else TILT, height, width, "bilinear", False, (1,), border()))
    return chain


def test_a_field_and_all_that_is_beside_it_sample_once_and_show_what_they_would_in_turn():
    rng = np.random.default_rng(0)
    image = smooth_image()
    for _ in range(60):
        chain = random_chain(rng, lambda: rng.choice(BORDERS))
        assert opcodes(*chain) in ([WARP], [TRANSPOSE, WARP])  # a resize does not take in a transposition before it
        expected = image
        for primitive in chain:
            expected = run([primitive], expected)
        fused = run(chain, image)
        assert np.median(abs(fused - expected)) < 0.003
        # An edge is sharper for being sampled once, but only a sliver at a seam has values that are not found near it.
        padded = np.pad(expected, ((2, 2), (2, 2), (0, 0)), "edge")
        near = np.lib.stride_tricks.sliding_window_view(padded, (5, 5), (0, 1))
        assert ((fused < near.min(axis=(3, 4)) - 0.1) | (fused > near.max(axis=(3, 4)) + 0.1)).mean() < 0.02


def test_what_merges_and_what_does_not():
    turn = Warp(TURN, HEIGHT, WIDTH, border="constant")
    field = Displace(*NODES)
    resize = Rescale(WIDTH, HEIGHT, antialias=False)
    assert opcodes(resize, Flip(True, False, True), turn, field, Flip(diagonal=True)) == [WARP]
    assert opcodes(resize, Flip(diagonal=True)) == [RESAMPLE, TRANSPOSE]
    assert opcodes(resize, Flip(diagonal=True), Flip(True, diagonal=True)) == [RESAMPLE]
    assert opcodes(field, field) == opcodes(turn, Displace(*NODES, fill=(1,))) == [WARP, WARP]
    assert opcodes(Displace(*NODES, interpolation="nearest"), Window(0, 0, 9, 9)) == [PICK]
    assert opcodes(resize, field, size=(900, 900)) == [RESAMPLE, WARP]  # which reads less


@pytest.mark.parametrize("border", BORDERS)
def test_only_the_window_that_shows_is_decoded(border, tmp_path):
    pixels = photo_like(np.random.default_rng(0), 300, 400)
    (tmp_path / "0.jpg").write_bytes(save_jpeg(pixels))
    pixels = pf.decode(tmp_path / "0.jpg")
    for shift in [(30, 20), (-380, -290), (90, -100), (-850, 0)]:
        matrix = affine_matrices((0, 0), shift, 10)
        primitives = [Warp(matrix, 40, 50, "bilinear", False, (FILL,), border), Displace(*NODES, fill=(FILL,))]
        batch = pf.Loader(tmp_path, Drawing(primitives[0]), layout="NHWC", to="numpy").peek()
        assert_near(batch["image"][0], sampled(pixels, *led_back(matrix, *centres(40, 50)), border))
        batch = pf.Loader(tmp_path, Drawing(*primitives), layout="NHWC", to="numpy").peek()
        assert_same(batch["image"][0], run(primitives, pixels))
        top, left, bottom, right = plan_for([Drawing(*primitives)]).regions[0].tolist()
        assert border == "wrap" or shift == (-850, 0) or max(bottom - top, right - left) < 90


def test_a_border_is_antialiased_as_the_image_is():
    stripes = np.tile(np.uint8([0, 200]), (200, 100))[..., None]
    for scale in (0.3, 0.1):
        shrunk = run([Warp(affine_matrices((100, 100), (40, 40), 0, scale), 80, 80, border="reflect")], stripes)
        assert abs(shrunk.astype(int) - 100).max() < 25


def test_targets_follow_a_field_and_the_transform_is_lost():
    rng = np.random.default_rng(1)
    x, y = centres(HEIGHT, WIDTH)
    box = np.float32([20, 14, 38, 30])
    mask = ((x > box[0]) & (x < box[2]) & (y > box[1]) & (y < box[3])).astype(np.uint8)
    points = rng.uniform((24, 18), (36, 28), (1, 6, 2))
    sample = {
        "image": np.dstack([x, y]).astype(np.float32),
        "mask": mask,
        "boxes": box[None],
        "keypoints": np.dstack([points, np.full((1, 6, 1), 2)]),
        "spots": points[0],
        "flow": np.tile(np.float32([2, -1]), (HEIGHT, WIDTH, 1)),
        "transform": np.eye(3),
    }
    kinds = {"spots": "points", "flow": "flow"}
    chain = [
        Flip(diagonal=True),
        Displace(*NODES, border="edge"),
        Rescale(90, 70),
        Flip(True, diagonal=True),
        Flip(True),
    ]
    moved = pf.Pipeline(Drawing(*chain), field_kinds=kinds)(sample)
    shown = moved["image"]  # the place in the source of each pixel

    assert np.isnan(moved["transform"]).all()
    assert_same(moved["keypoints"][0, :, :2], moved["spots"])
    assert abs(sampled(shown, *moved["spots"].T, "edge") - points[0]).max() < 0.05
    is_inside = ((shown > box[:2]) & (shown < box[2:])).all(axis=2)
    assert (is_inside != (moved["mask"] == 1)).mean() < 0.002
    rows, columns = np.nonzero(is_inside)
    assert moved["boxes"][0] == pytest.approx([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=0.8)
    x, y = centres(*shown.shape[:2])
    ends = sampled(shown, x + moved["flow"][..., 0], y + moved["flow"][..., 1], "edge")
    assert abs(ends - shown - (2, -1))[is_inside].max() < 0.2


def test_points_find_their_places_in_a_field_that_folds():
    nodes = NODES * 9
    points = np.random.default_rng(0).uniform(0, (WIDTH, HEIGHT), (300, 2))
    sample = {"image": np.zeros((HEIGHT, WIDTH, 1), np.uint8), "spots": points}
    moved = pf.Pipeline(Drawing(Displace(*nodes)), field_kinds={"spots": "points"})(sample)["spots"]
    assert abs(np.stack(displaced(nodes, *moved.T), axis=1) - points).max() < 0.01


def test_a_larger_picture_takes_the_same_field():
    field = Displace(SmoothNoise(5, 20, (4, 4), 16), NODES[1], border="edge")
    sample = {"image": smooth_image(), "large": smooth_image().repeat(3, 0).repeat(3, 1)}
    moved = pf.Pipeline(Drawing(field), field_kinds={"large": "image"})(sample)
    assert abs(moved["image"] - sample["image"]).mean() > 0.02
    assert abs(moved["large"].reshape(HEIGHT, 3, WIDTH, 3, 3).mean(axis=(1, 3)) - moved["image"]).mean() < 0.005


@pytest.mark.parametrize(
    ("primitive", "message"),
    [
        (Displace(np.zeros((1, 1, 2, 2)), 0), "must have the shape"),
        (Displace([[np.nan]], 0), "must be finite"),
        (Displace(0, 0, (0, 1)), "spacing must be finite and above 0"),
        (Displace(0, 0, border="mirror"), "border must be one of"),
        (Displace(SmoothNoise(0, 1, (-1, 1), 4), 0), "must be 0 or more"),
    ],
)
def test_a_bad_field_is_refused(primitive, message):
    with pytest.raises(ValueError, match=message):
        run([primitive], np.zeros((4, 4, 3), np.uint8))


def test_a_gpu_gives_the_same_pixels():
    pytest.importorskip("triton")
    rng = np.random.default_rng(3)
    source = pf.Arrays([photo_like(rng, HEIGHT, WIDTH).astype(np.float32) / 255])
    noise = SmoothNoise(1, 30, (3, 3), 12)
    chains = [
        [Flip(True, False, True), Window(2, 3, 40, 30)],
        [Warp(TURN, 20, 30, "bicubic", False, border="wrap")],
        [Warp(TURN * [[0.5], [0.5], [1]], 20, 30, border="reflect"), Displace(noise, noise)],
        [Warp(TILT, 20, 30, "nearest", border="symmetric"), Displace(*NODES, interpolation="nearest")],
        *(random_chain(rng, lambda border=border: border) for border in BORDERS),
    ]
    for chain in chains:
        on_gpu, on_cpu = (pf.Loader(source, Drawing(*chain), device=one, to="torch").peek() for one in ("cuda", "cpu"))
        assert ((on_gpu["image"].cpu() - on_cpu["image"]).abs() > 2e-4).float().mean() < 0.002
