"""Streams from servers on the loopback address: what they fetch, and what they do when that fails."""

import contextlib
import json
import random
import re
import signal
import subprocess
import sys
import threading
import time
import traceback
import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import assert_same, pillow_pixels, write
from made_shards import jpeg, loader_of, numbers_in, samples_in, write_shards

import pixfeed as pf
from pixfeed.storage.errors import AccessRefused, ObjectMissing, StoreUnavailable


def served(web, counts, suffix="tar", **options):
    return write_shards(web.root, counts, suffix, **options).replace(str(web.root), web.url)


def large_jpeg(number):
    return jpeg(number % 10) + bytes(50_000)


@pytest.mark.parametrize("suffix", ["tar", "tgz", "parquet"])
def test_urls_give_what_a_local_copy_gives(suffix, web, s3, tmp_path):
    pattern = write_shards(tmp_path / "set", [30, 5, 50], suffix)
    expected = samples_in(loader_of(pf.Stream(pattern)))
    bucket = s3.upload(tmp_path)
    for root, options in ((web.url, None), (bucket, s3.options), (f"file://{tmp_path}", None)):
        for urls in (pattern.replace(str(tmp_path), root), f"{root}/set", f"{root}/set/*.{suffix}"):
            assert samples_in(loader_of(pf.Stream(urls, storage_options=options))) == expected


def test_rows_may_name_files_beside_their_shard(web):
    write(web.root, {"images/a.jpg": jpeg(0)})
    pq.write_table(pa.table({"image": [{"bytes": None, "path": "images/a.jpg"}]}), web.root / "train.parquet")
    for root in (web.url, web.root):
        [sample] = pf.Stream(root, split="train")
        assert_same(sample["image"], pillow_pixels(jpeg(0)))


def test_errors_in_naming_shards_show_no_secret(web):
    url = web.url.replace("//", "//me:hush@")
    for name in ("{0..9999999}.tar", "absent.tar", "absent", "absent/*.tar"):
        with pytest.raises((ValueError, FileNotFoundError), match=re.escape(f"{web.url}/{name}")) as raised:
            pf.Stream(f"{url}/{name}?signature=hush")
        assert "hush" not in "".join(traceback.format_exception(raised.value, limit=0))


@pytest.mark.parametrize("suffix", ["tar", "tgz", "parquet"])
def test_faults_and_a_restart_change_no_byte(suffix, web):
    pattern = served(web, [6, 11, 2, 9] * 10, suffix)

    def both_ranks():
        loaders = [loader_of(pf.Stream(pattern), rank=rank, world_size=2, on_error="replace") for rank in range(2)]
        batches = list(zip(*loaders, strict=True))
        assert not any(loader.errors for loader in loaders)
        return [samples_in(step) for step in batches]

    expected = both_ranks()
    web.failure_rate = 0.05
    web.planned = ["short", "reset", "503"]
    next_fault = web.next_fault
    restart = threading.Thread(target=web.restart)
    asked = iter(range(10**6))
    web.next_fault = lambda: restart.start() if next(asked) == 100 else next_fault()
    assert both_ranks() == expected
    restart.join()
    assert web.fault_count > 5


@pytest.mark.parametrize("suffix", ["tar", "tgz", "parquet"])
@pytest.mark.parametrize(("status", "error"), [(404, ObjectMissing), (403, AccessRefused), (503, StoreUnavailable)])
def test_a_stores_error_is_no_bad_sample_and_shows_no_secret(status, error, suffix, web, monkeypatch):
    monkeypatch.setenv("PIXFEED_RETRY_SECONDS", "0.05")
    web.query = "signature=hush"
    pattern = served(web, [200, 10], suffix).replace("//", "//me:hush@") + "?signature=hush"
    web.refused = {f"1.{suffix}": status}
    loader = loader_of(pf.Stream(pattern), shuffle=False, on_error="replace")
    shown = [loader.explain(), repr(loader), repr(loader.source.shards)]
    with pytest.raises(error, match=rf"{web.url}/1\.{suffix}") as raised:
        shown += (json.dumps(loader.state_dict()) for _ in loader)
    assert len(shown) > 3
    assert "hush" not in str([*shown, traceback.format_exception(raised.value, limit=0)])
    assert loader.errors == []


