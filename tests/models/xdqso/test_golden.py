"""Against the original IDL program, the published DR8 catalogue, and the paper's figures."""

from itertools import combinations

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose

from agnz import Quality
from agnz.models.xdqso.densities import SURVEYS

COMBINATIONS = [chosen for count in range(4) for chosen in combinations(SURVEYS, count)]


def golden(shared, *words):
    return fits.getdata(shared / "golden/xdqso" / f"{'_'.join(words)}.fits", memmap=False)


def predict(model, shared, surveys):
    unused = {band: "none" for survey in SURVEYS if survey not in surveys for band in SURVEYS[survey]}
    return model.predict(shared / "golden/xdqso/input.fits", columns=unused, keep=[])


def assert_likelihoods(ours, theirs):
    """The original works without logarithms, so its far tails underflow."""
    held = theirs > 1e-300
    assert_allclose(ours[held], np.log(theirs[held]), atol=1e-4, rtol=0)
    assert np.isfinite(ours).all() and (ours[~held] < -690).all()


@pytest.mark.parametrize("surveys", COMBINATIONS, ids="+".join)
def test_xdqso(xdqso, shared, surveys):
    ours, theirs = predict(xdqso, shared, surveys).table, golden(shared, "xdqso", "sdss", *surveys)
    for name, their_name in {
        "star": "STAR",
        "qso_lowz": "QSOLOWZ",
        "qso_midz": "QSOMIDZ",
        "qso_highz": "QSOHIZ",
    }.items():
        assert_likelihoods(ours[f"ln_like_{name}"], theirs[f"{their_name}LIKE"])
        assert_allclose(ours[f"p_{name}"], theirs[f"P{their_name}"], atol=1e-3)
    assert_allclose(ours["p_qso"], theirs["PQSO"], atol=1e-3)
    assert "z_peak" not in ours.colnames
    assert [survey for survey in SURVEYS if ours[f"{survey}_used"].all()] == list(surveys)


# The xdqsoz file for all four surveys is not in the folder of test data.
@pytest.mark.parametrize("surveys", COMBINATIONS[:-1], ids="+".join)
def test_xdqsoz(xdqsoz, shared, surveys):
    ours, theirs = predict(xdqsoz, shared, surveys).table, golden(shared, "xdqsoz", "sdss", *surveys)
    assert_likelihoods(ours["ln_like_qso"], theirs["ALLQSOLIKE"])
    assert_likelihoods(ours["ln_like_star"], theirs["EVERYTHINGLIKE"])
    assert_allclose(ours["p_qso"], theirs["PQSO_ALLZ"], atol=1e-3)
    assert_allclose(ours["p_qso_z_2p2_3p5"], theirs["PQSO"], atol=1e-3)
    assert not (ours["quality_flags"] & ~Quality.SUSPECT_HIGH_Z).any()


def test_density(xdqsoz, shared):
    theirs = golden(shared, "pdf_sdss_wise")
    z = theirs["Z"][0].astype(float)
    pdf = predict(xdqsoz, shared, ["wise"]).pdf[::4]
    ours, expected = pdf.density(z), theirs["ZPDF"]
    # The original's density is not renormalised to its range.
    assert np.abs(ours * pdf.mass_in_range[:, None] - expected).max() < 2e-3 * expected.max(axis=1).min()


def test_peaks(xdqsoz, shared):
    ours, theirs, step = predict(xdqsoz, shared, []).table[::4], golden(shared, "peaks_sdss"), 5.2 / 1000
    np.testing.assert_array_equal(ours["n_peaks"], theirs["NPEAKS"])
    assert_allclose(ours["z_peak"], theirs["PEAKZ"], atol=step)
    assert_allclose(ours["peak_fwhm"], theirs["PEAKFWHM"], atol=2 * step)
    assert_allclose(ours["peak_prob"], theirs["PEAKPROB"], atol=0.01)


def test_published_dr8_rows(xdqso, shared):
    """Its magnitudes are dereddened though it has an extinction column, and no option should be needed."""
    ours = xdqso.predict(shared / "golden/xdqso/dr8_catalogue_run94.fits", keep=[]).table
    theirs = golden(shared, "dr8_catalogue_run94")
    for name, their_name in {
        "qso": "PQSO",
        "qso_lowz": "PQSOLOWZ",
        "qso_midz": "PQSOMIDZ",
        "qso_highz": "PQSOHIZ",
    }.items():
        assert_allclose(ours[f"p_{name}"], theirs[their_name], atol=1e-3)


def test_the_papers_figures(xdqsoz, shared):
    quasars = pq.read_table(shared / "data/quasars/dr5q.parquet")
    table = xdqsoz.predict(quasars.filter((pc.field("z_spec") > 0.3) & pc.field("w1mpro").is_valid())).table
    table = table[table["quality_flags"] & Quality.OUT_OF_RANGE == 0]
    miss = np.abs(table["z_peak"] - table["z_spec"])
    assert len(table) > 3900
    assert np.mean(miss < 0.1) == pytest.approx(0.77, abs=0.015)
    assert np.mean(miss < 0.3) == pytest.approx(0.95, abs=0.01)
    assert np.mean(table["p_qso"] > 0.8) == pytest.approx(0.98, abs=0.01)
