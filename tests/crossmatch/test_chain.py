"""Radio positions through WISE to the optical surveys, on a simulated sky."""

import numpy as np
import pytest
from astropy.table import Table

import agnz
from agnz import AgnzError
from agnz.catalogue import write_table
from agnz.cli.app import main
from agnz.crossmatch import MatchFlag, match, simulate
from agnz.photometry import recognise_bands

N = 1500


def legacy_columns(table):
    """Legacy Surveys fluxes for the objects of a table like WISE's."""
    n, w1 = len(table["ra"]), table["w1mpro"] + 2.699
    columns = {
        "ls_id": table["source_id"],
        "ra": table["ra"],
        "dec": table["dec"],
        "release": np.full(n, 10000),
    }
    columns |= {"type": np.full(n, "DEV"), "ebv": np.full(n, 0.03)}
    for band, colour in {"g": 3.2, "r": 1.8, "z": 0.7, "w1": 0.0, "w2": 0.34}.items():
        flux = 10 ** (0.4 * (22.5 - w1 - colour))
        columns |= {f"flux_{band}": flux, f"flux_ivar_{band}": 1 / (0.05**2 + (0.03 * flux) ** 2)}
    return columns


@pytest.fixture(scope="module")
def sky():
    """The Legacy Surveys see nearly every host, and WISE the brighter objects, with coarser positions."""
    rng = np.random.default_rng(1)
    field = simulate.simulated_field(N, error=2.0, hosted=0.9, density=0.003, radius=95)
    objects = field.reference

    def survey(brighter_than, error):
        seen = {name: column[objects["w1mpro"] < brighter_than] for name, column in objects.items()}
        seen["ra"], seen["dec"] = simulate.scatter(seen["ra"], seen["dec"], error, error, rng)
        return seen

    ps1, gaia = survey(16.0, 0.05), survey(14.0, 0.01)
    panstarrs = {"objID": ps1["source_id"], "RAJ2000": ps1["ra"], "DEJ2000": ps1["dec"]}
    for band, colour in zip("grizy", (5.9, 4.5, 3.8, 3.4, 3.2), strict=True):
        panstarrs |= {f"{band}mag": ps1["w1mpro"] + colour, f"e_{band}mag": np.full(len(ps1["ra"]), 0.05)}
    small = np.full(len(gaia["ra"]), 0.02)
    gaia = {"Source": gaia["source_id"], "RA_ICRS": gaia["ra"], "DE_ICRS": gaia["dec"], "Plx": small} | {
        "e_Plx": 20 * small, "Gmag": gaia["w1mpro"] + 4.6, "e_Gmag": small, "BPmag": gaia["w1mpro"] + 5.5,
    }  # fmt: skip
    wise = survey(16.8, 0.4)
    return field, {"wise": wise, "legacy": legacy_columns(objects), "ps1": panstarrs, "gaia": gaia}


@pytest.fixture(scope="module")
def chain(sky):
    field, surveys = sky
    return match(match(field.radio, surveys["wise"]), surveys["legacy"])


def test_every_survey_describes_one_object_and_its_probability_is_calibrated(sky, chain):
    field, table = sky[0], chain.table
    wise, legacy = simulate.chosen_ids(chain), simulate.chosen_ids(chain, "ls_id")
    assert np.mean((wise == legacy)[wise >= 0]) > 0.99
    assert np.sum((wise < 0) & (legacy == field.host) & (legacy >= 0)) > 10
    np.testing.assert_array_equal(table["match_flags"] & MatchFlag.UNMATCHED > 0, (wise < 0) & (legacy < 0))
    assert table["match_probability"][legacy >= 0].mean() == pytest.approx(
        field.true_quality(legacy)[0], abs=0.02
    )
    assert chain.quality["already identified"].n_sources == np.sum(wise >= 0)


def test_a_miss_in_a_shallower_survey_takes_nothing_away(sky, chain):
    table, before = match(chain, sky[1]["gaia"]).table, chain.table
    missed = table["match_flags_gaia"] & MatchFlag.UNMATCHED > 0
    assert 0.5 < missed.mean() < 0.95
    for name in "match_probability", "best_ra", "radio_flux_mjy", "match_flags_wise":
        np.testing.assert_array_equal(table[name][missed], before[name][missed])
    assert np.all((table["match_flags"] ^ before["match_flags"])[missed] & MatchFlag.UNMATCHED == 0)


@pytest.mark.parametrize("order", [("ps1", "gaia"), ("gaia", "ps1")])
def test_columns_that_differ_only_in_case_stay_with_their_surveys(sky, order):
    field, surveys = sky
    result = match(match(field.radio, surveys[order[0]]), surveys[order[1]])
    bands = recognise_bands(result.arrow.schema)
    colour = result.table[bands["ps1_g"].value.column] - result.table[bands["gaia_g"].value.column]
    assert np.ma.median(colour) == pytest.approx(1.3)
    assert bands["ps1_g"].error and bands["gaia_g"].error and "ps1_r" in bands


