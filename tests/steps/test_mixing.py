"""MixUp, CutMix, Mosaic and Views."""

import numpy as np
import pytest
import torch
from fields.test_targets import as_source, sample_with_objects
from helpers import assert_same, assert_same_distribution, photo_like, save_jpeg
from torchvision.transforms import v2

import pixfeed as pf

NORMALIZE = pf.Normalize(0.5, 0.25)


def source_of(rng, count=8, size=(20, 30), **fields):
    return pf.Arrays(rng.integers(0, 256, (count, *size, 3), np.uint8), np.arange(count) % 5, **fields)


@pytest.mark.parametrize("options", [{}, {"layout": "NHWC"}, {"ragged": "list"}, {"to": "torch"}])
@pytest.mark.parametrize(
    ("before", "after"), [([], []), ([NORMALIZE], []), ([], [NORMALIZE]), ([NORMALIZE], [pf.ToDtype("float16")])]
)
def test_mix_up(before, after, options, rng):
    source = source_of(rng)
    batch = pf.Loader(source, [*before, pf.MixUp(), *after], batch_size=8, **options).peek()
    plain = pf.Loader(source, [*before, *after], batch_size=8, **options).peek()
    images, labels, share = (
        np.array(list(plain["image"]), float),
        np.eye(5)[np.asarray(plain["label"])],
        float(batch["label"][1, 1]),
    )
    assert (0 < share < 1, batch["image"][0].dtype, batch["index"].tolist()) == (
        True,
        plain["image"][0].dtype,
        [*range(8)],
    )
    for mixed, own, slack in (
        (batch["image"], images, 0.01 if before or after else 0.501),
        (batch["label"], labels, 1e-6),
    ):
        np.testing.assert_allclose(
            np.array(list(mixed)), share * own + (1 - share) * np.roll(own, 1, axis=0), atol=slack
        )
    assert np.asarray(batch["label"]).dtype == np.float32


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_cut_mix_pastes_masks_and_weighs_labels_by_area(layout):
    numbers = np.arange(5, dtype=np.uint8)[:, None, None] + np.zeros((400, 300), np.uint8)
    source = pf.Arrays(numbers[..., None].repeat(3, axis=3), np.arange(5), mask=numbers)
    for batch in pf.Loader(source, pf.CutMix(), batch_size=5, repeat=6, layout=layout):
        images = batch["image"][:, 1] if layout == "NCHW" else batch["image"][..., 1]
        assert_same(batch["mask"], images)
        assert_same(images, np.where(images[0] == 4, np.roll(numbers, 1, axis=0), numbers))
        np.testing.assert_allclose(
            batch["label"], [np.bincount(i.ravel(), minlength=5) / i.size for i in images], atol=1e-6
        )


@pytest.mark.parametrize("name", ["MixUp", "CutMix"])
def test_shares_have_torchvisions_distribution(name, rng):
    torch.manual_seed(0)
    theirs = getattr(v2, name)(alpha=0.4, num_classes=2)
    expected = [theirs(torch.zeros(2, 1, 20, 30), torch.arange(2))[1][0, 0].item() for _ in range(800)]
    loader = pf.Loader(source_of(rng, 2), getattr(pf, name)(0.4), batch_size=2, repeat=800)
    assert_same_distribution(np.round([batch["label"][0, 0] for batch in loader], 3), np.round(np.float32(expected), 3))


