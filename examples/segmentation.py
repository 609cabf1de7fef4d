"""Semantic segmentation on VOC, or on folders named images and masks: python segmentation.py PATH"""

import sys

import numpy as np

import pixfeed as pf

steps = [
    pf.ScaleJitter(512, (0.5, 2.0)),
    pf.RandomRotation(10, "bilinear"),
    pf.RandomCrop(512, pad_if_needed=True),
    pf.RandomHorizontalFlip(),
    pf.Normalize(pf.IMAGENET_MEAN, pf.IMAGENET_STD),
]
loader = pf.Loader(sys.argv[1], steps, batch_size=8, shuffle=True, fields=("image", "mask"))
pf.show(loader, "segmentation.png", nrow=4)

images, masks = next(iter(loader))
print(images.shape, masks.shape, "classes", np.unique(masks))  # among class numbers, padding is 255: ignore it
