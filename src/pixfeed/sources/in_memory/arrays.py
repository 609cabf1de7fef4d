"""Images that are already in memory."""

import functools
from collections.abc import Callable, Iterator, Sequence
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import InArrays, InStack, checked_pixels, is_dense
from pixfeed.fields.rules import GEOMETRY
from pixfeed.fields.typed import as_typed
from pixfeed.plan.primitives import Images
from pixfeed.sources.base import Source, label_column
from pixfeed.sources.watching import MappedFile, MappedView, mapping_under
from pixfeed.support.columns import Column

_COPIED_PER_JOB = 16 << 20


def _column(name: str, values: Any) -> Column:
    if name in ("index", *GEOMETRY):
        raise ValueError(f"pixfeed makes the field {name!r} itself; give this one another name")
    if isinstance(values, str) or not hasattr(values, "__len__"):
        raise TypeError(f"the field {name!r} must be an array or a list, with a value for each image")
    is_array = hasattr(values, "__array__") or all(isinstance(value, Number) for value in values)
    if is_array and getattr(values, "dtype", None) != np.dtype(object):
        stack: NDArray[Any] = np.asanyarray(as_typed(values))
        return stack
    return [as_typed(value) for value in values]


class Arrays(Source):
    """One (N, H, W, C) array, or a list of (H, W, C) images of any sizes, in uint8, uint16 or float32.

    The channel axis may be missing for grey images. Nothing is copied, so memory-mapped arrays stay on disk.
    Each further field has one value per image, such as its `mask` or `boxes`.
    """

    in_memory = True
    is_borrowed = True
    origin = ""  # a file, for messages

    def __init__(self, image: Any, label: Any = None, **fields: Any) -> None:
        self._images: NDArray[Any] | list[NDArray[Any]]
        if hasattr(image, "__array__") and getattr(image, "dtype", None) != np.dtype(object):
            self._images = checked_pixels("image", image, "NHWC")
        else:
            self._images = [checked_pixels(f"image[{i}]", one, "HWC") for i, one in enumerate(image)]
            kinds = [f"{one.shape[2]} channels of {one.dtype.name}" for one in self._images]
            if not kinds:
                raise ValueError("Arrays needs at least one image")
            for i, kind in enumerate(kinds):
                if kind != kinds[0]:
                    raise ValueError(f"image[0] has {kinds[0]}, but image[{i}] has {kind}; they must agree")
        # Images that kernels cannot read in place are copied when they are located.
        arrays = self._images if isinstance(self._images, list) else [self._images[:1]]
        copied = max((array.nbytes for array in arrays if not is_dense(array)), default=1)
        self.samples_per_job = min(_COPIED_PER_JOB // copied + 1, 4096)
        labels, classes = label_column(label)
        super().__init__(len(self._images), labels | {name: _column(name, v) for name, v in fields.items()}, classes)
        self._watch_files()

    def _watch_files(self) -> None:
        mappings = [mapping for mapping in map(mapping_under, self._arrays()) if mapping is not None]
        self._mapped_files = {str(path): MappedFile(path) for path in {str(mapping.filename) for mapping in mappings}}
        self.is_mapped = bool(mappings)

    def _arrays(self) -> Iterator[Any]:
        for column in (self._images, *self._columns.values()):
            yield from column if isinstance(column, list) else [column]

    def _check_files(self) -> None:
        for file in self._mapped_files.values():
            file.check(0)

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        self._check_files()
        return super().fields(names, indices, images)

    def locate(self, indices: NDArray[np.int64]) -> InStack | InArrays:
        self._check_files()
        if isinstance(self._images, np.ndarray) and is_dense(self._images):
            return InStack(self._images, indices)
        return InArrays([self._images[i] for i in indices.tolist()])

    def name(self, index: int) -> str:
        return f"{self.origin}image[{index}]"

    def __getstate__(self) -> dict[str, Any]:
        """Memory-mapped arrays travel as their places in their files."""
        return _with_arrays_changed(vars(self), self._as_view) if self.is_mapped else vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.is_mapped:
            mapped = functools.cache(lambda path: np.memmap(path, mode="r"))

            def as_array(value: Any) -> Any:
                return value.array_in(mapped(value.path)) if isinstance(value, MappedView) else value

            vars(self).update(_with_arrays_changed(state, as_array))
            self._watch_files()

    def _as_view(self, value: Any) -> Any:
        mapping = mapping_under(value)
        if mapping is None or mapping.mode == "c":  # changes to such a mapping never reach its file
            return value
        file = self._mapped_files[str(mapping.filename)]
        file.check(0)
        size = file.size_now()
        return value if size is None else MappedView.of(value, mapping, size)


def _with_arrays_changed(state: dict[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    def changed(column: Any) -> Any:
        return list(map(change, column)) if isinstance(column, list) else change(column)

    columns = {name: changed(column) for name, column in state["_columns"].items()}
    return state | {"_images": changed(state["_images"]), "_columns": columns}
