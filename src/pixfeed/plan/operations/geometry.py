"""The primitives that move pixels. Boxes, keypoints and masks follow them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.operations.base import Choice, GpuLowering, OperationType, PerRow, Primitive

BORDERS = ("constant", "edge", "reflect", "symmetric")
WARP_BORDERS = (*BORDERS, "wrap")
INTERPOLATIONS = ("nearest", "bilinear", "bicubic")
RESIZE_FILTERS = (*INTERPOLATIONS, "lanczos", "box", "hamming")  # a warp has only the first three
RESCALE_FILTERS = (*RESIZE_FILTERS, "area", "lanczos4")  # with the two that only OpenCV has
# PyTorch and OpenCV resize with the same filters as Pillow, but each rounds in its own way.
RESIZE_LIBRARIES = {"pillow": "", "torch": "PyTorch's ", "opencv": "OpenCV's "}
RESIZE_MODES = tuple(library + name for library in RESIZE_LIBRARIES.values() for name in RESCALE_FILTERS)


def _describe_copy(operations: NDArray[np.void]) -> str:
    [operation] = operations
    pads = operation["constants"] >= 0
    return f"{BORDERS[operation['mode']]} padding" if pads else ""


def _describe_resample(operations: NDArray[np.void]) -> str:
    [operation] = operations
    return f"{RESIZE_MODES[operation['mode']]} to {operation['y']['scaled']} x {operation['x']['scaled']}"


def _describe_warp(operations: NDArray[np.void]) -> str:
    [operation] = operations
    projection = operation["projection"]
    kind = "perspective" if projection["matrix"][6:8].any() else "affine"
    if operation["bend"]["field"]:
        kind += " and displacement"
    if projection["resizes"]:
        kind += " with a resize merged in"
    if projection["border"] > 0:
        kind += f", {WARP_BORDERS[projection['border']]} border,"
    return f"{INTERPOLATIONS[operation['mode']]} {kind} to {operation['y']['size']} x {operation['x']['size']}"


# Crops, pads and flips.
COPY_OPERATION = OperationType(
    name="copy",
    modes=BORDERS,
    cpu_kernel="pixfeed.backends.cpu.copy.copy_pixels",
    gpu=GpuLowering(schedule="move"),
    describe=_describe_copy,
)

# Crops, flips, and swaps rows and columns. Its axes are its output's, so `y` runs along its input's rows.
TRANSPOSE_OPERATION = OperationType(
    name="transpose",
    cpu_kernel="pixfeed.backends.cpu.transpose.transpose_pixels",
    gpu=GpuLowering(schedule="move"),
)

# Crops, resizes and flips.
RESAMPLE_OPERATION = OperationType(
    name="resample",
    modes=RESIZE_MODES,
    cpu_kernel="pixfeed.backends.cpu.resample.resample",
    gpu=GpuLowering(schedule="resample"),
    describe=_describe_resample,
)

# Follows its projection into the `length` pixels from `origin` on, and interpolates.
WARP_OPERATION = OperationType(
    name="warp",
    modes=INTERPOLATIONS,
    cpu_kernel="pixfeed.backends.cpu.warp.warp",
    gpu=GpuLowering(schedule="warp"),
    describe=_describe_warp,
)

# A warp that takes the nearest pixel.
PICK_OPERATION = OperationType(
    name="pick",
    modes=INTERPOLATIONS,
    cpu_kernel="pixfeed.backends.cpu.pick.pick",
    gpu=GpuLowering(schedule="warp"),
    describe=_describe_warp,
)


@dataclass(frozen=True)
class Window(Primitive):
    """Keep a rectangle of the image. With a `border` it may reach outside the image, which is how to ask for padding.

    Args:
        top: The first row that is kept, in pixels, per row. It is negative for padding above.
        left: The first column that is kept, in pixels, per row.
        height: The rectangle's height in pixels, at least 1, per row.
        width: The rectangle's width in pixels, at least 1, per row.
        border: What lies outside the image: "constant", "edge", "reflect" or "symmetric", as in `np.pad`. With None,
            reaching outside is an error.
        fill: The value of a "constant" border, in the image's own units: one number, or one for each channel.
        by_centres: Whether to drop the objects whose boxes have their centres outside the rectangle.

    >>> from pixfeed.plan.primitives import Window
    >>> class TopHalf(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Window(0, 0, images.height // 2, images.width)]
    >>> pf.Pipeline(TopHalf())(np.zeros((8, 6, 3), np.uint8)).shape
    (4, 6, 3)
    """

    top: PerRow
    left: PerRow
    height: PerRow
    width: PerRow
    border: str | None = None
    fill: tuple[float, ...] = (0,)
    by_centres: bool = False

    operations = (COPY_OPERATION,)


@dataclass(frozen=True)
class Flip(Primitive):
    """Mirror the image. No value changes. A quarter turn is a `diagonal` flip with one of the other two.

    Args:
        vertical: Whether to swap top and bottom, per row.
        horizontal: Whether to swap left and right, per row.
        diagonal: Whether to swap rows and columns before those two, per row.

    >>> from pixfeed.plan.primitives import Flip
    >>> class Mirror(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Flip(horizontal=True)]
    >>> pf.Pipeline(Mirror())(np.uint8([[1, 2, 3]])).ravel().tolist()
    [3, 2, 1]
    """

    vertical: Choice = False
    horizontal: Choice = False
    diagonal: Choice = False

    operations = (COPY_OPERATION, TRANSPOSE_OPERATION)


@dataclass(frozen=True)
class Rescale(Primitive):
    """Resize the image.

    Args:
        height: The new height in pixels, at least 1, per row.
        width: The new width in pixels, at least 1, per row.
        interpolation: "nearest", "bilinear", "bicubic", "lanczos", "box" or "hamming"; or OpenCV's "area" or
            "lanczos4".
        antialias: Whether to widen the filter when shrinking. "nearest" and "area" ignore it.
        unrounded_factor: The factor from which the new sides were rounded, per row. Only Albumentations' keypoints go
            by it. With None they go by the sides, as all else does.

    >>> from pixfeed.plan.primitives import Rescale
    >>> class Double(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Rescale(2 * images.height, 2 * images.width)]
    >>> pf.Pipeline(Double())(np.zeros((8, 6, 3), np.uint8)).shape
    (16, 12, 3)
    """

    height: PerRow
    width: PerRow
    interpolation: str = "bilinear"
    antialias: bool = True
    unrounded_factor: NDArray[np.float64] | None = None

    operations = (RESAMPLE_OPERATION,)


@dataclass(frozen=True)
class Warp(Primitive):
    """Move each point (x, y, 1) to `matrix @ point`, on a canvas of `height` by `width`. Pixel i covers i to i + 1.

    Args:
        matrix: An array of (3, 3), or (rows, 3, 3) for one per row. Its last row must give a positive number all over
            the image.
        height: The canvas's height in pixels, at least 1, per row.
        width: The canvas's width in pixels, at least 1, per row.
        interpolation: "nearest", "bilinear" or "bicubic".
        antialias: Whether to blur where the warp shrinks the image. "nearest" ignores it.
        fill: The canvas's value outside the image, in the image's own units: one number, or one for each channel.
        border: How the image is padded before it is sampled: "constant" (with the fill), "edge", "reflect",
            "symmetric" or "wrap", as in `np.pad`. With None, it fades into the fill over one pixel of the canvas.
            Objects are not repeated in a border.
        round_objects: Whether, without perspective, a box becomes the one round the ellipse that it held, and not
            round its own corners.
        box_matrix: The matrix by which boxes move, where another library's do not quite follow its pixels.

    >>> from pixfeed.plan.primitives import Warp
    >>> class OneToTheRight(pf.Step):
    ...     def draw(self, rng, images):
    ...         shift = np.array([[1.0, 0, 1], [0, 1, 0], [0, 0, 1]])
    ...         return [Warp(shift, images.height, images.width, "nearest")]
    >>> pf.Pipeline(OneToTheRight())(np.uint8([[1, 2, 3]])).ravel().tolist()
    [0, 1, 2]
    """

    matrix: NDArray[np.float64]
    height: PerRow
    width: PerRow
    interpolation: str = "bilinear"
    antialias: bool = True
    fill: tuple[float, ...] = (0,)
    border: str | None = None
    round_objects: bool = False
    box_matrix: NDArray[np.float64] | None = None

    operations = (WARP_OPERATION, PICK_OPERATION)
