"""New barriers and kinds of field need nothing of the runner, and errors keep their sample all the way up."""

from dataclasses import dataclass

import numpy as np
import pytest
from helpers import assert_same

import pixfeed as pf
from pixfeed.fields import schema
from pixfeed.fields.kind import FieldKind, RowValues
from pixfeed.steps.barriers.base import Barrier


def numbered(count, small=None, **fields):
    """Image i has the value i all over. One may be smaller than the others."""
    images = [np.full((4, 4, 3) if number == small else (12, 12, 3), number, np.uint8) for number in range(count)]
    return pf.Arrays(images, np.arange(count), **fields)


@dataclass(frozen=True)
class Brighten(Barrier):
    def run(self, batch):
        images = batch.fields["image"]
        batch.fields["image"] = yield from batch.for_each(lambda row: images[row] + 100)


def test_a_new_barrier_runs_itself():
    steps = [pf.CenterCrop(8), Brighten(), pf.Pad(1)]
    batches = list(pf.Loader(numbered(7), steps, batch_size=3, layout="NHWC"))
    images = np.concatenate([batch["image"] for batch in batches])
    assert images.shape == (7, 10, 10, 3)
    assert images[:, 5, 5, 0].tolist() == list(range(100, 107))
    assert not images[:, 0].any()
    assert_same(pf.Pipeline(steps)(numbered(7)[2]["image"]), images[2])


class Area(FieldKind):
    name = "area"
    follows_pixels = True
    needs_objects = True

    def follow(self, name, column, movement):
        scales = abs(np.linalg.det(movement.objects.transforms))
        return RowValues(name, np.repeat(column, movement.plan.copies) * scales)


def test_a_new_kind_of_field_is_one_class(monkeypatch):
    monkeypatch.setitem(schema.KINDS, "area", Area())
    source = numbered(4, lesion=np.array([1.0, 2.0, 3.0, 4.0]))
    options = {"field_kinds": {"lesion": "area"}}
    for middle in ([], [pf.Map(lambda sample, rng: sample)]):
        steps = [pf.Resize(24), *middle, pf.Resize(36), pf.RandomHorizontalFlip()]
        batch = pf.Loader(source, steps, batch_size=4, **options).peek()
        np.testing.assert_allclose(np.ravel(batch["lesion"]), [9, 18, 27, 36])
        np.testing.assert_allclose(pf.Pipeline(steps, **options)(source[1])["lesion"], 18)


IDENTITY = pf.Map(lambda sample, rng: sample)
TOO_LARGE = pf.RandomCrop(8)


@pytest.mark.parametrize(
    "steps",
    [
        [TOO_LARGE],
        [pf.RandomApply([pf.RandomApply([TOO_LARGE], 1)], 1)],
        [IDENTITY, TOO_LARGE],
        [IDENTITY, pf.RandomHorizontalFlip(), IDENTITY, pf.Views([], [TOO_LARGE])],
        [IDENTITY, pf.MixUp()],
        [IDENTITY],
    ],
    ids=lambda steps: "+".join(type(step).__name__ for step in steps),
)
@pytest.mark.parametrize("kind", ["stored", "joined", "fetched"])
def test_an_error_names_its_own_sample(kind, steps):
    whole = numbered(20, small=13)
    source = {
        "stored": whole,
        "joined": whole.subset(slice(11)) + whole.subset(slice(11, None)),
        "fetched": [(whole[index]["image"], index) for index in range(20)],
    }[kind]
    batches = iter(pf.Loader(source, steps, batch_size=5))
    next(batches)
    next(batches)
    with pytest.raises(pf.SampleError) as caught:
        next(batches)
    assert caught.value.index == 13


def test_an_error_inside_a_mosaic_names_its_own_sample():
    def spoil(sample, rng):
        return sample | {"mask": sample["mask"][:5]} if sample["index"] == 13 else sample

    source = numbered(20, mask=np.zeros((20, 12, 12), np.uint8))
    with pytest.raises(pf.SampleError, match="mask has shape") as caught:
        list(pf.Loader(source, [pf.Map(spoil), pf.Mosaic(16)], batch_size=5))
    assert caught.value.index == 13


def test_a_field_that_is_left_out_is_not_refused_after_a_map():
    add_corners = pf.Map(lambda sample, rng: sample | {"bboxes": np.ones((2, 4))})
    steps = [add_corners, pf.RandomCrop(8)]
    with pytest.raises(pf.SampleError, match="leave it out of fields"):
        pf.Loader(numbered(2), steps).peek()
    images, _ = pf.Loader(numbered(2), steps, fields=("image", "label")).peek()
    assert images.shape == (1, 3, 8, 8)


@pytest.mark.parametrize("p", [0, 1])
def test_padded_batches_keep_their_sizes_whether_or_not_they_are_mixed(p):
    loader = pf.Loader(numbered(3, small=1), pf.RandomApply([pf.MixUp()], p), batch_size=3, ragged="pad")
    assert loader.peek()["image_size"].tolist() == [[12, 12], [4, 4], [12, 12]]


def test_a_data_sets_source_can_be_cut_and_joined():
    fetched = pf.Loader([(numbered(6)[index]["image"], index) for index in range(6)]).source
    source = fetched.subset([5, 1]) + numbered(3)
    assert pf.Loader(source, batch_size=5).peek()["image"][:, 0, 0, 0].tolist() == [5, 1, 0, 1, 2]
    assert (source[0]["label"], source[4]["label"]) == (5, 2)
