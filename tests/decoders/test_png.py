import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from decoders.references import laid_on, libpng_shows, pillow_shows
from helpers import assert_same, encode, pillow_pixels, write
from PIL import Image
from png_writer import chunk, colour_type_for

import pixfeed as pf
from pixfeed.decoders.decoding import AS_MASK


def random_png(rng, change=bytes, depth=8):
    """Any colour type, with random bytes under random filters, in several chunks. `change` may damage its parts."""
    colour, bands = colour_type_for(rng, depth)
    height, width = rng.integers(1, 40, 2)
    rows = rng.integers(0, rng.choice([3, 256]), (height, 1 + (width * bands * depth + 7) // 8), np.uint8)
    rows[:, 0] = rng.integers(0, 5, height)
    packed = zlib.compress(change(rows.tobytes()))
    chunks = [(b"IHDR", struct.pack(">2I5B", width, height, depth, colour, 0, 0, 0)), (b"tEXt", b"Title\0x")]
    if colour == 3:
        chunks += [(b"PLTE", rng.bytes(3 << depth)), (b"tRNS", b"\0\7")][: rng.integers(1, 3)]
    chunks += [(b"IDAT", packed[:9]), (b"IDAT", packed[9:]), (b"IEND", b"")]
    named = [name + change(body) for name, body in chunks]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, named))


@pytest.mark.filterwarnings("ignore:Palette images")
def test_any_window_is_pillows_and_pillow_is_not_asked(rng, monkeypatch):
    monkeypatch.delattr("pixfeed.decoders.pillow.opened")
    steps = pf.Pipeline([pf.RandomResizedCrop(7), pf.RandomHorizontalFlip()])
    for seed in range(300):
        data = random_png(rng, depth=rng.choice([1, 2, 4, 8, 8, 8]))
        expected = pillow_shows(data)
        assert_same(pf.decode(data), expected)
        assert_same(steps(data, seed), steps(expected, seed))
        assert_same(pf.decode(data, background=None), pillow_pixels(data))
        for mode in ("L", "RGB", "RGBA"):
            assert_same(pf.decode(data, mode=mode, background=(9, 90, 200)), pillow_shows(data, mode, (9, 90, 200)))


@pytest.mark.parametrize("is_native", [True, False])
def test_any_window_of_16_bits_is_libpngs(is_native, rng, monkeypatch):
    if is_native:
        monkeypatch.delattr("pixfeed.decoders.pillow.opened")
    steps = pf.Pipeline([pf.RandomResizedCrop(7), pf.RandomHorizontalFlip()])
    for seed in range(100):
        data = random_png(rng, depth=16)
        values = np.atleast_3d(imagecodecs.png_decode(data))
        expected = libpng_shows(data)
        if not is_native:
            data = data[:-12] + chunk(b"tEXtexif\0") + data[-12:]
        assert_same(pf.decode(data), expected)
        assert_same(pf.decode(data, mode="unchanged"), values)
        assert_same(steps(data, seed), steps(expected.copy(), seed))
        if values.shape[2] in (2, 4):
            assert_same(pf.decode(data, background=(1, 2, 250)), laid_on(values, (1, 2, 250)))


@pytest.mark.parametrize("bits", [1, 2, 4, 8])
def test_masks_get_a_palettes_indices(bits, rng, tmp_path):
    indices = rng.integers(0, 2**bits, (9, 13, 1), np.uint8)
    image = Image.fromarray(indices[..., 0]).convert("P")
    image.putpalette(rng.bytes(3 * 2**bits))
    image.save(tmp_path / "mask.png", bits=bits, transparency=0)
    source = pf.Files([tmp_path / "mask.png"])
    assert_same(
        pf.decode(tmp_path / "mask.png", mode="unchanged"), np.asarray(Image.open(source.name(0)).convert("RGBA"))
    )
    source.decoding = AS_MASK
    assert_same(source[0]["image"], indices)


@pytest.mark.parametrize("depth", [1, 2, 4, 8, 16])
def test_masks_of_any_depth_are_decoded_natively_with_pillows_values(depth, rng, tmp_path, monkeypatch):
    files = (random_png(rng, depth=depth) for _ in range(30))
    for data in (data for data in files if data[25] in (0, 3)):
        (tmp_path / "mask.png").write_bytes(data)
        expected = np.asarray(Image.open(tmp_path / "mask.png")).astype("uint16" if depth == 16 else "uint8")
        source = pf.Files([tmp_path / "mask.png"], mask=[tmp_path / "mask.png"])
        with monkeypatch.context() as patch:
            patch.delattr("pixfeed.decoders.pillow.Image")
            assert_same(source[0]["mask"], expected)


@pytest.mark.parametrize("mode", ["L", "P"])
def test_masks_that_are_renumbered_are_decoded_natively_too(mode, rng, tmp_path, monkeypatch):
    classes = rng.integers(0, 3, (100, 130), np.uint8)
    mask = Image.fromarray(classes)
    values = {0: 7, 1: 8, 2: 9}
    if mode == "P":
        mask.putpalette([0, 0, 0, 255, 0, 0, 9, 9, 200])
        values = {(0, 0, 0): 7, (255, 0, 0): 8, (9, 9, 200): 9}
    write(tmp_path, {"images/a.png": mask, "masks/a.png": mask})
    source = pf.MaskFolder(tmp_path / "images", tmp_path / "masks", values=values)
    monkeypatch.setattr("PIL.PngImagePlugin.PngImageFile.load_read", None)  # so that Pillow cannot read the pixels
    assert_same(source[0]["mask"], classes + 7)


def exif_with(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags.tobytes()[6:]


XMP = b"iTXtXML:com.adobe.xmp\0"
TAGS = [
    (b"eXIf" + exif_with(1), True),
    (b"eXIf" + exif_with(6), False),
    (b"eXIf" + exif_with(3)[:-9], False),
    (b"tEXtexif:ColorSpace\x001", True),
    (b"tEXtRaw profile type exif\0\nexif\n26\n" + exif_with(3).hex().encode(), False),
    (XMP + b"\0\0\0\0<x:xmpmeta/>", True),
    (XMP + b"\0\0\0\0<tiff:Orientation>1</tiff:Orientation>", True),
    (XMP + b'\0\0\0\0<rdf:Description tiff:Orientation="8"/>', False),
    (XMP + b"\1\0\0\0" + zlib.compress(b"<tiff:Orientation>8</tiff:Orientation>" * 9), False),
]


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize(("tag", "is_native"), TAGS, ids=range(len(TAGS)))
def test_only_tags_that_may_turn_a_file_send_it_to_pillow(tag, is_native, rng, monkeypatch):
    data = encode(rng.integers(0, 256, (5, 7, 3), np.uint8), "PNG")
    if is_native:
        monkeypatch.delattr("pixfeed.decoders.pillow.opened")
    for at in (33, -12):  # before the pixels, and after them
        tagged = data[:at] + chunk(tag) + data[at:]
        assert_same(pf.decode(tagged), pillow_pixels(tagged))


def test_opaque_rows_beside_clear_ones(rng):
    pixels = rng.integers(0, 256, (20, 70, 4), np.uint8)
    pixels[::2, :, 3] = 255
    assert_same(pf.decode(encode(pixels, "PNG")), laid_on(pixels))


def test_damage_that_pillow_would_not_notice_is_an_error(rng):
    data = bytearray(random_png(rng))
    data[-18] ^= 1
    with pytest.raises(pf.SampleError, match="does not match its checksum"):
        pf.decode(data)
