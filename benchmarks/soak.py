"""Load good and bad files for half an hour, accounting for every sample and watching memory. Linux only.

Between whole passes it leaves the loop early, in each of the ways that training scripts do. Two validation
loaders run in between, with caches that are too small, in memory and in a folder. Their files keep changing, the folder
keeps being cut short, and every sample must have the bytes that it has with no cache. A third has the default budget,
and a fourth reads the same files with a data set's own code, in worker processes. All four are left early too.
"""

import argparse
import gc
import io
import os
import random
import re
import sys
import tempfile
import threading
import time
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from PIL import Image
from workloads import find_photos, lay_out

import pixfeed as pf

SAMPLES, WARM_PASSES, MOST_GROWTH, COLD_EVERY = 4000, 4, 0.05, 50
VALIDATION_SAMPLES, VALIDATION_BUDGET, SWAPS_A_PASS, CUT_EVERY = 256, 24 << 20, 2, 7
WORKERS = 2
MOST_CHILDREN = 4 * WORKERS  # those of the whole pass and of the three early exits may all still be ending
OTHER_FORMATS = [("PNG", {}), ("WEBP", {}), ("JPEG", {"progressive": True}), ("TIFF", {})]
DAMAGE = [
    lambda path: path.write_bytes(b""),
    lambda path: path.write_bytes(path.read_bytes()[:-2000]),
    lambda path: path.write_text("<html>Not found</html>"),
    Path.unlink,
]


def messy(root, photos):
    """A source in which 5% of the files are not baseline JPEGs and 0.8% are bad, and the indices of those."""
    lay_out(root, photos[:1000], SAMPLES)
    source, chosen = pf.open(root / "images"), random.Random(0).sample(range(SAMPLES), 232)
    for number, index in enumerate(chosen[32:]):
        kind, options = OTHER_FORMATS[number % 4]
        Image.open(source.name(index)).convert("RGB").save(source.name(index), kind, **options)
    for number, index in enumerate(chosen[:32]):
        DAMAGE[number % 4](Path(source.name(index)))
    return source, set(chosen[:32])


class OwnDataSet:
    """It opens its files itself, in a way that pixfeed cannot take over, so it runs in workers."""

    def __init__(self, paths):
        self.paths = paths
        self.parent = os.getpid()

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        image = Image.open(io.BytesIO(self.paths[index].read_bytes())).convert("RGB")
        return {"image": np.array(image), "in_worker": os.getpid() != self.parent}


class Validation:
    """Loaders that keep pixels or have workers, over files of every format, which trade contents between passes."""

    def __init__(self, root, photos):
        self.folder = root / "kept"
        self.paths = [root / f"validation-{number}" for number in range(VALIDATION_SAMPLES)]
        formats = [("JPEG", {}), *OTHER_FORMATS]
        for number, path in enumerate(self.paths):
            kind, options = formats[number % len(formats)]
            Image.open(photos[number % len(photos)]).convert("RGB").rotate(number).save(path, kind, **options)
        with self.loader(cache=None) as plain:
            self.expected = self.checksums(plain)
        budget = {"cache_bytes": VALIDATION_BUDGET}
        self.keeping = {
            "a small cache in memory": self.loader(**budget),
            "a small cache in a folder": self.loader(cache_dir=self.folder, **budget),
            "the default cache": self.loader(),
        }
        with_workers = self.loader(OwnDataSet(self.paths), workers=WORKERS)
        if not all(batch["in_worker"].all() for batch in with_workers):
            sys.exit("the data set's code did not run in workers")
        self.loaders = self.keeping | {"workers": with_workers}

    def loader(self, source=None, **options):
        """With a sampler, which is not read ahead of its pass."""
        steps = [pf.Resize(256), pf.CenterCrop(224)]
        source = source or pf.Files(self.paths)
        return pf.Loader(source, steps, batch_size=32, sampler=range(VALIDATION_SAMPLES), **options)

    @staticmethod
    def checksums(loader):
        return [zlib.crc32(image) for batch in loader for image in batch["image"]]

    def run(self, number, chooser):
        """A whole pass and the early exits of each loader, and then changes to the files. Returns the usage seen."""
        seen = []
        for name, loader in self.loaders.items():
            if self.checksums(loader) != self.expected:
                sys.exit(f"validation pass {number} has wrong pixels, with {name}")
            seen += leave_early(loader, chooser)
        if len(psutil.Process().children()) > MOST_CHILDREN:
            sys.exit(f"workers were left behind, by pass {number}")
        files = list(self.folder.glob("pixfeed-*"))
        if sum(file.stat().st_size for file in files) > VALIDATION_BUDGET:
            sys.exit(f"the folder is over its budget after pass {number}")
        if number % CUT_EVERY == CUT_EVERY - 1:
            os.truncate(files[0], chooser.randrange(files[0].stat().st_size + 1))
        for _ in range(SWAPS_A_PASS):
            self.swap(*chooser.sample(range(VALIDATION_SAMPLES), 2))
        return seen

    def swap(self, one, other):
        contents = self.paths[one].read_bytes()
        self.paths[one].write_bytes(self.paths[other].read_bytes())
        self.paths[other].write_bytes(contents)
        self.expected[one], self.expected[other] = self.expected[other], self.expected[one]

    def report(self):
        for name, loader in self.keeping.items():
            hits = re.search(r"pixels, .*?; (.*?);", loader.explain())
            if not hits:
                sys.exit(f"{name} has kept no pixels")
            print(f"pixels kept in {name}: {hits[1]}")


