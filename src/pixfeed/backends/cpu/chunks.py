"""Run a chunk of inputs in one native call: load each image once, and run all its rows."""

import numpy as np

from pixfeed.backends.bound_plan import BoundPlan
from pixfeed.backends.cpu.convert import dtype_size
from pixfeed.backends.cpu.interpreter import Workspace, run_row
from pixfeed.backends.cpu.sizes import CACHE_LINE
from pixfeed.decoders.reader import is_damaged, needs_native_decoding
from pixfeed.native.bits import prefetch
from pixfeed.native.compiler import call_at, helper, routine
from pixfeed.native.memory import Pointer, cast
from pixfeed.native.picture import DAMAGED, DONE

_SMALL_BYTES = 16 << 10  # of an image whose pixels are worth prefetching
_PREFETCHED_OPERATIONS = 3
_USUAL_BYTES = 4 * CACHE_LINE  # of an operation; only warps read more of it


@helper
def _prefetch_input(plan: BoundPlan, number: int, workspace: Workspace) -> None:
    """Ask for what an input will need. A small image takes less time than waiting for that to come from memory."""
    prefetch(plan.inputs + (number + 2))
    operations = plan.operations + number * plan.copies * plan.most_operations
    for position in range(min(plan.most_operations, _PREFETCHED_OPERATIONS)):
        for at in range(0, _USUAL_BYTES, CACHE_LINE):
            prefetch(cast(operations + position, np.uint8) + at)
    image = plan.inputs[number]
    size = image.header.height * image.header.width * image.picture.channels * dtype_size(plan.input_dtype)
    workspace.upcoming = image.picture.data
    workspace.upcoming_bytes = size if size <= _SMALL_BYTES else 0


@helper
def _get_pixels(plan: BoundPlan, number: int, workspace: Workspace) -> int:
    """Make an input's picture hold what the plans read. Returns its status."""
    image = plan.inputs[number]
    if is_damaged(image):
        return DAMAGED
    if needs_native_decoding(image):
        return int(call_at(plan.load_image, workspace.reader, plan.decoders, image, plan.regions[number]))
    return int(image.result.status)


@routine
def run_chunk(plans: Pointer[BoundPlan], plan_count: int, workspace: Workspace, first: int, end: int) -> int:
    """Run every plan's rows for these inputs, which they share. Returns how many end with a status other than DONE."""
    unfinished = 0
    for number in range(first, end):
        _prefetch_input(plans[0], min(number + 1, end - 1), workspace)
        status = _get_pixels(plans[0], number, workspace)
        for plan_number in range(plan_count):
            plan = plans[plan_number]
            workspace.scratch.constants = plan.constants
            for row in range(number * plan.copies, (number + 1) * plan.copies):
                if status == DONE:
                    status = run_row(plan, row, workspace)
        plans[0].inputs[number].result.status = status
        if status != DONE:
            unfinished += 1
    return unfinished
