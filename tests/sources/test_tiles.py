"""Sliding windows."""

import pickle

import numpy as np
import pytest
import tifffile
from helpers import assert_same, encode, epoch_bytes, photo_like, write
from PIL import Image

import pixfeed as pf


def test_random_tilings_cover_every_pixel_and_lead_back(rng):
    for _ in range(15):
        scenes = [rng.integers(1, 256, (*rng.integers(5, 40, 2), 3), np.uint8) for _ in range(3)]
        height, width = rng.integers(6, 20, 2).tolist()
        source = pf.Arrays(scenes, [4, 5, 6], mask=[scene[..., 0] for scene in scenes])
        tiles = pf.Tiles(source, (height, width), overlap=int(rng.integers(6)))
        batch = pf.Loader(tiles, batch_size=len(tiles), layout="NHWC", mask_fill=0).peek()
        assert_same(batch["mask"], batch["image"][..., 0])
        assert_same(batch["label"], batch["image_id"] + 4)

        for number, scene in enumerate(scenes):
            padded = np.pad(scene, [(0, height), (0, width), (0, 0)])
            is_covered = np.zeros(scene.shape[:2], bool)
            rows = np.flatnonzero(batch["image_id"] == number)
            for row in rows:
                left, top = -batch["transform"][row, :2, 2].astype(int)
                assert_same(batch["image"][row], padded[top : top + height, left : left + width])
                assert top + height <= max(len(scene), height)
                is_covered[top : top + height, left : left + width] = True
            assert is_covered.all()
            assert len(np.unique(batch["transform"][rows], axis=0)) == len(rows)
            assert (batch["source_size"][rows] == scene.shape[:2]).all()


def test_steps_see_the_tile_and_boxes_are_cut_to_it():
    boxes = [np.float32([[2, 2, 6, 6], [8, 4, 14, 8]])]
    tiles = pf.Tiles(pf.Arrays(np.zeros((1, 10, 20, 3), np.uint8), boxes=boxes), 10)
    batch = pf.Loader(tiles, [pf.Resize(20), pf.RandomHorizontalFlip(1)], batch_size=2).peek()
    assert [boxes.tolist() for boxes in batch["boxes"]] == [[[8, 4, 16, 12], [0, 8, 4, 16]], [[12, 8, 20, 16]]]
    assert_same(batch["transform"][1] @ [10, 0, 1], np.float64([20, 0, 1]))


def test_a_scene_beyond_the_pixel_limit_with_its_mask(tmp_path, rng, monkeypatch):
    scene = rng.integers(0, 9000, (200, 300, 5), np.uint16)
    mask = rng.integers(0, 7, (200, 300), np.uint8)
    for name, pixels in [("scenes", scene), ("masks", mask)]:
        (tmp_path / name).mkdir()
        options = {"tile": (32, 32), "compression": "zlib", "photometric": "minisblack", "planarconfig": "contig"}
        tifffile.imwrite(tmp_path / name / "a.tif", pixels, **options)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 20_000)
    tiles = pickle.loads(pickle.dumps(pf.Tiles(pf.Paired(tmp_path / "scenes", mask=tmp_path / "masks"), 64, 8)))
    assert len(tiles) == 4 * 6
    assert_same(tiles[8]["image"], scene[56:120, 112:176])
    assert_same(tiles[-1]["mask"], mask[-64:, -64:])


def test_a_scene_is_cached_once_for_all_its_tiles(tmp_path, rng):
    scenes = {name: photo_like(rng, 64, 64) for name in "ab"}
    write(tmp_path, {f"{name}/scene.png": encode(scene, "PNG") for name, scene in scenes.items()})
    tiles = pf.Tiles(pf.Files([tmp_path / "a/scene.png"]), 32) + pf.Tiles(pf.Files([tmp_path / "b/scene.png"]), 32)
    loader = pf.Loader(tiles.subset([7, 0, 4, 3]), cache="decoded", seed=0)
    assert epoch_bytes(loader) == epoch_bytes(loader) == epoch_bytes(pf.Loader(loader.source, cache=None, seed=0))
    assert loader._runtime.caches.pixels.store.used // (64 * 64 * 3) == 2


def test_tags_bad_files_and_bad_arguments(tmp_path, rng):
    write(tmp_path, {"a.png": encode(photo_like(rng, 16, 32), "PNG", 6), "b.png": b""})
    source = pf.Files([tmp_path / "a.png", tmp_path / "b.png"])
    tiles = pf.Tiles(source, (16, 32))
    assert len(tiles) == 2 + 1
    with pytest.raises(pf.SampleError, match=r"b.png.*empty"):
        tiles[2]
    with pytest.raises(pf.SampleError, match="give Tiles the same exif="):
        pf.Loader(tiles, exif=False).peek()
    assert pf.Tiles(source, (16, 32), exif=False)[0]["source_size"].tolist() == [16, 32]
    with pytest.raises(ValueError, match="overlap must be less than size"):
        pf.Tiles(source, 16, overlap=16)
    with pytest.raises(TypeError, match="whole files or arrays"):
        pf.Tiles(tiles, 8)
    with pytest.raises(ValueError, match="tiles with tiles"):
        tiles + pf.Arrays(np.zeros((1, 4, 4, 3), np.uint8), image_id=[3])


def test_tiles_of_a_subset_have_the_type_of_its_whole(tmp_path):
    deep = encode(np.full((8, 8), 300, np.uint16), "PNG")
    write(tmp_path, {"1.png": deep, "2.png": deep, "3.png": encode(np.full((8, 8), 2, np.uint8), "PNG")})
    tiles = pf.Tiles(pf.open(tmp_path).subset([2]), 4).subset([0])
    assert_same(tiles[0]["image"], np.full((4, 4, 3), 2 * 257, np.uint16))
