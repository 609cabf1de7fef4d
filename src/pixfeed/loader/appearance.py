"""Remember what a live batch's images mean, so that `show(batch)` needs nothing else and batches stay plain."""

import weakref
from typing import Any, NamedTuple

from pixfeed.fields.names import Fields
from pixfeed.fields.skeleton import Skeleton


class Appearance(NamedTuple):
    """What a batch's images mean. A value is `brightness * gain + bias` in its channel, for 0 to 1."""

    gain: tuple[float, ...]
    bias: tuple[float, ...]
    reversed: bool  # whether it is BGR
    layout: str
    names: tuple[str, ...]  # of the batch's fields
    classes: list[str]
    skeleton: Skeleton | None
    is_view: bool
    objects: Fields | None = None  # as pixfeed keeps them, if the batch has them in another form


_appearances: dict[int, tuple[weakref.ref[Any], Appearance]] = {}


def _first(images: Any) -> Any:
    return _first(images[0]) if isinstance(images, list) and images else images


def remember(images: Any, appearance: Appearance) -> None:
    """Note the look for as long as the images live."""
    if not hasattr(_first(images), "shape"):  # a transform of the user's has made something else of them
        return
    key = id(_first(images))
    appearances = _appearances  # at exit, the images may outlive the module's names
    appearances[key] = weakref.ref(_first(images), lambda _: appearances.pop(key, None)), appearance


def recall(images: Any) -> Appearance | None:
    """The appearance of the very array, tensor or list that a loader delivered."""
    found = _appearances.get(id(_first(images)))
    return found[1] if found else None
