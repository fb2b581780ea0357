import subprocess
import sys
from pathlib import Path

import pytest

import agnz
from agnz.catalogue import as_arrow
from agnz.cli.app import COMMANDS, main
from agnz.core.errors import naming_shell_options, option


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("survey", "ra"):
        Path(name).mkdir()
    Path("survey/sources.csv").write_text("name,ra,w1mpro\nA,1.0,15.0\n")


@pytest.mark.parametrize(
    "words",
    [
        "--keep name ra --z-edges 0.5, 2 survey/sources.csv",
        "survey --z-edges 0.5 2 --keep name, ra",
        "--keep name ra --z-edges 0.5 2 survey",
        "--z-edges 0.5,2 --keep name,ra survey",
        "--z-edges 0.5,2 --keep name ra survey/",
    ],
)
def test_lists_may_be_typed_with_spaces_whatever_is_on_disk(folder, words):
    assert main(["predict", "-m", "radio", "-o", "out.csv", *words.split()]) == 0
    names = as_arrow("out.csv").schema.names
    assert names[:3] == ["name", "ra", "p_lerg"]
    assert "p_z_0p5_2" in names


def test_an_error_names_the_option_to_a_shell_and_the_keyword_to_python(folder, capsys):
    assert main(["predict", "survey", "-m", "radio", "-o", "-", "--z-edges", "2,1"]) == 1
    assert "--z-edges takes" in capsys.readouterr().err
    with pytest.raises(agnz.AgnzError, match="z_edges= takes"):
        agnz.load("radio").predict("survey", z_edges=[2, 1])


@pytest.mark.parametrize(
    ("keyword", "value", "in_python", "in_shell"),
    [
        ("wise_system", "ab", 'wise_system="ab"', "--wise-system ab"),
        ("dereddened", True, "dereddened=True", "--dereddened"),
        ("columns", {"w1": "X"}, 'columns={"w1": "X"}', "--column w1=X"),
        ("z_edges", [0.4, 1], "z_edges=[0.4, 1]", "--z-edges 0.4,1"),
    ],
)
def test_options_are_worded_as_they_are_typed(keyword, value, in_python, in_shell):
    with naming_shell_options():
        assert option(keyword, value) == in_shell
    assert option(keyword, value) == in_python


@pytest.mark.parametrize(
    "words",
    ["--cosmology WMAP9", "--pdf-step 0.1", "--largess survey/sources.csv", "--format csv --part-rows 5"],
)
def test_an_option_that_would_have_no_effect_is_an_error(folder, words, capsys):
    assert main(["predict", "-m", "radio", "w1mpro=15", *words.split()]) == 1
    assert words.split()[0] in capsys.readouterr().err


def test_help_lists_every_command_without_importing_numpy():
    code = "import sys; from agnz.cli.app import main; main(['--help']); sys.exit('numpy' in sys.modules)"
    listing = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert [name for name in COMMANDS if f"\n  {name} " not in listing] == []


def test_every_top_level_name_can_be_imported():
    assert {"load", "train", "nz"} <= set(agnz.__all__)
    packages = {name for name in agnz.__all__ if not callable(getattr(agnz, name))}
    assert packages == {"analysis", "catalogue", "pipeline", "plots"}


def test_a_typed_source_is_given_its_luminosity_at_its_known_redshift(capsys):
    line = "predict -m radio w1mpro=14.9+-0.04 radio_flux_mjy=100 zs=0.5 --known-z zs --luminosity"
    assert main(line.split()) == 0
    printed = capsys.readouterr().out
    assert "known redshift, 0.5" in printed
    assert "log_l_radio  25.96" in printed


def test_a_result_cites_the_surveys_that_were_read(folder, capsys):
    Path("in.csv").write_text("w1mpro,w2mpro,w3mpro\n14.9,14.7,12.4\n")
    for output in ("out.fits", "out.csv"):
        assert main(["predict", "in.csv", "-m", "glowacki2017", "-o", output]) == 0
    assert main(["cite", "out.fits"]) == 0
    printed = capsys.readouterr().out
    assert "Glowacki" in printed and "Wright" in printed and "York" not in printed
    assert main(["cite", "out.csv"]) == 1
    assert main(["cite", "out.csv", "-m", "glowacki2017"]) == 0
    assert capsys.readouterr().out == printed
