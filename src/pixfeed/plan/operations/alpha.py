"""OnWhite: what an image with alpha shows on a white page."""

from dataclasses import dataclass

from pixfeed.plan.images import Images
from pixfeed.plan.operations.base import OperationType
from pixfeed.plan.operations.values import Binding, ValuePrimitive

ON_WHITE_OPERATION = OperationType(
    name="on_white",
    parameters=("white",),
    cpu_kernel="pixfeed.backends.cpu.alpha.lay_on_white",
)


@dataclass(frozen=True)
class OnWhite(ValuePrimitive):
    """Take the last channel as alpha, and lay the image on white. That channel is then opaque everywhere.

    >>> from pixfeed.plan.primitives import OnWhite
    >>> class Opaque(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [OnWhite()]
    >>> pf.Pipeline(Opaque())(np.uint8([[[0, 155, 255, 51]]])).ravel().tolist()
    [204, 235, 255, 255]
    """

    operations = (ON_WHITE_OPERATION,)

    def bind(self, images: Images) -> Binding:
        return Binding(ON_WHITE_OPERATION, {"white": images.full_brightness()}, needs_unit_range=True)
