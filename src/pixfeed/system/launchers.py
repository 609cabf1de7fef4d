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

# Each launcher's variables for the rank and the world size. An inner launcher comes before those that may start it.
_TORCH = ("RANK", "WORLD_SIZE")
_OPEN_MPI = ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")
_MPICH = ("PMI_RANK", "PMI_SIZE")
_SLURM = ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")
_USUAL_RANKS_PER_MACHINE = 8


class _Tasks(NamedTuple):
    """The processes that a cluster's launcher started."""

    total: int
    on_this_machine: int
    cores_each: int | None = None  # where the launcher says
    cores_together: int | None = None


def _number(variable: str) -> int | None:
    value = os.environ.get(variable, "")
    return int(value) if value.isdigit() else None


def process_group() -> Any:
    """torch.distributed, if it is running. It cannot be unless it is imported."""
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def rank_and_world_size() -> tuple[int | None, int]:
    """By the process group, or else the innermost launcher. The rank is None if that gives only a world size."""
    if group := process_group():
        return group.get_rank(), group.get_world_size()
    for rank, size in (_TORCH, _OPEN_MPI, _MPICH, _SLURM):
        if world_size := _number(size):
            return _number(rank) if world_size > 1 else 0, world_size
    return 0, 1


def _slurm_tasks_here() -> int | None:
    """Slurm lists every node's count, and writes 4,4,4,2 as "4(x3),2"."""
    node = _number("SLURM_NODEID") or 0
    for count, repeats in re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", "")):
        node -= int(repeats or 1)
        if node < 0:
            return int(count)
    return None


def _tasks() -> _Tasks | None:
    # mpirun starts its helpers through Slurm, so under it Slurm's variables describe those, and not the ranks.
    if total := _number(_OPEN_MPI[1]):
        return _Tasks(total, _number("OMPI_COMM_WORLD_LOCAL_SIZE") or min(total, _USUAL_RANKS_PER_MACHINE))
    if here := _number("MPI_LOCALNRANKS"):
        return _Tasks(_number(_MPICH[1]) or here, here)
    if total := _number(_SLURM[1]) or _number(_MPICH[1]):
        here = _slurm_tasks_here() or min(total, _USUAL_RANKS_PER_MACHINE)
        return _Tasks(total, here, _number("SLURM_CPUS_PER_TASK"), _number("SLURM_CPUS_ON_NODE"))
    return None


def _ranks_in_this_task(world_size: int) -> int | None:
    """None if nothing says whether the other ranks are on this machine."""
    tasks = _tasks()
    local = _number("LOCAL_WORLD_SIZE")
    if local and (not tasks or "TORCHELASTIC_RUN_ID" in os.environ):
        return local
    if tasks:  # scripts often copy its numbers into torch's variables, so those cannot be taken at their word
        return max(world_size // tasks.total, 1)
    if "LOCAL_RANK" in os.environ or multiprocessing.parent_process():
        return min(world_size, _USUAL_RANKS_PER_MACHINE)
    return None


def ranks_sharing_memory(world_size: int) -> int:
    """In doubt it errs high, since a cache that is too small does less harm than one that is too large."""
    tasks = _tasks()
    in_task = _ranks_in_this_task(world_size) or min(world_size, _USUAL_RANKS_PER_MACHINE)
    return in_task * (tasks.on_this_machine if tasks else 1)


def cores_for_this_rank(world_size: int) -> int:
    """In doubt it errs high, since a few threads too many do less harm than too few."""
    tasks = _tasks() or _Tasks(1, 1)
    cores = bound_cores()
    together = tasks.cores_together or container_cores()
    if tasks.cores_each:
        cores = min(cores, tasks.cores_each)
    elif cores <= together:  # tasks may be bound to cores of their own, to a socket that they share, or not at all
        cores = min(cores, together // tasks.on_this_machine)
    of_task = min(cores, core_quota() / tasks.on_this_machine)
    return max(int(of_task // (_ranks_in_this_task(world_size) or 1)), 1)
