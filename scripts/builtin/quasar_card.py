"""The held-out figures of the `quasar` model."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from sklearn.metrics import roc_auc_score

from agnz.models.relative_flux import I_MAX, I_MIN, i_magnitude
from agnz.photometry import SDSS
from agnz.training.rows import TrainingRows
from scripts.builtin.field import field_table
from scripts.builtin.folds import Answers, fold_model, only, percent, without
from scripts.builtin.quasar import REQUEST, published
from scripts.builtin.surveys import training_rows
from scripts.pages import Table


@cache
def ours(fold: int):
    return fold_model("quasar", fold)


@cache
def with_luminosity_function(fold: int):
    return ours(fold).with_priors(redshift_prior="luminosity-function")


MODELS = {
    "`quasar`": ours,
    "luminosity function": with_luminosity_function,
    "`xdqsoz`": lambda _: published("xdqsoz"),
}


def is_comparable(rows: TrainingRows) -> np.ndarray:
    i = i_magnitude(rows.photometry)
    return (i >= I_MIN) & (i < I_MAX) & ((rows.z > 0.3) | (rows.label == "star"))


def quasar_tables() -> Iterator[Table]:
    names = ("dr5q", "boss_stripe82", "stripe82_vla", "dr7_stars", "high_z", "dr7q_galex")
    tables = {name: training_rows(name, REQUEST) for name in names}
    dr5q, boss, vla, stars = (tables[name][is_comparable(tables[name])] for name in names[:4])
    with_wise = dr5q[np.isfinite(dr5q.photometry.only(["w1"]).flux[0])]
    samples = {
        "DR5 with WISE": with_wise,
        "DR5, ugriz": only(dr5q, SDSS),
        "BOSS Stripe 82": boss[boss.label == "qso"],
        "Stripe 82 VLA, ugriz and WISE": vla[vla.label == "qso"],
    }
    header = ["Rows", "Within 0.1", "Within 0.3", "Outliers", "Coverage"]
    rows = [
        [title if name == "`quasar`" else "", name, *scores(Answers.of(model, sample))]
        for title, sample in samples.items()
        for name, model in MODELS.items()
    ]
    yield "redshifts", [["Sample", "Model or prior", *header], *rows]

    def p_quasar(sample: TrainingRows, figure) -> list[str]:
        answers = [Answers.of(model, sample) for model in MODELS.values()]
        return [figure(each.probabilities[:, 0], each.label) for each in answers]

    yield (
        "classes",
        [
            ["Test", *MODELS],
            [
                "BOSS, quasars against stars: ROC area",
                *p_quasar(boss, lambda p, label: f"{roc_auc_score(label == 'qso', p):.3f}"),
            ],
            ["DR5 quasars with WISE: P > 0.8", *p_quasar(with_wise, lambda p, _: percent(p > 0.8))],
            ["DR7 spectroscopic stars: P > 0.5", *p_quasar(stars, lambda p, _: percent(p > 0.5))],
        ],
    )
    yield "field", field_table()

    real = TrainingRows.concatenate([only(dr5q, SDSS), samples["BOSS Stripe 82"]])
    i, rng = i_magnitude(real.photometry), np.random.default_rng(0)
    groups = {
        f"DR5 (ugriz) and BOSS, {low} < i < {high}": real[(i >= low) & (i < high)]
        for low, high in [(I_MIN, 19), (19, 20), (20, 21), (21, I_MAX)]
    }
    for title in ("DR5 with WISE", "BOSS Stripe 82"):
        is_dropped = rng.random(samples[title].photometry.flux.shape) < 0.3
        groups[f"{title}, each band dropped with probability 0.3"] = without(samples[title], is_dropped)
    whole = tables["dr5q"]
    groups["DR5, i < 17.75"] = whole[i_magnitude(whole.photometry) < I_MIN]
    groups["DR5, z < 0.3"] = whole[whole.z <= 0.3]
    groups["AGN at z > 4"], groups["DR7 with GALEX"] = tables["high_z"], tables["dr7q_galex"]
    yield (
        "calibration",
        [["Sample", *header], *([title, *scores(Answers.of(ours, rows))] for title, rows in groups.items())],
    )

    quasars = TrainingRows.concatenate([rows[rows.label == "qso"] for rows in tables.values()])
    yield (
        "flags",
        [
            ["Flag", *header],
            *([flag, *scores(answers)] for flag, answers in Answers.of(ours, quasars).by_flag()),
        ],
    )


def scores(answers: Answers) -> list[str]:
    return [
        f"{len(answers):,}",
        answers.peak_within(0.1),
        answers.peak_within(0.3),
        answers.outliers,
        answers.coverage,
    ]
