"""Make a twin of an object, in which some of the things that its code can reach are replaced.

The original and its libraries are left as they are. A twin shares all else with its original, attributes included, so
what the code writes to one is in the other too.
"""

import dis
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, new_class
from typing import Any

from pixfeed.sources.datasets.face import Face, unwrapped

_DEEPEST = 12
_ENTRIES = ("__getitem__", "__call__", "forward")  # the methods through which data sets and transforms are used
_NOTHING_TO_FIND = {*sys.stdlib_module_names, "numpy", "PIL", "pixfeed"} - {"__main__"}  # in these packages' code


class Replacer:
    """Makes twins. `stand_in(value, replacer)` gives what is to replace a value, or None to look inside it."""

    def __init__(self, stand_in: Callable[[Any, "Replacer"], Any]) -> None:
        self._stand_in = stand_in
        self._twins: dict[int, tuple[Any, Any]] = {}  # by the original's id, with the original to keep that id its own
        self._depth = 0
        self.functions: list[FunctionType] = []  # that the values' code may call

    def twin(self, value: Any) -> Any:
        """Return what is to be used in place of a value. That is the value itself if nothing in it is replaced."""
        if id(value) not in self._twins and self._depth < _DEEPEST:
            self._twins[id(value)] = value, value  # for any way that leads back to it
            self._depth += 1
            stand_in = self._stand_in(value, self)
            self._twins[id(value)] = value, self.with_parts_replaced(value) if stand_in is None else stand_in
            self._depth -= 1
        return self._twins.get(id(value), (value, value))[1]

    def has_met(self, value: Any) -> bool:
        """Tell whether a twin has been asked for a value."""
        return id(value) in self._twins

    def with_parts_replaced(self, value: Any) -> Any:
        """Like `twin`, but the value as a whole gets no stand-in."""
        kind = type(value)
        if issubclass(kind, Face):
            return self.twin(unwrapped(value))
        if kind is FunctionType:
            return self._function(value)
        if kind is MethodType:
            parts = [self.twin(value.__func__), self._object(value.__self__, value.__name__)]
            return value if _are_same(parts, [value.__func__, value.__self__]) else MethodType(*parts)
        if kind is partial:
            parts = [value.func, *value.args, *value.keywords.values()]
            function, *arguments = map(self.twin, parts)
            keywords = dict(zip(value.keywords, arguments[len(value.args) :], strict=True))
            twin = partial(function, *arguments[: len(value.args)], **keywords)
            return value if _are_same([function, *arguments], parts) else twin
        if kind in (list, tuple, dict):
            return self._container(value)
        return self._object(value) if _may_have_code(value) else value

    def _container(self, container: Any) -> Any:
        """Only one that starts with code is looked through, since others may list millions of samples."""
        values = container.values() if isinstance(container, dict) else container
        if not _may_have_code(next(iter(values), None)):
            return container
        twins = [self.twin(value) for value in values]
        if _are_same(twins, list(values)):
            return container
        return dict(zip(container, twins, strict=True)) if isinstance(container, dict) else type(container)(twins)

    def _function(self, function: FunctionType) -> FunctionType:
        """The twin has the same code, with other globals and closed-over variables."""
        if _package_of(function) in _NOTHING_TO_FIND:
            return function
        self.functions.append(function)
        names = {name: function.__globals__[name] for name in names_in(function) if name in function.__globals__}
        replaced = self._replaced_among(names)
        own_cells = function.__closure__ or ()
        cells = tuple(map(self._cell, own_cells))
        if (not replaced and _are_same(list(cells), list(own_cells))) or _assigns_globals(function):
            return function
        twin = FunctionType(
            function.__code__, _Globals(function.__globals__, replaced), function.__name__, function.__defaults__, cells
        )
        twin.__kwdefaults__ = function.__kwdefaults__
        return twin

    def _cell(self, cell: CellType) -> CellType:
        with suppress(ValueError):  # which an empty one raises
            twin = self.twin(cell.cell_contents)
            if twin is not cell.cell_contents:
                return CellType(twin)
        return cell

    def _object(self, original: Any, *entries: str) -> Any:
        """The twin is of a subclass, whose methods and properties hide those of the original's that are replaced."""
        kind = type(original)
        if isinstance(original, type) or _package_of(kind) in _NOTHING_TO_FIND or not hasattr(original, "__dict__"):
            return original
        attributes = vars(original) | vars(original).get("_modules", {})  # where a torch module keeps its parts
        overrides: dict[str, Any] = {
            name: _hiding(original, name, attributes[name], twin)
            for name, twin in self._replaced_among(attributes).items()
        }
        for name in _methods_used(kind, [*_ENTRIES, *entries]):
            hidden = [vars(base).get(name) for base in kind.__mro__]  # which `super` reaches
            self.functions += [function for function in hidden if isinstance(function, FunctionType)]
            method = inspect.getattr_static(kind, name)
            function = getattr(method, "__func__", method)
            if isinstance(function, FunctionType) and (rebound := self._function(function)) is not function:
                overrides[name] = rebound if method is function else type(method)(rebound)
        if not overrides:
            return original
        try:
            leaves_handles_open = {"__del__": lambda self: None}
            subclass = new_class(kind.__name__, (kind,), {}, lambda body: body.update(overrides | leaves_handles_open))
            twin: Any = object.__new__(subclass)
            object.__setattr__(twin, "__dict__", vars(original))
        except Exception:  # its class will not be derived from, or keeps its state elsewhere
            return original
        return twin

    def _replaced_among(self, values: dict[str, Any]) -> dict[str, Any]:
        twins = {name: self.twin(value) for name, value in values.items()}
        return {name: twin for name, twin in twins.items() if twin is not values[name]}


