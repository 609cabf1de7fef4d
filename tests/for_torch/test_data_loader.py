"""pf.DataLoader has torch's signature, attributes, order and ways with workers."""

import inspect
import multiprocessing
import os
import pickle
import signal
import time

import numpy as np
import pytest
import torch
from for_torch.data_sets import FIXED, RANDOM, Function, HomeMade, assert_alike, draws
from runner.test_joins import FOUR_PIXELS, numbered
from torch.utils import data
from torch.utils._pytree import tree_leaves, tree_map_only
from torchvision import datasets

import pixfeed as pf


def test_it_has_torchs_signature_and_attributes():
    theirs = inspect.signature(data.DataLoader).parameters
    ours = inspect.signature(pf.DataLoader).parameters
    assert [(p.name, p.kind, p.default) for p in ours.values()][: len(theirs)] == [
        (p.name, p.kind, p.default) for p in theirs.values()
    ]
    dataset = Function(abs)
    loader = pf.DataLoader(dataset, 5, True, drop_last=True)
    assert (isinstance(loader, data.DataLoader), loader.dataset is dataset, len(loader), len(iter(loader))) == (
        True,
        True,
        2,
        2,
    )
    assert (type(loader.sampler), loader.batch_sampler.batch_size) == (data.RandomSampler, 5)
    with pytest.raises(ValueError, match="should not be set"):
        loader.dataset = dataset


@pytest.mark.parametrize("options", [{}, {"num_workers": 1}, {"num_workers": 1, "persistent_workers": True}])
def test_the_global_seed_gives_torchs_order_and_leaves_the_generator_as_torch_does(options, folder):
    dataset = datasets.ImageFolder(folder, FIXED)

    def run(kind):
        torch.manual_seed(5)
        one, other = (kind(dataset, 7, True, **options) for _ in range(2))
        return [list(zip(one, other, strict=True)) for _ in range(2)], torch.rand(3)

    assert_alike(run(pf.DataLoader), run(data.DataLoader))


class Shards(data.IterableDataset):
    def __iter__(self):
        worker = data.get_worker_info()
        return iter(range(worker.id, 10, worker.num_workers))


class ByName:
    def __getitem__(self, key):
        return {"key": str(key), "length": np.array([len(key)])}


class WholeBatches(Function):
    def __getitems__(self, indices):
        return [index + len(indices) / 10 for index in indices]


@pytest.mark.parametrize(
    ("dataset", "options"),
    [
        (Shards(), {"batch_size": 2, "num_workers": 2}),
        (ByName(), {"sampler": ["a", "bb", "ccc"], "batch_size": 2, "num_workers": 1}),
        (ByName(), {"sampler": [[1, 2], [3]], "batch_size": None}),
        (WholeBatches(abs), {"batch_size": 5, "num_workers": 1}),
        (data.Subset(WholeBatches(abs), [4, 2, 0]), {"batch_size": 2}),
        ([*zip(torch.rand(9, 70, 70), torch.ones(9, 2).bfloat16(), strict=True)], {"batch_size": 4, "num_workers": 1}),
        (data.Subset(data.TensorDataset(torch.rand(9, 4, 3).mT, torch.arange(9)), [8, 0, 3]), {"batch_size": 2}),
        (Function(abs), {"batch_sampler": [[3], [1, 1, 0]], "collate_fn": sum}),
        (Function(abs, 0), {"num_workers": 1}),
    ],
)
def test_any_keys_and_ways_of_batching(dataset, options):
    assert_alike(list(pf.DataLoader(dataset, **options)), list(data.DataLoader(dataset, **options)), tolerance=0)


def test_keys_that_are_no_plain_indices_leave_the_short_cut(folder):
    options = {"dataset": datasets.ImageFolder(folder, FIXED), "batch_sampler": [[1, 2], [-1], [3]]}
    assert_alike(list(pf.DataLoader(**options)), list(data.DataLoader(**options)))


def test_an_endless_sampler_is_read_as_far_as_it_is_needed(folder):
    batches = iter(pf.DataLoader(datasets.ImageFolder(folder, FIXED), 4, sampler=iter(lambda: 20, None)))
    assert [next(batches)[1].tolist() for _ in range(300)] == [[2] * 4] * 300


def test_each_sample_has_draws_of_its_own_whatever_the_workers():
    def epochs(**options):
        loader = pf.DataLoader(Function(draws), generator=torch.Generator().manual_seed(0), **options)
        return torch.cat([*loader, *loader])

    before = torch.get_rng_state()
    expected = epochs(batch_size=5)
    assert torch.equal(torch.get_rng_state(), before)
    assert len(expected.unique()) == 2 * 12 * 3
    assert torch.equal(epochs(batch_size=2, num_workers=2), expected)


def test_workers_look_like_torchs_and_last_only_if_they_persist():
    def note(number):
        data.get_worker_info().dataset.number = number

    dataset = Function(lambda _: (dataset.number, data.get_worker_info().num_workers, os.getpid()))
    for persists in (False, True):
        loader = pf.DataLoader(dataset, num_workers=2, worker_init_fn=note, persistent_workers=persists)
        first, second = (torch.tensor(list(loader)) for _ in range(2))
        assert (set(first[:, 0].tolist()) <= {0, 1}, set(first[:, 1].tolist())) == (True, {2})
        assert bool(set(first[:, 2].tolist()) & set(second[:, 2].tolist())) == persists
        assert len(multiprocessing.active_children()) == 2 * persists
    del loader
    assert multiprocessing.active_children() == []


