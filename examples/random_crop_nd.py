"""Random crops of batches of images and of volumes: python random_crop_nd.py"""

import numpy as np

import pixfeed as pf

rng, seed = np.random.default_rng(0), 42
images, volumes = rng.random((64, 3, 40, 40), np.float32), rng.integers(0, 4096, (4, 1, 48, 64, 64), np.int16)

for _ in range(3):
    # The channels are part of the crop's shape. With (32, 32), each channel would be cropped at a different place.
    crops, seed = pf.random_crop(images, (3, 32, 32), seed)
    patches, seed = pf.random_crop(volumes, (1, 16, 32, 32), seed)
    print(crops.shape, patches.shape, seed)
