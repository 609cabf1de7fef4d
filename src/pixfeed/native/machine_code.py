"""Make a routine's machine code as an *object file*, and load one into this process.

An object file names the routines that it calls, and holds none of their code. So routines can be compiled in any order
and by any process, though each must be loaded after those that it calls.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from pixfeed.native.instruction import I64, call
from pixfeed.native.lowering import Lowered


def _add_c_function(lowered: Lowered, name: str) -> None:
    """Wrap a function for C to call. What Numba would raise, as for a range with a step of 0, stops the process."""
    context = cpu_target.target_context
    kinds = lowered.descriptor.argtypes
    function = ir.Function(lowered.module, ir.FunctionType(I64, list(map(context.get_value_type, kinds))), name)
    builder = ir.IRBuilder(function.append_basic_block())
    status, result = context.call_internal_no_propagate(builder, lowered.descriptor, types.int64(*kinds), function.args)
    with cgutils.if_unlikely(builder, status.is_error):
        call(builder, "llvm.trap", ir.VoidType())
    builder.ret(result)


def _optimise(module: Any, machine: Any) -> None:
    options = binding.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = True
    options.slp_vectorization = False
    passes = binding.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes so many objects that the garbage collector would search the whole heap again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def make_object_file(function: Callable[..., int], kinds: tuple[Any, ...], name: str) -> bytes:
    """Compile a function of these Numba types, as a C function of this name."""
    with global_compiler_lock, _collector_paused():
        context = cpu_target.target_context
        context.refresh()  # to learn of the helpers and instructions that have been imported since
        lowered = Lowered(function, kinds, types.int64)
        _add_c_function(lowered, name)
        module = lowered.linked()
        module.verify()
        machine = context.codegen()._tm
        _optimise(module, machine)
        return bytes(machine.emit_object(module))


def load_object_file(content: bytes, name: str) -> int:
    """Put an object file's code in memory for good. Returns the address of the function of this name."""
    with global_compiler_lock:
        engine = cpu_target.target_context.codegen()._engine._ee
        engine.add_object_file(binding.ObjectFileRef.from_data(content))
        engine.finalize_object()
        return int(engine.get_function_address(name))
