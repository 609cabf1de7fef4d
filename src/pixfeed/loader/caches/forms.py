"""The pixels of an image that can be kept: find which the plans ask for, make them, and use them in its place.

A *form* is a window of the image, or of the result of the resize with which all its rows start. Each pixel of a resize
has the same value whichever others are made, so a crop of a kept resize has the very bytes of the fused operation.
"""

from typing import Annotated

import numpy as np

from pixfeed.decoders.reader import is_damaged
from pixfeed.decoders.records import NO_DECODER, Input
from pixfeed.loader.caches.keys import mix, stamp_of
from pixfeed.native.compiler import brief_routine, helper, routine
from pixfeed.native.memory import Ints, Pointer, Struct, assign, cast, clear
from pixfeed.native.picture import DONE, Picture, Region
from pixfeed.plan.table import CONVERT, COPY, NO_CONSTANTS, RESAMPLE, Axis, Operation
from pixfeed.system.stores.store import Record

FORMS = 4
USED_OF_RESIZE, WHOLE_RESIZE, USED_OF_IMAGE, WHOLE_IMAGE = range(FORMS)  # from the least work left to the most
NO_FORM = FORMS

# What may be kept.
NOTHING_NEW = 0
WHAT_PAYS = 1
WHOLE_IMAGES = 2

# The words of an operation before its axes, which say what kind of resize it is.
_KIND_WORDS = Operation.dtype.fields["y"][1] // 8  # type: ignore[index]


class Demand(Struct):
    """What the plans ask of one input, and what the cache does about it."""

    resize: int  # a hash of the resize with which all its rows start, or 0
    windows: Annotated[Pointer[Region], FORMS]
    recurring: int  # a bit for each form that is likely to be asked for again
    is_sought: int  # whether the store may have it, or should
    stamp: int
    found: int  # the form that it has been pointed at, or NO_FORM
    chosen: int  # the form that should be kept, or NO_FORM
    to_keep: Record  # for that form
    decoded_bytes: int  # that making it takes


class Policy(Struct):
    """What is the same for all the inputs of a chunk."""

    keeps: int  # such as WHAT_PAYS
    is_for_gpu: int  # whether the plans run there
    is_resident: int  # whether the store's memory is the back end's
    keeps_arrays: int  # whether inputs that are pixels already are kept, by their numbers
    channels: int
    value_bytes: int
    most_pixels: int  # that may be decoded at once
    options: int  # a hash of how the files are decoded
    settled: int  # a file that has changed after this time may not be the one whose header was read


# What is asked.


@helper
def _resize_of(operation: Operation) -> int:
    """A hash of all that decides the pixels of a resize, which leaves out the crops and flips after it; or 0."""
    if operation.opcode != RESAMPLE:
        return 0
    resize = 0
    for word in range(_KIND_WORDS):
        resize = mix(resize, cast(operation, np.int64)[word])
    return _mix_axis(_mix_axis(resize, operation.y), operation.x)


@helper
def _mix_axis(key: int, axis: Axis) -> int:
    return mix(mix(mix(mix(key, axis.origin), axis.direction), axis.length), axis.scaled)


@helper
def widen(window: Region, top: int, left: int, bottom: int, right: int) -> None:
    """Make a window, which may still be empty, hold these sides too."""
    is_empty = window.bottom == 0
    window.top = top if is_empty else min(window.top, top)
    window.left = left if is_empty else min(window.left, left)
    window.bottom = max(window.bottom, bottom)
    window.right = max(window.right, right)


@helper
def _ends(start: int, step: int, count: int) -> tuple[int, int]:
    """The range that `count` pixels cover, going either way from `start`."""
    last = start + step * (count - 1)
    return min(start, last), max(start, last) + 1


@brief_routine
def add_plan(
    demands: Pointer[Demand], count: int, operations: Pointer[Operation], most: int, copies: int, used: Pointer[Region]
) -> int:
    """Add what a plan asks of some inputs. It has `copies` rows for each, and `most` operations to a row."""
    for number in range(count):
        demand = demands[number]
        region = used[number]
        is_first_plan = demand.windows[USED_OF_IMAGE].bottom == 0
        widen(demand.windows[USED_OF_IMAGE], region.top, region.left, region.bottom, region.right)
        for row in range(number * copies, (number + 1) * copies):
            operation = operations[row * most]
            resize = _resize_of(operation)
            is_first_row = is_first_plan and row == number * copies
            demand.resize = resize if is_first_row or resize == demand.resize else 0
            top, bottom = _ends(operation.y.offset, operation.y.step, operation.y.size)
            left, right = _ends(operation.x.offset, operation.x.step, operation.x.size)
            widen(demand.windows[USED_OF_RESIZE], top, left, bottom, right)
            widen(demand.windows[WHOLE_RESIZE], 0, 0, operation.y.scaled, operation.x.scaled)
    return 0


