"""Every survey as one record of data: its filters, and how its archives name, scale and flag its columns.

Adding a survey touches its record here, and its test. Lists of names are written between spaces.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class Filter(NamedTuple):
    """One band of a survey. `Band` explains the numbers; `curve` is a name in speclite or sedpy."""

    band: str
    curve: str | None
    wavelength: float
    dust: float
    noise: float
    ab_offset: float = 0.0
    saturation: float | None = None
    softening: float = 0.0


class Spelling(NamedTuple):
    """One way in which an archive writes a survey's bands.

    Attributes
    ----------
    patterns
        Names of the value column, with `{}` for one of the survey's `words`. One with no `{}` is a vector.
    unit
        What the values are if the file gives no unit: a key of `UNIT_WORDS`.
    errors
        Names of the error column that the usual rules would miss.
    markers
        The spelling holds only where the file also has one of these columns, or both of `a+b`.
    is_foreign
        Another catalogue's way to write these bands, so the survey's name in a column is no marker.
    valid
        A column that, if the file has it, is 0 in the rows where the value is not this band's.
    exact
        Names are compared without case and punctuation, and then also through this: `str.lower` or `str`.
    words
        In place of the survey's.
    """

    patterns: str
    unit: str
    errors: str = ""
    markers: str = ""
    aperture: str | None = None
    dereddened: bool = False
    exact: Callable[[str], str] | None = None
    words: Mapping[str, str] | None = None
    is_foreign: bool = False
    valid: str = ""


class FlagColumn(NamedTuple):
    """A column of flags, which speaks only of its own survey's measurements.

    Attributes
    ----------
    key
        How the user names it in `columns`.
    meaning
        "quality" or "artefact", with a letter for each band in a cell of one of the `lengths`; or "bits".
    bits
        For each band, the bits that mark an artefact, and those that mark saturation.
    point_source_bits
        Those that mark an artefact only for a model of point sources.
    """

    key: str
    names: str
    meaning: str
    lengths: tuple[int, ...] = ()
    bits: Mapping[str, tuple[int, int]] = {}
    point_source_bits: int = 0


class ShapeColumn(NamedTuple):
    """A column that tells point sources from resolved ones, by a word or by a range of numbers.

    `doubtful` codes raise the flag for an extended source, but are too weak to count as evidence.
    """

    key: str
    names: str
    point: str | tuple[float, float]
    resolved: str | tuple[float, float]
    doubtful: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Survey:
    """A survey or catalogue. One that measures through another's filters has `words` but no `filters`.

    Attributes
    ----------
    aliases
        Words that name it in a column, as in `des_g`.
    words
        The band meant by each short name in its columns.
    floor
        The smallest usual error, as a share of the flux.
    system, system_varies, system_option
        That of its magnitudes; whether users often convert them to the other one; the option that says which.
    depths
        The magnitude at a signal-to-noise ratio of 5, in fields of ordinary coverage.
    brightest_limits
        A magnitude with no error is an upper limit, unless it is brighter than this.
    sources_per_square_degree
        Roughly, at high Galactic latitude.
    resolved_excess
        A source is resolved if its PSF magnitude is this much fainter than its total one.
    extinction
        The name of its column of extinction in a band.
    north
        The bands that replace these in its northern part.
    negative_error_is_limit, assumes_depth
        A flux with a negative error is a limit; a non-detection with no depth of its own gets the usual one.
    is_auxiliary
        It lists only detections, needs no errors, and cannot classify a source on its own.
    """

    name: str
    title: str
    citation: str | None = None
    aliases: str = ""
    words: Mapping[str, str]
    filters: tuple[Filter, ...] = ()
    floor: float = 0.02
    system: str = "ab"
    system_varies: bool = False
    system_option: str | None = None
    spellings: tuple[Spelling, ...] = ()
    flags: tuple[FlagColumn, ...] = ()
    shapes: tuple[ShapeColumn, ...] = ()
    depths: Mapping[str, float] = field(default_factory=dict)
    brightest_limits: Mapping[str, float] = field(default_factory=dict)
    sources_per_square_degree: float | None = None
    resolved_excess: float | None = None
    extinction: str | None = None
    north: Mapping[str, str] = field(default_factory=dict)
    negative_error_is_limit: bool = False
    assumes_depth: bool = False
    is_auxiliary: bool = False

    @property
    def bands(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.words.values()))


def _words(prefix: str, words: str) -> dict[str, str]:
    return {word: prefix + word for word in words.split()}


def _numbered(word: str, band: str) -> dict[str, str]:
    return {f"{word}{number}": f"{band}{number}" for number in range(1, 5)}


_SDSS, _WISE, _DECAM = _words("", "u g r i z"), _numbered("w", "w"), _words("decam_", "g r i z y")
_PS1, _HSC, _LSST = _words("ps1_", "g r i z y"), _words("hsc_", "g r i z y"), _words("lsst_", "u g r i z y")
_GALEX, _W1_W2 = _words("", "nuv fuv"), _words("", "w1 w2")
_IRAC_MICRONS = {"3.6": "irac1", "4.5": "irac2", "5.8": "irac3", "8.0": "irac4"}
_IN_LEGACY = (
    "flux_ivar_{} brickid brickname ls_id legacy_id mw_transmission_{} dered_mag_{} release maskbits photsys"
)
_IN_DES = (
    "coadd_object_id quick_object_id wavg_mag_psf_{} extended_class_coadd extended_class_{} ebv_sfd98 "
    "imaflags_iso_{} nepochs_{} tilename mag_auto_{}_dered"
)
_EUCLID = _words("euclid_", "vis y j h")
# Its catalogue also measures the ground-based images.
_IN_EUCLID = _EUCLID | {
    f"{letter}_ext_{camera}": band
    for camera, words in {"decam": _DECAM, "panstarrs": _PS1, "hsc": _HSC, "lsst": _LSST}.items()
    for letter, band in words.items()
}
_GAIA = {"G": "gaia_g", "BP": "gaia_bp", "RP": "gaia_rp"}
_IN_2MASS = "2MASS Qfl 2M d2M AllWISE qph JRDFLAG tmass_key"
_WISE_ARTEFACTS = FlagColumn("cc_flags", "cc_flags ccf", "artefact", (2, 4))
_MERGED_CLASS = ShapeColumn("type", "mergedClass Mclass", (-2, -1), (1, 1))
# Legacy's MASKBITS. A bright star, a blob that was given up and a globular cluster spoil every band.
_SPOILT = 1 << 1 | 1 << 10 | 1 << 13
_MASKBITS = dict.fromkeys([*_DECAM.values(), *_WISE, *_GALEX], (_SPOILT, 0)) | {
    "decam_g": (_SPOILT | 1 << 5, 1 << 2),
    "decam_r": (_SPOILT | 1 << 6, 1 << 3),
    "decam_z": (_SPOILT | 1 << 7, 1 << 4),
    "decam_i": (_SPOILT | 1 << 15, 1 << 14),
    "w1": (_SPOILT | 1 << 8, 0),
    "w2": (_SPOILT | 1 << 9, 0),
}

# Where a file holds a band twice, the earlier record and then the earlier spelling is preferred.
# fmt: off
_RECORDS = (
    Survey(
        name="sdss", title="SDSS", citation="York et al. 2000, AJ 120, 1579", aliases="sdss sloan",
        words=_SDSS, system="asinh", resolved_excess=0.145,
        filters=(
            Filter("u", "speclite:sdss2010-u", 3576, 5.155, 0.28, saturation=12.0, softening=0.14),
            Filter("g", "speclite:sdss2010-g", 4669, 3.793, 0.13, saturation=14.0, softening=0.09),
            Filter("r", "speclite:sdss2010-r", 6158, 2.751, 0.18, saturation=14.0, softening=0.12),
            Filter("i", "speclite:sdss2010-i", 7477, 2.086, 0.26, saturation=13.8, softening=0.18),
            Filter("z", "speclite:sdss2010-z", 8877, 1.479, 0.95, saturation=12.3, softening=0.74),
        ),
        spellings=(
            Spelling("psfflux psfflux_{}", "nmgy-ab", aperture="psf"),
            # The XDQSO catalogue
            Spelling("psfmag", "asinh", "", "qsolowzlike", "psf", dereddened=True, is_foreign=True),
            Spelling("psfmag psfmag_{}", "asinh", aperture="psf"),
            Spelling("{}pmag", "asinh", markers="upmag", aperture="psf"),
            Spelling("modelflux modelflux_{}", "nmgy-ab", aperture="model"),
            Spelling("modelmag modelmag_{} cmodelmag cmodelmag_{}", "asinh", aperture="model"),
            Spelling("dered_{}", "asinh", "err_{} modelmagerr_{}", aperture="model", dereddened=True),
            # LARGESS
            Spelling("{}_mod", "asinh", "", "bestclass first_totintflux", "model", dereddened=True,
                     is_foreign=True),
        ),
        shapes=(
            ShapeColumn("type", "objc_type type cl", (6, 6), (3, 3)),
            ShapeColumn("type", "objc_type type", "STAR", "GALAXY"),
        ),
    ),
    Survey(
        name="galex", title="GALEX", citation="Martin et al. 2005, ApJ 619, L1", aliases="galex",
        words=_GALEX, floor=0.05,
        filters=(
            Filter("nuv", "speclite:galex-nuv", 2270, 8.18, 0.25),
            Filter("fuv", "speclite:galex-fuv", 1530, 8.29, 0.2),
        ),
        spellings=(
            # The SDSS quasar catalogues
            Spelling("{}", "nmgy-ab", markers="{}_ivar", is_foreign=True),
            Spelling("{}_flux", "ujy", markers="{}_fluxerr"),
        ),
    ),
    Survey(
        name="ukidss", title="UKIDSS", citation="Lawrence et al. 2007, MNRAS 379, 1599",
        aliases="ukidss ukirt wfcam uhs", system="vega", system_varies=True,
        words=_words("ukidss_", "y j h k") | {"j_1": "ukidss_j"},
        filters=(
            # Neither library has WFCAM's Y. VISTA's has the same edges.
            Filter("ukidss_y", "sedpy:vista_vircam_Y", 10206, 1.259, 1.4, 0.634),
            Filter("ukidss_j", "sedpy:ukirt_wfcam_J", 12483, 0.920, 1.9, 0.938),
            Filter("ukidss_h", "sedpy:ukirt_wfcam_H", 16313, 0.597, 3.0, 1.379),
            Filter("ukidss_k", "sedpy:ukirt_wfcam_K", 22010, 0.369, 3.5, 1.900),
        ),
        spellings=(
            # The SDSS quasar catalogues, and XDQSO
            Spelling("{}flux", "w/m2/hz", markers="ukidss_matched yflux+kflux", is_foreign=True),
            Spelling("apercsiflux3_{}", "w/m2/hz"),
            Spelling("{}apermag3", "vega", markers="kapermag3 j_1apermag3"),
            Spelling("{}mag", "vega", markers="ULAS Jmag1"),
            Spelling("{}mag1", "vega", markers="Ymag Kmag", words={"j": "ukidss_j"}),
        ),
    ),
    Survey(
        name="catwise", title="CatWISE", citation="Marocco et al. 2021, ApJS 253, 8",
        aliases="catwise catwise2020", words=_WISE, sources_per_square_degree=45_800, system="vega",
        depths={"w1": 17.7, "w2": 16.5}, brightest_limits={"w1": 15.0, "w2": 14.0},
        spellings=(
            Spelling("{}mpro", "vega", markers="ab_flags w1mpro_pm", words=_W1_W2),
            Spelling("{}mpro_pm", "vega"),
        ),
        flags=(FlagColumn("ab_flags", "ab_flags abf", "artefact", (2,)), _WISE_ARTEFACTS),
    ),
    Survey(
        name="wise", title="WISE", citation="Wright et al. 2010, AJ 140, 1868", aliases="wise allwise",
        words=_WISE | _numbered("", "w"), system="vega", system_varies=True, system_option="wise_system",
        sources_per_square_degree=18_100,
        depths={"w1": 16.9, "w2": 15.9, "w3": 11.5, "w4": 8.0},
        brightest_limits={"w1": 15.0, "w2": 14.0, "w3": 10.0, "w4": 6.5},
        filters=(
            Filter("w1", "speclite:wise2010-W1", 33461, 0.184, 1.5, 2.699, saturation=8.1),
            Filter("w2", "speclite:wise2010-W2", 45952, 0.113, 3.2, 3.339, saturation=6.7),
            Filter("w3", "speclite:wise2010-W3", 115530, 0.0241, 38.0, 5.174, saturation=3.8),
            Filter("w4", "speclite:wise2010-W4", 220784, 0.0091, 290.0, 6.620, saturation=-0.4),
        ),
        spellings=(
            Spelling("{}mpro", "vega", "{}sigmpro_error {}mpro_sigma", words=_WISE),
            # LoTSS
            Spelling("{}Mag", "ab", markers="Total_flux Source_Name", exact=str, words=_WISE,
                     is_foreign=True),
            Spelling("{}mag", "vega", "{}sigm d{}", words=_WISE),
            # The script of Glowacki et al., and a radio source typed on the command line
            Spelling("{}", "vega", "{}e", "{}err {}e radio_flux_mjy", exact=str.lower, words=_WISE),
        ),
        flags=(FlagColumn("ph_qual", "ph_qual qph ph_flag", "quality", (2, 4)), _WISE_ARTEFACTS),
        shapes=(ShapeColumn("ext_flg", "ext_flg ex", "", (3, 5), doubtful=(1, 2, 4)),),
    ),
    Survey(
        name="unwise", title="unWISE", citation="Lang et al. 2016, AJ 151, 36", aliases="unwise",
        words=_WISE, system="vega",
        spellings=(
            # SDSS DR16Q
            Spelling("{}_flux", "nmgy-vega", markers="{}_flux_ivar", is_foreign=True),
            Spelling("{}_mag", "vega", markers="{}_flux_ivar", is_foreign=True),
            Spelling("{}_nanomaggies", "nmgy-vega"),
            # VizieR, and Data Lab
            Spelling("F{}", "nmgy-vega", markers="e_F{}", exact=str.lower, words=_W1_W2),
            Spelling("flux_{}", "nmgy-vega", "dflux_{}", markers="dflux_{}", words=_W1_W2),
        ),
    ),
    Survey(
        name="radio", title="1.4 GHz", words={"radio": "radio"}, floor=0.05, is_auxiliary=True,
        filters=(Filter("radio", None, 2.1414e9, 0.0, 0.0),),
    ),
    Survey(
        name="ps1", title="Pan-STARRS", citation="Chambers et al. 2016, arXiv:1612.05560",
        aliases="ps1 ps gpc1 panstarrs pan_starrs panstarrs1 pan_starrs1", words=_PS1,
        resolved_excess=0.05, sources_per_square_degree=20_000,
        filters=(
            Filter("ps1_g", "speclite:panstarrs-g", 4814, 3.172, 0.1),
            Filter("ps1_r", "speclite:panstarrs-r", 6174, 2.271, 0.1),
            Filter("ps1_i", "speclite:panstarrs-i", 7516, 1.682, 0.12),
            Filter("ps1_z", "speclite:panstarrs-z", 8664, 1.322, 0.24),
            Filter("ps1_y", "speclite:panstarrs-y", 9617, 1.087, 0.6),
        ),
        spellings=(
            Spelling("{}psfmag", "ab", aperture="psf", exact=str.lower),
            Spelling("{}meanpsfmag {}fpsfmag", "ab", aperture="psf"),
            Spelling("{}kronmag", "ab", aperture="model", exact=str.lower),
            Spelling("{}meankronmag", "ab", aperture="model"),
            Spelling("{}meanapmag {}apmag {}fapmag", "ab"),
            Spelling("{}psfflux {}fpsfflux", "jy", aperture="psf", exact=str.lower),
            Spelling("{}kronflux {}fkronflux", "jy", aperture="model", exact=str.lower),
            # VizieR, and the copy in Gaia's archive
            Spelling("{}mag", "ab", markers="{}Kmag iKmag ymag+objID", aperture="psf", exact=str),
            Spelling("{}Kmag", "ab", aperture="model", exact=str),
        ),
    ),
    Survey(
        name="legacy", title="the Legacy Surveys", citation="Dey et al. 2019, AJ 157, 168",
        aliases="legacy ls", words=_words("decam_", "g r i z") | _WISE | _GALEX,
        sources_per_square_degree=80_000,
        north={"decam_g": "bass_g", "decam_r": "bass_r", "decam_z": "mzls_z"},
        spellings=(
            Spelling("flux_{}", "nmgy-ab", markers=_IN_LEGACY),
            Spelling("dered_flux_{}", "nmgy-ab", "flux_ivar_{} snr_{}", _IN_LEGACY, dereddened=True),
            Spelling("mag_{}", "ab", "snr_{}", _IN_LEGACY),
            Spelling("dered_mag_{}", "ab", "snr_{}", dereddened=True),
        ),
        # Inside a large galaxy's ellipse the source may be that galaxy, so only point sources are suspect.
        flags=(FlagColumn("maskbits", "maskbits", "bits", bits=_MASKBITS, point_source_bits=1 << 12),),
        shapes=(ShapeColumn("type", "morphtype type", "PSF", "REX EXP DEV COMP SER SIMP"),),
    ),
    Survey(
        name="decam", title="DECam", citation="Flaugher et al. 2015, AJ 150, 150",
        aliases="decam decals des delve", words=_DECAM,
        filters=(
            Filter("decam_g", "speclite:decamDR1-g", 4772, 3.214, 0.04),
            Filter("decam_r", "speclite:decamDR1-r", 6389, 2.165, 0.06),
            Filter("decam_i", "speclite:decamDR1-i", 7790, 1.592, 0.1),
            Filter("decam_z", "speclite:decamDR1-z", 9149, 1.211, 0.15),
            Filter("decam_y", "speclite:decamDR1-Y", 9889, 1.064, 0.5),
        ),
        spellings=(
            Spelling("wavg_mag_psf_{}", "ab", aperture="psf"),
            Spelling("mag_psf_{} sof_psf_mag_{} psf_mag_aper_8_{}", "ab", markers=_IN_DES, aperture="psf"),
            Spelling("bdf_mag_{} sof_cm_mag_{}", "ab", aperture="model"),
            Spelling("mag_auto_{}", "ab", markers=_IN_DES, aperture="model"),
            Spelling("wavg_mag_psf_{}_dered", "ab", "wavg_magerr_psf_{}", "", "psf", dereddened=True),
            Spelling("psf_mag_aper_8_{}_corrected", "ab", "psf_mag_err_aper_8_{}", "", "psf", True),
            Spelling("bdf_mag_{}_corrected", "ab", "bdf_mag_err_{}", "", "model", dereddened=True),
            Spelling("sof_cm_mag_corrected_{}", "ab", "sof_cm_mag_err_{}", "", "model", dereddened=True),
            Spelling("mag_auto_{}_dered", "ab", "magerr_auto_{}", "", "model", dereddened=True),
        ),
        shapes=(
            ShapeColumn("type", "extended_class_coadd ext_mash ext_coadd extended_class_r extended_class_g",
                        (0, 1), (2, 4)),
            ShapeColumn("type", "wavg_spread_model_i spread_model_i spread_model_r", (-0.003, 0.003),
                        (0.005, 0.5)),
        ),
    ),
    Survey(
        name="bass", title="BASS and MzLS", citation="Dey et al. 2019, AJ 157, 168", aliases="bass mzls",
        words={"g": "bass_g", "r": "bass_r", "z": "mzls_z"},
        filters=(
            Filter("bass_g", "speclite:BASS-g", 4721, 3.258, 0.05),
            Filter("bass_r", "speclite:BASS-r", 6370, 2.176, 0.09),
            Filter("mzls_z", "speclite:MzLS-z", 9179, 1.199, 0.11),
        ),
    ),
    Survey(
        name="hsc", title="HSC", citation="Aihara et al. 2018, PASJ 70, S4", aliases="hsc", words=_HSC,
        resolved_excess=0.0164, extinction="a_{}",
        filters=(
            Filter("hsc_g", "speclite:hsc2017-g", 4755, 3.240, 0.005),
            Filter("hsc_r", "speclite:hsc2017-r2", 6182, 2.276, 0.007),
            Filter("hsc_i", "speclite:hsc2017-i2", 7706, 1.633, 0.008),
            Filter("hsc_z", "speclite:hsc2017-z", 8897, 1.263, 0.017),
            Filter("hsc_y", "speclite:hsc2017-y", 9762, 1.075, 0.035),
        ),
        spellings=(
            Spelling("{}_psfflux_flux", "njy", aperture="psf"),
            Spelling("{}_psfflux_mag", "ab", aperture="psf"),
            Spelling("{}_cmodel_flux", "njy", aperture="model", exact=str.lower),
            Spelling("{}_cmodel_mag {}cmodel_mag", "ab", aperture="model", exact=str.lower),
            Spelling("{}_kronflux_mag", "ab", aperture="model"),
            Spelling("{}mag_psf", "ab", aperture="psf", exact=str.lower),
        ),
        shapes=(
            ShapeColumn("type", "i_extendedness_value r_extendedness_value iclassification_extendedness",
                        (0, 0), (1, 1)),
        ),
    ),
    Survey(
        name="lsst", title="Rubin", citation="Ivezic et al. 2019, ApJ 873, 111", aliases="lsst rubin",
        words=_LSST, floor=0.01, resolved_excess=0.0164, assumes_depth=True,
        filters=(
            Filter("lsst_u", "speclite:lsst2023-u", 3704, 4.145, 0.007),
            Filter("lsst_g", "speclite:lsst2023-g", 4747, 3.237, 0.002),
            Filter("lsst_r", "speclite:lsst2023-r", 6180, 2.273, 0.002),
            Filter("lsst_i", "speclite:lsst2023-i", 7529, 1.684, 0.004),
            Filter("lsst_z", "speclite:lsst2023-z", 8662, 1.323, 0.007),
            Filter("lsst_y", "speclite:lsst2023-y", 9731, 1.088, 0.02),
        ),
        spellings=(
            Spelling("{}_psfflux", "njy", aperture="psf", exact=str.lower),
            Spelling("{}_psfmag", "ab", aperture="psf", exact=str.lower),
            Spelling("{}_cmodelflux {}_sersicflux {}_kronflux", "njy", aperture="model", exact=str.lower),
            Spelling("{}_cmodelmag {}_sersicmag {}_kronmag", "ab", aperture="model", exact=str.lower),
            Spelling("{}_gaap1p0flux", "njy", aperture="psf"),
            Spelling("{}_gaap1p0mag", "ab", aperture="psf"),
            Spelling("{}_psfmag_dered", "ab", "{}_psfmagerr", "", "psf", True, str.lower),
            Spelling("{}_cmodelmag_dered", "ab", "{}_cmodelmagerr", "", "model", True, str.lower),
        ),
        shapes=(ShapeColumn("type", "refExtendedness i_extendedness r_extendedness", (0, 0), (1, 1)),),
    ),
    Survey(
        name="gaia", title="Gaia", citation="Gaia Collaboration 2023, A&A 674, A1", aliases="gaia",
        words=_words("gaia_", "g bp rp"), floor=0.01, system="vega", sources_per_square_degree=4_000,
        filters=(
            Filter("gaia_g", "speclite:gaiadr3-G", 5880, 2.389, 0.06, 0.1136),
            Filter("gaia_bp", "speclite:gaiadr3-BP", 4964, 2.956, 0.8, 0.0155),
            Filter("gaia_rp", "speclite:gaiadr3-RP", 7659, 1.654, 0.9, 0.3561),
        ),
        spellings=(
            Spelling("phot_{}_mean_mag", "vega", "phot_{}_mean_flux_over_error"),
            Spelling("gaia_phot_{}_mean_mag", "vega", "gaia_phot_{}_mean_flux_over_error"),
            Spelling("gaia_{}_mag", "vega", "gaia_{}_flux_snr"),
            Spelling("{}mag", "vega", markers="BPmag RPmag Plx", exact=str, words=_GAIA),
            Spelling("{}", "vega", markers="BP+RP", exact=str, words=_GAIA),
        ),
    ),
    Survey(
        name="euclid", title="Euclid", citation="Euclid Collaboration 2025, A&A 697, A1",
        aliases="euclid euclid_nisp euclid_nir nisp",
        words=_EUCLID | {"ie": "euclid_vis", "ye": "euclid_y", "je": "euclid_j", "he": "euclid_h"},
        filters=(
            Filter("euclid_vis", "speclite:Euclid-VIS", 7074, 1.878, 0.007),
            Filter("euclid_y", "speclite:Euclid-Y", 10746, 0.922, 0.038),
            Filter("euclid_j", "speclite:Euclid-J", 13537, 0.631, 0.032),
            Filter("euclid_h", "speclite:Euclid-H", 17561, 0.421, 0.035),
        ),
        spellings=(
            Spelling("flux_{}_psf", "ujy", aperture="psf", words={"vis": "euclid_vis"}),
            Spelling("flux_{}_templfit", "ujy", words=_IN_EUCLID),
            Spelling("flux_{}_sersic", "ujy", aperture="model", words=_IN_EUCLID),
            Spelling("flux_{}_unif", "ujy", dereddened=True, words=_IN_EUCLID),
            # For a source that VIS missed, this is the flux in the infrared stack.
            Spelling("flux_{}_total", "ujy", aperture="model", words={"detection": "euclid_vis"},
                     valid="vis_det"),
            Spelling("flux_{}_2fwhm_aper flux_{}_3fwhm_aper flux_{}_4fwhm_aper", "ujy", aperture="psf",
                     words=_IN_EUCLID),
        ),
        shapes=(ShapeColumn("type", "point_like_prob", (0.7, 1), (0, 0.3)),),
    ),
    Survey(
        name="vista", title="VISTA", citation="Sutherland et al. 2015, A&A 575, A25",
        aliases="vista vhs viking video uvista ultravista vircam vista_vircam",
        words=_words("vista_", "z y j h ks") | {"k": "vista_ks"}, system="vega", system_varies=True,
        filters=(
            Filter("vista_z", "sedpy:vista_vircam_Z", 8783, 1.294, 0.15, 0.502),
            Filter("vista_y", "sedpy:vista_vircam_Y", 10206, 0.996, 0.5, 0.600),
            Filter("vista_j", "sedpy:vista_vircam_J", 12505, 0.705, 0.6, 0.916),
            Filter("vista_h", "sedpy:vista_vircam_H", 16388, 0.460, 1.0, 1.366),
            Filter("vista_ks", "sedpy:vista_vircam_Ks", 21451, 0.313, 1.5, 1.827),
        ),
        spellings=(
            Spelling("{}apermag3 {}apermag4", "vega", markers="ksapermag3 ksapermag4"),
            Spelling("{}ap3", "vega", markers="Ksap3 Mclass"),
            Spelling("{}petromag", "vega", markers="kspetromag", aperture="model"),
        ),
        shapes=(_MERGED_CLASS,),
    ),
    Survey(
        name="twomass", title="2MASS", citation="Skrutskie et al. 2006, AJ 131, 1163",
        aliases="twomass 2mass tmass", words=_words("twomass_", "j h ks") | {"k": "twomass_ks"},
        system="vega", brightest_limits={"twomass_j": 14.0, "twomass_h": 13.5, "twomass_ks": 13.0},
        filters=(
            Filter("twomass_j", "speclite:twomass-J", 12320, 0.726, 13.0, 0.894),
            Filter("twomass_h", "speclite:twomass-H", 16420, 0.458, 20.0, 1.374),
            Filter("twomass_ks", "speclite:twomass-Ks", 21567, 0.309, 22.0, 1.840),
        ),
        spellings=(
            Spelling("{}_m_ext", "vega"),
            Spelling("{}_m", "vega", "{}_msigcom {}_cmsig", "j_m+k_m j_m+ks_m {}_msigcom {}_cmsig"),
            Spelling("{}_m_2mass", "vega"),
            Spelling("{}mag", "vega", markers=_IN_2MASS),
        ),
        flags=(
            FlagColumn("ph_qual", "Qfl ph_qual", "quality", (3,)),
            FlagColumn("cc_flags", "Cflg cc_flg", "artefact", (3,)),
        ),
    ),
    Survey(
        name="irac", title="IRAC", citation="Fazio et al. 2004, ApJS 154, 10", floor=0.03,
        aliases="irac spitzer spitzer_irac", system_varies=True,
        words=_numbered("", "irac") | _numbered("ch", "irac") | _numbered("i", "irac"),
        filters=(
            Filter("irac1", "sedpy:spitzer_irac_ch1", 35379, 0.167, 0.2, 2.779),
            Filter("irac2", "sedpy:spitzer_irac_ch2", 44781, 0.128, 0.3, 3.264),
            Filter("irac3", "sedpy:spitzer_irac_ch3", 56962, 0.099, 1.7, 3.748),
            Filter("irac4", "sedpy:spitzer_irac_ch4", 77980, 0.072, 1.8, 4.370),
        ),
        spellings=(
            # The Spitzer Enhanced Imaging Products, SWIRE, and VizieR
            Spelling("{}_f_ap1", "ujy", "{}_df_ap1", words=_numbered("i", "irac")),
            Spelling("{}_f_ap2", "ujy", "{}_df_ap2", words=_numbered("i", "irac")),
            Spelling("flux_ap2_{}", "ujy", "uncf_ap2_{}", words=_IRAC_MICRONS),
            Spelling("[{}] {}mag [{}]mag", "vega", exact=str.lower, words=_IRAC_MICRONS),
            Spelling("mag{}", "vega", "d{}m", markers="d{}m", words=_IRAC_MICRONS),
        ),
    ),
    Survey(
        name="cigale", title="CIGALE's input", negative_error_is_limit=True,
        words=_numbered("WISE", "w") | _numbered("IRAC", "irac") | _numbered("wise.W", "w")
        | _numbered("spitzer.irac.ch", "irac") | _numbered("spitzer.irac.I", "irac")
        | {"galex.FUV": "fuv", "galex.NUV": "nuv"}
        | {f"subaru.hsc.{letter}": band for letter, band in _HSC.items()}
        | {f"2mass.{word}": f"twomass_{word.lower()}" for word in ("J", "H", "Ks")}
        | {f"vista.vircam.{word}": f"vista_{word.lower()}" for word in ("Z", "Y", "J", "H", "Ks")},
        spellings=(
            Spelling("sdss.{}p {}_prime", "mjy", exact=str, words=_SDSS),
            Spelling("{}", "mjy", markers="id+redshift", exact=str),
            Spelling("{}", "mjy", markers="sdss.gp g_prime+redshift WISE1+id+redshift", words=_GALEX),
        ),
    ),
)
# fmt: on
SURVEYS = {survey.name: survey for survey in _RECORDS}
# Those whose columns may be named by a letter alone.
OPTICAL_SURVEYS = {name: survey for name, survey in SURVEYS.items() if {"g", "r"} <= survey.words.keys()}
# The survey whose filter each band is.
OWNERS = {entry.band: survey for survey in _RECORDS for entry in survey.filters}
