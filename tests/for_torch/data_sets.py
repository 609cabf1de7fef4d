"""Data sets and transforms in the styles that training scripts have."""

import random
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageFilter
from torch.utils.data import Dataset
from torchvision import datasets
from torchvision import transforms as v1

FIXED = v1.Compose([v1.Resize(24), v1.CenterCrop(20), v1.ToTensor(), v1.Normalize((0.5,) * 3, (0.25,) * 3)])
RANDOM = v1.Compose([v1.RandomResizedCrop(20), v1.RandomHorizontalFlip(), v1.ToTensor()])


def assert_alike(ours, theirs, tolerance=0.02):
    """The same nest of types, with values that are within a level."""
    assert type(ours) is type(theirs)
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        assert_alike(list(ours.values()), list(theirs.values()), tolerance)
    elif isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs)
        for one, other in zip(ours, theirs, strict=True):
            assert_alike(one, other, tolerance)
    elif isinstance(theirs, torch.Tensor | np.ndarray | Image.Image):
        one, other = (torch.as_tensor(np.array(x) if isinstance(x, Image.Image) else x) for x in (ours, theirs))
        is_bytes = other.dtype == torch.uint8
        torch.testing.assert_close(one, other, atol=1 if is_bytes else tolerance * other.is_floating_point(), rtol=0)
    else:
        assert ours == theirs


class HomeMade(Dataset):
    def __init__(self, folder, transform=FIXED):
        self.paths = sorted(Path(folder).rglob("*.jpg"))
        self.transform = transform

    def __len__(self):
        return len(self.paths)

    def load(self, index):
        return Image.open(self.paths[index]).convert("RGB")

    def __getitem__(self, index):
        return {"pixels": self.transform(self.load(index)), "meta": (self.paths[index].name, index / 2)}


class CropsFirst(HomeMade):
    def load(self, index):
        return super().load(index).crop((2, 2, 30, 30))


class WithIndex(datasets.ImageFolder):
    def __getitem__(self, index):
        image, label = super().__getitem__(index)
        return image, label, index


class Wrapper(Dataset):
    """Gives a split its own transform."""

    def __init__(self, dataset, transform):
        self.dataset = dataset
        self.transform = transform

    def __len__(self):
        return len(self.dataset)

    def __getitem__(self, index):
        image, label = self.dataset[index]
        return self.transform(image), label


class TwoCrops:
    def __init__(self, transform):
        self.transform = transform

    def __call__(self, image):
        return [self.transform(image), self.transform(image)]


class Blur:
    def __init__(self, least=1.0, most=1.0):
        self.radii = least, most

    def __call__(self, image):
        return image.filter(ImageFilter.GaussianBlur(random.uniform(*self.radii)))


class Function(Dataset):
    def __init__(self, function, count=12):
        self.function = function
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.function(index)


def draws(index):
    return torch.tensor([random.random(), np.random.rand(), torch.rand(()).item()], dtype=torch.float64)
