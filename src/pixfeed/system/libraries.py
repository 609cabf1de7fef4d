"""Find C libraries: the system's own, and those that an extension module is linked with, such as Pillow's zlib."""

import ctypes
from importlib.util import find_spec

from llvmlite import binding


def open_cuda_driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def borrow(module: str, *functions: str) -> bool:
    """Make each of these C functions available to `libc.external`, under the name "module.function".

    Returns false, and makes none available, if the module is absent or this build of it lacks or hides one of them.
    """
    spec = find_spec(module)
    if spec is None:
        return False
    library = ctypes.CDLL(spec.origin if spec.has_location else None)  # a built-in module is part of the program
    if not all(hasattr(library, name) for name in functions):
        return False
    for name in functions:
        address = ctypes.cast(getattr(library, name), ctypes.c_void_p).value
        binding.add_symbol(f"{module}.{name}", address)
    return True
