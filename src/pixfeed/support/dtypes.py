"""Convert between number types and their names, which is how pixfeed holds them: NumPy and torch share only those."""

from typing import Any

import numpy as np


def dtype_name(dtype: Any) -> str:
    """Return the name of a NumPy or torch type, such as "float32". A name is returned as it is."""
    name = str(getattr(dtype, "__name__", dtype))
    return name.removeprefix("torch.")


def numpy_dtype(name: str) -> np.dtype[Any]:
    """Return the NumPy type with this name. bfloat16 needs the package ml_dtypes."""
    if name != "bfloat16":
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise ImportError(
            'NumPy has no bfloat16 of its own: pip install ml_dtypes, or use a Loader with to="torch"'
        ) from None
    bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return bfloat16
