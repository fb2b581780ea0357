"""Missing, limit and measured are three things; and the catalogue's own flags."""

import numpy as np
import pytest

from agnz import AgnzError, Quality
from agnz.photometry import typical_error
from tests.photometry.helpers import (
    EVERY,
    QUASAR,
    error_of,
    flux_of,
    nanomaggies,
    notes,
    raised,
    read,
    states,
)

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize("null", [NAN, 0, -1, -99, -999, -9999, 99, 999, 9.999])
def test_a_null_wise_error_marks_a_limit(null):
    photometry = read({"w1mpro": [15.0], "w1sigmpro": [0.04], "w3mpro": [12.3], "w3sigmpro": [float(null)]})
    assert (states(photometry, "w1"), states(photometry, "w3"), photometry.flags[0]) == ("d", "l", 0)
    assert flux_of(photometry, "w3") == pytest.approx(nanomaggies(12.3 + 5.174))


@pytest.mark.parametrize("filler", [NAN, 0, -1, -9.99, -99, -999, -9999, 99, 99.99, 999, -9.999995e8])
def test_a_filler_is_never_a_magnitude(filler):
    same = [float(filler)]
    for table in (
        {"w1mpro": same},
        {"w1mpro": same, "w1sigmpro": same},
        {"w1mpro": same, "w1sigmpro": [NAN]},
    ):
        assert (states(read(table), "w1"), read(table).flags[0]) == ("-", 0)
    assert states(read({"psfMag_g": same, "psfMagErr_g": same}, QUASAR), "g") == "-"


def test_bright_magnitudes_near_the_fillers_are_real():
    photometry = read({"w4mpro": [0.0, -1.0, -2.5], "w4sigmpro": [0.01] * 3})
    assert (states(photometry, "w4"), raised(photometry, Quality.SATURATED)) == ("ddd", [False, True, True])


def test_ph_qual():
    table = {"w3mpro": [12.0] * 6, "w3sigmpro": [0.2, NAN, NAN, NAN, 0.5, NAN]}
    photometry = read(table | {"ph_qual": ["AABU", "AAUU", "AAZU", "AAXU", " aauu", ""]})
    assert states(photometry, "w3") == "dld-ll"
    assert raised(photometry, Quality.ASSUMED_ERRORS) == [False, False, True, False, False, False]
    assert raised(photometry, Quality.LIMITS_ONLY) == [False, True, False, False, True, True]
    assert states(read(table | {"ph_qual": ["UUU"] * 6}), "w3") == "dllldl"  # 2MASS's flag


def test_no_error_columns_is_not_a_file_of_limits():
    table = {"W1": [15.0, 16.0], "W3": [11.0, 12.5]}
    photometry = read(table)
    assert (states(photometry, "w1"), states(photometry, "w3")) == ("dd", "dd")
    assert (photometry.flags == Quality.ASSUMED_ERRORS).all()
    np.testing.assert_allclose(error_of(photometry, "w1"), typical_error("w1", flux_of(photometry, "w1")))
    assert states(read(table | {"qph": ["AABU", "AAUU"]}), "w3") == "dl"
    np.testing.assert_allclose(read(table, assumed_error=0.07).magnitude("w3")[1], 0.07)


def test_typical_errors_are_those_of_real_catalogues(shared):
    for name, bands in [("radio/largess", ("w1", "w2", "w3", "w4")), ("quasars/boss_stripe82", "ugriz")]:
        path = shared / f"data/{name}.parquet"
        photometry = read(path, QUASAR) if bands == "ugriz" else read(path)
        for band in bands:
            measured = np.array(list(states(photometry, band))) == "d"
            ratio = typical_error(band, flux_of(photometry, band)) / error_of(photometry, band)
            assert 0.6 < np.median(ratio[measured]) < 1.6, band


