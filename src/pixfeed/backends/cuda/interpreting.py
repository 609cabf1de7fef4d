"""A stand-in for the driver that runs the kernels in Triton's interpreter, so that waves can be tested with no GPU."""

import ctypes
import threading
from collections.abc import Callable
from typing import Any

from pixfeed.backends.cuda.driver import Driver
from pixfeed.backends.cuda.kernels import variant_of

_SCALE = 16  # the interpreter's time is per program, so it gets large ones


class Interpreter(Driver):
    """A driver whose functions are Python callbacks. The device's memory is the host's, and every call is immediate."""

    def __init__(self) -> None:
        super().__init__()
        self._callbacks: list[Any] = []  # which must live as long as their addresses are in use
        self._by_thread = threading.local()
        self._provide("copy", 3, ctypes.memmove)
        self._provide("fill", 3, ctypes.memset)
        self._provide("launch", 10, self._launch)
        for name in ("enter", "leave", "create_event", "record_event", "await_event", "destroy_event"):
            self._provide(name, 0, lambda: None)

    def check(self, status: int) -> None:
        if status:
            raise vars(self._by_thread).pop("error")

    def _kernel(self, number: int) -> tuple[int, int, int, int]:
        """A variant's number stands for its function."""
        _, constants = variant_of(number, _SCALE)
        return number, constants["BLOCK"], 0, 0

    def _provide(self, name: str, argument_count: int, function: Callable[..., Any]) -> None:
        """Make `function` the driver's call of this name. It gets only the first of the call's arguments."""

        def call(*arguments: int) -> int:
            try:
                function(*arguments)
            except Exception as error:  # it cannot pass through compiled code, so `check` raises it later
                self._by_thread.error = error
                return 1
            return 0

        argument_types = [ctypes.c_int64] * argument_count
        callback = ctypes.CFUNCTYPE(ctypes.c_int64, *argument_types)(call)
        self._callbacks.append(callback)
        self.calls[name] = ctypes.cast(callback, ctypes.c_void_p).value

    def _launch(self, number: int, grid_x: int, grid_y: int, *others: int) -> None:
        """Take `cuLaunchKernel`'s arguments, up to the address of the pointers to the kernel's own."""
        with self._lock:  # Triton's interpreter is for one thread at a time
            function, constants = variant_of(number, _SCALE)
            argument_count = len(function.arg_names) - len(constants)
            pointers = (ctypes.POINTER(ctypes.c_int64) * argument_count).from_address(others[-1])
            function[grid_x, grid_y](*(pointer[0] for pointer in pointers), **constants)
