import numpy as np
import pytest
from astropy.table import Table
from matplotlib.figure import Figure

from agnz import Quality
from agnz.catalogue import open_catalogue, write_table
from agnz.cli.app import main
from agnz.crossmatch import MatchFlag, match, simulate
from agnz.plots.matching import match_quality, match_separations


@pytest.fixture
def field(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    field = simulate.simulated_field(200)
    field.radio["size_arcsec"][:40] = 60
    write_table(field.radio, "radio.fits")
    write_table(field.reference, "wise.parquet")
    return field


def run(options):
    return main(f"match radio.fits --against wise.parquet {options}".split())


def test_the_command_writes_what_python_returns(field, capsys, tmp_path):
    assert run("-o matched.fits --radius 2.5 --min-snr 2 --figure figure.png --curves curves.csv") == 0
    expected = match(field.radio, field.reference, radius=2.5, min_snr=2)
    table = Table.read("matched.fits")
    np.testing.assert_array_equal(table["match_flags"], expected.table["match_flags"])
    np.testing.assert_array_equal(table["source_id"].filled(-1), simulate.chosen_ids(expected))
    assert open_catalogue("matched.fits").meta["match"]["radius"] == 2.5
    assert set(Table.read("curves.csv")["sources"]) == {"all", "compact", "extended"}
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")
    report = capsys.readouterr().err
    assert f"{expected.quality['extended'].reliability:.1%}" in report
    assert "radio_flux_mjy (mJy)" in report


@pytest.mark.parametrize(
    "options",
    [
        "",
        "-o radio.fits --overwrite",
        "-o out.xyz",
        "-o out.fits --figure a.doc",
        "-o out.fits --curves out.fits",
        "-o out.fits --depth 17",
        "-o out.fits --timeout 5",
        "-o out.fits --radius 3 --min-probability 0.9",
        "-o out.fits --spectral-index -1",
        "-o out.fits --mask-radius 5",
    ],
)
def test_a_bad_command_leaves_no_file(field, tmp_path, capsys, options):
    assert run(options) == 1
    assert capsys.readouterr().err.startswith("error: ")
    assert {path.name for path in tmp_path.iterdir()} == {"radio.fits", "wise.parquet"}


@pytest.mark.parametrize("model", ["radio", "glowacki2017"])
def test_the_output_goes_straight_into_predict(field, model):
    assert run("-o matched.fits") == 0
    assert main(["predict", "matched.fits", "--model", model, "-o", "redshifts.fits"]) == 0
    table = Table.read("redshifts.fits", mask_invalid=False)
    matched = table["match_flags"] & MatchFlag.UNMATCHED == 0
    faint = table["match_flags"] & MatchFlag.INFRARED_FAINT > 0
    assert min(matched.sum(), faint.sum(), np.sum(~matched & ~faint)) > 5
    in_range = table["quality_flags"] & Quality.OUT_OF_RANGE == 0
    assert np.mean(in_range[matched]) > 0.95
    assert np.isfinite(table["z_median"][matched & in_range]).all()
    assert np.isnan(table["z_median"][~matched & ~faint]).all()
    if model == "radio":
        assert table["p_star"][faint].max() < 1e-6 < table["p_star"][matched].max()
        assert np.median(table["z_median"][faint]) > np.median(table["z_median"][matched])


def test_figures_draw_the_curves_on_the_axes_given(field):
    result, (left, right) = match(field.radio, field.reference), Figure().subplots(1, 2)
    assert match_separations(result, ax=left) is left
    assert left.patches[0].get_data().values.sum() == pytest.approx(result.curves["all"].matched[-1])
    assert match_quality(result, sources="extended", ax=right) is right
    np.testing.assert_array_equal(right.lines[0].get_ydata(), result.curves["extended"].reliability)
