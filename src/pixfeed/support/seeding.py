"""Where `seed=None` gets its seed: from torch's global generator if torch is loaded, or else from NumPy's."""

import ctypes
import sys
from typing import Any

import numpy as np

_SEED_LIMIT = 2**63 - 1


def fresh_seed() -> int:
    """Draw a seed from a global generator, so that `torch.manual_seed` or `np.random.seed` governs it."""
    if torch := sys.modules.get("torch"):
        return int(torch.randint(_SEED_LIMIT, (), device="cpu"))
    return int(np.random.randint(_SEED_LIMIT, dtype=np.int64))


def data_loader_worker() -> Any:
    """Return torch's description of the DataLoader worker that this process is, or None if it is not one."""
    data = sys.modules.get("torch.utils.data")
    return data.get_worker_info() if data else None


def _state_of(generator: Any) -> bytes:
    """Return the whole state of one of torch's generators."""
    state = generator.get_state()
    return ctypes.string_at(state.data_ptr(), state.nbytes)  # several times quicker than the way through NumPy


class DrawnSeed:
    """A fresh seed, which can tell whether the user has since seeded torch again, and so expects another.

    Seeding with another number is quick to detect. Detecting the same number takes a microsecond, which is a third of a
    small Pipeline call. So that is checked at the seed's first use, and after that only if `is_watchful`.
    """

    def __init__(self, is_watchful: bool = False) -> None:
        self._is_watchful = is_watchful
        self._is_unused = True
        self._generator = None
        if torch := sys.modules.get("torch"):
            self._generator = torch.default_generator
            self._torch_seed = torch.initial_seed()
            # The same number shows as a return to the generator's first state, or to the one that was drawn from.
            first_state = _state_of(torch.Generator().manual_seed(self._torch_seed))
            self._rewound_states = (first_state, _state_of(self._generator))
        self.value = fresh_seed()

    def is_stale(self) -> bool:
        """Tell whether torch has been seeded since the seed was drawn. Without torch, it never has."""
        generator = self._generator
        if generator is None:
            return False
        if generator.initial_seed() != self._torch_seed:
            return True
        if self._is_watchful or self._is_unused:
            self._is_unused = False
            return _state_of(generator) in self._rewound_states
        return False
