import copy
import json
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from astropy.cosmology import WMAP9
from astropy.table import Table
from scipy import stats

import agnz
from agnz.catalogue import open_catalogue
from agnz.models import Inference, Model, base, deferred
from agnz.models.registry import BUILT_IN
from agnz.photometry import BANDS, Request
from agnz.redshift import MixturePDF, QuantilePDF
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
        np.testing.assert_allclose(1 + picked.pdf.quantile(0.5), 1 + picked.table["z_median"], rtol=1e-3)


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


def test_a_long_table_holds_no_pdf_and_gives_the_same_answers(monkeypatch):
    sources = {name: np.array(column) for name, column in wise_sources(150).to_pydict().items()}
    held = agnz.load(MODEL).predict(sources, keep=[])
    for module in (base, deferred):
        monkeypatch.setattr(module, "CHUNK_ROWS", 32)
        monkeypatch.setattr(module, "HELD_ROWS", 64)
    long = agnz.load(MODEL).predict(sources, keep=[])
    sources["w1mpro"][:] = 13.0
    assert isinstance(long.pdf, deferred.DeferredPDF)
    assert isinstance(long[:64].pdf, MixturePDF)
    assert_same(long.arrow, held.arrow)
    z = np.linspace(0.1, 1, 150)
    for ask in (
        lambda result: result.pdf.is_valid,
        lambda result: result.pdf.density([0.2, 0.5]),
        lambda result: result.pdf.probability(z, 2),
        lambda result: result.pdf.bin_probabilities([0, 0.3, 1], exact=False),
        lambda result: result.pdf.sample(2, seed=0),
        lambda result: result.pdf.crps(z),
        lambda result: result.pdf.peaks().z,
        lambda result: result.pdf.for_class("qso").quantile(0.5),
        lambda result: result.pdf.class_share("qso"),
        lambda result: result.other_pdfs["_w2"].cdf(0.5),
        lambda result: result[::-2].pdf.cdf(0.5),
        lambda result: QuantilePDF.from_pdf(result.pdf).quantiles,
        lambda result: agnz.Prediction.concatenate([result[:3], result]).pdf.cdf(0.5),
    ):
        np.testing.assert_array_equal(ask(long), ask(held))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(long)).pdf.cdf(0.5), held.pdf.cdf(0.5))


@pytest.mark.parametrize("name", ["radio", MODEL])
def test_a_known_redshift_is_used_where_there_is_one(name):
    known = np.array([0.19, np.nan, 3.0, -99, 0, 9.999, 99, 0.7, np.nan])
    sources = wise_sources(58).take([*range(8), 57]).append_column("zs", pa.array(known))
    result, plain = (agnz.load(name).predict(sources, known_z=column) for column in ("ZS", None))
    table, is_known = result.table, np.isin(range(9), [0, 2, 7])
    np.testing.assert_array_equal(result.known_z, np.where(is_known, known, np.nan))
    np.testing.assert_array_equal(table["z_best"], np.where(is_known, known, plain.table["z_median"]))
    sources = ["known", "photometric", "known", *["photometric"] * 4, "known", ""]
    assert result.arrow["z_source"].to_pylist() == sources
    np.testing.assert_array_equal(table["z_hi95"], plain.table["z_hi95"])
    for column in ("p_qso", "p_z_0p4_1"):
        np.testing.assert_array_equal(table[column][~is_known], plain.table[column][~is_known])
    assert list(table["p_z_0p4_1"][is_known]) == [0, 0, 1]
    assert table["p_qso"][2] > max(0.9, plain.table["p_qso"][2])
    assert np.isnan(table["p_qso"][7])
    assert np.isnan(plain.known_z).all()


@pytest.mark.parametrize(
    ("cells", "message"),
    [([19.1, 18.4, 20.2], "around 19.1"), ([9e3, 2e4, 3e4], "velocity"), (["QSO", "", "STAR"], "text")],
)
def test_a_column_that_holds_no_redshifts_is_refused(cells, message):
    with pytest.raises(agnz.AgnzError, match=message):
        TwoPeaks().predict(wise_sources(3).append_column("mine", pa.array(cells)), known_z="mine")


def test_a_run_says_when_it_leaves_known_redshifts_unused():
    sources = wise_sources(3).append_column("Z_SPEC", pa.array([None, 0.3, None]))
    assert 'known_z="Z_SPEC"' in repr(TwoPeaks().predict(sources))
    assert not agnz.load(MODEL).predict(sources, known_z="z_spec").meta["notes"]


@pytest.mark.parametrize("suffix", ["fits", "csv"])
def test_an_earlier_result_is_set_aside_whole(suffix, tmp_path):
    sources = wise_sources(20).append_column("p_match", pa.array([0.9] * 20))
    earlier = agnz.load("radio").predict(sources)
    earlier.write(tmp_path / f"earlier.{suffix}")
    names = TwoPeaks().predict(tmp_path / f"earlier.{suffix}").arrow.schema.names
    set_aside = [f"{name}_input" for name in earlier.arrow.schema.names[sources.num_columns :]]
    assert "p_sf_input" in set_aside
    new = TwoPeaks().predict(sources, keep=[]).arrow.schema.names
    assert names == [*sources.schema.names, *set_aside, *new]


def test_luminosities_are_added_for_the_cosmology_that_is_named():
    source = {**wise_sources(1).to_pydict(), "radio_flux_mjy": [100.0], "z_spec": [0.5]}
    result = agnz.load(MODEL).predict(source, known_z="z_spec", luminosity=True, cosmology="WMAP9")
    power = 4 * np.pi * WMAP9.luminosity_distance(0.5).to_value("m") ** 2 * 1e-27 / 1.5**0.3
    assert result.table["log_l_radio"][0] == pytest.approx(np.log10(power), abs=0.005)
    assert result.meta["luminosity"]["cosmology"] == "WMAP9"
