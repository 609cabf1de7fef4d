"""Standardize: centre and scale an image by its own statistics."""

from dataclasses import dataclass

from pixfeed.plan.images import Images
from pixfeed.plan.operations.base import GpuLowering, OperationType
from pixfeed.plan.operations.formats import LARGEST
from pixfeed.plan.operations.values import WHOLE_IMAGE, Binding, ValuePrimitive
from pixfeed.support.arguments import one_of

STATISTICS = ("moments", "range")
MOMENTS, RANGE = range(len(STATISTICS))

STANDARDIZE_OPERATION = OperationType(
    name="standardize",
    parameters=("limit", "epsilon", "per_channel"),
    modes=STATISTICS,
    cpu_kernel="pixfeed.backends.cpu.standardize.standardize",
    gpu=GpuLowering("pixfeed.backends.cuda.value_kernels.standardize.standardize", statistics="range"),
)


@dataclass(frozen=True)
class Standardize(ValuePrimitive):
    """Turn each of an image's floats into `(value - centre) / (spread + epsilon)`.

    Args:
        statistics: With "moments", the centre is the image's mean and the spread its standard deviation. With "range",
            the centre is its lowest value, and the spread reaches from there to its highest.
        per_channel: Whether each channel has statistics of its own.
        epsilon: What is added to the spread, above 0.
        limit: The result is clipped to this far on either side of 0.

    >>> from pixfeed.plan.primitives import Standardize
    >>> class ZScore(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Standardize("moments")]
    >>> pf.Pipeline(ZScore())(np.float32([[10, 30]])).ravel().round(3).tolist()
    [-1.0, 1.0]
    """

    statistics: str
    per_channel: bool = False
    epsilon: float = 1e-4
    limit: float = float("inf")

    operations = (STANDARDIZE_OPERATION,)

    def bind(self, images: Images) -> Binding:
        if images.dtype in LARGEST:
            raise images.error(f"it needs floats, and these pixels are {images.dtype}. Convert them first")
        return Binding(
            STANDARDIZE_OPERATION,
            {"limit": self.limit, "epsilon": self.epsilon, "per_channel": self.per_channel},
            mode=STATISTICS.index(one_of("statistics", self.statistics, STATISTICS)),
            margin=(WHOLE_IMAGE, WHOLE_IMAGE),
        )
