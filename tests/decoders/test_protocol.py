"""A new type of file takes one module and its line in the registry. This adds two to a copy of the package."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import photo_like, run_python, save_jpeg

import pixfeed as pf

NATIVE = '''
"""The bytes "TINY", the height and the width in a byte each, and then RGB pixels."""

from pixfeed.decoders.protocol import NativeDecoder
from pixfeed.decoders.records import EncodedFile, ImageHeader, IndexSlot
from pixfeed.native.compiler import routine
from pixfeed.native.memory import Struct, copy
from pixfeed.native.picture import DONE, FOREIGN, NO_MEMORY, TRUNCATED, Picture, Region
from pixfeed.system.buffer import Buffer, reserve


class TinyState(Struct):
    pitch: int
    size: int


@routine
def read_tiny_header(state: TinyState, file: EncodedFile, header: ImageHeader) -> int:
    if file.size < 6 or file.data[4] == 0 or file.data[5] == 0:
        return FOREIGN
    header.height = file.data[4]
    header.width = file.data[5]
    state.pitch = 3 * header.width
    state.size = header.height * state.pitch
    return DONE


@routine
def decode_tiny(
    state: TinyState, file: EncodedFile, index: IndexSlot, wanted: Region, memory: Buffer, picture: Picture
) -> int:
    if file.size < 6 + state.size:
        return TRUNCATED
    if not reserve(memory, state.size):
        return NO_MEMORY
    copy(memory.data, file.data + 6, state.size)
    picture.data = memory.data
    picture.channels = 3
    picture.row_pitch = state.pitch
    picture.pixel_pitch = 3
    picture.plane_pitch = 1
    picture.transposed = False
    return DONE


TINY = NativeDecoder(
    name="tiny",
    signatures=(b"TINY",),
    state=TinyState,
    read_header=read_tiny_header,
    decode=decode_tiny,
    causes={TRUNCATED: "the tiny file is cut short"},
    nanoseconds_per_pixel=1,
    nanoseconds_per_used_pixel=0.5,
)
'''

IN_PYTHON = '''
"""NumPy's files of (H, W, C) arrays. It is listed before pixfeed's own decoder for those."""

import numpy as np

from pixfeed.decoders.protocol import Header, PythonDecoder


def read_header(file, decoding):
    np.lib.format.read_magic(file)
    shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    if len(shape) != 3:
        return None
    return Header(shape[0], shape[1], channels=shape[2], dtype=dtype.name)


def decode(file, window, decoding):
    pixels = np.load(file)
    return pixels[window].copy(), pixels.shape[:2]


NPY = PythonDecoder(
    name="npy",
    signatures=(b"\\x93NUMPY",),
    read_header=read_header,
    decode=decode,
    nanoseconds_per_pixel=1,
    nanoseconds_per_used_pixel=1,
)
'''

PRELUDE = """
import os, sys, numpy as np, pixfeed as pf
os.chdir(sys.argv[1])

def images(source, **options):
    steps = pf.RandomResizedCrop(9, (0.1, 0.5))
    loader = pf.Loader(source, steps, batch_size=len(source), seed=0, repeat=3, **options)
    return np.stack([batch["image"].copy() for batch in loader])

def error(*paths):
    try:
        images(pf.Files(paths))
    except pf.SampleError as error:
        return error.index, error.cause
"""


@pytest.fixture(scope="module")
def run_with_new_decoders(tmp_path_factory):
    """Runs a program in a folder of small files, with a copy of the package that has the two decoders above."""
    place = tmp_path_factory.mktemp("new_decoders")
    decoders = shutil.copytree(Path(pf.__file__).parent, place / "pixfeed") / "decoders"
    (decoders / "tiny.py").write_text(NATIVE)
    (decoders / "npy.py").write_text(IN_PYTHON)
    imports = "from pixfeed.decoders.tiny import TINY\nfrom pixfeed.decoders.npy import NPY\n"
    registry = (decoders / "registry.py").read_text().replace("\nDECODERS", f"\n{imports}DECODERS")
    (decoders / "registry.py").write_text(registry.replace("    WEBP,\n", "    WEBP,\n    TINY,\n    NPY,\n"))

    rng = np.random.default_rng(0)
    photo = photo_like(rng, 30, 40)
    tiny = b"TINY" + bytes([30, 40]) + photo.tobytes()
    (place / "photo.tiny").write_bytes(tiny)
    (place / "cut.tiny").write_bytes(tiny[:-1])
    (place / "empty.tiny").write_bytes(b"TINY\0\0")
    (place / "other.jpg").write_bytes(save_jpeg(photo_like(rng, 20, 25)))
    np.save(place / "photo.npy", photo)
    np.save(place / "deep.npy", rng.integers(0, 65536, (30, 40, 5), np.uint16))
    np.save(place / "flat.npy", np.zeros(9, np.uint8))
    (place / "cut.npy").write_bytes((place / "photo.npy").read_bytes()[:-1])

    environment = os.environ | {"PYTHONPATH": str(place)}
    return lambda program: run_python(PRELUDE + program, place, env=environment, timeout=600)


def test_their_files_mix_with_others_and_only_the_decoders_in_use_are_linked(run_with_new_decoders):
    run_with_new_decoders("""
from pixfeed.decoders.dispatch import BY_NUMBER, ENTRIES

photo = np.load("photo.npy")
assert np.array_equal(pf.decode("photo.tiny"), photo)
assert np.array_equal(pf.decode(open("photo.npy", "rb").read()), photo)
assert [decoder.name for number, decoder in BY_NUMBER.items() if ENTRIES["decode"][number]] == ["tiny"]
assert not any(decoder.decode._compiled for decoder in BY_NUMBER.values() if decoder.name in ("jpeg", "png", "webp"))

files = pf.Files(["photo.tiny", "other.jpg", "photo.npy"])
expected = images(pf.Arrays([photo, pf.decode("other.jpg"), photo]))
assert np.array_equal(images(files), expected)
assert np.array_equal(images(files, cache="decoded"), expected)
assert "pixfeed's for 2 files" in pf.Loader(files, pf.CenterCrop(3), batch_size=3).explain()
""")


def test_a_decoder_may_give_other_channels_and_types(run_with_new_decoders):
    run_with_new_decoders("""
expected = images(pf.Arrays([np.load("deep.npy")] * 2))
assert np.array_equal(images(pf.Files(["deep.npy"] * 2)), expected)
assert np.array_equal(images(pf.Files(["deep.npy"] * 2), cache="decoded"), expected)
assert error("photo.tiny", "deep.npy")[1].startswith("it has 5 channels of uint16, but its source's other files have 3")
""")


def test_their_errors_name_the_sample_and_what_they_decline_goes_to_the_next(run_with_new_decoders):
    run_with_new_decoders("""
assert error("photo.tiny", "cut.tiny") == (1, "the tiny file is cut short")
assert error("photo.npy", "photo.npy", "cut.npy")[0] == 2
assert error("photo.tiny", "empty.tiny")[1].startswith("not an image that can be read")
assert error("photo.tiny", "flat.npy")[1].startswith("it is an array of shape (9,)")
""")
