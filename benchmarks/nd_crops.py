"""`pf.random_crop` beside NumPy's two ways, and beside a plain copy of its output. NumPy uses one thread."""

import timeit

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

CASES = {
    "small": [
        ((512, 3, 40, 40), (3, 32, 32), np.uint8),
        ((512, 3, 40, 40), (3, 32, 32), np.float32),
        ((4096, 16, 16), (8, 8), np.float32),
        ((100_000, 32), (8,), np.float32),
    ],
    "large": [((64, 3, 256, 256), (3, 224, 224), np.float32), ((4, 192, 192, 192), (128, 128, 128), np.float32)],
}


def _offsets(x, shape, rng):
    return [rng.integers(length - size + 1, size=len(x)) for length, size in zip(x.shape[1:], shape, strict=True)]


def by_windows(x, shape, rng):
    return sliding_window_view(x, shape, range(1, x.ndim))[np.arange(len(x)), *_offsets(x, shape, rng)]


def by_slices(x, shape, rng):
    out = np.empty((len(x), *shape), x.dtype)
    for number, corner in enumerate(np.transpose(_offsets(x, shape, rng)).tolist()):
        out[number] = x[number, *(slice(at, at + size) for at, size in zip(corner, shape, strict=True))]
    return out


def _milliseconds(function, *arguments):
    return 1000 * min(timeit.repeat(lambda: function(*arguments), number=1, repeat=15))


def report():
    import pixfeed as pf

    rng = np.random.default_rng(0)
    for kind, cases in CASES.items():
        for full, shape, dtype in cases:
            x = np.ones(full, dtype)
            ours, copy = _milliseconds(pf.random_crop, x, shape), _milliseconds(np.copy, pf.random_crop(x, shape)[0])
            numpy = min(_milliseconds(way, x, shape, rng) for way in (by_windows, by_slices))
            ratios = f"{numpy / ours:.1f}x NumPy's rate, {ours / copy:.2f}x a copy's time"
            print(f"{'random-crop':21}{kind} {shape} of {full} {dtype.__name__}: {ours:.2f} ms, {ratios}", flush=True)
