"""Modes, the type that a source decides on, files of plain arrays, and files that end early."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from decoders.references import pillow_shows
from helpers import assert_same, encode, photo_like, pillow_pixels, save_jpeg
from PIL import Image, ImageFile

import pixfeed as pf
from pixfeed.decoders.array_files import DEEP_PNM
from pixfeed.decoders.decoding import DEFAULT
from pixfeed.decoders.in_python import decode_window
from pixfeed.decoders.protocol import Header
from pixfeed.errors import FileChanged


def npy(values):
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()


def files(folder, *contents):
    for number, content in enumerate(contents):
        (folder / f"{number}.png").write_bytes(content)
    return pf.Files([folder / f"{number}.png" for number in range(len(contents))])


def images(source, **options):
    """Of two passes, which must agree."""
    loader = pf.Loader(source, layout="NHWC", **options)
    first, second = (np.concatenate([batch["image"] for batch in loader]) for _ in range(2))
    assert_same(first, second)
    return first


@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
@pytest.mark.parametrize("stored", ["L", "RGB", "CMYK"])
def test_windows_of_jpegs_in_every_mode(stored, orientation, rng):
    data = encode(Image.fromarray(photo_like(rng, 37, 50)).convert(stored), "JPEG", orientation)
    for mode in ("L", "RGB", "RGBA", "unchanged"):
        expected = pillow_shows(data, stored if mode == "unchanged" else mode)
        steps = pf.Pipeline(pf.RandomCrop((11, 20)), mode=mode)
        assert_same(pf.decode(data, mode=mode), expected)
        assert_same(steps(data, 3), steps(expected, 3))


@pytest.mark.parametrize(
    "options", [{"mode": "rgb"}, {"background": "glass"}, {"background": 0.5}, {"truncated": True}]
)
def test_bad_options_are_refused_at_once(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        pf.Pipeline(**options)


def test_a_mode_is_not_ignored_for_arrays():
    source = pf.Arrays(np.zeros((2, 4, 4, 3), np.uint8))
    assert images(source, mode="RGB").shape == (2, 4, 4, 3)
    with pytest.raises(ValueError, match="converts files"):
        pf.Loader(source, mode="L")


@pytest.mark.parametrize("options", [{"batch_size": 1}, {"batch_size": 3, "cache": "decoded"}])
def test_a_stray_file_joins_its_sources_type(options, rng, tmp_path):
    shallow = rng.integers(0, 256, (20, 20, 3), np.uint8)
    deep = rng.integers(0, 65536, (20, 20, 3), np.uint16)
    shallow_file = encode(shallow, "PNG")
    deep_file = imagecodecs.png_encode(deep)
    source = files(tmp_path, deep_file, shallow_file, shallow_file)
    assert_same(images(source, **options), np.stack([(deep >> 8).astype(np.uint8), shallow, shallow]))
    assert source.subset([0])[0]["image"].dtype == np.uint8
    assert_same(images(source, mode="unchanged", **options), np.stack([deep, shallow, shallow]))

    source = files(tmp_path, shallow_file, deep_file, deep_file)
    assert_same(images(source, **options), np.stack([shallow * np.uint16(257), deep, deep]))
    signed = deep.astype(np.int16)
    deep_file = imagecodecs.png_encode(np.dstack([deep, np.full((20, 20), 65535, np.uint16)]))
    source = files(tmp_path, deep_file, deep_file, npy(signed))
    assert_same(images(source, **options), np.stack([deep, deep, signed]).astype(np.float32))


@pytest.mark.parametrize(
    ("stray", "cause"),
    [
        (encode(np.arange(7000, 7400, dtype=np.uint16).reshape(20, 20), "PNG"), "leave 2 of its 400 levels"),
        (npy(np.zeros((20, 20, 4), np.uint8)), "4 channels of uint8, but its source's other files have 3"),
        (npy(np.full((20, 20), -5, np.int16)), "3 channels of float32"),
    ],
    ids=["levels", "bands", "range"],
)
def test_a_file_that_would_lose_by_joining_is_an_error(stray, cause, rng, tmp_path):
    photo = save_jpeg(photo_like(rng, 20, 20))
    source = files(tmp_path, photo, stray, photo)
    with pytest.raises(pf.SampleError, match=rf"1\.png.*{cause}.*mode="):
        list(pf.Loader(source, pf.CenterCrop(1)))
    loader = pf.Loader(source, batch_size=3, on_error="replace")
    assert 1 not in next(iter(loader))["index"]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["uint8", ">u2", "int64", "float64"])
def test_npy_files_in_every_layout(dtype, order, rng):
    values = rng.integers(0, 200, (20, 1500, 6)).astype(dtype)
    expected = values.astype({"uint8": "uint8", ">u2": "uint16"}.get(dtype, "float32"))
    steps = pf.Pipeline(pf.RandomCrop((5, 7)), mode="unchanged")
    for stored, shown in [
        (values, expected),
        (np.moveaxis(values, -1, 0), expected),
        (values[..., 0], expected[..., 0]),
    ]:
        assert_same(steps(npy(np.array(stored, order=order)), 1), steps(shown, 1))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.zeros(9), "not an image"),
        (np.zeros((9, 9), object), "not real numbers"),
        (np.zeros((9, 20, 12)), r"may be \(H, W, C\) or \(C, H, W\)"),
    ],
)
def test_npy_files_that_are_not_plainly_images(values, cause):
    with pytest.raises(pf.SampleError, match=cause):
        pf.decode(npy(values))


def test_a_deep_pgm_that_becomes_shallow_is_reported_as_changed():
    header = Header(2, 2, channels=3, dtype="uint16")
    with pytest.raises(FileChanged):
        decode_window(io.BytesIO(b"P5 2 2 255 abcd"), DEEP_PNM, header, header.whole, DEFAULT)


def test_12_bit_values_are_not_stretched(rng):
    values = rng.integers(0, 4096, (9, 11, 3), np.uint16)
    assert_same(pf.decode(b"P6 # a comment\n11 9\n4095\n" + values.astype(">u2").tobytes()), values)
    for container in ("jp2", "j2k"):
        assert_same(pf.decode(imagecodecs.jpeg2k_encode(values, bitspersample=12, codecformat=container)), values)


JPEG_KINDS = [("RGB", {}), ("RGB", {"restart_marker_blocks": 2}), ("RGB", {"progressive": True}), ("CMYK", {})]


@pytest.mark.parametrize(("mode", "options"), JPEG_KINDS)
def test_a_jpeg_may_lack_its_end_marker_and_nothing_else(mode, options, rng, monkeypatch):
    data = encode(Image.fromarray(photo_like(rng, 40, 56)).convert(mode), "JPEG", quality=95, **options)
    for lacking in (1, 2):
        assert_same(pf.decode(data[:-lacking]), pillow_pixels(data))
    first_scan = data.index(b"\xff\xda") + 30
    for end in [len(data) - 9, max(data.rindex(b"\xff\xc4"), first_scan), *rng.integers(first_scan, len(data) - 9, 9)]:
        with pytest.raises(pf.SampleError, match=r'truncated="keep"'):
            pf.decode(data[:end])
        kept = pf.decode(data[:end], truncated="keep")
        with monkeypatch.context() as patch:
            patch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
            assert_same(kept, pillow_pixels(data[:end]))


@pytest.mark.parametrize("format", ["PNG", "BMP", "PPM", "GIF"])
def test_other_truncated_files_keep_what_pillow_keeps(format, rng, monkeypatch):
    data = encode(rng.integers(0, 256, (200, 200, 3), np.uint8), format)[:-20000]
    with pytest.raises(pf.SampleError, match=r'truncated="keep"'):
        pf.decode(data)
    kept = pf.decode(data, truncated="keep")
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert_same(kept, pillow_pixels(data))
    assert_same(pf.decode(data, truncated="keep"), kept)


@pytest.mark.parametrize("compression", ["npy", None, "zlib"])
def test_truncated_arrays_keep_their_first_rows(compression, rng):
    values = rng.integers(1, 65536, (40, 30, 3), np.uint16)
    file = io.BytesIO()
    tifffile.imwrite(file, values, rowsperstrip=4, compression=None if compression == "npy" else compression)
    data = (npy(values) if compression == "npy" else file.getvalue())[:-1001]
    with pytest.raises(pf.SampleError, match=r'truncated="keep"'):
        pf.decode(data)
    kept = pf.decode(data, truncated="keep")
    assert_same(kept[:32], values[:32])
    assert not kept[35:].any()


@pytest.mark.parametrize("width", [15, 16, 263])
def test_every_value_and_opacity_is_laid_on_the_background_with_rounding(width):
    values, alphas = np.divmod(np.resize(np.arange(1 << 16), ((1 << 16) // width + 1, width, 1)), 256)
    colours = values ^ [0, 85, 255]
    background = (255, 0, 77)
    data = encode(np.dstack([colours, alphas]).astype(np.uint8), "PNG")
    expected = np.rint((colours * alphas + background * (255 - alphas)) / 255).astype(np.uint8)
    assert_same(pf.decode(data, background=background), expected)
