"""Damage that the fuzzers reach only now and then."""

import io
import json
import zipfile

import made_data_sets as made
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from decoders.test_modes import npy
from helpers import JPEG, write

import pixfeed as pf

ARRAY = npy(np.zeros((2, 9, 9, 3), np.uint8))
UNCLOSED_ARRAY = ARRAY.replace(b"3), }", b"3 ,  ")
NPZ = made.zipped({"x.npy": ARRAY}, zipfile.ZIP_STORED)
COCO_FILE = "annotations/instances_train.json"


def in_directory(archive, offset, value):
    """A zip file with another byte in the directory's first entry."""
    at = archive.index(b"PK\1\2") + offset
    return archive[:at] + bytes([value]) + archive[at + 1 :]


def parquet(label, names=None):
    features = {"label": {"_type": "ClassLabel", "names": names}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table({"image": [JPEG], "label": [label]}, metadata=metadata), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.npy", UNCLOSED_ARRAY, "cannot be read as images"),
        ("a.npz", in_directory(NPZ, 8, 1), "encrypted"),
        ("a.npz", in_directory(NPZ, 10, 99), "compression method"),
        ("a.tar", made.tar({"a.jpg": JPEG, "a.npy": UNCLOSED_ARRAY}), "its .npy member cannot be read"),
        ("a.parquet", parquet("cow", ["cat"]), "'cow' is not among"),
        ("a.parquet", parquet([None], ["cat"]), "neither numbers nor names"),
        ("a.parquet", parquet([[0]], ["cat"]), "neither class numbers nor names"),
        ("a.parquet", parquet({"x": 1}, ["cat"]), "neither numbers nor names"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_error_has_the_file_and_the_cause(name, content, cause, tmp_path):
    with pytest.raises(ValueError, match=f"{name}.*{cause}"):
        list(pf.open(write(tmp_path, {name: content}) / name))


def test_a_coco_size_beyond_64_bits(tmp_path):
    files = made.ANNOTATED["coco"]
    write(tmp_path, files | {COCO_FILE: files[COCO_FILE].replace('"width": 80', '"width": 1e40')})
    with pytest.raises(ValueError, match=f"{COCO_FILE} cannot be read"):
        pf.open(tmp_path, split="train")


def test_a_list_in_another_encoding_is_named(tmp_path):
    write(tmp_path, made.DOWNLOADS["food"] | {"meta/train.txt": "x/a\ny/é\n".encode("latin-1")})
    with pytest.raises(ValueError, match=r"train\.txt is not UTF-8"):
        pf.open(tmp_path, split="train")


def test_a_huge_number_in_a_list_is_no_class(tmp_path):
    write(tmp_path, made.DOWNLOADS["pets"] | {"annotations/trainval.txt": "Cat_1 1\ndog_1 2147483648\n"})
    assert pf.open(tmp_path, split="trainval").classes == []


def test_a_tars_label_beyond_64_bits_is_a_name(tmp_path):
    write(tmp_path, {"a.tar": made.tar({"a.jpg": JPEG, "a.cls": b"9" * 20})})
    assert pf.open(tmp_path / "a.tar").classes == ["9" * 20]


def test_a_row_with_no_runs_needs_no_class(tmp_path):
    table = "ImageId,ClassId,EncodedPixels\na.jpg,2,3 2\nb.jpg,,\n"
    source = pf.open(write(tmp_path, made.images("train") | {"train.csv": table}))
    assert [int(sample["mask"].sum()) for sample in source] == [4, 0]
