"""The global random generators that users' code draws from: those of `random`, NumPy and torch."""

import ctypes
import os
import random
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import numpy as np

_TWISTER_BYTES = 4 * 625  # NumPy's 624 words, and its position among them

_in_use = threading.RLock()


class _SampleSeed(threading.local):
    """What is known of the sample for which this thread is running users' code, if it is."""

    value: int | None = None  # that the generators were seeded with
    later: Sequence[int] = ()  # the values of the samples that come next
    turns = 0  # how many calls have taken their draws from it


sample_seed = _SampleSeed()


def _renew_lock() -> None:
    """A forked child does not have the thread that may have held the lock."""
    global _in_use
    _in_use = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


class GlobalGenerator(NamedTuple):
    """One library's generator. Its states can be compared."""

    seed: Callable[[int], Any]
    get_state: Callable[[], Any]
    set_state: Callable[[Any], Any]
    draw: Callable[[], Any]


def _numpy_state() -> tuple[Any, ...]:
    """With its words in a list, which can be compared, and which `set_state` takes far faster than an array."""
    name, key, *rest = np.random.get_state()
    return name, np.asarray(key).tolist(), *rest


# The three are all Mersenne Twisters, so each gets another seed, lest they draw the same numbers.
_PYTHON = GlobalGenerator(random.seed, random.getstate, random.setstate, random.random)
_NUMPY = GlobalGenerator(
    lambda seed: np.random.seed(~seed % 2**32), _numpy_state, np.random.set_state, np.random.random
)


def global_generators() -> list[GlobalGenerator]:
    """Return them all. torch's is among them only if torch is loaded."""
    torch = sys.modules.get("torch")
    if torch is None:
        return [_PYTHON, _NUMPY]
    generator = torch.default_generator
    of_torch = GlobalGenerator(
        seed=generator.manual_seed,
        get_state=lambda: generator.get_state().numpy().tobytes(),
        set_state=lambda state: generator.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8)),
        draw=lambda: torch.rand((), device="cpu"),
    )
    return [_PYTHON, _NUMPY, of_torch]


def seed_all(seed: int) -> None:
    """Seed each."""
    for generator in global_generators():
        generator.seed(seed)


def global_states() -> list[Any]:
    """Return the state of each."""
    return [generator.get_state() for generator in global_generators()]


def is_seeded_anew() -> bool:
    """Tell whether users' code has given torch's generator another seed than the sample's. The others do not say."""
    torch = sys.modules.get("torch")
    return torch is not None and sample_seed.value not in (None, torch.default_generator.initial_seed())


def one_at_a_time() -> AbstractContextManager[bool]:
    """Return the lock that is held while users' code, or another library's, draws random numbers."""
    return _in_use


@contextmanager
def generators_kept() -> Iterator[None]:
    """Let one thread at a time seed the generators and draw from them, and then put them back as they were."""
    with _in_use:
        states = [(generator, generator.get_state()) for generator in global_generators()]
        try:
            yield
        finally:
            for generator, state in states:
                generator.set_state(state)


class Mark:
    """Where the generators stand. It is several times quicker to take than their states are."""

    def __init__(self) -> None:
        self._python = random.getstate()
        self._torch = sys.modules["torch"].default_generator
        self._torch_state = self._torch.get_state()
        self._twister = np.random.get_bit_generator()  # type: ignore[attr-defined]
        self._words = self._twisters_words()

    def _twisters_words(self) -> bytes | None:
        is_usual = type(self._twister) is np.random.MT19937
        return ctypes.string_at(self._twister.ctypes.state_address, _TWISTER_BYTES) if is_usual else None

    def rewind_if_moved(self) -> bool:
        """Tell whether any has been drawn from, or may have been. If so, put them back."""
        is_numpy_still = self._words is not None and self._words == self._twisters_words()
        is_torch_still = self._torch_state.equal(self._torch.get_state())
        if is_numpy_still and is_torch_still and self._python == random.getstate():
            return False
        random.setstate(self._python)
        self._torch.set_state(self._torch_state)
        if self._words:
            ctypes.memmove(self._twister.ctypes.state_address, self._words, _TWISTER_BYTES)
        return True
