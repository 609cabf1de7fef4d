"""Patches for super-resolution, from folders such as DIV2K's: python super_resolution.py LOW HIGH"""

import sys

import pixfeed as pf

pairs = pf.Paired(image=sys.argv[1], high=sys.argv[2])  # the factor shows in the files' sizes
steps = [
    pf.RandomCrop(48),  # in the image's pixels, so at a factor of 4 the other patch is 192
    pf.RandomHorizontalFlip(),
    pf.RandomVerticalFlip(),
    pf.ToDtype("float32", scale=True),
]
loader = pf.Loader(pairs, steps, batch_size=16, shuffle=True, cache="decoded", fields=("image", "high"))
pf.show(loader, "super_resolution.png")

low, high = next(iter(loader))
print(low.shape, high.shape, high.dtype)
