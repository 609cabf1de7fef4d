"""Large PNGs on one thread, beside OpenCV: whole, and a patch of each through its seek index.

    python benchmarks/large_pngs.py PHOTOS

Figures are milliseconds of processor time for a file, with its reading, and are the least of several passes.
"""

import argparse
import time
from pathlib import Path

import cv2

import pixfeed as pf

PASSES = 7
PATCH = 192
PATCHES = 64  # in a pass


def milliseconds(one_pass, count):
    seconds = []
    for _ in range(PASSES):
        start = time.process_time()
        one_pass()
        seconds.append(time.process_time() - start)
    return 1000 * min(seconds) / count


def compare(path):
    source = pf.Files([path])
    loader = pf.Loader(source, pf.RandomCrop(PATCH), batch_size=16, repeat=PATCHES, threads=1, cache="index")
    peer = milliseconds(lambda: cv2.imread(str(path), cv2.IMREAD_COLOR_RGB), 1)
    whole = milliseconds(lambda: pf.decode(path), 1)
    patch = milliseconds(lambda: list(loader), PATCHES)
    print(f"{path.name:24} OpenCV {peer:5.1f}   pixfeed {whole:5.1f}   a patch {patch:4.2f} ms", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    cv2.setNumThreads(0)
    for path in sorted(parser.parse_args().photos.glob("*.png")):
        compare(path)


if __name__ == "__main__":
    main()
