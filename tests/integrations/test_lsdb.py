import warnings

import numpy as np
import pytest

import agnz
from agnz.integrations.lsdb import predict
from tests.pipeline.samples import MODEL, assert_same, read, wise_sources

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "The 'mode.chained_assignment' option is deprecated")
    import lsdb

pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword in")  # within LSDB
SOURCES = wise_sources(600)


def catalog_of(frame, name):
    return lsdb.from_dataframe(frame, catalog_name=name, lowest_order=2, highest_order=2, margin_threshold=10)


@pytest.fixture(scope="module")
def wise():
    return catalog_of(SOURCES.to_pandas(), "wise")


@pytest.fixture(scope="module")
def expected():
    return agnz.load(MODEL).predict(SOURCES).arrow.to_pandas()


def test_catalog_equals_local_and_saves_as_hats(wise, expected, tmp_path):
    result = predict(wise, MODEL, pdf=True)
    assert result.npartitions > 2
    result.write_catalog(tmp_path / "hats", progress_bar=False)
    saved = lsdb.open_catalog(tmp_path / "hats").compute().sort_values("id")
    assert_same(saved[list(expected.columns)], expected)
    assert len(saved["z_quantiles"].iloc[0]) == 97


def test_empty_partitions(wise, expected):
    few = wise.query("ra > 29.5")
    assert 0 in [len(part.compute()) for part in few.partitions]
    result = predict(few, MODEL, keep=["id"]).compute().sort_values("id")
    assert list(result.columns[:3]) == ["ra", "dec", "id"]
    assert_same(result, expected[expected.ra > 29.5][list(result.columns)])


def test_crossmatch_then_predict(wise, expected):
    positions = SOURCES.select(["id", "ra", "dec"]).to_pandas()
    positions["dec"] += np.where(np.arange(600) % 3, 1, 60) / 3600
    suffixes = ("_radio", "_wise")
    matched = catalog_of(positions, "radio").crossmatch(
        wise, radius_arcsec=3, how="left", suffixes=suffixes, suffix_method="all_columns"
    )
    result = predict(matched, MODEL, suffixes=suffixes).compute().sort_values("id_radio")
    found = np.arange(600) % 3 > 0
    assert_same(result[found][["p_lerg", "z_median"]], expected[found][["p_lerg", "z_median"]])
    assert result["z_median"][~found].isna().all()
    assert (result["quality_flags"][~found] & int(agnz.Quality.NO_DATA)).all()


@pytest.mark.parametrize("as_collection", [False, True])
def test_the_command_line_reads_a_hats_directory(wise, expected, tmp_path, as_collection):
    wise.write_catalog(
        tmp_path / "hats", as_collection=as_collection, create_thumbnail=True, progress_bar=False
    )
    agnz.predict_file(tmp_path / "hats", tmp_path / "out.fits", MODEL, keep=["id"])
    result = read(tmp_path / "out.fits").to_pandas().sort_values("id")
    assert_same(result, expected[list(result.columns)])


def test_another_kind_of_table_is_refused():
    with pytest.raises(agnz.AgnzError, match=r"lsdb\.Catalog"):
        predict(SOURCES, MODEL)
