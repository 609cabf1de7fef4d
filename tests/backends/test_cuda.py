"""The CUDA back end against the CPU's, through the loader. With no GPU, the kernels run in Triton's interpreter."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
import torch
from decoders.test_png import random_png
from helpers import assert_same, encode, end_other_loaders, photo_like, pillow_pixels, run_python, save_jpeg
from jpeg_writer import GREY, S420, S422, S440, S444, write_jpeg
from made_coco import write_coco

import pixfeed as pf
from pixfeed.backends.cuda.tasks import KERNELS, MOVE, kernel_of, key_of
from pixfeed.backends.cuda.waves import Staging
from pixfeed.plan.primitives import EqualizeTiles
from pixfeed.tools.cropping import crop_on_device

pytest.importorskip("triton")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter's idle lanes divide by zero
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
COMPILED = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}


def leaves(value):
    """The tensors in a field, however they are nested."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [leaf for part in value for leaf in leaves(part)]
    return [value]


def difference(source, steps, passes=1, **options):
    """Between the two back ends' images, value by value. Every other field must be the same."""
    options = {"batch_size": 64, "ragged": "list", "to": "torch", "repeat": passes} | options
    on_gpu = pf.Loader(source, steps, device="cuda", seed=0, **options)
    on_cpu = pf.Loader(source, steps, device="cpu", seed=0, **options)
    differences = []
    for ours, expected in zip(on_gpu, on_cpu, strict=True):
        assert ours.keys() == expected.keys()
        for name in expected:
            for one, other in zip(leaves(ours[name]), leaves(expected[name]), strict=True):
                assert one.shape == other.shape
                assert one.dtype == other.dtype
                assert one.is_cuda == torch.cuda.is_available()
                if name == "image":
                    differences.append((one.cpu().double() - other.double()).abs().ravel())
                else:
                    assert torch.equal(one.cpu(), other)
    return torch.cat(differences)


def files_of(tmp_path, contents):
    for number, content in enumerate(contents):
        (tmp_path / f"{number:02}.jpg").write_bytes(content)
    return tmp_path


@pytest.fixture(scope="module")
def jpegs(tmp_path_factory):
    """Each sampling and orientation, grey, restarts, own tables, tiny sizes, and files for Pillow."""
    rng = np.random.default_rng(0)
    contents = []
    for number, size in enumerate([(37, 53), (64, 48), (17, 70), (33, 33), (9, 4), (1, 1), (50, 3), (41, 100)] * 2):
        image = photo_like(rng, *size)
        options = {
            "subsampling": number % 3,
            "optimize": number % 2 == 0,
            "restart_marker_blocks": number % 5,
            "quality": 50 + 3 * number,
        }
        contents.append(save_jpeg(image[..., 0] if number % 7 == 3 else image, orientation=number % 8 + 1, **options))
    contents += [write_jpeg(rng, 32, 32, S440), save_jpeg(image, progressive=True)]
    contents += [encode(image, "PNG"), encode(image, "WEBP")]
    return files_of(tmp_path_factory.mktemp("jpegs"), contents)


def test_jpegs_are_bit_exact(jpegs):
    loader = pf.Loader(jpegs, device="cuda", batch_size=64, ragged="list", layout="NHWC")
    for image, path in zip(loader.peek()["image"], sorted(jpegs.iterdir()), strict=True):
        assert_same(image.cpu().numpy(), pillow_pixels(path.read_bytes()))
    assert "pixfeed's for 19 files" in loader.explain()


@pytest.mark.parametrize("cache", ["index", "decoded"])
@pytest.mark.sweep
def test_windows_of_jpegs_are_bit_exact_on_every_pass(cache, jpegs):
    steps = pf.RandomResizedCrop(12, (0.02, 0.5))
    assert difference(jpegs, steps, passes=2, cache=cache, shuffle=True).max() == 0


