"""What a Stream costs: its rate beside WebDataset's, its memory, its start, and its bytes when the network fails.

    python benchmarks/streams.py PHOTOS

The shards are served on the loopback address, with 30 ms before each reply. It exits with 1 if a target is missed.
"""

import argparse
import hashlib
import io
import itertools
import multiprocessing
import statistics
import sys
import tarfile
import tempfile
import threading
import time
from pathlib import Path

import albumentations
import cv2
import numpy as np
import psutil
import torch
import webdataset
from workloads import find_photos

import pixfeed as pf

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import WebServer

SHARDS = 8
THREADS = 2
OPTIONS = {"batch_size": 64, "shuffle": True, "seed": 0, "threads": THREADS}
LATENCY = 0.03
BUDGET = 64 << 20


def write_shards(folder, photos, count):
    """With `count` samples each."""
    folder.mkdir()
    contents = itertools.cycle(path.read_bytes() for path in photos)
    for shard in range(SHARDS):
        with tarfile.open(folder / f"{shard}.tar", "w") as archive:
            for key in range(shard * count, (shard + 1) * count):
                for ending, content in (("jpg", next(contents)), ("txt", b"photo %d" % key)):
                    member = tarfile.TarInfo(f"{key}.{ending}")
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))


class AnyShard(type(Path())):
    """A folder in which every numbered shard exists: it is one of the real ones."""

    def __truediv__(self, name):
        return Path(self, f"{int(name.removesuffix('.tar')) % SHARDS}.tar")


def serve(folder, connection):
    """In a process of its own, so that it shares no GIL and no memory with the loader."""
    with WebServer(folder, LATENCY) as server:
        server.root = AnyShard(folder)
        connection.send(server.url)
        connection.recv()


def pattern(url, count=SHARDS):
    return f"{url}/{{0..{count - 1}}}.tar"


def ours(stream, **options):
    return pf.Loader(stream, pf.recipes.imagenet_train(), **OPTIONS, **options)


def theirs(url):
    cv2.setNumThreads(0)
    steps = [albumentations.RandomResizedCrop((224, 224)), albumentations.HorizontalFlip(), albumentations.Normalize()]
    transform = albumentations.Compose([*steps, albumentations.ToTensorV2()])

    def prepared(sample):
        image = cv2.imdecode(np.frombuffer(sample["jpg"], np.uint8), cv2.IMREAD_COLOR_RGB)
        return transform(image=image) | {"txt": sample["txt"].decode()}

    samples = webdataset.WebDataset(pattern(url), shardshuffle=SHARDS).shuffle(100).map(prepared)
    options = {"num_workers": THREADS, "persistent_workers": True, "multiprocessing_context": "fork"}
    return torch.utils.data.DataLoader(samples, OPTIONS["batch_size"], **options)


def rate_of(loader):
    """The median of three passes, after one to warm up."""
    rates = []
    for _ in range(4):
        start = time.perf_counter()
        rates.append(sum(len(batch["image"]) for batch in loader) / (time.perf_counter() - start))
    return statistics.median(rates[1:])


def speed(url):
    their_rate = rate_of(theirs(url))
    our_rate = rate_of(ours(pf.Stream(pattern(url))))
    ratio = our_rate / their_rate
    return ratio >= 2, f"{our_rate:,.0f} samples/s, and WebDataset {their_rate:,.0f}: {ratio:.1f}x"


def memory(url, folder):
    """The process's peak over the first three budgets' worth of shards, beside that over the rest."""
    count = 10 * BUDGET * SHARDS // sum(path.stat().st_size for path in folder.iterdir()) + 1
    process = psutil.Process()
    sizes = [process.memory_info().rss / 1e6 for _ in ours(pf.Stream(pattern(url, count), buffer_bytes=BUDGET))]
    early = max(sizes[: len(sizes) * 3 // 10])
    late = max(sizes[len(sizes) * 3 // 10 :])
    return late - early < BUDGET / 2e6, f"{early:,.0f} MB early and {late:,.0f} MB late, over ten times the buffer"


def start(url):
    seconds = []
    for ranks in ({}, {"rank": 300, "world_size": 512}):
        began = time.perf_counter()
        next(iter(ours(pf.Stream(pattern(url, 100_000)), **ranks)))
        seconds.append(time.perf_counter() - began)
    return max(seconds) < 2, "a batch of 100,000 shards in {:.2f} s, or {:.2f} s among 512 ranks".format(*seconds)


def faults(folder):
    def digest_of_two_ranks(at_first_step):
        digest = hashlib.sha256()
        stream = pf.Stream(pattern(server.url, 256), 256 * 3)
        for number, batches in enumerate(zip(*(ours(stream, rank=rank, world_size=2) for rank in (0, 1)), strict=True)):
            if number == 0:
                at_first_step()
            for batch in batches:
                digest.update(batch["image"].data)
        return digest.digest()

    with WebServer(folder, LATENCY) as server:
        server.root = AnyShard(folder)
        expected = digest_of_two_ranks(lambda: None)
        server.failure_rate = 0.05
        restart = threading.Thread(target=server.restart)
        is_same = digest_of_two_ranks(restart.start) == expected
        restart.join()
    is_met = is_same and server.fault_count > 0
    return is_met, f"{'the same' if is_same else 'other'} bytes after {server.fault_count} faults and a restart"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    photos = find_photos(parser, parser.parse_args().photos)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "shards")
        small = Path(name, "small")  # which take many requests
        write_shards(folder, photos, 96)
        write_shards(small, photos, 3)
        here, there = multiprocessing.Pipe()
        multiprocessing.get_context("fork").Process(target=serve, args=(folder, there), daemon=True).start()
        url = here.recv()
        are_met = []
        for measure, *arguments in ((speed, url), (memory, url, folder), (start, url), (faults, small)):
            is_met, words = measure(*arguments)
            print(f"{measure.__name__:8}{words}{'' if is_met else '  MISSED'}", flush=True)
            are_met.append(is_met)
    return int(not all(are_met))


if __name__ == "__main__":
    sys.exit(main())
