"""The catalogue that is searched for counterparts. It passes by in chunks and is never held whole."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agnz.catalogue import Source
from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.columns import find_column, floats, from_numpy, is_text, matches, require_column, whole
from agnz.core.errors import AgnzError, option
from agnz.core.threads import ordered_map
from agnz.crossmatch.cones import ConeIndex, Cones, Pairs
from agnz.photometry import BANDS, SURVEYS, Reading, recognise_bands
from agnz.photometry.bands import can_classify
from agnz.photometry.positions import PositionColumns, numbers
from agnz.photometry.units import LN_FLUX_PER_MAG, magnitude_of_flux

# progress(description, total) gives a context whose value is called with each count of rows done.
type ProgressReporter = Callable[[str, int | None], AbstractContextManager[Callable[[int], None]]]

CHUNK_ROWS = 2**16
# Hosts stand out from the field most in the infrared, and then in the red.
_RANKING_ORDER = ("w1", "i", "z", "r", "g")
_PAPER_BANDS = ("w1", "w2", "w3")


def no_progress(description: str, total: int | None) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda count: None)


@dataclass(frozen=True)
class Candidates(Pairs):
    """Pairs with the reference row's magnitude, and whether it passes the signal-to-noise cut."""

    magnitude: Floats
    passes_cut: Bools


def catalogued_bands(schema: pa.Schema) -> dict[str, Reading]:
    """The optical and infrared bands that a table's column names show."""
    return {band: found for band, found in recognise_bands(schema).items() if can_classify(BANDS[band])}


def _cells(table: pa.Table, column: str, element: int | None) -> Floats:
    return numbers(table, column) if element is None else floats(table[column])[:, element]


class ReferencePhotometry:
    """A reference's bands, as far as a match needs them: to weigh candidates, cut them, and give limits.

    `survey` is the key in `SURVEYS` of the catalogue, or None if it has no known band.
    `usual_density` is that survey's, per square arcsec, and `label` names it among a chain's surveys.
    """

    def __init__(
        self,
        schema: pa.Schema,
        magnitude: str | None = None,
        min_snr: float | None = None,
        snr_bands: Sequence[str] | None = None,
        depth: Mapping[str, float] | None = None,
    ) -> None:
        self.bands = catalogued_bands(schema)
        ranked = [b for end in _RANKING_ORDER for b in self.bands if b.rpartition("_")[2] == end]
        main_band = next(iter([*ranked, *self.bands]), None)
        self.ranking = self.bands[main_band] if main_band else None
        self.survey = self.ranking.survey if self.ranking else None
        # A table of optical sources may carry their WISE photometry as well.
        optical = [self.bands[band].survey for band in ranked if band != _RANKING_ORDER[0]]
        self.label = next(iter(optical), self.survey)
        per_square_degree = self.survey and SURVEYS[self.survey].sources_per_square_degree
        self.usual_density = per_square_degree / 3600**2 if per_square_degree else None
        self.ranking_column = self.ranking.value.column if self.ranking else None
        if magnitude:
            self.ranking_column = require_column(schema, magnitude, asked_by="magnitude")
            by_column = {found.value.column: found for found in self.bands.values()}
            self.ranking = by_column.get(self.ranking_column)

        if snr_bands is not None and min_snr is None:
            raise AgnzError(f"{option('snr_bands')} needs {option('min_snr')}")
        self._min_snr, self.cut_bands = min_snr or 0.0, []
        if min_snr:
            usable = [band for band, found in self.bands.items() if found.error]
            wanted = snr_bands or [band for band in _PAPER_BANDS if band in usable] or [main_band or "w1"]
            if missing := [band for band in wanted if band.lower() not in usable]:
                raise AgnzError(
                    f"{option('min_snr')} needs errors in {', '.join(missing)}; the reference has them in "
                    f"{', '.join(usable) or 'no band'}. Change {option('snr_bands')}, or drop the cut"
                )
            self.cut_bands = [self.bands[band.lower()] for band in wanted]

        # A limit is written as WISE writes it, which other surveys' columns cannot hold.
        in_vega = [b for b, found in self.bands.items() if (found.unit, found.system) == ("mag", "vega")]
        self.depth = {band.lower(): value for band, value in (depth or {}).items()}
        self.depth_origin = option("depth")
        if self.depth.keys() - in_vega or not all(map(math.isfinite, self.depth.values())):
            raise AgnzError(
                f"{option('depth')} takes a Vega magnitude for any of the reference's WISE bands "
                f"({', '.join(in_vega) or 'it has none'}), not {self.depth}"
            )
        if self.survey and not self.depth:
            self.depth = {band: mag for band, mag in SURVEYS[self.survey].depths.items() if band in in_vega}
            self.depth_origin = SURVEYS[self.survey].title

    @property
    def columns(self) -> list[str]:
        places = [place for found in self.cut_bands for place in (found.value, found.error) if place]
        return [*filter(None, [self.ranking_column]), *(place.column for place in places)]

    def magnitudes(self, table: pa.Table) -> Floats:
        """(n,); NaN for none, for a flux that is not positive, and for fillers such as -99."""
        if self.ranking_column is None:
            return np.full(len(table), np.nan, np.float32)
        magnitude = _cells(table, self.ranking_column, self.ranking.value.element if self.ranking else None)
        if self.ranking and self.ranking.unit != "mag":
            magnitude = magnitude_of_flux(magnitude * self.ranking.scale)
        magnitude[~((magnitude > -5) & (magnitude < 35) & (magnitude != 0))] = np.nan
        return magnitude.astype(np.float32)

    def passes_cut(self, table: pa.Table) -> Bools:
        """(n,); an upper limit, which has no error, fails."""
        passes = np.ones(len(table), bool)
        for found in self.cut_bands:
            assert found.error
            error = _cells(table, *found.error)
            signal = 1 / LN_FLUX_PER_MAG if found.unit == "mag" else _cells(table, *found.value)
            with np.errstate(divide="ignore", invalid="ignore"):
                ratio = {"snr": error, "ivar": signal * np.sqrt(error), "error": signal / error}
            passes &= (error > 0) & (ratio[found.error_kind] >= self._min_snr)
        return passes

    def limits(self, schema: pa.Schema) -> dict[str, float]:
        """The depths that `schema` can hold as limits: without an error column, they would be detections."""
        columns = {band: (found.value, found.error) for band, found in self.bands.items()}
        return {
            band: depth
            for band, depth in self.depth.items()
            if all(place and place.column in schema.names for place in columns[band])
        }

    def with_limits(self, counterparts: pa.Table, faint: Bools) -> pa.Table:
        """Write limits into the empty rows `faint` as WISE does: a magnitude, no error, and quality U."""
        schema, limits = counterparts.schema, self.limits(counterparts.schema)
        cells: dict[str, float | str] = {self.bands[b].value.column: depth for b, depth in limits.items()}
        quality = find_column(schema, "ph_qual", "qph")
        if limits and quality and is_text(whole(counterparts[quality]).type):
            bands = SURVEYS[self.survey or "wise"].depths or limits
            cells[quality] = "".join("U" if band in limits else "X" for band in bands)
        for name, cell in cells.items():
            column = whole(counterparts[name])
            if not (pa.types.is_floating(column.type) or is_text(column.type)):
                column = column.cast(pa.float64())
            column = pc.if_else(from_numpy(faint), from_numpy([cell])[0].cast(column.type), column)
            field = schema.field(name).with_type(column.type)
            counterparts = counterparts.set_column(schema.get_field_index(name), field, column)
        return counterparts


