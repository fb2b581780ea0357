"""Fit the spectrum behind the quasar K-corrections: `python -m scripts.fit_quasar_spectrum`.

It is fitted to the median colours of real quasars in narrow bins of redshift. Fold 0 is left out, for
`scripts.luminosity_accuracy` to test on.
"""

import json
from dataclasses import asdict

import numpy as np
import pyarrow.parquet as pq
from scipy.optimize import least_squares

from agnz.core.columns import floats
from agnz.models.quasar_spectrum import FITTED_FILE, QuasarSpectrum
from agnz.photometry import BANDS, ReadOptions, Request, filter_curve, resolve
from scripts import SHARED

TABLES = ("dr5q", "boss_stripe82", "high_z")
COLOURS = [("u", "g"), ("g", "r"), ("r", "i"), ("i", "z"), ("z", "w1"), ("w1", "w2")]
NAMES = ("u", "g", "r", "i", "z", "w1", "w2")
NODES = (500.0, 1216.0, 5000.0, 10_000.0, 20_000.0, 50_000.0)
# Wavelength and width in ln wavelength. The broad ones are blends of iron lines and the Balmer continuum.
LINES = {
    "Lyman beta, O VI": (1033.0, 0.012),
    "Lyman alpha, N V": (1222.0, 0.014),
    "Si IV, O IV]": (1398.0, 0.010),
    "C IV": (1549.0, 0.010),
    "He II, O III]": (1645.0, 0.018),
    "C III]": (1903.0, 0.012),
    "Fe II, 2,450": (2450.0, 0.06),
    "Mg II": (2799.0, 0.010),
    "Fe II, 2,900": (2900.0, 0.06),
    "Balmer continuum": (3400.0, 0.08),
    "H gamma, Fe II": (4450.0, 0.03),
    "H beta, [O III]": (4910.0, 0.018),
    "Fe II, 5,250": (5250.0, 0.025),
    "H alpha": (6564.0, 0.010),
}
EDGES = np.expm1(np.arange(np.log(1.3), np.log(6.4), 0.02))
FEWEST, TOLERANCE = 12, 0.03


def median_colours() -> list[np.ndarray]:
    """For each colour, (3, bins): the median redshift, the median colour and its error."""
    parts = []
    for name in TABLES:
        table = pq.read_table(SHARED / "data" / "quasars" / f"{name}.parquet")
        table = table.filter((np.floor(floats(table["ra"]) / 0.2) % 5 != 0) & (floats(table["z_spec"]) > 0.1))
        column_map = resolve(table, Request(tuple(BANDS[band] for band in NAMES)), ReadOptions())
        photometry = column_map.extract(table).only(NAMES)
        parts.append(
            np.vstack([floats(table["z_spec"]), np.where(photometry.is_limit, np.nan, photometry.flux)])
        )
    z, *fluxes = np.hstack(parts)
    flux, found = dict(zip(NAMES, fluxes, strict=True)), []
    for blue, red in COLOURS:
        # The median of a ratio of fluxes holds where the bluer band is mostly noise.
        ratio = flux[blue] / np.where(flux[red] > 0, flux[red], np.nan)
        groups = [np.isfinite(ratio) & (np.digitize(z, EDGES) == k) for k in range(1, len(EDGES))]
        points = []
        for rows in groups:
            if rows.sum() >= FEWEST:
                low, middle, high = np.percentile(ratio[rows], [16, 50, 84])
                if middle > 0.1:
                    error = 1.086 * 1.25 * (high - low) / 2 / middle / np.sqrt(rows.sum())
                    points.append([np.median(z[rows]), -2.5 * np.log10(middle), np.hypot(error, TOLERANCE)])
        found.append(np.transpose(points))
    return found


def spectrum_of(parameters: np.ndarray) -> QuasarSpectrum:
    slopes, widths = np.split(parameters[:-1], [len(NODES) - 1])
    magnitudes = np.append(0, np.cumsum(2.5 * slopes * np.diff(np.log10(NODES))))
    lines = [(*line, width) for line, width in zip(LINES.values(), widths.tolist(), strict=True)]
    return QuasarSpectrum(list(zip(NODES, magnitudes.tolist(), strict=True)), lines, parameters[-1])


def main() -> None:
    colours, curves = median_colours(), {band: filter_curve(band) for band in NAMES}

    def misfits(parameters: np.ndarray) -> np.ndarray:
        spectrum = spectrum_of(parameters)
        return np.concatenate(
            [
                (spectrum.magnitudes(curves[blue], z) - spectrum.magnitudes(curves[red], z) - colour) / error
                for (blue, red), (z, colour, error) in zip(COLOURS, colours, strict=True)
            ]
        )

    start = np.array([*[-0.5] * (len(NODES) - 1), *[30.0] * len(LINES), 0.1])
    lowest = np.array([*[-4.0] * (len(NODES) - 1), *[0.0] * len(LINES), 0.0])
    fit = least_squares(misfits, start, bounds=(lowest, np.inf), loss="soft_l1", x_scale="jac", ftol=1e-4)
    fitted = {name: np.round(values, 3).tolist() for name, values in asdict(spectrum_of(fit.x)).items()}
    FITTED_FILE.write_text("{" + ",\n ".join(json.dumps({key: fitted[key]})[1:-1] for key in fitted) + "}\n")
    print(f"Slopes of F_nu against frequency: {fit.x[: len(NODES) - 1].round(2)}")
    print(f"Median misfit of {len(fit.fun)} colours: {np.median(abs(fit.fun)):.2f} times their error")


if __name__ == "__main__":
    main()
