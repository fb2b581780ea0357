"""What every model is, and running one on a table: photometry in, class probabilities and p(z) out."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import MappingProxyType
from typing import Any, TypedDict, Unpack

import numpy as np
import pyarrow as pa

import agnz
from agnz.catalogue import Source, open_catalogue, sample_rows
from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.columns import append_columns, floats, from_numpy, require_column
from agnz.core.errors import AgnzError, option
from agnz.core.jit import keep_freed_memory
from agnz.core.threads import map_ranges
from agnz.models.deferred import CHUNK_ROWS, HELD_ROWS, DeferredPDF
from agnz.models.judge import Judge, check_files, check_reading, judged_reading
from agnz.models.labels import is_redshift, known_redshift_column, unused_redshift_column
from agnz.models.luminosity import Luminosities, with_radio
from agnz.models.prediction import Inference, Prediction, result_column_names, result_columns
from agnz.photometry import Band, ColumnMap, Photometry, ReadKeywords, ReadOptions, Request, resolve
from agnz.redshift import RedshiftPDF

RESULT_FORMAT = 1
_MOST_EDGES = 200
_PRIOR_STEP = 0.02


class PredictKeywords(ReadKeywords, total=False):
    """The keywords of `Model.predict`, for the functions that pass them on."""

    z_edges: Sequence[float] | None
    keep: Sequence[str] | None
    known_z: str | None
    luminosity: bool
    cosmology: Any


class DrawKeywords(TypedDict, total=False):
    """The keywords of `Model.draw`, for the models that take only some of them."""

    class_fractions: Any
    of_class: str | None
    z: float | Floats | None
    magnitude: float | Floats | None
    band: str | None


@dataclass(frozen=True)
class Draws:
    """Sources drawn from a model: noise-free photometry, and (n,) redshifts and indices into `classes`."""

    photometry: Photometry
    z: Floats
    class_index: Ints


class Model(ABC):
    """What `load`, `train` and `adapt` return. Call `predict`; a subclass defines `infer` and `identity`."""

    name: str
    description: str
    classes: tuple[str, ...]
    request: Request
    #: The range on which p(z) is normalised; None for a model with no p(z).
    z_range: tuple[float, float] | None
    #: The class that p(z) takes the source to be; None where p(z) covers all classes.
    redshift_class: str | None = None
    #: JSON-able facts about the fit, such as "citations" and "rows_used".
    provenance: Mapping[str, Any] = MappingProxyType({})

    @abstractmethod
    def infer(self, photometry: Photometry) -> Inference:
        """The answer for any number of rows, even none. It may be called from several threads at once."""

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """JSON-able facts that differ whenever two models could give different answers."""

    @property
    def default_z_edges(self) -> tuple[float, ...]:
        """The ranges of the two papers: H I absorption surveys, and BOSS's Lyman-alpha forest."""
        if self.z_range is None:
            return ()
        return (2.2, 3.5) if self.redshift_class == "qso" else (0.4, 1.0)

    @property
    def redshift_classes(self) -> tuple[str, ...]:
        """The classes that p(z) covers."""
        if self.z_range is None:
            return ()
        return (self.redshift_class,) if self.redshift_class else self.classes

    def redshift_prior(self, edges: Floats) -> Floats:
        """The N(z) that p(z) assumes, as the probability of each bin."""
        raise AgnzError(
            f"the model {self.name} does not state its redshift prior; use radio, quasar or general"
        )

    def with_priors(self, *, class_fractions: Any = None, redshift_prior: Any = None) -> Model:
        """A copy for a sample with another mix of classes, or another N(z)."""
        raise AgnzError(
            f"the priors of {self.name} are fixed; class fractions and a redshift prior can be set on "
            "radio, quasar, general and trained models"
        )

    def with_filters(self, bands: Sequence[Band]) -> Model:
        """A copy that also uses these bands, which carry their filter curves."""
        raise AgnzError(
            f"the bands of {self.name} are fixed; {option('filters')} works with radio, quasar and general"
        )

    def with_psf_bands(self, bands: tuple[str, ...]) -> Model:
        """A copy that takes PSF magnitudes for total ones in these bands, if its request allows that."""
        return self

    def classes_given_redshift(self, photometry: Photometry, z: Floats) -> Floats:
        """The (n, classes) probabilities for sources known to lie at the (n,) redshifts `z`."""
        raise AgnzError(f"the model {self.name} cannot classify sources at a known redshift")

    def judge(self) -> Judge | None:
        """The model whose likelihood tells whether a catalogue is being read rightly: by default, itself."""
        return self if isinstance(self, Judge) else None

    def members(self) -> list[Model]:
        """The separately fitted models that this one averages. Their spread is a measure of its error."""
        return [self]

    def draw(
        self,
        n: int,
        rng: np.random.Generator,
        *,
        class_fractions: Any = None,
        of_class: str | None = None,
        z: float | Floats | None = None,
        magnitude: float | Floats | None = None,
        band: str | None = None,
    ) -> Draws:
        """Simulate `n` sources, if asked of one class, at redshift `z`, or of an AB `magnitude` in `band`."""
        raise AgnzError(f"the model {self.name} cannot simulate sources; use radio, quasar or a trained one")

    def predict(
        self,
        table: Any,
        *,
        z_edges: Sequence[float] | None = None,
        keep: Sequence[str] | None = None,
        known_z: str | None = None,
        luminosity: bool = False,
        cosmology: Any = None,
        **reading: Unpack[ReadKeywords],
    ) -> Prediction:
        """Give class probabilities and p(z) for each row of a table.

        Parameters
        ----------
        table : table-like or path
            An Astropy, pandas, polars or Arrow table, a dict of columns, or a file. It is never modified.
            A NaN or masked cell is a band that was not observed.
        z_edges : sequence of float, optional
            The redshifts that bound the ranges whose probabilities are given.
        keep : sequence of str, optional
            The input's columns to carry over; all by default.
        known_z : str, optional
            A column of spectroscopic redshifts, blank where there is none. It adds ``z_best`` and
            ``z_source``, and the probabilities of classes and ranges are then given those redshifts.
        luminosity : bool, optional
            Add radio powers or quasars' absolute magnitudes, with their intervals.
        cosmology : str or astropy.cosmology.Cosmology, optional
            For the luminosities; Planck18 by default.
        **reading
            What the table does not say for itself: see `agnz.photometry.ReadOptions`.

        Returns
        -------
        Prediction
            One row for each row of the table. A row with no answer has NaN results, and a bit set in
            ``quality_flags``.

        Raises
        ------
        AgnzError
            If the columns are ambiguous, or their values fit another reading clearly better.

        Examples
        --------
        >>> source = {"w1mpro": 14.9, "w1sigmpro": 0.04, "w2mpro": 14.7, "w2sigmpro": 0.07}
        >>> agnz.load("radio").predict(source).table["best_class"].tolist()
        ['lerg']
        """
        source = open_catalogue(table)
        rows = source.read()
        predictor, photometry = Predictor._planned(
            self,
            rows,
            z_edges=z_edges,
            keep=keep,
            known_z=known_z,
            luminosity=luminosity,
            cosmology=cosmology,
            **reading,
        )
        predictor.check_files(source)
        return predictor(rows) if photometry is None else predictor._predict(rows, photometry)

    def __repr__(self) -> str:
        return f"<agnz model {self.name}: {self.description}>"


