"""Data sets behind URLs, against their local copies."""

import gzip
import io
import json
import multiprocessing
import pickle
import shutil
import struct
import tarfile
import threading
import traceback
import uuid
import zipfile
from pathlib import Path

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from helpers import JPEG, encode, epoch_bytes, run_python, write
from made_coco import write_coco
from PIL import Image
from servers import WebServer

import pixfeed as pf
from pixfeed.cli.main import main
from pixfeed.storage.errors import AccessRefused, ObjectChanged, StorageError, StoreUnavailable

STEPS = [pf.RandomResizedCrop(24), pf.RandomHorizontalFlip()]
COUNT = 30  # of the images in `folder`


def add_member(tar, name, content):
    member = tarfile.TarInfo(name)
    member.size = len(content)
    tar.addfile(member, io.BytesIO(content))


@pytest.fixture(scope="module")
def sets(folder, tmp_path_factory):
    """The same images in every layout."""
    root = tmp_path_factory.mktemp("sets")
    shutil.copytree(folder, root / "classes")
    paths = sorted(folder.glob("*/*.jpg"))
    files = {}
    for number, path in enumerate(paths):
        size = pf.decode(path).shape[1::-1]
        for place in ("table/train", "yolo/images/train", "masks/images"):
            files[f"{place}/{path.name}"] = path.read_bytes()
        files[f"yolo/labels/train/{path.stem}.txt"] = f"{number % 2} 0.5 0.5 0.{number + 10} 0.4"
        files[f"masks/masks/{path.stem}.png"] = Image.new("L", size, number % 4)
    files["table/train.csv"] = "id,label\n" + "".join(f"{path.stem},{path.parent.name}\n" for path in paths)
    files["yolo/data.yaml"] = "train: images/train\nnames: [cat, dog]"
    digits = np.random.default_rng(0).integers(0, 256, (6, 28, 28), np.uint8)
    files["mnist/train-images-idx3-ubyte.gz"] = gzip.compress(struct.pack(">4I", 0x803, 6, 28, 28) + digits.tobytes())
    files["mnist/train-labels-idx1-ubyte"] = struct.pack(">2I", 0x801, 6) + bytes(range(6))
    write(root, files)
    write_coco(root / "coco")
    np.savez(root / "digits.npz", x=digits, y=np.arange(6))

    shutil.make_archive(root / "yolo", "zip", root / "yolo")
    with zipfile.ZipFile(root / "stored.zip", "w") as archive:
        for path in paths:
            archive.write(path, path.relative_to(folder))
    for name in ("shards", "parquet"):
        (root / name).mkdir()
    for number, name in enumerate(["shards/0.tar", "shards/1.tar", "compressed.tar.gz"]):
        with tarfile.open(root / name, "w:gz" if name.endswith("gz") else "w") as tar:
            for path in paths[number::3]:
                add_member(tar, path.name, path.read_bytes())
                add_member(tar, f"{path.stem}.cls", b"%d" % number)
                add_member(tar, f"{path.stem}.txt", path.stem.encode())
    for number in range(2):
        own = paths[number::2]
        table = pa.table({"image": [path.read_bytes() for path in own], "label": [path.parent.name for path in own]})
        pq.write_table(table, root / f"parquet/train-{number}.parquet", row_group_size=4)
    for name in ("classes", "masks", "coco", "digits.npz"):
        pf.pack(root / name, root / f"{name}-pack", shard_bytes=20_000, threads=1)
    return root


@pytest.fixture
def served(sets):
    with WebServer(sets) as server:
        yield server


@pytest.fixture(scope="module")
def bucket(sets, s3):
    return s3.upload(sets)


def assert_same_source(source, expected):
    assert (type(source), source.classes, source.digest()) == (type(expected), expected.classes, expected.digest())
    fields = [name for name in ("image", "index", *source.field_names) if name != "polygons"]
    options = {"batch_size": 7, "shuffle": True, "seed": 1, "threads": 2, "fields": fields}
    np.testing.assert_equal(list(pf.Loader(source, STEPS, **options)), list(pf.Loader(expected, STEPS, **options)))


