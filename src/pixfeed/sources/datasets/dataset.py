"""Another library's data set: the quickest source that gives its items, and the transform that it carries."""

from typing import Any, NamedTuple

import numpy as np

from pixfeed.decoders.decoding import AS_PILLOW
from pixfeed.sources.base import Source
from pixfeed.sources.datasets.items import Items, is_torch
from pixfeed.sources.folders.files import Files
from pixfeed.sources.in_memory.arrays import Arrays
from pixfeed.steps.base import Step
from pixfeed.translation.translate import checked_steps


class _Contents(NamedTuple):
    """Copies of the lists that a source was made from. They hold the same objects, so they are quick to compare."""

    length: int
    indices: bytes = b""
    samples: list[Any] | None = None
    pixels: int = 0  # the array's id


class Dataset:
    """Scripts change a data set between epochs: its transform, its labels, or a subset's indices. This follows them."""

    source: Source

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._contents: _Contents | None = None
        self._transform: Any = None
        self.refresh()

    def refresh(self) -> None:
        """Read the data set again, and make a new source if it has other samples."""
        inner = self._dataset
        indices = np.arange(len(inner))
        while is_torch(inner, "Subset"):
            indices = np.asarray(inner.indices)[indices]
            inner = inner.dataset
        is_plain = getattr(inner, "target_transform", None) is None
        if is_plain and is_torch(inner, "CIFAR10"):
            contents = _Contents(len(indices), indices.tobytes(), np.asarray(inner.targets).tolist(), id(inner.data))
        elif is_plain and is_torch(inner, "DatasetFolder") and _reads_with_pillow(inner):
            contents = _Contents(len(indices), indices.tobytes(), list(inner.samples))
        else:
            contents = _Contents(len(indices))
        self._transform = None if contents.samples is None else inner.transform
        if contents != self._contents:
            self.source = Items(self._dataset) if contents.samples is None else self._direct_source(inner, indices)
            self._contents = contents

    def _direct_source(self, inner: Any, indices: Any) -> Source:
        source: Source
        if is_torch(inner, "CIFAR10"):
            pixels = inner.data if inner is self._dataset else inner.data[indices]
            source = Arrays(pixels, np.asarray(inner.targets)[indices])
        else:
            source = Files(*zip(*(inner.samples[index] for index in indices.tolist()), strict=True))
        source.classes = [name if isinstance(name, str) else name[0] for name in inner.classes]
        source.decoding = AS_PILLOW
        source.image_form = "pil"
        return source

    def steps_or(self, given: tuple[Step, ...]) -> tuple[Step, ...]:
        """The steps for the transform that the source leaves out; or the given ones, if there is none."""
        if self._transform is None:
            return given
        if given:
            raise ValueError(
                f"the {type(self._dataset).__name__} has a transform of its own, and there are steps too. "
                "Leave the steps out to use its transform, or set that to None"
            )
        return checked_steps(self._transform, form=self.source.image_form)


def _reads_with_pillow(dataset: Any) -> bool:
    return getattr(dataset.loader, "__module__", "") == "torchvision.datasets.folder"
