"""CIFAR-10 and CIFAR-100: their forms, their pickles and their download."""

import functools
import hashlib
import http.server
import os
import pickle
import tarfile
import threading

import numpy as np
import pytest
from helpers import assert_same

import pixfeed as pf
from pixfeed.sources.in_memory import cifar

FOLDERS = {
    (10, True): "cifar-10-batches-bin",
    (10, False): "cifar-10-batches-py",
    (100, True): "cifar-100-binary",
    (100, False): "cifar-100-python",
}
PIXELS = np.random.default_rng(0).integers(0, 256, (12, 3072), np.uint8)
IMAGES = PIXELS.reshape(12, 3, 32, 32)


def labels_of(variant):
    return np.arange(12) * 7 % variant


def write(parent, variant=10, binary=True, protocol=2):
    """Write a CIFAR folder with ten training records and two test records, and return it."""
    folder = parent / FOLDERS[variant, binary]
    folder.mkdir(parents=True)
    labels = labels_of(variant)
    class_names = [f"class {n}" for n in range(variant)]
    if variant == 10:
        rows_by_file = {f"data_batch_{n + 1}": slice(2 * n, 2 * n + 2) for n in range(5)}
        rows_by_file["test_batch"] = slice(10, 12)
    else:
        rows_by_file = {"train": slice(10), "test": slice(10, 12)}

    if binary:
        coarse_labels = labels // 5
        columns = [labels, PIXELS] if variant == 10 else [coarse_labels, labels, PIXELS]
        records = np.column_stack(columns).astype(np.uint8)
        for name, rows in rows_by_file.items():
            (folder / f"{name}.bin").write_bytes(records[rows].tobytes())
        names_file = "batches.meta.txt" if variant == 10 else "fine_label_names.txt"
        (folder / names_file).write_text("\n".join(class_names) + "\n\n")
    else:
        label_key = b"labels" if variant == 10 else b"fine_labels"
        for name, rows in rows_by_file.items():
            entries = {b"data": PIXELS[rows], label_key: labels[rows].tolist()}
            (folder / name).write_bytes(pickle.dumps(entries, protocol))
        names_key = "label_names" if variant == 10 else "fine_label_names"
        names_file = "batches.meta" if variant == 10 else "meta"
        (folder / names_file).write_bytes(pickle.dumps({names_key: class_names}, protocol))
    return folder


def archive_of(folder, path):
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w:gz") as archive:
        archive.add(folder, folder.name)
    return path


def assert_holds_records(source, variant=10, rows=slice(10)):
    images, labels = pf.Loader(source, batch_size=99, fields=("image", "label")).peek()
    assert_same(images, IMAGES[rows])
    assert_same(labels, labels_of(variant)[rows])
    assert source.classes == [f"class {n}" for n in range(variant)]


@pytest.mark.parametrize(("variant", "binary"), FOLDERS)
def test_every_form_place_and_split(variant, binary, tmp_path):
    folder = write(tmp_path / "parent", variant, binary)
    archive = archive_of(folder, tmp_path / "downloads" / f"cifar-{variant}-any.tar.gz")
    for place in (folder, folder.parent, archive, archive.parent):
        assert_holds_records(pf.open(place), variant)
        assert_holds_records(pf.Cifar(place, "test"), variant, slice(10, 12))
        assert_holds_records(pf.open(place, split="all"), variant, slice(12))
    assert os.listdir(archive.parent) == [archive.name]
    assert_same(pf.Cifar(folder)[3]["image"], IMAGES[3].transpose(1, 2, 0))


@pytest.mark.parametrize("protocol", range(6))
def test_every_pickle_protocol(protocol, tmp_path):
    assert_holds_records(pf.Cifar(write(tmp_path, binary=False, protocol=protocol)))


