"""Multiply many vectors by one large matrix, as `LinearTransformation` does.

A BLAS library adds up in an order that depends on the number of vectors and of its own threads, and an image's bytes
must depend on neither. Here the matrix is cut into *panels* of `LANES` columns, each of which stays in cache while all
the vectors pass.
"""

import numpy as np
from numpy.typing import NDArray

from pixfeed.backends.cpu.lines import LANES, whole_vectors
from pixfeed.native.compiler import routine
from pixfeed.native.memory import Floats
from pixfeed.native.vector import load, splat, store


def as_panels(matrix: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return a square matrix as (panels, rows, LANES), with zeros after its last column."""
    size = len(matrix)
    padded = np.pad(matrix, ((0, 0), (0, whole_vectors(size) - size)))
    return np.ascontiguousarray(padded.reshape(size, -1, LANES).swapaxes(0, 1))


def multiplied(vectors: NDArray[np.float32], panels: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return `vectors @ matrix`, for a C-contiguous array of (count, size)."""
    count, size = vectors.shape
    out = np.empty((count, whole_vectors(size)), np.float32)
    _multiply(out, vectors, count, size, panels)
    return out[:, :size]


@routine
def _multiply(out: Floats, vectors: Floats, count: int, size: int, panels: Floats) -> int:
    pitch = whole_vectors(size)
    for column in range(0, size, LANES):
        panel = panels + column * size
        # Four vectors share each load of the panel. They are spelled out so that their sums stay in registers.
        for row0 in range(0, count, 4):
            row1 = min(row0 + 1, count - 1)
            row2 = min(row0 + 2, count - 1)
            row3 = min(row0 + 3, count - 1)
            sum0 = sum1 = sum2 = sum3 = splat(0, np.float32, LANES)
            for index in range(size):
                weights = load(panel + index * LANES, LANES)
                sum0 += weights * vectors[row0 * size + index]
                sum1 += weights * vectors[row1 * size + index]
                sum2 += weights * vectors[row2 * size + index]
                sum3 += weights * vectors[row3 * size + index]
            store(out + (row0 * pitch + column), sum0)
            store(out + (row1 * pitch + column), sum1)
            store(out + (row2 * pitch + column), sum2)
            store(out + (row3 * pitch + column), sum3)
    return 0
