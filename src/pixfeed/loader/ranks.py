"""Where this process stands in a multi-process job, and whether the others agree with it."""

import itertools
import json
import os
import sys
from collections import Counter
from dataclasses import dataclass
from typing import Any

from pixfeed.arguments import flag, whole

# Each launcher's variables for the rank, the world size, and the ranks on this machine.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_TASKS_PER_NODE"),
)
_USUAL_RANKS_PER_MACHINE = 8
_loader_numbers = itertools.count()


def _process_group() -> Any:
    """torch.distributed, if it is running. It cannot be unless it is imported."""
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def _launch() -> tuple[int | None, int]:
    if group := _process_group():
        return group.get_rank(), group.get_world_size()
    for rank, world_size, _ in _LAUNCHERS:
        if int(os.environ.get(world_size) or 1) > 1:
            return int(os.environ[rank]) if rank in os.environ else None, int(os.environ[world_size])
    return 0, 1


@dataclass(frozen=True)
class Ranks:
    rank: int
    world_size: int
    detected: bool  # taken from the launch, not given or turned off

    @property
    def on_this_machine(self) -> int:
        for _, _, local in _LAUNCHERS:
            if digits := "".join(itertools.takewhile(str.isdigit, os.environ.get(local, ""))):  # Slurm writes "4(x2)"
                return max(int(digits), 1)
        return min(max(self.world_size, _launch()[1]), _USUAL_RANKS_PER_MACHINE)

    def check_still_true(self) -> None:
        if self.detected and (now := _launch()[1]) > 1 and now != self.world_size:
            raise RuntimeError(
                f"this loader was made for {self.world_size} process, but the job now has {now}. "
                "Make it after init_process_group with distributed=True, or give it distributed=False"
            )


def resolve_ranks(distributed: bool | None, rank: int | None, world_size: int | None) -> Ranks:
    if rank is not None or world_size is not None:
        if rank is None or world_size is None or distributed is False:
            raise ValueError("give both rank and world_size, and leave out distributed=False")
        world_size = whole("world_size", world_size)
        return Ranks(whole("rank", rank, 0, world_size - 1), world_size, detected=False)
    if distributed is not None and not flag("distributed", distributed):
        return Ranks(0, 1, detected=False)
    rank, world_size = _launch()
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

    @property
    def applies(self) -> bool:
        group, ranks = _process_group(), self._ranks
        return bool(group) and ranks.world_size > 1 and _launch() == (ranks.rank, ranks.world_size)

    def restart(self) -> None:
        self._restarts += 1
        self._moments.clear()

    def check(self, moment: str, settings: dict[str, Any]) -> None:
        self._number = next(_loader_numbers) if self._number is None else self._number
        self._moments[moment] += 1
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        key = f"pixfeed/{attempt}/{self._number}/{self._restarts}/{moment}/{self._moments[moment]}"
        store = _process_group().distributed_c10d._get_default_store()
        other, theirs = json.loads(store.compare_set(key, "", json.dumps([self._ranks.rank, settings])))
        if differences := [
            f"{name} {value} here, {theirs.get(name)} there"
            for name, value in settings.items()
            if value != theirs.get(name)
        ]:
            raise RuntimeError(
                f"rank {self._ranks.rank} disagrees with rank {other}, so their samples would overlap: "
                f"{'; '.join(differences)}. Give every rank the same seed, source and pass; pixfeed varies the draws"
            )
