"""What a catalogue says of a source besides its fluxes: its shape, its motion and its place in the Galaxy."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from agnz.core.arrays import Bools, Floats
from agnz.core.errors import AgnzError, option
from agnz.photometry.bands import BANDS
from agnz.photometry.calibration import settle
from agnz.photometry.columns import Numbers, Place, Sample
from agnz.photometry.decoding import Rules, decode
from agnz.photometry.options import ReadOptions, Request
from agnz.photometry.positions import PositionColumns, find_positions
from agnz.photometry.recognition import Reading, Recognition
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
    cells = numbers[Place(column)]
    release = np.where((cells >= 3000) & (cells < 20_000), cells, 0).astype(np.int32)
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


def find_context(
    request: Request, known: Recognition, options: ReadOptions, *, has_north: bool
) -> ContextColumns:
    """As much as the request needs. `has_north` says that some band has other filters in the north."""
    sample, found = known.sample, ContextColumns()
    if has_north:
        found = replace(found, releases=tuple(sample.scalars(["release", "photsys"], known.affixes)))
    if has_north or request.with_context or request.deredden:
        positions = position_columns(known, options)
        found = replace(found, positions=positions, galactic=() if positions else _galactic_columns(sample))
    if request.with_context or request.point_sources:
        apertures = () if options.leaves_out("type") else _aperture_pairs(known, options)
        found = replace(found, shapes=_shape_columns(known, options), apertures=apertures)
    return replace(found, motions=_motion_columns(known)) if request.with_context else found


def position_columns(known: Recognition, options: ReadOptions) -> PositionColumns | None:
    sample = known.sample
    if options.leaves_out("ra", "dec") or len(set(sample.names)) < len(sample.names):
        return None
    found = find_positions(sample.schema)
    joined = (sample.scalars(["ra", "dec"], [affix]) for affix in known.affixes)
    columns = list(found.columns) if found else next((pair for pair in joined if len(pair) == 2), [])
    named = [options.columns.get(key) for key in ("ra", "dec")]
    if any(named):
        if not all(named) and len(columns) != 2:
            raise AgnzError(f"name both positions: {option('columns', {'ra': 'COLUMN', 'dec': 'COLUMN'})}")
        columns = [sample.locate(text).column if text else columns[axis] for axis, text in enumerate(named)]
    return PositionColumns(tuple(columns)) if columns else None


def _aperture_pairs(known: Recognition, options: ReadOptions) -> tuple[tuple[Reading, Reading], ...]:
    """For each survey, a PSF and a total reading: in i or r if it can, which have the best seeing."""
    pairs: dict[str | None, tuple[Reading, Reading]] = {}
    totals = {(one.band, one.dereddened): one for one in reversed(known.readings) if one.aperture == "model"}
    for psf in sorted(known.readings, key=lambda one: -"ri".find(one.band[-1])):
        total = totals.get((psf.band, psf.dereddened))
        if (
            total
            and psf.aperture == "psf"
            and psf.survey not in pairs
            and SURVEYS[str(psf.survey)].resolved_excess
        ):
            with suppress(AgnzError):
                band = BANDS[psf.band]
                pairs[psf.survey] = settle(band, psf, known, options), settle(band, total, known, options)
    return tuple(pairs.values())


def _galactic_columns(sample: Sample) -> tuple[Place, ...]:
    for names in _GALACTIC_NAMES:
        if len(found := sample.scalars(names)) == 2:
            return tuple(map(Place, found))
    return ()


def _shape_columns(known: Recognition, options: ReadOptions) -> tuple[tuple[ShapeColumn, str], ...]:
    sample, found = known.sample, []
    for shape in _SHAPES:
        given, names = options.columns.get(shape.key, "").lower(), shape.names.lower().split()
        if not given:
            columns = [one for one in sample.scalars(names, known.affixes) if _speaks_of_shape(sample, one)]
        # A column that the user names holds SDSS's or Legacy's types, unless its name says otherwise.
        elif given != "none" and (shape.key in names or given in names):
            columns = [sample.locate(options.columns[shape.key]).column]
        else:
            continue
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


def _motion_columns(known: Recognition) -> tuple[Motion, ...]:
    """Gaia's, and not WISE's biased ones, which have errors named sigpmra or e_pmRA and no parallax."""
    sample, found = known.sample, dict[str, Motion]()
    for key, names in _ASTROMETRY_NAMES.items():
        barred = ("sig",) if key == "parallax" or "parallax" in found else ("sig", "e_")
        pairs = [
            (column, error, kind)
            for column in sample.scalars(names, [*known.affixes, "gaia_{}"])
            for error, kind in known.errors.get(sample.simple_name(column), ())
            if kind != "snr" and not error.lower().startswith(barred)
        ]
        for column, error, kind in sorted(
            pairs, key=lambda pair: (pair[1].startswith("e_"), pair[0] not in pair[1])
        ):
            unit = (sample.unit(column) or "mas").lower()
            scale = 1.0 if re.search("mas|milliarcsec", unit) else 1000.0 if "arcsec" in unit else None
            if scale:
                found.setdefault(key, Motion(key, Place(column), Place(error), kind == "ivar", scale))
    return tuple(found.values())
