"""Masks on the GPU, against the CPU's. With no GPU, the kernels run in Triton's interpreter."""

import numpy as np
import pytest
from helpers import encode, photo_like, write

import pixfeed as pf
from pixfeed.backends.cuda.backend import CudaBackend
from pixfeed.support.tensors import as_array

pytest.importorskip("triton")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter's idle lanes divide by zero

CROP = pf.RandomCrop(40, pad_if_needed=True)


@pytest.fixture
def source(tmp_path, rng):
    for number, size in enumerate([(30, 44), (52, 36)]):
        classes = rng.integers(0, 20, size, np.uint8)
        files = {f"images/{number}.png": photo_like(rng, *size), f"masks/{number}.png": classes}
        write(tmp_path, {name: encode(pixels, "PNG") for name, pixels in files.items()})
    return pf.MaskFolder(tmp_path / "images", tmp_path / "masks")


@pytest.fixture
def channels_on_gpu(monkeypatch):
    """The channel count of each output that the GPU makes."""
    counts = []
    output = CudaBackend.output

    def watched(backend, number, *arguments):
        counts.append(backend.plans[number].channels)
        return output(backend, number, *arguments)

    monkeypatch.setattr(CudaBackend, "output", watched)
    return counts


def masks_on_both(source, steps, **options):
    loaders = [
        pf.Loader(source, steps, batch_size=2, seed=1, device=device, fields=("mask",), **options)
        for device in ("cpu", "cuda")
    ]
    return [as_array(loader.peek()[0]) for loader in loaders]


@pytest.mark.parametrize(
    ("steps", "options"),
    [
        ([pf.RandomResizedCrop(24), pf.D4(), pf.ColorJitter(0.5)], {}),
        ([CROP], {"mask_dtype": "int64", "layout": "NHWC"}),
        ([pf.RandomHorizontalFlip()], {"ragged": "pad"}),
        ([pf.ClassBalancedCrop(24)], {"cache": "decoded"}),
        ([pf.FiveCrop(16, flatten=False)], {}),
        ([pf.RandomRotation(40, "bilinear"), CROP], {}),
        ([pf.ShiftScaleRotate(border_mode="reflect", p=1), pf.GridDistortion(p=1), CROP], {"mask_fill": 7}),
    ],
    ids=str,
)
def test_masks_from_files_are_made_there(source, steps, options, channels_on_gpu):
    on_cpu, on_gpu = masks_on_both(source, steps, **options)
    np.testing.assert_array_equal(on_gpu, on_cpu, strict=True)
    assert 1 in channels_on_gpu


@pytest.mark.parametrize("fill", [99, "random"])
def test_holes_in_a_mask_get_the_masks_own_fill(source, fill, channels_on_gpu):
    steps = [pf.CenterCrop(24), pf.CoarseDropout(fill=fill, fill_mask=77, p=1)]
    on_cpu, on_gpu = masks_on_both(source, steps)
    assert set(on_gpu[on_gpu >= 20].tolist()) == {77}
    np.testing.assert_array_equal(on_gpu, on_cpu, strict=True)
    assert 1 in channels_on_gpu


@pytest.mark.parametrize("step", [pf.CutMix(num_classes=2), pf.Mosaic(48)], ids=str)
def test_masks_that_are_mixed_stay_on_the_host(source, step, channels_on_gpu):
    on_cpu, on_gpu = masks_on_both(source, [CROP, step])
    np.testing.assert_array_equal(on_gpu, on_cpu, strict=True)
    assert 1 not in channels_on_gpu


def test_a_value_that_the_type_cannot_hold_is_refused_there_too(source):
    with pytest.raises(ValueError, match="which is no bool"):
        pf.Loader(source, CROP, device="cuda", mask_dtype="bool").peek()
