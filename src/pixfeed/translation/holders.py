"""See through an object that only passes an image and its target on to other transforms, as presets do.

Its code must first show that it sees nothing but its arguments. It is then called with stand-ins for those and for
itself, and so does what it will always do.
"""

from types import FunctionType
from typing import Any

from pixfeed.translation.functions import check_code
from pixfeed.translation.stand_ins import Unknown


class _Calls:
    """The transforms that have been called so far, each on just what the last one gave."""

    def __init__(self) -> None:
        self.transforms: list[Any] = []
        self.pair = (Unknown(), Unknown())

    def is_latest(self, pair: Any) -> bool:
        return type(pair) is tuple and list(map(id, pair)) == list(map(id, self.pair))

    def stand_in(self, attribute: Any) -> Any:
        """For a transform or a list of them. Any other attribute might change, and with it what the holder does."""
        if type(attribute) in (list, tuple):
            return list(map(self.stand_in, attribute))
        if not callable(attribute):
            raise TypeError

        def call(*pair: Any) -> tuple[Unknown, Unknown]:
            if not self.is_latest(pair):
                raise TypeError
            self.transforms.append(attribute)
            self.pair = (Unknown(), Unknown())
            return self.pair

        return call


class _Holder:
    """Stands for the holder itself."""

    def __init__(self, holder: Any, calls: _Calls) -> None:
        self._holder = holder
        self._calls = calls

    def __getattr__(self, name: str) -> Any:
        return self._calls.stand_in(getattr(self._holder, name))


def held_transforms(holder: Any) -> list[Any] | None:
    """Return the transforms that `holder(image, target)` calls in turn, or None if it may do anything else."""
    kind = type(holder)
    is_module = hasattr(holder, "_forward_hooks") and kind.__call__.__module__.startswith("torch.")
    method = kind.forward if is_module else kind.__call__
    if not isinstance(method, FunctionType) or "forward" in getattr(holder, "__dict__", ()):
        return None
    calls = _Calls()
    try:
        check_code(method)
        result = method(_Holder(holder, calls), *calls.pair)
    except Exception:
        return None
    return calls.transforms if calls.is_latest(result) else None
