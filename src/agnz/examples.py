"""Simulated catalogues to learn with, in the columns and units that the archives write."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from astropy.table import MaskedColumn, Table
from numpy.random import Generator, default_rng

from agnz.core.arrays import Floats
from agnz.core.errors import AgnzError
from agnz.crossmatch.cones import displace
from agnz.crossmatch.simulate import scatter
from agnz.models import Draws, load
from agnz.models.simulate import observed
from agnz.photometry import BANDS, SDSS, SURVEYS, WISE, Photometry
from agnz.photometry.units import FLUX_UNITS, flux_of_magnitude, magnitude_of_flux

_EBV = 0.03
_LEGACY_BANDS = ("decam_g", "decam_r", "decam_z", "w1", "w2")
# In nanomaggies. Its forced photometry is deeper than AllWISE.
_LEGACY_NOISE = {"w1": 0.55, "w2": 1.2}
_SOURCES_PER_SQUARE_DEGREE = 15_000
_CUT_OUT_ARCSEC = 30.0
_VLASS_LIMIT_MJY, _VLASS_PER_1400_MHZ = 3.0, (3000 / 1400) ** -0.7


class _Sky(NamedTuple):
    """Sources as they truly are, before dust and noise."""

    ra: Floats
    dec: Floats
    photometry: Photometry
    z: Floats
    label: np.ndarray

    @classmethod
    def of(cls, model: str, draws: Draws, ra: Floats, dec: Floats) -> _Sky:
        return cls(ra, dec, draws.photometry, draws.z, np.char.upper(load(model).classes)[draws.class_index])

    @classmethod
    def drawn(cls, model: str, rows: int, side: float, rng: Generator, **options: Any) -> _Sky:
        """In a square of `side` degrees on the equator, at high Galactic latitude."""
        ra, dec = rng.uniform(0, side, (2, rows))
        return cls.of(model, load(model).draw(rows, rng, **options), 150 + ra, dec - side / 2)

    def seen(self, bands: tuple[str, ...], rng: Generator, noise: Mapping[str, float] = {}) -> Photometry:
        truth = self.photometry.only(bands)
        dimmed = replace(truth, flux=truth.flux * [[_transmission(band)] for band in bands])
        survey = [replace(BANDS[band], noise=noise[band]) if band in noise else BANDS[band] for band in bands]
        return observed(dimmed, survey, rng)

    def positions(self, rng: Generator, arcsec: float) -> dict[str, Any]:
        return dict(
            zip(("ra", "dec"), np.round(scatter(self.ra, self.dec, arcsec, arcsec, rng), 7), strict=True)
        )

    def truth(self) -> dict[str, Any]:
        return {"z_spec": np.ma.masked_invalid(self.z.round(4)), "spec_class": self.label}

    def names(self) -> list[str]:
        return [f"SIM{row:05}" for row in range(len(self.ra))]


def _transmission(band: str) -> float:
    return float(10 ** (-0.4 * BANDS[band].dust * _EBV))


def _allwise_columns(seen: Photometry) -> dict[str, Any]:
    """A limit has no error, and a flux under twice its error is not listed in W1 or W2."""
    columns = {}
    for band in (band for band in WISE if band in seen.bands):
        place, (value, error) = seen.index(band), seen.magnitude(band, "vega")
        is_limit = seen.is_limit[place]
        is_unseen = (seen.flux[place] < 2 * seen.error[place]) & ~is_limit
        columns[f"{band}mpro"] = MaskedColumn(value.round(3), mask=is_unseen)
        columns[f"{band}sigmpro"] = MaskedColumn(error.round(3), mask=is_unseen | is_limit)
    return columns


def _legacy_columns(sky: _Sky, rng: Generator) -> dict[str, Any]:
    seen = sky.seen(_LEGACY_BANDS, rng, _LEGACY_NOISE)
    is_galaxy = ~np.isin(sky.label, ["QSO", "STAR"])
    is_resolved = rng.random(len(seen)) < np.where(is_galaxy, 0.95, np.where(sky.z < 0.5, 0.5, 0.02))
    columns = {
        "RELEASE": np.full(len(seen), 9010),
        "OBJID": np.arange(len(seen)),
        **{name.upper(): values for name, values in sky.positions(rng, 0.1).items()},
        "TYPE": np.where(is_resolved, "REX", "PSF"),
        "EBV": np.full(len(seen), _EBV),
    }
    for band, flux, error in zip(seen.bands, seen.flux, seen.error, strict=True):
        letter = band.removeprefix("decam_").upper()
        columns |= {f"FLUX_{letter}": np.float32(flux), f"FLUX_IVAR_{letter}": np.float32(error**-2)}
    return columns


@cache
def _radio_hosts() -> _Sky:
    rng, rows = default_rng(1), 3000
    flux_mjy = _VLASS_LIMIT_MJY / _VLASS_PER_1400_MHZ * (1 + rng.pareto(0.9, 2 * rows))
    magnitude = magnitude_of_flux(flux_mjy[flux_mjy < 5000][:rows] * FLUX_UNITS["mJy"])
    return _Sky.drawn("radio", rows, 12.0, rng, magnitude=magnitude, band="radio")


@cache
def _around_radio_hosts() -> _Sky:
    """The hosts, and the unrelated sources that an archive's cone search would return with them."""
    rng, hosts = default_rng(2), _radio_hosts()
    expected = _SOURCES_PER_SQUARE_DEGREE * np.pi * (_CUT_OUT_ARCSEC / 3600) ** 2
    centre = np.repeat(np.arange(len(hosts.ra)), rng.poisson(expected, len(hosts.ra)))
    distance, turn = rng.random((2, len(centre)))
    ra, dec = displace(hosts.ra[centre], hosts.dec[centre], _CUT_OUT_ARCSEC * distance**0.5, 2 * np.pi * turn)
    field = _Sky.of("general", load("general").draw(len(centre), rng), ra, dec)
    parts = [(one.ra, one.dec, one.z, one.label) for one in (hosts, field)]
    ra, dec, z, label = map(np.concatenate, zip(*parts, strict=True))
    return _Sky(ra, dec, Photometry.concatenate([hosts.photometry, field.photometry]), z, label)


