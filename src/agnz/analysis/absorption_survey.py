"""What a sample offers an absorption survey: its redshift path, and its sources in the band."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from agnz.analysis.block import Block
from agnz.analysis.criteria import redshift_range
from agnz.analysis.lines import (
    ASSOCIATED_KMS,
    FLASH,
    band_redshifts,
    line_position,
    redshift_path,
    velocity_stretch,
)
from agnz.analysis.output import TabularResult, row_sink
from agnz.analysis.run import Run
from agnz.analysis.sample import Census, Sample, Weighed, require_rows
from agnz.analysis.summary import Summary, TextTable, number, range_label
from agnz.catalogue import append_columns
from agnz.core.arrays import Floats
from agnz.core.columns import make_table
from agnz.core.errors import AgnzError
from agnz.core.files import PathLike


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
    velocity_stretch(velocity)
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
