"""What a source is; and `Subset` and `Concat`, which its own methods make.

The three share a module because `Source` makes the other two and they inherit from it, and modules never import each
other in a circle.
"""

import hashlib
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.decoding import DEFAULT, Decoding
from pixfeed.decoders.locations import Stored, join_locations
from pixfeed.errors import BadSample, SampleError, printable
from pixfeed.fields.inference import OBJECT_NAMES, inferred_kinds
from pixfeed.fields.picture_files import joined_column
from pixfeed.fields.skeleton import Skeleton
from pixfeed.plan.primitives import Images
from pixfeed.sources.joining import among, checked_renumbering
from pixfeed.sources.labels import Renumbering, chained, renumbered, united_classes
from pixfeed.sources.splitting import checked_indices, random_parts
from pixfeed.steps.barriers.fetch import Fetch
from pixfeed.support.columns import Column, group_by_part, part_numbers, slice_rows, starts_of, take_rows

_LABELS_AT_ONCE = 1 << 16


class Source(ABC):
    """Samples with random access. `source[i]` is a dict of decoded fields.

    `classes` names the labels, and is empty where they have no names.

    >>> source = pf.Arrays(np.zeros((3, 4, 4), np.uint8), ["cat", "dog", "cat"])
    >>> len(source), source.classes, source[1]["label"], source[1]["image"].shape
    (3, ['cat', 'dog'], 1, (4, 4, 1))
    """

    in_memory = False  # whether the images are decoded already
    has_index = False  # whether its files come with their seek indexes
    is_mapped = False  # whether it reads files through memory maps
    is_remote = False  # whether `locate` waits for a network
    is_borrowed = False  # whether it reads the user's own arrays, which a script may edit between passes
    must_fetch_labels = False  # whether `labels` has to fetch every one of many samples
    decoding: Decoding = DEFAULT  # how its files become pixels, where a loader's keywords do not say
    image_form: str | None = None  # what another library's transforms would have been given: see `translation.forms`
    own_names: Mapping[str, str] = MappingProxyType({})  # for the fields that its users know by other names
    samples_per_job = 256  # how many are worth locating at once
    hidden_fields: tuple[str, ...] = ()  # read with every image, and never delivered: see `fields.names.HIDDEN_FIELDS`
    optional_fields: tuple[str, ...] = ()  # which `fields` gives too, but batches have only if they are asked for
    numbered_files = 0  # how many files its columns give numbers to, by which the caches know them
    skeleton: Skeleton | None = None  # of its keypoints
    format_name: str | None = None  # of the well-known data set that `pf.open` took it for, if any
    split_name: str | None = None  # that `pf.open` was asked for

    def __init__(self, count: int, columns: Mapping[str, Column], classes: Iterable[str] = ()) -> None:
        for name, column in columns.items():
            if len(column) != count:
                raise ValueError(f"there are {count} images, but {name} has {len(column)} values")
        self._count = count
        self._columns = dict(columns)
        self.classes = list(classes)
        self._broken: dict[int, str] = {}

    def _set_broken(self, causes: dict[int, str]) -> None:
        """Annotations that cannot be read are errors in their samples' turn, unless most are: then it is the format."""
        self._broken = causes
        if 2 * len(causes) > len(self):
            first = min(causes)
            raise SampleError(self.name(first), first, causes[first])

    def _refuse_broken(self, indices: NDArray[np.int64]) -> None:
        if self._broken:
            for sample, index in enumerate(indices.tolist()):
                if index in self._broken:
                    raise BadSample(sample, self._broken[index])

    @abstractmethod
    def locate(self, indices: NDArray[np.int64]) -> Stored:
        """Where these samples' images are.

        Args:
            indices: An array of positions in the source.
        """

    @abstractmethod
    def name(self, index: int) -> str:
        """A sample's file or record, for messages.

        Args:
            index: Its position in the source.
        """

    @property
    def field_names(self) -> tuple[str, ...]:
        """The fields besides the image and the index."""
        return tuple(self._columns)

    @property
    def fetch_step(self) -> Fetch | None:
        """The step that goes before all others, if Python code gives the samples."""
        return None

    @property
    def made_by_default(self) -> tuple[str, ...]:
        """The fields that batches have unasked: those that map predictions back, where images have ids."""
        return ("source_size", "transform") if "image_id" in self.field_names else ()

    @property
    def field_kinds(self) -> Mapping[str, str]:
        """The kinds of the fields whose names alone do not say what they are."""
        first_sample = dict.fromkeys(self.field_names)
        columns = dict(self._columns)
        unread = [name for name in self.field_names if name in OBJECT_NAMES and name not in columns]
        if unread:
            with suppress(BadSample):  # it is reported when its turn comes
                columns |= self.fields(unread, np.zeros(1, np.int64), None)
        return inferred_kinds(first_sample | {name: column[0] for name, column in columns.items()})

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        """These samples' values, as a column for each field.

        Args:
            names: Some of `field_names`.
            indices: An array of positions in the source.
            images: The sizes of their images. They are there whenever a field depends on them.
        """
        if names:
            self._refuse_broken(indices)
        return {name: take_rows(self._columns[name], indices) for name in names}

    def labels(self) -> NDArray[Any] | None:
        """Every sample's label, if there are labels."""
        if "label" not in self.field_names:
            return None
        column = self.fields(["label"], np.arange(len(self)), None)["label"]
        return np.asarray(slice_rows(column, 0, len(self)))

    def listed_sizes(self) -> NDArray[np.int64]:
        """Every sample's height and width, where annotations give them, and otherwise zeros, in a new array."""
        return np.zeros((len(self), 2), np.int64)

    def listing(self) -> Iterator[bytes]:
        """Bytes that differ between data sets with other names or labels, wherever they are kept."""
        labels = self._columns.get("label")
        if labels is not None:
            for first in range(0, len(self), _LABELS_AT_ONCE):
                yield np.asarray(slice_rows(labels, first, first + _LABELS_AT_ONCE), "<f8").tobytes()

    def digest(self, before: bytes = b"", after: bytes = b"") -> str:
        """The SHA-256 of the listing, in hexadecimal.

        Args:
            before: Bytes to put before the listing.
            after: Bytes to put after it.
        """
        digest = hashlib.sha256(before)
        for piece in self.listing():
            digest.update(piece)
        digest.update(after)
        return digest.hexdigest()

    def subset(self, indices: Any) -> "Source":
        """Some of the samples.

        Args:
            indices: Their positions, a slice, or a True or False for each sample.

        >>> pf.Arrays(np.zeros((4, 2, 2), np.uint8), [5, 6, 7, 8]).subset(slice(1, 3)).labels()
        array([6, 7])
        """
        return Subset(self, indices)

    def split(self, fractions: Sequence[float], seed: int = 0, stratify: bool = False) -> list["Source"]:
        """Random parts of the source.

        Args:
            fractions: Each part's share of the samples, or its number of them.
            seed: Decides which samples go where.
            stratify: Whether each part takes its share of every class.

        >>> train, val = pf.Arrays(np.zeros((10, 4, 4), np.uint8), [0, 1] * 5).split((0.8, 0.2), stratify=True)
        >>> len(train), sorted(val.labels().tolist())
        (8, [0, 1])
        """
        labels = self.labels() if stratify else np.zeros(len(self), np.int64)
        if labels is None or labels.ndim != 1 or labels.dtype.kind == "f":
            raise ValueError(f"stratify needs a class number for each sample, and {self} has none")
        return [self.subset(chosen) for chosen in random_parts(labels, fractions, seed)]

    def __add__(self, other: "Source") -> "Source":
        return Concat([self, other])

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("transform", "transforms", "target_transform"):
            raise AttributeError(f"a pixfeed source has no {name}. Give the Loader steps, or set its `steps`")
        super().__setattr__(name, value)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> dict[str, Any]:
        # Not at the top: these load Numba.
        from pixfeed.decoders.deciding import decided
        from pixfeed.fields.schema import Schema
        from pixfeed.runner.program import Program
        from pixfeed.runner.reading import run_on_source

        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"index {index} is outside the source's {len(self)} samples")
        index = operator.index(index) % len(self)
        names = ("image", *self.field_names, *self.made_by_default)
        program = Program((), Schema(inferred=self.field_kinds), names, self.field_names, fetch=self.fetch_step)
        try:
            sample = run_on_source(self, index, program, decided(self, self.decoding))
        except BadSample as error:
            raise SampleError(self.name(index), index, str(error)) from error.__cause__
        values = {name: sample[name] for name in names if name in sample}
        return {name: value.item() if isinstance(value, np.generic) else value for name, value in values.items()}

    def __repr__(self) -> str:
        facts = [f"{len(self):,} samples", f"{len(self.classes):,} classes"]
        if self.format_name:
            facts.append(f"read as {self.format_name}")
        if self.split_name:
            facts.append(f"split {self.split_name}")
        facts.append(f"fields: {' '.join(('image', *self.field_names))}")
        return printable(f"{type(self).__name__}({', '.join(facts)})")


