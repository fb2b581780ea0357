"""The same simulated sources, written in every convention by formulae that owe nothing to agnz."""

import numpy as np

from tests.photometry.helpers import nanomaggies

N = 12
_rng = np.random.default_rng(5)
K = 2.5 / np.log(10)
EBV = _rng.uniform(0.01, 0.2, N)
VEGA = {"w1": 2.699, "w2": 3.339, "w3": 5.174, "w4": 6.620, "y": 0.634, "j": 0.938, "h": 1.379, "k": 1.900}
SOFTENING = dict(zip("ugriz", (1.4e-10, 0.9e-10, 1.2e-10, 1.8e-10, 7.4e-10), strict=True))
SFD, SF11 = np.array([5.155, 3.793, 2.751, 2.086, 1.479]), np.array([4.239, 3.303, 2.285, 1.698, 1.263])
DUST = dict(zip("ugriz", SFD, strict=True)) | {"nuv": 8.18, "fuv": 8.29, "y": 1.259, "j": 0.92, "h": 0.597}
DUST |= {"k": 0.369, "w1": 0.184, "w2": 0.113, "w3": 0.0241, "w4": 0.0091, "radio": 0.0}
_LEVELS = (20, 19.7, 19.5, 19.4, 19.3, 21, 22, 19.2, 19.1, 19, 18.6, 17.8, 17.4, 16.3, 14.9, 13)

# Observed AB nanomaggies.
FLUX = {band: nanomaggies(level + _rng.normal(0, 0.15, N)) for band, level in zip(DUST, _LEVELS, strict=True)}
ERROR = {band: flux * _rng.uniform(0.03, 0.1, N) for band, flux in FLUX.items()}
WISE = ("w1", "w2", "w3", "w4")


def values(band, form):
    """(value, error) of a band: magnitudes "ab", "vega" or "asinh", nanomaggies, or a physical unit."""
    flux, error = FLUX[band], ERROR[band]
    if form in ("ab", "vega"):
        return 22.5 - 2.5 * np.log10(flux) - (VEGA[band] if form == "vega" else 0), K * error / flux
    if form == "asinh":
        b = SOFTENING[band]
        return -K * (np.arcsinh(flux * 1e-9 / (2 * b)) + np.log(b)), K * error / np.hypot(flux, 2e9 * b)
    scale = 10 ** (0.4 * VEGA[band]) if form == "vega-nmgy" else 1 if form == "nmgy" else 3631e-9
    scale *= {"mJy": 1e3, "uJy": 1e6, "nJy": 1e9, "SI": 1e-26}.get(form, 1)
    return flux * scale, error * scale


def columns(bands, value_name, error_name, form, unit=None, case=str):
    table = {}
    for band in bands:
        value, error = values(band, form)
        is_ivar = "ivar" in error_name.lower()
        table[value_name.format(case(band))] = (value, unit)
        table[error_name.format(case(band))] = (error**-2, None) if is_ivar else (error, unit)
    return table


def vectors(value_name, error_name, form):
    value, error = np.transpose([values(band, form) for band in "ugriz"], (1, 2, 0))
    return {value_name: value, error_name: error**-2 if "IVAR" in error_name else error}


def split(table):
    return {f"{name}_{k}": column[:, k] for name, column in table.items() for k in range(5)}


