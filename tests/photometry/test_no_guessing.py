"""What the file settles is settled; the rest stops with the option to add."""

import numpy as np
import pytest

from agnz import AgnzError, Quality
from agnz.photometry import BANDS, Band, ReadOptions, Request, choose_bands
from tests.photometry import spellings as sources
from tests.photometry.helpers import QUASAR, RADIO, flux_of, mapped, notes, read, request_for, table_of

WISE = sources.WISE_FILES["IRSA"]
REDSHIFTS = np.linspace(0.1, 3, sources.N)
MAGS = np.linspace(18, 20, sources.N)


def found(*arguments, **options):
    return {reading.band: str(reading.value) for reading in mapped(*arguments, **options).readings}


def test_a_bare_z_is_a_redshift_unless_it_holds_magnitudes_beside_other_bands():
    assert "z" not in found(WISE | {"z": REDSHIFTS, "z_err": REDSHIFTS / 100})
    assert "z" not in found(WISE | {"z": MAGS})
    ugri = dict.fromkeys("ugri", MAGS)
    assert list(found(ugri | {"z": REDSHIFTS})) == list("ugri")
    assert found(ugri | {"z": REDSHIFTS, "Z": MAGS})["z"] == "Z"
    beside = {f"{band}mag": MAGS for band in "ugriz"} | {"z": REDSHIFTS, "z_err": REDSHIFTS / 100}
    assert [(str(one.value), one.error) for one in mapped(beside).readings][-1] == ("zmag", None)


@pytest.mark.parametrize("letters", ["gi", "griz"])
def test_letters_of_an_unknown_survey(letters):
    table = WISE | {f"{letter}mag": MAGS for letter in letters}
    with pytest.raises(AgnzError, match=r"gmag, .*--optical sdss .* --optical none"):
        read(table)
    assert found(table, optical="sdss")["g"] == "gmag"
    assert "g" not in found(table, optical="none")
    assert list(found(table, request_for("w1"))) == ["w1"]


@pytest.mark.parametrize(
    "optical",
    [
        {f"{letter}mag": MAGS for letter in "grizy"},
        {f"mag_{letter}": MAGS for letter in "ugrizy"},
        {f"{letter}mag": MAGS for letter in "UBVRI"},
        {f"{letter}MeanPSFMag": MAGS for letter in "griz"},
        {f"{kind}_{letter}": MAGS for letter in "GRZ" for kind in ("FLUX", "FLUX_IVAR")},
        {f"mag_auto_{letter}": MAGS for letter in "griz"} | {"coadd_object_id": MAGS},
        {"Gmag": MAGS},
    ],
)
def test_other_surveys_filters_are_left_out_and_named(optical):
    assert list(found(WISE | optical)) == list(sources.WISE)
    assert f"Left out {next(iter(optical))}" in notes(WISE | optical)
    with pytest.raises(AgnzError, match="Left out"):
        read(optical, QUASAR)


def test_gaia_beside_sdss():
    table = {"Gmag": MAGS, "e_Gmag": MAGS / 1e3} | sources.SDSS_FILES["VizieR"]
    assert [(str(one.value), str(one.error)) for one in mapped(table).readings][1] == ("gmag", "e_gmag")


def test_psf_and_model_magnitudes():
    psf, model = sources.SDSS_FILES["SkyServer"], sources.SDSS_FILES["model magnitudes"]
    assert found(psf | model, QUASAR)["i"] == "psfMag_i"
    assert found(psf | model, RADIO)["i"] == "modelMag_i"
    assert found(psf | model, QUASAR, aperture="model")["i"] == "modelMag_i"
    assert "i" not in found(psf | WISE, RADIO)
    assert "--aperture psf" in notes(psf | WISE, RADIO)


def test_it_says_when_nothing_tells_extended_sources():
    table = sources.SDSS_FILES["SkyServer"] | {"type": ["BLLAC"] * sources.N}
    assert "nothing in the file tells which are extended" in notes(table, QUASAR)