@pytest.mark.sweep
def test_random_coefficients_and_huffman_tables(rng, tmp_path):
    contents = [
        write_jpeg(rng, 19, 21, sampling, restart=restart)
        for sampling in (GREY, S444, S422, S440, S420)
        for restart in (0, 1)
    ]
    assert difference(files_of(tmp_path, contents), []).max() == 0


@pytest.mark.sweep
def test_mutated_files_give_the_cpus_pixels(rng, tmp_path):
    good = save_jpeg(photo_like(rng, 16, 24), quality=60)
    contents = []
    while len(contents) < 60:
        data = bytearray(good)
        data[rng.integers(20, len(data))] = rng.integers(256)
        with suppress(pf.SampleError):
            if pf.decode(bytes(data)).size < 5000:
                contents.append(bytes(data))
    assert difference(files_of(tmp_path, contents), []).max() == 0


@pytest.mark.sweep
def test_real_photos(real_data):
    paths = sorted(real_data.glob("photos/*/*"))[:: 1 if torch.cuda.is_available() else 40]
    assert difference(pf.Files(paths), pf.RandomCrop(50)).max() == 0


def test_damaged_files_are_reported_as_on_the_cpu(rng, tmp_path):
    good = save_jpeg(photo_like(rng, 24, 24))
    for bad in (good[:-60] + good[-2:], b"", b"<html>"):
        messages = []
        for device in ("cuda", "cpu"):
            with pytest.raises(pf.SampleError) as caught:
                pf.Loader(files_of(tmp_path, [good, bad]), pf.CenterCrop(2), device=device, batch_size=2).peek()
            messages.append(str(caught.value))
        assert messages[0] == messages[1]


def test_coefficients_that_could_overflow_go_to_pillow(rng, tmp_path):
    data = bytearray(save_jpeg(rng.integers(0, 256, (8, 8), np.uint8), quality=100))
    table = data.index(b"\xff\xdb") + 5
    data[table : table + 64] = b"\xff" * 64
    image = pf.Loader(files_of(tmp_path, [bytes(data)]), device="cuda", layout="NHWC").peek()["image"][0]
    assert_same(image.cpu().numpy(), pillow_pixels(bytes(data)))


def arrays(dtype="uint8", channels=3, count=4):
    rng = np.random.default_rng(1)
    scale = {"uint8": 1, "uint16": 257, "float32": 1 / 255}[dtype]
    images = [
        (photo_like(rng, *rng.integers(20, 60, 2), channels) * np.float64(scale)).astype(dtype) for _ in range(count)
    ]
    images[1] = np.moveaxis(np.moveaxis(images[1], 2, 0).copy(), 0, 2)
    return pf.Arrays(images, np.arange(count))


EXACT = [
    *(
        [pf.RandomHorizontalFlip(), pf.RandomCrop(70, 3, True, 0, mode), pf.RandomVerticalFlip()]
        for mode in ("constant", "edge", "reflect", "symmetric")
    ),
    *(
        [pf.RandomHorizontalFlip(), pf.RandomResizedCrop((9, 70), interpolation=kind), pf.RandomVerticalFlip()]
        for kind in ("nearest", "bilinear", "bicubic", "lanczos", "box", "hamming")
    ),
    [pf.RandomAffine(90, (0.2, 0.2), (0.5, 2), 10)],
    [pf.RandomPosterize(3), pf.RandomInvert(), pf.RandomEqualize(0.8), pf.RandomCrop(9)],
    [pf.RandomErasing(1), pf.TenCrop(15)],
]
CLOSE = [
    [pf.RandomRotation(60, "bilinear", True)],
    [pf.RandomAffine(90, None, (0.3, 0.9), 10, "bilinear")],
    [pf.RandomAffine(90, None, (0.1, 2), 10, "bicubic"), pf.RandomCrop(19)],
    [pf.Resize((100, 130)), pf.RandomPerspective(0.5, 1)],
    [pf.RandomPerspective(0.5, 1), pf.Resize(4)],
    *([pf.ColorJitter(**{name: 0.5}), pf.RandomCrop(15)] for name in ("brightness", "contrast", "saturation", "hue")),
    [pf.Grayscale()],
    [pf.RandomAutocontrast(1)],
    [pf.RandomAdjustSharpness(3, 1), pf.RandomCrop(19)],
    [pf.GaussianBlur((5, 45), (0.1, 9)), pf.RandomCrop(15)],
    [pf.GaussianNoise(), pf.RandomCrop(15)],
    [pf.RandomErasing(1, value="random")],
]


