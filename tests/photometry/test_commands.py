"""`agnz inspect`, and the options that it shares with `agnz predict`."""

import numpy as np
import pytest

import agnz
from agnz.catalogue import open_catalogue
from agnz.cli.app import main
from tests.photometry.helpers import EVERY, read

ROWS = """id,A,eA,w2mpro,w2sigmpro,w3mpro,w3sigmpro
1,15,0.04,14,0.05,11,0.2
2,16,0.06,15.5,0.1,12.4,
3,15,0.04,,,12,
"""


@pytest.fixture
def catalogue(tmp_path):
    (tmp_path / "in.csv").write_text(ROWS)
    return str(tmp_path / "in.csv")


def lines_of(text):
    return {line.split()[0]: " ".join(line.split()[1:]) for line in text.splitlines()}


def test_inspect_counts_and_says_which_models_can_run(catalogue, capsys):
    assert main(["inspect", catalogue]) == 0
    lines = lines_of(capsys.readouterr().out)
    assert lines["w2"] == "w2mpro w2sigmpro Vega magnitudes 2 0 1"
    assert lines["w3"] == "w3mpro w3sigmpro Vega magnitudes 1 2 0"
    assert lines["radio"] == "yes, on w2 w3"
    assert lines["glowacki2017"].startswith("no: the model needs w1")

    assert main(["inspect", catalogue, "--model", "glowacki2017", "--column", "w1=A,w1_err=eA"]) == 0
    assert lines_of(capsys.readouterr().out)["glowacki2017"] == "yes, on w1 w2 w3"


def test_a_run_says_what_it_read_and_saves_it(catalogue, tmp_path, capsys):
    output = tmp_path / "out.parquet"
    assert main(["predict", catalogue, "-m", "glowacki2017", "--column", "w1=A", "-o", str(output)]) == 0
    assert lines_of(capsys.readouterr().err)["w1"] == "A eA Vega magnitudes 3 0 0"
    assert "'column': 'A', 'error': 'eA'" in str(open_catalogue(output).meta)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--column", "w1"], "takes BAND=COLUMN"),
        (["--column", "w1=A", "--column", "W1=eA"], "two columns for W1"),
        (["--ebv", "reddening"], "no column 'reddening'"),
        (["--ebv", "nan"], "--ebv must be"),
    ],
)
def test_bad_options(catalogue, capsys, options, message):
    assert main(["inspect", catalogue, *options]) == 1
    assert message in capsys.readouterr().err


def test_inspect_shows_what_it_can_beside_fluxes_with_no_unit(tmp_path, capsys):
    (tmp_path / "in.csv").write_text("r_flux,i_flux,w1mpro\n0.1,0.2,15\n")
    assert main(["inspect", str(tmp_path / "in.csv")]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "r_flux, i_flux are from, and they have no unit" in printed and "w1mpro" in printed


@pytest.mark.parametrize("suffix", ["csv", "fits"])
def test_the_corrected_photometry_is_exported_and_reads_back(tmp_path, suffix):
    source, output = tmp_path / "in.csv", tmp_path / f"out.{suffix}"
    source.write_text(
        "name,ra,dec,flux_g,flux_ivar_g,type,w3mpro,w3sigmpro,S144_mjy,parallax,parallax_error\n"
        "A,180,50,10,4,PSF,12.5,,50,3,0.5\nB,20,-10,-0.1,4,REX,11,0.2,,,\n"
    )
    assert main(["inspect", str(source), "-o", str(output)]) == 0
    assert open_catalogue(output).schema.names[:3] == ["name", "ra", "dec"]
    before, after = read(source, EVERY), read(output, EVERY)
    for name in ("flux", "error", "is_limit"):
        np.testing.assert_allclose(getattr(after, name), getattr(before, name), rtol=1e-6)
    for key in ("extended", "parallax", "ebv_error", "galactic_b"):
        np.testing.assert_allclose(after.context[key], before.context[key], rtol=1e-6)
    assert agnz.read_photometry(source)["w3_ab_nmgy_limit"].tolist() == [True, False]


def test_inspect_does_not_replace_its_input(tmp_path, capsys):
    (path := tmp_path / "sources.csv").write_text(text := "w1mpro,w1sigmpro\n14.2,0.03\n")
    assert main(["inspect", str(path), "-o", str(path), "--overwrite"]) == 1
    assert "is an input" in capsys.readouterr().err
    assert path.read_text() == text


def test_a_text_file_has_no_second_table(tmp_path, capsys):
    (path := tmp_path / "sources.csv").write_text("w1mpro,w1sigmpro\n14.2,0.03\n")
    assert main(["inspect", f"{path}[2]"]) == 1
    assert "only one table" in capsys.readouterr().err
