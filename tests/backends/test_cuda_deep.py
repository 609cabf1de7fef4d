"""Deep, multiband and converted files on the CUDA back end, against the CPU's."""

import imagecodecs
import numpy as np
import pytest
from backends.test_cuda import difference, files_of
from decoders.test_png import random_png
from decoders.test_tiff import tiff
from helpers import encode, photo_like, save_jpeg

import pixfeed as pf

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter's idle lanes divide by zero
CROP = [pf.RandomCrop((9, 12), pad_if_needed=True), pf.RandomHorizontalFlip()]
ON_RED = pytest.param({"background": "red"}, marks=pytest.mark.sweep)  # the interpreter is slow to decode JPEGs


@pytest.mark.parametrize("options", [{"mode": "L", "cache": "decoded"}, {"mode": "RGBA"}, ON_RED])
def test_modes(options, rng, tmp_path):
    photo = photo_like(rng, 20, 30)
    jpegs = [save_jpeg(photo, orientation=6), save_jpeg(photo[..., 0], orientation=5), save_jpeg(photo)[:-30]]
    folder = files_of(tmp_path, [*jpegs, encode(np.dstack([photo, photo[..., 1]]), "PNG"), random_png(rng)])
    assert not difference(folder, CROP, passes=2, truncated="keep", **options).any()


@pytest.mark.parametrize("kind", ["png", "contig", "separate"])
def test_depth_and_bands(kind, rng, tmp_path):
    if kind == "png":
        contents = [imagecodecs.png_encode(rng.integers(0, 65536, (20, 30, n), np.uint16)) for n in (1, 2, 3, 4)]
    else:
        values = rng.integers(-99, 9000, (2, 13, 14, 13)).astype(np.int16 if kind == "separate" else np.uint16)
        contents = [tiff(chip, photometric="minisblack", planarconfig=kind) for chip in values]
    folder = files_of(tmp_path, contents)
    assert not difference(folder, CROP, passes=2, cache="decoded").any()
    assert difference(folder, [pf.Resize((6, 7)), pf.Normalize(1000, 2000)]).max() < 1e-3