class _Combined(Source):
    """A source that is made of others, and takes on their traits."""

    def __init__(self, count: int, parts: Sequence[Source], classes: Iterable[str]) -> None:
        super().__init__(count, {}, classes)
        self._names = parts[0].field_names
        self._kinds = {name: kind for part in parts for name, kind in part.field_kinds.items()}
        self.skeleton = parts[0].skeleton
        self.decoding = parts[0].decoding
        self.image_form = parts[0].image_form
        self.own_names = dict(parts[0].own_names)
        self.in_memory = all(part.in_memory for part in parts)
        self.has_index = all(part.has_index for part in parts)
        self.is_mapped = any(part.is_mapped for part in parts)
        self.is_remote = any(part.is_remote for part in parts)
        self.is_borrowed = any(part.is_borrowed for part in parts)
        self.must_fetch_labels = any(part.must_fetch_labels for part in parts)
        self.samples_per_job = min(part.samples_per_job for part in parts)
        self.hidden_fields = parts[0].hidden_fields
        self.optional_fields = tuple(
            name for name in parts[0].optional_fields if all(name in part.optional_fields for part in parts)
        )
        self.numbered_files = sum(part.numbered_files for part in parts)
        self._needs_fetching = any(part.fetch_step for part in parts)

    @property
    def fetch_step(self) -> Fetch | None:
        return Fetch(self._fetch) if self._needs_fetching else None

    @abstractmethod
    def _fetch(self, index: int) -> dict[str, Any]:
        """One sample, for when Python code gives those of some part."""

    @property
    def field_kinds(self) -> Mapping[str, str]:
        return self._kinds

    @property
    def field_names(self) -> tuple[str, ...]:
        return self._names


