"""Take a URL apart, into what may be shown and what is only ever sent to its store."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from pixfeed.support.fork_safety import cached_property

WEB_SCHEMES = ("http", "https")

# pathlib leaves one slash of the two. That is accepted for the schemes that no folder is likely to be named after.
_URL = re.compile(
    r"(?=[^:]*://|(?:https?|s3|gs|hf):)(?P<scheme>[a-zA-Z][a-zA-Z0-9+.-]+)://?(?:(?P<user>[^/?]*)@)?(?P<rest>.*)",
    re.DOTALL,
)
_USER_IN_TEXT = re.compile(r"(?<=://)[^/\s]*@")
_QUERY_IN_TEXT = re.compile(r"(?<=\S)\?[^\s'\"]*=[^\s'\"]*")
# An encoded slash is part of a name, so it stays encoded. So does the text "%2F", which would otherwise pass for one.
_STAYS_ENCODED = re.compile(r"(%2f|%(?:25)*2F)")
_STILL_ENCODED = re.compile(r"(%(?:25)*2F)")
_PUNCTUATION = "!$%&'()*+,/:;=?@[]~"
_PUBLIC_OPTIONS = ("endpoint_url", "region_name")
_SHORTEST_SECRET = 4
# The parameters of a signed URL at Amazon, Google and Azure. They say who may read an object, and not which it is.
_SIGNATURE = re.compile(r"(x-amz-|x-goog-)?signature=|sig=", re.IGNORECASE)
_SIGNING = re.compile(
    r"(x-amz-[\w-]+|x-goog-[\w-]+|signature|expires|policy|key-pair-id|awsaccesskeyid|googleaccessid"
    r"|sig|s[veistpr]|s[ip][pr]|srt|sk[a-z]+)=",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False, repr=False)
class Store:
    """How some objects are reached. It holds their credentials, so it is pickled but never shown or saved."""

    scheme: str
    options: Mapping[str, Any]  # fsspec's `storage_options`
    user: str = ""  # what stood before the host, as "name:password"
    query: str = ""  # such as a signature
    signed_path: str = ""  # the host and path that came with the query, spelt as they were

    def __repr__(self) -> str:
        return f"Store({self.scheme})"

    @cached_property
    def selection(self) -> str:
        """A hash of what the query says about which object is meant, as in "?id=7". It is empty if that is nothing."""
        parts = self.query.split("&")
        if any(map(_SIGNATURE.match, parts)):
            parts = [part for part in parts if not _SIGNING.match(part)]
        text = "&".join(parts)
        return text and hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()

    def scrubbed(self, text: str) -> str:
        """A library's message, without any URL's user or query, and without these options' values."""
        secrets = [self.query, *self.user.split(":"), *_secrets_in(self.options)]
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "***")
        return _QUERY_IN_TEXT.sub("", _USER_IN_TEXT.sub("", text))


@dataclass(frozen=True, slots=True)
class StoredObject:
    """An object or a folder in a store. Once it has a size, every read checks that and the version."""

    store: Store = field(repr=False)
    url: str  # safe to show: it has no user or query. Names are as on a disk, with no percent-encoding
    size: int | None = None
    version: str | None = None  # an ETag or the like, if the store gives one

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "StoredObject":
        folder = self.url if self.url.endswith("/") else f"{self.url}/"
        return StoredObject(self.store, folder + name)

    @property
    def name(self) -> str:
        return self.url.rstrip("/").rpartition("/")[2]

    def as_of(self, size: int | None, version: str | None) -> "StoredObject":
        return replace(self, size=size, version=version)

    def secret_url(self) -> str:
        """The URL to ask the store for."""
        store = self.store
        path = self.url.partition("://")[2]
        if store.scheme in WEB_SCHEMES:
            is_signed_path = store.signed_path and decoded_path(store.signed_path) == path
            path = quote(store.signed_path, _PUNCTUATION) if is_signed_path else _encoded(path)
        user = f"{store.user}@" if store.user else ""
        query = f"?{quote(store.query, _PUNCTUATION)}" if store.query else ""
        return f"{store.scheme}://{user}{path}{query}"


class Range(NamedTuple):
    """Some bytes of an object, or all of it."""

    item: StoredObject
    start: int = 0
    end: int | None = None


def is_url(path: object) -> bool:
    """Whether a path is a string such as "s3://bucket/key", or a `Path` that was made of one."""
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    return isinstance(text, str) and ":/" in text and _URL.match(text) is not None


def resolve(url: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None) -> StoredObject:
    """The object that a URL names. Nothing is imported or asked for until it is used."""
    parts = _URL.match(os.fspath(url))
    if parts is None:
        raise ValueError("a URL starts with its scheme, as in s3://bucket/key")
    scheme = parts["scheme"].lower()
    path, _, query = parts["rest"].partition("?")
    if scheme not in WEB_SCHEMES and "=" not in query:  # the question mark is a glob's, or part of a name
        path = parts["rest"]
        query = ""
    store = Store(scheme, dict(storage_options or {}), parts["user"] or "", query, path if query else "")
    return StoredObject(store, f"{scheme}://{decoded_path(path) if scheme in WEB_SCHEMES else path}")


def shown(path: str) -> str:
    """A URL without its user and its query. Any other path stays as it is."""
    return resolve(path).url if is_url(path) else path


def decoded_path(path: str) -> str:
    """A web address's path, or a part of it, with its names as they are on a disk."""
    if "%" not in path:  # a page may have a million links
        return path
    pieces = _STAYS_ENCODED.split(path)
    pieces[::2] = [unquote(piece, errors="surrogateescape") for piece in pieces[::2]]
    pieces[1::2] = [piece.upper() for piece in pieces[1::2]]
    return "".join(pieces)


def _encoded(path: str) -> str:
    host, slash, rest = path.partition("/")
    pieces = _STILL_ENCODED.split(rest)
    pieces[::2] = [quote(piece, errors="surrogateescape") for piece in pieces[::2]]
    return host + slash + "".join(pieces)


def _secrets_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        yield from _secrets_in([inner for name, inner in value.items() if name not in _PUBLIC_OPTIONS])
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _secrets_in(inner)
