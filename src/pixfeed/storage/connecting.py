"""Make each store's transport, once in each process."""

import os
from functools import partial
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from pixfeed.errors import extra
from pixfeed.storage.s3 import S3
from pixfeed.storage.transport import Transport
from pixfeed.storage.urls import WEB_SCHEMES, Store, StoredObject
from pixfeed.storage.web import Web

_KINDS: dict[str, type[Transport]] = {"s3": S3, "s3a": S3} | dict.fromkeys(WEB_SCHEMES, Web)
# By process, host and options. A forked child leaves its parent's here, since closing them would close their sockets.
_transports: dict[tuple[Any, ...], Transport] = {}
_of_stores: "WeakKeyDictionary[Store, Transport]" = WeakKeyDictionary()
os.register_at_fork(after_in_child=_of_stores.clear)


def transport_for(item: StoredObject) -> Transport:
    """This process's way to an object's store. Making one may block, so never make one on the event loop."""
    store = item.store
    if store not in _of_stores:
        fsspec = extra("fsspec", "fsspec", "a URL")
        url = item.secret_url()
        host = "" if store.scheme in WEB_SCHEMES else urlsplit(url).netloc  # the web's is one session for all
        key = (os.getpid(), store.scheme, host, fsspec.utils.tokenize(store.options))
        if key not in _transports:
            kind = _KINDS.get(store.scheme, Transport)
            connect = partial(fsspec.core.url_to_fs, url if host else f"{store.scheme}://", skip_instance_cache=True)
            _transports.setdefault(key, kind(connect(**kind.with_defaults(dict(store.options), host))[0]))
        _of_stores[store] = _transports[key]
    return _of_stores[store]
