import numpy as np
import pytest

import agnz
from agnz import Quality
from tests.analysis.samples import column, gaussian_prediction, radio_sources


@pytest.fixture(scope="module")
def partly_known():
    table = radio_sources()
    return table.append_column(
        "z_known", [np.where(np.arange(len(table)) % 2, column(table, "z_spec"), np.nan)]
    )


def test_known_rows_lie_at_their_redshifts_whatever_their_photometry():
    prediction = gaussian_prediction(
        [2.0, np.nan, 2.0, 2.0, 2.0, 2.0],
        0.1,
        flags=[0, Quality.NO_DATA, Quality.EXTRAPOLATED, 0, 0, 0],
        z_known=[0.19, 0.5, 0.7, 9.0, -99, np.nan],
    )
    result = agnz.nz(prediction, known_z="z_known", bins=[0, 0.4, 1, 8])
    np.testing.assert_allclose(result.stacked * result.sources, [1, 2, 2], atol=1e-6)
    np.testing.assert_allclose(result.ranges[0].expected, [1, 2, 3], atol=1e-6)
    assert result.n_known == 4
    assert "1 known redshifts lie outside" in str(result)

    found = agnz.absorption(prediction, known_z="z_known", line=0.44, velocity=0)
    np.testing.assert_allclose(found.table["p_behind"], [0, 1, 1, 1, 1, 1], atol=1e-6)
    np.testing.assert_allclose(found.table["redshift_path"], [0, 0.1, 0.3, 0.6, 0.6, 0.6], atol=1e-6)
    assert (found.path, found.in_band) == pytest.approx((2.2, 2))

    chosen = agnz.select(prediction, known_z="z_known", z_range=(0.4, 1))
    assert (list(chosen.table["z_known"]), chosen.expected) == ([0.5, 0.7], 2)


def test_a_spectroscopic_sample_has_no_model_error():
    table = radio_sources()
    table = table.filter(column(table, "z_spec") > 0)
    result = agnz.nz(table, "radio", known_z="z_spec")
    truth = np.histogram(column(table, "z_spec"), result.edges)[0] / len(table)
    np.testing.assert_allclose(result.stacked, truth, atol=1e-12)
    np.testing.assert_allclose(result.stacked_error, np.sqrt(truth * (1 - truth) / len(table)), atol=1e-9)
    np.testing.assert_allclose(result.hierarchical.mean, truth, atol=3e-3)
    np.testing.assert_allclose(result.hierarchical.error, result.stacked_error, rtol=0.15, atol=1e-9)
    assert agnz.absorption(table, "radio", known_z="z_spec").path_error == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("saved_with", [None, "z_known"])
def test_a_saved_result_uses_known_redshifts_as_its_catalogue_does(partly_known, tmp_path, saved_with):
    agnz.predict_file(partly_known, tmp_path / "result.fits", "radio", known_z=saved_with)
    again = agnz.nz(tmp_path / "result.fits", known_z=None if saved_with else "z_known")
    direct = agnz.nz(partly_known, "radio", known_z="z_known")
    np.testing.assert_allclose(again.stacked, direct.stacked, atol=1e-5)
    np.testing.assert_allclose(again.hierarchical.mean, direct.hierarchical.mean, atol=2e-3)
    assert again.expected_by_class == pytest.approx(direct.expected_by_class, abs=1e-3)


def test_a_prediction_is_made_again_with_newly_known_redshifts(partly_known):
    options = {"of_class": "galaxy", "known_z": "z_known"}
    again = agnz.select(agnz.load("radio").predict(partly_known), **options).arrow
    direct = agnz.select(partly_known, "radio", **options).arrow
    assert again.column_names == direct.column_names
    np.testing.assert_allclose(again["p_selected"], direct["p_selected"])


def test_an_unused_redshift_column_is_named(partly_known):
    for analyse in (agnz.nz, agnz.absorption):
        assert 'known_z="z_spec"' in str(analyse(radio_sources(), "radio"))
    assert "known_z=" not in str(agnz.nz(partly_known, "radio", known_z="z_known"))


def test_no_row_is_scored_on_its_own_redshift(partly_known, tmp_path):
    plain = agnz.evaluate(partly_known, "radio")
    for name, keep in (("whole.fits", None), ("slim.fits", ["z_spec", "spec_class"])):
        agnz.predict_file(partly_known, tmp_path / name, "radio", known_z="z_known", keep=keep)
    for result in (
        agnz.evaluate(partly_known, "radio", known_z="z_known"),
        agnz.evaluate(tmp_path / "whole.fits"),
    ):
        assert result["accuracy_given_z"].value > 0.5
        assert result.confusion == plain.confusion
        for name, estimate in plain.metrics.items():
            assert result[name].value == pytest.approx(estimate.value, abs=1e-3)
    slim = agnz.evaluate(tmp_path / "slim.fits")
    assert slim["scatter"].value == pytest.approx(plain["scatter"].value, abs=1e-3)
    assert slim.n_labels < 0.6 * plain.n_labels
