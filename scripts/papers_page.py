"""Set the papers' figures beside ours in docs/papers.md: `python -m scripts.papers_page`."""

from pathlib import Path
from string import Template

import numpy as np
import pyarrow as pa

import agnz
from agnz.analysis import COLOUR_CUT, COLOUR_NAME, percent
from agnz.core.columns import floats
from agnz.models import glowacki, xdqso
from agnz.models.glowacki.largess import CLASSES
from scripts import SHARED
from scripts.builtin.folds import fold_model, refitted
from scripts.builtin.surveys import read_table
from scripts.held_out import DOCS, WISE_AND_RADIO, columns, held_out_radio, in_folds, labelled, markdown

PRINTED_CORRELATIONS = {"w1": 0.56, "w2": 0.36, "w3": -0.01, "w4": 0.04}
PRINTED_COMPONENTS = [
    [2.91, -0.26, -0.51, -0.54, -0.45, -0.42],
    [1.37, -0.64, -0.36, -0.13, 0.47, 0.48],
    [0.51, -0.70, 0.35, 0.44, -0.12, -0.43],
]
PRINTED_CLASSES = {
    "glowacki2017": ("Table 6", 90.7, 60.9, 89.1),
    "glowacki2017-lda": ("Table 9", 97.6, 30.0, 94.1),
}
PRINTED_COVERAGE = {
    "glowacki2017": ("Table 7", (74.0, 97.2, 99.8), (77.6, 99.1, 99.9)),
    "glowacki2017-lda": ("Table 10", (71.8, 96.7, 99.8), (78.3, 99.0, 99.9)),
}
# Table 11: for no cut, 20 and 50 mJy, the rows All, LERG, HERG and QSO.
PRINTED_RANGES = [
    [(35.5, 46.1, 18.4), (72.3, 27.5, 0.2), (28.3, 60.6, 11.1), (15.4, 36.0, 48.6)],
    [(33.1, 46.1, 20.8), (74.1, 25.7, 0.2), (25.5, 62.1, 12.4), (15.7, 36.2, 48.1)],
    [(31.4, 45.8, 22.8), (76.2, 23.6, 0.2), (24.7, 62.0, 13.3), (17.1, 36.6, 46.3)],
]
NO_WISE = {"columns": dict.fromkeys(["w1", "w2"], "none")}


def listed(numbers, digits: int = 2, between: str = ", ") -> str:
    return between.join(f"{number:.{digits}f}" for number in numbers)


def largess_tables(sample: glowacki.Largess) -> dict[str, str]:
    fits = [
        [
            name.upper(),
            band.upper(),
            listed(printed.coefficients),
            listed(glowacki.fit_relation(subset.z, subset.magnitudes[:, place], printed).coefficients),
        ]
        for name, subset in zip(CLASSES, sample.by_class(), strict=True)
        for place, (band, printed) in enumerate(glowacki.TABLE_2[name].items())
    ]
    correlations = [
        [band.upper(), listed([PRINTED_CORRELATIONS[band]]), listed([ours])]
        for band, ours in glowacki.correlations(sample).items()
    ]
    found = glowacki.principal_components(sample)
    components = [
        [listed(printed[:1]), listed([eigenvalue]), listed(printed[1:]), listed(loadings)]
        for printed, eigenvalue, loadings in zip(
            PRINTED_COMPONENTS, found.eigenvalues, found.loadings, strict=False
        )
    ]
    return {
        "largess_rows": f"{len(sample.z):,}",
        "fits": markdown(["Class", "Band", "Paper", "agnz"], fits),
        "correlations": markdown(["Band", "Paper", "agnz"], correlations),
        "components": markdown(["Eigenvalue, paper", "agnz", "Loadings, paper", "agnz"], components),
    }


