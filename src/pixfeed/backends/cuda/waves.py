"""One thread's staging memory, and running what it holds."""

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.cuda.device import Device
from pixfeed.backends.cuda.launching import list_launches, run_wave
from pixfeed.backends.cuda.tasks import Jpeg, Launch, Segment, Task, Wave
from pixfeed.support.addresses import address_of

UPLOAD_BYTES, WORK_BYTES = 42 << 20, 440 << 20  # with the tables, 64 MiB of the host and 512 MiB of the device
_LANES, _JPEGS, _TASKS = 1 << 18, 4096, 1 << 15


class Staging:
    """The upload, the lanes and the tables lie in one pinned block, and in the same order on the device."""

    def __init__(self, device: Device) -> None:
        self._device, self._fields = device, np.zeros((), Wave.dtype)
        sizes = {
            "upload": UPLOAD_BYTES + 8 * _TASKS,
            "lanes": _LANES * Segment.dtype.itemsize,
            "jpegs": _JPEGS * Jpeg.dtype.itemsize,
            "tasks": (_TASKS + 1) * Task.dtype.itemsize,
            "launches": (_TASKS + 3) * Launch.dtype.itemsize,
        }
        parts = device.pinned(sum(sizes.values())).split(list(sizes.values()))
        self._parts = {name: part.numpy() for name, part in zip(sizes, parts, strict=True)}
        for name, part in self._parts.items():
            self._fields[name] = address_of(part)
        self._fields["capacity"] = UPLOAD_BYTES, WORK_BYTES, 0, _LANES, _JPEGS, _TASKS
        self._jpegs, self._keys = (
            self._parts["jpegs"].view(Jpeg.dtype),
            self._parts["launches"].view(Launch.dtype)["key"],
        )
        self.wave = address_of(self._fields)

    def begin(self, constants: NDArray[np.uint8]) -> None:
        """Empty it, but for the plans' constants."""
        self._parts["upload"][: len(constants)] = constants
        self._fields["used"], self._fields["is_full"] = (len(constants) + 63 & -64, 0, 0, 0, 0, 0), False

    def run(self) -> list[int]:
        """Upload and launch it all, and wait. Returns the sources that Pillow must decode after all."""
        size, driver = list_launches.entry(self.wave), self._device.driver
        if not (keys := self._keys[: self._fields["launch_count"]].tolist()):
            return []
        driver.load({key & 0xFFF for key in keys})
        queue, memory = self._device.slot(size)
        driver.check(run_wave.entry(self.wave, address_of(driver.calls), queue, memory.data_ptr()))
        jpegs = self._jpegs[: self._fields["used"]["jpegs"]]
        return list(jpegs["source"][jpegs["overflowed"] != 0].tolist())