def test_fluxes():
    flux = [-3.0, 0.0, -200.0, 5.0, 0.0, -1.0, -99.0, -9999.0, -500.0, NAN]
    ivar = [0.5, 0.5, 1e-5, 0.0, 0.0, -1.0, 1.0, 0.0, 1.0, 1.0]
    photometry = read({"FLUX_W4": flux, "FLUX_IVAR_W4": ivar})
    assert states(photometry, "w4") == "ddd-------"
    assert not photometry.flags.any()


def test_a_radio_flux_is_positive_and_needs_no_error():
    photometry = read({"w1mpro": [15.0] * 4, "w1sigmpro": [0.04] * 4, "radio_flux_mjy": [3.631, 0, -99, NAN]})
    assert (states(photometry, "radio"), photometry.flags.any()) == ("d---", False)
    assert flux_of(photometry, "radio")[0] == pytest.approx(1000)


def test_vizier_limit_marks():
    table = {"NUVmag": [21.0, 23.0], "e_NUVmag": [0.1, NAN], "l_NUVmag": ["", ">"]}
    assert states(read(table, QUASAR), "nuv") == "dl"


def test_impossible_values_are_flagged_and_left_out():
    photometry = read(
        {"w1mpro": [INF, -INF, 1e30, 55, 15, 15, 15], "w1sigmpro": [0.1] * 4 + [-0.05, INF, 0.1]}
    )
    assert states(photometry, "w1") == "------d"
    assert raised(photometry, Quality.BAD_VALUE) == [True] * 6 + [False]


def test_stray_text():
    photometry = read({"w1mpro": ["15.1", " 15.2 ", "14", "1S.3", "null", "--"], "w1sigmpro": [0.1] * 6})
    assert states(photometry, "w1") == "ddd---"
    assert raised(photometry, Quality.BAD_VALUE) == [False, False, False, True, False, False]
    with pytest.raises(AgnzError, match="w1mpro holds text such as 'bright'"):
        read({"w1mpro": ["bright", "faint"]})


def test_artefacts_count_only_in_bands_in_use():
    table = {"w1mpro": [15.0] * 4, "w1sigmpro": [0.04] * 4}
    flagged = read(table | {"cc_flags": ["0000", "h000", "00D0", "D000"]})
    assert raised(flagged, Quality.CONTAMINATED) == [False, True, False, True]
    assert not read(table | {"cc_flags": [0] * 4}).flags.any()


@pytest.mark.parametrize(
    "shape",
    [
        {"objc_type": [6, 3]},
        {"TYPE": ["PSF ", "REX "]},
        {"type": ["STAR", "galaxy"]},
        {"modelMag_i": [18.9, 18.8]},
        {"w1mpro": [15.0, 15.0], "w1sigmpro": [0.1, 0.1], "ext_flg": [0, 5]},
    ],
)
def test_extended_sources(shape):
    table = {"psfMag_i": [19.0, 19.0], "psfMagErr_i": [0.02, 0.02], "ebv": [0.0, 0.0]} | shape
    assert read(table, QUASAR).flags.tolist() == [0, Quality.EXTENDED]
    assert not any(raised(read(table, aperture="psf"), Quality.EXTENDED))


def test_no_rows():
    empty = np.zeros(0)
    table = {"w1mpro": empty, "w1sigmpro": empty, "PSFFLUX": np.zeros((0, 5)), "ph_qual": empty.astype(str)}
    assert read(table | {"type": empty.astype(str), "EXTINCTION": np.zeros((0, 5))}, QUASAR).flux.shape == (
        13,
        0,
    )


@pytest.mark.parametrize("null", [0.0, NAN])
def test_a_value_far_brighter_than_any_limit_is_a_measurement(null):
    photometry = read({"w2mpro": [8.9, 16.9, 12.0], "w2sigmpro": [null, null, 0.02]})
    assert states(photometry, "w2") == "dld"
    assert raised(photometry, Quality.ASSUMED_ERRORS) == [True, False, False]


