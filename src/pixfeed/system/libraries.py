"""Let kernels call the libraries that another package's extension module is linked with."""

import ctypes
from importlib.util import find_spec

from llvmlite import binding


def borrow(module: str, *functions: str) -> bool:
    """Make each an external named "module.function". False if this build lacks one, or hides it."""
    spec = find_spec(module)
    library = spec and spec.has_location and ctypes.CDLL(spec.origin)
    if not (library and all(hasattr(library, name) for name in functions)):
        return False
    for name in functions:
        binding.add_symbol(f"{module}.{name}", ctypes.cast(getattr(library, name), ctypes.c_void_p).value)
    return True
