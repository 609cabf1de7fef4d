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

_DIGEST_BYTES = hashlib.sha256().digest_size


@functools.cache
def kernel_digest() -> str:
    """Of the modules with kernels, all that those import, and the processor: machines may share a cache folder."""
    package = Path(__file__).parents[1]
    sources = {
        ".".join(path.relative_to(package).with_suffix("").parts).encode(): path.read_bytes()
        for path in package.rglob("*.py")
    }
    used = [name for name, text in sources.items() if re.search(rb"\n@(\w*routine|helper|instruction)\n", text)]
    for name in used:
        used += {*re.findall(rb"\nfrom pixfeed\.([\w.]+) import", sources.get(name, b""))} - {*used}
    processor = str(cpu_target.target_context.codegen().magic_tuple()).encode()
    return hashlib.sha256(b"".join([processor, *(sources.get(name, b"") for name in sorted(used))])).hexdigest()[:12]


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
