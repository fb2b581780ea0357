"""Absorption lines: where a source lies relative to one, and the path that a sample offers a survey."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Unpack

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from agnz.analysis.inputs import PredictedRows, Run, Watch, increasing, redshift_range
from agnz.analysis.results import Summary, TabularResult, TextTable, number, range_label
from agnz.analysis.stacking import ModelError, Stack, edges_within, standard_errors
from agnz.analysis.statistics import Estimate
from agnz.analysis.weights import Census, Weighting, Weights, require_rows
from agnz.catalogue import append_columns
from agnz.core.arrays import Floats
from agnz.core.columns import make_table
from agnz.core.errors import AgnzError, option
from agnz.core.files import PathLike
from agnz.models import Model
from agnz.photometry import ReadKeywords
from agnz.redshift import RedshiftPDF

HI_MHZ = 1420.405751768
LIGHT_KMS = 299_792.458
#: Gas this close to the source, in km/s, counts as associated with it.
ASSOCIATED_KMS = 3000.0
FLASH = (0.4, 1.0)
_PATH_POINTS, _ERROR_ROWS = 32, 1000


class LinePosition(NamedTuple):
    """The probabilities, summing to 1, that the source lies behind a line, at it, or in front of it."""

    behind: Floats
    associated: Floats
    in_front: Floats


def _stretch(velocity: float) -> float:
    if not 0 <= velocity < LIGHT_KMS:
        raise AgnzError(f"{option('velocity')} is in km/s, from 0 up to the speed of light; not {velocity:g}")
    return 1 + velocity / LIGHT_KMS


def _associated_range(z_line: ArrayLike, velocity: float) -> tuple[Floats, Floats]:
    """The redshifts between which a source is at the line."""
    z = np.ma.filled(np.ma.asarray(z_line, dtype=float), np.nan)
    z, stretch = np.where(z >= 0, z, np.nan), _stretch(velocity)
    return (1 + z) / stretch - 1, (1 + z) * stretch - 1


def line_position(pdf: RedshiftPDF, z_line: ArrayLike, *, velocity: float = ASSOCIATED_KMS) -> LinePosition:
    """From p(z) alone, for one redshift or one for each row. A missing or negative one gives NaN."""
    in_front, not_behind = map(pdf.cdf_at, _associated_range(z_line, velocity))
    return LinePosition(1 - not_behind, np.maximum(not_behind - in_front, 0), in_front)


def probability_behind(pdf: RedshiftPDF, z_line: ArrayLike, *, velocity: float = ASSOCIATED_KMS) -> Floats:
    """(n,): the probability that the source lies over `velocity` km/s behind the line."""
    return line_position(pdf, z_line, velocity=velocity).behind


def redshift_path(
    pdf: RedshiftPDF, z_range: Sequence[float] = FLASH, *, velocity: float = ASSOCIATED_KMS
) -> Floats:
    """(n,): the expected length of `z_range` that lies over `velocity` km/s in front of each source."""
    return _path_moments(pdf, z_range, velocity)[0]


def _path_moments(pdf: RedshiftPDF, z_range: Sequence[float], velocity: float) -> tuple[Floats, Floats]:
    """Each row's expected path, and the expectation of its square."""
    lower, upper = increasing(z_range, "the band's redshifts", least=2, most=2)
    # Panels no wider than the default band, so that a wide band is as accurate.
    panels = min(int(np.ceil((upper - lower) / 0.61)), 20)
    nodes, weights = np.polynomial.legendre.leggauss(_PATH_POINTS)
    z = lower + (upper - lower) * (np.arange(panels)[:, None] + (nodes + 1) / 2).ravel() / panels
    steps = np.tile(weights, panels) * (upper - lower) / (2 * panels)
    behind = 1 - pdf.cdf((1 + z) * _stretch(velocity) - 1)
    return behind @ steps, behind @ (2 * (z - lower) * steps)


def band_redshifts(band_mhz: Sequence[float]) -> tuple[float, float]:
    """The redshifts at which the 21 cm line falls in a band."""
    low, high = increasing(sorted(band_mhz), option("band_mhz"), least=2, most=2)
    if not 0 < low < HI_MHZ:
        raise AgnzError(f"{option('band_mhz')} takes positive frequencies that reach below {HI_MHZ:.0f} MHz")
    return max(HI_MHZ / high - 1, 0.0), HI_MHZ / low - 1


