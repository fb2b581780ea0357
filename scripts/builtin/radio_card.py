"""The held-out figures of the `radio` model."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from agnz.models import glowacki
from agnz.photometry import SDSS, WISE
from agnz.training.rows import sky_fold
from benchmarks.harness import SHARED
from scripts.builtin.folds import Answers, fold_model, only, percent, refitted, without
from scripts.builtin.radio import REQUEST, SURVEYS
from scripts.builtin.surveys import training_rows
from scripts.pages import Table

AGN = ("lerg", "herg", "qso")
SAMPLES = {
    "LARGESS AGN, WISE": ("largess", WISE),
    "LARGESS AGN, WISE, g and i": ("largess", (*WISE, "g", "i")),
    "Stripe 82, WISE and radio": ("stripe82_vla", (*WISE, "radio")),
    "G4Jy, WISE and radio": ("g4jy", (*WISE, "radio")),
    "ATLAS, WISE and radio": ("atlas", (*WISE, "radio")),
    "LARGESS AGN, W1 and W2": ("largess", WISE[:2]),
    "Stripe 82, all bands": ("stripe82_vla", (*WISE, "radio", *SDSS)),
}


@cache
def ours(fold: int):
    return fold_model("radio", fold)


@cache
def papers(fold: int):
    sample = glowacki.read_largess(SHARED / "data" / "radio" / "largess.parquet")
    return glowacki.fit("glowacki2017", sample[sky_fold(sample.ra) != fold])


def radio_tables() -> Iterator[Table]:
    surveys = {name: training_rows(name, REQUEST) for name in SURVEYS}
    agn = surveys | {"largess": surveys["largess"][np.isin(surveys["largess"].label, AGN)]}
    samples = {title: only(agn[name], bands) for title, (name, bands) in SAMPLES.items()}
    found = {title: Answers.of(ours, rows) for title, rows in samples.items()}

    table = [["Sample", "Rows", "Scatter", "Paper's", "Outliers", "Paper's", "Coverage", "Paper's"]]
    for title, own in found.items():
        paper = Answers.of(papers, samples[title])
        pairs = [
            (getattr(own, n), getattr(paper, n) if len(paper) else "-")
            for n in ("scatter", "outliers", "coverage")
        ]
        table.append([title, f"{len(own):,}", *(cell for pair in pairs for cell in pair)])
    yield "redshifts", table

    wise = samples["LARGESS AGN, WISE"]
    equal = cache(lambda fold: ours(fold).with_priors(class_fractions="equal"))
    classifiers = {
        "`glowacki2017`": Answers.of(papers, wise),
        "`radio`, WISE": found["LARGESS AGN, WISE"],
        "`radio`, WISE, equal class fractions": Answers.of(equal, wise),
        "`radio`, WISE, g and i": found["LARGESS AGN, WISE, g and i"],
    }
    header = ["Model", "Right class", "LERG recall", "HERG recall", "QSO recall", "Log loss"]
    yield "classes", [header, *([title, *class_scores(answers)] for title, answers in classifiers.items())]

    table = [["Rows", "Number", "Scatter", "Outliers", "Coverage"]]
    for low, high in [(0, 13), (13, 14), (14, 15), (15, 16), (16, 20)]:
        w1 = wise.photometry.magnitude("w1", "vega")[0]
        span = f"W1 < {high}" if not low else f"W1 > {low}" if high == 20 else f"{low} < W1 < {high}"
        table.append(
            [
                f"LARGESS AGN, WISE, {span}",
                *redshift_scores(Answers.of(ours, wise[(w1 >= low) & (w1 < high)])),
            ]
        )
    everything = type(wise).concatenate(list(surveys.values()))
    thinned = without(everything, np.random.default_rng(0).random(everything.photometry.flux.shape) < 0.3)
    table.append(
        [
            "All four surveys, each band dropped with probability 0.3",
            *redshift_scores(Answers.of(ours, thinned)),
        ]
    )
    yield "calibration", table

    groups = Answers.of(ours, only(everything, (*WISE, "radio"))).by_flag()
    yield "flags", [["Flag", *table[0][1:]], *([flag, *redshift_scores(answers)] for flag, answers in groups)]

    table = [["Survey left out", "Rows", "Scatter", "Outliers", "Coverage"]]
    for name, rows in agn.items():
        model = refitted("radio", f"without-{name}", lambda table, _, name=name: table == name)
        table.append(
            [name, *redshift_scores(Answers.of(lambda _, model=model: model, only(rows, (*WISE, "radio"))))]
        )
    yield "unseen", table


def redshift_scores(answers: Answers) -> list[str]:
    return [f"{len(answers):,}", answers.scatter, answers.outliers, answers.coverage]


def class_scores(answers: Answers) -> list[str]:
    """Among the three classes of AGN."""
    truth = np.array([AGN.index(label) for label in answers.label])
    shares = answers.probabilities[:, :3] / answers.probabilities[:, :3].sum(axis=1, keepdims=True)
    is_right = shares.argmax(axis=1) == truth
    log_loss = -np.log(np.maximum(shares[np.arange(len(truth)), truth], 1e-15)).mean()
    return [percent(is_right), *(percent(is_right[truth == k]) for k in range(3)), f"{log_loss:.3f}"]
