"""`show`: make a picture of a batch, with its class names and targets.

A loader remembers the `Appearance` of each batch that it delivers, which says how to turn its values back into colours.
Images from elsewhere have none, and their layout and scale are guessed.
"""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from pixfeed.errors import printable
from pixfeed.fields.outlines.paths import as_path
from pixfeed.loader.appearance import Appearance, recall
from pixfeed.loader.loader import Loader
from pixfeed.plan.scales import scale_of
from pixfeed.support.arguments import whole
from pixfeed.support.tensors import as_array
from pixfeed.tools.grid import make_grid
from pixfeed.tools.looks import partner_look, photo_look
from pixfeed.tools.overlays import DRAWN_FIELDS, class_name, draw_targets

# In pixels.
_SMALLEST_TILE = 96
_LARGEST_TILE = 368
_CAPTION_HEIGHT = 18
_CAPTION_FONT_SIZE = 12
_CAPTION_MARGIN = 2
_GAP = 4

_LONGEST_CAPTION = 80  # characters
_BACKGROUND = 255
_MOST_CHANNELS = 4  # an axis that is longer is taken not to be the channels'
_POSE_MAPS = ("pafs", "heatmaps")
_SMALLEST_PARTNER = 4  # pixels along a side; a smaller array is taken for a table
_NEVER_PICTURES = ("transform", "weights", "center_map", "primary_heatmaps", "masks")
_POSE_ONLY_FIELDS = ("weights", "person_center")  # beside one of these, `mask` says where the loss is ignored


class _Subject(NamedTuple):
    """One image to show."""

    fields: dict[str, NDArray[Any]]  # the image itself, and its label and targets
    appearance: Appearance | None


def _named_fields(batch: Any) -> Mapping[str, Any]:
    """Return a batch of any structure, or one sample's dict, as a dict of batched fields."""
    if isinstance(batch, Mapping):
        is_one_sample = getattr(batch.get("image"), "ndim", 0) == 3
        if is_one_sample:
            return {name: [value] for name, value in batch.items()}
        return batch
    if not isinstance(batch, tuple):
        return {"image": batch}
    for item in batch:
        if appearance := recall(item):
            return dict(zip(appearance.names, batch, strict=False))
    return dict(zip(("image", "label"), batch, strict=False))


def _pictured(fields: Mapping[str, Any]) -> list[str]:
    """Return the names of the image, of the targets that are drawn on it, and of the fields that may be pictures."""
    image_axes = _axes(fields["image"])
    return [
        name
        for name, values in fields.items()
        if name in ("image", *DRAWN_FIELDS) or (name not in _NEVER_PICTURES and image_axes - _axes(values) in (0, 1))
    ]


def _axes(values: Any) -> int:
    """Return the number of axes of an array, counting the lists that hold it; or 0, if it has too few for a picture."""
    if isinstance(values, list):
        inner = _axes(values[0]) if values else 0
        return inner and 1 + inner
    axes = int(getattr(values, "ndim", 0))
    return axes if axes > 1 else 0


