"""Segmentation of satellite chips with any bands, from two folders of TIFFs: python multispectral.py IMAGES MASKS"""

import sys

import numpy as np

import pixfeed as pf

chips = pf.MaskFolder(sys.argv[1], sys.argv[2])
found = pf.stats(chips)
print("each band's mean", np.round(found.mean, 2))

steps = [
    pf.RandomCrop(256, pad_if_needed=True),  # which reads only the tiles that it touches
    pf.RandomHorizontalFlip(),
    pf.RandomVerticalFlip(),
    pf.Normalize(found.mean, found.std),
]
loader = pf.Loader(chips, steps, batch_size=8, shuffle=True, fields=("image", "mask"))
pf.show(loader, "multispectral.png", nrow=4, bands=(3, 2, 1))  # Sentinel-2's red, green and blue

images, masks = next(iter(loader))
print(images.shape, masks.shape, "classes", np.unique(masks))  # a label of -1, for no data, stays -1
