"""Set the papers' figures beside ours in docs/papers.md: `python -m scripts.papers_page`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

import agnz
from agnz.analysis import COLOUR_CUT, COLOUR_NAME, percent
from agnz.catalogue import as_arrow
from agnz.core.columns import floats
from agnz.models import glowacki, xdqso
from scripts import SHARED
from scripts.pages import Table, rewrite_tables

PRINTED_CLASSES = {
    "glowacki2017": ("Table 6", 90.7, 60.9, 89.1),
    "glowacki2017-lda": ("Table 9", 97.6, 30.0, 94.1),
}
PRINTED_COVERAGE = {
    "glowacki2017": ("Table 7", (74.0, 97.2, 99.8), (77.6, 99.1, 99.9)),
    "glowacki2017-lda": ("Table 10", (71.8, 96.7, 99.8), (78.3, 99.0, 99.9)),
}
# Table 11, with no flux cut: all sources, LERGs, HERGs and QSOs.
PRINTED_RANGES = [(35.5, 46.1, 18.4), (72.3, 27.5, 0.2), (28.3, 60.6, 11.1), (15.4, 36.0, 48.6)]
NO_WISE = {"columns": dict.fromkeys(["w1", "w2"], "none")}


def listed(percentages) -> str:
    return "/".join(f"{number:.1f}" for number in percentages)


def read_table(name: str) -> pa.Table:
    return as_arrow(SHARED / f"data/{name}.parquet")


def best_heckman_table() -> Table:
    sample = glowacki.read_largess(SHARED / "data/published/largess/jhyc_wise_spec.txt")
    table = read_table("radio/best_heckman_in_largess")
    training, z = sample[~np.isin(sample.ra, floats(table["ra"]))], floats(table["z_spec"])
    lines = [["", "LERG/HERG/all classed right", "Coverage, W1", "Coverage, W2"]]
    for name, (source, *shares) in PRINTED_CLASSES.items():
        other_source, *coverages = PRINTED_COVERAGE[name]
        lines.append([f"Paper, {source}, {other_source}", listed(shares), *map(listed, coverages)])
        prediction = glowacki.fit(name, training).predict(table)
        result = agnz.evaluate(prediction)
        right = [*(result.classes[each].completeness for each in ("lerg", "herg")), result["accuracy"]]
        lines.append([f"`{name}`", listed(100 * each.value for each in right)])
        for suffix in ("", "_w2"):
            ends = [
                [floats(prediction.arrow[f"z_{end}{level}{suffix}"]) for end in ("lo", "hi")]
                for level in (68, 95, 997)
            ]
            lines[-1].append(listed(100 * ((lo <= z) & (z <= hi))[np.isfinite(lo)].mean() for lo, hi in ends))
    return "classes", lines


def range_tables() -> Iterator[Table]:
    table = read_table("radio/stripe82_vla")
    prediction = agnz.load("glowacki2017").predict(table)
    z, best = floats(table["z_spec"]), np.array(prediction.arrow["best_class"].to_pylist())
    lines = [["Class", "Paper, SUMSS", "Rows here", "`glowacki2017`", "Their spectra"]]
    below, every = (
        agnz.nz(prediction, include="extrapolated", reference=table, reference_z_max=limit)
        for limit in (2, None)
    )
    for counts, printed in zip(every.ranges[: len(PRINTED_RANGES)], PRINTED_RANGES, strict=True):
        rows = prediction.pdf.is_valid & ((best == counts.best_class) | (counts.best_class == "all"))
        true = np.histogram(z[rows], [0, 0.4, 1, np.inf])[0] / rows.sum()
        shares = listed(100 * counts.fraction), listed(100 * true)
        lines.append([counts.best_class.upper(), listed(printed), f"{rows.sum():,}", *shares])
    yield "ranges", lines
    tests = [
        [f"`glowacki2017`, {kind}", *(f"{found.ks[kind].distance:.3f}" for found in (below, every))]
        for kind in every.ks
    ]
    yield "ks", [["", "z < 2", "All z"], ["Paper, medians", "0.098", "0.157"], *tests]


def quasar_tables() -> Iterator[Table]:
    model = xdqso.load("xdqsoz", directory=SHARED / "data/published/xdqso")
    dr5 = read_table("quasars/dr5q")
    has_wise = np.isfinite(floats(dr5["w1mpro"]) + floats(dr5["w2mpro"]))
    dr5 = dr5.filter(has_wise & (floats(dr5["z_spec"]) >= 0.3))
    dr5 = dr5.filter(model.predict(dr5).pdf.is_valid)
    recovery = [
        ["", "Quasars", "P(quasar) > 0.8", "Peak within 0.3", "Within 0.1"],
        ["Paper, SDSS", "103,601", "90%", "", ""],
        ["Paper, with WISE", "103,601", "97%", "95%", "76%"],
    ]
    for bands, options in (("SDSS", NO_WISE), ("with WISE", {})):
        found = model.predict(dr5, **options).arrow
        miss = np.abs(floats(found["z_peak"]) - floats(dr5["z_spec"]))
        shares = (percent(np.mean(each)) for each in (floats(found["p_qso"]) > 0.8, miss < 0.3, miss < 0.1))
        recovery.append([f"`xdqsoz`, {bands}", f"{len(dr5):,}", *shares])
    yield "recovery", recovery

    selection = [["Redshift", "Quasars", "Colour cut", "P(quasar) > 0.8"]]
    for words, bounds in (("z < 1", (None, 1)), ("z > 2.5", (2.5, None))):
        curves = agnz.select(dr5, model, target_z=bounds, keep_extended=True).curves
        cut, probability = curves[COLOUR_NAME], curves["P(qso)"]
        kept = cut.completeness[cut.index(COLOUR_CUT)], probability.completeness[probability.index(0.8)]
        selection.append([words, f"{cut.targets:,}", *map(percent, kept)])
    yield "selection", selection

    quasar = floats(model.predict(read_table("quasars/dr7_stars")).arrow["p_qso"])
    quasar = quasar[np.isfinite(quasar)]
    shares = (percent(np.mean(quasar > threshold)) for threshold in (0.5, 0.8))
    yield "stars", [["Stars", "P(quasar) > 0.5", "P(quasar) > 0.8"], [f"{len(quasar):,}", *shares]]


def main() -> None:
    page = Path(__file__).parents[1] / "docs/papers.md"
    rewrite_tables(page, [best_heckman_table(), *range_tables(), *quasar_tables()])


if __name__ == "__main__":
    main()
