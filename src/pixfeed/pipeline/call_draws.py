"""The random numbers of a Pipeline's calls: its seed, a stream for this process, and a number for each call."""

import os
import secrets
import threading
from typing import Any

from pixfeed.pipeline.series import Series, counting
from pixfeed.support.arguments import seed_bits
from pixfeed.support.seeding import DrawnSeed, data_loader_worker


class _Process:
    """`name` is unlike that of any other process, on any machine."""

    name = secrets.randbits(62)

    @classmethod
    def rename(cls) -> None:
        cls.name = secrets.randbits(62)


os.register_at_fork(after_in_child=_Process.rename)


class CallDraws:
    """A copy in another process must not repeat the original's draws, and so must be `renewed` before it is used."""

    def __init__(self, seed: int | None, home: int | None = None) -> None:
        self.given_seed = None if seed is None else seed_bits(seed)
        self._drawn_seed = DrawnSeed(is_watchful=home is not None) if seed is None else None
        self.seed: int = self._drawn_seed.value if self._drawn_seed else seed_bits(seed)
        self._home = _Process.name if home is None else home  # where the Pipeline was made
        self._process: int | None = _Process.name
        self.stream = 0
        if self._process != self._home:
            worker = data_loader_worker()  # its seed is new for each epoch, and repeats with torch's own
            self.stream = seed_bits(worker.seed) if worker else secrets.randbits(62)
        self.series = Series(self.seed, self.stream, counting)
        self._calls = 0
        self._lock = threading.Lock()

    def next_call(self) -> int | None:
        """The number of a new call, or None if these draws must be renewed."""
        if self._process != _Process.name or (self._drawn_seed and self._drawn_seed.is_stale()):
            return None
        with self._lock:
            call = self._calls
            self._calls = call + 1
        return call

    def renewed(self) -> "CallDraws":
        return CallDraws(self.given_seed, self._home)

    def __getstate__(self) -> dict[str, Any]:
        # A copy of a drawn seed would move in lockstep with the original, even in the same process.
        process = self._process if self._drawn_seed is None and self._process == self._home else None
        return vars(self) | {"_process": process, "_drawn_seed": None, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())
