"""Any object with `__len__` and `__getitem__`, as a source."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.decoders.given_images import located, plain_image, sample_of
from pixfeed.decoders.locations import Stored
from pixfeed.decoders.pillow import OWN_MODES
from pixfeed.errors import SampleError
from pixfeed.fields.inference import inferred_kinds, is_paired_mask
from pixfeed.fields.typed import as_typed
from pixfeed.sources.base import Source
from pixfeed.steps.barriers.fetch import Fetch
from pixfeed.translation.forms import form_of

_LOOKED_AT = 16
_FEW = 64  # items, which are quick to fetch all of


def _listed_classes(dataset: Any) -> list[str]:
    """The class names that a data set keeps, where torchvision or Hugging Face would."""
    if is_torch(dataset, "Subset"):
        return _listed_classes(dataset.dataset)
    if is_torch(dataset, "ConcatDataset"):
        first, *others = map(_listed_classes, dataset.datasets)
        return first if all(other == first for other in others) else []
    features = getattr(dataset, "features", None)  # Hugging Face's
    label = features.get("label") if isinstance(features, Mapping) else None
    classes = getattr(dataset, "classes", getattr(label, "names", None))
    return [] if classes is None else list(map(str, classes))


def _listed_labels(dataset: Any) -> NDArray[Any] | None:
    """The labels that a data set seems to keep beside its items."""
    if is_torch(dataset, "Subset"):
        whole = _listed_labels(dataset.dataset)
        return None if whole is None else whole[np.asarray(dataset.indices)]
    if is_torch(dataset, "ConcatDataset"):
        parts = [_listed_labels(part) for part in dataset.datasets]
        return None if any(part is None for part in parts) else np.concatenate(parts)  # type: ignore[arg-type]
    if is_torch(dataset, "TensorDataset"):
        return np.asarray(as_typed(dataset.tensors[-1]))
    if "label" in (getattr(dataset, "column_names", None) or ()):
        return np.array(list(dataset["label"]))
    for name in ("targets", "labels", "_labels"):
        with suppress(AttributeError, TypeError, ValueError):
            if len(labels := getattr(dataset, name)) == len(dataset):
                return np.asarray(as_typed(labels))
    return None


def is_torch(dataset: Any, *owners: str) -> bool:
    """Whether its items are made by one of these classes' own code, which a subclass may have replaced."""
    owner = next(kind for kind in type(dataset).__mro__ if "__getitem__" in vars(kind))
    return owner.__module__.startswith("torch") and owner.__name__ in owners


class Items(Source):
    """Its items are fetched on the loader's threads. Each is a dict, an (image, target) pair, or an image."""

    in_memory = True

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        super().__init__(len(dataset), {}, _listed_classes(dataset))
        if not len(self):
            raise ValueError(f"the {type(dataset).__name__} is empty")
        self._mode: str | None = None  # of all its PIL images, if they keep it; otherwise they become RGB
        try:
            item = sample_of(dataset[0])
            self.image_form = form_of(item["image"])
            self._mode = self._common_mode(item["image"])
            first = self._plain(item)
        except Exception as error:
            raise SampleError(self.name(0), 0, f"{type(error).__name__}: {error}") from error
        self._names = tuple(name for name in first if name != "image")
        self._kinds = inferred_kinds(first) | ({"label": "mask"} if is_paired_mask(first) else {})

    @property
    def fetch_step(self) -> Fetch:
        return Fetch(self._fetch)

    @property
    def field_names(self) -> tuple[str, ...]:
        return self._names

    @property
    def field_kinds(self) -> Mapping[str, str]:
        return self._kinds

    def _spread(self) -> list[int]:
        """A few indices from all over the data set."""
        indices: list[int] = np.unique(np.linspace(0, len(self) - 1, _LOOKED_AT).astype(np.int64)).tolist()
        return indices

    def _common_mode(self, first: Any) -> str | None:
        """A set of grey images stays grey. One of photos, of which a few are grey, is RGB throughout."""
        if not isinstance(first, Image.Image) or first.mode not in OWN_MODES:
            return None
        for index in self._spread()[1:]:
            with suppress(Exception):  # a bad item is reported when its turn comes
                if sample_of(self._dataset[index])["image"].mode != first.mode:
                    return None
        return first.mode

    def _plain(self, sample: dict[str, Any]) -> dict[str, Any]:
        image = sample["image"]
        if self._mode and isinstance(image, Image.Image) and image.mode != self._mode:
            raise ValueError(f"its mode is {image.mode}, and the others' {self._mode}; convert them all to one")
        fields = {name: as_typed(value) for name, value in sample.items() if name != "image"}
        return {"image": plain_image(image, keeps_mode=bool(self._mode))} | fields

    def _fetch(self, index: int) -> dict[str, Any]:
        return self._plain(sample_of(self._dataset[index]))

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        return located([self._fetch(index)["image"] for index in indices.tolist()], self.decoding)

    def _label(self, index: int) -> Any:
        try:
            return self._fetch(index)["label"]
        except Exception as error:
            raise SampleError(self.name(index), index, f"{type(error).__name__}: {error}") from error

    @cached_property
    def _checked_labels(self) -> NDArray[Any] | None:
        """The labels that the data set lists, if a few of its items bear them out."""
        labels = _listed_labels(self._dataset)
        if labels is None or not all(np.array_equal(labels[index], self._label(index)) for index in self._spread()):
            return None
        return labels

    @property
    def must_fetch_labels(self) -> bool:  # type: ignore[override]
        is_quick = len(self) <= _FEW or isinstance(self._dataset, list | tuple)
        return "label" in self._names and not is_quick and self._checked_labels is None

    def labels(self) -> NDArray[Any] | None:
        if "label" not in self._names:
            return None
        if self._checked_labels is not None:
            return self._checked_labels
        return np.array([self._label(index) for index in range(len(self))])

    def name(self, index: int) -> str:
        return f"{type(self._dataset).__name__}[{index}]"

    def __repr__(self) -> str:
        return f"{type(self._dataset).__name__}({len(self):,} samples, fetched in Python)"
