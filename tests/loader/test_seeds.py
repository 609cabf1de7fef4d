"""What `seed=None` draws from: for loaders, for pipelines, in worker processes and across ranks."""

import copy
import json
import pickle
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import assert_same, epoch_bytes, run_python, torchrun
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

import pixfeed as pf

RAMP = np.arange(60000, dtype=np.uint16)[None]
SOURCE = pf.Arrays(np.broadcast_to(RAMP, (24, 1, 60000)))
PICK = pf.RandomCrop(1)

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def make(**options):
    return pf.Loader(SOURCE, PICK, batch_size=4, shuffle=True, threads=1, **options)


def draws(pipeline, count=40):
    return [pipeline(RAMP).item() for _ in range(count)]


def test_each_loader_draws_a_seed_that_torchs_own_governs():
    runs = []
    for global_seed in (1, 1, 2):
        torch.manual_seed(global_seed)
        runs.append([str(epoch_bytes(make())) for _ in range(3)])
    assert runs[0] == runs[1]
    assert len({*runs[0], *runs[2]}) == 6
    loader = make()
    assert epoch_bytes(make(seed=loader.seed)) == epoch_bytes(loader)


def test_nothing_else_takes_from_the_global_generator(folder, tmp_path):
    before = torch.get_rng_state()
    epoch_bytes(make(seed=3)), pf.Pipeline(PICK, seed=3)(RAMP), pf.decode(folder / "a/00.jpg")
    assert pf.stats(SOURCE, PICK) == pf.stats(SOURCE, PICK)
    pf.pack(folder, tmp_path / "pack", max_side=50)
    assert torch.equal(before, torch.get_rng_state())


def test_without_torch_numpys_generator_governs():
    program = """
        import sys, numpy as np, pixfeed as pf
        source = pf.Arrays(np.zeros((4, 2, 2), np.uint8))
        for seed in (1, 1, 2):
            np.random.seed(seed)
            print(pf.Loader(source).seed, pf.Pipeline().seed)
        assert "torch" not in sys.modules
    """
    first, again, other = (line.split() for line in run_python(program).splitlines())
    assert (first == again, len({*first, *other})) == (True, 4)


def test_a_pipelines_calls_are_a_loaders_positions_whatever_is_drawn_ahead():
    steps = [pf.RandomApply([pf.RandomHorizontalFlip()]), PICK]
    expected = pf.Loader(pf.Arrays([RAMP] * 700), steps, batch_size=700, seed=5).peek()["image"].ravel().tolist()
    assert draws(pf.Pipeline(steps, seed=5), 700) == expected
    pipeline = pf.Pipeline(steps, seed=5)
    inputs = [RAMP, {"image": RAMP}, RAMP[:, :9], np.repeat(RAMP, 2, axis=1)[:, ::2], RAMP]
    for call in range(700):
        out = pipeline(inputs[call % 5])
        assert call % 5 == 2 or (out["image"] if call % 5 == 1 else out).item() == expected[call]


def test_a_pipeline_follows_torchs_seed_as_a_compose_does():
    pipeline, other = pf.Pipeline(PICK), pf.Pipeline(PICK)
    runs = []
    for global_seed, drawn_before in ((1, 0), (1, 0), (2, 0), (2, 0), (3, 5), (3, 5)):
        torch.manual_seed(global_seed)
        torch.rand(drawn_before)
        runs.append([draws(pipeline), draws(other)])
    assert runs[0::2] == runs[1::2]
    assert len({str(own) for run in runs for own in run}) == 6


def test_copies_of_a_pipeline():
    unseeded, seeded = pf.Pipeline(PICK), pf.Pipeline(PICK, seed=1)
    draws(seeded)
    for duplicate in (copy.copy, copy.deepcopy, lambda pipeline: pickle.loads(pickle.dumps(pipeline))):
        assert draws(duplicate(unseeded)) != draws(unseeded)
        assert draws(duplicate(seeded)) == draws(seeded)


