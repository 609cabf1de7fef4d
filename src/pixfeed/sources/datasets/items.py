"""Any object with `__len__` and `__getitem__`, as a source."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.decoders.given_images import located, plain_image, sample_of
from pixfeed.decoders.locations import Stored
from pixfeed.decoders.pillow import OWN_MODES
from pixfeed.errors import SampleError
from pixfeed.fields.forms import form_of
from pixfeed.fields.inference import inferred_kinds, is_paired_mask
from pixfeed.fields.names import KIND_BY_NAME
from pixfeed.fields.typed import as_typed
from pixfeed.sources.base import Source
from pixfeed.sources.datasets.composes import WithFusedComposes
from pixfeed.sources.datasets.listed import is_torchs
from pixfeed.sources.datasets.trials import spread
from pixfeed.steps.barriers.fetch import Fetch
from pixfeed.support.fork_safety import cached_property
from pixfeed.workers.processes import IN_THIS_PROCESS, WorkerOptions, apart

_LOOKED_AT = 16
_FEW = 64  # items, which are quick to fetch all of
_PROCESSED = "pixel_values"  # what Hugging Face calls the image that a model takes
_RAW = "raw_image"  # the field for an "image" beside that


def _listed_classes(dataset: Any) -> list[str]:
    """The class names that a data set keeps, where torchvision or Hugging Face would."""
    if is_torchs(dataset, "Subset"):
        return _listed_classes(dataset.dataset)
    if is_torchs(dataset, "ConcatDataset"):
        first, *others = map(_listed_classes, dataset.datasets)
        return first if all(other == first for other in others) else []
    features = getattr(dataset, "features", None)  # Hugging Face's
    label = features.get("label") if isinstance(features, Mapping) else None
    classes = getattr(dataset, "classes", getattr(label, "names", None))
    return [] if classes is None else list(map(str, classes))


def _listed_labels(dataset: Any) -> NDArray[Any] | None:
    """The labels that a data set seems to keep beside its items."""
    if is_torchs(dataset, "Subset"):
        whole = _listed_labels(dataset.dataset)
        return None if whole is None else whole[np.asarray(dataset.indices)]
    if is_torchs(dataset, "ConcatDataset"):
        parts = [_listed_labels(part) for part in dataset.datasets]
        return None if any(part is None for part in parts) else np.concatenate(parts)  # type: ignore[arg-type]
    if is_torchs(dataset, "TensorDataset"):
        return np.asarray(as_typed(dataset.tensors[-1]))
    if "label" in (getattr(dataset, "column_names", None) or ()):
        return np.array(list(dataset["label"]))
    for name in ("targets", "labels", "_labels"):
        with suppress(AttributeError, TypeError, ValueError):
            if len(labels := getattr(dataset, name)) == len(dataset):
                return np.asarray(as_typed(labels))
    return None


def parts_of(item: Any) -> dict[str, Any]:
    """Return an item as a dict with an "image". The parts of a tuple after its target are "part_2", and so on."""
    if type(item) in (tuple, list) and len(item) > 2:
        return sample_of(item[:2]) | {f"part_{number}": item[number] for number in range(2, len(item))}
    if isinstance(item, Mapping) and _PROCESSED in item:
        others = {_RAW if name == "image" else name: value for name, value in item.items() if name != _PROCESSED}
        return {"image": item[_PROCESSED], **others}
    return sample_of(item)


def with_plain_fields(sample: dict[str, Any]) -> dict[str, Any]:
    """Return a sample whose fields beside the image have pixfeed's types, in place of other libraries'."""
    return {name: value if name == "image" else as_typed(value) for name, value in sample.items()}


class _FirstLook(NamedTuple):
    """What a data set's first few items show."""

    form: str | None
    mode: str | None  # of all its PIL images, if they keep it; otherwise they become RGB
    names: tuple[str, ...]
    kinds: dict[str, str]
    own_names: dict[str, str]


