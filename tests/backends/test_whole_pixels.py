"""The resizes that go a pixel at a time, against those of single planes, which go by strips, and against Pillow."""

import numpy as np
import pytest
from own_primitives import planar
from PIL import Image

import pixfeed as pf


def cases(dtype):
    """Images, sizes to give them, and whether to mirror them first. Some are less than a strip or a band."""
    rng = np.random.default_rng(0)
    for number in range(36):
        height, width, new_height, new_width = rng.integers(1, 100 if number % 4 else 8, 4).tolist()
        values = rng.integers(0, 256 if dtype == "uint8" else 65536, (height + 4, width, 2 + number % 3))
        yield values.astype(dtype), (new_height, new_width), number // 3 % 2


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_interleaved_pixels_are_summed_as_their_planes_are(dtype, interpolation):
    for image, size, is_mirrored in cases(dtype):
        resize = pf.Pipeline([pf.RandomHorizontalFlip(is_mirrored), pf.Resize(size, interpolation)])
        planes = [resize(image[..., channel].copy()) for channel in range(image.shape[2])]
        np.testing.assert_array_equal(resize(image), np.dstack(planes), strict=True)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_a_nearest_resize_takes_pillows_pixels(dtype):
    for image, size, is_mirrored in cases(dtype):
        numbers = np.arange(image[..., 0].size, dtype=np.int32).reshape(image.shape[:2])
        mirrored = Image.fromarray(numbers[:, :: -1 if is_mirrored else 1])
        taken = np.asarray(mirrored.resize(size[::-1], Image.Resampling.NEAREST))
        ours = pf.Pipeline([pf.RandomHorizontalFlip(is_mirrored), pf.Resize(size, "nearest")])(image)
        np.testing.assert_array_equal(ours, image.reshape(-1, image.shape[2])[taken], strict=True)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_a_resize_writes_nothing_beyond_its_rows(dtype, layout, rng):
    """It writes straight into a padded batch, whichever pass comes last."""
    images = [rng.integers(1, 256, (60, width, 3)).astype(dtype) for width in range(40, 170, 3)]
    if layout == "NCHW":
        images = [planar(image) for image in images]
    for step in (pf.Resize((45, None)), pf.RandomScale((-0.3, -0.3), p=1)):
        loader = pf.Loader(pf.Arrays(images), step, batch_size=len(images), ragged="pad", layout=layout, to="numpy")
        batch = loader.peek()["image"]
        for image, padded in zip(images, batch if layout == "NHWC" else np.moveaxis(batch, 1, 3), strict=True):
            alone = pf.Pipeline(step)(image)
            assert alone.all()
            np.testing.assert_array_equal(
                padded, np.pad(alone, ((0, 0), (0, padded.shape[1] - alone.shape[1]), (0, 0)))
            )
