import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import assert_same, encode, photo_like
from PIL import Image

import pixfeed as pf

PIPELINE = pf.Pipeline([pf.RandomResizedCrop(24), pf.RandomHorizontalFlip()])
IMAGE = photo_like(np.random.default_rng(0), 60, 80)


def test_every_kind_of_input_gives_the_same(tmp_path):
    (path := tmp_path / "image.png").write_bytes(encode(IMAGE, "PNG"))
    expected = PIPELINE(IMAGE, seed=3)
    assert expected.shape == (24, 24, 3)
    strided = np.repeat(IMAGE[..., ::-1], 2, axis=1)[:, ::2, ::-1]
    for given in (path, str(path), path.read_bytes(), Image.fromarray(IMAGE), np.asfortranarray(IMAGE), strided):
        assert_same(PIPELINE(given, seed=3), expected)
    assert_same(pickle.loads(pickle.dumps(PIPELINE))(IMAGE, seed=3), expected)


def test_the_result_is_never_the_input():
    assert not np.shares_memory(pf.Pipeline()(IMAGE), IMAGE)


def test_big_endian_and_upside_down_arrays():
    deep = IMAGE.astype(np.uint16) * 257
    assert_same(PIPELINE(deep.astype(">u2"), 1), PIPELINE(deep, 1))
    assert_same(PIPELINE(IMAGE[::-1], 1), PIPELINE(IMAGE[::-1].copy(), 1))


def test_a_dict_keeps_its_other_fields():
    sample = {"image": IMAGE, "label": 4, "note": "hello"}
    result = PIPELINE(sample, seed=3)
    assert_same(result.pop("image"), PIPELINE(IMAGE, seed=3))
    assert result == {"label": 4, "note": "hello"}
    assert sample["image"] is IMAGE


@pytest.mark.parametrize("field", [{"depth": IMAGE[..., 0]}, {"seg": Image.new("P", (80, 60))}])
def test_fields_that_would_be_left_behind_are_refused(field):
    with pytest.raises(pf.SampleError, match="would not follow"):
        PIPELINE({"image": IMAGE, **field})
    assert set(pf.Pipeline(pf.Normalize(0.5, 0.5))({"image": IMAGE, **field})) == {"image", *field}


def draw_bytes(_):
    return PIPELINE(IMAGE).tobytes()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_without_a_seed_every_call_differs_even_after_a_fork():
    results = [draw_bytes(0), draw_bytes(0)]
    with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
        results += pool.map(draw_bytes, range(4), chunksize=1)
    assert len(set(results)) == 6


def test_threads_share_a_pipeline():
    with ThreadPoolExecutor(8) as pool:
        for seed, result in enumerate(pool.map(lambda seed: PIPELINE(IMAGE, seed), range(200))):
            assert_same(result, PIPELINE(IMAGE, seed))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.zeros((4, 4, 3)), "float64.*astype"),
        (np.zeros((2, 2, 4, 4, 3), np.uint8), r"must be \(H, W, C\)"),
        (np.zeros((0, 4, 3), np.uint8), "no empty axis"),
        (np.zeros((3, 32, 32), np.uint8), "channels-first"),
        ({"img": IMAGE}, "'image' field"),
    ],
)
def test_what_is_not_an_image(given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        PIPELINE(given)
