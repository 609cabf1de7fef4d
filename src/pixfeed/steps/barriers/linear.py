"""A linear map of the whole image, such as whitening."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import BadSample
from pixfeed.plan.operations.values import finite_floats
from pixfeed.steps.barriers.base import Barrier, Batch
from pixfeed.support.fork_safety import cached_property
from pixfeed.support.phases import Phases, pieces_of, together
from pixfeed.support.tensors import is_tensor

_IMAGES_PER_TASK = 32  # enough that reading the matrix is a small part of the work


def _as_floats(name: str, values: Any) -> NDArray[np.float32]:
    return finite_floats(name, values.detach().cpu().float().numpy() if is_tensor(values) else values)


@dataclass(frozen=True, eq=False)
class LinearTransformation(Barrier):
    """Take each image as one long vector, subtract a mean, and multiply by a matrix. The result is float32.

    As in torchvision, the vector has the first channel's rows, then the second's, and so on, and integers are not
    scaled. Targets stay as they are.

    Args:
        transformation_matrix: An array or tensor of (D, D), where D is channels times height times width. The vector
            multiplies it from the left.
        mean_vector: An array or tensor of (D,).

    >>> swap = pf.LinearTransformation([[0, 1], [1, 0]], [10, 10])
    >>> pf.Pipeline(swap)(np.uint8([[11, 15]])).ravel().tolist()
    [5.0, 1.0]
    """

    transformation_matrix: Any
    mean_vector: Any

    reshapes = True

    def __post_init__(self) -> None:
        matrix = _as_floats("transformation_matrix", self.transformation_matrix)
        mean = _as_floats("mean_vector", self.mean_vector)
        if mean.ndim != 1 or matrix.shape != 2 * mean.shape:
            shapes = f"{matrix.shape} and {mean.shape}"
            raise ValueError(f"transformation_matrix must be (D, D) and mean_vector (D,), not {shapes}")
        self._set(transformation_matrix=matrix, mean_vector=mean)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, LinearTransformation):
            return NotImplemented
        has_same_mean = np.array_equal(self.mean_vector, other.mean_vector)
        return has_same_mean and np.array_equal(self.transformation_matrix, other.transformation_matrix)

    def __hash__(self) -> int:
        return hash(self.mean_vector.tobytes())

    def __str__(self) -> str:
        return f"LinearTransformation(of {len(self.mean_vector)} values)"

    @cached_property
    def _panels(self) -> NDArray[np.float32]:
        from pixfeed.backends.cpu.product import as_panels  # not at the top: it loads Numba

        return as_panels(self.transformation_matrix)

    def run(self, batch: Batch) -> Phases[None]:
        for name in ("image", *batch.photos):
            images = list(batch.fields[name])
            for row, image in enumerate(images):
                if image.size != len(self.mean_vector) or image.ndim != 3:
                    shape = " x ".join(map(str, image.shape))
                    cause = f"the {name} is {shape}, which is {image.size} values. Resize it to the matrix's size first"
                    raise batch.error(cause, row)
            pieces = pieces_of(len(images), len(images) // _IMAGES_PER_TASK + 1)
            yield from together([partial(self._transform, images, first, end) for first, end in pieces])
            batch.fields[name] = images

    def _transform(self, images: list[NDArray[Any]], first: int, end: int) -> list[BadSample]:
        """Replace these of the (H, W, C) images."""
        from pixfeed.backends.cpu.product import multiplied

        planes = [image.transpose(2, 0, 1) for image in images[first:end]]
        vectors = np.array([image.ravel() for image in planes], np.float32) - self.mean_vector
        results = multiplied(vectors, self._panels)
        for row, result in enumerate(results):
            images[first + row] = result.reshape(planes[row].shape).transpose(1, 2, 0)
        return []
