"""Radio power and quasar absolute magnitudes, K-corrected, with intervals from the whole p(z)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from agnz.core.arrays import Floats
from agnz.core.errors import AgnzError, option
from agnz.models.quasar_spectrum import PIVOT, typical_quasar
from agnz.photometry import BANDS, Band, Photometry, Request, filter_curve
from agnz.photometry.units import LN_FLUX_PER_MAG
from agnz.redshift import MixturePDF, RedshiftPDF

if TYPE_CHECKING:
    from astropy.cosmology import FLRW

#: log10 of the W/Hz of a source whose absolute AB magnitude is 0.
LOG_POWER_AT_ZERO = 13.63791
RADIO_MHZ, USUAL_INDEX = 1400.0, -0.7
# The scatter of the true spectral index about an assumed one, and about one measured at other frequencies.
_ASSUMED_INDEX_SCATTER, _MEASURED_INDEX_SCATTER = 0.35, 0.1
#: For each absolute magnitude: the rest wavelength at which it takes the continuum, what it adds to the AB
#: magnitude there, and its description. M_i(z=2) leaves out the factor 1 + z (Richards et al. 2006).
ABSOLUTE_MAGNITUDES = {
    "abs_mag_1450": (1450.0, 0.0, "Absolute AB magnitude of the continuum at 1450 A, if a quasar"),
    "abs_mag_i_z2": (2490.0, -2.5 * np.log10(3.0), "Absolute i magnitude K-corrected to z = 2, if a quasar"),
}
# Where p(z) covers several classes, a row less likely than this to be a quasar gets no absolute magnitude.
_LEAST_QUASAR_PROBABILITY = 0.01
_REDDEST_BAND = 25_000.0

# Tables over redshift have this step in ln(1 + z), and reach z = 20.
_STEP = 0.003
_REDSHIFTS = np.expm1(_STEP * np.arange(1017))

# How real quasars differ from the typical one, in magnitudes: in slope, for each e-fold of wavelength; in any
# one band; in bands far to the red, through dust and the host; and as a share of intergalactic absorption.
_SLOPE_SCATTER, _BAND_SCATTER, _BEND_SCATTER, _ABSORPTION_SCATTER = 0.3, 0.06, 0.12, 0.45

# p(z) is cut into slices of equal probability, and each meets the same evenly spread set of errors. With 22
# slices, the middle of one is the end of the 68% interval, so an error of zero gives that end exactly.
_SLICES, _ERRORS = 22, 7
_LEVELS = np.append((np.arange(_SLICES) + 0.5) / _SLICES, 0.5)
_RANKS = np.arange(_ERRORS) * _SLICES + (9 * np.arange(_SLICES)[:, None] + 4) % _SLICES
_DEVIATES = np.vectorize(NormalDist().inv_cdf)((_RANKS + 0.5) / _RANKS.size).astype(np.float32)
_LOWER_RANK = round(NormalDist().cdf(-1) * _RANKS.size - 0.5)


def cosmology_of(given: Any) -> FLRW:
    """An Astropy cosmology from itself, its name, or text such as "H0=70,Om0=0.3"; Planck18 for None."""
    import astropy.cosmology
    from astropy.cosmology import FLRW, FlatLambdaCDM, LambdaCDM, realizations

    if isinstance(given, FLRW):
        return given
    text = "Planck18" if given is None else str(given).strip()
    for name in realizations.available:
        if name.lower() == text.lower():
            return getattr(astropy.cosmology, name)
    try:
        spellings = {name.lower(): name for name in ("H0", "Om0", "Ode0", "Ob0", "Tcmb0")}
        pairs = (pair.split("=") for pair in text.split(","))
        settings = {spellings[name.strip().lower()]: float(value) for name, value in pairs}
        if 0 < settings["H0"] < np.inf and np.isfinite(list(settings.values())).all():
            return (LambdaCDM if "Ode0" in settings else FlatLambdaCDM)(**settings)
    except KeyError, TypeError, ValueError:
        pass
    raise AgnzError(
        f"the cosmology {given!r} is not one of {', '.join(realizations.available)}, "
        f"nor parameters such as {option('cosmology', 'H0=70,Om0=0.3')}"
    )


def cosmology_name(cosmology: FLRW) -> str:
    """The name of one of Astropy's own, or else the class and every parameter."""
    from astropy.cosmology import realizations

    is_standard = cosmology.name in realizations.available and cosmology == cosmology_of(cosmology.name)
    return cosmology.name if is_standard else repr(cosmology)


