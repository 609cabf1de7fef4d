"""Compare a translated transform with the transform itself."""

import random

import numpy as np
import torch
from helpers import assert_same_distribution, photo_like
from PIL import Image

import pixfeed as pf
from pixfeed.steps.barriers.foreign import Foreign
from pixfeed.steps.base import every_step
from pixfeed.translation.translate import checked_steps


def picture(height, width, mode="RGB"):
    """A PIL image whose values keep clear of black and white, so that autocontrast changes it."""
    pixels = photo_like(np.random.default_rng(0), height, width, len(mode)) // 4 * 3 + 20
    return Image.fromarray(pixels.squeeze())


def is_fused(transform, form="pil"):
    return not any(isinstance(step, Foreign) for step in every_step(checked_steps(transform, form)))


def as_array(image):
    """(C, H, W) values, from an image in any form but an (H, W, C) array."""
    if isinstance(image, Image.Image):
        return np.moveaxis(np.atleast_3d(image), 2, 0)
    return np.asarray(image)


def piped(transform, image):
    """What a Pipeline makes of an image in any form, as a (C, H, W) tensor."""
    return torch.from_numpy(pf.Pipeline(transform)(image)).permute(2, 0, 1)


def their_results(transform, image, count):
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
    return [transform(image) for _ in range(count)]


def our_results(transform, image, count):
    """(C, H, W) arrays of what pixfeed makes of a PIL image; under several views, a list of those for each."""
    assert is_fused(transform)
    source = pf.Arrays([np.atleast_3d(image)] * count)
    steps = checked_steps(transform, "pil")
    loader = pf.Loader(source, steps, batch_size=count, seed=0, layout="NCHW", to="numpy", ragged="list")
    return loader.peek()["image"]


def assert_within_a_level(transform, image, level=1):
    """For a transform that draws nothing that matters. `level` is one level of 255 in the result's units."""
    [ours] = our_results(transform, image, 1)
    theirs = as_array(transform(image))
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    assert abs(ours.astype(float) - theirs).max() <= level * 1.001


def features(image):
    """Numbers that show an image's size, colours, sharpness and place."""
    values = as_array(image).astype(float)
    _, height, width = values.shape
    quarters = [values[:, : height // 2, : width // 2], values[:, height // 2 :, : width // 2]]
    edges = [abs(np.diff(values, axis=axis)).mean() for axis in (0, 1, 2) if values.shape[axis] > 1]
    numbers = [height, width, *values.mean(axis=(1, 2)), values.std(), *edges, *(part.mean() for part in quarters)]
    return np.array(numbers)


def assert_alike(ours, theirs):
    """Each feature must have one distribution in both. A little noise hides rounding, which would split ties."""
    ours = np.array([features(image) for image in ours])
    theirs = np.array([features(image) for image in theirs])
    noise = np.random.default_rng(0).normal(0, 1, (2, *ours.shape)) * (theirs.std(axis=0) * 0.005 + 1e-4)
    for our_values, their_values in zip((ours + noise[0]).T, (theirs + noise[1]).T, strict=True):
        assert_same_distribution(our_values, their_values)


def assert_same_draws(transform, image, count=600):
    assert_alike(our_results(transform, image, count), their_results(transform, image, count))
