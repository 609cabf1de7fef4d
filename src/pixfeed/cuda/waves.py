"""One thread's staging memory, and launching what it holds."""

import threading
from collections.abc import Sequence
from importlib import import_module
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.cuda.device import Device
from pixfeed.cuda.tasks import BASE_BITS, KERNELS, TALLY, UPLOAD, WORK, Jpeg, Lane, Task, Wave

UPLOAD_BYTES, WORK_BYTES = 42 << 20, 440 << 20  # with the tables, 64 MiB of the host and 512 MiB of the device
_LANES, _JPEGS, _TASKS = 1 << 18, 4096, 1 << 15
_MOST_PROGRAMS = 64  # that share one picture's pixels
_ADDRESSES = {
    Task: (("source", "data"), ("target", "data"), ("table",), ("constants",), ("aux",)),
    Jpeg: (("words",), ("tables",), ("quant",), ("samples",), ("picture", "data")),
}
_launching = threading.Lock()  # Triton's compiler and interpreter are for one thread at a time


def kernel_named(name: str) -> Any:
    modules = [import_module(f"pixfeed.cuda.{kind}_kernels") for kind in ("geometry", "shading", "jpeg")]
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def launch_settings(name: str, interpreted: bool) -> dict[str, Any]:
    """The interpreter's time is per program, so it gets large ones."""
    block = {"entropy": 32, "transform": 16}.get(name, 512)
    options = {"num_warps": 1 if name == "entropy" else 4, "enable_fp_fusion": False}  # fusing would round otherwise
    return {"BLOCK": 16 * block} if interpreted else {"BLOCK": block, **options}


def _relocate(table: NDArray[np.void], struct: Any, upload: int, work: int) -> None:
    shifts = np.array([0, upload - UPLOAD, work - WORK])
    for names in _ADDRESSES[struct]:
        addresses = table[names[0]][names[1]] if names[1:] else table[names[0]]
        addresses += shifts[(addresses + (UPLOAD >> 1)) >> BASE_BITS]  # a window's corner may lie before its base


class Staging:
    """The upload, the lanes and the tables lie in one pinned block, and in the same order on the device."""

    def __init__(self, device: Device) -> None:
        self._device, self.wave = device, np.zeros((), Wave.dtype)
        sizes = [
            UPLOAD_BYTES,
            _LANES * Lane.dtype.itemsize,
            _JPEGS * Jpeg.dtype.itemsize,
            (_TASKS + 1) * Task.dtype.itemsize,
        ]
        self._parts = device.pinned(sum(sizes)).split(sizes)
        self._upload = self._parts[0].numpy()
        self._jpegs, self._tasks = self._parts[2].numpy().view(Jpeg.dtype), self._parts[3].numpy().view(Task.dtype)
        for name, part in zip(("upload", "lanes", "jpegs", "tasks"), self._parts, strict=True):
            self.wave[name] = part.data_ptr()
        self.wave["capacity"] = UPLOAD_BYTES, WORK_BYTES, 0, _LANES, _JPEGS, _TASKS
        with device.finishing():
            self._transform = device.torch.from_numpy(import_module("pixfeed.cuda.jpeg_kernels").transform_tables()).to(
                device.place
            )

    def begin(self, constants: Sequence[NDArray[np.float32]]) -> NDArray[np.int64]:
        """Empty it, but for the plans' constants. Returns where those are."""
        joined = np.concatenate(constants).view(np.uint8)
        self._upload[: len(joined)] = joined
        self.wave["used"], self.wave["is_full"] = (len(joined) + 63 & -64, 0, 0, 0, 0, 0), False
        return np.cumsum([0, *(values.nbytes for values in constants)])

    def run(self) -> list[int]:
        """Upload and launch it all, and wait. Returns the sources that Pillow must decode after all."""
        upload, work, blocks, lanes, jpeg_count, task_count = self.wave["used"].item()
        if not task_count:
            return []
        jpegs, tasks, torch = self._jpegs[:jpeg_count], self._tasks[:task_count], self._device.torch
        words = tasks.view(np.int64).reshape(task_count, -1)
        words[:] = words[tasks["key"].argsort(kind="stable")]
        used = [upload, lanes * Lane.dtype.itemsize, jpegs.nbytes, tasks.nbytes]
        sizes = [size + 255 & -256 for size in (*used, 128 * blocks, work)]
        with self._device.slot(sum(sizes)) as memory:
            parts = memory[: sum(sizes)].split(sizes)
            start = memory.data_ptr()
            _relocate(jpegs, Jpeg, start, start + sum(sizes[:-1]))
            _relocate(tasks, Task, start, start + sum(sizes[:-1]))
            for part, pinned, size in zip(parts, self._parts, used, strict=False):
                part[:size].copy_(pinned[:size], non_blocking=True)
            with _launching:
                if jpeg_count:
                    self._decode(
                        parts[1].view(torch.int32), lanes, parts[2].view(torch.int64), jpegs, parts[4].view(torch.int16)
                    )
                self._launch_tasks(parts[3].view(torch.int64), tasks)
            self._parts[2][: used[2]].copy_(parts[2][: used[2]], non_blocking=True)
        return list(jpegs["source"][jpegs["overflowed"] != 0].tolist())

    def _launch(self, name: str, count: int, most: int | None, *arguments: Any) -> None:
        """Programs for `count` pictures of at most `most` items each, or else for `count` items."""
        settings = launch_settings(name, self._device.is_interpreted)
        block = settings["BLOCK"]
        grid = (-(-count // block),) if most is None else (count, min(-(-most // block), _MOST_PROGRAMS))
        kernel_named(name)[grid](*arguments, **settings)

    def _decode(self, lanes: Any, lane_count: int, table: Any, jpegs: NDArray[np.void], coefficients: Any) -> None:
        mcus, wanted = ((r["bottom"] - r["top"]) * (r["right"] - r["left"]) for r in (jpegs["mcus"], jpegs["wanted"]))
        self._launch("entropy", lane_count, None, lanes, lane_count, table, coefficients.zero_())
        self._launch(
            "transform", len(jpegs), int((mcus * jpegs["mcu_blocks"]).max()), table, coefficients, self._transform
        )
        self._launch("to_rgb", len(jpegs), int(wanted.max()), table)

    def _launch_tasks(self, table: Any, tasks: NDArray[np.void]) -> None:
        keys = tasks["key"]
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        largest = np.maximum.reduceat(tasks["y"]["size"] * tasks["x"]["size"], starts).tolist()
        for (first, end), key, most in zip(
            pairwise([*starts.tolist(), len(keys)]), keys[starts].tolist(), largest, strict=True
        ):
            kernel = key >> 8 & 15
            self._launch(
                KERNELS[kernel], end - first, 1 if kernel == TALLY else most, table, first, key >> 4 & 15, key & 15
            )
