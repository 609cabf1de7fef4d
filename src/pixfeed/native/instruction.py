"""Define *instructions*: operations for kernels that turn straight into LLVM code, and so cost no time to compile.

An instruction is written as a *rule*. Numba calls the rule while it compiles a kernel, with the *types* of the
arguments. The rule returns the result's type and an `emit` function, or None if it does not apply to such arguments.
Later, `emit` is called with an llvmlite `IRBuilder` and the arguments' LLVM *values*, and builds the result:

    @instruction
    def count_ones(word):
        return types.int64, lambda builder, value: builder.ctpop(value)

An instruction can be called only from compiled code.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

Rule = Callable[..., tuple[Any, Callable[..., Any]] | None]

# LLVM's types. Calling one, as in `I64(5)`, makes a constant.
I1 = ir.IntType(1)
I8 = ir.IntType(8)
I32 = ir.IntType(32)
I64 = ir.IntType(64)
ADDRESS = I8.as_pointer()


def widened(kind: Any) -> Any:
    """The Numba type in which an argument reaches `emit` or a routine: int64 for every integer and boolean."""
    return types.int64 if isinstance(kind, types.Integer | types.Boolean) else kind


def _fits(kinds: tuple[Any, ...], pattern: tuple[Any, ...]) -> bool:
    return len(kinds) == len(pattern) and all(map(isinstance, kinds, pattern))


def define(key: Any, rule: Rule, *patterns: tuple[Any, ...]) -> None:
    """Make `key`, a function or an operator, follow `rule` in compiled code.

    Each pattern is a class of Numba types for each argument. With any, the rule sees only the calls that fit one, which
    leaves an operator its meaning for other types.
    """

    class Template(AbstractTemplate):  # type: ignore[misc]
        """Tells Numba the result's type."""

        prefer_literal = True  # so that a rule can read the value of a constant argument

        def generic(self, arguments: Any, keywords: Any) -> Any:
            if patterns and not any(_fits(arguments, pattern) for pattern in patterns):
                return None
            outcome = rule(*arguments)
            if outcome is None:
                return None
            result_type, _ = outcome
            return result_type(*arguments)  # which makes a signature

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        outcome = rule(*signature.args)
        assert outcome is not None
        result_type, emit = outcome
        arguments = zip(values, signature.args, strict=True)
        result = emit(builder, *[context.cast(builder, value, kind, widened(kind)) for value, kind in arguments])
        return context.get_dummy_value() if result_type == types.void else result

    Template.key = key
    infer_global(key, types.Function(Template))
    for pattern in patterns or [(types.VarArg(types.Any),)]:
        lower_builtin(key, *pattern)(lower)


def instruction(rule: Rule) -> Callable[..., Any]:
    """Turn a rule into a function that compiled code can call."""
    define(rule, rule)
    return rule


def llvm_type(kind: Any) -> Any:
    """The LLVM type of a Numba number type."""
    if isinstance(kind, types.Integer):
        return ir.IntType(kind.bitwidth)
    return ir.FloatType() if kind == types.float32 else ir.DoubleType()


def call(builder: Any, name: str, result_type: Any, *values: Any) -> Any:
    """Emit a call to an LLVM intrinsic or an external symbol, declaring it first if need be."""
    function = builder.module.globals.get(name)
    if function is None:
        function = ir.Function(builder.module, ir.FunctionType(result_type, [value.type for value in values]), name)
    return builder.call(function, values)


def cast_number(builder: Any, value: Any, source: Any, target: Any) -> Any:
    """Emit the conversion of a number, or of each lane of a vector, from one Numba type to another, as C does it."""
    if isinstance(source, types.Literal | types.Boolean):
        source = types.int64
    wanted = llvm_type(target)
    if isinstance(value.type, ir.VectorType):
        wanted = ir.VectorType(wanted, value.type.count)
    if value.type == wanted:
        return value
    narrows = target.bitwidth < source.bitwidth

    if isinstance(source, types.Float) and isinstance(target, types.Float):
        return builder.fptrunc(value, wanted) if narrows else builder.fpext(value, wanted)
    if isinstance(source, types.Float):
        if target.bitwidth < 32:  # LLVM leaves the result undefined if it does not fit the signed type
            as_int32 = cast_number(builder, value, source, types.int32)
            return cast_number(builder, as_int32, types.int32, target)
        return builder.fptosi(value, wanted)
    if isinstance(target, types.Float):
        return builder.sitofp(value, wanted) if source.signed else builder.uitofp(value, wanted)
    if narrows:
        return builder.trunc(value, wanted)
    return builder.sext(value, wanted) if source.signed else builder.zext(value, wanted)
