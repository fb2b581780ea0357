import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import Angle, SkyCoord
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

from agnz import AgnzError
from agnz.catalogue import as_arrow
from agnz.crossmatch import MatchFlag, match, simulate
from agnz.crossmatch.radio import RadioReader

NOTHING = {"ra": [0.0], "dec": [-89.0]}


def read(catalogue, ra=None, dec=None, **options):
    return RadioReader(as_arrow(catalogue), ra, dec).sources(**options)


def fluxes(catalogue, **options):
    """The first row's mJy at 1.4 GHz, its mJy as catalogued, and their MHz."""
    table = match(catalogue, NOTHING, **options).arrow
    return [
        table[name][0].as_py() for name in ("radio_flux_mjy", "observed_flux_mjy", "observed_frequency_mhz")
    ]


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
        ({"x": [1.0], "y": [1.0]}, "ra= and dec="),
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
    result = match(table, NOTHING)
    assert "radio_flux_mjy" not in result.table.colnames
    assert all(option in " ".join(result.notes) for option in ("error_unit=", "flux_unit=", "size="))
    with pytest.raises(AgnzError, match="flux_unit="):
        fluxes(table, flux="S")

    radio = read(table, error_unit="s")
    np.testing.assert_allclose([radio.ra_error[0], radio.dec_error[0]], [1.5, 1.0])
    np.testing.assert_allclose(
        fluxes(table, flux_unit="Jy", frequency=140, spectral_index=-1), [200, 2000, 140]
    )


def test_a_stated_unit_outranks_the_usual_one():
    table = Table({"RA": [1.0], "DEC": [1.0], "Isl_id": [0], "E_RA": [2.0] * u.arcsec, "E_DEC": [1e-3]})
    table["Total_flux"], table.meta["FREQ0"] = [5.0] * u.mJy, 1.44e8
    radio = read(table)
    np.testing.assert_allclose([radio.ra_error[0], radio.dec_error[0], *fluxes(table)[1:]], [2, 3.6, 5, 144])


@pytest.mark.parametrize(("name", "description"), [("S144", None), ("low", "Flux density at 144 MHz")])
def test_a_fluxs_own_frequency_outranks_its_surveys(name, description):
    table = Table({"Component_name": ["a"], "RA": [1.0], "DEC": [1.0], "Total_flux": [5.0]})
    table[name] = [50.0] * u.mJy
    table[name].description = description
    assert fluxes(table, flux=name)[1:] == [50, 144]
    assert fluxes(table)[1:] == [5, 3000]


@pytest.mark.parametrize("unit", ["Jy/beam", "Jy.beam-1", "Jy beam-1", "[Jy]", "1000 mJy", "1e-26 W/(m2 Hz)"])
def test_flux_units_as_archives_write_them(unit):
    assert fluxes({"ra": [1.0], "dec": [1.0], "flux": [2.0]}, flux_unit=unit)[1] == pytest.approx(2000)


def test_pybdsfs_frequency_comes_from_the_header(shared, tmp_path):
    table = Table.read(shared / "files" / "pybdsf_sources.FITS", format="fits")
    table.meta = {"FREQ0": 1.4e9}
    table.write(tmp_path / "sources.fits")
    assert fluxes(tmp_path / "sources.fits")[0] == pytest.approx(37.497, abs=1e-3)