def _fetcher(source: Source) -> Callable[[int], dict[str, Any]]:
    return source.fetch_step.function if source.fetch_step else source.__getitem__


class Subset(_Combined):
    """Some of a source's samples, in the given order. It keeps the source's classes.

    Args:
        source: The whole.
        indices: The samples' positions in it, a slice, or a True or False for each sample.

    >>> pf.Subset(pf.Arrays(np.zeros((4, 2, 2), np.uint8), [5, 6, 7, 8]), [3, 0]).labels()
    array([8, 5])
    """

    def __init__(self, source: Source, indices: Any) -> None:
        chosen = checked_indices(indices, len(source))
        super().__init__(len(chosen), [source], source.classes)
        self.source: Source = source
        self.indices: NDArray[np.int64] = chosen
        self._choices: list[NDArray[np.int64]] = [chosen]
        if isinstance(source, Subset):  # refer straight to the whole, so that no chain of them grows
            self.source = source.source
            self.indices = source.indices[chosen]
            self._choices = [*source._choices, chosen]

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        return self.source.locate(self.indices[indices])

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        return self.source.fields(names, self.indices[indices], images)

    def _fetch(self, index: int) -> dict[str, Any]:
        return _fetcher(self.source)(int(self.indices[index]))

    def labels(self) -> NDArray[Any] | None:
        labels = self.source.labels()
        return None if labels is None else labels[self.indices]

    def listed_sizes(self) -> NDArray[np.int64]:
        return self.source.listed_sizes()[self.indices]

    def name(self, index: int) -> str:
        return self.source.name(int(self.indices[index]))

    def listing(self) -> Iterator[bytes]:
        yield from self.source.listing()
        for chosen in self._choices:
            yield chosen.astype("<i8").tobytes()


