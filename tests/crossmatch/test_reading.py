import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import Angle, SkyCoord
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

from agnz import AgnzError
from agnz.crossmatch import MatchFlag, MatchOptions, match
from agnz.crossmatch.radio import read_radio
from tests.crossmatch import fields


def read(catalogue, **options):
    return read_radio(catalogue, MatchOptions(**options))[1]


def fluxes(radio):
    return [column[0].as_py() for column in radio.flux_columns.columns]


@given(st.floats(0, 359.99), st.floats(-90, 90), st.sampled_from([":", " ", "fromunit"]))
def test_sexagesimal_agrees_with_astropy(ra, dec, sep):
    text = Angle(ra, "deg").to_string("hourangle", sep=sep), Angle(dec, "deg").to_string(sep=sep)
    radio = read({"ra": [text[0]], "dec": [text[1]]})
    np.testing.assert_allclose([radio.ra[0], radio.dec[0]], [ra, dec], atol=1e-6)


def test_positions_as_people_type_them():
    ra = ["00 06 22.60", "187d30m00s", "12 30.0", " 187.5 ", "-10", "25:00:00", "12:61:00", "", None]
    dec = ["-00 04 25.1", "\N{MINUS SIGN}0°30'00\"", "+5 30", "-0.5", "1", "1", "1", "1", "1"]
    radio = read({"RA": ra, "Dec": dec})
    np.testing.assert_allclose(radio.ra, [1.5941667, 187.5, 187.5, 187.5, 350] + [np.nan] * 4, atol=1e-7)
    np.testing.assert_allclose(radio.dec[:5], [-0.0736389, -0.5, 5.5, -0.5, 1], atol=1e-7)


@given(
    st.lists(st.text("0123456789:hmsd.+-e '\"°\n", max_size=14) | st.text(max_size=5), min_size=1, max_size=5)
)
def test_any_text_gives_a_position_nan_or_a_message(cells):
    try:
        radio = read({"ra": cells, "dec": cells[::-1]})
    except AgnzError:
        return
    assert np.all(np.isnan(radio.ra) | ((radio.ra >= 0) & (radio.ra <= 360) & (np.abs(radio.dec) <= 90)))


@pytest.mark.parametrize(
    "table",
    [
        {"ra": [1.0] * u.hourangle, "dec": [np.pi / 6] * u.rad},
        {"ra": [1.0] * u.h, "dec": [1800.0] * u.arcmin},
        Table({"coord": SkyCoord([15.0], [30.0], unit="deg").galactic}),
        {"ra": [1.0], "dec": [2.0], "radio_ra": [15.0], "radio_dec": [30.0]},
    ],
)
def test_units_and_names_of_positions(table):
    radio = read(table)
    np.testing.assert_allclose([radio.ra[0], radio.dec[0]], [15, 30])


@pytest.mark.parametrize(
    ("table", "remedy"),
    [
        ({"x": [1.0], "y": [1.0]}, "--ra and --dec"),
        ({"ra": [1.0], "dec": [200.0]}, "hold no position"),
        ({"ra": ["187:30:00", "30:00:00", "10:00:00"], "dec": ["1:00:00"] * 3}, "24 hours"),
        ({"ra": [[1.0, 2.0]], "dec": [1.0]}, "several values"),
    ],
)
def test_tables_without_usable_positions(table, remedy):
    with pytest.raises(AgnzError, match=remedy):
        read(table)


def test_a_unit_is_never_guessed():
    table = {"ra": [0.0], "dec": [60.0], "e_RAJ2000": [0.2], "e_DEJ2000": [1.0], "flux": [2.0], "S": [1.0]}
    radio = read(table)
    assert np.isnan(radio.ra_error[0])
    assert not radio.flux_columns.num_columns
    assert all(option in " ".join(radio.notes) for option in ("--error-unit", "--flux-unit", "--size"))
    with pytest.raises(AgnzError, match="--flux-unit"):
        read(table, flux="S")

    radio = read(table, error_unit="s", flux_unit="Jy", frequency=140, spectral_index=-1)
    np.testing.assert_allclose([radio.ra_error[0], radio.dec_error[0]], [1.5, 1.0])
    np.testing.assert_allclose(fluxes(radio)[:3], [200, 2000, 140])


