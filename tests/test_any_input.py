"""Every model, on photometry strewn with NaN, infinities, fillers, zeros, negatives and huge values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import agnz
from agnz import Quality
from agnz.catalogue import as_arrow, write_table
from agnz.cli.app import main
from agnz.models.registry import BUILT_IN
from tests.photometry import spellings

N = 300
ODD = [np.nan, np.inf, -np.inf, 0, -0.0, -1, -0.03, -8.9, -99, -9999, 99, 999, 39.9, 5e-324, 1e-30, 1e-9]
ODD += [1e6, 1e13, -1e13, 1e30, -1e30, 1.7e308]
LEVELS = ["z_lo997", "z_lo95", "z_lo68", "z_median", "z_hi68", "z_hi95", "z_hi997"]
RADIO = spellings.columns(["radio"], "radio_flux_mjy", "radio_flux_mjy_err", "mJy")
CATALOGUES = {
    "magnitudes": spellings.WISE_FILES["IRSA"]
    | spellings.SDSS_FILES["model magnitudes"]
    | spellings.OTHER_FILES["archives"],
    "fluxes": spellings.WISE_FILES["Legacy"]
    | spellings.SDSS_FILES["survey in the name"]
    | spellings.OTHER_FILES["DR16Q"],
}


NEED_FILES = ("xdqsoz", "xdqso", "glowacki2017-knn")


@pytest.fixture(
    params=[pytest.param(name, marks=[pytest.mark.realdata] * (name in NEED_FILES)) for name in BUILT_IN]
)
def model(request, monkeypatch):
    if request.param not in NEED_FILES:
        return agnz.load(request.param)
    published = request.getfixturevalue("shared") / "data/published"
    monkeypatch.setenv("XDQSODATA", str(published / "xdqso"))
    return agnz.load(
        request.param, largess=published / "largess/jhyc_wise_spec.txt" if "knn" in request.param else None
    )


def plain(columns):
    return {name: cell[0] if isinstance(cell, tuple) else cell for name, cell in columns.items()}


def spoilt(columns, seed):
    """Rows with from none to nearly all of their cells replaced."""
    rng = np.random.default_rng(seed)
    rate = rng.choice([0, 0.03, 0.1, 0.3, 0.9], N)
    return {
        name: np.where(rng.random(N) < rate, rng.choice(ODD, N), np.resize(values, N))
        for name, values in plain(columns | RADIO | {"ebv": spellings.EBV}).items()
    }


def results(prediction):
    table = prediction.table
    return {
        name: np.ma.filled(table[name].astype(float), np.nan)
        for name in table.colnames
        if name != "best_class"
    }


def assert_identical(one, other):
    assert one.keys() == other.keys()
    for name in one:
        assert_array_equal(one[name], other[name], err_msg=name)


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("kind", CATALOGUES)
def test_every_row_has_a_sound_answer_or_a_flag(model, kind, seed):
    prediction = model.predict(spoilt(CATALOGUES[kind], seed), keep=[])
    found = results(prediction)
    flags = found["quality_flags"].astype(int)
    answered = flags & (Quality.NO_DATA | Quality.OUT_OF_RANGE) == 0
    assert answered.mean() > 0.3

    probabilities = np.array([found[f"p_{name}"] for name in model.classes])
    assert np.isnan(probabilities[:, ~answered]).all()
    assert_allclose(probabilities[:, answered].sum(axis=0), 1, atol=1e-5)
    for name in (name for name in found if name.startswith("p_")):
        assert not ((found[name] < 0) | (found[name] > 1)).any(), name
    if model.z_range is None:
        return
    has_pdf = prediction.pdf.is_valid
    assert not has_pdf[~answered].any() and flags[~has_pdf].all()
    quantiles = np.array([found[name] for name in LEVELS])
    assert np.isnan(quantiles[:, ~has_pdf]).all()
    bounded = np.vstack([np.full(N, model.z_range[0] - 1e-6), quantiles, np.full(N, model.z_range[1] + 1e-6)])
    assert (np.diff(bounded[:, has_pdf], axis=0) >= 0).all()
    assert_allclose(
        sum(found[name] for name in found if name.startswith("p_z_") and "w2" not in name)[has_pdf],
        1,
        atol=1e-5,
    )
    assert_allclose(prediction.pdf.cdf_at(found["z_median"])[has_pdf], 0.5, atol=0.01)

    # The density itself integrates to one, on the rows that a grid can resolve.
    z = model.z_range[0] + np.ptp(model.z_range) * np.linspace(0, 1, 6001) ** 2
    broad = np.flatnonzero(found["z_hi68"] - found["z_lo68"] > 0.05)[:60]
    assert_allclose(np.trapezoid(prediction.pdf[broad].density(z), z), 1, atol=0.01)


@pytest.mark.parametrize("kind", CATALOGUES)
def test_no_row_depends_on_its_neighbours(model, kind):
    table = spoilt(CATALOGUES[kind], 2)
    whole = results(model.predict(table, keep=[]))
    rng = np.random.default_rng(3)
    for rows in (rng.permutation(N), rng.integers(N, size=37), *np.arange(4)[:, None]):
        part = results(model.predict({name: values[rows] for name, values in table.items()}, keep=[]))
        assert_identical(part, {name: values[rows] for name, values in whole.items()})


@pytest.mark.parametrize("name", ["radio", "quasar"])
def test_no_row_depends_on_chunks_or_threads(name, tmp_path):
    table = spoilt(CATALOGUES["magnitudes"], 4)
    once = results(agnz.load(name).predict(table, keep=[]))
    write_table(
        as_arrow({key: np.tile(values, 30) for key, values in table.items()}), tmp_path / "in.parquet"
    )
    assert (
        main(["predict", str(tmp_path / "in.parquet"), "-m", name, "-o", str(tmp_path / "out.parquet")]) == 0
    )
    saved = as_arrow(tmp_path / "out.parquet")
    assert_identical(
        {key: saved[key].to_numpy() for key in once}, {key: np.tile(once[key], 30) for key in once}
    )


def test_every_convention_gives_the_same_answer(model):
    optical = ["letters", "VizieR", "model magnitudes", "survey in the name"]
    others, dust, answers = list(spellings.OTHER_FILES.values()), list(spellings.DUST_FILES.values()), []
    for k, wise in enumerate(["IRSA", "VizieR", "DR16Q", "Legacy", "mJy by name", "unWISE", "radio script"]):
        table = spellings.WISE_FILES[wise] | spellings.SDSS_FILES[optical[k % 4]] | others[k % 3] | dust[k]
        answers.append(results(model.predict(plain(table | RADIO), keep=[])))
    assert np.isfinite(answers[0]["p_qso"]).all()
    for other in answers[1:]:
        for name, values in answers[0].items():
            assert_allclose(other[name], values, rtol=1e-4, atol=1e-5, err_msg=name)
