"""Masks as people save them: black and white, as JPEGs, in colours, by ids, and in alpha."""

import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import JPEG, assert_same, encode, write
from PIL import Image
from sources.test_shards import write_tar

import pixfeed as pf

ROWS, COLUMNS = np.indices((40, 80))
DISC = np.uint8((ROWS - 20) ** 2 + (COLUMNS - 25) ** 2 < 200)
CLASSES = DISC + np.uint8(COLUMNS > 60) * 2
COLOURS = np.uint8([(0, 0, 0), (200, 30, 30), (30, 200, 220)])
BY_COLOUR = {(0, 0, 0): 0, "#c81e1e": 1, (30, 200, 220): 2}


def mask_of(root, mask, **options):
    write(root, {"images/a.jpg": JPEG, "masks/a.png": mask if isinstance(mask, bytes | Image.Image) else png(mask)})
    source = pf.MaskFolder(root / "images", root / "masks", **options)
    source[0]
    assert len(pickle.dumps(source)) < 10_000
    return pickle.loads(pickle.dumps(source))[0]["mask"]


def png(pixels):
    return Image.fromarray(pixels)


def with_palette(indices, colours):
    image = Image.fromarray(indices).convert("P")
    image.putpalette(np.uint8(colours).tobytes())
    return image


def with_alpha(colours, alpha):
    return np.dstack([np.broadcast_to(np.uint8(colours), (40, 80, 3)), alpha])


@pytest.mark.parametrize(
    "mask",
    [
        encode(DISC * 255, "JPEG"),
        encode(np.dstack([DISC * 255] * 3), "JPEG"),
        with_alpha((0, 0, 0), DISC * 255),
        with_alpha((255, 255, 255), DISC * 255),
        with_alpha((255, 0, 0), DISC * 255),
        with_alpha(255 - DISC[..., None] * 255, DISC * 255),
        with_alpha(DISC[..., None] * 255, np.full_like(DISC, 255)),
        np.dstack([DISC * 0, DISC * 255]),
    ],
    ids=range(8),
)
def test_black_and_white_is_the_same_however_it_was_saved(mask, tmp_path):
    assert_same(mask_of(tmp_path, mask), DISC * 255)
    assert_same(mask_of(tmp_path, mask, values="binary"), DISC)
    assert_same(mask_of(tmp_path, mask, values={0: 0, 255: 7}), DISC * 7)


