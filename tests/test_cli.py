import re

import numpy as np
from click.testing import CliRunner
from PIL import Image

from pixfeed.cli.main import main


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def rates(result):
    assert result.exit_code == 0
    return [int(rate.replace(",", "")) for rate in re.findall(r"([\d,]+) images/s", result.stdout)]


def test_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(rates(run("demo"))) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["pixfeed-demo.png"]
    assert np.asarray(Image.open("pixfeed-demo.png")).std() > 20


def test_bench(folder):
    result = run("bench", folder, "--seconds", 0.05, "--batch-size", 30, "--size", 32)
    assert len(rates(result)) == 2
    assert "pixfeed's for 25 files of the next batch, Pillow for 5" in result.stdout


def test_a_mistake_is_one_plain_line(tmp_path):
    (tmp_path / "\x1b[2Jbad.jpg").write_bytes(b"")
    for path, message in (
        (tmp_path / "missing", "does not exist"),
        (tmp_path, r"\x1b[2Jbad.jpg (sample 0): the file is empty"),
    ):
        result = run("bench", path)
        assert result.exit_code == 1
        assert result.stderr.splitlines()[-1].endswith(message)
