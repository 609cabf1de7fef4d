import runpy
from pathlib import Path

import pytest
from helpers import torchrun
from made_shards import write_shards

EXAMPLE = str(Path(__file__).parents[2] / "examples/clip_from_shards.py")
OPTIONS = ["--batch-size", "8", "--save-every", "2"]


def test_it_resumes_with_the_same_losses(web, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shards = write_shards(tmp_path, [20, 9]).replace(str(tmp_path), web.url)

    def lines_up_to(step):
        monkeypatch.setattr("sys.argv", [EXAMPLE, shards, *OPTIONS, "--steps", str(step)])
        runpy.run_path(EXAMPLE)
        return capsys.readouterr().out.splitlines()

    whole = lines_up_to(5)
    Path("clip.pt").unlink()
    assert (lines_up_to(2) + lines_up_to(5), len(whole)) == (whole, 5)


@pytest.mark.sweep
def test_it_runs_on_two_ranks(tmp_path):
    done = torchrun(EXAMPLE, write_shards(tmp_path, [30, 9, 2]), *OPTIONS, "--steps", 5, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "step 5: loss" in done.stdout