def _look_at(dataset: Any) -> _FirstLook:
    item = dataset[0]
    sample = parts_of(item)
    image = sample["image"]
    mode = _common_mode(dataset, image)
    first = with_plain_fields(sample)
    if not isinstance(image, list | tuple):  # views, which only a trace can serve
        first["image"] = plain_image(image, keeps_mode=bool(mode))
    names = tuple(name for name in first if name != "image")
    kinds = inferred_kinds(first) | ({"label": "mask"} if is_paired_mask(first) else {})
    kinds |= {_RAW: "plain"} if _RAW in first else {}
    own_names = {"image": _PROCESSED, _RAW: "image"} if isinstance(item, Mapping) and _PROCESSED in item else {}
    return _FirstLook(form_of(image), mode, names, kinds, own_names)


def _common_mode(dataset: Any, first: Any) -> str | None:
    """A set of grey images stays grey. One of photos, of which a few are grey, is RGB throughout."""
    if not isinstance(first, Image.Image) or first.mode not in OWN_MODES:
        return None
    for index in spread(len(dataset), _LOOKED_AT)[1:]:
        with suppress(Exception):  # a bad item is reported when its turn comes
            if parts_of(dataset[index])["image"].mode != first.mode:
                return None
    return first.mode


class Items(Source):
    """Its own code makes its items, in workers. Each is an image, a tuple that starts with one, or a dict."""

    in_memory = True

    def __init__(self, dataset: Any, workers: WorkerOptions = IN_THIS_PROCESS) -> None:
        self._dataset = dataset
        self.composes = WithFusedComposes(dataset)
        super().__init__(len(dataset), {}, _listed_classes(dataset))
        if not len(self):
            raise ValueError(f"the {type(dataset).__name__} is empty")
        self.runs_user_code = type(dataset) not in (list, tuple)
        try:
            look: _FirstLook = apart(partial(_look_at, dataset), workers if self.runs_user_code else IN_THIS_PROCESS)
        except Exception as error:
            raise self._error_for(0, error) from error
        self.image_form = look.form
        self.own_names = look.own_names
        self._mode = look.mode
        self._names = look.names
        self._kinds = look.kinds

    @property
    def fetch_step(self) -> Fetch:
        return Fetch(self._fetch, self.runs_user_code)

    @property
    def keeps_mode(self) -> bool:
        """Whether its images are PIL images that do not become RGB."""
        return bool(self._mode)

    @property
    def has_targets(self) -> bool:
        """Whether any field would follow the image's geometry."""
        return bool(self._kinds) or any(name in KIND_BY_NAME for name in self._names)

    @property
    def field_names(self) -> tuple[str, ...]:
        return self._names

    @property
    def field_kinds(self) -> Mapping[str, str]:
        return self._kinds

    def _fetch(self, index: int) -> dict[str, Any]:
        sample = with_plain_fields(parts_of(self.composes.twin[index]))
        image = sample["image"]
        if isinstance(image, list | tuple):
            raise TypeError("its image is a list of views; pf.DataLoader takes items of any structure")
        if self._mode and isinstance(image, Image.Image) and image.mode != self._mode:
            raise ValueError(f"its mode is {image.mode}, and the others' {self._mode}; convert them all to one")
        return sample | {"image": plain_image(image, keeps_mode=bool(self._mode))}

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        return located([self._fetch(index)["image"] for index in indices.tolist()], self.decoding)

    def _label(self, index: int) -> Any:
        try:
            return as_typed(parts_of(self._dataset[index])["label"])
        except Exception as error:
            raise self._error_for(index, error) from error

    def _error_for(self, index: int, error: Exception) -> SampleError:
        return SampleError(self.name(index), index, f"{type(error).__name__}: {error}")

    @cached_property
    def _checked_labels(self) -> NDArray[Any] | None:
        """The labels that the data set lists, if a few of its items bear them out."""
        labels = _listed_labels(self._dataset)
        if labels is None or not all(
            np.array_equal(labels[index], self._label(index)) for index in spread(len(self), _LOOKED_AT)
        ):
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