def test_a_stated_unit_outranks_the_usual_one():
    table = Table({"RA": [1.0], "DEC": [1.0], "Isl_id": [0], "E_RA": [2.0] * u.arcsec, "E_DEC": [1e-3]})
    table["Total_flux"], table.meta["FREQ0"] = [5.0] * u.mJy, 1.44e8
    radio = read(table)
    np.testing.assert_allclose([radio.ra_error[0], radio.dec_error[0], *fluxes(radio)[1:3]], [2, 3.6, 5, 144])


def test_pybdsfs_frequency_comes_from_the_header(shared, tmp_path):
    table = Table.read(shared / "files" / "pybdsf_sources.FITS", format="fits")
    table.meta = {"FREQ0": 1.4e9}
    table.write(tmp_path / "sources.fits")
    assert fluxes(read(tmp_path / "sources.fits"))[0] == pytest.approx(37.497, abs=1e-3)


NAN = np.nan
# The first row of each file: RA, Dec, their errors and the size in arcsec, flux in mJy, frequency in MHz.
FIRST_ROWS = {
    "sumss_bright.csv": (0.2579167, -75.2006389, 1.5, 1.7, 0, 478.4, 843),
    "nvss_bright.csv": (0.8416667, -17.4531667, 0.03 * 15 * 0.953963, 0.6, 0, 2414.8, 1400),
    "selavy_components.csv": (335.722276, -45.456022, 0.05, 0.03, 3.83, 116.161, 887.5),
    "selavy_components.txt": (149.983325, -29.977778, 0, 0, 0.14, 2001.23, 179.7),
    "selavy_components.xml": (149.983325, -29.977778, 0, 0, 0.14, 2001.23, 179.7),
    "pybdsf_sources.FITS": (258.249526, 64.158956, 0.826178, 1.06628, 70.3415, 37.4974, NAN),
    "aegean_components.fits": (293.15643, -65.26267, 20.1521, 56.0553, 407.197, 559.582, NAN),
    "g4jy.csv": (0.24021, -10.90894, 0.44, 0.6, 0, 397, 1400),
    "vizier_3lac.tsv": (0.3251, -7.77415, NAN, NAN, NAN, 209.17, NAN),
    "stripe82_vla_wide.fits": (330.2162, -0.015, NAN, NAN, NAN, 0.82, NAN),
}


@pytest.mark.parametrize("name", FIRST_ROWS)
def test_real_files_are_understood_and_match_as_they_are(shared, name):
    radio = read(shared / "files" / name)
    at_1400, flux, mhz = fluxes(radio)[:3]
    found = [radio.ra[0], radio.dec[0], radio.ra_error[0], radio.dec_error[0], radio.size[0], flux, mhz]
    np.testing.assert_allclose(found, FIRST_ROWS[name], rtol=1e-5)
    np.testing.assert_allclose(at_1400, flux * (mhz / 1400) ** 0.7)
    assert any("--frequency" in note for note in radio.notes) == np.isnan(mhz)

    hosts = fields.wise_table(radio.ra, radio.dec, np.full(len(radio.ra), 14.0))
    result = match(shared / "files" / name, hosts, radius=1)
    assert len(result) == len(radio.ra)
    assert np.mean(fields.chosen_ids(result) == np.arange(len(result))) > 0.99


@pytest.mark.parametrize("name", ["sumss_bright.csv", "nvss_bright.csv"])
def test_viziers_sexagesimal_columns_equal_its_degrees(shared, name):
    text, degrees = read(shared / "files" / name, ra="RAJ2000", dec="DEJ2000"), read(shared / "files" / name)
    np.testing.assert_allclose([text.ra, text.dec], [degrees.ra, degrees.dec], atol=1e-6)


def test_source_finders_islands_and_g4jys_doubles_are_multi_component(shared):
    nothing = {"ra": [0.0], "dec": [0.0]}
    table = match(shared / "files" / "aegean_components.fits", nothing).table
    crowded = np.bincount(table["island"])[table["island"]] > 1
    assert crowded.any()
    assert np.all(table["match_flags"][crowded] & MatchFlag.MULTI_COMPONENT)
    table = match(shared / "files" / "g4jy.csv", nothing).table
    assert np.all(table["match_flags"][table["morphology"] != "single"] & MatchFlag.MULTI_COMPONENT)
