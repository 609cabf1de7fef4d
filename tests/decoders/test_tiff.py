import io

import numpy as np
import pytest
import tifffile
from decoders.references import pillow_shows
from helpers import assert_same, encode, photo_like, run_python
from PIL import Image

import pixfeed as pf
from pixfeed.decoders.locations import InBytes

TYPES = ["uint8", "uint16", "int8", "int16", "uint32", "int32", "float16", "float32", "float64"]


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


def random_tiff(rng):
    """A file with any bands, type, layout and lossless compression; and its (H, W, C) values."""
    dtype = np.dtype(rng.choice(TYPES))
    bands = int(rng.choice([1, 2, 3, 4, 5, 13]))
    values = rng.integers(-100 if dtype.kind != "u" else 0, 120 if dtype.itemsize == 1 else 2000, (40, 50, bands))
    values = values[: rng.integers(8, 41), : rng.integers(8, 51)].astype(dtype)
    if dtype.kind == "f":
        values[0, 0] = np.nan
    compression = [None, "zlib", "lzw", "zstd", "packbits", "lzma"][rng.integers(6)]
    options = {"photometric": "minisblack", "compression": compression, "byteorder": str(rng.choice(["<", ">"]))}
    options |= {"tile": (16, 32)} if rng.random() < 0.5 else {"rowsperstrip": int(rng.integers(1, 50))}
    options["predictor"] = bool(compression in ("zlib", "lzw") and rng.random() < 0.5)
    options["bigtiff"] = rng.random() < 0.2
    layout = rng.choice(["contig", "separate", "pages"]) if bands > 1 else "pages"
    stored = values if layout == "contig" else np.moveaxis(values, -1, 0)
    data = tiff(stored, planarconfig=None if layout == "pages" else str(layout), **options)
    return data, values if dtype in ("uint8", "uint16") else values.astype(np.float32)


def random_plain_tiff(rng):
    """One that the native decoder takes."""
    shape = (*rng.integers(30, 60, 2), rng.choice([1, 2, 3, 4, 13]))
    values = rng.integers(0, 65536, shape).astype(rng.choice(["uint8", "uint16"]))
    layout = str(rng.choice(["contig", "separate"])) if shape[2] > 1 else None
    stored = values if layout == "contig" else np.moveaxis(values, -1, 0)
    options = {"rowsperstrip": int(rng.integers(4, 70)), "description": "x" * rng.choice([1, 600])}
    return tiff(stored, photometric="minisblack", planarconfig=layout, **options), values


def test_plain_chips_are_read_natively(rng, monkeypatch):
    monkeypatch.delattr("pixfeed.decoders.tiff.decoder.layout_of")
    steps = pf.Pipeline([pf.RandomResizedCrop(9), pf.RandomHorizontalFlip()])
    for seed in range(100):
        data, values = random_plain_tiff(rng)
        assert_same(pf.decode(data, mode="unchanged"), values)
        assert_same(steps(data, seed), steps(values.repeat(3, 2) if values.shape[2] == 1 else values, seed))


def test_chips_in_a_pack_may_start_at_odd_addresses(rng):
    values = rng.integers(0, 65536, (40, 40, 3), np.uint16)
    source = pf.Files(["chip.tif"])
    source.locate = lambda indices: InBytes([memoryview(b"x" + tiff(values))[1:]])
    assert_same(source[0]["image"], values)


def test_any_window_of_any_file_has_its_values(rng):
    for seed in range(150):
        data, values = random_tiff(rng)
        assert_same(pf.decode(data, mode="unchanged"), values)
        steps = pf.Pipeline(pf.RandomCrop(rng.integers(1, 9, 2).tolist()))
        as_planes = np.moveaxis(np.moveaxis(values, -1, 0).copy(), 0, -1)
        assert_same(steps(data, seed), steps(as_planes.repeat(3, 2) if values.shape[2] == 1 else as_planes, seed))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_windows_of_turned_files(orientation, rng):
    data = encode(photo_like(rng, 30, 50), "TIFF", orientation)
    steps = pf.Pipeline(pf.RandomCrop((7, 11)))
    assert_same(steps(data, 1), steps(pillow_shows(data), 1))


def test_only_an_ordinary_pictures_fourth_band_is_alpha(rng):
    values = rng.integers(0, 256, (9, 9, 4), np.uint8)
    picture = tiff(values, photometric="rgb", extrasamples=["unassalpha"])
    assert_same(pf.decode(picture), pillow_shows(picture))
    mapped = tiff(values, photometric="rgb", extrasamples=["unassalpha"], extratags=[(33550, "d", 3, (1, 1, 0))])
    for data in (mapped, tiff(values, photometric="rgb", extrasamples=["unspecified"])):
        assert_same(pf.decode(data), values)
        assert_same(pf.decode(data, mode="RGB"), values[..., :3])
    with pytest.raises(pf.SampleError, match="4 bands and does not say which are colours"):
        pf.decode(tiff(values, photometric="minisblack", planarconfig="contig"), mode="RGB")


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("shape", [(20, 30, 2), (64, 64, 13), (32, 32, 20)])
def test_an_array_that_tifffile_stored_row_by_row_is_that_array(rng, tmp_path, shape, compression):
    values = rng.integers(0, 65536, shape, np.uint16)
    path = tmp_path / "chip.tif"
    tifffile.imwrite(path, values, compression=compression)
    assert_same(pf.decode(path), values)
    assert_same(pf.Tiles(pf.Files([path]), (7, 9))[-1]["image"], values[-7:, -9:])
    with pytest.raises(pf.SampleError, match=f"it has {shape[2]} bands"):
        pf.decode(path, mode="RGB")
    assert_same(pf.decode(tiff(values, metadata={"axes": "ZYX"})), np.moveaxis(values, 0, -1))