BY_NAME = [  # these need no listing
    *("stored.zip", "yolo.zip", "shards/{0..1}.tar", "compressed.tar.gz", "parquet/train-{0..1}.parquet", "digits.npz"),
    *("classes-pack", "masks-pack", "coco-pack", "digits.npz-pack"),
]
LISTED = ["classes", "table", "table/train.csv", "yolo", "masks", "coco", "shards", "shards/*.tar", "parquet", "mnist"]


@pytest.mark.parametrize("name", BY_NAME + LISTED)
def test_a_web_server_gives_the_local_batches(name, sets, served):
    served.has_listings = name in LISTED
    source = pickle.loads(pickle.dumps(pf.open(f"{served.url}/{name}")))
    expected = pf.open(sets / name)
    assert_same_source(source, expected)
    assert source.name(1) == expected.name(1).replace(str(sets), served.url)


@pytest.mark.sweep
@pytest.mark.parametrize("name", BY_NAME + LISTED)
def test_s3_gives_the_local_batches(name, sets, bucket, s3):
    assert_same_source(pf.open(f"{bucket}/{name}", storage_options=s3.options), pf.open(sets / name))


def test_every_class_takes_urls(sets, served):
    def sources(root):
        yield pf.ImageFolder(f"{root}/classes")
        yield pf.MaskFolder(f"{root}/masks/images", f"{root}/masks/masks")
        yield pf.Paired(image=f"{root}/masks/images", other=f"{root}/table/train")
        yield pf.Table(f"{root}/table/train.csv", images=f"{root}/masks/images")
        yield pf.Yolo(f"{root}/yolo/data.yaml")
        yield pf.Clips(f"{root}/classes", 1)
        yield pf.CocoPose(f"{root}/coco/val", f"{root}/coco/annotations/instances_val.json")
        yield pf.Files([f"{root}/classes/a/00.jpg", sets / "classes/b/01.jpg", f"{root}/stored.zip/c/02.jpg"])

    for root in (served.url, f"file://{sets}"):
        for source, expected in zip(sources(root), sources(sets), strict=True):
            np.testing.assert_equal([source[0], source[1], source[-1]], [expected[0], expected[1], expected[-1]])


def test_coco_needs_no_listing(sets, served):
    served.has_listings = False
    arguments = ("coco/val", "coco/annotations/instances_val.json")
    source = pf.Coco(*(f"{served.url}/{name}" for name in arguments))
    assert_same_source(source, pf.Coco(*(sets / name for name in arguments)))


def test_a_table_of_urls(sets, served, tmp_path):
    names = ["a/00.jpg", "b/01.jpg"]
    write(tmp_path, {"list.csv": "url,label\n" + "".join(f"{served.url}/classes/{name},{name[0]}\n" for name in names)})
    with pytest.raises(ValueError, match="web addresses with image="):
        pf.Table(tmp_path / "list.csv")
    assert served.requests == []
    expected = pf.Files([sets / "classes" / name for name in names], ["a", "b"])
    np.testing.assert_equal(list(pf.Table(tmp_path / "list.csv", image="url")), list(expected))


def test_small_files_are_read_together(served, monkeypatch):
    from pixfeed.storage import reading

    waits = []
    wait_for = reading.wait_for
    monkeypatch.setattr(reading, "wait_for", lambda future: waits.append(future) or wait_for(future))
    pf.open(f"{served.url}/yolo")
    labels = [name for name, _ in served.requests if name.endswith(".txt") and "labels/train" in name]
    assert len(labels) == len(set(labels)) == COUNT
    assert len(waits) < 10


