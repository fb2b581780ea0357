"""The photometry of a reference catalogue, as far as a match needs it: ranking, a cut and limits."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from agnz.catalogue import find_column
from agnz.core.arrays import Bools, Floats
from agnz.core.errors import AgnzError
from agnz.crossmatch.coordinates import numbers, required_column
from agnz.crossmatch.options import MatchOptions

# Vega magnitudes at a signal-to-noise ratio of 5, which a source must reach to be catalogued, in fields of
# ordinary coverage away from the Galactic plane.
_DEPTHS = {
    "AllWISE": {"w1": 16.9, "w2": 15.9, "w3": 11.5, "w4": 8.0},
    "CatWISE": {"w1": 17.7, "w2": 16.5},
}
# Per square arcsec: 747,634,026 sources on the sky.
ALLWISE_DENSITY = 747_634_026 / (41_253 * 3600**2)

_MAGNITUDE_NAMES = [
    ("w#mpro", "w#sigmpro"),
    ("W#mproPM", "e_W#mproPM"),
    ("w#mpro_pm", "w#sigmpro_pm"),
    ("W#mag", "e_W#mag err_W#mag w#sigm"),
    ("W#", "W#err W#e"),
]
_PAPER_BANDS = ("w1", "w2", "w3")


@dataclass(frozen=True)
class ReferencePhotometry:
    """`bands` gives each WISE band's magnitude column and error column. `ranking` is a magnitude."""

    bands: Mapping[str, tuple[str, str | None]]
    ranking: str | None
    cut_errors: tuple[str, ...]
    largest_error: float
    depth: Mapping[str, float]
    depth_origin: str

    @property
    def columns(self) -> list[str]:
        return [*([self.ranking] if self.ranking else []), *self.cut_errors]

    def w1_alone(self) -> ReferencePhotometry:
        return replace(self, ranking=self.bands["w1"][0], cut_errors=())

    def limits(self, schema: pa.Schema) -> dict[str, float]:
        """The depths that `schema` can hold as limits: without an error column, they would be detections."""
        return {band: depth for band, depth in self.depth.items() if {*self.bands[band]} <= {*schema.names}}

    def magnitudes(self, table: pa.Table) -> Floats:
        """(n,); NaN for none, and for fillers such as -99."""
        if self.ranking is None:
            return np.full(len(table), np.nan, np.float32)
        magnitude = numbers(table, self.ranking)
        return np.where((magnitude > -5) & (magnitude < 35) & (magnitude != 0), magnitude, np.nan).astype(
            "f4"
        )

    def passes_cut(self, table: pa.Table) -> Bools:
        """(n,); an upper limit, which has no error, fails."""
        passes = np.ones(len(table), bool)
        for name in self.cut_errors:
            error = numbers(table, name)
            passes &= (error > 0) & (error <= self.largest_error)
        return passes


def _find_bands(schema: pa.Schema) -> dict[str, tuple[str, str | None]]:
    for magnitude, errors in _MAGNITUDE_NAMES:
        bands = {
            f"w{digit}": (name, find_column(schema, *errors.replace("#", digit).split()))
            for digit in "1234"
            if (name := find_column(schema, magnitude.replace("#", digit)))
        }
        if bands:
            return bands
    return {}


def _cut_errors(bands: Mapping[str, tuple[str, str | None]], options: MatchOptions) -> tuple[str, ...]:
    if not options.min_snr:
        return ()
    errors = {band: error for band, (_, error) in bands.items() if error}
    wanted = options.snr_bands or [band for band in _PAPER_BANDS if band in errors] or _PAPER_BANDS
    if missing := [band for band in wanted if band.lower() not in errors]:
        raise AgnzError(
            f"--min-snr needs magnitude errors in {', '.join(missing)}; the reference has them in "
            f"{', '.join(errors) or 'no WISE band'}. Change --snr-bands, or drop the cut"
        )
    return tuple(errors[band.lower()] for band in wanted)


def find_photometry(schema: pa.Schema, options: MatchOptions) -> ReferencePhotometry:
    bands = _find_bands(schema)
    depth = {band.lower(): value for band, value in options.depth.items()}
    if unknown := depth.keys() - bands.keys():
        present = ", ".join(bands) or "no WISE band"
        raise AgnzError(f"--depth names {', '.join(sorted(unknown))}; the reference has {present}")
    origin = "--depth"
    if not depth:
        origin = "CatWISE" if find_column(schema, "W1mproPM", "ab_flags") else "AllWISE"
        depth = {band: value for band, value in _DEPTHS[origin].items() if band in bands}
    ranking = bands["w1"][0] if "w1" in bands else None
    if options.magnitude:
        ranking = required_column(schema, options.magnitude, "--magnitude")
    largest_error = 2.5 / math.log(10) / options.min_snr if options.min_snr else math.inf
    return ReferencePhotometry(bands, ranking, _cut_errors(bands, options), largest_error, depth, origin)


def wise_columns(schema: pa.Schema) -> list[str]:
    """The magnitudes, errors and quality flags that a table has, in any archive's names."""
    patterns = " ".join(" ".join(pair) for pair in _MAGNITUDE_NAMES).split()
    names = [pattern.replace("#", digit) for pattern in patterns for digit in "1234"]
    found = [column for name in names if (column := find_column(schema, name))]
    marks = [find_column(schema, name) for name in ("ph_qual", "qph", "cc_flags", "ccf", "ext_flg", "ex")]
    return found + [name for name in marks if name and found]
