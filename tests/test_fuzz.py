"""A crash or a hang fails its test, not the test run. PIXFEED_FUZZ sets the mutations in each."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from steps.test_every_step import MIXING, NAMES, arguments

import pixfeed as pf

DEEP = ("deep_png", "plain_tiff", "tiff", "array_files", "unfinished_jpeg")
PNG = ("png", "deflate", "png_index")
OTHERS = ("seek_index", *PNG, "webp", *DEEP, "records", "pose_records", "idx", "cifar", "yolo", "pack")
TEXTS = ("annotations", "coco", "tables", "lists_and_label_maps", "states", "listings")
DATA_SETS = (*TEXTS, "masks", "array_sets", "tars", "zips", "parquet", "web_replies", "remote_pack", "cache_files")


@pytest.mark.parametrize(
    ("name", "seed"), [*(("jpeg", seed) for seed in range(4)), *((name, 0) for name in OTHERS + DATA_SETS)]
)
@pytest.mark.sweep
def test_mutated_files(name, seed):
    count = int(os.environ.get("PIXFEED_FUZZ", 1500 if name == "jpeg" else 200 if name in DATA_SETS else 700))
    command = [sys.executable, Path(__file__).with_name("fuzzers.py"), name, str(seed), str(count)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240 + count / 50)
    assert done.returncode == 0, done.stderr
    assert min(map(int, done.stdout.split())) > 0  # some were read, and some refused


@pytest.mark.parametrize("name", sorted({*NAMES} - {*MIXING, "Views", "PersonCrop", "PoseTargets"}))
def test_every_step_on_extreme_shapes(name):
    pipeline, made = pf.Pipeline(getattr(pf, name)(*arguments(name))), 0
    for seed, shape in enumerate([(1, 1), (1, 10000), (10000, 1), (2, 3), (33, 40)] * 3):
        sample = {
            "image": np.full((*shape, 3), 9, np.uint8),
            "mask": np.full(shape, 3, np.uint8),
            "boxes": [[0, 0, 1, 1]],
            "keypoints": [[[0.5, 0.5, 2]]],
        }
        try:
            out = pipeline(sample, seed)
        except pf.SampleError:
            continue
        made += 1
        assert out["image"].shape[:-1] == out["mask"].shape
        assert set(np.unique(out["mask"])) <= {3, 255}
    assert made


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_huge_scales(interpolation, dtype):
    for shape, size in [((1, 1), (3, 60000)), ((1, 60000), (1, 1)), ((60000, 2), (1, 300)), ((4, 4), (30000, 30000))]:
        for antialias in (True, False):
            steps = [pf.Resize(size, interpolation, antialias=antialias), pf.CenterCrop((min(size[0], 9), size[1]))]
            np.testing.assert_allclose(pf.Pipeline(steps)(np.full(shape, 7, dtype)), 7, rtol=0.01)