@pytest.mark.parametrize("name", ["classes", "classes-pack", "masks-pack", "stored.zip", "shards", "parquet"])
def test_cache_dir_spares_later_passes_and_runs(name, sets, served, tmp_path):
    def passes(source, **options):
        with pf.Loader(source, STEPS, batch_size=8, seed=0, threads=1, **options) as loader:
            return [epoch_bytes(loader), epoch_bytes(loader)]

    expected = passes(sets / name)
    options = {"cache_bytes": 0} if name == "parquet" else {}
    assert passes(pf.open(f"{served.url}/{name}", **options), cache_dir=tmp_path) == expected

    source = pf.open(f"{served.url}/{name}", **options)
    with pf.Loader(source, STEPS, batch_size=COUNT, cache_dir=tmp_path) as loader:
        loader.peek()  # a new run asks for its objects' versions, and looks at a few files
    served.query = "so that every request is refused"
    assert passes(source, cache_dir=tmp_path) == expected


def test_cache_dir_never_gives_an_old_file(web, rng, tmp_path):
    """Both files have one size, and there are passes enough for their pixels to be kept too."""
    for pixels in rng.integers(0, 256, (2, 90, 90, 3), np.uint8):
        write(tmp_path, {"set/1.png": encode(pixels, "PNG").ljust(50_000, b"\0")})
        with pf.Loader(pf.Files([f"{web.url}/set/1.png"]), cache_dir=tmp_path / "cache", layout="NHWC") as loader:
            np.testing.assert_array_equal([batch["image"][0] for _ in range(4) for batch in loader], [pixels] * 4)


@pytest.mark.parametrize("name", ["classes", "classes-pack", "shards"])
def test_two_ranks_outlast_faults_and_a_restart(name, sets, served):
    def rank_bytes(path, rank, after_first=lambda: None):
        options = {"batch_size": 2, "shuffle": True, "seed": 3, "rank": rank, "world_size": 2, "on_error": "replace"}
        source = pf.open(path)
        source.samples_per_job = 2  # so that requests go on through the pass
        with pf.Loader(source, STEPS, threads=1, **options) as loader:
            first = epoch_bytes(loader)
            after_first()
            return first + epoch_bytes(loader) + epoch_bytes(loader)

    served.failure_rate = 0.05
    restart = threading.Thread(target=served.restart)
    found = [rank_bytes(f"{served.url}/{name}", 0, restart.start), rank_bytes(f"{served.url}/{name}", 1)]
    restart.join()
    assert found == [rank_bytes(sets / name, 0), rank_bytes(sets / name, 1)]
    assert served.fault_count > 0


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("classes-pack", "classes-pack/00000.arrow"),
        ("shards", "shards/0.tar"),
        ("stored.zip", "stored.zip"),
        ("parquet", "parquet/train-0.parquet"),
    ],
)
@pytest.mark.parametrize("fault", ["changed", "404", "403", "503"])
def test_a_stores_failure_is_no_bad_sample(name, file, fault, sets, web, tmp_path, monkeypatch):
    monkeypatch.setenv("PIXFEED_RETRY_SECONDS", "0")
    (shutil.copytree if (sets / name).is_dir() else shutil.copy)(sets / name, tmp_path / name)
    source = pf.open(f"{web.url}/{name}", **{"cache_bytes": 0} if name == "parquet" else {})
    loader = pf.Loader(source, STEPS, batch_size=COUNT, on_error="replace")
    source[0]
    if fault == "changed":
        (tmp_path / file).write_bytes((tmp_path / file).read_bytes()[::-1])
    else:
        web.refused[file] = int(fault)
    kind = {"changed": ObjectChanged, "403": AccessRefused, "503": StoreUnavailable}.get(fault, StorageError)
    with pytest.raises(kind, match=f"{web.url}/{file}"):
        list(loader)


def test_a_missing_image_is_its_samples_error(served):
    source = pf.Files([f"{served.url}/classes/a/00.jpg", f"{served.url}/gone.jpg"])
    with pytest.raises(pf.SampleError, match=rf"{served.url}/gone\.jpg \(sample 1\): it does not exist"):
        list(pf.Loader(source, STEPS, batch_size=2))
    with pytest.raises(FileNotFoundError, match=f"{served.url}/nothing does not exist"):
        pf.open(f"{served.url}/nothing")


