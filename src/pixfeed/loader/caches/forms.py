"""Decide which pixels of an image are worth keeping, and use them in its place.

A *form* is a window of the image, or of the result of the resize with which all its rows start. Each pixel of a resize
has the same value whichever others are made, so a crop of a kept resize has the very bytes of the fused operation.

No step is asked whether it draws. The cache sees what the plans ask of each image, and keeps what they ask for again.
A form's key has all the parameters of its resize, so a wrong guess costs only time and room.
"""

from typing import Annotated

import numpy as np

from pixfeed.decoders.records import NO_DECODER, Input
from pixfeed.decoders.registry import DECODERS
from pixfeed.loader.caches.keys import is_only_on_disk, mix, stamp_of
from pixfeed.native.compiler import brief_routine, helper, routine
from pixfeed.native.memory import Floats, Ints, Pointer, Struct, assign, cast, clear, local_words
from pixfeed.native.picture import DONE, Picture, Region
from pixfeed.plan.table import CONVERT, COPY, NO_CONSTANTS, RESAMPLE, Axis, Operation
from pixfeed.system.stores.store import Record, grade_of

FORMS = 4
USED_OF_RESIZE, WHOLE_RESIZE, USED_OF_IMAGE, WHOLE_IMAGE = range(FORMS)  # from the least work left to the most
NO_FORM = FORMS

# What may be kept.
NOTHING_NEW = 0
WHAT_PAYS = 1
WHOLE_IMAGES = 2

# The words of an operation before its axes, which say what kind of resize it is.
_KIND_WORDS = Operation.dtype.fields["y"][1] // 8  # type: ignore[index]
_USUAL_SHARE = 0.75  # a form that is asked for again less often than this was matched by chance
_SIGHTINGS_AVERAGED = 64

# By the decoder's number.
_NANOSECONDS_PER_PIXEL = np.array([0.0, *(decoder.nanoseconds_per_pixel for decoder in DECODERS)])
_NANOSECONDS_PER_USED_PIXEL = np.array([0.5, *(decoder.nanoseconds_per_used_pixel for decoder in DECODERS)])
_IS_ON_GPU = np.array([False, *(decoder.is_on_gpu for decoder in DECODERS)])
_IS_PIXELS_ALREADY = np.array([True, *(decoder.name == "npy" for decoder in DECODERS)])
_NANOSECONDS_IN_PILLOW = 15.0  # for each pixel of a file that a native decoder leaves to it
_NANOSECONDS_TO_RESIZE = 0.9  # for each pixel that goes in or comes out


class Demand(Struct):
    """What the plans ask of one input, and what the cache does about it."""

    resize: int  # a hash of the resize with which all its rows start, or 0
    windows: Annotated[Pointer[Region], FORMS]
    is_sought: int  # whether the store may have it, or should
    stamp: int
    found: int  # the form that it has been pointed at, or NO_FORM
    chosen: int  # the form that should be kept, or NO_FORM
    to_keep: Record  # for that form


class Policy(Struct):
    """What is the same for all the inputs of a chunk."""

    keeps: int  # such as WHAT_PAYS
    has_kept: int  # whether the store may have any pixels
    is_for_gpu: int  # whether the plans run there
    is_resident: int  # whether the store's memory is the back end's
    keeps_arrays: int  # whether inputs that are pixels already are kept, by their numbers
    channels: int
    value_bytes: int
    most_pixels: int  # that may be decoded at once
    options: int  # a hash of how the files are decoded
    settled: int  # a file that has changed after this time may not be the one whose header was read


class History(Struct):
    """What has been asked of each input so far."""

    sightings: Pointer[np.int32]  # by an input's number, a hash of each form but the last, as it was last asked for
    numbers: int  # for how many there is room
    trials: Annotated[Ints, FORMS]
    shares: Annotated[Floats, FORMS]  # how often each form has been the same as the time before, on average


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
def _widen(window: Region, top: int, left: int, bottom: int, right: int) -> None:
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
        _widen(demand.windows[USED_OF_IMAGE], region.top, region.left, region.bottom, region.right)
        for row in range(number * copies, (number + 1) * copies):
            operation = operations[row * most]
            resize = _resize_of(operation)
            is_first_row = is_first_plan and row == number * copies
            demand.resize = resize if is_first_row or resize == demand.resize else 0
            top, bottom = _ends(operation.y.offset, operation.y.step, operation.y.size)
            left, right = _ends(operation.x.offset, operation.x.step, operation.x.size)
            _widen(demand.windows[USED_OF_RESIZE], top, left, bottom, right)
            _widen(demand.windows[WHOLE_RESIZE], 0, 0, operation.y.scaled, operation.x.scaled)
    return 0


