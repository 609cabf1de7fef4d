"""Data sets that call Albumentations, under both loaders."""

import zlib

import albumentations as A
import cv2
import numpy as np
import pytest
import torch
from helpers import photo_like
from PIL import Image

import pixfeed as pf
from pixfeed.sources.datasets import imread


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    """JPEGs, of which one is grey and one is turned by a tag, and a PNG."""
    folder = tmp_path_factory.mktemp("photos")
    paths = [folder / f"{number}.jpg" for number in range(11)] + [folder / "last.png"]
    turned = Image.Exif()
    turned[0x0112] = 6
    for number, path in enumerate(paths):
        image = Image.fromarray(photo_like(np.random.default_rng(number), 300, 400))
        (image.convert("L") if number == 1 else image).save(
            path, quality=95, **({"exif": turned} if number == 3 else {})
        )
    return list(map(str, paths))


def fixed():
    return A.Compose([A.Resize(96, 128), A.HorizontalFlip(p=1), A.Normalize(), A.ToTensorV2()])


class Photos(torch.utils.data.Dataset):
    def __init__(self, paths, read, transform):
        self.paths = paths
        self.read = read
        self.transform = transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        image = self.read(self.paths[index])
        if self.transform:
            image = self.transform(image=image)["image"]
        return image, index


class WithMasks(Photos):
    def __getitem__(self, index):
        image = self.read(self.paths[index])
        result = self.transform(image=image, mask=(image[..., 0] > 99).astype(np.uint8))
        return result["image"], result["mask"].float()[None]


class Shrinking(Photos):
    def __getitem__(self, index):
        self.transform.transforms[0].height = 20 + index // 4
        return super().__getitem__(index)


READERS = {
    "converted": lambda path: cv2.cvtColor(cv2.imread(path), cv2.COLOR_BGR2RGB),
    "reversed": lambda path: cv2.imread(path, cv2.IMREAD_COLOR)[:, :, ::-1].copy(),
    "Pillow": lambda path: np.array(Image.open(path).convert("RGB")),
    "BGR": lambda path: cv2.imread(path),
    "grey": lambda path: cv2.imread(path, cv2.IMREAD_GRAYSCALE),
    "swapped twice": lambda path: cv2.cvtColor(cv2.imread(path)[..., ::-1].copy(), cv2.COLOR_RGB2BGR),
}


def assert_as_torch(dataset, way):
    loader = pf.DataLoader(dataset, batch_size=4)
    assert way in loader.explain()
    for ours, theirs in zip(loader, torch.utils.data.DataLoader(dataset, batch_size=4), strict=True):
        torch.testing.assert_close(ours, theirs, atol=2.1 / 255 / 0.224, rtol=0)


@pytest.mark.parametrize("reader", READERS)
def test_the_usual_readers_are_fused_and_give_their_own_pixels(paths, reader):
    compose = A.Compose([A.Resize(96, 128), A.Normalize(0.5, 0.25), A.ToTensorV2()]) if reader == "grey" else fixed()
    way = "decoded and transformed" if reader in ("converted", "reversed", "Pillow") else "transformed by pixfeed"
    assert_as_torch(Photos(paths, READERS[reader], compose), way)


def test_code_that_uses_its_results_gets_real_ones(paths):
    assert_as_torch(WithMasks(paths, READERS["converted"], fixed()), "where it calls Albumentations")


class AsRead(Photos):
    """It also returns what OpenCV has read, so that nothing can be put off."""

    def __getitem__(self, index):
        image = cv2.imread(self.paths[index], self.read)
        return image is not None and (image.copy(), self.transform(image=image)["image"].shape)