class Concat(_Combined):
    """Sources one after another, as `a + b` gives them.

    Classes with the same name get the same number: the first source's classes come first, and then new ones.

    Args:
        sources: One or more, with the same fields.

    >>> images = np.zeros((2, 4, 4), np.uint8)
    >>> both = pf.Concat([pf.Arrays(images, ["cat", "dog"]), pf.Arrays(images, ["dog", "emu"])])
    >>> both.classes, both.labels().tolist()
    (['cat', 'dog', 'emu'], [0, 1, 1, 2])
    """

    def __init__(self, sources: Iterable[Source]) -> None:
        parts = list(sources)
        if not parts or not all(isinstance(part, Source) for part in parts):
            raise TypeError("Concat takes a list of one or more sources; pf.open makes one from a path")
        super().__init__(sum(map(len, parts)), parts, united_classes([part.classes for part in parts]))
        self.sources: list[Source] = []
        self._renumberings: list[Renumbering] = []  # for each of those
        counts = []
        for part in parts:
            numbers = checked_renumbering(part, parts[0], self.classes)
            if isinstance(part, Concat):  # list its sources, so that no chain of sums grows
                self.sources += part.sources
                self._renumberings += [chained(inner, numbers) for inner in part._renumberings]
                counts.append(np.diff(part._starts))
            else:
                self.sources.append(part)
                self._renumberings.append(numbers)
                counts.append(np.array([len(part)]))
        self._starts: NDArray[np.int64] = starts_of(np.concatenate(counts))
        self._first_numbers: list[int] = starts_of([source.numbered_files for source in self.sources]).tolist()

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        parts = []
        for number, rows, inner_indices in group_by_part(self._starts, indices):
            with among(rows):
                parts.append((rows, self.sources[number].locate(inner_indices)))
        return join_locations(parts)

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        parts: dict[str, list[tuple[NDArray[np.int64], Column]]] = {name: [] for name in names}
        first_numbers = []
        for number, rows, inner_indices in group_by_part(self._starts, indices):
            first_numbers.append(self._first_numbers[number])
            with among(rows):
                columns = self.sources[number].fields(names, inner_indices, images and images.take(rows))
            for name in names:
                parts[name].append((rows, renumbered(name, columns[name], self._renumberings[number])))
        return {name: joined_column(name, parts[name], first_numbers, images) for name in names}

    def _owner(self, index: int) -> tuple[int, int]:
        """The number of the source that has a sample, and its index there."""
        number = int(part_numbers(self._starts, index))
        return number, index - int(self._starts[number])

    def _fetch(self, index: int) -> dict[str, Any]:
        number, inner_index = self._owner(index)
        sample = _fetcher(self.sources[number])(inner_index)
        return {name: renumbered(name, value, self._renumberings[number]) for name, value in sample.items()}

    def labels(self) -> NDArray[Any] | None:
        if "label" not in self.field_names:
            return None
        parts = zip(self.sources, self._renumberings, strict=True)
        return np.concatenate([renumbered("label", source.labels(), numbers) for source, numbers in parts])

    def listed_sizes(self) -> NDArray[np.int64]:
        return np.concatenate([source.listed_sizes() for source in self.sources])

    def name(self, index: int) -> str:
        number, inner_index = self._owner(index)
        return self.sources[number].name(inner_index)

    def listing(self) -> Iterator[bytes]:
        for source in self.sources:
            yield from source.listing()
