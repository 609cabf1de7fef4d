"""Define operations that lower straight to LLVM, which costs no compile time of their own."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

# Takes the Numba types of the arguments; gives the result's type and an `emit(builder, *values)`, or None to decline.
Rule = Callable[..., tuple[Any, Callable[..., Any]] | None]

I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
ADDRESS = I8.as_pointer()


def define(key: Any, rule: Rule, *patterns: tuple[Any, ...]) -> None:
    """Make `key` (a function or an operator) follow `rule` in compiled code. Integer arguments arrive as int64."""

    def widened(kind: Any) -> Any:
        return types.int64 if isinstance(kind, types.Integer | types.Boolean) else kind

    class Template(AbstractTemplate):  # type: ignore[misc]
        prefer_literal = True

        def generic(self, arguments: Any, keywords: Any) -> Any:
            if patterns and not any(len(p) == len(arguments) and all(map(isinstance, arguments, p)) for p in patterns):
                return None
            found = rule(*arguments)
            return found and found[0](*arguments)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        found = rule(*signature.args)
        assert found is not None
        values = [context.cast(builder, v, kind, widened(kind)) for v, kind in zip(values, signature.args, strict=True)]
        result = found[1](builder, *values)
        return context.get_dummy_value() if found[0] == types.void else result

    Template.key = key
    infer_global(key, types.Function(Template))
    for pattern in patterns or [(types.VarArg(types.Any),)]:
        lower_builtin(key, *pattern)(lower)


def instruction(rule: Rule) -> Callable[..., Any]:
    """Turn a rule into a function that compiled code can call."""
    define(rule, rule)
    return rule


def llvm_type(kind: Any) -> Any:
    """The LLVM type of a Numba number."""
    if isinstance(kind, types.Integer):
        return ir.IntType(kind.bitwidth)
    return ir.FloatType() if kind == types.float32 else ir.DoubleType()


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """Call an LLVM intrinsic or an external symbol."""
    shape = ir.FunctionType(result, [value.type for value in values])
    return builder.call(builder.module.globals.get(name) or ir.Function(builder.module, shape, name), values)


def cast_number(builder: Any, value: Any, source: Any, target: Any) -> Any:
    """Convert a number, or each lane of a vector, as C does."""
    source = types.int64 if isinstance(source, types.Literal | types.Boolean) else source
    wanted = llvm_type(target)
    if isinstance(value.type, ir.VectorType):
        wanted = ir.VectorType(wanted, value.type.count)
    if value.type == wanted:
        return value
    narrows = target.bitwidth < source.bitwidth
    if isinstance(source, types.Float):
        if isinstance(target, types.Integer):
            if target.bitwidth < 32:  # LLVM leaves the result undefined if it does not fit the signed type
                return cast_number(builder, cast_number(builder, value, source, types.int32), types.int32, target)
            return builder.fptosi(value, wanted)
        return (builder.fptrunc if narrows else builder.fpext)(value, wanted)
    if isinstance(target, types.Float):
        return (builder.sitofp if source.signed else builder.uitofp)(value, wanted)
    return (builder.trunc if narrows else builder.sext if source.signed else builder.zext)(value, wanted)


def arriving(kind: Any) -> Any:
    """The type in which a scalar argument reaches `emit`."""
    return kind if isinstance(kind, types.Float) else types.int64
