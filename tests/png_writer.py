"""Make deflate streams and PNGs in all the ways that zlib can, from bytes that use every kind of match."""

import struct
import zlib

import imagecodecs
import numpy as np

STRATEGIES = (zlib.Z_DEFAULT_STRATEGY, zlib.Z_FILTERED, zlib.Z_HUFFMAN_ONLY, zlib.Z_RLE, zlib.Z_FIXED)
FLUSHES = (zlib.Z_NO_FLUSH, zlib.Z_PARTIAL_FLUSH, zlib.Z_SYNC_FLUSH, zlib.Z_FULL_FLUSH, zlib.Z_BLOCK)


def chunk(name_and_body):
    return (len(name_and_body) - 4).to_bytes(4) + name_and_body + zlib.crc32(name_and_body).to_bytes(4)


def colour_type_for(rng, depth):
    """A colour type that has this depth, and its number of bands."""
    types = [(0, 1)] + [(3, 1)] * int(depth <= 8) + [(2, 3), (4, 2), (6, 4)] * int(depth >= 8)
    return types[rng.integers(len(types))]


def patchy_bytes(rng, size):
    """Noise in which a few values are common and many are rare, among short patterns and copies of earlier bytes."""
    data = (rng.geometric(rng.choice([0.02, 0.2, 0.5]), size) + rng.integers(256)).astype(np.uint8)
    longest = rng.choice([12, 600])
    for at in np.sort(rng.integers(size, size=size // (4 * longest) + 1)):
        distance = min(at, int(2 ** rng.uniform(0, 15)))
        target = data[at : at + rng.integers(3, longest)]
        target[:] = np.resize(data[at - distance : at][: len(target)], len(target))
    return data.tobytes()


def deflated(rng, data):
    """A zlib stream, with any level and strategy, and with blocks that end anywhere."""
    if rng.random() < 0.2:
        return imagecodecs.deflate_encode(data, int(rng.integers(1, 10)))
    strategy = rng.choice(STRATEGIES) if rng.random() < 0.5 else zlib.Z_DEFAULT_STRATEGY
    encoder = zlib.compressobj(rng.integers(10), zlib.DEFLATED, rng.choice([9, 15, 15]), rng.integers(1, 10), strategy)
    pieces = np.split(np.frombuffer(data, np.uint8), np.sort(rng.integers(len(data) + 1, size=rng.integers(4))))
    return b"".join(encoder.compress(piece) + encoder.flush(rng.choice(FLUSHES)) for piece in pieces) + encoder.flush()


def png_of(stream, width, height, depth=8, colour=0, chunk_size=1 << 16):
    chunks = [b"IHDR" + struct.pack(">2I5B", width, height, depth, colour, 0, 0, 0)]
    if colour == 3:
        chunks.append(b"PLTE" + np.random.default_rng(0).bytes(3 << depth))
    chunks += [b"IDAT" + stream[at : at + chunk_size] for at in range(0, len(stream), chunk_size)]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [*chunks, b"IEND"]))


def large_png(rng):
    """A file of any type with rows enough for several entries of a seek index, and libpng's values for it."""
    depth = int(rng.choice([1, 2, 4, 8, 8, 8, 16, 16]))
    colour, bands = colour_type_for(rng, depth)
    width = int(rng.integers(100, 1500)) * 8 // (bands * depth) + int(rng.integers(8))
    stride = 1 + (width * bands * depth + 7) // 8
    height = int(rng.integers(100_000, 400_000)) // stride
    rows = np.frombuffer(patchy_bytes(rng, height * stride), np.uint8).reshape(height, stride).copy()
    rows[:, 0] = rng.choice([0, 2] if rng.random() < 0.2 else 5, height)
    data = png_of(deflated(rng, rows.tobytes()), width, height, depth, colour, int(2 ** rng.uniform(6, 18)))
    return data, np.atleast_3d(imagecodecs.png_decode(data))
