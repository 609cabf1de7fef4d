"""Sharding, weights and resuming."""

import itertools
import json
import shutil
import signal
import textwrap
from pathlib import Path

import numpy as np
import pytest
from helpers import epoch_bytes, run_python, torchrun

import pixfeed as pf

STEPS = pf.recipes.imagenet_train(16)


def blank(count, labels=None):
    return pf.Arrays(np.zeros((count, 1, 1), np.uint8), labels)


def indices(loader):
    return [batch.tolist() for (batch,) in loader]


def ranks(source, world_size, **options):
    return [
        pf.Loader(source, rank=rank, world_size=world_size, fields=("index",), threads=1, **{"seed": 0} | options)
        for rank in range(world_size)
    ]


def steps_of(loaders):
    """What all ranks together take in each step of their next iteration."""
    return [
        [i for batch in step for i in batch] for step in itertools.zip_longest(*map(indices, loaders), fillvalue=[])
    ]


def random_cases(rng, count):
    for _ in range(count):
        yield (
            int(rng.integers(1, rng.choice([8, 70]))),
            int(rng.integers(1, 6)),
            int(rng.integers(1, 6)),
            bool(rng.integers(2)),
        )


def test_ranks_share_each_pass_exactly(rng):
    for size, batch_size, world_size, shuffle in random_cases(rng, 250):
        source, full = blank(size), batch_size * world_size
        (whole,) = indices(pf.Loader(source, batch_size=size, shuffle=shuffle, fields=("index",), seed=0))
        loaders = ranks(source, world_size, batch_size=batch_size, shuffle=shuffle)
        taken = [indices(loader) for loader in loaders]
        assert [len(batches) for batches in taken] == [len(loader) for loader in loaders]
        assert all(0 < len(batch) <= batch_size for batches in taken for batch in batches)
        steps = steps_of(ranks(source, world_size, batch_size=batch_size, shuffle=shuffle))
        assert len(steps) == -(-size // full)
        assert all(len(step) == full for step in steps[:-2])
        impossible = size < world_size or (batch_size == 1 and size % world_size)
        wrapped = impossible and shuffle
        assert [i for step in steps for i in step] == (
            (whole * world_size)[: len(steps) * world_size] if wrapped else whole
        )
        assert np.ptp([len(batches) for batches in taken]) == bool(impossible and not shuffle)
        dropping = steps_of(ranks(source, world_size, batch_size=batch_size, shuffle=shuffle, drop_last=True))
        assert dropping == [whole[start : start + full] for start in range(0, size - full + 1, full)]


def test_known_shardings():
    assert [indices(loader) for loader in ranks(blank(10), 4, batch_size=2)] == [
        [[0, 1], [6]],
        [[2, 3], [7]],
        [[4], [8]],
        [[5], [9]],
    ]
    assert {len(loader) for loader in ranks(blank(800), 2, batch_size=20)} == {20}
    assert {len(indices(loader)) for loader in ranks(blank(112), 4, batch_size=9)} == {4}


def test_bytes_do_not_depend_on_the_world_size(folder):
    alone = pf.Loader(folder, STEPS, batch_size=4, shuffle=True, seed=0)
    parts = [pf.Loader(folder, STEPS, batch_size=4, shuffle=True, rank=rank, world_size=3, seed=0) for rank in range(3)]
    passes = [sorted(epoch_bytes(alone)) for _ in range(2)]
    assert passes == [sorted(sample for part in parts for sample in epoch_bytes(part)) for _ in range(2)]
    assert passes[0] != passes[1]


def test_resuming_anywhere_with_any_world_size(rng):
    for size, batch_size, world_size, shuffle in random_cases(rng, 150):
        options = {"shuffle": shuffle, "repeat": int(rng.integers(1, 4)), "drop_last": bool(rng.integers(3) == 0)}
        source = blank(size)
        reference = ranks(source, world_size, batch_size=batch_size, seed=5, **options)
        first, second = steps_of(reference), steps_of(reference)
        if not first or len(reference[-1]) != len(reference[0]):
            continue
        done, stopped = (
            int(rng.integers(len(first) + 1)),
            ranks(source, world_size, batch_size=batch_size, seed=5, **options),
        )
        for loader in stopped:
            list(itertools.islice(loader, done))
        state = json.loads(json.dumps(stopped[0].state_dict()))
        assert all(loader.state_dict() == state for loader in stopped)
        wraps = shuffle and not options["drop_last"] and (size < world_size or batch_size == 1)
        for new_world, new_batch in [(world_size, batch_size)] + [(1, batch_size * world_size)] * (not wraps):
            resumed = ranks(source, new_world, batch_size=new_batch, **options)
            for loader in resumed:
                loader.load_state_dict(state)
            assert resumed[0].state_dict() == state
            rest = [steps_of(resumed) for _ in range(1 + (done < len(first)))]
            assert [i for part in rest for step in part for i in step] == [
                i for step in first[done:] + second for i in step
            ]


def test_resuming_in_a_new_process_reads_nothing_that_it_skips(folder, tmp_path):
    loader = pf.Loader(folder, STEPS, batch_size=3, shuffle=True, threads=4)
    batches = iter(loader)
    seen = [loader.source.name(i) for batch in itertools.islice(batches, 7) for i in batch["index"]]
    state = loader.state_dict()
    assert len(json.dumps(state)) < 400
    moved = shutil.copytree(folder, tmp_path / "moved")
    program = """
        import json, sys, pixfeed as pf
        loader = pf.Loader(sys.argv[1], pf.recipes.imagenet_train(16), batch_size=3, shuffle=True, threads=1)
        loader.load_state_dict(json.loads(sys.argv[2]))
        print(b"".join(batch["image"].tobytes() for batch in loader).hex())
    """
    for name in seen:
        (moved / Path(name).relative_to(folder)).write_bytes(b"")
    expected = b"".join(image for _, image in epoch_bytes(batches)).hex()
    assert run_python(program, moved, json.dumps(state)).strip() == expected


def test_set_epoch_keeps_a_loaded_position_only_in_its_own_pass():
    def make():
        return pf.Loader(blank(12), batch_size=2, shuffle=True, fields=("index",))

    loader = make()
    passes = [indices(loader) for _ in range(3)]
    assert (loader.state_dict()["epoch"], loader.state_dict()["position"]) == (3, 0)
    loader.set_epoch(1)
    list(itertools.islice(loader, 4))
    for epoch, expected in ((1, passes[1][4:]), (2, passes[2])):
        (resumed := make()).load_state_dict(loader.state_dict())
        resumed.set_epoch(epoch)
        assert resumed.peek()[0].tolist() == expected[0]
        assert indices(resumed) == expected


def test_version_1_states_keep_their_meaning():
    """If this fails, the shuffle or the generator has changed, and the state's version must too."""
    source = pf.Arrays(np.broadcast_to(np.arange(64, dtype=np.uint8).reshape(8, 8), (10, 8, 8)), np.arange(10))
    loader = pf.Loader(source, pf.RandomCrop(1), batch_size=3, shuffle=True)
    loader.load_state_dict(json.loads((Path(__file__).parents[1] / "state_v1.json").read_text()))
    drawn = [(index, pixel[0]) for index, pixel in epoch_bytes(loader)]
    assert drawn == [(2, 24), (6, 10), (4, 52), (0, 22), (1, 25), (7, 18), (3, 11)]


def test_a_state_from_other_data_is_refused(folder, tmp_path, rng):
    state = pf.Loader(folder, seed=0).state_dict()
    renamed, mended = (shutil.copytree(folder, tmp_path / name) for name in ("renamed", "mended"))
    (renamed / "a/00.jpg").rename(renamed / "a/01.jpg")
    shutil.copy(mended / "a/03.jpg", mended / "c/29.jpg")
    pf.Loader(mended, seed=0).load_state_dict(state)
    noise = [pf.Loader(pf.Arrays(rng.integers(0, 256, (30, 4, 4), np.uint8)), seed=0) for _ in range(2)]
    for loader, given, message in (
        (pf.Loader(blank(5), seed=0), state, "it had 30 samples, and this has 5"),
        (pf.Loader(renamed, seed=0), state, "names or labels"),
        (noise[0], noise[1].state_dict(), "its images differ"),
        (pf.Loader(folder, shuffle=True, seed=0), state, "another order"),
        (pf.Loader(folder, weights="balanced", seed=0), state, "another order"),
        (pf.Loader(folder, seed=0), state | {"version": 3}, "format version 3"),
        (pf.Loader(folder, seed=0), state | {"position": 30}, "position"),
        (pf.Loader(folder, seed=0), {"version": 1}, "damaged"),
        (pf.Loader(folder, seed=0), {"step": 3}, "not a state"),
    ):
        with pytest.raises(ValueError, match=message):
            loader.load_state_dict(given)


def test_balanced_draws_over_two_ranks_resume():
    labels = (np.arange(10_000) % 10 == 0).astype(int)

    def make():
        return ranks(blank(10_000, labels), 2, batch_size=100, weights="balanced")

    steps = steps_of(make())
    assert 0.48 < labels[steps].mean() < 0.52
    stopped, resumed = make(), make()
    list(itertools.islice(stopped[0], 20))
    for loader in resumed:
        loader.load_state_dict(stopped[0].state_dict())
    assert steps_of(resumed) == steps[20:]
    assert steps_of(resumed) != steps


def test_weights_set_each_samples_share():
    drawn = indices(pf.Loader(blank(4), batch_size=4, weights=[0, 1, 3, 0], repeat=1000, fields=("index",)))
    assert np.bincount(np.ravel(drawn), minlength=4) / 4000 == pytest.approx([0, 0.25, 0.75, 0], abs=0.025)
    assert set(np.ravel(drawn)) == {1, 2}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, 2]}, "each of 3 samples"),
        ({"weights": [1, -1, 1]}, "not negative"),
        ({"weights": [0, 0, 0]}, "not all zero"),
        ({"weights": "balanced"}, "class number"),
        ({"weights": "even"}, "balanced"),
        ({"rank": 0}, "both rank and world_size"),
        ({"rank": 2, "world_size": 2}, "rank must be from 0 to 1"),
        ({"rank": 0, "world_size": 2, "distributed": False}, "distributed=False"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        pf.Loader(blank(3), **options)


@pytest.mark.parametrize(
    "names",
    [
        ("RANK", "WORLD_SIZE"),
        ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ],
)
def test_a_launch_needs_a_choice(names, monkeypatch):
    early = pf.Loader(blank(4), distributed=True, fields=("index",), seed=0)
    assert indices(early) == [[0], [1], [2], [3]]
    monkeypatch.setenv(names[0], "1")
    monkeypatch.setenv(names[1], "2")
    with pytest.raises(ValueError, match=r"distributed=True.*distributed=False"):
        pf.Loader(blank(4), seed=0)
    with pytest.raises(RuntimeError, match="now has 2"):
        iter(early)
    sharded = pf.Loader(blank(4), distributed=True, fields=("index",), seed=0)
    assert (indices(sharded), sharded.seed) == ([[1], [3]], 0)
    assert len(pf.Loader(blank(4), distributed=False, seed=0)) == 4


def test_a_torchrun_job_is_killed_and_resumed(folder, tmp_path):
    program = """
        import json, os, pathlib, signal, sys, torch.distributed as dist, pixfeed as pf
        dist.init_process_group("gloo")
        steps = pf.recipes.imagenet_train(16)
        loader = pf.Loader(sys.argv[1], steps, batch_size=2, shuffle=True, seed=0, distributed=True)
        state, rank = pathlib.Path("state.json"), dist.get_rank()
        if resumed := state.exists():
            loader.load_state_dict(json.loads(state.read_text()))
        dist.barrier()
        for epoch in range(loader.state_dict()["epoch"], 2):
            loader.set_epoch(epoch)
            for step, batch in enumerate(loader):
                with open(f"rank{rank}", "ab") as log:
                    log.write(batch["image"].tobytes())
                if rank == 0:
                    state.write_text(json.dumps(loader.state_dict()))
                dist.barrier()
                if step == 2 and not resumed:
                    os.kill(os.getpid(), signal.SIGKILL)
        dist.destroy_process_group()
    """
    (tmp_path / "job.py").write_text(textwrap.dedent(program))
    assert signal.SIGKILL.name in torchrun("job.py", folder, cwd=tmp_path).stderr
    done = torchrun("job.py", folder, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    for rank in range(2):
        whole = pf.Loader(folder, STEPS, batch_size=2, shuffle=True, rank=rank, world_size=2, repeat=2, seed=0)
        assert (tmp_path / f"rank{rank}").read_bytes() == b"".join(image for _, image in epoch_bytes(whole))


def test_ranks_that_disagree_are_told(tmp_path):
    program = """
        import numpy as np, torch.distributed as dist, pixfeed as pf
        dist.init_process_group("gloo")
        rank = dist.get_rank()

        def attempt(name, prepare=lambda loader: None, size=8, **options):
            source = pf.Arrays(np.zeros((size, 1, 1), np.uint8))
            loader = pf.Loader(source, distributed=True, **{"shuffle": True} | options)
            try:
                prepare(loader)
                list(loader), list(loader)
            except RuntimeError as error:
                print(f"{name}: {error}\\n", end="", flush=True)
            dist.barrier()

        attempt("seeds", seed=rank)
        attempt("sizes", size=8 + rank)
        attempt("epochs", lambda loader: loader.set_epoch(rank))
        attempt("extra look", lambda loader: rank or next(iter(loader)))
        attempt("look, then set_epoch", lambda loader: [rank or next(iter(loader)), loader.set_epoch(0)])
        attempt("peek", lambda loader: rank or loader.peek())
        attempt("seeds in order", seed=rank, shuffle=False)
        dist.destroy_process_group()
    """
    (tmp_path / "job.py").write_text(textwrap.dedent(program))
    done = torchrun("job.py", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    told = dict(line.split(": ", 1) for line in done.stdout.splitlines() if "disagrees" in line)
    assert set(told) == {"seeds", "sizes", "epochs", "extra look"}
    assert "seed" in told["seeds"].split("overlap")[1][:8]
