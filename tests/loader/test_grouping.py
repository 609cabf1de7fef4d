"""Batches of like shape: group_by, pad_to and AspectBuckets."""

import itertools
import json
import pickle
from collections import Counter

import numpy as np
import pytest
from helpers import JPEG, encode, epoch_bytes, photo_like, write
from PIL import Image

import pixfeed as pf
from pixfeed.steps.buckets import AspectBuckets

BUCKETS = [(32, 32), (24, 40), (40, 24), (16, 56)]


def blank(count):
    return pf.Arrays(np.zeros((count, 1, 1), np.uint8))


def shaped(sizes):
    return [np.zeros((height, width, 1), np.uint8) for height, width in sizes]


def photo_sizes(rng, count):
    """Mostly 4:3 and 3:2, a quarter of them upright, and some of any shape."""
    ratios = np.where(rng.random(count) < 0.7, rng.choice([4 / 3, 3 / 2], count), np.exp(rng.uniform(0, 0.9, count)))
    long = rng.choice([50, 64], count, p=[0.2, 0.8])
    sizes = np.column_stack([np.rint(long / ratios), long]).astype(int)
    return np.where(rng.random((count, 1)) < 0.25, sizes[:, ::-1], sizes)


def ranks(source, world_size, **options):
    options = {"seed": 3, "fields": ("index", "is_padding"), "threads": 1} | options
    return [pf.Loader(source, rank=rank, world_size=world_size, **options) for rank in range(world_size)]


def real(batches):
    return [index for indices, is_padding in batches for index in indices[~is_padding].tolist()]


def indices(loader):
    return [batch["index"].tolist() for batch in loader]


def padding_of(loader):
    batches = [(batch["image"][:, 0].size, batch["image_size"].prod(axis=1).sum()) for batch in loader]
    padded, own = np.sum(batches, axis=0)
    return padded / own