@pytest.mark.parametrize("num_workers", [0, 1])
def test_an_items_error_keeps_its_type_and_names_the_sample(num_workers):
    seen = []
    batches = iter(pf.DataLoader(Function(lambda index: index + 0 // (index - 7)), 3, num_workers=num_workers))
    with pytest.raises(ZeroDivisionError, match=r"Function\[7\]"):
        seen.extend(batches)
    assert [batch.tolist() for batch in (*seen, *batches)] == [[0, 1, 2], [3, 4, 5], [9, 10, 11]]


def test_a_subclass_may_have_a_device_of_its_own():
    class Prefetching(pf.DataLoader):
        def __init__(self, dataset):
            self.device = "elsewhere"
            super().__init__(dataset)

    loader = Prefetching(Function(abs))
    assert (len(list(loader)), loader.device) == (12, "elsewhere")


@pytest.mark.parametrize(
    ("fault", "options", "message"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), {}, "killed by SIGKILL"),
        (lambda: time.sleep(60), {"timeout": 0.5}, "timed out"),
    ],
)
def test_a_lost_worker_names_its_sample(fault, options, message):
    with pytest.raises(RuntimeError, match=rf"Function\[7\].*{message}"):
        list(pf.DataLoader(Function(lambda index: fault() if index == 7 else 0), 3, num_workers=2, **options))
    assert multiprocessing.active_children() == []


def test_a_pickled_loader_works(folder):
    loader = pf.DataLoader(HomeMade(folder), 5)
    expected = list(loader)
    assert_alike(list(pickle.loads(pickle.dumps(loader))), expected, tolerance=0)
    assert_alike(list(data.DataLoader(pickle.loads(pickle.dumps(loader.dataset)), 5)), expected, tolerance=0)


@pytest.mark.sweep
def test_spawned_workers_take_the_short_cut(folder):
    loader = pf.DataLoader(HomeMade(folder), 5, num_workers=1, multiprocessing_context="spawn")
    assert "decoded and transformed" in loader.explain()
    assert_alike(list(loader), list(data.DataLoader(HomeMade(folder), 5)))


@pytest.mark.parametrize("num_workers", [0, 2])
def test_a_torch_dataset_gives_a_loaders_batches(num_workers, folder):
    fields = {"pixel_values": "image", "labels": "label"}
    dataset = pf.TorchDataset(folder, FIXED, fields=fields)
    expected = list(pf.Loader(folder, FIXED, batch_size=5, to="torch", fields=fields))
    assert_alike(list(data.DataLoader(dataset, 5, num_workers=num_workers)), expected, tolerance=0)
    assert dataset.classes == ["a", "b", "c"]
    with pytest.raises(TypeError, match="takes no shuffle"):
        pf.TorchDataset(folder, shuffle=True)


@pytest.mark.parametrize("num_workers", [0, 2])
def test_a_torch_dataset_draws_afresh_and_repeats_with_torchs_seed(num_workers, folder):
    def epochs():
        torch.manual_seed(0)
        dataset = pf.TorchDataset(folder, pf.Views(RANDOM, RANDOM), fields=("image", "label"))
        loader = data.DataLoader(dataset, 2, sampler=[0] * 6, num_workers=num_workers)
        return torch.cat([torch.cat(views) for _ in range(2) for views, _ in loader])

    images = epochs()
    assert len(images.unique(dim=0)) > 20
    assert torch.equal(images, epochs())


@pytest.mark.parametrize("batch_size", [1, 2])
def test_a_torch_datasets_small_batches_get_partners_from_the_samples_that_it_is_asked_for(batch_size):
    dataset = pf.TorchDataset(numbered(80), FOUR_PIXELS, seed=0, fields=["image"])
    loader = data.DataLoader(data.Subset(dataset, range(40)), batch_size)
    quartets = torch.cat([images[:, 0].flatten(1) for _ in range(2) for [images] in loader])
    assert quartets[:, 0].tolist() == 2 * list(range(40))
    assert quartets.max() == 39
    assert np.mean([len(quartet.unique()) for quartet in quartets]) > 3.4


def test_a_torch_datasets_short_last_batch_gets_no_partner_that_is_held_out():
    dataset = pf.TorchDataset(numbered(), FOUR_PIXELS, seed=0, fields=["image"])
    list(data.DataLoader(data.Subset(dataset, range(20, 40)), 8))
    assert max(images.max() for [images] in data.DataLoader(data.Subset(dataset, range(20)), 8)) == 19


@pytest.mark.sweep
@pytest.mark.parametrize(
    "make", [lambda folder: datasets.ImageFolder(folder, FIXED), HomeMade, lambda _: Function(abs)]
)
def test_batches_for_a_gpu_are_the_same(make, folder):
    options = {"dataset": make(folder), "batch_size": 2, "sampler": range(3)}
    ours = pf.DataLoader(**options, device="cuda", pin_memory=True)
    on_host = tree_map_only(torch.Tensor, torch.Tensor.cpu, list(ours))
    assert_alike(on_host, list(data.DataLoader(**options)))
    assert all(
        tensor.is_cuda == torch.cuda.is_available() for tensor in tree_leaves(list(ours)) if torch.is_tensor(tensor)
    )
