"""Credentials reach the host that they were given for, and no other that a table or a redirect names."""

import pytest
from helpers import epoch_bytes
from servers import WebServer

import pixfeed as pf
from pixfeed.storage.credentials import options_for, service_of

SECRET = "open-sesame"
HEADERS = {"Authorization": f"Bearer {SECRET}", "X-Api-Key": SECRET, "User-Agent": "a-crawler"}
OPTIONS = [
    {"headers": HEADERS},
    {"client_kwargs": {"headers": HEADERS}},
    {"headers": {"User-Agent": "a-crawler"}, "cookies": {"session": SECRET}, "params": {"key": SECRET}},
]


@pytest.fixture
def other(web, folder):
    with WebServer(folder) as server:
        yield server


def pixels(source):
    return epoch_bytes(pf.Loader(source, pf.Resize((8, 8)), batch_size=4))


def assert_only_one_knows(home, other):
    assert home.heard
    assert other.heard
    assert all(SECRET in request for request in home.heard)
    assert all(SECRET not in request and "a-crawler" in request for request in other.heard)


@pytest.mark.parametrize("options", OPTIONS)
def test_cells_on_another_host(options, web, other, folder):
    image = folder / "a/00.jpg"
    (web.root / "own.jpg").write_bytes(image.read_bytes())
    (web.root / "rows.csv").write_text(f"url,label\n{other.url}/a/00.jpg,0\n{web.url}/own.jpg,1\n")
    source = pf.Table(f"{web.url}/rows.csv?sig={SECRET}", image="url", storage_options=options)
    assert pixels(source) == pixels(pf.Files([image, image]))
    assert_only_one_knows(web, other)


@pytest.mark.parametrize("options", OPTIONS)
def test_a_redirect_to_another_host(options, web, other, folder):
    web.moved_to = other.url
    assert pixels(pf.ImageFolder(f"{web.url}/", storage_options=options)) == pixels(folder)
    assert_only_one_knows(web, other)


def test_a_table_on_a_disk(web, other, tmp_path):
    table = tmp_path / "rows.csv"
    table.write_text(f"url,label\n{other.url}/a/00.jpg,0\n{web.url}/own.jpg,1\n")
    with pytest.raises(ValueError, match=f"both {other.url} and {web.url}"):
        pf.Table(table, image="url", storage_options={"headers": HEADERS})
    assert not web.heard + other.heard
    assert len(pf.Table(table, image="url", storage_options={"headers": {"User-Agent": "a-crawler"}})) == 2

    table.write_text(f"url,label\n{other.url}/a/00.jpg,0\n")
    pixels(pf.Table(table, image="url", storage_options={"headers": HEADERS}))
    assert SECRET in other.heard[-1]


@pytest.mark.parametrize(
    ("table", "cell", "is_shared"),
    [
        ("s3://one/rows.csv", "s3://another/a.jpg", True),
        ("https://Example.org:443/rows.csv", "https://example.org/a.jpg", True),
        ("https://example.org/rows.csv", "http://example.org/a.jpg", False),
        ("s3://one/rows.csv", "https://example.org/a.jpg", False),
        ("https://example.org/rows.csv", "s3://one/a.jpg", False),
        ("sftp://example.org/rows.csv", "sftp://example.com/a.jpg", False),
    ],
)
def test_which_urls_share_options(table, cell, is_shared):
    options = {"auth": SECRET}
    assert options_for(cell, options, service_of(table)) == (options if is_shared else {})
