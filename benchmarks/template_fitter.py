"""EAZY (Brammer, van Dokkum & Coppi 2008) as a peer, with the SWIRE templates of Polletta et al. 2007.

It gets what the training rows can give a template fitter: a prior p(z | magnitude), and a choice of
templates, template error and likelihood width by the CRPS of some of them.
"""

import itertools
import os
import tempfile
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
from astropy.table import Table
from scipy.ndimage import gaussian_filter

from agnz.photometry import BANDS, filter_curve
from benchmarks.harness import SHARED
from benchmarks.peer_methods import cdf_of, crps

QUASARS = ("BQSO1", "QSO1", "TQSO1")
TEMPLATE_SETS = [QUASARS, (*QUASARS, "Ell13", "Ell2", "S0", "Sb", "Sd", "M82", "Sey2", "QSO2")]
_TEMPLATE_ERRORS = (0.03, 0.1)
_CURVE_POINTS = 50
_TEMPERATURES = (0.5, 1, 2, 4, 8)
_MAGNITUDE_EDGES = np.arange(5, 30, 0.25)


class Fitter:
    """Gives chi-squared on `grid`, for (n, bands) magnitudes on each band's own system."""

    def __init__(self, bands: Sequence[str], templates: Sequence[str], z_max: float) -> None:
        self._folder = tempfile.TemporaryDirectory()
        folder, spectra = Path(self._folder.name), Table.read(SHARED / "data/spectra/galaxies.parquet")
        self._offsets, self._template_fluxes = np.array([BANDS[band].ab_offset for band in bands]), None
        with (folder / "filters").open("w") as file:
            for band in bands:
                # EAZY's set-up loops over a curve's points in Python, and some curves have thousands.
                exact = filter_curve(band)
                wavelength = np.linspace(exact[0][0], exact[0][-1], _CURVE_POINTS)
                response = np.interp(wavelength, *exact)
                curve = np.column_stack([1 + np.arange(len(wavelength)), wavelength, response])
                np.savetxt(file, curve, header=f"{len(curve)} {band} lambda_c= 0", comments="")
        for name in templates:
            flux = np.ma.filled(spectra[f"swire/{name}_template_norm"], 0.0)
            np.savetxt(folder / f"{name}.dat", np.column_stack([spectra["wavelength"], np.nan_to_num(flux)]))
        (folder / "templates.param").write_text("".join(f"1 {folder / name}.dat 1\n" for name in templates))
        np.savetxt(folder / "error", np.column_stack([np.geomspace(50, 1e7, 20), np.ones(20)]))
        (folder / "translate").touch()
        (folder / "filters.info").touch()
        self._settings = {
            "FILTERS_RES": str(folder / "filters"),
            "TEMPLATES_FILE": str(folder / "templates.param"),
            "TEMP_ERR_FILE": str(folder / "error"),
            "APPLY_PRIOR": "n",
            "PRIOR_FILTER": 1,
            "PRIOR_ABZP": 22.5,
            "ADD_CGM": "n",
            "Z_MAX": z_max,
        }

    def __call__(self, magnitudes: np.ndarray, errors: np.ndarray, template_error: float) -> np.ndarray:
        flux, is_limit = 10 ** (0.4 * (22.5 - magnitudes - self._offsets)), ~(errors > 0)
        noise = flux * np.where(is_limit, 0.5, 0.921 * errors)
        table = Table({"id": np.arange(len(flux))})
        for place in range(flux.shape[1]):
            table[f"F{place + 1}"] = np.where(is_limit, flux / 2, flux)[:, place]
            table[f"E{place + 1}"] = noise[:, place]
        with (
            Path(os.devnull).open("w") as nowhere,
            redirect_stdout(nowhere),
            redirect_stderr(nowhere),
            warnings.catch_warnings(action="ignore"),
        ):
            from eazy.photoz import PhotoZ

            fit = PhotoZ(
                translate_file=str(Path(self._folder.name, "translate")),
                params=self._settings | {"CATALOG_FILE": table, "TEMP_ERR_A2": template_error},
                load_prior=False,
                n_proc=-1,
                tempfilt=self._template_fluxes,
            )
            fit.fit_catalog(n_proc=0, get_best_fit=False)
        self._template_fluxes, self.grid = fit.tempfilt, fit.zgrid
        return fit.chi2_fit - 2 * fit.tef_lnp


def train(
    bands: Sequence[str], magnitudes: np.ndarray, errors: np.ndarray, z: np.ndarray, z_max: float
) -> Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]:
    """A function from magnitudes, their errors and a grid of redshifts to p(z) on that grid."""

    def posterior(fitter: Fitter, chi2: np.ndarray, temperature: float, rows: np.ndarray) -> np.ndarray:
        edges = np.interp(np.arange(len(fitter.grid) + 1) - 0.5, np.arange(len(fitter.grid)), fitter.grid)
        counts = gaussian_filter(np.histogram2d(magnitudes[:, 2], z, (_MAGNITUDE_EDGES, edges))[0], (1.5, 4))
        prior = (counts + 1e-4) / np.diff(edges)
        likelihood = np.exp((chi2.min(axis=1, keepdims=True) - chi2) / (2 * temperature))
        return likelihood * prior[np.digitize(rows[:, 2], _MAGNITUDE_EDGES[1:-1])]

    held = np.random.default_rng(0).permutation(len(z))[: len(z) // 30]
    trials: list[tuple[float, Fitter, float, float]] = []
    fitters = [Fitter(bands, templates, z_max) for templates in TEMPLATE_SETS]
    for fitter, error in itertools.product(fitters, _TEMPLATE_ERRORS):
        chi2 = fitter(magnitudes[held], errors[held], error)
        for temperature in _TEMPERATURES:
            cdf = cdf_of(posterior(fitter, chi2, temperature, magnitudes[held]), fitter.grid)
            trials.append((crps(cdf, fitter.grid, z[held]).mean(), fitter, error, temperature))
    _, fitter, error, temperature = min(trials, key=lambda trial: trial[0])

    def estimate(rows: np.ndarray, row_errors: np.ndarray, grid: np.ndarray) -> np.ndarray:
        densities = posterior(fitter, fitter(rows, row_errors, error), temperature, rows)
        return np.array([np.interp(grid, fitter.grid, density, 0, 0) for density in densities])

    return estimate
