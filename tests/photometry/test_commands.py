"""`agnz inspect`, and the options that it shares with `agnz predict`."""

import pytest

from agnz.catalogue import open_catalogue
from agnz.cli.app import main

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
        (["--ebv", "reddening"], "no column named reddening"),
        (["--ebv", "nan"], "--ebv must be"),
    ],
)
def test_bad_options(catalogue, capsys, options, message):
    assert main(["inspect", catalogue, *options]) == 1
    assert message in capsys.readouterr().err
