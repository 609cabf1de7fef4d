import re
import runpy
from pathlib import Path

import pytest
from helpers import JPEG, run_python, torchrun
from helpers import write as write_files
from made_coco import write_coco
from sources.test_annotated_folders import palette_mask
from sources.test_cifar import write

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


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("pose", "(8, 3, 368, 368) (8, 19, 46, 46) (8, 38, 46, 46)"),
        ("detection", "results, such as {'image_id': 70, 'category_id': "),
        ("segmentation", "(1, 3, 512, 512) (1, 512, 512) classes [  0   1  15 255]"),
    ],
)
def test_example_with_targets(name, expected, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    masked = write_files(tmp_path / "masked", {"images/a.jpg": JPEG, "masks/a.png": palette_mask()})
    monkeypatch.setattr("sys.argv", [name, *map(str, [masked] if name == "segmentation" else write_coco(tmp_path))])
    runpy.run_path(str(EXAMPLES / f"{name}.py"))
    assert expected in capsys.readouterr().out


def test_the_ddp_example(folder, tmp_path):
    done = torchrun(str(EXAMPLES / "ddp.py"), folder, cwd=tmp_path)
    assert "epoch 1: all ranks together saw 30 of 30" in done.stdout, done.stderr


def test_jax_takes_batches_without_a_copy(folder):
    assert "epoch 2: loss" in run_example("jax_training.py", folder)
    program = """
        import sys, pixfeed as pf
        from pixfeed.system.pool import Pool
        made, empty = [], Pool.empty
        Pool.empty = lambda *arguments: made.append(empty(*arguments)) or made[-1]
        ours, plain = (pf.Loader(sys.argv[1], pf.recipes.gan(64), batch_size=8, to=to).peek() for to in ("jax", None))
        addresses = [array.ctypes.data for array in made]
        print(ours["image"].unsafe_buffer_pointer() in addresses, (ours["image"] == plain["image"]).all())
    """
    assert run_python(program, folder) == "True True\n"


def run_example(name, *arguments):
    return run_python(f"import runpy; runpy.run_path({str(EXAMPLES / name)!r})", *arguments)


@pytest.mark.frameworks
@pytest.mark.parametrize("name", ["mindspore", "paddle"])
def test_examples_of_heavy_frameworks(name, folder, tmp_path, monkeypatch):
    pytest.importorskip(name)
    monkeypatch.chdir(tmp_path)
    assert run_example(f"{name}_training.py", folder).count("loss") == 3


@pytest.mark.frameworks
def test_lightning_resumes_in_mid_pass_and_between_passes(folder, tmp_path, monkeypatch):
    pytest.importorskip("lightning")
    monkeypatch.chdir(tmp_path)
    whole = re.findall(r"step \d.*", run_example("lightning_resume.py", folder, 12))
    Path("last.ckpt").unlink()
    parts = "".join(run_example("lightning_resume.py", folder, steps) for steps in (3, 8, 12))
    assert (re.findall(r"step \d.*", parts), len(whole)) == (whole, 12)


def test_the_sharding_example(folder, tmp_path):
    done = torchrun(str(EXAMPLES / "sharded_resume.py"), folder, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("epoch 1 rank 1") == 4
    assert '"epoch": 2' in (tmp_path / "loader-state.json").read_text()