@helper
def is_resized(form: int) -> bool:
    return form <= WHOLE_RESIZE


@routine
def recipe_of(demand: Demand, form: int) -> int:
    """A hash of how a form is made from its image, or 0 if the input has no such form."""
    if is_resized(form) and not demand.resize:
        return 0
    window = demand.windows[form]
    recipe = demand.resize if is_resized(form) else 0
    return mix(mix(mix(mix(recipe, window.top), window.left), window.bottom), window.right)


# Looking forms up.


@helper
def _row_bytes(policy: Policy, window: Region) -> int:
    return (window.right - window.left) * policy.channels * policy.value_bytes


@helper
def _key_of_array(image: Input, number: int, pixel_bytes: int) -> int:
    return mix(mix(mix(pixel_bytes, number), image.header.height), image.header.width)


@brief_routine
def ask_for_arrays(
    records: Pointer[Record], inputs: Pointer[Input], numbers: Ints, count: int, pixel_bytes: int
) -> int:
    """What `ask` does, for inputs that are all arrays."""
    for row in range(count):
        records[row].key = _key_of_array(inputs[row], numbers[row], pixel_bytes)
    return 0


@brief_routine
def ask(
    demands: Pointer[Demand],
    inputs: Pointer[Input],
    numbers: Ints,
    count: int,
    policy: Policy,
    records: Pointer[Record],
) -> int:
    """Stamp the inputs that are sought, and fill in a record for each of their forms, with the rows that are used."""
    clear(records, FORMS * count)
    pixel_bytes = policy.channels * policy.value_bytes
    for row in range(count):
        demand = demands[row]
        image = inputs[row]
        if not demand.is_sought:
            continue
        is_array = image.recognition.decoder == NO_DECODER
        demand.stamp = _key_of_array(image, numbers[row], pixel_bytes) if is_array else stamp_of(image, policy.settled)
        if not demand.stamp:
            demand.chosen = NO_FORM
            continue
        key = mix(mix(mix(demand.stamp, policy.options), policy.channels), policy.value_bytes)
        key = mix(mix(key, image.header.height), image.header.width)
        for form in range(WHOLE_IMAGE if policy.keeps == WHOLE_IMAGES else 0, FORMS):
            recipe = recipe_of(demand, form)
            if recipe:
                record = records[FORMS * row + form]
                window = demand.windows[form]
                used = demand.windows[USED_OF_RESIZE if is_resized(form) else USED_OF_IMAGE]
                record.key = demand.stamp if is_array else mix(key, recipe)  # an array is only kept whole
                record.first = (used.top - window.top) * _row_bytes(policy, window)
                record.end = (used.bottom - window.top) * _row_bytes(policy, window)
                if form == demand.chosen:
                    demand.to_keep.key = record.key
    return 0


# Making forms, and using them.


@helper
def _describe(picture: Picture, start: int, width: int, channels: int) -> None:
    """A form is kept row by row, each with its planes in turn, so that some rows can be read from a disk at once."""
    picture.data = cast(start, np.uint8)
    picture.channels = channels
    picture.transposed = False
    picture.row_pitch = channels * width
    picture.pixel_pitch = 1
    picture.plane_pitch = width


@helper
def _set_axis(axis: Axis, length: int, offset: int, step: int, size: int) -> None:
    axis.origin = 0
    axis.direction = 1
    axis.length = length
    axis.scaled = length
    axis.offset = offset
    axis.step = step
    axis.size = size


@routine
def _make_plain(operation: Operation, opcode: int, height: int, width: int) -> int:
    """Make it an operation that passes on the whole of a picture."""
    clear(cast(operation, np.int64), _KIND_WORDS)
    operation.opcode = opcode
    operation.constants = NO_CONSTANTS
    operation.run = 1
    _set_axis(operation.y, height, 0, 1, height)
    _set_axis(operation.x, width, 0, 1, width)
    return 0