def test_descriptions_are_evidence():
    ab = sources.values("w1", "ab")[0]
    assert flux_of(read({"W1mag": (ab, "mag", "W1 magnitude (AB)")}), "w1") == pytest.approx(
        sources.FLUX["w1"]
    )
    for description, corrected in [("Dereddened g", True), ("g, not corrected for extinction", False)]:
        table = {"modelMag_g": (MAGS, None, description), "ebv": sources.EBV}
        assert np.allclose(read(table).magnitude("g", "asinh")[0], MAGS) == corrected


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"mag_w1": MAGS}, {}, "Vega or the AB system; add --wise-system"),
        ({"W1": (MAGS, "nanomaggies")}, {}, "Vega or the AB system"),
        ({"w1_flux": MAGS}, {}, "w1_flux has no unit; add --column w1=w1_flux:UNIT"),
        ({"W1": MAGS / 50}, {}, "no likely magnitude"),
        ({"W1": MAGS * 50}, {}, "no likely magnitude"),
        ({"W1": (MAGS, "km/s")}, {}, "neither a magnitude nor a flux density"),
        ({"W1": (MAGS, "mJy"), "W1_err": (MAGS, "mag")}, {}, "cannot be the error of W1"),
        ({"W1mag": MAGS, "w1_mag": MAGS}, {}, "W1mag, w1_mag could each be w1"),
        (WISE | {"S_1400": MAGS}, {}, "S_1400 has no unit"),
        (WISE | {"z": REDSHIFTS}, {"columns": {"z": "z"}}, "no likely magnitude"),
        (WISE, {"columns": {"w1": "w1mprox"}}, "did you mean w1mpro"),
        (WISE, {"columns": {"w9": "w1mpro"}}, "w9=... names no band"),
        (WISE, {"columns": {"w1": "w1mpro:furlongs"}}, "not one of mag, ab, vega"),
        (WISE, {"columns": {"w1": "w1mpro[2]"}}, "no element 2"),
        (WISE, {"wise_system": "st"}, "not one of vega, ab"),
        (WISE, {"ebv": -0.1}, "--ebv must be"),
        (WISE, {"ebv": 0.1, "dereddened": True}, "contradict"),
        (WISE, {"mapping_file": "absent.toml"}, "cannot read the mapping file"),
        ({"ra": MAGS, "dec": MAGS, "radio_flux_mjy": MAGS}, {}, "agnz match"),
        ({"w1_aper": MAGS, "q_w1": MAGS}, {}, "if it is w1_aper, add --column w1=w1_aper"),
        ({"w1mpro_x": MAGS, "w1mpro_y": MAGS}, {}, "w1mpro_x, w1mpro_y could each be w1"),
        ({f"f_{x}": MAGS for x in "ugri"}, {}, "f_u, f_g, f_r, f_i have no unit; add --column sdss=UNIT"),
        ({"psfMag_g": MAGS}, {"columns": {"g": "psfMag_g:vega"}}, "knows g only in AB"),
    ],
)
def test_it_stops_and_names_the_remedy(table, options, message):
    with pytest.raises(AgnzError, match=message):
        read(table, **options)


def test_required_bands_and_the_limit_on_bands():
    with pytest.raises(AgnzError, match="needs i, and the table has only w1"):
        read({"w1mpro": MAGS}, request_for("i", "w1", required=("i",)))
    with pytest.raises(AgnzError, match="the limit is 64"):
        read(WISE, Request(tuple(Band(f"b{k}") for k in range(65))))


def test_dust_is_never_applied_twice_or_skipped_in_silence():
    plain = {"modelMag_g": MAGS, "modelMagErr_g": MAGS / 1e3}
    assert (read(plain).flags == Quality.NO_DUST).all()
    assert "E(B-V) = 0.032 is assumed" in notes(plain)
    assert not read(WISE).flags.any()
    filled = read(plain | {"ebv": np.r_[-9999, np.nan, sources.EBV[2:]]})
    assert (filled.flags == Quality.NO_DUST).tolist() == [True, True] + [False] * (sources.N - 2)
    for done in (
        read({"dered_g": MAGS, "err_g": MAGS / 1e3, "ebv": sources.EBV}),
        read(plain, dereddened=True),
    ):
        np.testing.assert_allclose(done.magnitude("g", "asinh")[0], MAGS)
        assert not done.flags.any()
    np.testing.assert_allclose(read(plain, ebv=0.1).magnitude("g")[0], MAGS - 0.3793, atol=1e-3)
    assert (read(plain | {"B-V": sources.EBV, "e_B-V": sources.EBV}).flags == Quality.NO_DUST).all()


