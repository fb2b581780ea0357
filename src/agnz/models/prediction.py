"""What a model says of a table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from agnz.catalogue import to_astropy, write_table
from agnz.core.arrays import Floats, Ints
from agnz.core.columns import from_numpy, make_table
from agnz.core.errors import AgnzError
from agnz.core.files import PathLike
from agnz.core.flags import Quality
from agnz.models.base import Column, Inference, Model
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
    origin: Predictor | dict[str, Any]
    other_pdfs: Mapping[str, RedshiftPDF] = field(default_factory=dict)

    @cached_property
    def table(self) -> Table:
        return to_astropy(self.arrow)

    @cached_property
    def meta(self) -> dict[str, Any]:
        """The model, version, options and column mapping, as saved in files."""
        return dict(self.origin) if isinstance(self.origin, dict) else self.origin.provenance()

    def __len__(self) -> int:
        return len(self.arrow)

    def __getitem__(self, rows: Any) -> Prediction:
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

    def chunks(self, rows: int) -> Iterator[Prediction]:
        """Pieces of `rows` rows; one empty piece if there are none."""
        return (self[start : start + rows] for start in range(0, max(len(self), 1), rows))

    def __repr__(self) -> str:
        return f"<agnz prediction for {len(self):,} rows: see .table and .pdf>"

    def write(self, path: PathLike, *, overwrite: bool = False, format: str | None = None) -> None:
        """Save the results and `meta`; the suffix sets the format. `agnz.pipeline.write_pdf` saves p(z)."""
        rows = vars(self).get("table", self.arrow)  # present once the caller has asked for it
        write_table(rows, path, overwrite=overwrite, meta=self.meta, format=format)

    @classmethod
    def concatenate(cls, parts: Sequence[Prediction]) -> Prediction:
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


MOST_EDGES = 200
# One, two and three standard deviations of a normal distribution.
INTERVALS = {"68": 0.6826894921370859, "95": 0.9544997361036416, "997": 0.9973002039367398}
_LEVELS = [0.5, *(0.5 + side * share / 2 for share in INTERVALS.values() for side in (-1, 1))]


def checked_edges(model: Model, z_edges: Sequence[float] | None) -> tuple[float, ...]:
    """The edges of the redshift ranges: those given, or else the model's."""
    if z_edges is None:
        return model.default_z_edges
    try:
        edges = np.ravel(z_edges).astype(float) + 0.0
    except TypeError, ValueError:
        raise AgnzError(f"z_edges must be a list of redshifts, such as [0.4, 1.0], not {z_edges!r}") from None
    if len(edges) > MOST_EDGES:
        raise AgnzError(f"--z-edges takes up to {MOST_EDGES} redshifts; for a full p(z), use --pdf")
    if len(edges) and model.z_range is None:
        raise AgnzError(f"the model {model.name} has no p(z), so it takes no --z-edges")
    if not (np.all(np.isfinite(edges) & (edges >= 0)) and np.all(np.diff(edges.round(6)) > 0)):
        listed = ",".join(f"{edge:g}" for edge in edges)
        raise AgnzError(f"--z-edges must be redshifts from 0 up, in increasing order, not {listed}")
    return tuple(edges.tolist())


def redshift_ranges(edges: Sequence[float]) -> list[tuple[str, str]]:
    """Each range as it stands in a column's name and in words: ("z_0p4_1", "0.4 < z < 1")."""
    if not edges:
        return []
    bounds = [np.format_float_positional(edge, 6, trim="-") for edge in edges]
    ranges = [
        (f"z_lt_{bounds[0]}", f"z < {bounds[0]}"),
        *((f"z_{low}_{high}", f"{low} < z < {high}") for low, high in pairwise(bounds)),
        (f"z_gt_{bounds[-1]}", f"z > {bounds[-1]}"),
    ]
    return [(name.replace(".", "p"), words) for name, words in ranges]


