"""Every entry of the table of operations, on both back ends. A new entry fails here until it has an example."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from helpers import run_python
from own_primitives import Drawing, planar, random_images, stored

import pixfeed as pf
from pixfeed.backends.cuda.schedule import has_gpu_lowering
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.locations import InArrays
from pixfeed.plan import primitives as p
from pixfeed.plan.describe import describe_row
from pixfeed.plan.draft import Draft
from pixfeed.plan.operation_table import OPERATIONS, opcode_of
from pixfeed.plan.operations.base import OperationType
from pixfeed.plan.operations.values import Binding, ValuePrimitive

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter's idle lanes divide by zero

WHITES = {"uint8": 255, "uint16": 65535, "float32": 1}
HEIGHT = 19
WIDTH = 27


class Example(NamedTuple):
    """A primitive for images whose white is given, and what it should make of an (H, W, 3) image of float64."""

    primitive: Callable
    reference: Callable | None = None  # without one, other tests compare it with torchvision, Pillow or OpenCV
    dtypes: tuple[str, ...] = tuple(WHITES)


def grey(image):
    return (image @ [19595, 38470, 7471] / 65536)[..., None]


def correlate(image, weights, border):
    height, width = weights.shape
    padded = np.pad(image, ((height // 2,) * 2, (width // 2,) * 2, (0, 0)), border)
    return np.einsum("yxcij,ij->yxc", np.lib.stride_tricks.sliding_window_view(padded, weights.shape, (0, 1)), weights)


def gaussian(sigma, reach):
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return weights / weights.sum()


def stretched(image, white):
    lowest = image.min(axis=(0, 1))
    return (image - lowest) / (image.max(axis=(0, 1)) - lowest) * white


def erased(image, white):
    image = image.copy()
    image[2:9, 3:20] = white
    return image


def holed(image, white):
    image = erased(image, white)
    image[7:, :5] = 0
    return image


def squares(image, side, border):
    padded = np.pad(image, ((side // 2,) * 2, (side // 2,) * 2, (0, 0)), border)
    return np.lib.stride_tricks.sliding_window_view(padded, (side, side), (0, 1))


def on_white(image, white):
    opacity = image[..., -1:] / white
    return np.dstack([image[..., :-1] * opacity + white * (1 - opacity), np.full_like(opacity, white)])


def moments(image, white):
    values = image.reshape(-1, 3) / white
    return np.array([[[len(values)] * 3, values.mean(axis=0), values.var(axis=0) * len(values)]])


SHIFT = np.array([[1.0, 0, 2], [0, 1, 0], [0, 0, 1]])
SHEAR = np.array([[0.8, 0.2, 1], [-0.1, 0.9, 2], [0, 0, 1]])
CURVE = np.array([0.1, 0.5, 0.6, 0.2, 1])
MATRIX = np.array([[0.9, 0.3, -0.1], [0.2, 0.5, 0.1], [-0.4, 0.1, 1.5]])
WEIGHTS = np.array([[0.1, 0, -0.2, 0.05, 0.1], [0.3, 0.2, 0, 0.1, 0.15], [0, 0.05, 0.1, 0.02, 0.03]])

EXAMPLES = {
    "copy": [
        Example(
            lambda white: p.Window(-2, -3, HEIGHT + 2, WIDTH + 3, "reflect"),
            lambda image, white: np.pad(image, ((2, 0), (3, 0), (0, 0)), "reflect"),
        )
    ],
    "transpose": [Example(lambda white: p.Flip(diagonal=True), lambda image, white: image.swapaxes(0, 1))],
    "resample": [
        Example(
            lambda white: p.Rescale(2 * HEIGHT, 2 * WIDTH, "nearest"),
            lambda image, white: image.repeat(2, 0).repeat(2, 1),
        )
    ],
    "warp": [Example(lambda white: p.Warp(SHEAR, HEIGHT, WIDTH))],
    "pick": [
        Example(
            lambda white: p.Warp(SHIFT, HEIGHT, WIDTH + 2, "nearest"),
            lambda image, white: np.pad(image, ((0, 0), (2, 0), (0, 0))),
        )
    ],
    "convert": [
        Example(lambda white: p.Convert("float32", (1 / white,), (-0.5,)), lambda image, white: image / white - 0.5)
    ],
    "channels": [
        Example(lambda white: p.Channels(3), lambda image, white: image[..., ::-1]),
        Example(lambda white: p.Channels(2), lambda image, white: image[..., :2]),
    ],
    "measure": [Example(lambda white: p.Measure(), moments)],
    "tone": [
        Example(lambda white: p.Tone(p.BLEND, 0.6, 0.3), lambda image, white: image * 0.6 + grey(image) * 0.3),
        Example(lambda white: p.Tone(p.CONTRAST, 0.6), lambda image, white: image * 0.6 + grey(image).mean() * 0.4),
    ],
    "stretch": [Example(lambda white: p.Levels("stretch"), stretched)],
    "equalize": [
        Example(lambda white: p.Levels("equalize")),
        Example(lambda white: p.Levels("equalize as OpenCV"), dtypes=("uint8",)),
    ],
    "clahe": [Example(lambda white: p.EqualizeTiles(4.0, 2, 2), dtypes=("uint8",))],
    "filter": [
        Example(
            lambda white: p.Filter(p.GAUSSIAN, 1.5, 1, 3),
            lambda image, white: correlate(image, np.outer(gaussian(1.5, 1), gaussian(1.5, 3)), "reflect"),
        ),
        Example(lambda white: p.Filter(p.SHARPEN, 2, 1, 1)),
    ],
    "box_blur": [
        Example(
            lambda white: p.BoxBlur(1.5),
            lambda image, white: correlate(image, np.array([[1, 2, 2, 2, 1]]) / 8, "edge"),
            dtypes=("uint8",),
        ),
        Example(
            lambda white: p.BoxBlur(HEIGHT + 1, vertical=True),
            lambda image, white: correlate(image, np.full((2 * HEIGHT + 3, 1), 1 / (2 * HEIGHT + 3)), "edge"),
            dtypes=("uint8",),
        ),
    ],
    "noise": [Example(lambda white: p.Noise(0, white / 50, 0.3))],
    "erase": [Example(lambda white: p.Erase(2, 3, 7, 17, (white,)), erased)],
    "lut": [
        Example(
            lambda white: p.Lut(CURVE * white),
            lambda image, white: np.interp(image, np.linspace(0, white, len(CURVE)), CURVE * white),
        )
    ],
    "color_matrix": [
        Example(
            lambda white: p.ColorMatrix(MATRIX, white / 10),
            lambda image, white: (image @ MATRIX.T + white / 10).clip(0, white),
        )
    ],
    "on_white": [Example(lambda white: p.OnWhite(), on_white)],
    "jpeg": [Example(lambda white: p.Jpeg(50), dtypes=("uint8",))],
    "mix": [
        Example(
            lambda white: p.Mixture([[p.Flip(horizontal=True)], [p.Flip(vertical=True)]], [0.5, 0.3, 0.2]),
            lambda image, white: 0.5 * image + 0.3 * image[:, ::-1] + 0.2 * image[::-1],
        )
    ],
    "curve": [
        Example(
            lambda white: p.Curve(1.3, -0.1, 0.7),
            lambda image, white: ((image / white) ** 0.7 * 1.3 - 0.1).clip(0, 1) * white,
        ),
        Example(lambda white: p.Curve(0.6, 0.3, bias_unit="mean"), lambda image, _: image * 0.6 + image.mean() * 0.3),
        Example(
            lambda white: p.Curve(0.6, 0.3, bias_unit="mean grey"),
            lambda image, white: image * 0.6 + grey(image).mean() * 0.3,
            dtypes=("uint8",),
        ),
    ],
    "hsv": [Example(lambda white: p.Hsv(-0.2, 1.2, -0.1, 0.8, 0.1))],
    "holes": [
        Example(lambda white: p.Holes([[2, 3, 9, 20], [4, 4, 4, 4], [7, -2, 99, 5]], [[white], [1], [0]]), holed),
        Example(lambda white: p.Holes([[1, 1, 18, 25]], noise_key=0.3)),
    ],
    "average": [Example(lambda white: p.Average(2), lambda image, _: squares(image, 5, "reflect").mean((3, 4)))],
    "median": [Example(lambda white: p.Median(1), lambda image, _: np.median(squares(image, 3, "edge"), (3, 4)))],
    "speckle": [
        Example(lambda white: p.Speckle("add normal", 0.1, 0.02, 0.3, per_channel=False)),
        Example(lambda white: p.Speckle("multiply", 0.5, 1, 0.3), dtypes=("uint8",)),
        Example(lambda white: p.Speckle("drop", -0.7, 1, 0.3, fill=[1, 2, 3]), dtypes=("uint8",)),
    ],
    "standardize": [
        Example(
            lambda white: p.Standardize("moments", limit=1.5),
            lambda image, white: ((image - image.mean()) / (image.std() + 1e-4)).clip(-1.5, 1.5),
            dtypes=("float32",),
        ),
        Example(lambda white: p.Standardize("range", True, epsilon=1e-9), stretched, dtypes=("float32",)),
    ],
    "pixelate": [Example(lambda white: p.Pixelate(0.3))],
    "unsharp": [Example(lambda white: p.Unsharp([0.5, 0.25], 1, 0.1))],
    "sensor_noise": [Example(lambda white: p.SensorNoise(0.5, 0.1, 0.3))],
    "principal_colours": [Example(lambda white: p.PrincipalColours([3, 2, -2]))],
    "convolve": [
        Example(lambda white: p.Convolve(WEIGHTS, "edge"), lambda image, white: correlate(image, WEIGHTS, "edge"))
    ],
}

every_operation = pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.name)


def cases(operation):
    """Each example in each of its types, with an interleaved and a planar image."""
    assert operation.name in EXAMPLES, f"add an example of {operation.name!r} to EXAMPLES"
    for example in EXAMPLES[operation.name]:
        for dtype in example.dtypes:
            interleaved, other = random_images(np.random.default_rng(0), 2, (HEIGHT, WIDTH, 3), dtype)
            yield example, WHITES[dtype], [interleaved, planar(other)]


def plan_of(primitive, images):
    draft = Draft(Inputs(InArrays(images)).images)
    draft.add(primitive)
    return draft.finish()


def outputs(primitive, images, device, *later):
    loader = pf.Loader(
        pf.Arrays(images), Drawing(primitive, *later), batch_size=len(images), layout="NHWC", to="torch", device=device
    )
    return loader.peek()["image"].cpu().numpy()


def assert_within_a_level(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual.astype(float), expected, atol=1e-5 if actual.dtype.kind == "f" else 1, rtol=1e-6)


@every_operation
def test_its_examples_use_it_and_explain_names_it(operation):
    for example, white, images in cases(operation):
        plan = plan_of(example.primitive(white), images)
        assert any(line.startswith(f"{operation.name}: ") for line in describe_row(plan, 0))
        assert has_gpu_lowering(plan) == (operation.gpu is not None)


@every_operation
def test_each_of_its_gpu_lowerings_has_an_example(operation):
    modes = set()
    for example, white, images in cases(operation):
        row = plan_of(example.primitive(white), images).operations[0]
        modes.add(int(row["mode"][np.argmax(row["opcode"] == opcode_of(operation))]))
    assert modes > set(operation.gpu_by_mode)


@every_operation
def test_the_cpu_gives_the_reference(operation):
    for example, white, images in cases(operation):
        for image, out in zip(images, outputs(example.primitive(white), images, "cpu"), strict=True):
            if example.reference:
                assert_within_a_level(out, stored(example.reference(image.astype(float), white), out.dtype))
            else:
                assert (out != image).mean() > 0.5


@every_operation
def test_the_gpu_gives_what_the_cpu_gives(operation):
    """An operation with no lowering must get there by running on the CPU."""
    pytest.importorskip("triton")
    for example, white, images in cases(operation):
        primitive = example.primitive(white)
        assert_within_a_level(outputs(primitive, images, "cuda"), outputs(primitive, images, "cpu"))


@every_operation
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_later_crop_gives_a_part_of_the_same_image(operation, device):
    """The crop is folded into the operation, which then makes only some of its pixels."""
    if device == "cuda":
        pytest.importorskip("triton")
    for example, white, images in cases(operation):
        primitive = example.primitive(white)
        if not isinstance(primitive, p.Measure) and images[0].dtype == example.dtypes[0]:
            whole = outputs(primitive, images, device)
            assert_within_a_level(outputs(primitive, images, device, p.Window(2, 3, 4, 5)), whole[:, 2:6, 3:8])


def test_every_example_is_of_an_entry():
    assert EXAMPLES.keys() == {operation.name for operation in OPERATIONS}


def test_every_primitive_is_public():
    public = [getattr(p, name) for name in p.__all__]
    classes = {value for value in public if isinstance(value, type) and issubclass(value, p.Primitive)}
    assert classes - {p.Primitive, ValuePrimitive} == set(p.PRIMITIVES)


def test_an_operation_that_is_not_in_the_table_is_refused():
    @dataclass(frozen=True)
    class Impostor(ValuePrimitive):
        def bind(self, images):
            return Binding(OperationType("tone", "nowhere.kernel"), {})

    images = [np.zeros((2, 2, 3), np.uint8)]
    with pytest.raises(TypeError, match="'tone' is not in the table of operations"):
        plan_of(Impostor(), images)
    with pytest.raises(TypeError, match="is not one of the primitives"):
        plan_of(p.Primitive(), images)


def test_the_table_needs_no_compiler_and_the_cpu_compiles_only_what_it_runs():
    program = """
        import sys, numpy as np, pixfeed as pf
        from pixfeed.plan.operation_table import OPERATIONS, import_kernel
        print("numba" in sys.modules)
        pf.Pipeline(pf.RandomInvert(1))(np.zeros((2, 2, 3), np.uint8))
        print("triton" in sys.modules)
        print(*(operation.name for operation in OPERATIONS if import_kernel(operation.cpu_kernel)._compiled))
    """
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    assert run_python(program, env=environment).splitlines() == ["False", "False", "copy tone convert"]