@dataclass(frozen=True, kw_only=True)
class Predictor:
    """A model, set up for one catalogue's columns: any of its rows in, their prediction out.

    Every decision is taken in `plan`, so a row's result is the same in any chunk, thread or process.
    `superseded` are kept columns that an earlier prediction wrote. `notes` are for the user to read.
    """

    model: Model
    column_map: ColumnMap
    reading: Mapping[str, Any]
    z_edges: tuple[float, ...]
    keep: tuple[str, ...]
    superseded: tuple[str, ...]
    known_z: str | None
    luminosities: Luminosities | None
    summaries: bool
    notes: tuple[str, ...]

    @classmethod
    def plan(
        cls, model: Model, table: pa.Table, *, summaries: bool = True, **options: Unpack[PredictKeywords]
    ) -> Predictor:
        """From a catalogue, or its sample. Without `summaries`, p(z) is not summarised in columns."""
        return cls._planned(model, table, summaries=summaries, **options)[0]

    @classmethod
    def _planned(
        cls,
        model: Model,
        table: pa.Table,
        *,
        z_edges: Sequence[float] | None = None,
        keep: Sequence[str] | None = None,
        known_z: str | None = None,
        luminosity: bool = False,
        cosmology: Any = None,
        summaries: bool = True,
        **reading: Unpack[ReadKeywords],
    ) -> tuple[Predictor, Photometry | None]:
        """With the photometry of a lone row, which would take a sixth of its time to read again."""
        if unknown := reading.keys() - ReadKeywords.__optional_keys__:
            known = ", ".join(sorted(PredictKeywords.__optional_keys__))
            raise AgnzError(f"there is no keyword {min(unknown)}; choose from {known}")
        if cosmology is not None and not luminosity:
            raise AgnzError(f"{option('cosmology')} has no effect without {option('luminosity', True)}")
        for keyword, is_given in (("known_z", known_z is not None), ("luminosity", luminosity)):
            if is_given and model.z_range is None:
                raise AgnzError(f"the model {model.name} has no redshifts, so it takes no {option(keyword)}")
        edges, kept = _checked_edges(model, z_edges), kept_columns(table.schema, keep)
        sample = sample_rows(table)
        if known_z is not None:
            known_z = known_redshift_column(sample, known_z)
        keep_freed_memory()
        photometry = sample if known_z is None else sample.drop_columns(known_z)
        options = ReadOptions(**reading)
        if filters := options.filter_bands():
            model = model.with_filters(filters)
        request = with_radio(model.request) if luminosity else model.request
        column_map = resolve(photometry, request, options)
        model = model.with_psf_bands(column_map.psf_bands)
        lone = column_map.extract(table) if len(table) == 1 else None
        if (judged := judged_reading(model.judge(), column_map, sample, lone)) is not column_map:
            column_map, lone = judged, None
        luminosities = None
        if luminosity:
            bands = [band for band in column_map.request.bands if band.name in column_map.bands]
            luminosities = Luminosities.plan(bands, model.classes, model.redshift_class, cosmology)
        predictor = cls(
            model=model,
            column_map=column_map,
            reading=reading,
            z_edges=edges,
            keep=kept,
            superseded=tuple(name for name in result_column_names(sample) if name in kept),
            known_z=known_z,
            luminosities=luminosities,
            summaries=summaries,
            notes=_redshift_notes(sample, column_map, known_z),
        )
        return predictor, lone

    def check(self, rows: pa.Table) -> None:
        """Stop if these rows, such as another file's, clearly contradict the way that columns are read."""
        check_reading(self.model.judge(), self.column_map, rows)

    def check_files(self, source: Source) -> None:
        """As `check`, for each of a catalogue's files."""
        if len(source.paths) > 1:
            check_files(self.model.judge(), self.column_map, source)

    @property
    def columns(self) -> list[str]:
        """The input columns that a call needs."""
        return list(dict.fromkeys([*self.keep, *self.column_map.columns, *filter(None, [self.known_z])]))

    def __call__(self, rows: pa.Table) -> Prediction:
        if len(rows) > HELD_ROWS and self.model.z_range is not None:
            return self._predict_without_holding(rows)
        pieces = map_ranges(lambda start, stop: self._predict(rows[start:stop]), len(rows), CHUNK_ROWS)
        return Prediction.concatenate(pieces)

    def _predict_without_holding(self, rows: pa.Table) -> Prediction:
        def work(start: int, stop: int) -> tuple[pa.Table, dict[str, Bools]]:
            piece = self._predict(rows[start:stop])
            return piece.arrow, {suffix: pdf.is_valid for suffix, pdf in _pdfs_of(piece).items()}

        tables, validity = zip(*map_ranges(work, len(rows), CHUNK_ROWS), strict=True)
        # A copy, since Arrow shares the caller's arrays, which may yet be edited.
        photometry = rows.select(self.column_map.columns).take(from_numpy(np.arange(len(rows))))
        pdfs: dict[str, RedshiftPDF] = {
            suffix: DeferredPDF(
                partial(self._pdf, suffix), photometry, np.concatenate([piece[suffix] for piece in validity])
            )
            for suffix in validity[0]
        }
        return Prediction(pa.concat_tables(tables), pdfs.pop(""), self, pdfs)

    def _pdf(self, suffix: str, rows: pa.Table) -> RedshiftPDF:
        return _pdfs_of(self.model.infer(self.column_map.extract(rows)))[suffix]

    def _predict(self, rows: pa.Table, photometry: Photometry | None = None) -> Prediction:
        model, photometry = self.model, self.column_map.extract(rows) if photometry is None else photometry
        inference, known_z = model.infer(photometry), None
        inference = replace(inference, flags=inference.flags | photometry.flags)
        if self.known_z is not None:
            known_z = floats(rows[self.known_z])
            known_z[~is_redshift(known_z)] = np.nan
            given = ~np.isnan(known_z + inference.class_probabilities[:, 0])
            if given.any():
                inference.class_probabilities[given] = model.classes_given_redshift(
                    photometry[given], known_z[given]
                )
        if self.luminosities and inference.pdf is not None:
            added = self.luminosities.columns(
                photometry, inference.pdf, inference.class_probabilities, known_z
            )
            inference = replace(inference, extra_columns={**inference.extra_columns, **added})
        results = result_columns(
            inference,
            classes=model.classes,
            redshift_class=model.redshift_class,
            edges=self.z_edges,
            known_z=known_z,
            summaries=self.summaries,
        )
        table = append_columns(_set_aside(rows.select(self.keep), self.superseded), results)
        return Prediction(table, inference.pdf, self, inference.other_pdfs)

    def provenance(self) -> dict[str, Any]:
        """All that the results depend on besides the rows, and all that an analysis needs of the model."""
        model = self.model
        record = {
            "agnz_version": agnz.__version__,
            "result_format": RESULT_FORMAT,
            "model": model.name,
            "model_identity": model.identity(),
            "training_rows": model.provenance.get("rows_used"),
            "classes": model.classes,
            "z_range": model.z_range,
            "redshift_class": model.redshift_class,
            "redshift_classes": model.redshift_classes,
            "z_edges": self.z_edges,
            "known_z": self.known_z,
            "luminosity": self.luminosities and self.luminosities.provenance(),
            "read_options": self.reading,
            "column_map": self.column_map.to_dict(),
            "notes": self.notes,
            "citations": list(
                dict.fromkeys([*model.provenance.get("citations", ()), *self.column_map.citations])
            ),
            "redshift_prior": _binned_prior(model),
        }
        return json.loads(json.dumps(record, default=str))