@brief_routine
def plan_forms(
    demands: Pointer[Demand],
    count: int,
    firsts: Pointer[Operation],
    operations: Pointer[Operation],
    regions: Pointer[Region],
    targets: Pointer[Picture],
    channels: int,
    dtype: int,
) -> int:
    """Write two operations for each input, which make its chosen form at its record's address.

    `firsts` has the first operation of one of each input's own rows, and `operations` is zeroed.
    """
    for row in range(count):
        demand = demands[row]
        window = demand.windows[demand.chosen]
        height = window.bottom - window.top
        width = window.right - window.left
        operation = operations[2 * row]
        if is_resized(demand.chosen):
            assign(operation, firsts[row])
        else:
            _make_plain(operation, COPY, window.bottom, window.right)
        operation.y.offset = window.top
        operation.x.offset = window.left
        operation.y.size = height
        operation.x.size = width
        operation.y.step = 1
        operation.x.step = 1
        _make_plain(operations[2 * row + 1], CONVERT, height, width)
        operations[2 * row + 1].mode = dtype

        assign(regions[row], demand.windows[WHOLE_IMAGE if demand.chosen == WHOLE_IMAGE else USED_OF_IMAGE])
        if demand.chosen == WHOLE_RESIZE:
            top, bottom = _ends(operation.y.origin, operation.y.direction, operation.y.length)
            left, right = _ends(operation.x.origin, operation.x.direction, operation.x.length)
            widen(regions[row], top, left, bottom, right)
        _describe(targets[row], demand.to_keep.address, width, channels)
    return 0


@brief_routine
def note_found(
    demands: Pointer[Demand], inputs: Pointer[Input], count: int, records: Pointer[Record], policy: Policy
) -> int:
    """Note each input's best form that was found. Returns how many inputs should still have their chosen one kept."""
    wanting = 0
    for row in range(count):
        demand = demands[row]
        demand.found = NO_FORM
        for form in range(FORMS - 1, -1, -1):
            record = records[FORMS * row + form]
            window = demand.windows[form]
            if record.address and record.size == (window.bottom - window.top) * _row_bytes(policy, window):
                demand.found = form
        if demand.found != NO_FORM and is_damaged(inputs[row]):  # so that it gives its error
            demand.found = NO_FORM
        is_improved = is_resized(demand.chosen) and not is_resized(demand.found)
        if demand.found != NO_FORM and not is_improved:
            demand.chosen = NO_FORM
        wanting += demand.chosen != NO_FORM
    return wanting


@brief_routine
def point_at_found(
    demands: Pointer[Demand], inputs: Pointer[Input], count: int, records: Pointer[Record], policy: Policy
) -> int:
    """Give the inputs the pixels that were found for them. Returns how many of those are resized."""
    resized = 0
    for row in range(count):
        demand = demands[row]
        if demand.found == NO_FORM:
            continue
        image = inputs[row]
        window = demand.windows[demand.found]
        corner = window.top * _row_bytes(policy, window) + window.left * policy.value_bytes
        start = records[FORMS * row + demand.found].address - corner
        _describe(image.picture, start, window.right - window.left, policy.channels)
        image.cache.is_resident = policy.is_resident
        image.result.status = DONE
        if not policy.is_resident:
            image.result.is_native = False
        resized += is_resized(demand.found)
    return resized


@brief_routine
def point_at_arrays(records: Pointer[Record], inputs: Pointer[Input], count: int, channels: int) -> int:
    """What `point_at_found` does, for arrays that have all been found in the back end's memory."""
    for row in range(count):
        image = inputs[row]
        _describe(image.picture, records[row].address, image.header.width, channels)
        image.cache.is_resident = True
    return 0


@brief_routine
def skip_resizes(demands: Pointer[Demand], count: int, operations: Pointer[Operation], most: int, copies: int) -> int:
    """In the rows of the inputs that are resized already, leave only the crops and flips of the first operation."""
    for row in range(count * copies):
        if is_resized(demands[row // copies].found):
            operation = operations[row * most]
            y = operation.y
            x = operation.x
            down = (y.scaled, y.offset, y.step, y.size)
            across = (x.scaled, x.offset, x.step, x.size)
            _make_plain(operation, COPY, y.scaled, x.scaled)
            _set_axis(y, down[0], down[1], down[2], down[3])
            _set_axis(x, across[0], across[1], across[2], across[3])
    return 0
