"""Read the lists of a data set whose code is known, so that none of that code has to run."""

import copy
import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.decoding import AS_PILLOW
from pixfeed.sources.base import Source
from pixfeed.sources.datasets.face import unwrapped
from pixfeed.sources.datasets.trials import spread
from pixfeed.sources.folders.files import Files
from pixfeed.sources.in_memory.arrays import Arrays
from pixfeed.steps.base import are_same
from pixfeed.translation.translate import checked_steps

_FOLDER = "torchvision.datasets.folder"
_CHECKED = 8  # items of a set of arrays


class Part(NamedTuple):
    """The samples of one data set. Its lists are copies that hold the same tuples, so they are quick to compare."""

    samples: list[Any] | None  # a path and a label for each; or else
    labels: list[Any] | None
    pixels_id: int  # of the data set's array


class Listing(NamedTuple):
    """What decides a data set's items, besides its transform: one or more parts, and a choice among their images."""

    parts: list[Part]
    datasets: list[Any]  # that they are from
    indices: NDArray[np.int64] | None  # among all the parts' samples, or None for all in their order

    def has_samples_of(self, other: "Listing") -> bool:
        """Tell whether a source that was made for the other listing would do for this one."""
        if self.indices is None or other.indices is None:
            return self.indices is other.indices and self.parts == other.parts
        # A choice of pixels is a copy, which would miss changes to the data set's array.
        return not self.parts[0].pixels_id and np.array_equal(self.indices, other.indices) and self.parts == other.parts


def name_of_code(function: Any) -> str:
    """Return where a function or method is defined. A subclass's own method, or a patched one, has another name."""
    return f"{getattr(function, '__module__', '')}.{getattr(function, '__qualname__', '')}"


def is_torchs(dataset: Any, name: str) -> bool:
    """Tell whether a data set's items are made by the code of the class of this name in `torch.utils.data`."""
    return name_of_code(type(dataset).__getitem__) == f"torch.utils.data.dataset.{name}.__getitem__"


def listing_of(dataset: Any) -> Listing | None:
    """Return what a data set lists, if its items are nothing but those images, transformed, and their labels."""
    dataset = unwrapped(dataset)
    if is_torchs(dataset, "Subset"):
        whole = listing_of(dataset.dataset)
        chosen = np.asarray(dataset.indices)
        if whole is None or chosen.shape != (len(dataset),) or chosen.dtype.kind not in "iu":
            return None
        return whole._replace(indices=_indices(whole)[chosen])
    if is_torchs(dataset, "ConcatDataset"):
        return _joined([listing_of(part) for part in dataset.datasets])
    part = None if getattr(dataset, "target_transform", None) is not None else _part_of(dataset)
    if part is None or len(part.samples or part.labels or ()) != len(dataset):
        return None
    return Listing([part], [dataset], None)


def _part_of(dataset: Any) -> Part | None:
    code = name_of_code(type(dataset).__getitem__)
    if code == f"{_FOLDER}.DatasetFolder.__getitem__":
        return _listed_files(dataset.samples) if _is_pillows(dataset.loader) else None
    if code == "timm.data.dataset.ImageDataset.__getitem__":
        reads_folder = name_of_code(type(dataset.reader).__getitem__).endswith(".ReaderImageFolder.__getitem__")
        is_plain = not dataset.load_bytes and getattr(dataset, "additional_features", None) is None
        is_rgb = getattr(dataset, "input_img_mode", None) == "RGB"
        return _listed_files(dataset.reader.samples) if reads_folder and is_plain and is_rgb else None
    labels = getattr(dataset, "targets", getattr(dataset, "labels", None))
    if code.startswith("torchvision.datasets.") and hasattr(getattr(dataset, "data", None), "shape"):
        return None if labels is None else Part(None, np.asarray(labels).tolist(), id(dataset.data))
    return None


