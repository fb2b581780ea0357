"""Rewrite the tables of docs/luminosities.md: `python -m scripts.luminosity_accuracy`.

Every real row is judged by a model that was fitted without its fold, or without its whole survey.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
from astropy.cosmology import Planck18

import agnz
from agnz.analysis import LuminosityFunction
from agnz.analysis.selection_function import read_completeness
from agnz.catalogue import as_arrow
from agnz.core.columns import floats, from_numpy
from agnz.models import Model
from agnz.models.luminosity import Distances, k_correction
from agnz.photometry import BANDS, SDSS, ReadOptions, resolve
from scripts.builtin import folds
from scripts.builtin.surveys import read_table
from scripts.pages import rewrite_tables

PAGE = Path(__file__).parents[1] / "docs" / "luminosities.md"
# Each survey's limit in mJy. The area cancels from every ratio here.
RADIO_LIMITS = {"stripe82_vla": 0.5, "atlas": 0.1}
TITLES = {
    "largess": "LARGESS",
    "stripe82_vla": "Stripe 82",
    "atlas": "ATLAS",
    "dr5q": "DR5",
    "boss_stripe82": "BOSS",
}
# One binning has few bins of 30 sources, so several are pooled: redshift edges, and the width in dex.
BINNINGS = [([0.01, 0.3, 0.6, 1, 2], 0.4), ([0.05, 0.2, 0.4, 0.7, 1, 3], 0.5), ([0.01, 0.5, 1, 3], 0.5)]
FEWEST, SIMULATED_ROWS, SEEDS = 30, 4000, 3


def held_out(name: str) -> pa.Table:
    """The sources of fold 0 that have a redshift."""
    table = read_table(name)
    return table.filter((floats(table["fold"]) == 0) & (floats(table["z_spec"]) > 0.002))


def coverage_rows() -> Iterator[list[str]]:
    for name, surveys, columns in [
        ("radio", ["largess", "stripe82_vla", "atlas"], ["log_l_radio"]),
        ("quasar", ["dr5q", "boss_stripe82"], ["abs_mag_1450"]),
    ]:
        model = folds.fold_model(name, 0)
        for survey in surveys:
            table = held_out(survey)
            found, truth = (model.predict(table, luminosity=True, known_z=z).arrow for z in (None, "z_spec"))
            for column in columns:
                low, high = (floats(found[f"{column}_{end}68"]) for end in ("lo", "hi"))
                central, error = (
                    floats(truth[column]),
                    floats(truth[f"{column}_hi68"]) - floats(truth[column]),
                )
                # A spectrum gives only the redshift, so the rest of the true value's scatter is simulated.
                scattered = central + error * np.random.default_rng(0).standard_normal((20, len(table)))
                shares = (
                    np.mean((low < true) & (true < high), where=np.isfinite(low + true))
                    for true in (scattered, central)
                )
                yield [
                    f"{TITLES[survey]}, `{column}`",
                    f"{len(table):,}",
                    *(f"{share:.0%}" for share in shares),
                ]


def completeness_rows() -> Iterator[list[str]]:
    """The simulated share is that of the cells in which the real quasars lie."""
    model, edges = folds.fold_model("quasar", 0), [0.3, 2.2, 3.5, 5.0]
    for survey in ("dr5q", "boss_stripe82"):
        table = held_out(survey)
        table = table.select([name for name in table.column_names if not name.startswith("w")])
        z, magnitude = (
            floats(table["z_spec"]),
            resolve(table, model.request, ReadOptions()).extract(table).magnitude("i")[0],
        )
        table = table.append_column("row", from_numpy(np.arange(len(table))))
        is_selected = np.isin(np.arange(len(table)), agnz.select(table, model, of_class="qso").table["row"])
        grid = agnz.completeness(
            model,
            like=table,
            bands=SDSS,
            z_bins=np.arange(3, 51) / 10,
            magnitude_bins=np.arange(33, 46) / 2,
            sources=100,
        )
        simulated = read_completeness(grid, "i")(z, magnitude, 0.0)
        cells = []
        for low, high in pairwise(edges):
            rows = (z >= low) & (z < high) & np.isfinite(simulated)
            cells.append(f"{simulated[rows].mean():.0%} / {is_selected[rows].mean():.0%} ({rows.sum():,})")
        yield [TITLES[survey], *cells]


def summary(
    name: str, found: list[LuminosityFunction], medians: list[LuminosityFunction], truths: list[np.ndarray]
) -> list[str]:
    """`truths` are NaN in the bins that are not judged."""
    phi, error, by_medians, truth = (
        np.concatenate([each.ravel() for each in arrays])
        for arrays in (
            [f.phi[0] for f in found],
            [f.error[0] for f in found],
            [f.phi[0] for f in medians],
            truths,
        )
    )
    judged = np.isfinite(truth)
    offset, median_offset = (
        abs(np.log10(np.maximum(each[judged] / truth[judged], 0.1))) for each in (phi, by_medians)
    )
    return [
        name,
        str(judged.sum()),
        f"{np.mean(offset < 0.1):.0%} ({np.mean(median_offset < 0.1):.0%})",
        f"{offset.max():.2f} ({median_offset.max():.2f})",
        f"{np.mean(abs(phi - truth)[judged] < 2 * error[judged]):.0%}",
    ]


def with_medians(model: Model, table: pa.Table) -> pa.Table:
    return table.append_column("medians", model.predict(table).arrow["z_median"])


def real_lf_row(name: str, model: Model, survey: str) -> list[str]:
    table = with_medians(model, read_table(survey))
    found, medians, spectroscopic = (
        [
            agnz.lf(
                table,
                model,
                area=1,
                flux_limit=RADIO_LIMITS[survey],
                z_bins=z_bins,
                luminosity_bins=np.arange(20, 29, width),
                known_z=z,
            )
            for z_bins, width in BINNINGS
        ]
        for z in (None, "medians", "z_spec")
    )
    return summary(
        name,
        found,
        medians,
        [np.where(each.sources[0] >= FEWEST - 1e-3, each.phi[0], np.nan) for each in spectroscopic],
    )


def simulated_lf_row(kind: str, phi: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> list[str]:
    """Sources are drawn from `phi`, and given the model's photometry at their redshift and brightness."""
    model, distances = agnz.load(kind), Distances(Planck18)
    shells = np.linspace(0.005, 3, 1000) if kind == "radio" else np.linspace(0.3, 5, 1000)
    z, volumes = (shells[1:] + shells[:-1]) / 2, np.diff(Planck18.comoving_volume(shells).value)
    if kind == "radio":
        z_bins, edges = BINNINGS[0][0], np.arange(20, 28.1, 0.4)
        luminosity = np.arange(20.005, 28, 0.01)[:, None]
        magnitude = 34.095 - 2.5 * luminosity + distances.modulus(z) + 1.75 * np.log10(1 + z)
        is_seen, options = magnitude < 16.7, {"flux_limit": 1.0}
    else:
        z_bins, edges = [0.5, 1, 1.5, 2.2, 3, 4], np.arange(-30, -19.9, 0.5)
        luminosity = np.arange(-29.995, -20, 0.01)[:, None]
        magnitude = luminosity + distances.modulus(z) + k_correction(BANDS["i"], z, "abs_mag_1450")
        is_seen, options = magnitude < 21.0, {"magnitude_limit": {"i": 20.7}, "pure": True}
    counts = phi(luminosity, z) * volumes * 0.01
    area = 41_253 * SIMULATED_ROWS / counts[is_seen].sum()
    z_grid, luminosity_grid = (each.ravel() for each in np.broadcast_arrays(z, luminosity))
    truth = np.histogram2d(z_grid, luminosity_grid, [z_bins, edges], weights=counts.ravel())[0]
    truth /= np.histogram(z, z_bins, weights=volumes)[0][:, None] * np.diff(edges)
    # Evolution would bias any 1/Vmax where the limit cuts through a bin, so only whole bins are judged.
    is_cut = (
        np.histogram2d(
            z_grid,
            luminosity_grid,
            [z_bins, edges],
            weights=(magnitude > (16.4 if kind == "radio" else 20.7)).ravel(),
        )[0]
        > 0
    )
    expected = np.histogram2d(
        z_grid, luminosity_grid, [z_bins, edges], weights=counts.ravel() * area / 41_253
    )[0]
    found, medians = [], []
    for seed in range(SEEDS):
        chances = (counts * is_seen).ravel()
        cells = np.random.default_rng(seed).choice(len(chances), SIMULATED_ROWS, p=chances / chances.sum())
        drawn = magnitude.ravel()[cells]
        source = (
            {"flux": 10 ** (0.4 * (16.4 - drawn)), "surveys": "wise,radio"}
            if kind == "radio"
            else {"magnitude": drawn, "surveys": "sdss", "of_class": "qso"}
        )
        table = with_medians(
            model, as_arrow(agnz.simulate(model, SIMULATED_ROWS, seed=seed, z=z_grid[cells], **source))
        )
        for results, known_z in ((found, None), (medians, "medians")):
            results.append(
                agnz.lf(
                    table, model, area=area, z_bins=z_bins, luminosity_bins=edges, known_z=known_z, **options
                )
            )
    name = "Simulated radio sources, WISE" if kind == "radio" else "Simulated quasars, SDSS"
    return summary(name, found, medians, [np.where(is_cut | (expected < FEWEST), np.nan, truth)] * SEEDS)


