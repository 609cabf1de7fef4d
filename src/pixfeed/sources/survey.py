"""One look at a folder, from which each format says whether the data set is of its kind."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from pixfeed.sources.folders.scanning import FolderContents, is_image_name, scan_folder
from pixfeed.sources.split_names import split_of

if TYPE_CHECKING:
    from pixfeed.sources.base import Source

# Opens a data set that a format has recognised. It takes the user's options as keywords, and its signature lists them.
Opener: TypeAlias = Callable[..., "Source"]

_DEEPEST = 4
_MOST_FOLDERS = 100
_FOLLOWED = 12  # where a folder has more folders than this they are classes or scenes, and all alike
_FOLLOWED_OF_MANY = 3


class Survey:
    """The contents of a root and of some folders under it, the nearest first.

    Each folder that it has is listed whole. Of many sibling folders it has only a few, so its cost does not grow with
    the number of classes. Paths are absolute.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.folders = {root: scan_folder(root)}
        waiting = deque(self._to_follow(root))
        while waiting and len(self.folders) < _MOST_FOLDERS:
            folder = waiting.popleft()
            with suppress(OSError):  # the source that is chosen reports it, if it matters
                self.folders[folder] = scan_folder(folder)
                if len(folder.parts) - len(root.parts) < _DEEPEST:
                    waiting.extend(self._to_follow(folder))

    def _to_follow(self, folder: Path) -> list[Path]:
        names = self.folders[folder].folders
        if len(names) > _FOLLOWED:
            others = names[_FOLLOWED_OF_MANY:]
            names = [*names[:_FOLLOWED_OF_MANY], *[name for name in others if split_of(name)][:_FOLLOWED]]
        return [folder / name for name in names]

    @property
    def top(self) -> FolderContents:
        """What lies directly in the root."""
        return self.folders[self.root]

    def files(self, *suffixes: str) -> Iterator[Path]:
        """The files, other than images, that end with one of these lower-case suffixes, in any case."""
        for folder, contents in self.folders.items():
            for name in contents.other_names():
                if name.lower().endswith(suffixes):
                    yield folder / name

    def has_only_images(self) -> bool:
        """Whether the root has images, and nothing else."""
        return bool(self.top.files) and not self.top.folders and not self.top.other_names()

    def image_folders(self) -> list[Path]:
        """The folders that have images directly in them."""
        return [folder for folder, contents in self.folders.items() if any(map(is_image_name, contents.files))]

    def may_be_classes(self) -> bool:
        """Whether folders of images stand side by side that are not splits."""
        parents = [folder.parent for folder in self.image_folders() if not split_of(folder.name)]
        return len(set(parents)) < len(parents)

    def relative(self, path: Path) -> str:
        """A path below the root, as the rule for splits takes it."""
        return path.relative_to(self.root).as_posix()
