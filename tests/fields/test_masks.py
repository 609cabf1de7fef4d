"""What masks are padded with, and which way up they are read."""

import numpy as np
import pytest
from helpers import assert_same, encode, photo_like, write
from PIL import Image, ImageOps
from torchvision import tv_tensors
from torchvision.transforms import v2

import pixfeed as pf

PHOTO = photo_like(np.random.default_rng(0), 24, 24)
SPOT = np.zeros((24, 24), bool)
SPOT[3:12, 5:20] = True


def padding_of(source, steps=(), **options):
    batch = pf.Loader(source, [*steps, pf.Pad(1)], batch_size=99, **options).peek()
    return set(batch["mask"][:, 0, 0].tolist())


def source_of(*masks):
    return [{"image": PHOTO, "mask": mask} for mask in masks]


@pytest.mark.parametrize(
    ("mask", "fill"),
    [
        (SPOT, 0),
        (np.uint8(SPOT), 0),
        (np.int64(SPOT), 0),
        (np.uint8(SPOT) * 255, 0),
        (np.float32(SPOT), 0),
        (np.where(SPOT.T, 255, np.uint8(SPOT) * 128), 0),
        (np.uint8(SPOT) * 15, 255),
        (np.uint8(SPOT) + np.uint8(SPOT.T), 255),
        (np.where(SPOT.T, 255, np.uint8(SPOT)), 255),
    ],
)
def test_padding_never_becomes_foreground(mask, fill):
    assert padding_of(source_of(mask)) == {fill}
    assert pf.Pipeline(pf.RandomRotation((45, 45)))(source_of(mask)[0])["mask"][0, 0] == fill


def test_the_fill_is_decided_once_for_a_source():
    assert padding_of(source_of(np.uint8(SPOT), np.uint8(SPOT) * 0, np.uint8(SPOT) * 3)) == {255}


def test_a_binary_mask_saved_as_a_jpeg_is_still_binary(tmp_path):
    write(tmp_path, {"images/a.png": encode(PHOTO, "PNG"), "masks/a.jpg": encode(np.uint8(SPOT) * 255, "JPEG")})
    assert padding_of(pf.MaskFolder(tmp_path / "images", tmp_path / "masks")) == {0}


def test_the_fill_suits_the_masks_that_a_map_has_made():
    one_class = pf.Map(lambda sample, rng: sample | {"mask": np.uint8(sample["mask"] == 3)})
    assert padding_of(source_of(np.uint8(SPOT) * 3), [one_class]) == {0}


def test_the_users_fill_comes_first_and_then_the_other_librarys():
    sample = {"image": PHOTO, "mask": tv_tensors.Mask(np.uint8(SPOT) * 3)}
    assert padding_of([sample], mask_fill=9) == {9}
    assert pf.Pipeline(v2.Pad(1))(sample)["mask"][0, 0] == 0
    assert pf.Pipeline(v2.Pad(1), mask_fill=9)(sample)["mask"][0, 0] == 9


def test_real_masks_get_their_fills(real_data):
    change = real_data / "formats/change"
    assert padding_of(pf.MaskFolder(change / "A", change / "label")) == {0}
    assert padding_of(pf.open(real_data / "formats/voc/VOC2012"), [pf.CenterCrop(200)]) == {255}


def stored(upright, orientation):
    """The pixels that a camera would save for this picture, with this tag."""
    undo = {6: 8, 8: 6}.get(orientation, orientation)
    image = Image.fromarray(upright)
    image.getexif()[0x0112] = undo
    return np.asarray(ImageOps.exif_transpose(image))


def pair(name, orientation, drawn, width=24):
    """A photo of the spot, and a mask that is "upright", "stored", or "tagged" as the photo is."""
    mask = np.uint8(SPOT[:, :width])
    return {
        f"images/{name}.png": encode(stored(mask * 255, orientation), "PNG", orientation),
        f"masks/{name}.png": encode(
            mask if drawn == "upright" else stored(mask, orientation), "PNG", orientation if drawn == "tagged" else None
        ),
    }


def assert_masks_lie_on_photos(root, exif=None, **options):
    for batch in pf.Loader(pf.MaskFolder(root / "images", root / "masks", **options), exif=exif):
        assert_same(batch["image"][0, 0], batch["mask"][0] * np.uint8(255))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_masks_own_tag_turns_it(tmp_path, orientation):
    write(tmp_path, pair("a", orientation, "tagged"))
    assert_masks_lie_on_photos(tmp_path)
    out = pf.Pipeline()({"image": tmp_path / "images/a.png", "mask": tmp_path / "masks/a.png"})
    assert_same(out["mask"], np.uint8(SPOT))


@pytest.mark.parametrize("drawn", ["upright", "stored"])
def test_the_sizes_of_one_pair_tell_how_all_masks_were_drawn(tmp_path, drawn):
    write(tmp_path, pair("a", 3, drawn) | pair("b", 6, drawn) | pair("c", 8, drawn, width=20))
    assert_masks_lie_on_photos(tmp_path)


@pytest.mark.parametrize("drawn", ["upright", "stored"])
@pytest.mark.parametrize("orientation", [2, 3, 6])
def test_where_nothing_tells_the_user_must(tmp_path, drawn, orientation):
    write(tmp_path, pair("a", orientation, drawn))
    with pytest.raises(pf.SampleError, match=r"a\.png.*which way the mask was drawn"):
        assert_masks_lie_on_photos(tmp_path)
    assert_masks_lie_on_photos(tmp_path, masks_drawn=drawn)
    assert_masks_lie_on_photos(tmp_path, exif=drawn == "upright")