def test_threads_that_share_a_pipeline_get_their_own_pixels_and_draws():
    pipeline = pf.Pipeline(pf.RandomCrop((2, 1)), seed=2)

    def work(value):
        image = np.vstack([RAMP, np.full_like(RAMP, value)])
        return np.array([pipeline(image).ravel() for _ in range(3000)])

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, range(4)))
    assert [set(own[:, 1]) for own in results] == [{0}, {1}, {2}, {3}]
    alone = pf.Loader(pf.Arrays([np.vstack([RAMP, RAMP])] * 12000), pipeline.steps, batch_size=12000, seed=2)
    assert_same(np.sort(np.concatenate(results)[:, 0]), np.sort(alone.peek()["image"][:, 0, 0, 0]))


class Transformed:
    def __init__(self, pipeline):
        self.pipeline = pipeline

    def __len__(self):
        return 8

    def __getitem__(self, index):
        return self.pipeline(RAMP).item()


@pytest.mark.parametrize(("seed", "method"), [(None, "fork"), (4, "fork"), (4, "spawn"), (None, None)])
def test_a_pipeline_in_workers_repeats_with_torchs_seed_and_never_otherwise(seed, method):
    options = {"num_workers": 2, "multiprocessing_context": method} if method else {}
    loader = DataLoader(Transformed(pf.Pipeline(PICK, seed=seed)), batch_size=4, **options)

    def run(epochs):
        torch.manual_seed(9)
        return [tuple(batch.tolist()) for _ in range(epochs) for batch in loader]

    first = run(2)
    assert (len(set(first)), run(1)) == (4, first[:2])


class Stream(IterableDataset):
    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        return iter(self.loader() if callable(self.loader) else self.loader)


def sharded_by_hand():
    return make(rank=get_worker_info().id, world_size=get_worker_info().num_workers)


def test_a_loader_in_workers_is_refused_unless_it_is_sharded_there():
    for loader, workers in ((make(), 1), (make(), 2), (make, 2)):
        with pytest.raises((RuntimeError, ValueError), match="would give the same"):
            list(DataLoader(Stream(loader), batch_size=None, num_workers=workers))
    for loader, workers in ((sharded_by_hand, 2), (make, 1), (make(), 0)):
        outer = DataLoader(Stream(loader), batch_size=None, num_workers=workers)
        epochs = [torch.cat([batch["index"] for batch in outer]).tolist() for _ in range(2)]
        assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(24))
        assert epochs[0] != epochs[1]


def test_ranks_take_rank_zeros_seed_and_may_look_alone(tmp_path):
    program = """
        import json, numpy as np, torch, torch.distributed as dist, pixfeed as pf
        source = pf.Arrays(np.zeros((24, 1, 1), np.uint8))
        early = pf.Loader(source, shuffle=True, distributed=True)
        dist.init_process_group("gloo")
        rank = dist.get_rank()
        torch.manual_seed(50 + rank)
        loaders = [pf.Loader(source, batch_size=3, shuffle=True, distributed=True) for _ in range(2)]
        epochs = []
        for epoch in range(2):
            epochs.append([])
            for batch in loaders[0]:
                epochs[-1] += batch["index"].tolist()
                if rank == 0:
                    next(iter(loaders[0]))
        with open(f"{rank}.json", "w") as file:
            json.dump([[loader.seed for loader in (early, *loaders)], epochs], file)
        dist.barrier()
        dist.destroy_process_group()
    """
    (tmp_path / "job.py").write_text(textwrap.dedent(program))
    done = torchrun("job.py", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (seeds, epochs), (other_seeds, other_epochs) = (json.loads((tmp_path / f"{n}.json").read_text()) for n in (0, 1))
    torch.manual_seed(50)
    assert seeds == other_seeds == [0, make().seed, make().seed]
    assert [sorted(own + other) for own, other in zip(epochs, other_epochs, strict=True)] == [list(range(24))] * 2


@pytest.mark.parametrize("options", [{}, {"sampler": range(8)}], ids=["own order", "sampler"])
def test_a_loader_without_a_seed_takes_its_composes(options):
    import albumentations as A

    compose = A.Compose([A.RandomCrop(1, 1)], seed=137)
    assert pf.Loader(SOURCE, compose, **options).seed == 137
    assert pf.Loader(SOURCE, compose, seed=5, **options).seed == 5
