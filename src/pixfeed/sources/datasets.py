"""Other libraries' data sets: any object with `__len__` and `__getitem__`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.errors import SampleError
from pixfeed.reading.objects import located, plain_image
from pixfeed.sources.arrays import Arrays
from pixfeed.sources.base import Source
from pixfeed.sources.files import Files
from pixfeed.stored import Stored
from pixfeed.tensors import as_array, is_tensor

_IMAGE_KEYS = ("image", "img", "pixel_values", "jpg", "png")


class Items(Source):
    """Its items are fetched on the loader's threads. Each is a dict, an (image, label) pair, or an image."""

    is_fetched = in_memory = True

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        label = (
            (getattr(dataset, "features", None) or {}).get("label")
            if isinstance(getattr(dataset, "features", None), Mapping)
            else None
        )
        classes = getattr(dataset, "classes", getattr(label, "names", None))
        super().__init__(len(dataset), {}, () if classes is None else map(str, classes))
        if not len(self):
            raise ValueError(f"the {type(dataset).__name__} is empty")
        self._names = tuple(name for name in self[0] if name != "image")

    @property
    def field_names(self) -> tuple[str, ...]:
        return self._names

    def __getitem__(self, index: int) -> dict[str, Any]:
        if not -len(self) <= index < len(self):
            raise IndexError(f"index {index} is outside the source's {len(self)} samples")
        try:
            return self.fetch(index % len(self))
        except Exception as error:
            raise SampleError(self.name(index), index, f"{type(error).__name__}: {error}") from error

    def fetch(self, index: int) -> dict[str, Any]:
        item = self._dataset[index]
        if isinstance(item, tuple | list) and len(item) == 2:
            item = {"image": item[0], **(item[1] if isinstance(item[1], Mapping) else {"label": item[1]})}
        elif isinstance(item, tuple | list):
            if len(item) != 1:
                raise TypeError(f"an item has {len(item)} parts; give (image, label), or a dict with an 'image'")
            item = item[0]
        sample = dict(item) if isinstance(item, Mapping) else {"image": item}
        if not (key := next((key for key in _IMAGE_KEYS if key in sample), None)):
            raise TypeError(f"an item needs an 'image', and this one has {list(sample)}")
        image = plain_image(sample.pop(key))
        sample.pop("index", None)
        return {"image": image} | {
            name: as_array(v) if is_tensor(v) or isinstance(v, Image.Image) else v for name, v in sample.items()
        }

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        return located([self.fetch(index)["image"] for index in indices.tolist()], True)

    def labels(self) -> NDArray[Any] | None:
        """Without fetching every item, where the data set lists them."""
        if "label" not in self._names:
            return None
        if hasattr(self._dataset, "column_names"):
            return np.array(list(self._dataset["label"]))
        return np.array([self[index]["label"] for index in range(len(self))])

    def name(self, index: int) -> str:
        return f"{type(self._dataset).__name__}[{index}]"

    def __repr__(self) -> str:
        return f"{type(self._dataset).__name__}({len(self):,} samples, fetched in Python)"


def _is(dataset: Any, *owners: str) -> bool:
    """Whether its items are made by one of these classes' own code, which a subclass may have replaced."""
    owner = next(kind for kind in type(dataset).__mro__ if "__getitem__" in vars(kind))
    return owner.__module__.startswith("torch") and owner.__name__ in owners


def from_dataset(dataset: Any) -> tuple[Source, Any]:
    """A source, and the transform that the data set carries and the source leaves out, or None."""
    inner, indices = dataset, np.arange(len(dataset))
    while _is(inner, "Subset"):
        inner, indices = inner.dataset, np.asarray(inner.indices)[indices]
    source: Source
    if getattr(inner, "target_transform", None) is not None:
        return Items(dataset), None
    if _is(inner, "CIFAR10"):
        source = Arrays(inner.data if inner is dataset else inner.data[indices], np.asarray(inner.targets)[indices])
    elif _is(inner, "DatasetFolder") and getattr(inner.loader, "__module__", "") == "torchvision.datasets.folder":
        source = Files(*zip(*(inner.samples[index] for index in indices.tolist()), strict=True))
    else:
        return Items(dataset), None
    source.classes = [name if isinstance(name, str) else name[0] for name in inner.classes]
    return source, inner.transform