def radio_function(log_l: np.ndarray, z: np.ndarray) -> np.ndarray:
    above = log_l - 24 - 1.5 * np.log10(1 + z)
    return 1e-5 / (10 ** (0.6 * above) + 10 ** (1.5 * above))


def quasar_function(magnitude: np.ndarray, z: np.ndarray) -> np.ndarray:
    above = -0.4 * (magnitude + 21.5) - 1.25 * z + 0.25 * z**2
    return 1e-6 / (10 ** (0.3 * above) + 10 ** (2.0 * above))


def lf_rows() -> Iterator[list[str]]:
    yield simulated_lf_row("radio", radio_function)
    yield simulated_lf_row("quasar", quasar_function)
    for survey in RADIO_LIMITS:
        yield real_lf_row(
            f"{TITLES[survey]}, left out of training", folds.without_survey("radio", survey), survey
        )
        yield real_lf_row(f"{TITLES[survey]}, in training", agnz.load("radio"), survey)


def main() -> None:
    tables = {
        "coverage": [["Sample and column", "Rows", "With scatter", "Without"], *coverage_rows()],
        "completeness": [["Quasars", "0.3 < z < 2.2", "2.2 < z < 3.5", "3.5 < z < 5"], *completeness_rows()],
        "lf": [["Sample", "Bins", "Within 0.1 dex", "Worst, dex", "Within 2 sigma"], *lf_rows()],
    }
    rewrite_tables(PAGE, tables.items())


if __name__ == "__main__":
    main()
