"""Write objects."""

from pixfeed.storage.retrying import retried, start, wait_for
from pixfeed.storage.urls import StoredObject


def write(item: StoredObject, content: bytes) -> None:
    """Store a whole object. An object store shows all of it or none, so a write that failed can be made again."""
    wait_for(start([item], lambda: retried(item, lambda transport: transport.put(item, content))))