def _look_up(tables: Floats, z: Floats) -> Floats:
    """Tables over `_REDSHIFTS`, on their last axis, at the nearest entry to each redshift."""
    return tables.take(np.rint(np.log1p(np.nan_to_num(z)) / _STEP).astype(np.intp), axis=-1, mode="clip")


class Distances:
    """A cosmology's distances, tabulated, since Astropy integrates anew for each redshift."""

    def __init__(self, cosmology: FLRW) -> None:
        self.name, z = cosmology_name(cosmology), np.maximum(_REDSHIFTS[::4], 1e-6)
        with np.errstate(invalid="ignore"):
            # Less its leading term, the modulus is nearly straight in ln(1 + z).
            remainder = cosmology.distmod(z).value - 5 * np.log10(z)
        if not np.isfinite(remainder).all():
            raise AgnzError(f"the cosmology {self.name} has no distance at some redshifts below 20")
        self._remainder = remainder

    def modulus(self, z: Floats) -> Floats:
        """Apparent less absolute AB magnitude, where both are of the same emitted light."""
        stretch = np.log1p(z)
        position = np.nan_to_num(stretch) / (4 * _STEP)
        below = np.minimum(position.astype(np.intp), len(self._remainder) - 2)
        remainder = self._remainder[below] + (position - below) * np.diff(self._remainder)[below]
        with np.errstate(divide="ignore"):
            return np.asarray(5 * np.log10(z) + remainder - stretch / LN_FLUX_PER_MAG)


@cache
def _named_distances(name: str | None) -> Distances:
    return Distances(cosmology_of(name))


def measured_magnitudes(photometry: Photometry, band: str) -> tuple[Floats, Floats]:
    """AB magnitudes and their errors; NaN for a limit, and for a flux no greater than its error."""
    magnitude, error = photometry.magnitude(band)
    is_usable = ~photometry.is_limit[photometry.index(band)] & (error < 1 / LN_FLUX_PER_MAG)
    return np.where(is_usable, magnitude, np.nan), np.where(is_usable, error, np.nan)


def radio_spectra(photometry: Photometry) -> tuple[Floats, Floats, Floats]:
    """Each row's spectral index, the error of that, and the MHz at which its flux was measured."""
    unknown = np.full(len(photometry), np.nan)
    index, frequency = (photometry.context.get(key, unknown) for key in ("spectral_index", "radio_frequency"))
    return (
        np.nan_to_num(index, nan=USUAL_INDEX),
        np.where(np.isnan(index), _ASSUMED_INDEX_SCATTER, _MEASURED_INDEX_SCATTER),
        np.nan_to_num(frequency, nan=RADIO_MHZ),
    )


def radio_power(photometry: Photometry, z: Floats, distances: Distances) -> tuple[Floats, Floats]:
    """log10 of the W/Hz at rest-frame 1.4 GHz, and its error, for (rows, m) redshifts."""
    magnitude, error = measured_magnitudes(photometry, "radio")
    index, index_error, frequency = radio_spectra(photometry)
    stretch = np.log10(1 + z)
    power = LOG_POWER_AT_ZERO - 0.4 * (magnitude[:, None] - distances.modulus(z)) - index[:, None] * stretch
    # The index only has to bridge the gap between the emitted frequency and 1.4 GHz. The flux's error holds
    # its share of scaling to an observed 1.4 GHz, where the index was assumed.
    scaling = np.log10(RADIO_MHZ / frequency)
    counted = (index_error * scaling) ** 2 * (index_error == _ASSUMED_INDEX_SCATTER)
    variance = np.maximum((0.4 * error) ** 2 - counted, 0)[:, None]
    return power, np.sqrt(variance + (index_error[:, None] * (stretch - scaling[:, None])) ** 2)


def has_k_correction(band: Band) -> bool:
    """Whether a band is an ultraviolet to near-infrared one whose filter is known."""
    return (band.wavelength or np.inf) < _REDDEST_BAND


