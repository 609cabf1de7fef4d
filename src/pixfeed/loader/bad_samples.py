"""What `on_error="replace"` puts up with."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pixfeed.errors import SampleError
from pixfeed.loader.order import Order

_ALWAYS_ALLOWED = 10  # bad samples
_ALLOWED_SHARE = 0.01  # of the source
_MOST_TRIES = 200  # at one position


class Replaced(NamedTuple):
    """A position in a pass whose sample was bad, and so has a stand-in."""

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
    count = len({one.error.index for one in replaced})
    if count > _allowed(order):
        raise too_many(last.error, f"At least {count:,} of {order.size:,} samples are bad")


class BadSampleLog:
    """The bad samples whose stand-ins have been delivered, each once."""

    def __init__(self) -> None:
        self.errors: dict[int | None, SampleError] = {}
        self._by_pass = Counter[int]()

    def add(self, replaced: Sequence[Replaced], pass_number: int, order: Order) -> None:
        for _, error in replaced:
            if error.index not in self.errors:
                self._by_pass[pass_number] += 1
            self.errors[error.index] = error
            # One of many ranks sees few of the bad samples, so its own share counts too, with room for chance.
            in_share = _ALWAYS_ALLOWED + 2 * _ALLOWED_SHARE * order.size / order.world_size
            if len(self.errors) > _allowed(order) or self._by_pass[pass_number] > in_share:
                raise too_many(error, f"This process has met {len(self.errors):,} bad samples of {order.size:,}")
