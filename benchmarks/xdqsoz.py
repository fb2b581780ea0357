"""`agnz predict --model xdqsoz` from FITS to FITS, against the same job in plain NumPy.

The rows are simulated SDSS+WISE quasar candidates, 70% of them quasars as in the paper's catalogue.
The NumPy version runs on the first few thousand rows, and is charged for no start-up time.
"""

import tempfile
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp

from agnz.catalogue import as_arrow
from agnz.models.xdqso import load
from agnz.photometry import BANDS, SDSS, resolve, typical_error
from benchmarks.harness import AGNZ, SHARED, is_quick, measure, print_table, run_command

FOLDER = SHARED / "data/published/xdqso"
NAMES = (*SDSS, "w1", "w2")
DUST = np.array([BANDS[name].dust for name in NAMES])
GRID = np.linspace(0.3, 5.5, 1001)
LEVELS = {"median": 0.5, "lo68": 0.15865, "hi68": 0.84135, "lo95": 0.02275, "hi95": 0.97725}
LEVELS |= {"lo997": 0.00135, "hi997": 0.99865}


def simulate(n: int) -> Table:
    rng, fit = np.random.default_rng(0), load("xdqsoz", directory=FOLDER).fit(["wise"])
    i = 22.4 - rng.exponential(1.3, n) % 4.6
    is_quasar = rng.random(n) < 0.7
    flux = np.empty((len(NAMES), n))
    for name, rows in (("qso", is_quasar), ("star", ~is_quasar)):
        flux[:, rows] = fit.draw(name, i[rows], rng)[0].flux
    extinction = rng.uniform(0.01, 0.06, n) * DUST[:, None]
    flux *= 10 ** (-0.4 * extinction)
    error = np.array([typical_error(name, row) for name, row in zip(NAMES, flux, strict=True)])
    flux += error * rng.standard_normal(flux.shape)
    to_vega = 10 ** (0.4 * np.array([BANDS[name].ab_offset for name in NAMES]))[:, None]
    flux, ivar = (flux * to_vega).astype("f4"), ((error * to_vega) ** -2).astype("f4")
    columns = {"OBJID": np.arange(n), "PSFFLUX": flux[:5].T, "PSFFLUX_IVAR": ivar[:5].T}
    columns["EXTINCTION"] = extinction[:5].T.astype("f4")
    for place, band in ((5, "W1"), (6, "W2")):
        columns |= {f"{band}_NANOMAGGIES": flux[place], f"{band}_NANOMAGGIES_IVAR": ivar[place]}
    return Table(columns)


def read_fits() -> dict:
    """The authors' mixtures and counts, read outside the timing."""
    stored = {}
    for name, stem in (("qso", "xdqsoz_relflux_fits"), ("star", "xdqso_relflux_fits_star")):
        with fits.open(FOLDER / f"{stem}_wise.fits", memmap=False) as file:
            stored[name] = [
                [hdu.data[0][key].astype(float) for key in ("XAMP", "XMEAN", "XCOVAR")] for hdu in file[1:]
            ]
    i, stars = np.loadtxt(FOLDER / "dNdi_everything_coadd_1.4.prt", skiprows=1).T
    quasars = sum(np.loadtxt(path, skiprows=1)[:, 1] for path in FOLDER.glob("dNdi_zmin*"))
    quasars = quasars / (1 + np.exp((i - 21.9) / 0.2))
    return stored | {"qso counts": CubicSpline(i, quasars), "star counts": CubicSpline(i, stars)}


def numpy_mixture(mixture: list, ratios: np.ndarray, noise: np.ndarray) -> tuple:
    """Log weights (n, K) by batched Cholesky, and ln z's mean and variance where the mixture has it."""
    weights, means, covariances = mixture
    d = ratios.shape[1]
    factor = np.linalg.cholesky(covariances[:, -d:, -d:] + noise[:, None])
    residual = ratios[:, None] - means[:, -d:]
    sides = np.stack([residual, np.broadcast_to(covariances[:, 0, -d:], residual.shape)], axis=-1)
    white, cross = np.moveaxis(np.linalg.solve(factor, sides), -1, 0)
    log_det = np.log(np.diagonal(factor, axis1=2, axis2=3)).sum(axis=2)
    log_joint = np.log(np.maximum(weights, 1e-300)) - 0.5 * (white**2).sum(axis=2) - log_det
    return log_joint, means[:, 0] + (cross * white).sum(axis=2), covariances[:, 0, 0] - (cross**2).sum(axis=2)


