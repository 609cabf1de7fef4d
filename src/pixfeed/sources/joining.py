"""Whether sources can be joined, and how their errors are numbered when they are."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.decoding import Decoding
from pixfeed.errors import BadSample
from pixfeed.fields.skeleton import Skeleton
from pixfeed.sources.labels import Renumbering, renumbering


class Joinable(Protocol):
    """All that is asked of a source here."""

    classes: list[str]
    decoding: Decoding
    hidden_fields: tuple[str, ...]
    skeleton: Skeleton | None

    @property
    def field_names(self) -> tuple[str, ...]: ...

    @property
    def field_kinds(self) -> Mapping[str, str]: ...

    @property
    def fetch_step(self) -> Any: ...

    def labels(self) -> NDArray[Any] | None: ...


def checked_renumbering(part: Joinable, first: Joinable, classes: list[str]) -> Renumbering:
    """How a part's class numbers become those of the joined `classes`. Raises ValueError if it cannot join `first`."""
    if set(part.field_names) != set(first.field_names) or part.skeleton != first.skeleton:
        raise ValueError(
            f"{first} has the fields {first.field_names}, and {part} {part.field_names}; "
            "those and their skeletons must agree"
        )
    first_kinds = first.field_kinds
    for name, kind in part.field_kinds.items():
        if first_kinds.get(name, kind) != kind:
            kinds = f"{name!r} is of the kind {first_kinds[name]!r} in {first}, and {kind!r} in {part}"
            raise ValueError(f"{kinds}; give both the same field_kinds=")
    if (part.decoding.mode, part.decoding.background) != (first.decoding.mode, first.decoding.background):
        raise ValueError(f"{first} and {part} were made with another mode or background; pack both with the same")
    if part.hidden_fields != first.hidden_fields:
        raise ValueError(f"{first} and {part} cannot be joined: clips go only with clips, and tiles with tiles")
    numbers = renumbering(part.classes, classes)
    lacks_names = classes and not part.classes
    columns_differ = part.classes != classes and _has_column_for_each_class(part)
    if lacks_names or columns_differ or (numbers is not None and "mask" in part.field_names):
        raise ValueError(f"the class numbers of {part} cannot be matched with the others'; give all the same classes=")
    return numbers


def _has_column_for_each_class(source: Joinable) -> bool:
    labels = source.labels() if source.fetch_step is None else None
    return labels is not None and labels.shape[1:] == (len(source.classes),)


@contextmanager
def among(rows: NDArray[np.int64]) -> Iterator[None]:
    """A source numbers its errors by the indices that it is asked for, and a part is asked for only these rows."""
    try:
        yield
    except BadSample as error:
        error.sample = int(rows[error.sample])
        raise
