"""The store in a loader's `cache_dir`, for the layers below it. Importing this does not load Numba."""

from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pixfeed.system.stores.file_store import FileStore

# It is set on a thread while that plans for a loader that has a `cache_dir`.
LENT_STORE: "ContextVar[FileStore | None]" = ContextVar("lent_store", default=None)
