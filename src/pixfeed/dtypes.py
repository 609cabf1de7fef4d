"""NumPy types for pixel values."""

from typing import Any

import numpy as np


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name != "bfloat16":
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise ImportError('NumPy has no bfloat16 of its own: pip install ml_dtypes, or use a Loader with to="torch"') from None
    return np.dtype(ml_dtypes.bfloat16)
