"""Containers, ranks, millions of samples and slow disks. Each function runs in a process of its own.

No contender keeps pixels between passes.
"""

import ctypes
import io
import json
import multiprocessing
import os
import re
import signal
import statistics
import tarfile
import tempfile
import threading
import time
import tracemalloc
import zipfile
from pathlib import Path

import contenders
import numpy as np
from PIL import Image

MEASURES = (
    "containers",
    "parquet",
    "four_ranks",
    "million_files",
    "ten_million_samples",
    "slow_disk",
    "ten_times",
    "interrupt",
)
ROUNDS = 7


def _passes(source, threads, **options):
    import pixfeed as pf

    options = {"cache": "index", **options}
    loader = pf.Loader(source, pf.recipes.imagenet_train(), batch_size=64, shuffle=True, threads=threads, **options)
    return lambda: sum(len(batch["index"]) for batch in loader)


def rate(one_pass, passes=1):
    start = time.perf_counter()
    return sum(one_pass() for _ in range(passes)) / (time.perf_counter() - start)


def side_by_side(contestants, rounds=ROUNDS):
    """Each one's median rate after its first pass. They take turns, so that noise meets all alike."""
    rates = [[rate(one_pass, 2) for one_pass in contestants.values()] for _ in range(rounds + 1)][1:]
    return dict(zip(contestants, map(statistics.median, zip(*rates, strict=True)), strict=True))


def containers(threads):
    import lmdb

    import pixfeed as pf

    with tempfile.TemporaryDirectory() as root:
        with tarfile.open(f"{root}/photos.tar", "w") as tar:
            tar.add("images")
        with lmdb.open(f"{root}/photos_lmdb", map_size=1 << 36) as database, database.begin(write=True) as writing:
            for path in contenders.files():
                writing.put(path.encode(), Path(path).read_bytes())
        pack = pf.pack("images", f"{root}/pack")
        places = {"folder": "images", "tar": f"{root}/photos.tar", "LMDB": f"{root}/photos_lmdb", "pack": pack}
        for name, method in {"stored zip": zipfile.ZIP_STORED, "deflated zip": zipfile.ZIP_DEFLATED}.items():
            places[name] = f"{root}/{name}.zip"
            with zipfile.ZipFile(places[name], "w", method) as archive:
                for path in contenders.files():
                    archive.write(path)
        rates = side_by_side({name: _passes(place, threads) for name, place in places.items()})
        first = statistics.median(rate(_passes(pack.path, threads)) for _ in range(3))
        size = sum(file.stat().st_size for file in pack.path.iterdir()) / sum(map(os.path.getsize, contenders.files()))
    shares = "; ".join(f"{name} {own:,.0f} ({own / rates['folder']:.0%})" for name, own in rates.items())
    return f"{shares}; the pack's first pass {first:,.0f}, and its size {size:.1%} of the photos'"


def parquet(threads):
    import datasets
    import torch
    from torchvision.transforms import v2

    import pixfeed as pf

    datasets.disable_progress_bars()
    rows = [{"image": {"bytes": Path(path).read_bytes(), "path": None}, "label": 0} for path in contenders.files()]
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=["photo"]))
    ending = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(contenders.MEAN, contenders.STD)]
    steps = v2.Compose([v2.RGB(), v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.ToImage(), *ending])
    with tempfile.TemporaryDirectory() as root:
        datasets.Dataset.from_list(rows, features).to_parquet(file := f"{root}/train.parquet", batch_size=100)
        theirs = datasets.Dataset.from_parquet(file, cache_dir=root)
        rates = side_by_side({
            "datasets": contenders.data_loader(lambda row: steps(row["image"]), theirs, 64, threads),
            "pixfeed": _passes(file, threads),
            "keeping no row groups": _passes(pf.Parquet(file, cache_bytes=0), threads),
        })  # fmt: skip
    return "; ".join(f"{name} {own:,.0f} ({own / rates['datasets']:.2f}x)" for name, own in rates.items())