def odd_files(folder):
    """Those that OpenCV reads in ways of its own, and one that is missing."""
    image = Image.fromarray(photo_like(np.random.default_rng(0), 300, 400))
    for mode in ("L", "LA", "RGBA", "P", "1"):
        image.convert(mode).save(folder / f"{mode}.png")
    image.save(folder / "keyed.png", transparency=image.getpixel((0, 0)))
    image.convert("CMYK").save(folder / "inks.jpg", quality=95)
    image.save(folder / "progressive.jpg", quality=95, progressive=True)
    cv2.imwrite(str(folder / "deep.png"), np.asarray(image) * np.uint16(250))
    turned = Image.Exif()
    turned[0x0112] = 6
    tag = b"eXIf" + turned.tobytes().removeprefix(b"Exif\0\0")
    chunk = (len(tag) - 4).to_bytes(4) + tag + zlib.crc32(tag).to_bytes(4)
    grey = (folder / "L.png").read_bytes()
    (folder / "turned at the end.png").write_bytes(grey[:-12] + chunk + grey[-12:])
    for name in ("cut.jpg", "cut.png"):
        image.save(folder / name, quality=99)
        (folder / name).write_bytes((folder / name).read_bytes()[:-9000])
    return [*map(str, folder.iterdir()), str(folder / "missing.png")]


@pytest.mark.parametrize("flags", ["COLOR", "COLOR_RGB", "GRAYSCALE", "UNCHANGED", "REDUCED_COLOR_2"])
def test_imread_gives_opencvs_very_pixels(paths, tmp_path, flags):
    dataset = AsRead(paths + odd_files(tmp_path), getattr(cv2, f"IMREAD_{flags}"), A.Compose([A.VerticalFlip()]))
    for index, [item] in enumerate(pf.DataLoader(dataset, collate_fn=list)):
        np.testing.assert_equal(item, dataset[index])
        assert not item or (item[0].dtype, item[0].strides) == (dataset[index][0].dtype, dataset[index][0].strides)


def test_pixfeed_decodes_for_code_that_uses_the_pixels(paths, monkeypatch):
    dataset = AsRead(paths[-2:], cv2.IMREAD_COLOR, fixed())
    monkeypatch.setattr(imread, "_decode", lambda *_: np.zeros((9, 9, 3), np.uint8))
    assert [image.shape for image, _ in pf.DataLoader(dataset)] == [(1, 9, 9, 3)] * 2


def test_a_patched_imread_is_still_called(paths, monkeypatch):
    real = cv2.imread
    monkeypatch.setattr(cv2, "imread", lambda path: 255 - real(path))
    assert_as_torch(WithMasks(paths, READERS["converted"], fixed()), "where it calls Albumentations")


def test_code_that_changes_its_transform_is_followed(paths):
    assert_as_torch(Shrinking(paths, READERS["converted"], fixed()), "where it calls Albumentations")


def test_a_change_between_epochs_is_followed(paths):
    dataset = WithMasks(paths, READERS["converted"], fixed())
    loader = pf.DataLoader(dataset, batch_size=12)
    assert next(iter(loader))[1].shape == (12, 1, 96, 128)
    dataset.transform.transforms[0].height = 48
    assert next(iter(loader))[1].shape == (12, 1, 48, 128)


@pytest.mark.parametrize("kind", [Photos, WithMasks])
@pytest.mark.parametrize("last", [A.NoOp(), A.RandomGridShuffle(p=1)], ids=["native", "untranslated"])
def test_draws_go_by_the_sample_and_not_by_the_worker(paths, kind, last):
    def epochs(workers):
        compose = A.Compose([A.RandomResizedCrop((30, 30)), last, A.ToTensorV2()])
        torch.manual_seed(0)
        loader = pf.DataLoader(kind(paths[:1] * 8, READERS["converted"], compose), batch_size=2, num_workers=workers)
        return torch.cat([images for _ in range(2) for images, _ in loader])

    images = epochs(2)
    assert len(images.unique(dim=0)) == 16
    assert images.equal(epochs(0))


def test_a_loader_takes_such_a_data_set(paths):
    dataset = Photos(paths, READERS["converted"], fixed())
    images = np.concatenate([batch["image"] for batch in pf.Loader(dataset, batch_size=4, workers=0)])
    np.testing.assert_allclose(images, [dataset[index][0] for index in range(12)], atol=2.1 / 255 / 0.224)
