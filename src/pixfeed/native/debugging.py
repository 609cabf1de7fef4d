"""Print from inside a kernel. Python's `print` cannot be used there: it takes the GIL, and hangs the process."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from pixfeed.native.instruction import ADDRESS, I32, cast_number, instruction, widened
from pixfeed.native.vector import VectorType

_STANDARD_ERROR = I32(2)


def _formatted(builder: Any, value: Any, kind: Any) -> tuple[str, list[Any]]:
    """The format with which C prints a value of this Numba type, and the arguments that the format takes."""
    if isinstance(kind, VectorType):
        formats = []
        arguments = []
        for index in range(kind.lanes):
            lane_format, lane_arguments = _formatted(builder, builder.extract_element(value, I32(index)), kind.element)
            formats.append(lane_format)
            arguments += lane_arguments
        return f"[{' '.join(formats)}]", arguments
    if isinstance(kind, types.Float):
        return "%.9g", [cast_number(builder, value, kind, types.float64)]
    if isinstance(kind, types.Integer):
        return "%lld", [cast_number(builder, value, kind, types.int64)]
    return "%p", [value]


@instruction
def trace(label: Any, *kinds: Any) -> Any:
    """Write a constant string, and any numbers, vectors and pointers, as one line of standard error.

    The line is not buffered, so it appears even if the kernel crashes next.
    """
    if not isinstance(label, types.StringLiteral):
        return None

    def emit(builder: Any, _: Any, *values: Any) -> None:
        line = label.literal_value.replace("%", "%%")
        arguments = []
        for value, kind in zip(values, kinds, strict=True):
            value_format, value_arguments = _formatted(builder, value, widened(kind))
            line += f" {value_format}"
            arguments += value_arguments
        module = builder.module
        text = cgutils.make_bytearray(f"{line}\n\0".encode())
        constant = cgutils.global_constant(module, module.get_unique_name("format"), text)
        dprintf = cgutils.get_or_insert_function(module, ir.FunctionType(I32, [I32, ADDRESS], var_arg=True), "dprintf")
        builder.call(dprintf, [_STANDARD_ERROR, builder.bitcast(constant, ADDRESS), *arguments])

    return types.void, emit
