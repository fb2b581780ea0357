"""What a match returns."""

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from agnz import __version__
from agnz.catalogue import to_astropy, write_table
from agnz.core.columns import make_table, values
from agnz.core.files import PathLike
from agnz.crossmatch.choice import GroupQuality
from agnz.crossmatch.flags import MatchFlag
from agnz.crossmatch.reliability import RadiusCurve

if TYPE_CHECKING:
    from astropy.table import Table

FORMAT_VERSION = 1


@dataclass(frozen=True, repr=False)
class MatchResult:
    """One row for each input row, in order, and what is known of the match as a whole.

    Attributes:
        arrow: the input's columns, the counterpart's (null without one), and those of the match.
        quality, curves: for "all" and for each kind of source present, the estimates for this match,
            and for a nearest-neighbour match at every radius.
        reading: which columns and units were used.
        notes: what could not be used, and the option that would supply it.
    """

    arrow: pa.Table
    quality: dict[str, GroupQuality]
    curves: dict[str, RadiusCurve]
    settings: dict[str, Any]
    reading: dict[str, str]
    notes: list[str]

    @cached_property
    def table(self) -> Table:
        return to_astropy(self.arrow)

    @property
    def suggested_radius(self) -> float:
        """Arcsec, for a nearest-neighbour match of all the sources."""
        return self.curves["all"].suggested_radius

    @cached_property
    def flag_counts(self) -> dict[str, int]:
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
        write_table(self.arrow, path, overwrite=overwrite, meta=self.meta)

    def __len__(self) -> int:
        return len(self.arrow)

    def __repr__(self) -> str:
        overall = self.quality["all"]
        summary = (
            f"{overall.n_matched:,} of {len(self):,} rows matched, reliability {overall.reliability:.3f}"
        )
        return "\n".join([f"<MatchResult: {summary}>", *(f"note: {note}" for note in self.notes)])
