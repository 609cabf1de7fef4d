"""Measure a data set, normalise it, and check the result: python channel_statistics.py DATA_SET"""

import sys

import pixfeed as pf

source = pf.open(sys.argv[1])
found = pf.stats(source)
print(found)

meter = pf.AverageMeter()
with pf.Loader(source, pf.Normalize(found.mean, found.std), batch_size=100, ragged="list") as loader:
    for batch in loader:
        # The meter takes a total, so that a short last batch counts for no more than it holds.
        meter.update(sum(float((image**2).sum()) for image in batch["image"]), sum(i.size for i in batch["image"]))
print(f"variance after normalising: {meter.avg:.3f}")
