"""The progress bar that the commands share."""

from typing import Any

from tqdm import tqdm


def progress_bar(total: int | None = None, title: str | None = None) -> "tqdm[Any]":
    """Return a bar that counts images. It shows only on a terminal, and is wiped when it is closed."""
    return tqdm(desc=title, total=total, unit=" images", leave=False, disable=None)
