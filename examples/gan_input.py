"""GAN input from an image folder, CIFAR or an LSUN database: python gan_input.py DATA_SET"""

import sys

import pixfeed as pf

options = {"batch_size": 16, "shuffle": True, "drop_last": True, "repeat": 2, "label_dtype": "int32"}
with pf.Loader(sys.argv[1], pf.recipes.gan(64), fields=("image", "label"), **options) as loader:
    for images, labels in loader:
        print(images.shape, images.dtype, f"from {images.min():.2f} to {images.max():.2f}", labels.dtype)
