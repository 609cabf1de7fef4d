"""Mutate our own valid files: each must give the right result or a clean error. `test_fuzz.py` runs these in processes.

Buffers, and the bytes that the JPEG and PNG decoders are given, end at guard pages, so an overrun stops the process.
"""

import io
import logging
import pickle
import struct
import sys
import tempfile
import warnings
import zlib
from collections import Counter
from contextlib import suppress
from pathlib import Path

import imagecodecs
import numpy as np
from caffe_writer import datum, encoded_datum, pose_planes, write_database
from decoders.test_modes import npy
from decoders.test_png import random_png
from decoders.test_tiff import random_plain_tiff, random_tiff
from decoders.test_webp import random_webp
from helpers import assert_same, photo_like, pillow_pixels, save_jpeg
from jpeg_writer import GREY, S420, S422, S440, S444, write_jpeg
from native_jpeg import NativeJpeg
from native_png import NativePng, forged, inflated
from PIL import Image
from png_writer import deflated, large_png, patchy_bytes

import pixfeed as pf
from pixfeed.decoders.decoding import MODES, Decoding
from pixfeed.decoders.in_python import decode_whole
from pixfeed.decoders.records import INDEX_HIT
from pixfeed.native.hashing import checksum
from pixfeed.native.picture import DONE

END_OF_IMAGE = b"\xff\xd9"


def mutated(rng, data, header):
    """Half of the changes fall in the first `header` bytes."""
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        end = min(header, len(data)) if rng.random() < 0.5 else len(data)
        at = int(rng.integers(max(end, 1)))
        match rng.integers(6):
            case 0:
                del data[at : at + rng.integers(1, 40)]
            case 1:
                data[at:at] = rng.bytes(rng.integers(1, 40))
            case 2:
                data[at : at + 1] = [rng.choice([0, 1, 0x11, 0x22, 0x7F, 0xD0, 0xD9, 0xFF])]
            case 3:
                data[at : at + 1] = rng.bytes(1)
            case _:
                data[at : at + 1] = [byte ^ (1 << rng.integers(8)) for byte in data[at : at + 1]]
    return bytes(data[: rng.integers(len(data) + 1)] if rng.random() < 0.05 else data)


def jpegs(rng):
    files = [write_jpeg(rng, 37, 45, kind, restart) for kind in (GREY, S444, S422, S440, S420) for restart in (0, 2)]
    files += [
        save_jpeg(photo_like(rng, 50, 70), subsampling=n, orientation=3 * n + 2, optimize=n == 1) for n in range(3)
    ]
    return [*files, save_jpeg(photo_like(rng, 170, 170), quality=98, subsampling=0)]


def jpeg(rng, count, place):
    files = jpegs(rng)
    for _ in range(count):
        data = files[rng.integers(len(files))]
        data = mutated(rng, data, data.index(b"\xff\xda") + 14)
        file = NativeJpeg(data)
        status, pixels = file.decode()
        if status == DONE:
            top, left, bottom, right = window = file.random_window(rng)
            assert_same(file.decode(window)[1], pixels[top:bottom, left:right])
            assert_same(pixels, pillow_pixels(data + END_OF_IMAGE))  # Pillow refuses a file that lacks only that
        yield "error" if status else "read"


