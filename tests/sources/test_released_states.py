"""States that version 0.1.0 saved. The digests are from that version: never rewrite them."""

import io
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import JPEG, write

import pixfeed as pf

IMAGES = {f"images/{number}.jpg": JPEG for number in range(4)}


def table(title, *cells):
    return f"image,{title}\n" + "".join(f"{number}.jpg,{cell}\n" for number, cell in enumerate(cells))


def tar(*labels):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for number, label in enumerate(labels):
            for name, content in ((f"{number}.jpg", JPEG), (f"{number}.cls", label.encode())):
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def parquet(*labels):
    stream = io.BytesIO()
    pq.write_table(pa.table({"image": [JPEG] * len(labels), "label": labels}), stream)
    return stream.getvalue()


TABLES = IMAGES | {"train.csv": table("label", "a", "b", "c", "a"), "val.csv": table("label", "c", "b", "c", "b")}
TINY = {f"val/{name}": JPEG for name in IMAGES} | {
    "train/a/1.jpg": JPEG,
    "train/b/1.jpg": JPEG,
    "val/val_annotations.txt": "0.jpg\tb\t0\n1.jpg\ta\t0\n2.jpg\tb\t0\n3.jpg\ta\t0\n",
}

# The files, what is opened, and the digest.
CASES = {
    "table": (TABLES, lambda root: pf.open(root / "val.csv"), "5ae2b18d1afa82ed"),
    "sum": (
        TABLES,
        lambda root: (pf.open(root / "train.csv") + pf.open(root / "val.csv")).subset([6, 1, 4]),
        "afb76671d3cefefd",
    ),
    "tags": (
        IMAGES | {"a.csv": table("labels", "x|y", "y", "x", "y")},
        lambda root: pf.open(root / "a.csv"),
        "c8ae04a95c602064",
    ),
    "folds": (
        IMAGES | {"a.csv": table("fold", 3, 1, 2, 1)},
        lambda root: pf.open(root / "a.csv"),
        "45ddbbae057c2974",
    ),
    "codes": (
        IMAGES | {"a.csv": table("label", "007", "010", "007", "011")},
        lambda root: pf.open(root / "a.csv"),
        "3f867d9fce80c888",
    ),
    "tar": (
        {"train.tar": tar(*"abc"), "val.tar": tar(*"cbc")},
        lambda root: pf.open(root / "val.tar"),
        "78cf57c0fb1b4d53",
    ),
    "parquet": (
        {"train.parquet": parquet(*"abc"), "val.parquet": parquet(*"cbc")},
        lambda root: pf.open(root, split="val"),
        "68f962b48b11fe16",
    ),
    "wrapped": (IMAGES | {"docs/notes.md": ""}, lambda root: pf.open(root), "44de0a25cf3b47f1"),
    "wrapped classes": ({"data/a/1.jpg": JPEG, "data/b/1.jpg": JPEG}, lambda root: pf.open(root), "58ce8713e0f9e088"),
    "listed": (TINY, lambda root: pf.open(root, split="val"), "da6c85cadcc8d0c7"),
    "folder": (
        {f"{name}/1.jpg": JPEG for name in ("seg_train/a", "seg_train/b", "seg_train/c", "seg_test/b", "seg_test/c")},
        lambda root: pf.open(root / "seg_test"),
        "7cd9b2b016fd76ad",
    ),
}


def released_state(loader, listing):
    state = loader.state_dict()
    del state["pass"]
    return state | {"version": 1, "epoch": 2, "position": 1, "listing": listing}


@pytest.mark.parametrize("case", CASES)
def test_the_same_samples_resume_though_their_labels_were_corrected(case, tmp_path):
    files, open_source, listing = CASES[case]
    source = open_source(write(tmp_path, files))
    loader = pf.Loader(source, batch_size=8, seed=0, fields=["index"])
    assert loader.state_dict()["listing"] != listing

    state = released_state(loader, listing)
    with pytest.raises(ValueError, match="other data"):
        loader.load_state_dict(state | {"version": 2, "pass": 2})
    loader.load_state_dict(state)
    assert [indices.tolist() for (indices,) in loader] == [list(range(1, len(source)))]


@pytest.mark.parametrize(
    ("text", "difference"),
    [
        (table("label", "b", "b", "c", "b"), "names or labels"),
        ("image,label\n1.jpg,c\n0.jpg,b\n2.jpg,c\n3.jpg,b\n", "names or labels"),
        (table("label", "c", "b", "c"), "it had 4 samples, and this has 3"),
    ],
)
def test_other_samples_are_refused_with_the_way_out(text, difference, tmp_path):
    loader = pf.Loader(write(tmp_path, TABLES | {"val.csv": text}) / "val.csv", seed=5)
    state = released_state(loader, CASES["table"][2]) | {"samples": 4}
    with pytest.raises(ValueError, match=rf'{difference}.*pixfeed 0\.1.*split="all".*seed=5.*set_epoch\(2\)'):
        loader.load_state_dict(state)
