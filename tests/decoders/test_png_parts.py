"""The inflater, the checksums, the filters and the packing of runs, each beside zlib or libpng."""

import os
import zlib

import imagecodecs
import numpy as np
import pytest
from helpers import assert_same, run_python
from native_png import NativePng, guarded, inflated
from png_writer import deflated, patchy_bytes, png_of

from pixfeed.decoders.png.checksums import CRC_SCRATCH_BYTES, adler32, crc32
from pixfeed.decoders.png.runs import RUN_SLACK, pack_runs, unpack_runs


def test_any_stream_is_inflated_however_often_it_pauses(rng):
    for _ in range(200):
        data = patchy_bytes(rng, int(2 ** rng.uniform(0, 17)))
        stream = deflated(rng, data)[2:-4]
        assert inflated(stream, len(data) + 1, int(rng.integers(100, 5000))) == data
        assert inflated(stream[:-1], len(data) + 1, 5000) is None


def test_matches_of_every_short_distance_and_of_any_length(rng):
    patterns = [
        np.resize(rng.integers(256, size=period), period + length)
        for period in range(1, 70)
        for length in (3, 31, 33, 65, 258)
    ]
    data = np.concatenate(patterns).astype(np.uint8).tobytes()
    assert inflated(zlib.compress(data, 9)[2:], len(data) + 1, 999) == data


def test_a_match_may_not_reach_before_the_start(rng):
    data = rng.bytes(100)
    encoder = zlib.compressobj(wbits=-15, zdict=data)
    assert inflated(encoder.compress(data) + encoder.flush(), 200, 200) is None


def test_checksums_are_zlibs(rng):
    for size in [*range(40), *range(590, 700), 8192, 100_001]:
        for data in (rng.bytes(size), b"\xff" * size):
            start = guarded("data", data)
            assert crc32(start, size, guarded("scratch", b"?" * (size + CRC_SCRATCH_BYTES))) == zlib.crc32(data)
            assert adler32(0xFFF0FFF0, start, size) == zlib.adler32(data, 0xFFF0FFF0)


def test_paeth_predicts_as_libpng_does_from_any_three_bytes():
    """A plain row has the corner and the byte above; the Paeth row under it is made to have the byte to the left."""
    corner, above, left = np.meshgrid(range(256), range(256), [*range(0, 256, 11), 1, 127, 128, 254, 255])
    values = np.stack([np.stack([corner, above], -1), np.stack([left, left], -1)], 1).reshape(512, -1).astype(np.uint8)
    data = imagecodecs.png_encode(values, level=1, filter=imagecodecs.PNG.FILTER.PAETH)
    assert_same(NativePng(data).decode()[1][..., 0], values)


@pytest.mark.parametrize(("height", "width"), [(1, 1), (1, 70_000), (70_000, 1), (33, 40_000)])
def test_extreme_shapes(height, width, rng):
    rows = rng.integers(0, 5, (height, 1 + width), np.uint8)
    file = NativePng(data := png_of(zlib.compress(rows, 1), width, height))
    expected = imagecodecs.png_decode(data).reshape(height, width, 1)
    assert_same(file.decode()[1], expected)
    assert_same(file.decode((height - 1, width - 1, height, width))[1], expected[-1:, -1:])


def test_runs_are_packed_and_unpacked(rng):
    for longest in [2, 6, 40, 900] * 20:
        data = rng.integers(256, size=rng.integers(400), dtype=np.uint8)
        data = data.repeat(rng.integers(1, longest, len(data)))
        packed = np.empty(len(data) + len(data) // 100 + 4, np.uint8)
        start = guarded("data", data.tobytes() + bytes(RUN_SLACK))
        length = pack_runs(packed, len(packed), start, len(data))
        assert longest < 40 or length <= len(data) // 4 + 3
        out = np.empty(len(data) + RUN_SLACK, np.uint8)
        assert unpack_runs(out, len(data), packed, length) == len(data)
        assert_same(out[: len(data)], data)
        if len(data):
            assert pack_runs(packed, length - 1, start, len(data)) == -1
            assert unpack_runs(out, len(data) - 1, packed, length) == -1


@pytest.mark.sweep
def test_a_processor_with_no_wide_vectors_gives_the_same():
    program = """
        import numpy as np
        from native_png import NativePng
        from png_writer import large_png
        rng = np.random.default_rng(0)
        for _ in range(30):
            data, expected = large_png(rng)
            file = NativePng(data)
            assert np.array_equal(file.decode()[1], expected)
            assert np.array_equal(file.decode((file.height - 9, 0, file.height, file.width))[1], expected[-9:])
        print("same")
    """
    tests = os.path.dirname(os.path.dirname(__file__))
    path = os.pathsep.join(filter(None, [tests, os.environ.get("PYTHONPATH")]))
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "PYTHONPATH": path}
    assert run_python(program, env=os.environ | generic) == "same\n"
