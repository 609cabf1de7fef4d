"""Filter: a Gaussian blur, or sharpening."""

from dataclasses import dataclass

from pixfeed.plan.images import Images
from pixfeed.plan.operations.base import Amount, Choice, GpuLowering, OperationType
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


@dataclass(frozen=True)
class Filter(ValuePrimitive):
    """Blur or sharpen the image. A blur reflects the image at its edges, and sharpening leaves the edges as they are.

    Args:
        kind: GAUSSIAN or SHARPEN.
        amount: GAUSSIAN's sigma in pixels, above 0, or SHARPEN's factor, where 1 changes nothing. Per row.
        reach_y: How many pixels the filter reaches up, and down. It is 1 for SHARPEN.
        reach_x: How many pixels it reaches to the left, and to the right. It is 1 for SHARPEN.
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
    reach_y: int
    reach_x: int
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
