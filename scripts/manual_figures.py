"""Draw docs/images from real sources: `python -m scripts.manual_figures`."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse
from scipy.stats import norm

import agnz
from agnz import plots
from agnz.core.columns import floats
from agnz.plots.style import BLUE, GREY, RED, panels, prepare, save
from scripts.builtin.folds import fold_model
from scripts.builtin.tables import read_table

IMAGES = Path(__file__).parents[1] / "docs/images"


def held_out(model: str, name: str, **options: object) -> agnz.Prediction:
    table: pa.Table = read_table(name)
    return fold_model(model, 0).predict(table.filter(floats(table["fold"]) == 0), **options)


def overview() -> Figure:
    figure, (source, sample, quasars) = panels(3, size=(4.3, 3.7))
    radio = held_out("radio", "largess", columns={"sdss": "none"})
    z = floats(radio.arrow["z_spec"])
    # The source whose class is least certain between a galaxy and a quasar shows the parts best.
    shares = [floats(radio.arrow[f"p_{name}"]) for name in ("lerg", "herg", "qso")]
    row = int(np.nanargmax(np.min(shares, axis=0)))
    plots.pz(radio, row, z_true=z[row], ax=source)
    source.set_title("A radio source of uncertain class", fontsize="medium")

    plots.nz(agnz.nz(radio, include="extrapolated"), truth=z, ax=sample).set_xlim(0, 2.6)
    sample.set_title(f"{len(z):,} radio sources, from WISE and radio flux", fontsize="medium")

    found = held_out("quasar", "quasars_ps1_gaia").arrow
    plots.photoz(floats(found["z_spec"]), floats(found["z_median"]), ax=quasars)
    quasars.set_title(f"{len(found):,} quasars, from Pan-STARRS, Gaia and WISE", fontsize="medium")
    return figure


def how_it_works() -> Figure:
    """A mixture over redshift and one colour, and its slice at one measured colour."""
    table = read_table("dr5q")
    z, colour = floats(table["z_spec"]), floats(table["psfMag_g"]) - floats(table["psfMag_r"])
    variance = floats(table["psfMagErr_g"]) ** 2 + floats(table["psfMagErr_r"]) ** 2
    rows = np.flatnonzero((z > 0.5) & (z < 3.4) & (np.abs(colour - 0.15) < 0.45) & (variance < 0.01))[::5]
    fit = agnz.ExtremeDeconvolution(8, n_init=3, random_state=0).fit(
        np.column_stack([z, colour])[rows], np.column_stack([0 * z, variance])[rows]
    )
    measured, error = 0.0, 0.03

    figure, (dots, blobs, answer) = panels(3, size=(3.7, 3.5))
    for ax, alpha in (dots, 0.5), (blobs, 0.12):
        prepare(ax, "Redshift", "Colour, $g - r$").plot(
            z[rows], colour[rows], ".", ms=1.5, c=GREY, alpha=alpha
        )
        ax.set(xlim=(0.3, 3.6), ylim=(-0.3, 0.6))
    blobs.axhspan(measured - error, measured + error, color=RED, alpha=0.45, lw=0)

    grid, parts = np.linspace(0.3, 3.6, 400), []
    for weight, mean, covariance in zip(fit.weights_, fit.means_, fit.covariances_, strict=True):
        variances, axes = np.linalg.eigh(covariance)
        angle = np.degrees(np.arctan2(axes[1, 0], axes[0, 0]))
        blobs.add_patch(
            Ellipse(mean, *3 * np.sqrt(variances), angle=angle, ec=BLUE, fc=(BLUE, 0.12), zorder=3)
        )
        spread = covariance[1, 1] + error**2
        slope = covariance[0, 1] / spread
        centre, width = mean[0] + slope * (measured - mean[1]), np.sqrt(covariance[0, 0] - slope**2 * spread)
        parts.append(weight * norm.pdf(measured, mean[1], np.sqrt(spread)) * norm.pdf(grid, centre, width))
    shares = np.array(parts) / np.trapezoid(np.sum(parts, axis=0), grid)
    prepare(answer, "Redshift", "$p(z)$").plot(grid, shares.T, c=BLUE, lw=0.8)
    answer.plot(grid, shares.sum(axis=0), c=RED, lw=2)
    answer.set(xlim=(0.3, 3.6), ylim=(0, None))

    titles = (
        "SDSS quasars with spectra",
        "Eight Gaussians, and a new source",
        "Its p(z), and each Gaussian's part",
    )
    for ax, title in zip((dots, blobs, answer), titles, strict=True):
        ax.set_title(title, fontsize="medium")
    return figure


if __name__ == "__main__":
    save(overview(), IMAGES / "overview.png", overwrite=True, dpi=130)
    save(how_it_works(), IMAGES / "how-it-works.png", overwrite=True, dpi=130)
