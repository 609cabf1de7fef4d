"""Send a full wave to the device, launch its kernels and wait, all without the GIL."""

import numpy as np

from pixfeed.backends.cuda.driver import Calls, Queue
from pixfeed.backends.cuda.tasks import (
    BASE_BITS,
    ENTROPY,
    TALLY,
    TO_RGB,
    TRANSFORM,
    UPLOAD,
    WORK,
    Jpeg,
    Launch,
    Segment,
    Task,
    Wave,
    key_of,
)
from pixfeed.native.compiler import brief_routine, call_at, helper, routine
from pixfeed.native.memory import address, assign, cast, clear, local_words
from pixfeed.native.picture import Region
from pixfeed.system.libc import lock_mutex, unlock_mutex

_LANE_BYTES, _JPEG_BYTES, _TASK_BYTES = (struct.dtype.itemsize for struct in (Segment, Jpeg, Task))
_PROGRAMS, _FEWEST_SHARING = 4096, 8  # in a launch, which fills any GPU; and for each of its pictures
_ARGUMENTS = 8  # Triton adds some to a kernel's own, for scratch memory that ours do not use
_SLEEPING, _UNTIMED = 1, 2  # an event's flags; waiting would otherwise spin on a core


@routine
def _find_launch(wave: Wave, key: int) -> int:
    """Its number. A new key is put in its place, so that they stay in order."""
    launches, low, high = wave.launches, 0, wave.launch_count
    while low < high:
        middle = low + high >> 1
        low, high = (middle + 1, high) if launches[middle].key < key else (low, middle)
    if low == wave.launch_count or launches[low].key != key:
        for number in range(wave.launch_count, low, -1):
            assign(launches[number], launches[number - 1])
        clear(launches + low, 1)
        launches[low].key, wave.launch_count = key, wave.launch_count + 1
    return low


@helper
def _count_in(wave: Wave, key: int, count: int, items: int) -> None:
    launch = wave.launches[_find_launch(wave, key)]
    launch.count, launch.most = launch.count + count, max(launch.most, items)


@helper
def _area(region: Region) -> int:
    return (region.bottom - region.top) * (region.right - region.left)


@helper
def _after(start: int, size: int) -> int:
    return start + size + 255 & -256


@helper
def _parts(wave: Wave, upload: int) -> tuple[int, int, int, int, int]:
    """Where the lanes, JPEGs, tasks, coefficients and work memory start. Tasks' addresses follow the upload."""
    used = wave.used
    lanes = _after(upload, used.upload + 8 * used.tasks)
    jpegs = _after(lanes, used.lanes * _LANE_BYTES)
    tasks = _after(jpegs, used.jpegs * _JPEG_BYTES)
    coefficients = _after(tasks, used.tasks * _TASK_BYTES)
    return lanes, jpegs, tasks, coefficients, _after(coefficients, 128 * used.blocks)


@brief_routine
def list_launches(wave: Wave) -> int:
    """Returns how many bytes of the device the wave needs."""
    wave.launch_count = 0
    for number in range(wave.used.jpegs):
        jpeg = wave.jpegs[number]
        _count_in(wave, key_of(0, ENTROPY, 0, 0), 0, 0)
        _count_in(wave, key_of(0, TRANSFORM, 0, 0), 1, _area(jpeg.mcus) * jpeg.mcu_blocks)
        _count_in(wave, key_of(0, TO_RGB, 0, 0), 1, _area(jpeg.wanted))
    for number in range(wave.used.tasks):
        task = wave.tasks[number]
        _count_in(wave, task.key, 1, 1 if task.key >> 8 & 15 == TALLY else task.y.size * task.x.size)
    return _parts(wave, 0)[4] + wave.used.work


@helper
def _real(place: int, upload: int, work: int) -> int:
    base = place + (UPLOAD >> 1) >> BASE_BITS << BASE_BITS  # a window's corner may lie before its base
    return place - base + (upload if base == UPLOAD else work if base == WORK else 0)


