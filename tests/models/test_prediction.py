import copy
import json
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from astropy.table import Table
from scipy import stats

import agnz
from agnz.catalogue import open_catalogue
from agnz.models import base
from agnz.models.base import Inference, Model
from agnz.models.registry import BUILT_IN
from agnz.photometry import BANDS, Request
from agnz.redshift import MixturePDF
from tests.pipeline.samples import MODEL, assert_same, wise_sources


class TwoPeaks(Model):
    """Known answers: p(z) is 0.7 N(1, 0.1) + 0.3 N(3, 0.1), for a quasar that has probability 0.8."""

    name, description, classes = "two-peaks", "", ("qso", "star")
    request, z_range, redshift_class = Request((BANDS["w1"],)), (0.0, 5.0), "qso"

    def identity(self):
        return {"name": self.name}

    def infer(self, photometry):
        rows = np.ones((len(photometry), 1))
        pdf = MixturePDF.from_dense(
            rows * [0.7, 0.3], rows * [1, 3], rows * [0.01, 0.01], z_min=0, z_max=5, log_offset=None
        )
        return Inference(rows * [0.8, 0.2], pdf, np.ones(len(rows), int), np.zeros(len(rows), int))


def test_every_column_has_its_known_value():
    table = TwoPeaks().predict({"w1mpro": [14.0], "w1sigmpro": [0.03]}, z_edges=[1, 2.25]).table
    row = table[0]
    expected = {"p_qso": 0.8, "p_star": 0.2, "z_median": stats.norm.ppf(0.5 / 0.7, 1, 0.1), "z_peak": 1}
    for name, sigmas in (("68", 1), ("95", 2), ("997", 3)):
        tail = stats.norm.sf(sigmas)
        expected[f"z_lo{name}"] = stats.norm.ppf(tail / 0.7, 1, 0.1)
        expected[f"z_hi{name}"] = stats.norm.isf(tail / 0.3, 3, 0.1)
    expected |= {"n_peaks": 2, "peak1_z": 1, "peak2_z": 3, "peak_fwhm": 0.2355, "peak2_fwhm": 0.2355}
    for name, share in (("z_lt_1", 0.35), ("z_1_2p25", 0.35), ("z_gt_2p25", 0.3)):
        expected |= {f"p_{name}": share, f"p_qso_{name}": 0.8 * share}
    assert {name: row[name] for name in expected} == pytest.approx(expected, abs=2e-3)
    assert (row["peak_prob"], row["peak2_prob"]) == pytest.approx((0.685, 0.283), abs=5e-3)
    assert np.isnan(row["peak3_prob"])
    assert row["best_class"] == "qso"
    assert table.colnames[:4] == ["w1mpro", "w1sigmpro", "p_qso", "p_star"]
    assert all(table[name].description for name in table.colnames[2:])


def test_the_manual_lists_every_flag_with_its_value():
    page = (Path(__file__).parents[2] / "docs/output.md").read_text()
    assert [flag for flag in agnz.Quality if f"| {flag.value} | `{flag.name}` |" not in page] == []


def test_default_ranges():
    sources = wise_sources(3)
    assert "p_qso_z_2p2_3p5" in TwoPeaks().predict(sources).table.colnames
    assert {"p_z_0p4_1", "p_z_0p4_1_w2"} <= set(agnz.load(MODEL).predict(sources).table.colnames)
    assert not any("p_z" in name for name in TwoPeaks().predict(sources, z_edges=[]).table.colnames)


@pytest.mark.parametrize("edges", [[1, 0.4], [1, 1], [-1], [np.nan], ["a"], np.arange(500)])
def test_bad_edges_are_refused(edges):
    with pytest.raises(agnz.AgnzError, match=r"z.edges"):
        TwoPeaks().predict(wise_sources(1), z_edges=edges)


@pytest.fixture(params=BUILT_IN)
def model(request, shared, monkeypatch):
    monkeypatch.setenv("XDQSODATA", str(shared / "data/published/xdqso"))
    options = {"largess": shared / "data/radio/largess.parquet"} if request.param.endswith("knn") else {}
    return agnz.load(request.param, **options)


def every_band(n):
    rng, columns = np.random.default_rng(1), wise_sources(n).to_pydict()
    for band in "ugriz":
        columns[f"psfMag_{band}"] = np.where(np.arange(n) == 7, np.nan, rng.normal(19.5, 0.2, n))
        columns[f"psfMagErr_{band}"] = np.full(n, 0.03)
    return pa.table({**columns, "ebv": np.full(n, 0.02)})


