import numpy as np
import pytest
from decoders.test_modes import npy
from helpers import JPEG, assert_same, write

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
