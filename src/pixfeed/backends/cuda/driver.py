"""CUDA's driver, as a table of functions that routines can call without the GIL.

Launching through Triton or PyTorch would take the GIL for every kernel. So Triton only compiles the kernels. This
module loads them into the driver, and writes their handles and the driver's own functions into a `Calls`, with which
`launching.py` runs a whole wave in one native call. Kernels are found by the number of their variant, which
`tasks.py` explains.
"""

import ctypes
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import numpy as np

from pixfeed.backends.cuda.kernels import WARP_THREADS, compiled, variant_of
from pixfeed.backends.cuda.tasks import KERNELS, key_of
from pixfeed.native.memory import Ints, Pointer, Struct
from pixfeed.system.libraries import open_cuda_driver

SLOTS = 3  # streams for waves: one uploading, one running, and one to spare
STREAMS = SLOTS + 2  # with one for allocating batches, and one for finishing them

# The driver's own numbers, for a stream's flag and two of a device's attributes.
_STREAM_NON_BLOCKING = 1
_COMPUTE_CAPABILITY_MAJOR = 75
_COMPUTE_CAPABILITY_MINOR = 76

_FUNCTIONS = {  # by their fields in `Calls`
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
    """What it takes to launch one compiled kernel."""

    function: int  # the driver's handle
    block: int  # items that a program takes at a time
    threads: int  # in a program
    shared: int  # bytes of shared memory


class Queue(Struct):
    """A CUDA stream on which waves run in turn."""

    stream: int
    mutex: Annotated[Ints, 8]  # a pthread mutex, so that one wave's commands stay together


class Calls(Struct):
    """The addresses of the driver's functions, and the handles that they take."""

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
    kernels: Annotated[Pointer[Kernel], key_of(0, len(KERNELS), 0, 0)]  # by number; zero until they are loaded


class Driver(ABC):
    """The owner of a `Calls`. There is one for each GPU, for as long as the process lives."""

    def __init__(self) -> None:
        self.calls = np.zeros((), Calls.dtype)
        self._loaded: set[int] = set()
        self._lock = threading.Lock()

    def load(self, numbers: set[int]) -> None:
        """Make the kernels with these numbers ready to launch, compiling them if need be."""
        if numbers <= self._loaded:
            return
        with self._lock:
            for number in numbers - self._loaded:
                self.calls["kernels"][number] = self._kernel(number)
                self._loaded.add(number)

    @abstractmethod
    def _kernel(self, number: int) -> tuple[int, int, int, int]:
        """Load one kernel, and return the fields of its `Kernel`."""

    @abstractmethod
    def check(self, status: int) -> None:
        """Raise the error that the result of one of the `calls` stands for, unless it is 0."""


class CudaDriver(Driver):
    """The real driver, for the GPU with the number `ordinal`.

    It shares PyTorch's context, but makes streams of its own, since PyTorch hands out the same 32 again and again.
    """

    def __init__(self, ordinal: int) -> None:
        super().__init__()
        self._library = open_cuda_driver()
        for field, name in _FUNCTIONS.items():
            self.calls[field] = ctypes.cast(self._library[name], ctypes.c_void_p).value
        self.check(self._library.cuInit(0))
        device = self._result_of("cuDeviceGet", ordinal)
        major = self._result_of("cuDeviceGetAttribute", _COMPUTE_CAPABILITY_MAJOR, device)
        minor = self._result_of("cuDeviceGetAttribute", _COMPUTE_CAPABILITY_MINOR, device)
        self._capability = 10 * major + minor
        self.calls["context"] = self._result_of("cuDevicePrimaryCtxRetain", device)
        with self._in_context():
            self.streams = [self._result_of("cuStreamCreate", _STREAM_NON_BLOCKING) for _ in range(STREAMS)]
        self.calls["queues"]["stream"] = self.streams[:SLOTS]

    def check(self, status: int) -> None:
        if status:
            text = ctypes.c_char_p()
            self._library.cuGetErrorString(status, ctypes.byref(text))
            raise RuntimeError(f"CUDA error {status}: {(text.value or b'unknown').decode()}")

    def _kernel(self, number: int) -> tuple[int, int, int, int]:
        kernel = compiled(number, self._capability)
        with self._in_context():
            module = ctypes.c_void_p(self._result_of("cuModuleLoadData", kernel.asm["cubin"]))
            function = self._result_of("cuModuleGetFunction", module, kernel.metadata.name.encode())
        _, constants = variant_of(number)
        threads = WARP_THREADS * kernel.metadata.num_warps
        return function, constants["BLOCK"], threads, kernel.metadata.shared

    def _result_of(self, name: str, *arguments: Any) -> int:
        """Call one of the driver's functions that write their result through their first argument."""
        result = ctypes.c_int64()
        self.check(self._library[name](ctypes.byref(result), *arguments))
        return result.value

    @contextmanager
    def _in_context(self) -> Iterator[None]:
        """Make this GPU the calling thread's current one, for a while."""
        context = ctypes.c_void_p(int(self.calls["context"]))
        self.check(self._library[_FUNCTIONS["enter"]](context))
        try:
            yield
        finally:
            self._result_of(_FUNCTIONS["leave"])
