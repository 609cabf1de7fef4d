"""The base class of primitives, and the form of an entry in the table of operations.

A primitive is what a step asks for. An operation is what a back end runs. The planner turns the one into the other,
and `plan.operation_table` gathers the entries of all the primitives.
"""

from collections import namedtuple
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

# A primitive's argument is one value for all rows, or an array with one value for each row.
PerRow: TypeAlias = int | NDArray[np.int64]
Amount: TypeAlias = float | NDArray[Any]
Choice: TypeAlias = bool | NDArray[np.bool_]

MOST_PARAMETERS = 10  # that one operation can have

Schedule: TypeAlias = Literal["pixels", "move", "resample", "warp", "blur"]
Statistics: TypeAlias = Literal["none", "mean", "range", "histogram"]


class GpuLowering(NamedTuple):
    """How a GPU runs an operation. For most operations it is enough to name the kernel.

    Args:
        kernel: The import path of a Triton kernel. It is launched over the operation's output pixels, and can read the
            operation's parameters, mode and data.
        statistics: What a pass over the whole input must find before the kernel runs: the "mean" grey, each channel's
            "range" with its mean and variance, or each channel's equalised "histogram". To stretch or to equalise by
            those, its first parameter must be `white`.
        variant: A number that is passed to the kernel, so that several operations can share one.
        schedule: Which function of `backends.cuda.schedule` makes the tasks. "pixels" launches `kernel` once. The
            others are for operations that move pixels or take several passes, and they choose their own kernels.
    """

    kernel: str | None = None
    statistics: Statistics = "none"
    variant: int = 0
    schedule: Schedule = "pixels"


class OperationType(NamedTuple):
    """An entry in the table of operations.

    Args:
        name: What `explain()` calls it. No two entries may have the same name.
        cpu_kernel: The import path of its Numba routine.
        gpu: How a GPU runs it. With None, a plan that has it runs on the CPU.
        parameters: The names of the float32 numbers that each row gives to its kernels.
        modes: The names of its variants, if it has any. A row's `mode` is a position in this.
        gpu_by_mode: The lowerings of the modes that need another one than `gpu`.
        chains: Whether its kernels run several neighbouring operations of this type in one pass. Such an operation
            cannot have data.
        in_place: Whether its CPU kernel changes its input instead of writing an output.
        describe: Gives what `explain()` adds about a pass, from the pass's `Operation` records. Without it,
            `explain()` lists the modes.
    """

    name: str
    cpu_kernel: str
    gpu: GpuLowering | None = None
    parameters: tuple[str, ...] = ()
    modes: tuple[str, ...] = ()
    gpu_by_mode: Mapping[int, GpuLowering] = MappingProxyType({})
    chains: bool = False
    in_place: bool = False
    describe: Callable[[NDArray[np.void]], str] | None = None

    def positions(self) -> Any:
        """Where each parameter is in `Operation.values`, as a named tuple that Numba kernels can use as a constant."""
        tuple_type: Any = namedtuple(f"{self.name}_positions", self.parameters)  # type: ignore[misc]
        return tuple_type(*range(len(self.parameters)))


class Primitive:
    """The base class of everything that a step's `draw` may return.

    Primitives are plain data. Each argument is one value for all rows or, where its description says "per row", may be
    an array with one value for each row.

    >>> from pixfeed.plan.primitives import Flip, Primitive
    >>> isinstance(Flip(horizontal=True), Primitive)
    True
    """

    operations: ClassVar[tuple[OperationType, ...]] = ()  # the table's entries that it can become
