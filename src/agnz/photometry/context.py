"""What a catalogue says of a source besides its fluxes: its shape, its motion and its place in the Galaxy."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agnz.core.arrays import Bools, Floats
from agnz.core.errors import AgnzError
from agnz.photometry.bands import BANDS
from agnz.photometry.columns import Numbers, Place, Sample
from agnz.photometry.decoding import Rules, decode
from agnz.photometry.options import ReadOptions
from agnz.photometry.positions import PositionColumns, convert, find_positions
from agnz.photometry.recognition import Reading
from agnz.photometry.surveys import SURVEYS, ShapeColumn
from agnz.photometry.units import LN_FLUX_PER_MAG

_ICRS_TO_GALACTIC = np.array(
    [
        [-0.0548755604, -0.8734370902, -0.4838350155],
        [0.4941094279, -0.4448296300, 0.7469822445],
        [-0.8676661490, -0.1980763734, 0.4559837762],
    ],
    np.float32,
)
_GALACTIC_NAMES = (("galactic_l", "galactic_b"), ("glon", "glat"), ("gal_l", "gal_b"))
_ASTROMETRY_NAMES = {"parallax": ("parallax", "plx"), "pmra": ("pmra",), "pmdec": ("pmdec", "pmde")}
# The best evidence first: WISE's beam is six times as wide as the others'.
_SHAPES = sorted(
    [
        ShapeColumn("type", "extended", (0, 0), (1, 1)),
        *(shape for survey in SURVEYS.values() for shape in survey.shapes),
    ],
    key=lambda shape: bool(shape.doubtful),
)
# A survey's own line between stars and galaxies holds only above this signal-to-noise ratio.
_SHARP_SNR = 10.0
# The Legacy Surveys use BASS and MzLS north of this declination, on the northern side of the Galactic plane.
_NORTHERN_DEC = 32.375


class Motion(NamedTuple):
    """A parallax or proper motion, with the mas in one of its units."""

    key: str
    value: Place
    error: Place
    is_ivar: bool
    scale: float


@dataclass(frozen=True)
class ContextColumns:
    """The columns behind `Photometry.context`.

    `apertures` holds pairs of PSF and total readings of one band. `releases` tell the Legacy Surveys' north.
    """

    positions: PositionColumns | None = None
    galactic: tuple[Place, ...] = ()
    shapes: tuple[tuple[ShapeColumn, str], ...] = ()
    apertures: tuple[tuple[Reading, Reading], ...] = ()
    motions: tuple[Motion, ...] = ()
    releases: tuple[str, ...] = ()

    @property
    def shape_columns(self) -> list[str]:
        pairs = [reading.value.column for pair in self.apertures for reading in pair]
        return list(dict.fromkeys([*(column for _, column in self.shapes), *pairs]))

    @property
    def columns(self) -> list[str]:
        return [
            *(self.positions.columns if self.positions else ()),
            *(place.column for place in self.galactic),
            *(column for _, column in self.shapes),
            *(column for pair in self.apertures for reading in pair for column in reading.columns),
            *(place.column for motion in self.motions for place in (motion.value, motion.error)),
            *self.releases,
        ]

    def read(self, numbers: Numbers, rules: Rules) -> tuple[dict[str, Floats], Bools, Bools]:
        """The context; the rows that anything shows to be extended; and those in the Legacy north."""
        context: dict[str, Floats] = {}
        is_north = np.zeros(len(numbers.table), bool)
        if self.positions:
            try:
                ra, dec = self.positions.read(numbers.table)
            except AgnzError:  # Positions are only a help here, so unreadable ones are unknown.
                ra = dec = np.full(len(numbers.table), np.nan)
            context["galactic_l"], context["galactic_b"] = galactic_position(ra, dec)
            is_north = (dec > _NORTHERN_DEC) & (context["galactic_b"] > 0)
        elif self.galactic:
            longitude, latitude = (numbers[place] for place in self.galactic)
            is_valid = (np.abs(longitude) <= 360) & (np.abs(latitude) <= 90)
            context["galactic_l"] = np.where(is_valid, longitude, np.nan) % 360
            context["galactic_b"] = np.where(is_valid, latitude, np.nan)
        for column in self.releases:
            said = _is_northern_release(numbers, column)
            is_north = np.where(np.isnan(said), is_north, said == 1)

        for key, value, error, is_ivar, scale in self.motions:
            with np.errstate(all="ignore"):
                spread = numbers[error] ** -0.5 if is_ivar else numbers[error]
            # No survey measures a motion this badly; 99 and 999 are fillers.
            is_valid = (spread > 0) & (spread * scale < 90) & (np.abs(numbers[value] * scale) < 2e4)
            context[key] = np.where(is_valid, numbers[value] * scale, np.nan)
            context[f"{key}_error"] = np.where(is_valid, spread * scale, np.nan)

        is_extended = np.zeros(len(numbers.table), bool)
        verdicts = [_shape(numbers, *entry) for entry in self.shapes if not entry[0].doubtful]
        verdicts += [_excess(numbers, rules, *pair) for pair in self.apertures]
        for shape, column in self.shapes:
            if shape.doubtful:
                is_extended |= np.isin(numbers[Place(column)], shape.doubtful)
                verdicts.append(np.where(is_extended, np.nan, _shape(numbers, shape, column)))
        for verdict in reversed(verdicts):
            is_extended |= verdict == 1
            context["extended"] = np.where(np.isnan(verdict), context.get("extended", np.nan), verdict)
        return context, is_extended, is_north


def galactic_position(ra: Floats, dec: Floats) -> tuple[Floats, Floats]:
    """l and b in degrees, to a tenth of an arcsecond: single precision is several times as fast."""
    longitude, latitude = np.radians(ra, dtype=np.float32), np.radians(dec, dtype=np.float32)
    across = np.cos(latitude)
    vector = across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)
    x, y, z = (row[0] * vector[0] + row[1] * vector[1] + row[2] * vector[2] for row in _ICRS_TO_GALACTIC)
    degrees = np.float64(180 / np.pi)
    return np.arctan2(-y, -x) * degrees + 180, np.arctan2(z, np.sqrt(x * x + y * y)) * degrees


def _is_northern_release(numbers: Numbers, column: str) -> Floats:
    """1, 0 or NaN, from PHOTSYS or RELEASE. Since DR8 the north has had the odd numbers."""
    if numbers.holds_text(column):
        return numbers.translate(column, lambda word: {"N": 1, "S": 0}.get(word, np.nan))
    release = numbers[Place(column)]
    release = np.where((release >= 3000) & (release < 20_000), release, 0).astype(np.int32)
    is_north = np.where(release < 8000, (release == 4000) | (release == 6000), release & 1)
    return np.where(release > 0, is_north, np.nan)


def _shape(numbers: Numbers, shape: ShapeColumn, column: str) -> Floats:
    if isinstance(shape.resolved, str):
        words = dict.fromkeys(str(shape.point).split(), 0.0) | dict.fromkeys(shape.resolved.split(), 1.0)
        return numbers.translate(column, lambda word: words.get(word, np.nan))
    code, verdict = numbers[Place(column)], np.full(len(numbers.table), np.nan)
    for meaning, span in enumerate((shape.point, shape.resolved)):
        if not isinstance(span, str):
            verdict = np.where((code >= span[0]) & (code <= span[1]), meaning, verdict)
    return verdict


def _excess(numbers: Numbers, rules: Rules, psf: Reading, total: Reading) -> Floats:
    core, whole = (decode(BANDS[reading.band], reading, numbers, rules) for reading in (psf, total))
    line = np.exp(LN_FLUX_PER_MAG * (SURVEYS[str(psf.survey)].resolved_excess or 0.0))
    is_clear = (core.flux > _SHARP_SNR * core.error) & (whole.flux > 0)
    return np.where(is_clear, whole.flux > line * core.flux, np.nan)


def position_columns(sample: Sample, options: ReadOptions, affixes: list[str]) -> PositionColumns | None:
    named = [options.columns.get(key) for key in ("ra", "dec")]
    found = find_positions(sample.schema)
    usual = (
        found.columns
        if found
        else (*sample.scalars(["ra"], affixes)[:1], *sample.scalars(["dec"], affixes)[:1])
    )
    if any(text and text.lower() == "none" for text in named):
        return None
    if any(named):
        if not all(named) and len(usual) != 2:
            raise AgnzError("name the columns of both ra and dec, or neither")
        usual = tuple(sample.locate(text).column if text else usual[axis] for axis, text in enumerate(named))
    return PositionColumns(usual) if len(usual) > 1 and len(set(sample.names)) == len(sample.names) else None


def galactic_columns(sample: Sample) -> tuple[Place, ...]:
    for names in _GALACTIC_NAMES:
        if len(found := sample.scalars(names)) == 2:
            return tuple(map(Place, found))
    return ()


def shape_columns(
    sample: Sample, options: ReadOptions, affixes: list[str]
) -> tuple[tuple[ShapeColumn, str], ...]:
    found = []
    for shape in _SHAPES:
        if (given := options.columns.get(shape.key)) is None:
            columns = [
                name
                for name in sample.scalars(shape.names.split(), affixes)
                if _speaks_of_shape(sample, name)
            ]
        else:
            # A column that the user names holds SDSS's or Legacy's types, unless its name says otherwise.
            is_meant = given.lower() != "none" and {shape.key, given.lower()} & set(
                shape.names.lower().split()
            )
            columns = [sample.locate(given).column] if is_meant else []
        is_text = isinstance(shape.resolved, str)
        found += [(shape, column) for column in columns if sample.holds_text(column) == is_text][:1]
    return tuple(found)


def _speaks_of_shape(sample: Sample, column: str) -> bool:
    """`type` names many things, among them a spectrum's class, which has GALAXY and STAR too."""
    if not column.lower().startswith(("type", "cl")) or not sample.has_enough_rows:
        return True
    if sample.holds_text(column):
        known = {
            word for shape in _SHAPES for word in f"{shape.point} {shape.resolved}".split() if word.isalpha()
        }
        meanings = sample.translate(
            column, lambda word: -1 if word in ("QSO", "QUASAR", "AGN") else word in known
        )
        return bool((meanings == 1).any() and not (meanings == -1).any())
    codes = sample[Place(column)]
    codes = codes[codes > 0]
    return bool(len(codes) and np.isin(codes, (3, 6)).mean() > 0.9)


def motion_columns(
    sample: Sample, errors: dict[str, list[tuple[str, str]]], affixes: list[str]
) -> tuple[Motion, ...]:
    """Gaia's. WISE's motions have the same names but other units and large biases, and no parallax."""
    found = []
    for key, names in _ASTROMETRY_NAMES.items():
        for column in sample.scalars(names, [*affixes, "gaia_{}"]):
            for error, kind in errors.get(sample.simple_name(column), ()):
                is_gaias = key == "parallax" or "error" in error.lower() or "gaia" in error.lower()
                is_beside = bool(found) and found[0].key == "parallax" and "sig" not in error.lower()
                unit = (sample.unit(column) or "mas").lower().replace("milliarcsec", "mas")
                scale = 1.0 if "mas" in unit else 1000 * (convert(unit.split("/")[0], "arcsec") or 0.0)
                if (
                    (is_gaias or is_beside)
                    and scale
                    and kind != "snr"
                    and all(one.key != key for one in found)
                ):
                    found.append(Motion(key, Place(column), Place(error), kind == "ivar", scale))
    return tuple(found)
