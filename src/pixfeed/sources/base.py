"""What a source is."""

import hashlib
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import Stored
from pixfeed.errors import BadSample, SampleError
from pixfeed.fields.inference import OBJECT_NAMES, inferred_kinds
from pixfeed.fields.rules import Rules
from pixfeed.fields.skeleton import Skeleton
from pixfeed.plan.primitives import Images
from pixfeed.sources.splitting import drawn_parts
from pixfeed.support.columns import Column, sliced, taken

_LABELS_AT_ONCE = 1 << 16


class Source(ABC):
    """Samples with random access. `source[i]` is a dict of decoded fields.

    `classes` names the labels, and is empty where they have no names.
    """

    in_memory = False  # whether the images are decoded already
    has_index = False  # whether its JPEGs come with their seek indexes
    is_fetched = False  # whether workers call `fetch`, in place of `locate` and `fields`
    is_mapped = False  # whether it reads files through memory maps
    is_borrowed = False  # whether it reads the user's own arrays, which a script may edit between passes
    must_fetch_labels = False  # whether `labels` has to fetch every one of many samples
    exif: bool | None = None  # what a loader's `exif=None` stands for
    image_form: str | None = None  # what another library's transforms would have been given: see `steps.forms`
    samples_per_job = 256  # how many are worth locating at once
    skeleton: Skeleton | None = None  # of its keypoints

    def __init__(self, count: int, columns: Mapping[str, Column], classes: Iterable[str] = ()) -> None:
        for name, column in columns.items():
            if len(column) != count:
                raise ValueError(f"there are {count} images, but {name} has {len(column)} values")
        self._count, self._columns = count, dict(columns)
        self.classes = list(classes)
        self._broken: dict[int, str] = {}

    def _set_broken(self, causes: dict[int, str]) -> None:
        """Annotations that cannot be read are errors in their samples' turn, unless most are: then it is the format."""
        self._broken = causes
        if 2 * len(causes) > len(self):
            raise SampleError(self.name(min(causes)), min(causes), causes[min(causes)])

    def _refuse_broken(self, indices: NDArray[np.int64]) -> None:
        for row, index in enumerate(indices.tolist() if self._broken else ()):
            if index in self._broken:
                raise BadSample(row, self._broken[index])

    @abstractmethod
    def locate(self, indices: NDArray[np.int64]) -> Stored:
        """Where these samples' images are."""

    @abstractmethod
    def name(self, index: int) -> str:
        """A sample's file or record, for messages."""

    @property
    def field_names(self) -> tuple[str, ...]:
        """The fields besides the image and the index."""
        return tuple(self._columns)

    @property
    def made_by_default(self) -> tuple[str, ...]:
        """Where images have ids, predictions will be mapped back to them."""
        return ("source_size", "transform") if "image_id" in self.field_names else ()

    @property
    def field_kinds(self) -> Mapping[str, str]:
        """The kinds of the fields whose names alone do not say what they are."""
        first = dict.fromkeys(self.field_names) | {name: column[0] for name, column in self._columns.items()}
        unread = [name for name in self.field_names if name in OBJECT_NAMES and name not in self._columns]
        if unread:
            with suppress(BadSample):  # it is reported when its turn comes
                first |= {name: column[0] for name, column in self.fields(unread, np.zeros(1, np.int64), None).items()}
        return inferred_kinds(first)

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        """These samples' values. `images` is there whenever a field depends on their sizes. Raises BadSample."""
        self._refuse_broken(indices if names else indices[:0])
        return {name: taken(self._columns[name], indices) for name in names}

    def fetch(self, index: int) -> dict[str, Any]:
        return self[index]

    def labels(self) -> NDArray[Any] | None:
        """Every sample's label, if there are labels."""
        if "label" not in self.field_names:
            return None
        return np.asarray(sliced(self.fields(["label"], np.arange(len(self)), None)["label"], 0, len(self)))

    def listing(self) -> Iterator[bytes]:
        """Bytes that differ between data sets with other names or labels, wherever they are kept."""
        if (labels := self._columns.get("label")) is not None:
            for first in range(0, len(self), _LABELS_AT_ONCE):
                yield np.asarray(sliced(labels, first, first + _LABELS_AT_ONCE), "<f8").tobytes()

    def digest(self, before: bytes = b"", after: bytes = b"") -> str:
        """The SHA-256 of the listing, between these bytes."""
        digest = hashlib.sha256(before)
        for piece in self.listing():
            digest.update(piece)
        digest.update(after)
        return digest.hexdigest()

    def subset(self, indices: Any) -> "Source":
        """The samples at these indices, in a slice, or where an array is True."""
        from pixfeed.sources.combined import Subset  # not at the top: those are sources themselves

        return Subset(self, indices)

    def split(self, fractions: Sequence[float], seed: int = 0, stratify: bool = False) -> list["Source"]:
        """Random parts with these shares, or counts, of the samples; with `stratify`, of every class.

        >>> train, val = pf.Arrays(np.zeros((10, 4, 4), np.uint8), [0, 1] * 5).split((0.8, 0.2), stratify=True)
        >>> len(train), sorted(val.labels().tolist())
        (8, [0, 1])
        """
        labels = self.labels() if stratify else np.zeros(len(self), np.int64)
        if labels is None or labels.ndim != 1 or labels.dtype.kind == "f":
            raise ValueError(f"stratify needs a class number for each sample, and {self} has none")
        return [self.subset(chosen) for chosen in drawn_parts(labels, fractions, seed)]

    def __add__(self, other: "Source") -> "Source":
        from pixfeed.sources.combined import Concat

        return Concat([self, other])

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("transform", "transforms", "target_transform"):
            raise AttributeError(f"a pixfeed source has no {name}. Give the Loader steps, or set its `steps`")
        super().__setattr__(name, value)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> dict[str, Any]:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"index {index} is outside the source's {len(self)} samples")
        index = operator.index(index) % len(self)
        if self.is_fetched:
            try:
                return self.fetch(index)
            except Exception as error:
                raise SampleError(self.name(index), index, f"{type(error).__name__}: {error}") from error
        # Not at the top: these load Numba.
        from pixfeed.runner.route import Route
        from pixfeed.runner.single import run_on_source

        names = ("image", *self.field_names, *self.made_by_default)
        route = Route((), Rules().with_inferred(self.field_kinds), names, self.field_names)
        try:
            sample = run_on_source(self, index, route, self.exif)
        except BadSample as error:
            raise SampleError(self.name(index), index, str(error)) from error.__cause__
        return {name: sample[name].item() if isinstance(sample[name], np.generic) else sample[name] for name in names}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,} samples, {len(self.classes):,} classes)"


def label_column(labels: Any, classes: Iterable[str] | None = None) -> tuple[dict[str, Column], list[str]]:
    """The label field, if there are labels, and the classes. Text labels are numbered by `classes`, or sorted."""
    if labels is None:
        return {}, []
    values = np.asarray(labels if hasattr(labels, "__len__") else list(labels))
    if values.ndim == 1 and values.dtype.kind in "UO" and all(isinstance(label, str) for label in labels):
        found, numbers = np.unique(values, return_inverse=True)
        names = found.tolist() if classes is None else list(classes)
        number_of = {name: number for number, name in enumerate(names)}
        if unknown := [name for name in found.tolist() if name not in number_of]:
            raise ValueError(f"the label {unknown[0]!r} is not among the given classes")
        return {"label": np.array([number_of[name] for name in found.tolist()])[numbers]}, names
    if values.ndim == 0 or values.dtype.kind not in "biuf":
        raise TypeError("labels must be a sequence of numbers, or of class names")
    return {"label": values}, list(classes or ())
