import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import agnz
from agnz.core.errors import AgnzError
from agnz.core.flags import Quality
from agnz.models import glowacki
from agnz.models.glowacki.model import VARIANTS


@pytest.fixture(scope="module", params=list(VARIANTS))
def model(request, simulated):
    return glowacki.fit(request.param, simulated)


def catalogue(*rows):
    """From (W1, W2, W3) triples."""
    magnitudes = dict(zip(("w1", "w2", "w3"), np.array(rows, float).T, strict=True))
    errors = {f"{band}sigmpro": np.full(len(rows), 0.05) for band in magnitudes}
    return {f"{band}mpro": values for band, values in magnitudes.items()} | errors


def test_rows_with_no_answer_are_nan_and_say_why(model):
    rows = [(14, 13.9, 12), (14, 13.9, np.nan), (14, np.nan, np.nan), (np.nan, 13.9, 12), (18.4, 17, 12.5)]
    table = model.predict(catalogue(*rows)).table
    assert_array_equal(table["quality_flags"], [0, *[Quality.NO_DATA] * 3, Quality.OUT_OF_RANGE])
    assert_array_equal(table["n_bands"], [3, 0, 0, 0, 0])
    for name in ("p_lerg", "z_median", "z_median_w2", "p_z_gt_1"):
        assert_array_equal(np.isnan(table[name]), [0, 1, 1, 1, 1])


def test_a_catalogue_with_no_w3_column_is_refused():
    with pytest.raises(AgnzError, match=r"(?i)w3"):
        agnz.load("glowacki2017").predict({"w1mpro": [14.0], "w1sigmpro": [0.03]})


def test_doubtful_answers_are_flagged():
    rows = [(14, 15.5, 9), (16, 15.9, 12.5), (16, 14.7, 11.7), (10, 9.9, 8), (8.5, 7.5, 4.5)]
    table = agnz.load("glowacki2017").predict(catalogue(*rows)).table
    expected = [Quality.UNCLASSIFIED, Quality.HIGH_Z_TAIL, 0, Quality.EXTRAPOLATED, Quality.EXTRAPOLATED]
    assert_array_equal(table["quality_flags"], expected)
    assert_allclose([table[f"p_{name}"][0] for name in ("lerg", "herg", "qso")], 1 / 3)
    assert np.isfinite(table["z_median"]).all()
    assert_array_equal(np.isnan(table["z_median_w2"]), [0, 0, 0, 0, 1])


def test_an_upper_limit_counts_as_a_detection_with_the_largest_error():
    rows = catalogue((16, 15.8, 12.4), (16, 15.8, 12.4), (14, 13.9, 12))
    rows["w2sigmpro"][:2], rows["w3sigmpro"][0] = (np.nan, 0.5), np.nan
    table = agnz.load("glowacki2017").predict(rows).table
    for name in ("p_herg", "z_median", "z_hi95_w2"):
        assert_allclose(table[name][0], table[name][1], rtol=1e-6)


def test_quadratic_relations_answer_only_within_their_ranges():
    model = agnz.load("glowacki2017-quadratic")
    table = model.predict(catalogue((13, 13, 12), (16, 16, 13), (16, 14.6, 11.5))).table
    assert_allclose(table["z_median"][0], glowacki.TABLE_2["lerg"]["w1"].redshift(13), rtol=0.03)
    assert table["quality_flags"][1] == Quality.OUT_OF_RANGE
    assert np.isnan(table["z_fit_lerg"][2])
    assert_allclose(table["z_fit_qso"][2], glowacki.TABLE_2["qso"]["w1"].redshift(16), rtol=0.01)


def test_draws_follow_the_stated_prior(model):
    draws = model.draw(20_000, np.random.default_rng(1))
    edges = np.array([0, 0.1, 0.3, 0.6, 1, 2, 6])
    expected = 20_000 * model.redshift_prior(edges)
    assert stats.chisquare(np.histogram(draws.z, edges)[0], expected).pvalue > 0.001


@pytest.mark.parametrize("name", ["glowacki2017", "glowacki2017-lda"])
def test_the_answers_are_calibrated_on_the_models_own_draws(name):
    model = agnz.load(name)
    draws = model.draw(20_000, np.random.default_rng(2))
    found = model.infer(draws.photometry)
    assert stats.kstest(found.pdf.cdf_at(draws.z), "uniform").pvalue > 0.001
    assert_allclose(
        found.class_probabilities.mean(axis=0), np.bincount(draws.class_index) / 20_000, atol=0.01
    )


def test_a_row_is_bitwise_independent_of_its_neighbours(model):
    photometry = model.draw(500, np.random.default_rng(3)).photometry
    photometry.error[:] = photometry.flux * np.linspace(0.01, 0.4, 500)
    whole = model.infer(photometry)
    for rows in ([], [77], [499, 3, 250]):
        part = pickle.loads(pickle.dumps(model)).infer(photometry[rows])
        assert_array_equal(part.class_probabilities, whole.class_probabilities[rows])
        assert_array_equal(part.pdf.quantile(0.3), whole.pdf.quantile(0.3)[rows])


@pytest.mark.parametrize(
    ("cut", "message"), [(-1, "mJy"), (np.nan, "mJy"), ("50", "mJy"), (990, "lower the")]
)
def test_an_impossible_flux_cut_is_refused(simulated, cut, message):
    with pytest.raises(AgnzError, match=message):
        glowacki.fit("glowacki2017", simulated, flux_cut=cut)


@pytest.mark.parametrize("text", ["", "a b\n1 2\n", "a b\n1 2 3\n"])
def test_another_file_is_not_taken_for_largess(tmp_path, text):
    (tmp_path / "other.txt").write_text(text)
    with pytest.raises(AgnzError, match="not the LARGESS"):
        agnz.load("glowacki2017-knn", largess=tmp_path / "other.txt")