def _one_rank(rank, barrier, counts):
    import pixfeed as pf

    options = {"batch_size": 8, "shuffle": True, "rank": rank, "world_size": 4, "cache": "index"}
    loader = pf.Loader("images", pf.recipes.imagenet_train(), **options)
    seen = []
    for _ in range(2):
        for _ in loader:
            barrier.wait()  # as a training step's all-reduce does
        seen.append(np.array(re.search(r"(\d+) hits in (\d+) reads", loader.explain().replace(",", "")).groups(), int))
    counts.put(seen[1] - seen[0])


def four_ranks(_):
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        spawn = multiprocessing.get_context("spawn")
        barrier, counts = spawn.Barrier(4), spawn.Queue()
        ranks = [spawn.Process(target=_one_rank, args=(rank, barrier, counts)) for rank in range(4)]
        for rank in ranks:
            rank.start()
        hits, reads = sum(counts.get(timeout=300) for _ in ranks)
        for rank in ranks:
            rank.join()
    return f"{hits / reads:.1%} of {reads:,} reads on the second pass hit the shared index"


def million_files(_):
    import pixfeed as pf

    def first_and_remembered(folder):
        time.sleep(0.2)  # a folder that has only just changed is not remembered
        seconds = []
        for _ in range(2):
            start = time.perf_counter()
            count = len(pf.open(folder))
            seconds.append(time.perf_counter() - start)
        return count, f"listed in {seconds[0]:.2f} s, and remembered in {seconds[1]:.2f} s"

    with tempfile.TemporaryDirectory() as root:
        for folder in (Path(root, f"imagenet/train/n{number:08}") for number in range(1000)):
            folder.mkdir(parents=True)
            (first := folder / f"{folder.name}_0.JPEG").touch()
            for number in range(1, 1000):
                os.link(first, f"{folder}/{folder.name}_{number}.JPEG")
        os.environ["XDG_CACHE_HOME"] = f"{root}/cache"
        count, nested = first_and_remembered(f"{root}/imagenet/train")
        tracemalloc.start()
        source = pf.open(f"{root}/imagenet/train")
        held = tracemalloc.get_traced_memory()[0] / len(source)
        tracemalloc.stop()
        Path(root, "flat").mkdir()
        for file in Path(root, "imagenet/train").glob("*/*"):
            os.link(file, f"{root}/flat/{file.name}")
        _, flat = first_and_remembered(f"{root}/flat")
        pf.pack(pf.Arrays(np.zeros((count, 2, 2, 3), np.uint8), np.arange(count)), f"{root}/pack")
        start = time.perf_counter()
        pack, opening = pf.open(f"{root}/pack"), time.perf_counter() - start
    listing = f"{count:,} in 1,000 folders: {nested}; in one: {flat}; held in {held:.0f} bytes each"
    return f"{listing}; a pack of {len(pack):,} opens in {1000 * opening:.1f} ms"


def ten_million_samples(threads):
    import pixfeed as pf

    def measured(count):
        source = pf.Arrays(np.broadcast_to(np.zeros((8, 8, 3), np.uint8), (count, 8, 8, 3)), np.zeros(count, np.int8))
        options = {"batch_size": 250, "shuffle": True, "threads": threads, "repeat": None}
        with pf.Loader(source, pf.RandomCrop(4), **options) as loader:
            start, batches = time.perf_counter(), iter(loader)
            next(batches)
            first = time.perf_counter() - start
            each = 1e6 / statistics.median(rate(lambda: bool(next(batches)), 1000) for _ in range(ROUNDS))
            tracemalloc.start()
            rate(lambda: bool(next(batches)), 1000)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        return f"{count:,}: {each:.0f} µs a batch, {peak / 1e6:.0f} MB, and a pass starts in {first:.3f} s"

    return "; ".join([measured(count) for count in (1000, 10_000, 10_000_000)][1:])  # the first loads the kernels


