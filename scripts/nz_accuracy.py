"""Measure the N(z) estimates and rewrite docs/nz-accuracy.md: `python -m scripts.nz_accuracy`."""

import numpy as np
import pyarrow as pa

import agnz
from agnz.catalogue import as_arrow
from agnz.core.columns import floats
from scripts.builtin.folds import fold_model
from scripts.held_out import DOCS, WISE_AND_RADIO, columns, held_out_radio, in_folds, labelled, markdown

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

PAGE = """# How close the N(z) estimates come

`python -m scripts.nz_accuracy` writes this page. [The radio page](radio-nz.md) explains the estimates.

Each figure under Prior, Medians, Stacked and Hierarchical is the largest gap between that cumulative
distribution and the true one, at the default bins' edges; 0 is perfect. The last three columns are the share
of bins whose true value lies in the hierarchical 68% and 95% intervals, and within two sampling errors of the
stack. Only bins with at least 1% of the sources count. Extrapolated rows are included, and quasar samples
are run with `--pure`.

## Simulated samples with a shifted N(z)

Sources are drawn from the model, then kept with a probability that depends on redshift alone. Each row is the
mean over {repeats} samples, and the truth is the population's N(z). `radio` has WISE and the radio flux;
`quasar` has SDSS alone.

{simulated}

## Real held-out samples

`radio` is refitted without sky folds 0 and 1, and `quasar` without fold 0; these are the rows of those folds.
The truth is each sample's own histogram of spectroscopic redshifts.

Thinned by redshift, which is the case that the hierarchical estimate is for:

{thinned}

As observed, or cut by brightness. Such samples were selected by their photometry, so the stack needs no
correction, and the most that the hierarchical estimate can do is to leave it alone:

{observed}

Over all the real samples, {covered68:.0%} of bins lie in the 68% interval and {covered95:.0%} in the 95% one.
The hierarchical estimate is furthest off for {worst}. It reads any colours that are unlike the model's as a
shift in redshift, so look for the cause wherever it differs much from the stack.
"""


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


def real_samples(rng: np.random.Generator):
    radio, quasar = held_out_radio(), fold_model("quasar", 0)
    largess, stripe82, g4jy, atlas = (
        columns(in_folds(name, 2), WISE_AND_RADIO) for name in ("largess", "stripe82_vla", "g4jy", "atlas")
    )
    dr5 = in_folds("dr5q", 1)

    def thin(table: pa.Table, chance) -> pa.Table:
        weights = chance(floats(table["z_spec"]))
        return table.filter(rng.random(len(table)) < weights / weights.max())

    thinned = {
        "LARGESS, min(z, 1)^1.5": (radio, thin(largess, lambda z: np.minimum(z, 1) ** 1.5)),
        "LARGESS, exp(-3z)": (radio, thin(largess, lambda z: np.exp(-3 * z))),
        "DR5 quasars, exp(-1.5z)": (quasar, thin(dr5, lambda z: np.exp(-1.5 * z))),
        "DR5 quasars, min(z, 3)^2": (quasar, thin(dr5, lambda z: np.minimum(z, 3) ** 2)),
    }
    observed = {
        "LARGESS": (radio, largess),
        "LARGESS, W1 > 15": (radio, largess.filter(floats(largess["w1mpro"]) > 15)),
        "LARGESS, over 20 mJy": (radio, largess.filter(floats(largess["radio_flux_mjy"]) > 20)),
        "Stripe 82 VLA": (radio, stripe82),
        "G4Jy": (radio, g4jy),
        "ATLAS": (radio, atlas),
        "DR5 quasars": (quasar, dr5),
        "BOSS quasars": (quasar, labelled(in_folds("boss_stripe82", 1), "QSO")),
    }
    return thinned, observed


def main() -> None:
    rng = np.random.default_rng(0)
    simulated, tables, scores = markdown(HEADERS, simulated_lines(rng)), [], {}
    for samples in real_samples(rng):
        scores |= {name: score(*sample) for name, sample in samples.items()}
        tables.append(
            markdown(HEADERS, (line(name, len(rows), *scores[name]) for name, (_, rows) in samples.items()))
        )
    covered68, covered95, _ = np.hstack([inside for _, inside in scores.values()]).mean(axis=1)
    page = PAGE.format(
        repeats=REPEATS,
        simulated=simulated,
        thinned=tables[0],
        observed=tables[1],
        covered68=covered68,
        covered95=covered95,
        worst=max(scores, key=lambda name: scores[name][0][-1]),
    )
    (DOCS / "nz-accuracy.md").write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
