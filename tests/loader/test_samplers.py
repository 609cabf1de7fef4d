"""A Loader's `sampler`, `batch_sampler`, `pad_last` and renamed fields."""

import itertools

import numpy as np
import pytest
from helpers import JPEG, epoch_bytes, write
from torch.utils import data

import pixfeed as pf

STEPS = [pf.RandomResizedCrop(8), pf.RandomHorizontalFlip()]
SOURCE = pf.Arrays(np.random.default_rng(0).integers(0, 256, (21, 12, 12, 3), np.uint8), range(21))


def indices_of(batches):
    return [batch["index"].tolist() for batch in batches]


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("sampler", [[5, 5, -1, 0, 20], range(21), list(range(21)) * 40, []])
def test_a_sampler_gives_torchs_batches(sampler, drop_last):
    loader = pf.Loader(SOURCE, STEPS, batch_size=4, sampler=sampler, drop_last=drop_last)
    expected = [[index % 21 for index in batch] for batch in data.BatchSampler(sampler, 4, drop_last)]
    assert (indices_of(loader), indices_of(loader), len(loader)) == (expected, expected, len(expected))


def test_bytes_go_by_position_as_without_a_sampler():
    expected = epoch_bytes(pf.Loader(SOURCE, STEPS, batch_size=4, seed=0))
    batches = [range(1), range(1, 15), range(15, 21)]
    assert epoch_bytes(pf.Loader(SOURCE, STEPS, batch_sampler=batches, seed=0)) == expected


def test_a_distributed_sampler_is_told_the_epoch_and_resumes():
    def make():
        return pf.Loader(SOURCE, STEPS, batch_size=2, sampler=data.DistributedSampler(SOURCE, 2, 1), seed=0)

    loader = make()
    loader.set_epoch(3)
    assert (loader.sampler.epoch, loader.peek()["index"].tolist()) == (3, list(loader.sampler)[:2])
    batches = iter(loader)
    next(batches), next(batches)
    state = loader.state_dict()
    resumed = make()
    resumed.load_state_dict(state)
    resumed.set_epoch(3)
    assert epoch_bytes(resumed) == epoch_bytes(batches)


def test_a_sampler_that_does_not_repeat_itself_cannot_be_resumed():
    loader = pf.Loader(SOURCE, batch_size=10, sampler=data.RandomSampler(SOURCE, num_samples=50))
    list(itertools.islice(loader, 3))
    loader.load_state_dict(loader.state_dict())
    with pytest.raises(ValueError, match="does not repeat the indices"):
        list(loader)


def test_an_endless_sampler_has_no_length_and_goes_on():
    loader = pf.Loader(SOURCE, batch_size=2, sampler=itertools.cycle([3, 4, 5]))
    assert indices_of(itertools.islice(loader, 3000))[-1] == [4, 5]
    with pytest.raises(TypeError, match="no length"):
        len(loader)


@pytest.mark.parametrize(("bad", "error", "message"), [(21, IndexError, "gave 21"), ("a", TypeError, "whole numbers")])
def test_a_bad_index_is_an_error_in_its_turn(bad, error, message):
    seen = []
    with pytest.raises(error, match=message):
        seen.extend(pf.Loader(SOURCE, sampler=[0, 1, bad]))
    assert indices_of(seen) == [[0], [1]]


@pytest.mark.parametrize("options", [{"shuffle": True}, {"distributed": True}, {"batch_sampler": [[0]]}])
def test_a_sampler_excludes_other_orders(options):
    with pytest.raises(ValueError, match="leave out"):
        pf.Loader(SOURCE, sampler=[0], **options)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(("world_size", "batch_size"), [(1, 4), (2, 4), (4, 5), (5, 1), (8, 2), (32, 3)])
def test_padded_ranks_take_even_steps_and_each_sample_counts_once(world_size, batch_size, shuffle):
    options = {"batch_size": batch_size, "shuffle": shuffle, "seed": 0, "world_size": world_size, "pad_last": True}
    loaders = [pf.Loader(SOURCE, rank=rank, **options) for rank in range(world_size)]
    ranks = [list(loader) for loader in loaders]
    assert len({tuple(len(batch["index"]) for batch in batches) for batches in ranks}) == 1
    assert {len(loader) for loader in loaders} == {len(ranks[0])}
    batches = [batch for step in zip(*ranks, strict=True) for batch in step]
    is_padding = np.concatenate([batch["is_padding"] for batch in batches])
    assert is_padding.tolist() == [False] * 21 + [True] * (-21 % world_size)
    assert sorted(np.concatenate([batch["index"] for batch in batches])[:21]) == list(range(21))


def test_fields_can_be_renamed():
    batch = pf.Loader(SOURCE, batch_size=2, fields={"pixel_values": "image", "labels": "label"}).peek()
    assert (list(batch), batch["pixel_values"].shape, batch["labels"].tolist()) == (
        ["pixel_values", "labels"],
        (2, 3, 12, 12),
        [0, 1],
    )


def test_pixel_values_are_the_image_and_keep_their_name():
    items = [{"image": np.zeros((9, 9, 3), np.uint8), "pixel_values": np.ones((4, 4, 3), np.float32), "labels": 1}] * 2
    batch = pf.Loader(items, pf.CenterCrop(2), batch_size=2).peek()
    assert (batch["pixel_values"].shape, batch["image"].shape) == ((2, 3, 2, 2), (2, 9, 9, 3))


def test_stand_ins_are_never_samples_that_the_sampler_holds_out(tmp_path):
    write(tmp_path, {f"{number:02}.jpg": JPEG if number > 4 else b"damaged" for number in range(40)})
    training = list(range(10))
    loader = pf.Loader(tmp_path, pf.Resize((8, 8)), batch_size=2, sampler=training, on_error="replace", repeat=3)
    delivered = np.concatenate([batch["index"] for batch in loader])
    assert len(delivered) == 30
    assert set(delivered.tolist()) == set(range(5, 10))
