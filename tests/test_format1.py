"""Files in format 1 open whole. Those in format1/ were written by commit ae25039, from simulated rows."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import agnz
from agnz.catalogue import as_arrow, open_catalogue
from agnz.cli.app import main
from agnz.core.columns import floats
from agnz.models import result_column_names
from agnz.pipeline import read_pdf

FOLDER = Path(__file__).with_name("format1")
PAIRS = [("radio.fits", "radio_pz.parquet"), ("quasar.csv", "quasar_pz.fits")]


def test_a_trained_model_gives_the_answers_that_it_gave_then(tmp_path):
    then, model = as_arrow(FOLDER / "trained.fits"), agnz.load(FOLDER / "trained.agnz")
    model.save(tmp_path / "again.agnz")
    for one in (model, agnz.load(tmp_path / "again.agnz")):
        now = one.predict(then, dereddened=True, keep=[]).arrow
        assert now.schema.names == result_column_names(then)
        for name in (f"p_{name}" for name in model.classes):
            assert_allclose(floats(now[name]), floats(then[name]), atol=1e-3)
        for name in ("z_median", "z_lo95", "z_hi95"):
            assert_allclose(1 + floats(now[name]), 1 + floats(then[name]), rtol=1e-3)
    assert model.provenance["rows_used"] == 400


@pytest.mark.parametrize(("result", "pdf"), PAIRS)
def test_a_pdf_file_holds_its_results_distributions(result, pdf):
    assert_allclose(
        read_pdf(FOLDER / pdf).quantile(0.5), floats(as_arrow(FOLDER / result)["z_median"]), atol=0.03
    )


def test_a_result_keeps_its_record():
    record = open_catalogue(FOLDER / "radio.fits").meta
    assert (record["model"], record["result_format"]) == ("radio", 1)
    assert record["classes"] == ["lerg", "herg", "qso", "sf"]


@pytest.mark.parametrize(("result", "pdf"), PAIRS)
def test_a_result_of_an_earlier_built_in_model_is_analysed_as_it_stands(result, pdf):
    table = as_arrow(FOLDER / result)
    chosen = agnz.select(FOLDER / result, pdf=FOLDER / pdf, of_class="qso", min_probability=0.3)
    assert len(chosen.table) == np.sum(floats(table["p_qso"]) >= 0.3) > 0


@pytest.mark.parametrize("command", ["nz", "evaluate", "absorption", "report -o out.html"])
@pytest.mark.parametrize(("result", "pdf"), PAIRS)
def test_every_analysis_takes_such_a_result(command, result, pdf, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main([*command.split(), str(FOLDER / result), "--pdf", str(FOLDER / pdf)]) == 0
