"""Rewrite the tables of docs/nz-accuracy.md: `python -m scripts.nz_accuracy`."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

import agnz
from agnz.catalogue import as_arrow
from agnz.core.columns import floats
from scripts.builtin.folds import fold_model
from scripts.held_out import DOCS, WISE_AND_RADIO, columns, held_out_radio, in_folds, labelled
from scripts.pages import rewrite_tables

REPEATS, SAMPLE_ROWS, PARENT_ROWS = 20, 1000, 100_000
# Coverage is judged in the bins that hold at least this share of the sources.
FILLED = 0.01
HEADERS = [
    "Sample",
    "Rows",
    "Prior",
    "Medians",
    "Stacked",
    "Hierarchical",
    "In 68%",
    "In 95%",
    "Stacked, in 95%",
]


def score(model, table: pa.Table, population: tuple[np.ndarray, np.ndarray] | None = None):
    """The four gaps, and for each filled bin whether it is in each interval."""
    prediction = model.predict(table)
    result = agnz.nz(prediction, include="extrapolated", pure=bool(model.redshift_class))
    z, weights = population or (floats(table["z_spec"]), prediction.pdf.is_valid * 1.0)
    truth, fit = np.histogram(z, result.edges, weights=weights)[0] / weights.sum(), result.hierarchical
    estimates = result.prior, result.medians, result.stacked, fit.mean
    inside = [
        (fit.lo68 <= truth) & (truth <= fit.hi68),
        (fit.lo95 <= truth) & (truth <= fit.hi95),
        np.abs(result.stacked - truth) <= 2 * result.stacked_error,
    ]
    return [np.abs(np.cumsum(each - truth)).max() for each in estimates], np.array(inside)[:, truth >= FILLED]


def line(name: str, rows: int, gaps, inside: np.ndarray) -> list[str]:
    return [
        name,
        f"{rows:,}",
        *(f"{gap:.3f}" for gap in gaps),
        *(f"{share:.0%}" for share in inside.mean(axis=1)),
    ]


def simulated_lines(rng: np.random.Generator):
    parents = {
        "radio": agnz.simulate("radio", PARENT_ROWS, bands=["w1", "w2", "w3", "w4", "radio"]),
        "quasar": agnz.simulate("quasar", PARENT_ROWS, bands=[*"ugriz"], class_fractions={"qso": 0.999}),
    }
    for name, words, chance in [
        ("radio", "no shift", np.ones_like),
        ("radio", "higher: min(z, 1.5)^1.5", lambda z: np.minimum(z, 1.5) ** 1.5),
        ("radio", "lower: exp(-4z)", lambda z: np.exp(-4 * z)),
        ("radio", "only 0.4 < z < 1", lambda z: 1.0 * ((z > 0.4) & (z < 1))),
        ("quasar", "no shift", np.ones_like),
        ("quasar", "z = 2.7 +- 0.6", lambda z: np.exp(-0.5 * ((z - 2.7) / 0.6) ** 2)),
        ("quasar", "lower: exp(-1.5z)", lambda z: np.exp(-1.5 * z)),
    ]:
        model, parent = agnz.load(name), as_arrow(parents[name])
        z = np.nan_to_num(floats(parent["z_spec"]))
        weights = chance(z) * (z > 0)
        picks = rng.choice(len(z), (REPEATS, SAMPLE_ROWS), p=weights / weights.sum())
        gaps, inside = zip(*(score(model, parent.take(rows), (z, weights)) for rows in picks), strict=True)
        yield line(f"`{name}`, {words}", SAMPLE_ROWS, np.mean(gaps, axis=0), np.hstack(inside))


def thin(table: pa.Table, chance, rng: np.random.Generator) -> pa.Table:
    weights = chance(floats(table["z_spec"]))
    return table.filter(rng.random(len(table)) < weights / weights.max())


def radio_samples(folds: list[int], rng: np.random.Generator) -> dict[str, pa.Table]:
    largess, stripe82, g4jy, atlas = (
        columns(in_folds(name, *folds), WISE_AND_RADIO)
        for name in ("largess", "stripe82_vla", "g4jy", "atlas")
    )
    colour = floats(largess["w1mpro"]) - floats(largess["w2mpro"])
    return {
        "LARGESS, thinned by min(z, 1)^1.5": thin(largess, lambda z: np.minimum(z, 1) ** 1.5, rng),
        "LARGESS, thinned by exp(-3z)": thin(largess, lambda z: np.exp(-3 * z), rng),
        "LARGESS": largess,
        "LARGESS, W1 > 15": largess.filter(floats(largess["w1mpro"]) > 15),
        "LARGESS, over 20 mJy": largess.filter(floats(largess["radio_flux_mjy"]) > 20),
        "LARGESS, W1 - W2 > 0.8": largess.filter(colour > 0.8),
        "LARGESS, W1 - W2 < 0.3": largess.filter(colour < 0.3),
        "Stripe 82 VLA": stripe82,
        "G4Jy": g4jy,
        "ATLAS": atlas,
    }


def quasar_samples(fold: int, rng: np.random.Generator) -> dict[str, pa.Table]:
    dr5 = in_folds("dr5q", fold)
    return {
        "DR5 quasars, thinned by exp(-1.5z)": thin(dr5, lambda z: np.exp(-1.5 * z), rng),
        "DR5 quasars, thinned by min(z, 3)^2": thin(dr5, lambda z: np.minimum(z, 3) ** 2, rng),
        "DR5 quasars": dr5,
        "BOSS quasars": labelled(in_folds("boss_stripe82", fold), "QSO"),
    }


def real_lines(runs):
    """A line for each sample of the (model, samples) `runs`, averaged over those that have it."""
    scores = defaultdict(list)
    for model, samples in runs:
        for name, table in samples.items():
            scores[name].append((len(table), *score(model, table)))
    scores["All"] = [each for found in scores.values() for each in found]
    for name, found in scores.items():
        rows, gaps, inside = zip(*found, strict=True)
        yield line(name, round(np.mean(rows)), np.mean(gaps, axis=0), np.hstack(inside))


def main() -> None:
    rng = np.random.default_rng(1)
    tuned = [
        (held_out_radio(), radio_samples([0, 1], rng)),
        (fold_model("quasar", 0), quasar_samples(0, rng)),
    ]
    fresh = [(fold_model("radio", fold), radio_samples([fold], rng)) for fold in (2, 3, 4)]
    fresh.append((fold_model("quasar", 1), quasar_samples(1, rng)))
    lines = {"fresh": real_lines(fresh), "tuned": real_lines(tuned), "simulated": simulated_lines(rng)}
    rewrite_tables(DOCS / "nz-accuracy.md", ((name, [HEADERS, *rows]) for name, rows in lines.items()))


if __name__ == "__main__":
    main()
