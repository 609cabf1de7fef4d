"""The cache: it changes no byte and no error, and keeps what pays, from the second pass on."""

import os
import re
import time

import albumentations as A
import numpy as np
import pytest
import torch
from helpers import assert_same, encode, epoch_bytes, photo_like, save_jpeg, write
from PIL import Image
from torchvision import datasets, transforms

import pixfeed as pf

TRAINING = [pf.RandomResizedCrop(16), pf.RandomHorizontalFlip()]
VALIDATION = [pf.Resize(24), pf.CenterCrop(20), pf.Normalize((0.5,) * 3, (0.2,) * 3)]
WRITERS = {
    "jpg": lambda image, number: save_jpeg(image, subsampling=number % 3, orientation=number % 8 + 1),
    "grey.jpg": lambda image, number: save_jpeg(image[..., 0]),
    "progressive.jpg": lambda image, number: save_jpeg(image, progressive=True, orientation=number % 8 + 1),
    "png": lambda image, number: encode(image, "PNG"),
    "webp": lambda image, number: encode(image, "WEBP"),
    "bmp": lambda image, number: encode(image, "BMP"),
}


def settle():
    """Pixels are not kept of a file that has changed within a tick or two of the clock."""
    time.sleep(0.03)


def made(root, kinds, count=12):
    rng = np.random.default_rng(0)
    for number in range(count):
        kind = kinds[number % len(kinds)]
        write(root, {f"a/{number:02}.{kind}": WRITERS[kind](photo_like(rng, *rng.integers(50, 90, 2)), number)})
    settle()
    return root


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return made(tmp_path_factory.mktemp("mixed"), list(WRITERS), 18)


