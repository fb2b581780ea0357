"""What a model says of a table."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from html import escape
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pyarrow as pa

from agnz.catalogue import to_astropy, write_table
from agnz.core.arrays import Floats, Ints
from agnz.core.columns import floats, from_numpy, make_table
from agnz.core.errors import AgnzError
from agnz.core.files import PathLike
from agnz.core.flags import Quality
from agnz.models.deferred import DeferredPDF
from agnz.models.labels import distinct_texts
from agnz.redshift import Peaks, RedshiftPDF

if TYPE_CHECKING:
    from astropy.table import Table


_SHOWN_ROWS, _FINE = 10, re.compile(r"peak|n_peaks|z_(lo|hi)9")
# A column's values, unit and description, as `agnz.core.columns.make_table` takes them.
type Column = tuple[Any, str | None, str]


@dataclass(frozen=True)
class Inference:
    """A model's answer for n rows. A row with no answer is NaN, with NO_DATA or OUT_OF_RANGE set.

    `class_probabilities` is (n, classes); `n_bands` and `flags` are (n,). The photometry's own flags are
    added by the caller. `other_pdfs` are summarised like `pdf`, with their key after each column's name.
    `peak_flags` gives the flags that depend on z_peak, from that column, or from None if it is not wanted.
    """

    class_probabilities: Floats
    pdf: RedshiftPDF | None
    n_bands: Ints
    flags: Ints
    extra_columns: Mapping[str, Column] = field(default_factory=dict)
    other_pdfs: Mapping[str, RedshiftPDF] = field(default_factory=dict)
    peak_flags: Callable[[Floats | None], Ints] | None = None


class Origin(Protocol):
    """What computed a prediction: in practice, a `Predictor`."""

    def provenance(self) -> dict[str, Any]: ...


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """A model's results: one row for each row of the input, in order.

    Index it with a slice, a mask or row numbers to pick rows together with their p(z).

    Attributes
    ----------
    arrow : pyarrow.Table
        The kept columns of the input, then the results. They are NaN in a row with no answer.
    pdf : agnz.redshift.RedshiftPDF or None
        Each row's photometric p(z); None for a model without one. That of a table of over 65,536 rows is
        not held, but worked out again, exactly, for each question.
    origin : Predictor or dict
        What computed the rows, or the record that a saved result holds of it.
    other_pdfs : dict
        Further estimates by their columns' suffix, such as ``"_w2"`` for ``glowacki2017``.
    """

    arrow: pa.Table
    pdf: RedshiftPDF | None
    origin: Origin | dict[str, Any]
    other_pdfs: Mapping[str, RedshiftPDF] = field(default_factory=dict)

    @cached_property
    def table(self) -> Table:
        """The results as an Astropy table. Edits to it are saved by `write`, and not seen in `arrow`."""
        return to_astropy(self.arrow)

    @cached_property
    def meta(self) -> dict[str, Any]:
        """The model, version, options and column mapping, as saved in files."""
        return dict(self.origin) if isinstance(self.origin, dict) else self.origin.provenance()

    @cached_property
    def known_z(self) -> Floats:
        """Each row's known redshift, from a run with ``known_z=``; NaN where there is none."""
        if not {"z_best", "z_source"} <= set(self.arrow.schema.names):
            return np.full(len(self), np.nan)
        sources, index = distinct_texts(self.arrow["z_source"])
        return np.where(
            np.equal(np.array(sources, str), "known")[index], floats(self.arrow["z_best"]), np.nan
        )

    @property
    def citations(self) -> list[str]:
        """The papers behind the model, and behind the surveys that were read."""
        return list(self.meta.get("citations", ()))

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
        """With the notes that a command would have printed, since Python prints none by itself."""
        notes = [*self.meta.get("column_map", {}).get("notes", ()), *self.meta.get("notes", ())]
        return "\n".join([f"<agnz prediction for {len(self):,} rows: see .table and .pdf>", *notes])

    def _repr_html_(self) -> str:
        """The first rows, without the finer summaries of p(z), and then the notes."""
        first = self.arrow[:_SHOWN_ROWS]
        shown = first.drop_columns([name for name in result_column_names(first) if _FINE.match(name)])
        table, results = to_astropy(shown), result_column_names(shown)
        for name, column in table.items():
            if column.dtype.kind == "f":
                column.info.format = ".3f" if name in results else ".8g"
        lines = "".join(f"<p>{escape(line)}</p>" for line in repr(self).splitlines())
        return lines + "".join(table.pformat(html=True))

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
        others = {key: _joined([part.other_pdfs[key] for part in parts]) for key in first.other_pdfs}
        arrow = pa.concat_tables([part.arrow for part in parts])
        return cls(arrow, _joined(pdfs) if pdfs else None, first.origin, others)


def _joined(pdfs: Sequence[RedshiftPDF]) -> RedshiftPDF:
    return RedshiftPDF.concatenate([pdf.held() if isinstance(pdf, DeferredPDF) else pdf for pdf in pdfs])


