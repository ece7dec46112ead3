"""How JAX is set up wherever this package traces or compiles, and how what that makes is kept."""

import re
import threading
import zlib
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

import jax
import numpyro

Made = TypeVar("Made")
Use = Literal["once", "often", "noise"]
"""What a compiled function is for: a few calls, many calls, or drawing noise."""

# NumPyro has one stack of handlers for all threads.
_LOCK = threading.RLock()
_CACHE_ENTRY = re.compile(r".+-[0-9a-f]{64}-cache")
_WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}
_ARCTANGENT = re.compile(r"hlo\.atan2? ")
_ZSTANDARD = b"\x28\xb5\x2f\xfd"


def has_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def compiler_options(use: Use, has_arctangent: bool = True) -> dict[str, Any]:
    """XLA's options. All are for the CPU, and a GPU fails with some of them."""
    if has_accelerator():
        return {}
    # The first pass removes barriers, and sharing a short loop among threads costs more than it saves.
    passes = "cse_barrier_expander" if use == "once" else "cse_barrier_expander,cpu-parallel-task-assigner"
    options: dict[str, Any] = {"xla_disable_hlo_passes": passes}
    if use == "noise":
        return options | _WIDE_VECTORS
    # Before 0.12, XLA gets some sums of long products wrong, and arctangents in wide vectors, with no error.
    if jax.__version_info__ < (0, 12):
        options["xla_cpu_experimental_ynn_fusion_type"] = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
    if use == "often" and not has_arctangent:
        options |= _WIDE_VECTORS
    elif jax.__version_info__ < (0, 11):
        options["xla_cpu_use_fusion_emitters"] = False
    # Unoptimised, hundreds of tiny loops compile seven times as fast and run half as fast.
    level = 0 if use == "once" else 1
    return options | {"xla_backend_optimization_level": level, "xla_cpu_parallel_codegen_split_count": 1}


def jit(function: Callable[..., Any], use: Use = "once", **options: Any) -> Any:
    _remove_damaged_entries(jax.config.jax_compilation_cache_dir)  # type: ignore[attr-defined]
    return jax.jit(function, compiler_options=compiler_options(use), **options)


def compile_aside(function: Callable[..., Any], use: Use, *arguments: Any) -> Future[Any]:
    """XLA compiles on another core, while the caller draws noise or prepares the next function."""
    _remove_damaged_entries(jax.config.jax_compilation_cache_dir)  # type: ignore[attr-defined]
    lowered, compiler = jax.jit(function).lower(*arguments), ThreadPoolExecutor(1)
    has_arctangent = use == "often" and bool(_ARCTANGENT.search(lowered.as_text()))
    compiled = compiler.submit(lowered.compile, compiler_options(use, has_arctangent) or None)
    compiler.shutdown(wait=False)
    return compiled


@contextmanager
def tracing(double: bool = False) -> Iterator[None]:
    """Keeps the caller's open handlers and JAX's settings out of what is traced."""
    with (
        _LOCK,
        numpyro.handlers.block(),
        numpyro.validation_enabled(False),
        jax.enable_x64(double),
        jax.threefry_partitionable(True),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        # A GPU would otherwise round a product's factors to ten bits, and so draw other people than a CPU.
        jax.default_matmul_precision("highest"),
    ):
        yield


def on_device(values: Any, double: bool = False) -> Any:
    """Arrays that may be kept, even if the caller is being traced."""
    with jax.enable_x64(double), jax.ensure_compile_time_eval():
        return jax.device_put(values)


class Memo(Generic[Made]):
    """Keeps what was made for the keys that were asked for last."""

    def __init__(self, most: int = 64) -> None:
        self._kept: dict[Hashable, Made] = {}
        self._most = most

    def get(self, key: Hashable, make: Callable[[], Made]) -> Made:
        with _LOCK:
            made = self._kept[key] = self._kept.pop(key) if key in self._kept else make()
            if len(self._kept) > self._most:
                del self._kept[next(iter(self._kept))]
            return made


@cache
def _remove_damaged_entries(folder: str | None) -> None:
    """JAX warns of one at every run, and never replaces it. Each entry is read once after it is written."""
    if not folder:
        return
    # The cache only saves time, so one that is missing, remote or read-only is left alone.
    with suppress(OSError):
        stamp = Path(folder, ".checked-by-causalworld")
        checked = stamp.stat().st_mtime_ns if stamp.exists() else 0
        stamp.touch()
        for entry in Path(folder).iterdir():
            is_new = _CACHE_ENTRY.fullmatch(entry.name) and entry.stat().st_mtime_ns >= checked
            if is_new and not _is_whole(entry.read_bytes()):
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