@helper
def _is_resized(form: int) -> bool:
    return form <= WHOLE_RESIZE


@helper
def _area(window: Region) -> int:
    return (window.bottom - window.top) * (window.right - window.left)


@routine
def _recipe(demand: Demand, form: int) -> int:
    """A hash of how a form is made from its image, or 0 if the input has no such form."""
    if _is_resized(form) and not demand.resize:
        return 0
    window = demand.windows[form]
    recipe = demand.resize if _is_resized(form) else 0
    return mix(mix(mix(mix(recipe, window.top), window.left), window.bottom), window.right)


# What is worth keeping.


@helper
def _note_sighting(history: History, demand: Demand, number: int) -> int:
    """Compare what is asked of an input with the time before. Returns a bit for each form that is likely to recur."""
    sightings = cast(local_words(), np.int32)
    clear(sightings, WHOLE_IMAGE)
    if 0 <= number < history.numbers:
        sightings = history.sightings + WHOLE_IMAGE * number
    recurring = 0
    for form in range(WHOLE_IMAGE):
        recipe = _recipe(demand, form) >> 33
        is_same = sightings[form] == recipe
        if recipe and sightings[form]:
            history.trials[form] = min(history.trials[form] + 1, _SIGHTINGS_AVERAGED)
            history.shares[form] += (is_same - history.shares[form]) / history.trials[form]

        # Under a shuffle a rank meets most files for the first time in a later pass. They go by the others.
        if recipe and (is_same or not sightings[form]) and history.shares[form] >= _USUAL_SHARE:
            recurring |= 1 << form
        sightings[form] = recipe
    return recurring


@helper
def _nanoseconds_per_pixel(image: Input) -> float:
    """What each pixel of a file costs, whichever window is wanted. It is 0 where a window can be decoded alone."""
    return _NANOSECONDS_IN_PILLOW if image.header.is_only_checked else _NANOSECONDS_PER_PIXEL[image.recognition.decoder]


@helper
def _candidates(policy: Policy, image: Input, recurring: int) -> int:
    """A bit for each form that may be kept."""
    decoder = image.recognition.decoder
    forms = 0
    if policy.keeps == WHOLE_IMAGES:
        forms = 1 << WHOLE_IMAGE
    elif policy.keeps == WHAT_PAYS and not _IS_PIXELS_ALREADY[decoder]:
        forms = recurring
        if _nanoseconds_per_pixel(image):
            forms |= 1 << WHOLE_IMAGE
        elif policy.is_for_gpu and _IS_ON_GPU[decoder]:  # that is quicker than uploading its pixels
            forms = 0
    if image.header.height * image.header.width > policy.most_pixels:
        forms &= (1 << USED_OF_RESIZE) | (1 << USED_OF_IMAGE)
    return forms


@helper
def _choose_among(forms: int, policy: Policy, demand: Demand, image: Input) -> None:
    """Choose the form that saves the most time for each byte."""
    used_pixels = _area(demand.windows[USED_OF_IMAGE])
    decoding = _nanoseconds_per_pixel(image) * _area(demand.windows[WHOLE_IMAGE])
    decoding += _NANOSECONDS_PER_USED_PIXEL[image.recognition.decoder] * used_pixels
    resizing = _NANOSECONDS_TO_RESIZE * (used_pixels + _area(demand.windows[USED_OF_RESIZE]))
    best = 0.0
    for form in range(FORMS):
        if (forms >> form) & 1:
            saved = decoding + resizing if _is_resized(form) else decoding
            size = _area(demand.windows[form]) * policy.channels * policy.value_bytes
            if saved / size > best:
                best = saved / size
                demand.chosen = form
                demand.to_keep.size = size
                demand.to_keep.grade = grade_of(saved, size)


# `choose` returns these bits.
SOME_ARE_SOUGHT = 1
SOME_ARE_NOT_RECALLED = 2  # among those; stamping them may be slow