def _split_views(fields: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Split a batch whose images and targets are lists, with an item for each view, into a batch for each view."""
    names = [
        name
        for name in _pictured(fields)
        if isinstance(fields[name], list) and len(fields[name]) == len(fields["image"])
    ]
    views: list[Mapping[str, Any]] = []
    for number in range(len(fields["image"])):
        of_this_view = {name: fields[name][number] for name in names}
        views.append({**fields, **of_this_view})
    return views


def _as_arrays(name: str, value: Any, image: NDArray[Any]) -> Any:
    """Return one image's field as an array; but its polygons as a list, with a path for each object."""
    if name != "polygons":
        return as_array(value)
    return [as_path(outline, *_channels_last(image, None).shape[:2]) for outline in value]


def _split_crops(sample: dict[str, Any]) -> Iterator[dict[str, NDArray[Any]]]:
    """Yield a sample's image and targets as arrays: once, or for each crop if they have an axis of crops."""
    image = sample["image"]
    if image.ndim == 3:
        yield {name: _as_arrays(name, value, image) for name, value in sample.items()}
    elif image.ndim in (4, 5):  # a clip's frames are shown as crops are
        for crop in range(len(image)):
            yield from _split_crops({name: value[crop] for name, value in sample.items()})
    else:
        raise ValueError(f"show takes a batch of images with channels, and this one's have shape {image.shape}")


def _subjects_of_view(fields: Mapping[str, Any]) -> Iterator[_Subject]:
    """Yield each image of a batch that has one view, with its own label and targets."""
    appearance = recall(fields["image"])
    for number, image in enumerate(fields["image"]):
        sample = {name: fields[name][number] for name in _pictured(fields)}
        sample["image"] = as_array(image)
        for crop in _split_crops(sample):
            if "label" in fields and "label" not in crop:
                crop["label"] = as_array(fields["label"][number])
            if appearance and appearance.layout == "NHWC":
                for name in crop.keys() & _POSE_MAPS:
                    crop[name] = np.moveaxis(crop[name], 2, 0)
            yield _Subject(crop, appearance)


def _subjects(fields: Mapping[str, Any], appearance: Appearance | None) -> Iterator[_Subject]:
    """Yield each image of a batch. The views of one sample come together."""
    views = _split_views(fields) if appearance and appearance.is_view else [fields]
    samples = zip(*map(_subjects_of_view, views), strict=False)
    return chain.from_iterable(samples)


def _channels_last(image: NDArray[Any], appearance: Appearance | None) -> NDArray[Any]:
    """Return an image as (H, W, C). Without an appearance, its channels are taken to be its shorter end axis."""
    if appearance:
        is_channels_first = appearance.layout == "NCHW"
    else:
        is_channels_first = image.shape[0] <= _MOST_CHANNELS or image.shape[0] <= image.shape[-1]
    return np.moveaxis(image, 0, -1) if is_channels_first else image


def _looks(subject: _Subject, bands: Sequence[int] | None) -> dict[str, Image.Image]:
    """Return the pictures of an image and then of its partners, by their fields' names."""
    image = _channels_last(subject.fields["image"], subject.appearance)
    looks = {"image": photo_look(image, subject.appearance, bands)}
    for name, values in subject.fields.items():
        partner = None if name in ("image", *DRAWN_FIELDS) else _as_partner(values, image)
        if partner is not None:
            is_photo = (partner.shape[2], partner.dtype) == (image.shape[2], image.dtype) and name != "depth"
            looks[name] = photo_look(partner, subject.appearance, bands) if is_photo else partner_look(partner)
    return looks


def _as_partner(values: NDArray[Any], image: NDArray[Any]) -> NDArray[Any] | None:
    """Return a field as (H, W, C), if it covers this (H, W, C) image at some whole scale."""
    if values.dtype.kind not in "biuf" or values.ndim not in (2, 3) or not values.size:
        return None
    layouts = [values[..., None]] if values.ndim == 2 else [values, np.moveaxis(values, 0, -1)]
    fitting = [
        one for one in layouts if min(one.shape[:2]) >= _SMALLEST_PARTNER and scale_of(one.shape[:2], image.shape[:2])
    ]
    return min(fitting, key=lambda one: one.shape[2], default=None)


def _zoomed(images: list[Image.Image], longest_partner: int) -> list[Image.Image]:
    """Resize the images, all by one factor, to a size that can be seen and has room for a name."""
    longest = max(max(image.size) for image in images)
    # Small images grow by a whole factor, so that their pixels stay square and sharp.
    whole_factor = max(math.ceil(_SMALLEST_TILE / longest), min(longest_partner, _LARGEST_TILE) // longest)
    zoom = _LARGEST_TILE / longest if longest > _LARGEST_TILE else whole_factor
    return [_resized(one, (max(round(one.width * zoom), 1), max(round(one.height * zoom), 1))) for one in images]


def _resized(picture: Image.Image, size: tuple[int, int]) -> Image.Image:
    grows = size[0] >= picture.width and size[1] >= picture.height
    return picture.resize(size, Image.Resampling.NEAREST if grows else Image.Resampling.BILINEAR)


def _caption(label: NDArray[Any] | None, classes: Sequence[str]) -> str:
    """Return a label's class name, or the two largest shares of a mixed one. Other labels get no caption."""
    if label is None:
        return ""
    if label.ndim == 0:
        return class_name(label.item(), classes)
    is_mixed = label.ndim == 1 and label.dtype.kind == "f" and np.isclose(label.sum(), 1)
    if not is_mixed:
        return ""
    largest_first = label.argsort()[::-1].tolist()
    shares = [f"{label[number]:.0%} {class_name(number, classes)}" for number in largest_first[:2] if label[number]]
    return ", ".join(shares)


def _tiles(pictures: list[Image.Image], captions: list[str]) -> NDArray[np.uint8]:
    """Put each picture, with its caption under it, on a tile of one common size. Returns them as (B, C, H, W)."""
    width = max(picture.width for picture in pictures)
    height = max(picture.height for picture in pictures)
    tile_height = height + _CAPTION_HEIGHT if any(captions) else height
    font = ImageFont.load_default(_CAPTION_FONT_SIZE)
    tiles = []
    for picture, caption in zip(pictures, captions, strict=True):
        tile = Image.new("RGB", (width, tile_height), (_BACKGROUND, _BACKGROUND, _BACKGROUND))
        tile.paste(picture)
        caption_corner = (_CAPTION_MARGIN, height + _CAPTION_MARGIN)
        ImageDraw.Draw(tile).text(caption_corner, caption[:_LONGEST_CAPTION], "black", font)
        tiles.append(np.asarray(tile).transpose(2, 0, 1))
    return np.stack(tiles)


def _checked_bands(bands: Any) -> list[int]:
    numbers = [whole("bands", number, least=0) for number in (bands if np.ndim(bands) else [bands])]
    if len(numbers) not in (1, 3):
        raise ValueError(f"bands must be one number or three, not {bands!r}")
    return numbers


def show(
    batch_or_loader: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    count: int = 32,
    nrow: int = 8,
    classes: Sequence[str] | None = None,
    bands: int | Sequence[int] | None = None,
) -> Image.Image:
    """Return a picture of a batch, with normalising undone and class names written under the images.

    Boxes, polygons, masks, skeletons, heatmaps and limb fields are drawn over them, and second photos, depth maps and
    flow beside them. Oriented boxes take the place of upright ones. Deep images that use little of their range are
    stretched. The result is a PIL image, which a notebook displays.

    Images that did not come straight from a loader are stretched to fit, and need `classes` for names.

    Args:
        batch_or_loader: A batch, as a dict, a tuple or just its images; one sample's dict; or a Loader, whose next
            batch is shown without moving it on.
        path: A file to save the picture in, whose extension gives the format; with none, it is PNG.
        count: The most images to show, 1 or more. Each crop and each view counts as one.
        nrow: The number of images in a row, 1 or more.
        classes: The name of each class, by its number. None means those of the loader's source.
        bands: The three bands to show as red, green and blue, or the one to show as grey, numbered from 0. By default
            they are the first three.

    >>> source = pf.Arrays(np.zeros((6, 96, 96, 3), np.uint8), ["cat", "dog"] * 3)
    >>> with pf.Loader(source, batch_size=6) as loader:
    ...     picture = pf.show(loader, "batch.png", nrow=3)
    >>> picture.size
    (304, 240)
    """
    batch = batch_or_loader.peek() if isinstance(batch_or_loader, Loader) else batch_or_loader
    fields = _named_fields(batch)
    if "image" not in fields:
        raise ValueError(f"there is no image to show among the fields {list(fields)}")
    appearance = recall(fields["image"])
    if appearance and appearance.objects:
        fields = {**fields, **appearance.objects}
    if classes is None:
        classes = appearance.classes if appearance else ()
    skeleton = appearance.skeleton if appearance else None
    is_loss_mask = any(name in fields for name in _POSE_ONLY_FIELDS)

    subjects = list(islice(_subjects(fields, appearance), whole("count", count)))
    if not subjects:
        raise ValueError("there is no image to show, since the batch is empty")
    chosen_bands = None if bands is None else _checked_bands(bands)
    all_looks = [_looks(subject, chosen_bands) for subject in subjects]
    images = [looks.pop("image") for looks in all_looks]
    longest_partner = max((max(look.size) for looks in all_looks for look in looks.values()), default=0)
    pictures = []
    captions = []
    for subject, image, picture, partners in zip(
        subjects, images, _zoomed(images, longest_partner), all_looks, strict=True
    ):
        draw_targets(picture, image.size, subject.fields, classes, skeleton, is_loss_mask)
        pictures += [picture, *(_resized(partner, picture.size) for partner in partners.values())]
        captions += [_caption(subject.fields.get("label"), classes), *map(printable, partners)]

    side_by_side = 1 + len(all_looks[0])  # a row ends only after an image's last partner
    columns = max(whole("nrow", nrow) // side_by_side, 1) * side_by_side
    grid = make_grid(_tiles(pictures, captions), columns, padding=_GAP, pad_value=_BACKGROUND)
    sheet = Image.fromarray(grid.transpose(1, 2, 0))
    if path is not None:
        _, extension = os.path.splitext(path)
        sheet.save(path, None if extension else "PNG")
    return sheet
