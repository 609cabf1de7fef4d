"""What torchrun, MPI or Slurm say about this process: its rank, and how many others share its cores and memory.

A job has up to two levels. A cluster's launcher, MPI or Slurm, starts tasks, and may bind each to cores of its own.
Each task may then start several ranks, as torchrun does, and those share the task's cores.
"""

import multiprocessing
import os
import re
import sys
from typing import Any, NamedTuple

from pixfeed.system.machine import bound_cores, container_cores, core_quota

_USUAL_RANKS_PER_MACHINE = 8


class _Launcher(NamedTuple):
    """The names of the environment variables in which a launcher gives a process its rank and the world size."""

    rank: str
    world_size: str


_TORCH = _Launcher("RANK", "WORLD_SIZE")
_OPEN_MPI = _Launcher("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")
_MPICH = _Launcher("PMI_RANK", "PMI_SIZE")
_SLURM = _Launcher("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")
_INNERMOST_FIRST = (_TORCH, _OPEN_MPI, _MPICH, _SLURM)  # each comes before those that may start it


class _Tasks(NamedTuple):
    """The processes that a cluster's launcher started."""

    total: int
    on_this_machine: int
    # The cores of one task, and of all those on this machine, where the launcher says.
    cores_each: int | None = None
    cores_together: int | None = None


def _number(variable: str) -> int | None:
    """Return an environment variable's value, or None unless it is set to a whole number."""
    value = os.environ.get(variable, "")
    return int(value) if value.isdigit() else None


def _guess_ranks_here(total: int) -> int:
    """Guess how many of a job's processes are on this machine, for when nothing says."""
    return min(total, _USUAL_RANKS_PER_MACHINE)


def process_group() -> Any:
    """Return the module torch.distributed if it is running, or else None. It cannot be unless it is imported."""
    module = sys.modules.get("torch.distributed")
    if module and module.is_available() and module.is_initialized():
        return module
    return None


def rank_and_world_size() -> tuple[int | None, int]:
    """Return this process's rank and the number of ranks, from the process group or else the innermost launcher.

    The rank is None if that launcher gives only a world size.
    """
    if group := process_group():
        return group.get_rank(), group.get_world_size()
    for launcher in _INNERMOST_FIRST:
        if world_size := _number(launcher.world_size):
            rank = _number(launcher.rank) if world_size > 1 else 0
            return rank, world_size
    return 0, 1


def _slurm_tasks_here() -> int | None:
    """Return the number of Slurm's tasks on this machine. It lists every node's, and writes 4,4,4,2 as "4(x3),2"."""
    this_node = _number("SLURM_NODEID") or 0
    nodes_seen = 0
    for count, repeats in re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", "")):
        nodes_seen += int(repeats or 1)
        if this_node < nodes_seen:
            return int(count)
    return None


def _tasks() -> _Tasks | None:
    """Return what MPI or Slurm says about its tasks, or None if neither started this process."""
    # MPI is asked first. mpirun starts its helpers through Slurm, so under it Slurm's variables describe those.
    if total := _number(_OPEN_MPI.world_size):
        here = _number("OMPI_COMM_WORLD_LOCAL_SIZE") or _guess_ranks_here(total)
        return _Tasks(total, here)
    if here_by_mpich := _number("MPI_LOCALNRANKS"):
        total = _number(_MPICH.world_size) or here_by_mpich
        return _Tasks(total, here_by_mpich)
    if total := _number(_SLURM.world_size) or _number(_MPICH.world_size):
        here = _slurm_tasks_here() or _guess_ranks_here(total)
        return _Tasks(total, here, _number("SLURM_CPUS_PER_TASK"), _number("SLURM_CPUS_ON_NODE"))
    return None


def _ranks_in_this_task(world_size: int) -> int | None:
    """Return how many ranks share this one's task, or None if nothing says whether the others are on this machine."""
    tasks = _tasks()
    local_world_size = _number("LOCAL_WORLD_SIZE")
    is_under_torchrun = "TORCHELASTIC_RUN_ID" in os.environ
    if local_world_size and (is_under_torchrun or not tasks):
        return local_world_size
    if tasks:  # scripts often copy its numbers into torch's variables, so those cannot be taken at their word
        return max(world_size // tasks.total, 1)
    if "LOCAL_RANK" in os.environ or multiprocessing.parent_process():
        return _guess_ranks_here(world_size)
    return None


def ranks_sharing_memory(world_size: int) -> int:
    """Return how many ranks are on this machine.

    In doubt it errs high, since a cache that is too small does less harm than one that is too large.
    """
    tasks = _tasks()
    tasks_here = tasks.on_this_machine if tasks else 1
    ranks_per_task = _ranks_in_this_task(world_size) or _guess_ranks_here(world_size)
    return tasks_here * ranks_per_task


def cores_for_this_rank(world_size: int) -> int:
    """Return this rank's share of the machine's cores.

    In doubt it errs high, since a few threads too many do less harm than too few.
    """
    tasks = _tasks() or _Tasks(total=1, on_this_machine=1)
    cores = bound_cores()
    cores_together = tasks.cores_together or container_cores()
    if tasks.cores_each:
        cores = min(cores, tasks.cores_each)
    elif cores <= cores_together:  # tasks may be bound to cores of their own, to a shared socket, or not at all
        cores = min(cores, cores_together // tasks.on_this_machine)
    cores_of_task = min(cores, core_quota() / tasks.on_this_machine)
    ranks_in_task = _ranks_in_this_task(world_size) or 1
    return max(int(cores_of_task // ranks_in_task), 1)
