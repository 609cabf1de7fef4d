"""Lut, ColorMatrix and Convolve, against NumPy and OpenCV."""

import gc

import cv2
import numpy as np
import pytest
from helpers import assert_same, photo_like, pillow_pixels, save_jpeg
from own_primitives import Drawing, planar, random_images

import pixfeed as pf
from pixfeed.backends.cpu.backend import CpuBackend
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.locations import InArrays
from pixfeed.plan.describe import describe_row
from pixfeed.plan.draft import Draft
from pixfeed.plan.primitives import BORDERS, ColorMatrix, Convolve, Flip, Lut, Repeat, Window

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter's idle lanes divide by zero

WHITES = {"uint8": 255, "uint16": 65535, "float32": 1}
# Narrower than a vector, wider than one of bytes, and with more channels than any quick way takes.
SHAPES = [(1, 1, 3), (5, 9, 3), (7, 83, 3), (6, 70, 1), (9, 37, 2), (34, 40, 4), (13, 21, 11)]
OPENCV_BORDERS = {
    "constant": cv2.BORDER_CONSTANT,
    "edge": cv2.BORDER_REPLICATE,
    "reflect": cv2.BORDER_REFLECT_101,
    "symmetric": cv2.BORDER_REFLECT,
}

every_type = pytest.mark.parametrize("dtype", WHITES)


def run(images, *primitives, **options):
    return run_step(images, Drawing(*primitives), **options)


def run_step(images, step, device="cpu", layout="NHWC"):
    loader = pf.Loader(pf.Arrays(images), step, batch_size=len(images), layout=layout, to="torch", device=device)
    out = loader.peek()["image"].cpu().numpy()
    return out if layout == "NHWC" else out.transpose(0, 2, 3, 1)


def assert_gives(primitive, image, expected):
    """From and to each layout, to within float32's errors and a rounding."""
    tolerance = {"uint8": 0.501, "uint16": 0.6, "float32": 1e-5}[image.dtype.name]
    if image.dtype.kind == "u":
        expected = expected.clip(0, WHITES[image.dtype.name])
    for layout in ("NHWC", "NCHW"):
        for out in run([image, planar(image)], primitive, layout=layout):
            assert out.dtype == image.dtype
            np.testing.assert_allclose(out, expected, atol=tolerance, rtol=0)


def three_primitives(rng, rows, channels, white, where=True):
    """With other values for each row."""
    return [
        Lut(np.sort(rng.random((rows, channels, 7))) * white, where),
        ColorMatrix(rng.random((rows, channels, channels)) / channels, rng.random((rows, channels)) * white / 4, where),
        Convolve(rng.random((rows, 3, 5)) / 7, "symmetric", where),
    ]


def for_one_row(primitive, row):
    if isinstance(primitive, Lut):
        return Lut(primitive.table[row])
    if isinstance(primitive, ColorMatrix):
        return ColorMatrix(primitive.matrix[row], primitive.offset[row])
    return Convolve(primitive.weights[row], primitive.border)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_table_for_every_byte_is_an_exact_look_up(shape, rng):
    [image] = random_images(rng, 1, shape, "uint8")
    tables = rng.integers(0, 256, (shape[2], 256), np.uint8)
    for pixels in (image, planar(image)):
        assert_same(run([pixels], Lut(tables[0]))[0], tables[0][image])
        assert_same(run([pixels], Lut(tables))[0], tables[np.arange(shape[2]), image])


def test_a_table_for_every_uint16_is_an_exact_look_up(rng):
    image = np.arange(65536, dtype=np.uint16).reshape(256, 256, 1)
    table = rng.permutation(65536).astype(np.uint16)
    assert_same(run([image], Lut(table))[0], table[image])


@every_type
def test_shorter_tables_are_interpolated(dtype, rng):
    white = WHITES[dtype]
    for shape in SHAPES:
        [image] = random_images(rng, 1, shape, dtype)
        tables = rng.uniform(-0.2, 1.2, (shape[2], rng.integers(2, 9))) * white
        places = np.linspace(0, white, tables.shape[1])
        expected = [np.interp(image[..., channel], places, table) for channel, table in enumerate(tables)]
        assert_gives(Lut(tables), image, np.stack(expected, axis=2))
        assert_gives(Lut(tables[0]), image, np.interp(image, places, tables[0]))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_floats_beyond_the_table_take_its_ends(device):
    image = np.full((30, 30, 1), 0.5, np.float32)
    image[1, 1:6, 0] = -0.25, 1.5, np.inf, -np.inf, np.nan
    assert run([image], Lut([3, 4, 7]), device=device)[0, 1, :6, 0].tolist() == [4, 3, 7, 7, 3, 3]


@every_type
def test_a_color_matrix_is_a_product_and_a_sum(dtype, rng):
    white = WHITES[dtype]
    for shape in SHAPES:
        [image] = random_images(rng, 1, shape, dtype)
        matrix = rng.uniform(-0.5, 1.5, (shape[2], shape[2])) / shape[2]
        for offset in (0, white / 8, rng.uniform(-0.5, 0.5, shape[2]) * white):
            assert_gives(ColorMatrix(matrix, offset), image, (image @ matrix.T + offset).clip(0, white))


