"""Absorption lines: where a source lies relative to one, and the path that a sample offers a survey."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from agnz.analysis.block import Block
from agnz.analysis.criteria import redshift_range
from agnz.analysis.output import TabularResult, row_sink
from agnz.analysis.run import Run, increasing
from agnz.analysis.sample import Census, Sample, Weighed, require_rows
from agnz.analysis.summary import Summary, TextTable, number, range_label
from agnz.catalogue import append_columns
from agnz.core.arrays import Floats
from agnz.core.columns import make_table
from agnz.core.errors import AgnzError
from agnz.core.files import PathLike
from agnz.redshift import RedshiftPDF
from agnz.redshift.base import for_kernel

HI_MHZ = 1420.405751768
LIGHT_KMS = 299_792.458
#: Gas this close to the source, in km/s, counts as associated with it.
ASSOCIATED_KMS = 3000.0
FLASH = (0.4, 1.0)
_PATH_POINTS = 32


class LinePosition(NamedTuple):
    """The probabilities, summing to 1, that the source lies behind a line, at it, or in front of it."""

    behind: Floats
    associated: Floats
    in_front: Floats


def _stretch(velocity: float) -> float:
    if not 0 <= velocity < LIGHT_KMS:
        raise AgnzError(f"--velocity is in km/s, from 0 up to the speed of light; not {velocity:g}")
    return 1 + velocity / LIGHT_KMS


def line_position(pdf: RedshiftPDF, z_line: ArrayLike, *, velocity: float = ASSOCIATED_KMS) -> LinePosition:
    """From p(z) alone, for one redshift or one for each row. A missing or negative one gives NaN."""
    z = for_kernel(z_line)
    z, stretch = np.where(z >= 0, z, np.nan), _stretch(velocity)
    in_front, not_behind = pdf.cdf_at((1 + z) / stretch - 1), pdf.cdf_at((1 + z) * stretch - 1)
    return LinePosition(1 - not_behind, np.maximum(not_behind - in_front, 0), in_front)


def probability_behind(pdf: RedshiftPDF, z_line: ArrayLike, *, velocity: float = ASSOCIATED_KMS) -> Floats:
    """(n,): the probability that the source lies over `velocity` km/s behind the line."""
    return line_position(pdf, z_line, velocity=velocity).behind


def redshift_path(
    pdf: RedshiftPDF, z_range: Sequence[float] = FLASH, *, velocity: float = ASSOCIATED_KMS
) -> Floats:
    """(n,): the expected length of `z_range` that lies over `velocity` km/s in front of each source."""
    lower, upper = increasing(z_range, "the band's redshifts", least=2, most=2)
    # Panels no wider than the default band, so that a wide band is as accurate.
    panels = min(int(np.ceil((upper - lower) / 0.61)), 20)
    nodes, weights = np.polynomial.legendre.leggauss(_PATH_POINTS)
    z = lower + (upper - lower) * (np.arange(panels)[:, None] + (nodes + 1) / 2).ravel() / panels
    behind = 1 - pdf.cdf((1 + z) * _stretch(velocity) - 1)
    return (behind * np.tile(weights, panels)).sum(axis=1) * (upper - lower) / (2 * panels)


def band_redshifts(band_mhz: Sequence[float]) -> tuple[float, float]:
    """The redshifts at which the 21 cm line falls in a band."""
    low, high = increasing(sorted(band_mhz), "--band-mhz", least=2, most=2)
    if not 0 < low < HI_MHZ:
        raise AgnzError(f"--band-mhz takes positive frequencies in MHz that reach below {HI_MHZ:.0f}")
    return max(HI_MHZ / high - 1, 0.0), HI_MHZ / low - 1


@dataclass(frozen=True)
class Absorption(Summary, TabularResult):
    """A sample's totals. Each `_highest` adds the most that the rows left out could give."""

    z_range: tuple[float, float]
    velocity: float
    census: Census
    path: float
    path_highest: float
    in_band: float
    in_band_highest: float
    lines: int
    lines_behind: float
    notes: list[str]

    def tables(self) -> list[TextTable]:
        rows = [
            ["Redshift path to intervening gas", number(self.path, 2), number(self.path_highest, 2)],
            [
                "Sources in the band, for associated gas",
                number(self.in_band, 1),
                number(self.in_band_highest, 1),
            ],
        ]
        if self.lines:
            rows.append([f"Sources behind their line, of {self.lines:,}", number(self.lines_behind, 2), "-"])
        title = f"Absorption at {range_label('z', *np.round(self.z_range, 3))}"
        return [
            self.census.table(),
            TextTable(title, ["", "Expected", "With the rows left out, at most"], rows),
        ]


def absorption(
    data: Any,
    model: Any = None,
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
    **options: Any,
) -> Absorption:
    """The path that a sample offers a 21 cm survey, and where each source lies relative to a line.

    `line` is a redshift, or the column of them. The band is `z_range` or `band_mhz`; by default FLASH's. The
    totals count rows as `nz` does. Each row's figures go to `output`, or else to `.table` if `rows` is set.
    """
    if z_range is not None and band_mhz is not None:
        raise AgnzError("give the band once: --z-range or --band-mhz")
    band = band_redshifts(band_mhz) if band_mhz is not None else redshift_range(z_range, "--z-range") or FLASH
    if band[0] < 0 or not np.isfinite(band[1]):
        raise AgnzError("the band needs two finite redshifts, from 0 up")
    if line is not None and not isinstance(line, str) and not 0 <= line < np.inf:
        raise AgnzError(f"the line's redshift must be 0 or more, not {line}")
    _stretch(velocity)
    run = Run(data, model, whole_rows=rows or output is not None, **options)
    run.require_pdf("absorption")
    sample, census, totals = Sample(run, weight=weight, include=include, pure=pure), Census(), np.zeros(6)
    line_column = run.required_column(line) if isinstance(line, str) else None

    def measure(block: Block) -> tuple[Weighed, Floats, pa.Table]:
        pdf, weighed = block.require_pdf(), sample.weigh(block)
        path, in_band = redshift_path(pdf, band, velocity=velocity), pdf.probability(*band)
        columns = {
            "redshift_path": (path, None, "Expected redshift path in the band, in front of the source"),
            "p_in_band": (in_band, None, "Probability that the source's own redshift is in the band"),
        }
        behind: Floats = np.empty(0)
        if line is not None:
            position = line_position(
                pdf, block.floats(line_column) if line_column else line, velocity=velocity
            )
            for name, values in position._asdict().items():
                columns[f"p_{name}"] = (
                    values,
                    None,
                    f"Probability, relative to the line: {name.replace('_', ' ')}",
                )
            behind = position.behind[weighed.used & np.isfinite(position.behind)]
        sums = [np.nansum(weighed.weight * values) for values in (path, in_band, 1.0)]
        sums += [weighed.unknown.sum(), len(behind), behind.sum()]
        return weighed, np.array(sums), append_columns(block.table, make_table(columns))

    with row_sink(output, overwrite=overwrite, run=run, wanted=rows) as sink:
        for weighed, sums, table in run.map(measure):
            census.add(weighed.census)
            totals += sums
            sink.write(table)
        path, in_band, sources, unknown, lines, behind = totals.tolist()
        if line is None or not census.rows:
            require_rows(census, sources)
    most = path + unknown * (band[1] - band[0])
    return Absorption(
        band,
        velocity,
        census,
        path,
        most,
        in_band,
        in_band + unknown,
        int(lines),
        behind,
        sample.notes,
        arrow=sink.table(),
    )
