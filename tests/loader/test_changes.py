"""What happens when settings, data sets or files change after a loader is made."""

import io
import os
import pickle
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import torchvision
from caffe_writer import write_database
from helpers import assert_same, encode, epoch_bytes, run_python
from torchvision.transforms import v2

import pixfeed as pf

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 20, 20, 3), np.uint8)


def test_new_steps_apply_from_the_next_iteration_and_keep_the_pass(folder):
    options = {"batch_size": 4, "shuffle": True, "seed": 3, "cache": "decoded"}
    loader = pf.Loader(folder, pf.RandomCrop(8), **options)
    for batch in loader:
        loader.steps = [pf.RandomCrop(16)]
        assert batch["image"].shape[-1] == 8
    used = loader._runtime.caches.pixels.store.used
    loader.steps = v2.RandomCrop(12)
    assert loader._runtime.caches.pixels.store.used == used > 0
    fresh = pf.Loader(folder, pf.RandomCrop(12), **options)
    fresh.set_epoch(1)
    assert epoch_bytes(loader) == epoch_bytes(fresh)


def test_a_pipelines_steps_can_be_set():
    pipeline = pf.Pipeline(pf.CenterCrop(8))
    pipeline(IMAGES[0])
    pipeline.steps = [pf.CenterCrop(4)]
    assert_same(pipeline(IMAGES[0]), IMAGES[0, 8:12, 8:12])


@pytest.mark.parametrize("name", ["batch_size", "shuffle", "seed", "source", "dataset", "transform", "fields", "exif"])
def test_any_other_setting_refuses(name):
    with pytest.raises(AttributeError, match=f"{name} cannot be changed"):
        setattr(pf.Loader(pf.Arrays(IMAGES)), name, 2)


def test_a_source_takes_no_transform():
    with pytest.raises(AttributeError, match="steps"):
        pf.Arrays(IMAGES).transform = v2.Resize(4)


def test_changes_to_a_wrapped_data_set_are_taken_up(folder):
    dataset = torchvision.datasets.ImageFolder(folder, v2.Resize((8, 8)))
    subset = torch.utils.data.Subset(dataset, list(range(30)))
    loader = pf.Loader(subset, batch_size=30)
    assert next(iter(loader))["image"].shape == (30, 3, 8, 8)
    dataset.transform = v2.Compose([v2.Resize((9, 9))])
    assert next(iter(loader))["image"].shape == (30, 3, 9, 9)
    dataset.transform.transforms[0].size = [5, 5]
    subset.indices = [29, 0]
    dataset.samples[0] = dataset.samples[0][0], 1
    batch = next(iter(loader))
    assert (batch["image"].shape, batch["label"].tolist()) == ((2, 3, 5, 5), [2, 1])


def test_arrays_may_be_edited_between_passes():
    images, labels = IMAGES.copy(), np.zeros(12, np.int64)
    loader = pf.Loader(pf.Arrays(images, labels), batch_size=4)
    for level in range(20):
        images[:] = labels[:] = level
        assert all((batch["image"] == level).all() and (batch["label"] == level).all() for batch in loader)


def test_an_items_own_index_is_kept():
    items = [{"image": image, "index": 100 + number} for number, image in enumerate(IMAGES)]
    assert pf.Loader(items, batch_size=3).peek()["index"].tolist() == [100, 101, 102]


def test_writing_into_a_batch_does_not_reach_the_source():
    lengths = [np.arange(number + 1.0) for number in range(12)]
    listed = pf.Arrays(IMAGES.copy(), np.arange(12), tokens=lengths, boxes=[np.float32([[1, 2, 3, 4]])] * 12)
    for source in (listed, [{"image": image, "tokens": tokens} for image, tokens in zip(IMAGES, lengths, strict=True)]):
        loader = pf.Loader(source, batch_size=12)
        before = pickle.dumps(loader.peek())
        for values in loader.peek().values():
            for value in values if isinstance(values, list) else [values]:
                value += 1
        assert pickle.dumps(loader.peek()) == before


def write_tar(path, numbers):
    with tarfile.open(path, "w") as tar:
        for number in numbers:
            for name, data in ((f"{number}.bmp", encode(IMAGES[number], "BMP")), (f"{number}.cls", b"%d" % number)):
                member = tarfile.TarInfo(name)
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))


def write_parquet(path, numbers):
    pq.write_table(pa.table({"image": [encode(IMAGES[n], "BMP") for n in numbers], "label": list(numbers)}), path)


@pytest.mark.parametrize(("name", "save"), [("a.tar", write_tar), ("a.parquet", write_parquet)])
def test_a_file_may_be_touched_or_copied_but_not_replaced_by_another(tmp_path, name, save):
    path = tmp_path / name
    save(path, range(10))
    source = pf.open(path)
    save(tmp_path / "new", range(10))
    os.replace(tmp_path / "new", path)
    assert_same(pf.Loader(source, batch_size=10, layout="NHWC").peek()["image"], IMAGES[:10])
    source = pf.open(path)
    save(tmp_path / "new", range(9, -1, -1))
    os.replace(tmp_path / "new", path)
    with pytest.raises(pf.SampleError, match=f"{name} has changed"):
        pf.Loader(source, batch_size=10).peek()


@pytest.mark.parametrize("kind", ["npy", "pack", "lmdb"])
def test_a_mapped_file_that_is_cut_short_gives_an_error(tmp_path, kind):
    """In a process of its own, since reading past the end would kill it."""
    images = np.tile(IMAGES, (20, 1, 1, 1))
    if kind == "npy":
        np.save(path := tmp_path / "a.npy", images)
    elif kind == "pack":
        pf.pack(pf.Arrays(images), path := tmp_path / "pack")
    else:
        path = write_database(tmp_path / "db", [encode(image, "PNG") for image in images])
    program = """
        import os, pathlib, sys, pixfeed as pf
        path = pathlib.Path(sys.argv[1])
        loader = pf.Loader(path, batch_size=16)
        list(loader)
        os.truncate(max([path, *path.glob("*")], key=os.path.getsize), 5000)
        try:
            list(loader)
        except pf.SampleError as error:
            print(error)
    """
    assert "while it was open" in run_python(program, path)


def test_a_shared_index_that_is_cut_short_costs_only_time(folder, tmp_path):
    program = """
        import os, pathlib, sys, numpy as np, pixfeed as pf
        def make(**options):
            return pf.Loader(sys.argv[1], pf.RandomCrop(16), batch_size=5, seed=0, rank=0, world_size=2, **options)
        loader, plain = make(), make(cache=None)
        for _ in range(4):
            print(all(np.array_equal(a["image"], b["image"]) for a, b in zip(loader, plain)))
            for path in pathlib.Path(os.environ["XDG_CACHE_HOME"]).rglob("*"):
                if path.is_file():
                    os.truncate(path, 10)
                    print("cut")
    """
    words = run_python(program, folder, env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)}).split()
    assert set(words) == {"True", "cut"}


def test_threads_that_share_a_pipeline_keep_their_own_pixels():
    pipeline = pf.Pipeline(pf.RandomCrop(8))

    def levels_seen(level):
        image = np.full((16, 16, 3), level, np.uint8)
        return {int(pipeline(image)[0, 0, 0]) for _ in range(20_000)}

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(levels_seen, range(4))) == [{0}, {1}, {2}, {3}]
    finally:
        sys.setswitchinterval(interval)
