import resource
import signal
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import agnz
from agnz.catalogue import write_table
from agnz.pipeline import open_predictions, read_pdf
from agnz.redshift import QuantilePDF
from tests.pipeline.samples import MODEL, assert_same, names_in, read, start_agnz

PREDICT = ("predict", "in.parquet", "-m", MODEL)


def wait_for(pattern, process):
    while not any(Path().glob(pattern)):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)


def file_size_limit(size):
    """Writes beyond `size` bytes fail, as they do on a full disk."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def written_at(folder):
    return {path.name: path.stat().st_mtime_ns for path in Path(folder).glob("part-*")}


def test_a_killed_run_resumes_without_redoing_parts(expected):
    with start_agnz(*PREDICT, "-o", "out/", "--pdf", "pz/", "--part-rows", 250) as process:
        wait_for("pz/part-000003*", process)
        process.kill()
    finished = {name: at for name, at in written_at("out").items() if name in written_at("pz")}
    assert 4 <= len(finished) < 34
    assert all(len(read(path)) == 250 for path in Path().glob("*/part-*"))
    for unfinished in (lambda: open_predictions("out"), lambda: read_pdf("pz")):
        with pytest.raises(agnz.AgnzError, match="of its 34 parts"):
            unfinished()

    outcome = agnz.predict_file("in.parquet", "out/", MODEL, pdf="pz/", part_rows=250)
    assert (outcome.n_rows, outcome.resumed_rows) == (8500, 250 * len(finished))
    assert finished.items() <= written_at("out").items()
    assert not list(Path().glob("*/.partial*"))
    result = agnz.Prediction.concatenate(list(open_predictions("out", pdf="pz")))
    assert_same(result.arrow, expected.arrow)
    np.testing.assert_array_equal(result.pdf.quantiles, QuantilePDF.from_pdf(expected.pdf).quantiles)


def test_a_second_run_on_a_live_directory_is_refused(sources):
    write_table(sources[:60], "small.fits")

    def run_again(_):
        for again in ({"resume": True}, {"overwrite": True}):
            with pytest.raises(agnz.AgnzError, match="another run is writing"):
                agnz.predict_file("small.fits", "out", MODEL, part_rows=30, **again)

    agnz.predict_file("small.fits", "out", MODEL, part_rows=30, progress=run_again)
    assert names_in("out") == ["_agnz_run.json", "part-000000.parquet", "part-000001.parquet"]
    assert len(read("out")) == 60


def test_a_run_in_parts_resumes_after_a_full_disk(sources):
    # The last part's notes are too long to fit.
    notes = ["" if row < 600 else "x" * 3000 for row in range(900)]
    rows = sources[:900].append_column("note", pa.array(notes))
    write_table(rows, "in.parquet", overwrite=True)
    arguments = (*PREDICT, "-o", "out.csv", "--part-rows", 300)
    with start_agnz(*arguments, preexec_fn=file_size_limit(700_000)) as process:
        assert b"File too large" in process.stderr.read()
    assert names_in("out.csv") == ["_agnz_run.json", "part-000000.csv", "part-000001.csv"]
    assert agnz.predict_file("in.parquet", "out.csv", MODEL, part_rows=300).resumed_rows == 600
    assert_same(read("out.csv").drop_columns("note"), agnz.load(MODEL).predict(sources[:900]).arrow)


@pytest.mark.parametrize("suffix", ["csv", "fits"])
def test_a_missing_middle_part_is_redone_from_any_format(sources, expected, suffix):
    write_table(sources[:900], f"in.{suffix}")
    options = {"pdf": "pz.hdf5", "part_rows": 400}
    agnz.predict_file(f"in.{suffix}", "out.fits", MODEL, **options)
    Path("pz.hdf5/part-000001.hdf5").unlink()
    assert agnz.predict_file(f"in.{suffix}", "out.fits", MODEL, **options).resumed_rows == 500
    [chunk] = open_predictions("out.fits", pdf="pz.hdf5")
    assert_same(chunk.arrow, expected.arrow[:900])


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model": "glowacki2017-lda"}, "the model"),
        ({"z_edges": [2]}, "z_edges="),
        ({"keep": ["id"]}, "keep="),
        ({"columns": {"w1": "w1mpro"}}, "options for reading"),
        ({"part_rows": 40}, "part_rows="),
        ({"pdf": "pz/"}, "pdf="),
        ({}, "the input"),
    ],
)
def test_a_changed_run_is_not_resumed(sources, change, named):
    write_table(sources[:60], "small.fits")
    options = {"model": MODEL, "part_rows": 25}
    agnz.predict_file("small.fits", "out", **options)
    before = written_at("out")
    if not change:
        write_table(sources[60:120], "small.fits", overwrite=True)
    with pytest.raises(agnz.AgnzError, match=f"changed: .*{named}"):
        agnz.predict_file("small.fits", "out", **options | change)
    assert written_at("out") == before
    assert agnz.predict_file("small.fits", "out", **options | change, overwrite=True).resumed_rows == 0
    assert len(read("out")) == 60


def test_a_directory_with_other_files_is_left_alone():
    Path("mine").mkdir()
    Path("mine/part-000000.parquet").write_text("precious")
    with pytest.raises(agnz.AgnzError, match="holds other files"):
        agnz.predict_file("in.parquet", "mine", MODEL, overwrite=True)
    assert Path("mine/part-000000.parquet").read_text() == "precious"


@pytest.mark.parametrize(("number", "pdf"), [(signal.SIGINT, "pz.hdf5"), (signal.SIGTERM, "pz.fits")])
def test_a_stopped_run_leaves_nothing(sources, number, pdf):
    write_table(pa.concat_tables([sources] * 40), "in.parquet", overwrite=True)
    # A shell's background jobs inherit an ignored SIGINT.
    listen = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with start_agnz(*PREDICT, "-o", "out.fits", "--pdf", pdf, preexec_fn=listen) as process:
        wait_for(f".partial-*{pdf}", process)
        process.send_signal(number)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 128 + number
    assert names_in() == ["in.parquet"]


@pytest.mark.parametrize(("pdf", "limit"), [("pz.hdf5", 6_000_000), ("pz.parquet", 4_000_000)])
@pytest.mark.usefixtures("expected")
def test_a_full_disk_leaves_the_old_files(pdf, limit):
    for name in ("out.csv", pdf):
        Path(name).write_text("old")
    arguments = (*PREDICT, "-o", "out.csv", "--pdf", pdf, "--overwrite")
    with start_agnz(*arguments, preexec_fn=file_size_limit(limit), text=True) as process:
        messages = process.stderr.read()
    assert process.returncode == 1
    assert "File too large" in messages.splitlines()[-1]
    assert "Traceback" not in messages
    assert {name: Path(name).read_text() for name in names_in() if name != "in.parquet"} == {
        "out.csv": "old",
        pdf: "old",
    }
