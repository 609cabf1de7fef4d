"""One thread's staging memory, and running what it holds.

A *wave* is as many images as fit that memory. The thread fills it with their bits or pixels and with tables of tasks,
and then uploads it and launches every kernel once for all of them.
"""

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.cpu.sizes import INT_BYTES, aligned
from pixfeed.backends.cuda.device import Device
from pixfeed.backends.cuda.launching import list_launches, run_wave
from pixfeed.backends.cuda.tasks import UPLOAD_ALIGNMENT, VARIANT_MASK, Jpeg, Launch, Segment, Task, Wave
from pixfeed.support.addresses import address_of

# What a wave may hold. With the tables, that makes 64 MiB on the host and 512 MiB on the device.
UPLOAD_BYTES = 42 << 20
WORK_BYTES = 440 << 20
_MOST_SEGMENTS = 1 << 18
_MOST_JPEGS = 4096
_MOST_TASKS = 1 << 15

_DECODING_LAUNCHES = 3  # which need no tasks


class Staging:
    """The host's memory for one wave at a time. `wave` is the address of the `Wave` that routines fill it through.

    The upload and the tables lie in one pinned block, and in the same order on the device.
    """

    def __init__(self, device: Device) -> None:
        self._device = device
        self._fields = np.zeros((), Wave.dtype)
        self.wave = address_of(self._fields)

        sizes = {  # by their fields in `Wave`
            "upload": UPLOAD_BYTES + INT_BYTES * _MOST_TASKS,  # the tasks' addresses are listed after the rest
            "segments": _MOST_SEGMENTS * Segment.dtype.itemsize,
            "jpegs": _MOST_JPEGS * Jpeg.dtype.itemsize,
            "tasks": (_MOST_TASKS + 1) * Task.dtype.itemsize,  # one more, for the task that finds the wave full
            "launches": (_MOST_TASKS + _DECODING_LAUNCHES) * Launch.dtype.itemsize,
        }
        parts = device.pinned(sum(sizes.values())).split(list(sizes.values()))
        self._parts = {name: part.numpy() for name, part in zip(sizes, parts, strict=True)}
        for name, part in self._parts.items():
            self._fields[name] = address_of(part)
        self._jpegs = self._parts["jpegs"].view(Jpeg.dtype)
        self._keys = self._parts["launches"].view(Launch.dtype)["key"]

        capacity = self._fields["capacity"]
        capacity["upload"] = UPLOAD_BYTES
        capacity["work"] = WORK_BYTES
        capacity["segments"] = _MOST_SEGMENTS
        capacity["jpegs"] = _MOST_JPEGS
        capacity["tasks"] = _MOST_TASKS

    def begin(self, constants: NDArray[np.uint8]) -> None:
        """Start a new wave, which holds only the plans' constants."""
        self._parts["upload"][: len(constants)] = constants
        self._fields["used"] = 0
        self._fields["used"]["upload"] = aligned(len(constants), UPLOAD_ALIGNMENT)
        self._fields["is_full"] = False

    def run(self) -> list[int]:
        """Upload the wave, launch its kernels, and wait. Returns the sources that Pillow must decode after all."""
        device_bytes = list_launches.entry(self.wave)
        keys = self._keys[: self._fields["launch_count"]].tolist()
        if not keys:
            return []
        driver = self._device.driver
        driver.load({key & VARIANT_MASK for key in keys})
        queue, memory = self._device.slot(device_bytes)
        driver.check(run_wave.entry(self.wave, address_of(driver.calls), queue, memory.data_ptr()))
        jpegs = self._jpegs[: self._fields["used"]["jpegs"]]
        return list(jpegs["source"][jpegs["overflowed"] != 0].tolist())
