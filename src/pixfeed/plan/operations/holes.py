"""Holes: paint over any number of rectangles."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pixfeed.plan.images import Images
from pixfeed.plan.operations.base import Amount, GpuLowering, OperationType
from pixfeed.plan.operations.formats import LARGEST
from pixfeed.plan.operations.noise import key_parameters
from pixfeed.plan.operations.values import Binding, ValuePrimitive, finite_floats, with_row_axis

TOP, LEFT, BOTTOM, RIGHT, FILL = range(5)  # the places in a hole's record

# Its data has a record of `record_size` numbers for each hole: the four edges, and a fill for each channel. Uniform
# noise below `noise_span` is added to the fill, and integers lose the fraction. In a mask's plan it has constants, and
# those are the fill instead, with no noise.
HOLES_OPERATION = OperationType(
    name="holes",
    parameters=("holes", "record_size", "noise_span", "upper_key", "lower_key"),
    cpu_kernel="pixfeed.backends.cpu.holes.fill_holes",
    gpu=GpuLowering("pixfeed.backends.cuda.value_kernels.holes.fill_holes"),
)


@dataclass(frozen=True)
class Holes(ValuePrimitive):
    """Paint over several rectangles in one pass, the later over the earlier. Boxes and keypoints stay as they are.

    Args:
        edges: Each one's top, left, bottom and right in pixels, as an array of (holes, 4), or (rows, holes, 4). The
            bottom row and the right column are the first outside it. Empty ones paint nothing.
        fill: What to paint, in the image's own units: a number, or an array that broadcasts to (rows, holes, channels).
            Integers are clipped and lose their fraction.
        noise_key: With a number from 0 to 1, per row, it paints uniform noise from black to white instead.
        mask_fill: What to paint on masks. With None they stay as they are.

    >>> from pixfeed.plan.primitives import Holes
    >>> class BlackEnds(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Holes([[0, 0, 1, 1], [0, 3, 1, 4]])]
    >>> pf.Pipeline(BlackEnds())(np.uint8([[6, 7, 8, 9]])).ravel().tolist()
    [0, 7, 8, 0]
    """

    edges: ArrayLike
    fill: ArrayLike = 0
    noise_key: Amount | None = None
    mask_fill: float | None = None

    operations = (HOLES_OPERATION,)

    def bind(self, images: Images) -> Binding:
        name = "the edges of Holes"
        edges = finite_floats(name, self.edges)
        if edges.ndim not in (2, 3) or edges.shape[-1] != FILL or not edges.size:
            raise ValueError(f"{name} must have the shape (holes, 4) or (rows, holes, 4), not {edges.shape}")
        edges = with_row_axis(name, edges, 2, images)
        fill = with_row_axis("the fill of Holes", finite_floats("the fill of Holes", self.fill), 2, images)
        if fill.shape[-1] not in (1, images.channels):
            raise images.error(f"its fill has {fill.shape[-1]} values, and the image has {images.channels} channels")
        if images.dtype in LARGEST:
            fill = np.floor(fill.clip(0, LARGEST[images.dtype]))

        records = np.zeros((max(len(edges), len(fill)), edges.shape[1], FILL + images.channels), np.float32)
        records[..., :FILL] = edges
        noise_span = 0.0
        if self.noise_key is None:
            records[..., FILL:] = fill
        else:
            noise_span = images.full_brightness() + (images.dtype in LARGEST)
        parameters = {
            "holes": records.shape[1],
            "record_size": records.shape[2],
            "noise_span": noise_span,
            **key_parameters(0 if self.noise_key is None else self.noise_key),
        }
        return Binding(HOLES_OPERATION, parameters, data=records, mask_fill=self.mask_fill)
