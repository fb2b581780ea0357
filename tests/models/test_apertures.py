"""Models of total magnitudes, given only PSF ones."""

import numpy as np
import pytest

import agnz
from agnz.catalogue import as_arrow
from agnz.core.columns import floats


@pytest.mark.parametrize("name", ["radio", "general"])
def test_real_galaxies_gain_from_psf_magnitudes_and_stay_calibrated(shared, name):
    table = as_arrow(shared / "data/radio/stripe82_vla.parquet")
    table = table.filter(np.equal(table["spec_class"].to_pylist(), "GALAXY"))
    table = table.drop_columns([column for column in table.column_names if column.startswith("model")])
    z = floats(table["z_spec"])
    allowed, left_out, taken_as_total = (
        agnz.load(name).predict(table, keep=[], aperture=aperture).table
        for aperture in (None, "model", "psf")
    )

    def miss(found):
        return np.median(abs(found["z_median"] - z) / (1 + z))

    assert miss(allowed) < 0.7 * min(miss(left_out), miss(taken_as_total))
    assert np.mean((allowed["z_lo68"] < z) & (z < allowed["z_hi68"])) > 0.65
    assert np.mean((allowed["z_lo95"] < z) & (z < allowed["z_hi95"])) > 0.93


def test_psf_magnitudes_serve_only_the_bands_that_have_no_others():
    table = {"gMeanPSFMag": [20.5], "iMeanPSFMag": [19.2], "iMeanKronMag": [18.5], "ebv": [0.0]}
    record = agnz.load("general").predict(table).meta["column_map"]
    assert [band["column"] for band in record["bands"].values()] == ["gMeanPSFMag", "iMeanKronMag"]
    assert any(note.startswith("gMeanPSFMag miss some") for note in record["notes"])
