"""A Pipeline and `decode` read a URL wherever they read a path, and show none of its credentials."""

import traceback

import numpy as np
import pytest
from helpers import assert_same, encode, photo_like, write

import pixfeed as pf
from pixfeed.storage.errors import AccessRefused

IMAGE = photo_like(np.random.default_rng(0), 20, 30)
MASK = IMAGE[..., 0] // 64
FLIP = pf.Pipeline(pf.RandomHorizontalFlip(1), field_kinds={"after": "photo"})
CALLS = {
    "decode": pf.decode,
    "image": FLIP,
    "pair": lambda url: FLIP((url, 3)),
    "mask": lambda url: FLIP({"image": IMAGE, "mask": url}),
    "photo": lambda url: FLIP(image=IMAGE, after=url),
}


@pytest.fixture
def signed(web, tmp_path):
    """Gives the URL of a file, with a password and a signature."""
    write(tmp_path, {"image.png": encode(IMAGE, "PNG"), "mask.png": encode(MASK, "PNG"), "bad.png": b"no image"})
    web.query = "sig=SECRET"
    web.refused["refused.png"] = 403
    return lambda name: f"{web.url.replace('//', '//me:SECRET@')}/{name}?{web.query}"


def test_any_picture_may_be_a_url(signed):
    assert_same(pf.decode(signed("image.png")), IMAGE)
    assert_same(FLIP(signed("image.png")), IMAGE[:, ::-1])
    result = FLIP({"image": signed("image.png"), "mask": signed("mask.png"), "after": signed("image.png")})
    assert_same(result["image"], IMAGE[:, ::-1])
    assert_same(result["after"], IMAGE[:, ::-1])
    assert_same(result["mask"], MASK[:, ::-1])


def test_a_field_that_is_no_picture_is_not_fetched(signed, web):
    assert FLIP({"image": IMAGE, "origin": signed("image.png")})["origin"] == signed("image.png")
    assert web.requests == []


@pytest.mark.parametrize(
    ("name", "kind"), [("bad.png", pf.SampleError), ("gone.png", pf.SampleError), ("refused.png", AccessRefused)]
)
@pytest.mark.parametrize("call", CALLS)
def test_an_error_names_the_url_without_its_credentials(signed, web, call, name, kind):
    with pytest.raises(kind) as raised:
        CALLS[call](signed(name))
    assert f"{web.url}/{name}" in str(raised.value)
    assert "SECRET" not in "".join(traceback.format_exception(raised.value)) + repr(vars(raised.value))
