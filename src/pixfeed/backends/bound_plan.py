"""A plan with its inputs and outputs, as the kernels of every back end see it."""

from typing import Annotated

from pixfeed.decoders.reader import KINDS, Input
from pixfeed.native.memory import Floats, Ints, Pointer, Struct
from pixfeed.native.picture import Picture, Region
from pixfeed.plan.table import Operation, Row


class BoundPlan(Struct):
    rows: Pointer[Row]
    operations: Pointer[Operation]
    regions: Pointer[Region]
    constants: Floats
    inputs: Pointer[Input]
    targets: Pointer[Picture]  # by slot
    most_operations: int
    copies: int
    input_dtype: int
    streams: int  # see Scratch
    keep: int  # routines by address, so that only those in use are compiled
    loaders: Annotated[Ints, len(KINDS)]
    kernels: Ints  # the CPU's, from `kernel_addresses`
