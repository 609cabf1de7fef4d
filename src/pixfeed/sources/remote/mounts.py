"""Let a path stand for a URL, as if its store were mounted: s3://bucket/a.jpg is /s3~1a2b3c4d5e6f:/bucket/a.jpg.

`Path` and `os.path` would mangle a URL, and work on this as on any absolute path. The digits name the `Mount`, which
holds the credentials. So no path has a secret in it, and `errors.printable` shows it as its URL again.
"""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias
from urllib.parse import unquote

from pixfeed.errors import MOUNT_POINT
from pixfeed.storage.urls import Store, StoredObject, is_url, resolve

StorageOptions: TypeAlias = Mapping[str, Any] | None

_SALT = os.urandom(16)  # so that a token says nothing about a password
_TOKEN_BYTES = 6
_mounts: dict[str, "Mount"] = {}  # by token


@dataclass(frozen=True)
class Mount:
    """A store with its credentials, which the paths that have its token lead into.

    Whatever keeps such paths must keep their mounts too: unpickling one makes its paths work in the new process.
    """

    token: str
    store: Store
    root: str  # the URL of its mount point

    def __reduce__(self) -> tuple[Any, ...]:
        return _mount, (self.token, self.store, self.root)


def _mount(token: str, store: Store, root: str) -> Mount:
    return _mounts.setdefault(token, Mount(token, store, root))


def path_for(given: str | os.PathLike[str], options: StorageOptions) -> str:
    """A user's path with its ~ expanded, or the path that stands for a URL. That of a file:// URL is the file's own."""
    text = os.fsdecode(given)
    if not is_url(text):
        return os.path.expanduser(text)
    item = resolve(text, options)
    store = item.store
    path = item.url.partition("://")[2]
    if store.scheme == "file":  # fsspec writes such URLs with the names as they are, and `Path.as_uri` encodes them
        return path if os.path.exists(path) else unquote(path, errors="surrogateescape")
    root = f"{store.scheme}://" + "/" * path.startswith("/")
    identity = ascii((root, store.options, store.user, store.query, store.signed_path)).encode()
    token = hashlib.blake2b(identity, key=_SALT, digest_size=_TOKEN_BYTES).hexdigest()
    _mount(token, store, root)
    return f"/{store.scheme}~{token}:/{path.strip('/')}"


def mount_of(path: str | os.PathLike[str]) -> Mount | None:
    point = MOUNT_POINT.match(os.fspath(path))
    return _mounts.get(point["token"]) if point else None


def mounts_in(paths: bytes) -> list[Mount]:
    """The mounts of a block of paths."""
    if b"~" not in paths:  # a quick no, since there may be millions
        return []
    tokens = {point["token"] for point in MOUNT_POINT.finditer(os.fsdecode(paths))}
    return [_mounts[token] for token in tokens if token in _mounts]


def is_remote(path: str | os.PathLike[str]) -> bool:
    return mount_of(path) is not None


def is_mount_point(path: str) -> bool:
    return MOUNT_POINT.fullmatch(path) is not None


def object_at(path: str | os.PathLike[str], size: int | None = None, version: str | None = None) -> StoredObject:
    """The object that a remote path stands for."""
    mount = mount_of(path)
    assert mount is not None
    return StoredObject(mount.store, mount.root + os.fspath(path).partition(":/")[2], size, version)


def path_beside(path: str, item: StoredObject) -> str:
    """The path of an object that is in the same store as `path`."""
    return f"{path.partition(':/')[0]}:/{item.url.partition('://')[2].lstrip('/')}"
