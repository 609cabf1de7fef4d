"""Masks whose files hold more than Pillow keeps."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from helpers import assert_same, encode, write
from sources.test_shards import write_tar

import pixfeed as pf

CLASSES = np.arange(48).reshape(6, 8) % 5
PHOTO = encode(np.zeros((6, 8, 3), np.uint8), "PNG")


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **{"photometric": "minisblack"} | options)
    return file.getvalue()


def thrice(values):
    return np.dstack([values.astype(np.uint16)] * 3)


def flipped(source):
    return pf.Loader(source, pf.RandomHorizontalFlip(1), layout="NHWC").peek()


def paired(root, mask, **options):
    write(root, {"images/1.png": PHOTO, "masks/1.tif": mask})
    return pf.Paired(image=root / "images", mask=root / "masks", **options)


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        (imagecodecs.png_encode(thrice(CLASSES * 100)), (CLASSES * 100).astype(np.uint16)),
        (imagecodecs.png_encode(thrice(CLASSES * 257)), CLASSES.astype(np.uint8)),
        (tiff(thrice(CLASSES), photometric="rgb"), CLASSES.astype(np.uint16)),
        (tiff((CLASSES - 1).astype(np.int8)), (CLASSES - 1).astype(np.int32)),
        (tiff(CLASSES), CLASSES.astype(np.int32)),
        (tiff(CLASSES / 4), (CLASSES / 4).astype(np.float32)),
    ],
    ids=["deep RGB", "widened bytes", "deep RGB TIFF", "int8", "int64", "float64"],
)
def test_class_numbers_arrive_unchanged(tmp_path, file, expected):
    assert_same(flipped(paired(tmp_path, file))["mask"][0], expected[:, ::-1])
    shard = write_tar(tmp_path / "a.tar", [("1.png", PHOTO), ("1.mask.tif", file)])
    assert_same(flipped(pf.Tar(shard, image="png"))["mask.tif"][0], expected[:, ::-1])


@pytest.mark.parametrize("as_pages", [False, True])
def test_a_band_for_each_class_is_never_cut_to_the_first(tmp_path, as_pages):
    bands = np.dstack([CLASSES == 1, CLASSES == 2]).astype(np.uint8)
    file = tiff(np.moveaxis(bands, 2, 0)) if as_pages else tiff(bands, planarconfig="contig")
    with pytest.raises(pf.SampleError, match=r"2 bands or pages.*field_kinds"):
        flipped(paired(tmp_path, file))
    assert_same(flipped(paired(tmp_path, file, field_kinds={"mask": "depth"}))["mask"][0], bands[:, ::-1])


def test_flow_in_a_shard_is_mirrored(tmp_path):
    flow = np.dstack([CLASSES, CLASSES + 1]).astype(np.float32)
    shard = write_tar(tmp_path / "a.tar", [("1.png", PHOTO), ("1.flow.tif", tiff(flow, planarconfig="contig"))])
    assert_same(flipped(pf.Tar(shard, image="png"))["flow.tif"][0], flow[:, ::-1] * np.float32([-1, 1]))
