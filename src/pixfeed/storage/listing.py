"""Find objects, with their sizes and versions. A web server's pages give neither; `describe` asks for them."""

import re
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from pixfeed.errors import extra
from pixfeed.storage.errors import ObjectMissing
from pixfeed.storage.retrying import for_each, retried, start, wait_for
from pixfeed.storage.transport import Entries
from pixfeed.storage.urls import StoredObject

_WILDCARD = re.compile(r"[*?[]")
_DEEPEST = 32  # a server that follows links may show a tree with no end
_by_url = attrgetter("url")


def describe_all(items: Sequence[StoredObject], missing_ok: bool = False) -> list[Any]:
    """Each object with its size and version; with `missing_ok`, None for a folder or a missing one."""

    async def describe_one(item: StoredObject) -> StoredObject | None:
        try:
            return await retried(item, lambda transport: transport.describe(item))
        except ObjectMissing:
            if missing_ok:
                return None
            raise

    return wait_for(start(items, lambda: for_each(items, describe_one)))


def describe(item: StoredObject) -> StoredObject:
    """The object with the size and version that it has now. Raises ObjectMissing, for a folder too."""
    described: StoredObject = describe_all([item])[0]
    return described


def list_folders(folders: Sequence[StoredObject]) -> list[Entries]:
    """Each folder's folders and files, sorted. A missing folder is empty, as in an object store."""

    async def list_one(folder: StoredObject) -> Entries:
        try:
            inner, files = await retried(folder, lambda transport: transport.entries(folder))
        except ObjectMissing:
            return [], []
        return sorted(inner, key=_by_url), sorted(files, key=_by_url)

    return wait_for(start(folders, lambda: for_each(folders, list_one)))


def files_under(folder: StoredObject, depth: int = _DEEPEST) -> list[StoredObject]:
    """The sorted files in a folder, and with a `depth` above 1 in its folders too. Hidden names are left out."""
    found = []
    folders = [folder]
    for _ in range(depth):
        listed = list_folders(folders)
        found += [file for _, files in listed for file in files if not file.name.startswith(".")]
        folders = [inner for inners, _ in listed for inner in inners if not inner.name.startswith(".")]
        if not folders:
            break
    return sorted(found, key=_by_url)


def has_wildcards(item: StoredObject) -> bool:
    return _WILDCARD.search(_host_and_path(item)[1]) is not None


def glob(pattern: StoredObject) -> list[StoredObject]:
    """The sorted files that match a URL with *, **, ? or []. On the web, ? starts the query."""
    host, path = _host_and_path(pattern)
    fixed = _WILDCARD.split(path)[0].rpartition("/")[0]
    rest = path[len(fixed) :].lstrip("/")
    root = StoredObject(pattern.store, f"{host}/{fixed}") / ""
    matches = re.compile(extra("fsspec.utils", "fsspec", "a URL").glob_translate(rest)).match
    depth = _DEEPEST if "**" in rest else rest.count("/") + 1
    return [file for file in files_under(root, depth) if matches(file.url.removeprefix(root.url))]


def _host_and_path(item: StoredObject) -> tuple[str, str]:
    scheme, _, rest = item.url.partition("://")
    host, _, path = rest.partition("/")
    return f"{scheme}://{host}", path
