"""Tar, Parquet, IDX, NumPy files and tables."""

import gzip
import io
import pickle
import struct
import tarfile

import datasets
import numpy as np
import pytest
from helpers import assert_same, epoch_bytes
from sources.test_annotated_folders import JPEG, write

import pixfeed as pf

STEPS = pf.recipes.imagenet_train(16)


def assert_same_batches(source, expected):
    ours, theirs = (
        pf.Loader(own, STEPS, batch_size=7, shuffle=True, repeat=2, seed=0)
        for own in (pickle.loads(pickle.dumps(source)), expected)
    )
    assert epoch_bytes(ours) == epoch_bytes(theirs)
    assert source.labels().tolist() == expected.labels().tolist()
    return ours


def write_tar(path, members, mode="w"):
    with tarfile.open(path, mode) as archive:
        for name, content in members:
            (entry := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return path


@pytest.fixture
def shards(folder, tmp_path):
    files = pf.open(folder)
    for number, span in enumerate((range(5), range(5, 12), range(12, 30))):
        members = [
            (f"./{index}.{kind}", content)
            for index in span
            for kind, content in (
                ("cls", b"%d\n" % files.labels()[index]),
                ("JPG", files.locate(np.array([index])).content(0)),
                ("json", b"[%d]" % index),
            )
        ]
        write_tar(tmp_path / f"s-{number:02}.tar", members)
    return tmp_path


@pytest.mark.parametrize("pattern", ["", "s-*.tar", "s-{00..02}.tar", "s-0{0,1,2}.tar"])
def test_shards_give_the_folders_batches(pattern, shards, folder):
    source = pf.open(shards / pattern)
    assert "pixfeed's for" in assert_same_batches(source, pf.open(folder)).explain()
    assert (source[13]["json"], source.name(13)) == ([13], f"{shards}/s-02.tar, member 13.JPG")
    assert len({len(pf.Loader(source, batch_size=2, rank=rank, world_size=4, seed=0)) for rank in range(4)}) == 1


def test_a_compressed_shard_works_or_says_how_to_unpack_it(shards, folder, monkeypatch):
    (shards / "s-01.tar.gz").write_bytes(gzip.compress((shards / "s-01.tar").read_bytes()))
    (shards / "s-01.tar").unlink()
    assert_same_batches(source := pf.open(shards), pf.open(folder))
    assert source[6]["json"] == [6]
    monkeypatch.setattr("pixfeed.sources.archives.tar._MOST_DECOMPRESSED_BYTES", 1000)
    with pytest.raises(ValueError, match=r"s-01\.tar\.gz.*gunzip"):
        pf.open(shards)


def test_a_tar_of_class_folders(tmp_path):
    members = [("set/bee/a.jpg", JPEG), ("set/ant/x/b.jpg", JPEG), ("set/ant/._b.jpg", b""), ("__MACOSX/c.jpg", b"")]
    source = pf.open(write_tar(tmp_path / "set.tar", members))
    assert (source.classes, source.labels().tolist()) == (["ant", "bee"], [1, 0])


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
    assert (len(digits), digits[0]["image"].shape, digits.labels().max()) == (90, (28, 28, 3), 9)
    with pytest.raises(ValueError, match="has no images"):
        pf.open(real_data / "formats/webdataset/compressed.tar")
    mnist = pf.open(real_data / "formats/mnist")
    assert (len(mnist), mnist.labels()[:5].tolist(), mnist[0]["image"].shape) == (10_000, [7, 2, 1, 0, 4], (28, 28, 1))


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
    assert (source.classes, batch["id"].tolist(), batch["note"]) == (
        files.classes,
        batch["index"].tolist(),
        list(map(str, batch["index"])),
    )
    assert source.name(27).endswith("train-00001-of-00002.parquet, row 7")
    with pytest.raises(ValueError, match=r"splits \['test', 'train'\]"):
        pf.open(tmp_path)
    (tmp_path / "bad.parquet").write_bytes(b"PAR1")
    with pytest.raises(ValueError, match=r"bad\.parquet cannot be read"):
        pf.open(tmp_path / "bad.parquet")


def idx(array):
    return struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape) + array.tobytes()