def test_a_fault_in_mid_shard_is_no_bad_sample(web, monkeypatch):
    monkeypatch.setenv("PIXFEED_RETRY_SECONDS", "0.05")
    for suffix in ("tar", "parquet"):
        loader = loader_of(pf.Stream(served(web, [200], suffix, image=large_jpeg)), on_error="replace")
        web.planned = [None] * 2 * (suffix == "parquet") + ["short"] + ["503"] * 50
        with pytest.raises(StoreUnavailable):
            list(loader)
        web.planned = []


def test_a_long_pattern_touches_only_the_shards_that_it_reads(web):
    served(web, [20])
    next_fault = web.next_fault

    def make_the_shard():
        for name, _ in list(web.requests):
            with contextlib.suppress(FileExistsError):
                (web.root / name).symlink_to("0.tar")
        return next_fault()

    web.next_fault = make_the_shard
    stream = pf.Stream(web.url + "/{00000..99999}.tar", buffer_bytes=10**6)
    for ranks in ({}, {"rank": 300, "world_size": 512}):
        assert len(loader_of(stream, **ranks).peek()["image"]) == 8
    assert len(web.requests) < 200


def test_even_shards_are_fetched_once_by_all_ranks_together(web):
    pattern = served(web, [30] * 12)
    streams = [pf.Stream(pattern, 360) for _ in range(3)]
    loaders = [loader_of(stream, rank=rank, world_size=3) for rank, stream in enumerate(streams)]
    web.requests.clear()
    assert sorted(number for loader in loaders for number in numbers_in(loader)) == list(range(360))
    assert sorted(name for name, _ in web.requests) == sorted(f"{shard}.tar" for shard in range(12))


@pytest.mark.parametrize("suffix", ["tar", "parquet"])
def test_resuming_fetches_little_again(suffix, web):
    pattern = served(web, [400] * 3, suffix, image=lambda number: jpeg(0) + random.Random(number).randbytes(8000))
    loader = loader_of(pf.Stream(pattern, buffer_bytes=10**6), batch_size=100)
    steps = [(batch, loader.state_dict()) for batch in loader]
    resumed = loader_of(pf.Stream(pattern, buffer_bytes=10**6))
    resumed.load_state_dict(steps[9][1])
    web.bytes_sent = 0
    assert samples_in(resumed) == samples_in(batch for batch, _ in steps[10:])
    assert web.bytes_sent < 0.3 * sum(path.stat().st_size for path in web.root.iterdir())


def test_memory_is_bounded(web):
    budget = 8 << 20
    stream = pf.Stream(served(web, [100, 100], image=large_jpeg), 2000, buffer_bytes=budget)
    loader = loader_of(stream, batch_size=16)
    loader.peek()
    tracemalloc.start()
    try:
        assert sum(len(batch["image"]) for batch in loader) * 50_000 > 10 * budget
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2 * budget


def test_ctrl_c_ends_a_wait_for_the_store(web):
    pattern = served(web, [20, 20])
    program = f"""if True:
        import pixfeed as pf
        loader = pf.Loader(pf.Stream({pattern!r}), fields=("txt",))
        print(flush=True)
        input()
        list(loader)
    """
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", program], text=True, **pipes) as child:
        child.stdout.readline()
        web.planned = ["stall"]
        print(file=child.stdin, flush=True)
        for _ in range(600):
            if web.planned:
                time.sleep(0.05)
        child.send_signal(signal.SIGINT)
        _, errors = child.communicate(timeout=15)  # the stall lasts 30 s
    assert errors.rstrip().endswith("KeyboardInterrupt")
