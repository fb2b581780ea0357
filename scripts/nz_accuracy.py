"""Measure the built-in models' N(z) errors on surveys left out in turn: `python -m scripts.nz_accuracy`.

It rewrites src/agnz/analysis/model_errors.json and the tables of docs/nz-accuracy.md.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import stats
from scipy.optimize import minimize

import agnz
from agnz.analysis import Estimate, RedshiftCounter, Run, Weighting
from agnz.analysis.absorption_survey import ASSOCIATED_KMS, FLASH, Sightlines
from agnz.analysis.stacking import MEASURED_ERRORS, ModelError, Stack, edges_within
from agnz.core.columns import floats
from agnz.models import Model, Prediction, xdqso
from scripts import SHARED
from scripts.builtin.folds import without_survey
from scripts.held_out import some_rows, wise_and_radio, with_redshifts
from scripts.pages import rewrite_tables

PAGE = Path(__file__).parents[1] / "docs" / "nz-accuracy.md"
XDQSO_FILES = SHARED / "data" / "published" / "xdqso"
REFITTED = {
    "radio": ["largess", "stripe82_vla", "g4jy", "atlas_des", "blazars"],
    "quasar": ["boss_stripe82", "stripe82_spitzer", "quasars_sdss_wise", "desi_legacy", "rosat"],
    "general": ["desi_legacy", "eboss_red_targets", "galaxies_sdss", "rosat", "boss_stripe82"],
}
# Surveys that the published models were not fitted to.
PUBLISHED = {
    "glowacki2017": ["stripe82_vla", "g4jy", "atlas_des", "blazars"],
    "xdqsoz": ["boss_stripe82", "stripe82_vla", "quasars_red"],
}
THINNED = {
    ("radio", "largess"): {
        "LARGESS x exp(-3z)": lambda z: np.exp(-3 * z),
        "LARGESS x min(z, 1)^1.5": lambda z: np.minimum(z, 1) ** 1.5,
    },
    ("general", "desi_legacy"): {
        "DESI x exp(-3z)": lambda z: np.exp(-3 * z),
        "DESI x min(z, 1)^1.5": lambda z: np.minimum(z, 1) ** 1.5,
    },
}
MOST_ROWS, MEMBER_ROWS = 3000, 500
# Only bins that hold at least this share of the sources are judged.
FILLED = 0.01
# The share of each sample's bins that two sigma must cover, and the most that errors are raised for that.
COVERED, MOST_RAISED = 0.9, 2.0
# Misses follow Student's t. Under a Gaussian, a few bins of wrong spectra would set every error.
FREEDOM = 4
SIZES = ModelError._fields[:3]


class Residuals(NamedTuple):
    """In a sample's filled bins: the misses, the variance from counting, and that of each unit error."""

    miss: np.ndarray
    counting: np.ndarray
    unit_variances: np.ndarray

    def variance(self, sizes: np.ndarray) -> np.ndarray:
        return sizes**2 @ self.unit_variances + self.counting


class Verdict(NamedTuple):
    """The stack's and the hierarchical estimate's largest gaps, and which filled bins each error covers."""

    gaps: list[float]
    covered: np.ndarray
    relative_error: np.ndarray
    path: Estimate
    true_path: float


def versions(name: str, survey: str) -> list[pa.Table]:
    """A radio survey is run on WISE and the radio flux, and again with its other bands if it has any."""
    table = with_redshifts(survey, quasars_only=name in ("quasar", "xdqsoz"))
    if name not in ("radio", "glowacki2017"):
        return [table]
    return [wise_and_radio(table), *[table] * (name == "radio" and survey != "g4jy")]


def counted(model: Model, table: pa.Table) -> Prediction:
    """Some of the rows that `nz` uses by default."""
    prediction = model.predict(some_rows(table, MOST_ROWS))
    is_extrapolated = floats(prediction.arrow["quality_flags"]).astype(int) & agnz.Quality.EXTRAPOLATED > 0
    return prediction[prediction.pdf.is_valid & ~is_extrapolated]


