"""A store in this process's memory, or in a GPU's. Its records are used where they lie.

Records of one grade are put end to end in *slabs*, and a slab is only ever dropped whole. One that a chunk is reading
lives until that chunk ends.
"""

import itertools
import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.cuda.device import Device
from pixfeed.loader.caches.budget import Budget
from pixfeed.loader.caches.entries import ENTRY_BYTES, Entries
from pixfeed.native.compiler import brief_routine
from pixfeed.native.memory import Ints, Pointer, cast, copy
from pixfeed.system.mappings import private_memory
from pixfeed.system.stores.store import Record, Records, fitting, lay_out

_SLABS_IN_BUDGET = 32
_LARGEST_SLAB = 32 << 20
_ALIGNMENT = 16
_LONG_COPY = 1 << 20  # bytes, for which other threads may have the GIL
_IDLE = -math.inf  # the grade of a slab in which nothing has been found of late


@brief_routine
def _copy_records(records: Pointer[Record], count: int, targets: Ints) -> int:
    for number in range(count):
        copy(cast(targets[number], np.uint8), cast(records[number].address, np.uint8), records[number].size)
    return 0


@dataclass
class _Slab:
    number: int
    memory: Any  # an array or a tensor of bytes
    address: int
    own_grade: int
    grade: float  # its own, or _IDLE
    filled: int = 0
    charged: int = 0  # to the budget
    keys: list[NDArray[np.int64]] = field(default_factory=list)


class MemoryStore:
    """A `Store` in the host's memory."""

    place = "private"
    nanoseconds_per_byte = 0.0

    def __init__(self, budget: Budget) -> None:
        self.bytes_by_grade = Counter[float]()
        self._budget = budget
        self._entries = Entries()
        self._slabs: dict[int, _Slab] = {}
        self._open_slabs: dict[int, int] = {}  # by grade, the number of the one that is being filled
        self._lately_used: set[int] = set()
        self._numbers = itertools.count(1)
        with budget.lock:
            budget.members.add(self)

    @property
    def used(self) -> int:
        return self.bytes_by_grade.total()

    @property
    def limit(self) -> int:
        return self._budget.limit

    def find(self, records: Records) -> object:
        with self._budget.lock:
            numbers = set(self._entries.find(records).tolist())
            self._lately_used |= numbers
            return [self._slabs[number] for number in numbers]

    def _listed(self, keys: NDArray[np.int64]) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
        """Which of these keys it has, and the slab of each of those. The caller holds the lock."""
        records = np.zeros(len(keys), Record.dtype)
        records["key"] = keys
        slabs = self._entries.find(records)
        return records["address"] != 0, slabs

    def admits(self, records: Records) -> NDArray[np.bool_]:
        is_admitted = np.zeros(len(records), bool)
        sizes = records["size"] + ENTRY_BYTES
        promised = 0
        for grade in sorted(set(records["grade"].tolist()), reverse=True):
            has_grade = records["grade"] == grade
            with self._budget.lock:
                room = self._budget.room_for(grade) - promised
            is_admitted[has_grade] = fitting(sizes[has_grade], room)
            promised += sizes[has_grade & is_admitted].sum()
        return is_admitted

    def keep(self, records: Records) -> None:
        for grade in sorted(set(records["grade"].tolist()), reverse=True):
            self._keep_alike(records[records["grade"] == grade], grade)

    def _keep_alike(self, records: Records, grade: int) -> None:
        """Take room for records of one grade, copy them without the lock, and only then list them."""
        with self._budget.lock:
            records = records[~self._listed(records["key"])[0]]
            records = records[fitting(records["size"] + ENTRY_BYTES, self._budget.room_for(grade))]
            sizes = (records["size"] + (_ALIGNMENT - 1)) & -_ALIGNMENT
            total = int(sizes.sum())
            slab = self._slab_with_room(total, int(records["size"].sum()) + ENTRY_BYTES * len(records), grade)
            if slab is None:
                return
            start = slab.filled
            slab.filled += total
        offsets = sizes.cumsum() - sizes
        self._write(records, slab, start, offsets, total)

        records["address"] = slab.address + start + offsets
        with self._budget.lock:
            if slab.number in self._slabs:
                slab.keys.append(records["key"].copy())
                self._entries.add(records, slab.number)

    def _slab_with_room(self, size: int, charge: int, grade: int) -> _Slab | None:
        """Charge the budget, and return a slab that has `size` bytes left. None if there is no memory for one."""
        if not size:
            return None
        self._budget.make_room(charge)
        slab = self._slabs.get(self._open_slabs.get(grade, 0))
        if slab is None or slab.filled + size > len(slab.memory):
            try:
                memory, address = self._allocate(max(size, min(self.limit // _SLABS_IN_BUDGET, _LARGEST_SLAB)))
            except (OSError, MemoryError, RuntimeError):  # the last is PyTorch's
                return None
            slab = _Slab(next(self._numbers), memory, address, grade, grade)
            self._slabs[slab.number] = slab
            self._open_slabs[grade] = slab.number
        self._regrade(slab, grade)
        self._lately_used.add(slab.number)
        slab.charged += charge
        self.bytes_by_grade[grade] += charge
        return slab

    def _allocate(self, size: int) -> tuple[Any, int]:
        memory = private_memory(size)
        return memory, memory.ctypes.data

    def _write(self, records: Records, slab: _Slab, start: int, offsets: NDArray[np.int64], total: int) -> None:
        _copy_records(records, len(records), slab.address + start + offsets, is_long=total > _LONG_COPY)

    def forget(self, keys: NDArray[np.int64]) -> None:
        with self._budget.lock:
            self._entries.remove(keys)

    def age(self) -> None:
        with self._budget.lock:
            for number, slab in self._slabs.items():
                self._regrade(slab, slab.own_grade if number in self._lately_used else _IDLE)
            self._lately_used.clear()

    def _regrade(self, slab: _Slab, grade: float) -> None:
        self.bytes_by_grade[slab.grade] -= slab.charged
        self.bytes_by_grade[grade] += slab.charged
        slab.grade = grade

    def drop_slab(self, grade: float) -> None:
        """Free the newest slab of this grade. The caller holds the lock."""
        slab = next(slab for slab in reversed(self._slabs.values()) if slab.grade == grade)
        del self._slabs[slab.number]
        self.bytes_by_grade[grade] -= slab.charged
        keys = np.concatenate([np.zeros(0, np.int64), *slab.keys])
        is_listed, slabs = self._listed(keys)
        self._entries.remove(keys[is_listed][slabs == slab.number])  # the others have been kept again elsewhere


class DeviceStore(MemoryStore):
    """A `Store` whose addresses are in a GPU's memory."""

    place = "on the GPU"

    def __init__(self, budget: Budget, device: Device) -> None:
        super().__init__(budget)
        self._device = device

    def _allocate(self, size: int) -> tuple[Any, int]:
        return self._device.allocate(size)

    def _write(self, records: Records, slab: _Slab, start: int, offsets: NDArray[np.int64], total: int) -> None:
        staged = records.copy()
        block = lay_out(staged)
        _copy_records(records, len(records), staged["address"].copy(), is_long=total > _LONG_COPY)
        with self._device.finishing():
            slab.memory[start : start + total].copy_(self._device.torch.from_numpy(block))
