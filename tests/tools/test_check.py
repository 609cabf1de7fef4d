import json

import numpy as np
import pytest
from cli.test_cli import run
from helpers import JPEG, encode, photo_like, save_jpeg, write
from made_coco import made_coco, write_coco
from sources.test_cifar import write as write_cifar


@pytest.fixture
def splits(rng, tmp_path):
    a, b, c = (save_jpeg(photo_like(rng, 20 * n, 30)) for n in (1, 2, 3))
    train = {
        "cat/a.jpg": a,
        "cat/b.jpg": b,
        "cat/copy.jpg": b,
        "cat/cut.jpg": c[:-90],
        "\x1b[31m[b]dog/\x1b[2J.png": b"",
    }
    val = {"cat/leak.jpg": a, "cat/grey.png": encode(np.zeros((5, 5), np.uint8), "PNG")}
    return write(write(tmp_path / "train", train).with_name("val"), val).parent


def test_everything_is_found(splits):
    result = run("check", splits, "--json")
    found = json.loads(result.stdout)
    assert result.exit_code == 1
    assert [(one["index"], one["cause"][:21]) for one in found["unreadable"]] == [
        (0, "the file is empty"),
        (4, "the JPEG is truncated"),
    ]
    assert [[one["name"].removeprefix(f"{splits}/") for one in group] for group in found["duplicates"]] == [
        ["train/cat/b.jpg", "train/cat/copy.jpg"],
        ["train/cat/a.jpg", "val/cat/leak.jpg"],
    ]
    train, val = found["splits"].values()
    assert (train["classes"], val["modes"]) == ({"\x1b[31m[b]dog": 0, "cat": 3}, {"PNG L": 1, "JPEG RGB": 1})
    assert [train["sizes"][key] for key in ("smallest", "median", "largest")] == [[20, 30], [40, 30], [40, 30]]


def test_names_stay_plain_text(splits):
    text = run("check", splits).stdout
    assert r"\x1b[31m[b]dog/\x1b[2J.png (sample 0 of train): the file is empty" in text
    assert "duplicates across splits: 1" in text
    assert "\x1b" not in text + run("check", splits, "--json").stdout


def test_clean_data_passes(folder, tmp_path):
    result = run("check", folder, write_cifar(tmp_path), "--json")
    assert (result.exit_code, [facts["samples"] for facts in json.loads(result.stdout)["splits"].values()]) == (
        0,
        [30, 10, 2],
    )


def test_annotations_that_disagree(tmp_path):
    content = made_coco()
    content["annotations"][0]["bbox"] = [100, 10, 90, 10]
    content["images"][1]["width"] += 1
    images, annotations = write_coco(tmp_path, content)
    found = json.loads(run("check", annotations, "--with", f"images={images}", "--json").stdout)
    assert found["annotations"][0]["cause"] == "its box [100.0, 10.0, 190.0, 20.0] reaches outside the 120 x 160 image"
    assert [(one["index"], "says" in one["cause"]) for one in found["unreadable"]] == [(1, True)]
    masked = write(
        tmp_path / "masked", {"images/a.jpg": JPEG, "masks/a.png": encode(np.zeros((2, 2), np.uint8), "PNG")}
    )
    assert "but mask has shape (2, 2)" in run("check", masked).stdout


@pytest.mark.parametrize("command", ["bench", "check", "pack", "preview", "stats"])
@pytest.mark.parametrize(
    "mistake",
    [
        ["missing"],
        [".", "--split", "x"],
        [".", "--wrong"],
        [".", "--with", "x"],
        [".", "--with", "classes=a"],
        [".", "--with", "path=a"],
        [".", "--with", "storage_options=a"],
        [".", "--storage-option", "a={"],
        ["notes.txt"],
    ],
)
def test_every_command_gives_one_line_for_a_mistake(command, mistake, tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"a/a.jpg": JPEG, "notes.txt": "x"}))
    result = run(command, *mistake, *["out"] * (command == "pack"))
    assert (result.exit_code > 0, result.stderr.count("\n"), result.stderr[:7]) == (True, 1, "Error: ")
