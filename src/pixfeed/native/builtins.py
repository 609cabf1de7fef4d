"""Instructions that stand in for `min`, `max`, `int` and a tuple's items.

Numba writes those in Python, and runs its whole compiler on them for every new combination of types.
"""

import operator
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.registry import cpu_target

from pixfeed.native.instruction import cast_number, instruction, widened


def _extreme(comparison: str) -> Callable[..., Any]:
    """Make an instruction like `min` or `max`. As in Python, an earlier number stays unless a later one beats it."""

    def rule(*kinds: Any) -> Any:
        result = cpu_target.typing_context.unify_types(*map(types.unliteral, kinds))
        if not isinstance(result, types.Integer | types.Float):
            return None

        def emit(builder: Any, *values: Any) -> Any:
            if isinstance(result, types.Float):
                compare = builder.fcmp_ordered
            else:
                compare = builder.icmp_signed if result.signed else builder.icmp_unsigned
            arguments = zip(values, kinds, strict=True)
            best, *others = [cast_number(builder, value, widened(kind), result) for value, kind in arguments]
            for other in others:
                best = builder.select(compare(comparison, other, best), other, best)
            return best

        return result, emit

    return instruction(rule)


@instruction
def _whole(kind: Any) -> Any:
    """As Numba's `int`: an integer keeps its type, and a float or a boolean becomes an int64."""
    if not isinstance(kind, types.Integer | types.Float | types.Boolean):
        return None
    result = types.unliteral(kind) if isinstance(kind, types.Integer) else types.int64
    return result, lambda builder, value: cast_number(builder, value, widened(kind), result)


STAND_INS = {min: _extreme("<"), max: _extreme(">"), int: _whole}


@instruction
def _item(items: Any, index: Any) -> Any:
    place = range(len(items))[index.literal_value]
    return items[place], lambda builder, items, _: builder.extract_value(items, place)


def stand_in_for(function: Any, kinds: tuple[Any, ...]) -> Any:
    """What to call instead of a function, or of its Numba type, for these types of arguments. Mostly that is itself."""
    key = getattr(function, "typing_key", function)
    if key in STAND_INS:
        stand_in = STAND_INS[key]
    elif key is operator.getitem and isinstance(kinds[0], types.BaseTuple) and isinstance(kinds[1], types.Literal):
        stand_in = _item
    else:
        return function
    return cpu_target.typing_context.resolve_value_type(stand_in)
