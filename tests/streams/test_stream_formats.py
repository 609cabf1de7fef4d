"""A stream gives the samples and fields that the sources with random access give."""

import gzip
import io
import pickle
import subprocess
import tarfile

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import assert_same, encode, pillow_pixels
from made_shards import STEPS, jpeg, loader_of, numbers_in, write_members, write_shards

import pixfeed as pf
from pixfeed.sources.streams.tar_headers import members_in

MASK = np.arange(24 * 32, dtype=np.uint8).reshape(24, 32) % 7


def assert_equal(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(ours, np.ndarray):
        assert_same(ours, theirs)
    elif isinstance(ours, dict):
        assert list(ours) == list(theirs)
        assert_equal(list(ours.values()), list(theirs.values()))
    elif isinstance(ours, list):
        for one, other in zip(ours, theirs, strict=True):
            assert_equal(one, other)
    else:
        assert ours == theirs


def assert_streams_as(stream, source, steps=STEPS):
    assert (stream.field_names, stream.classes) == (source.field_names, source.classes)
    options = {"shuffle": False, "fields": ("image", *source.field_names, "name")}
    ours = loader_of(pickle.loads(pickle.dumps(stream)), steps, **options)
    assert_equal(list(map(list, ours)), list(map(list, loader_of(source, steps, **options))))


@pytest.mark.parametrize("suffix", ["tar", "tgz", "parquet"])
def test_in_order_it_gives_the_indexed_sources_batches(suffix, tmp_path):
    pattern = write_shards(tmp_path, [45, 0, 1, 150], suffix)
    assert_streams_as(pf.Stream(pattern), (pf.Parquet if suffix == "parquet" else pf.Tar)(pattern))


def test_iterating_gives_decoded_samples(tmp_path):
    samples = list(pf.Stream(write_shards(tmp_path, [3, 20])))
    assert [(sample["txt"], sample["label"]) for sample in samples] == [(str(n), n % 5) for n in range(23)]
    assert_same(samples[22]["image"], pillow_pixels(jpeg(22)))


def test_ways_to_name_shards(tmp_path, monkeypatch):
    write_shards(tmp_path / "set", [2, 2, 2])
    pq.write_table(pa.table({"url": ["a"]}), tmp_path / "set/0.parquet")  # as img2dataset leaves beside each shard
    monkeypatch.chdir(tmp_path)
    ways = ["set", tmp_path / "set", "set/*.tar", "set/{0,1}.tar::set/2.tar", ["set/0.tar", "set/[12].tar"]]
    streams = [pf.Stream(urls) for urls in ways]
    monkeypatch.chdir("set")
    assert [numbers_in(loader_of(stream, shuffle=False)) for stream in streams] == [list(range(6))] * 5
    for urls, error, words in [
        ("absent/*.tar", FileNotFoundError, "absent"),
        ([], ValueError, "empty"),
        ("0.tar::0.parquet", ValueError, "all tar files or"),
        ("pipe:cat 0.tar", ValueError, "URL itself"),
        ("0.parquet", ValueError, "0.parquet.*none of its columns"),
    ]:
        with pytest.raises(error, match=words):
            pf.Stream(urls)


def test_members_are_fields_and_masks_follow(tmp_path):
    np.save(array := io.BytesIO(), np.arange(3))
    contents = {"jpg": jpeg(0), "seg.png": encode(MASK, "PNG"), "json": b'{"a": 1}', "npy": array.getvalue()}
    contents |= {"cls": b"dog\n", "index": b"7", "pkl": b"never loaded", "txt": "un château".encode()}
    members = [(f"./set/{key}.{ending}", content) for key in range(120) for ending, content in contents.items()]
    path = write_members(tmp_path / "a.tar", [("README", b""), ("._0.jpg", b""), *members[:-1]])
    options = {"image": "jpg", "classes": ["cat", "dog"]}
    assert_streams_as(pf.Stream(path, **options), pf.Tar(path, **options))
    with pytest.raises(ValueError, match=r"a\.tar.*choose one with image="):
        pf.Stream(path)
    with pytest.raises(ValueError, match=r"such as 'dog'.*classes="):
        pf.Stream(path, image="jpg")


def test_a_plain_tar_of_class_folders(tmp_path):
    names = [f"pets/{kind}/{kind}.{number}.jpg" for kind in ("dog", "cat") for number in range(3)]
    path = write_members(tmp_path / "a.tar", [(name, jpeg(number)) for number, name in enumerate(names)])
    assert_streams_as(pf.Stream(path, classes=["cat", "dog"]), pf.Tar(path))


@pytest.mark.parametrize("texts", [["911", "beetle", "1"], ["911"] * 20 + ["1", "beetle"]])
def test_a_class_may_be_named_by_a_number(texts, tmp_path):
    classes = ["1", "beetle", "911"]
    members = [(f"{n}.cls", text.encode()) for n, text in enumerate(texts)]
    members += [(f"{n}.jpg", jpeg(0)) for n in range(len(texts))]
    path = write_members(tmp_path / "a.tar", sorted(members, key=lambda member: int(member[0][:-4])))
    expected = list(map(classes.index, texts))
    assert [sample["label"] for sample in pf.Stream(path, classes=classes)] == expected
    assert pf.Tar(path, classes=classes).labels().tolist() == expected


def test_a_sparse_image_is_not_left_out(tmp_path):
    path = write_members(tmp_path / "a.tar", [("0.jpg", jpeg(0))], format=tarfile.GNU_FORMAT)
    with tarfile.open(path, "a", format=tarfile.GNU_FORMAT) as archive:
        entry = tarfile.TarInfo("1.bmp")
        entry.type = tarfile.GNUTYPE_SPARSE
        archive.addfile(entry)
    with pytest.raises(ValueError, match=r"1\.bmp is stored with holes.*--sparse"):
        pf.Tar(path)
    with pytest.raises(pf.SampleError, match=r"1\.bmp.*--sparse"):
        list(pf.Stream(path))


def test_members_that_lie_apart_are_refused(tmp_path):
    members = [(f"{key}.jpg", jpeg(0)) for key in range(40)] + [(f"{key}.txt", b"a") for key in range(40)]
    with pytest.raises(ValueError, match=r"members of 0 lie apart.*--sort=name"):
        list(loader_of(pf.Stream(write_members(tmp_path / "a.tar", members)), on_error="replace"))


def members_by_tarfile(path):
    with tarfile.open(path) as archive:
        return [
            (one.name, archive.extractfile(one).read() if one.isreg() else None) for one in archive if not one.isdir()
        ]


@pytest.mark.parametrize("form", ["ustar", "gnu", "pax"])
def test_headers_are_read_as_tarfile_reads_them(form, tmp_path, rng):
    folder = tmp_path / "set" / ("é" * 40) / ("b" * 40)
    folder.mkdir(parents=True)
    for number, size in enumerate([0, 1, 511, 512, 513, 5000]):
        (folder if number % 2 else tmp_path / "set").joinpath(f"{number} =.bin").write_bytes(rng.bytes(size))
    (tmp_path / "set/link").symlink_to("c" * (90 if form == "ustar" else 150))
    with tarfile.open(tmp_path / "python.tar", "w", format=getattr(tarfile, f"{form.upper()}_FORMAT")) as archive:
        archive.add(tmp_path / "set", "set")
    subprocess.run(["tar", f"--format={form}", "-cf", "system.tar", "set"], cwd=tmp_path, check=True)
    for path in (tmp_path / "python.tar", tmp_path / "system.tar"):
        with path.open("rb") as file:
            members = list(members_in(file, 0))
            assert [member[:2] for member in members] == members_by_tarfile(path)
            for number, member in enumerate(members, start=1):
                assert list(members_in(file, file.seek(member.end))) == members[number:]


def test_hugging_faces_parquet(tmp_path):
    box = datasets.Sequence(datasets.Value("float32"))
    features = {
        "image": datasets.Image(),
        "annotation": datasets.Image(),
        "kind": datasets.ClassLabel(names=["cat", "dog"]),
        "id": datasets.Value("int32"),
        "objects": datasets.Sequence({"bbox": box, "category": datasets.ClassLabel(names=["a", "b", "c"])}),
    }
    rows = [
        {
            "image": {"bytes": jpeg(number), "path": None},
            "annotation": {"bytes": encode(MASK, "PNG"), "path": None},
            "kind": number % 2,
            "id": number,
            "objects": {"bbox": [[20, 4, 10, 20]] * (number % 3), "category": [2] * (number % 3)},
        }
        for number in range(130)
    ]
    table = datasets.Dataset.from_list(rows, datasets.Features(features))
    for name in ("train-00000-of-00002", "train-00001-of-00002", "test-00000-of-00001"):
        table.to_parquet(tmp_path / f"{name}.parquet", batch_size=50)
    assert_streams_as(pf.Stream(tmp_path, split="train"), pf.Parquet(tmp_path, split="train"))
    with pytest.raises(ValueError, match="split="):
        pf.Stream(tmp_path)


@pytest.mark.parametrize("labels", [["dog", "cat"], [["dog"], ["cat", "dog"]], [0.5, 2.0], [None, None]])
def test_kinds_of_label_in_parquet(labels, tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"image": [jpeg(0), jpeg(1)], "label": labels}), path)
    source = pf.Parquet(path)
    assert_streams_as(pf.Stream(path, classes=source.classes or None), source)
    if source.classes:
        with pytest.raises(ValueError, match="classes="):
            pf.Stream(path)
        with pytest.raises(pf.SampleError, match=r"row 1.*not among"):
            list(loader_of(pf.Stream(path, classes=["dog"]), shuffle=False))


