"""Fetch a data set's archive."""

import hashlib
import tempfile
import urllib.request
from pathlib import Path

from tqdm import tqdm

_TIMEOUT_SECONDS = 60


def download(url: str, md5: str, target: Path) -> None:
    """Save `url` as `target`. The file appears only when it is whole and has the right checksum."""
    target.parent.mkdir(parents=True, exist_ok=True)
    digest = hashlib.md5(usedforsecurity=False)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".download-") as folder:
        partial = Path(folder, target.name)
        try:
            with (
                urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response,
                partial.open("wb") as file,
                tqdm(desc=target.name, total=response.length, unit="B", unit_scale=True, disable=None) as bar,
            ):
                while block := response.read(1 << 20):
                    digest.update(block)
                    bar.update(file.write(block))
        except OSError as error:
            raise OSError(f"could not download {url}: {error}") from error
        if digest.hexdigest() != md5:
            raise OSError(f"{url} came with MD5 {digest.hexdigest()}, not {md5}; nothing was kept")
        partial.replace(target)
