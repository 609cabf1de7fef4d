"""Time pf.DataLoader beside torch's, on the same data sets and with the same arguments.

    python benchmarks/one_line.py PHOTOS [ROW ...]

The two take turns, an epoch at a time. A figure is the median of the epochs after the first two. pixfeed keeps no
pixels between epochs, since torch cannot; --keep-pixels gives it its default cache.
"""

import argparse
import random
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import torch
from PIL import Image, ImageFilter
from torch.utils import data
from torchvision import datasets
from torchvision import transforms as v1
from torchvision.transforms import v2
from workloads import find_photos, lay_out

import pixfeed as pf

COUNT = 768
EPOCHS = 5
BATCH = 64
FINISH = [v1.RandomHorizontalFlip(), v1.ToTensor(), v1.Normalize(pf.IMAGENET_MEAN, pf.IMAGENET_STD)]
TRAIN = v1.Compose([v1.RandomResizedCrop(224), *FINISH])
ROWS = {}


def row(function):
    """A row's function is given the folder of photos. It returns a data set, or that and the loaders' arguments."""
    ROWS[function.__name__.replace("_", "-")] = function
    return function


class HomeMade(data.Dataset):
    def __init__(self, folder, transform=TRAIN, before=lambda image: image, after=lambda image: image):
        self.paths = sorted(folder.rglob("*.jpg"))
        self.transform = transform
        self.before = before
        self.after = after

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        image = self.before(Image.open(self.paths[index]).convert("RGB"))
        return self.after(self.transform(image)), index


class Computed(data.Dataset):
    def __init__(self, function, count):
        self.function = function
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.function(index)


class Blur:
    def __call__(self, image):
        return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))


class TwoCrops:
    def __init__(self, transform):
        self.transform = transform

    def __call__(self, image):
        return [self.transform(image), self.transform(image)]


