import io
import os
import subprocess
import sys
import threading
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pytest

import agnz
from agnz.catalogue import open_catalogue, write_table
from agnz.cli import console
from agnz.cli.app import main
from agnz.models.glowacki.model import GlowackiModel
from agnz.models.registry import BUILT_IN
from tests.pipeline.samples import MODEL, assert_same, names_in, read, start_agnz, wise_sources

PREDICT = ["predict", "in.csv", "-m", MODEL]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(wise_sources(60), "in.csv")
    pools = pa.cpu_count(), pa.io_thread_count()
    yield
    agnz.set_threads(None)
    pa.set_cpu_count(pools[0])
    pa.set_io_thread_count(pools[1])


def test_a_run_says_what_it_read_and_flagged(capsys):
    assert main([*PREDICT, "-o", "out.ecsv", "--z-edges", "0.5, 2", "--keep", "ID,ra"]) == 0
    expected = agnz.load(MODEL).predict(wise_sources(60), z_edges=[0.5, 2], keep=["id", "ra"])
    assert_same(read("out.ecsv"), expected.arrow)
    printed = capsys.readouterr()
    assert printed.out == ""
    assert all(text in printed.err for text in ("w1mpro", "Wrote 60 rows", "2  NO_DATA"))


def test_one_source_gets_an_answer_in_words(capsys):
    assert main(["predict", "-m", MODEL, "w1=14.2+-0.03", "w2=13.9±0.04,w3=11.5", "w3_err=0.2", "w9=1"]) == 0
    source = {"w1": 14.2, "w1_err": 0.03, "w2": 13.9, "w2_err": 0.04, "w3": 11.5, "w3_err": 0.2}
    row = agnz.load(MODEL).predict(source).table[0]
    printed = capsys.readouterr()
    for text in (f"{row['p_lerg']:.1%}", f"{row['z_lo68']:.3f} to {row['z_hi68']:.3f}", "P(0.4 < z < 1)"):
        assert text in printed.out
    assert "no use of w9" in printed.err


def test_one_source_may_have_an_upper_limit(capsys):
    assert (
        main(["predict", "-m", "radio", "w1=15.2+-0.04", "w2=15+-0.09", "w3=>12.4", "radio_flux_mjy=120"])
        == 0
    )
    source = {"w1mpro": 15.2, "w1sigmpro": 0.04, "w2mpro": 15, "w2sigmpro": 0.09, "radio_flux_mjy": 120}
    row = agnz.load("radio").predict(source | {"w3mpro": 12.4, "w3sigmpro": float("nan")}).table[0]
    assert f"{row['z_lo95']:.3f} to {row['z_hi95']:.3f}" in capsys.readouterr().out


def test_one_source_out_of_range_gets_no_numbers(capsys):
    assert main(["predict", "-m", MODEL, "w1mpro=6", "w2mpro=6", "w3mpro=5"]) == 0
    answer = capsys.readouterr().out
    assert "no answer" in answer
    assert "OUT_OF_RANGE" in answer
    assert "%" not in answer


def test_the_sample_s_priors_are_applied_and_recorded():
    Path("prior.csv").write_text("z,density\n0,0\n0.2,1\n0.4,1e-6\n9,1e-6\n")
    runs = {"a": [], "b": ["--class-fractions", "LERG=0.01,herg=0.01,qso=0.97,sf=0.01"]}
    runs["c"] = ["--redshift-prior", "prior.csv"]
    for name, options in runs.items():
        assert main(["predict", "in.csv", "-m", "radio", "-o", f"{name}.fits", *options]) == 0
    plain, quasars, nearby = (read(f"{name}.fits").to_pandas() for name in runs)
    assert quasars.p_qso.mean() > plain.p_qso.mean() + 0.1
    assert nearby.p_z_lt_0p4.mean() > plain.p_z_lt_0p4.mean() + 0.1
    assert len({str(open_catalogue(f"{name}.fits").meta["model_identity"]) for name in runs}) == 3


