from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import agnz
from agnz.mixture import Mixture, Observations, condition
from agnz.models.conditioning import Conditioner
from agnz.redshift import MixturePDF
from tests.redshift.reference import SEVEN

EDGES = [-np.inf, 0.4, 2.2, np.inf]


def simulated(n, scatter=0.0, error=0.03, colour=0.1, bands=8):
    """Magnitudes that vary together, as real ones do, in four populations of which two have a p(z)."""
    rng, size, dims = np.random.default_rng(0), 90, 1 + bands
    axes = colour * rng.normal(size=(size, dims, dims)) / np.sqrt(dims)
    is_band = np.arange(dims) > 0
    means = (
        20 * is_band + 0.5 + 2 * colour * rng.normal(size=(size, dims)) + rng.normal(size=(size, 1)) * is_band
    )
    covariances = axes @ axes.mT + np.outer(is_band, is_band) + np.diag(0.02 * ~is_band)
    mixture = Mixture(rng.normal(size=size), means, covariances)
    conditioner = Conditioner(
        mixture=mixture,
        population=rng.integers(4, size=size),
        class_of=np.array([0, 1, 0, 2]),
        in_pdf=np.array([False, True, False, True]),
        classes=("star", "qso", "galaxy"),
        z_range=(0.0, 7.0),
        z_offset=1.0,
    )
    values = mixture.sample(n, rng)[0] + np.hypot(error, scatter) * rng.normal(size=(n, dims))
    values[(rng.random((n, dims)) < 0.2) | ~is_band] = np.nan
    rows = Observations(values, np.full((n, dims), error**2), rng.random((n, dims)) < 0.1)
    return conditioner, rows, rng.normal(size=(n, 4))


@pytest.mark.parametrize(
    "options",
    [{}, {"scatter": 0.5}, {"scatter": 5.0}, {"bands": 18}, {"error": 1e-5, "colour": 1e-3}, {"bands": 1}],
    ids=["ordinary", "outliers", "far outliers", "many bands", "beyond single precision", "one band"],
)
@pytest.mark.parametrize("full_noise", [False, True])
def test_predictions_are_within_a_thousandth_of_the_exact_ones(options, full_noise):
    conditioner, rows, factors = simulated(300, **options)
    if full_noise:
        rows = replace(rows, noise=rows.noise[:, :, None] * (0.3 + np.eye(rows.dims)))
    found = conditioner(rows, factors, np.ones(300, bool))

    parts = [condition(conditioner.mixture[conditioner.population == p], rows, targets=[0]) for p in range(4)]
    log_odds = np.transpose([part.log_density for part in parts]) + factors
    shares = softmax(log_odds[:, 1::2], axis=1)
    exact = MixturePDF.from_dense(
        np.hstack([parts[1].weights * shares[:, :1], parts[3].weights * shares[:, 1:]]),
        np.hstack([parts[1].mean[0], parts[3].mean[0]]),
        np.hstack([parts[1].variance[0], parts[3].variance[0]]),
        z_min=0.0,
        z_max=7.0,
        log_offset=1.0,
    )
    quantiles, _, bins = found.pdf.describe(SEVEN, EDGES)
    assert_allclose(softmax(found.log_odds, axis=1), softmax(log_odds, axis=1), atol=1e-3)
    assert_allclose(1 + quantiles, 1 + exact.quantile(SEVEN), rtol=1e-3)
    assert_allclose(bins, exact.bin_probabilities(EDGES), atol=1e-3)
    together = shares[:, 0] * parts[1].chi2 + shares[:, 1] * parts[3].chi2
    assert_allclose(
        found.chi2, np.min([parts[0].chi2, parts[2].chi2, together], axis=0), rtol=0.02, atol=1e-4
    )
    assert_allclose(
        softmax(conditioner.log_odds(rows, factors), axis=1), softmax(log_odds, axis=1), atol=1e-3
    )


def test_a_row_does_not_depend_on_its_neighbours_or_the_threads():
    conditioner, rows, factors = simulated(9000, scatter=1.0)

    def answers(part):
        log_odds, chi2, pdf = conditioner(rows[part], factors[part], np.ones(9000, bool)[part])
        quantiles, peaks, bins = pdf.describe(SEVEN, EDGES)
        return np.column_stack([log_odds, chi2, quantiles, bins, peaks.z_peak, peaks.fwhm])

    together = answers(slice(None))
    agnz.set_threads(1)
    try:
        for part in (slice(8500, 8501), slice(None, None, -7)):
            assert_array_equal(answers(part), together[part])
    finally:
        agnz.set_threads(None)


def test_ruled_out_populations_unanswered_rows_and_no_rows():
    conditioner, rows, factors = simulated(3)
    factors[0, 1], factors[1, 1::2] = -np.inf, -np.inf
    log_odds, chi2, pdf = conditioner(rows, factors, np.array([True, True, False]))
    assert_array_equal(np.isneginf(log_odds), np.isneginf(factors))
    assert np.isfinite(chi2).all()
    assert_array_equal(pdf.is_valid, [True, False, False])
    assert pdf.class_share("galaxy")[0] == pytest.approx(1)
    assert len(conditioner(rows[:0], factors[:0], np.ones(0, bool)).pdf) == 0


@pytest.mark.parametrize("value", [1e6, -1e20, 1e60])
def test_an_absurd_value_gives_finite_odds(value):
    conditioner, rows, factors = simulated(20)
    rows.values[:, 3] = value
    log_odds, chi2, _ = conditioner(rows, factors, np.ones(20, bool))
    assert np.isfinite(log_odds).all()
    assert (chi2[~rows.is_limit[:, 3]] > 1e9).all()