# One source of 5.2 mJy and 1.1 arcsec, with errors of 0.36 arcsec, as each survey writes it.
SURVEY_ROWS = [
    ("VLASS", 3000, "Component_name,Isl_id,RA,DEC,E_RA,E_DEC,Total_flux,DC_Maj", "a,0,9,1,1e-4,1e-4,5.2,1.1"),
    ("VLASS", 3000, "CompName,RAJ2000,DEJ2000,e_RAJ2000,e_DEJ2000,Ftot,DCMaj", "a,9,1,1e-4,1e-4,5.2,1.1"),
    ("LoTSS", 144, "Source_Name,RA,DEC,E_RA,E_DEC,Total_flux,DC_Maj", "ILTJ0036+01,9,1,.36,.36,5.2,1.1"),
    ("LoTSS", 144, "Mosaic_ID,Isl_id,RA,DEC,E_RA,E_DEC,Total_flux,DC_Maj", "P1,0,9,1,.36,.36,5.2,1.1"),
    ("LoTSS", 144, "RAdeg,DEdeg,e_RAdeg,e_DEdeg,SpeakTot,DCMaj", "9,1,.36,.36,5.2,1.1"),
    ("LoLSS", 54, "Source_Name,Mosaic_ID,RA,DEC,E_RA,E_DEC,Total_flux,DC_Maj", "LOL1J,P,9,1,.36,.36,5.2,1.1"),
    ("RACS-low", 887.5, "ra,dec,e_ra,e_dec,total_flux_source,dc_maj", "9,1,.36,.36,5.2,1.1"),
    (
        "RACS-low", 887.5, "RA,Dec,E_RA,E_Dec,Total_flux_Source,Total_flux_Gaussian,DC_Maj",
        "9,1,.36,.36,80,5.2,1.1",
    ),
    (
        "Selavy", 943.5, "col_ra_deg_cont,col_dec_deg_cont,col_ra_err,col_dec_err,col_freq,col_flux_int,"
        "col_maj_axis_deconv", "9,1,.36,.36,943.5,5.2,1.1",
    ),
]  # fmt: skip


@pytest.mark.parametrize(("survey", "mhz", "names", "cells"), SURVEY_ROWS)
def test_surveys_are_read_in_their_own_units(tmp_path, survey, mhz, names, cells):
    (path := tmp_path / "radio.csv").write_text(f"{names}\n{cells}\n")
    radio = read(path)
    assert match(path, NOTHING).reading["layout"] == survey
    np.testing.assert_allclose(
        [radio.ra, radio.ra_error, radio.dec_error, radio.size], [[9], [0.36], [0.36], [1.1]]
    )
    np.testing.assert_allclose(fluxes(path), [5.2 * (mhz / 1400) ** 0.7, 5.2, mhz])


@pytest.mark.parametrize(("name", "mhz"), [("RACS-MID1 J003600", 1367.5), ("RACS-HIGH1 J003600", 1655.5)])
def test_racss_bands_are_told_apart_by_their_sources_names(name, mhz):
    assert fluxes({"name": [name], "ra": [9.0], "dec": [1.0], "total_flux": [5.2]})[1:] == [5.2, mhz]


@pytest.mark.parametrize(
    ("changed", "keyword", "unit"),
    [
        ({"DC_Maj": 1.1}, "size_unit", "arcsec"),
        ({"E_RA": 0.4, "E_DEC": 0.4}, "error_unit", "arcsec"),
        ({"Total_flux": 5.2}, "flux_unit", "mJy"),
        ({"Component_name": "a", "DC_Maj": 1.1}, "flux_unit", "Jy"),
        ({"Component_name": "a", "Total_flux": 5.2}, "size_unit", "deg"),
    ],
)
def test_an_assumed_unit_that_gives_impossible_values_stops_the_run(changed, keyword, unit):
    usual = {"Isl_id": 0, "E_RA": 1e-4, "E_DEC": 1e-4, "Total_flux": 0.0052, "DC_Maj": 3e-4}
    table = {"RA": np.linspace(0, 1, 12), "DEC": np.linspace(0, 1, 12)}
    assert len(match(table | {name: [cell] * 12 for name, cell in usual.items()}, NOTHING)) == 12
    table |= {name: [cell] * 12 for name, cell in (usual | changed).items()}
    with pytest.raises(AgnzError, match=f"impossible.*with {keyword}="):
        match(table, NOTHING)
    assert len(match(table, NOTHING, **{keyword: unit})) == 12


