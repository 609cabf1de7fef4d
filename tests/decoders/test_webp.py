from dataclasses import replace

import pytest
from decoders.references import pillow_shows
from helpers import assert_same, encode, photo_like

import pixfeed as pf
from pixfeed.decoders import dispatch
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.locations import InBytes
from pixfeed.decoders.webp import WEBP


def random_webp(rng):
    """Lossy, lossless, or lossless with alpha."""
    kind = rng.integers(3)
    height, width = rng.integers(1, 70, 2)
    pixels = rng.integers(0, 256, (height, width, 4), "uint8") if kind == 2 else photo_like(rng, height, width)
    return encode(pixels, "WEBP", lossless=bool(kind), quality=int(rng.integers(100)), method=0)


def test_any_window_is_pillows_and_pillow_is_not_asked(rng, monkeypatch):
    monkeypatch.delattr("pixfeed.decoders.pillow.opened")
    steps = pf.Pipeline([pf.RandomResizedCrop(7), pf.RandomHorizontalFlip()])
    for seed in range(200):
        data = random_webp(rng)
        expected = pillow_shows(data)
        assert_same(pf.decode(data), expected)
        assert_same(steps(data, seed), steps(expected, seed))


def test_a_file_cut_anywhere_is_an_error(rng):
    for data in (random_webp(rng) for _ in range(20)):
        for size in {*rng.integers(1, len(data), 10), len(data) - 1}:
            with pytest.raises(pf.SampleError):
                pf.decode(data[:size])


def test_pillow_reads_what_its_libraries_cannot_be_borrowed_for(rng, monkeypatch):
    from pixfeed.system.libraries import borrow

    assert not borrow("PIL._absent", "decode")
    assert not borrow("PIL._webp", "absent")
    dispatch.link_header_readers(dispatch.unlinked_header_readers())
    monkeypatch.setitem(dispatch.BY_NUMBER, dispatch.number_of(WEBP), replace(WEBP, is_installed=False))
    entries = dispatch._make_entries()
    entries["read_header"] = dispatch.ENTRIES["read_header"]
    monkeypatch.setattr("pixfeed.decoders.probing.ENTRIES_ADDRESS", entries.ctypes.data)
    data = random_webp(rng)
    assert not Inputs(InBytes([data])).is_decoded_natively().any()
    assert_same(pf.decode(data), pillow_shows(data))
