"""Do models notice? A pretrained ResNet-50's predictions on your photos, and a small network trained on MNIST."""

import argparse
import statistics
import time
from pathlib import Path

import timm
import torch
from PIL import Image, ImageOps
from torch import nn
from torchvision import transforms as v1
from workloads import find_photos

import pixfeed as pf

SEEDS, EPOCHS, BATCH = 20, 4, 64


def predictions(photos):
    model = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
    for interpolation in ("bilinear", "bicubic"):
        resize = v1.Resize(256, v1.InterpolationMode(interpolation))
        steps = v1.Compose([resize, v1.CenterCrop(224), v1.ToTensor(), v1.Normalize(pf.IMAGENET_MEAN, pf.IMAGENET_STD)])
        same, logits, pixels = 0, 0.0, 0.0
        for batch in pf.Loader(pf.Files(photos), steps, batch_size=20, to="torch"):
            upright = [ImageOps.exif_transpose(Image.open(photos[index])).convert("RGB") for index in batch["index"]]
            images = torch.stack(list(map(steps, upright)))
            with torch.inference_mode():
                ours, theirs = model(batch["image"]), model(images)
            same += int((ours.argmax(1) == theirs.argmax(1)).sum())
            logits, pixels = (
                max(logits, (ours - theirs).abs().max()),
                max(pixels, (batch["image"] - images).abs().max()),
            )
        print(f"{interpolation}: the same top-1 on {same} of {len(photos)}; inputs ±{pixels:.1e}, logits ±{logits:.1e}")


class Digits:
    def __init__(self, images, labels, transform):
        self.images, self.labels, self.transform = images, labels, transform

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return self.transform(self.images[index]), self.labels[index]


def trained(loader, seed, test):
    torch.manual_seed(seed)
    layers = [nn.Conv2d(1, 16, 5, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(800, 10)]
    model, start = nn.Sequential(*layers), time.perf_counter()
    optimizer = torch.optim.Adam(model.parameters(), 0.003)
    for _ in range(EPOCHS):
        for images, labels in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
    seconds = time.perf_counter() - start
    return 100 * float((model(test[0]).argmax(1) == test[1]).float().mean()), seconds


def training(path):
    """One core trains and one loads."""
    torch.set_num_threads(1)
    train, test = pf.open(path).split((0.8, 0.2), stratify=True)
    ending, options = [v1.ToTensor(), v1.Normalize(0.13, 0.31)], {"to": "torch", "fields": ("image", "label")}
    steps = v1.Compose([v1.RandomAffine(15, (0.1, 0.1), (0.9, 1.1)), *ending])
    held_out = pf.Loader(test, ending, batch_size=len(test), **options).peek()
    images = [Image.fromarray(sample["image"][..., 0]) for sample in train]
    dataset = Digits(images, train.labels().tolist(), steps)
    workers = {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": "fork"}
    loaders = {
        "torchvision": lambda _: torch.utils.data.DataLoader(dataset, BATCH, shuffle=True, **workers),
        "pixfeed": lambda seed: pf.Loader(
            train, steps, batch_size=BATCH, shuffle=True, seed=seed, threads=1, **options
        ),
    }
    loaders["pixfeed"](0).peek()  # loads the kernels
    for name, make in loaders.items():
        scores, seconds = zip(*(trained(make(seed), seed, held_out) for seed in range(SEEDS)), strict=True)
        spread = f"{statistics.mean(scores):.2f}% ± {statistics.stdev(scores):.2f}"
        print(f"{name}: {spread} of {len(test):,} held out, in {statistics.median(seconds):.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="a folder with JPEGs in it, at any depth")
    parser.add_argument("--mnist", type=Path, help="a folder with IDX files")
    arguments = parser.parse_args()
    if arguments.photos:
        predictions(find_photos(parser, arguments.photos))
    if arguments.mnist:
        training(arguments.mnist)