@every_type
@pytest.mark.parametrize("border", BORDERS)
def test_convolve_is_opencvs_filter2d(border, dtype, rng):
    for shape in SHAPES:
        [image] = random_images(rng, 1, shape, dtype)
        sides = 2 * rng.integers(0, 7, 2) + 1  # which may be longer than the image's
        weights = rng.uniform(-1, 3, sides) * (rng.random(sides) < 0.7) / sides.prod()
        planes = [image[..., channel].astype(float) for channel in range(shape[2])]
        expected = [cv2.filter2D(plane, -1, weights, borderType=OPENCV_BORDERS[border]) for plane in planes]
        assert_gives(Convolve(weights, border), image, np.stack(expected, axis=2))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_convolve_leaves_floats_unclipped(device):
    image = np.float32([[[0], [1], [0], [np.nan], [0]]])
    out = run([image], Convolve([[-3, 0, 300]], "constant"), device=device)
    assert_same(out.ravel(), np.float32([300, 0, np.nan, 0, np.nan]))


@every_type
def test_each_row_has_its_own_values_where_it_applies(dtype, rng):
    images = random_images(rng, 4, (9, 30, 3), dtype)
    where = np.array([True, False, True, True])
    for primitive in three_primitives(rng, 4, 3, WHITES[dtype], where):
        for row, out in enumerate(run(images, primitive)):
            assert_same(out, run([images[row]], for_one_row(primitive, row))[0] if where[row] else images[row])


def test_values_for_the_rows_of_a_branch(rng):
    class Brighten(pf.Step):
        def draw(self, rng, images):
            return [ColorMatrix(np.eye(1), offset=images.samples[:, None] + 1)]

    source = pf.Arrays(np.zeros((40, 1, 1, 1), np.uint8))
    out = pf.Loader(source, pf.RandomApply([Brighten()]), batch_size=40, seed=0).peek()["image"].ravel()
    assert 0 < np.count_nonzero(out) < 40
    assert_same(out[out > 0], np.arange(1, 41, dtype=np.uint8)[out > 0])