def stack_of(prediction: Prediction) -> tuple[Stack, np.ndarray]:
    edges = edges_within(prediction.meta["z_range"])
    probabilities = prediction.pdf.bin_probabilities(edges)
    probabilities = probabilities[prediction.pdf.is_valid]
    return Stack.of(np.ones(len(probabilities)), probabilities, probabilities), edges


def residuals(stack: Stack, edges: np.ndarray, shares: np.ndarray, counting: np.ndarray) -> Residuals:
    filled, bins = np.maximum(shares, stack.mean) >= FILLED, np.eye(len(shares))
    units = [np.diag(stack.model_covariance(edges, bins, ModelError(*unit))) for unit in np.eye(len(SIZES))]
    return Residuals((shares - stack.mean)[filled], counting[filled], np.array(units)[:, filled])


def against_truth(prediction: Prediction) -> Residuals:
    stack, edges = stack_of(prediction)
    truth = np.histogram(floats(prediction.arrow["z_spec"]), edges)[0] / len(prediction)
    return residuals(stack, edges, truth, np.diag(stack.counting_covariance()))


def among_members(model: Model, table: pa.Table) -> Iterator[Residuals]:
    """Each member's stack against that of them all, if there are several."""
    if len(members := model.members()) < 2:
        return
    stack, edges = stack_of(prediction := model.predict(table))
    photometry = prediction.origin.column_map.extract(table)
    for member in members:
        shares = np.nanmean(member.infer(photometry).pdf.bin_probabilities(edges), axis=0)
        yield residuals(stack, edges, shares, np.full(len(shares), 1e-8))


def likeliest_sizes(samples: list[Residuals]) -> np.ndarray:
    """The sizes under which the misses are likeliest. Each sample counts the same."""

    def cost(log_sizes: np.ndarray) -> float:
        variances = [each.variance(np.exp(log_sizes)) for each in samples]
        return sum(
            np.mean(np.log(v) + (FREEDOM + 1) * np.log1p(each.miss**2 / v / FREEDOM))
            for each, v in zip(samples, variances, strict=True)
        )

    return np.exp(minimize(cost, np.log([0.5, 0.3, 0.02]), method="Nelder-Mead").x)


def fit_sizes(misses: list[Residuals], spreads: list[Residuals]) -> np.ndarray:
    """The likeliest sizes, raised until they hold on every sample: a user has only one, perhaps the worst."""
    sizes = np.hypot(likeliest_sizes(misses), likeliest_sizes(spreads) if spreads else 0.0)
    for factor in np.arange(1, MOST_RAISED, 0.05):
        if all(np.mean(each.miss**2 < 4 * each.variance(factor * sizes)) >= COVERED for each in misses):
            break
    return factor * sizes


def judge(prediction: Prediction, error: ModelError) -> Verdict:
    run, z = Run(prediction), floats(prediction.arrow["z_spec"])
    weighting = Weighting(run, pure=run.redshift_classes != run.classes)
    counter, sightlines = RedshiftCounter(run, weighting), Sightlines(run.z_range, FLASH, ASSOCIATED_KMS)
    run.feed(counter)
    for measured in run.map(lambda rows: sightlines.measure(rows, weighting.weigh(rows))[1]):
        sightlines.add(measured)
    result = counter.result(error=error)
    truth, fit = np.histogram(z, result.edges)[0] / len(z), result.hierarchical
    miss, filled = np.abs(result.stacked - truth), truth >= FILLED
    counting = np.sqrt(result.stacked_error**2 - result.model_error**2)
    covered = [miss <= 2 * counting, miss <= result.stacked_error, miss <= 2 * result.stacked_error]
    covered.append((fit.lo95 <= truth) & (truth <= fit.hi95) if fit else np.full(len(truth), np.nan))
    return Verdict(
        [np.abs(np.cumsum(each - truth)).max() for each in (result.stacked, fit.mean if fit else np.nan)],
        np.array(covered)[:, filled],
        (result.stacked_error / result.stacked)[filled],
        sightlines.totals(error)[0],
        sightlines.at(z)[:, 0].sum(),
    )