def seek_index(rng, count, place):
    """A damaged index changes no pixel. One that is forged, with its checksum, may; but it stays in the buffers."""
    for data in jpegs(rng):
        file = NativeJpeg(data)
        _, expected = file.decode()
        record = file.record
        sound = record.copy()
        for number in range(count // 14):
            record[:] = np.resize(np.frombuffer(mutated(rng, sound, 24) or b"0", np.uint8), len(sound))
            is_forged = number % 2 == 1
            if is_forged:
                record[:16] = sound[:16]
                record[24:] = rng.choice([record[24:], record[24:] | 255, rng.permuted(sound[24:])])
                record[8:16].view(np.int64)[0] = checksum(record[16:], len(record) - 16, np.zeros(64, np.uint8))
            top, left, bottom, right = window = file.random_window(rng)
            pixels = file.decode(window)[1]
            if not is_forged:
                assert_same(pixels, expected[top:bottom, left:right])
            yield "read" if file.index_outcome == INDEX_HIT else "error"


def png(rng, count, place):
    """With the CRCs made right again, so that the changes get past them."""
    for _ in range(count):
        depth = rng.choice([1, 2, 4, 8, 8, 8])
        data = random_png(rng, lambda part: mutated(rng, part, 13) if rng.random() < 0.2 else part, depth)
        data = mutated(rng, data, 40) if rng.random() < 0.2 else data
        try:
            pixels = pf.decode(data, background=None)
        except pf.SampleError:
            yield "error"
            continue
        if data[24] <= 8:
            assert_same(pixels, pillow_pixels(data))
        yield "read"


def deflate(rng, count, place):
    """The inflater must take just the streams that zlib takes, and give the same bytes."""
    most = 1 << 16
    for number in range(count):
        if number % 50 == 0:
            sound = deflated(rng, patchy_bytes(rng, int(2 ** rng.uniform(0, 15.9))))[2:]
        stream = mutated(rng, sound, 60)
        reference = zlib.decompressobj(-15)
        expected = None
        with suppress(zlib.error):
            expected = reference.decompress(stream, most)
        is_sound = reference.eof and len(expected) < most
        assert inflated(stream, most, int(rng.integers(1, most))) == (expected if is_sound else None)
        yield "read" if is_sound else "error"


def png_index(rng, count, place):
    """As `seek_index`. Forgers change the numbers that start an entry more often than its content."""
    for number in range(count):
        if number % 200 == 0:
            data, expected = large_png(rng)
            file = NativePng(data)
            file.decode()
            sound = file.record
        is_forged = number % 2 == 1
        start = rng.choice([0, *file.entry_offsets(sound)])
        record = sound[:start] + mutated(rng, sound[start:], 40)
        file.record = forged(record, sound) if is_forged else record or b"0"
        top, left, bottom, right = window = file.random_window(rng)
        status, pixels = file.decode(window)
        if not is_forged:
            assert_same(pixels, expected[top:bottom, left:right])
        yield "read" if file.index_outcome == INDEX_HIT and status == DONE else "error"


def decoded_or_none(data, **options):
    try:
        return pf.decode(data, **options)
    except pf.SampleError:
        return None


def as_in_python(files):
    """What a native decoder gives, those in Python must give too."""
    for data, options in files:
        pixels = decoded_or_none(data, **options)
        if pixels is not None:
            assert_same(pixels, decode_whole(io.BytesIO(data), Decoding(**options)))
        yield "error" if pixels is None else "read"


def deep_png(rng, count, place):
    def change(part):
        return mutated(rng, part, 13) if rng.random() < 0.1 else part

    modes = [None, *MODES]
    files = (random_png(rng, change, rng.choice([8, 16])) for _ in range(count))
    return as_in_python((data, {"mode": modes[rng.integers(len(modes))]}) for data in files)


def plain_tiff(rng, count, place):
    """The native decoder reads fewer tags than tifffile, so it may take a file that has damage among the others."""
    for _ in range(count):
        data = bytearray(random_plain_tiff(rng)[0])
        for at in rng.integers(4, 330, rng.integers(1, 4)):
            data[at] = rng.choice([0, 1, 2, 3, 4, 8, 16, 255, rng.integers(256)])
        pixels = decoded_or_none(data)
        expected = None
        with suppress(Exception):
            expected = decode_whole(io.BytesIO(data), Decoding())
        if pixels is not None and expected is not None:
            assert_same(pixels, expected)
        yield "error" if pixels is None else "read"


def read_or_refused(rng, files, header):
    for data in files:
        pixels = decoded_or_none(mutated(rng, data, header), truncated=rng.choice(["error", "keep"]))
        yield "error" if pixels is None else "read"


def tiff(rng, count, place):
    return read_or_refused(rng, (random_tiff(rng)[0] for _ in range(count)), 300)


def array_files(rng, count, place):
    values = rng.integers(0, 4096, (20, 9, 3), np.uint16)
    files = [npy(values), npy(values.T), b"P6 9 20 4095 " + values.tobytes(), imagecodecs.jpeg2k_encode(values)]
    files.append(struct.pack("<4s2i", b"PIEH", 9, 15) + values.tobytes())
    return read_or_refused(rng, (files[number % len(files)] for number in range(count)), 130)


def unfinished_jpeg(rng, count, place):
    files = [save_jpeg(photo_like(rng, 30, 40), progressive=is_progressive)[:-2] for is_progressive in (False, True)]
    return read_or_refused(rng, (files[number % 2] for number in range(count)), 300)


def webp(rng, count, place):
    for _ in range(count):
        data = mutated(rng, random_webp(rng), 30)
        try:
            pixels = pf.decode(data, background=None)
        except pf.SampleError:
            yield "error"
            continue
        assert_same(pixels, pillow_pixels(data))
        yield "read"


def outcome(read, place):
    try:
        read()
    except (ValueError, FileNotFoundError) as error:
        assert str(place) in str(error), error
        return "error"
    return "read"


def records(rng, count, place):
    planes = photo_like(rng, 3, 9, 7)
    good = [
        datum(planes),
        datum(planes.astype("<f4"), 300),
        datum(planes.astype("<f4"), packed=True),
        encoded_datum(jpegs(rng)[1]),
    ]
    source = pf.Lmdb(
        write_database(place, [good[0]] * 5 + [mutated(rng, good[n % 4], 12) or b"0" for n in range(count)])
    )
    return (outcome(lambda index=index: source[index], place) for index in range(len(source)))


def pose_records(rng, count, place):
    from fields.test_pose import person

    planes = pose_planes(photo_like(rng, 16, 68), [person(17)] * 2, [0, 0])
    values = [datum(planes)]
    for number in range(count):
        changed = planes.copy()
        many = rng.integers(30)
        changed[3].flat[rng.integers(13 * 68, size=many)] = rng.integers(256, size=many)
        values.append(datum(changed) if number % 2 else mutated(rng, values[0], 12))
    source = pf.CpmLmdb(write_database(place, values))
    pipeline = pf.Pipeline(pf.recipes.openpose(32))
    for index in range(len(source)):
        try:
            assert np.isfinite(pipeline(source[index])["pafs"]).all()
            yield "read"
        except pf.SampleError:
            yield "error"


def in_turn(rng, count, place, files, header, read=list):
    """Mutate one file of a data set at a time."""
    for name, content in files.items():
        (place / name).parent.mkdir(parents=True, exist_ok=True)
        (place / name).write_bytes(content)
    for name in rng.choice(list(files), count):
        (place / name).write_bytes(mutated(rng, files[name], header))
        yield outcome(lambda: read(pf.open(place)), place)
        (place / name).write_bytes(files[name])


def idx(rng, count, place):
    images = struct.pack(">4I", 0x803, 2, 9, 9) + rng.bytes(162)
    labels = struct.pack(">2I2B", 0x801, 2, 3, 1)
    return in_turn(rng, count, place, {"train-images-idx3-ubyte": images, "train-labels-idx1-ubyte": labels}, 16)


def cifar(rng, count, place):
    yield from in_turn(
        rng, count // 2, place / "a", {"data_batch_1.bin": b"\1" * 3073, "batches.meta.txt": b"a\n" * 10}, 1
    )
    batch = pickle.dumps({b"labels": [1], b"data": np.ones((1, 3072), np.uint8)}, 4)
    yield from in_turn(rng, count // 2, place / "b", {"data_batch_1": batch}, 200)


def yolo(rng, count, place):
    files = {"labels/a.txt": b"0 .5 .5 .2 .2\n1 .1 .1 .9 .1 .5 .8\n", "data.yaml": b"train: images\nnames: [a, b]\n"}
    (place / "images").mkdir()
    (place / "images/a.jpg").write_bytes(jpegs(rng)[0])
    return in_turn(rng, count, place, files, 99)


def pack(rng, count, place):
    fixture = Path(__file__).with_name("pack_v1")
    expected = list(pf.Pack(fixture))
    files = {file.name: file.read_bytes() for file in fixture.iterdir()}
    return in_turn(rng, count, place, files, 1200, lambda source: np.testing.assert_equal(list(source), expected))


if __name__ == "__main__":
    name, seed, count = sys.argv[1:]
    warnings.simplefilter("ignore")
    logging.disable()  # tifffile tells of every damaged tag
    Image.MAX_IMAGE_PIXELS = 1 << 22
    with tempfile.TemporaryDirectory() as folder:
        outcomes = Counter(globals()[name](np.random.default_rng(int(seed)), int(count), Path(folder)))
    print(outcomes["read"], outcomes["error"])
