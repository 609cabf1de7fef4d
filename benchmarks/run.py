"""Time pixfeed beside its peers on your JPEGs, in one run.

Each contender runs in a process of its own, with the same number of threads or workers.
A rate is the median of the passes after the first. A peer that is not installed is reported and left out.

Nobody keeps pixels between passes, except in the workloads named "-kept". There pixfeed has its default cache, FFCV and
TurboLoader read files of decoded pixels, and the second pass, which fills the cache, is left out too.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import behaviour
import contenders
import nd_crops
import scale
import single_steps
import sweep
from workloads import WORKLOADS, find_photos, prepare

TIMED_PASSES = 3
RESULT = "result: "
OWN_MEASURES = {"behaviour": behaviour, "scale": scale, "sweep": sweep}


def measure(name, who, threads):
    if name in OWN_MEASURES:
        result = getattr(OWN_MEASURES[name], who)(threads)
        return result if isinstance(result, str) else " | ".join(result)
    work, rates = WORKLOADS[name], []
    for number in range(TIMED_PASSES + (2 if work.keeps_pixels else 1)):
        if number == 0 or (work.first_pass and who == "pixfeed"):
            one_pass = getattr(contenders, who)(work.recipe, work.batch, threads, work.keeps_pixels)
        start = time.perf_counter()
        rates.append(one_pass() / (time.perf_counter() - start))
    return statistics.median(rates[-TIMED_PASSES:])


def in_child(name, who, folder, threads, **environment):
    """The child's result, or None after saying why there is none."""
    command = [sys.executable, Path(__file__).resolve(), folder, "--threads", str(threads), "--child", name, who]
    environment = os.environ | {"NO_ALBUMENTATIONS_UPDATE": "1"} | environment
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    results = [line.removeprefix(RESULT) for line in done.stdout.splitlines() if line.startswith(RESULT)]
    if not results:
        print(f"{name:21}{who:16}did not run: {''.join(done.stderr.strip().splitlines()[-1:])!r}", flush=True)
    return results[-1] if results else None


def compare(name, folder, threads, only):
    rates = {}
    for who in ["pixfeed", *(peer for peer in WORKLOADS[name].peers if not only or peer in only)]:
        if result := in_child(name, who, folder, threads):
            rates[who] = float(result)
            ratio = (
                f"   pixfeed is {rates['pixfeed'] / rates[who]:.2f}x" if who != "pixfeed" and "pixfeed" in rates else ""
            )
            print(f"{name:21}{who:16}{rates[who]:>10,.0f} images/s{ratio}", flush=True)


def report_behaviour(folder, threads):
    with tempfile.TemporaryDirectory() as kernels:
        for label, who in (
            ("new install", "first_batch"),
            ("after that", "first_batch"),
            ("GIL", "busy_consumer"),
            ("GIL, dino", "busy_consumer_dino"),
        ):
            print(
                f"{'behaviour':21}{label:16}{in_child('behaviour', who, folder, threads, NUMBA_CACHE_DIR=kernels)}",
                flush=True,
            )


def main():
    names = [*WORKLOADS, "steps", "random-crop", *OWN_MEASURES]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path, help="a folder with JPEGs in it, at any depth")
    parser.add_argument("--workloads", nargs="+", choices=names, default=names)
    parser.add_argument("--only", nargs="+", metavar="PEER", help="these peers, and no others")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        print(f"{RESULT}{measure(*arguments.child, arguments.threads)}")
        return
    photos = find_photos(parser, arguments.photos)
    with tempfile.TemporaryDirectory() as root:
        for name in arguments.workloads:
            if name == "behaviour":
                report_behaviour(prepare("photos", Path(root), photos), arguments.threads)
            elif name in OWN_MEASURES:
                for who in (who for who in OWN_MEASURES[name].MEASURES if not arguments.only or who in arguments.only):
                    result = in_child(name, who, prepare("photos", Path(root), photos), arguments.threads)
                    print(f"{name:21}{who:21}{result}", flush=True)
            elif name == "steps":
                single_steps.report(photos[0])
            elif name == "random-crop":
                nd_crops.report()
            else:
                compare(name, prepare(WORKLOADS[name].data, Path(root), photos), arguments.threads, arguments.only)


if __name__ == "__main__":
    main()
