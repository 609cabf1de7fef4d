"""Fetch a data set's archive."""

import hashlib
import tempfile
import urllib.request
from pathlib import Path

from tqdm import tqdm

_TIMEOUT_SECONDS = 60
_BLOCK_BYTES = 1 << 20


def download(url: str, md5: str, target: Path) -> None:
    """Save `url` as `target`. The file appears only when it is whole and has the right checksum."""
    target.parent.mkdir(parents=True, exist_ok=True)
    # Beside the target, since a rename is atomic only within one file system.
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".download-") as folder:
        unfinished = Path(folder, target.name)
        try:
            actual_md5 = _save(url, unfinished)
        except OSError as error:
            raise OSError(f"could not download {url}: {error}") from error
        if actual_md5 != md5:
            raise OSError(f"{url} came with MD5 {actual_md5}, not {md5}; nothing was kept")
        unfinished.replace(target)


def _save(url: str, path: Path) -> str:
    """Write what `url` gives to a file, with a progress bar if there is a terminal, and return its MD5."""
    digest = hashlib.md5(usedforsecurity=False)
    with (
        urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response,
        path.open("wb") as file,
        tqdm(desc=path.name, total=response.length, unit="B", unit_scale=True, disable=None) as progress_bar,
    ):
        while block := response.read(_BLOCK_BYTES):
            file.write(block)
            digest.update(block)
            progress_bar.update(len(block))
    return digest.hexdigest()
