"""The held-out figures of the `radio` model."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from agnz.models import glowacki
from agnz.models.base import Model
from agnz.photometry import SDSS
from agnz.training import sky_fold
from scripts import SHARED
from scripts.builtin.answers import SCORES, Answers, HeldOut, beside_photo_z, only, percent
from scripts.builtin.pool import bands_of
from scripts.builtin.radio import log_power, millijansky
from scripts.builtin.tables import NAMES, Rows, read_rows
from scripts.pages import Table

AGN = ("lerg", "herg", "qso")
WISE = bands_of("wise")
WISE_RADIO = (*WISE, "radio")
WITH_DES = (*WISE_RADIO, *bands_of("decam"))


def sample(name: str, bands: tuple[str, ...]) -> Rows:
    rows = read_rows(name, "model")
    return only(rows.of(*AGN) if name == "largess" else rows, bands)


@cache
def papers(fold: int) -> Model:
    rows = glowacki.read_largess(SHARED / "data" / "radio" / "largess.parquet")
    return glowacki.fit("glowacki2017", rows[sky_fold(rows.ra) != fold])


def infrared_redshifts(ours: HeldOut, paper: HeldOut = papers) -> Table:
    samples = {
        "LARGESS AGN, no radio flux": sample("largess", WISE),
        "Stripe 82": sample("stripe82_vla", WISE_RADIO),
        "G4Jy": sample("g4jy", WISE_RADIO),
        "ATLAS": sample("atlas", WISE_RADIO),
    }
    table = [["Sample", *SCORES, "Paper's scatter", "Paper's outliers"]]
    for title, rows in samples.items():
        table.append([title, *Answers.of(ours, rows).scores, *Answers.of(paper, rows).scores[1:3]])
    return "infrared", table


def other_redshifts(ours: HeldOut) -> Table:
    samples = {
        "LARGESS AGN: W1 and W2 alone": sample("largess", WISE[:2]),
        "LARGESS AGN: WISE, g, i": sample("largess", (*WISE, "g", "i")),
        "Stripe 82: ugriz, WISE, radio": sample("stripe82_vla", (*WISE_RADIO, *SDSS)),
        "ATLAS: DES, WISE, radio": sample("atlas_des", WITH_DES),
        "The same, with IRAC": sample("atlas_des", NAMES),
        "G4Jy: Legacy, WISE, radio, index": read_rows("g4jy_legacy", "model"),
    }
    rows = [[title, *Answers.of(ours, each).scores] for title, each in samples.items()]
    return "optical", [["Sample", *SCORES], *rows, *beside_photo_z(ours, "g4jy_legacy", "Duncan (2022)")]


def radio_classes(ours: HeldOut, paper: HeldOut = papers) -> Table:
    """Among the three classes of AGN."""
    equal = cache(lambda fold: ours(fold) and ours(fold).with_priors(class_fractions="equal"))
    classifiers = {
        "`glowacki2017`": (paper, WISE),
        "`radio`, WISE": (ours, WISE),
        "The same, with equal class fractions": (equal, WISE),
        "`radio`, WISE, g, i": (ours, (*WISE, "g", "i")),
    }
    table = [["Model", "Right class", "LERG recall", "HERG recall", "QSO recall", "Log loss"]]
    for title, (model, bands) in classifiers.items():
        found = Answers.of(model, sample("largess", bands))
        shares, truth = np.transpose([found.p[name] for name in AGN]), found.label[:, None] == AGN
        is_right = shares.argmax(axis=1) == truth.argmax(axis=1)
        loss = -np.log(np.maximum(shares[truth] / shares.sum(axis=1), 1e-15)).mean()
        table.append([title, percent(is_right), *(percent(is_right[own]) for own in truth.T), f"{loss:.3f}"])
    return "classes", table


def blazar_redshifts(ours: HeldOut) -> Table:
    rows = read_rows("blazars", "model")
    rows = only(rows[rows.z < 6], (*WISE_RADIO, "spectral_index"))
    bright = rows[millijansky(rows) > 1000].of("qso")
    samples = {
        "Blazar quasars, with the index": rows.of("qso"),
        "Without it": rows.of("qso").without_bands(["spectral_index"]),
        "Above 1 Jy, with the index": bright,
        "BL Lacs that have a redshift": rows.of("bllac"),
    }
    table = [["Sample", "Rows", "Mean P(z > 1)", "Truly at z > 1", "Coverage"]]
    for title, each in samples.items():
        found = Answers.of(ours, each)
        table.append(
            [title, f"{len(found):,}", percent(found.beyond_one), percent(found.z > 1), found.coverage]
        )
    return "blazars", table


def rare_kinds(ours: HeldOut) -> Table:
    def share_called(name: str, rows: Rows) -> str:
        p = Answers.of(ours, rows).p
        return percent(p[name] >= np.max([p[each] for each in p.dtype.names], axis=0))

    g4jy, stars = sample("g4jy", WISE_RADIO), read_rows("desi_legacy", "model").of("star")
    stars = only(stars, (*WISE_RADIO, *bands_of("decam", "bass")))
    flux, error = stars.photometry.flux.copy(), stars.photometry.error.copy()
    flux[NAMES.index("radio")], error[NAMES.index("radio")] = 800.0, 40.0
    stars = replace(stars, photometry=replace(stars.photometry, flux=flux, error=error))
    figures = {
        "G4Jy sources above 10^24.5 W/Hz that are called `sf`": share_called(
            "sf", g4jy[log_power(g4jy) > 24.5]
        ),
        "DESI stars, given 3 mJy and no shape, that are called `star`": share_called("star", stars),
        "Stripe 82 radio sources, from WISE, that are called `star`": share_called(
            "star", sample("stripe82_vla", WISE_RADIO)
        ),
    }
    return "kinds", [["Test", "Result"], *figures.items()]


def radio_flags(ours: HeldOut) -> Table:
    rows = Rows.concatenate(
        [sample(name, WISE_RADIO) for name in ("largess", "stripe82_vla", "g4jy", "atlas")]
    )
    return "flags", [
        ["Flag", *SCORES],
        *([flag, *each.scores] for flag, each in Answers.of(ours, rows).by_flag()),
    ]


def unseen_surveys(without: Callable[[str], Model], without_decam: HeldOut) -> Table:
    titles = {"largess": "LARGESS", "stripe82_vla": "Stripe 82", "g4jy": "G4Jy", "atlas": "ATLAS"}
    table = [
        [
            f"{title}: WISE, radio",
            *Answers.of(lambda _, name=name: without(name), sample(name, WISE_RADIO)).scores,
        ]
        for name, title in titles.items()
    ]
    found = Answers.of(without_decam, sample("atlas_des", WITH_DES))
    return "unseen", [
        ["Left out of training", *SCORES],
        *table,
        ["Every DECam band, tested on ATLAS", *found.scores],
    ]
