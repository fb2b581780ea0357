"""What the redshifts and class labels in a catalogue mean."""

import numpy as np
import pyarrow as pa

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.columns import values, whole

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