@pytest.mark.parametrize("steps", EXACT + CLOSE, ids=lambda steps: "+".join(type(step).__name__ for step in steps))
@pytest.mark.parametrize(("dtype", "level"), [("uint8", 1), ("uint16", 1), ("float32", 1e-4)])
@pytest.mark.sweep
def test_each_primitive_is_within_a_level(steps, dtype, level):
    if steps in EXACT and dtype == "uint8":
        allowed = 0
    elif dtype == "uint16":
        allowed = 2 * level
    else:
        allowed = level
    assert difference(arrays(dtype), steps).max() <= allowed


@pytest.mark.parametrize("channels", [1, 5])
def test_any_number_of_channels(channels):
    steps = [
        pf.Pad(2, np.arange(channels)),
        pf.RandomSolarize(99),
        pf.RandomEqualize(),
        pf.RandomRotation(30, "bilinear", fill=9),
    ]
    if channels == 1:
        steps.append(pf.Grayscale(3))
    assert difference(arrays(channels=channels), steps).max() <= 1


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "uint8"])
@pytest.mark.parametrize(("layout", "ragged"), [("NCHW", "error"), ("NHWC", "pad")])
def test_types_and_layouts(dtype, layout, ragged):
    steps = [pf.Normalize((0.1, 0.2, 0.3), 0.01), pf.ToDtype(dtype)]
    if ragged == "error":
        steps.insert(0, pf.RandomCrop(20))
    assert difference(arrays(), steps, layout=layout, ragged=ragged).max() == 0


@pytest.mark.parametrize(
    "steps",
    [
        pf.recipes.dino(16, 8, 2),
        [
            pf.RandomResizedCrop(20),
            pf.RandAugment(),
            pf.TrivialAugmentWide(),
            pf.Normalize(0, 1),
            pf.RandomErasing(),
            pf.MixUp(),
        ],
        [
            pf.Resize((20, 20)),
            pf.RandomChoice([pf.MixUp(), pf.CutMix(), pf.RandomInvert()]),
            pf.RandomCrop(9),
            pf.Normalize(0, 1),
        ],
        [pf.Resize(20), pf.Mosaic(24), pf.ColorJitter(0.5), pf.CutMix(), pf.Normalize(0, 1)],
        [pf.Clahe(), pf.Resize(10), pf.Normalize(0, 1)],
    ],
)
@pytest.mark.sweep
def test_whole_recipes(steps):
    assert difference(arrays(count=6), steps, passes=4).mean() < 0.05 / 255


@pytest.mark.sweep
def test_targets_and_maps_are_the_cpus(tmp_path):
    images, annotations = write_coco(tmp_path)
    assert difference(pf.Coco(images, annotations), [pf.RandomCrop(30), pf.RandomHorizontalFlip()]).max() == 0
    assert (
        difference(pf.CocoPose(images, annotations), pf.recipes.openpose(16, "caffe"), ragged="error").max() <= 1 / 256
    )


def test_a_step_for_the_cpu_splits_the_plan():
    steps = [pf.Resize(9), pf.Map(lambda sample, rng: sample | {"image": sample["image"][::-1]}), pf.RandomInvert()]
    assert difference(arrays(), steps).max() == 0
    places = [
        re.findall(r"\[(c\w+).*\]$", pf.Loader(arrays(), own, device="cuda", seed=0).explain(), re.M)
        for own in (steps, steps[:1])
    ]
    assert places == [["cpu", "cpu", "cpu", "cpu", "cuda"], ["cpu", "cuda", "cuda"]]


