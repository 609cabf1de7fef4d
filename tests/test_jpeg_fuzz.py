"""Damaged JPEGs give Pillow's pixels or no pixels. Buffers end at guard pages, so an overrun would stop the run.

PIXFEED_FUZZ sets the number of mutations per seed.
"""

import os
import warnings

import numpy as np
import pytest
from helpers import assert_same, photo_like, pillow_pixels, save_jpeg
from jpeg_writer import GREY, S420, S422, S440, S444, write_jpeg
from native_jpeg import NativeJpeg

from pixfeed.native.picture import DONE, FOREIGN, TRUNCATED

MUTATIONS = int(os.environ.get("PIXFEED_FUZZ", "1500"))


def originals(rng):
    files = [
        write_jpeg(rng, 37, 45, sampling, restart) for sampling in (GREY, S444, S422, S440, S420) for restart in (0, 2)
    ]
    files += [
        save_jpeg(photo_like(rng, 50, 70), subsampling=n, orientation=3 * n + 2, optimize=n == 1) for n in range(3)
    ]
    return [*files, save_jpeg(photo_like(rng, 170, 170), quality=98, subsampling=0)]


def mutated(rng, data):
    data, scan = bytearray(data), data.index(b"\xff\xda") + 14
    for _ in range(rng.integers(1, 4)):
        at = int(rng.integers(2, min(scan, len(data)) if rng.random() < 0.5 else len(data)))
        match rng.integers(6):
            case 0:
                del data[at : at + rng.integers(1, 40)]
            case 1:
                data[at:at] = rng.bytes(rng.integers(1, 40))
            case 2:
                data[at] = rng.choice([0, 1, 0x11, 0x22, 0x7F, 0xD0, 0xD9, 0xFF])
            case 3:
                data[at] = rng.integers(256)
            case _:
                data[at] ^= 1 << rng.integers(8)
    return bytes(data[: rng.integers(len(data))] if rng.random() < 0.05 else data)


@pytest.mark.parametrize("seed", range(4))
def test_mutated_files(seed):
    rng = np.random.default_rng(seed)
    files, statuses = originals(rng), set()
    for _ in range(MUTATIONS):
        data = mutated(rng, files[rng.integers(len(files))])
        file = NativeJpeg(data)
        status, pixels = file.decode()
        statuses.add(status)
        if status != DONE:
            continue
        top, left, bottom, right = window = file.random_window(rng)
        assert_same(file.decode(window)[1], pixels[top:bottom, left:right])
        with warnings.catch_warnings(action="ignore"):
            assert_same(pixels, pillow_pixels(data))
    assert statuses == {DONE, FOREIGN, TRUNCATED}


def test_a_forged_index_cannot_leave_the_buffers(rng):
    for data in originals(rng):
        file = NativeJpeg(data)
        file.decode()
        for forged in (*(rng.integers(0, 256, len(file.record) - 24) for _ in range(20)), 255, 0):
            file.record[24:] = forged  # the stamp still fits
            assert file.decode(file.random_window(rng))[0] in (DONE, FOREIGN)
