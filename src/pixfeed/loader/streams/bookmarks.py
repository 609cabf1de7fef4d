"""The bookmarks that a loader knows: its own latest, the other ranks', and those of a loaded state."""

from typing import Any

from pixfeed.loader.streams.board import Board
from pixfeed.loader.streams.dealing import share_of
from pixfeed.loader.streams.feed import Bookmark

_PASSES_KEPT = 8
_EARLIER_KEPT = 2  # for a rank that saves while this one has moved on


class Bookmarks:
    """The bookmarks of the latest passes, by rank.

    Reading from any bookmark at or before a position leads there, as reading from the start of the pass does. The
    *best* is the latest of those, which leaves the least to read.
    """

    def __init__(self, board: Board) -> None:
        self._board = board
        self._by_pass: dict[str, dict[int, list[Bookmark]]] = {}  # and then by rank

    def _of_pass(self, seed: int, pass_number: int) -> dict[int, list[Bookmark]]:
        name = f"{seed}/{pass_number}"
        self._by_pass[name] = self._by_pass.pop(name, {})
        if len(self._by_pass) > _PASSES_KEPT:
            del self._by_pass[next(iter(self._by_pass))]
        return self._by_pass[name]

    def note(self, seed: int, pass_number: int, held: list[Bookmark]) -> None:
        """Keep the bookmarks of the blocks that this rank has in memory, and tell the other ranks."""
        rank = self._board.ranks.rank
        by_rank = self._of_pass(seed, pass_number)
        known = by_rank.get(rank, [])
        if held and held[-1] not in known:
            by_rank[rank] = [one for one in known if one.start < held[0].start][-_EARLIER_KEPT:] + held
            self._board.post(f"bookmarks/{seed}/{pass_number}/{rank}", [one.to_json() for one in by_rank[rank]])

    def own(self, seed: int, pass_number: int, position: int) -> Bookmark:
        """The best bookmark from which this rank gets to a position."""
        rank = self._board.ranks.rank
        return self._best(self._of_pass(seed, pass_number).get(rank, []), rank, position) or Bookmark()

    def _best(self, bookmarks: list[Bookmark], rank: int, position: int) -> Bookmark | None:
        taken = share_of(position, rank, self._board.ranks.world_size)
        return max((one for one in bookmarks if one.start <= taken), key=lambda one: one.start, default=None)

    def saved(self, seed: int, pass_number: int, position: int) -> list[Any]:
        """What a state holds: each rank's best bookmark, or None where none is known."""
        ranks = range(self._board.ranks.world_size)
        by_rank = self._of_pass(seed, pass_number)
        posted = self._board.read([f"bookmarks/{seed}/{pass_number}/{rank}" for rank in ranks])
        chosen = []
        for rank in ranks:
            candidates = by_rank.get(rank, []) + [Bookmark.from_json(one) for one in (posted[rank] if posted else ())]
            best = self._best(candidates, rank, position)
            chosen.append(best.to_json() if best else None)
        return chosen

    def load(self, seed: int, pass_number: int, saved: list[Any]) -> None:
        """Take over a state's bookmarks."""
        loaded = {rank: [Bookmark.from_json(one)] for rank, one in enumerate(saved) if one}
        self._of_pass(seed, pass_number).update(loaded)
