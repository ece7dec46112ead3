"""Clears damaged programs from JAX's cache on disk. JAX warns of one at every run, and never replaces it."""

import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

import jax

_STAMP = ".checked-by-causalworld"
_ZSTANDARD = b"\x28\xb5\x2f\xfd"


def heal_compile_cache() -> None:
    """Call it before compiling. Each entry is read once after it is written, and not at every start."""
    if folder := jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        _heal(folder)


@cache
def _heal(folder: str) -> None:
    # The cache only saves time, so one that is missing, remote or read-only is left alone.
    with suppress(OSError):
        stamp = Path(folder, _STAMP)
        checked = stamp.stat().st_mtime_ns if stamp.exists() else 0
        stamp.touch()
        for entry in Path(folder).glob("*-cache"):
            if entry.stat().st_mtime_ns >= checked and not _is_whole(entry.read_bytes()):
                entry.unlink(missing_ok=True)


def _is_whole(entry: bytes) -> bool:
    try:
        if entry.startswith(_ZSTANDARD):  # JAX's choice wherever that library is installed
            import pyarrow as pa

            pa.CompressedInputStream(pa.BufferReader(entry), "zstd").read()
        else:
            zlib.decompress(entry)
    except (OSError, zlib.error):
        return False
    return True
