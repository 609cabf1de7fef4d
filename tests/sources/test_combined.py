"""Subsets, splits and concatenation."""

import numpy as np
import pytest
from helpers import assert_same
from made_coco import write_coco

import pixfeed as pf


def test_splits_cover_the_source_once_in_their_shares(rng):
    for seed in range(50):
        labels = rng.integers(0, rng.integers(1, 30), rng.integers(40, 200))
        shares = rng.dirichlet([9, 9, 9])
        source = pf.Arrays(np.zeros((len(labels), 2, 2), np.uint8), labels)
        stratify = seed % 2 == 0
        parts = source.split(shares, seed, stratify=stratify)
        assert sorted(index for part in parts for index in part.indices) == [*range(len(labels))]
        for part, share in zip(parts, shares, strict=True):
            assert abs(len(part) - share * len(labels)) < 2
            if stratify:
                expected_counts = share * np.bincount(labels, minlength=30)
                assert abs(np.bincount(part.labels(), minlength=30) - expected_counts).max() <= 1


def test_a_split_depends_only_on_its_seed():
    source = pf.Arrays(np.zeros((10, 2, 2), np.uint8))
    assert [source.split((7, 3), seed)[1].indices.tolist() for seed in (0, 0, 1)] == [[5, 8, 9], [5, 8, 9], [2, 6, 7]]
    for fractions in ((0.5, 0.4), (0.999, 0.001), (1.5, -0.5)):
        with pytest.raises(ValueError, match="fractions"):
            source.split(fractions)
    with pytest.raises(ValueError, match="other data"):
        pf.Loader(source.subset([1, 2])).load_state_dict(pf.Loader(source.subset(slice(2))).state_dict())


def test_concatenated_classes_agree_by_name(folder):
    files = pf.open(folder)
    arrays = pf.Arrays([files[index]["image"] for index in (0, 29)], ["z", "b"])
    both = files.subset([25, 3]) + arrays + files
    assert both.classes == ["a", "b", "c", "z"]
    assert both.labels()[:5].tolist() == [2, 0, 3, 1, 0]
    assert both.name(4) == files.name(0)
    for batch in pf.Loader(both, batch_size=9, shuffle=True, ragged="list", layout="NHWC", repeat=2):
        for image, label, index in zip(*batch.values(), strict=True):
            assert_same(image, files[[25, 3, 0, 29, *range(30)][index]]["image"])
            assert label == both.labels()[index]
    for other, message in (
        (pf.Arrays([files[0]["image"]]), "fields"),
        (pf.Arrays([files[0]["image"]], [1]), "class numbers"),
    ):
        with pytest.raises(ValueError, match=message):
            files + other


def test_targets_come_through(tmp_path):
    coco = pf.Coco(*write_coco(tmp_path))
    both = pf.Concat([coco.subset([3, 2]), coco])
    batch = pf.Loader(both, batch_size=6, shuffle=True, ragged="list").peek()
    for row, index in enumerate(batch["index"]):
        for name in ("boxes", "instance_masks", "keypoints", "image_id"):
            np.testing.assert_array_equal(batch[name][row], coco[[3, 2, 0, 1, 2, 3][index]][name])