# One, two and three standard deviations of a normal distribution.
INTERVALS = {"68": 0.6826894921370859, "95": 0.9544997361036416, "997": 0.9973002039367398}
_LEVELS = [0.5, *(0.5 + side * share / 2 for share in INTERVALS.values() for side in (-1, 1))]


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
    inference: Inference,
    *,
    classes: tuple[str, ...],
    redshift_class: str | None,
    edges: Sequence[float],
    known_z: Floats | None,
    summaries: bool,
) -> pa.Table:
    """All that a prediction adds to its input. Without `summaries`, no column that describes p(z)."""
    probabilities, flags = inference.class_probabilities, inference.flags
    given = "" if known_z is None else ", given any known redshift"
    columns: dict[str, Column] = {
        f"p_{name}": (probabilities[:, index], None, f"Probability that the class is {name}{given}")
        for index, name in enumerate(classes)
    }
    best = probabilities.argmax(axis=1)
    best[np.isnan(probabilities[:, 0]) | (flags & int(Quality.UNCLASSIFIED) > 0)] = len(classes)
    columns["best_class"] = (
        _texts((*classes, ""), best),
        None,
        "The most probable class; empty where there is no answer",
    )

    condition = f", if the class is {redshift_class}" if redshift_class else ""
    pdfs = {"": inference.pdf, **inference.other_pdfs} if summaries and inference.pdf is not None else {}
    for suffix, pdf in pdfs.items():
        band = f", from {suffix.strip('_').upper()}" if suffix else ""
        quantiles, peaks, in_ranges = pdf.describe(_LEVELS, [-np.inf, *edges, np.inf] if edges else None)
        for name, (data, text) in _summaries(quantiles, peaks).items():
            columns[name + suffix] = (data, None, text + condition + band)
        shares = _range_probabilities(in_ranges, edges, known_z)
        for name, (share, words) in shares.items():
            columns[f"p_{name}{suffix}"] = (share, None, f"Probability that {words}{condition}{given}{band}")
        for name, (share, words) in shares.items() if redshift_class else ():
            joint = share * columns[f"p_{redshift_class}"][0]
            text = f"Probability that the class is {redshift_class} and {words}{given}{band}"
            columns[f"p_{redshift_class}_{name}{suffix}"] = (joint, None, text)

    if known_z is not None:
        columns |= _best_redshifts(known_z, inference.pdf, columns.get("z_median"))
    if inference.peak_flags:
        flags = flags | inference.peak_flags(columns["z_peak"][0] if "z_peak" in columns else None)
    columns |= inference.extra_columns
    columns["n_bands"] = (inference.n_bands.astype(np.int16), None, "Bands used, counting upper limits")
    columns["quality_flags"] = (flags.astype(np.int32), None, "Bit mask of agnz.Quality; 0 is a clean row")
    return make_table(columns)


def _texts(choices: tuple[str, ...], index: Ints) -> pa.Array:
    return _text_array(choices).take(from_numpy(index))


_text_array = cache(from_numpy)


def _summaries(quantiles: Floats, peaks: Peaks) -> dict[str, tuple[Any, str]]:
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
    return found


def _range_probabilities(
    shares: Floats, edges: Sequence[float], known_z: Floats | None
) -> dict[str, tuple[Floats, str]]:
    if not edges:
        return {}
    if known_z is not None:
        is_known = ~np.isnan(known_z)
        shares[is_known] = np.eye(len(edges) + 1)[np.searchsorted(edges, known_z[is_known], side="right")]
    return {
        name: (share, words) for (name, words), share in zip(redshift_ranges(edges), shares.T, strict=True)
    }


def _best_redshifts(known_z: Floats, pdf: RedshiftPDF | None, medians: Column | None) -> dict[str, Column]:
    photometric = medians[0] if medians else np.nan if pdf is None else pdf.describe(_LEVELS)[0][:, 0]
    is_known = ~np.isnan(known_z)
    z = np.where(is_known, known_z, photometric)
    source = _texts(("", "photometric", "known"), np.where(is_known, 2, np.isfinite(z)))
    return {
        "z_best": (z, None, "The known redshift, or else z_median"),
        "z_source": (source, None, "Whether z_best is known or photometric; empty where there is neither"),
    }


# Every result column but the class probabilities, whose names are the model's own.
_RESULT_NAME = re.compile(
    r"(z_(median|peak|(lo|hi)(68|95|997))|n_peaks|peak\d?_(z|prob|fwhm)|z_fit_[a-z]+"
    r"|p_(\w+_)?z_(lt|gt|[\dp]+)_[\dp]+)(_w2)?"
    r"|p_qso_(low|mid|high)z|ln_like_\w+|(galex|ukidss|wise)_used"
    r"|(log_l_radio|abs_mag_(1450|i_z2))(_(lo|hi)68)?|best_class|n_bands|quality_flags"
)


def result_column_names(table: pa.Table, classes: Sequence[str] | None = None) -> list[str]:
    """The columns of a saved result that the prediction added; none if the table is no result.

    Where the `classes` are not on record, as in CSV, they are the `p_` columns that sum to 1.
    """
    names = table.schema.names
    if "best_class" not in names or "quality_flags" not in names:
        return []
    found = {name for name in names if _RESULT_NAME.fullmatch(name)}
    if "z_source" in names and {*distinct_texts(table["z_source"])[0]} <= {"", "known", "photometric"}:
        found |= {"z_best", "z_source"}
    found |= {f"p_{name}" for name in classes} if classes else _class_columns(table)
    return [name for name in names if name in found]


def _class_columns(table: pa.Table) -> set[str]:
    """The `p_` columns just before `best_class`, as far back as they are shares of one whole."""
    names, total, found = table.schema.names, np.zeros(len(table)), set()
    for name in reversed(names[: names.index("best_class")]):
        if not name.startswith("p_") or ((total := total + floats(table[name])) > 1.02).any():
            break
        found.add(name)
    return found
