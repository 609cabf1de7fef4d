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

from pixfeed.loader.appearance import Appearance, recall
from pixfeed.loader.loader import Loader
from pixfeed.plan.primitives import LARGEST
from pixfeed.support.arguments import whole
from pixfeed.support.tensors import as_array
from pixfeed.tools.grid import make_grid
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


def _split_views(fields: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Split a batch whose images and targets are lists, with an item for each view, into a batch for each view."""
    names = [name for name in ("image", *DRAWN_FIELDS) if name in fields]
    views: list[Mapping[str, Any]] = []
    for number in range(len(fields["image"])):
        of_this_view = {name: fields[name][number] for name in names}
        views.append({**fields, **of_this_view})
    return views


def _split_crops(sample: dict[str, Any]) -> Iterator[dict[str, NDArray[Any]]]:
    """Yield a sample's image and targets as arrays: once, or for each crop if they have an axis of crops."""
    image = sample["image"]
    if image.ndim == 3:
        yield {name: as_array(value) for name, value in sample.items()}
    elif image.ndim == 4:
        for crop in range(len(image)):
            yield {name: as_array(value[crop]) for name, value in sample.items()}
    else:
        raise ValueError(f"show takes a batch of images with channels, and this one's have shape {image.shape}")


def _subjects_of_view(fields: Mapping[str, Any]) -> Iterator[_Subject]:
    """Yield each image of a batch that has one view, with its own label and targets."""
    appearance = recall(fields["image"])
    for number, image in enumerate(fields["image"]):
        sample = {name: fields[name][number] for name in DRAWN_FIELDS if name in fields}
        sample["image"] = as_array(image)
        for crop in _split_crops(sample):
            if "label" in fields:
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


def _brightness(image: NDArray[Any], appearance: Appearance | None) -> NDArray[Any]:
    """Return an image as (H, W, C) floats from 0 to 1, with its conversions undone, or else stretched to fit."""
    if appearance:
        is_channels_first = appearance.layout == "NCHW"
    else:
        is_channels_first = image.shape[0] <= _MOST_CHANNELS or image.shape[-1] > _MOST_CHANNELS
    if is_channels_first:
        image = np.moveaxis(image, 0, -1)
    values: NDArray[Any] = np.nan_to_num(image.astype(np.float32))

    if appearance:
        values = (values - appearance.bias) / appearance.gain
        tolerance = 0.5  # bicubic floats overshoot, and fills may be any value
    else:
        values = values / LARGEST.get(image.dtype.name, 1)
        tolerance = 0.001
    if values.min() < -tolerance or values.max() > 1 + tolerance:
        values = (values - values.min()) / max(np.ptp(values), 1e-5)
    brightness: NDArray[Any] = values.clip(0, 1)
    return brightness


def _as_rgb(image: NDArray[Any], appearance: Appearance | None) -> Image.Image:
    """Return an image's first three channels as RGB, or its first as grey if it has fewer."""
    pixels = np.rint(_brightness(image, appearance) * 255).astype(np.uint8)
    if appearance and appearance.reversed:
        pixels = pixels[..., ::-1]
    shown = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    return Image.fromarray(shown).convert("RGB")


def _zoomed(images: list[Image.Image]) -> list[Image.Image]:
    """Resize the images, all by one factor, to a size that can be seen and has room for a name."""
    longest = max(max(image.size) for image in images)
    # Small images grow by a whole factor, so that their pixels stay square and sharp.
    zoom = _LARGEST_TILE / longest if longest > _LARGEST_TILE else math.ceil(_SMALLEST_TILE / longest)
    resampling = Image.Resampling.NEAREST if zoom >= 1 else Image.Resampling.BILINEAR
    zoomed = []
    for image in images:
        width = max(round(image.width * zoom), 1)
        height = max(round(image.height * zoom), 1)
        zoomed.append(image.resize((width, height), resampling))
    return zoomed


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


def show(
    batch_or_loader: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    count: int = 32,
    nrow: int = 8,
    classes: Sequence[str] | None = None,
) -> Image.Image:
    """Return a picture of a batch, with normalising undone and class names written under the images.

    Boxes, masks, skeletons, heatmaps and limb fields are drawn over them. The result is a PIL image, which a notebook
    displays. Images that did not come straight from a loader are stretched to fit, and need `classes` for names.

    Args:
        batch_or_loader: A batch, as a dict, a tuple or just its images; one sample's dict; or a Loader, whose next
            batch is shown without moving it on.
        path: A file to save the picture in, whose extension gives the format; with none, it is PNG.
        count: The most images to show, 1 or more. Each crop and each view counts as one.
        nrow: The number of images in a row, 1 or more.
        classes: The name of each class, by its number. None means those of the loader's source.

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
    if classes is None:
        classes = appearance.classes if appearance else ()
    skeleton = appearance.skeleton if appearance else None
    is_loss_mask = any(name in fields for name in _POSE_ONLY_FIELDS)

    subjects = list(islice(_subjects(fields, appearance), whole("count", count)))
    if not subjects:
        raise ValueError("there is no image to show, since the batch is empty")
    images = [_as_rgb(subject.fields["image"], subject.appearance) for subject in subjects]
    pictures = _zoomed(images)
    for picture, image, subject in zip(pictures, images, subjects, strict=True):
        draw_targets(picture, image.size, subject.fields, classes, skeleton, is_loss_mask)

    captions = [_caption(subject.fields.get("label"), classes) for subject in subjects]
    grid = make_grid(_tiles(pictures, captions), nrow, padding=_GAP, pad_value=_BACKGROUND)
    sheet = Image.fromarray(grid.transpose(1, 2, 0))
    if path is not None:
        _, extension = os.path.splitext(path)
        sheet.save(path, None if extension else "PNG")
    return sheet
