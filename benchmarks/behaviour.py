"""pixfeed alone: start-up, memory, and a consumer that holds the GIL. Each runs in a process of its own."""

import resource
import threading
import time
from pathlib import Path

START = time.perf_counter()


def _loader(threads, recipe="imagenet_train"):
    import pixfeed as pf

    return pf.Loader("images", getattr(pf.recipes, recipe)(), batch_size=64, shuffle=True, threads=threads)


def _rate(loader, passes=3):
    start = time.perf_counter()
    return sum(len(batch["index"]) for _ in range(passes) for batch in loader) / (time.perf_counter() - start)


def first_batch(threads):
    loader = _loader(threads)
    next(iter(loader))
    seconds = time.perf_counter() - START
    _rate(loader)
    status = Path("/proc/self/status")  # Linux's getrusage would count the parent's peak too
    if status.exists():
        peak = 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])
    else:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"first batch after {seconds:.1f} s; peak memory {peak / 1e6:.0f} MB, with batches of 38.5 MB"


def busy_consumer(_, recipe="imagenet_train"):
    loader, done = _loader(1, recipe), threading.Event()
    _rate(loader, 1)
    idle = _rate(loader)

    def spin():
        while not done.is_set():
            pass

    threading.Thread(target=spin).start()
    busy = _rate(loader)
    done.set()
    return f"one thread: {idle:.0f} images/s idle, {busy:.0f} beside spinning Python ({busy / idle:.0%})"


def busy_consumer_dino(threads):
    return busy_consumer(threads, "dino")
