"""Rewrite the tables of docs/luminosities.md: `python -m scripts.luminosity_accuracy`.

Every real row is judged by a model that was fitted without its fold, or without its whole survey.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from astropy.cosmology import Planck18

import agnz
from agnz.analysis.selection_function import read_completeness
from agnz.catalogue import as_arrow
from agnz.core.columns import floats, from_numpy
from agnz.models import Model
from agnz.models.luminosity import Distances, k_correction
from agnz.photometry import BANDS, ReadOptions, quoted_magnitudes, resolve
from scripts.builtin.folds import fold_model, without_survey
from scripts.builtin.tables import FOLDS
from scripts.held_out import in_fold, some_rows, wise_and_radio, with_redshifts, without_wise
from scripts.pages import rewrite_tables

PAGE = Path(__file__).parents[1] / "docs" / "luminosities.md"
# Each survey's limit in mJy, and its other bands. The area cancels from every ratio here.
RADIO_SURVEYS = {"stripe82_vla": (0.5, "SDSS"), "atlas_des": (0.1, "DES, IRAC")}
TITLES = {
    "largess": "LARGESS",
    "stripe82_vla": "Stripe 82",
    "atlas_des": "ATLAS",
    "dr5q": "SDSS DR5",
    "boss_stripe82": "BOSS",
    "desi_legacy": "DESI",
}
# One binning has few bins of 30 sources, so several are pooled: redshift edges, and the width in dex.
BINNINGS = [([0.01, 0.3, 0.6, 1, 2], 0.4), ([0.05, 0.2, 0.4, 0.7, 1, 3], 0.5), ([0.01, 0.5, 1, 3], 0.5)]
FEWEST, SIMULATED_ROWS, SEEDS, MOST_ROWS = 30, 4000, 3, 3000


def unseen(name: str, survey: str) -> tuple[Model, pa.Table]:
    """A model that has seen none of the survey; or for the largest, none of the fifth that is returned."""
    table = with_redshifts(survey, quasars_only=name == "quasar")
    if survey in ("dr5q", "largess"):
        return fold_model(name, 0), some_rows(in_fold(table, 0), MOST_ROWS)
    return without_survey(name, survey), some_rows(table, MOST_ROWS)


def coverage_rows() -> Iterator[list[str]]:
    for name, surveys, column in [
        ("radio", ["largess", "stripe82_vla", "atlas_des"], "log_l_radio"),
        ("quasar", ["dr5q", "boss_stripe82", "desi_legacy"], "abs_mag_1450"),
    ]:
        for survey in surveys:
            model, table = unseen(name, survey)
            table = wise_and_radio(table) if name == "radio" else table
            found, truth = (model.predict(table, luminosity=True, known_z=z).arrow for z in (None, "z_spec"))
            low, high = (floats(found[f"{column}_{end}68"]) for end in ("lo", "hi"))
            central = floats(truth[column])
            # A spectrum gives only the redshift, so the rest of the true value's scatter is simulated.
            deviates = np.random.default_rng(0).standard_normal((20, len(table)))
            scattered = central + (floats(truth[f"{column}_hi68"]) - central) * deviates
            shares = (
                np.mean((low < true) & (true < high), where=np.isfinite(low + true))
                for true in (scattered, central)
            )
            yield [f"{TITLES[survey]}, `{column}`", f"{len(table):,}", *(f"{share:.0%}" for share in shares)]


def completeness_rows() -> Iterator[list[str]]:
    """The simulated share is that of the cells in which the real quasars lie."""
    for survey, band in [("dr5q", "i"), ("boss_stripe82", "i"), ("desi_legacy", "decam_r")]:
        model, table = unseen("quasar", survey)
        table = without_wise(table) if band == "i" else table
        z = floats(table["z_spec"])
        magnitude = quoted_magnitudes(resolve(table, model.request, ReadOptions()).extract(table), band)
        numbered = table.append_column("row", from_numpy(np.arange(len(table))))
        is_selected = np.isin(np.arange(len(table)), agnz.select(numbered, model).table["row"])
        bins = {"z_bins": np.arange(3, 51) / 10, "magnitude_bins": np.arange(34, 47) / 2}
        grid = agnz.completeness(model, like=table, band=band, sources=30, **bins)
        simulated, cells = read_completeness(grid, band)(z, magnitude, 0.0), []
        for low, high in pairwise([0.3, 2.2, 3.5, 5.0]):
            rows = (z >= low) & (z < high) & np.isfinite(simulated)
            cell = f"{simulated[rows].mean():.0%} / {is_selected[rows].mean():.0%} ({rows.sum():,})"
            cells.append(cell if rows.sum() >= FEWEST else "-")
        yield [TITLES[survey], *cells]


def estimates(model: Model, table: pa.Table, **options: Any) -> np.ndarray:
    """(4, bins): phi, its error from counting, the rest of its error, and phi from median redshifts."""
    table = table.append_column("medians", model.predict(table).arrow["z_median"])
    found, medians = (agnz.lf(table, model, known_z=z, **options) for z in (None, "medians"))
    rest = np.sqrt(np.maximum(found.error**2 - found.poisson_error**2, 0))
    return np.reshape([found.phi[0], found.poisson_error[0], rest[0], medians.phi[0]], (4, -1))


def summary(name: str, found: list[np.ndarray], truths: list[np.ndarray]) -> list[str]:
    """`found` are `estimates`, and `truths` are NaN in the bins that are not judged."""
    truth = np.concatenate(truths, axis=None)
    is_judged = np.isfinite(truth)
    phi, counting, rest, by_medians = np.hstack(found)[:, is_judged] / truth[is_judged]
    offset, median_offset = abs(np.log10(np.maximum([phi, by_medians], 0.1)))
    return [
        name,
        str(is_judged.sum()),
        f"{np.sqrt(np.mean(offset**2)):.2f} ({np.sqrt(np.mean(median_offset**2)):.2f})",
        f"{np.mean(offset < 0.1):.0%} ({np.mean(median_offset < 0.1):.0%})",
        f"{offset.max():.2f} ({median_offset.max():.2f})",
        f"{np.mean(abs(phi - 1) < 2 * np.hypot(counting, rest)):.0%}",
    ]


def real_lf_row(name: str, parts: list[tuple[Model, pa.Table]], limit: float) -> list[str]:
    """The survey comes in parts, each with a model that has not seen it. Their densities add."""
    found, truths = [], []
    whole = pa.concat_tables(table for _, table in parts)
    for z_bins, width in BINNINGS:
        options = {
            "area": 1,
            "flux_limit": limit,
            "z_bins": z_bins,
            "luminosity_bins": np.arange(20, 29, width),
        }
        each = np.array([estimates(model, table, **options) for model, table in parts])
        found.append(each.sum(axis=0))
        found[-1][1] = np.linalg.norm(each[:, 1], axis=0)
        known = agnz.lf(whole, parts[0][0], known_z="z_spec", **options)
        truths.append(np.where(known.sources[0] >= FEWEST - 1e-3, known.phi[0], np.nan))
    return summary(name, found, truths)


def simulated_lf_row(kind: str, phi: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> list[str]:
    """Sources are drawn from `phi`, and given the model's photometry at their redshift and brightness."""
    model, distances = agnz.load(kind), Distances(Planck18)
    shells = np.linspace(0.01, 3 if kind == "radio" else 5, 1000)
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
    found = []
    for seed in range(SEEDS):
        chances = (counts * is_seen).ravel()
        cells = np.random.default_rng(seed).choice(len(chances), SIMULATED_ROWS, p=chances / chances.sum())
        drawn = magnitude.ravel()[cells]
        source = (
            {"flux": 10 ** (0.4 * (16.4 - drawn)), "surveys": "wise,radio"}
            if kind == "radio"
            else {"magnitude": drawn, "surveys": "sdss", "of_class": "qso"}
        )
        table = as_arrow(agnz.simulate(model, SIMULATED_ROWS, seed=seed, z=z_grid[cells], **source))
        found.append(estimates(model, table, area=area, z_bins=z_bins, luminosity_bins=edges, **options))
    name = "Simulated radio sources, WISE" if kind == "radio" else "Simulated quasars, SDSS"
    return summary(name, found, [np.where(is_cut | (expected < FEWEST), np.nan, truth)] * SEEDS)


