"""Average and Median: replace each value by one that stands for the square round it."""

from dataclasses import dataclass

import numpy as np

from pixfeed.plan.images import Images
from pixfeed.plan.operations.base import GpuLowering, OperationType, PerRow
from pixfeed.plan.operations.filters import FILTER_OPERATION
from pixfeed.plan.operations.values import Binding, ValuePrimitive, clipping_range

MOST_REACH = 500  # pixels

# An average is a Gaussian blur of infinite width, and falls back on that blur's kernels.
AVERAGE_OPERATION = OperationType(
    name="average",
    parameters=FILTER_OPERATION.parameters,
    cpu_kernel="pixfeed.backends.cpu.average.average",
    gpu=GpuLowering(schedule="blur"),
)

MEDIAN_OPERATION = OperationType(
    name="median",
    cpu_kernel="pixfeed.backends.cpu.median.median",
    gpu=GpuLowering("pixfeed.backends.cuda.value_kernels.median.median"),
)


def _margin(reach: PerRow) -> tuple[PerRow, PerRow]:
    if not 0 <= np.min(reach) <= np.max(reach) <= MOST_REACH:
        raise ValueError(f"reach must be from 0 to {MOST_REACH}, not {reach!r}")
    return reach, reach


@dataclass(frozen=True)
class Average(ValuePrimitive):
    """Replace each value by the mean of a square round it, in the same channel. The image is reflected at its edges.

    Args:
        reach: How many pixels the square reaches to each side, from 0 to 500, per row.

    >>> from pixfeed.plan.primitives import Average
    >>> class Soften(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Average(1)]
    >>> pf.Pipeline(Soften())(np.uint8([[0, 0, 90, 0, 0]])).ravel().tolist()
    [0, 30, 30, 30, 0]
    """

    reach: PerRow

    operations = (AVERAGE_OPERATION,)

    def bind(self, images: Images) -> Binding:
        parameters = {"amount": np.inf, **clipping_range(images, clips_floats=False)}
        return Binding(AVERAGE_OPERATION, parameters, margin=_margin(self.reach))


@dataclass(frozen=True)
class Median(ValuePrimitive):
    """Replace each value by the median of a square round it, in the same channel. The image's edges are repeated.

    Args:
        reach: How many pixels the square reaches to each side, from 0 to 500, per row.

    >>> from pixfeed.plan.primitives import Median
    >>> class Despeckle(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Median(1)]
    >>> pf.Pipeline(Despeckle())(np.uint8([[5, 5, 90, 7, 7]])).ravel().tolist()
    [5, 5, 7, 7, 7]
    """

    reach: PerRow

    operations = (MEDIAN_OPERATION,)

    def bind(self, images: Images) -> Binding:
        return Binding(MEDIAN_OPERATION, {}, margin=_margin(self.reach))
