"""Each survey's record: its numbers against its curves, and its archives' own columns."""

import numpy as np
import pytest
from astropy.coordinates import SkyCoord

from agnz import AgnzError, Quality
from agnz.photometry import BANDS, SURVEYS, ReadOptions, Request, filter_curve, recognise_bands
from agnz.photometry.filters import dust_coefficient, effective_wavelength, vega_offset
from tests.photometry.helpers import (
    EVERY,
    QUASAR,
    error_of,
    flux_of,
    mapped,
    nanomaggies,
    notes,
    read,
    states,
    table_of,
)

AB, SNR = 19.0, 20.0
FLUX, ERROR = nanomaggies(AB), 2.5 / np.log(10) / SNR
FILTERS = [name for name, band in BANDS.items() if band.survey not in (None, "radio")]


@pytest.mark.parametrize("name", FILTERS)
def test_a_bands_numbers_follow_from_its_curve(name):
    band, curve = BANDS[name], filter_curve(name)
    assert band.wavelength == pytest.approx(effective_wavelength(*curve), rel=1e-3)
    # The XDQSO models were fitted with an older extinction law, which these surveys keep.
    if band.survey not in ("sdss", "galex", "ukidss"):
        assert band.dust == pytest.approx(dust_coefficient(*curve), abs=0.03)
    if band.ab_offset:
        assert band.ab_offset == pytest.approx(vega_offset(*curve), abs=0.05)


def written(form, offset):
    if form == "mag":
        return AB - offset, ERROR
    if form == "mag/snr":
        return AB - offset, SNR
    flux = FLUX * {"nmgy": 10 ** (0.4 * offset), "Jy": 3.631e-6, "uJy": 3.631, "nJy": 3631.0}[form]
    return flux, flux / SNR


# band, value column, error column, form, AB minus the column's system, and other columns that the archive has
ARCHIVES = """
decam_g mag_auto_g magerr_auto_g mag 0 coadd_object_id
decam_r wavg_mag_psf_r wavg_magerr_psf_r mag 0
decam_i MAG_PSF_I MAGERR_PSF_I mag 0 QUICK_OBJECT_ID
decam_z bdf_mag_z bdf_mag_err_z mag 0
decam_y mag_auto_y_dered magerr_auto_y mag 0
decam_r psf_mag_aper_8_r_corrected psf_mag_err_aper_8_r mag 0
decam_i SOF_CM_MAG_CORRECTED_I SOF_CM_MAG_ERR_I mag 0
decam_g dered_mag_g snr_g mag/snr 0
decam_g mag_g_LSDR10 snr_g_LSDR10 mag/snr 0
ps1_g gMeanPSFMag gMeanPSFMagErr mag 0
ps1_r rPSFMag rPSFMagErr mag 0
ps1_i iKronFlux iKronFluxErr Jy 0
ps1_z zmag e_zmag mag 0 iKmag
ps1_y y_mean_psf_mag y_mean_psf_mag_error mag 0
ps1_g Pan-STARRS_g Pan-STARRS_g_err mag 0
hsc_g g_psfflux_mag g_psfflux_magerr mag 0
hsc_r r_cmodel_mag r_cmodel_magsigma mag 0
hsc_i i_cmodel_flux i_cmodel_fluxerr nJy 0
hsc_z zcmodel_mag zcmodel_mag_err mag 0
lsst_g g_psfMag g_psfMagErr mag 0
lsst_u u_psfFlux u_psfFluxErr nJy 0
lsst_r r_cModelMag r_cModelMagErr mag 0
lsst_i i_cmodelflux i_cmodelfluxerr nJy 0
lsst_z z_gaap1p0Mag z_gaap1p0MagErr mag 0
lsst_y y_cModelMag_dered y_cModelMagErr mag 0
gaia_g phot_g_mean_mag phot_g_mean_flux_over_error mag/snr 0.1136
gaia_bp GAIA_PHOT_BP_MEAN_MAG GAIA_PHOT_BP_MEAN_FLUX_OVER_ERROR mag/snr 0.0155
gaia_rp RPmag e_RPmag mag 0.3561
gaia_g Gmag e_Gmag mag 0.1136 Plx
euclid_vis flux_vis_psf fluxerr_vis_psf uJy 0
euclid_y FLUX_Y_TEMPLFIT FLUXERR_Y_TEMPLFIT uJy 0
euclid_h flux_h_2fwhm_aper fluxerr_h_2fwhm_aper uJy 0
hsc_g flux_g_ext_hsc_templfit fluxerr_g_ext_hsc_templfit uJy 0
decam_z flux_z_ext_decam_2fwhm_aper fluxerr_z_ext_decam_2fwhm_aper uJy 0
euclid_h euclid_HE euclid_HE_err mag 0
vista_ks ksAperMag3 ksAperMag3Err mag 1.827
vista_j Jap3 e_Jap3 mag 0.916 Mclass
vista_y yAperMag3 yAperMag3Err mag 0.600 ksAperMag3
ukidss_y yAperMag3 yAperMag3Err mag 0.634 kAperMag3
twomass_j j_m j_msigcom mag 0.894
twomass_ks k_m_2mass k_msig_2mass mag 1.840
twomass_h Hmag e_Hmag mag 1.374 2MASS
irac1 i1_f_ap1 i1_df_ap1 uJy 0
irac2 flux_ap2_45 uncf_ap2_45 uJy 0
irac3 [5.8] e_[5.8] mag 3.748
irac4 IRAC_CH4_MAG IRAC_CH4_MAGERR mag 0
w1 FW1 e_FW1 nmgy 2.699
w2 mag_w2_vg mag_err_w2_vg mag 3.339
w1 w1Mag w1MagErr mag 0 Source_Name
w3 w3mpro w3sig mag 5.174
"""


