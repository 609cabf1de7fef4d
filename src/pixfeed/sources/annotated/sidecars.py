"""Pair images with the files that annotate one image each, such as YOLO's text and VOC's XML.

Such a file has its image's stem. It is beside the image, or at the same place under a folder that is named for labels:

    images/train/a.jpg      labels/train/a.txt
    train/images/a.jpg      train/labelTxt/a.txt
    train_images/a.jpg      train_annotations/a.xml
    data/a.jpg              labels/a.xml
"""

import os
from collections.abc import Iterator
from pathlib import Path

from pixfeed.errors import printable
from pixfeed.sources.file_access import is_folder
from pixfeed.sources.folders.scanning import FolderContents, scan_folder, scan_tree
from pixfeed.sources.split_names import split_of, words_of

LABEL_WORDS = {
    *("label", "labels", "annotation", "annotations", "ann", "anns", "anno", "annos", "annot", "annots"),
    *("xml", "xmls", "json", "txt", "txts", "yolo", "voc", "gt", "boxes", "bbox", "bboxes"),
}
_IMAGE_WORDS = {"images", "image", "imgs", "img", "data", "jpeg"}


def is_named_for_images(relative_path: str) -> bool:
    """Whether a folder's path has a word that is usual for a data set's images."""
    return not _IMAGE_WORDS.isdisjoint(words_of(relative_path))


def _unlikeliness(relative_path: str) -> tuple[bool, bool]:
    """A key that sorts `images` before `images_small`, and that before `previews`."""
    return "images" not in relative_path.lower().split("/"), not is_named_for_images(relative_path)


class Sidecars:
    """Finds the files with a lower-case `suffix` that annotate the images under `root`. Names match in any case."""

    def __init__(self, root: Path, suffix: str) -> None:
        self._root = root
        self._suffix = suffix
        # Each folder is listed once, which is far quicker than asking for each file.
        self._listings: dict[Path, FolderContents] = {}

    def know(self, listings: dict[Path, FolderContents]) -> None:
        """Take folders that have been listed already."""
        self._listings |= listings

    def of_images(self, images: list[str]) -> list[Path | None]:
        """Each image's file, or None."""
        by_folder: dict[str, list[str]] = {}
        for image in images:
            by_folder.setdefault(os.path.dirname(image), []).append(image)
        found: dict[str, Path] = {}
        for folder, members in by_folder.items():
            found |= self.in_folder(Path(folder), members)
        return [found.get(image) for image in images]

    def in_folder(self, folder: Path, images: list[str]) -> dict[str, Path]:
        """The files of those of a folder's images that have one, from the first place that has any."""
        for place in self._places(folder):
            names = {name.lower(): name for name in self._list(place).files if name.lower().endswith(self._suffix)}
            if not names:
                continue
            found = {}
            for image in images:
                stem = os.path.basename(image).rpartition(".")[0].lower()
                if name := names.get(stem + self._suffix):
                    found[image] = place / name
            if found:
                return found
        return {}

    def image_folders(self) -> dict[str, list[str]]:
        """The images of every folder under the root that has some, by the folder's relative path."""
        tree = {Path(contents.path): contents for contents in scan_tree(str(self._root))}
        self.know(tree)
        folders = {path.relative_to(self._root).as_posix(): contents.image_paths() for path, contents in tree.items()}
        return {name: images for name, images in folders.items() if images}

    def annotated_images(self) -> dict[str, Path | None]:
        """The images of the folders in which any is annotated, each with its file or None."""
        folders = self.image_folders()
        annotated = self.annotated_folders(folders)
        return {image: found.get(image) for name, found in annotated.items() for image in folders[name]}

    def annotated_folders(self, folders: dict[str, list[str]]) -> dict[str, dict[str, Path]]:
        """The files of each of these folders that has any.

        Previews and masks have their images' stems. So where folders fit the same files, the one that is named for
        images has them.
        """
        annotated = {}
        owner_of: dict[Path, str] = {}
        for name in sorted(folders, key=_unlikeliness):
            found = self.in_folder(self._root / name, folders[name])
            shared = next((file for file in found.values() if file in owner_of), None)
            if shared is None:
                annotated[name] = found
                owner_of |= dict.fromkeys(found.values(), name)
            elif _unlikeliness(name) == _unlikeliness(owner_of[shared]):
                problem = f"{shared} fits an image in {owner_of[shared]} and one in {name}"
                remedy = "Name the folder that was labelled `images`, or put the files beside their images"
                raise ValueError(printable(f"{problem}. {remedy}"))
        return {name: annotated[name] for name in folders if annotated.get(name)}

    def _places(self, folder: Path) -> Iterator[Path]:
        """Where a folder's annotations may be, the likeliest first."""
        if "images" in folder.parts:
            yield Path("/labels/".join(f"{folder}/".rsplit("/images/", 1)))  # the last "images" is replaced
        yield folder
        for parent in (folder, *folder.parents):
            if not parent.is_relative_to(self._root):
                break
            yield from self._places_under(parent, folder.relative_to(parent))

    def _places_under(self, parent: Path, images: Path) -> Iterator[Path]:
        """The places in a parent's folders of labels, for the images at a relative path below that parent."""
        split = split_of(images)
        for name in self._list(parent).folders:
            if LABEL_WORDS.isdisjoint(words_of(name)) or images.parts[:1] == (name,):
                continue
            if split_of(name) not in (None, split):
                continue
            yield parent / name / images
            parallel = Path(name, *images.parts[1:])
            if not self._holds_own_images(parent / parallel):
                yield parent / parallel
            if split and not self._holds_own_images(parent / name):
                yield parent / name

    def _holds_own_images(self, folder: Path) -> bool:
        return bool(self._list(folder).image_paths())

    def _list(self, folder: Path) -> FolderContents:
        if folder not in self._listings:
            self._listings[folder] = scan_folder(folder) if is_folder(folder) else FolderContents(str(folder), [], [])
        return self._listings[folder]
