import numpy as np
import pytest
from astropy.coordinates import SkyCoord

import agnz
from agnz.catalogue import open_catalogue
from agnz.cli.app import main


@pytest.mark.parametrize(
    ("name", "model", "bands"),
    [
        ("legacy", "general", {"decam_g", "decam_r", "decam_z", "w1", "w2"}),
        ("radio_sources", "radio", {"w1", "w2", "w3", "w4", "radio"}),
        ("point_sources", "quasar", {"u", "g", "r", "i", "z", "w1", "w2"}),
    ],
)
def test_examples_are_read_with_no_option_and_their_intervals_hold(name, model, bands):
    result = agnz.load(model).predict(agnz.example(name)[:1000])
    assert bands <= set(result.meta["column_map"]["bands"])
    assert agnz.evaluate(result)["coverage_68"].value == pytest.approx(0.68, abs=0.1)


def test_each_radio_source_has_its_host_in_the_optical_cut_out():
    radio, optical = (
        SkyCoord(table["RA"], table["DEC"], unit="deg")
        for table in map(agnz.example, ("vlass", "legacy_cut_out"))
    )
    assert radio.match_to_catalog_sky(optical)[1].arcsec.max() < 3
    assert optical.match_to_catalog_sky(radio)[1].arcsec.max() == pytest.approx(30, abs=3)


def test_the_command_writes_the_same_rows_and_labels_them_simulated(tmp_path):
    assert main(["example", "hsc_quasars", "-o", str(tmp_path / "a.fits")]) == 0
    saved = open_catalogue(tmp_path / "a.fits")
    assert saved.meta["simulated"] is True
    np.testing.assert_array_equal(saved.read()["r_psfflux_mag"], agnz.example("hsc_quasars")["r_psfflux_mag"])


@pytest.mark.parametrize("name", [["sdss"], []])
def test_a_wrong_name_lists_the_right_ones_and_writes_nothing(name, tmp_path, capsys):
    assert main(["example", *name, "-o", str(tmp_path / "a.fits")]) == 1
    assert "gaia_cluster" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_a_matched_catalogue_cites_its_radio_survey():
    matched = agnz.match(agnz.example("vlass")[:50], agnz.example("allwise_cut_out"), radius=2)
    model = agnz.load("radio")
    cited = set(model.predict(matched).citations)
    without_flux = set(model.predict(matched, columns={"radio": "none"}).citations)
    assert cited - without_flux == {"Lacy et al. 2020, PASP 132, 035001"}