def test_flux_cut(shared):
    largess = shared / "data/radio/largess.parquet"
    assert main([*PREDICT, "-o", "out.fits", "--flux-cut", "20", "--largess", str(largess)]) == 0
    assert_same(read("out.fits"), agnz.load(MODEL, flux_cut=20, largess=largess).predict("in.csv").arrow)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "-o FILE"),
        (["-o", "in.csv", "--overwrite"], "is an input"),
        (["-o", "link.csv", "--overwrite"], "is an input"),
        (["-o", ".", "--overwrite"], "an input"),
        (["-o", "a.fits", "--pdf", "a.fits"], "another output"),
        (["-o", "taken.fits"], "--overwrite"),
        (["-o", "a.csv", "--pdf", "taken.fits"], "--overwrite"),
        (["-o", "nowhere/a.csv"], "does not exist"),
        (["-o", "a.xlsx"], "the formats are"),
        (["-o", "a.csv", "--pdf", "b.txt"], ".hdf5"),
        (["-o", "a.csv", "--pdf", "b.fits", "--pdf-step", "1e-9"], "--pdf-step must lie"),
        (["-o", "a.csv", "--z-edges", "0.4;1"], "numbers between commas"),
        (["-o", "a.csv", "--class-fractions", "qso"], "pairs such as"),
        (["-o", "a/", "--part-rows", "0"], "at least 1"),
        (["-o", "a/", "--resume", "--overwrite"], "one of the two"),
    ],
)
def test_a_bad_call_gives_one_line_and_changes_no_file(capsys, options, message):
    os.link("in.csv", "link.csv")
    Path("taken.fits").write_text("mine")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main([*PREDICT, *options]) == 1
    last = capsys.readouterr().err.splitlines()[-1]
    assert last.startswith("error: ")
    assert message in last
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_one_thread_means_one(monkeypatch):
    write_table(wise_sources(9000), "in.csv", overwrite=True)
    threads, infer = set(), GlowackiModel.infer
    monkeypatch.setattr(
        GlowackiModel, "infer", lambda *given: threads.add(threading.active_count()) or infer(*given)
    )
    assert main([*PREDICT, "-o", "out.fits", "--threads", "1"]) == 0
    assert threads == {threading.active_count()}
    assert pa.cpu_count() == pa.io_thread_count() == 1


def test_standard_input_to_standard_output():
    with start_agnz("predict", "-", "-m", MODEL, stdin=subprocess.PIPE) as process:
        output, messages = process.communicate(Path("in.csv").read_bytes())
    result = pyarrow.csv.read_csv(io.BytesIO(output))
    assert_same(result, agnz.load(MODEL).predict("in.csv").arrow)
    assert b"Wrote 60 rows" in messages


def test_a_closed_pipe_ends_the_run_quietly():
    write_table(wise_sources(3000), "in.csv", overwrite=True)
    with start_agnz(*PREDICT, "-o", "-", "--pdf", "pz.parquet") as process:
        assert b"w1mpro" in process.stdout.readline()
        process.stdout.close()
        messages = process.stderr.read()
    assert not any(word in messages.lower() for word in (b"error:", b"exception", b"pipe", b"wrote"))
    assert names_in() == ["in.csv"]


def test_help_and_a_small_run_import_nothing_that_they_do_not_need():
    script = f"""
import sys
from agnz.cli.app import main
main(["--help"])
assert not {{"numpy", "pyarrow", "numba", "rich"}} & set(sys.modules)
assert main({[*PREDICT, "-o", "out.csv"]}) == 0
assert not (found := {{"pandas", "astropy", "sklearn", "matplotlib"}} & set(sys.modules)), found
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_version_and_models(capsys):
    assert main(["--version"]) == main(["models"]) == main(["models", MODEL]) == 0
    printed = capsys.readouterr().out
    assert all(text in printed for text in (agnz.__version__, *BUILT_IN, "lerg herg qso"))


def test_progress_gives_the_rate_and_time_left_of_this_run(monkeypatch, capsys):
    monkeypatch.setattr(console.time, "monotonic", iter([0, 20]).__next__)
    with console.progress("Predicting", 10_000) as advance:
        advance.skip(4000)
        advance(2000)
    monkeypatch.undo()
    assert capsys.readouterr().err == "Predicting: 6,000 of 10,000 rows, 100 rows/s, 0:00:40 left\n"


def test_text_from_files_cannot_drive_the_terminal(capsys):
    console.show_table(["name"], [["[red]\x1b[2J"]])
    assert "[red]\\x1b[2J" in capsys.readouterr().err
