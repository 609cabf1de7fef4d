"""The commands demo, bench, stats and preview. `check` and `pack` are tested with their tools."""

import json
import re

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import pixfeed as pf
from pixfeed.cli.main import main


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def rates(result):
    """Return the images a second that a command printed. It must have succeeded."""
    assert result.exit_code == 0
    return [int(rate.replace(",", "")) for rate in re.findall(r"([\d,]+) images/s", result.stdout)]


def test_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(rates(run("demo"))) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["pixfeed-demo.png"]
    assert np.asarray(Image.open("pixfeed-demo.png")).std() > 20


def test_bench(folder):
    result = run("bench", folder, "--seconds", 0.05, "--batch-size", 30, "--size", 32)
    assert len(rates(result)) == 3  # the last is torchvision's
    explanation = r"waited +[\d.]+ s.*\n.*planning .* reading .* decoding .* steps .*\n.* 8\d% by pixfeed"
    assert re.search(explanation, result.stdout)
    assert "pixfeed's for 25 files of the next batch, Pillow for 5" in result.stdout


def test_bench_on_small_grey_arrays(tmp_path):
    np.save(tmp_path / "digits.npy", np.zeros((50, 28, 28), np.uint8))
    assert len(rates(run("bench", tmp_path / "digits.npy", "--seconds", 0.05))) == 3


def test_a_mistake_is_one_plain_line(tmp_path):
    (tmp_path / "\x1b[2Jbad.jpg").write_bytes(b"")
    for path, message in (
        (tmp_path / "missing", "does not exist"),
        (tmp_path, r"\x1b[2Jbad.jpg (sample 0): the file is empty"),
    ):
        result = run("bench", path)
        assert result.exit_code == 1
        assert result.stderr.splitlines()[-1].endswith(message)


def test_stats(folder):
    expected = pf.stats(folder)
    assert json.loads(run("stats", folder, "--json").stdout)["std"] == list(expected.std)
    line_to_paste = run("stats", folder).stdout.splitlines()[-1]
    step = eval(line_to_paste)
    assert step.mean == pytest.approx(expected.mean, abs=5e-5)
    assert step.std == pytest.approx(expected.std, abs=5e-5)
    cropped = pf.stats(folder, [pf.Resize(64), pf.CenterCrop(64)])
    assert json.loads(run("stats", folder, "--json", "--recipe", "gan").stdout)["mean"] == list(cropped.mean)
    assert "has no option split" in run("stats", folder, "--split", "test").stderr


@pytest.mark.parametrize(
    "recipe", [(), ("--recipe", "imagenet_eval"), ("--recipe", "imagenet-train"), ("--recipe", "cifar")]
)
def test_preview(recipe, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run("preview", folder, *recipe).exit_code == 0
    assert np.asarray(Image.open("pixfeed-preview.png")).std() > 20