class LocalReference:
    """A file, many files or a table. `n_rows` is known once it has been searched."""

    def __init__(
        self, source: Source, positions: PositionColumns, name: str, progress: ProgressReporter
    ) -> None:
        self._source, self._progress = source, progress
        self.schema, self.n_rows, self.positions, self.name = source.schema, source.n_rows, positions, name

    def around(self, cones: Cones) -> LocalReference:
        """A local catalogue that holds every row in the cones, as an archive's `around` gives."""
        return self

    def _chunks(self, description: str, columns: Sequence[str]) -> Iterator[tuple[int, pa.Table]]:
        start = 0
        with self._progress(description, self.n_rows) as advance:
            for chunk in self._source.chunks(CHUNK_ROWS, list(dict.fromkeys(columns))):
                yield start, chunk
                start += len(chunk)
                advance(len(chunk))
        self.n_rows = start

    def search[Summary](
        self, cones: Cones, photometry: ReferencePhotometry, reduce: Callable[[Candidates], Summary]
    ) -> Iterator[Summary]:
        """`reduce` of the candidates in each chunk, in order; it runs on the worker threads."""
        index, shape = ConeIndex(cones), find_column(self.schema, "type")
        shape = shape if shape and is_text(self.schema.field(shape).type) else None

        def search_chunk(item: tuple[int, pa.Table]) -> Summary:
            start, chunk = item
            pairs = index.find(*self.positions.read(chunk))
            if shape:
                # The Legacy Surveys list Gaia's detection of a galaxy beside the galaxy, with no flux.
                pairs = pairs[floats(matches(chunk[shape].take(from_numpy(pairs.row)), "DUP *")) != 1]
            magnitude, passes = photometry.magnitudes(chunk), photometry.passes_cut(chunk)
            found = Candidates(**vars(pairs), magnitude=magnitude[pairs.row], passes_cut=passes[pairs.row])
            return reduce(replace(found, row=found.row + start))

        columns = [*self.positions.columns, *photometry.columns, *filter(None, [shape])]
        return ordered_map(search_chunk, self._chunks("Searching", columns))

    def take(self, rows: Ints, columns: Sequence[str]) -> pa.Table:
        """The given rows, in their order; a negative one gives a row of nulls."""
        wanted, place = np.unique(np.maximum(rows, -1), return_inverse=True)
        absent = int(len(wanted) > 0 and wanted[0] < 0)
        parts = []
        for start, chunk in self._chunks("Fetching counterparts", columns):
            first, last = np.searchsorted(wanted, [start, start + len(chunk)])
            parts.append(chunk.take(from_numpy(wanted[first:last] - start)))
        return pa.concat_tables(parts).take(from_numpy(place - absent, mask=rows < 0))