@dataclass(frozen=True)
class Absorption(Summary, TabularResult):
    """A sample's totals.

    Each `_error` is one standard deviation, from the widths of the p(z) and from the model. Each
    `_left_out` is the most that the rows left out could add.
    """

    z_range: tuple[float, float]
    velocity: float
    census: Census
    n_known: int
    path: float
    path_error: float
    path_left_out: float
    in_band: float
    in_band_error: float
    in_band_left_out: float
    lines: int
    lines_behind: float
    notes: list[str]

    def tables(self) -> list[TextTable]:
        path, in_band = number(self.path, 2, self.path_error), number(self.in_band, 1, self.in_band_error)
        rows = [
            ["Redshift path to intervening gas", path, f"0 to {self.path_left_out:,.2f}"],
            ["Sources in the band, for associated gas", in_band, f"0 to {self.in_band_left_out:,.1f}"],
        ]
        if self.lines:
            rows.append([f"Sources behind their line, of {self.lines:,}", number(self.lines_behind, 2), "-"])
        title = f"Absorption at {range_label('z', *np.round(self.z_range, 3))}"
        headers = ["", "Expected", "The rows left out would add"][: 3 if self.in_band_left_out else 2]
        totals = TextTable(title, headers, [row[: len(headers)] for row in rows])
        return [self.census.table(self.n_known), totals]


