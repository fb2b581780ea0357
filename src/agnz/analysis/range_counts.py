"""Expected counts by redshift range, class and flux cut: Table 11 of Glowacki et al. (2017)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agnz.analysis.block import Block
from agnz.analysis.brightness import radio_flux_reader
from agnz.analysis.run import Run, increasing
from agnz.analysis.sample import Weighed
from agnz.core.arrays import Bools, Floats

_PAPER_CUTS = (20.0, 50.0)


@dataclass(frozen=True)
class RangeCounts:
    """The sources of at least `flux_cut` mJy (None: all) whose most probable class is `best_class`.

    The arrays have an entry for each redshift range. `lowest` and `highest` bound the fraction by taking
    the `left_out` sources to be all outside the range, or all inside it.
    """

    flux_cut: float | None
    best_class: str
    sources: float
    left_out: float
    expected: Floats
    fraction: Floats
    lowest: Floats
    highest: Floats


class RangeCounter:
    def __init__(
        self, run: Run, z_edges: Sequence[float] | None, cuts: Sequence[float] | None, flux_column: str | None
    ) -> None:
        inner = increasing(run.default_z_edges if z_edges is None else z_edges, "--z-edges", least=0)
        self.edges = np.concatenate([[-np.inf], inner, [np.inf]])
        self._flux = radio_flux_reader(run, flux_column, required=cuts is not None and len(cuts) > 0)
        wanted = (_PAPER_CUTS if self._flux else ()) if cuts is None else cuts
        self._cuts = [None, *increasing(wanted, "--flux-cuts", least=0).tolist()]
        # Where p(z) assumes one class, the weights have already picked that class out.
        self._classes = () if run.redshift_class or len(run.classes) == 1 else run.classes
        # For each cut and for all, then each class: the sum in each range, then the weight left out.
        self.sums = np.zeros((len(self._cuts), 1 + len(self._classes), len(self.edges)))

    def measure(self, block: Block, weighed: Weighed, rows: Bools, probabilities: Floats) -> Floats:
        """A block's share of `sums`; `probabilities` is (rows, ranges)."""
        flux = self._flux(block) if self._flux and len(self._cuts) > 1 else np.empty(0)
        best = block.best_class[rows]
        members = np.array([np.ones(len(best)), *(best == index for index in range(len(self._classes)))])
        sums = np.zeros_like(self.sums)
        for total, cut in zip(sums, self._cuts, strict=True):
            bright = np.ones(len(block), dtype=bool) if cut is None else flux >= cut
            total[:, :-1] = (members * (weighed.weight * bright)[rows]) @ probabilities
            total[:, -1] = weighed.unknown[bright].sum()
        return sums

    def result(self) -> list[RangeCounts]:
        counts = []
        for cut, by_class in zip(self._cuts, self.sums, strict=True):
            for name, sums in zip(("all", *self._classes), by_class, strict=True):
                expected, left_out, sources = sums[:-1], float(sums[-1]), float(sums[:-1].sum())
                everything = (sources + left_out) or np.nan
                fractions = (
                    expected / (sources or np.nan),
                    expected / everything,
                    (expected + left_out) / everything,
                )
                counts.append(RangeCounts(cut, name, sources, left_out, expected, *fractions))
        return counts
