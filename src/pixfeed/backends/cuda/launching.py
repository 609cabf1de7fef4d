"""Send a full wave to the device, launch its kernels and wait, all without the GIL.

On the device a wave lies in one block, in this order: the upload, the list of its tasks' addresses, its segments, its
JPEGs, its tasks, its JPEGs' coefficients, and its work memory.
"""

import numpy as np

from pixfeed.backends.cpu.sizes import INT_BYTES, aligned
from pixfeed.backends.cuda.driver import Calls, Queue
from pixfeed.backends.cuda.tasks import (
    BASE_BITS,
    BLOCK_BYTES,
    DEVICE_ALIGNMENT,
    ENTROPY,
    TALLY,
    TO_RGB,
    TRANSFORM,
    UPLOAD,
    VARIANT_MASK,
    WORK,
    Jpeg,
    Launch,
    Segment,
    Task,
    Wave,
    kernel_of,
    key_of,
)
from pixfeed.native.compiler import brief_routine, call_at, helper, routine
from pixfeed.native.memory import address, assign, cast, clear, local_words
from pixfeed.native.picture import Picture, Region
from pixfeed.system.libc import lock_mutex, unlock_mutex

_SEGMENT_BYTES = Segment.dtype.itemsize
_JPEG_BYTES = Jpeg.dtype.itemsize
_TASK_BYTES = Task.dtype.itemsize
_PROGRAMS = 4096  # in a launch, which is enough to fill any GPU
_FEWEST_SHARING = 8  # programs that may share one picture, however many pictures a launch has
_ARGUMENTS = 8  # Triton adds some to a kernel's own, for scratch memory that ours do not use
_STATUS_MASK = 0xFFFF_FFFF  # the driver returns 32 bits
_BLOCKING_SYNC = 1  # an event's flag, without which waiting would spin on a core
_DISABLE_TIMING = 2  # another of its flags


@routine
def _find_launch(wave: Wave, key: int) -> int:
    """The number of the launch with this key. A new one is inserted in its place, so that they stay in order."""
    launches = wave.launches
    low = 0
    high = wave.launch_count
    while low < high:
        middle = (low + high) >> 1
        if launches[middle].key < key:
            low = middle + 1
        else:
            high = middle
    if low == wave.launch_count or launches[low].key != key:
        for number in range(wave.launch_count, low, -1):
            assign(launches[number], launches[number - 1])
        clear(launches + low, 1)
        launches[low].key = key
        wave.launch_count += 1
    return low


@helper
def _add_to_launch(wave: Wave, key: int, pictures: int, items: int) -> None:
    launch = wave.launches[_find_launch(wave, key)]
    launch.count += pictures
    launch.most = max(launch.most, items)


@helper
def _area(region: Region) -> int:
    return (region.bottom - region.top) * (region.right - region.left)


@helper
def _upload_size(wave: Wave) -> int:
    """In bytes, with the list of the tasks' addresses."""
    return wave.used.upload + wave.used.tasks * INT_BYTES


@helper
def _layout(wave: Wave, memory: int) -> tuple[int, int, int, int, int]:
    """Where the segments, JPEGs, tasks, coefficients and work memory start, in a block that starts at `memory`."""
    used = wave.used
    segments = aligned(memory + _upload_size(wave), DEVICE_ALIGNMENT)
    jpegs = aligned(segments + used.segments * _SEGMENT_BYTES, DEVICE_ALIGNMENT)
    tasks = aligned(jpegs + used.jpegs * _JPEG_BYTES, DEVICE_ALIGNMENT)
    coefficients = aligned(tasks + used.tasks * _TASK_BYTES, DEVICE_ALIGNMENT)
    work = aligned(coefficients + used.blocks * BLOCK_BYTES, DEVICE_ALIGNMENT)
    return segments, jpegs, tasks, coefficients, work


@brief_routine
def list_launches(wave: Wave) -> int:
    """Fill the wave's table of launches. Returns how many bytes of the device the wave needs."""
    wave.launch_count = 0
    for number in range(wave.used.jpegs):
        jpeg = wave.jpegs[number]
        _add_to_launch(wave, key_of(0, ENTROPY, 0, 0), 0, 0)  # it is launched over segments, and not over pictures
        _add_to_launch(wave, key_of(0, TRANSFORM, 0, 0), 1, _area(jpeg.mcus) * jpeg.mcu_blocks)
        _add_to_launch(wave, key_of(0, TO_RGB, 0, 0), 1, _area(jpeg.wanted))
    for number in range(wave.used.tasks):
        task = wave.tasks[number]
        items = 1 if kernel_of(task.key) == TALLY else task.y.size * task.x.size  # one program makes a whole tally
        _add_to_launch(wave, task.key, 1, items)
    _, _, _, _, work = _layout(wave, 0)
    return work + wave.used.work


