"""The JPEG decoder against Pillow, bit for bit."""

import numpy as np
import pytest
from helpers import assert_same, photo_like, pillow_pixels, save_jpeg
from jpeg_writer import GREY, S420, S422, S440, S444, write_jpeg
from native_jpeg import NativeJpeg

import pixfeed as pf
from pixfeed.decoders.records import INDEX_HIT, INDEX_STALE
from pixfeed.native.picture import DONE, FOREIGN, TRUNCATED

SAMPLINGS = {"grey": GREY, "444": S444, "422": S422, "440": S440, "420": S420}
every_sampling = pytest.mark.parametrize("sampling", SAMPLINGS.values(), ids=SAMPLINGS)


def check(data, rng, windows=4):
    """A window with no index, more with it, and the whole image."""
    expected = pillow_pixels(data)
    file = NativeJpeg(data)
    assert (file.height, file.width) == expected.shape[:2]
    for top, left, bottom, right in [*(file.random_window(rng) for _ in range(windows)), (0, 0, *expected.shape[:2])]:
        status, pixels = file.decode((top, left, bottom, right))
        assert status == DONE
        assert_same(pixels, expected[top:bottom, left:right])
    assert file.index_outcome == INDEX_HIT


@pytest.mark.parametrize("seed", range(8))
def test_random_windows_of_encoded_photos(seed):
    rng = np.random.default_rng(seed)
    for _ in range(25):
        image = photo_like(rng, *rng.integers(1, 260, 2))
        options = {
            "quality": int(rng.choice([1, 30, 75, 95, 100])),
            "subsampling": int(rng.integers(3)),
            "optimize": bool(rng.integers(2)) and image.size < 30_000,
            "restart_marker_blocks": int(rng.choice([0, 0, 1, 3, 7, 100])),
            "orientation": int(rng.integers(1, 9)),
        }
        check(save_jpeg(image[..., 0] if rng.random() < 0.2 else image, **options), rng)


@every_sampling
def test_random_coefficients_and_huffman_tables(sampling, rng):
    for number in range(24):
        restart = int(rng.choice([0, 0, 1, 2, 5, 1000]))
        size = rng.integers(1, 200 if number < 3 else 70, 2).tolist()
        check(write_jpeg(rng, *size, sampling, restart, shared_tables=number % 4 == 0), rng)


def test_streams_long_enough_for_tables_of_pairs(rng):
    for amplitude in (1, 1, 2, 3, 7, 40):
        data = write_jpeg(rng, 180, 200, S444, amplitude=amplitude, quant=2)
        assert len(data) > 22_000
        check(data, rng, windows=1)
    for quality in (85, 97, 100):
        check(save_jpeg(photo_like(rng, 400, 400), quality=quality, subsampling=0), rng, windows=1)


@every_sampling
def test_every_tiny_size(sampling, rng):
    for height in (1, 2, 3, 8, 9, 16, 17):
        for width in (*range(1, 10), 15, 16, 17, 33):
            check(write_jpeg(rng, height, width, sampling), rng, windows=1)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("subsampling", [0, 2])
def test_images_of_many_bands(orientation, subsampling, rng):
    check(save_jpeg(photo_like(rng, 701, 1203), subsampling=subsampling, orientation=orientation), rng, windows=6)


@pytest.mark.parametrize("size", [(3, 65500), (65500, 3)])
def test_the_longest_sides(size, rng):
    check(save_jpeg(photo_like(rng, *size), subsampling=2), rng)


def test_flat_images_and_the_largest_dc_steps(rng):
    check(save_jpeg(np.full((300, 400, 3), 77, np.uint8)), rng)
    board = (np.indices((8, 12)).sum(0) % 2 * 255).astype(np.uint8).repeat(8, 0).repeat(8, 1)
    check(save_jpeg(board, quality=100), rng)
    check(save_jpeg(rng.integers(0, 2, (200, 200, 3), np.uint8) * 255, quality=100, subsampling=0), rng)


def test_grey_ignores_its_sampling_factors(rng):
    check(write_jpeg(rng, 24, 40, [(2, 2)]), rng)


