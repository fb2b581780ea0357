"""`agnz train` on real tables: the tutorial beside two regressors, and the paper's recipe beside its model.

The trainer holds out the fold floor(ra / 0.2) mod 5 = 0; the others are fitted and tested on the same rows.
"""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import agnz
from agnz.core.columns import floats
from agnz.models import xdqso
from agnz.training import sky_fold
from benchmarks.harness import AGNZ, SHARED, is_quick, print_table, run_command

QUASARS = SHARED / "data" / "quasars"
FIGURES = ("scatter", "outlier_rate", "coverage_68", "coverage_95")


def trained(*arguments: object) -> tuple[float, dict[str, float]]:
    """The seconds that the command took, and the held-out figures that it saved."""
    with tempfile.TemporaryDirectory() as folder:
        seconds = run_command(AGNZ, "train", *arguments, "-o", Path(folder) / "model").wall
        held_out = agnz.load(Path(folder) / "model").provenance["held_out"]
    return seconds, {name: estimate["value"] for name, estimate in held_out["redshift"].items()}


def tutorial(quick: bool) -> list[list[object]]:
    seconds, ours = trained(QUASARS / "ps1_wise.parquet", *(["--components", 8, "--members", 1] * quick))
    table = pq.read_table(QUASARS / "ps1_wise.parquet")
    magnitudes = np.transpose(
        [
            floats(table[name])
            for name in table.column_names
            if name.endswith(("PSFMag", "pro")) and "sig" not in name
        ]
    )
    features = np.column_stack([np.diff(magnitudes), magnitudes[:, 2]])
    z, is_test = floats(table["z_spec"]), sky_fold(floats(table["ra"])) == 0
    peers = {
        "Gradient boosting": GridSearchCV(
            HistGradientBoostingRegressor(max_iter=50 if quick else 600, random_state=0),
            {
                "loss": ["absolute_error", "squared_error"],
                "max_leaf_nodes": [31, 127],
                "learning_rate": [0.04, 0.1],
            },
            scoring="neg_mean_absolute_error",
            cv=3,
        ),
        "Nearest neighbours": GridSearchCV(
            make_pipeline(StandardScaler(), KNeighborsRegressor(weights="distance")),
            {"kneighborsregressor__n_neighbors": [3, 5, 10, 20], "kneighborsregressor__p": [1, 2]},
            scoring="neg_mean_absolute_error",
            cv=3,
        ),
    }
    rows: list[list[object]] = [[f"agnz, in {seconds:.0f} s", *(ours[name] for name in FIGURES)]]
    for name, peer in peers.items():
        guess = np.expm1(peer.fit(features[~is_test], np.log1p(z[~is_test])).predict(features[is_test]))
        error = abs(guess - z[is_test]) / (1 + z[is_test])
        rows.append([name, 1.4826 * np.median(error), np.mean(error > 0.15), None, None])
    return rows


def papers_recipe() -> list[list[object]]:
    table = pq.read_table(QUASARS / "dr5q.parquet")
    table = table.select([name for name in table.column_names if not name.startswith("w")])
    is_test = sky_fold(floats(table["ra"])) == 0
    test = table.filter(is_test & (floats(table["z_spec"]) > 0.3))
    with tempfile.TemporaryDirectory() as folder:
        rows, model = Path(folder) / "rows.parquet", Path(folder) / "model"
        pq.write_table(table.filter(~is_test), rows)
        seconds = run_command(AGNZ, "train", rows, "--recipe", "xdqsoz", "-o", model).wall
        models = {
            f"--recipe xdqsoz, in {seconds:.0f} s": agnz.load(model),
            "Published": xdqso.load("xdqsoz", directory=SHARED / "data" / "published" / "xdqso"),
        }
    misses = {
        name: abs(floats(each.predict(test).arrow["z_peak"]) - floats(test["z_spec"]))
        for name, each in models.items()
    }
    return [
        [name, *(np.mean(miss[np.isfinite(miss)] < limit) for limit in (0.1, 0.3))]
        for name, miss in misses.items()
    ]


if __name__ == "__main__":
    quick = is_quick(__doc__)
    print_table(
        "Pan-STARRS and WISE quasars", ["Method", "Scatter", "Outliers", "In 68%", "In 95%"], tutorial(quick)
    )
    if not quick:
        print_table("DR5 quasars, ugriz", ["Model", "z_peak within 0.1", "Within 0.3"], papers_recipe())
