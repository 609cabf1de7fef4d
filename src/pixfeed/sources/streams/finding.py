"""The shards that a user names. Only globs and folders are looked up, so that a long pattern costs no request."""

import os
import re
from collections.abc import Mapping
from typing import Any

from pixfeed.errors import printable
from pixfeed.sources.archives.parquet_files import SUFFIXES as PARQUET_SUFFIXES
from pixfeed.sources.archives.patterns import Paths, each_path, expand_braces
from pixfeed.sources.archives.shard_splits import shards_of_split
from pixfeed.sources.archives.tar import TAR_SUFFIXES
from pixfeed.storage.urls import is_url, resolve, shown

_BETWEEN_PATTERNS = re.compile(r"::(?![\d:a-fA-F.]*\])")  # but not inside an IPv6 address
_PLAIN_SHARD = re.compile(rf"[^*?[]*({'|'.join(map(re.escape, TAR_SUFFIXES + PARQUET_SUFFIXES))})(\?.*=.*)?", re.I)


def shard_paths(urls: Paths, split: str | None, storage_options: Mapping[str, Any] | None) -> list[str]:
    """Each shard's URL or absolute path, in the given order."""
    paths: list[str] = []
    for given in each_path(urls):
        for pattern in _BETWEEN_PATTERNS.split(os.fspath(given)):
            if pattern.startswith("pipe:"):
                raise ValueError("pixfeed runs no pipe: commands. Give the URL itself, such as s3://bucket/{0..9}.tar")
            if not is_url(pattern):
                pattern = os.path.abspath(os.path.expanduser(pattern))
            for name in [pattern] if os.path.exists(pattern) else expand_braces(pattern):
                paths += [name] if _PLAIN_SHARD.fullmatch(name) and not split else _found(name, split, storage_options)
    if not paths:
        raise ValueError("the list of shards is empty")
    return paths


def is_parquet(path: str) -> bool:
    return path.partition("?")[0].lower().endswith(PARQUET_SUFFIXES)


def _found(name: str, split: str | None, storage_options: Mapping[str, Any] | None) -> list[str]:
    for suffixes in (TAR_SUFFIXES, PARQUET_SUFFIXES):
        if is_url(name):
            from pixfeed.storage.listing import files_under, glob, has_wildcards

            item = resolve(name, storage_options)
            files = glob(item) if has_wildcards(item) else files_under(item / "")
            if found := [file.secret_url() for file in files if file.name.lower().endswith(suffixes)]:
                return found
            continue
        try:
            return [str(path) for path in shards_of_split(name, suffixes, split)]
        except FileNotFoundError:
            pass
    raise FileNotFoundError(printable(f"found no .tar or .parquet file at {shown(name)}"))
