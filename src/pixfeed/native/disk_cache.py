"""Keep compiled kernels on disk. The cache only saves time: a file that cannot be read or written costs a compile."""

import functools
import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.registry import cpu_target

_PACKAGES = Path(__file__).parents[2]
_IMPORT = re.compile(r"\nfrom (pixfeed[\w.]*) import (\([^)]*|.*)")
_DIGEST_BYTES = hashlib.sha256().digest_size


@functools.cache
def _source(module: str) -> bytes:
    """Empty for a name that is no module, such as a function that is imported from one."""
    file = _PACKAGES / f"{module.replace('.', '/')}.py"
    return file.read_bytes() if file.is_file() else b""


@functools.cache
def _imports(module: str) -> set[str]:
    """The names of pixfeed's modules that a module may import."""
    names = set()
    for origin, imported in _IMPORT.findall(_source(module).decode()):
        is_package = not _source(origin)
        names |= {f"{origin}.{name}" for name in re.findall(r"\w+", imported)} if is_package else {origin}
    return names


@functools.cache
def kernel_digest(module: str) -> str:
    """Of a module, all that it imports, and the processor: machines may share a cache folder."""
    used = [module]
    for name in used:
        used += _imports(name) - {*used}
    digest = hashlib.sha256(str(cpu_target.target_context.codegen().magic_tuple()).encode())
    for name in sorted(used):
        digest.update(_source(name))
    return digest.hexdigest()[:12]


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Numba's files, with a digest at the end of the machine code. Damaged code might load, and then crash."""

    def _dump(self, content: Any) -> bytes:
        data: bytes = super()._dump(content)
        return data + hashlib.sha256(data).digest()

    def _load_data(self, name: str) -> Any:
        data = Path(self._data_path(name)).read_bytes()
        is_sound = hashlib.sha256(data[:-_DIGEST_BYTES]).digest() == data[-_DIGEST_BYTES:]
        return super()._load_data(name) if is_sound else None

    def _load_index(self) -> Any:
        try:
            return super()._load_index()
        except Exception:  # unpickling damaged bytes can raise anything
            return {}


class DiskCache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CheckedFiles(
            self.cache_path, self._impl.filename_base, self._impl.locator.get_source_stamp()
        )

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # as on a full disk
            super().save_overload(signature, compiled)


def disk_cache_for(function: Callable[..., Any]) -> DiskCache | None:
    """None where neither the install nor the home folder can be written."""
    try:
        return DiskCache(function)
    except RuntimeError:
        return None
