"""p(z) as a sum of Gaussians, the form in which every model gives it."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.errors import AgnzError
from agnz.core.simd import WIDTH
from agnz.core.threads import map_ranges
from agnz.redshift import kernels
from agnz.redshift.base import ROWS_PER_TASK, TABLE_ONLY, Description, Questions, RedshiftPDF, for_kernel
from agnz.redshift.kernels import TIERS, Components, Range, Scratch
from agnz.redshift.table import Table

_MOST_CLASSES = 256


def _as_floats(values: ArrayLike) -> Floats:
    return for_kernel(values, np.float32 if getattr(values, "dtype", None) == np.float32 else np.float64)


def _room_for(rows: int, count: int) -> Components:
    weights, means, variances = (np.empty(count, np.float32) for _ in range(3))
    return Components(np.zeros(rows + 1, np.int64), weights, means, variances, np.empty(count, np.uint8))


def _padded_labels(labels: Ints, n_classes: int) -> Floats:
    """The labels as the kernel loads them."""
    if len(labels) and not 0 <= labels.min() <= labels.max() < n_classes:
        raise AgnzError(f"labels must be indices into the {n_classes} class_names")
    return np.concatenate([labels, np.zeros(WIDTH)], dtype=np.float32)


@lru_cache(16)
def _shared_labels(packed: bytes, n_classes: int) -> tuple[Floats, Ints]:
    """`_padded_labels`, and each label with the places between which it is found."""
    labels = np.frombuffer(packed, np.int64)
    present, firsts = np.unique(labels, return_index=True)
    stops = len(labels) - np.unique(labels[::-1], return_index=True)[1]
    return _padded_labels(labels, n_classes), np.column_stack([present, firsts, stops])


def _in_single_precision(starts: Ints, weights: Floats, means: Floats, variances: Floats) -> list[Floats]:
    """Each row's weights are scaled to fit. A value too large to fit is merely very large."""
    if weights.dtype == means.dtype == variances.dtype == np.float32:
        return [weights, means, variances]
    with np.errstate(all="ignore"):
        if weights.dtype != np.float32 and len(weights):
            sizes = np.diff(starts)
            weights = weights / np.maximum.reduceat(abs(weights), starts[:-1][sizes > 0]).repeat(
                sizes[sizes > 0]
            )
        return [
            values
            if values.dtype == np.float32
            else (values.clip(-1e18, 1e18) + 0 * values).astype(np.float32)
            for values in (weights, means, variances)
        ]