@pytest.mark.parametrize("separator", [" ", ", "])
def test_pybdsfs_text_states_its_frequency(tmp_path, separator):
    def write(name, hertz):
        rows = "# Source_id|Isl_id|RA|E_RA|DEC|E_DEC|Total_flux|DC_Maj\n0|0|9.0|1e-4|1.0|1e-4|0.02|0.0\n"
        (tmp_path / name).write_text(
            "# Source list for field.fits\n# Generated by PyBDSM version 1.12.0\n"
            f'# Reference frequency of the detection ("ch0") image: {hertz:.5e} Hz\n# Equinox : 2000.0 \n\n'
            + rows.replace("|", separator)
        )
        return tmp_path / name

    assert fluxes(write("a.srl", 6.1e8))[1:] == pytest.approx([20, 610])
    assert np.isnan(fluxes([write("a.srl", 6.1e8), write("b.srl", 1.44e8)])[0])


def test_hours_minutes_and_seconds_in_columns_of_their_own(tmp_path):
    (path := tmp_path / "cds.csv").write_text(
        "RAh,RAm,RAs,DE-,DEd,DEm,DEs\n12,30,36.0,-,00,30,36\n01,00,00.0,+,45,06,00\n"
        ",,,+,1,0,0\n1,75,0,-,1,0,0\n"
    )
    radio = read(path)
    np.testing.assert_allclose([radio.ra, radio.dec], [[187.65, 15, NAN, NAN], [-0.51, 45.1, NAN, NAN]])

    signed = {"RAh": [1, 1], "RAm": [0, 0], "RAs": [0, 0], "DEm": [30, 30], "DEs": [0, 0]}
    np.testing.assert_allclose(read(signed | {"DEd": ["-00", "-02"]}).dec, [-0.5, -2.5])
    np.testing.assert_allclose(read(signed | {"DEd": [0, -2]}).dec, [NAN, -2.5])

    table = Table(signed | {"DEd": [1, 2]})
    table["RAh"].description = "Hour of right ascension (B1950)"
    with pytest.raises(AgnzError, match="no J2000 positions"):
        read(table)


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
    at_1400, flux, mhz = fluxes(shared / "files" / name)
    found = [radio.ra[0], radio.dec[0], radio.ra_error[0], radio.dec_error[0], radio.size[0], flux, mhz]
    np.testing.assert_allclose(found, FIRST_ROWS[name], rtol=1e-5)
    np.testing.assert_allclose(at_1400, flux * (mhz / 1400) ** 0.7)

    hosts = simulate.wise_table(radio.ra, radio.dec, np.full(len(radio.ra), 14.0))
    result = match(shared / "files" / name, hosts, radius=1)
    assert len(result) == len(radio.ra)
    assert any("frequency=" in note for note in result.notes) == np.isnan(mhz)
    assert np.mean(simulate.chosen_ids(result) == np.arange(len(result))) > 0.99


@pytest.mark.parametrize("name", ["sumss_bright.csv", "nvss_bright.csv"])
def test_viziers_sexagesimal_columns_equal_its_degrees(shared, name):
    text, degrees = read(shared / "files" / name, ra="RAJ2000", dec="DEJ2000"), read(shared / "files" / name)
    np.testing.assert_allclose([text.ra, text.dec], [degrees.ra, degrees.dec], atol=1e-6)


def test_source_finders_islands_and_g4jys_doubles_are_multi_component(shared):
    table = match(shared / "files" / "aegean_components.fits", NOTHING).table
    crowded = np.bincount(table["island"])[table["island"]] > 1
    assert crowded.any()
    assert np.all(table["match_flags"][crowded] & MatchFlag.MULTI_COMPONENT)
    table = match(shared / "files" / "g4jy.csv", NOTHING).table
    assert np.all(table["match_flags"][table["morphology"] != "single"] & MatchFlag.MULTI_COMPONENT)
