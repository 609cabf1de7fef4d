"""A folder of images.

It has a folder for each class, or only images:

    train/cat/1.jpg                 photos/1.jpg
    train/cat/kittens/2.jpg         photos/2.jpg
    train/dog/3.jpg
"""

import os
import warnings
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import NoReturn

import numpy as np

from pixfeed.decoders.locations import in_folders
from pixfeed.errors import printable
from pixfeed.sources.folders.files import Files
from pixfeed.sources.folders.scanning import IMAGE_EXTENSIONS, FolderContents, listing_once, scan_folder, scan_tree
from pixfeed.sources.remote.mounts import StorageOptions
from pixfeed.sources.remote.opening import expanded, takes_urls

_EXTENSIONS_SHOWN = 5
_FOLDERS_SHOWN = 10


class ImageFolder(Files):
    """The images under a folder, in torchvision's order and with its labels.

    The root's folders, sorted, are the classes. Deeper folders add to them, and an empty one keeps its number. A root
    that holds only images has no classes or labels. Images that lie beside class folders are left out with a warning;
    if they are half or more, it is an error. Hidden files and folders are ignored, and links are followed.

    Args:
        root: the folder.
        classes: the names of the class folders, in the order of their numbers. Give a validation set
            `classes=train.classes`, so that its labels mean the same even if it lacks a class.
        storage_options: for a URL, the options of its fsspec file system, such as credentials.

    >>> train = pf.ImageFolder("imagenet/train")  # doctest: +SKIP
    >>> val = pf.ImageFolder("imagenet/val", classes=train.classes)  # doctest: +SKIP
    """

    @takes_urls
    def __init__(
        self,
        root: str | os.PathLike[str],
        classes: Iterable[str] | None = None,
        *,
        storage_options: StorageOptions = None,
    ) -> None:
        self.root = os.path.abspath(expanded(root))
        ancestors = frozenset([os.path.realpath(self.root)])
        with listing_once(self.root):
            top = scan_folder(self.root)
            class_trees = {name: scan_tree(os.path.join(self.root, name), ancestors) for name in top.folders}
            images = {contents.path: contents.image_names() for tree in class_trees.values() for contents in tree}
            loose_images = top.image_names()
        all_counts = {name: sum(len(images[contents.path]) for contents in tree) for name, tree in class_trees.items()}
        counts = {name: count for name, count in all_counts.items() if count}

        if not counts:
            if not loose_images:
                self._refuse_as_empty(chain([top], *class_trees.values()))
            if classes:
                raise ValueError(f"{printable(self.root)} has no class folders, so its images cannot be given classes")
            super().__init__(in_folders([(self.root, loose_images)]))
            return

        if loose_images:
            self._report_loose_images(loose_images, sum(counts.values()))
        class_names = top.folders if classes is None else list(classes)
        if isinstance(classes, str) or len(set(class_names)) < len(class_names):
            raise ValueError("classes must be a list of different folder names")
        labels = np.repeat(self._class_numbers(list(counts), class_names), list(counts.values()))
        super().__init__(in_folders(images.items()), labels)
        self.classes = class_names

    def _refuse_as_empty(self, folders: Iterable[FolderContents]) -> NoReturn:
        """Raise the error for a root with no images, saying what kinds of file it has."""
        names = [name for contents in folders for name in contents.files]
        extensions = Counter(os.path.splitext(name)[1].lower() or "with no extension" for name in names)
        found = ", ".join(f"{count} {extension}" for extension, count in extensions.most_common(_EXTENSIONS_SHOWN))
        expected = ", ".join((*IMAGE_EXTENSIONS, ".npy"))
        raise ValueError(printable(f"{self.root} has no images: found {found or 'no files'}; expected {expected}"))

    def _report_loose_images(self, loose_images: list[str], count_in_classes: int) -> None:
        """Warn of images that lie beside the class folders. If they are half or more, the layout is unclear: refuse."""
        outside = f"{len(loose_images)} outside them, such as {os.path.join(self.root, loose_images[0])}"
        problem = printable(f"{self.root} has {count_in_classes} images in class folders and {outside}")
        if len(loose_images) >= count_in_classes:
            raise ValueError(f"{problem}. Move one group away, or list the files that you want with pf.Files")
        warnings.warn(f"{problem}. Those outside have no class and are left out", stacklevel=4)

    def _class_numbers(self, folders: list[str], class_names: list[str]) -> list[int]:
        """Each folder's place among the classes."""
        number_of = {name: number for number, name in enumerate(class_names)}
        unknown = [name for name in folders if name not in number_of]
        if unknown:
            shown = ", ".join(unknown[:_FOLDERS_SHOWN])
            raise ValueError(printable(f"{self.root} has folders that are not among the given classes: {shown}"))
        return [number_of[name] for name in folders]