def test_fusing_with_crops_and_flips_changes_no_pixel(rng):
    for trial in range(60):
        image = photo_like(rng, *rng.integers(12, 90, 2))
        data = save_jpeg(image[..., 0] if trial % 4 == 0 else image, orientation=trial % 8 + 1)
        expected = pillow_pixels(data)
        primitives = []
        for choice in rng.integers(0, 6, 5):
            height, width = (int(rng.integers(side // 2 + 1, side + 1)) for side in expected.shape[:2])
            top = int(rng.integers(expected.shape[0] - height + 1))
            left = int(rng.integers(expected.shape[1] - width + 1))
            weights = rng.random(2 * rng.integers(0, 4, 2) + 1)
            choices = [
                Window(top, left, height, width),
                Flip(bool(top % 2), True),
                Convolve(weights / weights.sum(), str(rng.choice(BORDERS))),
                *three_primitives(rng, 1, 3, 255),
            ]
            primitives.append(choices[choice])
            expected = pf.Pipeline(Drawing(choices[choice]))(expected)
        assert_same(pf.Pipeline(Drawing(*primitives))(data), expected)


def draft_for(images):
    inputs = Inputs(InArrays(images))
    return Draft(inputs.images), inputs


def test_only_the_margin_round_a_crop_is_read():
    draft, _ = draft_for([np.zeros((100, 100, 3), np.uint8)])
    for primitive in (Lut([0, 255]), Convolve(np.ones((3, 7))), ColorMatrix(np.eye(3)), Window(40, 1, 10, 10)):
        draft.add(primitive)
    assert describe_row(draft.finish(), 0)[:4] == [
        "read: rows 39 to 51, columns 0 to 14",
        "lut: 100 x 100, window of 12 x 14",
        "convolve: 100 x 100, 3 x 7 weights, reflect border, window of 10 x 10",
        "color_matrix: 100 x 100, window of 10 x 10",
    ]


def test_a_plan_keeps_its_own_tables(rng):
    [image] = random_images(rng, 1, (4, 4, 3), "uint8")
    draft, inputs = draft_for([image])
    table = np.arange(256, dtype=np.float32)[::-1].copy()
    draft.add(Lut(table))
    plan = draft.finish()
    table[:] = 0
    del draft, table
    gc.collect()
    reusing_the_memory = [np.zeros(256, np.float32) for _ in range(100)]
    backend = CpuBackend([plan], inputs)
    out = np.empty((1, 4, 4, 3), np.uint8)
    backend.aim(0, out)
    assert backend.run(0, 1) == []
    assert_same(out[0], 255 - image)
    assert not np.any(reusing_the_memory)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_repeat_before_and_after(device, rng):
    def before_and_after(rows):
        rng = np.random.default_rng(1)
        return three_primitives(rng, rows, 3, 255), three_primitives(rng, 3 * rows, 3, 255)

    class ThreeCopies(pf.Step):
        def draw(self, rng, images):
            before, after = before_and_after(len(images.height))
            return [*before, Repeat(3), *after]

    images = random_images(rng, 2, (5, 6, 3), "uint8")
    before, after = before_and_after(2)
    for row, out in enumerate(run_step(images, ThreeCopies(), device=device)):
        primitives = [for_one_row(one, row // 3) for one in before] + [for_one_row(one, row) for one in after]
        assert_same(out, run([images[row // 3]], *primitives)[0])


@every_type
@pytest.mark.parametrize("channels", [1, 3, 5])
def test_the_gpu_gives_the_same_bytes(channels, dtype, rng):
    class BetweenCrops(pf.Step):
        def draw(self, rng, images):
            where = images.samples != 2
            changes = three_primitives(np.random.default_rng(1), len(where), images.channels, WHITES[dtype], where)
            return [Window(1, 2, 12, 20), *changes, Window(0, 3, 9, 17)]

    first, second, third = random_images(rng, 3, (14, 23, channels), dtype)
    images = [first, planar(second), third]
    assert_same(run_step(images, BetweenCrops(), device="cuda", layout="NCHW"), run_step(images, BetweenCrops()))


@pytest.mark.parametrize("border", BORDERS)
def test_the_gpu_has_each_border(border, rng):
    images = random_images(rng, 1, (2, 3, 3), "uint8")
    primitive = Convolve(rng.random((5, 9)) / 22, border)
    assert_same(run(images, primitive, device="cuda"), run(images, primitive))


def test_targets_are_untouched_and_photos_follow(rng):
    image, photo = random_images(rng, 2, (20, 30, 3), "uint8")
    targets = {"mask": rng.integers(0, 5, (20, 30), np.uint8), "boxes": np.float32([[1, 2, 9, 12]])}
    step = Drawing(*three_primitives(rng, 1, 3, 255))
    out = pf.Pipeline(step, field_kinds={"other": "photo"})({"image": image, "other": photo, **targets})
    assert_same(out["other"], pf.Pipeline(step)(photo))
    for name, value in targets.items():
        assert_same(out[name], value)


def test_only_convolve_may_follow_normalize(rng):
    image = photo_like(rng, 5, 5)
    normalize = pf.Normalize(0.5, 0.1)
    assert_same(pf.Pipeline([normalize, Drawing(Convolve([[2]]))])(image), 2 * pf.Pipeline(normalize)(image))
    for primitive in (Lut([0, 1]), ColorMatrix(np.eye(3))):
        with pytest.raises(pf.SampleError, match="Put it before Normalize"):
            pf.Pipeline([normalize, Drawing(primitive)])(image)
        with pytest.raises(pf.SampleError, match="well outside 0 to 1"):
            pf.Pipeline(Drawing(primitive))(image.astype(np.float32))


@pytest.mark.parametrize(
    ("primitive", "message"),
    [
        (Lut(5), r"table must have the shape \(N,\)"),
        (Lut([1]), r"N from 2 to 65,536, not \(1,\)"),
        (Lut(np.zeros(65537)), "N from 2 to 65,536"),
        (Lut(np.zeros((1, 1, 1, 4))), "table must have the shape"),
        (Lut(np.zeros((2, 256))), "tables for 2 channels, and the image has 3"),
        (Lut(np.zeros((5, 3, 256))), "for one row or for all 2, not for 5"),
        (Lut([0, np.nan]), "table must be finite as float32, not nan"),
        (Lut([0, 1e300]), "table must be finite as float32, not inf"),
        (Lut([[0, 1], [2]]), "table must be an array of numbers"),
        (ColorMatrix(np.ones(3)), r"matrix must have the shape .* not \(3,\)"),
        (ColorMatrix(np.ones((3, 4))), r"matrix must have the shape .* not \(3, 4\)"),
        (ColorMatrix(np.eye(4)), "is for 4 channels, and the image has 3"),
        (ColorMatrix(np.ones((3, 3, 3))), "matrix must be for one row or for all 2, not for 3"),
        (ColorMatrix(np.full((3, 3), np.inf)), "matrix must be finite"),
        (ColorMatrix(np.eye(3), [1, 2]), r"offset must be a number or have the shape \(3,\) or \(rows, 3\)"),
        (ColorMatrix(np.eye(3), np.ones((4, 3))), "offset must be for one row or for all 2, not for 4"),
        (ColorMatrix(np.eye(3), np.nan), "offset must be finite"),
        (Convolve(np.ones(3)), "weights must have the shape"),
        (Convolve(np.ones((3, 4))), r"odd height and width, not \(3, 4\)"),
        (Convolve(np.ones((0, 3))), "odd height and width"),
        (Convolve(np.ones((3, 3, 3))), "weights must be for one row or for all 2, not for 3"),
        (Convolve([[np.nan]]), "weights must be finite"),
        (Convolve([[1]], "wrap"), "border must be one of 'constant'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_arguments_are_refused(primitive, message):
    with pytest.raises(ValueError, match=message):
        run([np.zeros((4, 4, 3), np.uint8)] * 2, primitive)
