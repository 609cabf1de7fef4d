"""A plan with its inputs and outputs, as the kernels of every back end see it."""

from pixfeed.decoders.dispatch import DecoderEntry
from pixfeed.decoders.records import Input
from pixfeed.native.compiler import brief_routine
from pixfeed.native.memory import Floats, Ints, Pointer, Struct, assign
from pixfeed.native.picture import Picture, Region
from pixfeed.plan.table import Operation, Row


class BoundPlan(Struct):
    """The addresses of a plan's tables and of all else that running it takes. `Backend` fills it."""

    rows: Pointer[Row]
    operations: Pointer[Operation]  # `most_operations` for each row
    regions: Pointer[Region]  # for each input, the part of it that any of the plans uses
    constants: Floats
    inputs: Pointer[Input]
    targets: Pointer[Picture]  # where each row's output goes, by its slot
    decoders: Pointer[DecoderEntry]
    most_operations: int
    copies: int  # the number of rows for each input
    input_dtype: int  # a position in DTYPES
    load_image: int  # this routine is called by its address, so that it is compiled only if an input needs it

    # Only the CPU back end uses these.
    kernels: Ints  # from `kernel_addresses`
    streams: int  # whether the targets are too large to stay in the processor's cache


@brief_routine
def repeat_picture(pictures: Pointer[Picture], count: int, stride: int) -> int:
    """Make the other pictures like the first, each `stride` bytes further on."""
    for number in range(1, count):
        assign(pictures[number], pictures[0])
        pictures[number].data = pictures[0].data + number * stride
    return 0
