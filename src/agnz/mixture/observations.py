"""Noisy, incomplete rows."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.errors import AgnzError
from agnz.mixture.gaussians import Mixture

MAX_DIMS = 128


class Rows(NamedTuple):
    """Observations as the kernels take them."""

    values: Floats
    noise: Floats  # (n, d) variances, or (n, d * d) covariances
    is_limit: Bools
    subset: Ints


@dataclass(frozen=True, eq=False)
class Observations:
    """n rows of d measurements.

    values: (n, d); NaN is missing.
    noise: (n, d) variances or (n, d, d) covariances; 0 is exact. Ignored where a value is missing.
    is_limit: (n, d); where set, the noisy measurement is only known to exceed the value.
    subset, members: row r uses only the components `members[subset[r]]`, a row of a (G, width) table
        padded with -1. By default every row uses every component.
    projection: (n, d, D); row r measures `projection[r] @ x`. By default d = D and it measures x.
    """

    values: Floats
    noise: Floats
    is_limit: Bools | None = None
    subset: Ints | None = None
    members: Ints | None = None
    projection: Floats | None = None

    def __post_init__(self) -> None:
        if np.ndim(self.values) != 2:
            raise AgnzError(f"the values must have shape (rows, features), not {np.shape(self.values)}")
        n, d = np.shape(self.values)
        if d > MAX_DIMS:
            raise AgnzError(f"{d} features is over the limit of {MAX_DIMS}")
        self._require("values", np.float64, (n, d))
        self._require("noise", np.float64, (n, d), (n, d, d))
        self._require("is_limit", np.bool_, (n, d))
        self._require("subset", np.int64, (n,))
        self._require("projection", np.float64, (n, d, *np.shape(self.projection)[-1:]))  # type: ignore[arg-type]

    def _require(self, name: str, dtype: type, *shapes: tuple[int, ...]) -> None:
        if (array := getattr(self, name)) is None:
            return
        if np.shape(array) not in shapes:
            raise AgnzError(f"{name} must have shape {' or '.join(map(str, shapes))}, not {np.shape(array)}")
        if not (type(array) is np.ndarray and array.dtype == dtype and array.flags.carray):
            object.__setattr__(self, name, np.require(array, dtype, ["C", "W", "E"]))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Observations:
        names = ("values", "noise", "is_limit", "subset", "projection")
        return replace(self, **{k: getattr(self, k)[rows] for k in names if getattr(self, k) is not None})

    @property
    def dims(self) -> int:
        """The dimensions of the mixture that the rows measure."""
        return int(self.values.shape[1] if self.projection is None else self.projection.shape[2])

    @cached_property
    def is_given(self) -> Bools:
        """(d, n), in which order NumPy combines the dimensions many times faster."""
        return np.isfinite(self.values.T, order="C")

    @cached_property
    def counts(self) -> Ints:
        """(n,): each row's measurements, limits included."""
        return np.asarray(self.is_given.sum(axis=0, dtype=np.uint8), np.int64)

    @cached_property
    def rows(self) -> Rows:
        is_limit = np.zeros(self.values.shape, np.bool_) if self.is_limit is None else self.is_limit
        subset = np.zeros(len(self), np.int64) if self.subset is None else self.subset
        noise = self.noise.reshape(len(self), math.prod(self.noise.shape[1:]))
        return Rows(self.values, noise, is_limit, subset)

    def members_of(self, mixture: Mixture) -> Ints:
        """The table of subsets, checked against `mixture`, since the kernels check no index."""
        if mixture.dims != self.dims:
            raise AgnzError(f"the mixture has {mixture.dims} dimensions, but the rows have {self.dims}")
        every = np.arange(len(mixture))[None]
        members = np.require(every if self.members is None else self.members, np.int64, ["C", "W"])
        subset = self.rows.subset
        if (
            members.max() >= len(mixture)
            or subset.min(initial=0) < 0
            or subset.max(initial=0) >= len(members)
        ):
            raise AgnzError("a row's subset names a component that the mixture lacks")
        return members
