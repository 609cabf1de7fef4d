"""Epochs, looks and saved states, in the loops that people write."""

import itertools
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import pixfeed as pf

HERE = Path(__file__).parents[1]
RAMPS = pf.Arrays(np.broadcast_to(np.arange(4096, dtype=np.uint16).reshape(64, 64), (20, 64, 64)))


def make(**options):
    return pf.Loader(RAMPS, pf.RandomCrop(1), **{"batch_size": 4, "shuffle": True, "seed": 1, "threads": 1} | options)


def content(batch):
    return batch["index"].tolist(), batch["image"].ravel().tolist()


def epoch_of(loader):
    return list(map(content, loader))


def place(loader):
    state = loader.state_dict()
    return state["epoch"], state["position"]


LOOKS = [
    lambda loader: next(iter(loader)),
    lambda loader: [next(iter(loader)), next(iter(loader))],
    lambda loader: list(itertools.islice(loader, 3)),
    lambda loader: loader.peek(),
    lambda loader: iter(loader),
]


class Loop:
    """A random training script. Each of its checkpoints notes how many batches it had trained on."""

    def __init__(self, rng):
        self.repeat = [1, 1, 2, 3, None][rng.integers(5)]
        self.cap = int(rng.integers(1, 13)) if self.repeat is None or rng.random() < 0.5 else None
        self.names_epochs = rng.random() < 0.5
        self.counts_batches = rng.random() < 0.3  # as Lightning does, so that it never sees the iterator end
        self.epochs = 4
        self.looks = {(int(rng.integers(4)), int(rng.integers(8))): LOOKS[rng.integers(5)] for _ in range(8)}
        # Outside an iteration, only `set_epoch` can tell a look from an epoch that is left after one batch.
        self.looks_before = self.names_epochs and self.cap != 1 and rng.random() < 0.3
        self.looks_after = self.names_epochs and self.cap != 1 and rng.random() < 0.3

    def run(self, checkpoint=None, looks=True):
        loader = make(repeat=self.repeat, seed=None if checkpoint else 1)
        length = min(self.cap or 10**9, 5 * (self.repeat or 10**9))
        first_epoch = done = 0
        if checkpoint:
            loader.load_state_dict(json.loads(checkpoint["state"]))
            first_epoch, done = checkpoint["epoch"], checkpoint["done"]
        trained, checkpoints = [], []

        def save(epoch, done):
            state = loader.state_dict()
            assert state["epoch"] == epoch or (self.cap and done == 0)
            checkpoints.append({"state": json.dumps(state), "epoch": epoch, "done": done, "at": len(trained)})

        for epoch in range(first_epoch, self.epochs):
            if self.names_epochs:
                loader.set_epoch(epoch)
            if self.looks_before and length - done > 1:
                next(iter(loader))
            if self.counts_batches:
                batches = iter(loader)
            for step, batch in zip(range(done, length), batches if self.counts_batches else loader, strict=False):
                trained.append(content(batch))
                if looks:
                    self.looks.get((epoch, step), id)(loader)
                if step + 1 < length:
                    save(epoch, step + 1)
            done = 0
            if self.looks_after and not self.counts_batches:
                next(iter(loader))
            if self.names_epochs or length == 5 * (self.repeat or 0):  # else the state is that of a `break`
                save(epoch + 1, 0)
        return trained, checkpoints


def test_a_resumed_run_equals_the_unbroken_one(rng):
    for _ in range(150):
        loop = Loop(rng)
        trained, checkpoints = loop.run()
        assert len(set(map(str, trained))) == len(trained), vars(loop)
        assert loop.run(looks=False)[0] == trained, vars(loop)
        for number in rng.permutation(len(checkpoints))[:4]:
            checkpoint = checkpoints[number]
            assert loop.run(checkpoint)[0] == trained[checkpoint["at"] :], (vars(loop), checkpoint)


@pytest.mark.parametrize("repeat", [1, 3, None])
def test_set_epoch_counts_iterations(repeat):
    loader = make(repeat=repeat)
    epochs = [epoch_of(itertools.islice(loader, 12)) for _ in range(4)]
    for epoch in (2, 0, 3):
        loader.set_epoch(epoch)
        assert epoch_of(itertools.islice(loader, 12)) == epochs[epoch]


