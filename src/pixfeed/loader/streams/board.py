"""Where a job's ranks tell each other what they have found out about a stream."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pixfeed.loader.ranks import Ranks, job_store, store_key


@dataclass(frozen=True)
class Board:
    """Named values in torch.distributed's store. Where that is not running, none is ever found.

    It holds only what any rank could work out by reading, so nobody waits for it, and it changes no batch.
    """

    ranks: Ranks
    topic: str  # a digest of the stream

    def post(self, name: str, value: Any) -> None:
        if self.ranks.can_confer:
            job_store().set(store_key(self.topic, name), json.dumps(value))

    def read(self, names: Sequence[str]) -> list[Any]:
        """The values of all these names, or of none if one is missing."""
        keys = [store_key(self.topic, name) for name in names]
        if self.ranks.can_confer and job_store().check(keys):
            return [json.loads(value) for value in job_store().multi_get(keys)]
        return []