@helper
def _real_address(place: int, upload: int, work: int) -> int:
    """The device's address for one that counts from UPLOAD or WORK. Any other is real already."""
    base = ((place + UPLOAD // 2) >> BASE_BITS) << BASE_BITS  # the nearest, since a window's corner may lie before it
    if base == UPLOAD:
        return place - base + upload
    if base == WORK:
        return place - base + work
    return place - base


@helper
def _relocate_picture(picture: Picture, upload: int, work: int) -> None:
    picture.data = cast(_real_address(address(picture.data), upload, work), np.uint8)


@routine
def _relocate(wave: Wave, upload: int) -> int:
    """Make all addresses real, for an upload at this one, and list the addresses of each launch's tasks."""
    _, jpegs, tasks, coefficients, work = _layout(wave, upload)
    listed = 0
    for number in range(wave.launch_count):
        launch = wave.launches[number]
        if kernel_of(launch.key) <= TO_RGB:
            launch.table = jpegs
        else:
            launch.table = upload + wave.used.upload + listed * INT_BYTES
            launch.next = listed
            listed += launch.count

    for number in range(wave.used.jpegs):
        jpeg = wave.jpegs[number]
        jpeg.words = _real_address(jpeg.words, upload, work)
        jpeg.tables = _real_address(jpeg.tables, upload, work)
        jpeg.quant = _real_address(jpeg.quant, upload, work)
        jpeg.samples = _real_address(jpeg.samples, upload, work)
        jpeg.coefficients += coefficients
        _relocate_picture(jpeg.picture, upload, work)

    task_addresses = cast(wave.upload + wave.used.upload, np.int64)
    for number in range(wave.used.tasks):
        task = wave.tasks[number]
        _relocate_picture(task.source, upload, work)
        _relocate_picture(task.target, upload, work)
        task.table = _real_address(task.table, upload, work)
        task.constants = _real_address(task.constants, upload, work)
        task.aux = _real_address(task.aux, upload, work)
        launch = wave.launches[_find_launch(wave, task.key)]
        task_addresses[launch.next] = tasks + number * _TASK_BYTES
        launch.next += 1
    return 0


@helper
def _record(wave: Wave, status: int) -> None:
    """Keep a driver call's status, if it is the wave's first error."""
    if not wave.failure:
        wave.failure = status & _STATUS_MASK


@helper
def _copy(wave: Wave, calls: Calls, target: int, source: int, size: int, stream: int) -> None:
    if size:
        _record(wave, call_at(calls.copy, target, source, size, stream))


@helper
def _launch(wave: Wave, calls: Calls, launch: Launch, segments: int, stream: int) -> None:
    """Launch a kernel. Along its grid's first axis are pictures, and along its second the programs that share one."""
    kernel = calls.kernels[launch.key & VARIANT_MASK]
    arguments = local_words()
    pointers = local_words()  # the driver takes the address of each argument
    for number in range(_ARGUMENTS):
        arguments[number] = 0
        pointers[number] = address(arguments + number)
    arguments[0] = launch.table
    arguments[1] = segments  # only ENTROPY takes these two
    arguments[2] = wave.used.segments
    if kernel_of(launch.key) == ENTROPY:
        grid_x = (wave.used.segments + kernel.block - 1) // kernel.block
        grid_y = 1
    else:
        most_sharing = max(_PROGRAMS // launch.count, _FEWEST_SHARING)
        grid_x = launch.count
        grid_y = min((launch.most + kernel.block - 1) // kernel.block, most_sharing)
    status = call_at(
        calls.launch, kernel.function, grid_x, grid_y, 1, kernel.threads, 1, 1, kernel.shared, stream, pointers, 0
    )
    _record(wave, status)


@helper
def _enqueue(wave: Wave, calls: Calls, memory: int, stream: int) -> None:
    """Put all of a wave's work on a stream: its upload, its launches, and reading back which JPEGs overflowed."""
    segments, jpegs, tasks, coefficients, _ = _layout(wave, memory)
    used = wave.used
    _copy(wave, calls, memory, address(wave.upload), _upload_size(wave), stream)
    _copy(wave, calls, segments, address(wave.segments), used.segments * _SEGMENT_BYTES, stream)
    _copy(wave, calls, jpegs, address(wave.jpegs), used.jpegs * _JPEG_BYTES, stream)
    _copy(wave, calls, tasks, address(wave.tasks), used.tasks * _TASK_BYTES, stream)
    if used.blocks:
        _record(wave, call_at(calls.fill, coefficients, 0, used.blocks * BLOCK_BYTES, stream))
    for number in range(wave.launch_count):
        if not wave.failure:
            _launch(wave, calls, wave.launches[number], segments, stream)
    _copy(wave, calls, address(wave.jpegs), jpegs, used.jpegs * _JPEG_BYTES, stream)


@routine
def run_wave(wave: Wave, calls: Calls, queue_number: int, memory: int) -> int:
    """Run a wave whose launches are listed, in the device's `memory`. Returns the driver's first error, or 0.

    Waves that share a queue may share their memory too, since they run in turn.
    """
    _relocate(wave, memory)
    queue: Queue = calls.queues[queue_number]
    event = local_words()
    wave.failure = 0
    _record(wave, call_at(calls.enter, calls.context))
    _record(wave, call_at(calls.create_event, event, _BLOCKING_SYNC | _DISABLE_TIMING))
    if wave.failure:
        return wave.failure
    lock_mutex(queue.mutex)
    _enqueue(wave, calls, memory, queue.stream)
    _record(wave, call_at(calls.record_event, event[0], queue.stream))
    unlock_mutex(queue.mutex)
    _record(wave, call_at(calls.await_event, event[0]))
    _record(wave, call_at(calls.destroy_event, event[0]))
    _record(wave, call_at(calls.leave, event))  # it needs somewhere to write the context that it leaves
    return wave.failure
