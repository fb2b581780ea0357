"""A user's arrays, checked and turned into rows that the kernels can trust."""

import numpy as np
from numpy.typing import ArrayLike

from agnz.core.arrays import Bools, Floats
from agnz.core.errors import AgnzError
from agnz.mixture.observations import Observations

_LARGEST = 1e100
_ROWS_AT_ONCE = 16_384


def as_floats(array: ArrayLike) -> Floats:
    """float64, with NaN for masked cells."""
    if np.ma.isMaskedArray(array):
        return np.ma.filled(np.ma.asarray(array, np.float64), np.nan)
    return np.asarray(array, np.float64)


def checked_rows(
    values: ArrayLike, noise: ArrayLike | None, projection: ArrayLike | None, is_limit: ArrayLike | None
) -> Observations:
    floats = as_floats(values)
    rows = Observations(
        floats,
        np.zeros(floats.shape) if noise is None else as_floats(noise),
        None if is_limit is None else np.asarray(is_limit),
        projection=None if projection is None else as_floats(projection),
    )
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        _check(rows[start : start + _ROWS_AT_ONCE], start)
    return rows


def _check(rows: Observations, start: int) -> None:
    def refuse(is_bad: Bools, problem: str) -> None:
        if is_bad.any():
            raise AgnzError(f"row {start + np.argwhere(is_bad)[0, 0]} {problem}")

    is_seen = ~np.isnan(rows.values)
    refuse(abs(rows.values) > _LARGEST, "of X is infinite or over 1e100; use NaN for a missing value")
    if rows.projection is not None:
        refuse(is_seen[:, :, None] & ~np.isfinite(rows.projection), "of the projection is not finite")
    is_full = rows.noise.ndim == 3
    noise = np.where(is_seen[:, :, None] & is_seen[:, None, :] if is_full else is_seen, rows.noise, 0.0)
    refuse(~(abs(noise) <= _LARGEST), "of Xcov is NaN, infinite or over 1e100 where X has a value")
    variances = np.diagonal(noise, axis1=1, axis2=2) if is_full else noise
    refuse(variances < 0, "of Xcov has a negative variance")
    if is_full:
        errors = np.sqrt(np.where(variances > 0, variances, 1e-200))
        correlations = noise / errors[:, :, None] / errors[:, None, :]
        refuse(abs(correlations - correlations.swapaxes(1, 2)) > 1e-5, "of Xcov is not symmetric")
        try:
            np.linalg.cholesky(correlations + 1e-5 * np.eye(is_seen.shape[1]))
        except np.linalg.LinAlgError:
            refuse(np.linalg.eigvalsh(correlations) < -1e-6, "of Xcov is not positive semi-definite")


def checked_weights(weights: ArrayLike | None, n: int) -> Floats:
    """Weights whose positive ones average 1, so that their scale does not alter the regularisation."""
    if weights is None:
        return np.ones(n)
    floats = as_floats(weights)
    if floats.shape != (n,):
        raise AgnzError(f"sample_weight must have shape {(n,)}, not {floats.shape}")
    if not (np.isfinite(floats).all() and (floats >= 0).all() and floats.any()):
        raise AgnzError("sample_weight must be finite, not negative, and not all zero")
    return floats / floats[floats > 0].mean()