@pytest.mark.parametrize("line", ARCHIVES.strip().splitlines())
@pytest.mark.parametrize("join", ["{}", "{}_1", "t2_{}", "{}_mine"])
def test_an_archives_own_columns(line, join):
    band, value, error, form, offset, *others = line.split()
    cells = dict(zip((value, error), written(form, float(offset)), strict=True)) | dict.fromkeys(others, 15.0)
    assert_read({join.format(name): [cell] for name, cell in cells.items()}, band)


def assert_read(table, band):
    photometry = read(table, EVERY, dereddened=True)
    np.testing.assert_allclose(
        [flux_of(photometry, band), error_of(photometry, band)], [[FLUX], [FLUX / SNR]]
    )
    assert not photometry.is_limit.any()


@pytest.mark.parametrize("name", [name for name in FILTERS if len(name) > 1])
def test_a_bands_own_name(name):
    offset = BANDS[name].ab_offset * (SURVEYS[BANDS[name].survey].system == "vega")
    assert_read({name: [AB - offset], f"{name}_err": [ERROR]}, name)
    assert_read({f"{name}_ujy": [FLUX * 3.631], f"{name}_ujy_err": [FLUX * 3.631 / SNR]}, name)


@pytest.mark.parametrize("survey", [one for one in SURVEYS.values() if one.aliases], ids=lambda one: one.name)
def test_a_surveys_name_and_a_band_mean_its_magnitudes(survey):
    for word, band in survey.words.items():
        for name in {f"{survey.name}_{word}", f"{word}_{survey.name}"} if word[0].isalpha() else ():
            (reading, *_) = mapped({name: [AB], f"{name}_err": [ERROR]}, EVERY).readings
            assert (reading.band, reading.unit, reading.dereddened) == (band, "mag", False), name


def test_a_joins_suffix_does_not_make_a_vector_dereddened():
    assert not mapped({"PSFMAG_sdss": [[AB] * 5]}, EVERY).readings[0].dereddened


def test_corrected_magnitudes_are_preferred_unless_a_dust_column_can_be_used():
    table = {"mag_g": [AB], "dered_mag_g": [AB], "ebv_of_another_table": [0.1]}
    assert mapped(table, EVERY).readings[0].dereddened
    assert not mapped(table | {"ebv": [0.1]}, EVERY).readings[0].dereddened


def test_des_names_are_des_unless_another_survey_shows():
    table = {f"MAG_AUTO_{letter}": [AB] for letter in "GRIZ"}
    assert mapped(table, EVERY).bands == ("decam_g", "decam_r", "decam_i", "decam_z")
    assert "for DES" in notes(table, EVERY)
    assert mapped(table, EVERY, optical="hsc").bands[0] == "hsc_g"
    for other in ("MAG_AUTO_U", "kids_id"):
        with pytest.raises(AgnzError, match="which survey"):
            mapped(table | {other: [AB]}, EVERY)


def test_euclids_detection_flux_is_vis_only_where_vis_detected_it():
    table = {"flux_detection_total": [5.0, 5.0], "fluxerr_detection_total": [0.1, 0.1], "vis_det": [1, 0]}
    assert states(read(table, EVERY), "euclid_vis") == "d-"


def test_an_unknown_surveys_magnitudes_are_named():
    table = {"w1mpro": [14.0], "kids_r": [AB], "kids_r_err": [ERROR], "z_spec": [0.5], "z_spec_err": [0.01]}
    assert "Left out kids_r:" in notes(table | {"radio_flux_mjy": [3.0]}, QUASAR)
    assert "Left out radio_flux_mjy: the model takes no" in notes(table | {"radio_flux_mjy": [3.0]}, QUASAR)