def test_a_row_with_no_data_is_nan_and_flagged_in_every_model(model):
    result = model.predict(every_band(12), keep=[])
    row = result.arrow.to_pylist()[7]
    assert row["quality_flags"] & agnz.Quality.NO_DATA
    assert row["best_class"] == ""
    assert all(np.isnan(cell) for cell in row.values() if isinstance(cell, float))
    total = sum(result.table[f"p_{name}"] for name in model.classes)
    unanswered = result.table["quality_flags"] & int(agnz.Quality.NO_DATA | agnz.Quality.OUT_OF_RANGE) > 0
    assert unanswered.sum() < 6
    np.testing.assert_allclose(total, np.where(unanswered, np.nan, 1))
    assert json.loads(json.dumps(result.meta))["model"] == model.name


def test_no_rows_give_the_same_columns_in_every_model(model):
    sources = every_band(12)
    empty = model.predict(sources[:0])
    assert len(empty) == 0
    assert empty.arrow.schema == model.predict(sources).arrow.schema


def test_chunks_and_threads_change_nothing_in_any_model(model, monkeypatch):
    sources = every_band(100)
    whole = model.predict(sources)
    monkeypatch.setattr(base, "CHUNK_ROWS", 17)
    pieces = model.predict(sources)
    assert_same(pieces.arrow, whole.arrow)
    if whole.pdf is not None:
        np.testing.assert_array_equal(pieces.pdf.cdf([0.5, 2]), whole.pdf.cdf([0.5, 2]))


@pytest.mark.parametrize("convert", [pa.Table.to_pandas, pl.from_arrow, lambda t: Table(t.to_pydict())])
def test_the_input_is_untouched_even_when_the_result_is_edited(convert):
    sources = convert(wise_sources(20))
    before = copy.deepcopy(sources)
    result = agnz.load(MODEL).predict(sources)
    assert_same(result.arrow, agnz.load(MODEL).predict(wise_sources(20)).arrow)
    result.table["w1mpro"][:] = 0
    np.testing.assert_array_equal(sources["w1mpro"], before["w1mpro"])


def test_a_column_added_to_the_table_is_saved(tmp_path):
    result = agnz.load(MODEL).predict(wise_sources(20))
    result.table["mine"] = np.arange(20)
    result.write(tmp_path / "out.parquet")
    saved = open_catalogue(tmp_path / "out.parquet").read()
    assert_same(saved, result.arrow.append_column("mine", pa.array(range(20))))


def test_rows_are_picked_with_their_distributions():
    result = agnz.load(MODEL).predict(wise_sources(30))
    for rows in (
        slice(3, 9),
        slice(-4, None),
        slice(None, None, -2),
        [5, 1],
        4,
        result.table["p_lerg"] > 0.5,
    ):
        picked = result[rows]
        np.testing.assert_array_equal(picked.table["id"], result.table["id"][rows])
        np.testing.assert_allclose(picked.pdf.quantile(0.5), picked.table["z_median"])


def test_a_saved_result_records_how_it_was_made(tmp_path):
    sources = wise_sources(5).rename_columns({"w1mpro": "MINE"})
    agnz.load(MODEL).predict(sources, columns={"w1": "MINE"}, z_edges=[2]).write(tmp_path / "out.fits")
    meta = open_catalogue(tmp_path / "out.fits").meta
    assert (meta["agnz_version"], meta["z_edges"]) == (agnz.__version__, [2])
    assert meta["model_identity"] == agnz.load(MODEL).identity()
    assert meta["column_map"]["bands"]["w1"]["column"] == "MINE"
    assert sum(meta["redshift_prior"]["probabilities"]) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: agnz.load("radoi"), "radio, quasar"),
        (lambda: agnz.load("radio", flux_cut=10), "belongs to glowacki2017"),
        (lambda: agnz.load(MODEL, class_fractions="equal"), "fixed"),
        (lambda: TwoPeaks().predict(wise_sources(1), keep=["w1mpr"]), "w1mpro"),
        (lambda: TwoPeaks().predict(wise_sources(1), deredened=True), "dereddened"),
    ],
)
def test_bad_calls_name_the_remedy(call, message):
    with pytest.raises(agnz.AgnzError, match=message):
        call()
