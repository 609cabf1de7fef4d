"""Build the wheel, install it alone outside the checkout, and run the main job with no compiler in reach."""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

JOB = """
import importlib.util, pathlib, sys, numpy as np, pixfeed as pf
from PIL import Image
assert pf.__file__.startswith(sys.prefix) and not importlib.util.find_spec("torch")
for number in range(8):
    pathlib.Path(f"photos/{number % 2}").mkdir(parents=True, exist_ok=True)
    Image.effect_noise((300, 200), 40).convert("RGB").save(f"photos/{number % 2}/{number}.jpg")
assert (pf.decode("photos/0/0.jpg") == np.asarray(Image.open("photos/0/0.jpg"))).all()
loader = pf.Loader("photos", pf.recipes.imagenet_train(), batch_size=4, shuffle=True)
assert [batch["image"].shape for batch in loader] == [(4, 3, 224, 224)] * 2
from pixfeed import *
pairs = {number: (np.full((4, 4, 3), number, np.uint8), number) for number in range(8)}
loader = Loader(pairs, np.rot90, batch_size=8, workers=2)
assert loader.peek()["image"][:, 0, 0, 0].tolist() == list(range(8))
"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        place = Path(folder)
        subprocess.run(
            [sys.executable, "-m", "build", "--outdir", place, Path(__file__).parents[1]],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        venv.create(place / "env", with_pip=True, symlinks=True)
        programs = place / "env/bin"
        options = {"cwd": place, "check": True, "env": os.environ | {"PATH": str(programs), "PYTHONPATH": ""}}
        subprocess.run(
            [programs / "pip", "install", "--quiet", "--only-binary", ":all:", *place.glob("*.whl")], **options
        )
        subprocess.run([programs / "python", "-c", JOB], **options)
        subprocess.run([programs / "pixfeed", "check", "photos"], **options)
