"""Spectroscopic redshifts and classes, as catalogues write them."""

import numpy as np
import pyarrow as pa

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.columns import floats, is_text, require_column, values, whole
from agnz.core.errors import AgnzError, option

Z_COLUMNS = ("z_spec", "zspec", "spec_z", "specz", "z_true", "redshift")
CLASS_COLUMNS = ("spec_class", "true_class", "class")
# Catalogues write 9.999, 99 and the like for no redshift.
_HIGHEST_REDSHIFT, _NINES = 20.0, 9.995
_NO_LABEL = frozenset(["", "-", "--", "?", "nan", "none", "null", "na", "n/a", "unknown"])
SYNONYMS = {"quasar": "qso", "aeb": "qso", "sfg": "sf"}
NARROWED = {"galaxy": ("lerg", "herg", "sf")}


def is_redshift(z: Floats) -> Bools:
    """False for stars, which have z = 0, and for fillers."""
    return (z > 0) & (z < _HIGHEST_REDSHIFT) & (np.abs(z - _NINES) > 0.0051)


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


def known_redshift_column(sample: pa.Table, name: str) -> str:
    """The column that `known_z` names, once its values have passed for redshifts. It may be blank."""
    column = require_column(sample.schema, name, asked_by="known_z")
    z = floats(sample[column])
    filled = z[(z > 0) & (z < 99)]
    if z.ndim > 1:
        found = "several numbers in each row"
    elif len(filled) and np.median(filled) > 12:
        found = f"values around {np.median(filled):.3g}"
    elif (z > 100).any() and len(np.unique(z[z > 100])) > max(len(filled), 2):
        found = f"values around {np.median(z[z > 100]):.0f} (divide a velocity by c)"
    elif is_text(sample[column].type) and np.isnan(z).all():
        found = next((f"text such as {t!r}" for t in distinct_texts(sample[column])[0] if label_of(t)), "")
    else:
        found = ""
    if found:
        raise AgnzError(f"{option('known_z')} takes a column of redshifts, but {column} holds {found}")
    return column


def unused_redshift_column(sample: pa.Table, used: list[str]) -> str | None:
    """A column, not among those `used`, whose name and values are those of known redshifts."""
    for name in sample.schema.names:
        if name.lower() in (*Z_COLUMNS, "z", "zsp") and name not in used:
            z = floats(sample[name])
            if 2 * np.count_nonzero(z[is_redshift(z)] < 8) > np.count_nonzero(is_redshift(z)):
                return name
    return None