@cache
def _band_tables(band: Band) -> Floats:
    """(3, redshifts): the typical quasar's magnitude, ln(rest wavelength / PIVOT), and quasars' variance."""
    spectrum, curve = typical_quasar(), filter_curve(band)
    magnitude = spectrum.magnitudes(curve, _REDSHIFTS)
    absorption = magnitude - spectrum.magnitudes(curve, _REDSHIFTS, absorbed=False)
    lever = np.log((band.wavelength or np.nan) / (1 + _REDSHIFTS) / PIVOT)
    variance = _BAND_SCATTER**2 + (_BEND_SCATTER * lever**2) ** 2 + (_ABSORPTION_SCATTER * absorption) ** 2
    return np.array([magnitude, lever, variance], np.float32)


def k_correction(band: Band, z: Floats, name: str) -> Floats:
    """A typical quasar's magnitude in `band`, less `Distances.modulus` and the absolute magnitude `name`."""
    wavelength, offset, _ = ABSOLUTE_MAGNITUDES[name]
    return (
        np.interp(z, _REDSHIFTS, _band_tables(band)[0]) - typical_quasar().continuum_at(wavelength) - offset
    )


class Continuum(NamedTuple):
    """How each row differs from the typical quasar: a straight line of magnitude against ln wavelength.

    The line passes through `level` at `lever`, the weighted mean of the bands' ln(wavelength / PIVOT).
    """

    lever: Floats
    level: Floats
    level_variance: Floats
    slope: Floats
    slope_variance: Floats

    @classmethod
    def fit(cls, photometry: Photometry, bands: Sequence[Band], z: Floats) -> Continuum:
        """By least squares, for (rows, m) redshifts. With one band, the slope is the typical quasar's."""
        weights, levers, offsets, squares, products = np.zeros((5, *z.shape), np.float32)
        tables = _look_up(np.array([_band_tables(band) for band in bands]), z)
        for band, (expected, lever, variance) in zip(bands, tables, strict=True):
            magnitude, error = np.array(measured_magnitudes(photometry, band.name), np.float32)[:, :, None]
            weight = 1 / (variance + np.nan_to_num(error**2, nan=np.inf))
            offset = weight * (np.nan_to_num(magnitude - 20) - expected)
            weights += weight
            levers += weight * lever
            offsets += offset
            squares += weight * lever**2
            products += offset * lever
        level_variance = 1 / np.where((weights > 0) & (z > 0), weights, np.nan)
        lever, level = levers * level_variance, offsets * level_variance
        slope_variance = 1 / (squares - levers * lever + _SLOPE_SCATTER**-2)
        return cls(
            lever, 20 + level, level_variance, (products - levers * level) * slope_variance, slope_variance
        )

    def offset_at(self, wavelength: Floats | float) -> tuple[Floats, Floats]:
        """The magnitude to add to the typical quasar's at a rest wavelength, and its error."""
        reach = np.log(wavelength / PIVOT).astype(np.float32) - self.lever
        variance = self.level_variance + self.slope_variance * reach**2 + (_BEND_SCATTER * reach**2) ** 2
        return self.level + self.slope * reach, np.sqrt(variance)


def with_radio(request: Request) -> Request:
    """A model's request, widened to read a radio flux even if the model has no use for one."""
    return request if "radio" in request.names else replace(request, bands=(*request.bands, BANDS["radio"]))


