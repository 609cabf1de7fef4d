"""The storage layer, against the files that its stores were filled from."""

import io
import multiprocessing
import pickle
import signal
import threading
import time
import traceback
import uuid

import fsspec
import pytest

from pixfeed.storage.connecting import transport_for
from pixfeed.storage.errors import AccessRefused, ObjectChanged, ObjectMissing, StorageError, StoreUnavailable
from pixfeed.storage.listing import describe, files_under, glob, list_folders
from pixfeed.storage.reading import ObjectFile, ObjectStream, read, read_ranges
from pixfeed.storage.urls import Range, is_url, resolve, shown

ODD_NAME = "b/a 100% +odd#name é.bin"


@pytest.fixture
def files(tmp_path, rng):
    contents = {"big.bin": rng.bytes(3_000_000), "empty.bin": b"", ODD_NAME: rng.bytes(99), "b/c/d.txt": b"deep"}
    for name, content in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    return contents


@pytest.fixture(params=["http", "s3", "memory", "file"])
def store(request, files, tmp_path):
    """A store's root, and a function that writes a file there."""
    if request.param in ("http", "file"):
        url = request.getfixturevalue("web").url if request.param == "http" else f"file://{tmp_path}"
        return resolve(url), lambda name, content: (tmp_path / name).write_bytes(content)
    if request.param == "s3":
        s3 = request.getfixturevalue("s3")
        url = s3.upload(tmp_path)
        return resolve(url, s3.options), lambda name, content: s3.file_system.pipe(f"{url}/{name}", content)
    url = f"memory://{uuid.uuid4().hex}"
    memory = fsspec.filesystem("memory")
    memory.pipe({f"{url}/{name}": content for name, content in files.items()})
    request.addfinalizer(lambda: memory.rm(url, recursive=True))
    return resolve(url), lambda name, content: memory.pipe(f"{url}/{name}", content)


def test_listing(store, files):
    root, _ = store
    [(folders, top_files), missing] = list_folders([root, root / "nowhere"])
    assert ([one.name for one in folders], [one.name for one in top_files]) == (["b"], ["big.bin", "empty.bin"])
    assert missing == ([], [])
    assert {one.url.removeprefix(f"{root}/"): read(one) for one in files_under(root)} == files
    assert [one.name for one in glob(root / "*.bin")] == ["big.bin", "empty.bin"]
    assert [one.name for one in glob(root / "b/**/*.txt")] == ["d.txt"]
    assert {name: describe(root / name).size for name in files} == {name: len(files[name]) for name in files}
    for name in ("b", "nothing.bin"):
        with pytest.raises(ObjectMissing, match=f"/{name} does not exist"):
            describe(root / name)


@pytest.mark.parametrize("name", ["a%2Fb", "a%252Fb", "a%2fb", "httpd", "it's", "a&b", "a:b", "a?b"])
def test_a_web_server_lists_every_name(web, tmp_path, name):
    (tmp_path / "set" / name).mkdir(parents=True)
    (tmp_path / "set" / name / f"{name}.bin").write_bytes(b"inner")
    assert [read(file) for file in files_under(resolve(f"{web.url}/set"))] == [b"inner"]


def test_links_are_read_as_a_browser_reads_them(web, tmp_path):
    inside = {
        '"it\'s.jpg"': "it's.jpg",
        '"a&amp;b.jpg"': "a&b.jpg",
        '"o&#39;c.jpg"': "o'c.jpg",
        '"a&regex.jpg"': "a&regex.jpg",
        "bare.jpg": "bare.jpg",
        "'./dot.jpg'": "dot.jpg",
        '"/%73et/rooted.jpg"': "rooted.jpg",
        f'"{web.url}/set/whole.jpg"': "whole.jpg",
        '"query.jpg?raw=1"': "query.jpg",
        '"deep%2Fer.jpg"': "deep%2Fer.jpg",
    }
    outside = ["?C=N", "#top", "../", "/", "../set2/a.jpg", "a/b.jpg", "%2E%2E/", "//elsewhere/set/a.jpg", "http://["]
    links = [*inside, '"inner/"', *(f'"{link}"' for link in outside)]
    (tmp_path / "set").mkdir()
    web.edit = lambda _: "".join(f"<A class=x HREF={link}>name</A>" for link in links).encode()
    [(folders, files)] = list_folders([resolve(f"{web.url}/set")])
    assert ([one.name for one in folders], [one.name for one in files]) == (["inner"], sorted(inside.values()))


def test_many_ranges_fill_several_blocks(web, files, monkeypatch):
    monkeypatch.setattr("pixfeed.storage.reading._BLOCK_BYTES", 100_000)
    item = describe(resolve(f"{web.url}/big.bin"))
    spans = [(400_000 * n, 400_000 * n + size) for n, size in enumerate([1, 70_001, 29_870, 5, 100_001, 99_999, 7])]
    assert read_ranges([Range(item, *span) for span in spans]) == [files["big.bin"][slice(*span)] for span in spans]


def test_ranges_streams_and_files(store, files, rng):
    big = store[0] / "big.bin"
    content = files["big.bin"]
    spans = [(start, start + size) for start, size in rng.integers(0, (3_000_000, 50_000), (20, 2)).tolist()]
    spans += [(5, 5), (2_999_990, 3_000_100), (3_000_000, 3_000_001), (7, None)]
    for item in (big, describe(big)):
        assert read_ranges([Range(item, *span) for span in spans]) == [content[start:end] for start, end in spans]
    for offset in (0, 1_234_567, 3_000_000):
        with ObjectStream(big, offset) as stream:
            assert stream.read() == content[offset:]
            assert stream.item == describe(big)
    file = ObjectFile(describe(big))
    file.seek(-10, io.SEEK_END)
    assert (file.read(4), file.tell(), file.read()) == (content[-10:-6], 2_999_994, content[-6:])
    assert read_ranges([Range(store[0] / "nothing")], missing_ok=True) == [None]