@pytest.mark.parametrize("ending", [None, "drop_last", "pad_last"])
@pytest.mark.parametrize("shuffle", [False, True])
def test_ranks_share_out_whole_groups_in_equal_steps(rng, ending, shuffle):
    for _ in range(12):
        count, batch_size, world_size = rng.integers(1, (40, 6, 5)).tolist()
        groups = rng.integers(-2, rng.integers(-1, 4), count) * 7
        options = {"batch_size": batch_size, "shuffle": shuffle, "group_by": groups} | (
            {ending: True} if ending else {}
        )
        loaders = ranks(blank(count), world_size, **options)
        shares = [list(loader) for loader in loaders]
        batches = [batch for share in shares for batch in share]

        assert list(map(len, shares)) == list(map(len, loaders))
        assert all(len(set(groups[batch])) == 1 and len(batch) <= batch_size for batch, _ in batches)
        group_sizes = np.unique(groups, return_counts=True)[1]
        if ending == "drop_last":
            assert len(set(real(batches))) == (group_sizes // batch_size).sum() // world_size * world_size * batch_size
        else:
            assert sorted(real(batches)) == list(range(count))
            assert len(shares[0]) == np.ceil(np.ceil(group_sizes / batch_size).sum() / world_size)
        if shuffle or ending or count >= len(shares[0]) * world_size:
            assert len(set(map(len, shares))) == 1
        if ending:
            assert all(len({len(batch) for batch, _ in step}) == 1 for step in zip(*shares, strict=True))


@pytest.mark.parametrize("options", [{}, {"pad_last": True}, {"group_by": "aspect"}, {"shuffle": False}])
def test_a_pass_resumes_with_other_ranks_and_batch_sizes(rng, options):
    source = shaped(photo_sizes(rng, 90))
    options = {"group_by": rng.integers(0, 4, 90), "shuffle": True} | options
    seen = []
    state = None
    for world_size, batch_size, steps in [(2, 4, 3), (2, 4, 1), (3, 2, 2), (1, 5, 1), (4, 3, None)]:
        loaders = ranks(source, world_size, batch_size=batch_size, **options)
        for loader in loaders:
            if state:
                loader.load_state_dict(json.loads(json.dumps(state)))
            seen += real(itertools.islice(loader, steps))
        state = loaders[0].state_dict()
        assert all(loader.state_dict() == state for loader in loaders)
    assert sorted(seen) == list(range(90))

    fresh = ranks(source, 4, batch_size=3, **options)[0]
    for epoch in (1, 0):
        for loader in (fresh, loaders[0]):
            loader.set_epoch(epoch)
        assert real(loaders[0]) == real(fresh)


@pytest.mark.parametrize("options", [{"shuffle": True, "drop_last": True, "repeat": 2}, {"weights": np.arange(50)}])
def test_resuming_gives_the_same_bytes(rng, options):
    source = [photo_like(rng, *size) for size in photo_sizes(rng, 50)]

    def made(seed):
        steps = [pf.RandomShortestSize([20, 30]), pf.RandomHorizontalFlip()]
        return pf.Loader(source, steps, batch_size=4, ragged="list", group_by="aspect", seed=seed, **options)

    whole = epoch_bytes(made(1))
    for stop in (1, len(made(1)) - 2):
        first = made(1)
        before = epoch_bytes(itertools.islice(first, stop))
        second = pickle.loads(pickle.dumps(made(2)))
        second.load_state_dict(first.state_dict())
        assert second.peek()["index"][0] == whole[len(before)][0]
        assert before + epoch_bytes(second) == whole


def test_groups_change_no_samples_bytes(rng):
    source = [photo_like(rng, *size) for size in photo_sizes(rng, 30)]
    options = {"steps": pf.RandomResizedCrop(8), "shuffle": True, "seed": 0}
    plain = pf.Loader(source, batch_size=7, **options)
    grouped = pf.Loader(source, batch_size=4, group_by="aspect", **options)
    assert sorted(epoch_bytes(grouped)) == sorted(epoch_bytes(plain))


def test_a_state_in_mid_epoch_needs_the_same_groups():
    groupings = [None, np.arange(20) % 2, np.arange(20) % 3]
    for saved_with, loaded_with in itertools.permutations(groupings, 2):
        first, second = (pf.Loader(blank(20), batch_size=2, group_by=one) for one in (saved_with, loaded_with))
        second.load_state_dict(first.state_dict())
        next(iter(first))
        with pytest.raises(ValueError, match="grouped otherwise"):
            second.load_state_dict(first.state_dict())


def test_weights_keep_their_chances_and_the_length():
    weights = np.array([0, 1, 2, 3, 0.2, 6, 0, 4, 1, 1])
    groups = np.array([0, 0, 0, 1, 2, 1, 3, 1, 0, 0])
    loader = pf.Loader(blank(10), batch_size=3, weights=weights, group_by=groups, fields=("index",), repeat=500, seed=0)
    batches = [batch for (batch,) in loader]
    assert len(batches) == len(loader) == 4 * 500
    assert all(len(set(groups[batch])) == 1 for batch in batches)
    shares = np.bincount(np.concatenate(batches), minlength=10) / 5000
    np.testing.assert_allclose(shares, weights / weights.sum(), atol=0.025)
    assert ((shares > 0) == (weights > 0)).all()


@pytest.mark.parametrize("steps", [[], pf.Resize(80, max_size=133), pf.RandomShortestSize([48, 56, 64, 72, 80], 133)])
def test_grouping_by_aspect_leaves_little_padding_and_still_shuffles(rng, steps):
    source = shaped(photo_sizes(rng, 400))
    options = {"batch_size": 8, "shuffle": True, "ragged": "pad", "seed": 0}
    assert padding_of(pf.Loader(source, steps, **options)) > 1.35
    loader = pf.Loader(source, steps, group_by="aspect", **options)
    assert padding_of(loader) < 1.15
    assert len(loader) <= 53

    first, second = indices(loader), indices(loader)
    assert len(set(map(frozenset, first)) & set(map(frozenset, second))) < 5
    ratios = [[source[index].shape[1] / source[index].shape[0] for index in batch] for batch in first]
    assert all(max(batch) < 1 or min(batch) >= 1 for batch in ratios)
    assert abs(np.corrcoef([batch[0] for batch in ratios], range(len(first)))[0, 1]) < 0.4


@pytest.mark.parametrize("steps", [[], pf.Resize(800, max_size=1333)])
def test_few_real_photos_need_little_padding(real_data, steps):
    source = pf.Coco(None, real_data / "coco/annotations/instances_val2017.json")
    options = {
        "batch_size": 8,
        "shuffle": True,
        "ragged": "pad",
        "fields": {"image": "image", "image_size": "image_size"},
    }
    assert padding_of(pf.Loader(source, steps, group_by="aspect", **options)) < 1.15


def test_drop_last_leaves_out_no_shape_for_good():
    source = shaped([(10, 10)] * 9 + [(10, 40), (30, 10)])
    loader = pf.Loader(source, batch_size=4, shuffle=True, drop_last=True, group_by="aspect", ragged="pad", repeat=12)
    assert set(itertools.chain(*indices(loader))) == set(range(11))


class Opened:
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return Image.open(self.paths[index]).convert("RGB"), index


def test_shapes_are_those_that_the_loader_gives(tmp_path):
    wide = np.zeros((20, 40, 3), np.uint8)
    write(tmp_path, {f"{number}.jpg": encode(wide, "JPEG", orientation=6 if number % 2 else 1) for number in range(6)})
    source = pf.Files(sorted(tmp_path.iterdir()))
    options = {"batch_size": 3, "group_by": "aspect"}
    assert indices(pf.Loader(source, **options)) == [[0, 2, 4], [1, 3, 5]]
    assert indices(pf.Loader(source, exif=False, **options)) == [[0, 1, 2], [3, 4, 5]]
    assert indices(pf.Loader(source.subset([1, 2, 3]) + source.subset([0]), **options)) == [[0, 2], [1, 3]]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_data_sets_own_code_gives_the_shapes(tmp_path, workers):
    write(tmp_path, {f"{number}.png": Image.new("RGB", (9, 20) if number % 3 else (20, 9)) for number in range(6)})
    loader = pf.Loader(Opened(sorted(tmp_path.iterdir())), batch_size=4, group_by="aspect", workers=workers)
    assert indices(loader) == [[0, 3], [1, 2, 4, 5]]


def test_a_sampler_is_named_where_it_mixes_buckets():
    loader = pf.Loader(shaped([(40, 80), (80, 40)]), AspectBuckets(BUCKETS), batch_size=2, sampler=[0, 1])
    with pytest.raises(pf.SampleError, match="A sampler decides the batches, so AspectBuckets cannot group them"):
        loader.peek()


def test_stand_ins_come_from_the_same_bucket(tmp_path, rng):
    sizes = [(40, 80)] * 9 + [(80, 40)] * 9 + [(40, 40)]
    files = {f"{number:02}.jpg": encode(photo_like(rng, *size), "JPEG") for number, size in enumerate(sizes)}
    cut_short = {name: files[name][:900] for name in ("03.jpg", "12.jpg", "18.jpg")}
    source = pf.Files(sorted(write(tmp_path, files | cut_short | {"05.jpg": JPEG[:5]}).iterdir()))
    loader = pf.Loader(source, AspectBuckets(BUCKETS), batch_size=4, shuffle=True, on_error="replace", repeat=3)
    counts = Counter(itertools.chain(*indices(loader)))
    assert counts.total() == 57
    assert set(range(19)) - set(counts) == {error.index for error in loader.errors} == {3, 5, 12, 18}


@pytest.mark.parametrize("center", [True, False])
def test_buckets_match_pillow_and_tell_the_crop(rng, center):
    source = [photo_like(rng, *size) for size in rng.integers(20, 90, (40, 2))]
    fields = ("index", "image", "source_size", "transform")
    step = AspectBuckets(BUCKETS, center=center)
    loader = pf.Loader(source, step, batch_size=4, shuffle=True, fields=fields, layout="NHWC")
    shares = []
    for batch in loader:
        for index, image, (height, width), transform in zip(*batch, strict=True):
            assert (height, width) == source[index].shape[:2]
            bucket = min(BUCKETS, key=lambda size: abs(np.log(size[1] / size[0] * height / width)))
            factor = max(bucket[0] / height, bucket[1] / width)
            resized = Image.fromarray(source[index]).resize((round(width * factor), round(height * factor)), 2)
            left, top = np.rint(-transform[:2, 2]).astype(int)
            expected = np.asarray(resized)[top : top + bucket[0], left : left + bucket[1]]
            np.testing.assert_allclose(image, expected.astype(int), atol=1)
            if (excess := sum(resized.size) - sum(bucket)) > 3:
                shares.append((left + top) / excess)
    assert (np.std(shares) < 0.1) == center


def test_buckets_follow_earlier_steps_new_steps_and_given_groups(rng):
    source = shaped(rng.integers(20, 90, (40, 2)))
    groups = np.arange(40) % 2
    loader = pf.Loader(source, [pf.Pad((20, 0)), AspectBuckets(BUCKETS)], batch_size=5, group_by=groups)
    assert all(len(set(groups[batch])) == 1 for batch in indices(loader))
    loader.steps = AspectBuckets([(8, 8), (16, 16)])
    assert len(loader) == len(indices(loader)) == 8
    assert loader.peek()["image"].shape == (5, 1, 16, 16)
    with pytest.raises(ValueError, match="Put AspectBuckets before them"):
        loader.steps = [pf.RandomRotation(90, expand=True), AspectBuckets(BUCKETS)]


@pytest.mark.parametrize("batch_size", [1, 3])
def test_pad_to_rounds_up_images_and_masks(batch_size):
    sizes = [(10, 33), (17, 16), (16, 16)]
    ones = [np.ones(size, np.uint8) for size in sizes]
    source = [{"image": one[..., None], "mask": one * 3, "boxes": [[0, 0, 5, 5]], "masks": one[None]} for one in ones]
    for batch in pf.Loader(source, batch_size=batch_size, ragged="pad", pad_to=16):
        padded = -(-batch["image_size"].max(axis=0) // 16) * 16
        for row, index in enumerate(batch["index"]):
            inside = np.pad(ones[index], [(0, side) for side in padded - sizes[index]])
            np.testing.assert_array_equal(batch["image"][row, 0], inside)
            np.testing.assert_array_equal(batch["masks"][row][0], inside)
            np.testing.assert_array_equal(batch["mask"][row], np.where(inside, 3, 255))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"group_by": "size"}, '"aspect" or a group number'),
        ({"group_by": [0, 1]}, "each of 3 samples"),
        ({"group_by": [0.5, 1, np.nan]}, "whole numbers"),
        ({"group_by": "aspect", "sampler": [0]}, "leave out group_by"),
        ({"pad_to": 32}, 'ragged="pad"'),
    ],
)
def test_options_that_cannot_work_are_refused(options, words):
    with pytest.raises(ValueError, match=words):
        pf.Loader(blank(3), **options)