def test_an_operation_that_the_gpu_lacks_runs_on_the_host():
    class OwnClahe(pf.Step):
        def draw(self, rng, images):
            return [EqualizeTiles(4.0, 2, 2)]

    assert difference(arrays(channels=1), [OwnClahe()]).max() == 0


def test_decoded_pixels_stay_on_the_device():
    images = np.random.default_rng(0).integers(0, 256, (10, 8, 8, 3), np.uint8)
    expected = images.copy()
    loader = pf.Loader(pf.Arrays(images), device="cuda", batch_size=10, cache="decoded", layout="NHWC")
    assert_same(loader.peek()["image"].cpu().numpy(), expected)
    images[:] = 0
    assert_same(loader.peek()["image"].cpu().numpy(), expected)
    assert "10 hits in 20 reads" in loader.explain()


@pytest.mark.sweep
def test_waves_and_sources_that_are_too_large(jpegs, monkeypatch):
    monkeypatch.setattr("pixfeed.backends.cuda.waves.WORK_BYTES", 20_000)
    steps = [pf.RandomResizedCrop(8, (0.9, 1)), pf.FiveCrop(5), pf.ToDtype("bfloat16")]
    assert difference(jpegs, steps, ragged="error", batch_size=10, cache="decoded").max() == 0


def test_pngs_are_decoded_on_the_host(rng):
    files = [(random_png(rng), 0) for _ in range(12)]
    assert difference(files, [pf.RandomResizedCrop(4)], ragged="error", batch_size=12).max() == 0


def test_launches_do_not_grow_with_the_batch(monkeypatch):
    end_other_loaders()
    names = []
    original = Staging.run

    def run(staging):
        result = original(staging)
        names.extend(KERNELS[kernel_of(key)] for key in staging._keys[: staging._fields["launch_count"]])
        return result

    monkeypatch.setattr(Staging, "run", run)
    file = save_jpeg(np.zeros((16, 16, 3), np.uint8))
    for count in (1, 12):
        pf.Loader([(file, 0)] * count, pf.recipes.imagenet_train(2), device="cuda", batch_size=count).peek()
    assert names == ["entropy", "transform", "to_rgb", "weigh", "weigh", "move"] * 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.uint8])
def test_random_crop_draws_as_on_the_cpu(dtype):
    x = (torch.arange(3 * 2 * 9 * 8).reshape(3, 2, 9, 8) % 251).to(dtype).transpose(2, 3)
    for shape in ([3], [8, 4], [1, 2, 9]):
        out = pf.random_crop(x.cuda(), shape, 5)[0] if torch.cuda.is_available() else crop_on_device(x, shape, 5)
        assert torch.equal(out.cpu(), pf.random_crop(x, shape, 5)[0])


@pytest.mark.sweep
def test_every_kernel_compiles_for_ampere_and_hopper(tmp_path):
    program = """
        from pixfeed.backends.cuda.kernels import compiled
        from pixfeed.backends.cuda.tasks import CONVOLVE, KERNELS, MOVE, key_of

        cases = [(kernel, 0, 0) for kernel in range(MOVE)]
        cases += [(kernel, n, n) for kernel in range(MOVE, len(KERNELS)) for n in range(3)]
        cases += [(MOVE, n % 3, (n + 2) % 5) for n in range(5)] + [(CONVOLVE, 0, 2)]
        for case in cases:
            for capability in (80, 90):
                print(len(compiled(key_of(0, *case), capability).asm["cubin"]))
    """
    sizes = run_python(program, env=COMPILED | {"TRITON_CACHE_DIR": str(tmp_path)}, timeout=900).split()
    assert len(sizes) == 2 * (MOVE + 3 * (len(KERNELS) - MOVE) + 6)
    assert min(map(int, sizes)) > 1000


