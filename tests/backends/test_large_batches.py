"""A batch that is too large for the processor's caches is written in other ways, which must give the same bytes."""

import pytest
from helpers import assert_same, photo_like, save_jpeg
from own_primitives import planar

import pixfeed as pf

COUNT = 12  # images, which make a batch of more than 4 MB
NORMALIZE = pf.Normalize(pf.IMAGENET_MEAN, pf.IMAGENET_STD)


def assert_as_in_small_batches(source, steps, **options):
    options |= {"seed": 0, "to": "numpy"}
    whole = pf.Loader(source, steps, batch_size=COUNT, **options).peek()["image"]
    assert whole.nbytes > 4 << 20
    for image, batch in zip(whole, pf.Loader(source, steps, batch_size=1, **options), strict=True):
        [expected] = batch["image"]
        assert_same(image[tuple(map(slice, expected.shape))], expected)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("width", [176, 180, 224])
def test_resized_jpegs_of_every_kind(width, layout, rng, tmp_path):
    """Some are grey, some lie sideways, and some are so tall that the pass down comes first."""
    for number in range(COUNT):
        image = photo_like(rng, 900 if number % 4 == 0 else 90, 120)
        content = save_jpeg(image[..., 0] if number % 5 == 1 else image, orientation=6 if number % 3 == 2 else 1)
        (tmp_path / f"{number:02}.jpg").write_bytes(content)
    steps = [pf.Resize((210, 240)), pf.RandomCrop((200, width)), pf.RandomHorizontalFlip(), pf.RandomVerticalFlip()]
    assert_as_in_small_batches(tmp_path, [*steps, NORMALIZE], layout=layout)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_resized_planes_in_a_padded_batch(dtype, rng):
    images = [planar(photo_like(rng, 50, 4 * rng.integers(8, 15)).astype(dtype)) for _ in range(COUNT)]
    steps = [pf.Resize((200, None)), pf.ToDtype("float32"), pf.Normalize((100, 110, 120), (50, 60, 70))]
    assert_as_in_small_batches(pf.Arrays(images), steps, ragged="pad")