@pytest.mark.parametrize("kind", [pf.MixUp, pf.CutMix])
def test_label_smoothing_is_timms(kind, rng):
    mixup_target = pytest.importorskip("timm.data.mixup").mixup_target
    source = source_of(rng, 2)
    plain = pf.Loader(source, kind(num_classes=7), batch_size=2, seed=3).peek()["label"]
    smooth = pf.Loader(source, kind(num_classes=7, label_smoothing=0.1), batch_size=2, seed=3).peek()["label"]
    assert smooth.dtype == np.float32
    np.testing.assert_allclose(smooth, mixup_target(torch.arange(2), 7, float(plain[0, 0]), 0.1), atol=1e-6)
    never = pf.RandomApply([kind(num_classes=7, label_smoothing=0.1)], p=0)
    unmixed = pf.Loader(source, never, batch_size=2).peek()["label"]
    np.testing.assert_allclose(unmixed, mixup_target(torch.arange(2), 7, 1.0, 0.1), atol=1e-6)
    with pytest.raises(pf.SampleError, match="label_smoothing needs class numbers"):
        pf.Loader(pf.Arrays(np.zeros((2, 4, 4), np.uint8), [0.5, 2.5]), kind(label_smoothing=0.1)).peek()


def test_a_choice_that_mixes_draws_once_per_batch(rng):
    source, kinds = pf.Arrays(np.full((600, 4, 4), 10, np.uint8), np.arange(600) % 3), []
    choice = pf.RandomChoice([pf.MixUp(), [pf.RandomInvert(1), pf.CutMix()], pf.ColorJitter((2, 2))])
    for batch in pf.Loader(source, pf.RandomApply([choice], 0.75), batch_size=3):
        assert batch["label"].shape == (3, 3)
        np.testing.assert_allclose(batch["label"].sum(axis=1), 1, atol=1e-6)
        [value] = np.unique(batch["image"])
        kinds.append((value, value == 10 and batch["label"].max() < 1))
    assert [kinds.count(kind) / 200 for kind in ((10, False), (10, True), (245, False), (20, False))] == pytest.approx(
        [0.25] * 4, abs=0.1
    )


def test_mixing_repeats_at_any_thread_count_and_after_a_resume(folder):
    steps = [pf.RandomResizedCrop(24), pf.RandomChoice([pf.MixUp(), pf.CutMix(), pf.Mosaic(24)]), pf.RandomErasing()]
    one, many, resumed = (pf.Loader(folder, steps, batch_size=4, shuffle=True, threads=n, seed=0) for n in (1, 8, 2))
    expected, batches = list(one), iter(many)
    first = [next(batches) for _ in range(3)]
    resumed.load_state_dict(many.state_dict())
    for batch, wanted in zip([*first, *resumed], expected, strict=True):
        assert_same(batch["image"], wanted["image"])
        assert_same(batch["label"], wanted["label"])
    assert expected[0]["label"].shape == (4, 3)
    assert "barrier  steps[1], RandomChoice" in one.explain()
    assert pf.show(one).width > 96


def test_what_cannot_be_mixed_is_refused(folder, rng):
    with pytest.raises(pf.SampleError, match=r"in the same batch .*\.jpg is .*one size before they are mixed"):
        pf.Loader(folder, [pf.MixUp(), pf.Resize((8, 8))], batch_size=4).peek()
    with pytest.raises(pf.SampleError, match="'boxes' cannot be mixed"):
        pf.Loader(source_of(rng, boxes=[[]] * 8), pf.CutMix(), batch_size=4).peek()
    with pytest.raises(pf.SampleError, match=r"sample 3.*its label is 3, but mixing has 3 classes"):
        list(pf.Loader(source_of(rng), pf.MixUp(num_classes=3), batch_size=2))
    with pytest.raises(pf.SampleError, match="put ToDtype last"):
        pf.Loader(source_of(rng), [pf.ToDtype("float16"), pf.MixUp()]).peek()
    with pytest.raises(ValueError, match="needs a Loader"):
        pf.Pipeline(pf.RandomApply([pf.MixUp()]))
    with pytest.raises(ValueError, match="must come before FiveCrop"):
        pf.Loader(folder, [pf.FiveCrop(4), pf.MixUp()])