@pytest.mark.parametrize(
    "mask",
    [
        DISC,
        DISC > 0,
        DISC * np.uint16(1000),
        DISC * np.uint8(COLUMNS),
        COLOURS[DISC],
        DISC * np.uint8(np.minimum(COLUMNS // 8 * 40 + ROWS // 8 * 30, 255)),
        with_alpha(DISC[..., None] * 255, np.uint8(COLUMNS < 70) * 255),
        with_palette(DISC, COLOURS[::-1]),
        with_palette(1 - DISC, [(255, 255, 255), (0, 0, 0)]),
        with_alpha(np.random.default_rng(0).integers(0, 256, (40, 80, 3)), DISC * 255),
        np.uint8(np.where(DISC, 255 - COLUMNS % 9, COLUMNS % 9)),
    ],
    ids=range(11),
)
def test_binary_is_whatever_was_drawn(mask, tmp_path):
    assert_same(mask_of(tmp_path, mask, values="binary"), DISC)


@pytest.mark.parametrize(
    ("mask", "values"),
    [
        (CLASSES * 7, {0: 0, 7: 1, 14: 2}),
        (CLASSES * np.uint16(1000), {0: 0, 1000: 1, 2000: 2}),
        (with_palette(2 - CLASSES, COLOURS), {2: 0, 1: 1, 0: 2}),
        (encode(CLASSES * 127, "JPEG"), {0: 0, 127: 1, 254: 2}),
        (COLOURS[CLASSES], BY_COLOUR),
        (with_palette(2 - CLASSES, COLOURS[::-1]), BY_COLOUR),
        (with_alpha(np.where(CLASSES[..., None], COLOURS[CLASSES], 255), np.uint8(CLASSES > 0) * 255), BY_COLOUR),
    ],
    ids=range(7),
)
def test_a_mapping_gives_class_numbers(mask, values, tmp_path):
    assert_same(mask_of(tmp_path, mask, values=values), CLASSES)


def test_a_coloured_jpeg_gets_the_nearest_colours(tmp_path):
    mask = mask_of(tmp_path, encode(COLOURS[CLASSES], "JPEG"), values=BY_COLOUR)
    assert (mask != CLASSES).mean() < 0.01


def test_class_numbers_need_not_fit_a_byte(tmp_path):
    assert_same(mask_of(tmp_path, DISC, values={0: -1, 1: 300}), DISC.astype(np.int32) * 301 - 1)


@pytest.mark.parametrize(
    ("mask", "values", "message"),
    [
        (CLASSES, {0: 0, 1: 1}, "the value 2 at row 0, column 61"),
        (CLASSES * np.uint16(1000), {0: 0, 1000: 1}, "the value 2000"),
        (COLOURS[CLASSES], {"black": 0, (200, 30, 30): 1}, r"the colour \(30, 200, 220\)"),
        (encode(COLOURS[CLASSES], "JPEG"), {"black": 0, (200, 30, 30): 1}, "the colour"),
        (COLOURS[CLASSES], None, "it is coloured.*values="),
        (encode(CLASSES * 127, "JPEG"), None, "a JPEG with greys.*values="),
        (encode(CLASSES, "JPEG"), None, "JPEG does not keep class numbers"),
    ],
    ids=range(7),
)
def test_values_with_no_class_are_refused(mask, values, message, tmp_path):
    with pytest.raises(pf.SampleError, match=rf"a\.png: .*{message}"):
        mask_of(tmp_path, mask, values=values)


@pytest.mark.parametrize("values", ["Binary", {}, [0, 1], {0: "road"}, {(0, 0): 1}, {(0, 0, 256): 1}, {"road": 1}])
def test_bad_values_are_refused_at_once(values, tmp_path):
    with pytest.raises(ValueError, match=r"^values "):
        mask_of(tmp_path, DISC, values=values)


def open_masks(root, container, masks, photo=JPEG, **options):
    """A source of these masks, and the name of their field."""
    files = [encode(mask, "PNG") for mask in masks]
    if container == "folder":
        for number, file in enumerate(files):
            write(root, {f"images/{number}.jpg": photo, f"masks/{number}.png": file})
        return pf.open(root, **options), "mask"
    if container == "tar":
        members = {}
        for number, file in enumerate(files):
            members |= {f"{number}.jpg": photo, f"{number}.seg.png": file}
        return pf.open(write_tar(root / "a.tar", members.items()), image="jpg", **options), "seg.png"
    pq.write_table(pa.table({"image": [photo] * len(files), "mask": files}), root / "a.parquet")
    return pf.open(root / "a.parquet", **options), "mask"


@pytest.mark.parametrize("container", ["folder", "tar", "parquet"])
@pytest.mark.parametrize(("values", "drawn"), [(None, 255), ("binary", 1), ({0: 0, 255: 7}, 7)])
def test_an_opaque_black_mask_is_full_only_in_a_set_that_is_drawn_in_alpha(container, values, drawn, tmp_path):
    opaque = np.full_like(DISC, 255)
    black = with_alpha((0, 0, 0), opaque)
    for other, is_full in (
        (with_alpha((0, 0, 0), DISC * 255), True),
        (with_alpha((0, 0, 0), DISC * 0), True),
        (with_alpha(DISC[..., None] * 255, opaque), False),
    ):
        source, field = open_masks(tmp_path, container, [black, DISC * 0, other], values=values)
        source = pickle.loads(pickle.dumps(source))
        assert_same(source[0][field], np.full_like(DISC, drawn if is_full else 0))
        assert not source[1][field].any()


@pytest.mark.parametrize("container", ["folder", "tar", "parquet"])
def test_every_source_can_be_told_how_masks_were_drawn(container, tmp_path):
    upside_down = encode(COLOURS[DISC], "JPEG", orientation=3)
    for way, expected in (("upright", CLASSES), ("stored", CLASSES[::-1, ::-1])):
        source, field = open_masks(tmp_path, container, [CLASSES], upside_down, masks_drawn=way)
        assert_same(source[0][field], expected)
