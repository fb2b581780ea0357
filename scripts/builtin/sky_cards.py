"""The held-out figures of the `quasar` and `general` models."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from sklearn.metrics import roc_auc_score

import agnz
from agnz.photometry import BANDS, SDSS
from scripts import SHARED
from scripts.builtin.answers import SCORES, Answers, HeldOut, beside_photo_z, only, percent
from scripts.builtin.counts import published
from scripts.builtin.field import Field, is_in_published_range
from scripts.builtin.pool import LEGACY, bands_of
from scripts.builtin.tables import Rows, read_rows
from scripts.pages import Table

WISE = ("w1", "w2")
LEGACY_WISE = (*LEGACY, "decam_i", *bands_of("bass"), *WISE)
REDSHIFT_BINS = [(0.3, 1), (1, 2.2), (2.2, 2.5), (2.5, 3), (3, 3.5), (3.5, 4), (4, 5.5)]


def comparable(name: str) -> Rows:
    """The rows in XDQSOz's range, with no evidence but their photometry."""
    rows = read_rows(name)
    return only(rows[is_in_published_range(rows) & ~(rows.z <= 0.3)], (*SDSS, *bands_of("wise")))


def xdqsoz_beside(ours: HeldOut) -> HeldOut:
    return lambda fold: ours(fold) and published("xdqsoz")


def ps1_sample() -> Rows:
    return only(read_rows("quasars_ps1_gaia"), (*bands_of("ps1"), *WISE))


def survey_redshifts(ours: HeldOut, without_ps1: HeldOut) -> Table:
    bright = read_rows("quasars_ps1_gaia")
    samples = {
        "Bright quasars: Pan-STARRS, W1, W2": ps1_sample(),
        "The same: Gaia, W1, W2": only(bright, (*bands_of("gaia"), *WISE)),
        "The same: Pan-STARRS, Gaia, W1, W2": only(bright, (*bands_of("ps1", "gaia"), *WISE)),
        "DESI quasars: Legacy grz, W1, W2": only(read_rows("desi_legacy").of("qso"), LEGACY_WISE, "extended"),
        "Quasars at z > 4.5: Legacy griz, some WISE": read_rows("quasars_high_z_legacy"),
        "Reddened quasars: ugriz, UKIDSS, WISE": read_rows("quasars_red"),
        "DR7 quasars: ugriz, GALEX": read_rows("dr7q_galex"),
    }
    dr5q = read_rows("dr5q")
    samples["DR5 quasars, i < 17.75"] = dr5q[dr5q.magnitude("i") < 17.75]
    samples["DR5 quasars, z < 0.3"] = dr5q[dr5q.z <= 0.3]
    samples["AGN at z > 4: ugriz, WISE"] = read_rows("high_z")
    rows = ([title, *Answers.of(ours, sample).scores] for title, sample in samples.items())
    trial = Answers.of(without_ps1, ps1_sample()[bright.z > 0.3])
    title = "Bright quasars at z > 0.3, with no real Pan-STARRS band in training"
    return "surveys", [["Sample", *SCORES], *rows, [title, *trial.scores]]


def sdss_redshifts(ours: HeldOut) -> Table:
    dr5q = comparable("dr5q")
    samples = {
        "DR5 with WISE": dr5q[dr5q.has("w1")],
        "DR5, ugriz": only(dr5q, SDSS),
        "BOSS Stripe 82": comparable("boss_stripe82").of("qso"),
        "Stripe 82 VLA": comparable("stripe82_vla").of("qso"),
    }
    table = [["Sample", "Model", "Rows", "Within 0.1", "Within 0.3", "Outliers", "Coverage"]]
    for title, rows in samples.items():
        for name, model in {"`quasar`": ours, "`xdqsoz`": xdqsoz_beside(ours)}.items():
            found = Answers.of(model, rows)
            figures = [found.peak_within(0.1), found.peak_within(0.3), found.outliers, found.coverage]
            table.append([title, name, f"{len(found):,}", *figures])
    return "redshifts", table


def quasar_classes(ours: HeldOut) -> Table:
    def p(rows: Rows, name: str = "qso") -> np.ndarray:
        return Answers.of(ours, rows).p[name]

    dr5q, distant = comparable("dr5q"), read_rows("high_z")
    with_wise, boss = dr5q[dr5q.has("w1")], Answers.of(ours, comparable("boss_stripe82"))
    w1, w2 = (with_wise.magnitude(band) - BANDS[band].ab_offset for band in WISE)
    hot = only(with_wise[w1 - w2 > 1], WISE)
    dwarfs, sought = (
        Answers.of(ours, read_rows(name)) for name in ("dwarfs_legacy", "quasars_high_z_legacy")
    )
    found = (
        percent(rank(sought) > np.quantile(rank(dwarfs), 0.997))
        for rank in (lambda each: each.p["qso"], lambda each: each.p["qso"] * each.beyond_four)
    )
    galaxies = only(read_rows("stripe82_vla").of("galaxy"), (*SDSS, *WISE))
    figures = {
        "DR5 quasars with WISE: P > 0.8": percent(p(with_wise) > 0.8),
        "Those with W1 - W2 > 1, from W1 and W2 alone: median P(quasar), P(star)": (
            f"{np.median(p(hot)):.2f}, {np.median(p(hot, 'star')):.3f}"
        ),
        "DR5 quasars at 2.5 < z < 3.5, ugriz: P > 0.5": percent(
            p(only(dr5q[(dr5q.z > 2.5) & (dr5q.z < 3.5)], SDSS)) > 0.5
        ),
        "Reddened quasars: P < 0.1": percent(p(read_rows("quasars_red")) < 0.1),
        "SDSS quasars at z > 5: P < 0.1": percent(p(distant[distant.z > 5]) < 0.1),
        "Legacy quasars at z > 4.5, at the P that 0.3% of cool dwarfs pass": next(found),
        "The same, with P(quasar at z > 4)": next(found),
        "BOSS targets, quasars against stars: ROC area": (
            f"{roc_auc_score(boss.label == 'qso', boss.p['qso']):.3f}"
        ),
        "DR7 spectroscopic stars: P > 0.5": percent(p(comparable("dr7_stars")) > 0.5),
        "White dwarfs, ugriz: P > 0.5": percent(p(read_rows("white_dwarfs")) > 0.5),
        "Radio galaxies, ugriz and WISE, no shape: P > 0.5": percent(p(galaxies) > 0.5),
    }
    return "classes", [["Test", "Result"], *figures.items()]