def test_an_error_in_a_launch_reaches_the_caller():
    from pixfeed.backends.cuda.device import Device

    driver = Device("cuda:0").driver
    move = key_of(0, MOVE, 0, 0)
    driver.load({move})
    end_other_loaders()
    good = driver.calls["kernels"][move].item()
    driver.calls["kernels"][move] = 0 if torch.cuda.is_available() else key_of(0, len(KERNELS), 0, 0), *good[1:]
    try:
        with pytest.raises((RuntimeError, IndexError), match=r"CUDA error|out of range"):
            difference(arrays(), [])
    finally:
        driver.calls["kernels"][move] = good
    assert difference(arrays(), []).max() == 0


def test_with_no_gpu_it_is_an_error():
    program = """
        import numpy as np, pixfeed as pf
        try:
            pf.Loader(pf.Arrays(np.zeros((1, 2, 2), np.uint8)), device="cuda")
        except RuntimeError as error:
            print(error)
    """
    assert "needs a CUDA GPU" in run_python(program, env=COMPILED | {"CUDA_VISIBLE_DEVICES": ""})
    for options in ({"device": "tpu"}, {"device": "cuda:x"}, {"device": "cuda", "to": "numpy"}):
        with pytest.raises(ValueError, match="must be"):
            pf.Loader(arrays(), **options)


@needs_gpu
def test_batches_are_safe_with_a_slow_consumer_on_another_stream(folder):
    steps = pf.recipes.imagenet_train()
    options = {"batch_size": 3, "repeat": 5, "fields": ("image",)}
    expected = [images.double().sum().item() for [images] in pf.Loader(folder, steps, to="torch", **options)]
    sums = []
    with torch.cuda.stream(torch.cuda.Stream()):
        for [images] in pf.Loader(folder, steps, device="cuda", **options):
            torch.cuda._sleep(20_000_000)
            sums.append(images.double().sum())
    torch.cuda.synchronize()
    assert [total.item() for total in sums] == pytest.approx(expected)


@needs_gpu
def test_loaders_with_many_threads_share_the_gpu(folder):
    def run(seed):
        source = pf.Concat([pf.open(folder)] * 20)
        steps = [pf.RandomResizedCrop(64 + seed), pf.RandomHorizontalFlip()]
        return difference(source, steps, 3, ragged="error", batch_size=50, threads=8, shuffle=True, seed=seed).max()

    with ThreadPoolExecutor(3) as pool:
        assert max(pool.map(run, range(12))) == 0


@needs_gpu
def test_new_loaders_reuse_the_memory_of_old_ones(folder):
    def reserved_after_a_loader():
        with pf.Loader(folder, pf.recipes.imagenet_eval(), device="cuda", batch_size=30) as loader:
            loader.peek()
        return torch.cuda.memory_reserved()

    end_other_loaders()
    sizes = [reserved_after_a_loader() for _ in range(40)]
    assert sizes[-1] <= sizes[3]


@needs_gpu
def test_the_callers_stream_stays_current(folder):
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        for _ in pf.Loader(folder, [pf.Resize((8, 8)), pf.MixUp()], device="cuda", batch_size=4):
            assert torch.cuda.current_stream() == stream


@needs_gpu
def test_memory_is_bounded_with_one_huge_file(rng, tmp_path):
    contents = [save_jpeg(photo_like(rng, *size)) for size in [(4000, 6000), *[(300, 400)] * 15]]
    loader = pf.Loader(files_of(tmp_path, contents), pf.recipes.imagenet_eval(), device="cuda", batch_size=4)
    peaks = []
    torch.cuda.reset_peak_memory_stats()
    for _ in range(20):
        list(loader)
        peaks.append(torch.cuda.max_memory_allocated())
    assert peaks[-1] < 1.7e9


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there is no second GPU")
def test_a_second_gpu(folder):
    first, second = (
        pf.Loader(folder, pf.recipes.imagenet_train(), device=d, batch_size=8).peek()["image"]
        for d in ("cuda:0", "cuda:1")
    )
    assert second.device.index == 1
    assert torch.equal(first.cpu(), second.cpu())
