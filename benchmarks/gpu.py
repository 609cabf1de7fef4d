"""Time `device="cuda"` on your JPEGs beside nvImageCodec and a DataLoader, and how the CPU back end scales."""

import argparse
import os
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import contenders
import numpy as np
import torch
from workloads import find_photos, lay_out

import pixfeed as pf

WORKERS = 16
WARM_UP_BATCHES = 32
NVIMGCODEC_SETTINGS = [(0.5, 1), (0.5, 2), (0.65, 2)]  # the fastest that were found on an H100


def wait():
    if torch.cuda.is_available():
        torch.cuda.synchronize()


def rates(one_pass, spells=3):
    """The first pass's, and the median of some spells of whole passes, a second or more each, after the second."""

    def spell(least):
        start, count = time.perf_counter(), one_pass()
        while time.perf_counter() - start < least:
            count += one_pass()
        wait()
        return count / (time.perf_counter() - start)

    first, _, *later = (spell(least) for least in (0, 0, *[1] * spells))
    return first, statistics.median(later)


def loader_for(source, steps, batch, **options):
    options |= {"batch_size": batch, "shuffle": True, "fields": ("image", "label")}
    with pf.Loader(source, steps, **options) as warm_up:  # compiles and pins memory, and shares no cache
        for _ in islice(warm_up, WARM_UP_BATCHES if "device" in options else 1):
            pass
    return pf.Loader(source, steps, **options)


def pixfeed(*arguments, **options):
    with loader_for(*arguments, **options) as loader:
        return rates(lambda: sum(len(labels) for _, labels in loader))


def nvimgcodec(arguments, hardware_share=None, count=1):
    """It only decodes, into images that it reuses, from bytes that are in memory and parsed already.

    It is faster when the GPU's JPEG engines get only a share of the work, and its CUDA decoder the rest.
    """
    from nvidia import nvimgcodec as codec

    threads, kinds = (WORKERS - 1) // count + (count > 1), codec.BackendKind
    settings = hardware_share and {
        "backends": [codec.Backend(kinds.HW_GPU_ONLY, load_hint=hardware_share), codec.Backend(kinds.HYBRID_CPU_GPU)],
        "options": f":num_cuda_streams={threads} nvjpeg_cuda_decoder:hybrid_huffman_threshold=0",
    }
    decoders = [codec.Decoder(max_num_cpu_threads=threads, **settings or {}) for _ in range(count)]
    contents, size = [Path(name).read_bytes() for name in contenders.files()], arguments.batch
    streams = list(map(codec.CodeStream, contents))
    batches = [streams[start : start + size] for start in range(0, len(streams) - size + 1, size)]
    images = [decoder.decode(batches[0]) for decoder in decoders]

    def decode(number):
        for batch in batches[number::count]:
            images[number] = decoders[number].decode(batch, images=images[number])
            assert all(image is not None for image in images[number])
        return size * len(batches[number::count])

    with ThreadPoolExecutor(count) as pool:
        return rates(lambda: sum(pool.map(decode, range(count))))[1]


def uploaded_data_loader(arguments):
    """torchvision's recipe, as an iterable of batches on the GPU."""
    from torchvision import io
    from torchvision.transforms import v2

    ending = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(pf.IMAGENET_MEAN, pf.IMAGENET_STD)]
    steps = v2.Compose([v2.RandomResizedCrop(arguments.size), v2.RandomHorizontalFlip(), *ending])
    dataset = contenders.Mapped(lambda path: steps(io.decode_image(path, mode="RGB")), contenders.files())
    options = {"num_workers": WORKERS, "persistent_workers": True, "multiprocessing_context": "fork"}
    loader = torch.utils.data.DataLoader(
        dataset, arguments.batch, True, pin_memory=torch.cuda.is_available(), **options
    )
    return lambda: ([part.to(arguments.place, non_blocking=True) for part in batch] for batch in loader)


def training(batches, arguments):
    """ResNet-50 in bfloat16, channels-last."""
    from torchvision.models import resnet50

    model = resnet50().to(arguments.place, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    torch.backends.cudnn.benchmark = True

    def step(images, labels):
        with torch.autocast(arguments.place, torch.bfloat16):
            logits = model(images.contiguous(memory_format=torch.channels_last))
        torch.nn.functional.cross_entropy(logits.float(), labels).backward()
        optimizer.step()
        optimizer.zero_grad()
        return len(labels)

    return rates(lambda: sum(step(*batch) for batch in batches()), spells=1)[1]


def report(name, measure):
    try:
        result = measure()
    except (ImportError, RuntimeError) as error:
        print(f"{name:46}did not run: {error}", flush=True)
        return
    first, later = result if isinstance(result, tuple) else (None, result)
    print(f"{name:46}{later:>12,.0f} images/s" + (f"; first pass {first:,.0f}" if first else ""), flush=True)


def compare(arguments):
    batch, size, train = arguments.batch, arguments.size, pf.recipes.imagenet_train(arguments.size)
    theirs = uploaded_data_loader(arguments)
    report("train: pixfeed", lambda: pixfeed("images", train, batch, device="cuda"))
    report("train: nvImageCodec, its defaults", lambda: nvimgcodec(arguments))
    for share, count in NVIMGCODEC_SETTINGS:
        report(f"train: nvImageCodec x {count}, {share:.0%} in hardware", partial(nvimgcodec, arguments, share, count))
    report(f"train: DataLoader, {WORKERS} workers", lambda: rates(lambda: sum(len(b[1]) for b in theirs()))[1])
    report("dino: pixfeed", lambda: pixfeed("images", pf.recipes.dino(size, size * 3 // 7), batch, device="cuda"))
    count = 3 * arguments.count
    cifar = pf.Arrays(np.random.default_rng(0).integers(0, 256, (count, 32, 32, 3), np.uint8), np.zeros(count, int))
    report(
        "cifar: pixfeed, kept on the GPU",
        lambda: pixfeed(cifar, pf.recipes.cifar(), 4 * batch, device="cuda", cache="decoded"),
    )
    for threads in (1, 2, 4, 8, 16):
        part = pf.Subset(source := pf.open("images"), range(len(source) * threads // 16))
        report(f"train: pixfeed on {threads} CPU threads", partial(pixfeed, part, train, batch, threads=threads))
    ours = loader_for("images", train, batch, device="cuda", layout="NHWC")
    images, labels = ours.peek()
    for name, batches in {
        "synthetic data": lambda: [(images.permute(0, 3, 1, 2), labels)] * len(ours),
        "pixfeed": lambda: ((images.permute(0, 3, 1, 2), labels) for images, labels in ours),
        "DataLoader": theirs,
    }.items():
        report(f"ResNet-50: {name}", lambda batches=batches: training(batches, arguments))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with JPEGs in it, at any depth")
    parser.add_argument("--count", type=int, default=16384, help="how many distinct files to make of them")
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--size", type=int, default=224)
    arguments = parser.parse_args()
    arguments.place = "cuda" if torch.cuda.is_available() else "cpu"
    name = torch.cuda.get_device_name() if torch.cuda.is_available() else "No GPU: these figures mean nothing"
    print(f"{name}; {os.cpu_count()} cores")
    photos = [path.absolute() for path in find_photos(parser, arguments.photos)]
    with tempfile.TemporaryDirectory() as root:
        lay_out(Path(root), photos, arguments.count)
        os.chdir(root)
        compare(arguments)


if __name__ == "__main__":
    main()