class MixturePDF(RedshiftPDF):
    """Gaussians in ln(z + log_offset), or in z if that is None, cut to [z_min, z_max] and renormalised.

    Build one with `from_dense` or `from_ragged`. Its `components` are held in single precision.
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
        u_min, u_max = self._to_u(np.array([self.z_min, self.z_max])).tolist()
        offset = np.nan if log_offset is None else float(log_offset)
        self._range = Range(u_min, u_max, self.z_min, self.z_max, offset)
        self.components = _room_for(0, 0)
        # The mass in range, and the constants by which the sums exceed the probabilities below and above.
        self._norms: Floats = np.empty((0, 3))

    @classmethod
    def from_dense(cls, weights: ArrayLike, means: ArrayLike, variances: ArrayLike, **options: Any) -> Self:
        """From (n, K) unnormalised weights, and means and variances that broadcast against them.

        The options are those of `from_ragged`, with `labels` of shape (K,) or (n, K).
        """
        weights = _as_floats(weights)
        if weights.ndim != 2:
            raise AgnzError(f"the weights must have shape (rows, components), not {weights.shape}")
        means, variances = (
            given if given.shape == weights.shape else np.broadcast_to(given, weights.shape)
            for given in (_as_floats(means), _as_floats(variances))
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
        flat = [_as_floats(values).ravel() for values in (weights, means, variances)]
        sizes, n_classes = np.diff(bounds), max(len(class_names), 1)
        if bounds[0] != 0 or (sizes < 0).any() or any(len(values) != bounds[-1] for values in flat):
            raise AgnzError("starts must rise from 0 to the common length of weights, means and variances")
        classes = np.zeros(sizes.max(initial=0), np.uint8) if labels is None else np.ravel(labels)
        is_shared = labels is None or len(classes) != bounds[-1]
        if is_shared and labels is not None and (sizes != len(classes)).any():
            raise AgnzError(f"expected a label for each component, not {len(classes)} labels")
        longest = int(sizes.max(initial=0))
        if is_shared:
            padded, extents = _shared_labels(classes.astype(np.int64).tobytes(), n_classes)
        else:
            padded = _padded_labels(classes, n_classes)
            extents = np.array([(label, 0, longest) for label in range(n_classes)], np.int64)
        given = (*_in_single_precision(bounds, *flat), padded)

        def build(start: int, stop: int) -> Any:
            spare, norms = TIERS * n_classes + WIDTH, np.empty((stop - start, 3))
            stored = _room_for(stop - start, bounds[stop] - bounds[start] + spare)
            rows, space = Components(bounds[start : stop + 1], *given), Scratch.of(longest + spare)
            kernels.compress(rows, extents, is_shared, empty._range, space, stored, norms)
            for field in stored[1:]:
                field.resize(stored.offsets[-1], refcheck=False)
            return empty._holding(stored, norms)

        return cls.concatenate(map_ranges(build, len(sizes), 4 * ROWS_PER_TASK))

    def __len__(self) -> int:
        return len(self._norms)

    @property
    def is_valid(self) -> Bools:
        return self._norms[:, 0] > 0

    @property
    def mass_in_range(self) -> Floats:
        """The share of the uncut mixture between z_min and z_max; NaN for a row with no mixture."""
        return np.minimum(self._norms[:, 0], 1.0)

    def for_class(self, *names: str) -> Self:
        """p(z) given that the source is of one of these classes; none where they have no probability."""
        return self.from_ragged(
            self.components.offsets,
            self._weights_of(names),
            self.components.means,
            self.components.variances,
            z_min=self.z_min,
            z_max=self.z_max,
            log_offset=self.log_offset,
            labels=self.components.labels,
            class_names=self.class_names,
        )

    def class_share(self, *names: str) -> Floats:
        """(n,): the weight that `for_class(*names)` has in this p(z). The classes' shares sum to 1."""
        # A row with no components would be given the next row's first, but has no p(z) anyway.
        weight = np.add.reduceat(np.append(self._weights_of(names), 0.0), self.components.offsets[:-1])
        in_range = weight * np.nan_to_num(self.for_class(*names).mass_in_range)
        return np.minimum(in_range / np.where(self.is_valid, self._norms[:, 0], np.nan), 1.0)

    def _weights_of(self, names: Sequence[str]) -> Floats:
        is_wanted = np.zeros(len(self.components.labels), bool)
        for name in names:
            if name.lower() not in self.class_names:
                known = ", ".join(self.class_names) or "none"
                raise AgnzError(f"this p(z) has no class {name!r}; its classes are: {known}")
            is_wanted |= self.components.labels == self.class_names.index(name.lower())
        return self.components.weights * is_wanted

    def _holding(self, components: Components, norms: Floats) -> Self:
        batch = copy(self)
        batch.components, batch._norms = components, norms
        return batch

    def _form(self) -> tuple[Any, ...]:
        return *super()._form(), self.log_offset, self.class_names

    def _take(self, rows: Ints) -> Self:
        starts, *fields = self.components
        sizes = starts[rows + 1] - starts[rows]
        offsets = np.concatenate([[0], np.cumsum(sizes)])
        picks = np.arange(offsets[-1]) + np.repeat(starts[rows] - offsets[:-1], sizes)
        return self._holding(Components(offsets, *(field[picks] for field in fields)), self._norms[rows])

    def _join(self, batches: Sequence[Self]) -> Self:
        starts, *fields = zip(*(batch.components for batch in batches), strict=True)
        offsets = np.cumsum(np.concatenate([[0], *map(np.diff, starts)]))
        norms = np.concatenate([batch._norms for batch in batches])
        return self._holding(Components(offsets, *map(np.concatenate, fields)), norms)

    def _to_u(self, z: Floats) -> Floats:
        return z if self.log_offset is None else np.log(z + self.log_offset)

    def _over_rows(self, work: Callable[[int, int, Components, Scratch], None]) -> None:
        stored = Components(*(for_kernel(field, field.dtype.type) for field in self.components))
        most = int(np.diff(stored.offsets).max(initial=0))
        map_ranges(lambda start, stop: work(start, stop, stored, Scratch.of(most)), len(self), ROWS_PER_TASK)

    def _evaluate(self, z: Floats, *, cumulative: bool) -> Floats:
        z = np.where(np.isnan(z), self.z_min, z)
        u, out = self._to_u(z), np.zeros((len(self), z.shape[1]))
        self._over_rows(
            lambda *rows: kernels.evaluate(*rows, self._range, np.empty(WIDTH), u, cumulative, out)
        )
        if not cumulative and self.log_offset is not None:
            out /= z + self.log_offset
        return out

    def _describe(self, questions: Questions) -> Description:
        levels, edges, truths, _, refinement = questions
        asked = (levels, edges if refinement == TABLE_ONLY else self._to_u(edges), truths, refinement)
        out, norms = questions.unanswered(len(self)), for_kernel(self._norms)

        def work(start: int, stop: int, stored: Components, space: Scratch) -> None:
            table = Table.of(len(space.nodes), levels.shape[1])
            kernels.describe(start, stop, stored, space, self._range, norms, table, *asked, out)

        self._over_rows(work)
        return out
