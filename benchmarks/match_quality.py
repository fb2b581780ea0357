"""Estimated against true reliability, for real radio positions and hosts in a simulated background."""

import numpy as np

from agnz.crossmatch import match, simulate
from benchmarks.harness import SHARED, is_quick, print_table

# Per axis, in arcsec: SUMSS's errors for its bright sources, and for those near its limit.
ERRORS = {"as observed": None, "+1.5, 1.7": (1.5, 1.7), "+4, 4.5": (4.0, 4.5)}
PAPER_RADIUS = 2.5
CUT_OUT_RADII = (5, 10, 20, 40, 60, 90)
SKIES = {
    "Errors of 1 arcsec": {"error": 1.0},
    "Errors of 3 arcsec": {"error": 3.0, "hosted": 0.5},
    "Errors of 5 arcsec": {"error": 5.0, "hosted": 0.5},
    "Overlapping discs": {"error": 2.0, "side": 1.4},
    "Four times as dense": {"error": 2.0, "density": 4 * simulate.ALLWISE_DENSITY},
}


def measure(field: simulate.SimulatedField) -> list[float]:
    result = match(field.radio, field.reference)
    reliability, completeness = field.true_quality(simulate.chosen_ids(result))
    figures = [result.quality["all"].reliability, reliability, completeness]
    figures.append(field.best_fixed_radius(reliability))
    curve, (nearest, distance) = result.curves["all"], field.nearest()
    for radius in PAPER_RADIUS, curve.suggested_radius:
        truth = field.true_quality(np.where(distance <= radius, nearest, simulate.NO_HOST))
        figures += [curve.reliability[curve.radius.searchsorted(radius)], *truth]
    return [*(100 * np.array(figures)), curve.suggested_radius]


def cut_outs(seeds: range, n_sources: int) -> None:
    """The mean error of the estimated reliability, against a reference cut out around the sources."""
    rows = []
    for label, sky in SKIES.items():
        fields = [simulate.simulated_field(n_sources, seed, **sky) for seed in seeds]
        errors = []
        for radius in CUT_OUT_RADII:
            runs = []
            for field in (field.cut_out(radius) for field in fields):
                result = match(field.radio, field.reference)
                curve, chosen = result.curves["all"], simulate.chosen_ids(result)
                likelihood = result.quality["all"].reliability - field.true_quality(chosen)[0]
                runs.append(
                    [likelihood, curve.reliability[curve.radius.searchsorted(7)] - field.quality_within(7)[0]]
                )
            errors.append("{:+.1f}, {:+.1f}".format(*100 * np.mean(runs, axis=0)))
        rows.append([label, *errors])
    print_table(
        f"Estimated less true reliability, in points (likelihood ratio, nearest within 7 arcsec): "
        f"mean of {len(seeds)} simulated fields of {n_sources:,} sources",
        ["Sky", *(f"Cut at {radius} arcsec" for radius in CUT_OUT_RADII)],
        rows,
    )


def main() -> None:
    quick = is_quick(__doc__)
    seeds = range(1 if quick else 10)
    cut_outs(seeds[:5], 200 if quick else 2000)
    if not (SHARED / "data").is_dir():
        print(f"No survey data in {SHARED}; set AGNZ_TEST_DATA")
        return
    likelihood, nearest, worst = [], [], np.zeros(3)
    for survey in "stripe82_vla", "g4jy":
        for hosted in 1.0, 0.6:
            for label, error in ERRORS.items():
                made = (
                    simulate.survey_field(
                        SHARED / "data" / "radio" / f"{survey}.parquet", s, extra_error=error, hosted=hosted
                    )
                    for s in seeds
                )
                runs = np.array([measure(field) for field in made])
                worst = np.maximum(worst, np.abs(runs[:, [0, 4, 7]] - runs[:, [1, 5, 8]]).max(axis=0))
                case, mean = [survey, f"{hosted:.0%}", label], [f"{value:.1f}" for value in runs.mean(axis=0)]
                likelihood.append([*case, *mean[:4], f"{np.sum(runs[:, 2] > runs[:, 3])} of {len(seeds)}"])
                nearest.append([*case, *mean[4:7], mean[10], *mean[7:10]])
    case, shares = ["Survey", "Hosts kept", "Errors"], ["Estimated reliability", "True", "Completeness"]
    title = f"mean of {len(seeds)} simulated backgrounds, in percent"
    print_table(
        f"Likelihood ratio: {title}", [*case, *shares, "Best equally reliable radius", "Wins"], likelihood
    )
    print_table(
        f"Nearest neighbour at {PAPER_RADIUS} arcsec and at the suggested radius: {title}",
        [*case, *shares, "Suggested radius", *shares],
        nearest,
    )
    print(
        "\nLargest error of an estimate in one run, in points: "
        "likelihood ratio {:.1f}, fixed radius {:.1f}, suggested radius {:.1f}".format(*worst)
    )


if __name__ == "__main__":
    main()
