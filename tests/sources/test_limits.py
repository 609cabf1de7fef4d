"""Past a limit, a refusal comes before the memory is taken: these run with 1.5 GB to spare, and a time-out."""

import gzip
import io
import json
import pickle
import struct
import sys
import tarfile
import zipfile
import zlib

import numpy as np
import pytest
from helpers import JPEG, encode, run_python, write
from sources.test_shards import write_tar

import pixfeed as pf

PROGRAM = """
    import json, resource, sys, warnings, numpy as np, pixfeed as pf
    small = np.zeros((4, 4, 3), np.uint8)
    pf.Loader(pf.Arrays(small[None]), threads=1).peek()
    size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (size + 1_500_000_000,) * 2)
    for case in json.loads(sys.argv[1]):
        try:
            print("no refusal", eval(case))
        except (ValueError, MemoryError) as error:
            print(error)
"""


def huge_png():
    data = bytearray(encode(np.zeros((1, 1), np.uint8), "PNG"))
    data[16:24] = struct.pack(">2I", 100_000, 100_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)


def huge_jpeg(side):
    at = JPEG.index(b"\xff\xc0") + 5
    return JPEG[:at] + struct.pack(">2H", side, side) + JPEG[at + 4 :]


def huge_array():
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "|u1", "fortran_order": False, "shape": (10**6,) * 3})
    return header.getvalue()


def zipped(content, compression):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        archive.writestr("image.npy", content)
    return file.getvalue()


def huge_member(name):
    entry = tarfile.TarInfo(name)
    entry.size = 1 << 40
    return entry.tobuf(tarfile.GNU_FORMAT)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_refusals(tmp_path):
    files = {
        "a.png": (huge_png(), "exceeds limit"),
        "a.jpg": (huge_jpeg(60_000), "exceeds limit"),
        "b.jpg": (huge_jpeg(9000), "truncated"),
        "a.npy": (huge_array(), "cannot be read"),
        "a.npz": (zipped(huge_array(), zipfile.ZIP_STORED), "less than it declares"),
        "b.npz": (zipped(huge_array(), zipfile.ZIP_DEFLATED), "less than it declares"),
        "a.tar": (huge_member("a.jpg"), "cannot be read"),
        "a.tar.gz": (gzip.compress(bytes(1 << 24)) * 200, "over 1 GiB"),
        "cifar.tar": (huge_member("data_batch_1"), "over the limit"),
        "a/train-images-idx3-ubyte": (struct.pack(">4I", 0x803, 2**31, 28, 28), "the limit is"),
        "b/data_batch_1": (pickle.BINBYTES8 + struct.pack("<Q", 1 << 40), "not a pickled dict"),
        "c/data_batch_1": (pickle.NONE + pickle.LONG_BINPUT + b"\xff\xff\xff\x7f.", "not a pickled dict"),
        "a.yaml": (b"nc: 99999999999\ntrain: .\nkpt_shape: [99999999999, 3]", "kpt_shape"),
    }
    write(tmp_path, {name: content for name, (content, _) in files.items()})
    cases = {f"pf.open({str(tmp_path / name.split('/')[0])!r})[0]": message for name, (_, message) in files.items()}
    cases |= {
        "pf.Pipeline(pf.Resize(50_000))(small)": "over the limit",
        "pf.Pipeline(pf.Pad(50_000))(small)": "over the limit",
        "pf.Pipeline(pf.RandomZoomOut(side_range=(2e4, 2e4), p=1))(small)": "over the limit",
        "pf.Loader(pf.Arrays([small] * 4096), pf.Resize(20_000), batch_size=4096).peek()": "needs 4,915.2 GB",
        "pf.NRandomCrop(2, 10**9)": "4096",
        "pf.GaussianBlur(10**9 + 1)": "1001",
        "pf.Tar('{0..99999999999}.tar')": "names over",
    }
    lines = run_python(PROGRAM, json.dumps(list(cases)), timeout=120).splitlines()
    for (case, message), line in zip(cases.items(), lines, strict=True):
        assert message in line, case


def test_pillows_limit_is_ours_and_can_be_raised(monkeypatch):
    monkeypatch.setattr("PIL.Image.MAX_IMAGE_PIXELS", 10)
    with pytest.raises(pf.SampleError, match="MAX_IMAGE_PIXELS"):
        pf.decode(JPEG)
    monkeypatch.setattr("PIL.Image.MAX_IMAGE_PIXELS", None)
    assert pf.decode(JPEG).size > 60


def test_an_archives_own_paths_are_never_written(tmp_path):
    (tmp_path / "in").mkdir()
    archive = write_tar(
        tmp_path / "in/a.tar", [("../escaped.jpg", JPEG), (f"{tmp_path}/absolute.jpg", JPEG), ("a.jpg", JPEG)]
    )
    assert len(list(pf.Loader(archive))) == 3
    assert [path.name for path in tmp_path.rglob("*")] == ["in", "a.tar"]
