"""What a shuffled pack costs behind a URL, beside the same pack on a disk.

    python benchmarks/remote.py PHOTOS [--latency 0.03] [--url URL --storage-options JSON]

PHOTOS is a folder of some hundreds of JPEGs. A web server in another process serves their pack on the loopback address.
Figures are this process's CPU time for each image, so a share is that of the local rate for each core used. The wall
clock beside it shows whether the latency is hidden, and means something only with a core to spare for the server.

The large pack is the small one's shards a hundred times over. Few samples of a batch are neighbours in it, so few
share a request, as in a real data set. With --url, the small pack is also written to that new folder and read there.
"""

import argparse
import json
import multiprocessing
import os
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from statistics import median

import pixfeed as pf
from pixfeed.sources.archives import pack_format

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from servers import WebServer

BATCH = 64
COPIES = 100
WARM_BATCHES = 12
TIMED_BATCHES = 36
TRIES = 3


def serve(root, latency, connection):
    with WebServer(root, latency) as server:
        connection.send(server.url)
        connection.recv()


def repeated(pack, folder):
    """A pack that has another's shards many times, as hard links."""
    manifest = pack_format.read_manifest(pack)
    count = len(manifest["shards"])
    folder.mkdir()
    for number in range(count * COPIES):
        os.link(pack / pack_format.shard_name(number % count), folder / pack_format.shard_name(number))
    manifest["shards"] *= COPIES
    (folder / pack_format.MANIFEST).write_bytes(pack_format.encode_manifest(manifest))


def costs(source, **options):
    """The median CPU time and wall-clock time for an image, in microseconds, once the loader is under way."""
    options = {"batch_size": BATCH, "shuffle": True, "seed": 0, "repeat": None, "threads": 1} | options
    times = []
    with pf.Loader(source, pf.recipes.imagenet_train(), **options) as loader:
        batches = iter(loader)
        first_pass = len(source) // BATCH + 1 if "cache_dir" in options else 0
        for _ in islice(batches, first_pass + WARM_BATCHES):
            pass
        for _ in range(TRIES):
            cpu = time.process_time()
            wall = time.perf_counter()
            count = sum(len(batch["image"]) for batch in islice(batches, TIMED_BATCHES))
            times.append(((time.process_time() - cpu) / count, (time.perf_counter() - wall) / count))
    return [1e6 * median(column) for column in zip(*times, strict=True)]


def report(name, found, local):
    print(f"{name:34}{found[0]:7.0f} us of CPU {local[0] / found[0]:5.0%}{found[1]:9.0f} us by the clock")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--latency", type=float, default=0.03, help="in seconds")
    parser.add_argument("--url")
    parser.add_argument("--storage-options", type=json.loads)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        small = pf.pack(arguments.photos, root / "small")
        repeated(small.path, root / "large")
        print(f"{len(small):,} images of {small.stored_bytes / len(small) / 1e3:.0f} kB")

        context = multiprocessing.get_context("spawn")
        here, there = context.Pipe()
        server = context.Process(target=serve, args=(root, arguments.latency, there), daemon=True)
        server.start()
        url = here.recv()

        local = costs(small)
        report("on a disk", local, local)
        report("over HTTP", costs(pf.Pack(f"{url}/small")), local)
        report(f"over HTTP, {COPIES} times as large", costs(pf.Pack(f"{url}/large")), local)
        report("again, from cache_dir", costs(pf.Pack(f"{url}/small"), cache_dir=root / "cache"), local)
        if arguments.url:
            uploaded = pf.pack(small, arguments.url, storage_options=arguments.storage_options)
            report("from --url", costs(uploaded), local)
        here.send(None)
        server.join()


if __name__ == "__main__":
    main()
