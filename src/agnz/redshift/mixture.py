"""p(z) as a sum of Gaussians, the form in which every model gives it."""

from collections.abc import Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.errors import AgnzError
from agnz.core.threads import map_ranges
from agnz.redshift import mixture_kernels
from agnz.redshift.base import ROWS_PER_TASK, RedshiftPDF, Survey, for_kernel
from agnz.redshift.compress import TIERS, compress

_MOST_CLASSES = 256


class MixturePDF(RedshiftPDF):
    """Gaussians in ln(z + log_offset), or in z if that is None, cut to [z_min, z_max] and renormalised.

    Build one with `from_dense` or `from_ragged`. Row i owns `components[offsets[i] : offsets[i + 1]]`, each
    a single-precision (weight, mean, variance), and the same entries of `labels`.
    """

    def __init__(
        self, *, z_min: float, z_max: float, log_offset: float | None, class_names: Sequence[str] = ()
    ) -> None:
        """A batch of no rows."""
        super().__init__(z_min, z_max)
        if log_offset is not None and not 0 < z_min + log_offset < np.inf:
            raise AgnzError(f"z_min + log_offset must be positive, not {z_min} + {log_offset}")
        if len(class_names) > _MOST_CLASSES:
            raise AgnzError(f"p(z) holds at most {_MOST_CLASSES} classes, not {len(class_names)}")
        self.log_offset, self.class_names = log_offset, tuple(class_names)
        self.offsets: Ints = np.zeros(1, np.int64)
        self.components: Floats = np.empty((0, 3), np.float32)
        self.labels: Ints = np.empty(0, np.uint8)
        # The mass in range, and the constant by which the sum of the terms exceeds the CDF.
        self._norms: Floats = np.empty((0, 2))

    @classmethod
    def from_dense(cls, weights: ArrayLike, means: ArrayLike, variances: ArrayLike, **options: Any) -> Self:
        """From (n, K) unnormalised weights, and means and variances that broadcast against them.

        The options are those of `from_ragged`, with `labels` of shape (K,) or (n, K).
        """
        weights = for_kernel(weights)
        if weights.ndim != 2:
            raise AgnzError(f"the weights must have shape (rows, components), not {weights.shape}")
        means, variances = (
            given if given.shape == weights.shape else np.broadcast_to(given, weights.shape)
            for given in (for_kernel(means), for_kernel(variances))
        )
        starts = np.arange(len(weights) + 1) * weights.shape[1]
        return cls.from_ragged(starts, weights, means, variances, **options)

    @classmethod
    def from_ragged(
        cls,
        starts: ArrayLike,
        weights: ArrayLike,
        means: ArrayLike,
        variances: ArrayLike,
        *,
        z_min: float,
        z_max: float,
        log_offset: float | None,
        labels: ArrayLike | None = None,
        class_names: Sequence[str] = (),
    ) -> Self:
        """From flat arrays in which row i owns `starts[i] : starts[i + 1]`; `labels` index `class_names`.

        Components of zero weight are ignored. A row has no p(z) if its weights are all zero, if one is
        negative, if a value in use is not finite, or if under 1e-30 of its probability is in range.
        """
        empty = cls(z_min=z_min, z_max=z_max, log_offset=log_offset, class_names=class_names)
        bounds = for_kernel(starts, np.int64)
        flat = [for_kernel(values).ravel() for values in (weights, means, variances)]
        sizes, n_classes = np.diff(bounds), max(len(class_names), 1)
        if bounds[0] != 0 or np.any(sizes < 0) or any(len(values) != bounds[-1] for values in flat):
            raise AgnzError("starts must rise from 0 to the common length of weights, means and variances")
        classes = np.zeros(sizes.max(initial=0), np.uint8) if labels is None else np.ravel(labels)
        is_shared = labels is None or len(classes) != bounds[-1]
        if is_shared and labels is not None and np.any(sizes != len(classes)):
            raise AgnzError(f"expected a label for each component, not {len(classes)} labels")
        if len(classes) and not 0 <= classes.min() <= classes.max() < n_classes:
            raise AgnzError(f"labels must be indices into the {len(class_names)} class_names")
        classes = for_kernel(classes, np.uint8)

        def build(start: int, stop: int) -> Any:
            room = bounds[stop] - bounds[start] + TIERS * n_classes
            offsets, norms = np.empty(stop - start + 1, np.int64), np.empty((stop - start, 2))
            components, kept = np.empty((room, 3), np.float32), np.empty(room, np.uint8)
            given = (bounds[start : stop + 1], *flat, classes, is_shared, n_classes)
            compress(*given, empty._limits(), offsets, components, kept, norms)
            components.resize((offsets[-1], 3), refcheck=False)
            kept.resize(offsets[-1], refcheck=False)
            return empty._holding(offsets, components, kept, norms)

        return cls.concatenate(map_ranges(build, len(sizes), 4 * ROWS_PER_TASK))

    def __len__(self) -> int:
        return len(self._norms)

    @property
    def is_valid(self) -> Bools:
        return self.offsets[1:] > self.offsets[:-1]

    @property
    def mass_in_range(self) -> Floats:
        """(n,): the share of the uncut mixture between z_min and z_max; NaN for a row with no mixture."""
        return np.minimum(self._norms[:, 0], 1.0)

    def for_class(self, name: str) -> Self:
        """p(z) given that the source is of this class; no p(z) where the class has no probability."""
        return self.from_ragged(
            self.offsets,
            self._weights_of(name),
            self.components[:, 1],
            self.components[:, 2],
            z_min=self.z_min,
            z_max=self.z_max,
            log_offset=self.log_offset,
            labels=self.labels,
            class_names=self.class_names,
        )

    def class_share(self, name: str) -> Floats:
        """(n,): the weight that `for_class(name)` has in this p(z). The classes' shares sum to 1."""
        owner = np.repeat(np.arange(len(self)), np.diff(self.offsets))
        weight = np.bincount(owner, self._weights_of(name), len(self))
        in_range = weight * np.nan_to_num(self.for_class(name).mass_in_range)
        return np.minimum(in_range / np.where(self.is_valid, self._norms[:, 0], np.nan), 1.0)

    def _weights_of(self, name: str) -> Floats:
        if name.lower() not in self.class_names:
            known = ", ".join(self.class_names) or "none"
            raise AgnzError(f"this p(z) has no class {name!r}; its classes are: {known}")
        return np.where(self.labels == self.class_names.index(name.lower()), self.components[:, 0], 0)

    def _holding(self, offsets: Ints, components: Floats, labels: Ints, norms: Floats) -> Self:
        batch = copy(self)
        batch.offsets, batch.components, batch.labels, batch._norms = offsets, components, labels, norms
        return batch

    def _form(self) -> tuple[Any, ...]:
        return *super()._form(), self.log_offset, self.class_names

    def _take(self, rows: Ints) -> Self:
        sizes = self.offsets[rows + 1] - self.offsets[rows]
        offsets = np.concatenate([[0], np.cumsum(sizes)])
        picks = np.arange(offsets[-1]) + np.repeat(self.offsets[rows] - offsets[:-1], sizes)
        return self._holding(offsets, self.components.take(picks, 0), self.labels[picks], self._norms[rows])

    def _join(self, batches: Sequence[Self]) -> Self:
        return self._holding(
            np.cumsum(np.concatenate([[0], *(np.diff(batch.offsets) for batch in batches)])),
            np.concatenate([batch.components for batch in batches]),
            np.concatenate([batch.labels for batch in batches]),
            np.concatenate([batch._norms for batch in batches]),
        )

    def _to_u(self, z: Floats) -> Floats:
        return z if self.log_offset is None else np.log(z + self.log_offset)

    def _limits(self) -> Floats:
        ends = np.array([self.z_min, self.z_max])
        return np.array([*self._to_u(ends), *ends, np.nan if self.log_offset is None else self.log_offset])

    def _over_rows(self, work: Any, *arguments: Any) -> None:
        stored = (for_kernel(self.offsets, np.int64), for_kernel(self.components, np.float32))
        given = (*stored, for_kernel(self._norms), self._limits(), *arguments)
        map_ranges(lambda start, stop: work(start, stop, *given), len(self), ROWS_PER_TASK)

    def _evaluate(self, z: Floats, *, cumulative: bool) -> Floats:
        z = np.where(np.isnan(z), self.z_min, z)
        out = np.zeros((len(self), z.shape[1]))
        self._over_rows(mixture_kernels.evaluate, self._to_u(z), cumulative, out)
        if not cumulative and self.log_offset is not None:
            out /= z + self.log_offset
        return out

    def _rough_cdf(self, z: Floats) -> Floats:
        out = np.full((len(self), len(z)), np.nan)
        self._over_rows(mixture_kernels.interpolate_cdf, np.clip(z, self.z_min, self.z_max), out)
        return out

    def _survey(self, levels: Floats, survey: Survey, *, exact: bool = True) -> Floats:
        quantiles = np.full((len(self), levels.shape[1]), np.nan)
        self._over_rows(mixture_kernels.survey, levels, exact, quantiles, *survey)
        return quantiles
