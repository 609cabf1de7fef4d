"""Filter and BoxBlur: blur the image, or sharpen it."""

from dataclasses import dataclass

import numpy as np

from pixfeed.plan.images import Images
from pixfeed.plan.operations.base import Amount, Choice, GpuLowering, OperationType, PerRow
from pixfeed.plan.operations.values import Binding, ValuePrimitive, check_kind, clipping_range

FILTERS = ("blur", "sharpen")
GAUSSIAN, SHARPEN = range(len(FILTERS))

FILTER_OPERATION = OperationType(
    name="filter",
    parameters=("amount", "low", "high"),
    modes=FILTERS,
    cpu_kernel="pixfeed.backends.cpu.filters.filter_pixels",
    gpu=GpuLowering(schedule="blur"),
    gpu_by_mode={SHARPEN: GpuLowering("pixfeed.backends.cuda.value_kernels.sharpen.sharpen")},
)

BOX_BITS = 24  # a box's weights are whole numbers that add up to two to this power
_WIDEST_BOX = 10_000  # pixels of radius

# The pixels at its margin have `end_weight`, and those between them have `weight`. The other axis has no margin.
BOX_BLUR_OPERATION = OperationType(
    name="box_blur",
    parameters=("weight", "end_weight"),
    cpu_kernel="pixfeed.backends.cpu.box_blur.box_blur",
    gpu=GpuLowering("pixfeed.backends.cuda.value_kernels.box_blur.box_blur"),
)


@dataclass(frozen=True)
class Filter(ValuePrimitive):
    """Blur or sharpen the image. A blur reflects the image at its edges, and sharpening leaves the edges as they are.

    Args:
        kind: GAUSSIAN or SHARPEN.
        amount: GAUSSIAN's sigma in pixels, above 0, or SHARPEN's factor, where 1 changes nothing. Per row.
        reach_y: How many pixels the filter reaches up, and down, per row. It is 1 for SHARPEN.
        reach_x: How many pixels it reaches to the left, and to the right, per row. It is 1 for SHARPEN.
        where: Whether it applies, per row.

    >>> from pixfeed.plan.primitives import GAUSSIAN, Filter
    >>> class BlurAcross(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Filter(GAUSSIAN, 1.0, reach_y=0, reach_x=1)]
    >>> pf.Pipeline(BlurAcross())(np.uint8([[0, 0, 100, 0, 0]])).ravel().tolist()
    [0, 27, 45, 27, 0]
    """

    kind: int
    amount: Amount
    reach_y: PerRow
    reach_x: PerRow
    where: Choice = True

    operations = (FILTER_OPERATION,)

    def bind(self, images: Images) -> Binding:
        check_kind("Filter", self.kind, FILTERS)
        clips = self.kind == SHARPEN
        return Binding(
            FILTER_OPERATION,
            {"amount": self.amount, **clipping_range(images, clips)},
            self.where,
            mode=self.kind,
            margin=(self.reach_y, self.reach_x),
            needs_unit_range=clips,
        )


@dataclass(frozen=True)
class BoxBlur(ValuePrimitive):
    """Average the pixels along one axis of a uint8 image, as a pass of Pillow's blurs does. Edges are repeated.

    Args:
        radius: How many pixels it takes in on each side, 0 or more, per row. A fraction weighs the next pixel.
        vertical: Whether it works along columns, and not along rows.
        where: Whether it applies, per row.

    >>> from pixfeed.plan.primitives import BoxBlur
    >>> class Smear(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [BoxBlur(1.5)]
    >>> pf.Pipeline(Smear())(np.uint8([[0, 0, 0, 80, 0, 0, 0]])).ravel().tolist()
    [0, 10, 20, 20, 20, 10, 0]
    """

    radius: Amount
    vertical: bool = False
    where: Choice = True

    operations = (BOX_BLUR_OPERATION,)

    def bind(self, images: Images) -> Binding:
        radius = np.asarray(self.radius, np.float32)
        if not 0 <= radius.min() <= radius.max() <= _WIDEST_BOX:
            raise ValueError(f"a BoxBlur's radius must be from 0 to {_WIDEST_BOX:,}, not {self.radius}")
        if images.dtype != "uint8":
            raise images.error(f"it needs a uint8 image, and this is {images.dtype}")
        whole_radius = radius.astype(np.int64)
        weight = (2**BOX_BITS / (2 * radius + 1)).astype(np.int64)
        end_weight = np.maximum(2**BOX_BITS - (2 * whole_radius + 1) * weight, 0) // 2
        reach = whole_radius + 1
        return Binding(
            BOX_BLUR_OPERATION,
            {"weight": weight, "end_weight": end_weight},
            self.where,
            margin=(reach, 0) if self.vertical else (0, reach),
        )
