"""Change detection on folders named A, B and label, as LEVIR-CD's are: python change_detection.py ROOT"""

import sys
from pathlib import Path

import numpy as np

import pixfeed as pf

root = Path(sys.argv[1])
pairs = pf.Paired(image=root / "A", after=root / "B", mask=root / "label", values="binary")
steps = [
    pf.RandomResizedCrop(256, scale=(0.5, 1)),
    pf.RandomHorizontalFlip(),
    pf.RandomVerticalFlip(),
    pf.ColorJitter(0.2, 0.2),  # both photos take the same change, and the mask none
    pf.Normalize(pf.IMAGENET_MEAN, pf.IMAGENET_STD),
]
loader = pf.Loader(pairs, steps, batch_size=8, shuffle=True, fields=("image", "after", "mask"))
pf.show(loader, "change_detection.png")

before, after, masks = next(iter(loader))
print(before.shape, after.shape, masks.shape, "classes", np.unique(masks))
