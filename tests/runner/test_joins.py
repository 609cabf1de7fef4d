"""Samples that are joined with partners from the whole source, as in a mosaic."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from helpers import assert_same, encode, epoch_bytes, photo_like, write

import pixfeed as pf
from pixfeed.plan.primitives import Displace
from pixfeed.steps.barriers.overlay import MixUpObjects
from pixfeed.steps.yolo import YoloWarp


@dataclass(frozen=True)
class Unfuse(pf.Map):
    """Makes the steps before it finish, and changes no draw."""

    function: object = lambda sample, rng: sample
    takes_stream = False


def numbered(count=40, size=(8, 8)):
    """Each image is all of one value, which is its index."""
    return pf.Arrays(np.arange(count, dtype=np.uint8)[:, None, None, None] * np.ones((*size, 3), np.uint8))


FOUR_PIXELS = pf.Mosaic(2)


def quartets(source, steps=FOUR_PIXELS, passes=1, **options):
    loader = pf.Loader(source, steps, **{"seed": 1, "batch_size": 7, "fields": ("image",), **options})
    return np.concatenate([images[:, 0].reshape(-1, 4) for _ in range(passes) for [images] in loader])


def smooth_scenes(count=10):
    """Smooth pictures of different sizes, each with one flat red object that all its targets mark."""
    rng = np.random.default_rng(0)
    fields = {name: [] for name in ("image", "mask", "boxes", "box_labels", "keypoints", "instance_masks")}
    for number in range(count):
        height, width = rng.integers(50, 90, 2)
        y, x = np.mgrid[:height, :width]
        image = np.dstack([0 * x + 60, 90 + 40 * np.sin(x / 9 + number), 90 + 40 * np.cos(y / 11)]).astype(np.uint8)
        left, top = rng.integers(3, 25, 2)
        mask = np.zeros((height, width), np.uint8)
        mask[top : top + 22, left : left + 22] = 1
        image[mask > 0, 0] = 250
        values = image, 7 * mask, [[left, top, left + 22, top + 22]], [number], [[[left + 11, top + 11, 2]]], mask[None]
        for column, value in zip(fields.values(), values, strict=True):
            column.append(np.asarray(value))
    return pf.Arrays(**fields)


def one_batch(source, steps, **options):
    options = {"seed": 2, "layout": "NHWC", "ragged": "list", **options}
    return pf.Loader(source, steps, batch_size=len(source), **options).peek()


@pytest.mark.parametrize("batch_size", [1, 7])
def test_partners_come_evenly_from_the_whole_source(batch_size):
    found = quartets(numbered(), batch_size=batch_size, passes=10)
    assert found[:, 0].tolist() == [*range(40)] * 10
    assert 12 < np.bincount(found[:, 1:].ravel()).min() < np.bincount(found[:, 1:].ravel()).max() < 55
    assert abs(np.corrcoef(found.T) - np.eye(4)).max() < 0.2
    assert (found[:40] != found[40:80]).any()


def test_samples_are_the_same_at_any_batch_size_threads_ranks_and_after_a_resume(folder):
    steps = [pf.RandomResizedCrop(24), pf.Mosaic(48, p=0.7), YoloWarp(24, 5), MixUpObjects(p=0.4), pf.ColorJitter(0.3)]

    def loader(**options):
        return pf.Loader(folder, steps, shuffle=True, seed=5, **options)

    expected = epoch_bytes(loader(batch_size=30, threads=1, cache=None))
    assert epoch_bytes(loader(batch_size=1, threads=3)) == expected
    ranks = [sample for rank in range(3) for sample in epoch_bytes(loader(batch_size=2, rank=rank, world_size=3))]
    assert sorted(ranks) == sorted(expected)

    stopped = loader(batch_size=4)
    next(iter(stopped))
    resumed = loader(batch_size=3)
    resumed.load_state_dict(stopped.state_dict())
    assert epoch_bytes(resumed) == expected[4:]

    cached, plain = (loader(batch_size=8, cache=cache) for cache in ("decoded", None))
    assert [epoch_bytes(cached) for _ in range(3)] == [epoch_bytes(plain) for _ in range(3)]


def test_partners_are_never_samples_that_are_held_out():
    evens = list(range(0, 40, 2))
    weights = np.isin(range(40), evens).astype(float)
    for source, options in [
        (torch.utils.data.Subset(numbered(), evens), {}),
        (numbered(), {"weights": weights}),
        (numbered(), {"sampler": evens}),
        (numbered(), {"sampler": torch.utils.data.SubsetRandomSampler(evens)}),
        (numbered(), {"sampler": torch.utils.data.WeightedRandomSampler(weights, 20, replacement=False)}),
        (numbered(), {"batch_sampler": [evens[:9], evens[9:]], "batch_size": 1}),
        (numbered(), {"sampler": (index for index in evens)}),
        (numbered(), {"batch_sampler": ([index] for index in evens), "batch_size": 1}),
    ]:
        assert np.unique(quartets(source, passes=4, **options)).tolist() == evens


def test_an_endless_sampler_gives_partners_from_all_its_samples_and_resumes():
    def loader():
        return pf.Loader(numbered(), FOUR_PIXELS, sampler=itertools.cycle(range(30)), seed=1)

    whole, stopped, resumed = loader(), loader(), loader()
    expected = np.array([batch["image"][0, 0].ravel() for batch in itertools.islice(whole, 50)])
    assert expected.max() == 29
    assert expected[:5].max() > 15

    list(itertools.islice(stopped, 45))
    resumed.load_state_dict(stopped.state_dict())
    assert_same(np.array([batch["image"][0, 0].ravel() for batch in itertools.islice(resumed, 5)]), expected[45:])


def test_a_torch_data_set_takes_no_partner_that_is_held_out():
    data = pf.TorchDataset(numbered(), FOUR_PIXELS, seed=0, fields=["image"])
    train = torch.utils.data.Subset(data, range(20))
    held_out = torch.utils.data.Subset(data, range(20, 40))
    one_by_one = torch.utils.data.ConcatDataset([train])
    for part in (train, one_by_one):
        list(torch.utils.data.DataLoader(held_out, batch_size=5))
        seen = torch.cat([images[:, 0].flatten(1) for [images] in torch.utils.data.DataLoader(part, batch_size=10)])
        assert seen.max() == 19
        assert np.mean([len(quartet.unique()) for quartet in seen]) > 2.5


def test_a_torch_data_set_replaces_a_lone_bad_sample_and_its_partners(tmp_path, rng):
    write(tmp_path, {"0.jpg": b"no image", "1.jpg": encode(photo_like(rng, 8, 8), "JPEG")})
    data = pf.TorchDataset(pf.Files(sorted(tmp_path.iterdir())), FOUR_PIXELS, seed=0, on_error="replace")
    assert data[0]["index"] == 1


class Items:
    def __len__(self):
        return 40

    def __getitem__(self, index):
        return {"image": np.full((8, 8, 3), index, np.uint8)}


def test_partners_go_through_a_data_set_and_barriers():
    expected = quartets(numbered())
    assert_same(quartets(Items(), workers=0), expected)
    assert_same(quartets(numbered(), [Unfuse(), FOUR_PIXELS], batch_size=1), expected)
    assert_same(quartets(numbered(), [Unfuse(), FOUR_PIXELS, Unfuse()]), expected)


def test_a_choice_joins_only_some_samples():
    for step in (pf.Mosaic(2, p=0.3), pf.RandomApply([FOUR_PIXELS], p=0.3)):
        found = quartets(numbered(size=(2, 2)), step, passes=10)
        assert (found != found[:, :1]).any(axis=1).mean() == pytest.approx(0.3, abs=0.07)


def test_a_choice_for_a_whole_batch_takes_partners_from_that_batch():
    found = quartets(numbered(), pf.RandomChoice([FOUR_PIXELS, pf.MixUp()], p=[1, 0]), batch_size=5)
    assert found[3].tolist() == [3, 4, 0, 1]


AFTER_MOSAIC = {
    "shift": [YoloWarp(64)],
    "turn": [YoloWarp(64, degrees=40, shear=10, perspective=0.002), pf.RandomHorizontalFlip()],
    "other fill": [pf.RandomCrop(90), pf.RandomAffine(30, scale=(0.6, 0.9), interpolation="bilinear", fill=9)],
    "nearest": [pf.RandomRotation(30), pf.CenterCrop(70)],
    "crop": [pf.RandomResizedCrop(60, (0.2, 1)), pf.RandomVerticalFlip(), pf.Pad(5, 30)],
    "letterbox": [pf.Letterbox((70, 100)), pf.RandomHorizontalFlip(), pf.Resize(50)],
    "some rows": [pf.RandomApply([pf.RandomAdjustSharpness(1.1, 1)]), pf.RandomApply([YoloWarp(80, 20)])],
    "mirrored padding": [pf.RandomCrop(60), pf.Pad(9, padding_mode="reflect")],
    "mirrored warp": [pf.RandomCrop(60), pf.Affine(scale=0.6, rotate=(-30, 30), border_mode="reflect", p=1)],
    "bent": [pf.RandomCrop(90), pf.ElasticTransform(200, 8)],
    "by boxes": [pf.RandomIoUCrop(sampler_options=[0]), pf.Resize(60)],
    "again": [pf.Resize(64), pf.Mosaic(100), YoloWarp(64)],
}


@pytest.mark.parametrize("name", AFTER_MOSAIC)
def test_fused_steps_give_what_they_give_one_at_a_time(name):
    source = smooth_scenes()
    before = [pf.Resize(None, max_size=64), pf.Mosaic(128)]
    fused = one_batch(source, [*before, *AFTER_MOSAIC[name]])
    apart = one_batch(source, [*before, Unfuse(), *AFTER_MOSAIC[name]])
    for row in range(len(source)):
        difference = abs(fused["image"][row].astype(int) - apart["image"][row])
        assert difference.mean() < 3 and np.median(difference) <= 1
        assert (fused["mask"][row] != apart["mask"][row]).mean() < 0.06
        is_large, is_large_apart = (
            (one["boxes"][row] @ [[-1, 0], [0, -1], [1, 0], [0, 1]]).min(1) > 2 for one in (fused, apart)
        )
        if is_large.sum() == is_large_apart.sum():
            assert_same(fused["box_labels"][row][is_large], apart["box_labels"][row][is_large_apart])
            for field in ("boxes", "keypoints"):
                own, other = fused[field][row][is_large], apart[field][row][is_large_apart]
                np.testing.assert_allclose(own[..., :2], other[..., :2], atol=1.3)

        # The targets lie on the pixels.
        is_red = fused["image"][row][..., 0] > 170
        assert (is_red != (fused["mask"][row] == 7)).mean() < 0.02
        if not name.startswith("mirrored"):
            assert (is_red != fused["instance_masks"][row].any(axis=0)).mean() < 0.03
    assert sum(map(len, fused["boxes"])) == pytest.approx(sum(map(len, apart["boxes"])), abs=2)


def test_crops_and_flips_after_a_mosaic_are_exact():
    source = smooth_scenes()
    after = [pf.RandomCrop(70), pf.RandomHorizontalFlip(), pf.Pad(4, 9), pf.RandomVerticalFlip(), pf.RandomCrop(72)]
    fused, apart = (one_batch(source, [pf.Mosaic(128), *between, *after]) for between in ([], [Unfuse()]))
    for name in fused:
        for own, other in zip(fused[name], apart[name], strict=True):
            assert_same(np.asarray(own), np.asarray(other))


@dataclass(frozen=True)
class Shift(pf.Step):
    """Moves the picture right and down, by a field of displacements."""

    right: int
    down: int

    def draw(self, rng, images):
        return [Displace(-self.right, -self.down)]


def test_objects_follow_the_fields_of_displacements_on_both_sides_of_a_mosaic():
    triangle = np.float32([[4, 4], [10, 4], [4, 10]])
    source = pf.Arrays(np.zeros((3, 20, 20, 3), np.uint8), polygons=[[triangle]] * 3)
    steps = [Shift(3, 0), pf.Mosaic(40, (0.5, 0.5)), Shift(0, 5)]
    batch = one_batch(source, steps, fields=("boxes", "transform"))
    corners = np.array([[0, 0], [20, 0], [0, 20], [20, 20]])
    for boxes in batch[0]:
        np.testing.assert_allclose(boxes, np.tile(corners, 2) + np.array([7, 9, 13, 15]), atol=1e-3)
    assert np.isnan(one_batch(source, steps[1:], fields=("transform",))[0]).all()


def test_boxes_stay_on_their_pixels_when_pieces_move_to_whole_pixels():
    batch = one_batch(smooth_scenes(30), [pf.Mosaic(200), YoloWarp(260, scale=(0.7, 1.2), translate=0.02)])
    errors = []
    for image, boxes in zip(batch["image"], batch["boxes"], strict=True):
        for left, top, right, bottom in boxes[(boxes[:, :2] > 60).all(axis=1) & (boxes[:, 2:] < 190).all(axis=1)]:
            first = int(left) - 2
            red = (image[int(top + bottom) // 2, first : int(right) + 3, 0].astype(float) - 60).clip(0) / 190
            errors.append((red * (first + 0.5 + np.arange(len(red)))).sum() / red.sum() - (left + right) / 2)
    assert len(errors) > 20
    assert np.median(np.abs(errors)) < 0.05


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_other_types_and_channels(dtype):
    images = np.random.default_rng(0).integers(0, 2, (6, 9, 12, 5)).astype(dtype)
    steps = [pf.Mosaic(20, fill=1), pf.RandomRotation(30, fill=1), MixUpObjects()]
    expected = one_batch(
        pf.Arrays(200 * images.astype(np.uint8)), [pf.Mosaic(20, fill=200), pf.RandomRotation(30, fill=200), steps[2]]
    )
    found = one_batch(pf.Arrays(images), steps)
    np.testing.assert_allclose(
        found["image"], np.array(expected["image"]) / 200, atol=0.51 if dtype == "uint16" else 0.003
    )


def test_images_that_do_not_show_are_not_decoded(tmp_path, rng):
    write(tmp_path, {f"{number}.jpg": encode(photo_like(rng, 40, 40), "JPEG") for number in range(8)})
    loader = pf.Loader(tmp_path, [pf.Mosaic(80, (0.8, 0.8)), pf.CenterCrop(10)], batch_size=8)
    assert loader.explain().count("piece: ") == 1
    assert "read: rows 11 to 21, columns 11 to 21" in loader.explain()
    loader = pf.Loader(tmp_path, [pf.Mosaic(400, (0.9, 0.9)), pf.CenterCrop(10)], batch_size=8)
    assert (next(iter(loader))["image"] == 114).all()


@pytest.mark.parametrize("damage", [lambda data: b"not an image", lambda data: data[: len(data) // 2]])
@pytest.mark.parametrize("before", [[], [Unfuse()]])
def test_a_bad_partner_is_named_or_replaced(tmp_path, rng, damage, before):
    files = {f"{number}.jpg": encode(photo_like(rng, 64, 64), "JPEG", progressive=number > 5) for number in range(8)}
    files["7.jpg"] = damage(files["7.jpg"])
    write(tmp_path, files)
    steps = [*before, pf.Mosaic(128, (0.5, 0.5))]
    with pytest.raises(pf.SampleError, match=r"7\.jpg \(sample 7\)"):
        list(itertools.islice(pf.Loader(tmp_path, steps, seed=0), 7))  # before its own turn

    loaders = [
        pf.Loader(tmp_path, steps, batch_size=size, seed=0, on_error="replace", cache="decoded") for size in (1, 8)
    ]
    for _ in range(2):
        first, second = map(epoch_bytes, loaders)
        assert first == second
        assert [index for index, _ in first][:7] == [*range(7)]
    assert [error.index for error in loaders[0].errors] == [7]


def test_steps_that_make_several_images_come_after_the_mosaic():
    source = smooth_scenes(4)
    whole = one_batch(source, pf.Mosaic(100))
    crops = one_batch(source, [pf.Mosaic(100), pf.FiveCrop(30)])
    assert_same(crops["image"][5], whole["image"][1][:30, :30])
    views = one_batch(source, [pf.Mosaic(100), pf.Views([], [pf.CenterCrop(10)])])
    assert_same(views["boxes"][0][2], whole["boxes"][2])
    with pytest.raises(ValueError, match="must come before Views"):
        pf.Loader(source, pf.Views([pf.Mosaic(100)]))


def test_mixing_blends_two_samples_and_joins_their_objects():
    images = np.uint8([0, 200])[np.arange(200) % 2, None, None, None] * np.ones((20, 30, 3), np.uint8)
    boxes = [np.float32([[1, 1, 5, 5]])] * 200
    source = pf.Arrays(images, boxes=boxes, box_labels=[np.array([number % 2]) for number in range(200)])
    batch = one_batch(source, MixUpObjects(p=0.8))
    shares = []
    for image, labels in zip(batch["image"], batch["box_labels"], strict=True):
        [value] = np.unique(image)
        if len(set(labels)) == 2:
            shares.append(value / 200)
        else:
            assert value == 200 * labels[0]
    assert np.mean([len(labels) for labels in batch["box_labels"]]) == pytest.approx(1.8, abs=0.1)
    assert (np.mean(shares), np.std(shares)) == pytest.approx((0.5, 0.062), abs=0.02)


def test_what_cannot_be_joined_is_refused():
    with pytest.raises(pf.SampleError, match=r"but its partner .* Give them one size"):
        one_batch(smooth_scenes(), MixUpObjects(), fields=("image",))
    with pytest.raises(pf.SampleError, match="'mask' cannot be mixed"):
        one_batch(smooth_scenes(), [pf.Resize((9, 9)), MixUpObjects()])
    with pytest.raises(pf.SampleError, match="put ToDtype last"):
        one_batch(numbered(), [pf.ToDtype("float16"), FOUR_PIXELS])
    with pytest.raises(pf.SampleError, match="by their boxes, and there are none"):
        one_batch(
            pf.Arrays([np.zeros((4, 4), np.uint8)], instance_masks=[np.ones((1, 4, 4), bool)]),
            [FOUR_PIXELS, pf.FilterObjects(1)],
        )
