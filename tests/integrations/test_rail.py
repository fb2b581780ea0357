import pickle

import h5py
import numpy as np
import pytest
import qp
from rail.core.data import TableHandle
from rail.estimation.algos.naive_stack import NaiveStackSummarizer

import agnz
from agnz.integrations.qp import to_ensemble
from rail.estimation.algos.agnz import AgnzEstimator, AgnzInformer
from tests.pipeline.samples import MODEL, wise_sources

pytestmark = pytest.mark.filterwarnings("ignore:There are non-finite values")


@pytest.fixture(autouse=True)
def in_a_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, columns):
    with h5py.File(name, "w") as file:
        for column, data in columns.items():
            file[f"photometry/{column}"] = data
    return TableHandle(name.removesuffix(".hdf5"), path=name)


def rubin_sources(n, seed):
    """Simulated colours that follow redshift out to 4.5, with RAIL's names and its 99 for undetected."""
    rng = np.random.default_rng(seed)
    z, i = rng.uniform(0.2, 4.5, n), rng.uniform(20, 22, n)
    columns = {"object_id": np.arange(n), "redshift": z}
    for band, slope in zip("gri", (0.5, 0.2, 0.0), strict=True):
        columns[f"mag_{band}_lsst"] = i + slope * z + rng.normal(0, 0.03, n)
        columns[f"mag_err_{band}_lsst"] = np.full(n, 0.03)
    columns["mag_r_lsst"][::40] = -99.0
    return columns


def test_informer_then_estimator_then_a_summarizer_of_rail(tmp_path):
    informer = AgnzInformer.make_stage(name="inform", model="model.agnz", components=4)
    model = informer.inform(saved("train.hdf5", rubin_sources(1500, 0)))
    with pytest.raises(pickle.UnpicklingError):
        pickle.loads((tmp_path / "model.agnz").read_bytes())

    test = rubin_sources(500, 1)
    results = []
    for name, given, size in (("by_handle", model, 10_000), ("by_path", "model.agnz", 170)):
        estimator = AgnzEstimator.make_stage(name=name, model=given, chunk_size=size)
        results.append(estimator.estimate(saved(f"{name}.hdf5", test)))
    ensemble = qp.read(results[1].path)
    np.testing.assert_array_equal(ensemble.objdata["yvals"], results[0].data.objdata["yvals"])
    np.testing.assert_array_equal(ensemble.ancil["id"], test["object_id"])
    median = ensemble.median().ravel()
    assert np.median(np.abs(median - test["redshift"])) < 0.12
    assert median.max() > 4
    direct = agnz.load("model.agnz").predict(test)
    np.testing.assert_allclose(median, direct.pdf.quantile(0.5), atol=0.01)

    stack = NaiveStackSummarizer.make_stage(name="stack", zmax=6.0, n_samples=2)
    stack.summarize(results[0])
    below = stack.get_handle("single_NZ").data.cdf(2.0)
    assert np.ravel(below)[0] == pytest.approx(np.mean(test["redshift"] < 2), abs=0.03)


def test_estimator_takes_a_built_in_model_and_a_grid():
    sources = wise_sources(60)
    options = {"hdf5_groupname": "", "zmax": 0.5, "nzbins": 101, "output_mode": "return"}
    estimator = AgnzEstimator.make_stage(name="built_in", model=MODEL, **options)
    ensemble = estimator.estimate({name: sources[name].to_numpy() for name in sources.schema.names}).data
    direct = agnz.load(MODEL).predict(sources)
    np.testing.assert_allclose(ensemble.metadata["xvals"].ravel(), np.linspace(0, 0.5, 101))
    np.testing.assert_allclose(ensemble.ancil["p_in_grid"], direct.pdf.probability(0, 0.5))
    np.testing.assert_array_equal(ensemble.ancil["p_lerg"], direct.table["p_lerg"])
    assert ensemble.ancil["quality_flags"][7] & agnz.Quality.NO_DATA


def test_ensemble_agrees_with_the_exact_distribution():
    prediction = agnz.load(MODEL).predict(wise_sources(60))
    z = np.array([0.1, 0.333, 0.7, 1.5])
    np.testing.assert_allclose(to_ensemble(prediction).cdf(z), prediction.pdf.cdf(z), atol=0.01)