def test_a_python_2_pickle(tmp_path):
    """The opcodes of the published files, in which strings and pixels are both 8-bit strings."""
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85U\x01b\x87R(K\x01K\x01M\0\x0c\x86"
    array += b"cnumpy\ndtype\nU\x02u1K\0K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\0tb\x89T\0\x0c\0\0"
    (tmp_path / "test_batch").write_bytes(
        b"\x80\x02}(U\x04data" + array + PIXELS[0].tobytes() + b"tbU\x06labels]K\x03au."
    )
    source = pf.Cifar(tmp_path, "test")
    assert_same(source[0]["image"], IMAGES[0].transpose(1, 2, 0))
    assert source.classes[source[0]["label"]] == "cat"


class Hostile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_pickle_cannot_run_code(tmp_path):
    folder = write(tmp_path, binary=False)
    for payload, message in (
        (Hostile(tmp_path / "ran"), "mkdir, which is refused"),
        (np.array([None]), "not of integers"),
    ):
        (folder / "data_batch_2").write_bytes(pickle.dumps({"data": payload, "labels": [0]}))
        with pytest.raises(ValueError, match=f"data_batch_2: .*{message}"):
            pf.Cifar(folder)
    assert not (tmp_path / "ran").exists()


def test_class_names_as_an_editor_saves_them(tmp_path):
    names = write(tmp_path) / "batches.meta.txt"
    names.write_text("\r\n" + names.read_text().replace("\n", " \r\n"), "utf-8-sig")
    assert_holds_records(pf.Cifar(tmp_path))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("data_batch_1.bin", bytes(5000), r"data_batch_1\.bin: .*whole number"),
        ("data_batch_1.bin", b"\x0c" * 3073, "record 0 has label 12"),
        ("data_batch_3.bin", None, r"no data_batch_3\.bin"),
        ("batches.meta.txt", b"Classes\n" + b"x\n" * 10, "11 classes, not 10"),
    ],
)
def test_damage_is_named(name, content, message, tmp_path):
    file = write(tmp_path) / name
    if content is None:
        file.unlink()
    else:
        file.write_bytes(content)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        pf.Cifar(tmp_path)


def test_a_cut_archive(tmp_path):
    archive = archive_of(write(tmp_path), tmp_path / "cut.tar.gz")
    archive.write_bytes(archive.read_bytes()[:20_000])
    with pytest.raises(ValueError, match=r"cut\.tar\.gz is not a whole"):
        pf.Cifar(archive)


def test_a_parent_of_both_variants(tmp_path):
    write(tmp_path, 10)
    write(tmp_path, 100)
    with pytest.raises(ValueError, match="variant=10 or variant=100"):
        pf.open(tmp_path)
    assert_holds_records(pf.open(tmp_path, variant=100), 100)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A loopback server that has CIFAR-10 only. Yields the paths that it was asked for."""
    archive = archive_of(write(tmp_path, binary=False), tmp_path / "served/cifar-10-python.tar.gz")
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=archive.parent)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(cifar, "MIRROR", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setitem(cifar.MD5, 10, hashlib.md5(archive.read_bytes()).hexdigest())
        yield requests
        server.shutdown()


def test_download(mirror, tmp_path):
    with pytest.raises(FileNotFoundError, match="download=True"):
        pf.Cifar(tmp_path / "new")
    for _ in range(2):
        assert_holds_records(pf.Cifar(tmp_path / "new", download=True))
    assert mirror == ["/cifar-10-python.tar.gz"]


def test_a_failed_download_leaves_nothing(mirror, tmp_path, monkeypatch):
    monkeypatch.setitem(cifar.MD5, 10, "0" * 32)
    with pytest.raises(OSError, match="came with MD5"):
        pf.Cifar(tmp_path / "new", download=True)
    with pytest.raises(OSError, match=r"could not download .*cifar-100.*404"):
        pf.Cifar(tmp_path / "new", download=True, variant=100)
    assert os.listdir(tmp_path / "new") == []


def test_real_records(real_data):
    source = pf.open(real_data / "cifar10")
    assert len(source) == 800
    assert len(pf.Cifar(real_data / "cifar10", "all")) == 1000
    assert source.classes[source[0]["label"]] == "frog"
    assert source[0]["image"][0, 0].tolist() == [59, 62, 63]