def numpy_summaries(weights: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> dict:
    """Quantiles, ranges and peaks from p(z) on the original's grid."""
    density = np.zeros((len(weights), len(GRID)))
    for w, m, v in zip(weights.T[..., None], mean.T[..., None], variance.T[..., None], strict=True):
        density += w / np.sqrt(v) * np.exp(-0.5 * (np.log(GRID) - m) ** 2 / v)
    density /= GRID * np.trapezoid(density / GRID, GRID)[:, None]
    cdf = (np.cumsum(density, axis=1) - (density + density[:, :1]) / 2) * (GRID[1] - GRID[0])
    quantiles = np.array([np.interp(list(LEVELS.values()), row, GRID) for row in cdf])
    out = {f"z_{name}": column for name, column in zip(LEVELS, quantiles.T, strict=True)}
    low, high = cdf[:, np.searchsorted(GRID, [2.2, 3.5])].T
    out |= {"z_peak": GRID[density.argmax(axis=1)], "p_low": low, "p_mid": high - low, "p_high": 1 - high}
    peaks = []
    for row, total in zip(density, cdf, strict=True):
        runs = np.flatnonzero(np.diff(row > 1 / 5.2, prepend=False, append=False)).reshape(-1, 2)
        masses = total[runs[:, 1] - 1] - total[runs[:, 0]]
        main = row[slice(*runs[masses.argmax()])]
        peaks.append((len(runs), masses.max(), (main > main.max() / 2).sum() * (GRID[1] - GRID[0])))
    return out | dict(zip(("n_peaks", "peak_prob", "peak_fwhm"), np.transpose(peaks), strict=True))


def numpy_job(stored: dict, source: Path, target: Path) -> None:
    table = Table.read(source)
    brightening = 10 ** (0.4 * table["EXTINCTION"][:, :1].astype(float) / DUST[0] * DUST)
    flux, ivar = (
        np.column_stack([table[f"{name}{kind}"] for name in ("PSFFLUX", "W1_NANOMAGGIES", "W2_NANOMAGGIES")])
        for kind in ("", "_IVAR")
    )
    flux, variance = np.asarray(flux * brightening), np.asarray(brightening**2 / ivar)
    i = -2.5 / np.log(10) * (np.arcsinh(flux[:, 3] / 0.36) + np.log(1.8e-10))
    ratios = np.delete(flux, 3, axis=1) / flux[:, 3:4]
    noise = ratios[:, :, None] * ratios[:, None] * variance[:, 3, None, None]
    noise = (noise + np.delete(variance, 3, axis=1)[:, None] * np.eye(6)) / flux[:, 3, None, None] ** 2
    bins = np.floor((i - 17.75) * 10)
    for place in range(47):
        if len(rows := np.flatnonzero(bins == place)):
            log_joint, mean, spread = numpy_mixture(stored["qso"][place], ratios[rows], noise[rows])
            quasar = logsumexp(log_joint, axis=1)
            star = logsumexp(numpy_mixture(stored["star"][place], ratios[rows], noise[rows])[0], axis=1)
            log_odds = quasar - star + np.log(stored["qso counts"](i[rows]) / stored["star counts"](i[rows]))
            found = numpy_summaries(np.exp(log_joint - quasar[:, None]), mean, spread)
            for name, values in (found | {"p_qso": np.exp(-np.logaddexp(0, -log_odds))}).items():
                if name not in table.colnames:
                    table[name] = np.nan
                table[name][rows] = values
    table.write(target, overwrite=True)


def main() -> None:
    n, n_plain = (50_000, 1000) if is_quick(__doc__) else (1_000_000, 5000)
    table, stored = simulate(n), read_fits()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for size in (10, n_plain, n):
            table[:size].write(folder / f"{size}.fits")

        def predict(size: int):
            words = (
                "predict",
                folder / f"{size}.fits",
                "-m",
                "xdqsoz",
                "-o",
                folder / "out.fits",
                "--overwrite",
            )
            return run_command(AGNZ, *words, env={"XDQSODATA": str(FOLDER)})

        predict(10)
        small, large = predict(10), predict(n)
        plain = measure(
            lambda: numpy_job(stored, folder / f"{n_plain}.fits", folder / "plain.fits"),
            repeats=1,
            warm_up=False,
        )
        ours, theirs = (
            fits.getdata(folder / file, 1, memmap=False)[:n_plain] for file in ("out.fits", "plain.fits")
        )
        for column in ("p_qso", "z_median", "z_hi95"):
            agreeing = np.isclose(ours[column], theirs[column], atol=0.01, equal_nan=True).mean()
            assert agreeing > 0.99, f"the two versions differ in {column} on {1 - agreeing:.1%} of rows"

    model, rows = load("xdqsoz", directory=FOLDER), as_arrow(table[:8192])
    column_map = resolve(rows, model.request)
    photometry, many = column_map.extract(rows), table[:200_000]
    runs = {
        "Plain NumPy, FITS to FITS": (n_plain, plain),
        "agnz predict, FITS to FITS": (n, large),
        "agnz predict, start-up": (10, small),
        "model.predict, in memory": (len(many), measure(lambda: model.predict(many), repeats=1)),
        "  of which reading 7 bands": (len(rows), measure(lambda: column_map.extract(rows))),
        "  of which the mixtures": (len(rows), measure(lambda: model.infer(photometry))),
    }
    print_table(
        "xdqsoz on simulated SDSS+WISE rows",
        ["job", "rows", "seconds", "rows/s", "CPU µs/row", "times NumPy"],
        (
            [job, size, t.wall, size / t.wall, 1e6 * t.cpu / size, size / t.wall * plain.wall / n_plain]
            for job, (size, t) in runs.items()
        ),
    )


if __name__ == "__main__":
    main()
