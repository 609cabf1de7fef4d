"""Five random crops of each CIFAR image, tiled into a picture: python n_random_crop.py CIFAR_FOLDER"""

import sys

import pixfeed as pf

steps = [pf.NRandomCrop(32, n=5, padding=4), pf.Normalize(0.5, 0.5)]
with pf.Loader(sys.argv[1], steps, batch_size=4, shuffle=True) as loader:
    batch = next(iter(loader))

# Each crop is a sample of its own, with its label, so the batch goes straight into a model.
print(batch["image"].shape, batch["label"])
pf.show(batch, "crops.png", nrow=5)
