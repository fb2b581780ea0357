"""What every model is: photometry in, class probabilities and p(z) out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.columns import values, whole
from agnz.core.errors import AgnzError, option

if TYPE_CHECKING:
    from agnz.models.prediction import Prediction
    from agnz.photometry import Band, Photometry, Request
    from agnz.redshift import RedshiftPDF


# A column's values, unit and description, as `agnz.core.columns.make_table` takes them.
Column = tuple[Any, str | None, str]


@dataclass(frozen=True)
class Inference:
    """A model's answer for n rows. A row with no answer is NaN, with NO_DATA or OUT_OF_RANGE set.

    `class_probabilities` is (n, classes); `n_bands` and `flags` are (n,). The photometry's own flags are
    added by the caller. `other_pdfs` are summarised like `pdf`, with their key after each column's name.
    `peak_flags` gives the flags that depend on z_peak, from that column, or from None if it is not wanted.
    `log_density` is ln of the density of each row's photometry in the model's asinh magnitudes.
    """

    class_probabilities: Floats
    pdf: RedshiftPDF | None
    n_bands: Ints
    flags: Ints
    extra_columns: Mapping[str, Column] = field(default_factory=dict)
    other_pdfs: Mapping[str, RedshiftPDF] = field(default_factory=dict)
    peak_flags: Callable[[Floats | None], Ints] | None = None
    log_density: Floats | None = None


@dataclass(frozen=True)
class Draws:
    """Sources drawn from a model: noise-free photometry, and (n,) redshifts and indices into `classes`."""

    photometry: Photometry
    z: Floats
    class_index: Ints


class Model(ABC):
    """Subclasses set the attributes and define `infer` and `identity`; users call `predict`."""

    name: str
    description: str
    classes: tuple[str, ...]
    request: Request
    #: The range on which p(z) is normalised; None for a model with no p(z).
    z_range: tuple[float, float] | None
    #: The class that p(z) takes the source to be; None where p(z) covers all classes.
    redshift_class: str | None = None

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

    def redshift_prior(self, edges: Floats) -> Floats:
        """The N(z) that p(z) assumes, as the probability of each bin."""
        raise AgnzError(f"the model {self.name} does not state its redshift prior; use radio or quasar")

    def with_priors(self, *, class_fractions: Any = None, redshift_prior: Any = None) -> Model:
        """A copy for a sample with another mix of classes, or another N(z)."""
        raise AgnzError(
            f"the priors of {self.name} are fixed; class fractions and a redshift prior can be set on "
            "radio, quasar and trained models"
        )

    def with_filters(self, bands: Sequence[Band]) -> Model:
        """A copy that also uses these bands, which carry their filter curves."""
        raise AgnzError(
            f"the bands of {self.name} are fixed; {option('filters')} works with radio, quasar and general"
        )

    def classes_given_redshift(self, photometry: Photometry, z: Floats) -> Floats:
        """The (n, classes) probabilities for sources known to lie at the (n,) redshifts `z`."""
        raise AgnzError(f"the model {self.name} cannot classify sources at a known redshift")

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
        **reading: Any,
    ) -> Prediction:
        """One result for each row of an Astropy, pandas, polars or Arrow table, a dict or a file.

        `z_edges` bound the ranges whose probabilities are given. `keep` names the input's columns to
        carry over: all by default. Other options are the fields of `agnz.photometry.ReadOptions`, such
        as `columns={"w1": "MY_COL"}` and `dereddened=True`. The input is never modified. A row with no
        answer has NaN results and a bit set in `quality_flags`.
        """
        from agnz.catalogue import as_arrow
        from agnz.models.predictor import Predictor

        rows = as_arrow(table)
        return Predictor.plan(self, rows, z_edges=z_edges, keep=keep, **reading)(rows)

    def __repr__(self) -> str:
        return f"<agnz model {self.name}: {self.description}>"


Z_COLUMNS = ("z_spec", "zspec", "spec_z", "specz", "z_true", "redshift")
CLASS_COLUMNS = ("spec_class", "true_class", "class")
# Catalogues write 99 and the like for no redshift.
_HIGHEST_REDSHIFT = 20.0
_NO_LABEL = frozenset(["", "-", "--", "?", "nan", "none", "null", "na", "n/a", "unknown"])
SYNONYMS = {"quasar": "qso", "aeb": "qso", "sfg": "sf"}
NARROWED = {"galaxy": ("lerg", "herg", "sf")}


def is_redshift(z: Floats) -> Bools:
    """False for stars, which have z = 0, and for fillers."""
    return (z > 0) & (z < _HIGHEST_REDSHIFT)


def label_of(text: str) -> str:
    """Lower case, and empty for the ways of writing that there is no label."""
    return "" if text.lower() in _NO_LABEL else text.lower()


def class_name(label: str) -> str:
    """A label as a class's name, which becomes part of a column's."""
    return "".join(letter if letter.isalnum() else "_" for letter in label.strip())


def classes_meant(label: str, classes: tuple[str, ...]) -> Bools:
    """Which of a model's classes a lower-case label allows: none, one, or several for GALAXY or `a|b`."""
    meant: set[str] = set()
    for name in map(class_name, label.split("|")):
        meant.update((name,) if name in classes else NARROWED.get(name, (SYNONYMS.get(name, name),)))
    return np.array([name in meant for name in classes])


def distinct_texts(column: pa.ChunkedArray) -> tuple[list[str], Ints]:
    """A column's distinct values as text, and each row's index among them. Null is the empty text."""
    coded = whole(column).cast(pa.string()).dictionary_encode(null_encoding="encode")
    return [(text or "").strip() for text in coded.dictionary.to_pylist()], values(coded.indices)
