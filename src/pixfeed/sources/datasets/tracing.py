"""Have a data set's own code make an item with stand-ins, and note what work they have put off."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
import PIL
from numpy.typing import NDArray
from PIL import Image

from pixfeed.decoders.decoding import RGB, PixelType
from pixfeed.sources.datasets import stand_ins
from pixfeed.sources.datasets.array_readers import DECODING_AT_ONCE, PUTTING_OFF, reader_stand_in
from pixfeed.sources.datasets.composes import Composes
from pixfeed.sources.datasets.hugging_face import Rows, is_hugging_faces
from pixfeed.sources.datasets.replacing import Replacer, names_in
from pixfeed.sources.datasets.stand_ins import (
    Chain,
    Deferred,
    KeywordChain,
    Marker,
    Recording,
    Touched,
    current,
    is_undecoded,
)
from pixfeed.steps.barriers.base import barriers_in
from pixfeed.steps.barriers.foreign import Foreign
from pixfeed.steps.base import Step, are_same, every_step
from pixfeed.steps.listing import flattened
from pixfeed.steps.views import Views
from pixfeed.translation.registry import is_registered, takes_keywords
from pixfeed.translation.translate import checked_steps

NO_TRANSFORM = -1  # in place of a transform's number, for an image that is only to be decoded
_REWINDS = ({"set_rng_state"}, {"fork_rng"}, {"setstate"}, {"set_state"}, {"random", "seed"})


@dataclass(frozen=True)
class Slot:
    """Where in an item the transformed image belongs, or one of its views."""

    view: int


class Pattern(NamedTuple):
    """The work that was put off for an item. Items with the same pattern can go through the same steps."""

    form: str
    pixel_type: PixelType
    shared: tuple[int, ...]  # the numbers of the transforms that all views go through
    views: tuple[tuple[int, ...], ...]  # and those of each view after that, if there are several

    @property
    def slots(self) -> list[Slot]:
        """One for each view, if there are several."""
        return [Slot(view) for view in range(len(self.views))]


class Trace(NamedTuple):
    """An item with Slots in it, and the image that they are to be made from. With no pattern, the item is whole."""

    item: Any
    image: NDArray[Any] | bytes | None
    pattern: Pattern | None


def with_leaves(item: Any, replace: Callable[[Any], Any]) -> Any:
    """Return the same nest of tuples, lists and dicts, with each other value replaced."""
    kind = type(item)
    if kind is tuple or kind is list:
        return kind([with_leaves(part, replace) for part in item])
    if kind is dict:
        return {key: with_leaves(part, replace) for key, part in item.items()}
    if issubclass(kind, tuple) and hasattr(kind, "_make"):
        return kind._make(with_leaves(part, replace) for part in item)
    return replace(item)


class Tracer:
    """Traces a data set as it is now. Unless it `opens_files`, Pillow decodes as usual.

    Attributes:
        transforms: those that have markers, by number. Equal ones share a number, so that their items have one pattern.
        has_stand_ins: whether the data set's code can reach any.
    """

    def __init__(self, dataset: Any, opens_files: bool) -> None:
        self._dataset = dataset
        self.opens_files = opens_files
        self.transforms: list[Any] = []
        self._translations: list[tuple[Step, ...]] = []
        self._composes = Composes()
        self._replacer = Replacer(self._stand_in)
        self._twin = self._replacer.twin(dataset)
        self.has_stand_ins = self._twin is not dataset

    def __reduce__(self) -> tuple[Any, ...]:
        return Tracer, (self._dataset, self.opens_files)

    def is_like(self, other: "Tracer") -> bool:
        """Tell whether two tracers of one data set have found the same transforms in it."""
        if self.has_stand_ins != other.has_stand_ins or len(self.transforms) != len(other.transforms):
            return False
        return all(self._is_number(number, *found) for number, found in enumerate(other._found()))

    def foreign_transforms(self, pattern: Pattern) -> list[Any]:
        """Return the transforms that a pattern puts off, and that will run as they are."""
        steps = every_step(checked_steps(self.steps_of(pattern), pattern.form))
        return [transform for step in steps if isinstance(step, Foreign) for transform in step.transforms]

    def can_reach(self, transforms: list[Any]) -> bool:
        """Tell whether the code can get at any of these transforms by another way than through its marker."""
        return any(type(one) is not FunctionType and self._replacer.has_met(one) for one in transforms)

    @property
    def may_rewind(self) -> bool:
        """Whether its code names a way to put a global generator back. A trial would miss that if it is seldom done."""
        functions = [one for one in self._replacer.functions if not str(one.__module__).startswith("torch.")]
        return any(needed <= names_in(function).keys() for function in functions for needed in _REWINDS)

    def _found(self) -> list[tuple[Any, tuple[Step, ...]]]:
        return list(zip(self.transforms, self._translations, strict=True))

    def _is_number(self, number: int, transform: Any, steps: tuple[Step, ...]) -> bool:
        return type(transform) is type(self.transforms[number]) and are_same(steps, self._translations[number])

    def _stand_in(self, value: Any, replacer: Replacer) -> Any:
        if self.opens_files and (value is Image or value is PIL):
            return stand_ins.ImageModule() if value is Image else stand_ins.PillowPackage()
        if self.opens_files and value is Image.open:
            return stand_ins.open_image
        if reader := reader_stand_in(value, PUTTING_OFF if self.opens_files else DECODING_AT_ONCE):
            return reader
        if takes_keywords(type(value)):
            return self._keyword_chain(value)
        if is_hugging_faces(value):
            return Rows.of(value, replacer.twin, self.opens_files)
        is_transform = callable(value) and type(value) is not FunctionType and is_registered(type(value))
        if not (is_transform or _is_sequential(value)):
            return None
        return Chain(value, [self._marker(transform, replacer) for transform in flattened(value, "transform")])

    def _keyword_chain(self, transform: Any) -> KeywordChain:
        """Only one that is wholly translated is put off. The others run where they are called."""
        fused = self._composes.stand_in(transform)
        steps = checked_steps(transform)
        if barriers_in(steps):
            return KeywordChain(fused, [])

        def on_image(image: Any) -> Any:
            return fused(image=image)["image"]

        return KeywordChain(fused, [Marker(on_image, self._number_of(transform, steps), True, on_image)])

    def _number_of(self, transform: Any, steps: tuple[Step, ...]) -> int:
        """Return the number of a transform that has these steps, and list it if no other is like it."""
        for number in range(len(self.transforms)):
            if self._is_number(number, transform, steps):
                return number
        self.transforms.append(transform)
        self._translations.append(steps)
        return len(self.transforms) - 1

    def _marker(self, transform: Any, replacer: Replacer) -> Marker:
        try:
            steps = checked_steps(transform)
        except TypeError:  # it asks something of targets that steps refuse, and may never be called on an image
            steps = (Foreign((transform,), "pil", ("it is refused",)),)
        number = self._number_of(transform, steps)
        can_begin = not any(step.multiplies for step in steps) and not (steps and isinstance(steps[0], Foreign))
        return Marker(transform, number, can_begin, transform if can_begin else replacer.with_parts_replaced(transform))

    def trace(
        self, index: int, finish: Callable[[Any], Any] | None = None, recording: Recording | None = None
    ) -> Trace:
        """Make an item, and call `finish` on it while it has its tokens. Raises Touched, or what its code raises."""
        return self.traced(lambda twin: finish(twin[index]) if finish else twin[index], recording)

    def traced(self, use: Callable[[Any], Any], recording: Recording | None = None) -> Trace:
        """Trace any use of the twin."""
        recording = recording or Recording()
        outer = current.recording
        current.recording = recording
        try:
            item = use(self._twin)
        finally:
            current.recording = outer

        views: list[tuple[int, ...]] = []  # each by its calls

        def slot_for(value: Any) -> Any:
            if type(value) is not Deferred:
                return value.decoded() if is_undecoded(value) else value
            if value.calls not in views:
                views.append(value.calls)
            return Slot(views.index(value.calls))

        item = with_leaves(item, slot_for)
        recording.original = None
        if any(token() is not None for token in recording.tokens):
            raise Touched("its code keeps images, or puts them into an object other than a tuple, a list or a dict")
        return Trace(item, recording.image, _pattern(recording, views))

    def steps_of(self, pattern: Pattern) -> list[Any]:
        """Return the transforms for a pattern, with a `Views` if it has several."""
        shared = [self.transforms[number] for number in pattern.shared]
        views = [[self.transforms[number] for number in view] for view in pattern.views]
        return [*shared, Views(*views)] if views else shared


def _is_sequential(value: Any) -> bool:
    kind = type(value)
    return kind.__name__ == "Sequential" and kind.__module__.startswith("torch.")


def _pattern(recording: Recording, views: list[tuple[int, ...]]) -> Pattern | None:
    image = recording.image
    if image is None:
        return None
    pixel_type = RGB if isinstance(image, bytes) else (image.shape[2], image.dtype.type.__name__)
    return _pattern_of(str(recording.form), pixel_type, tuple(recording.calls), tuple(views))


@functools.lru_cache
def _pattern_of(
    form: str, pixel_type: PixelType, calls: tuple[int, ...], views: tuple[tuple[int, ...], ...]
) -> Pattern:
    """`calls` has the number of the transform for each call, and `views` the calls that each has come through."""
    shared = [call for call in range(len(calls)) if views and all(call in view for view in views)]
    own = [view[len(shared) :] for view in views] if len(views) > 1 else []
    if len(shared) + sum(map(len, own)) != len(calls) or not views:
        raise Touched("its code leaves a transformed image unused, or shares it among only some views")

    def numbers(chosen: Any) -> tuple[int, ...]:
        return tuple(calls[call] for call in chosen if calls[call] != NO_TRANSFORM)

    return Pattern(form, pixel_type, numbers(shared), tuple(map(numbers, own)))


def put_off(image: Any) -> Any:
    """Return a token for an image that no transform has been called on, if it is a PIL image."""
    recording = current.recording
    if recording and (is_undecoded(image) or type(image) is Image.Image) and recording.begin_with(image):
        return recording.defer((), NO_TRANSFORM)
    return image


def sendable(image: NDArray[Any] | bytes) -> NDArray[Any]:
    """Return pixels as they are, and a file's bytes as an array with one axis, which a worker sends more quickly."""
    return np.frombuffer(image, np.uint8) if isinstance(image, bytes) else image