def best_heckman_tables(sample: glowacki.Largess) -> dict[str, str]:
    table = read_table("best_heckman_in_largess")
    ra, rows = floats(table["ra"]), columns(table, WISE_AND_RADIO)
    training = sample[~np.isin(sample.ra, ra)]
    models = {name: glowacki.fit(name, training) for name in PRINTED_CLASSES}
    models["radio"] = refitted("radio", "best-heckman", lambda _, other: np.isin(floats(other["ra"]), ra))
    classes, coverage, z = [], [], floats(rows["z_spec"])
    for name, model in models.items():
        prediction = model.predict(rows)
        result = agnz.evaluate(prediction)
        if name in PRINTED_CLASSES:
            source, *shares = PRINTED_CLASSES[name]
            classes.append([f"Paper, {source}", *(f"{share}%" for share in shares)])
        found = [*(result.classes[each].completeness for each in ("lerg", "herg")), result["accuracy"]]
        classes.append([f"`{name}`", *(f"{each.value:.1%} +- {100 * each.error:.1f}" for each in found)])
        if name in PRINTED_COVERAGE:
            source, *printed = PRINTED_COVERAGE[name]
            coverage.append([f"Paper, {source}", *(listed(shares, 1, " / ") for shares in printed)])
        cells = []
        for suffix in ("", *prediction.other_pdfs):
            ends = [
                [floats(prediction.arrow[f"z_{end}{level}{suffix}"]) for end in ("lo", "hi")]
                for level in (68, 95, 997)
            ]
            cells.append(
                listed((100 * ((lo <= z) & (z <= hi))[np.isfinite(lo)].mean() for lo, hi in ends), 1, " / ")
            )
        coverage.append([f"`{name}`", *cells, "-"][:3])
    return {
        "best_heckman_rows": f"{len(rows):,}",
        "best_heckman_hergs": f"{result.classes['herg'].members:,}",
        "classes": markdown(["", "LERG", "HERG", "Total"], classes),
        "coverage": markdown(["", "W1, or all bands for `radio`", "W2"], coverage),
    }


def range_tables() -> dict[str, str]:
    table, model = columns(read_table("stripe82_vla"), WISE_AND_RADIO), agnz.load("glowacki2017")
    prediction = model.predict(table)
    z, flux, best = (
        floats(table["z_spec"]),
        floats(table["radio_flux_mjy"]),
        np.array(prediction.arrow["best_class"].to_pylist()),
    )
    lines = []
    for counts, printed in zip(
        agnz.nz(prediction, include="extrapolated").ranges, np.reshape(PRINTED_RANGES, (-1, 3)), strict=True
    ):
        rows = (
            prediction.pdf.is_valid
            & (flux >= (counts.flux_cut or 0))
            & ((best == counts.best_class) | (counts.best_class == "all"))
        )
        true = np.histogram(z[rows], [0, 0.4, 1, np.inf])[0] / rows.sum()
        shares = (listed(each, 1, " / ") for each in (printed, 100 * counts.fraction, 100 * true))
        lines.append(
            [
                f"{counts.flux_cut:g} mJy" if counts.flux_cut else "none",
                counts.best_class.upper(),
                next(shares),
                f"{rows.sum():,}",
                *shares,
            ]
        )
    tests, held = [], columns(in_folds("stripe82_vla", 0, 1), WISE_AND_RADIO)
    for name, each in (("glowacki2017", model), ("radio", held_out_radio())):
        below, every = (
            agnz.nz(held, each, include="extrapolated", reference=held, reference_z_max=limit).ks
            for limit in (2, None)
        )
        tests += [
            [f"`{name}`, {kind}", listed([below[kind].distance], 3), listed([every[kind].distance], 3)]
            for kind in every
        ]
    return {
        "ranges": markdown(
            ["Flux cut", "Class", "Paper, SUMSS", "Rows here", "`glowacki2017`", "Their spectra"], lines
        ),
        "ks_rows": f"{len(held):,}",
        "ks": markdown(
            ["", "z < 2", "All z"], [["Paper: SUMSS medians against CENSORS", "0.098", "0.157"], *tests]
        ),
    }


