"""Read a pickle of plain data and integer arrays. It reaches no real class or function, so it can run no code."""

import io
import pickle
import pickletools
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray


def _text(value: Any) -> Any:
    return value.decode("latin-1") if isinstance(value, bytes) else value


class _Dtype:
    """Stands in for np.dtype, whose object and structured types can be made to read arbitrary memory."""

    def __init__(self, code: Any, *_: Any) -> None:
        if not re.fullmatch("[iu][1248]", _text(code)):
            raise pickle.UnpicklingError(f"it holds an array of type {_text(code)!r}, not of integers")
        self.code = _text(code)

    def __setstate__(self, state: Any) -> None:
        self.code = (">" if _text(state[1]) == ">" else "<") + self.code


def _from_buffer(data: Any, dtype: _Dtype, shape: Any = (), order: Any = "C") -> NDArray[Any]:
    if not isinstance(dtype, _Dtype) or not re.fullmatch("[<>]?[iu][1248]", dtype.code):
        raise pickle.UnpicklingError("it holds an array that is not of integers")
    return np.frombuffer(data, dtype.code).reshape(shape, order=order)


class _Array:
    """Stands in for np.ndarray, which a pickle must never get hold of: its `__setstate__` trusts what it is given."""

    def __init__(self, *_: Any) -> None: ...

    def __setstate__(self, state: Any) -> None:
        _, shape, dtype, fortran, data = state
        self.parts = data, dtype, shape, "F" if fortran else "C"


class _BufferArray(_Array):
    def __init__(self, *parts: Any) -> None:
        self.parts = parts[:4]


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_ins = {
            ("numpy", "dtype"): _Dtype,
            ("numpy", "ndarray"): _Array,
            ("numpy", "_reconstruct"): _Array,
            ("numpy", "_frombuffer"): _BufferArray,
            ("numpy", "scalar"): lambda dtype, data: int(_from_buffer(data, dtype)),
            ("_codecs", "encode"): lambda text, _: str.encode(text, "latin-1"),
        }
        key = module.partition(".")[0], name
        if key not in stand_ins:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which is refused")
        # A new function each time, so that the pickle cannot set attributes on our classes.
        return lambda *arguments: stand_ins[key](*arguments)  # type: ignore[operator]


def load_dict(data: bytes) -> dict[str, Any]:
    """A dict pickled by Python 2 or 3, with text keys. Raises ValueError for anything else."""
    try:
        for code, number, _ in pickletools.genops(data):  # it checks lengths; the unpickler would allocate them first
            if code.name.endswith("PUT") and int(number or 0) > len(data):
                raise ValueError(f"it declares {number} objects")
        found = _Unpickler(io.BytesIO(data), encoding="bytes").load()
        return {_text(key): _from_buffer(*v.parts) if isinstance(v, _Array) else v for key, v in found.items()}
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise ValueError(
            f"not a pickled dict of plain data: {str(error) or 'it declares more than it holds'}"
        ) from error