def test_idx(rng, tmp_path):
    images, labels = rng.integers(0, 256, (5, 28, 28), np.uint8), np.arange(5, dtype=np.uint8)
    write(
        tmp_path / "MNIST/raw",
        {"train-images-idx3-ubyte.gz": gzip.compress(idx(images)), "train-labels-idx1-ubyte": idx(labels)},
    )
    batch = pf.Loader(tmp_path, batch_size=5).peek()
    assert_same(batch["image"][:, 0], images)
    assert batch["label"].tolist() == [0, 1, 2, 3, 4]
    with pytest.raises(FileNotFoundError, match="t10k-images"):
        pf.Mnist(tmp_path, "test")
    for content, message in (
        (idx(images)[:-1], "declares 3,920 bytes, and has 3,919"),
        (b"\0\0\x08\x03" + b"\xff" * 12, "the limit"),
        (b"", "unpack"),
    ):
        write(tmp_path / "MNIST/raw", {"train-images-idx3-ubyte": content})
        with pytest.raises(ValueError, match=f"idx3-ubyte cannot be read.*{message}"):
            pf.open(tmp_path)


def test_numpy_files(rng, tmp_path):
    images, labels = rng.integers(0, 256, (6, 9, 8, 3), np.uint8), np.arange(6)
    np.save(tmp_path / "a.npy", images)
    np.savez(tmp_path / "b.npz", x_train=images, y_train=labels[:, None], x_test=images[:2], y_test=labels[:2])
    np.savez_compressed(tmp_path / "c.npz", images=images, labels=labels)
    for name, options in (("a.npy", {"label": labels}), ("b.npz", {}), ("c.npz", {})):
        source = pf.open(tmp_path / name, **options)
        assert_same_batches(source, pf.Arrays(images, labels))
        assert isinstance(source._images.base, np.memmap) == (name != "c.npz")
    assert len(pf.open(tmp_path / "b.npz", split="test")) == 2
    np.savez(tmp_path / "d.npz", image=np.array([{}]))
    with pytest.raises(ValueError, match=r"d\.npz.*Python objects"):
        pf.open(tmp_path / "d.npz")


def table_of(tmp_path, text, name="train.csv", **options):
    return pf.open(
        write(tmp_path, {"train/a1.jpg": JPEG, "train/a2.JPG": JPEG, "test/a1.jpg": JPEG, name: text}) / name, **options
    )


@pytest.mark.parametrize(
    "text",
    [
        "file,label\na1.jpg,dog\na2.JPG,cat\n",
        "\ufeffsep=;\r\nLABEL ; Id\r\n;\r\ndog; a1\r\n\r\ncat;A2\r\n;\r\n",
        'My pets,,\n\n,"image",animal\n0,"train\\a1.jpg",dog\n1,./train/a2.jpg,cat',
        "a1.jpg\tdog\t\ra2.jpg\tcat\t\r",
        "id,width,class\na1,40,dog\nid,width,class\na2,40,cat",
    ],
)
def test_a_table_as_people_save_it(text, tmp_path):
    source = table_of(tmp_path, text)
    assert [source.name(index) for index in range(len(source))] == [
        f"{tmp_path}/train/{name}" for name in ("a1.jpg", "a2.JPG")
    ]
    assert (source.classes, source.labels().tolist()) == (["cat", "dog"], [1, 0])


def test_tables_of_numbers_and_json_lines(tmp_path):
    assert table_of(tmp_path, "id,y\na1,3.0\na2,0").labels().tolist() == [3, 0]
    assert table_of(tmp_path, "id;y\na1;0,5\na2;-2").labels().tolist() == [0.5, -2]
    assert table_of(tmp_path, "id,y\na1,\u00e9\na2,e\u0301".encode()).classes == ["\u00e9"]
    assert table_of(tmp_path, "id\na2").field_names == ()
    assert table_of(
        tmp_path, '{"file": "a1.jpg", "label": "b"}\n\n', "train.jsonl", classes="ab"
    ).labels().tolist() == [1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,x,y\na1,1,2", "further columns x, y; choose one with label="),
        ("id,label\na1,cat\na2,Cat", "line 3 has the label 'Cat', and an earlier one 'cat'"),
        ("id,label\na1,1\na2,#DIV/0!", "line 3 has the label '#DIV/0!' among numbers"),
        ("id,label\na1,1\na2,N/A", "line 3 has no label"),
        ("id,label\na1,1\na3,1", "line 3 names the image 'a3'"),
        ("id,label\na3,1\na1,1", "line 2 names the image 'a3'"),
        ("a3.jpg,1\na1.jpg,1", "line 1 names the image 'a3.jpg'"),
        ("id,label\na1,1\na2,0,5", "line 3 has more cells"),
        ("id,label\nb,1", "none of its rows names an image"),
        ("id,label\na1,é".encode("latin-1"), "not UTF-8"),
    ],
)
def test_an_unclear_table_is_refused(text, message, tmp_path):
    with pytest.raises(ValueError, match=rf"train\.csv: .*{message}"):
        table_of(tmp_path, text)
