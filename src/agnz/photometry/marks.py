"""A catalogue's own flags: upper limits, artefacts and resolved sources."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from agnz.core.arrays import Bools
from agnz.core.columns import fixed_width_text, is_text, whole
from agnz.photometry.bands import WISE
from agnz.photometry.decoding import Marks
from agnz.photometry.places import Numbers, Place, Sample
from agnz.photometry.recognition import Reading
from agnz.photometry.request import ReadOptions

# The option that names each kind of column, and the names that are found without it.
FLAG_COLUMNS = {
    "ph_qual": ("ph_qual", "qph", "ph_flag", "ph_qual_allwise"),
    "cc_flags": ("cc_flags", "ccf", "cc_flags_allwise"),
    "ext_flg": ("ext_flg", "ex", "ext_flg_allwise"),
    "type": ("objc_type", "morphtype", "type", "cl"),
}
POINT_TYPES = (b"PSF", b"STAR", b"6")
EXTENDED_TYPES = (b"GALAXY", b"REX", b"EXP", b"DEV", b"COMP", b"SER", b"SIMP", b"3")
SDSS_GALAXY, SDSS_STAR = 3, 6
# SDSS calls a source a galaxy where its PSF magnitude is this much fainter than its model's.
RESOLVED_EXCESS = 0.145


@dataclass(frozen=True)
class FlagColumns:
    """The flags that a file has. `apertures` holds one band's PSF and model readings."""

    ph_qual: str | None = None
    cc_flags: str | None = None
    ext_flg: str | None = None
    type: str | None = None
    apertures: tuple[Reading, Reading] | None = None

    @property
    def shape_columns(self) -> list[str]:
        """The columns that tell extended sources."""
        names = [self.type, self.ext_flg, *(reading.value.column for reading in self.apertures or ())]
        return [name for name in names if name]


def find_flag_columns(sample: Sample, options: ReadOptions, wanted: list[str]) -> dict[str, str]:
    found = {}
    for key in wanted:
        if (given := options.columns.get(key)) is not None:
            names = [] if given.lower() == "none" else [sample.locate(given).column]
        else:
            names = [name for usual in FLAG_COLUMNS[key] for name in sample.namesakes(usual)]
            # e_X is no "ex".
            names = [name for name in names if not sample.width(name) and not name.startswith("e_")]
            names = [name for name in names if key != "type" or _holds_types(sample, name)]
        if names:
            found[key] = names[0]
    return found


def _holds_types(sample: Sample, column: str) -> bool:
    """`type` names many things; this one must speak of shapes."""
    if sample.is_text(column):
        return bool(
            np.isin(np.strings.upper(_words(sample.column(column))), POINT_TYPES + EXTENDED_TYPES).any()
        )
    codes = sample[Place(column)]
    codes = codes[codes > 0]
    return bool(len(codes) and np.isin(codes, (SDSS_GALAXY, SDSS_STAR)).mean() > 0.9)


def _words(column: pa.ChunkedArray) -> NDArray[np.bytes_]:
    return fixed_width_text(
        pc.utf8_slice_codeunits(pc.utf8_trim_whitespace(whole(column).cast(pa.string())), 0, 8)
    )


def wise_letters(column: pa.ChunkedArray) -> NDArray[np.uint8]:
    """(4, n) codes of a flag with a character for each WISE band; 0 where the row has none."""
    letters = np.zeros((len(WISE), len(column)), np.uint8)
    # Read as a number, "0000" is 0: clean. Three characters are 2MASS's flag of the same name.
    if (is_text(kind := whole(column).type) or kind in (pa.binary(), pa.large_binary())) and len(column):
        words = _words(column)
        length = np.strings.str_len(words)
        codes = words[:, None].view(np.uint8)[:, : len(WISE)]
        is_flag = (
            ((length == 4) | (length == 2)) & (words != b"null") & (words != b"None") & (words != b"NULL")
        )
        letters[: codes.shape[1]] = codes.T * is_flag
    return letters


def quality_marks(letters: NDArray[np.uint8]) -> Marks:
    """One band of `ph_qual`: U is a limit, X no measurement, and Z a flux with no error."""
    upper = letters & 0xDF
    measured = ((upper >= ord("A")) & (upper <= ord("C"))) | (upper == ord("Z"))
    return Marks(upper == ord("U"), measured, upper == ord("X"))


def is_artefact(letters: NDArray[np.uint8]) -> Bools:
    """Any letter in `cc_flags` names an artefact."""
    return letters >= ord("A")


def limit_marks(numbers: Numbers, column: str) -> Marks:
    """A column of true and false, or of VizieR's < and >."""
    if numbers.is_text(column):
        is_limit = np.isin(
            _words(numbers.column(column)), (b"<", b">", b"True", b"true", b"TRUE", b"T", b"1")
        )
    else:
        is_limit = numbers[Place(column)] == 1
    nowhere = np.zeros(len(is_limit), bool)
    return Marks(is_limit, nowhere, nowhere)


def is_extended_type(numbers: Numbers, column: str) -> Bools:
    if numbers.is_text(column):
        return np.isin(_words(pc.utf8_upper(whole(numbers.column(column)).cast(pa.string()))), EXTENDED_TYPES)
    return numbers[Place(column)] == SDSS_GALAXY