def _vlass(rng: Generator) -> Table:
    sky = _radio_hosts()
    flux = sky.photometry.flux[sky.photometry.index("radio")] / FLUX_UNITS["mJy"] * _VLASS_PER_1400_MHZ
    error_arcsec, position = np.full(len(flux), 0.5), sky.positions(rng, 0.5)
    columns = {
        "Component_name": sky.names(),
        "RA": position["ra"],
        "DEC": position["dec"],
        "E_RA": error_arcsec / 3600,
        "E_DEC": error_arcsec / 3600,
        "Total_flux": flux.round(2),
        "DC_Maj": rng.exponential(1.5, len(flux)).round(1),
        "S_Code": np.full(len(flux), "S"),
    }
    return Table(columns | sky.truth())


def _allwise_cut_out(rng: Generator) -> Table:
    sky = _around_radio_hosts()
    seen = sky.seen(WISE, rng)
    table = Table({"designation": sky.names()} | sky.positions(rng, 0.3) | _allwise_columns(seen))
    return table[seen.magnitude("w1", "vega")[0] < SURVEYS["wise"].depths["w1"]]


def _legacy_cut_out(rng: Generator) -> Table:
    return Table(_legacy_columns(_around_radio_hosts(), rng))


def _legacy(rng: Generator) -> Table:
    sky = _Sky.drawn("general", 4 * _SOURCES_PER_SQUARE_DEGREE, 2.0, rng)
    table = Table(_legacy_columns(sky, rng) | sky.truth())
    return table[table["FLUX_R"] > flux_of_magnitude(np.array(22.5))[0]]


def _hsc_quasars(rng: Generator) -> Table:
    rows, bands = 2000, SURVEYS["hsc"].bands
    z, magnitude = 0.4 + 3.6 * rng.beta(3, 3, rows), 22 - rng.triangular(0, 0, 2.5, rows)
    sky = _Sky.drawn("quasar", rows, 5.0, rng, of_class="qso", z=z, magnitude=magnitude, band="hsc_i")
    seen = sky.seen((*bands, "w1", "w2"), rng, _LEGACY_NOISE)
    columns = {"object_id": sky.names()} | sky.positions(rng, 0.1)
    for band in bands:
        letter, (value, error) = band.removeprefix("hsc_"), seen.magnitude(band)
        columns[f"{letter}_psfflux_mag"] = (value + 0.15 * (letter == "r")).round(3)
        columns[f"{letter}_psfflux_magerr"] = error.round(3)
    for band in ("w1", "w2"):
        place, vega = seen.index(band), 10 ** (0.4 * BANDS[band].ab_offset)
        columns[f"{band}_nanomaggies"] = np.float32(vega * seen.flux[place])
        columns[f"{band}_nanomaggies_ivar"] = np.float32((vega * seen.error[place]) ** -2)
    table = Table(columns | {"a_g": np.full(rows, round(_EBV * BANDS["hsc_g"].dust, 4))} | sky.truth())
    table["z_spec"].mask[300:], table["spec_class"][300:] = True, ""
    return table


