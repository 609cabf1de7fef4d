"""Sources made of other sources."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import Stored, joined
from pixfeed.errors import BadSample
from pixfeed.plan.primitives import Images
from pixfeed.sources.base import Source
from pixfeed.support.columns import Column, Ragged, merged, parted, starts_of

_CLASS_FIELDS = ("label", "box_labels")


class _Made(Source):
    def __init__(self, count: int, parts: Sequence[Source], classes: Iterable[str]) -> None:
        super().__init__(count, {}, classes)
        self._names, self.skeleton = parts[0].field_names, parts[0].skeleton
        self.is_fetched = any(part.is_fetched for part in parts)
        self.in_memory, self.has_index = all(part.in_memory for part in parts), all(part.has_index for part in parts)
        self.samples_per_job = min(part.samples_per_job for part in parts)
        self.is_mapped = any(part.is_mapped for part in parts)
        self.is_borrowed = any(part.is_borrowed for part in parts)
        self.must_fetch_labels = any(part.must_fetch_labels for part in parts)
        self.exif = parts[0].exif
        self.image_form = parts[0].image_form
        self._kinds = {name: kind for part in parts for name, kind in part.field_kinds.items()}

    @property
    def field_kinds(self) -> Mapping[str, str]:
        return self._kinds

    @property
    def field_names(self) -> tuple[str, ...]:
        return self._names


class Subset(_Made):
    """Some of a source's samples, in the given order. It keeps the source's classes."""

    def __init__(self, source: Source, indices: Any) -> None:
        chosen = np.arange(len(source))[indices] if isinstance(indices, slice) else np.asarray(indices)
        chosen = np.flatnonzero(chosen) if chosen.dtype == bool and chosen.shape == (len(source),) else chosen
        if chosen.ndim != 1 or not len(chosen) or chosen.dtype.kind not in "iu":
            raise ValueError("a subset needs one or more whole numbers, a slice, or a True or False for each sample")
        if (outside := (chosen < -len(source)) | (chosen >= len(source))).any():
            raise IndexError(f"index {chosen[outside][0]} is outside the source's {len(source)} samples")
        super().__init__(len(chosen), [source], source.classes)
        chosen = chosen.astype(np.int64) % len(source)
        # A subset of a subset refers straight to the whole, so that no chain of them grows.
        self.source: Source = source.source if isinstance(source, Subset) else source
        self.indices: NDArray[np.int64] = source.indices[chosen] if isinstance(source, Subset) else chosen
        self._choices: list[NDArray[np.int64]] = [*(source._choices if isinstance(source, Subset) else ()), chosen]

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        return self.source.locate(self.indices[indices])

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        return self.source.fields(names, self.indices[indices], images)

    def fetch(self, index: int) -> dict[str, Any]:
        return self.source.fetch(int(self.indices[index]))

    def labels(self) -> NDArray[Any] | None:
        return None if (labels := self.source.labels()) is None else labels[self.indices]

    def name(self, index: int) -> str:
        return self.source.name(int(self.indices[index]))

    def listing(self) -> Iterator[bytes]:
        yield from self.source.listing()
        yield from (chosen.astype("<i8").tobytes() for chosen in self._choices)


class Concat(_Made):
    """Sources one after another. Classes with the same name get the same number: the first source's, then new ones."""

    def __init__(self, sources: Iterable[Source]) -> None:
        given = list(sources)
        if not given or not all(isinstance(source, Source) for source in given):
            raise TypeError("Concat takes a list of one or more sources; pf.open makes one from a path")
        classes = given[0].classes
        if any(source.classes != classes for source in given):
            classes = list(dict.fromkeys(name for source in given for name in source.classes))
        super().__init__(sum(map(len, given)), given, classes)
        # A sum of sums lists all their sources, so that no chain of them grows.
        self.sources: list[Source] = []
        self._numbers: list[NDArray[np.int64] | None] = []  # each source's classes among these, where they differ
        counts = []
        for source in given:
            numbers = self._checked_numbers(source, given[0])
            if isinstance(source, Concat):
                self.sources += source.sources
                self._numbers += source._renumberings(numbers)
                counts.append(np.diff(source._starts))
            else:
                self.sources.append(source)
                self._numbers.append(numbers)
                counts.append(np.array([len(source)]))
        self._starts: NDArray[np.int64] = starts_of(np.concatenate(counts))

    def _checked_numbers(self, source: Source, first: Source) -> NDArray[np.int64] | None:
        if set(source.field_names) != set(first.field_names) or source.skeleton != first.skeleton:
            raise ValueError(
                f"{first} has the fields {first.field_names}, and {source} {source.field_names}; "
                "those and their skeletons must agree"
            )
        is_in_step = source.classes == self.classes[: len(source.classes)]
        if (self.classes and not source.classes) or (not is_in_step and "mask" in source.field_names):
            raise ValueError(
                f"the class numbers of {source} cannot be matched with the others'; give all the same classes="
            )
        if is_in_step:
            return None
        number_of = {name: number for number, name in enumerate(self.classes)}
        return np.array([number_of[name] for name in source.classes])

    def _renumberings(self, then: NDArray[np.int64] | None) -> list[NDArray[np.int64] | None]:
        """Each source's own numbers, followed by another renumbering."""
        if then is None:
            return self._numbers
        return [then if numbers is None else then[numbers] for numbers in self._numbers]

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        return joined(
            [(rows, self._asked(rows, self.sources[n].locate, own)) for n, rows, own in parted(self._starts, indices)]
        )

    @staticmethod
    def _asked(rows: NDArray[np.int64], method: Any, *arguments: Any) -> Any:
        try:
            return method(*arguments)
        except BadSample as error:
            error.sample = int(rows[error.sample])
            raise

    def _renumbered(self, number: int, name: str, column: Any) -> Any:
        if (numbers := self._numbers[number]) is None or name not in _CLASS_FIELDS:
            return column
        if isinstance(column, Ragged):
            return Ragged(numbers[column.values], column.starts)
        return [numbers[np.asarray(own, np.int64)] for own in column] if isinstance(column, list) else numbers[column]

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        parts = []
        for number, rows, own in parted(self._starts, indices):
            sizes = images and images.take(rows)
            parts.append((number, rows, self._asked(rows, self.sources[number].fields, names, own, sizes)))
        return {
            name: merged([(rows, self._renumbered(n, name, own[name])) for n, rows, own in parts]) for name in names
        }

    def fetch(self, index: int) -> dict[str, Any]:
        [(number, _, own)] = parted(self._starts, np.array([index]))
        return {
            name: self._renumbered(number, name, value)
            for name, value in self.sources[number].fetch(int(own[0])).items()
        }

    def labels(self) -> NDArray[Any] | None:
        if "label" not in self.field_names:
            return None
        return np.concatenate([self._renumbered(n, "label", source.labels()) for n, source in enumerate(self.sources)])

    def name(self, index: int) -> str:
        [(number, _, own)] = parted(self._starts, np.array([index]))
        return self.sources[number].name(int(own[0]))

    def listing(self) -> Iterator[bytes]:
        for source in self.sources:
            yield from source.listing()
