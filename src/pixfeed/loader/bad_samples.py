"""What `on_error="replace"` puts up with."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pixfeed.errors import SampleError
from pixfeed.loader.order import Order

_ALWAYS_ALLOWED, _ALLOWED_SHARE = 10, 0.01
_MOST_TRIES = 200  # at one position


class Replaced(NamedTuple):
    position: int
    error: SampleError


def _allowed(order: Order) -> float:
    return max(_ALWAYS_ALLOWED, _ALLOWED_SHARE * order.size)


def too_many(error: SampleError, count: str) -> SampleError:
    return SampleError(error.name, error.index, f'{error.cause}. {count}, which is too many for on_error="replace"')


def check_worth_trying(replaced: Sequence[Replaced], order: Order) -> None:
    """Give up quickly where nothing can be read, as when a disk is gone."""
    last = replaced[-1]
    if max(Counter(one.position for one in replaced).values()) >= _MOST_TRIES:
        raise too_many(last.error, f"{_MOST_TRIES} samples in a row are bad")
    if (count := len({one.error.index for one in replaced})) > _allowed(order):
        raise too_many(last.error, f"At least {count:,} of {order.size:,} samples are bad")


class Ledger:
    """The bad samples whose stand-ins have been delivered, each once."""

    def __init__(self) -> None:
        self.errors: dict[int | None, SampleError] = {}
        self._by_pass = Counter[int]()

    def add(self, replaced: Sequence[Replaced], pass_number: int, order: Order) -> None:
        for _, error in replaced:
            self._by_pass[pass_number] += error.index not in self.errors
            self.errors[error.index] = error
            # One of many ranks sees few of the bad samples, so its own share counts too, with room for chance.
            in_share = _ALWAYS_ALLOWED + 2 * _ALLOWED_SHARE * order.size / order.world_size
            if len(self.errors) > _allowed(order) or self._by_pass[pass_number] > in_share:
                raise too_many(error, f"This process has met {len(self.errors):,} bad samples of {order.size:,}")