def test_names_that_only_resemble_bands():
    names = "DESI z_sdss z_des M_W1 A_W1 w1m nobs_w1 psfsize_g fracflux_g fiberflux_g w1mpro_input ls_id"
    table = {name: [1.5] for name in names.split()} | {f"seeing_{x}": [12.0] for x in "ugriz"}
    assert mapped(table | {"w2mpro": [14.0]}, EVERY).bands == ("w2",)


def test_a_surveys_unit_in_one_option():
    table = {"vista_j": [AB], "vista_ks": [AB], "gaia_g": [AB]}
    photometry = read(table, EVERY, columns={"vista": "ab", "gaia": "none"}, dereddened=True)
    np.testing.assert_allclose(
        photometry.only(["vista_j", "vista_ks", "gaia_g"]).flux.T, [[FLUX, FLUX, np.nan]]
    )


def test_a_reference_is_recognised_from_its_schema():
    table = {"W1mproPM": [1.0], "e_W1mproPM": [1.0], "flux_g": [1.0], "flux_ivar_g": [1.0], "nuv_flux": [1.0]}
    found = recognise_bands(table_of(table).schema)
    assert {band: reading.survey for band, reading in found.items()} == {"w1": "catwise", "decam_g": "legacy"}


LEGACY = {"flux_g": [10.0] * 4, "flux_ivar_g": [4.0] * 4, "ebv": [0.1] * 4}
PLACES = {"ra": [180.0, 180.0, 350.0, np.nan], "dec": [50.0, 20.0, 33.0, np.nan]}


@pytest.mark.parametrize(
    ("telling", "north"),
    [
        ({"release": [9011, 9010, 10000, 8001]}, "d--d"),
        ({"PHOTSYS": ["S", "N", "S", ""]}, "-d--"),
        (PLACES, "d---"),
        (PLACES | {"release": [10000, -1, -1, 9011]}, "---d"),
        ({}, "----"),
    ],
)
def test_the_legacy_north_has_its_own_filters(telling, north):
    photometry = read(LEGACY | telling, EVERY)
    assert states(photometry, "bass_g") == north
    assert states(photometry, "decam_g") == north.translate(str.maketrans("d-", "-d"))
    expected = [10 ** (1 + 0.04 * (3.258 if row == "d" else 3.214)) for row in north]
    np.testing.assert_allclose(
        np.fmax(flux_of(photometry, "bass_g"), flux_of(photometry, "decam_g")), expected
    )
    assert states(read(LEGACY | telling, Request((BANDS["decam_g"],))), "decam_g") == "dddd"


def test_other_surveys_extinctions():
    magnitudes = {"g_cmodel_mag": [20.0], "a_g": [0.324]}
    assert read(magnitudes, EVERY).magnitude("hsc_g")[0] == pytest.approx(20 - 0.324)
    delve = {"wavg_mag_psf_g": [20.0], "extinction_g": [0.3186], "extinction_r": [0.214], "ebv": [0.1]}
    assert read(delve, EVERY).magnitude("decam_g")[0] == pytest.approx(20 - 0.3214)


def test_unknown_dust_follows_the_latitude():
    places = SkyCoord([30, 30, 30] * np.ones(1), [85, -10, np.nan], unit="deg", frame="galactic").icrs
    photometry = read({"ra": places.ra.deg, "dec": places.dec.deg, "hsc_g": [20.0] * 3}, EVERY)
    np.testing.assert_allclose(
        (20 - photometry.magnitude("hsc_g")[0]) / 3.24, [0.017, 0.267, 0.032], rtol=1e-3
    )
    np.testing.assert_allclose(photometry.context["ebv_error"], [0.006, 0.302, 0.046], rtol=1e-3)
    assert (photometry.flags & Quality.NO_DUST).all()
    assert "ebv_error" not in read({"hsc_g": [20.0]}, EVERY, dereddened=True).context


def test_galactic_positions_are_astropys():
    rng = np.random.default_rng(0)
    ra, dec = rng.uniform(0, 360, 500), np.degrees(np.arcsin(rng.uniform(-1, 1, 500)))
    context = read({"RA_1": ra, "DEC_1": dec, "w1mpro": np.full(500, 14.0)}).context
    found = SkyCoord(context["galactic_l"], context["galactic_b"], unit="deg", frame="galactic")
    assert found.separation(SkyCoord(ra, dec, unit="deg")).arcsec.max() < 0.5


