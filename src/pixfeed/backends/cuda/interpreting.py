"""A stand-in for the driver that runs the kernels in Triton's interpreter, so that waves can be tested with no GPU."""

import ctypes
import threading
from collections.abc import Callable
from typing import Any

from pixfeed.backends.cuda.driver import Driver
from pixfeed.backends.cuda.kernels import variant_of

_SCALE = 16  # the interpreter's time is per program, so it gets large ones


class Interpreter(Driver):
    def __init__(self) -> None:
        super().__init__()
        self._callbacks, self._thread = list[Any](), threading.local()
        self._offer("copy", 3, ctypes.memmove)
        self._offer("fill", 3, ctypes.memset)
        self._offer("launch", 10, self._launch)
        for name in ("enter", "leave", "create_event", "record_event", "await_event", "destroy_event"):
            self._offer(name, 0, lambda: None)

    def check(self, status: int) -> None:
        if status:
            raise self._thread.__dict__.pop("error")

    def _kernel(self, number: int) -> tuple[int, int, int, int]:
        return number, variant_of(number, _SCALE)[1]["BLOCK"], 0, 0

    def _offer(self, name: str, count: int, function: Callable[..., Any]) -> None:
        """`function` gets the first `count` of a call's arguments."""

        def call(*arguments: int) -> int:
            try:
                function(*arguments)
            except Exception as error:
                self._thread.error = error
                return 1
            return 0

        self._callbacks.append(ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + count))(call))
        self.calls[name] = ctypes.cast(self._callbacks[-1], ctypes.c_void_p).value

    def _launch(self, number: int, across: int, down: int, *rest: int) -> None:
        with self._lock:  # Triton's interpreter is for one thread at a time
            function, constants = variant_of(number, _SCALE)
            places = (ctypes.POINTER(ctypes.c_int64) * (len(function.arg_names) - len(constants))).from_address(
                rest[-1]
            )
            function[across, down](*(place[0] for place in places), **constants)
