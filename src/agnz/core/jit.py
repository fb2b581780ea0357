"""How kernels are compiled, and all that agnz asks of Numba's and the C library's private behaviour.

`tests/core/test_jit.py` fails if Numba stops honouring one of these requests.
"""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

# No fast-math: results must be the same for a row whatever its neighbours, and NaN must survive.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


@cache
def _read(path: str) -> bytes:
    return Path(path).read_bytes()


def _sources(namespace: dict[str, Any], found: set[str]) -> set[str]:
    """The files of the compiled functions that a module can call, directly or not."""
    for value in list(namespace.values()):
        if is_jitted(value) and (path := value.py_func.__code__.co_filename) not in found:
            found.add(path)
            _sources(value.py_func.__globals__, found)
    return found


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, and cache on disk: beside the source or in the user's cache, if possible."""
    # Numba watches only the kernel's own file. Its cache is named after the function, so naming the
    # function after the other files too keeps it from running a stale copy of a piece from one of those.
    paths = _sources(function.__globals__, {__file__, str(Path(__file__).with_name("simd.py"))})
    function.__qualname__ += "_" + hashlib.sha256(b"".join(map(_read, sorted(paths)))).hexdigest()[:8]
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Nowhere is writable.
        return numba.njit(**_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """A piece of a kernel, which LLVM merges into its caller. It may not allocate or return arrays."""
    # Without the runtime, passing an array costs no atomic reference count.
    options: dict[str, Any] = {**_OPTIONS, "forceinline": True, "_nrt": False, "no_cpython_wrapper": True}
    return numba.njit(**options)(function)


def keep_freed_memory() -> None:
    """Once glibc has freed a block this large, it reuses a chunk's arrays instead of mapping fresh pages."""
    np.empty(31 << 20, np.uint8)
