"""The shards that a user names. Only globs and folders are looked up, so that a long pattern costs no request."""

import os
import re

from pixfeed.errors import NoSuchSplit, printable
from pixfeed.sources.archives.parquet_files import SUFFIXES as PARQUET_SUFFIXES
from pixfeed.sources.archives.patterns import Paths, each_path, expand_braces
from pixfeed.sources.archives.shard_splits import shards_of_split
from pixfeed.sources.archives.tar import TAR_SUFFIXES
from pixfeed.sources.remote.mounts import StorageOptions, is_remote, object_at
from pixfeed.sources.remote.opening import expanded, takes_urls
from pixfeed.storage.urls import shown

_BETWEEN_PATTERNS = re.compile(r"::(?![\d:a-fA-F.]*\])")  # but not inside an IPv6 address
_SUFFIX = "|".join(map(re.escape, TAR_SUFFIXES + PARQUET_SUFFIXES))
_NO_GLOB = re.compile(rf"[^*?[]*({_SUFFIX})(\?.*=.*)?", re.IGNORECASE)  # it may end with a URL's query


@takes_urls
def shard_paths(urls: Paths, split: str | None, *, storage_options: StorageOptions) -> list[str]:
    """Each shard's URL, with any credentials, or its absolute path. They are in the given order."""
    patterns = [pattern for given in each_path(urls) for pattern in _BETWEEN_PATTERNS.split(os.fspath(given))]
    if any(pattern.startswith("pipe:") for pattern in patterns):
        raise ValueError("pixfeed runs no pipe: commands. Give the URL itself, such as s3://bucket/{0..9}.tar")
    if not patterns:
        raise ValueError("the list of shards is empty")
    if split:
        return _looked_up(patterns, split)
    return [path for pattern in patterns for path in _spelt_out(pattern) or _looked_up([pattern], None)]


def is_parquet(path: str) -> bool:
    return path.partition("?")[0].lower().endswith(PARQUET_SUFFIXES)


def _spelt_out(pattern: str) -> list[str]:
    """The shards of a pattern that has only braces; otherwise none."""
    if not _NO_GLOB.fullmatch(pattern):
        return []
    path = expanded(pattern)
    if not is_remote(path):
        path = os.path.join(os.getcwd(), path)  # `abspath` would misread a ".." after a link
        return [path] if os.path.exists(path) else expand_braces(path)
    try:
        return expand_braces(pattern)
    except ValueError as error:
        message = str(error).replace(printable(pattern), printable(shown(pattern)))
    raise ValueError(message)  # not inside `except`, or the traceback would show the credentials


def _looked_up(patterns: list[str], split: str | None) -> list[str]:
    """The shards in folders or globs. Tar files come first: img2dataset leaves a Parquet file beside each."""
    for suffixes in (TAR_SUFFIXES, PARQUET_SUFFIXES):
        try:
            paths = shards_of_split(patterns, suffixes, split)
        except NoSuchSplit:
            raise
        except FileNotFoundError:
            continue
        return [object_at(path).secret_url() if is_remote(path) else str(path) for path in paths]
    raise FileNotFoundError(printable(f"found no .tar or .parquet file at {shown(patterns[0])}"))
