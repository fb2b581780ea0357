import json

import numpy as np
import pytest

import agnz
from agnz.catalogue import as_arrow, write_table
from agnz.cli.app import main
from agnz.core.errors import naming_shell_options
from agnz.pipeline import predict_file
from tests.analysis.samples import column, radio_sources


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("analysis")
    write_table(radio_sources(), folder / "in.fits")
    write_table(radio_sources()[:0], folder / "empty.fits")
    predict_file(folder / "in.fits", folder / "result.fits", "radio", pdf=folder / "pdf.parquet")
    for name in ("slim.fits", "slim.csv"):
        predict_file(folder / "in.fits", folder / name, "radio", keep=["z_spec", "spec_class"])
    predict_file(folder / "in.fits", folder / "result.csv", "radio")
    return folder


@pytest.fixture
def run(files, capsys, monkeypatch):
    monkeypatch.chdir(files)

    def command(line, code=0):
        status = main([str(word) for word in (line.split() if isinstance(line, str) else line)])
        captured = capsys.readouterr()
        assert status == code, captured.err
        return json.loads(captured.out) if "--json" in line else captured

    yield command
    agnz.set_threads(None)


def test_commands_equal_their_python_calls(run):
    for name, call in (
        ("evaluate", agnz.evaluate),
        ("nz", agnz.nz),
        ("absorption", agnz.analysis.absorption),
    ):
        printed = run(f"{name} in.fits -m radio --json")
        with naming_shell_options():
            assert printed == call(radio_sources(), "radio").to_dict()


@pytest.mark.parametrize(
    "saved",
    [
        "result.fits",
        "result.csv -m radio",
        "result.fits --pdf pdf.parquet",
        "slim.fits --pdf pdf.parquet",
        "result.csv --pdf pdf.parquet",
    ],
)
def test_a_saved_result_gives_what_the_catalogue_does(run, saved):
    direct, again = run("evaluate in.fits -m radio --json"), run(f"evaluate {saved} --json")
    for name in ("scatter", "coverage_68", "crps", "pit_ks"):
        assert again["redshift"][name]["value"] == pytest.approx(direct["redshift"][name]["value"], abs=0.01)
    direct, again = run("nz in.fits -m radio --json"), run(f"nz {saved} --json")
    np.testing.assert_allclose(again["stacked"], direct["stacked"], atol=3e-3)
    np.testing.assert_allclose(again["stacked_error"], direct["stacked_error"], rtol=0.03, atol=3e-4)
    paths = run("absorption in.fits -m radio --json"), run(f"absorption {saved} --json")
    assert paths[1]["path_error"] == pytest.approx(paths[0]["path_error"], rel=0.02)
    if saved.startswith("slim"):
        assert again["hierarchical"] is None
        assert "--model" in again["notes"][-1]
    else:
        np.testing.assert_allclose(again["hierarchical"]["mean"], direct["hierarchical"]["mean"], atol=0.02)


@pytest.mark.parametrize("saved", ["slim.fits", "slim.csv"])
def test_without_p_of_z_the_columns_still_give_scores(run, saved):
    direct, again = run("evaluate in.fits -m radio --json"), run(f"evaluate {saved} --json")
    assert "crps" not in again["redshift"]
    assert again["redshift"]["coverage_95"]["value"] == pytest.approx(
        direct["redshift"]["coverage_95"]["value"], abs=0.003
    )
    assert again["confusion"] == direct["confusion"]
    assert "--pdf" in run(f"nz {saved}", code=1).err


def test_results_do_not_depend_on_threads_or_files(run, tmp_path):
    table = radio_sources(17_000)
    write_table(table, tmp_path / "whole.fits")
    for index, (start, stop) in enumerate([(0, 100), (100, 9001), (9001, None)]):
        write_table(table[start:stop], tmp_path / f"part{index}.parquet")
    parts = sorted(tmp_path.glob("part*"))
    for words in (["nz"], ["evaluate", "--by", "class"]):
        words += ["-m", "radio", "--json", "--threads"]
        assert run([*words, 1, tmp_path / "whole.fits"]) == run([*words, 3, *parts])


def test_an_output_may_lie_in_a_folder_named_after_the_model(run, files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "radio").mkdir()
    run(f"nz {files}/in.fits -m radio -o radio/nz.csv")
    assert (tmp_path / "radio" / "nz.csv").exists()


def test_outputs_are_written(run, tmp_path):
    figure = tmp_path / "nz.pdf"
    shown = run(
        f"nz in.fits -m radio --bins 0,1,2 --reference in.fits -o {tmp_path}/nz.csv --figure {figure}"
    )
    assert "KS test" in shown.out
    np.testing.assert_array_equal(column(as_arrow(tmp_path / "nz.csv"), "z_hi"), [1, 2])
    assert figure.read_bytes().startswith(b"%PDF")

    shown = run(
        f"evaluate in.fits -m radio -m glowacki2017 --by w1=14,15 --by class,flag -o {tmp_path}/e.json"
    )
    assert "14 <= w1 < 15" in shown.out
    assert list(json.loads((tmp_path / "e.json").read_text())["models"]["radio"]["groups"]) == [
        "w1",
        "class",
        "flag",
    ]

    run(f"select result.fits --pdf pdf.parquet --class qso --z-range 1,inf --count 7 -o {tmp_path}/s.fits")
    assert len(as_arrow(tmp_path / "s.fits")) == 7
    lines = run("absorption result.fits --line-z 0.5 -o -").out.splitlines()
    assert (len(lines), lines[0].count("p_behind")) == (401, 1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("nz in.fits", "--model"),
        ("nz empty.fits -m radio", "the input is empty"),
        ("evaluate empty.fits -m radio", "nothing to evaluate"),
        ("absorption empty.fits -m radio -o new.fits", "the input is empty"),
        ("nz in.fits -m radio -m quasar", "one --model"),
        ("nz in.fits -m radio -o result.fits", "--overwrite"),
        ("nz result.fits --class-fractions equal", "needs --model"),
        ("nz in.fits -m radio --figure new.doc", ".png"),
        ("nz in.fits -m radio --reference slim.fits -o slim.fits --overwrite", "an input"),
        ("select in.fits -m radio --class qso -o in.fits --overwrite", "an input"),
        ("select in.fits -m radio --class qso --brighter-than g", "BAND=MAGNITUDE"),
        ("select in.fits -m radio --class qso --brighter-than w1=15,w1=16", "twice"),
        ("plot in.fits -m radio --kind photoz --format svg -o new.png", "--format is for"),
        ("select slim.fits --pdf pdf.parquet --class qso --z-range 1,2 -o new.fits", "for each class"),
        (
            "select in.fits -m radio --class sf --z-column none --class-column none --figure a.png -o a.fits",
            "--figure",
        ),
        ("evaluate in.fits -m radio -o new.txt", ".json"),
        ("evaluate in.fits -m radio --by simulated_id", "over 50 values"),
    ],
)
def test_bad_commands_leave_one_message_and_no_file(run, files, line, message):
    before = {path: path.stat().st_mtime_ns for path in files.iterdir()}
    assert message in run(line, code=1).err.splitlines()[-1]
    assert {path: path.stat().st_mtime_ns for path in files.iterdir()} == before
