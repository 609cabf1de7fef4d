"""The kernels that name x86 instructions have a portable form too, which is the one that Arm runs."""

import os

import pytest
from helpers import run_python

DIGESTS = """
    import hashlib, numpy as np, pixfeed as pf
    image = np.random.default_rng(0).integers(0, 256, (70, 150, 3), np.uint8)
    for step in [
        pf.Resize((50, 97)),
        pf.Resize((90, 200), "bicubic"),
        pf.LongestMaxSize(97),
        pf.RandomGamma(p=1),
        pf.HueSaturationValue(p=1),
        pf.ColorJitter(0.4, 0.4, 0.4, 0.1),
        pf.MedianBlur((5, 5), p=1),
        pf.Transpose(p=1),
        pf.Rotate(p=1),
        pf.RandomAffine(30, scale=(0.7, 0.8), interpolation="bilinear"),
        pf.ElasticTransform(),
    ]:
        print(type(step).__name__, hashlib.sha256(pf.Pipeline(step)(image, 0)).hexdigest())
"""


@pytest.mark.sweep
def test_portable_code_gives_the_same_bytes(tmp_path):
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert run_python(DIGESTS, env=generic).splitlines() == run_python(DIGESTS).splitlines()
