"""The Numba settings that every kernel shares."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

# No fast-math: results must be the same for a row whatever its neighbours, and NaN must survive.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_SHARED_SOURCES = [Path(__file__).with_name(name) for name in ("jit.py", "lanes.py", "special.py")]


@cache
def _digest_of_sources(folder: Path) -> str:
    """Of all that a kernel may be built from: the modules beside it, and the shared ones."""
    sources = [*sorted(folder.glob("[!.]*.py")), *_SHARED_SOURCES]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use and cache on disk (in the user's cache, for a read-only install)."""
    # Numba watches only the kernel's own file, so an upgrade to a piece from another would go unnoticed.
    function.__qualname__ += "_" + _digest_of_sources(Path(function.__code__.co_filename).parent)
    return numba.njit(cache=True, **_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """A piece of a kernel, which LLVM merges into its caller. It may not allocate or return arrays."""
    # Without the runtime, passing an array costs no atomic reference count.
    options: dict[str, Any] = {**_OPTIONS, "forceinline": True, "_nrt": False, "no_cpython_wrapper": True}
    return numba.njit(**options)(function)
