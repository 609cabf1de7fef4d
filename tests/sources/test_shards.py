"""Tar and Parquet shards."""

import gzip
import io
import pickle
import tarfile

import datasets
import numpy as np
import pytest
from helpers import JPEG, epoch_bytes

import pixfeed as pf
from pixfeed.sources.archives.patterns import expand_braces

STEPS = pf.recipes.imagenet_train(16)


def assert_same_batches(source, expected):
    """Check that a source, even when pickled, gives another's shuffled batches. Returns its loader."""
    options = {"batch_size": 7, "shuffle": True, "repeat": 2, "seed": 0}
    ours = pf.Loader(pickle.loads(pickle.dumps(source)), STEPS, **options)
    theirs = pf.Loader(expected, STEPS, **options)
    assert epoch_bytes(ours) == epoch_bytes(theirs)
    assert source.labels().tolist() == expected.labels().tolist()
    return ours


def write_tar(path, members, mode="w"):
    with tarfile.open(path, mode) as archive:
        for name, content in members:
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return path


@pytest.fixture
def shards(folder, tmp_path):
    """A folder of three WebDataset shards with the samples of `folder`."""
    files = pf.open(folder)
    for number, span in enumerate((range(5), range(5, 12), range(12, 30))):
        members = []
        for index in span:
            members.append((f"./{index}.cls", b"%d\n" % files.labels()[index]))
            members.append((f"./{index}.JPG", files.locate(np.array([index])).content(0)))
            members.append((f"./{index}.json", b"[%d]" % index))
        write_tar(tmp_path / f"s-{number:02}.tar", members)
    return tmp_path


@pytest.mark.parametrize("pattern", ["", "s-*.tar", "s-{00..02}.tar", "s-0{0,1,2}.tar"])
def test_shards_give_the_folders_batches(pattern, shards, folder):
    source = pf.open(shards / pattern)
    assert "pixfeed's for" in assert_same_batches(source, pf.open(folder)).explain()
    assert source[13]["json"] == [13]
    assert source.name(13) == f"{shards}/s-02.tar, member 13.JPG"
    assert len({len(pf.Loader(source, batch_size=2, rank=rank, world_size=4, seed=0)) for rank in range(4)}) == 1


def test_braces_count_down_as_well(shards):
    assert pf.Tar([shards / "s-{02..01}.tar", shards / "s-00.tar"])[0]["json"] == [12]
    assert expand_braces("{10..8}") + expand_braces("{10..09}") == ["10", "9", "8", "10", "09"]


def test_a_compressed_shard_works_or_says_how_to_unpack_it(shards, folder, monkeypatch):
    (shards / "s-01.tar.gz").write_bytes(gzip.compress((shards / "s-01.tar").read_bytes()))
    (shards / "s-01.tar").unlink()
    source = pf.open(shards)
    assert_same_batches(source, pf.open(folder))
    assert source[6]["json"] == [6]
    monkeypatch.setattr("pixfeed.sources.archives.tar._MOST_DECOMPRESSED_BYTES", 1000)
    with pytest.raises(ValueError, match=r"s-01\.tar\.gz.*gunzip"):
        pf.open(shards)


def test_a_tar_of_class_folders(tmp_path):
    members = [("set/bee/a.jpg", JPEG), ("set/ant/x/b.jpg", JPEG), ("set/ant/._b.jpg", b""), ("__MACOSX/c.jpg", b"")]
    source = pf.open(write_tar(tmp_path / "set.tar", members))
    assert source.classes == ["ant", "bee"]
    assert source.labels().tolist() == [1, 0]


def test_a_samples_second_image_is_not_another_sample(tmp_path):
    file = write_tar(tmp_path / "a.tar", [("0.jpg", JPEG), ("0.seg.png", JPEG), ("0.cls", b"3")])
    with pytest.raises(ValueError, match=r"several images, jpg and seg\.png; choose one with image="):
        pf.open(file)
    assert pf.open(file, image="seg.png").labels().tolist() == [3]
    assert len(pf.open(write_tar(tmp_path / "b.tar", [("cat.1.jpg", JPEG), ("cat.2.jpg", JPEG)]))) == 2


def test_bad_shards_are_named(shards):
    with pytest.raises(FileNotFoundError, match=r"s-03\.tar"):
        pf.open(shards / "s-{00..03}.tar")
    whole = (shards / "s-00.tar").read_bytes()
    for kept in (0, 1024, 2000):
        (shards / "s-00.tar").write_bytes(whole[:kept])
        with pytest.raises(ValueError, match=r"s-00\.tar cannot be read"):
            pf.open(shards)
    with pytest.raises(pf.SampleError, match=r"member b\.jpg.*the file is empty"):
        list(pf.Loader(write_tar(shards / "e.tar", [("a.jpg", JPEG), ("b.jpg", b"")])))


def test_real_shards_and_digits(real_data):
    digits = pf.open(real_data / "formats/webdataset/sample.tgz")
    assert len(digits) == 90
    assert digits[0]["image"].shape == (28, 28, 3)
    assert digits.labels().max() == 9
    with pytest.raises(ValueError, match="has no images"):
        pf.open(real_data / "formats/webdataset/compressed.tar")
    mnist = pf.open(real_data / "formats/mnist")
    assert len(mnist) == 10_000
    assert mnist.labels()[:5].tolist() == [7, 2, 1, 0, 4]
    assert mnist[0]["image"].shape == (28, 28, 1)


@pytest.mark.parametrize("budget", [0, 1 << 30])
def test_parquet_as_the_datasets_library_writes_it(budget, folder, tmp_path):
    files = pf.open(folder)
    images = [{"bytes": files.locate(np.array([index])).content(0), "path": None} for index in range(30)]
    features = {
        "img": datasets.Image(),
        "kind": datasets.ClassLabel(names=files.classes),
        "note": datasets.Value("string"),
        "id": datasets.Value("int32"),
    }
    columns = {"img": images, "kind": files.labels().tolist(), "note": list(map(str, range(30))), "id": range(30)}
    table = datasets.Dataset.from_dict(columns, datasets.Features(features))
    (tmp_path / "data").mkdir()
    for name, span in (
        ("train-00000-of-00002", range(20)),
        ("train-00001-of-00002", range(20, 30)),
        ("test-00000-of-00001", range(2)),
    ):
        table.select(span).to_parquet(tmp_path / f"data/{name}.parquet", batch_size=6)
    source = pf.open(tmp_path, split="train", cache_bytes=budget)
    batch = assert_same_batches(source, files).peek()
    assert source.classes == files.classes
    assert batch["id"].tolist() == batch["index"].tolist()
    assert batch["note"] == list(map(str, batch["index"]))
    assert source.name(27).endswith("train-00001-of-00002.parquet, row 7")
    with pytest.raises(ValueError, match="splits test, train"):
        pf.open(tmp_path)
    (tmp_path / "bad.parquet").write_bytes(b"PAR1")
    with pytest.raises(ValueError, match=r"bad\.parquet cannot be read"):
        pf.open(tmp_path / "bad.parquet")
