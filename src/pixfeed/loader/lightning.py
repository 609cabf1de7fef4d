"""Learn from Lightning two things that an exact resume needs. It tells a loader neither, so this looks at the caller.

From a loader that has no length, it takes a batch ahead, which its checkpoints do not hold. And from a checkpoint at an
epoch's end it loads no state, and names the epoch only after it has taken that batch.
"""

import sys
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")
_MOST_FRAMES = 16  # between Lightning and the loader, with room for a user's wrapper


def holds_nothing() -> bool:
    return False


def watch_fetcher() -> Callable[[], bool]:
    """A function that tells whether the loop that is now asking for a batch holds one that it has not trained on."""
    fetcher = _caller("loops.fetchers", "__next__")
    if fetcher is None:
        return holds_nothing
    reference = weakref.ref(fetcher)
    return lambda: bool(getattr(reference(), "batches", None))


def epoch_being_set_up() -> int | None:
    """The epoch that Lightning is going to name, if it is now setting up its training data."""
    loop = _caller("loops.fit_loop", "setup_data")
    return None if loop is None else int(loop.epoch_progress.current.processed)


def _caller(module: str, method: str) -> Any:
    """The object whose method, in one of Lightning's modules, has led to this call; or None."""
    modules = [f"{package}.{module}" for package in _PACKAGES]
    frame: FrameType | None = sys._getframe()
    for _ in range(_MOST_FRAMES):
        if frame is None:
            break
        if frame.f_code.co_name == method and frame.f_globals.get("__name__") in modules:
            return frame.f_locals["self"]
        frame = frame.f_back
    return None