def result_columns(
    model: Model, inference: Inference, flags: Ints, edges: Sequence[float], *, summaries: bool
) -> pa.Table:
    """All that a prediction adds to its input. Without `summaries`, nothing that is worked out from p(z)."""
    probabilities = inference.class_probabilities
    columns: dict[str, Column] = {
        f"p_{name}": (probabilities[:, index], None, f"Probability that the class is {name}")
        for index, name in enumerate(model.classes)
    }
    best = _best_class(model.classes, probabilities, flags)
    columns["best_class"] = (best, None, "The most probable class; empty where there is no answer")
    if summaries and inference.pdf is not None:
        columns |= _redshift_columns(model, inference.pdf, probabilities, edges)
        for suffix, pdf in inference.other_pdfs.items():
            for name, (data, unit, text) in _redshift_columns(model, pdf, probabilities, edges).items():
                columns[name + suffix] = (data, unit, f"{text}, from {suffix.strip('_').upper()}")
    if inference.peak_flags:
        flags = flags | inference.peak_flags(columns["z_peak"][0] if "z_peak" in columns else None)
    columns |= inference.extra_columns
    columns["n_bands"] = (inference.n_bands.astype(np.int16), None, "Bands used, counting upper limits")
    columns["quality_flags"] = (flags.astype(np.int32), None, "Bit mask of agnz.Quality; 0 is a clean row")
    return make_table(columns)


def _best_class(classes: Sequence[str], probabilities: Floats, flags: Ints) -> pa.Array:
    best = probabilities.argmax(axis=1)
    best[np.isnan(probabilities[:, 0]) | (flags & int(Quality.UNCLASSIFIED) > 0)] = len(classes)
    return from_numpy([*classes, ""]).take(from_numpy(best))


def _redshift_columns(
    model: Model, pdf: RedshiftPDF, probabilities: Floats, edges: Sequence[float]
) -> dict[str, Column]:
    quantiles, peaks = pdf.summary(_LEVELS)
    found: dict[str, tuple[Any, str]] = {
        "z_median": (quantiles[:, 0], "Median of p(z)"),
        "z_peak": (peaks.z_peak, "Redshift at which p(z) is highest"),
    }
    for index, (name, share) in enumerate(INTERVALS.items()):
        found[f"z_lo{name}"] = (quantiles[:, 2 * index + 1], f"Lower end of the central {share:.2%} of p(z)")
        found[f"z_hi{name}"] = (quantiles[:, 2 * index + 2], f"Upper end of the central {share:.2%} of p(z)")
    found["n_peaks"] = (peaks.count, "Runs of redshift in which p(z) exceeds a uniform density")
    for index in range(peaks.z.shape[1]):
        name, which = (f"peak{index + 1}", f"peak {index + 1}") if index else ("peak", "the likeliest peak")
        found[f"peak{index + 1}_z"] = (peaks.z[:, index], f"Redshift of {which}")
        found[f"{name}_prob"] = (peaks.probability[:, index], f"Probability in {which}")
        found[f"{name}_fwhm"] = (peaks.fwhm[:, index], f"Full width at half maximum of {which}")

    ranges = redshift_ranges(edges)
    shares = pdf.bin_probabilities([-np.inf, *edges, np.inf]).T if ranges else np.empty(0)
    for (name, words), share in zip(ranges, shares, strict=True):
        found[f"p_{name}"] = (share, f"Probability that {words}")
    assumed = model.redshift_class
    condition = f", if the class is {assumed}" if assumed else ""
    columns: dict[str, Column] = {
        name: (data, None, text + condition) for name, (data, text) in found.items()
    }
    if assumed:
        belongs = probabilities[:, model.classes.index(assumed)]
        for (name, words), share in zip(ranges, shares, strict=True):
            text = f"Probability that the class is {assumed} and {words}"
            columns[f"p_{assumed}_{name}"] = (belongs * share, None, text)
    return columns
