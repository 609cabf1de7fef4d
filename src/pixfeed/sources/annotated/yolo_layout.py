"""Find the images and the class names of a YOLO data set where no YAML file gives them."""

from collections.abc import Iterable
from pathlib import Path

from pixfeed.errors import printable
from pixfeed.sources.annotated.other_splits import default_split, in_every_split
from pixfeed.sources.annotated.sidecars import Sidecars
from pixfeed.sources.annotated.yolo_configuration import find_yaml_files, read_image_list
from pixfeed.sources.file_access import is_folder, read_text
from pixfeed.sources.folders.scanning import contents_of, glob, images_under, is_image_name, scan_folder
from pixfeed.sources.labels import united_classes
from pixfeed.sources.split_names import in_split, split_of
from pixfeed.sources.text import read_lines

_CLASS_NAME_FILES = ("classes.txt", "labels/classes.txt", "obj.names", "_darknet.labels", "*.names")


def images_by_convention(root: Path, split: str | None, sidecars: Sidecars) -> list[str]:
    """A split's images. Splits are folders, or else lists such as train.txt. With no splits, it is all the images."""
    for folder in (root / "images" / (split or "train"), root / (split or "train") / "images"):
        if is_folder(folder):
            return images_under(folder)
    folders = sidecars.image_folders()
    annotated = sidecars.annotated_folders(folders)
    folders = {name: images for name, images in folders.items() if name in annotated or "images" in name.split("/")}
    _refuse_several(root, folders)
    lists = [] if any(map(split_of, folders)) else _split_lists(root)
    if lists:
        chosen = in_split(lists, split or default_split(lists), root)
        return list(dict.fromkeys(image for name in chosen for image in read_image_list(root / name, root)))
    chosen = in_split(folders, split or default_split(folders), root)
    return [image for name in chosen for image in folders[name]]


def _refuse_several(root: Path, image_folders: Iterable[str]) -> None:
    """Raise ValueError if a folder holds data sets that each name their own classes, whose numbers would clash."""
    names = sorted({name.partition("/")[0] for name in image_folders})
    names = [name for name in names if not split_of(name)]
    if len(names) < 2:
        return
    with_yaml = [name for name in names if find_yaml_files(root / name)]
    lists = {name: tuple(read_class_names(file)) for name in names for file in _class_name_files(root / name)[:1]}
    described = sorted({*with_yaml, *lists})
    if len(described) > 1 and (with_yaml or len(set(lists.values())) > 1):
        problem = f"{root} holds the data sets {', '.join(described)}, each with its own classes"
        raise ValueError(printable(f"{problem}. Open each, and join them with +"))


def _class_name_files(folder: Path) -> list[Path]:
    usual = [file for pattern in _CLASS_NAME_FILES for file in glob(folder, pattern)]
    return usual or [folder / name for name in contents_of(folder).other_names() if name.lower() == "classes.txt"]


def _split_lists(root: Path) -> list[str]:
    """The names of a folder's text files that list a split's images."""
    names = [name for name in scan_folder(root).files if name.lower().endswith(".txt") and split_of(name)]
    return [name for name in names if any(is_image_name(line) for _, line in read_lines(root / name))]


def find_class_names(root: Path, label_file: Path) -> Path | None:
    """The text file of class names: the root's, or else one on the way from there to a label file."""
    between = [folder for folder in label_file.parents if folder.is_relative_to(root)]
    for folder in (root, *between):
        if files := _class_name_files(folder):
            return files[0]
    return None


def shared_class_names(file: Path) -> list[str]:
    """The names in a file; or where each split has its own, the training split's and then the others' new ones."""
    return united_classes([read_class_names(other) for other in in_every_split(file)])


def read_class_names(file: Path) -> list[str]:
    """A file's names, one a line. A lone comma is one only among other single characters, as in a set of glyphs."""
    names = [line for _, line in read_lines(file, is_entry=_is_class_name)]
    if not any(len(name) == 1 for name in names):
        return names
    lines = [line.strip() for line in read_text(file).splitlines()]
    known = {*names, *(mark for mark in ",;" if lines.count(mark) == 1)}
    return [line for line in lines if line in known]


def _is_class_name(line: str) -> bool:
    """Whether a line that starts with # is a name, as "#", "#2" and "#10 screw" are. A comment has no digit there."""
    return line == "#" or line[1:2].isdigit()
