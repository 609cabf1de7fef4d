"""See through a transform that only holds others, such as a preset or a class that makes two crops."""

from contextlib import suppress
from typing import Any

import numpy as np

from pixfeed.sources.datasets.shared_state import own_generators_of, state_of
from pixfeed.sources.datasets.stand_ins import Touched, current
from pixfeed.sources.datasets.tracing import NO_TRANSFORM, Slot, Tracer
from pixfeed.support.global_generators import generators_kept, global_states

_TRIES = 16  # in case it makes a generator of its own for each call
_ANY_PIXELS = np.zeros((1, 1, 3), np.uint8)


def _token() -> Any:
    """Return a token that tells nothing about the image, not even its size."""
    assert current.recording
    current.recording.begin_with(_ANY_PIXELS)
    return current.recording.defer((), NO_TRANSFORM)


def _states(holder: Any) -> list[Any]:
    return [global_states(), state_of(holder), own_generators_of(holder)]


def held_transforms(holder: Any) -> list[Any] | None:
    """Return the transforms, with a `Views` if there are several, if the holder always does the same with any image."""
    with suppress(Touched, Exception), generators_kept():
        tracer = Tracer(holder, opens_files=False)
        if not tracer.transforms or tracer.may_rewind:
            return None
        before = _states(holder)
        first, *others = (tracer.traced(lambda twin: twin(_token())) for _ in range(_TRIES))
        assert first.pattern
        is_fixed = before == _states(holder) and all(one.pattern == first.pattern for one in others)
        shares_state = tracer.can_reach(tracer.foreign_transforms(first.pattern))
        if is_fixed and not shares_state and first.item == (first.pattern.slots or Slot(0)):
            return tracer.steps_of(first.pattern)
    return None
