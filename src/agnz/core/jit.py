"""How kernels are compiled, and all that agnz asks of Numba's and the C library's private behaviour.

`tests/core/test_jit.py` fails if Numba stops honouring one of these requests.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import is_jitted

from agnz.core import simd

# No fast-math: results must be the same for a row whatever its neighbours, and NaN must survive.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _QuickCache(FunctionCache):
    """Loads a kernel without first importing Numba's whole compiler, which would add 0.4 s to every run."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


@cache
def _read(path: str) -> bytes:
    return Path(path).read_bytes()


def _sources(namespace: dict[str, Any], found: set[str]) -> set[str]:
    """The files of the compiled functions and formulas that a module can call, directly or not."""
    for value in list(namespace.values()):
        if is_jitted(value):
            function = value.py_func
        elif isinstance(value, FunctionType) and value in simd.FORMULAS:
            function = value
        else:
            continue
        if function.__code__.co_filename not in found:
            found.add(function.__code__.co_filename)
            _sources(function.__globals__, found)
    return found


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, and cache on disk: beside the source or in the user's cache, if possible."""
    # Numba watches only the kernel's own file. Its cache is named after the function, so naming the
    # function after the other files too keeps it from running a stale copy of a piece from one of those.
    paths = _sources(function.__globals__, {__file__, simd.__file__})
    function.__qualname__ += "_" + hashlib.sha256(b"".join(map(_read, sorted(paths)))).hexdigest()[:8]
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # Nowhere is writable.
        compiled._cache = _QuickCache(function)
    return compiled


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """A piece of a kernel, which LLVM merges into its caller. It may not allocate or return arrays."""
    # Without the runtime, passing an array costs no atomic reference count.
    options: dict[str, Any] = {**_OPTIONS, "forceinline": True, "_nrt": False, "no_cpython_wrapper": True}
    return numba.njit(**options)(function)


def keep_freed_memory() -> None:
    """Once glibc has freed a block this large, it reuses a chunk's arrays instead of mapping fresh pages.

    That saves up to a quarter of a prediction's time.
    """
    np.empty(31 << 20, np.uint8)
