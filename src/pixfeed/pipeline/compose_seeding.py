"""Call Albumentations' transforms as they are, with draws that come from a seed."""

import random
from collections.abc import Iterator
from typing import Any

import albumentations
import numpy as np

from pixfeed.steps.randomness import next_seed
from pixfeed.support.global_generators import generators_kept, one_at_a_time, sample_seed, seed_all

_WORD_BITS = 64
_SPREAD = 0x9E3779B97F4A7C15F39CC0605CEDC835  # an odd number that takes a seed to all of a generator's 128 bits


class _Generators(random.Random):
    """Both the generators that a transform keeps, on one state. Seeding Python's own takes longer than a flip does."""

    def __init__(self) -> None:
        self.of_numpy = np.random.Generator(np.random.PCG64(0))
        super().__init__()

    def __reduce__(self) -> tuple[Any, ...]:
        return random.Random, (self.random(),)

    def seed(self, seed: Any = None, version: int = 2) -> None:
        scrambled = next_seed.entry(hash(seed))  # or the draws from consecutive seeds would be related
        state = {"state": scrambled * _SPREAD % 2**128, "inc": _SPREAD}
        self.of_numpy.bit_generator.state = {"bit_generator": "PCG64", "state": state, "has_uint32": 0, "uinteger": 0}
        self.gauss_next = None

    def random(self) -> float:
        return self.of_numpy.random()

    def getrandbits(self, count: int, /) -> int:
        bits = 0
        for _ in range(0, count, _WORD_BITS):
            bits = bits << _WORD_BITS | self.of_numpy.bit_generator.random_raw()
        return bits >> -count % _WORD_BITS

    def getstate(self) -> tuple[Any, ...]:
        return self.of_numpy.bit_generator.state, self.gauss_next

    def setstate(self, state: tuple[Any, ...]) -> None:
        self.of_numpy.bit_generator.state, self.gauss_next = state


class Seeded:
    """One transform or composition, which may also be in use elsewhere. Threads take turns at it."""

    def __init__(self, transform: Any) -> None:
        self._transform = transform
        self._generators = _Generators()
        everything = list(_with_all_that_it_holds(transform))
        self._drawers = [one for one in everything if hasattr(one, "py_random")]
        self._has_users_code = not all(map(_is_albumentations_own, everything))
        self._goes_by_chance = all(
            getattr(type(transform), method, None) is getattr(albumentations.BasicTransform, method, 0)
            for method in ("__call__", "should_apply")
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Seeded, (self._transform,)

    def __call__(self, keywords: dict[str, Any], seed: int) -> dict[str, Any]:
        transform = self._transform
        generators = self._generators
        with one_at_a_time():
            generators.seed(seed)
            for one in self._drawers:
                if one.py_random is not generators:
                    one.set_random_state(generators.of_numpy, generators)
            # Users' code may draw from the global generators too. In a loader's worker, those go by the sample already.
            if not self._has_users_code or sample_seed.value is not None:
                return transform(**keywords)  # type: ignore[no-any-return]
            if self._goes_by_chance:  # which is drawn first, since seeding those takes long
                if generators.random() >= transform.p:
                    return keywords
                keywords = keywords | {"force_apply": True}
            with generators_kept():
                seed_all(seed)
                return transform(**keywords)  # type: ignore[no-any-return]


def _with_all_that_it_holds(transform: Any) -> Iterator[Any]:
    yield transform
    if isinstance(transform, albumentations.BaseCompose):
        for child in transform.transforms:
            yield from _with_all_that_it_holds(child)


def _is_albumentations_own(transform: Any) -> bool:
    return type(transform).__module__.startswith("albumentations.") and not isinstance(transform, albumentations.Lambda)
