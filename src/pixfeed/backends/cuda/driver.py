"""CUDA's driver, as a table of functions that routines can call without the GIL."""

import ctypes
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import numpy as np

from pixfeed.backends.cuda.kernels import compiled, variant_of
from pixfeed.backends.cuda.tasks import KERNELS
from pixfeed.native.memory import Ints, Pointer, Struct

SLOTS = 3  # streams for waves: one uploading, one running, and one to spare
STREAMS = SLOTS + 2  # with one for allocating batches, and one for finishing them
_NON_BLOCKING, _MAJOR, _MINOR = 1, 75, 76  # the driver's numbers for a stream's flag and a device's attributes
_FUNCTIONS = {
    "enter": "cuCtxPushCurrent_v2",
    "leave": "cuCtxPopCurrent_v2",
    "copy": "cuMemcpyAsync",
    "fill": "cuMemsetD8Async",
    "launch": "cuLaunchKernel",
    "create_event": "cuEventCreate",
    "record_event": "cuEventRecord",
    "await_event": "cuEventSynchronize",
    "destroy_event": "cuEventDestroy_v2",
}


class Kernel(Struct):
    function: int
    block: int  # items that a program takes at a time
    threads: int
    shared: int  # bytes


class Queue(Struct):
    stream: int
    mutex: Annotated[Ints, 8]  # so that one wave's commands stay together


class Calls(Struct):
    enter: int
    leave: int
    copy: int
    fill: int
    launch: int
    create_event: int
    record_event: int
    await_event: int
    destroy_event: int
    context: int
    queues: Annotated[Pointer[Queue], SLOTS]
    kernels: Annotated[Pointer[Kernel], len(KERNELS) << 8]


class Driver(ABC):
    """One for each GPU, for as long as the process lives."""

    def __init__(self) -> None:
        self.calls = np.zeros((), Calls.dtype)
        self._loaded, self._lock = set[int](), threading.Lock()

    def load(self, numbers: set[int]) -> None:
        if not numbers <= self._loaded:
            with self._lock:
                for number in numbers - self._loaded:
                    self.calls["kernels"][number] = self._kernel(number)
                    self._loaded.add(number)

    @abstractmethod
    def _kernel(self, number: int) -> tuple[int, int, int, int]:
        """The fields of a Kernel."""

    @abstractmethod
    def check(self, status: int) -> None:
        """Raise the error that a call's result stands for."""


class CudaDriver(Driver):
    """It makes streams of its own, since PyTorch hands out the same 32 again and again."""

    def __init__(self, ordinal: int) -> None:
        super().__init__()
        self._library = ctypes.CDLL("libcuda.so.1")
        for field, name in _FUNCTIONS.items():
            self.calls[field] = ctypes.cast(self._library[name], ctypes.c_void_p).value
        self.check(self._library.cuInit(0))
        device = self._made("cuDeviceGet", ordinal)
        major, minor = (self._made("cuDeviceGetAttribute", number, device) for number in (_MAJOR, _MINOR))
        self._capability, self.calls["context"] = 10 * major + minor, self._made("cuDevicePrimaryCtxRetain", device)
        with self._entered():
            self.streams = [self._made("cuStreamCreate", _NON_BLOCKING) for _ in range(STREAMS)]
        self.calls["queues"]["stream"] = self.streams[:SLOTS]

    def check(self, status: int) -> None:
        if status:
            self._library.cuGetErrorString(status, ctypes.byref(text := ctypes.c_char_p()))
            raise RuntimeError(f"CUDA error {status}: {(text.value or b'unknown').decode()}")

    def _kernel(self, number: int) -> tuple[int, int, int, int]:
        kernel = compiled(number, self._capability)
        with self._entered():
            module = ctypes.c_void_p(self._made("cuModuleLoadData", kernel.asm["cubin"]))
            function = self._made("cuModuleGetFunction", module, kernel.metadata.name.encode())
        return function, variant_of(number)[1]["BLOCK"], 32 * kernel.metadata.num_warps, kernel.metadata.shared

    def _made(self, name: str, *arguments: Any) -> int:
        """Call a function that writes its result to its first argument."""
        self.check(self._library[name](ctypes.byref(result := ctypes.c_int64()), *arguments))
        return result.value

    @contextmanager
    def _entered(self) -> Iterator[None]:
        self.check(self._library[_FUNCTIONS["enter"]](ctypes.c_void_p(int(self.calls["context"]))))
        try:
            yield
        finally:
            self._made(_FUNCTIONS["leave"])
