"""The table of operations, gathered from the entries that stand beside each primitive in `plan/operations`.

An operation's opcode is its position in the table. The planner, both back ends and `explain()` know what they know
about an operation from its entry.
"""

from importlib import import_module
from typing import Any

from pixfeed.plan.operations.base import MOST_PARAMETERS, OperationType
from pixfeed.plan.primitives import PRIMITIVES


def _gather_operations() -> tuple[OperationType, ...]:
    by_name: dict[str, OperationType] = {}
    for primitive in PRIMITIVES:
        for operation in primitive.operations:
            if by_name.setdefault(operation.name, operation) is not operation:
                raise ValueError(f"two operations have the name {operation.name!r}")
            if len(operation.parameters) > MOST_PARAMETERS:
                raise ValueError(f"{operation.name!r} has over {MOST_PARAMETERS} parameters. Put some in its data")
    return tuple(by_name.values())


OPERATIONS = _gather_operations()
_OPCODES = {operation.name: opcode for opcode, operation in enumerate(OPERATIONS)}


def opcode_of(operation: OperationType) -> int:
    """The number by which plans name this operation."""
    opcode = _OPCODES.get(operation.name)
    if opcode is None or OPERATIONS[opcode] is not operation:
        remedy = "Name it in its primitive's `operations`, and add that primitive to plan.primitives.PRIMITIVES"
        raise TypeError(f"the operation {operation.name!r} is not in the table of operations. {remedy}")
    return opcode


def import_kernel(path: str) -> Any:
    """The kernel that an entry names. Back ends call this, so that the table itself imports no compiler."""
    module, _, name = path.rpartition(".")
    return getattr(import_module(module), name)
