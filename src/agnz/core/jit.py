"""The Numba settings that every kernel shares."""

from collections.abc import Callable
from typing import Any

import numba

# No fast-math: results must be the same for a row whatever its neighbours, and NaN must survive.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use and cache on disk (in the user's cache, for a read-only install)."""
    return numba.njit(cache=True, **_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """A piece of a kernel, which LLVM merges into its caller. It may not allocate or return arrays."""
    # Without the runtime, passing an array costs no atomic reference count.
    options: dict[str, Any] = {**_OPTIONS, "forceinline": True, "_nrt": False, "no_cpython_wrapper": True}
    return numba.njit(**options)(function)
