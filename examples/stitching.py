"""Predict on the tiles of large images, and stitch the results together: python stitching.py PATH"""

import sys
from itertools import groupby

import numpy as np

import pixfeed as pf

SIDE = 256
ramp = np.minimum(np.arange(SIDE), np.arange(SIDE)[::-1]) + 1
WEIGHTS = np.outer(ramp, ramp)  # where tiles overlap, each counts least near its edges


def model(images):
    """Stands for a network: it gives a score for each pixel."""
    return images.mean(axis=1)


def predictions(loader):
    """For each tile: its image's id and size, the way from that image to the tile, and the scores."""
    for batch in loader:
        yield from zip(batch["image_id"], batch["source_size"], batch["transform"], model(batch["image"]), strict=True)


tiles = pf.Tiles(sys.argv[1], SIDE, overlap=64)
# An image's tiles come in turn. The cache saves decoding a PNG or JPEG again for each; a TIFF needs none.
loader = pf.Loader(tiles, pf.ToDtype("float32", scale=True), batch_size=16, cache="decoded")

for (image_id, height, width), its_tiles in groupby(predictions(loader), lambda tile: (tile[0], *tile[1])):
    canvas = (max(height, SIDE), max(width, SIDE))  # a small image is padded to one tile
    sums = np.zeros(canvas, np.float32)
    weights = np.zeros(canvas, np.float32)
    for _, _, transform, scores in its_tiles:
        left, top = np.rint(-transform[:2, 2]).astype(int)
        window = np.s_[top : top + SIDE, left : left + SIDE]
        sums[window] += WEIGHTS * scores
        weights[window] += WEIGHTS
    stitched = (sums / weights)[:height, :width]
    np.save(f"scores_{image_id}.npy", stitched)
    print(f"image {image_id}: {stitched.shape}")
