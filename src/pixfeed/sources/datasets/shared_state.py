"""Notice state that a data set shares with a transform, such as an angle that one draws and the other uses.

The transform's call cannot be put off then, since the state will be another item's by the time that it is made.
"""

import pickle
import random
from collections.abc import Iterator
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from pixfeed.sources.datasets.replacing import names_in
from pixfeed.support.tensors import as_array, is_tensor

_DEEPEST = 6
_MOST_VALUES = 256  # in a container or an array that is looked into
_PLAIN = (type(None), int, float, str, np.generic)
_CONTAINERS = (list, tuple, set, dict)


def state_of(value: Any) -> list[Any]:
    """Return a copy, which can be compared, of the numbers, texts and small arrays that can be reached from a value."""
    state: list[Any] = []
    for part in _reachable(value, 0, {}):
        if isinstance(part, _PLAIN):
            state.append(repr(part))
        elif (isinstance(part, np.ndarray) or is_tensor(part)) and np.prod(part.shape) <= _MOST_VALUES:
            state.append(as_array(part).tobytes())
        elif isinstance(part, _CONTAINERS):
            state.append(len(part))
    return state


def own_generators_of(value: Any) -> list[Any]:
    """Return the states of the random generators that can be reached from a value, but for the global ones."""
    states: list[Any] = []
    for part in _reachable(value, 0, {id(random.random.__self__): None}):  # type: ignore[attr-defined]
        if type(part) in (random.Random, np.random.RandomState, np.random.Generator):
            states.append(pickle.dumps(part))
        elif type(part).__module__.startswith("torch") and type(part).__name__ == "Generator":
            states.append(as_array(part.get_state()).tobytes())
    return states


def _reachable(value: Any, depth: int, seen: dict[int, Any]) -> Iterator[Any]:
    if isinstance(value, _PLAIN):
        yield value
    elif depth < _DEEPEST and id(value) not in seen and not isinstance(value, ModuleType | type):
        seen[id(value)] = value  # which keeps that id its own
        yield value
        parts = _parts_of(value)
        for part in parts if len(parts) <= _MOST_VALUES else ():
            yield from _reachable(part, depth + 1, seen)


def _parts_of(value: Any) -> Any:
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, list | tuple | set):
        return value
    if isinstance(value, MethodType):
        return [value.__self__, value.__func__]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return [*cells, *(value.__globals__.get(name) for name in names_in(value))]
    own_code = [vars(type(value)).get(name) for name in ("__call__", "forward", "__getitem__")]
    return [*own_code, *getattr(value, "__dict__", {}).values()]
