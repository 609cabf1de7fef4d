import numpy as np

from pixfeed.native.compiler import routine
from pixfeed.native.debugging import trace
from pixfeed.native.memory import Bytes, Floats
from pixfeed.native.vector import load


@routine
def traced(floats: Floats, data: Bytes, count: int) -> int:
    trace("100% of numbers", count, floats[1], count < 0)
    trace("vectors", load(floats, 2), load(data, 4))
    trace("pointer", data)
    return 0


def test_a_kernel_can_print(capfd):
    data = np.array([1, 2, 3, 255], np.uint8)
    traced(np.array([0.5, -2], np.float32), data, -7)
    assert capfd.readouterr().err.splitlines() == [
        "100% of numbers -7 -2 1",
        "vectors [0.5 -2] [1 2 3 255]",
        f"pointer {data.ctypes.data:#x}",
    ]