@pytest.mark.parametrize("size", [10, 3_000_000])
def test_a_changed_object_is_named(store, size):
    root, write = store
    item = describe(root / "big.bin")
    time.sleep(0.02)
    write("big.bin", bytes(size))
    with pytest.raises(ObjectChanged, match=r"big\.bin has changed"):
        read(item, 100, 200)


@pytest.mark.parametrize("has_ranges", [True, False])
def test_faults_pass_and_bodies_resume(web, files, has_ranges):
    web.has_ranges = has_ranges
    web.planned = ["503", "short", "reset", "429", "short", "500"]
    with ObjectStream(resolve(f"{web.url}/big.bin"), 1000) as stream:
        assert stream.read() == files["big.bin"][1000:]
    assert not web.planned
    assert int(web.requests[-1][1].removeprefix("bytes=").rstrip("-")) > 1000


def test_a_silent_server_is_asked_again(web, files, monkeypatch):
    monkeypatch.setattr("pixfeed.storage.web._SILENCE_SECONDS", 0.2)
    web.planned = ["stall"]
    assert read(resolve(f"{web.url}/b/c/d.txt", {"headers": {"Own": "session"}})) == b"deep"


def test_a_restart_is_outlasted(web, files):
    item = describe(resolve(f"{web.url}/big.bin"))
    web.stop()
    threading.Timer(0.3, web.start).start()
    assert read(item) == files["big.bin"]


def test_neighbouring_ranges_share_a_request(web, files):
    item = resolve(f"{web.url}/big.bin")
    read_ranges([Range(item, start, start + 1000) for start in (4000, 2_000_000, 0, 2000)])
    assert sorted(span for _, span in web.requests) == ["bytes=0-4999", "bytes=2000000-2000999"]


def test_wider_gaps_are_closed_while_they_waste_little(web, files):
    item = resolve(f"{web.url}/big.bin")
    read_ranges([Range(item, start, start + 200_000) for start in (0, 300_000, 650_000)])
    assert sorted(span for _, span in web.requests) == ["bytes=0-499999", "bytes=650000-849999"]


@pytest.mark.parametrize(
    ("status", "kind"), [(403, AccessRefused), (404, ObjectMissing), (400, StorageError), (503, StoreUnavailable)]
)
def test_errors_name_the_object_and_no_secret(web, files, monkeypatch, status, kind):
    monkeypatch.setenv("PIXFEED_RETRY_SECONDS", "0.1")
    web.refused["big.bin"] = status
    secret = uuid.uuid4().hex
    item = resolve(f"http://name:{secret}@127.0.0.1:{web.port}/big.bin?sig={secret}", {"headers": {"Key": secret}})
    with pytest.raises(kind, match=rf"{web.url}/big\.bin") as caught:
        read(item)
    assert caught.value.__cause__ is caught.value.__context__ is None
    assert secret not in "".join(traceback.format_exception(caught.value)) + repr(item) + repr(item.store)
    assert len(web.requests) == 1 or status == 503
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_signed_query_is_sent_as_it_is(web, files):
    web.query = "sig=a%2Fb%3D&x=%7E"
    assert read(resolve(f"{web.url}/b/c/d.txt?{web.query}")) == b"deep"


def test_s3_is_asked_as_usual_where_signed_urls_are_refused(s3, web, files, tmp_path, monkeypatch):
    item = describe(resolve(f"{s3.upload(tmp_path)}/big.bin", s3.options))
    web.refused["big.bin"] = 403

    async def refused_url(*_, **__):
        return f"{web.url}/big.bin"

    monkeypatch.setattr(transport_for(item).file_system, "_url", refused_url)
    assert [read(item, start, start + 9) for start in (0, 9)] == [files["big.bin"][:9], files["big.bin"][9:18]]
    assert len(web.requests) == 1


def test_s3_outlasts_faults(s3, web, files, tmp_path):
    """The web server stands in for S3, whose ranges and faults it has, with the folder `b` for a bucket."""
    (tmp_path / "b/big.bin").write_bytes(files["big.bin"])
    item = resolve("s3://b/big.bin", s3.options | {"endpoint_url": web.url})
    for known in (item, item.as_of(3_000_000, None)):
        web.planned = ["short", "reset", "503", "short"]
        assert read(known, 5) == files["big.bin"][5:]
        assert not web.planned
    web.refused["b/big.bin"] = 403
    with pytest.raises(AccessRefused, match=r"s3://b/big\.bin") as caught:
        read(known)
    assert "test-" not in "".join(traceback.format_exception(caught.value)).replace(__file__, "")


def test_what_is_shown():
    assert shown("https://me:word@host/a%20b/c%2Fd.tar?sig=1") == "https://host/a b/c%2Fd.tar"
    assert shown("s3://bucket/part-?.tar") == "s3://bucket/part-?.tar"
    assert [is_url(path) for path in ("gs://a/b", "data/a://b", "C://data", b"s3://a")] == [True, False, False, False]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_and_pickled(store, files):
    item = describe(store[0] / ODD_NAME)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(read, (item,)).get(30) == files[ODD_NAME]
    assert read(item) == files[ODD_NAME]


def test_ctrl_c_ends_a_wait(web, files):
    web.planned = ["stall"]
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        read(resolve(f"{web.url}/big.bin"))
    assert len(web.requests) == 1  # it did not have to time out