def _listed_files(samples: Any) -> Part:
    """A script may relabel samples that are lists in place, so those are copied."""
    return Part(list(map(tuple, samples)), None, 0)


def _is_pillows(loader: Any) -> bool:
    """Tell whether it is torchvision's own function that opens a file with Pillow, or the one that calls that."""
    if name_of_code(loader) == f"{_FOLDER}.default_loader":
        return sys.modules["torchvision"].get_image_backend() == "PIL" and _is_pillows(loader.__globals__["pil_loader"])
    return name_of_code(loader) == f"{_FOLDER}.pil_loader"


def _indices(listing: Listing) -> NDArray[np.int64]:
    return np.arange(_count(listing)) if listing.indices is None else listing.indices


def _count(listing: Listing) -> int:
    return sum(len(part.samples or part.labels or ()) for part in listing.parts)


def _joined(listings: list[Listing | None]) -> Listing | None:
    known = [listing for listing in listings if listing]
    if len(known) < len(listings) or len({part.samples is None for one in known for part in one.parts}) > 1:
        return None
    first, *others = (checked_steps(listing.datasets[0].transform or (), "pil") for listing in known)
    if not all(are_same(first, steps) for steps in others):
        return None
    starts = np.cumsum([0, *map(_count, known)])
    return Listing(
        parts=[part for listing in known for part in listing.parts],
        datasets=[dataset for listing in known for dataset in listing.datasets],
        indices=np.concatenate([_indices(listing) + start for listing, start in zip(known, starts, strict=False)]),
    )


def source_of(listing: Listing) -> Source | None:
    """Return a source of the listed samples, or None if the data set's items do not bear its lists out."""
    source = _arrays(listing) if listing.parts[0].samples is None else _files(listing)
    if source:
        first, *others = (list(getattr(dataset, "classes", ())) for dataset in listing.datasets)
        if all(classes == first for classes in others):
            source.classes = [str(name[0] if isinstance(name, tuple) else name) for name in first]
        source.decoding = AS_PILLOW
        source.image_form = "pil"
    return source


def _files(listing: Listing) -> Source | None:
    samples = [sample for part in listing.parts for sample in part.samples or ()]
    if listing.indices is not None:
        samples = [samples[index] for index in listing.indices.tolist()]
    labels = [label for _, label in samples]
    if not samples or not all(type(label) is int for label in labels):  # a default collation would keep any other type
        return None
    return Files([path for path, _ in samples], labels)


def _arrays(listing: Listing) -> Source | None:
    arrays = [_checked_pixels(dataset, part) for dataset, part in zip(listing.datasets, listing.parts, strict=True)]
    checked = [array for array in arrays if array is not None]
    if len(checked) < len(arrays) or len({array.shape[1:] for array in checked}) > 1:
        return None
    pixels = checked[0] if len(checked) == 1 else np.concatenate(checked)
    labels = np.concatenate([part.labels or [] for part in listing.parts])
    return (
        Arrays(pixels, labels) if listing.indices is None else Arrays(pixels[listing.indices], labels[listing.indices])
    )


def _checked_pixels(dataset: Any, part: Part) -> NDArray[Any] | None:
    """Return a data set's array as (N, H, W) or (N, H, W, C), if a few of its untransformed items are just those."""
    bare = copy.copy(dataset)
    bare.transform = None
    items = {index: bare[index] for index in spread(len(dataset), _CHECKED)}
    if not all(type(item) is tuple and len(item) == 2 for item in items.values()):
        return None
    labels = part.labels or []
    if not all(isinstance(label, int | np.int64) and label == labels[index] for index, (_, label) in items.items()):
        return None
    stored = np.asarray(dataset.data)
    for pixels in (stored, np.moveaxis(stored, 1, -1)):
        are_plain = all(getattr(image, "mode", None) in ("L", "RGB") for image, _ in items.values())
        if are_plain and all(np.array_equal(image, pixels[index]) for index, (image, _) in items.items()):
            return pixels
    return None