up = str.upper
WISE_FILES = {
    "IRSA": columns(WISE, "{}mpro", "{}sigmpro", "vega", "mag"),
    "IRSA in capitals": columns(WISE, "{}MPRO", "{}SIGMPRO", "vega", case=up),
    "VizieR": columns(WISE, "{}mag", "e_{}mag", "vega", case=up),
    "CatWISE": columns(WISE, "{}mproPM", "e_{}mproPM", "vega", case=up),
    "DR12Q": columns(WISE, "{}MAG", "ERR_{}MAG", "vega", case=up),
    "DR16Q": columns(WISE, "{}_FLUX", "{}_FLUX_IVAR", "vega-nmgy", case=up),
    "DR16Q magnitudes": columns(WISE, "{}_MAG", "{}_MAG_ERR", "vega", case=up),
    "unWISE": columns(WISE, "{}_nanomaggies", "{}_nanomaggies_ivar", "vega-nmgy", "nanomaggies"),
    "Legacy": columns(WISE, "FLUX_{}", "FLUX_IVAR_{}", "nmgy", "nanomaggy", case=up),
    "radio script": columns(WISE, "{}", "{}err", "vega", case=up),
    "radio script, short": columns(WISE, "{}", "{}e", "vega", case=up),
    "typed by hand": columns(WISE, " {} (mag)", "{} err", "vega", case=up),
    "AB by unit": columns(WISE, "{}mag", "e_{}mag", "ab", "mag(AB)"),
    "AB by name": columns(WISE, "{}_ab", "{}_ab_err", "ab"),
    "mJy by name": columns(WISE, "{}_flux_mjy", "{}_flux_err_mjy", "mJy"),
    "Jy under a Vega name": columns(WISE, "{}", "{}_err", "Jy", "Jy"),
    "uJy under Legacy's name": columns(WISE, "flux_{}", "flux_err_{}", "uJy", "µJy"),
    "SI": columns(WISE, "{}_flux", "{}_flux_err", "SI", "W / (Hz m2)"),
    "two slashes": columns(WISE, "{}_flux", "{}_flux_err", "SI", "W/m**2/Hz"),
    "scaled unit": columns(WISE, "{}_flux", "{}_flux_err", "mJy", "10-3Jy"),
}
SDSS_FILES = {
    "flux vectors": vectors("PSFFLUX", "PSFFLUX_IVAR", "nmgy"),
    "DR14Q": vectors("PSFFLUX", "IVAR_PSFFLUX", "nmgy"),
    "magnitude vectors": vectors("PSFMAG", "PSFMAGERR", "asinh"),
    "DR12Q magnitudes": vectors("PSFMAG", "ERR_PSFMAG", "asinh"),
    "vectors split by a text file": split(vectors("PSFFLUX", "PSFFLUX_IVAR", "nmgy")),
    "SkyServer": columns("ugriz", "psfMag_{}", "psfMagErr_{}", "asinh"),
    "SkyServer fluxes": columns("ugriz", "psfFlux_{}", "psfFluxIvar_{}", "nmgy"),
    "model magnitudes": columns("ugriz", "modelMag_{}", "modelMagErr_{}", "asinh"),
    "letters": columns("ugriz", "{}", "err_{}", "asinh"),
    "VizieR": columns("ugriz", "{}mag", "e_{}mag", "asinh", "mag"),
    "letters first": columns("ugriz", "{}_mag", "{}_err", "asinh"),
    "survey in the name": columns("ugriz", "sdss_{}_ujy", "sdss_{}_ujy_err", "uJy"),
}
OTHER_FILES = {
    "DR16Q": columns(("nuv", "fuv"), "{}", "{}_IVAR", "nmgy", case=up)
    | columns("yjhk", "{}FLUX", "{}FLUX_ERR", "SI", case=up),
    "archives": columns(("nuv", "fuv"), "{}_mag", "{}_magerr", "ab")
    | columns("yjhk", "{}AperMag3", "{}AperMag3Err", "vega"),
    "XDQSO": columns(("nuv", "fuv"), "{}_flux", "{}_fluxerr", "uJy")
    | columns("yjhk", "APERCSIFLUX3_{}", "APERCSIFLUX3ERR_{}", "SI", case=up),
}
DUST_FILES = {
    "E(B-V)": {"E(B-V)": EBV},
    "Schlegel": {"EXTINCTION": np.outer(EBV, SFD)},
    "both scales": {"EXTINCTION": np.where(np.arange(N)[:, None] % 2, SFD, SF11) * EBV[:, None]},
    "split": split({"EXTINCTION": np.outer(EBV, SF11)}),
    "two bands": {"extinction_g": EBV * SF11[1], "extinction_i": EBV * SF11[3]},
    "u alone": {"A_u": EBV * SFD[0]},
    "transmission": {"MW_TRANSMISSION_G": 10 ** (-0.4 * 3.214 * EBV)},
}