@pytest.mark.parametrize("file", ["yolo/labels/train/", "yolo/labels/train/07.txt", "masks/masks/00.png"])
@pytest.mark.parametrize("status", [403, 503])
def test_annotations_are_not_lost_to_a_failure(file, status, served, monkeypatch):
    monkeypatch.setenv("PIXFEED_RETRY_SECONDS", "0")
    served.refused[file] = status
    with pytest.raises(StorageError, match=file.rstrip("/")):
        pf.open(f"{served.url}/{file.partition('/')[0]}")


def test_a_damaged_pack(sets, web, tmp_path):
    shutil.copytree(sets / "classes-pack", tmp_path / "pack")
    shard = (tmp_path / "pack/00000.arrow").read_bytes()
    image = (sets / "classes/a/00.jpg").read_bytes()
    for place, cause in [
        (shard.index(image) + len(image) - 9, "match their checksum"),
        (shard.index(b"00.jpg"), "shard"),
    ]:
        write(tmp_path, {"pack/00000.arrow": shard[:place] + b"?" + shard[place + 1 :]})
        with pytest.raises(pf.SampleError, match=cause):
            pf.open(f"{web.url}/pack")[0]


def test_no_secret_is_shown_or_stored(sets, served, tmp_path):
    secret = uuid.uuid4().hex
    served.query = f"sig={secret}"
    url = f"http://me:{secret}@127.0.0.1:{served.port}/%s?{served.query}"
    texts = []
    for name in ("classes-pack", "stored.zip", "shards/{0..1}.tar"):
        source = pf.open(url % name)
        loader = pf.Loader(source, STEPS, batch_size=4, fields=["image", "name"], cache_dir=tmp_path / "cache")
        texts += [repr(source), repr(loader), loader.explain(), str(loader.peek()[1]), str(loader.state_dict())]
    pf.pack(pf.Files([url % "classes/a/00.jpg"]), tmp_path / "pack")
    for wrong in (url % "nothing.tar", url % "classes/a/gone.jpg", url.replace("sig=", "sig=x") % "classes-pack"):
        with pytest.raises((FileNotFoundError, AccessRefused), match=served.url) as caught:
            pf.open(wrong)
        texts += traceback.format_exception(caught.value)
    for command in ("info", "check"):
        texts.append(CliRunner().invoke(main, [command, url % "stored.zip"], catch_exceptions=False).output)
    assert secret not in "".join(texts)
    assert not any(secret.encode() in file.read_bytes() for file in (tmp_path / "pack").iterdir())


def test_a_state_moves_between_copies(sets, served):
    local = pf.Loader(sets / "classes", STEPS, batch_size=4, shuffle=True, seed=2)
    batches = iter(local)
    next(batches)
    remote = pf.Loader(f"{served.url}/classes", STEPS, batch_size=4, shuffle=True, seed=2)
    remote.load_state_dict(local.state_dict())
    assert epoch_bytes(remote) == epoch_bytes(batches)


def send_epoch(loader, results):
    results.put(epoch_bytes(loader))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_loader(sets, served):
    loader = pf.Loader(f"{served.url}/classes-pack", STEPS, batch_size=8, seed=0)
    epoch_bytes(loader)
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=send_epoch, args=(loader, results), daemon=True)
    child.start()
    assert results.get(timeout=60) == epoch_bytes(loader)
    child.join()


