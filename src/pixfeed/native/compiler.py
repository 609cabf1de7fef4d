"""Compile kernels on first use, and keep them on disk.

A kernel is made of two kinds of function:

- A `@routine` is compiled once, alone, to a C function. Python and other kernels call it. Kernels link to it by name,
  so a first run pays only for the routines that it reaches. Its parameters need annotations, and it returns an int.
- A `@helper` is inlined into each routine that calls it, so it costs nothing to call and may return a tuple. It is
  optimised again with every caller, so a long one that has several is better made a routine.
"""

import atexit
import ctypes
import gc
import os
import pkgutil
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.np.numpy_support import as_dtype

from pixfeed.native.disk_cache import DiskCache, disk_cache_for, kernel_digest
from pixfeed.native.instruction import I64, call, define, instruction, widened
from pixfeed.native.lowering import define_helper
from pixfeed.native.machine_code import load_object_file, make_object_file
from pixfeed.native.memory import Pointer, Sample, numba_type
from pixfeed.support.addresses import address_of
from pixfeed.support.fork_safety import cached_property, fork_safe_lock
from pixfeed.support.threads import stop_all_pools, stop_if_program_ended

Function = TypeVar("Function", bound=Callable[..., Any])

_UINT8 = np.dtype(np.uint8)
_PIXELS: Any = Pointer[Sample]  # type: ignore[valid-type]
_SYMBOL = re.compile(rb"routine\.(\w+)\.([\w.]+)")  # by which code calls a routine: its pixel type, and its path
_routines: dict[str, "Routine"] = {}  # by import path
_compiling = fork_safe_lock()  # which also keeps a child from waiting for Numba's and LLVM's locks


@atexit.register
def _wait_for_compiler() -> None:
    """LLVM crashes if the process ends while a daemon thread is compiling. Later compiles on those are turned away."""
    stop_all_pools()
    with _compiling:
        pass