def usage():
    """Megabytes of its own, threads, open files, and megabytes of mapped files."""
    resident, mapped = map(int, Path("/proc/self/statm").read_text().split()[1:3])
    page = os.sysconf("SC_PAGE_SIZE") / 1e6
    return (resident - mapped) * page, threading.active_count(), len(os.listdir("/proc/self/fd")), mapped * page


def drop_from_cache(source, bad):
    """So that the next pass has to wait for the disk, as at first, or once other work has taken the cache."""
    for index in set(range(SAMPLES)) - bad:
        with open(source.name(index)) as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def leave_early(loader, chooser):
    """A look, a capped epoch and an error in the loop's body. Returns the usage after each."""
    next(iter(loader))
    seen = [usage()]
    for _ in zip(range(chooser.randint(1, 8)), loader, strict=False):
        pass
    seen.append(usage())
    with suppress(ZeroDivisionError):
        for _ in loader:
            raise ZeroDivisionError
    return [*seen, usage()]


def soak(source, bad, validation, minutes):
    loader = pf.Loader(source, pf.recipes.imagenet_train(), batch_size=64, shuffle=True, on_error="replace")
    end, history = time.monotonic() + 60 * minutes, []
    chooser = random.Random(0)
    while time.monotonic() < end or len(history) <= WARM_PASSES:
        if len(history) % COLD_EVERY == 0:
            drop_from_cache(source, bad)
        counts, seen = np.zeros(SAMPLES, int), []
        for batch in loader:
            np.add.at(counts, batch["index"], 1)
            seen.append(usage())
        missing = set(np.flatnonzero(counts == 0).tolist())
        if counts.sum() != SAMPLES or missing != bad or {error.index for error in loader.errors} != bad:
            sys.exit(f"pass {len(history)} has {counts.sum()} samples, and is wrong about {missing ^ bad}")
        del batch
        seen += validation.run(len(history), chooser)
        history.append(np.max(seen + leave_early(loader, chooser), axis=0))
        gc.disable()  # from the second pass on, so that a reference cycle shows as growth
    history = np.array(history)
    history[:, 0] += np.maximum.accumulate(history[:, 3])  # the system may drop those pages, which would hide growth
    (first, *_), peaks = history[WARM_PASSES - 1], history[WARM_PASSES - 1 :]
    low, high = peaks.min(axis=0), peaks.max(axis=0)
    print(f"{len(history):,} passes of {SAMPLES:,} samples, each with every good sample and {len(bad)} stand-ins")
    print(f"peak memory by pass: {first:.0f} MB once warm, {peaks[-1, 0]:.0f} in the last, {high[0]:.0f} at most")
    print(f"threads {low[1]:.0f} to {high[1]:.0f}; open files {low[2]:.0f} to {high[2]:.0f}")
    validation.report()
    if high[0] > first * (1 + MOST_GROWTH):
        sys.exit(f"memory grew by {high[0] / first - 1:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with JPEGs in it, at any depth")
    parser.add_argument("--minutes", type=float, default=30)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        photos = find_photos(parser, arguments.photos)
        soak(*messy(Path(folder), photos), Validation(Path(folder), photos), arguments.minutes)
