"""Queries that pick the file or sign the request, pictures that a table names by URL, and encoded file URLs."""

import os

import numpy as np
import pytest
from PIL import Image
from servers import WebServer

import pixfeed as pf
from pixfeed.storage.urls import resolve


@pytest.fixture
def greys(tmp_path):
    """Files of one size and one time, and so of one ETag."""
    for level in range(4):
        Image.new("L", (8, 8), level).save(tmp_path / f"{level}.bmp")
        os.utime(tmp_path / f"{level}.bmp", (1e9, 1e9))


def test_the_cache_tells_files_apart_by_their_query(greys, web, tmp_path):
    source = pf.Files([f"{web.url}/image?file={level}.bmp" for level in range(4)])
    with pf.Loader(source, batch_size=4, cache_dir=tmp_path / "cache") as loader:
        for _ in range(4):
            assert [batch["image"][:, 0, 0, 0].tolist() for batch in loader] == [[0, 1, 2, 3]]


@pytest.mark.parametrize(
    ("one", "other", "are_same"),
    [
        ("X-Amz-Date=1&X-Amz-Signature=a", "X-Amz-Date=2&X-Amz-Signature=b", True),
        ("sv=1&se=1&sp=r&spr=https&sig=a", "sv=1&se=2&sp=r&sig=b", True),
        ("versionId=1&X-Amz-Signature=a", "versionId=2&X-Amz-Signature=a", False),
        ("st=1", "st=2", False),
    ],
)
def test_a_new_signature_names_the_same_object(one, other, are_same):
    first, second = (resolve(f"https://example.org/a.jpg?{query}").store.selection for query in (one, other))
    assert (first == second) == are_same


@pytest.mark.parametrize("query", [None, "sig=open-sesame"])
def test_a_tables_masks_may_be_urls(query, greys, web, tmp_path):
    web.query = query
    urls = [f"{web.url}/{level}.bmp" + (f"?{query}" if query else "") for level in range(4)]
    table = tmp_path / "rows.csv"
    table.write_text(f"image,mask\n{urls[0]},{urls[2]}\n{urls[1]},{urls[3]}\n")
    source = pf.Table(table, image="image")
    with pf.Loader(source, batch_size=2) as loader:
        assert np.array_equal(loader.peek()["mask"][:, 0, 0], [2, 3])
    pf.pack(source, tmp_path / "pack")
    assert not any(b"open-sesame" in file.read_bytes() for file in (tmp_path / "pack").iterdir())

    table.write_text(f"image,mask\n{urls[0]},{urls[2].replace('127.0.0.1', '127.0.0.2')}\n")
    with pytest.raises(ValueError, match=r"2\.bmp', which is not a URL in the store of its image"):
        pf.Table(table, image="image")


@pytest.mark.parametrize(
    "form", ["{web}/{level}.bmp", "{web}/{level}.bmp?sig=open-sesame", "file://{disk}/{level}.bmp"]
)
def test_other_pictures_may_be_urls(form, greys, web, tmp_path):
    web.query = form.partition("?")[2] or None
    urls = [form.format(web=web.url, disk=tmp_path, level=level) for level in range(4)]
    (tmp_path / "rows.csv").write_text("image,after,depth,mask\n" + ",".join(urls))
    for source in (
        pf.Table(tmp_path / "rows.csv", image="image", keep=["after", "depth"]),
        pf.Files(urls[:1], after=urls[1:2], depth=urls[2:3], mask=urls[3:]),
    ):
        sample = source[0]
        assert [sample[name].max() for name in ("image", "after", "depth", "mask")] == [0, 1, 2, 3]


def test_a_remote_tables_pictures_may_start_from_its_folder(greys, web, tmp_path):
    (tmp_path / "rows.csv").write_text("image,depth\n0.bmp,2.bmp\n")
    assert pf.Table(f"{web.url}/rows.csv", image="image")[0]["depth"].max() == 2


def test_urls_of_another_store_are_not_followed(greys, web, tmp_path):
    own = f"{web.url}/0.bmp"
    table = tmp_path / "rows.csv"
    with WebServer(tmp_path) as other:
        foreign = f"{other.url}/1.bmp"
        table.write_text(f"image,origin\n{own},{foreign}\n")
        assert pf.Table(table, image="image", keep=["origin"])[0]["origin"] == foreign
        assert pf.Files([own], origin=[foreign])[0]["origin"] == foreign

        table.write_text(f"image,after\n{own},{own}\n{own},{foreign}\n")
        assert pf.Table(table, image="image")[1]["after"] == foreign
        with pytest.raises(ValueError, match=r"line 3 names the after .* not a URL in the store"):
            pf.Table(table, image="image", keep=["after"])

        table.write_text(f"image,depth\n{own},{foreign}\n")
        with pytest.raises(ValueError, match=r"line 2 names the depth .* not a URL in the store"):
            pf.Table(table, image="image")
    assert not other.heard


@pytest.mark.parametrize("name", ["a b", "é", "50%25", "a#b"])
def test_a_file_url_may_be_encoded_or_not(name, tmp_path):
    (tmp_path / name).mkdir()
    Image.new("L", (8, 8), 7).save(tmp_path / name / "a.png")
    for url in ((tmp_path / name).as_uri(), f"file://{tmp_path / name}"):
        assert pf.open(url)[0]["image"].max() == 7
