"""Kernels go through a shorter pipeline than Numba's own, which is the reference for what they mean."""

import gc
import itertools
import os
import pkgutil

import numba
import numpy as np
import pytest
from helpers import photo_like, run_python, save_jpeg

from pixfeed.decoders.dispatch import LINKED_BEFORE_DECODERS, decoders_among, decoders_for
from pixfeed.native.compiler import Routine, helper, routine
from pixfeed.native.machine_code import make_object_file
from pixfeed.native.memory import Doubles, Pointer, Sample, cast, itemsize


def extremes(whole, single, double):
    return min(whole, 3), max(whole, double), min(single, double, 1), max(single, np.float32(2)) / np.float32(3)


def scaled(value, factor=2.5, offset=1):
    return value * factor + offset


numbas_extremes = numba.njit(extremes)
helper(extremes)
helper(scaled)


@routine
def _work_out(out: Doubles, whole: int, floats: Doubles) -> int:
    results = extremes(whole, np.float32(floats[0]), floats[1])
    out[0] = results[0]
    out[1] = results[1]
    out[2] = results[2]
    out[3] = results[-1]
    out[4] = scaled(whole)
    out[5] = scaled(whole, offset=floats[1], factor=3)
    return 0


def test_builtins_tuples_keywords_and_defaults_mean_what_they_do_in_numba():
    values = [-1.5, 0.1, 7.3, np.nan]
    for whole, single, double in itertools.product([-4, 9], values, values):
        out = np.zeros(6)
        _work_out(out, whole, np.array([single, double]))
        expected = [*numbas_extremes(whole, np.float32(single), double), scaled(whole), scaled(whole, 3, double)]
        np.testing.assert_array_equal(out, expected)


@routine
def _truncate(out: Doubles, floats: Doubles) -> int:
    out[0] = int(floats[0])
    out[1] = int(np.float32(floats[0]))
    out[2] = int(floats[0] > 0)
    out[3] = int(np.int8(floats[0]))
    return 0


@pytest.mark.parametrize("value", [-7.9, 0.5, 100.5])
def test_int_means_what_it_does_in_python(value):
    out = np.zeros(4)
    _truncate(out, np.array([value]))
    assert out.tolist() == [int(value), int(value), int(value > 0), int(value)]


@pytest.mark.parametrize("is_enabled", [True, False])
def test_compiling_leaves_the_garbage_collector_as_it_was(is_enabled):
    def nothing() -> int:
        return 0

    (gc.enable if is_enabled else gc.disable)()
    try:
        make_object_file(nothing, (), "nothing")
        assert gc.isenabled() == is_enabled
    finally:
        gc.enable()


def test_a_mistake_in_a_helper_is_shown_with_its_line():
    @helper
    def first(pointer):
        return pointer[0.5]

    @routine
    def broken(values: Doubles) -> int:
        return int(first(values))

    with pytest.raises(numba.TypingError, match=r"return pointer\[0\.5\]"):
        broken.address()


@routine
def _second_of(values: Pointer[Sample]) -> int:
    return int(values[1])


@routine
def _only_for_words(values: Pointer[Sample]) -> int:
    return int(values[0])


@routine
def _pick(values: Pointer[Sample]) -> int:
    return _only_for_words(values) if itemsize(values) == 2 else _second_of(cast(values, np.uint16))


def test_just_the_routines_and_pixel_types_that_can_be_reached_are_linked():
    assert _pick(np.array([0, 0, 1, 1], np.uint8)) == 257
    assert (list(_second_of._compiled), list(_only_for_words._compiled)) == ([np.uint16], [])
    assert _pick(np.array([700, 0], np.uint16)) == 700


def test_the_second_process_is_told_of_routines_that_exist():
    assert all(isinstance(pkgutil.resolve_name(path), Routine) for path in LINKED_BEFORE_DECODERS)


@pytest.mark.parametrize(
    ("start", "names"),
    [
        (b"\xff\xd8\xff", ["jpeg", "pillow"]),
        (b"RIFF\n\0?*WEBPVP8 ", ["webp", "pillow"]),
        (b"RIFF", ["pillow"]),
        (b"II*\0", ["tiff", "tiff", "pillow"]),
    ],
)
def test_the_decoder_to_compile_is_known_from_a_files_first_bytes(start, names):
    assert [decoder.name for decoder in decoders_among(decoders_for(start)).values()] == names


@pytest.mark.sweep
@pytest.mark.parametrize("work", ["pf.decode(sys.argv[1])", "Inputs(InBytes([open(sys.argv[1], 'rb').read()]))"])
def test_the_second_process_does_not_outlive_its_use_or_the_program(work, tmp_path, rng):
    (tmp_path / "a.jpg").write_bytes(save_jpeg(photo_like(rng, 20, 25)))
    program = f"""
        import sys, pixfeed as pf
        from pixfeed.decoders import dispatch
        from pixfeed.decoders.inputs import Inputs
        from pixfeed.decoders.locations import InBytes
        dispatch._HAS_SECOND_CORE = True
        {work}
        other = dispatch.BY_NUMBER[1].decode._other_process
        print(other.pid, other.returncode is not None)
    """
    printed = run_python(program, tmp_path / "a.jpg", env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)})
    process, had_ended = printed.split()
    assert had_ended == str("decode" in work)
    with pytest.raises(ProcessLookupError):
        os.kill(int(process), 0)