def test_parquet_shards_must_have_the_same_columns(tmp_path):
    pattern = write_shards(tmp_path, [20, 20], "parquet")
    pq.write_table(pa.table({"jpg": [jpeg(0)]}), tmp_path / "1.parquet")
    with pytest.raises(ValueError, match=r"1\.parquet differ"):
        list(loader_of(pf.Stream(pattern)))


def test_shards_from_webdatasets_writer(tmp_path):
    webdataset = pytest.importorskip("webdataset")
    with webdataset.ShardWriter(str(tmp_path / "%02d.tar"), maxcount=7, verbose=0) as writer:
        for number in range(20):
            writer.write({"__key__": f"n/{number:09}", "jpg": jpeg(number), "txt": f"{number}", "json": {"n": number}})
    pattern = str(tmp_path / "{00..02}.tar")
    theirs = webdataset.WebDataset(pattern, shardshuffle=False).decode("rgb8")
    expected = [{"image": sample["jpg"], "txt": sample["txt"], "json": sample["json"]} for sample in theirs]
    assert_equal(list(pf.Stream(pattern)), expected)


def test_real_shards(real_data):
    path = real_data / "formats/webdataset/sample.tgz"
    assert_streams_as(pf.Stream(path), pf.Tar(path))
    with pytest.raises(ValueError, match="has no images"):
        pf.Stream(real_data / "formats/webdataset/compressed.tar")


