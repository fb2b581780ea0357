"""The shipped models on real catalogues, read as a user's would be.

Their fits saw these rows, so the limits catch a broken model or reading. The cards' figures are held out.
"""

import numpy as np
import pyarrow.parquet as pq
import pytest
from astropy.table import Table
from sklearn.metrics import roc_auc_score

import agnz


@pytest.fixture(scope="module")
def catalogue(shared):
    def read(name, kind=None, without=()):
        (path,) = shared.glob(f"data/*/{name}.parquet")
        table = Table.from_pandas(pq.read_table(path).to_pandas())
        table = table[table["spec_class"] == kind] if kind else table
        kept = [column for column in table.colnames if not column.startswith(without)]
        return table[kept][:: max(len(table) // 3000, 1)]

    return read


def probability(model, table, name="qso", **options):
    return np.ma.filled(agnz.load(model, **options).predict(table).table[f"p_{name}"], np.nan)


@pytest.mark.parametrize(
    ("model", "sample", "scatter", "outliers"),
    [
        ("radio", ["largess"], 0.032, 0.07),
        ("radio", ["atlas"], 0.09, 0.2),
        ("radio", ["atlas_des"], 0.026, 0.04),
        ("radio", ["g4jy_legacy"], 0.048, 0.12),
        ("quasar", ["dr5q"], 0.045, 0.12),
        ("quasar", ["quasars_ps1_gaia"], 0.038, 0.06),
        ("quasar", ["desi_legacy", "QSO"], 0.12, 0.26),
        ("quasar", ["quasars_high_z_legacy"], 0.021, 0.04),
        ("general", ["desi_legacy", "GALAXY"], 0.045, 0.085),
        ("general", ["galaxies_sdss"], 0.028, 0.06),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, list) else None,
)
def test_redshifts_are_accurate_and_their_intervals_hold(catalogue, model, sample, scatter, outliers):
    found = agnz.evaluate(catalogue(*sample), model)
    assert found["scatter"].value < scatter
    assert found["outlier_rate"].value < outliers
    # A small table's own rows lie nearer the middle of their p(z) than new ones would.
    assert 0.62 < found["coverage_68"].value < 0.84
    assert found["coverage_95"].value > 0.92


def test_general_tells_the_three_classes_apart(catalogue):
    table = catalogue("desi_legacy")
    best = agnz.load("general").predict(table).table["best_class"]
    assert np.mean(best == np.char.lower(table["spec_class"])) > 0.945


def test_quasar_passes_few_radio_galaxies_and_keeps_reddened_quasars(catalogue):
    galaxies = catalogue("stripe82_vla", "GALAXY", without=("model", "w3", "w4"))
    assert np.mean(probability("quasar", galaxies) > 0.5) < 0.05
    assert np.mean(probability("quasar", catalogue("quasars_red")) < 0.1) < 0.04


def test_distant_quasars_rank_above_cool_dwarfs(catalogue):
    quasars, dwarfs = (
        np.nan_to_num(probability("quasar", catalogue(name)))
        for name in ("quasars_high_z_legacy", "dwarfs_legacy")
    )
    assert roc_auc_score([1] * len(quasars) + [0] * len(dwarfs), [*quasars, *dwarfs]) > 0.98
    assert np.mean(dwarfs > 0.5) < 0.003


def test_blazars_are_put_as_far_away_as_they_are(catalogue):
    table = catalogue("blazars", "QSO", without=("ps1",))
    beyond = agnz.load("radio").predict(table).pdf.probability(1, None)
    assert np.nanmean(beyond) == pytest.approx(np.mean(table["z_spec"] > 1), abs=0.07)


def test_a_real_field_has_about_as_many_quasars_as_the_published_model_finds(shared):
    field = agnz.load("quasar").predict(shared / "golden/xdqso/dr8_catalogue_run94.fits").table
    # Ours also counts the reddened and nearby quasars that XDQSO lacks.
    assert 0.9 < field["p_qso"].sum() / field["PQSO"].sum() < 1.6