class _Globals(dict[str, Any]):
    """A module's globals as they are at each moment, but for a few."""

    def __init__(self, originals: dict[str, Any], replaced: dict[str, Any]) -> None:
        # The interpreter looks these up without asking `__missing__`.
        super().__init__({name: value for name, value in originals.items() if name.startswith("__")} | replaced)
        self._originals = originals

    def __missing__(self, name: str) -> Any:
        return self._originals[name]


def _hiding(original: Any, name: str, value: Any, twin: Any) -> property:
    """Return a property that gives the twin of an attribute's value, for as long as the attribute has that value."""

    def get(_: Any) -> Any:
        present = getattr(original, name)
        return twin if present is value else present

    return property(get, lambda _, new_value: setattr(original, name, new_value))


def _are_same(twins: list[Any], originals: list[Any]) -> bool:
    return all(twin is original for twin, original in zip(twins, originals, strict=True))


def _package_of(definition: Any) -> str:
    return str(definition.__module__).partition(".")[0]


def _may_have_code(value: Any) -> bool:
    """Tell whether a value can be called, or is a data set. A table, which can be indexed too, is an array of sorts."""
    kind = type(value)
    is_data_set = isinstance(getattr(kind, "__getitem__", None), FunctionType) and not hasattr(kind, "__array__")
    return callable(value) or is_data_set


def _code_in(code: CodeType) -> Iterator[CodeType]:
    """Yield a function's code, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_in(constant)


def names_in(function: FunctionType) -> dict[str, None]:
    """Return the names of the globals and attributes that a function uses, in their order."""
    return dict.fromkeys(name for code in _code_in(function.__code__) for name in code.co_names)


def _assigns_globals(function: FunctionType) -> bool:
    instructions = (one for code in _code_in(function.__code__) for one in dis.get_instructions(code))
    return any(instruction.opname == "STORE_GLOBAL" for instruction in instructions)


def _methods_used(kind: type, entries: list[str]) -> list[str]:
    """Return the names of a class's attributes that can be reached from these methods."""
    names = [name for name in dict.fromkeys(entries) if any(name in vars(base) for base in kind.__mro__)]
    for name in names:  # which grows meanwhile
        for base in kind.__mro__:
            function = getattr(vars(base).get(name), "__func__", vars(base).get(name))
            if isinstance(function, FunctionType) and _package_of(function) != "torch":
                found = [one for one in names_in(function) if any(one in vars(base) for base in kind.__mro__)]
                names += [one for one in found if one not in names]
    return names
