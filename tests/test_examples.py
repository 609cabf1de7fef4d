import runpy
from pathlib import Path

import pytest
from helpers import torchrun
from test_cifar import write

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        ("n_random_crop", "cifar", "(20, 3, 32, 32)"),
        ("channel_statistics", "folder", "variance after normalising: 1.000"),
        ("gan_input", "folder", "(16, 3, 64, 64) float32"),
        ("random_crop_nd", "folder", "(64, 3, 32, 32) (4, 1, 16, 32, 32)"),
    ],
)
def test_example(name, data, expected, folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [name, str(write(tmp_path) if data == "cifar" else folder)])
    runpy.run_path(str(EXAMPLES / f"{name}.py"))
    assert expected in capsys.readouterr().out


def test_the_sharding_example(folder, tmp_path):
    done = torchrun(str(EXAMPLES / "sharded_resume.py"), folder, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("epoch 1 rank 1") == 4
    assert '"epoch": 2' in (tmp_path / "loader-state.json").read_text()