@pytest.mark.sweep
def test_a_pickled_loader_and_ctrl_c_in_a_new_process(served, tmp_path):
    served.query = "sig=1"
    loader = pf.Loader(f"{served.url}/yolo.zip?sig=1", STEPS, batch_size=8, seed=0)
    (tmp_path / "loader").write_bytes(pickle.dumps(loader))
    program = """
        import pickle, signal, sys, threading, time
        sys.path.insert(0, sys.argv[2])
        import pixfeed as pf
        from servers import WebServer

        print(sum(int(batch["image"].sum()) for batch in pickle.loads(open(sys.argv[1], "rb").read())))
        server = WebServer(sys.argv[3])
        loader = pf.Loader(f"{server.url}/stored.zip", pf.CenterCrop(9))
        server.latency = 600
        threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
        try:
            list(loader)
        except KeyboardInterrupt:
            loader.close()
            print("ended")
    """
    tests = __file__.rsplit("/", 2)[0]
    printed = run_python(program, tmp_path / "loader", tests, served.root, timeout=60).split()
    assert printed == [str(sum(int(batch["image"].sum()) for batch in loader)), "ended"]


def test_packs_are_written_to_urls(sets, served):
    url = f"memory://{uuid.uuid4().hex}"
    memory = fsspec.filesystem("memory")
    expected = {file.name: file.read_bytes() for file in (sets / "masks-pack").iterdir()}
    packed = pf.pack(f"{served.url}/masks", url, shard_bytes=20_000)
    assert {name: memory.cat(f"{url}/{name}") for name in expected} == expected
    assert_same_source(packed, pf.open(sets / "masks-pack"))
    with pytest.raises(FileExistsError, match=f"{url} is a pack of other data"):
        pf.pack(sets / "classes", url)
    with pytest.raises(ValueError, match="cannot be written to"):
        pf.pack(sets / "classes", f"{served.url}/new")
    memory.rm(url, recursive=True)


def test_the_commands_on_s3(folder, s3, tmp_path):
    write(tmp_path, {"set/a/1.jpg": JPEG, "set/b/2.jpg": (folder / "a/00.jpg").read_bytes()})
    url = s3.upload(tmp_path)
    options = [f"--storage-option={name}={json.dumps(value).strip(chr(34))}" for name, value in s3.options.items()]

    def printed(*arguments):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    for command in ("info", "check", "stats"):
        assert printed(command, f"{url}/set", *options) == printed(command, tmp_path / "set").replace(
            str(tmp_path), url
        )
    assert f"is in {url}/pack" in printed("pack", f"{url}/set", f"{url}/pack", *options)
    assert pf.stats(f"{url}/pack", storage_options=s3.options) == pf.stats(tmp_path / "set")

    source = pf.ImageFolder(f"{url}/set", storage_options=s3.options)
    s3.file_system.pipe(f"{url}/set/a/1.jpg", JPEG[::-1])
    with pytest.raises(ObjectChanged, match=f"{url}/set/a/1.jpg"):
        source[0]


@pytest.mark.sweep
def test_bench_takes_a_url(served):
    result = CliRunner().invoke(main, ["bench", f"{served.url}/classes-pack", "--seconds=0.1", "--threads=1"])
    assert (result.exit_code, result.stdout.count("images/s")) == (0, 3)


@pytest.mark.parametrize("make", [pf.open, pf.Lmdb])
def test_lmdb_is_refused(make, web, tmp_path):
    write(tmp_path, {"database/data.mdb": b"pages"})
    with pytest.raises(ValueError, match="LMDB reads only local files"):
        make(f"{web.url}/database")


def test_a_url_that_pathlib_has_shortened_is_read_and_keeps_its_secret(sets, served):
    assert len(pf.open(Path(f"{served.url}/classes"))) == len(pf.open(sets / "classes"))
    np.testing.assert_array_equal(
        pf.decode(Path(f"{served.url}/classes/a/00.jpg")), pf.decode(sets / "classes/a/00.jpg")
    )
    with pytest.raises(pf.SampleError, match=r"gone\.jpg") as caught:
        pf.decode(Path(f"{served.url}/gone.jpg?signature=hush"))
    assert "hush" not in str(caught.value)


def test_decode_takes_a_url(sets, served):
    np.testing.assert_array_equal(pf.decode(f"{served.url}/classes/a/00.jpg"), pf.decode(sets / "classes/a/00.jpg"))