def radio_function(log_l: np.ndarray, z: np.ndarray) -> np.ndarray:
    above = log_l - 24 - 1.5 * np.log10(1 + z)
    return 1e-5 / (10 ** (0.6 * above) + 10 ** (1.5 * above))


def quasar_function(magnitude: np.ndarray, z: np.ndarray) -> np.ndarray:
    above = -0.4 * (magnitude + 21.5) - 1.25 * z + 0.25 * z**2
    return 1e-6 / (10 ** (0.3 * above) + 10 ** (2.0 * above))


def lf_rows() -> Iterator[list[str]]:
    yield simulated_lf_row("radio", radio_function)
    yield simulated_lf_row("quasar", quasar_function)
    for survey, (limit, others) in RADIO_SURVEYS.items():
        model, table = unseen("radio", survey)
        by_fold = [(fold_model("radio", fold), wise_and_radio(in_fold(table, fold))) for fold in range(FOLDS)]
        yield real_lf_row(f"{TITLES[survey]}, WISE, by fifths", by_fold, limit)
        yield real_lf_row(f"{TITLES[survey]}, WISE, unseen", [(model, wise_and_radio(table))], limit)
        yield real_lf_row(f"{TITLES[survey]}, WISE, {others}, unseen", [(model, table)], limit)


def main() -> None:
    tables = {
        "coverage": [["Sample and column", "Rows", "With scatter", "Without"], *coverage_rows()],
        "completeness": [["Quasars", "0.3 < z < 2.2", "2.2 < z < 3.5", "3.5 < z < 5"], *completeness_rows()],
        "lf": [["Sample", "Bins", "RMS, dex", "Within 0.1 dex", "Worst", "Within 2 sigma"], *lf_rows()],
    }
    rewrite_tables(PAGE, tables.items())


if __name__ == "__main__":
    main()