def test_an_optical_table_that_carries_wise_too_leaves_the_earlier_photometry_in_place(sky):
    field, surveys = sky
    infrared = match(field.radio, surveys["wise"])
    joined = surveys["ps1"] | {"w1mpro": surveys["ps1"]["gmag"] - 5.8, "w1sigmpro": surveys["ps1"]["e_gmag"]}
    table = match(infrared, joined).table
    np.testing.assert_array_equal(table["w1mpro"].filled(0), infrared.table["w1mpro"].filled(0))
    assert np.ma.median(table["match_w1mpro"] - table["w1mpro"]) == pytest.approx(0.1)
    assert "match_flags_ps1" in table.colnames


def test_gaias_proper_motion_outranks_wises():
    position = {"ra": [10.0], "dec": [0.0]}
    gaia = position | {"phot_g_mean_mag": [19.0], "parallax": [0.1], "parallax_error": [0.3], "pmra": [0.2]}
    wise = position | {"w1mpro": [15.0], "pmra": [300.0]}
    for first, second in (gaia, wise), (wise, gaia):
        assert match(match(position, first, radius=1), second, radius=1).table["pmra"][0] == 0.2


def test_legacy_rows_are_cut_by_their_fluxes_and_get_no_limits_of_wises():
    two = legacy_columns(simulate.wise_table(np.array([10, 10.0002]), np.zeros(2), np.array([15.0, 15.0])))
    two["type"] = np.array(["DUP", "DEV"])
    sources = {"ra": [10.0, 11.0], "dec": [0.0, 0.0]}
    assert match(sources, two, radius=2, min_snr=5, size=0).arrow["ls_id"].to_pylist() == [1, None]
    assert match(sources, two, radius=2, min_snr=50, snr_bands="decam_g").flag_counts["low_snr"] == 1
    assert match(sources, two, size=0).arrow["flux_w1"][1].as_py() is None


def test_the_same_survey_again_is_matched_afresh(sky, chain):
    again = match(chain, sky[1]["wise"], radius=1, size=0)
    assert np.nanmax(again.table["match_separation"]) <= 1
    assert "w1mpro_input" in again.table.colnames
    with pytest.raises(AgnzError, match="earlier match"):
        match(chain, sky[1]["gaia"], frequency=144)


@pytest.mark.parametrize("suffix", ["fits", "csv"])
def test_a_vlass_file_reaches_predict_with_no_option(sky, tmp_path, monkeypatch, capsys, suffix):
    monkeypatch.chdir(tmp_path)
    field, surveys = sky
    vlass = {"Component_name": np.full(300, "VLASS1QLCIR"), "RA": field.radio["ra"][:300]}
    vlass |= {"DEC": field.radio["dec"][:300], "E_RA": np.full(300, 5e-4), "E_DEC": np.full(300, 5e-4)}
    write_table(vlass | {"Total_flux": np.full(300, 5.0), "DC_Maj": np.zeros(300)}, "vlass.csv")
    for name, table in surveys.items():
        write_table(table, f"{name}.parquet")
    rest = "--against legacy.parquet --against ps1.parquet --against gaia.parquet"
    for command in [
        f"match vlass.csv --against wise.parquet -o first.{suffix}",
        f"match first.{suffix} {rest} -o stepwise.{suffix}",
        f"match vlass.csv --against wise.parquet {rest} -o at_once.{suffix}",
        f"predict at_once.{suffix} -m radio -o redshifts.fits",
    ]:
        assert main(command.split()) == 0
    stepwise, at_once = Table.read(f"stepwise.{suffix}"), Table.read(f"at_once.{suffix}")
    np.testing.assert_allclose(stepwise["match_probability"], at_once["match_probability"], atol=1e-4)
    np.testing.assert_allclose(at_once["radio_flux_mjy"], 5 * (3000 / 1400) ** 0.7)
    assert set(at_once["observed_frequency_mhz"]) == {3000}

    table = Table.read("redshifts.fits", mask_invalid=False)
    matched = table["match_flags"] & MatchFlag.UNMATCHED == 0
    assert np.mean(np.isfinite(table["z_median"][matched])) > 0.95
    # The same answers as from the flux at 1.4 GHz alone, so it is not scaled twice.
    at_once.remove_columns(["Component_name", "Total_flux", "observed_flux_mjy", "observed_frequency_mhz"])
    np.testing.assert_allclose(
        agnz.load("radio").predict(at_once).table["z_median"], table["z_median"], atol=0.03
    )

    capsys.readouterr()
    assert main(f"match vlass.csv {rest} --keep ra -o bad.fits".split()) == 1
    assert main(f"match vlass.csv --against ps1.parquet {rest} -o bad.fits".split()) == 1
    errors = capsys.readouterr().err
    assert "--keep is for one" in errors
    assert "same survey" in errors
