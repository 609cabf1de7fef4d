"""From a kernel's Python to LLVM's code, by only those stages of Numba's compiler that kernels need.

Numba's own pipeline serves the whole of its language, and makes machine code of each helper before inlining it. Kernels
have no closures, arrays or reference counts, so four stages are enough: read the bytecode, give each variable a single
assignment, infer the types, and *lower* the result to LLVM's code. A new install then starts three times as soon.

Hold Numba's compiler lock to lower anything.
"""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding
from numba import typeof, types
from numba.core import bytecode, callconv, cgutils, funcdesc, interpreter, ssa, typed_passes
from numba.core.compiler import Flags
from numba.core.ir_utils import build_definitions
from numba.core.lowering import Lower
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack
from numba.core.typing.templates import AbstractTemplate, fold_arguments, infer_global
from numba.extending import lower_builtin

from pixfeed.native.builtins import STAND_INS, stand_in_for

_ERROR_MODEL = "numpy"  # dividing by zero raises nothing


@functools.cache
def _signature_of(function: Any, arguments: tuple[Any, ...], keywords: tuple[tuple[str, Any], ...] = ()) -> Any:
    """The signature of a call, by its types. Numba would try dozens of rules each time that it met an operator."""
    typing = cpu_target.typing_context
    return typing.resolve_function_type(stand_in_for(function, arguments), arguments, dict(keywords))


@functools.cache
def _context() -> Any:
    """Numba's context for lowering. With no dynamic globals, code holds no address, and so can be kept on disk."""
    errors = callconv.create_error_model(_ERROR_MODEL, cpu_target.target_context)
    return cpu_target.target_context.subtarget(error_model=errors, allow_dynamic_globals=False)


@functools.cache
def _emitter_of(function: Any, kinds: tuple[Any, ...]) -> Any:
    """What emits the code of an operator or a builtin, which Numba would also search for each time."""
    callee = stand_in_for(cpu_target.typing_context.resolve_value_type(function), kinds)
    return _context().get_function(callee, _signature_of(callee, kinds))


class _Interpreter(interpreter.Interpreter):  # type: ignore[misc]
    """Numba's reader of bytecode, without its passes for lists, dicts and `with`, which kernels do not have."""

    def post_process(self, peepholes: Any, code: Any) -> Any:
        return code


class _Typing:
    """Numba's typing context, with a memory of calls."""

    def __getattr__(self, name: str) -> Any:
        return getattr(cpu_target.typing_context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        return _signature_of(function, tuple(arguments), tuple(dict(keywords).items()))


class _Callees:
    """Takes the place of a Numba library, which would compile the code. This only notes the modules that it calls."""

    def __init__(self) -> None:
        self.modules: dict[Any, None] = {}  # a set with an order
        self.create_ir_module = cpu_target.target_context.codegen()._create_empty_module

    def add_linking_library(self, library: Any) -> None:
        """Numba calls this for a function of its own, such as a power."""
        self.modules[library._get_module_for_linking()] = None


class _Lower(Lower):  # type: ignore[misc]
    """Numba's lowering, but with the remembered signatures, and without working out what only a debugger would want."""

    def _call(self, function: Any, signature: Any, variables: list[Any]) -> Any:
        kinds = signature.args
        values = [self._cast_var(variable, kind) for variable, kind in zip(variables, kinds, strict=True)]
        return _emitter_of(function, kinds)(self.builder, values)

    def _evaluate(self, function: Any, expression: Any, variables: list[Any], result: Any) -> Any:
        signature = self.fndesc.calltypes[expression]
        return self.context.cast(
            self.builder, self._call(function, signature, variables), signature.return_type, result
        )

    def lower_binop(self, result: Any, expression: Any, function: Any) -> Any:
        return self._evaluate(function, expression, [expression.lhs, expression.rhs], result)

    def lower_getitem(self, result: Any, expression: Any, container: Any, index: Any, _: Any) -> Any:
        return self._evaluate(operator.getitem, expression, [container, index], result)

    def lower_setitem(self, container: Any, index: Any, value: Any, signature: Any) -> None:
        self._call(operator.setitem, signature, [container, index, value])

    def lower_call(self, result: Any, expression: Any) -> Any:
        function = getattr(self.typeof(expression.func.name), "typing_key", None)
        if function in STAND_INS:
            return self._evaluate(function, expression, expression.args, result)
        return super().lower_call(result, expression)

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        super().storevar(value, name)

    def alloca(self, name: str, kind: Any) -> Any:
        return cgutils.alloca_once(self.builder, self.context.get_value_type(kind), name=name)


class Lowered:
    """A function as LLVM's code, for some types of arguments. Its callers are to inline it.

    Attributes:
        descriptor: Numba's record of its name and its types.
        module: its code, which may still be added to.
    """

    def __init__(self, function: Callable[..., Any], kinds: tuple[Any, ...], result: Any = None) -> None:
        typing = _Typing()
        context = _context()
        flags = Flags()
        flags.error_model = _ERROR_MODEL
        self._callees = _Callees()

        with ConfigStack().enter(flags), context.push_code_library(self._callees):
            identity = bytecode.FunctionIdentity.from_function(function)
            code = _Interpreter(identity).interpret(bytecode.ByteCode(identity))
            code = ssa.reconstruct_ssa(code)
            code._definitions = build_definitions(code.blocks)
            variables, result, calls, _ = typed_passes.type_inference_stage(typing, context, code, kinds, result)
            code = typed_passes.PreLowerStripPhis()._strip_phi_nodes(code)
            self.descriptor = funcdesc.PythonFunctionDescriptor.from_specialized_function(
                code, variables, result, calls, context.mangler, inline=True, noalias=False, abi_tags=()
            )
            lowering = _Lower(context, self._callees, self.descriptor, code, metadata={})
            lowering.lower_normal_function(self.descriptor)
        lowering.function.linkage = "linkonce_odr"  # so that it is dropped once it has been inlined
        self.module = lowering.module

    def linked(self) -> Any:
        """The module inside LLVM, together with all the helpers that it calls."""
        module = binding.parse_assembly(str(self.module))
        for callee in self._callees.modules:
            module.link_in(callee, preserve=True)
        return module


def define_helper(function: Callable[..., Any]) -> None:
    """Let kernels call a function, which is lowered once for each combination of types that it is given."""

    @functools.cache
    def lower_for(kinds: tuple[Any, ...]) -> tuple[Any, Any]:
        lowered = Lowered(function, kinds)
        return lowered.descriptor, lowered.linked()

    class Template(AbstractTemplate):  # type: ignore[misc]
        """Tells Numba the result's type."""

        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            parameters = inspect.signature(function)
            kinds = fold_arguments(parameters, arguments, keywords, _given_type, _type_of_default, None)
            descriptor, _ = lower_for(kinds)
            return descriptor.restype(*kinds).replace(pysig=parameters)

    def emit_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        descriptor, module = lower_for(signature.args)
        context.active_code_library.modules[module] = None
        return context.call_internal(builder, descriptor, signature, values)

    infer_global(function, types.Function(Template))
    lower_builtin(function, types.VarArg(types.Any))(emit_call)


def _given_type(place: int, parameter: inspect.Parameter, kind: Any) -> Any:
    return kind


def _type_of_default(place: int, parameter: inspect.Parameter, default: Any) -> Any:
    return typeof(default)
