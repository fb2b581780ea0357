"""The bits of the `quality_flags` column. Saved results hold these values, so they never change."""

from enum import IntFlag


class Quality(IntFlag):
    """Why a row has no answer, or one to treat with care. 0 is a clean row."""

    NO_DATA = 1 << 0
    OUT_OF_RANGE = 1 << 1
    EXTRAPOLATED = 1 << 2
    POOR_FIT = 1 << 3
    EXTENDED = 1 << 4
    SATURATED = 1 << 5
    CONTAMINATED = 1 << 6
    LIMITS_ONLY = 1 << 7
    ASSUMED_ERRORS = 1 << 8
    BAD_VALUE = 1 << 9
    BANDS_DROPPED = 1 << 10
    SUSPECT_HIGH_Z = 1 << 11
    UNCLASSIFIED = 1 << 12
    HIGH_Z_TAIL = 1 << 13
    NO_DUST = 1 << 14


MEANINGS = {
    Quality.NO_DATA: "The row lacks the photometry that the model needs; its results are NaN",
    Quality.OUT_OF_RANGE: "Outside the magnitudes for which the model is defined; its results are NaN",
    Quality.EXTRAPOLATED: "Beyond the training data, so the answer is an extrapolation",
    Quality.POOR_FIT: "The photometry fits the model worse than that of nearly any training source",
    Quality.EXTENDED: "A resolved source, given to a model for point sources",
    Quality.SATURATED: "A band in use is brighter than its saturation limit",
    Quality.CONTAMINATED: "The catalogue marks an artefact in a band in use",
    Quality.LIMITS_ONLY: "No band is detected; the answer rests on upper limits",
    Quality.ASSUMED_ERRORS: "A band in use has no error, so a typical one stands in",
    Quality.BAD_VALUE: "An impossible value, such as an infinity or a negative error, was left out",
    Quality.BANDS_DROPPED: "The model's file for all of the row's surveys is absent; fewer were used",
    Quality.SUSPECT_HIGH_Z: "z_peak > 4.5 at g > 21.5, where most quasar candidates are spurious",
    Quality.UNCLASSIFIED: "The colours match no class, so the classes are taken as equally likely",
    Quality.HIGH_Z_TAIL: "A faint galaxy whose p(z) leans on the extrapolated magnitude-redshift relation",
    Quality.NO_DUST: "E(B-V) is unknown, so optical bands are corrected for the usual Galactic dust",
}
