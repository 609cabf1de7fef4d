import io

import numpy as np
import pytest
from helpers import assert_same, encode
from PIL import Image

import pixfeed as pf


@pytest.mark.parametrize("mode", [None, "L", "RGBA", "unchanged"])
@pytest.mark.parametrize(("shape", "dtype"), [((9, 11, 4), "uint8"), ((9, 11), "uint16")])
def test_a_pil_image_gives_what_its_file_would(shape, dtype, mode, rng):
    data = encode(rng.integers(0, 65536, shape).astype(dtype), "PNG")
    assert_same(pf.Pipeline(mode=mode)(Image.open(io.BytesIO(data))), pf.decode(data, mode=mode))


def test_a_mode_is_not_ignored_for_an_array():
    with pytest.raises(ValueError, match="converts files"):
        pf.Pipeline(mode="L")(np.zeros((4, 4, 3), np.uint8))