def outlive_the_interpreter(value: object) -> None:
    """Keep Python's exit from freeing something that a daemon thread may still be using inside a kernel."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


class Routine:
    """A compiled function that returns an integer, and can be called from kernels and from Python.

    From Python, every argument is an integer, or an array that stands for a pointer to its data or for a struct. The
    GIL is released during the call, unless the routine is `brief`.

    A routine with a `Pointer[Sample]` parameter is *generic*: it is compiled once for each pixel type, which the first
    such argument decides. Any other routine is filed under uint8.
    """

    def __init__(self, function: Callable[..., int], brief: bool = False) -> None:
        self._function = function
        self._path = f"{function.__module__}.{function.__name__}"
        self._hints = [hint for name, hint in function.__annotations__.items() if name != "return"]
        self._is_generic = _PIXELS in self._hints
        self._pixels_index = self._hints.index(_PIXELS) if self._is_generic else 0

        c_types = [ctypes.c_int64] * (1 + len(self._hints))  # of the result and the arguments
        self._releasing_prototype = ctypes.CFUNCTYPE(*c_types)
        self._prototype = ctypes.PYFUNCTYPE(*c_types) if brief else self._releasing_prototype

        self._compiled: dict[np.dtype[Any], int] = {}  # the address for each pixel type
        self._other_process: subprocess.Popen[bytes] | None = None
        _routines[self._path] = self
        define(self, self._call_rule)

    def __call__(self, *arguments: Any, is_long: bool = False) -> int:
        """Call it from Python. With `is_long`, a brief routine releases the GIL after all."""
        if is_long or self._is_generic:
            sample = arguments[self._pixels_index].dtype if self._is_generic else _UINT8
            prototype = self._releasing_prototype if is_long else self._prototype
            entry = prototype(self.address(sample))
        else:
            entry = self.entry
        integers = [address_of(argument) if isinstance(argument, np.ndarray) else argument for argument in arguments]
        return int(entry(*integers))

    @cached_property
    def entry(self) -> Any:
        """The bare ctypes function, which is quicker to call but takes only integers."""
        return self._prototype(self.address())

    def address(self, sample: np.dtype[Any] = _UINT8) -> int:
        """Where the machine code for a pixel type is. It is compiled, or loaded from disk, first if need be."""
        if not self._is_generic:
            sample = _UINT8
        if sample not in self._compiled:
            with _compiling:
                if sample not in self._compiled:
                    self._compiled[sample] = self._link(sample)
        return self._compiled[sample]

    def needs_compiling(self) -> bool:
        """Whether its uint8 form is neither loaded nor on disk, as on a new install."""
        if _UINT8 in self._compiled:
            return False
        with _compiling:
            cache = self._disk_cache(_UINT8)
            return not (cache and cache.load())

    def compile_elsewhere(self, *earlier: str) -> None:
        """If this routine is not on disk yet, have a second process put it there while this one compiles others.

        Numba compiles on one core. `earlier` are the import paths of routines that will be wanted before this one, in
        that order. The other process takes them all from the last backwards, so the two meet in the middle, and neither
        waits for the other. It is stopped once this routine has been loaded.
        """
        with _compiling:
            can_start_python = Path(sys.executable or "").name.startswith("python")  # not so in an embedded Python
            if self._other_process or not (can_start_python and self.needs_compiling() and self._disk_cache(_UINT8)):
                return
            paths = [*earlier, self._path]
            self._other_process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as compiler; compiler.compile_backwards({paths})"],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            atexit.register(self._stop_other_process)

    def _stop_other_process(self) -> None:
        if self._other_process:
            self._other_process.kill()
            self._other_process.wait()

    def _disk_cache(self, sample: np.dtype[Any]) -> DiskCache | None:
        """The cache for a pixel type. Numba names its files after the function, so that is renamed first.

        By itself, Numba watches only the function's own file, and would miss an edit to a helper in another.
        """
        self._function.__qualname__ = f"{self._function.__name__}_{sample}_{kernel_digest(self._function.__module__)}"
        return disk_cache_for(self._function)

    def _object_file(self, sample: np.dtype[Any]) -> bytes:
        """The machine code for a pixel type. Unless it is on disk, it is compiled and put there."""
        cache = self._disk_cache(sample)
        content = cache.load() if cache else None
        if not content:
            content = make_object_file(self._function, self._parameter_types(sample), self._function.__qualname__)
            if cache:
                cache.save(content)
        return content

    def _link(self, sample: np.dtype[Any]) -> int:
        """Load the routine after all that it calls, and register its symbol. Returns its address."""
        stop_if_program_ended()
        content = self._object_file(sample)
        for callee, its_sample in _callees_in(content):
            callee.address(its_sample)
        address = load_object_file(content, self._function.__qualname__)
        binding.add_symbol(self._symbol(sample), address)
        self._stop_other_process()
        return address

    def _parameter_types(self, sample: np.dtype[Any]) -> tuple[Any, ...]:
        return tuple(numba_type(hint, sample) for hint in self._hints)

    def _symbol(self, sample: np.dtype[Any]) -> str:
        return f"routine.{sample}.{self._path}"

    def _call_rule(self, *kinds: Any) -> Any:
        """The rule for a call from compiled code. The arguments' types must be just those of the annotations."""
        sample = as_dtype(kinds[self._pixels_index].element) if self._is_generic else _UINT8
        if tuple(map(widened, kinds)) != self._parameter_types(sample):
            return None
        return types.int64, lambda builder, *values: call(builder, self._symbol(sample), I64, *values)


def _callees_in(object_file: bytes) -> list[tuple[Routine, np.dtype[Any]]]:
    """The routines that machine code calls, with their pixel types. A call that LLVM found to be dead is not there."""
    return [(_routines[path.decode()], np.dtype(sample.decode())) for sample, path in _SYMBOL.findall(object_file)]


def compile_backwards(paths: list[str]) -> None:
    """Put on disk the uint8 routines with these import paths, and all that they call, from the last to the first."""
    gc.disable()  # the process ends after this
    sys.modules["scipy"] = None  # type: ignore[assignment]  # Numba would take 0.2 s to import it, for its BLAS
    waiting = [(pkgutil.resolve_name(path), _UINT8) for path in paths]
    while waiting:
        wanted, sample = waiting.pop()
        waiting += _callees_in(wanted._object_file(sample))


def routine(function: Callable[..., int]) -> Routine:
    """Make a function into a routine, which releases the GIL when Python calls it."""
    return Routine(function)


def brief_routine(function: Callable[..., int]) -> Routine:
    """Make a routine that keeps the GIL: winning it back from a busy thread takes longer than the routine runs."""
    return Routine(function, brief=True)


def helper(function: Function) -> Function:
    """Let kernels call a function, which is then inlined into them. To Python it stays an ordinary function."""
    define_helper(function)
    return function


@instruction
def call_at(address: Any, *arguments: Any) -> Any:
    """Call the routine, or any C function, at an address. Nothing checks that the arguments suit it."""

    def emit(builder: Any, address: Any, *values: Any) -> Any:
        function_type = ir.FunctionType(I64, [value.type for value in values])
        return builder.call(builder.inttoptr(address, function_type.as_pointer()), values)

    return types.int64, emit
