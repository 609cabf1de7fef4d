import os
import pickle
import warnings

import imagecodecs
import numpy as np
import pytest
import tifffile
from decoders.references import libpng_shows, pillow_shows
from helpers import assert_same, encode, photo_like, pillow_pixels, save_jpeg
from PIL import Image

import pixfeed as pf
from pixfeed.decoders.decoding import AS_PILLOW


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation(format, orientation, rng):
    data = encode(photo_like(rng, 20, 40), format, orientation)
    assert pf.decode(data).shape == ((20, 40, 3) if orientation < 5 else (40, 20, 3))
    assert_same(pf.decode(data), pillow_pixels(data))
    assert_same(pf.decode(data, exif=False), pillow_pixels(data, exif=False))


def test_png_orientation_after_the_pixels(rng):
    data = encode(photo_like(rng, 20, 40), "PNG", 6)
    start = data.index(b"eXIf") - 4
    end = start + 12 + int.from_bytes(data[start : start + 4])
    assert_same(pf.decode(data[:start] + data[end:-12] + data[start:end] + data[-12:]), pillow_pixels(data))


def test_the_format_comes_from_the_content(rng, tmp_path):
    image = photo_like(rng, 9, 11)
    path = tmp_path / "really a png.JPEG"
    path.write_bytes(encode(image, "PNG"))
    for given in (path, str(path), path.read_bytes(), bytearray(path.read_bytes()), memoryview(path.read_bytes())):
        assert_same(pf.decode(given), image)


@pytest.mark.parametrize(
    ("mode", "options"), [("L", {}), ("CMYK", {}), ("RGB", {"progressive": True}), ("RGB", {"keep_rgb": True})]
)
def test_other_jpegs_are_rgb(mode, options, rng):
    data = encode(Image.fromarray(photo_like(rng, 30, 30)).convert(mode), "JPEG", **options)
    assert_same(pf.decode(data), pillow_pixels(data))


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM", "JPEG2000"])
def test_16_bit_values_are_kept_or_on_request_scaled(format):
    values = np.array([[0, 255, 32768, 65535]], np.uint16)
    data = encode(values, format)
    assert_same(pf.decode(data), np.dstack([values] * 3))
    assert pf.decode(data, mode="RGB").tolist() == [[[0] * 3, [0] * 3, [128] * 3, [255] * 3]]


def test_float_files_have_8_bits_only_if_their_scale_is_known():
    assert pf.decode(encode(np.array([[0, 0.5, 1]], np.float32), "TIFF"), mode="L").ravel().tolist() == [0, 128, 255]
    data = encode(np.array([[-3, 900]], np.float32), "TIFF")
    assert pf.decode(data)[0, :, 0].tolist() == [-3, 900]
    with pytest.raises(pf.SampleError, match="scale is unknown"):
        pf.decode(data, mode="RGB")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html><title>404</title>", "HTML page"),
        (b"\0\0\0\x18ftypheic\0\0\0\0", "HEIC"),
        (b"\xff\xd8\xff\xe0\0\x10JF", "runcated"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n%%EndComments\n", "PostScript"),
        (b"hello", "starts with b'hello'"),
        (encode(np.random.default_rng(0).integers(0, 255, (50, 50), np.uint8), "PNG")[:900], "truncated"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(content, cause, tmp_path):
    path = tmp_path / "bad.jpg"
    path.write_bytes(content)
    with pytest.raises(pf.SampleError, match=rf"bad\.jpg: .*{cause}"):
        pf.decode(path)


def test_what_is_not_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    for name, cause in (("gone.jpg", "No such file"), ("pipe.jpg", "not a regular file"), ("", "not a regular file")):
        with pytest.raises(pf.SampleError, match=cause):
            pf.decode(tmp_path / name)
    with pytest.raises(TypeError, match="path or bytes"):
        pf.decode(np.zeros((2, 2, 3), np.uint8))


def test_a_huge_declared_size_is_refused(rng):
    data = bytearray(save_jpeg(photo_like(rng, 8, 8)))
    at = data.index(b"\xff\xc0") + 5
    data[at : at + 4] = b"\xff\0\xff\0"
    with pytest.raises(pf.SampleError, match="exceeds limit"):
        pf.decode(data)


def test_errors_are_plain_text_and_picklable(tmp_path):
    with pytest.raises(pf.SampleError) as caught:
        pf.decode(tmp_path / "a\x1b[31m\n.jpg")
    assert r"a\x1b[31m\n.jpg" in str(caught.value)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_awkward_files(real_data):
    paths = [path for path in sorted((real_data / "awkward").rglob("*.*")) if path.is_file()]
    assert len(paths) > 170
    for path in paths:
        data = path.read_bytes()
        pixels = pf.decode(path)
        if path.suffix == ".png":
            assert_same(pixels, libpng_shows(data))
        elif "16bit" in path.name and path.parent.name == "tiff":
            assert_same(pixels, np.broadcast_to(np.atleast_3d(tifffile.imread(path)), pixels.shape))
        else:
            assert_same(pixels, pillow_shows(data))
        if pixels.dtype == np.uint16:
            assert_same(pf.decode(path, mode="RGB"), (pixels >> 8).astype(np.uint8))
        elif path.name != "tbbn0g04.png":  # Pillow misses its clear colour
            for mode in ("L", "RGBA"):
                assert_same(pf.decode(path, mode=mode), pillow_shows(data, mode))
        with warnings.catch_warnings(action="ignore"):
            expected = pillow_pixels(data, exif=False)
        source = pf.Files([path])
        source.decoding = AS_PILLOW
        assert_same(source[0]["image"], expected)


def test_deep_files(real_data):
    paths = sorted((real_data / "deep").rglob("*.*"))
    assert len(paths) == 6
    for path in paths:
        values = np.atleast_3d(imagecodecs.imread(path) if path.suffix == ".png" else tifffile.imread(path))
        if "S2Hand" in path.name:
            values = np.moveaxis(values, 0, -1)
        if values.dtype.kind == "i":
            values = values.astype(np.float32)
        assert_same(pf.decode(path, mode="unchanged"), values)
        assert_same(pf.Files([path])[0]["image"], values.repeat(3, 2) if values.shape[2] == 1 else values)


@pytest.mark.parametrize("shape", [(601, 700), (4, 70000), (70001, 4)])
def test_large_images_from_pillow_are_whole(shape, rng):
    pixels = rng.integers(0, 256, (*shape, 3), np.uint8)
    assert_same(pf.decode(encode(pixels, "BMP")), pixels)