def with_wise(table: pa.Table) -> pa.Table:
    return table.filter(np.isfinite(floats(table["w1mpro"]) + floats(table["w2mpro"])))


def quasar_tables() -> dict[str, str]:
    published, ours = xdqso.load("xdqsoz", directory=SHARED / "data/published/xdqso"), fold_model("quasar", 0)
    recovery = [
        ["Paper, SDSS", "103,601", "about 90%", "-", "-"],
        ["Paper, SDSS + WISE", "103,601", "about 97%", "about 95%", "about 76%"],
    ]
    dr5 = with_wise(in_folds("dr5q", 0))
    # Both models are judged on the rows that lie in the published one's range.
    dr5 = dr5.filter(published.predict(dr5).pdf.is_valid & (floats(dr5["z_spec"]) >= 0.3))
    stars, selection = [], []
    for name, model in (("xdqsoz", published), ("quasar", ours)):
        for bands, options in (("SDSS", NO_WISE), ("SDSS + WISE", {})):
            found = model.predict(dr5, **options).arrow
            miss = np.abs(floats(found["z_peak"]) - floats(dr5["z_spec"]))
            shares = (
                percent(np.mean(each)) for each in (floats(found["p_qso"]) > 0.8, miss < 0.3, miss < 0.1)
            )
            recovery.append([f"`{name}`, {bands}", f"{len(dr5):,}", *shares])
    known_stars = in_folds("dr7_stars", 0)
    known_stars = known_stars.filter(published.predict(known_stars).pdf.is_valid)
    for name, model in (("xdqsoz", published), ("quasar", ours)):
        quasar = floats(model.predict(known_stars).arrow["p_qso"])
        stars.append(
            [f"`{name}`", f"{len(quasar):,}", percent(np.mean(quasar > 0.5)), percent(np.mean(quasar > 0.8))]
        )

    samples = {"DR5": "dr5q", "Stripe 82 VLA": "stripe82_vla", "z > 4 AGN": "high_z"}
    for title, name in samples.items():
        table = with_wise(labelled(in_folds(name, 0), "QSO"))
        table = table.filter(published.predict(table).pdf.is_valid)
        for words, bounds in (("z < 1", (None, 1)), ("z > 2.5", (2.5, None))):
            curves = [
                agnz.select(table, model, target_z=bounds, keep_extended=True).curves
                for model in (published, ours)
            ]
            if curves[0] and (cut := curves[0][COLOUR_NAME]).targets >= 10:
                kept = [each["P(qso)"].completeness[each["P(qso)"].index(0.8)] for each in curves]
                selection.append(
                    [
                        title,
                        words,
                        f"{cut.targets:,}",
                        *map(percent, [cut.completeness[cut.index(COLOUR_CUT)], *kept]),
                    ]
                )
    return {
        "recovery": markdown(
            ["", "Quasars", "P(quasar) > 0.8", "Peak within 0.3", "Peak within 0.1"], recovery
        ),
        "stars": markdown(["", "Stars", "P(quasar) > 0.5", "P(quasar) > 0.8"], stars),
        "selection": markdown(
            ["Quasars", "Redshift", "Rows", "W1-W2 > 0.8, W2 < 15", "`xdqsoz` > 0.8", "`quasar` > 0.8"],
            selection,
        ),
    }


def main() -> None:
    sample = glowacki.read_largess(SHARED / "data/published/largess/jhyc_wise_spec.txt")
    parts = largess_tables(sample) | best_heckman_tables(sample) | range_tables() | quasar_tables()
    template = Template(Path(__file__).with_name("papers_page.md").read_text(encoding="utf-8"))
    (DOCS / "papers.md").write_text(template.substitute(parts), encoding="utf-8")


if __name__ == "__main__":
    main()
