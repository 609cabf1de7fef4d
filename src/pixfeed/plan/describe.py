"""Put a plan's row into words, for `explain()`."""

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.operation_table import OPERATIONS
from pixfeed.plan.table import Plan


def _describe_pass(operations: NDArray[np.void]) -> str:
    """One line about operations that a kernel runs together. Most passes have only one."""
    first = operations[0]
    operation_type = OPERATIONS[first["opcode"]]
    y = first["y"]
    x = first["x"]
    parts = [f"{y['length']} x {x['length']}"]
    if operation_type.describe:
        parts.append(operation_type.describe(operations))
    elif operation_type.modes:
        parts.append(" + ".join(operation_type.modes[mode] for mode in operations["mode"]))
    if (y["size"], x["size"]) != (y["scaled"], x["scaled"]):
        parts.append(f"window of {y['size']} x {x['size']}")
    if y["direction"] != y["step"]:
        parts.append("flipped vertically")
    if x["direction"] != x["step"]:
        parts.append("flipped horizontally")
    return f"{operation_type.name}: {', '.join(part for part in parts if part)}"


def describe_row(plan: Plan, number: int) -> list[str]:
    """A line about what the row reads, and then a line for each pass over its pixels."""
    row = plan.rows[number]
    top, left, bottom, right = plan.regions[row["source"]].tolist()
    lines = [f"read: rows {top} to {bottom}, columns {left} to {right}"]
    operations = plan.operations[number]
    position = 0
    while position < row["count"]:
        end = position + operations[position]["run"]
        lines.append(_describe_pass(operations[position:end]))
        position = end
    return lines
