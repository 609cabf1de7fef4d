"""Test images, and references that share no code with pixfeed."""

import gc
import io
import os
import socket
import subprocess
import sys
import textwrap
import threading

import numpy as np
from PIL import Image, ImageOps


def photo_like(rng, height, width, channels=3):
    """Smooth colour, hard edges and grain."""
    coarse = rng.integers(0, 256, (height // 9 + 1, width // 7 + 1, channels))
    blocks = coarse.repeat(9, 0).repeat(7, 1)[:height, :width]
    slope = np.linspace(0, 120, width)[:, None] + np.linspace(0, 90, height)[:, None, None]
    return (0.6 * blocks + 0.6 * slope + rng.normal(0, 6, blocks.shape)).clip(0, 255).astype(np.uint8)


def encode(pixels, format, orientation=None, **options):
    if orientation is not None:
        options["exif"] = Image.Exif()
        options["exif"][0x0112] = orientation
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def save_jpeg(pixels, quality=90, **options):
    return encode(pixels, "JPEG", quality=quality, **options)


JPEG = save_jpeg(photo_like(np.random.default_rng(0), 40, 80))


def write(root, files):
    """Write files under `root`, by their relative names: text, bytes or PIL images. Returns `root`."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Image.Image):
            content.save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def pillow_pixels(data, exif=True):
    image = Image.open(io.BytesIO(data))
    return np.asarray((ImageOps.exif_transpose(image) if exif else image).convert("RGB"))


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def run_python(program, *arguments, env=None, timeout=240):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(program), *map(str, arguments)],
        capture_output=True,
        text=True,
        env=env,
        timeout=timeout,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def epoch_bytes(loader):
    """One iteration's samples, whatever the batching: (index, image bytes) in order."""
    return [
        (int(i), image.tobytes()) for batch in loader for i, image in zip(batch["index"], batch["image"], strict=True)
    ]


def assert_same_distribution(first, second):
    """The two-sample Kolmogorov-Smirnov test, at a significance of 0.0001."""
    first, second = np.sort(first), np.sort(second)
    both = np.concatenate([first, second])
    gap = abs(first.searchsorted(both, "right") / len(first) - second.searchsorted(both, "right") / len(second)).max()
    assert gap < 2.23 * np.sqrt(1 / len(first) + 1 / len(second))


def end_other_loaders():
    """Those of earlier tests may still be prefetching."""
    for _ in range(300):
        gc.collect()
        if not (threads := [thread for thread in threading.enumerate() if thread.name.startswith("pixfeed")]):
            break
        threads[0].join(0.1)


def torchrun(script, *arguments, cwd):
    """Two processes on gloo, over loopback."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, *launch, script, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=240)
