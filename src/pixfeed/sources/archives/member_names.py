"""The names of an archive's images."""

import os
from collections.abc import Iterable
from pathlib import Path

from pixfeed.decoders.locations import in_files
from pixfeed.errors import with_urls


class MemberNames:
    """A name for each sample. They are held in one block, since there may be millions."""

    def __init__(self, names: Iterable[str]) -> None:
        # The slash keeps `in_files` from putting the current folder before them.
        self._block = in_files(f"/{name}" for name in names)

    @property
    def joined(self) -> bytes:
        """All of them, for a source's listing."""
        return self._block.paths

    def in_archive(self, archive: Path, index: int) -> str:
        """What messages call a sample."""
        name = os.fsdecode(self._block.path(index)).removeprefix("/")
        return f"{with_urls(str(archive))}, member {name}"
