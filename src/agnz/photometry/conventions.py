"""How surveys name and scale their columns: the one table that recognition works from.

Names are compared in lower case without punctuation, so `W1_MAG`, `w1mag` and `W1 (mag)` are one name.
Where several rows fit a band, one with errors wins, and then the earliest.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from agnz.photometry.bands import BANDS, OPTICAL_SURVEYS, SDSS, WISE


@dataclass(frozen=True)
class Convention:
    """One way of writing some bands.

    Attributes:
        bands: the band for each word that may stand in a pattern's `{}`.
        patterns: names of the value column, between spaces. One with no `{}` and several bands is a vector.
        unit, system: what the values are if the file gives no unit; None if the name does not tell.
        errors: names of the error column that `ERROR_NAMES` would miss.
        markers: the row applies only where the file also has one of these columns, or both of `a+b`.
        is_loose: people use the name for other things too, so the values are checked.
    """

    origin: str
    bands: Mapping[str, str]
    patterns: str
    unit: str | None
    system: str | None = None
    errors: str = ""
    markers: str = ""
    aperture: str | None = None
    dereddened: bool = False
    is_loose: bool = False


_WISE = {name: name for name in WISE}
_SDSS, _PS1, _DECAM, _LSST = OPTICAL_SURVEYS.values()
_GALEX = {"nuv": "nuv", "fuv": "fuv"}
_UKIDSS = {letter: f"ukidss_{letter}" for letter in "yjhk"}
_RADIO = {"radio": "radio"}
_AT_1400 = "radio_flux s_1400 flux_1400 flux_1p4ghz flux_1.4ghz s_1p4ghz s_1.4ghz s_20cm nvss_flux"
_LEGACY = "flux_ivar_{} brickid brickname ls_id mw_transmission_{} dered_mag_{}"

# Words that name a band whatever else the file holds: w1, wise_w1, sdss_u, u_sdss, g_lsst, des_g.
_SURVEY_WORDS = {
    "sdss": _SDSS, "ps1": _PS1, "decam": _DECAM, "des": _DECAM, "lsst": _LSST,
    "ukidss": _UKIDSS, "galex": _GALEX, "wise": _WISE, "allwise": _WISE, "catwise": _WISE,
}  # fmt: skip
PLAIN_WORDS = {name: name for name in BANDS if name not in (*SDSS, "spectral_index")} | {
    word: band
    for survey, bands in _SURVEY_WORDS.items()
    for short, band in bands.items()
    for word in (f"{survey}_{short}", f"{short}_{survey}")
}
_NOT_RADIO = {word: band for word, band in PLAIN_WORDS.items() if band != "radio"}


def _with_unit(ending: str, unit: str, system: str) -> Convention:
    """Names that state their own unit: w1_flux_mjy, mag_w1_ab, sdss_u_ujy."""
    kind = "mag" if unit == "mag" else "flux"
    patterns = f"{{}}_{ending} {{}}_{kind}_{ending} {kind}_{{}}_{ending} {{}}_{ending}_{kind}"
    errors = f"{{}}_err_{ending} {{}}_{kind}_error_{ending} {kind}_{{}}_err_{ending}"
    return Convention("unit in the name", PLAIN_WORDS, patterns, unit, system, errors)


# fmt: off
CONVENTIONS = (
    *(_with_unit(unit, unit, "ab") for unit in ("mJy", "Jy", "uJy", "nJy")),
    _with_unit("ab_nmgy", "nmgy", "ab"),
    _with_unit("vega_nmgy", "nmgy", "vega"),
    _with_unit("ab", "mag", "ab"),
    _with_unit("vega", "mag", "vega"),

    Convention("IRSA", _WISE, "{}mpro", "mag", "vega", "{}sigmpro {}sigmpro_error {}_sigmpro"),
    Convention("CatWISE", _WISE, "{}mpro_pm", "mag", "vega", "{}sigmpro_pm"),
    Convention("SDSS DR16Q", _WISE, "{}_flux", "nmgy", "vega", markers="{}_flux_ivar"),
    Convention("unWISE", _WISE, "{}_nanomaggies", "nmgy", "vega"),
    Convention("Legacy Surveys", _WISE, "flux_{}", "nmgy", "ab", markers=_LEGACY),
    Convention("Legacy Surveys", _WISE, "mag_{}", "mag", "ab", markers=_LEGACY),
    Convention("Legacy Surveys", _WISE, "dered_mag_{}", "mag", "ab", dereddened=True),
    Convention("VizieR, SDSS", _WISE, "{}mag", "mag", "vega", "{}sigm {}_err e_{}"),
    Convention("WISE", _WISE, "{}", "mag", "vega", "{}e d{} {}_mag_err", is_loose=True),

    Convention("SDSS", _SDSS, "psfflux psfflux_{}", "nmgy", "ab", aperture="psf"),
    Convention("XDQSO catalogue", _SDSS, "psfmag", "mag", "asinh", markers="qsolowzlike", aperture="psf",
               dereddened=True),
    Convention("SDSS", _SDSS, "psfmag psfmag_{}", "mag", "asinh", aperture="psf"),
    Convention("VizieR SDSS", _SDSS, "{}pmag", "mag", "asinh", markers="upmag", aperture="psf"),
    Convention("SDSS", _SDSS, "modelflux modelflux_{}", "nmgy", "ab", aperture="model"),
    Convention("SDSS", _SDSS, "modelmag modelmag_{}", "mag", "asinh", aperture="model"),
    Convention("SDSS", _SDSS, "cmodelmag cmodelmag_{}", "mag", "asinh", aperture="model"),
    Convention("SkyServer", _SDSS, "dered_{}", "mag", "asinh", "err_{} modelmagerr_{}", aperture="model",
               dereddened=True),
    Convention("LARGESS", _SDSS, "{}_mod", "mag", "asinh", markers="bestclass first_totintflux",
               aperture="model", dereddened=True),

    Convention("SDSS quasars", _GALEX, "{}", "nmgy", "ab", markers="{}_ivar"),
    Convention("GALEX", _GALEX, "{}_mag mag_{} {}", "mag", "ab", "{}_err e_{}", is_loose=True),
    Convention("GALEX", _GALEX, "{}_flux", "uJy", "ab", markers="{}_fluxerr"),
    Convention("SDSS quasars", _UKIDSS, "{}flux", "W/m2/Hz", "ab", markers="ukidss_matched yflux+kflux"),
    Convention("XDQSO", _UKIDSS, "apercsiflux3_{}", "W/m2/Hz", "ab", "apercsiflux3err_{}"),
    Convention("UKIDSS", _UKIDSS | {"j_1": "ukidss_j"}, "{}apermag3", "mag", "vega", markers="kapermag3"),

    Convention("Pan-STARRS", _PS1, "{}psfmag {}meanpsfmag", "mag", "ab", aperture="psf"),
    Convention("Pan-STARRS", _PS1, "{}kronmag {}meankronmag", "mag", "ab", aperture="model"),
    Convention("Legacy Surveys", _DECAM, "flux_{}", "nmgy", "ab", markers=_LEGACY),
    Convention("Legacy Surveys", _DECAM, "mag_{}", "mag", "ab", markers=_LEGACY),
    Convention("Legacy Surveys", _DECAM, "mag_{}_lsdr10 mag_{}_lsdr9", "mag", "ab"),
    Convention("DES", _DECAM, "wavg_mag_psf_{}", "mag", "ab", aperture="psf"),
    Convention("DES", _DECAM, "mag_auto_{}", "mag", "ab", markers="coadd_object_id", aperture="model"),
    Convention("RAIL", _LSST, "mag_{}_lsst", "mag", "ab"),

    Convention("FIRST, NVSS", _RADIO, "first_totintflux nvss_totintflux s1.4 first_flux fint int_flux_20_cm "
               "flux_20_cm", "mJy", "ab"),
    Convention("G4Jy", _RADIO, "s_1400", "Jy", "ab", markers="g4jy_name s_nvssorsumss"),
    *(Convention("unit in the name", _RADIO, f"{_AT_1400} ".replace(" ", f"_{unit} "), unit, "ab")
      for unit in ("mJy", "Jy", "uJy")),
    Convention("1.4 GHz", _RADIO, _AT_1400, None),

    Convention("survey in the name", _NOT_RADIO, "{}_mag mag_{} {}", "mag", None, "{}_err e_{}",
               is_loose=True),
    Convention("survey in the name", _NOT_RADIO, "{}_flux flux_{}", None),
    Convention("survey in the name", _WISE, "{}_nmgy", "nmgy"),
)
# fmt: on

# Names with only a letter, which any optical survey might use, as (pattern, unit).
LETTER_PATTERNS = (
    ("{}_mag", "mag"),
    ("mag_{}", "mag"),
    ("{}", "mag"),
    ("mag_auto_{}", "mag"),
    *((f"{{}}_{kind}{unit}", unit) for unit in ("mJy", "Jy", "uJy", "nJy") for kind in ("", "flux_")),
    ("{}_flux", None),
    ("flux_{}", None),
)

# Errors and inverse variances of a column, where `{}` is its whole name or the "mag" or "flux" in it.
ERROR_NAMES = (
    *(f"{{}}_{word}" for word in ("err", "error", "sigma", "sig", "unc", "uncertainty")),
    *(f"{word}_{{}}" for word in ("e", "err", "error", "sigma", "sig")),
)
IVAR_NAMES = ("{}_ivar", "ivar_{}")
LIMIT_NAMES = ("{}_limit", "l_{}")
