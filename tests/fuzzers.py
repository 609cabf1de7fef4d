"""Mutate our own valid files: each must give the right result or a clean error. `test_fuzz.py` runs these in processes.

Buffers, and the bytes that the JPEG and PNG decoders are given, end at guard pages, so an overrun stops the process.
"""

import gzip
import io
import json
import logging
import os
import pickle
import re
import shutil
import struct
import sys
import tarfile
import tempfile
import warnings
import zipfile
import zlib
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path
from unittest import mock

import imagecodecs
import made_data_sets as made
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from caffe_writer import datum, encoded_datum, pose_planes, write_database
from decoders.test_modes import npy
from decoders.test_png import random_png
from decoders.test_tiff import random_plain_tiff, random_tiff
from decoders.test_webp import random_webp
from helpers import JPEG, assert_same, encode, epoch_bytes, photo_like, pillow_pixels, save_jpeg, write
from jpeg_writer import GREY, S420, S422, S440, S444, write_jpeg
from native_jpeg import NativeJpeg
from native_png import NativePng, forged, inflated
from PIL import Image
from png_writer import deflated, large_png, patchy_bytes
from servers import WebServer

import pixfeed as pf
from pixfeed.decoders.decoding import MODES, Decoding
from pixfeed.decoders.in_python import decode_whole
from pixfeed.decoders.records import INDEX_HIT
from pixfeed.native.hashing import checksum
from pixfeed.native.picture import DONE
from pixfeed.sources.folders import remembered
from pixfeed.storage.errors import StorageError

END_OF_IMAGE = b"\xff\xd9"
TOKENS = (rb"-?[\d.]*\d", rb'"[^"]*"', rb"\[[^][]*\]", rb"\{[^{}]*\}", rb"\w+", rb".*\n")
ODD_NUMBERS = (0, -1, 1, 2, 255, 256, 0.5, 1e-40, 1e40, 1e300, 2**31, 2**32 + 1, 2**63, -(2**64), np.nan, np.inf)
ODD_VALUES = (None, True, "", "x", "7", "\0", "\u00b2", [], [[]], [0], [1, 2, 3], [None], ["x", "y"], {}, {"x": 1})
STEPS = [pf.RandomRotation(20), pf.RandomHorizontalFlip(), pf.Resize((16, 16))]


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


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def odd_value(rng):
    return pick(rng, pick(rng, (ODD_NUMBERS, ODD_VALUES)))


def reworded(rng, text):
    """Text with an odd value in place of a number, word, list or line. Changed bytes mostly just break its syntax."""
    tokens = list(re.finditer(pick(rng, TOKENS), text)) or list(re.finditer(TOKENS[0], text))
    if not tokens or rng.random() < 0.2:
        return mutated(rng, text, len(text))
    token = pick(rng, tokens)
    value = odd_value(rng)
    choices = (json.dumps(value).encode(), json.dumps(value).encode(), str(value).encode(), pick(rng, tokens)[0])
    return text[: token.start()] + pick(rng, choices) + text[token.end() :]


def retyped(rng, value):
    """Nested lists and dicts with an odd value in one place, or without that item."""
    if not isinstance(value, list | dict) or not value or rng.random() < 0.1:
        return odd_value(rng)
    changed = value.copy()
    key = pick(rng, list(value) if isinstance(value, dict) else range(len(value)))
    changed[key] = retyped(rng, value[key])
    if rng.random() < 0.05:
        del changed[key]
    return changed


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
    except (ValueError, OSError, StorageError) as error:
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


def load(source):
    """Read every sample, by itself and then in batches, with all its targets."""
    list(source)
    with pf.Loader(source, STEPS, batch_size=2, seed=0, threads=1) as loader:
        list(loader)


def each_mutant(count, file, mutant, read):
    for _ in range(count):
        file.unlink(missing_ok=True)  # an earlier source may still have it mapped
        file.write_bytes(mutant())
        yield outcome(read, file.parent)


