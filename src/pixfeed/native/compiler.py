"""Compile kernels on first use and keep them on disk.

A `routine` is compiled once, alone, and linked by name, so a first run pays only for the routines that it reaches.
A `helper` is inlined into its callers.
"""

import atexit
import ctypes
import functools
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core.ccallback import CFunc
from numba.extending import register_jitable
from numba.np.numpy_support import as_dtype

from pixfeed.native.disk_cache import disk_cache_for, kernel_digest
from pixfeed.native.instruction import I64, call, define, instruction
from pixfeed.native.memory import Pointer, Sample, numba_type
from pixfeed.support.addresses import address_of
from pixfeed.support.threads import stop_all_pools, stop_if_program_ended

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_rewrites": True}
_UINT8 = np.dtype(np.uint8)
_helpers: set[Callable[..., Any]] = set()
_linking = threading.RLock()


def helper(function: Function) -> Function:
    _helpers.add(function)
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


# A child that was forked while another thread compiled would wait for ever for that thread's locks.
os.register_at_fork(before=_linking.acquire, after_in_parent=_linking.release, after_in_child=_linking.release)


def outlive_the_interpreter(value: object) -> None:
    """Keep Python's exit from freeing something that a daemon thread may still be using inside a kernel."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


@atexit.register
def _wait_for_compiler() -> None:
    """LLVM crashes if the process ends while a daemon thread is compiling. Later compiles on those are turned away."""
    stop_all_pools()
    with _linking:
        pass


class Routine:
    """A compiled function that returns an integer, callable from kernels and from Python.

    From Python, an array stands for a pointer or struct, and the GIL is released unless the routine is `brief`.
    A routine with a `Pointer[Sample]` parameter is compiled once per pixel type.
    """

    def __init__(self, function: Callable[..., int], brief: bool = False) -> None:
        self._function = function
        self._hints = [hint for name, hint in function.__annotations__.items() if name != "return"]
        self._generic = Pointer[Sample] in self._hints  # type: ignore[valid-type]
        self._typed = self._hints.index(Pointer[Sample]) if self._generic else 0  # type: ignore[valid-type]
        kinds = [ctypes.c_int64] * (1 + len(self._hints))
        self._releasing = ctypes.CFUNCTYPE(*kinds)
        self._prototype = ctypes.PYFUNCTYPE(*kinds) if brief else self._releasing
        self._compiled: dict[np.dtype[Any], Any] = {}
        self._compiler: subprocess.Popen[bytes] | None = None
        self._was_looked_for = False
        define(self, self._call_by_name)

    def __call__(self, *arguments: Any, is_long: bool = False) -> int:
        """With `is_long`, a brief routine releases the GIL after all."""
        if is_long or self._generic:
            address = self.address(arguments[self._typed].dtype if self._generic else _UINT8)
            entry = (self._releasing if is_long else self._prototype)(address)
        else:
            entry = self.entry
        return int(entry(*[address_of(a) if isinstance(a, np.ndarray) else a for a in arguments]))

    @functools.cached_property
    def entry(self) -> Any:
        """The bare function, which takes only integers."""
        return self._prototype(self.address())

    def address(self, sample: np.dtype[Any] = _UINT8) -> int:
        """Where the machine code is, compiling or loading it first if need be."""
        sample = sample if self._generic else _UINT8
        if sample not in self._compiled:
            with _linking:
                if sample not in self._compiled:
                    self._compiled[sample] = self._link(sample)
        return int(self._compiled[sample].address)

    def compile_elsewhere(self) -> None:
        """If this routine is not on disk yet, have a second process put it there while this one compiles others.

        Numba compiles on one core. Whatever the other process leaves undone is compiled here on first use, as usual.
        """
        if self._compiled or self._was_looked_for:
            return
        with _linking:
            self._was_looked_for = True
            self._prepare(_UINT8)
            cache = disk_cache_for(self._function)
            is_missing = cache and not any(Path(cache.cache_path).glob(f"*{self._function.__qualname__}*.nbi"))
            if is_missing and not self._compiler and Path(sys.executable or "").name.startswith("python"):
                program = f"from {self._function.__module__} import {self._function.__name__} as r; r.address()"
                environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
                quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
                self._compiler = subprocess.Popen([sys.executable, "-P", "-c", program], env=environment, **quiet)

    def _prepare(self, sample: np.dtype[Any]) -> Any:
        # Numba names cache files after the function and watches only its own file, which misses edits to helpers.
        self._function.__qualname__ = f"{self._function.__name__}_{sample}_{kernel_digest(self._function.__module__)}"
        return types.int64(*[numba_type(hint, sample) for hint in self._hints])

    def _link(self, sample: np.dtype[Any]) -> Any:
        if self._compiler:
            self._compiler.wait()
        for callee in _routines_called_by(self._function):
            callee.address(sample)
        stop_if_program_ended()
        signature = self._prepare(sample)
        compiled: Any = CFunc(
            self._function, (signature.args, signature.return_type), locals={}, options=dict(_OPTIONS)
        )
        compiled._cache = disk_cache_for(self._function) or compiled._cache
        compiled.compile()
        outlive_the_interpreter(compiled)
        binding.add_symbol(self._symbol(sample), compiled.address)
        return compiled

    def _symbol(self, sample: np.dtype[Any]) -> str:
        return f"{self._function.__module__}.{self._function.__name__}.{sample}"

    def _call_by_name(self, *kinds: Any) -> Any:
        sample = as_dtype(kinds[self._typed].element) if self._generic else _UINT8
        given = [types.int64 if isinstance(kind, types.Integer | types.Boolean) else kind for kind in kinds]
        if given != [numba_type(hint, sample) for hint in self._hints]:
            return None
        return types.int64, lambda b, *values: call(b, self._symbol(sample), I64, *values)


def _routines_called_by(function: Callable[..., Any]) -> Iterator[Routine]:
    for name in function.__code__.co_names:
        value = function.__globals__.get(name)
        if isinstance(value, Routine):
            yield value
        elif isinstance(value, FunctionType) and value in _helpers and value is not function:
            yield from _routines_called_by(value)


def routine(function: Callable[..., int]) -> Routine:
    return Routine(function)


def brief_routine(function: Callable[..., int]) -> Routine:
    """A routine that keeps the GIL: winning it back from a busy thread takes longer than the routine runs."""
    return Routine(function, brief=True)


@instruction
def call_at(address: Any, *arguments: Any) -> Any:
    """Call the routine at an address."""

    def emit(b: Any, at: Any, *values: Any) -> Any:
        return b.call(b.inttoptr(at, ir.FunctionType(I64, [v.type for v in values]).as_pointer()), values)

    return types.int64, emit
