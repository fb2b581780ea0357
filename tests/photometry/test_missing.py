"""Missing, limit and measured are three things; and the catalogue's own flags."""

import numpy as np
import pytest

from agnz import AgnzError, Quality
from agnz.photometry import typical_error
from tests.photometry.helpers import QUASAR, error_of, flux_of, nanomaggies, read, states

NAN, INF = np.nan, np.inf


def raised(photometry, flag):
    return (photometry.flags & flag != 0).tolist()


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
