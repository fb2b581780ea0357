"""The real training tables, read as any user's would be."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.spatial import KDTree

from agnz.core.columns import floats, from_numpy
from agnz.photometry import BANDS, SDSS, Photometry, ReadOptions, Request, resolve, typical_error
from agnz.photometry.units import flux_of_magnitude, magnitude_of_flux
from agnz.training import sky_fold
from scripts import SHARED
from scripts.builtin.spectra import FILTERS

FOLDS = 5
NAMES = (*FILTERS, "radio", "spectral_index")
# These tables do not mark their W3 and W4 limits, so all that is fainter than this (Vega) is made a limit.
UNMARKED_LIMITS = {"w3": 11.6, "w4": 8.0}
UNMARKED = ("blazars", "quasars_ps1_gaia", "quasars_sdss_wise", "quasars_desi_wise", "galaxies_sdss_wise")
_SAME_SOURCE_ARCSEC = 1.5


@dataclass(frozen=True)
class Rows:
    """Photometry in all of NAMES. `label` is lower case; `fold` is -1 for a row that is wholly simulated."""

    photometry: Photometry
    z: np.ndarray
    label: np.ndarray
    weight: np.ndarray
    fold: np.ndarray
    table: np.ndarray

    @classmethod
    def simulated(cls, photometry: Photometry, z: np.ndarray, label: str, table: str) -> Rows:
        n = len(z)
        return cls(
            photometry.only(NAMES), z, np.full(n, label), np.ones(n), np.full(n, -1), np.full(n, table)
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Rows]) -> Rows:
        """The rows' context, which training does not use, is left behind."""

        def joined(owners: Sequence[object], names: Sequence[str]) -> list[np.ndarray]:
            return [np.concatenate([getattr(owner, name) for owner in owners], axis=-1) for name in names]

        arrays = joined([part.photometry for part in parts], ("flux", "error", "is_limit", "flags"))
        return cls(Photometry(NAMES, *arrays), *joined(parts, [field.name for field in fields(cls)[1:]]))

    def __len__(self) -> int:
        return len(self.z)

    def __getitem__(self, rows: np.ndarray) -> Rows:
        return Rows(*(getattr(self, field.name)[rows] for field in fields(self)))

    def of(self, *labels: str) -> Rows:
        return self[np.isin(self.label, labels)]

    def totalling(self, total: float) -> Rows:
        return replace(self, weight=self.weight * total / self.weight.sum())

    def has(self, band: str) -> np.ndarray:
        return np.isfinite(self.photometry.flux[NAMES.index(band)])

    def magnitude(self, band: str) -> np.ndarray:
        """AB, and asinh for SDSS."""
        return magnitude_of_flux(self.photometry.flux[NAMES.index(band)], BANDS[band].softening)

    def without(self, is_hidden: np.ndarray) -> Rows:
        """Without the measurements that `is_hidden` (bands, rows) marks."""
        old = self.photometry
        flux, error = (np.where(is_hidden, np.nan, values) for values in (old.flux, old.error))
        return replace(
            self, photometry=replace(old, flux=flux, error=error, is_limit=old.is_limit & ~is_hidden)
        )

    def without_bands(self, bands: Sequence[str]) -> Rows:
        return self.without(np.isin(NAMES, bands)[:, None])


@cache
def read_table(name: str) -> pa.Table:
    """A table with its folds: strips of sky, or the row number where there are no positions."""
    (path,) = SHARED.glob(f"data/*/{name}.parquet")
    table = pq.read_table(path)
    folds = sky_fold(floats(table["ra"])) if "ra" in table.column_names else np.arange(len(table)) % FOLDS
    table = table.append_column("fold", from_numpy(folds))
    if "ebv_measured" in table.column_names:
        ebv = np.where(table["ebv_measured"].to_numpy(), floats(table["ebv"]), mapped_ebv(table))
        table = table.set_column(table.column_names.index("ebv"), "ebv", from_numpy(ebv))
    return table


def mapped_ebv(table: pa.Table) -> np.ndarray:
    from astropy import units
    from astropy_healpix import HEALPix

    pixels = HEALPix(256, "nested").lonlat_to_healpix(
        *(floats(table[name]) * units.deg for name in ("ra", "dec"))
    )
    return floats(pq.read_table(SHARED / "data" / "sfd_nside256.parquet").columns[-1])[pixels] / 1000


