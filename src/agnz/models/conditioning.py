"""A mixture conditioned on noisy rows: the odds of its populations, and p(z)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.errors import AgnzError
from agnz.core.simd import WIDTH
from agnz.core.threads import map_ranges
from agnz.mixture import Mixture, Observations
from agnz.mixture.kernels import Blocks, Conditionals
from agnz.mixture.posterior import condition_blocks, in_blocks, in_sheared_blocks
from agnz.models.coordinates import REDSHIFT
from agnz.redshift import MixturePDF

# Rows x components of p(z) that are held at once, before the faint ones are merged.
_CELLS_AT_ONCE = 1 << 21
# A row is done again in double precision if the log weights of a population with more than a thousandth of
# the odds might be out by this much. The estimate is cautious: class probabilities stay within about 1e-4.
_MOST_ROUNDING, _LOG_UNIMPORTANT = 1e-3, -7.0


class Conditioned(NamedTuple):
    log_odds: Floats  # (n, populations): ln of prior x likelihood
    chi2: Floats  # (n,): of the components that fit best
    pdf: MixturePDF | None


class _Arrangement(NamedTuple):
    """The components as the kernel takes them."""

    single: Blocks
    double: Blocks
    order: Ints  # of the populations, with those of p(z) first
    labels: Ints  # the class in each lane of those


@dataclass(frozen=True, eq=False, kw_only=True)
class Conditioner:
    """Component k belongs to `population[k]`. Population j is part of the class `class_of[j]`.

    p(z) assumes that the source is of a population that is `in_pdf`, however unlikely that is.
    With `exact`, all is done in double precision, which takes about twice as long.
    """

    mixture: Mixture
    population: Ints
    class_of: Ints
    in_pdf: Bools
    classes: tuple[str, ...]
    z_range: tuple[float, float] | None
    z_offset: float
    exact: bool = False

    def __getstate__(self) -> dict[str, Any]:
        """Without the arrangement, since another processor may have lanes of another width."""
        return {name: value for name, value in vars(self).items() if name != "_arrangement"}

    def __call__(self, rows: Observations, log_factors: Floats, answered: Bools) -> Conditioned:
        """`log_factors` (n, populations) multiply the weights. A row that is not `answered` gets no p(z)."""
        if self.z_range is None or not self.in_pdf.any():
            return Conditioned(*self._condition(rows, log_factors, [])[:2], None)
        z_min, z_max = self.z_range

        def work(start: int, stop: int) -> tuple[Floats, Floats, MixturePDF]:
            part = rows if stop - start == len(rows) else rows[start:stop]
            log_odds, chi2, found = self._condition(part, log_factors[start:stop], [REDSHIFT])
            found.weights[~answered[start:stop]] = 0.0
            pdf = MixturePDF.from_dense(
                found.weights,
                *found.moments[:, 0],
                z_min=z_min,
                z_max=z_max,
                log_offset=self.z_offset,
                labels=self._arrangement.labels,
                class_names=self.classes,
            )
            return log_odds, chi2, pdf

        step = min(max(_CELLS_AT_ONCE // len(self._arrangement.labels), 256), 8192)
        if len(rows) <= step:
            return Conditioned(*work(0, len(rows)))
        log_odds, chi2, pdfs = zip(*map_ranges(work, len(rows), step), strict=True)
        return Conditioned(np.concatenate(log_odds), np.concatenate(chi2), MixturePDF.concatenate(pdfs))

    def log_odds(self, rows: Observations, log_factors: Floats) -> Floats:
        """The `log_odds` of a call, at about half its cost."""
        return self._condition(rows, log_factors, [])[0]

    @cached_property
    def _arrangement(self) -> _Arrangement:
        order = np.argsort(~self.in_pdf, kind="stable")
        every, rank = np.arange(len(self.mixture))[None], order.argsort()[self.population]
        single = in_sheared_blocks(self.mixture, rank, len(order), REDSHIFT)
        double, _ = in_blocks(self.mixture, every, rank, len(order), np.float64)
        lanes = np.diff(single.starts[0]) * self.in_pdf[order] * WIDTH
        return _Arrangement(single, double, order, self.class_of[order].repeat(lanes))

    def _condition(
        self, rows: Observations, log_factors: Floats, targets: list[int]
    ) -> tuple[Floats, Floats, Conditionals]:
        """The log odds, chi2, and what the kernel found."""
        if (
            rows.dims != self.mixture.dims
            or log_factors.shape != (len(rows), len(self.in_pdf))
            or rows.subset is not None
        ):
            raise AgnzError("the rows and their log factors must match the mixture and its populations")
        single, double, order, labels = self._arrangement
        factors, in_pdf = log_factors.T[order], slice(np.count_nonzero(self.in_pdf))
        listing = np.array(targets, np.int64), len(labels) // WIDTH * len(targets)
        found = condition_blocks(double if self.exact else single, rows, factors, *listing)
        peak, whole, chi2, rounding = found.by_population
        if not self.exact and len(again := _doubtful(peak, rounding / whole, in_pdf)):
            exact = condition_blocks(double, rows[again], factors[:, again], *listing)
            found.by_population[..., again], found.weights[again] = exact[:2]
            found.moments[:, :, again] = exact.moments.clip(-1e18, 1e18)
        log_odds = np.empty(log_factors.shape, order="F")  # quicker to sum over populations
        log_odds.T[order] = peak + np.log(whole)
        # The populations of p(z) count as one.
        least = (chi2 / whole)[in_pdf.stop :].min(axis=0, initial=np.inf)
        if in_pdf.stop:
            shares = np.exp(peak[in_pdf] - peak[in_pdf].max(axis=0, initial=-1e305)) + 1e-100
            least = np.minimum(
                least, (shares * chi2[in_pdf]).sum(axis=0) / (shares * whole[in_pdf]).sum(axis=0)
            )
        return log_odds, least, found


def _doubtful(log_odds: Floats, rounding: Floats, in_pdf: slice) -> Ints:
    """The rows in which rounding may have spoiled a population that matters, overall or within p(z)."""
    if (rounding < _MOST_ROUNDING).all():
        return np.empty(0, np.intp)
    rivals = np.tile(log_odds.max(axis=0), (len(log_odds), 1))
    rivals[in_pdf] = log_odds[in_pdf].max(axis=0, initial=-np.inf)
    is_doubtful = ~(rounding < _MOST_ROUNDING) & (log_odds + rounding >= rivals + _LOG_UNIMPORTANT)
    return np.flatnonzero(is_doubtful.any(axis=0))
