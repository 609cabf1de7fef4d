"""Keep compiled routines on disk. The cache only saves time: a file that cannot be read or written costs a compile.

The files go where Numba puts its own: in `__pycache__` beside the source, or under NUMBA_CACHE_DIR if that is set. Each
is named after a *digest* of all the source that could have gone into it, so an edit never leaves a stale copy in use.
"""

import functools
import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.registry import cpu_target

_SOURCE_ROOT = Path(__file__).parents[2]  # the folder that holds the package

# An unindented `from pixfeed... import ...`. Parsing every module properly would slow each start.
_IMPORT = re.compile(r"\nfrom (pixfeed[\w.]*) import (\([^)]*|.*)")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


@functools.cache
def _source(module: str) -> bytes:
    """The content of a module's file. It is empty for a package, and for a name that is no module."""
    file = _SOURCE_ROOT / f"{module.replace('.', '/')}.py"
    return file.read_bytes() if file.is_file() else b""


@functools.cache
def _imports(module: str) -> set[str]:
    """The names of pixfeed's modules that a module imports."""
    modules = set()
    for origin, imported in _IMPORT.findall(_source(module).decode()):
        if _source(origin):
            modules.add(origin)
        else:  # from a package, each name may be a module
            modules.update(f"{origin}.{name}" for name in re.findall(r"\w+", imported))
    return modules


@functools.cache
def kernel_digest(module: str) -> str:
    """A hash of a module, of all that it imports in turn, and of the processor, since machines may share a cache."""
    reached = {module}
    waiting = [module]
    while waiting:
        new_modules = _imports(waiting.pop()) - reached
        reached |= new_modules
        waiting += new_modules
    processor = cpu_target.target_context.codegen().magic_tuple()
    digest = hashlib.sha256(str(processor).encode())
    for name in sorted(reached):
        digest.update(_source(name))
    return digest.hexdigest()[:12]


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Numba's cache files, with a checksum after the machine code. Damaged code might load, and then crash."""

    def _dump(self, content: Any) -> bytes:
        data: bytes = super()._dump(content)
        return data + hashlib.sha256(data).digest()

    def _load_data(self, name: str) -> Any:
        data = Path(self._data_path(name)).read_bytes()
        is_sound = hashlib.sha256(data[:-_CHECKSUM_BYTES]).digest() == data[-_CHECKSUM_BYTES:]
        return super()._load_data(name) if is_sound else None

    def _load_index(self) -> Any:
        try:
            return super()._load_index()
        except Exception:  # unpickling damaged bytes can raise anything
            return {}


class DiskCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache of one function, made to hold an object file, and to survive damaged files and failed writes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source_stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, source_stamp)

    def _key(self) -> Any:
        return self._index_key(None, cpu_target.target_context.codegen())

    def load(self) -> bytes | None:
        """The object file, if it is there and sound."""
        content: bytes | None = self._cache_file.load(self._key())
        return content

    def save(self, content: bytes) -> None:
        with suppress(OSError):  # as on a full disk
            self._impl.locator.ensure_cache_path()
            self._cache_file.save(self._key(), content)


def disk_cache_for(function: Callable[..., Any]) -> DiskCache | None:
    """A function's cache, or None where neither the install nor the home folder can be written."""
    try:
        return DiskCache(function)
    except RuntimeError:
        return None
