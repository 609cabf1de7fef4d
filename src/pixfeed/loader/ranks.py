"""Where a loader stands among the ranks of a job, and how it keeps in step with theirs."""

import itertools
import json
import os
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

from pixfeed.support.arguments import flag, whole
from pixfeed.support.seeding import data_loader_worker
from pixfeed.system.launchers import cores_for_this_rank, process_group, rank_and_world_size, ranks_sharing_memory

_POLL_SECONDS = 0.01
_seed_numbers = itertools.count()
_loader_numbers = itertools.count()

IN_WORKERS = (
    "A pixfeed Loader has its own threads: iterate it directly, or give the DataLoader num_workers=0. To shard one by "
    "hand, make it inside the worker, with rank= and world_size="
)


def job_store() -> Any:
    """Where the ranks of the running process group can leave values for each other."""
    return process_group().distributed_c10d._get_default_store()


def store_key(*parts: object) -> str:
    attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    return "/".join(map(str, ("pixfeed", attempt, *parts)))


@dataclass(frozen=True)
class Ranks:
    """This process's place among those that share a source's samples."""

    rank: int
    world_size: int
    detected: bool  # taken from the launch, not given or turned off

    @property
    def on_this_machine(self) -> int:
        return ranks_sharing_memory(max(self.world_size, rank_and_world_size()[1]))

    @property
    def cores(self) -> int:
        return cores_for_this_rank(max(self.world_size, rank_and_world_size()[1]))

    @property
    def can_confer(self) -> bool:
        """Whether these are the ranks of a running process group. A forked worker must not use its parent's."""
        is_group = bool(process_group()) and rank_and_world_size() == (self.rank, self.world_size)
        return is_group and self.world_size > 1 and not data_loader_worker()

    def check_still_true(self) -> None:
        """Refuse a loader that was made before the job's process group, and so would not be sharded."""
        if not self.detected:
            return
        _, now = rank_and_world_size()
        if now > 1 and now != self.world_size:
            raise RuntimeError(
                f"this loader was made for {self.world_size} process, but the job now has {now}. "
                "Make it after init_process_group with distributed=True, or give it distributed=False"
            )

    def common_seed(self, own: int) -> int:
        """A seed that is the same on all ranks: rank 0's own, or 0 where they cannot ask each other."""
        if self.world_size == 1:
            return own
        if self.can_confer:
            return self._seed_of_rank_zero(own)
        if worker := data_loader_worker():
            if self.world_size != worker.num_workers:
                raise ValueError(
                    "the DataLoader workers of several ranks cannot agree on a fresh seed, so every epoch would be the "
                    "same. Give seed=, and call set_epoch"
                )
            return int(worker.seed - worker.id)  # the DataLoader draws this for each epoch
        return 0

    def _seed_of_rank_zero(self, own: int) -> int:
        store = job_store()
        key = store_key("seed", next(_seed_numbers))
        if self.rank == 0:
            store.set(key, str(own))
        deadline = time.monotonic() + store.timeout.total_seconds()
        while not store.check([key]):  # the store's own wait is deaf to Ctrl-C
            if time.monotonic() > deadline:
                raise RuntimeError(
                    f"rank {self.rank} has waited {store.timeout} for rank 0's seed. Make each sharded loader on every "
                    "rank, or give it seed="
                )
            time.sleep(_POLL_SECONDS)
        return int(store.get(key))


def ranks_of_launch() -> Ranks:
    """For a loader whose samples somebody else shares out."""
    rank, world_size = rank_and_world_size()
    return Ranks(rank or 0, world_size, detected=False)


def resolve_ranks(distributed: bool | None, rank: int | None, world_size: int | None, is_sampled: bool) -> Ranks:
    """From the Loader's arguments of the first three names, and from the launcher."""
    if is_sampled:
        if distributed or rank is not None or world_size is not None:
            raise ValueError("a sampler shares the samples out itself, so leave out distributed, rank and world_size")
        return ranks_of_launch()
    if rank is not None or world_size is not None:
        if rank is None or world_size is None or distributed is False:
            raise ValueError("give both rank and world_size, and leave out distributed=False")
        world_size = whole("world_size", world_size)
        return Ranks(whole("rank", rank, 0, world_size - 1), world_size, detected=False)
    if distributed is not None and not flag("distributed", distributed):
        return Ranks(0, 1, detected=False)
    rank, world_size = rank_and_world_size()
    worker = data_loader_worker()
    if worker and (worker.num_workers > 1 or world_size > 1):
        raise ValueError(f"this is one of a DataLoader's workers, and each would give the same samples. {IN_WORKERS}")
    if distributed is None and world_size > 1:
        raise ValueError(
            f"this is one of {world_size} processes, so say how the loader should behave: distributed=True gives each "
            "its own share of the samples, as training needs; distributed=False gives each all of them"
        )
    if rank is None:
        raise ValueError(
            f"the job has {world_size} processes, but RANK is not set; make the loader after init_process_group"
        )
    return Ranks(whole("the launcher's rank", rank, 0, world_size - 1), world_size, detected=True)


class Agreement:
    """Compares a loader's settings between ranks through torch.distributed's store. No rank ever waits for another.

    The first rank to reach a moment writes its settings, and the later ones find them there. Moments are counted from
    the last `set_epoch` or `load_state_dict`, so one rank may look at a batch by itself before training begins.
    """

    def __init__(self, ranks: Ranks) -> None:
        self._ranks = ranks
        self._number: int | None = None
        self._restarts = 0
        self._moments: Counter[str] = Counter()

    def restart(self) -> None:
        self._restarts += 1
        self._moments.clear()

    def check(self, moment: str, settings: dict[str, Any]) -> None:
        self._number = next(_loader_numbers) if self._number is None else self._number
        self._moments[moment] += 1
        key = store_key(self._number, self._restarts, moment, self._moments[moment])
        other, theirs = json.loads(job_store().compare_set(key, "", json.dumps([self._ranks.rank, settings])))
        differences = [
            f"{name} {value} here, {theirs.get(name)} there"
            for name, value in settings.items()
            if value != theirs.get(name)
        ]
        if differences:
            raise RuntimeError(
                f"rank {self._ranks.rank} disagrees with rank {other}, so their samples would overlap: "
                f"{'; '.join(differences)}. Make the sharded loaders in the same order on every rank, with the same "
                "seed, source and epoch; pixfeed varies the draws"
            )