@pytest.mark.parametrize(
    "deeper",
    [
        {"w2mpro": [16.9], "w2sigmpro": [0.12]},
        {"w2mpro": [16.9], "ab_flags": ["00"]},
        {"W2mproPM": [16.9]},
        {"flux_w2": [8.0], "flux_ivar_w2": [2.0]},
        {"mag_w2": [20.2], "ls_id": [1]},
    ],
)
def test_an_allwise_flag_says_nothing_of_deeper_photometry(deeper):
    assert states(read(deeper | {"ph_qual": ["BUUU"]}), "w2") == "d"


def test_a_deeper_catalogue_fills_what_allwise_lacks():
    table = {"w1mpro": [15.0, 18.0, NAN, 18.0], "w1sigmpro": [0.04, NAN, NAN, NAN]}
    table |= {"flux_w1": [1.0, 2.0, 3.0, 0.0], "flux_ivar_w1": [4.0, 4.0, 4.0, 0.0]}
    for options in ({}, {"wise_system": "vega"}):
        photometry = read(table, **options)
        assert states(photometry, "w1") == "dddl"
        np.testing.assert_allclose(
            flux_of(photometry, "w1"), [nanomaggies(17.699), 2, 3, nanomaggies(20.699)]
        )


def test_catwise_and_legacy_artefacts():
    catwise = read({"w1mpro": [15.0] * 3, "w1sigmpro": [0.02] * 3, "ab_flags": ["00", "D0", "0H"]})
    assert raised(catwise, Quality.CONTAMINATED) == [False, True, False]
    bits = np.array([0, 1, 1 << 1, 1 << 5, 1 << 6, 1 << 3, 1 << 8, 1 << 11])
    legacy = read({"flux_r": np.ones(8), "flux_ivar_r": np.ones(8), "MASKBITS": bits}, EVERY)
    assert np.flatnonzero(raised(legacy, Quality.CONTAMINATED)).tolist() == [2, 4]
    assert np.flatnonzero(raised(legacy, Quality.SATURATED)).tolist() == [5]


def test_twomass_has_its_own_flag_and_limits():
    table = {"j_m": [15.0, 17.0, 12.0], "j_msigcom": [0.05, NAN, NAN], "ph_qual": ["AAA", "UBA", "UAA"]}
    assert states(read(table, EVERY), "twomass_j") == "dll"


def test_non_detections_in_rail_tables():
    table = {"mag_g_lsst": [INF, NAN, NAN, 25.0], "mag_err_g_lsst": [INF, 28.0, NAN, 0.1]}
    assert states(read(table, EVERY), "lsst_g") == "ll-d"
    photometry = read(table, EVERY, nondetect_val=NAN, dereddened=True)
    assert (states(photometry, "lsst_g"), any(raised(photometry, Quality.BAD_VALUE))) == ("llld", False)
    assert flux_of(photometry, "lsst_g")[1] == pytest.approx(2 * nanomaggies(28.0))
    assert states(read({"mag_g_lsst": ["25.0", "24.0", "junk"]}, EVERY), "lsst_g") == "dd-"


def test_a_files_own_filler():
    table = {
        "w1_jy": np.array([0.001, 8.88, 9.99999], "f4"),
        "w1_jy_err": np.array([1e-4, 0.1, 9.99999], "f4"),
    }
    assert states(read(table), "w1") == "dd-"
    assert states(read(table, missing_value=8.88), "w1") == "d--"
    assert "No row holds the missing value 7.77." in notes(table, missing_value=[8.88, 7.77])
    long = {"w1mpro": np.linspace(10, 15, 5000)}
    assert "No sampled row holds" in notes(long, missing_value=7.77)


def test_cigale_marks_a_limit_with_a_negative_error():
    table = {
        "id": [1, 2, 3],
        "redshift": [0.1] * 3,
        "WISE3": [2.0, 0.4, -9999],
        "WISE3_err": [0.1, -0.2, -9999],
    }
    assert states(read(table), "w3") == "dl-"
    assert flux_of(read(table), "w3")[0] == pytest.approx(2 / 3.631e-3)
    magnitudes = {"id": range(6), "redshift": [0.1] * 6, "WISE1": np.linspace(12, 16, 6)}
    with pytest.raises(AgnzError, match="likelier a magnitude than mJy"):
        read(magnitudes)