def _pdfs_of(answer: Inference | Prediction) -> dict[str, RedshiftPDF]:
    return {} if answer.pdf is None else {"": answer.pdf, **answer.other_pdfs}


def _checked_edges(model: Model, z_edges: Sequence[float] | None) -> tuple[float, ...]:
    if z_edges is None:
        return model.default_z_edges
    asked_by = option("z_edges")
    try:
        edges = np.ravel(z_edges).astype(float) + 0.0
    except TypeError, ValueError:
        raise AgnzError(
            f"{asked_by} takes a list of redshifts, such as [0.4, 1.0], not {z_edges!r}"
        ) from None
    if len(edges) > _MOST_EDGES:
        raise AgnzError(f"{asked_by} takes up to {_MOST_EDGES} redshifts; for more, save the whole p(z)")
    if len(edges) and model.z_range is None:
        raise AgnzError(f"the model {model.name} has no p(z), so {asked_by} would have no effect")
    if not (np.all(np.isfinite(edges) & (edges >= 0)) and np.all(np.diff(edges.round(6)) > 0)):
        listed = ",".join(f"{edge:g}" for edge in edges)
        raise AgnzError(f"{asked_by} takes redshifts from 0 up, in increasing order, not {listed}")
    return tuple(edges.tolist())


def kept_columns(schema: pa.Schema, keep: Sequence[str] | None) -> tuple[str, ...]:
    """The names in `keep` as the table spells them; all its columns for None."""
    if keep is None:
        return tuple(schema.names)
    names = [keep] if isinstance(keep, str) else keep
    return tuple(dict.fromkeys(require_column(schema, name, asked_by="keep") for name in names))


def _set_aside(table: pa.Table, names: Sequence[str]) -> pa.Table:
    """The table with `_input` after these names, just as if new results had clashed with them all."""
    if not names:
        return table
    return append_columns(table, table.select(names)).select(range(table.num_columns))


def _redshift_notes(sample: pa.Table, column_map: ColumnMap, known_z: str | None) -> tuple[str, ...]:
    if known_z is not None:
        is_blank = len(sample) and not is_redshift(floats(sample[known_z])).any()
        return (f"{known_z} holds no redshift, so every z_best is photometric.",) if is_blank else ()
    if unused := unused_redshift_column(sample, column_map.columns):
        return (f"{unused} looks like known redshifts, and is not used; {option('known_z', unused)} would.",)
    return ()


def _binned_prior(model: Model) -> dict[str, list[float]] | None:
    if model.z_range is None:
        return None
    low, high = model.z_range
    edges = np.linspace(low, high, int(np.clip(round((high - low) / _PRIOR_STEP), 50, 500)) + 1).round(6)
    try:
        probabilities = model.redshift_prior(edges)
    except AgnzError:
        return None
    return {"edges": edges.tolist(), "probabilities": [float(f"{share:.5g}") for share in probabilities]}