DAMAGE = {
    "cut in a member": lambda content: content[: len(content) // 2 + 100],
    "cut at a header": lambda content: content[: 512 * (content.index(b"55.cls") // 512)],
    "a wrong byte": lambda content: content.replace(b"55.jpg", b"55.jpG"),
    "compressed and cut": lambda content: gzip.compress(content)[:-2000],
    "a wrong checksum": lambda content: gzip.compress(content)[:-8] + bytes(8),
    "a web page": lambda content: b"<html>" * 200,
    "empty": lambda content: b"",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_shard_is_one_bad_sample(damage, tmp_path):
    pattern = write_shards(tmp_path, [40, 40, 40])
    (tmp_path / "1.tar").write_bytes(DAMAGE[damage]((tmp_path / "1.tar").read_bytes()))
    delivered = []
    with pytest.raises(pf.SampleError, match=r"1\.tar .*the rest of it cannot be read"):
        delivered += loader_of(pf.Stream(pattern), shuffle=False)
    assert len(delivered) >= 5
    loader = loader_of(pf.Stream(pattern), on_error="replace")
    assert set(numbers_in(loader)) >= {*range(40), *range(80, 120)}
    assert len(loader.errors) == 1


def test_damaged_parquet(tmp_path):
    pattern = write_shards(tmp_path, [40, 25, 40], "parquet")
    (tmp_path / "2.parquet").write_bytes(b"<html>")
    with (tmp_path / "1.parquet").open("r+b") as file:
        file.seek(pq.read_metadata(tmp_path / "1.parquet").row_group(1).column(0).dictionary_page_offset)
        file.write(bytes(20))
    loader = loader_of(pf.Stream(pattern), on_error="replace")
    assert set(numbers_in(loader)) == set(range(60))
    names = sorted(error.name.removeprefix(f"{tmp_path}/") for error in loader.errors)
    assert names == [*(f"1.parquet, row {row}" for row in range(20, 25)), "2.parquet"]