def test_mosaic(rng):
    samples = [sample_with_objects(rng, *size) for size in ((90, 110), (60, 70), (50, 120), (100, 60), (70, 70))]
    for number, sample in enumerate(samples):
        sample["box_labels"] += 4 * number
        sample["sources"] = np.full(sample["mask"].shape, number)
    names = (*samples[0], "index", "transform")
    options = {"layout": "NHWC", "field_kinds": {"sources": "depth"}}
    batch = dict(
        zip(
            names,
            pf.Loader(as_source(samples), pf.Mosaic((140, 160)), batch_size=5, fields=names, **options).peek(),
            strict=True,
        )
    )
    assert batch["index"].tolist() == [*range(5)]
    for row in range(5):
        x, y = (batch["transform"][row] @ [*samples[row]["mask"].shape[::-1], 1])[:2].astype(int)
        four = [samples[number] for number in batch["sources"][row][y - 1 : y + 1, x - 1 : x + 1].ravel()]
        assert four[0] is samples[row]
        assert 40 <= x <= 120
        image, mask, objects = np.full((540, 560, 3), 114, np.uint8), np.full((540, 560), 255, np.uint8), []
        for number, sample in enumerate(four):
            height, width = sample["mask"].shape
            top, left = y - height * (number < 2), x - width * (number % 2 == 0)
            place = np.s_[200 + top : 200 + top + height, 200 + left : 200 + left + width]
            image[place], mask[place] = sample["image"], sample["mask"]
            boxes = (sample["boxes"] + [left, top] * 2).clip(0, [160, 140] * 2)
            objects += [
                (n, box)
                for n, box in zip(sample["box_labels"], boxes.tolist(), strict=True)
                if box[2] > box[0] and box[3] > box[1]
            ]
        assert_same(batch["image"][row], image[200:340, 200:360])
        assert_same(batch["mask"][row], mask[200:340, 200:360])
        assert list(zip(batch["box_labels"][row], batch["boxes"][row].tolist(), strict=True)) == objects
        for box, own, [(*point, seen)] in zip(
            *(batch[name][row] for name in ("boxes", "instance_masks", "keypoints")), strict=True
        ):
            places = np.argwhere(own)[:, ::-1]
            assert [*places.min(0), *places.max(0) + 1] == box.tolist()
            assert not seen or ((box[:2] <= point) & (point <= box[2:])).all()


def test_views_share_one_decode_and_draw_apart(rng, tmp_path, monkeypatch):
    for number in range(3):
        (tmp_path / f"{number}.jpg").write_bytes(save_jpeg(photo_like(rng, 300, 400)))
    loader = pf.Loader(tmp_path, pf.recipes.dino(), batch_size=3, to="torch", threads=1, seed=0)
    batch = loader.peek()
    assert [tuple(view.shape) for view in batch["image"]] == [(3, 3, 224, 224)] * 2 + [(3, 3, 96, 96)] * 8
    assert len({view[0].numpy().tobytes() for view in batch["image"]}) == 10
    assert batch["index"].tolist() == [0, 1, 2]
    assert "in 3 reads" in loader.explain()
    for view, alone in zip(
        batch["image"], pf.Pipeline(pf.recipes.dino())(pf.decode(tmp_path / "0.jpg"), 0), strict=True
    ):
        assert_same(view[0].permute(1, 2, 0).numpy(), alone)
    assert pf.show(batch, count=10, nrow=10).width == 10 * 228 + 4


def test_steps_before_views_are_shared_and_targets_follow_each(rng):
    sample = sample_with_objects(rng)
    steps = [pf.RandomCrop(60), pf.Views([], pf.RandomHorizontalFlip(1), [pf.Grayscale(), pf.FiveCrop(20)]), pf.Pad(1)]
    out = pf.Pipeline(steps)(sample | {"note": "kept"}, 0)
    assert_same(out["image"][0][:, ::-1], out["image"][1])
    assert_same(out["mask"][0][:, ::-1], out["mask"][1])
    assert_same(62 - out["boxes"][0][:, 0], out["boxes"][1][:, 2])
    assert (out["image"][2].shape, len(out["boxes"][2]), out["note"]) == ((5, 22, 22, 1), 5, "kept")
    first, second = pf.Pipeline([pf.Views([], []), pf.RandomCrop(9)])(sample["image"], 0)
    assert (first != second).any()
