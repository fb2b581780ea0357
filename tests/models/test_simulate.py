import numpy as np
import pytest

import agnz
from agnz.catalogue import as_arrow
from agnz.cli.app import main
from agnz.core.columns import floats
from agnz.photometry import ReadOptions, resolve


def read_back(model, table):
    rows = as_arrow(table)
    column_map = resolve(rows, agnz.load(model).request, ReadOptions())
    return column_map.extract(rows).only(list(column_map.bands))


@pytest.mark.parametrize(
    ("model", "bands"),
    [
        ("radio", "w1 w2 w3 w4 radio u g r i z"),
        ("quasar", "u g r i z nuv fuv ukidss_y ukidss_j ukidss_h ukidss_k w1 w2"),
    ],
)
def test_the_usual_bands_are_written(model, bands):
    assert set(read_back(model, agnz.simulate(model, 20)).bands) == set(bands.split())


def test_every_survey_reads_back_from_csv_with_no_option(tmp_path):
    model = "radio"
    bands = agnz.load(model).request.bands
    for survey in dict.fromkeys(band.survey for band in bands if band.survey not in (None, "radio")):
        path = tmp_path / f"{survey}.csv"
        assert main(["simulate", "-m", model, "--surveys", survey, "-n", "30", "-o", str(path)]) == 0
        found, expected = read_back(model, path), read_back(model, agnz.simulate(model, 30, surveys=survey))
        assert set(found.bands) == {band.name for band in bands if band.survey == survey}
        np.testing.assert_allclose(found.flux, expected.only(found.bands).flux)


def test_redshifts_drawn_with_the_same_seed_do_not_decide_the_class():
    z = 0.1 + 1e-6 * np.random.default_rng(0).random(600)
    is_lerg = agnz.simulate("radio", 600, z=z, flux=2.0, bands="w1", seed=0)["spec_class"] == "LERG"
    assert abs(np.corrcoef(z, is_lerg)[0, 1]) < 0.2


def test_redshift_magnitude_and_class_can_be_fixed():
    table = agnz.simulate("quasar", 300, of_class="QSO", z=(5, 5.5), magnitude=19.0, band="z", noise=1e-6)
    assert set(table["spec_class"]) == {"QSO"}
    assert 5 < table["z_spec"].min() < 5.05 and 5.45 < table["z_spec"].max() < 5.5
    photometry = read_back("quasar", table)
    np.testing.assert_allclose(photometry.magnitude("z")[0], 19, atol=0.01)
    assert np.nanmedian(photometry.magnitude("r")[0] - photometry.magnitude("i")[0]) > 1.2


def test_values_for_each_row_and_radio_and_vega_brightness():
    z, flux = np.array([0.1, 0.6]), np.array([2.0, 300.0])
    table = agnz.simulate("radio", 2, z=z, flux=flux, noise=1e-6)
    np.testing.assert_allclose([table["z_spec"], table["radio_flux_mjy"]], [z, flux], rtol=1e-3)
    photometry = read_back("radio", agnz.simulate("radio", 5, magnitude=13.0, noise=1e-6))
    np.testing.assert_allclose(photometry.magnitude("w1", "vega")[0], 13, atol=0.01)


def test_a_source_at_the_depth_is_a_five_sigma_detection():
    table = agnz.simulate(
        "quasar", 2000, of_class="qso", magnitude=23.5, surveys="sdss", depth={"sdss": 21, "i": 23.5}
    )
    photometry = read_back("quasar", table).only(["i", "g"])
    assert photometry.flux[0].mean() / photometry.flux[0].std() == pytest.approx(5, rel=0.06)
    assert np.median(photometry.error[1]) == pytest.approx(10 ** (0.4 * 1.5) / 5, rel=0.01)


def test_errors_and_gaps_follow_a_real_catalogue():
    real = agnz.simulate("quasar", 1500, bands=[*"gri", "w1"], magnitude=(18, 22), noise=3, seed=1)
    is_faint = real["sdss_i_ab_nmgy"] < 10
    real["w1_ab_nmgy"][is_faint] = real["w1_ab_nmgy_err"][is_faint] = np.nan
    for magnitude, missing in ((18.2, 0), (21.8, 1)):
        found = read_back("quasar", agnz.simulate("quasar", 300, like=real, magnitude=magnitude))
        usual = read_back("quasar", agnz.simulate("quasar", 300, bands="i", magnitude=magnitude))
        assert set(found.bands) == {"g", "r", "i", "w1"}
        assert np.median(found.only(["i"]).error / usual.only(["i"]).error) == pytest.approx(3, rel=0.1)
        assert np.isnan(found.only(["w1"]).flux).mean() == pytest.approx(missing, abs=0.2)


def test_the_seed_fixes_the_rows():
    first, again, other = (
        floats(as_arrow(agnz.simulate("radio", 9, seed=seed))["w1_ab_nmgy"]) for seed in (1, 1, 2)
    )
    assert (first == again).all() and (first != other).all()
    assert len(agnz.simulate("radio", 0)) == len(agnz.simulate("radio", 0, z=0.5, flux=(1, 2))) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"surveys": "hubble"}, "no band hubble"),
        ({"z": 40}, "redshifts from"),
        ({"z": [1, 2, 3]}, "one for each row"),
        ({"z": "high"}, "one number"),
        ({"magnitude": np.nan}, "magnitudes from"),
        ({"magnitude": 20, "band": "sdss"}, "takes one band"),
        ({"magnitude": 20, "band": "radio"}, "mJy"),
        ({"flux": -1}, "positive fluxes"),
        ({"flux": 1, "magnitude": 15}, "not both"),
        ({"band": "w1"}, "names the band"),
        ({"bands": ["w1"], "depth": {"i": 22}}, "not simulated"),
        ({"depth": {"w1": [15, 16]}}, "one number"),
        ({"of_class": "comet"}, "cannot draw"),
        ({"noise": 0}, "positive"),
        ({"seed": -1}, "whole number"),
        ({"sed": 1}, "no option"),
    ],
)
def test_bad_calls_are_refused(options, message):
    with pytest.raises(agnz.AgnzError, match=message):
        agnz.simulate("radio", 5, **options)