def _gaia_cluster(rng: Generator) -> Table:
    is_member = rng.random(4000) < 0.25
    size = len(is_member), 2
    motion = np.where(is_member[:, None], rng.normal([-2.0, 3.0], 0.15, size), rng.normal([-1, 0], 3.0, size))
    g, correlation = 20.7 - rng.triangular(0, 0, 5, len(is_member)), rng.uniform(0, 0.6, len(is_member))
    error = np.hypot(0.02, 0.5 * 10 ** (0.36 * (g - 20)))[:, None] * [1.0, 0.85]
    first, second = rng.standard_normal(size).T
    motion += error * np.column_stack([first, correlation * first + np.sqrt(1 - correlation**2) * second])
    values = [g, motion[:, 0], error[:, 0], motion[:, 1], error[:, 1], correlation]
    names = ["phot_g_mean_mag", "pmra", "pmra_error", "pmdec", "pmdec_error", "pmra_pmdec_corr"]
    return Table([np.arange(len(g)), *np.round(values, 3)], names=["source_id", *names])


def _plain(sky: _Sky, photometry: dict[str, Any], rng: Generator) -> Table:
    dust = {"ebv": np.full(len(sky.ra), _EBV)}
    return Table({"name": sky.names()} | sky.positions(rng, 0.1) | photometry | dust | sky.truth())


def _radio_sources(rng: Generator) -> Table:
    sky = _Sky.drawn("radio", 500, 1.0, rng)
    seen = sky.seen((*WISE, "radio"), rng)
    flux = {"radio_flux_mjy": (seen.flux[-1] / FLUX_UNITS["mJy"]).round(2)}
    return _plain(sky, _allwise_columns(seen) | flux, rng)


def _point_sources(rng: Generator) -> Table:
    sky = _Sky.drawn("quasar", 500, 1.0, rng, class_fractions={"qso": 0.4})
    seen, columns = sky.seen((*SDSS, "w1", "w2"), rng), {}
    for band in SDSS:
        columns[f"psfMag_{band}"], columns[f"psfMagErr_{band}"] = np.round(seen.magnitude(band, "asinh"), 3)
    return _plain(sky, columns | _allwise_columns(seen), rng)


class Example(NamedTuple):
    make: Callable[[Generator], Table]
    summary: str


EXAMPLES = {
    "legacy": Example(_legacy, "A Legacy Surveys sweep of 4 square degrees, to r = 22.5"),
    "vlass": Example(_vlass, "VLASS components above 3 mJy, in 144 square degrees"),
    "allwise_cut_out": Example(_allwise_cut_out, "AllWISE within 30 arcsec of each vlass source"),
    "legacy_cut_out": Example(_legacy_cut_out, "The Legacy Surveys, in the same circles"),
    "hsc_quasars": Example(_hsc_quasars, "2,000 quasars in HSC and unWISE, 300 with spectra; r is off"),
    "gaia_cluster": Example(_gaia_cluster, "Gaia proper motions of a cluster and the field"),
    "radio_sources": Example(_radio_sources, "500 radio sources with AllWISE photometry"),
    "point_sources": Example(_point_sources, "500 point sources in SDSS and WISE, 40% of them quasars"),
}


def example(name: str) -> Table:
    """Make a simulated catalogue, in the columns of the archive that it stands for.

    Photometry is drawn from the built-in models, so it says nothing of their accuracy on real sources.

    Parameters
    ----------
    name : str
        One of those that ``agnz example`` lists, such as ``"legacy"`` or ``"vlass"``.

    Returns
    -------
    astropy.table.Table
        The same rows at every call. ``z_spec`` and ``spec_class``, where present, hold the truth.

    Examples
    --------
    >>> agnz.example("vlass").meta["simulated"]
    True
    """
    if name not in EXAMPLES:
        raise AgnzError(f"there is no example {name}; there are {', '.join(EXAMPLES)}")
    table = EXAMPLES[name].make(default_rng(list(name.encode())))
    table.meta |= {"simulated": True, "description": f"SIMULATED: {EXAMPLES[name].summary}"}
    return table
