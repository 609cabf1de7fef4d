import runpy
from pathlib import Path

import numpy as np
import pytest
from helpers import encode, photo_like, write

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run_example(name, files, *arguments):
        write(tmp_path, {path: encode(pixels, "PNG") for path, pixels in files.items()})
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr("sys.argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / f"{name}.py"))
        return capsys.readouterr().out

    return run_example


def test_super_resolution(run, rng):
    files = {"low/0001x4.png": photo_like(rng, 50, 60), "high/0001.png": photo_like(rng, 201, 243)}
    assert "(1, 3, 48, 48) (1, 3, 192, 192) float32" in run("super_resolution", files, "low", "high")


def test_change_detection(run, rng):
    photo = photo_like(rng, 64, 64)
    files = {"A/a.png": photo, "B/a.png": photo, "label/a.png": np.tri(64, dtype=np.uint8) * 255}
    assert "(1, 3, 256, 256) (1, 256, 256) classes [0 1]" in run("change_detection", files, ".")


def test_stitching_gives_what_the_whole_image_would(run, rng):
    scenes = [photo_like(rng, 300, 500), photo_like(rng, 100, 270)]
    run("stitching", {f"scenes/{number}.png": scene for number, scene in enumerate(scenes)}, "scenes")
    for number, scene in enumerate(scenes):
        np.testing.assert_allclose(np.load(f"scores_{number}.npy"), scene.mean(axis=2) / 255, atol=1e-5)
