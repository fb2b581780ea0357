import os
import signal
import sys

import dask.dataframe as dd
import numpy as np
import pandas
import pytest
from distributed import Client, LocalCluster

import agnz
from agnz.catalogue import write_table
from agnz.cli.app import main
from agnz.integrations import dask as agnz_dask
from agnz.pipeline import read_pdf
from agnz.redshift import QuantilePDF
from tests.pipeline.samples import MODEL, assert_same, read, wise_sources


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    # The scheduler serves health checks even with no dashboard; keep them to a free port on loopback.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(2, 1, scheduler_kwargs=scheduler, silence_logs=50, **loopback) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def sources():
    return wise_sources(12_000)


@pytest.fixture(scope="module")
def expected(sources):
    return agnz.load(MODEL).predict(sources)


def test_dataframe_with_empty_partitions_equals_local(client, sources, expected):
    frame = dd.from_pandas(sources.to_pandas(), npartitions=6)
    wanted = lambda rows: (rows.index >= 2500) & ((rows.index < 6000) | (rows.index >= 8000))  # noqa: E731
    frame = frame.map_partitions(lambda rows: rows[wanted(rows)])
    assert 0 in list(frame.map_partitions(len).compute())
    lazy = agnz_dask.predict(frame, MODEL, pdf=True)
    result = client.compute(lazy).result()
    local = expected.arrow.to_pandas()
    assert_same(result.drop(columns="z_quantiles"), local[wanted(local)])
    assert list(result.index) == list(local.index[wanted(local)])
    assert dict(result.dtypes) == dict(lazy.dtypes)
    compact = QuantilePDF.from_pdf(expected.pdf[wanted(local)])
    np.testing.assert_array_equal(np.stack(result["z_quantiles"]), compact.quantiles)


def test_dataframe_keeps_a_clashing_column_and_a_repeated_index(sources):
    rows = sources[:40].to_pandas().assign(Z_MEDIAN=7.0).set_axis([3] * 40)
    result = agnz_dask.predict(dd.from_pandas(rows, 1), MODEL, keep=["ID", "z_median"]).compute()
    assert list(result.columns[:3]) == ["id", "Z_MEDIAN_input", "p_lerg"]
    assert len(result) == 40
    assert (result["Z_MEDIAN_input"] == 7).all()


def test_distributions_saved_as_parquet_are_read_back(sources, expected, tmp_path):
    result = agnz_dask.predict(dd.from_pandas(sources[:40].to_pandas(), 2), MODEL, pdf=True)
    result[result["ra"] > 0].to_parquet(tmp_path)
    for back in (dd.read_parquet(tmp_path).compute(), pandas.read_parquet(tmp_path)):
        quantiles = QuantilePDF.from_pdf(expected.pdf[:40]).quantiles
        np.testing.assert_array_equal(np.stack(back["z_quantiles"]), quantiles)


def test_dataframe_of_no_rows(sources):
    result = agnz_dask.predict(dd.from_pandas(sources[:0].to_pandas(), 1), MODEL).compute()
    assert len(result) == 0
    assert result["z_median"].dtype == float


def test_scheduler_option_writes_one_file(client, sources, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(sources, "in.csv")
    address = client.scheduler.address
    assert main(["predict", "in.csv", "-m", MODEL, "-o", "out.fits", "--scheduler", address]) == 0
    assert_same(read("out.fits"), expected.arrow)


def test_a_workers_error_reaches_the_user(client):
    with pytest.raises(agnz.AgnzError, match="neither a model file"):
        list(agnz_dask.cluster_map(client)(agnz.load, ["no-such-model"]))


def test_parts_survive_a_killed_worker(client, sources, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(sources[:5000], "a.parquet")
    write_table(sources[:0], "b.parquet")
    write_table(sources[5000:], "c.parquet")
    victims, unfinished = list(client.run(os.getpid).values()), []

    def kill_once(_):
        if not unfinished:
            os.kill(victims[0], signal.SIGKILL)
            unfinished.append(40 - len(list(tmp_path.glob("out/part-*"))))

    inputs, cluster = ["a.parquet", "b.parquet", "c.parquet"], agnz_dask.cluster_map(client)
    options = {"pdf": "pz/", "part_rows": 300, "cluster": cluster, "progress": kill_once}
    assert agnz.predict_file(inputs, "out/", MODEL, **options).n_rows == len(sources)
    assert unfinished[0] > 0
    assert victims[0] not in client.run(os.getpid).values()
    assert_same(read("out"), expected.arrow)
    np.testing.assert_array_equal(read_pdf("pz").quantiles, QuantilePDF.from_pdf(expected.pdf).quantiles)
    assert not list(tmp_path.glob("*/.partial*"))


def test_a_scheduler_that_is_no_address_is_refused():
    with pytest.raises(agnz.AgnzError, match="neither"):
        agnz_dask.connect("scheduler.json")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(agnz.AgnzError, match=r"agnz\[dask\]"):
        agnz_dask.connect("anything")