def contents(value):
    if isinstance(value, dict):
        return {name: contents(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(contents, value))
    return np.shape(value), np.asarray(value).tobytes()


def files_decoded(loader):
    return int(loader._runtime.totals["files"])


def check_passes(source, steps, passes=4, decodes_at_last=0, **options):
    """Compare some passes with those of no cache, and count the files that the last one decodes."""
    common = {"batch_size": 5, "shuffle": True, "seed": 1, "threads": 1, "ragged": "list"}
    plain = pf.Loader(source, steps, cache=None, **common, **{k: v for k, v in options.items() if "cache" not in k})
    loader = pf.Loader(source, steps, **common, **options)
    for _ in range(passes):
        before = files_decoded(loader) if loader._runtime else 0
        assert contents(list(loader)) == contents(list(plain))
    if decodes_at_last is not None:
        assert files_decoded(loader) - before == decodes_at_last
    return loader


def kept_bytes(loader):
    return loader._runtime.caches.pixels.store.used


@pytest.mark.parametrize(
    "steps",
    [
        VALIDATION,
        [pf.Resize(24), pf.RandomCrop(20), pf.RandomHorizontalFlip(), pf.RandomVerticalFlip()],
        [pf.CenterCrop(45), pf.RandomHorizontalFlip(1), pf.Resize((33, 17), "bicubic"), pf.RandomCrop(16, padding=3)],
        [pf.Resize(30, "nearest"), pf.TenCrop(12)],
        [pf.Resize(24), pf.RandomResizedCrop(16), pf.ColorJitter(0.4, 0.4)],
        [pf.Resize(24), pf.Views([pf.RandomCrop(8)], [pf.RandomCrop(20), pf.GaussianBlur(3)])],
        [pf.Resize(120), pf.CenterCrop(100)],
        [pf.CenterCrop(40), pf.RandomInvert()],
        [A.Resize(31, 40, interpolation=3), A.RandomCrop(20, 20), A.HorizontalFlip()],
        [transforms.Resize(24), transforms.RandomCrop(20), transforms.ToTensor()],
    ],
    ids=str,
)
def test_what_the_leading_steps_make_is_kept_with_the_fused_bytes(mixed, steps):
    check_passes(mixed, steps)


def test_a_resize_is_kept_in_place_of_the_image(mixed):
    assert 18 * 20 * 20 * 3 < kept_bytes(check_passes(mixed, VALIDATION)) < 18 * (20 * 20 * 3 + 500)


@pytest.mark.parametrize("kind", ["progressive.jpg", "png", "webp", "bmp"])
def test_files_that_have_no_windows_are_kept_whole_and_not_read_again(kind, tmp_path, monkeypatch):
    loader = check_passes(made(tmp_path, [kind]), TRAINING)
    monkeypatch.setattr(Image, "open", None)
    assert len(epoch_bytes(loader)) == 12
    assert loader._runtime.caches.pixels.hits >= 36


def test_random_crops_of_ordinary_jpegs_keep_only_indexes(tmp_path):
    loader = check_passes(made(tmp_path, ["jpg"]), TRAINING, decodes_at_last=None)
    assert kept_bytes(loader) == 0
    assert loader._runtime.caches.index.hits >= 24


def test_a_batch_that_is_made_twice_does_not_make_random_crops_look_fixed(tmp_path):
    loader = pf.Loader(made(tmp_path, ["jpg"], 200), TRAINING, batch_size=40, sampler=range(200), seed=0, threads=1)
    for _ in range(4):
        loader.peek()
        loader.peek()
        list(loader)
    assert kept_bytes(loader) == 0


def test_no_pixels_are_kept_until_a_second_pass_has_begun(mixed):
    dataset = pf.TorchDataset(mixed, VALIDATION)
    first = [contents(dataset.__getitems__([index, index + 1])) for index in range(0, 18, 2)]
    assert kept_bytes(dataset) == 0
    for _ in range(2):
        assert [contents(dataset.__getitems__([index, index + 1])) for index in range(0, 18, 2)] == first
    assert dataset._runtime.caches.pixels.hits == 18

    tiles = pf.Loader(pf.Tiles(pf.ImageFolder(mixed), 16), batch_size=2)
    for _ in zip(range(20), tiles, strict=False):
        pass
    assert kept_bytes(tiles) == 0


def test_a_set_of_many_images_keeps_only_resizes_from_its_second_pass_on(tmp_path, monkeypatch):
    monkeypatch.setattr("pixfeed.loader.caches.passes._MOST_SET_ASIDE", 5)
    loader = check_passes(made(tmp_path, ["webp"], 60), VALIDATION)
    assert kept_bytes(loader) < 60 * (20 * 20 * 3 + 500)


def test_a_pass_that_is_started_again_is_a_second_but_a_look_is_not(mixed):
    loader = pf.Loader(mixed, VALIDATION, batch_size=6, sampler=range(18))  # a sampler is not read ahead of its pass
    loader.peek()
    list(loader)
    assert "no pixels so far" in loader.explain()
    for _ in range(3):
        before = files_decoded(loader)
        loader.set_epoch(0)
        list(loader)
    assert files_decoded(loader) == before
    assert re.search(r"waited .* s for batches, \d+% of the loop's time", loader.explain())


def test_a_data_loader_keeps_pixels_by_default(mixed, tmp_path):
    dataset = datasets.ImageFolder(mixed, transforms.Compose([transforms.Resize((20, 20)), transforms.ToTensor()]))
    expected = contents(list(pf.DataLoader(dataset, 6, cache=None)))
    for options in ({}, {"cache_dir": tmp_path}):
        loader = pf.DataLoader(dataset, 6, **options)
        assert [contents(list(loader)) for _ in range(3)] == [expected] * 3
        assert re.search(r"pixels, .*; 18 hits in 54 reads", loader.explain())


@pytest.mark.parametrize("steps", [VALIDATION[:2], TRAINING, [pf.RandomCrop(24)]], ids=str)
@pytest.mark.parametrize("is_packed", [False, True])
def test_masks_and_partner_photos_are_kept_too(steps, is_packed, tmp_path, rng):
    for number in range(6):
        image = photo_like(rng, 60, 70)
        files = {"image": encode(image, "PNG"), "mask": encode(image[..., 0] // 40, "PNG")}
        files |= {"other": encode(image[::-1], "PNG"), "high": encode(image.repeat(2, 0).repeat(2, 1), "PNG")}
        write(tmp_path, {f"{name}/{number}.png": content for name, content in files.items()})
    settle()
    source = pf.Paired(**{name: tmp_path / name for name in files})
    if is_packed:
        pf.pack(source, tmp_path / "all.pack")
        source = pf.open(tmp_path / "all.pack")
    pixels = check_passes(source, steps)._runtime.caches.pixels
    assert pixels.hits >= 2 * 6 * 4


def test_a_photo_that_shares_its_images_plan_may_be_the_only_one_not_kept(tmp_path, rng):
    images = [photo_like(rng, 60, 70) for _ in range(6)]
    write(tmp_path, {f"{number}.png": encode(image, "PNG") for number, image in enumerate(images)})
    settle()
    source = pf.Files(sorted(tmp_path.iterdir()), other=images)
    check_passes(source, VALIDATION, field_kinds={"other": "photo"})


def test_a_mosaics_partners_are_kept(tmp_path):
    source = made(tmp_path, ["webp"])
    assert check_passes(source, [pf.Resize((40, 40)), pf.Mosaic(48)])._runtime.caches.pixels.hits >= 2 * 12


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_deep_pixels_keep_their_bytes(dtype, tmp_path, rng):
    import tifffile

    for number in range(5):
        values = rng.random((50, 61, 4)) * (60_000 if dtype == "uint16" else 1)
        tifffile.imwrite(
            tmp_path / f"{number}.tif", values.astype(dtype), photometric="minisblack", planarconfig="contig"
        )
    settle()
    check_passes(tmp_path, [pf.Resize(37), pf.RandomCrop(20), pf.RandomHorizontalFlip()])


def test_new_steps_get_their_own_pixels_and_the_old_make_way(mixed):
    options = {"batch_size": 6, "threads": 1}
    loader = pf.Loader(mixed, pf.Resize((30, 30)), cache_bytes=70_000, **options)
    for steps in (pf.Resize((30, 30)), pf.Resize((30, 30), "bicubic")):
        loader.steps = steps
        expected = epoch_bytes(pf.Loader(mixed, steps, cache=None, **options))
        for _ in range(10):
            assert epoch_bytes(loader) == expected
        hits = loader._runtime.caches.pixels.hits
        for _ in range(4):  # one of which may have been made ahead
            epoch_bytes(loader)
        assert loader._runtime.caches.pixels.hits - hits >= 3 * 12


def outcome(loader):
    try:
        return contents(loader.peek())
    except pf.SampleError as error:
        return str(error)


def overwrite_in_secret(path):
    """With the same size, start and time of modification."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(-300, os.SEEK_END)
        file.write(bytes(range(200)))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("is_on_disk", [False, True])
@pytest.mark.parametrize("kind", ["bmp", "png"])
@pytest.mark.parametrize(
    "change",
    [
        overwrite_in_secret,
        os.unlink,
        lambda path: os.truncate(path, 900),
        lambda path: path.write_bytes(save_jpeg(np.zeros((33, 44, 3), np.uint8))),
    ],
)
def test_a_file_that_changes_gives_what_it_would_with_no_cache(change, kind, is_on_disk, tmp_path):
    source = pf.ImageFolder(made(tmp_path / "data", [kind], 4))
    loader = pf.Loader(source, pf.Resize((20, 20)), batch_size=4, cache_dir=tmp_path / "kept" if is_on_disk else None)
    for _ in range(3):
        list(loader)
    before = outcome(loader)
    change(tmp_path / f"data/a/01.{kind}")
    expected = outcome(pf.Loader(source, pf.Resize((20, 20)), batch_size=4, cache=None))
    for _ in range(3):
        assert outcome(loader) == expected != before
        settle()


def test_a_file_that_changes_after_it_was_planned_is_read_anew(tmp_path, rng):
    images = [photo_like(rng, 400, 500) for _ in range(2)]
    write(tmp_path, {f"{number:02}.bmp": encode(images[0], "BMP") for number in range(24)})
    settle()
    loader = pf.Loader(tmp_path, pf.ToDtype("float32"), batch_size=2, threads=1, layout="NHWC")
    for _ in range(3):
        list(loader)
    batches = iter(loader)
    next(batches)
    (tmp_path / "23.bmp").write_bytes(encode(images[1], "BMP"))
    assert_same(list(batches)[-1]["image"][1], images[1].astype(np.float32))


def test_damage_outside_the_window_is_no_error_with_a_cache_either(tmp_path, rng):
    import tifffile

    image = photo_like(rng, 96, 96)
    tifffile.imwrite(path := tmp_path / "a.tif", image, tile=(32, 32), compression="zlib")
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        file.seek(tiff.pages[0].dataoffsets[0])
        file.write(bytes(50))
    settle()
    loader = pf.Loader(path, pf.CenterCrop(16), layout="NHWC", cache="decoded")
    assert_same(loader.peek()["image"][0], image[40:56, 40:56])


def test_a_pack_that_is_damaged_later_is_still_refused(tmp_path):
    pf.pack(made(tmp_path / "data", ["png"], 4), tmp_path / "a.pack")
    loader = pf.Loader(tmp_path / "a.pack", TRAINING, batch_size=4)
    for _ in range(3):
        list(loader)
    assert loader._runtime.caches.pixels.hits == 4
    [path] = [
        path
        for path in (tmp_path / "a.pack", *tmp_path.glob("a.pack/*"))
        if path.is_file() and b"IDAT" in path.read_bytes()
    ]
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(path.read_bytes().index(b"IDAT") + 100)
        file.write(b"damage")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "damaged" in outcome(loader)


def test_forked_workers_and_their_parent_keep_their_own(mixed, tmp_path):
    expected = contents(list(torch.utils.data.DataLoader(pf.TorchDataset(mixed, VALIDATION, cache=None), 3)))
    for options in ({}, {"cache_dir": tmp_path}):
        dataset = pf.TorchDataset(mixed, VALIDATION, **options)
        in_parent = torch.utils.data.DataLoader(dataset, 3)
        forked = torch.utils.data.DataLoader(
            dataset, 3, num_workers=2, persistent_workers=True, multiprocessing_context="fork"
        )
        for loader in (in_parent, in_parent, forked, forked, forked, in_parent):
            assert contents(list(loader)) == expected


@pytest.mark.sweep
def test_a_gpu_is_given_the_pixels_of_files_that_the_host_decodes(tmp_path):
    made(tmp_path, ["webp", "jpg"], 4)
    loader = pf.Loader(tmp_path, pf.CenterCrop(8), batch_size=4, device="cuda", layout="NHWC", seed=0)
    expected = pf.Loader(tmp_path, pf.CenterCrop(8), batch_size=4, cache=None, layout="NHWC").peek()["image"]
    for _ in range(3):
        assert_same(next(iter(loader))["image"].cpu().numpy(), expected)
    assert loader._runtime.caches.pixels.hits in (2, 4)


def random_steps(rng):
    """A resize of any kind, with other steps on both sides."""

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def size():
        return int(rng.integers(20, 130))

    before = [pf.CenterCrop(47), pf.RandomHorizontalFlip(1), pf.RandomVerticalFlip(), pf.Pad(3), A.Transpose(p=1)]
    resize = pick(
        pf.Resize(size(), pick("nearest", "bilinear", "bicubic")),
        pf.Resize((size(), size()), pick("bilinear", "bicubic"), antialias=pick(True, False)),
        A.Resize(size(), size(), interpolation=pick(0, 1, 2, 3, 4)),
        A.SmallestMaxSize(size(), interpolation=pick(1, 2, 3)),
        pf.RandomChoice([pf.Resize(24), pf.Resize(40)]),
        pf.RandomResizedCrop(size()),
    )
    after = [
        pf.RandomCrop(16),
        pf.CenterCrop((19, 17)),
        pf.RandomCrop(40, pad_if_needed=True, padding_mode="edge"),
        pf.RandomHorizontalFlip(),
        pf.RandomVerticalFlip(),
        pf.RandomRotation(30, "bilinear"),
        pf.GaussianBlur(3),
        pf.ColorJitter(0.3, 0.3),
        pf.RandomAutocontrast(),
        A.RandomRotate90(),
    ]
    steps = [pick(*before) for _ in range(rng.integers(2))]
    steps += [resize, *(pick(*after) for _ in range(rng.integers(3)))]
    return [*steps, pick(pf.Normalize((0.5,) * 3, (0.2,) * 3), pf.CenterCrop(16))]


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(4))
def test_no_steps_give_other_bytes_with_a_cache(mixed, seed, tmp_path):
    rng = np.random.default_rng(seed)
    paths = sorted(mixed.glob("a/*"))
    for number, path in enumerate(paths):
        write(tmp_path, {f"{number}.png": encode(pf.decode(path)[..., 0] // 40, "PNG")})
    settle()
    source = pf.Files(paths, mask=[tmp_path / f"{number}.png" for number in range(len(paths))])
    for trial in range(40):
        folder = tmp_path / "kept" if trial % 2 else None
        check_passes(
            source, random_steps(rng), decodes_at_last=None, layout=["NCHW", "NHWC"][seed % 2], cache_dir=folder
        )
