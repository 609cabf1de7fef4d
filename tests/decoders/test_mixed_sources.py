"""Caches, over sources whose samples are stored in different ways."""

from helpers import epoch_bytes, photo_like, save_jpeg

import pixfeed as pf

STEPS = pf.RandomResizedCrop(8)


def test_a_job_of_only_arrays_can_fill_the_cache_of_decoded_pixels(folder, rng):
    source = pf.Concat([pf.Arrays(photo_like(rng, 5000 * 9, 9).reshape(5000, 9, 9, 3)), pf.Files(folder.glob("a/*"))])
    expected = epoch_bytes(pf.Loader(source, STEPS, seed=0, repeat=2, cache=None))
    assert epoch_bytes(pf.Loader(source, STEPS, seed=0, repeat=2, cache="decoded")) == expected


def test_a_cached_index_is_no_part_of_a_packs_checksum(rng, tmp_path):
    """The pack has no index for so small a file, so the loader's cache makes one."""
    path = tmp_path / "small.jpg"
    path.write_bytes(save_jpeg(photo_like(rng, 200, 9), quality=1))
    files = pf.Files([path])
    expected = epoch_bytes(pf.Loader(pf.Concat([files, files]), STEPS, seed=0, repeat=20))
    pack = pf.pack(files, tmp_path / "pack")
    assert epoch_bytes(pf.Loader(pf.Concat([pack, files]), STEPS, seed=0, repeat=20)) == expected
