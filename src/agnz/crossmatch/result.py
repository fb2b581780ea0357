"""What a match returns."""

import math
from dataclasses import asdict, dataclass
from enum import IntFlag
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from agnz import __version__
from agnz.catalogue import to_astropy, write_table
from agnz.core.arrays import Floats
from agnz.core.columns import make_table, values
from agnz.core.files import PathLike

if TYPE_CHECKING:
    from astropy.table import Table

FORMAT_VERSION = 1


class MatchFlag(IntFlag):
    """The bits of `match_flags`; 0 is a secure match. Saved matches hold these, so they never change."""

    UNMATCHED = 1 << 0
    AMBIGUOUS = 1 << 1
    SHARED = 1 << 2
    INFRARED_FAINT = 1 << 3
    EXTENDED = 1 << 4
    MULTI_COMPONENT = 1 << 5
    CONFUSED = 1 << 6
    LOW_SNR = 1 << 7
    MASKED = 1 << 8
    NO_COVERAGE = 1 << 9
    BAD_POSITION = 1 << 10


@dataclass(frozen=True)
class GroupQuality:
    """Estimates for one kind of source. Completeness counts the hosts that are in the reference."""

    n_sources: int
    n_matched: int
    reliability: float
    completeness: float


@dataclass(frozen=True)
class RadiusCurve:
    """Counts within each `radius` (arcsec), all (m,).

    `matched` counts the real positions with a match, `displaced` the displaced ones (scaled to as many
    positions), and `false` the real positions whose match is there by chance. `n_hosts` is the estimated
    number of sources whose host is in the reference. A ratio of nothing is NaN.
    """

    radius: Floats
    matched: Floats
    displaced: Floats
    false: Floats
    n_hosts: float

    def _share(self, wrong: Floats, total: Floats | float) -> Floats:
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.clip((self.matched - wrong) / total, 0, 1)

    @property
    def reliability(self) -> Floats:
        """The share of matches that are the host."""
        return self._share(self.false, self.matched)

    @property
    def excess_reliability(self) -> Floats:
        """1 - displaced / real. It runs low, since a near host shields its source from chance matches."""
        return self._share(self.displaced, self.matched)

    @property
    def completeness(self) -> Floats:
        """The share of the hosts in the reference that are found."""
        return self._share(self.false, max(self.n_hosts, np.max(self.matched - self.false)))

    @property
    def suggested_radius(self) -> float:
        """Where going farther starts to add more false matches than true ones."""
        return float(self.radius[np.argmax(self.matched - 2 * self.false)])


@dataclass(frozen=True, repr=False)
class MatchResult:
    """One row for each input row, in order, and what is known of the match as a whole.

    Attributes
    ----------
    arrow
        The input's columns, the counterpart's (null without one), and those of the match.
    quality, curves
        For "all" and for each kind of source present: the estimates for this match, and those for a
        nearest-neighbour match at every radius. In a chain, they describe its latest reference.
    reading
        Which columns and units were used.
    notes
        What could not be used, and the option that would supply it.
    """

    arrow: pa.Table
    quality: dict[str, GroupQuality]
    curves: dict[str, RadiusCurve]
    settings: dict[str, Any]
    reading: dict[str, str]
    notes: list[str]

    @cached_property
    def table(self) -> Table:
        """`arrow` as an Astropy table, with nulls masked."""
        return to_astropy(self.arrow)

    @property
    def suggested_radius(self) -> float:
        """Arcsec, for a nearest-neighbour match of all the sources."""
        return self.curves["all"].suggested_radius

    @cached_property
    def flag_counts(self) -> dict[str, int]:
        """The number of rows with each `MatchFlag`."""
        flags = values(self.arrow["match_flags"])
        return {str(flag.name).lower(): int(np.count_nonzero(flags & flag.value)) for flag in MatchFlag}

    @property
    def meta(self) -> dict[str, Any]:
        """What a written file records of its making."""
        quality = {
            label: {name: None if math.isnan(value) else value for name, value in asdict(group).items()}
            for label, group in self.quality.items()
        }
        record = self.settings | {"reading": self.reading, "notes": self.notes, "quality": quality}
        return {"match": {"format_version": FORMAT_VERSION, "agnz_version": __version__, **record}}

    def curve_table(self) -> pa.Table:
        """Every curve, one after another."""
        return pa.concat_tables(
            make_table(
                {
                    "sources": (np.full(len(curve.radius), label), None, None),
                    "radius": (curve.radius, "arcsec", None),
                    "matched": (curve.matched, None, "Real positions with a match within the radius"),
                    "displaced": (curve.displaced, None, "The same for as many displaced positions"),
                    "reliability": (curve.reliability, None, "Share of matches that are the host"),
                    "excess_reliability": (curve.excess_reliability, None, "1 - displaced / matched"),
                    "completeness": (curve.completeness, None, "Share found of the hosts in the reference"),
                }
            )
            for label, curve in self.curves.items()
        )

    def write(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the table and `meta`, in the format that the suffix names."""
        write_table(self.arrow, path, overwrite=overwrite, meta=self.meta)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Makes the result itself a table, for a model's `predict` or a further `agnz.match`."""
        return self.arrow.__arrow_c_stream__(requested_schema)

    def __len__(self) -> int:
        return len(self.arrow)

    def __repr__(self) -> str:
        overall = self.quality["all"]
        summary = (
            f"{overall.n_matched:,} of {len(self):,} rows matched, reliability {overall.reliability:.3f}"
        )
        return "\n".join([f"<MatchResult: {summary}>", *(f"note: {note}" for note in self.notes)])