@cache
def read_rows(name: str, aperture: str = "psf") -> Rows:
    table = read_table(name)
    if name == "stripe82_spitzer":
        photometry, label = _spitzer_photometry(table), np.full(len(table), "qso")
    else:
        request = Request(tuple(BANDS[band] for band in NAMES), aperture)
        photometry = resolve(table, request, ReadOptions()).extract(table)
        labels = table["spec_class"].to_pylist() if "spec_class" in table.column_names else [""] * len(table)
        label = np.char.lower(labels)
    z, n = floats(table["z_spec"]), len(table)
    z = np.where((z > 0) & (label != "star"), z, np.nan)
    return Rows(
        photometry.only(NAMES), z, label, np.ones(n), floats(table["fold"]).astype(int), np.full(n, name)
    )


def training_rows(name: str, aperture: str = "psf") -> Rows:
    """`read_rows`, with the limits that the table does not mark."""
    rows, table = read_rows(name, aperture), read_table(name)
    is_unmarked = np.full(len(rows), name in UNMARKED)
    if "wise_err_estimated" in table.column_names:
        is_unmarked = table["wise_err_estimated"].to_numpy()
    old = rows.photometry
    flux, error, is_limit = old.flux.copy(), old.error.copy(), old.is_limit.copy()
    for band, vega in UNMARKED_LIMITS.items():
        place, limit = NAMES.index(band), flux_of_magnitude(np.array(vega + BANDS[band].ab_offset))[0]
        is_faint = is_unmarked & (flux[place] < limit)
        flux[place, is_faint], error[place, is_faint], is_limit[place, is_faint] = limit, limit / 2, True
    return replace(rows, photometry=replace(old, flux=flux, error=error, is_limit=is_limit))


def merged(names: Sequence[str], aperture: str = "psf") -> Rows:
    """The tables' rows, each source once. It takes from later tables the surveys that it lacks."""
    rows, places = training_rows(names[0], aperture), _directions(names[0])
    surveys = np.array([BANDS[name].survey or name for name in NAMES])
    for name in names[1:]:
        more, own = training_rows(name, aperture), _directions(name)
        distance, twin = KDTree(places).query(own)
        is_twin = distance < np.radians(_SAME_SOURCE_ARCSEC / 3600)
        rows, twin, given = Rows.concatenate([rows, more[~is_twin]]), twin[is_twin], more.photometry[is_twin]
        lacks = ((surveys[:, None] == surveys) @ np.isfinite(rows.photometry.flux[:, twin])) == 0
        for part in ("flux", "error", "is_limit"):
            whole = getattr(rows.photometry, part)
            whole[:, twin] = np.where(lacks, getattr(given, part), whole[:, twin])
        places = np.concatenate([places, own[~is_twin]])
    return rows


def _directions(name: str) -> np.ndarray:
    ra, dec = (np.radians(floats(read_table(name)[axis])) for axis in ("ra", "dec"))
    return np.transpose([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])


def _spitzer_photometry(table: pa.Table) -> Photometry:
    """Timlin et al. (2018) give colours, and no errors.

    On the quasars that other tables share, the colours prove to be dereddened and on AB, and the i flux not.
    """
    ug, gr, ri, iz, zs1, s1s2 = (floats(table[name]) for name in ("ug", "gr", "ri", "iz", "zs1", "s1s2"))
    extinction = floats(table["extinctu"]) * BANDS["i"].dust / BANDS["u"].dust
    i = magnitude_of_flux(floats(table["iflux"]), BANDS["i"].softening) - extinction
    bands = (*SDSS, "irac1", "irac2")
    magnitudes = [i + ri + gr + ug, i + ri + gr, i + ri, i, i - iz, i - iz - zs1, i - iz - zs1 - s1s2]
    flux = [
        flux_of_magnitude(values, BANDS[band].softening)[0]
        for band, values in zip(bands, magnitudes, strict=True)
    ]
    errors = [typical_error(band, values) for band, values in zip(bands, flux, strict=True)]
    return Photometry.of(bands, np.array(flux), np.array(errors))


def dimmed(rows: Rows, magnitudes: np.ndarray, rng: np.random.Generator, depth: float = 1.0) -> Rows:
    """The sources made fainter, by one number each or by (bands, rows), in a survey `depth` times deeper."""
    old, factor = rows.photometry, 10 ** (-0.4 * magnitudes)
    sky = np.array([[BANDS[name].noise] for name in NAMES]) / depth
    added = sky * np.sqrt(np.maximum(1 - factor**2, 0))
    flux = old.flux * factor + added * rng.standard_normal(old.flux.shape)
    fainter = replace(old, flux=flux, error=np.hypot(old.error * factor, added))
    return replace(rows, photometry=fainter).without(old.is_limit)