@pytest.mark.parametrize(
    "shape",
    [
        {"type": ["PSF", "SER", "DUP"]},
        {"type": [6, 3, 0]},
        {"refExtendedness": [0.0, 1.0, np.nan]},
        {"i_extendedness_value": [0.0, 1.0, np.nan]},
        {"extended_class_coadd": [0, 3, -9]},
        {"point_like_prob": [0.99, 0.01, 0.5]},
        {"mergedClass": [-1, 1, 0]},
        {"iPSFMag": [19.0, 19.0, -999], "iKronMag": [19.1, 18.9, 19.0]},
    ],
)
def test_shape_from_each_surveys_columns(shape):
    np.testing.assert_array_equal(read(shape | {"w1mpro": [14.0] * 3}).context["extended"], [0, 1, np.nan])


def test_a_spectrums_class_is_no_shape():
    table = {"type": ["STAR", "GALAXY", "QSO"] * 2, "w1mpro": [14.0] * 6}
    assert "extended" not in read(table).context


def test_resolved_rows_use_total_magnitudes():
    table = {"psfMag_r": [19.0, 19.0], "modelMag_r": [18.98, 18.0]}
    np.testing.assert_allclose(read(table, EVERY, ebv=0).magnitude("r", "asinh")[0], [19, 18])
    np.testing.assert_allclose(read(table, QUASAR, ebv=0).magnitude("r", "asinh")[0], [19, 19])


@pytest.mark.parametrize(
    "columns",
    [
        {
            "parallax": [5.0, np.nan],
            "parallax_error": [0.5, np.nan],
            "pmra": [9.0, 0],
            "pmra_error": [0.25, 0],
        },
        {"PARALLAX": [5.0, 0], "PARALLAX_IVAR": [4.0, 0], "PMRA": [9.0, 0], "PMRA_IVAR": [16.0, 0]},
        {"Plx": ([0.005, -99], "arcsec"), "e_Plx": [0.0005, -99], "pmRA": [9.0, 1], "e_pmRA": [0.25, 999]},
    ],
)
def test_parallax_and_proper_motion(columns):
    context = read(columns | {"w1mpro": [14.0] * 2}).context
    found = [context[key] for key in ("parallax", "parallax_error", "pmra", "pmra_error")]
    np.testing.assert_allclose(np.transpose(found), [[5, 0.5, 9, 0.25], [np.nan] * 4])


@pytest.mark.parametrize("error", ["sigpmra", "e_pmRA"])
def test_wises_own_motions_are_not_used(error):
    assert "pmra" not in read({"w1mpro": [14.0], "pmRA": [300.0], error: [30.0]}).context


@pytest.mark.parametrize(
    ("header", "size"), [("", 1), ("# microns\n", 1e4), ("", 10), ("wave,response\n", 1)]
)
def test_a_new_filter(tmp_path, header, size):
    wavelength, response = filter_curve("ps1_r")
    comma = "," if "," in header else " "
    rows = [f"{at / size}{comma}{80 * value}" for at, value in zip(wavelength, response, strict=True)]
    (tmp_path / "r.dat").write_text(header + "\n".join(reversed(rows)))
    filters = {"mine_r": tmp_path / "r.dat"}
    (band,) = ReadOptions(filters=filters).filter_bands()
    assert (band.dust, band.wavelength) == (pytest.approx(2.271, abs=0.01), pytest.approx(6174, abs=1))
    assert type(band).from_dict(band.to_dict()) == band

    request = Request((band, BANDS["w1"]))
    table = {"mine_r_mag": [AB + 0.1 * band.dust], "mine_r_mag_err": [ERROR], "ebv": [0.1]}
    photometry = read(table, request, filters=filters)
    np.testing.assert_allclose([photometry.flux[0], photometry.error[0]], [[FLUX], [FLUX / SNR]])
    assert "Left out" not in notes(table, request, filters=filters)
    with pytest.raises(AgnzError, match="no column for the filter mine_r; add --column mine_r="):
        read({"w1mpro": [14.0]}, request, filters=filters)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("mine", None, "cannot read"),
        ("mine", "", "cannot read"),
        ("mine", "a b\nc d\n", "cannot read"),
        ("mine", "5000\n6000\n", "cannot read"),
        ("mine", "5000 0\n6000 0\n", "two or more rows"),
        ("mine", "5000 1\n6000 nan\n", "two or more rows"),
        ("mine", "1100 0\n1250 1\n1400 0\n", "Angstrom or nm"),
        ("hsc_g", "5000 1\n6000 1\n", "cannot be named"),
    ],
)
def test_a_bad_filter(tmp_path, name, text, message):
    if text is not None:
        (tmp_path / "curve.txt").write_text(text)
    with pytest.raises(AgnzError, match=message):
        ReadOptions(filters={name: tmp_path / "curve.txt"}).filter_bands()
