"""Untranslated transforms on samples with several pictures."""

import random

import numpy as np
import pytest
from helpers import assert_same, photo_like

import pixfeed as pf

KINDS = {"after": "photo"}


def roll_and_dim(image):
    return np.roll(np.asarray(image), random.randrange(1, 9), axis=1) // random.randrange(2, 5)


def corner(image):
    return np.asarray(image)[:8, :8]


def test_photos_and_frames_get_their_images_draws(rng):
    images = np.stack([photo_like(rng, 12, 16) for _ in range(4)])
    source = pf.Arrays(images, after=images)
    batch = pf.Loader(source, [roll_and_dim, corner], batch_size=4, field_kinds=KINDS, workers=0).peek()
    assert batch["image"].max() < 128
    assert_same(batch["after"], batch["image"])

    pipeline = pf.Pipeline([roll_and_dim, pf.RandomCrop(8)])
    assert_same(pipeline(images, seed=2), np.stack([pipeline(image, seed=2) for image in images]))


def test_what_cannot_be_repeated_is_refused(rng):
    image = photo_like(rng, 12, 16)
    with pytest.raises(pf.SampleError, match="a generator of its own"):
        pf.Pipeline(lambda image: rng.permuted(image), field_kinds=KINDS)({"image": image, "after": image})
    with pytest.raises(pf.SampleError, match="'after' is at another scale"):
        pf.Pipeline(corner, field_kinds=KINDS)({"image": image, "after": image.repeat(2, 0).repeat(2, 1)})
