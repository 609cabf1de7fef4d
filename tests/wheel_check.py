"""Build the wheel, install it alone outside the checkout, and run the main job with no compiler in reach.

With --extras, which needs uv, it is installed from the wheel and from the last commit's git URL, first alone and then
with each extra alone. A feature must work with its extra, and without that say what to install.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).absolute().parents[1]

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

# A use of each extra, on the data that `check_extras` makes. It must give the first image.
FEATURES = {
    "torch": 'first(pf.Loader("photos", to="torch"))',
    "cuda": 'first(pf.Loader("photos", device="cuda")).cpu()',
    "jax": 'first(pf.Loader("photos", to="jax"))',
    "bfloat16": 'first(pf.Loader("photos", pf.ToDtype("bfloat16")))',
    "arrow": 'pf.pack(pf.open("set.parquet"), tempfile.mkdtemp(dir="."))[0]["image"]',
    "lmdb": 'pf.open("database")[0]["image"]',
    "coco": 'if_true(pf.CocoPose("coco/val", "coco/annotations/instances_val.json")[0]["mask"].any())',
    "yolo": 'with_masks(pf.open("yolo/data.yaml"))',
    "tiff": 'pf.decode("bands.tif")[..., :3]',
    "remote": 'pf.open(sys.argv[1] + "/photos")[0]["image"]',
    "s3": 'pf.open(sys.argv[2], storage_options=json.loads(sys.argv[3]))[0]["image"]',
    "ray": 'on_ray(lambda: pf.stats("photos", engine="ray") == pf.stats("photos"))',
}
FEATURE_PROGRAM = """
import importlib.util, json, sys, tempfile, numpy as np, pixfeed as pf
from PIL import Image
expected = np.asarray(Image.open("photos/a.jpg"))

def first(loader):
    return loader.peek()["image"][0].swapaxes(0, 1).swapaxes(1, 2)

def with_masks(source):
    masks = pf.Loader(source, fields=["instance_masks"]).peek()[0]
    assert source[0]["instance_masks"].any() and masks[0].any()
    return source[0]["image"]

def on_ray(agrees):
    if importlib.util.find_spec("ray"):
        import ray
        ray.init("local", num_cpus=1, include_dashboard=False, _node_ip_address="127.0.0.1", object_store_memory=10**8)
    return if_true(agrees())

def if_true(condition):
    assert condition
    return expected

np.testing.assert_array_equal(np.asarray({}, np.uint8), expected)
"""


def build_wheel(place):
    subprocess.run([sys.executable, "-m", "build", "--outdir", place, ROOT], check=True, stdout=subprocess.DEVNULL)
    return next(place.glob("*.whl"))


def run_installed(place, program, *arguments, folder, **options):
    """Run a program of the environment in `place`, with only that on the path."""
    programs = place / "env/bin"
    environment = os.environ | {"PATH": str(programs), "PYTHONPATH": ""}
    return subprocess.run([programs / program, *arguments], cwd=folder, env=environment, **options)


def run_main_job(place):
    run_installed(place, "python", "-c", JOB, folder=place, check=True)
    run_installed(place, "pixfeed", "check", "photos", folder=place, check=True)


def check_wheel(place):
    wheel = build_wheel(place)
    venv.create(place / "env", with_pip=True, symlinks=True)
    run_installed(place, "pip", "install", "--quiet", "--only-binary", ":all:", wheel, folder=place, check=True)
    run_main_job(place)


def write_data(folder):
    """The same first image in each format that needs an extra."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq
    import tifffile
    from caffe_writer import encoded_datum, write_database
    from helpers import JPEG, pillow_pixels, write
    from made_coco import write_coco

    write(folder / "photos", {"a.jpg": JPEG})
    write_coco(folder / "coco")
    labels = {"labels/a.txt": "0 .1 .1 .9 .1 .5 .8", "data.yaml": "train: images\nnames: [a]"}
    write(folder / "yolo", {"images/a.jpg": JPEG} | labels)
    pq.write_table(pa.table({"image": [JPEG]}), folder / "set.parquet")
    write_database(folder / "database", [encoded_datum(JPEG)])
    bands = np.tile(pillow_pixels(JPEG), 2)
    tifffile.imwrite(folder / "bands.tif", bands, photometric="minisblack", planarconfig="contig", compression="lzw")


def install_with_uv(place, requirement):
    """A new environment. uv links its files to a cache, so a large library is unpacked only once."""
    uv = [sys.executable, "-m", "uv", "--quiet", "--no-python-downloads"]
    subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, place / "env"], check=True)
    subprocess.run([*uv, "pip", "install", "--python", place / "env", requirement], check=True)


def check_extras(place):
    import pytest
    from servers import S3Server, WebServer, look_nowhere_else, quiet_ray

    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(extras) == {*FEATURES, "dev", "bench", "bench-gpu"}
    write_data(data := place / "data")

    def use(extra):
        with pytest.MonkeyPatch.context() as patch:
            for name, value in (quiet_ray(place) | {"TRITON_INTERPRET": "1"}).items():
                patch.setenv(name, value)
            program = FEATURE_PROGRAM.format(FEATURES[extra])
            return run_installed(place, "python", "-c", program, *urls, folder=data, capture_output=True, text=True)

    with WebServer(data) as web, pytest.MonkeyPatch.context() as patch:
        look_nowhere_else(patch)
        s3 = S3Server()
        urls = [web.url, s3.upload(data / "photos"), json.dumps(s3.options)]
        for origin in (build_wheel(place).as_uri(), f"git+{ROOT.as_uri()}"):
            install_with_uv(place, f"pixfeed @ {origin}")
            run_main_job(place)
            for extra in FEATURES:
                message = use(extra).stderr
                packages = [re.match(r"\w+", requirement)[0] for requirement in extras[extra]]
                assert re.search(rf"pip install ({'|'.join(packages)}).*\n$", message), (extra, message)
                print(f"without {extra}: {message.splitlines()[-1]}", flush=True)
            for extra in FEATURES:
                install_with_uv(place, f"pixfeed[{extra}] @ {origin}")
                done = use(extra)
                assert done.returncode == 0, (extra, done.stderr)
                print(f"{extra} works, from {origin}", flush=True)
    s3.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--extras", action="store_true", help="also try a git URL, and each extra")
    check = check_extras if parser.parse_args().extras else check_wheel
    with tempfile.TemporaryDirectory() as folder:
        check(Path(folder))
