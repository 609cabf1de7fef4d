"""Images that are already arrays, in memory or memory-mapped."""

import functools
from collections.abc import Callable, Iterator, Sequence
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import InArrays, InStack, checked_pixels, is_dense
from pixfeed.fields.names import PLAN_FIELDS
from pixfeed.fields.typed import as_typed
from pixfeed.plan.primitives import Images
from pixfeed.sources.base import Source
from pixfeed.sources.in_memory.mapped_views import MappedView
from pixfeed.sources.labels import label_column
from pixfeed.sources.watching import MappedFile
from pixfeed.support.columns import Column
from pixfeed.system.mappings import mapping_under

_MOST_SAMPLES_PER_JOB = 4096
_COPIED_BYTES_PER_JOB = 16 << 20


class Arrays(Source):
    """Images that you hold as arrays, with any further fields.

    Nothing is copied, so a memory-mapped array stays on disk, even when the source is pickled, and edits to the arrays
    show from the next pass on.

    Args:
        image: one (N, H, W, C) array, or a list of (H, W, C) images of any sizes. Pixels are uint8, uint16 or float32,
            with any number of channels; grey images may leave the last axis out. For (N, C, H, W) data, pass
            `np.moveaxis(x, 1, -1)`, which is read in place.
        label: a number for each image, or a class name. Names are numbered in sorted order. None gives no labels.
        **fields: further fields, such as `mask` or `boxes`. Each is an array or a list, with a value for each image.

    >>> source = pf.Arrays(np.zeros((2, 32, 32, 3), np.uint8), ["dog", "cat"], weight=[0.5, 2.0])
    >>> source.classes, source[0]["label"], source[0]["weight"]
    (['cat', 'dog'], 1, 0.5)
    """

    in_memory = True
    is_borrowed = True
    origin = ""  # what messages put before an image's number, if the arrays came from a file

    def __init__(self, image: Any, label: Any = None, **fields: Any) -> None:
        self._images: NDArray[Any] | list[NDArray[Any]]
        if hasattr(image, "__array__") and not _holds_objects(image):
            self._images = checked_pixels("image", image, "NHWC")
        else:
            self._images = _checked_image_list(image)
        self.samples_per_job = _samples_per_job(self._images)
        columns, classes = label_column(label)
        for name, values in fields.items():
            columns[name] = field_column(name, values)
        super().__init__(len(self._images), columns, classes)
        self._watch_mapped_files()

    def locate(self, indices: NDArray[np.int64]) -> InStack | InArrays:
        self._check_mapped_files()
        if isinstance(self._images, np.ndarray) and is_dense(self._images):
            return InStack(self._images, indices)
        return InArrays([self._images[index] for index in indices.tolist()])

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        self._check_mapped_files()
        return super().fields(names, indices, images)

    def name(self, index: int) -> str:
        return f"{self.origin}image[{index}]"

    def _all_values(self) -> Iterator[Any]:
        """Everything that may be a memory-mapped array: the whole columns, and the items of those that are lists."""
        for column in (self._images, *self._columns.values()):
            if isinstance(column, list):
                yield from column
            else:
                yield column

    def _watch_mapped_files(self) -> None:
        mappings = map(mapping_under, self._all_values())
        paths = {str(mapping.filename) for mapping in mappings if mapping is not None}
        self._mapped_files = {path: MappedFile(path) for path in paths}
        self.is_mapped = bool(paths)

    def _check_mapped_files(self) -> None:
        for file in self._mapped_files.values():
            file.check(row=0)  # a rewritten file stops every sample, so the error is the first one's

    def __getstate__(self) -> dict[str, Any]:
        """Memory-mapped arrays are pickled as their places in their files."""
        if not self.is_mapped:
            return vars(self)
        return _convert_values(vars(self), self._as_mapped_view)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if not self.is_mapped:
            return
        map_file = functools.cache(lambda path: np.memmap(path, mode="r"))  # once, however many arrays lie in it

        def as_array(value: Any) -> Any:
            return value.array_in(map_file(value.path)) if isinstance(value, MappedView) else value

        vars(self).update(_convert_values(state, as_array))
        self._watch_mapped_files()

    def _as_mapped_view(self, value: Any) -> Any:
        """The place of an array that another process can map from its file. Any other value is returned as it is."""
        mapping = mapping_under(value)
        if mapping is None or mapping.mode == "c":  # changes to a copy-on-write mapping never reach its file
            return value
        file = self._mapped_files[str(mapping.filename)]
        if problem := file.problem():
            raise ValueError(problem)
        file_size = file.current_size()
        if file_size is None:  # another file has taken its name
            return value
        return MappedView.of(value, mapping, file_size)


def _holds_objects(values: Any) -> bool:
    """Whether it is an array of Python objects, which is taken as a list."""
    return bool(getattr(values, "dtype", None) == np.dtype(object))


def _checked_image_list(images: Any) -> list[NDArray[Any]]:
    """The images as (H, W, C) arrays. They must agree in their type and their number of channels."""
    arrays = [checked_pixels(f"image[{index}]", image, "HWC") for index, image in enumerate(images)]
    if not arrays:
        raise ValueError("Arrays needs at least one image")
    formats = [f"{array.shape[2]} channels of {array.dtype.name}" for array in arrays]
    for index, pixel_format in enumerate(formats):
        if pixel_format != formats[0]:
            raise ValueError(f"image[0] has {formats[0]}, but image[{index}] has {pixel_format}; they must agree")
    return arrays


def _samples_per_job(images: NDArray[Any] | list[NDArray[Any]]) -> int:
    """How many samples to locate at once. Images that kernels cannot read in place are copied then, so fewer are."""
    examples = images if isinstance(images, list) else [images[:1]]
    largest_copy = max((image.nbytes for image in examples if not is_dense(image)), default=1)
    return min(_COPIED_BYTES_PER_JOB // largest_copy + 1, _MOST_SAMPLES_PER_JOB)


def field_column(name: str, values: Any) -> Column:
    """A user's field as a column: an array if it is one or holds only numbers, and otherwise a list."""
    if name in ("index", *PLAN_FIELDS):
        raise ValueError(f"pixfeed makes the field {name!r} itself; give this one another name")
    if isinstance(values, str) or not hasattr(values, "__len__"):
        raise TypeError(f"the field {name!r} must be an array or a list, with a value for each image")
    is_array = hasattr(values, "__array__") or all(isinstance(value, Number) for value in values)
    if is_array and not _holds_objects(values):
        array: NDArray[Any] = np.asanyarray(as_typed(values))
        return array
    return [as_typed(value) for value in values]


def _convert_values(state: dict[str, Any], convert: Callable[[Any], Any]) -> dict[str, Any]:
    """A copy of a source's attributes, with `convert` applied to each column, or to each item of one that is a list."""

    def convert_column(column: Any) -> Any:
        if isinstance(column, list):
            return [convert(value) for value in column]
        return convert(column)

    columns = {name: convert_column(column) for name, column in state["_columns"].items()}
    return state | {"_images": convert_column(state["_images"]), "_columns": columns}