@brief_routine
def choose(
    demands: Pointer[Demand], inputs: Pointer[Input], numbers: Ints, count: int, policy: Policy, history: History
) -> int:
    """Note what is asked of these inputs, and decide which to look up, and in which form each would be kept."""
    bits = 0
    for row in range(count):
        demand = demands[row]
        image = inputs[row]
        demand.found = NO_FORM
        demand.chosen = NO_FORM
        is_known = image.recognition.decoder != NO_DECODER or (policy.keeps_arrays and numbers[row] >= 0)
        if image.cache.is_resident or not is_known:
            continue
        _widen(demand.windows[WHOLE_IMAGE], 0, 0, image.header.height, image.header.width)
        if policy.is_for_gpu:  # its resizes need not round as the CPU's do
            demand.resize = 0
        recurring = _note_sighting(history, demand, numbers[row])
        _choose_among(_candidates(policy, image, recurring), policy, demand, image)

        has_no_header_kept = policy.has_kept and not is_only_on_disk(image)
        demand.is_sought = demand.chosen != NO_FORM or image.cache.is_recalled or has_no_header_kept
        if demand.is_sought:
            bits |= SOME_ARE_SOUGHT
            if image.recognition.decoder != NO_DECODER and not image.cache.is_recalled:
                bits |= SOME_ARE_NOT_RECALLED
    return bits


@helper
def _row_bytes(policy: Policy, window: Region) -> int:
    return (window.right - window.left) * policy.channels * policy.value_bytes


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
    for row in range(count):
        demand = demands[row]
        image = inputs[row]
        if not demand.is_sought:
            continue
        is_array = image.recognition.decoder == NO_DECODER
        demand.stamp = mix(0, numbers[row]) if is_array else stamp_of(image, policy.settled)
        if not demand.stamp:
            demand.chosen = NO_FORM
            continue
        key = mix(mix(mix(demand.stamp, policy.options), policy.channels), policy.value_bytes)
        key = mix(mix(key, image.header.height), image.header.width)
        for form in range(WHOLE_IMAGE if policy.keeps == WHOLE_IMAGES else 0, FORMS):
            recipe = _recipe(demand, form)
            if recipe:
                record = records[FORMS * row + form]
                window = demand.windows[form]
                used = demand.windows[USED_OF_RESIZE if _is_resized(form) else USED_OF_IMAGE]
                record.key = mix(key, recipe)
                record.first = (used.top - window.top) * _row_bytes(policy, window)
                record.end = (used.bottom - window.top) * _row_bytes(policy, window)
            if form == demand.chosen:
                demand.to_keep.key = mix(key, recipe)
    return 0


# Making forms, and using them.


@helper
def _describe(picture: Picture, start: int, window: Region, channels: int) -> None:
    """A form is kept row by row, each with its planes in turn, so that some rows can be read from a disk at once."""
    width = window.right - window.left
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
        if _is_resized(demand.chosen):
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
            _widen(regions[row], top, left, bottom, right)
        _describe(targets[row], demand.to_keep.address, window, channels)
    return 0


@brief_routine
def note_found(demands: Pointer[Demand], count: int, records: Pointer[Record], policy: Policy) -> int:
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
        is_improved = _is_resized(demand.chosen) and not _is_resized(demand.found)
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
        _describe(image.picture, records[FORMS * row + demand.found].address - corner, window, policy.channels)
        image.cache.is_resident = policy.is_resident
        image.result.status = DONE
        if not policy.is_resident:
            image.result.is_native = False
        resized += _is_resized(demand.found)
    return resized


@brief_routine
def skip_resizes(demands: Pointer[Demand], count: int, operations: Pointer[Operation], most: int, copies: int) -> int:
    """In the rows of the inputs that are resized already, leave only the crops and flips of the first operation."""
    for row in range(count * copies):
        if _is_resized(demands[row // copies].found):
            operation = operations[row * most]
            y = operation.y
            x = operation.x
            down = (y.scaled, y.offset, y.step, y.size)
            across = (x.scaled, x.offset, x.step, x.size)
            _make_plain(operation, COPY, y.scaled, x.scaled)
            _set_axis(y, down[0], down[1], down[2], down[3])
            _set_axis(x, across[0], across[1], across[2], across[3])
    return 0