def test_choosing_bands():
    table = WISE | {f"{letter}PSFMag": MAGS for letter in "grizy"} | {"z": REDSHIFTS, "size": REDSHIFTS}
    table = table_of(table | {"ch1": MAGS, "e_ch1": MAGS / 100, "f_850": (MAGS, "mJy")})
    assert [band.name for band in choose_bands(table)] == [*sources.WISE, *(f"ps1_{x}" for x in "grizy")]
    bands = choose_bands(table, ["W1", "z", "yPSFMag", "ch1", "f_850", "size"])
    assert [band.name for band in bands] == ["w1", "ps1_z", "ps1_y", "ch1", "f_850", "size"]
    assert [Band.from_dict(band.to_dict()) for band in bands] == list(bands)
    photometry = read(table, Request(bands))
    np.testing.assert_allclose(photometry.magnitude("ch1"), [MAGS, MAGS / 100])
    np.testing.assert_allclose(flux_of(photometry, "f_850"), MAGS / 3.631e-3)
    np.testing.assert_array_equal(flux_of(photometry, "size"), REDSHIFTS)
    with pytest.raises(AgnzError, match="no column 'ch9'"):
        choose_bands(table, ["ch9"])
    with pytest.raises(AgnzError, match="holds redshifts"):
        choose_bands(table.select(["z", "ch1"]), ["z"])


def test_a_model_trained_on_unnamed_letters_never_takes_sdss_for_them():
    table = table_of({f"mag_{letter}": MAGS for letter in "griz"})
    request = Request(choose_bands(table))
    assert found(table, request) == {letter: f"mag_{letter}" for letter in "griz"}
    with pytest.raises(AgnzError, match="found none of the bands"):
        read(sources.SDSS_FILES["SkyServer"], request)
    assert choose_bands(table, ["g"], ReadOptions(optical="decam")) == (BANDS["decam_g"],)


@pytest.mark.parametrize(
    "others",
    [
        {"vmag": MAGS},
        {"KiDS_ID": MAGS},
        {"rmag": MAGS + 6},
        {"rmag": MAGS + 2, "e_rmag": np.full(sources.N, 0.003)},
    ],
)
def test_ugriz_is_not_sdss_against_the_evidence(others):
    letters = {f"{letter}mag": MAGS for letter in "ugriz"}
    assert found(letters, QUASAR)["r"] == "rmag"
    with pytest.raises(AgnzError, match="--optical sdss"):
        read(letters | others, QUASAR)
    assert found(letters | others, QUASAR, optical="sdss")["r"] == "rmag"


@pytest.mark.parametrize(("scale", "coefficient"), [("sfd98", 2.751), ("sf11", 2.285)])
def test_one_extinction_needs_its_scale(scale, coefficient):
    lone = {"extinction_r": coefficient * sources.EBV}
    table = {"modelMag_g": MAGS}
    with pytest.raises(AgnzError, match=f"extinction=extinction_r:r.*:{scale}"):
        read(table | lone)
    declared = read(table | lone, columns={"extinction": f"extinction_r:r:{scale}"})
    np.testing.assert_allclose(declared.flux, read(table | {"ebv": sources.EBV}).flux)
    assert list(found(WISE | lone)) == list(sources.WISE)


def test_a_column_is_not_read_as_two_bands():
    with pytest.raises(AgnzError, match="both w1 and w2"):
        read(WISE, columns={"w1": "w2mpro"})


def test_every_extinction_beside_a_u_tells_the_scale():
    table = {"modelMag_g": MAGS}
    later = {"A_u": 4.239 * sources.EBV, "A_g": 3.303 * sources.EBV}
    np.testing.assert_allclose(read(table | later).flux, read(table | {"ebv": sources.EBV}).flux)


def test_an_unrecognised_wise_error_is_not_passed_over():
    table = {"W1": MAGS - 4, "err_of_W1": MAGS / 500}
    with pytest.raises(AgnzError, match="w1_err=err_of_W1"):
        read(table)
    assert (read(table, columns={"w1_err": "none"}).flags == Quality.ASSUMED_ERRORS).all()
    joined = {"w1mpro_x": MAGS - 4, "w1sigmpro_x": MAGS / 500}
    assert str(mapped(joined, columns={"w1": "w1mpro_x"}).readings[0].error) == "w1sigmpro_x"


@pytest.mark.parametrize("filler", [0.0, np.nan])
def test_an_empty_error_column_does_not_make_bright_sources_limits(filler):
    empty = {"w1sigmpro": np.full(sources.N, filler)}
    bright = read({"w1mpro": np.linspace(9, 16.5, sources.N)} | empty)
    assert not bright.is_limit.any() and (bright.flags == Quality.ASSUMED_ERRORS).all()
    assert read({"w1mpro": MAGS - 1.5} | empty).is_limit.any(axis=0).all()


def test_a_radio_flux_with_its_frequency_and_unit_in_the_name():
    expected = read(WISE | {"radio_flux_mjy": MAGS}).flux
    np.testing.assert_allclose(read(WISE | {"S_1.4GHz (Jy)": MAGS / 1e3}).flux, expected)
