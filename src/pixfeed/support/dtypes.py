"""Number types by name."""

from typing import Any

import numpy as np


def dtype_name(dtype: Any) -> str:
    """The name of a NumPy or torch type, or the name as given."""
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


def numpy_dtype(name: str) -> np.dtype[Any]:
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