@dataclass(frozen=True)
class Luminosities:
    """The luminosity columns of one run.

    Attributes:
        optical: the bands that give absolute magnitudes; none if the model has no quasars.
        quasar_class: the index of the quasars among the classes, where p(z) covers other classes too.
    """

    distances: Distances
    has_radio: bool
    optical: tuple[Band, ...]
    quasar_class: int | None

    @classmethod
    def plan(
        cls, bands: Sequence[Band], classes: Sequence[str], redshift_class: str | None, cosmology: Any = None
    ) -> Luminosities:
        """From the bands that the catalogue has, and the model's classes."""
        has_radio = any(band.name == "radio" for band in bands)
        is_mixed = len(classes) > 1 and redshift_class is None
        has_quasars = "qso" in classes if is_mixed else redshift_class in ("qso", None)
        optical = tuple(filter(has_k_correction, bands)) if has_quasars else ()
        if not has_radio and not optical:
            raise AgnzError(
                f"{option('luminosity', True)} needs a radio flux, or a model with quasars and a band "
                f"between the ultraviolet and K; the bands read are {', '.join(band.name for band in bands)}"
            )
        quasar_class = classes.index("qso") if is_mixed and optical else None
        is_named = cosmology is None or isinstance(cosmology, str)
        distances = _named_distances(cosmology) if is_named else Distances(cosmology_of(cosmology))
        return cls(distances, has_radio, optical, quasar_class)

    def provenance(self) -> dict[str, Any]:
        return {"cosmology": self.distances.name, "optical_bands": [band.name for band in self.optical]}

    def columns(
        self,
        photometry: Photometry,
        pdf: RedshiftPDF,
        class_probabilities: Floats,
        known_z: Floats | None = None,
    ) -> dict[str, tuple[Floats, str | None, str]]:
        """Each value is that at the known or median redshift; NaN without a redshift or a measured flux."""
        known = np.full(len(photometry), np.nan) if known_z is None else known_z
        photometry = photometry.only(["radio"] * self.has_radio + [band.name for band in self.optical])
        columns: dict[str, tuple[Floats, str | None, str]] = {}
        if self.has_radio or self.quasar_class is None:
            z = _slices(pdf, known)
        if self.has_radio:
            text = "log10 of the radio power in W/Hz at rest-frame 1.4 GHz"
            columns |= _with_interval("log_l_radio", *radio_power(photometry, z, self.distances), None, text)
        if not self.optical:
            return columns
        if self.quasar_class is not None:
            assert isinstance(pdf, MixturePDF)
            rows = class_probabilities[:, self.quasar_class] >= _LEAST_QUASAR_PROBABILITY
            z = np.full((len(rows), len(_LEVELS)), np.nan)
            z[rows] = _slices(pdf[rows].for_class("qso"), known[rows])
        continuum, modulus = (
            Continuum.fit(_one_epoch(photometry, self.optical), self.optical, z),
            self.distances.modulus(z),
        )
        for name, (wavelength, convention, text) in ABSOLUTE_MAGNITUDES.items():
            offset, error = continuum.offset_at(wavelength)
            typical = typical_quasar().continuum_at(wavelength) + convention
            columns |= _with_interval(name, offset - modulus + typical, error, "mag", text)
        return columns


def _one_epoch(photometry: Photometry, bands: Sequence[Band]) -> Photometry:
    """Without Gaia where a row has other optical bands: quasars vary, and Gaia's broad bands add little."""
    others = [band.name for band in bands if band.survey != "gaia" and 4000 < (band.wavelength or 0) < 10_000]
    is_gaia = np.isin(photometry.bands, [band.name for band in bands if band.survey == "gaia"])
    if not (others and is_gaia.any()):
        return photometry
    has_other = np.any([np.isfinite(measured_magnitudes(photometry, name)[0]) for name in others], axis=0)
    return replace(photometry, flux=np.where(is_gaia[:, None] & has_other, np.nan, photometry.flux))


def _slices(pdf: RedshiftPDF, known_z: Floats) -> Floats:
    """(rows, slices + 1): the middle of each slice of p(z), then the median; or the known redshift."""
    return np.where(np.isnan(known_z)[:, None], pdf.quantile(_LEVELS, exact=False), known_z[:, None])


def _with_interval(
    name: str, values: Floats, errors: Floats, unit: str | None, text: str
) -> dict[str, tuple[Floats, str | None, str]]:
    """`values` and `errors` are at the redshifts of `_slices`."""
    value = values[:, -1]
    shifts = (values[:, :-1] - value[:, None]).astype(np.float32)
    draws = shifts[:, :, None] + errors[:, :-1, None].astype(np.float32) * _DEVIATES
    draws = np.sort(draws.reshape(len(values), _DEVIATES.size), axis=1)
    return {
        name: (value, unit, text),
        f"{name}_lo68": (value + np.minimum(draws[:, _LOWER_RANK], 0), unit, "Lower end of its central 68%"),
        f"{name}_hi68": (
            value + np.maximum(draws[:, -1 - _LOWER_RANK], 0),
            unit,
            "Upper end of its central 68%",
        ),
    }
