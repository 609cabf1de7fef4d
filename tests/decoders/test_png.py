import struct
import zlib

import numpy as np
import pytest
from helpers import assert_same, pillow_pixels

import pixfeed as pf


def random_png(rng, change=bytes):
    """Any colour type, with random bytes under random filters, in several chunks. `change` may damage its parts."""
    colour, depth = [(0, 1), (2, 3), (3, 1), (4, 2), (6, 4)][rng.integers(5)]
    height, width = rng.integers(1, 40, 2)
    rows = rng.integers(0, rng.choice([3, 256]), (height, 1 + width * depth), np.uint8)
    rows[:, 0] = rng.integers(0, 5, height)
    packed = zlib.compress(change(rows.tobytes()))
    chunks = [(b"IHDR", struct.pack(">2I5B", width, height, 8, colour, 0, 0, 0)), (b"tEXt", b"Title\0x")]
    if colour == 3:
        chunks += [(b"PLTE", rng.bytes(768)), (b"tRNS", b"\0\7")]
    chunks += [(b"IDAT", packed[:9]), (b"IDAT", packed[9:]), (b"IEND", b"")]
    named = [name + change(body) for name, body in chunks]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        (len(one) - 4).to_bytes(4) + one + zlib.crc32(one).to_bytes(4) for one in named
    )


@pytest.mark.filterwarnings("ignore:Palette images")
def test_any_window_is_pillows_and_pillow_is_not_asked(rng, monkeypatch):
    monkeypatch.delattr("pixfeed.decoders.pillow.opened")
    steps = pf.Pipeline([pf.RandomResizedCrop(7), pf.RandomHorizontalFlip()])
    for seed in range(300):
        data = random_png(rng)
        expected = pillow_pixels(data)
        assert_same(pf.decode(data), expected)
        assert_same(steps(data, seed), steps(expected, seed))


def test_damage_that_pillow_would_not_notice_is_an_error(rng):
    data = bytearray(random_png(rng))
    data[-18] ^= 1
    with pytest.raises(pf.SampleError, match="does not match its checksum"):
        pf.decode(data)