def test_previews_are_not_bands_and_other_pages_are_not_left_out(rng, tmp_path):
    values = rng.integers(0, 256, (32, 32), np.uint8)
    path = tmp_path / "pages.tif"
    tifffile.imwrite(path, values)
    tifffile.imwrite(path, values[::2, ::2], append=True)
    tifffile.imwrite(path, values[1:], append=True, subfiletype=1)
    assert_same(pf.decode(path, mode="unchanged")[..., 0], values)
    tifffile.imwrite(path, values[2:], append=True)
    with pytest.raises(pf.SampleError, match="pages that do not stack"):
        pf.decode(path)
    assert_same(pf.decode(path, mode="L")[..., 0], values)
    with pytest.raises(pf.SampleError, match="pages that do not stack"):
        pf.decode(tiff(np.stack([values] * 5), imagej=True, truncate=True))


def test_a_stack_that_is_cut_is_not_read_in_part(rng):
    data = tiff(rng.integers(0, 999, (5, 30, 30), np.uint16), photometric="minisblack", compression="zlib")
    for end in range(100, len(data), 97):
        with pytest.raises(pf.SampleError):
            pf.decode(data[:end])
    with pytest.raises(pf.SampleError, match="truncated"):
        pf.decode(tiff(np.zeros((5, 30, 30), np.uint16), photometric="minisblack")[:2400])


def test_jpeg_tiles_are_pillows(rng):
    data = tiff(photo_like(rng, 70, 90), tile=(32, 32), compression="jpeg")
    assert_same(pf.decode(data), pillow_shows(data))


def test_whole_numbers_that_float32_would_change_are_refused():
    with pytest.raises(pf.SampleError, match="16777217, which float32 cannot hold"):
        pf.decode(tiff(np.array([[1, 2**24 + 1]], np.int32)))


@pytest.mark.parametrize(
    "options", [{"tile": (32, 32), "compression": "zlib"}, {"rowsperstrip": 1, "compression": "lzw"}, {}]
)
def test_the_limit_is_on_what_is_decoded(options, rng, tmp_path, monkeypatch):
    values = rng.integers(0, 65536, (100, 5000, 2), np.uint16)
    tifffile.imwrite(tmp_path / "scene.tif", values, photometric="minisblack", planarconfig="contig", **options)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 5000)
    for cache in ("index", "decoded"):
        loader = pf.Loader(pf.Files([tmp_path / "scene.tif"]), pf.CenterCrop(40), layout="NHWC", cache=cache)
        assert_same(next(iter(loader))["image"][0], values[30:70, 2480:2520])
    with pytest.raises(pf.SampleError, match="exceeds limit of 10,000 pixels"):
        pf.decode(tmp_path / "scene.tif")


def test_a_crop_reads_only_its_tiles_and_absent_tiles_have_no_data(rng):
    tile = rng.integers(0, 999, (16, 16)).astype(np.float32)
    options = {"tile": (16, 16), "compression": "zlib", "extratags": [(42113, "s", 0, "-9999")]}
    data = bytearray(tiff(iter([tile, None, tile + 1]), shape=(16, 48), dtype="float32", **options))
    assert_same(pf.decode(data)[..., 0], np.hstack([tile, np.full_like(tile, -9999), tile + 1]))
    data[-200:] = bytes(200)
    assert (pf.Pipeline(pf.CenterCrop(16))(data) == -9999).all()
    with pytest.raises(pf.SampleError):
        pf.decode(data)


def test_a_file_that_is_written_again_is_parsed_again(rng, tmp_path):
    for dtype in ("uint16", "float16", "uint16"):
        values = rng.integers(0, 99, (8, 8, 1)).astype(dtype)
        tifffile.imwrite(tmp_path / "a.tif", values[..., 0], compression="packbits")
        assert (pf.decode(tmp_path / "a.tif") == values).all()


def test_without_the_extra_a_file_is_read_whole_or_refused_by_name(rng, tmp_path):
    values = rng.integers(0, 256, (9, 9, 13), np.uint8)
    grey = {"photometric": "minisblack"}
    whole = [(values[..., :3], {}), (values[..., 0], {}), (values[..., 0] * np.uint16(200), {})]
    in_part = [
        (values, grey | {"planarconfig": "contig"}),
        (values[..., :4], {"photometric": "rgb", "extrasamples": ["unspecified"]}),
        (values[:4], grey | {"planarconfig": "separate"}),
        (values[:5], grey),
        (values[..., :3].astype(np.uint16), {"photometric": "rgb"}),
        (values[..., 0].astype(np.int8), {}),
    ]
    for number, (stored, options) in enumerate(whole + in_part):
        tifffile.imwrite(tmp_path / f"{number}.tif", stored, **options)
        np.save(tmp_path / f"{number}.npy", np.atleast_3d(stored))
    program = """
        import os, sys, numpy as np, pytest
        sys.modules["tifffile"] = None
        import pixfeed as pf
        os.chdir(sys.argv[1])
        for number in range(3):
            assert np.array_equal(pf.decode(f"{number}.tif", mode="unchanged"), np.load(f"{number}.npy"))
        for number in range(3, 9):
            with pytest.raises(pf.SampleError, match="the tiff extra"):
                pf.decode(f"{number}.tif")
    """
    run_python(program, tmp_path)
