"""The manual's code runs, its links lead somewhere, and its chart is current."""

import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torchvision.transforms.v2
from helpers import JPEG, photo_like, write
from made_coco import write_coco
from PIL import Image

import pixfeed as pf

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
GUIDES = sorted(ROOT.glob("docs/guides/*.md"))
MAKE_PICTURES = runpy.run_path(str(ROOT / "docs/guides/make_pictures.py"))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.name
)
def test_code_runs(page, folder, rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for place in ("imagenet/train", "data/val"):
        shutil.copytree(folder, place)
    shutil.copy(folder / "b/01.jpg", "cat.jpg")
    write(tmp_path, {"low/0001x4.png": Image.new("RGB", (50, 50)), "high/0001.png": Image.new("RGB", (200, 200))})
    write(tmp_path, {f"frames/diving/video_01/{number}.jpg": JPEG for number in range(15)})
    pets = {"data.yaml": "train: images\nnames: [cat]\n", "images/a.jpg": JPEG, "labels/a.txt": "0 0.5 0.5 0.4 0.4\n"}
    write(tmp_path / "pets", pets)
    images, annotations = write_coco(tmp_path)
    shutil.copytree(images, "coco/train2017")
    Path("coco/annotations").mkdir()
    shutil.copy(annotations, "coco/annotations/person_keypoints_train2017.json")
    shutil.make_archive("roboflow-export", "zip", "imagenet")
    shutil.copytree(images, "unzipped/val2017")
    shutil.make_archive("val2017", "zip", "unzipped", "val2017")
    shutil.copy(annotations, "coco/annotations/instances_val2017.json")
    shutil.make_archive("annotations_trainval2017", "zip", "coco", "annotations")
    image, v2 = photo_like(rng, 60, 80), torchvision.transforms.v2
    names = {"pf": pf, "torchvision": torchvision, "steps": pf.recipes.imagenet_train(8), "checkpoint": {}}
    names |= {
        "train": pf.open(folder),
        "transform": v2.RandomResizedCrop(8),
        "images": np.zeros((2, 3, 40, 40)),
        "seed": 0,
    }
    names |= {"image": image, "mask": image[..., 0], "boxes": [[5, 5, 50, 50]], "labels": [1]}
    for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.S):
        exec(code, names)
    assert names.keys() & {"loader", "pipeline", "val", "crops", "darken"}
    if "loader" in names and page.name != "gpu.md":  # the interpreter would take minutes over 224 pixels
        assert len(next(iter(names["loader"])))


@pytest.mark.parametrize("page", PAGES + GUIDES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_chart_is_current():
    chart = runpy.run_path(str(ROOT / "docs/make_chart.py"))["chart"]
    assert (ROOT / "docs/speed.svg").read_text() == chart(), "run docs/make_chart.py"


def test_the_gallery_is_current():
    page = runpy.run_path(str(ROOT / "docs/make_gallery.py"))["page"]
    assert (ROOT / "docs/gallery.md").read_text() == page(), "run docs/make_gallery.py"


@pytest.fixture(scope="module")
def sample_data(tmp_path_factory):
    place = tmp_path_factory.mktemp("guides")
    MAKE_PICTURES["write_sample_data"](place)
    return place


@pytest.mark.sweep
@pytest.mark.parametrize("guide", GUIDES, ids=lambda page: page.name)
def test_a_guide_runs_and_draws_its_picture(guide, sample_data):
    MAKE_PICTURES["run_guide"](guide, sample_data)
    for picture in re.findall(r"\]\((\w+\.jpg)\)", guide.read_text()):
        assert Image.open(sample_data / picture).size == Image.open(guide.parent / picture).size
