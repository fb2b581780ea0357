"""What a model says of a table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from agnz.catalogue import to_astropy, write_table
from agnz.core.columns import from_numpy
from agnz.core.errors import AgnzError
from agnz.core.files import PathLike
from agnz.redshift import RedshiftPDF

if TYPE_CHECKING:
    from astropy.table import Table

    from agnz.models.predictor import Predictor


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """One row for each row of the input, in order.

    Attributes:
        arrow: the kept columns of the input, then the results.
        table: the same as an Astropy table. Edits to it are saved by `write`, and not seen in `arrow`.
        pdf: each row's p(z); None for a model without one.
        origin: what computed the rows, or the record that a saved result holds of it.
        other_pdfs: further estimates by their columns' suffix, such as "_w2" for glowacki2017.
    """

    arrow: pa.Table
    pdf: RedshiftPDF | None
    origin: "Predictor | dict[str, Any]"
    other_pdfs: Mapping[str, RedshiftPDF] = field(default_factory=dict)

    @cached_property
    def table(self) -> "Table":
        return to_astropy(self.arrow)

    @cached_property
    def meta(self) -> dict[str, Any]:
        """The model, version, options and column mapping, as saved in files."""
        return dict(self.origin) if isinstance(self.origin, dict) else self.origin.provenance()

    def __len__(self) -> int:
        return len(self.arrow)

    def __getitem__(self, rows: Any) -> "Prediction":
        """The rows that a slice, mask or indices pick, with their p(z). An integer gives one row."""
        if isinstance(rows, str):
            raise AgnzError(f"a Prediction is indexed by rows; for a column, use .table[{rows!r}]")
        picked = (
            np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else np.arange(len(self))[rows]
        )
        picked = np.atleast_1d(picked)
        is_run = isinstance(rows, slice) and rows.step is None
        table = self.arrow[rows] if is_run else self.arrow.take(from_numpy(picked))
        others = {suffix: pdf[picked] for suffix, pdf in self.other_pdfs.items()}
        return Prediction(table, None if self.pdf is None else self.pdf[picked], self.origin, others)

    def chunks(self, rows: int) -> Iterator["Prediction"]:
        """Pieces of `rows` rows; one empty piece if there are none."""
        return (self[start : start + rows] for start in range(0, max(len(self), 1), rows))

    def __repr__(self) -> str:
        return f"<agnz prediction for {len(self):,} rows: see .table and .pdf>"

    def write(self, path: PathLike, *, overwrite: bool = False, format: str | None = None) -> None:
        """Save the results and `meta`; the suffix sets the format. `agnz.pipeline.write_pdf` saves p(z)."""
        rows = vars(self).get("table", self.arrow)  # present once the caller has asked for it
        write_table(rows, path, overwrite=overwrite, meta=self.meta, format=format)

    @classmethod
    def concatenate(cls, parts: Sequence["Prediction"]) -> "Prediction":
        """One or more predictions of the same run, end to end."""
        first = parts[0]
        if len(parts) == 1:
            return first
        pdfs = [part.pdf for part in parts if part.pdf is not None]
        others = {
            key: RedshiftPDF.concatenate([p.other_pdfs[key] for p in parts]) for key in first.other_pdfs
        }
        arrow = pa.concat_tables([part.arrow for part in parts])
        return cls(arrow, RedshiftPDF.concatenate(pdfs) if pdfs else None, first.origin, others)
