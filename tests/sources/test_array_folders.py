import numpy as np
import pytest
from decoders.test_modes import npy
from helpers import JPEG, assert_same, encode, write

import pixfeed as pf

CHIP = np.arange(20 * 24 * 6, dtype=np.uint16).reshape(20, 24, 6)


def test_folders_of_npy_files_open_as_those_of_photos_do(tmp_path):
    names = ["train/crop/1.npy", "train/crop/2.npy", "train/water/3.npy", "val/water/4.npy"]
    write(tmp_path, dict.fromkeys(names, npy(CHIP)))
    assert pf.ImageFolder(tmp_path / "train").labels().tolist() == [0, 0, 1]
    assert len(pf.open(tmp_path / "train/crop")) == 2
    sample = pf.open(tmp_path, split="val")[0]
    assert_same(sample["image"], CHIP)
    assert sample["label"] == 1
    with pytest.raises(ValueError, match="split"):
        pf.open(tmp_path)


def test_npy_files_beside_photos_are_not_samples(tmp_path):
    arrays = dict.fromkeys(["mean.npy", "a_features/1.npy", "cat/1.npy"], npy(CHIP))
    write(tmp_path, {"cat/1.jpg": JPEG, "dog/2.jpg": JPEG} | arrays)
    assert len(pf.ImageFolder(tmp_path)) == len(pf.open(tmp_path)) == 2


def test_arrays_are_paired_with_png_masks(tmp_path):
    mask = (CHIP[..., 0] % 5).astype(np.uint8)
    write(tmp_path, {"images/1.npy": npy(CHIP), "masks/1.png": encode(mask, "PNG")})
    for source in (pf.MaskFolder(tmp_path / "images", tmp_path / "masks"), pf.open(tmp_path)):
        batch = pf.Loader(source, pf.RandomHorizontalFlip(1), layout="NHWC").peek()
        assert_same(batch["image"][0], CHIP[:, ::-1])
        assert_same(batch["mask"][0], mask[:, ::-1])


def test_arrays_are_frames_and_the_images_of_a_table(tmp_path):
    table = b"id,label\n1,crop\n2,water\n"
    write(tmp_path, {"chips/a/1.npy": npy(CHIP), "chips/a/2.npy": npy(CHIP + 1), "labels.csv": table})
    assert_same(pf.Clips(tmp_path / "chips", frames=2)[0]["image"], np.stack([CHIP, CHIP + 1]))
    assert_same(pf.Table(tmp_path / "labels.csv", images=tmp_path / "chips/a")[1]["image"], CHIP + 1)
