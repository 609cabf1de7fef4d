"""Tell when a second pass has begun, and remember what was asked of each image the time before.

Many loaders make only one pass, so the first does next to nothing here. It sets its first requests aside, and a second
pass has begun when one of their images comes again. With a `cache_dir` they are noted there too, so that a later run's
first pass counts as a second.
"""

import threading

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.caches import choosing
from pixfeed.loader.caches.choosing import SIGHTED_FORMS, History, Sighting
from pixfeed.loader.caches.chunk import Request
from pixfeed.system.stores.file_store import FileStore

_MOST_SET_ASIDE = 1024  # inputs
_EARLIER_RUN = 0  # in place of a pass
_SIGHTING = np.dtype([("number", np.int64), ("recipes", np.int32, SIGHTED_FORMS)])


class Passes:
    """What a loader's passes have asked for so far.

    Args:
        inputs: how many the source has numbers for.
        on_disk: the store in the loader's `cache_dir`.
        steps: the words for its steps, under which it notes things there.
    """

    def __init__(self, inputs: int, on_disk: FileStore | None, steps: str) -> None:
        self._sightings = np.zeros(inputs, Sighting.dtype)
        self._history = np.zeros(1, History.dtype)
        self._history["sightings"] = self._sightings.ctypes.data
        self._history["numbers"] = inputs
        self._on_disk = on_disk
        self._name = f"sightings {steps}".encode(errors="replace")
        self._lock = threading.Lock()
        self._is_repeating = False
        self._set_aside: list[Request] = []
        self._first_passes: dict[int, int] = {}  # by number, the pass in which each image that was set aside came
        for number, recipes in self._sightings_on_disk().tolist():
            self._sightings["recipes"][number] = recipes
            self._first_passes[number] = _EARLIER_RUN
        self._room = _MOST_SET_ASIDE

    def is_repeat(self, request: Request) -> bool:
        """Whether an image has come again in another pass, by now. Some callers count each batch as a pass."""
        if self._is_repeating:
            return True
        numbers = request.numbers[(request.numbers >= 0) & (request.numbers < len(self._sightings))].tolist()
        with self._lock:
            met_before = self._first_passes.keys() & numbers
            if any(self._first_passes[number] != request.in_pass for number in met_before):
                self._note_what_is_set_aside()
                self._is_repeating = True
            elif numbers and self._room > 0:
                self._set_aside.append(request)
                self._first_passes.update(dict.fromkeys(numbers, request.in_pass))
                noted = _MOST_SET_ASIDE - self._room
                self._room -= len(numbers)
                if self._on_disk and (noted + len(numbers)).bit_length() > noted.bit_length():  # as they double
                    self._save(self._on_disk)
        return self._is_repeating

    def note(self, request: Request, demands: NDArray[np.void]) -> None:
        """Compare a request's demands with the time before, and mark the forms that are likely to recur."""
        choosing.note(demands, request.numbers, len(demands), request.in_pass, self._history)

    def _note_what_is_set_aside(self) -> None:
        for request in self._set_aside:
            self.note(request, request.demands())
        self._set_aside = []

    def _sightings_on_disk(self) -> NDArray[np.void]:
        [content] = self._on_disk.get([self._name]) if self._on_disk else [None]
        sightings = np.frombuffer(b"" if content is None else content.tobytes(), _SIGHTING)
        return sightings[sightings["number"] < len(self._sightings)]  # an earlier run may have had more files

    def _save(self, store: FileStore) -> None:
        """Add to those of other processes, which may have other parts of the pass."""
        self._note_what_is_set_aside()
        numbers = [number for number, in_pass in self._first_passes.items() if in_pass != _EARLIER_RUN]
        own = np.zeros(len(numbers), _SIGHTING)
        own["number"] = numbers
        own["recipes"] = self._sightings["recipes"][numbers]
        others = self._sightings_on_disk()
        sightings = np.concatenate([others[~np.isin(others["number"], numbers)], own])
        store.replace(self._name, sightings[-_MOST_SET_ASIDE:].tobytes())
