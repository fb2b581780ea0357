"""Radio fluxes reach the models at 1.4 GHz."""

import numpy as np
import pytest

from agnz import AgnzError
from tests.photometry.helpers import EVERY, error_of, flux_of, notes, read

NAN = np.nan


def radio(columns, /, **options):
    n = len(next(cell[0] if isinstance(cell, tuple) else cell for cell in columns.values()))
    return read(columns | {"w1mpro": [14.0] * n}, EVERY, **options)


def millijanskys(photometry):
    return flux_of(photometry, "radio") * 3.631e-3


@pytest.mark.parametrize(
    ("columns", "options", "mhz"),
    [
        ({"S144": ([50.0], "mJy")}, {}, 144),
        ({"flux_151mhz_jy": [0.05]}, {}, 151),
        ({"S_3GHz_mJy": [50.0]}, {}, 3000),
        ({"S_6cm (mJy)": [50.0]}, {}, 4996.5),
        ({"vlass_flux_mjy": [50.0]}, {}, 3000),
        ({"emu_flux": ([50.0], "mJy")}, {}, 944),
        ({"int_flux_wide": [0.05]}, {}, 200),
        ({"St": ([50.0], "mJy", "Integrated 843MHz flux density")}, {}, 843),
        ({"Fint": ([50.0], "mJy", "Flux at 0.888 GHz")}, {}, 888),
        ({"Total_flux": [50.0], "Source_Name": ["ILTJ1200+5000"]}, {}, 144),
        ({"flux_int": [50.0], "ra_deg_cont": [1.0], "freq": [943.5]}, {}, 943.5),
        ({"radio_flux_mjy": [50.0], "frequency_mhz": [610.0]}, {}, 610),
        ({"radio_flux_mjy": [50.0]}, {"frequency": 144}, 144),
        ({"Total_flux": ([0.05], "Jy")}, {"frequency": 144}, 144),
        ({"mine": ([50.0], "mJy", "at 325 MHz")}, {"columns": {"radio": "mine"}}, 325),
        ({"S144": [50.0]}, {"columns": {"radio": "S144:mJy"}}, 144),
        ({"mine": [50.0]}, {"columns": {"radio": "mine:mJy"}}, 1400),
        ({"FIRST____flux(mJy)": [50.0]}, {}, 1400),
    ],
)
def test_the_frequency_is_found(columns, options, mhz):
    photometry = radio(columns, **options)
    assert millijanskys(photometry) == pytest.approx(50 * (1400 / mhz) ** -0.7)
    share = error_of(photometry, "radio") / flux_of(photometry, "radio")
    assert share == pytest.approx(np.hypot(0.05, 0.35 * np.log(1400 / mhz)))
    assert photometry.context["radio_frequency"] == pytest.approx(mhz)
    assert np.isnan(flux_of(photometry, "spectral_index")).all()


def test_a_flux_of_unknown_frequency_is_named_and_not_used():
    table = {"w1mpro": [14.0], "Total_flux": ([0.05], "Jy"), "S250": ([50.0], "mJy")}
    assert np.isnan(flux_of(read(table), "radio")).all()
    assert "--column radio=Total_flux and --frequency MHZ" in notes(table)
    assert "Left out S250" in notes(table)


def test_the_spectral_index_from_a_column_or_a_number():
    flux = {"S144_mjy": [50.0] * 3}
    photometry = radio(flux | {"spectral_index": [0.1, NAN, -99]})
    np.testing.assert_allclose(millijanskys(photometry), 50 * (1400 / 144) ** np.array([0.1, -0.7, -0.7]))
    np.testing.assert_array_equal(flux_of(photometry, "spectral_index"), [0.1, NAN, NAN])
    assert np.diff(error_of(photometry, "radio") / flux_of(photometry, "radio"))[0] > 0.7
    for other in (radio(flux | {"a": [-1.0] * 3}, spectral_index="a"), radio(flux, spectral_index=-1)):
        np.testing.assert_allclose(millijanskys(other), 50 * 144 / 1400)


def test_an_index_of_the_opposite_sign_is_caught():
    table = {"S144_mjy": [50.0] * 30, "spectral_index": np.linspace(0.5, 0.9, 30)}
    with pytest.raises(AgnzError, match="change its sign, or add --spectral-index spectral_index"):
        radio(table)
    assert np.isfinite(flux_of(radio(table, spectral_index="spectral_index"), "spectral_index")).all()


def test_each_row_uses_the_fluxes_that_it_has():
    table = {
        "S150_mjy": [100.0, 100.0, NAN, NAN],
        "FIRST_FLUX": [9.0, 0, 5.0, 0],
        "NVSS_FLUX": [10.0, NAN, NAN, NAN],
    }
    photometry = radio(table)
    np.testing.assert_allclose(millijanskys(photometry), [10, 100 * (1400 / 150) ** -0.7, 5, NAN])
    np.testing.assert_allclose(
        flux_of(photometry, "spectral_index"), [np.log(0.1) / np.log(1400 / 150), *[NAN] * 3]
    )
    assert "first that it has of NVSS_FLUX, FIRST_FLUX, S150_mjy" in notes(table | {"w1mpro": [14.0] * 4})


def test_a_matched_table_is_not_scaled_twice():
    table = {"Total_flux": [50.0], "Source_Name": ["ILTJ1200+5000"], "radio_flux_mjy": [8.0]}
    table |= {"observed_flux_mjy": [50.0], "observed_frequency_mhz": [144.0]}
    assert millijanskys(radio(table)) == pytest.approx(8)
    assert np.isnan(flux_of(radio(table), "spectral_index")).all()
    assert millijanskys(radio(table, spectral_index=0)) == pytest.approx(50)
    assert "Left out" not in notes(table | {"w1mpro": [14.0]})
