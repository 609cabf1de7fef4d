"""Mosaics and other collages on the GPU, against the CPU's. With no GPU, the kernels run in Triton's interpreter."""

import numpy as np
import pytest
from backends.test_cuda import arrays, difference
from helpers import encode, photo_like, write

import pixfeed as pf
from pixfeed.backends.cuda import collages
from pixfeed.steps.barriers.overlay import CopyPaste, MixUpObjects
from pixfeed.steps.yolo import YoloWarp

pytest.importorskip("triton")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter's idle lanes divide by zero

FIELDS = {name: name for name in ("image", "boxes", "instance_masks")}


@pytest.fixture
def painted(monkeypatch):
    """The numbers of the pictures that the GPU paints."""
    numbers = []
    paint = collages._Painter.paint

    def watched(painter, pictures, *arguments):
        numbers.extend(pictures)
        return paint(painter, pictures, *arguments)

    monkeypatch.setattr(collages._Painter, "paint", watched)
    return numbers


def triangles(folder, rng, kind="PNG", count=3):
    """Files that each have an outline. The interpreter takes seconds over a JPEG."""
    for number in range(count):
        image = encode(photo_like(rng, *rng.integers(12, 17, 2)), kind)
        outline = " ".join(map(str, rng.uniform(0, 1, 6)))
        write(folder, {f"images/{number}.{kind.lower()}": image, f"labels/{number}.txt": f"0 {outline}\n"})
    return pf.Yolo(folder)


@pytest.mark.parametrize("kind", ["PNG", pytest.param("JPEG", marks=pytest.mark.sweep)])
def test_a_mosaic_with_resizes_and_flips_has_the_same_bits(tmp_path, rng, painted, kind):
    steps = [pf.Mosaic(32), YoloWarp(16), pf.RandomHorizontalFlip()]
    assert difference(triangles(tmp_path, rng, kind, count=2), steps, ragged="error", fields=FIELDS).max() == 0
    assert set(painted) == {0, 1}


@pytest.mark.sweep
@pytest.mark.parametrize(("options", "passes"), [({}, 2), ({"degrees": 30, "mixup": 0.6, "copy_paste": 1}, 1)])
def test_the_yolo_recipe(tmp_path, rng, painted, options, passes):
    steps = pf.recipes.yolo(16, **options)
    assert difference(triangles(tmp_path, rng, count=2), steps, passes, cache="decoded", fields=FIELDS).mean() < 0.2
    assert painted


@pytest.mark.sweep
def test_second_photos_are_painted_there_too_and_masks_follow(rng, painted):
    images, others = rng.integers(0, 256, (2, 3, 12, 14, 3), np.uint8)
    source = pf.Arrays(images, after=others, mask=images[..., 0])
    assert difference(source, [pf.Mosaic(20), pf.CenterCrop(16)], field_kinds={"after": "photo"}).max() == 0
    assert painted.count(0) >= 2


@pytest.mark.sweep
def test_cut_outs_have_the_same_bits(tmp_path, rng, painted):
    assert difference(triangles(tmp_path, rng), [pf.Resize((20, 24)), CopyPaste(1, 2)], fields=FIELDS).max() == 0
    assert painted


@pytest.mark.sweep
@pytest.mark.parametrize(("dtype", "level"), [("uint8", 1), ("uint16", 1), ("float32", 1e-6)])
def test_fills_slants_and_blends_in_every_type(dtype, level, painted):
    fill = {"uint8": 200, "uint16": 60_000, "float32": 0.9}[dtype]
    steps = [pf.Mosaic(40), pf.RandomRotation(30, fill=fill), MixUpObjects(p=0.7)]
    assert (difference(arrays(dtype, count=3), steps) > level).double().mean() < 0.002  # nearest pixels may tie
    assert painted


@pytest.mark.sweep
def test_pieces_from_an_earlier_stage_and_canvases_of_several_sizes(painted, monkeypatch):
    monkeypatch.setattr(collages, "_VALUES_AT_ONCE", 1)
    steps = [pf.CenterCrop(16), pf.CutMix(), pf.RandomResize(8, 14), pf.Mosaic(p=0.8)]
    assert difference(arrays(), steps).max() == 0
    assert painted


@pytest.mark.sweep
def test_pieces_that_are_too_large_for_a_wave_are_made_on_the_cpu(painted, monkeypatch):
    monkeypatch.setattr(collages._Painter, "_fill", lambda *arguments: 0)
    assert difference(arrays("uint16"), pf.Mosaic(30)).max() == 0
    assert painted


def test_what_the_gpu_cannot_paint_stays_on_the_cpu(painted, monkeypatch):
    assert difference(arrays(), [pf.Mosaic(30), pf.Clahe()]).max() == 0
    monkeypatch.setattr(collages, "_VALUES_AT_ONCE", 100)
    assert difference(arrays(), pf.Mosaic(30)).max() == 0
    assert not painted


@pytest.mark.sweep
def test_a_bad_partner_is_named_or_replaced(tmp_path, rng):
    files = {f"{number}.png": encode(photo_like(rng, 16, 16), "PNG") for number in range(4)}
    write(tmp_path, files | {"3.png": files["3.png"][:-100]})
    mosaic = pf.Mosaic(32, (0.5, 0.5))
    with pytest.raises(pf.SampleError, match=r"3\.png"):
        pf.Loader(tmp_path, mosaic, batch_size=3, device="cuda", seed=0).peek()
    assert difference(tmp_path, mosaic, on_error="replace").max() == 0