def slow_disk(threads):
    """The kernels' `pread` is replaced by one that first sleeps."""
    import numba
    from llvmlite import binding

    word, libc, whence = ctypes.c_int64, ctypes.CDLL(None), os.SEEK_CUR
    sleep, read, seek = libc.usleep, libc.pread, libc.lseek
    sleep.argtypes, read.argtypes, seek.argtypes = [word], [word] * 4, [word] * 3
    sleep.restype = read.restype = seek.restype = word
    switch = os.open(contenders.files()[0], os.O_RDONLY)  # its offset holds the delay, where native code can ask for it

    @numba.cfunc("int64(int64, int64, int64, int64)")
    def slow_read(file, target, count, offset):
        microseconds = seek(switch, 0, whence)
        if microseconds:
            sleep(microseconds)
        return read(file, target, count, offset)

    binding.add_symbol("pread", slow_read.address)
    one_pass, rates = _passes("images", threads), []
    for delay in (0, 5000) * ROUNDS:
        os.lseek(switch, delay, os.SEEK_SET)
        one_pass()
        rates.append(rate(one_pass, 2))
    quick, slow = statistics.median(rates[::2]), statistics.median(rates[1::2])
    return f"{quick:,.0f} images/s, and {slow:,.0f} with 5 ms added to every read ({slow / quick:.0%})"


def _cost(task):
    """Seconds, and the rise in peak memory, in a forked child. Linux only."""

    def kilobytes(name):
        return int(Path("/proc/self/status").read_text().split(name)[1].split()[0])

    def child(results):
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        before, start = kilobytes("VmRSS:"), time.perf_counter()
        task()
        results.put(f"{time.perf_counter() - start:.2f} s and {(kilobytes('VmHWM:') - before) / 1000:,.0f} MB")

    fork = multiprocessing.get_context("fork")
    (process := fork.Process(target=child, args=(results := fork.Queue(),))).start()
    process.join()
    return results.get(timeout=1)


def ten_times(_):
    import pixfeed as pf

    photo, steps = (
        np.asarray(Image.open(contenders.files()[0]).convert("RGB").resize((500, 400))),
        pf.recipes.imagenet_eval(),
    )

    def image(path, scale):
        Image.fromarray(np.tile(photo, (6 * scale, 10, 1))).save(path, compress_level=1)

    def table(path, scale):
        Image.fromarray(photo).save(path.with_name("a.jpg"))
        path.write_text("image,label\n" + "a.jpg,cat\n" * 100_000 * scale)

    def shard(path, scale):
        with tarfile.open(path, "w") as tar:
            for number in range(20_000 * scale):
                tar.addfile(tarfile.TarInfo(f"{number}.jpg"), io.BytesIO())

    def coco(path, scale):
        images = [{"id": number, "file_name": "a.jpg"} for number in range(12_000 * scale)]
        shape = {"category_id": 1, "bbox": [1.5, 2.5, 30.5, 40.5], "segmentation": [[123.45] * 48]}
        objects = [shape | {"image_id": number % len(images)} for number in range(86_000 * scale)]
        path.write_text(json.dumps({"images": images, "annotations": objects, "categories": [{"id": 1, "name": "a"}]}))

    cases = {
        "a JPEG of 12 megapixels": ("b.jpg", image, pf.Pipeline(steps)),
        "a PNG of 12 megapixels": ("b.png", image, pf.Pipeline(steps)),
        "a table of 100,000 rows": ("a.csv", table, pf.open),
        "a tar of 20,000 files": ("a.tar", shard, pf.open),
        "COCO with 86,000 objects": ("a.json", coco, pf.open),
    }
    for name, (file, write, read) in cases.items():
        with tempfile.TemporaryDirectory() as root:
            path, costs = Path(root, file), []
            if write is image:
                Image.fromarray(photo).save(path)
                read(path)  # loads the kernels
            for scale in (1, 10):
                write(path, scale)
                costs.append(_cost(lambda read=read, path=path: read(path)))
        yield f"{name}: {costs[0]}; ten times that: {costs[1]}"


def interrupt(threads):
    import pixfeed as pf

    loader = pf.Loader("images", pf.recipes.dino(), batch_size=256, repeat=None, threads=threads, cache="index")
    delays, sent = [], []

    def press():
        sent.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts out ignoring it
    loader.peek()
    for number in range(20):
        threading.Timer(0.1 + 0.02 * number, press).start()
        try:
            with loader:
                for _ in loader:
                    pass
        except KeyboardInterrupt:
            delays.append(time.perf_counter() - sent[-1])
    return f"Ctrl-C takes at most {1000 * max(delays):.0f} ms in {len(delays)} tries"
