"""Users' code runs in worker processes, or a call at a time in this one, and is seeded for each sample."""

import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import torch
from for_torch.data_sets import Function, draws

import pixfeed as pf

BLANK = np.zeros((4, 4, 3), np.uint8)


def labels_of(loader):
    return np.concatenate([batch["label"] for batch in loader])


def test_draws_depend_on_the_seed_the_pass_and_the_position_alone():
    dataset = Function(lambda index: (BLANK, draws(index)))
    loader = pf.Loader(dataset, batch_size=5, seed=1, workers=2)
    first, second = labels_of(loader), labels_of(loader)
    assert len(np.unique([first, second])) == 2 * 12 * 3
    assert np.array_equal(labels_of(pf.Loader(dataset, batch_size=2, seed=1, workers=0)), first)
    halves = [labels_of(pf.Loader(dataset, batch_size=6, seed=1, rank=rank, world_size=2)) for rank in (0, 1)]
    assert np.array_equal(np.concatenate(halves), first)

    loader.set_epoch(1)
    next(iter(loader))
    resumed = pf.Loader(dataset, batch_size=5, workers=1)
    resumed.load_state_dict(loader.state_dict())
    assert np.array_equal(labels_of(resumed), second[5:])


def test_with_no_workers_the_code_runs_on_the_loops_thread_and_leaves_its_generators_alone():
    threads = set()
    dataset = Function(lambda index: (BLANK, threads.add(threading.get_ident()) or draws(index)))
    loader = pf.Loader(dataset, batch_size=2, workers=0, seed=0)

    def numbers(steps):
        random.seed(0), np.random.seed(0), torch.manual_seed(0)
        return torch.stack([draws(0) for _ in steps])

    assert torch.equal(numbers(loader), numbers(range(6)))
    assert threads == {threading.get_ident()}


def test_a_file_that_is_open_already_has_a_position_for_each_worker(tmp_path):
    (tmp_path / "numbers").write_bytes(np.arange(200).tobytes())
    with open(tmp_path / "numbers", "rb", buffering=0) as file:

        def read(index):
            file.seek(8 * index)
            time.sleep(0.001)
            return BLANK, int.from_bytes(file.read(8), "little")

        assert labels_of(pf.Loader(Function(read, 200), batch_size=20, workers=3)).tolist() == list(range(200))


def test_the_data_set_is_not_used_in_this_process_before_its_workers_are_forked():
    users = []
    dataset = Function(lambda index: {"image": BLANK, "mask": np.full((4, 4), users.append(index) or 3)})
    assert [batch["mask"][0, 0, 0] for batch in pf.Loader(dataset, pf.Pad(1), batch_size=6, workers=2)] == [255, 255]
    assert users == []


def test_each_epoch_sees_the_data_set_as_it_is_then():
    dataset = Function(lambda _: (BLANK, dataset.epoch))
    dataset.epoch = 0
    loader = pf.Loader(dataset, batch_size=4, workers=2)
    for dataset.epoch in range(3):
        assert set(labels_of(loader)) == {dataset.epoch}


@pytest.mark.parametrize("on_error", ["raise", "replace"])
def test_a_worker_that_dies_names_its_sample(on_error):
    dataset = Function(lambda index: os._exit(3) if index == 7 else (BLANK, 0))
    with pytest.raises(pf.SampleError, match=r"Function\[7\] \(sample 7\): its worker process died, with exit code 3"):
        list(pf.Loader(dataset, batch_size=3, workers=2, on_error=on_error))
    assert multiprocessing.active_children() == []


def test_a_result_that_cannot_be_sent_says_so():
    dataset = Function(lambda index: {"image": BLANK, "lock": threading.Lock()})
    with pytest.raises(pf.SampleError, match="cannot pickle"):
        list(pf.Loader(dataset, workers=1))
    assert len(list(pf.Loader(dataset, workers=0))) == 12


@pytest.mark.parametrize("end", ["finished", "closed", "dropped"])
def test_no_worker_outlives_its_iteration(end):
    loader = pf.Loader(Function(lambda _: BLANK), batch_size=12 if end == "finished" else 1, workers=2)
    batches = iter(loader)
    next(batches)
    assert len(multiprocessing.active_children()) == (0 if end == "finished" else 2)
    if end == "closed":
        loader.close()
    elif end == "dropped":
        del batches
    assert multiprocessing.active_children() == []


STUCK = """
import os, signal, time, numpy as np, pixfeed as pf
signal.signal(signal.SIGINT, signal.default_int_handler)  # a test run in the background inherits another
class Stuck:
    def __len__(self): return 4
    def __getitem__(self, index):
        if index: print(os.getpid(), flush=True); time.sleep(600)
        return np.zeros((4, 4, 3), np.uint8)
list(pf.Loader(Stuck(), workers=1))
"""


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_stuck_worker_ends_with_its_parent(how):
    with subprocess.Popen([sys.executable, "-c", STUCK], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as script:
        assert int(script.stdout.readline()) != script.pid
        script.send_signal(how)
        assert script.communicate(timeout=60)[0] == b""  # the pipe closes only once the worker has gone too


def test_large_results_take_no_room_in_dev_shm_and_hold_no_descriptors():
    loader = pf.DataLoader(Function(lambda index: torch.full((3, 64, 64), index), 60), 2, num_workers=2)
    descriptors = len(os.listdir("/dev/fd"))
    kept = list(loader)
    assert torch.cat(kept)[:, 0, 0, 0].tolist() == list(range(60))
    assert not any(batch.is_shared() for batch in kept)
    assert len(os.listdir("/dev/fd")) < descriptors + 10


@pytest.mark.parametrize("seed", [None, 3])
def test_a_pipeline_in_a_data_set_draws_by_the_sample(seed):
    pipeline = pf.Pipeline(pf.RandomCrop(1), seed=seed)
    ramp = np.arange(900, dtype=np.float32).reshape(30, 30, 1)
    dataset = Function(lambda _: (BLANK, pipeline(ramp).item()))
    first, second = (labels_of(pf.Loader(dataset, batch_size=4, seed=0, workers=workers)) for workers in (0, 2))
    assert np.array_equal(first, second)
    assert len(set(first)) > 9