def field_tables(ours: HeldOut, whole: agnz.Model) -> Iterator[Table]:
    models = {"`quasar`": whole, "`xdqsoz`": published("xdqsoz")}
    fields = {
        (name, title): Field.of(model, bands)
        for title, bands in (("ugriz", SDSS), ("with WISE", (*SDSS, *WISE)))
        for name, model in models.items()
    }
    figures = {
        "Summed P over the number of quasars": lambda field: f"{field.summed_over_true:.2f}",
        "Quasars among sources with 0.4 < P < 0.6": lambda field: f"{field.true_share(0.4, 0.6):.0%}",
        "Quasars with P > 0.5": lambda field: percent(field.quasars > 0.5),
        "Stars with P > 0.5": lambda field: f"{np.mean(field.stars > 0.5):.2%}",
    }
    real = SHARED / "golden" / "xdqso" / "dr8_catalogue_run94.fits"
    sums = [f"{model.predict(real).table['p_qso'].sum():.2f}" for model in models.values()]
    table = [["Test", *map(", ".join, fields)]]
    table += [[title, *map(figure, fields.values())] for title, figure in figures.items()]
    yield "field", [*table, ["191 real DR8 sources: summed P", "-", "-", *sums]]

    purity, table = fields["`xdqsoz`", "ugriz"].purity(0.5), []
    rows = only(Rows.concatenate([comparable("dr5q"), comparable("boss_stripe82").of("qso")]), SDSS)
    stars = only(comparable("dr7_stars"), SDSS)
    held_out = {"`quasar`": ours, "`xdqsoz`": xdqsoz_beside(ours)}
    p_of_stars = {name: Answers.of(model, stars).p["qso"] for name, model in held_out.items()}
    passed = np.mean(p_of_stars["`xdqsoz`"] > 0.5)
    found = {name: Answers.of(model, rows) for name, model in held_out.items()}
    rules = {
        "Simulated field": lambda name: fields[name, "ugriz"].threshold_for(purity),
        "Real stars": lambda name: np.quantile(p_of_stars[name], 1 - passed),
    }
    for title, rule in rules.items():
        for name, own in found.items():
            is_passed = own.p["qso"] > rule(name)
            shares = (np.mean(is_passed[(own.z > low) & (own.z <= high)]) for low, high in REDSHIFT_BINS)
            table.append([title, name, *(f"{share:.0%}" for share in shares)])
    yield "completeness", [["Purity set on", "Model", *(f"{a}-{b}" for a, b in REDSHIFT_BINS)], *table]


def quasar_flags(ours: HeldOut) -> Table:
    names = ("dr5q", "boss_stripe82", "stripe82_vla", "high_z", "quasars_red", "desi_legacy")
    groups = Answers.of(ours, Rows.concatenate([read_rows(name).of("qso") for name in names])).by_flag()
    return "flags", [["Flag", *SCORES], *([flag, *answers.scores] for flag, answers in groups)]


def general_redshifts(ours: HeldOut) -> Table:
    desi, sdss, rosat = (read_rows(name, "model") for name in ("desi_legacy", "galaxies_sdss", "rosat"))
    samples = {
        "DESI galaxies: Legacy grz, W1, W2, shape": desi.of("galaxy"),
        "DESI quasars: the same": desi.of("qso"),
        "eBOSS red galaxies: ugriz, W1, W2": read_rows("eboss_red_targets", "model").of("galaxy"),
        "ROSAT AGN and galaxies: ugriz, Gaia, W1, W2": rosat[np.isfinite(rosat.z)],
        "Bright quasars: Pan-STARRS, W1, W2": ps1_sample(),
        "SDSS galaxies: ugriz": sdss,
    }
    table = [[title, *Answers.of(ours, rows).scores] for title, rows in samples.items()]
    return "redshifts", [["Sample", *SCORES], *table, *beside_photo_z(ours, "galaxies_sdss", "SDSS")]


def general_classes(ours: HeldOut) -> Table:
    desi = read_rows("desi_legacy", "model")
    fractions = {str(name): np.mean(desi.label == name) for name in np.unique(desi.label)}
    table = [["Class prior", "Right class", "Mean P of the best class", "Quasars expected", "Quasars"]]
    for title, model in {
        "The sky's (default)": ours,
        "The sample's": cache(lambda fold: ours(fold) and ours(fold).with_priors(class_fractions=fractions)),
    }.items():
        found = Answers.of(model, desi)
        p = np.transpose([found.p[name] for name in fractions])
        is_right = np.array(list(fractions))[p.argmax(axis=1)] == found.label
        quasars = [f"{found.p['qso'].sum():.0f}", (found.label == "qso").sum()]
        table.append([title, percent(is_right), percent(p.max(axis=1)), *quasars])
    return "classes", table
