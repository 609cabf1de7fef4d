"""Shards for the tests of streams. Each sample has its own number as its caption, and pixels of its own."""

import functools
import io
import itertools
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from helpers import photo_like, save_jpeg

import pixfeed as pf

STEPS = pf.recipes.imagenet_train(16)


@functools.cache
def jpeg(number):
    return save_jpeg(photo_like(np.random.default_rng(number), 24, 32))


def write_members(path, members, **options):
    with tarfile.open(path, "w:gz" if path.suffix == ".tgz" else "w", **options) as archive:
        for name, content in members:
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return path


def write_shards(folder, counts, suffix="tar", image=jpeg):
    """Shards with so many samples each. Returns their pattern."""
    folder.mkdir(exist_ok=True)
    for shard, (first, end) in enumerate(itertools.pairwise([0, *itertools.accumulate(counts)])):
        samples = [{"jpg": image(number), "txt": str(number), "label": number % 5} for number in range(first, end)]
        path = folder / f"{shard}.{suffix}"
        if suffix == "parquet":
            schema = pa.schema({"jpg": pa.binary(), "txt": pa.string(), "label": pa.int64()})
            pq.write_table(pa.Table.from_pylist(samples, schema), path, row_group_size=20)
        else:
            write_members(path, [member for sample in samples for member in _members_of(sample)])
    return f"{folder}/{{0..{len(counts) - 1}}}.{suffix}"


def _members_of(sample):
    key = sample["txt"]
    return [(f"{key}.cls", b"%d" % sample["label"]), (f"{key}.jpg", sample["jpg"]), (f"{key}.txt", key.encode())]


def loader_of(stream, steps=STEPS, **options):
    return pf.Loader(stream, steps, **{"batch_size": 8, "shuffle": True, "seed": 3, "threads": 2, **options})


def samples_in(batches):
    """Each sample's number and pixels, in order."""
    pairs = (zip(batch["txt"], batch["image"], strict=True) for batch in batches)
    return [(int(text), image.tobytes()) for text, image in itertools.chain.from_iterable(pairs)]


def numbers_in(batches):
    return [int(text) for batch in batches for text in batch["txt"]]
