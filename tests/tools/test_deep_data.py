"""Deep and multiband files through the rest of the product."""

import json
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
import tifffile
from cli.test_cli import run
from decoders.test_modes import images, npy
from helpers import assert_same, encode, photo_like, save_jpeg, write

import pixfeed as pf


def chips(folder, values, **options):
    for number, chip in enumerate(values):
        tifffile.imwrite(folder / f"{number}.tif", chip, photometric="minisblack", planarconfig="contig", **options)
    return pf.Files([folder / f"{number}.tif" for number in range(len(values))])


@pytest.mark.parametrize(
    ("dtype", "mean", "std"), [("uint8", 123.7, 58.4), ("uint8", 0, 255), ("uint16", 1353, 245), ("int16", -900, 80)]
)
def test_normalize_takes_statistics_in_the_datas_own_units(dtype, mean, std, rng, tmp_path):
    values = rng.normal(mean, std, (2, 9, 9, 13)).astype(np.int64).astype(dtype)
    found = images(chips(tmp_path, values), steps=pf.Normalize([mean] * 13, std))
    np.testing.assert_allclose(found, (values.astype(float) - mean) / std, atol=1e-4)


@pytest.mark.parametrize("cache", ["index", "decoded"])
@pytest.mark.parametrize("step", [pf.Normalize(0.5, 0.2), pf.RandomInvert(1)])
def test_float_files_on_another_scale_are_refused(step, cache, rng, tmp_path):
    values = rng.random((2, 20, 20, 3), np.float32)
    assert_same(images(chips(tmp_path, values), steps=step, cache=cache), images(pf.Arrays(values), steps=step))
    values[1] *= 3000
    with pytest.raises(pf.SampleError, match=r"1\.tif.*well outside 0 to 1"):
        images(chips(tmp_path, values), steps=step, cache=cache)


@pytest.mark.parametrize(("dtype", "bands"), [("uint16", 13), ("int16", 3), ("uint8", 4)])
def test_packs_keep_depth_and_bands(dtype, bands, rng, tmp_path):
    source = chips(tmp_path, rng.integers(0, 4000, (3, 20, 32, bands)).astype(dtype))
    assert_same(images(pf.pack(source, tmp_path / "whole")), images(source))
    shrunk = pf.pack(source, tmp_path / "shrunk", max_side=16)
    assert_same(images(shrunk), images(source, steps=pf.Resize(None, "bicubic", 16)))


def test_a_pack_keeps_how_its_files_are_decoded(rng, tmp_path):
    photo = photo_like(rng, 40, 40)
    files = {"a.jpg": save_jpeg(photo)[:-99], "b.png": encode(np.dstack([photo, photo[..., 0]]), "PNG")}
    source = pf.open(write(tmp_path / "files", files))
    options = {"mode": "L", "background": (0, 9, 0), "truncated": "keep"}
    packed = pf.pack(source, tmp_path / "pack", **options)
    assert_same(images(packed), images(source, **options))
    assert pf.stats(packed) == pf.stats(source, **options)
    assert images(packed, mode="RGB").shape[-1] == 3
    with pytest.raises(ValueError, match="another mode or background"):
        packed + pf.pack(source, tmp_path / "other", truncated="keep")


def test_check_reports_ranges_types_and_damage_in_any_tile(rng, tmp_path):
    full = rng.integers(0, 65536, (64, 64), np.uint16)
    thermal = rng.integers(7700, 7901, (64, 64), np.uint16)
    files = {"a.png": encode(full, "PNG"), "b.png": encode(thermal, "PNG"), "c.jpg": save_jpeg(photo_like(rng, 9, 9))}
    write(tmp_path, files)
    for name in ("d.tif", "e.tif"):
        tifffile.imwrite(tmp_path / name, full, tile=(16, 16), compression="zlib")
    (tmp_path / "e.tif").write_bytes((tmp_path / "e.tif").read_bytes()[:-50] + bytes(50))
    found = json.loads(run("check", tmp_path, "--json").stdout)
    assert [one["index"] for one in found["unreadable"]] == [4]
    narrow, converted = found["pixels"]
    assert "from 7,700 to 7,900" in narrow["cause"]
    assert "of uint8, and is converted" in converted["cause"]
    assert found["splits"][str(tmp_path)]["range"] == [full.min(), full.max()]
    assert "little of their range" in run("check", tmp_path).stdout
    assert json.loads(run("check", tmp_path, "--json", "--mode", "RGB").stdout)["pixels"] == []


def test_files_with_a_reader_and_fields(rng, tmp_path):
    slices = rng.integers(-1024, 3000, (4, 9, 11)).astype(np.int16)
    write(tmp_path, {f"{number}.dcm": npy(values) for number, values in enumerate(slices)})
    paths = [tmp_path / f"{number}.dcm" for number in range(4)]
    source = pf.Files(paths, list("abab"), read=np.load, age=[30, 41, 52, 63], mask=slices > 0, note=list("wxyz"))
    batch = pf.Loader(pickle.loads(pickle.dumps(source)), pf.RandomHorizontalFlip(1), batch_size=4).peek()
    assert_same(batch["image"][:, 0], slices[..., ::-1].astype(np.float32))
    assert np.array_equal(batch["mask"], slices[..., ::-1] > 0)
    assert (batch["age"].tolist(), batch["label"].tolist(), batch["note"]) == (
        [30, 41, 52, 63],
        [0, 1, 0, 1],
        [*"wxyz"],
    )
    assert source.subset([2])[0]["age"] == 52
    assert pf.stats(source).mean == pytest.approx([slices.mean()])
    assert_same(images(pf.pack(source, tmp_path / "pack")), images(source))
    with pytest.raises(ValueError, match="converts files"):
        pf.Loader(source, mode="RGB")
    paths[1].unlink()
    with pytest.raises(pf.SampleError, match=r"1\.dcm"):
        list(pf.Loader(source))


def test_the_multispectral_example(rng, tmp_path, monkeypatch, capsys):
    for name in ("images", "masks"):
        (tmp_path / name).mkdir()
    chips(tmp_path / "images", rng.integers(0, 4000, (2, 260, 260, 13), np.int16))
    for number in range(2):
        tifffile.imwrite(tmp_path / f"masks/{number}.tif", rng.integers(-1, 2, (260, 260), np.int16))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["multispectral", "images", "masks"])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/multispectral.py"))
    assert "(2, 13, 256, 256) (2, 256, 256) classes [-1  0  1]" in capsys.readouterr().out
