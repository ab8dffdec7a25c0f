"""The on-disk cache of compiled kernels.

numba's own cache misses changes in a callee's file, trusts corrupt files, and requires a writable directory. This cache
has one file per kernel and signature, with a checksum. The file name is a hash of everything that the code depends on.
"""

import contextlib
import functools
import hashlib
import logging
import os
import re
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

_PACKAGE_IMPORT_PATTERN = re.compile(r"^from (fibad_solver\.[\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)
_CHECKSUM_BYTES = hashlib.sha256().digest_size

first_miss_callbacks: list[Callable[[], None]] = []
"""Called before this process compiles its first kernel."""


class CacheEntries:
    """The cache files of one function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        self._source_hash = _hash_module(function.__module__)

    def read(self, key: str) -> bytes | None:
        """Return the payload stored under `key`, or None if its file is missing or corrupt."""
        try:
            content = self._get_path(key).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        return payload if hashlib.sha256(payload).digest() == checksum else None

    def write(self, key: str, payload: bytes) -> None:
        """Store `payload` atomically. A write error is ignored, so that a read-only cache still works."""
        path = self._get_path(key)
        temporary_path = path.with_suffix(f".{uuid.uuid4().hex}")
        with contextlib.suppress(OSError):
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)
                temporary_path.replace(path)
            finally:
                temporary_path.unlink(missing_ok=True)

    def _get_path(self, key: str) -> Path:
        digest = hashlib.sha256(repr((self._source_hash, key, sys.version, np.__version__)).encode()).hexdigest()
        directory = os.environ.get("FIBAD_CACHE_DIR") or platformdirs.user_cache_dir("fibad-solver")
        return Path(directory, f"{self._name}-{digest[:24]}.kernel")


@functools.cache
def report_first_miss() -> None:
    """Run the callbacks and tell the user, once. The message is a warning, so that it shows without logging setup."""
    for callback in first_miss_callbacks:
        callback()
    logging.getLogger(__name__).warning("Compiling kernels on first use. Later runs load them from the cache.")


@functools.cache
def _hash_module(module_name: str) -> str:
    """Hash the source of a module and, recursively, of the modules that it imports from this package."""
    source = Path(str(sys.modules[module_name].__file__)).read_text(encoding="utf-8")
    candidates = [
        candidate
        for origin, names in _PACKAGE_IMPORT_PATTERN.findall(source)
        for candidate in (origin, *(f"{origin}.{name}" for name in re.findall(r"\w+", names)))
    ]
    import_hashes = [_hash_module(name) for name in candidates if name in sys.modules]
    return hashlib.sha256("".join([source, *import_hashes]).encode()).hexdigest()