def reworded_in_turn(rng, count, place, data_sets, read=load):
    """Change one text file of one data set at a time."""
    for title, files in data_sets.items():
        root = write(place / title, files)
        split = {"tiny_imagenet": "val", "pets": "trainval"}.get(title, "train")
        read(pf.open(root, split=split))
        texts = [name for name, content in files.items() if isinstance(content, str)]
        for name in rng.choice(texts, count // len(data_sets)):
            write(root, {name: reworded(rng, files[name].encode())})
            yield outcome(lambda root=root, split=split: read(pf.open(root, split=split)), root)
            write(root, {name: files[name]})


def annotations(rng, count, place):
    return reworded_in_turn(rng, count, place, made.ANNOTATED)


def coco(rng, count, place):
    files = made.ANNOTATED["coco"]
    name = "annotations/instances_train.json"
    content = json.loads(files[name])
    write(place, files)
    kinds = (pf.Coco, pf.Coco, pf.CocoPose)
    for _ in range(count):
        write(place, {name: json.dumps(retyped(rng, content))})
        yield outcome(lambda: load(pick(rng, kinds)(place / "train", place / name)), place)


def tables(rng, count, place):
    return reworded_in_turn(rng, count, place, made.TABLES)


def lists_and_label_maps(rng, count, place):
    return reworded_in_turn(rng, count, place, made.DOWNLOADS | made.MASKED, list)


def masks(rng, count, place):
    """Masks have readers of their own."""
    indexed = Image.fromarray(made.MASK).convert("P")
    files = {
        "grey.png": made.GREY_MASK,
        "deep.png": encode(made.MASK.astype(np.uint16) * 300, "PNG"),
        "palette.png": encode(indexed, "PNG"),
        "palette.gif": encode(indexed, "GIF"),
        "binary.jpg": save_jpeg(made.MASK * 255),
        "plain.tif": encode(made.MASK, "TIFF"),
        "array.npy": npy(made.MASK),
    }
    for name, sound in files.items():
        file = place / name / "masks" / name
        root = write(place / name, {f"images/{file.stem}.jpg": JPEG, f"masks/{name}": sound})
        for _ in range(count // len(files)):
            file.write_bytes(mutated(rng, sound, 130))
            yield outcome(lambda root=root: load(pf.MaskFolder(root / "images", root / "masks")), root)


def array_sets(rng, count, place):
    header, line_end, values = npy(np.zeros((2, 9, 9, 3), np.uint8)).partition(b"\n")
    file = place / "a.npy"
    return each_mutant(count, file, lambda: reworded(rng, header) + line_end + values, lambda: load(pf.open(file)))


def with_changed_header(rng, archive):
    """A tar file with odd bytes in one header, whose checksum is right again."""
    archive = bytearray(archive)
    start = pick(rng, [match.start() - 257 for match in re.finditer(b"ustar", archive)])
    at = start + pick(rng, (0, 1, 2, 100, 124, 124, 125, 130, 134, 156, 156, 157, 257, 345))
    value = pick(rng, (b"-", b"7", b"/", b".", b"\0", b"\x80", b"\xff", *(b"%c" % kind for kind in b"125xgLKS")))
    archive[at : at + 1] = value
    archive[start + 148 : start + 156] = b" " * 8
    archive[start + 148 : start + 155] = b"%06o\0" % sum(archive[start : start + tarfile.BLOCKSIZE])
    return bytes(archive)


def tars(rng, count, place):
    sample = {"jpg": JPEG, "cls": b"1", "json": b'{"a": [1]}', "seg.png": made.GREY_MASK, "npy": npy(np.arange(3))}
    members = {f"{key}.{ending}": content for key in ("a", "b" * 110) for ending, content in sample.items()}

    def mutant():
        name = pick(rng, list(members))
        format = pick(rng, (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT))
        sound = made.tar(members, format)
        match rng.integers(5):
            case 0:
                return made.tar(members | {name: reworded(rng, members[name])}, format)
            case 1:
                return mutated(rng, pick(rng, (sound, gzip.compress(sound, 1, mtime=0))), 512)
            case 2:
                return re.sub(rb"\d+ path=", lambda match: reworded(rng, match[0]).ljust(9)[:9], sound, count=1)
        return with_changed_header(rng, sound)

    file = place / "a.tar"
    return each_mutant(count, file, mutant, lambda: load(pick(rng, (pf.Tar, pf.Stream))(file, image="jpg")))


def from_the_end(rng, data, footer):
    """As `mutated`, for a format whose directory is in its last `footer` bytes. Every byte keeps its place."""
    data = bytearray(data)
    for at in rng.integers(1, pick(rng, (footer, footer, len(data))), rng.integers(1, 4)):
        data[-at] = pick(rng, (0, 1, 0x80, 0xFF, data[-at] ^ (1 << rng.integers(8))))
    return bytes(data)


def zips(rng, count, place):
    """An .npz file is a zip file too."""
    arrays = {"x.npy": npy(np.zeros((2, 9, 9, 3), np.uint8)), "y.npy": npy(np.arange(2))}
    contents = {
        "classes.zip": made.images("cat") | made.images("dog"),
        "voc.zip": made.ANNOTATED["voc"],
        "a.npz": arrays,
    }
    for name, members in contents.items():
        archives = [made.zipped(members, method) for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)]

        def mutant(archives=archives):
            archive = pick(rng, archives)
            return from_the_end(rng, archive, len(archive) - archive.index(b"PK\1\2"))

        yield from each_mutant(count // 3, place / name, mutant, lambda name=name: load(pf.open(place / name)))


def parquet(rng, count, place):
    def written(rows=made.PARQUET_ROWS, features=made.PARQUET_FEATURES):
        table = pa.Table.from_pylist([row | {"image": {"bytes": JPEG, "path": "a.jpg"}} for row in rows])
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        pq.write_table(table.replace_schema_metadata(metadata), file := io.BytesIO())
        return file.getvalue()

    def mutant():
        row = made.PARQUET_ROWS[0]
        match rng.integers(4):
            case 0:
                return written(features=retyped(rng, made.PARQUET_FEATURES))
            case 1 | 2:
                with suppress(TypeError, OverflowError, pa.ArrowException):  # if Parquet cannot hold it
                    changed = retyped(rng, row)
                    return written([pick(rng, (row, changed)), changed])
        return from_the_end(rng, sound := written(), int.from_bytes(sound[-8:-4], "little"))

    file = place / "a.parquet"
    return each_mutant(count, file, mutant, lambda: load(pick(rng, (pf.Parquet, pf.Stream))(file)))


def web_replies(rng, count, place):
    """A server's pages of links, and the headers that say which bytes it sends."""
    write(place, made.images("set/cat") | made.images("set/dog") | {"a.tar": made.tar(made.images("cat"))})
    with WebServer(place) as server:
        server.edit = lambda text: reworded(rng, text) if rng.random() < 0.1 else text
        for number in range(count // 5):
            url = f"{server.url}/{('set', 'a.tar')[number % 2]}"
            yield outcome(lambda url=url: list(pf.open(url)), server.url)


def remote_pack(rng, count, place):
    """Behind a URL, a shard is opened from a few pieces of it, so its CRC cannot be checked."""
    shutil.copytree(Path(__file__).with_name("pack_v1"), place / "pack")
    shard = place / "pack/00000.arrow"
    sound = shard.read_bytes()
    with WebServer(place) as server:
        for _ in range(count // 5):
            shard.write_bytes(from_the_end(rng, sound[::-1], 1200)[::-1])
            yield outcome(lambda: list(pf.Pack(f"{server.url}/pack")), server.url)


def states(rng, count, place):
    """Those of a shuffle, a sampler, groups and a stream."""
    shard = place / "a.tar"
    shard.write_bytes(made.tar(made.images("cat", "abcdefg")))
    options = [{"shuffle": True}, {"sampler": range(7)}, {"shuffle": True, "group_by": "aspect"}, {"shuffle": True}]
    for source, chosen in zip([*[pf.Tar(shard)] * 3, pf.Stream(shard)], options, strict=True):
        with pf.Loader(source, batch_size=2, seed=0, threads=1, **chosen) as loader:
            batches = iter(loader)
            next(batches)
            state = json.loads(json.dumps(loader.state_dict()))
            batches.close()

            yield from (resumed(loader, retyped(rng, state)) for _ in range(count // 4))


def resumed(loader, state):
    try:
        loader.load_state_dict(state)
        list(islice(loader, 5))  # the state may give a stream any length
        json.dumps(loader.state_dict())
    except (ValueError, TypeError) as error:
        assert re.search("state|must be (a whole number|from)", str(error)), error
        return "error"
    return "read"


def cache_files(rng, count, place):
    """Whatever happens to the file in a `cache_dir`, the batches are the same."""
    files = {f"{number}.png": encode(photo_like(rng, 40, 50), "PNG") for number in range(4)}
    source = pf.open(write(place / "images", files | {"large.jpg": jpegs(rng)[-1]}))

    def run(**options):
        with pf.Loader(source, pf.RandomCrop(24), batch_size=5, seed=0, threads=1, **options) as loader:
            return epoch_bytes(loader)

    expected = run(cache=None)
    options = {"cache_dir": place / "cache", "cache": "decoded"}
    run(**options)
    [file] = (place / "cache").glob("pixfeed-records-*")
    sound = file.read_bytes()
    used = np.flatnonzero(np.frombuffer(sound, np.uint8))
    for _ in range(count // 5):
        start = used[int(len(used) ** rng.random()) - 1]  # often in the table, which comes first
        damaged = sound[:start] + mutated(rng, sound[start:], 16)
        file.write_bytes(damaged)
        assert run(**options) == expected
        yield "read" if file.read_bytes() == damaged else "error"


def listings(rng, count, place):
    """A damaged listing of a large tree is ignored."""
    root = write(place / "set", made.images("cat") | made.images("dog"))
    expected = list(map(str, sorted(root.glob("*/*"))))
    with mock.patch.multiple(remembered, FEWEST_FILES=1, stamps_folders=bool, is_settled=bool):
        pf.open(root)
        [file] = (place / "cache").glob("pixfeed/listing-*")
        sound = file.read_bytes()
        for _ in range(count):
            damaged = reworded(rng, sound)
            file.write_bytes(damaged)
            source = pf.open(root)
            assert [source.name(index) for index in range(len(source))] == expected
            yield "read" if file.read_bytes() == damaged else "error"


if __name__ == "__main__":
    name, seed, count = sys.argv[1:]
    warnings.simplefilter("ignore")
    logging.disable()  # tifffile tells of every damaged tag
    Image.MAX_IMAGE_PIXELS = 1 << 22
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = f"{folder}/cache"
        outcomes = Counter(globals()[name](np.random.default_rng(int(seed)), int(count), Path(folder)))
    print(outcomes["read"], outcomes["error"])
