"""Every survey as one record of data."""

from dataclasses import dataclass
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


@dataclass(frozen=True)
class Survey:
    name: str
    title: str
    filters: tuple[Filter, ...] = ()
    floor: float = 0.02

    @property
    def bands(self) -> tuple[str, ...]:
        return tuple(entry.band for entry in self.filters)


# fmt: off
_RECORDS = (
    Survey("sdss", "SDSS", (
        Filter("u", "speclite:sdss2010-u", 3576, 5.155, 0.28, saturation=12.0, softening=0.14),
        Filter("g", "speclite:sdss2010-g", 4669, 3.793, 0.13, saturation=14.0, softening=0.09),
        Filter("r", "speclite:sdss2010-r", 6158, 2.751, 0.18, saturation=14.0, softening=0.12),
        Filter("i", "speclite:sdss2010-i", 7477, 2.086, 0.26, saturation=13.8, softening=0.18),
        Filter("z", "speclite:sdss2010-z", 8877, 1.479, 0.95, saturation=12.3, softening=0.74),
    )),
    Survey("galex", "GALEX", (
        Filter("nuv", "speclite:galex-nuv", 2270, 8.18, 0.25),
        Filter("fuv", "speclite:galex-fuv", 1530, 8.29, 0.2),
    ), floor=0.05),
    Survey("ukidss", "UKIDSS", (
        # Neither library has WFCAM's Y. VISTA's has the same edges.
        Filter("ukidss_y", "sedpy:vista_vircam_Y", 10206, 1.259, 1.4, 0.634),
        Filter("ukidss_j", "sedpy:ukirt_wfcam_J", 12483, 0.920, 1.9, 0.938),
        Filter("ukidss_h", "sedpy:ukirt_wfcam_H", 16313, 0.597, 3.0, 1.379),
        Filter("ukidss_k", "sedpy:ukirt_wfcam_K", 22010, 0.369, 3.5, 1.900),
    )),
    Survey("wise", "WISE", (
        Filter("w1", "speclite:wise2010-W1", 33461, 0.184, 1.5, 2.699, saturation=8.1),
        Filter("w2", "speclite:wise2010-W2", 45952, 0.113, 3.2, 3.339, saturation=6.7),
        Filter("w3", "speclite:wise2010-W3", 115530, 0.0241, 38.0, 5.174, saturation=3.8),
        Filter("w4", "speclite:wise2010-W4", 220784, 0.0091, 290.0, 6.620, saturation=-0.4),
    )),
    Survey("radio", "1.4 GHz", (Filter("radio", None, 2.1414e9, 0.0, 0.0),), floor=0.05),
    Survey("ps1", "Pan-STARRS", (
        Filter("ps1_g", "speclite:panstarrs-g", 4814, 3.172, 0.1),
        Filter("ps1_r", "speclite:panstarrs-r", 6174, 2.271, 0.1),
        Filter("ps1_i", "speclite:panstarrs-i", 7516, 1.682, 0.12),
        Filter("ps1_z", "speclite:panstarrs-z", 8664, 1.322, 0.24),
        Filter("ps1_y", "speclite:panstarrs-y", 9617, 1.087, 0.6),
    )),
    Survey("decam", "DECam", (
        Filter("decam_g", "speclite:decamDR1-g", 4772, 3.214, 0.04),
        Filter("decam_r", "speclite:decamDR1-r", 6389, 2.165, 0.06),
        Filter("decam_i", "speclite:decamDR1-i", 7790, 1.592, 0.1),
        Filter("decam_z", "speclite:decamDR1-z", 9149, 1.211, 0.15),
        Filter("decam_y", "speclite:decamDR1-Y", 9889, 1.064, 0.5),
    )),
    Survey("bass", "BASS/MzLS", (
        Filter("bass_g", "speclite:BASS-g", 4721, 3.258, 0.05),
        Filter("bass_r", "speclite:BASS-r", 6370, 2.176, 0.09),
        Filter("mzls_z", "speclite:MzLS-z", 9179, 1.199, 0.11),
    )),
    Survey("hsc", "HSC", (
        Filter("hsc_g", "speclite:hsc2017-g", 4755, 3.240, 0.005),
        Filter("hsc_r", "speclite:hsc2017-r2", 6182, 2.276, 0.007),
        Filter("hsc_i", "speclite:hsc2017-i2", 7706, 1.633, 0.008),
        Filter("hsc_z", "speclite:hsc2017-z", 8897, 1.263, 0.017),
        Filter("hsc_y", "speclite:hsc2017-y", 9762, 1.075, 0.035),
    )),
    Survey("lsst", "Rubin", (
        Filter("lsst_u", "speclite:lsst2023-u", 3704, 4.145, 0.007),
        Filter("lsst_g", "speclite:lsst2023-g", 4747, 3.237, 0.002),
        Filter("lsst_r", "speclite:lsst2023-r", 6180, 2.273, 0.002),
        Filter("lsst_i", "speclite:lsst2023-i", 7529, 1.684, 0.004),
        Filter("lsst_z", "speclite:lsst2023-z", 8662, 1.323, 0.007),
        Filter("lsst_y", "speclite:lsst2023-y", 9731, 1.088, 0.02),
    ), floor=0.01),
    Survey("gaia", "Gaia", (
        Filter("gaia_g", "speclite:gaiadr3-G", 5880, 2.389, 0.06, 0.1136),
        Filter("gaia_bp", "speclite:gaiadr3-BP", 4964, 2.956, 0.8, 0.0155),
        Filter("gaia_rp", "speclite:gaiadr3-RP", 7659, 1.654, 0.9, 0.3561),
    ), floor=0.01),
    Survey("euclid", "Euclid", (
        Filter("euclid_vis", "speclite:Euclid-VIS", 7074, 1.878, 0.007),
        Filter("euclid_y", "speclite:Euclid-Y", 10746, 0.922, 0.038),
        Filter("euclid_j", "speclite:Euclid-J", 13537, 0.631, 0.032),
        Filter("euclid_h", "speclite:Euclid-H", 17561, 0.421, 0.035),
    )),
    Survey("vista", "VISTA", (
        Filter("vista_z", "sedpy:vista_vircam_Z", 8783, 1.294, 0.15, 0.502),
        Filter("vista_y", "sedpy:vista_vircam_Y", 10206, 0.996, 0.5, 0.600),
        Filter("vista_j", "sedpy:vista_vircam_J", 12505, 0.705, 0.6, 0.916),
        Filter("vista_h", "sedpy:vista_vircam_H", 16388, 0.460, 1.0, 1.366),
        Filter("vista_ks", "sedpy:vista_vircam_Ks", 21451, 0.313, 1.5, 1.827),
    )),
    Survey("twomass", "2MASS", (
        Filter("twomass_j", "speclite:twomass-J", 12320, 0.726, 13.0, 0.894),
        Filter("twomass_h", "speclite:twomass-H", 16420, 0.458, 20.0, 1.374),
        Filter("twomass_ks", "speclite:twomass-Ks", 21567, 0.309, 22.0, 1.840),
    )),
    Survey("irac", "IRAC", (
        Filter("irac1", "sedpy:spitzer_irac_ch1", 35379, 0.167, 0.2, 2.779),
        Filter("irac2", "sedpy:spitzer_irac_ch2", 44781, 0.128, 0.3, 3.264),
        Filter("irac3", "sedpy:spitzer_irac_ch3", 56962, 0.099, 1.7, 3.748),
        Filter("irac4", "sedpy:spitzer_irac_ch4", 77980, 0.072, 1.8, 4.370),
    ), floor=0.03),
)
# fmt: on
SURVEYS = {survey.name: survey for survey in _RECORDS}