COLOUR = [v1.RandomApply([v1.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8), v1.RandomGrayscale(0.2)]
BLURRING = v1.Compose([v1.RandomResizedCrop(224, (0.2, 1)), *COLOUR, v1.RandomApply([Blur()]), *FINISH])


def of_arrays(kind, shape, transform):
    """torchvision's own readers take only the whole data sets."""
    dataset = object.__new__(kind)
    pixels = np.random.default_rng(0).integers(0, 256, (10_000, *shape), np.uint8)
    dataset.data = torch.from_numpy(pixels) if kind is datasets.MNIST else pixels
    dataset.targets = [index % 10 for index in range(len(pixels))]
    dataset.transform = transform
    dataset.target_transform = None
    return dataset


@row
def image_folder(folder):
    return datasets.ImageFolder(folder, TRAIN)


@row
def timm_recipe(folder):
    from timm.data import create_transform

    options = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel", "interpolation": "bicubic"}
    return datasets.ImageFolder(folder, create_transform(224, is_training=True, **options))


@row
def target_transform(folder):
    return datasets.ImageFolder(folder, TRAIN, lambda label: label + 1)


@row
def own_data_set(folder):
    return HomeMade(folder)


@row
def own_blur(folder):
    return datasets.ImageFolder(folder, BLURRING)


@row
def two_crops(folder):
    return datasets.ImageFolder(folder, TwoCrops(BLURRING))


@row
def own_collate(folder):
    mix = v2.MixUp(num_classes=1000)
    return image_folder(folder), {"collate_fn": lambda items: mix(*data.default_collate(items))}


@row
def stacking_collate(folder):
    return image_folder(folder), {"collate_fn": lambda items: {"pixel_values": torch.stack([x for x, _ in items])}}


@row
def own_crop_first(folder):
    return HomeMade(folder, before=lambda image: image.crop((8, 8, image.width - 8, image.height - 8)))


@row
def own_step_last(folder):
    return datasets.ImageFolder(folder, v1.Compose([TRAIN, lambda image: image + 0.1 * torch.rand(())]))


@row
def cifar(folder):
    return of_arrays(datasets.CIFAR10, (32, 32, 3), v1.Compose([v1.RandomCrop(32, 4), *FINISH]))


@row
def cifar_own_step(folder):
    steps = [v1.RandomCrop(32, 4), *FINISH, lambda image: image + 0.1 * torch.rand(())]
    return of_arrays(datasets.CIFAR10, (32, 32, 3), v1.Compose(steps))


@row
def cifar_own_data_set(folder):
    pixels = np.zeros((10_000, 32, 32, 3), np.uint8)
    transform = v1.Compose([v1.RandomCrop(32, 4), *FINISH])
    return Computed(lambda index: (transform(Image.fromarray(pixels[index])), index), len(pixels))


@row
def mnist(folder):
    return of_arrays(datasets.MNIST, (28, 28), v1.Compose([v1.ToTensor(), v1.Normalize(0.13, 0.31)]))


@row
def slow_arrays(folder):
    pixels = np.zeros((10_000, 28, 28), np.uint8)
    transform = v1.ToTensor()
    return Computed(lambda index: (transform(pixels[index]), index), len(pixels))


@row
def accelerate(folder):
    from accelerate import Accelerator

    return image_folder(folder), {"prepare": Accelerator(cpu=True).prepare}


@row
def torch_dataset(folder):
    """As Trainer builds its loader."""
    dataset = image_folder(folder)
    return dataset, {"ours": partial(pf.TorchDataset, dataset, fields=("image", "label"))}


@row
def slow_photos(folder):
    return HomeMade(folder, after=torch.abs)


@row
def slow_python(folder):
    return Computed(lambda index: (np.full((3, 64, 64), sum(random.random() for _ in range(20_000))), index), COUNT)


@row
def slow_tensors(folder):
    images = torch.rand(4096, 3, 32, 32)
    return Computed(lambda index: (images[index], index), len(images))


@row
def tensor_dataset(folder):
    return data.TensorDataset(torch.rand(20_000, 16), torch.arange(20_000))


def processor_seconds():
    """Of this process and all its workers, whether or not they have ended."""
    process = psutil.Process()
    return sum(process.cpu_times()[:4]) + sum(sum(child.cpu_times()[:2]) for child in process.children())


def compare(name, folder, options, clock, cache):
    made = ROWS[name](folder)
    dataset, own_options = made if isinstance(made, tuple) else (made, {})
    prepare = own_options.pop("prepare", lambda loader: loader)
    ours = own_options.pop("ours", None)
    arguments = {"batch_size": BATCH, "shuffle": True, **options, **own_options}
    make = partial(data.DataLoader, ours(cache=cache)) if ours else partial(pf.DataLoader, dataset, cache=cache)
    loaders = [prepare(make(**arguments)), prepare(data.DataLoader(dataset, **arguments))]
    rates = [[], []]
    for _ in range(EPOCHS):
        for loader, its_rates in zip(loaders, rates, strict=True):
            start = clock()
            for _ in loader:
                pass
            its_rates.append(len(dataset) / (clock() - start))
    pixfeeds, torchs = (statistics.median(its_rates[2:]) for its_rates in rates)
    print(f"{name:18}{pixfeeds:10,.0f}{torchs:10,.0f}{pixfeeds / torchs:8.2f}x", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path, help="a folder with JPEGs in it")
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}")
    parser.add_argument("--workers", type=int, default=2, help="num_workers, for both")
    parser.add_argument("--fresh-workers", action="store_true", help="start them anew for each epoch")
    parser.add_argument("--processor-time", action="store_true", help="count that, and not the time that passes")
    parser.add_argument("--keep-pixels", action="store_true", help='cache="auto" in place of "index"')
    arguments = parser.parse_intermixed_args()
    options = {"num_workers": arguments.workers}
    options["persistent_workers"] = bool(arguments.workers) and not arguments.fresh_workers
    photos = find_photos(parser, arguments.photos)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        lay_out(folder, photos, COUNT)
        print(f"{'samples a second':18}{'pixfeed':>10}{'torch':>10}")
        clock = processor_seconds if arguments.processor_time else time.perf_counter
        for name in arguments.rows or ROWS:
            compare(name, folder, options, clock, "auto" if arguments.keep_pixels else "index")


if __name__ == "__main__":
    main()