def test_long_headers_fill_bytes_and_trailing_bytes(rng, tmp_path):
    data = save_jpeg(photo_like(rng, 40, 50), icc_profile=bytes(300_000), restart_marker_blocks=2)
    data = data.replace(b"\xff\xda", b"\xff\xff\xff\xda").replace(b"\xff\xd1", b"\xff\xff\xd1") + b"\xff\xd8 trailer"
    check(data, rng)
    path = tmp_path / "long.jpg"
    path.write_bytes(data)
    assert "pixfeed's for 1 files" in pf.Loader(path).explain()
    assert_same(pf.decode(path), pillow_pixels(data))


@pytest.mark.parametrize("xmp", [b'<x tiff:Orientation="6"/>', b"<tiff:Orientation>3</tiff:Orientation>", b"<x/>"])
def test_xmp_orientation_yields_to_exif(xmp, rng):
    check(save_jpeg(photo_like(rng, 20, 40), xmp=xmp), rng)
    check(save_jpeg(photo_like(rng, 20, 40), xmp=xmp, orientation=8), rng)


@pytest.mark.parametrize(
    "options",
    [
        {"amplitude": 1023, "quant": 20},
        {"amplitude": 1023, "quant": 60000},
        {"dc_limit": 3000},
        {"sampling": [(4, 1), (1, 1), (1, 1)]},
        {"sampling": [(2, 2), (2, 1), (1, 1)]},
        {"sampling": [(1, 1)] * 4},
    ],
)
def test_irregular_files_go_to_pillow(options, rng):
    data = write_jpeg(rng, 40, 40, **{"sampling": S444} | options)
    assert NativeJpeg(data).decode()[0] == FOREIGN
    assert_same(pf.decode(data), pillow_pixels(data))


def test_coefficients_near_overflow_are_exact_or_refused(rng):
    statuses = set()
    for _ in range(300):
        data = write_jpeg(
            rng, 8, 8, GREY, amplitude=int(rng.integers(20, 1024)), quant=int(rng.choice([1, 4, 255, 9000]))
        )
        status, pixels = NativeJpeg(data).decode()
        statuses.add(status)
        if status == DONE:
            assert_same(pixels, pillow_pixels(data))
    assert statuses == {DONE, FOREIGN}


@pytest.mark.parametrize("restart", [0, 3])
@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"], ids=["cut", "cut and closed"])
def test_a_scan_that_runs_out_is_an_error_in_any_window(restart, ending, rng):
    data = save_jpeg(photo_like(rng, 120, 160), restart_marker_blocks=restart)
    for kept in [*rng.integers(700, len(data) - 8, 40).tolist(), len(data) - 8]:
        assert NativeJpeg(data[:kept] + ending).decode((0, 0, 1, 1))[0] == TRUNCATED


def test_a_restart_interval_that_runs_out_is_an_error(rng):
    data = save_jpeg(photo_like(rng, 64, 64), restart_marker_blocks=4)
    marker = data.index(b"\xff\xd1")
    assert NativeJpeg(data[: marker - 30] + data[marker:]).decode((0, 0, 1, 1))[0] == TRUNCATED


@pytest.mark.parametrize("sampling", [[(4, 1), (1, 1), (1, 1)], [(1, 1)] * 4], ids=["411", "cmyk"])
def test_truncation_is_also_caught_in_baseline_files_that_pillow_decodes(sampling, rng):
    with pytest.raises(pf.SampleError, match="truncated"):
        pf.decode(write_jpeg(rng, 64, 64, sampling)[:-200] + b"\xff\xd9")


def test_an_index_is_not_used_for_other_bytes(rng):
    data = save_jpeg(photo_like(rng, 64, 64))
    file = NativeJpeg(data)
    file.decode()
    for at in range(len(data) - 200, len(data) - 2):
        file.data = data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]
        file.decode()
        assert file.index_outcome == INDEX_STALE


def test_real_photos(real_data, rng):
    paths = sorted((real_data / "photos").rglob("*.JPEG"))
    assert len(paths) == 120
    for path in paths:
        check(path.read_bytes(), rng, windows=3)
