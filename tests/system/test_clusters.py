"""Ranks, threads and memory under each launcher, with the variables that its own manual lists."""

import errno
import os

import numpy as np
import pytest
from helpers import epoch_bytes, write

import pixfeed as pf
from pixfeed.system import machine

SOURCE = pf.Arrays(np.zeros((64, 4, 4, 3), np.uint8))


def slurm(tasks, per_node, **others):
    return {"SLURM_PROCID": 0, "SLURM_STEP_NUM_TASKS": tasks, "SLURM_STEP_TASKS_PER_NODE": per_node, **others}


def open_mpi(ranks, here):
    return {"OMPI_COMM_WORLD_RANK": 0, "OMPI_COMM_WORLD_SIZE": ranks, "OMPI_COMM_WORLD_LOCAL_SIZE": here}


def torchrun(ranks, here):
    return {"RANK": 0, "WORLD_SIZE": ranks, "LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": here, "TORCHELASTIC_RUN_ID": "a"}


# The variables, the cores that this process is bound to on a machine of 96, and then its threads and the world size.
LAUNCHES = {
    "srun, bound": (slurm(8, 8, SLURM_CPUS_PER_TASK=12), 12, 12, 8),
    "srun, not bound": (slurm(8, 8, SLURM_CPUS_PER_TASK=12), 96, 12, 8),
    "srun on whole nodes": (slurm(10, "4(x2),2", SLURM_NODEID=2, SLURM_CPUS_ON_NODE=96), 96, 48, 10),
    "srun of torchrun": (slurm(2, "1(x2)", SLURM_CPUS_PER_TASK=96) | torchrun(16, 8), 96, 12, 16),
    "srun of separate torchruns": (slurm(4, 4, SLURM_CPUS_PER_TASK=24, SLURM_PROCID=3) | torchrun(1, 1), 24, 24, 1),
    "one task that spawns": (slurm(1, 1) | {"RANK": 0, "WORLD_SIZE": 8, "LOCAL_RANK": 0}, 96, 12, 8),
    "sbatch with no srun": ({"SLURM_PROCID": 0, "SLURM_NTASKS": 8}, 96, 96, 1),
    "mpirun, cores for each": (open_mpi(4, 4), 8, 8, 4),
    "mpirun, a socket for each four": (open_mpi(16, 8), 48, 12, 16),
    "mpirun inside Slurm": (slurm(2, "1(x2)", SLURM_CPUS_PER_TASK=96) | open_mpi(16, 8), 96, 12, 16),
    "torchrun": (torchrun(8, 4), 96, 24, 8),
    "a pod for each rank": ({"RANK": 0, "WORLD_SIZE": 8}, 8, 8, 8),
}


@pytest.mark.parametrize("launch", LAUNCHES)
def test_cores_are_divided_once(launch, monkeypatch, tmp_path):
    variables, bound, threads, world_size = LAUNCHES[launch]
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(machine, "ROOT", tmp_path)
    monkeypatch.setattr(os, "cpu_count", lambda: 96)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(bound)), raising=False)
    monkeypatch.setattr("multiprocessing.parent_process", lambda: None)
    loader = pf.Loader(SOURCE, distributed=True)
    assert (loader.threads, loader.world_size) == (threads, world_size)


def test_shared_memory_and_the_throttle_count_against_a_container(monkeypatch, tmp_path):
    group = {"memory.max": "max", "memory.high": "1000", "memory.stat": "anon 300\nfile 600\nshmem 500"}
    write(tmp_path, {"proc/self/cgroup": "0::/", **{f"sys/fs/cgroup/{name}": text for name, text in group.items()}})
    monkeypatch.setattr(machine, "ROOT", tmp_path)
    assert machine.free_memory() == 200


def test_a_home_folder_with_no_locks(folder, monkeypatch, tmp_path):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("fcntl.flock", refuse)
    loader, plain = (pf.Loader(folder, pf.RandomCrop(9), rank=0, world_size=2, cache=c) for c in ("index", None))
    assert [epoch_bytes(loader) for _ in range(2)] == [epoch_bytes(plain) for _ in range(2)]