@routine
def _place(wave: Wave, upload: int) -> int:
    """Make the addresses real, and list those of each launch's tasks."""
    _, jpegs, tasks, coefficients, work = _parts(wave, upload)
    listed, start = cast(wave.upload + wave.used.upload, np.int64), 0
    for number in range(wave.launch_count):
        launch = wave.launches[number]
        if launch.key >> 8 <= TO_RGB:
            launch.table = jpegs
        else:
            launch.table, launch.next, start = upload + wave.used.upload + 8 * start, start, start + launch.count
    for number in range(wave.used.jpegs):
        jpeg = wave.jpegs[number]
        jpeg.words, jpeg.tables = _real(jpeg.words, upload, work), _real(jpeg.tables, upload, work)
        jpeg.quant, jpeg.samples = _real(jpeg.quant, upload, work), _real(jpeg.samples, upload, work)
        jpeg.picture.data = cast(_real(address(jpeg.picture.data), upload, work), np.uint8)
        jpeg.coefficients += coefficients
    for number in range(wave.used.tasks):
        task = wave.tasks[number]
        task.source.data = cast(_real(address(task.source.data), upload, work), np.uint8)
        task.target.data = cast(_real(address(task.target.data), upload, work), np.uint8)
        task.table, task.constants = _real(task.table, upload, work), _real(task.constants, upload, work)
        task.aux, launch = _real(task.aux, upload, work), wave.launches[_find_launch(wave, task.key)]
        listed[launch.next], launch.next = tasks + number * _TASK_BYTES, launch.next + 1
    return 0


@helper
def _note(wave: Wave, result: int) -> None:
    wave.failure = wave.failure if wave.failure else result & 0xFFFF_FFFF


@helper
def _copy(wave: Wave, calls: Calls, target: int, source: int, size: int, stream: int) -> None:
    if size:
        _note(wave, call_at(calls.copy, target, source, size, stream))


@helper
def _launch(wave: Wave, calls: Calls, launch: Launch, lanes: int, stream: int) -> None:
    kernel, values, places = calls.kernels[launch.key & 0xFFF], local_words(), local_words()
    for number in range(_ARGUMENTS):
        values[number], places[number] = 0, address(values + number)
    values[0], values[1], values[2] = launch.table, lanes, wave.used.lanes
    if launch.key >> 8 == ENTROPY:
        across, down = (wave.used.lanes + kernel.block - 1) // kernel.block, 1
    else:
        across, sharing = launch.count, max(_PROGRAMS // launch.count, _FEWEST_SHARING)
        down = min((launch.most + kernel.block - 1) // kernel.block, sharing)
    function, threads, shared = kernel.function, kernel.threads, kernel.shared
    _note(wave, call_at(calls.launch, function, across, down, 1, threads, 1, 1, shared, stream, places, 0))


@routine
def run_wave(wave: Wave, calls: Calls, queue_number: int, memory: int) -> int:
    """Returns the driver's first error, or 0. Waves that share a queue may share `memory`, since they run in turn."""
    _place(wave, memory)
    lanes, jpegs, tasks, coefficients, _ = _parts(wave, memory)
    queue: Queue = calls.queues[queue_number]
    used, stream, event, wave.failure = wave.used, queue.stream, local_words(), 0
    _note(wave, call_at(calls.enter, calls.context))
    _note(wave, call_at(calls.create_event, event, _SLEEPING | _UNTIMED))
    if wave.failure:
        return wave.failure
    lock_mutex(queue.mutex)
    _copy(wave, calls, memory, address(wave.upload), used.upload + 8 * used.tasks, stream)
    _copy(wave, calls, lanes, address(wave.lanes), used.lanes * _LANE_BYTES, stream)
    _copy(wave, calls, jpegs, address(wave.jpegs), used.jpegs * _JPEG_BYTES, stream)
    _copy(wave, calls, tasks, address(wave.tasks), used.tasks * _TASK_BYTES, stream)
    if used.blocks:
        _note(wave, call_at(calls.fill, coefficients, 0, 128 * used.blocks, stream))
    for number in range(wave.launch_count):
        if not wave.failure:
            _launch(wave, calls, wave.launches[number], lanes, stream)
    _copy(wave, calls, address(wave.jpegs), jpegs, used.jpegs * _JPEG_BYTES, stream)
    _note(wave, call_at(calls.record_event, event[0], stream))
    unlock_mutex(queue.mutex)
    _note(wave, call_at(calls.await_event, event[0]))
    _note(wave, call_at(calls.destroy_event, event[0]))
    _note(wave, call_at(calls.leave, event))
    return wave.failure
