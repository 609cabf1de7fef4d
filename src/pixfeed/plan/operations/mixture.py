"""Mixture: a weighted sum of an image and several changed copies of it.

A row's operations run one after the other, so the chains do too, with a `mix` operation before, between and after them.
Each `mix` adds its input to a sum that waits in the thread's scratch memory. The first also keeps its input, those in
between hand that to the next chain, and the last gives the sum.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike

from pixfeed.plan.images import Images
from pixfeed.plan.operations.base import Amount, OperationType, Primitive
from pixfeed.plan.operations.values import WHOLE_IMAGE, Binding, ValuePrimitive, clipping_range

_TURNS = ("first", "next", "last")
FIRST, NEXT, LAST = range(len(_TURNS))

MIX_OPERATION = OperationType(
    name="mix",
    parameters=("weight", "low", "high"),
    modes=_TURNS,
    cpu_kernel="pixfeed.backends.cpu.mixture.mix",
)


@dataclass(frozen=True)
class Mixture(Primitive):
    """Send the image through each of several chains of primitives, and add up the results and the image itself.

    Targets stay with the image itself, wherever the chains move its pixels.

    Args:
        chains: One or more lists of primitives that move pixels or change their values. Each list must leave the
            image's size and channels as they were.
        weights: The weight of the image itself, and then that of each chain's result: an array of (1 + chains,), or
            (rows, 1 + chains) for weights per row.

    >>> from pixfeed.plan.primitives import Flip, Mixture
    >>> class Ghost(pf.Step):
    ...     def draw(self, rng, images):
    ...         return [Mixture([[Flip(horizontal=True)]], [0.75, 0.25])]
    >>> pf.Pipeline(Ghost())(np.uint8([[0, 100]])).ravel().tolist()
    [25, 75]
    """

    chains: Sequence[Sequence[Primitive]]
    weights: ArrayLike

    operations = (MIX_OPERATION,)


@dataclass(frozen=True)
class Mix(ValuePrimitive):
    """One of the operations of a `Mixture`. Only a draft makes these, since they must come in order."""

    turn: int
    weight: Amount

    def bind(self, images: Images) -> Binding:
        parameters = {"weight": self.weight, **clipping_range(images, clips_floats=False)}
        return Binding(MIX_OPERATION, parameters, mode=self.turn, margin=(WHOLE_IMAGE, WHOLE_IMAGE))