class Sightlines:
    """Each row's path and its chance of being in the band, and their sums over a sample."""

    def __init__(self, z_range: tuple[float, float], band: tuple[float, float], velocity: float) -> None:
        self._band, self._velocity, self._stretch = band, velocity, _stretch(velocity)
        self._edges = edges_within(z_range, np.array(band))
        self._values = self.at((self._edges[1:] + self._edges[:-1]) / 2)
        self._stack = Stack.of(np.empty(0), np.empty((0, 2)), np.empty((0, len(self._values))))
        self._sums = np.zeros((2, 2))

    def at(self, z: Floats) -> Floats:
        """(n, 2): the path in front of a source at each redshift, and 1 if it is in the band."""
        lower, upper = self._band
        path = np.clip((1 + z) / self._stretch - 1 - lower, 0, upper - lower)
        return np.column_stack([path, (z >= lower) & (z < upper)])

    def measure(self, rows: PredictedRows, weights: Weights) -> tuple[Floats, tuple[Floats, Stack]]:
        """(n, 2) for sources that p(z) describes, and what `add` takes."""
        pdf, known = rows.require_pdf(), rows.is_known
        path, path_squared = _path_moments(pdf, self._band, self._velocity)
        in_band = pdf.probability(*self._band)
        expected, squared = np.column_stack([path, in_band]), np.column_stack([path_squared, in_band])
        expected[known] = self.at(rows.known_z[known])
        squared[known] = expected[known] ** 2
        weight, counted = weights.weight, np.nan_to_num(expected)
        variance = (weights.row_weight * weight) @ np.nan_to_num(squared) - weight**2 @ counted**2

        # The model's error is a property of the sample as a whole, which some of its rows show well enough.
        photometric = np.flatnonzero((weight > 0) & ~known)
        some = photometric[:: len(photometric) // _ERROR_ROWS + 1]
        probabilities = pdf[some].bin_probabilities(self._edges)
        stands_for = weight[some] * weight[photometric].sum() / (weight[some].sum() or 1.0)
        stack = Stack.of(stands_for, probabilities @ self._values, probabilities)
        return expected, (np.array([weight @ counted, np.maximum(variance, 0)]), stack)

    def add(self, measured: tuple[Floats, Stack]) -> None:
        self._sums += measured[0]
        self._stack += measured[1]

    def totals(self, error: ModelError) -> list[Estimate]:
        """The path, and the sources in the band."""
        totals, variances = self._sums
        if self._stack.weight:
            from_model = self._stack.model_covariance(self._edges, self._values, error)
            variances = variances + (self._stack.weight * standard_errors(from_model)) ** 2
        return list(map(Estimate, totals.tolist(), np.sqrt(variances).tolist(), strict=True))


def _position(rows: PredictedRows, z_line: ArrayLike, velocity: float, share: Floats) -> LinePosition:
    """As `line_position`, with known redshifts. All but `share` of each row is a star, and so in front."""
    nearest, farthest = _associated_range(z_line, velocity)
    is_certain = rows.is_known & np.isfinite(nearest)
    behind, associated, _ = line_position(rows.require_pdf(), z_line, velocity=velocity)
    behind = share * np.where(is_certain, rows.known_z > farthest, behind)
    associated = share * np.where(
        is_certain, (rows.known_z >= nearest) & (rows.known_z <= farthest), associated
    )
    return LinePosition(behind, associated, np.maximum(1 - behind - associated, 0))


def absorption(
    data: Any,
    model: Model | PathLike | None = None,
    *,
    line: float | str | None = None,
    z_range: Sequence[float] | None = None,
    band_mhz: Sequence[float] | None = None,
    velocity: float = ASSOCIATED_KMS,
    weight: str | None = None,
    include: str | Sequence[str] = (),
    pure: bool = False,
    output: PathLike | None = None,
    overwrite: bool = False,
    rows: bool = True,
    known_z: str | None = None,
    pdf: PathLike | None = None,
    watch: Watch | None = None,
    **reading: Unpack[ReadKeywords],
) -> Absorption:
    """Give the path that a sample offers a 21 cm survey, and where each source lies relative to a line.

    Parameters
    ----------
    data, model
        As for `agnz.evaluate`.
    line
        The line's redshift, or the column of them. A NaN, masked or negative one gives NaN for its row.
    z_range, band_mhz
        The survey's band, as redshifts or as frequencies; by default 0.4 < z < 1, that of FLASH.
    velocity
        Gas within this many km/s of a source is associated with it, and is no part of the path.
    weight, include, pure, known_z
        As for `agnz.nz`, which counts the same rows.
    output, overwrite
        A file for every row's figures, and whether it may replace one.
    rows
        Without `output`, whether to keep the rows in memory, as the result's `table`.
    pdf, watch, **reading
        As for `agnz.evaluate`.

    Returns
    -------
    Absorption

    Examples
    --------
    >>> result = agnz.absorption(agnz.simulate("radio", 500), "radio", line=0.44)
    >>> len(result.table["p_behind"]), result.path > result.path_error
    (500, True)
    """
    if z_range is not None and band_mhz is not None:
        raise AgnzError(f"give the band once: {option('z_range')} or {option('band_mhz')}")
    band = band_redshifts(band_mhz) if band_mhz is not None else redshift_range(z_range, "z_range") or FLASH
    if band[0] < 0 or not np.isfinite(band[1]):
        raise AgnzError("the band needs two finite redshifts, from 0 up")
    if line is not None and not isinstance(line, str) and not 0 <= line < np.inf:
        raise AgnzError(f"the line's redshift must be 0 or more, not {line}")
    whole_rows = rows or output is not None
    run = Run(data, model, pdf=pdf, known_z=known_z, whole_rows=whole_rows, watch=watch, **reading)
    sightlines = Sightlines(run.require_pdf("absorption"), band, velocity)
    weighting = Weighting(run, weight=weight, include=include, pure=pure)
    line_column = run.required_column(line) if isinstance(line, str) else None

    def measure(chunk: PredictedRows) -> tuple[pa.Table, Census, tuple[Floats, Stack], Floats]:
        weights = weighting.weigh(chunk)
        expected, measured = sightlines.measure(chunk, weights)
        # A quasar model's columns, like its p(z), are for a quasar.
        share = np.ones(len(chunk)) if pure or run.redshift_class else chunk.p_redshift
        path, in_band = expected.T * share
        columns = {
            "redshift_path": (path, None, "Expected redshift path in the band, in front of the source"),
            "p_in_band": (in_band, None, "Probability that the source's own redshift is in the band"),
        }
        behind: Floats = np.empty(0)
        if line is not None:
            position = _position(chunk, chunk.floats(line_column) if line_column else line, velocity, share)
            for name, values in position._asdict().items():
                text = f"Probability, relative to the line: {name.replace('_', ' ')}"
                columns[f"p_{name}"] = (values, None, text)
            behind = position.behind[weights.used & np.isfinite(position.behind)]
        n_known = np.sum(weights.used & chunk.is_known)
        sums = [weights.weight.sum(), weights.unknown.sum(), n_known, len(behind), behind.sum()]
        return append_columns(chunk.table, make_table(columns)), weights.census, measured, np.array(sums)

    census, totals = Census(), np.zeros(5)
    with run.writing(output, overwrite=overwrite) as sink:
        for table, counts, measured, sums in run.map(measure):
            sink.write(table)
            census.add(counts)
            sightlines.add(measured)
            totals += sums
        sources, unknown, n_known, lines, behind = totals.tolist()
        weighting.check_included(census)
        if line is None or not census.rows:
            require_rows(census, sources)
    error, error_notes = ModelError.of(run.meta)
    path, in_band = sightlines.totals(error)
    return Absorption(
        z_range=band,
        velocity=velocity,
        census=census,
        n_known=int(n_known),
        path=path.value,
        path_error=path.error,
        path_left_out=unknown * (band[1] - band[0]),
        in_band=in_band.value,
        in_band_error=in_band.error,
        in_band_left_out=unknown,
        lines=int(lines),
        lines_behind=behind,
        notes=[*weighting.notes, *error_notes, *weighting.advice()],
        arrow=sink.table(),
    )