def share(hits: np.ndarray) -> str:
    return f"{np.mean(hits):.0%}".replace("nan%", "-")


def summary_line(name: str, verdicts: list[Verdict]) -> list[str]:
    covered = np.hstack([each.covered for each in verdicts])
    paths = sum(abs(each.path.value - each.true_path) <= 2 * each.path.error for each in verdicts)
    typical = np.median(np.concatenate([each.relative_error for each in verdicts]))
    return [
        f"`{name}`",
        str(covered.shape[1]),
        f"{typical:.0%}",
        *map(share, covered),
        f"{paths} of {len(verdicts)}",
    ]


def measure(name: str, surveys: list[str]) -> tuple[np.ndarray, list[Verdict], list[list[str]]]:
    """A model's errors, their verdict on each sample, and the lines of the table of gaps."""
    if name in REFITTED:
        models = {survey: without_survey(name, survey) for survey in surveys}
    else:
        published = xdqso.load(name, directory=XDQSO_FILES) if name == "xdqsoz" else agnz.load(name)
        models = dict.fromkeys(surveys, published)
    samples = [(survey, table) for survey in surveys for table in versions(name, survey)]
    predictions = [(survey, counted(models[survey], table)) for survey, table in samples]
    misses = [(survey, against_truth(prediction)) for survey, prediction in predictions]
    spreads = [
        (survey, each)
        for survey, table in (samples if name in REFITTED else ())
        for each in among_members(models[survey], some_rows(table, MEMBER_ROWS))
    ]

    def sizes(without: str = "") -> np.ndarray:
        parts = ([each for survey, each in part if survey != without] for part in (misses, spreads))
        # Sizes from a few surveys are uncertain themselves. Each shows about two independent broad errors.
        return fit_sizes(*parts) * stats.t.ppf(stats.norm.cdf(2), 2 * len(set(surveys) - {without})) / 2

    # Each survey is judged by errors that were measured without it.
    errors = {survey: ModelError(*sizes(without=survey)) for survey in surveys}
    verdicts = [judge(prediction, errors[survey]) for survey, prediction in predictions]
    gaps = {"Whole surveys": np.mean([each.gaps for each in verdicts], axis=0)} if name in REFITTED else {}
    for (survey, prediction), verdict in zip(predictions, verdicts, strict=True):
        path = f"path {verdict.path.value:.0f} +- {verdict.path.error:.0f}, truly {verdict.true_path:.0f}"
        print(survey, len(prediction), *summary_line(name, [verdict]), path, np.round(verdict.gaps, 3))
    for survey in surveys:
        for words, chance in THINNED.get((name, survey), {}).items():
            table = versions(name, survey)[0]
            odds = chance(floats(table["z_spec"]))
            kept = table.filter(np.random.default_rng(1).random(len(odds)) < odds / odds.max())
            gaps[words] = judge(counted(models[survey], kept), errors[survey]).gaps
    lines = [[f"`{name}`", words, *(f"{gap:.3f}" for gap in both)] for words, both in gaps.items()]
    return sizes(), verdicts, lines


def main() -> None:
    measured, summaries, thinned = {}, [], []
    for name, surveys in (REFITTED | PUBLISHED).items():
        measured[name], verdicts, lines = measure(name, surveys)
        summaries.append(summary_line(name, verdicts))
        thinned += lines
    measured["other"] = np.max([measured[name] for name in REFITTED], axis=0)
    record = {
        name: dict(zip(SIZES, sizes.round(3).tolist(), strict=True)) for name, sizes in measured.items()
    }
    Path(str(MEASURED_ERRORS)).write_text(json.dumps(record, indent=2) + "\n")
    coverage = [
        "Model",
        "Bins",
        "Typical error",
        "Counting alone, 2 sigma",
        "1 sigma",
        "2 sigma",
        "Hierarchical, 95%",
        "Paths, 2 sigma",
    ]
    gap_headers = ["Model", "Sample", "Stacked", "Hierarchical"]
    rewrite_tables(PAGE, [("coverage", [coverage, *summaries]), ("gaps", [gap_headers, *thinned])])


if __name__ == "__main__":
    main()
