"""Read a pickle of plain data and integer arrays, as CIFAR's are, without letting it run code.

A pickle is a small program. It builds an object by naming a class or function, calling it, and perhaps passing the
result some state. An array, for one, is pickled as a call of NumPy's `_reconstruct`, followed by its shape, type and
bytes. The unpickler here answers the few names that arrays need with stand-ins, which only note what they are given,
and refuses every other name. The real arrays are made afterwards, from checked parts.
"""

import io
import pickle
import pickletools
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_INTEGER_TYPE = "[iu][1248]"  # a pattern for NumPy's codes: signed or not, and the number of bytes


def load_dict(data: bytes) -> dict[str, Any]:
    """A dict that was pickled by Python 2 or 3, with its keys as text. Raises ValueError for anything else."""
    try:
        _check_declared_sizes(data)
        pickled = _DataUnpickler(io.BytesIO(data), encoding="bytes").load()
        return {
            _as_text(key): _make_array(*value.parts) if isinstance(value, _ArrayStandIn) else value
            for key, value in pickled.items()
        }
    except Exception as error:  # a damaged pickle can raise nearly anything
        cause = str(error) or "it declares more than it holds"
        raise ValueError(f"not a pickled dict of plain data: {cause}") from error


def _check_declared_sizes(data: bytes) -> None:
    """Refuse a pickle that declares more than its bytes could hold, since the unpickler would allocate that first."""
    for opcode, argument, _ in pickletools.genops(data):  # which itself checks the length of each string
        # PUT stores an object under a number, in a table that grows to that size.
        if opcode.name.endswith("PUT") and int(argument or 0) > len(data):
            raise ValueError(f"it declares {argument} objects")


def _as_text(value: Any) -> Any:
    """Python 2's strings arrive as bytes."""
    return value.decode("latin-1") if isinstance(value, bytes) else value


class _DtypeStandIn:
    """Stands in for np.dtype, whose object and structured types can be made to read arbitrary memory."""

    def __init__(self, code: Any, *_: Any) -> None:
        self.code = _as_text(code)
        if not re.fullmatch(_INTEGER_TYPE, self.code):
            raise pickle.UnpicklingError(f"it holds an array of type {self.code!r}, not of integers")

    def __setstate__(self, state: Any) -> None:
        byte_order = ">" if _as_text(state[1]) == ">" else "<"
        self.code = byte_order + self.code


class _ArrayStandIn:
    """Stands in for np.ndarray, which a pickle must never get hold of: its `__setstate__` trusts what it is given.

    `parts` are the arguments for `_make_array`.
    """

    def __init__(self, *_: Any) -> None: ...

    def __setstate__(self, state: Any) -> None:
        _version, shape, dtype, is_fortran, data = state
        self.parts = (data, dtype, shape, "F" if is_fortran else "C")


class _BufferArrayStandIn(_ArrayStandIn):
    """Stands in for an array in protocol 5, which is pickled as one call with all its parts."""

    def __init__(self, *parts: Any) -> None:
        self.parts = parts[:4]


def _make_array(data: Any, dtype: _DtypeStandIn, shape: Any = (), order: Any = "C") -> NDArray[Any]:
    """A real array from a pickle's parts. NumPy checks that the bytes fill the shape."""
    if not isinstance(dtype, _DtypeStandIn) or not re.fullmatch(f"[<>]?{_INTEGER_TYPE}", dtype.code):
        raise pickle.UnpicklingError("it holds an array that is not of integers")
    return np.frombuffer(data, dtype.code).reshape(shape, order=order)


# By the top package and the name, since NumPy has moved these among its modules.
_STAND_INS: dict[tuple[str, str], Callable[..., Any]] = {
    ("numpy", "dtype"): _DtypeStandIn,
    ("numpy", "ndarray"): _ArrayStandIn,
    ("numpy", "_reconstruct"): _ArrayStandIn,
    ("numpy", "_frombuffer"): _BufferArrayStandIn,
    ("numpy", "scalar"): lambda dtype, data: int(_make_array(data, dtype)),
    ("_codecs", "encode"): lambda text, _: str.encode(text, "latin-1"),  # how protocols 0 to 2 store bytes
}


class _DataUnpickler(pickle.Unpickler):
    """An unpickler that reaches no real class or function."""

    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]
        if (package, name) not in _STAND_INS:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which is refused")
        # A new function each time, so that the pickle cannot set attributes on our classes.
        return lambda *arguments: _STAND_INS[package, name](*arguments)
