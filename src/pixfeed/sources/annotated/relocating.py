"""Find the files that an export names by the paths that they had on another machine.

Such a path has folders at its start that are not here, as `data/obj_train_data/a.jpg` and `/data/upload/1/a.jpg` do.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from pixfeed.sources.file_access import is_file
from pixfeed.sources.folders.sampling import spread

_NAMES_TRIED = 8  # of each folder's, since some files may be missing


def tails_of(name: str) -> list[str]:
    """A path, and then what is left of it as its first folders are dropped one by one."""
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def holds_any(folder: Path, names: Sequence[str]) -> bool:
    """Whether some of these files are found from a folder. Only a few are tried, from all over the list."""
    tried = spread(names, _NAMES_TRIED)
    return any(is_file(os.path.join(folder, tail)) for name in tried for tail in tails_of(name))


def relocated(names: Sequence[str], folders: Sequence[Path]) -> list[str]:
    """The paths of files whose names start from one of `folders`. One that is not found is put under the first."""
    samples: dict[str, list[str]] = {}
    for name in names:
        written_folder, separator, file_name = name.rpartition("/")
        sample = samples.setdefault(written_folder + separator, [])
        if len(sample) < _NAMES_TRIED:
            sample.append(file_name)
    real_folders = {written: _real_folder(written, sample, folders) for written, sample in samples.items()}
    paths = []
    for name in names:
        written_folder, separator, file_name = name.rpartition("/")
        paths.append(real_folders[written_folder + separator] + file_name)
    if len(samples) > 1 and len(set(paths)) < len(set(names)):  # the folders that were dropped told files apart
        return [os.path.join(folders[0], name) for name in names]
    return paths


def _real_folder(written: str, file_names: list[str], folders: Sequence[Path]) -> str:
    """Where the files of a folder are. Both it and the result end with a slash, unless it is empty."""
    for tail in tails_of(written):
        for folder in folders:
            candidate = os.path.join(folder, tail)
            if any(is_file(candidate + name) for name in file_names):
                return candidate
    return os.path.join(folders[0], written)