def test_the_manuals_loop_trains_every_epoch():
    loader = make(repeat=3)
    for _ in range(30):
        list(loader)
    assert place(loader) == (30, 0)


def test_a_state_saved_after_a_break_resumes_in_mid_pass_unless_set_epoch_moves_on():
    reference = make()
    first, second = epoch_of(reference), epoch_of(reference)
    for taken in (1, 3):
        loader = make()
        list(itertools.islice(loader, taken))
        (resumed := make()).load_state_dict(loader.state_dict())
        assert epoch_of(resumed) == first[taken:]
        loader.set_epoch(1)
        resumed.load_state_dict(loader.state_dict())
        assert epoch_of(resumed) == second


def test_a_whole_evaluation_in_mid_epoch_moves_nothing():
    reference, loader = make(), make()
    trained = []
    for epoch in range(2):
        for step, batch in enumerate(loader):
            trained.append(content(batch))
            if step in (2, 4):
                assert len(list(loader)) == 5
                assert place(loader) == ((epoch, 12) if step == 2 else (epoch + 1, 0))
    assert trained == epoch_of(reference) + epoch_of(reference)


@pytest.mark.parametrize("looked_at", [1, 2])
def test_an_iterator_that_is_kept_from_before_training_does_not_hold_the_state_back(looked_at):
    loader = make()
    kept = iter(loader)
    list(itertools.islice(kept, looked_at))
    epochs = []
    for epoch in range(1, 4):
        epochs.append([(content(batch), place(loader)) for batch in loader])
        assert epochs[-1][2][1] == (epoch, 12)
    assert place(loader) == (4, 0)
    assert len({str(batch) for own in epochs for batch, _ in own}) == 15


def test_every_look_has_a_batch_of_its_own():
    loader = make()
    partners = [content(next(iter(loader))) for _ in range(3) for _ in loader]
    loader.set_epoch(7)
    partners += [content(next(iter(loader))) for _ in range(10)]
    assert len(set(map(str, partners))) == 25


def test_a_look_before_the_first_epoch_does_not_make_two_epochs_alike():
    loader, epochs = make(), []
    for epoch in range(3):
        loader.set_epoch(epoch)
        if epoch == 0:
            next(iter(loader))
        epochs.append(str(epoch_of(loader)))
        assert place(loader) == (epoch + 1, 0)
    assert len(set(epochs)) == 3


def test_two_iterators_side_by_side_take_two_epochs():
    loader = make()
    assert len(list(zip(loader, loader, strict=True))) == 5
    assert place(loader) == (2, 0)


def test_a_copy_made_in_mid_epoch_starts_the_next():
    loader, reference = make(), make()
    batches = iter(loader)
    next(batches), epoch_of(reference)
    copy = pickle.loads(pickle.dumps(loader))
    assert (epoch_of(copy), place(copy)) == (epoch_of(reference), (2, 0))


@pytest.mark.parametrize("saved", json.loads((HERE / "states_v1_with_repeat.json").read_text()))
@pytest.mark.parametrize("names_epoch", [False, True])
def test_states_of_version_1_resume_at_the_same_place(saved, names_epoch, folder):
    whole = pf.open(folder)
    source = (whole + whole.subset(slice(0, 20)).subset([3, 1, 2, 8]) + whole.subset([5])).subset(slice(20, None))
    loader = pf.Loader(source, batch_size=4, shuffle=True, repeat=saved["repeat"], fields=("index",))
    loader.load_state_dict(saved["state"])
    if names_epoch:
        loader.set_epoch(saved["state"]["epoch"])
    loader.load_state_dict(loader.state_dict())
    assert [indices.tolist() for (indices,) in itertools.islice(loader, 8)] == saved["rest"]
    if saved["repeat"]:
        assert next(iter(loader))[0].tolist() == saved["next_iteration"]


def test_states_of_version_2_keep_their_meaning():
    """If this fails, the format, the shuffle or the generator has changed, and the state's version must too."""
    state = json.loads((HERE / "state_v2.json").read_text())
    loader = make(repeat=3, seed=None)
    loader.load_state_dict(state)
    assert loader.state_dict() == state
    assert epoch_of(loader) == [([5, 4, 19, 0], [134, 3116, 3042, 1974]), ([15, 6, 10, 1], [2350, 2658, 116, 2094])]
