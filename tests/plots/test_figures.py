import numpy as np
import pytest

import agnz
from agnz import AgnzError, plots
from agnz.catalogue import write_table
from agnz.cli.app import main
from agnz.plots import quantities, source
from agnz.plots.style import panels, save
from tests.analysis.samples import gaussian_prediction, point_sources, radio_sources, scored_sample


@pytest.fixture
def ax():
    return panels()[1][0]


def lines_of(ax):
    return {line.get_label(): line.get_xydata().T for line in ax.lines}


def test_the_classes_add_up_to_p_of_z(ax):
    prediction = agnz.load("radio").predict(radio_sources())
    undecided = int(np.nanargmin(np.abs(prediction.table["p_lerg"] - 0.5)))
    assert plots.pz(prediction, undecided, z_true=0.5, ax=ax) is ax
    (z, total), *parts, truth = lines_of(ax).values()
    assert np.trapezoid(total, z) == pytest.approx(1, abs=0.01)
    assert np.trapezoid(np.abs(sum(part[1] for part in parts) - total), z) < 0.02
    assert truth[0][0] == 0.5


def test_a_row_with_no_answer_says_so(ax):
    plots.pz(gaussian_prediction([np.nan], 0.1), ax=ax)
    assert [text.get_text() for text in ax.texts] == ["No p(z) for this source"]
    with pytest.raises(AgnzError, match="no row 1"):
        plots.pz(gaussian_prediction([1.0], 0.1), 1, ax=ax)


def test_band_sets_match_predictions_from_those_bands(ax):
    table = point_sources()
    plots.pz_by_bands("quasar", table, 2, ax=ax)
    curves = lines_of(ax)
    assert list(curves) == ["SDSS", "+ WISE"]
    for name, columns in (("SDSS", {"w1": "none", "w2": "none"}), ("+ WISE", {})):
        z, density = curves[name]
        expected = agnz.load("quasar").predict(table, columns=columns).pdf[2].density(z)[0]
        np.testing.assert_allclose(density, expected, rtol=2e-5)  # the kernels work in single precision


def test_magnitude_fits_reproduce_table_2(ax, shared):
    table = agnz.catalogue.as_arrow(shared / "data/radio/largess.parquet").to_pydict()
    plots.magnitude_redshift(table["z_spec"], table["w1mpro"], classes=table["spec_class"], ax=ax)
    assert "LERG: $-0.68x^2+1.82x+15.74$" in lines_of(ax)


def test_calibration_figures_show_overconfidence():
    result, (_, axes) = agnz.evaluate(scored_sample(4000, overconfidence=2.0)[0]), panels(2, 2)
    for draw, ax in zip((plots.pit, plots.coverage, plots.roc, plots.reliability), axes, strict=True):
        assert draw(result, ax=ax) is ax
    heights = axes[0].patches[0].get_data().values
    assert min(heights[0], heights[-1]) > 3 * heights[10]
    assert np.interp(0.6827, *lines_of(axes[1])["toy"]) == pytest.approx(0.383, abs=0.03)


def test_the_redshift_figure_carries_the_statistics_of_evaluate(ax):
    prediction, means, _, z, *_ = scored_sample(500, overconfidence=2.0)
    scores = agnz.evaluate(prediction)
    assert plots.photoz([*z, np.nan], [*means, 1.0], ax=ax).texts[0].get_text().splitlines() == [
        "500 sources",
        f"Scatter {scores['scatter'].value:.3f}",
        f"Bias {scores['bias'].value:+.3f}",
        f"Outliers {scores['outlier_rate'].value:.1%}",
    ]


def test_predictions_of_a_band_are_calibrated_for_the_true_class_alone():
    model = agnz.load("quasar").without_counts()
    table = agnz.simulate(model, 120, of_class="qso", bands=[*"gri", "w1", "w2"], noise=0.2, magnitude=19)
    _, data = quantities.read(model, table)
    answers = [source.predicted_band(model, data[row : row + 1], "w2") for row in range(len(data))]
    bounds, deviates = map(np.array, zip(*answers, strict=True))
    quasar, star = map(model.classes.index, ("qso", "star"))
    assert deviates[:, quasar].mean() == pytest.approx(0, abs=0.3)
    assert deviates[:, quasar].std() == pytest.approx(1, abs=0.25)
    # Hot dust makes a quasar brighter in W2 than a star.
    assert np.median(deviates[:, star]) > 1
    flux = data.flux[data.index("w2")]
    assert np.mean((bounds[:, quasar, 0] < flux) & (flux < bounds[:, quasar, 2])) == pytest.approx(
        0.68, abs=0.15
    )


def test_photometry_is_drawn_in_ab_with_limits_and_without_gaps(ax):
    row = {"w1mpro": 14.0, "w1sigmpro": 0.03, "w2mpro": 13.8, "w2sigmpro": 0.04, "w3mpro": 12.2}
    row |= {"w3sigmpro": np.nan, "w4mpro": np.nan, "w4sigmpro": np.nan, "radio_flux_mjy": 5.0}
    plots.photometry("radio", row, ax=ax)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["W1", "W2", "W3"]
    bars = {each.get_label(): each[0].get_ydata() for each in ax.containers}
    np.testing.assert_allclose(bars["Measured"].astype(float), [16.699, 17.139], atol=0.01)
    np.testing.assert_allclose(lines_of(ax)["95% limit"].ravel(), [2, 17.374], atol=0.01)
    assert f"LERG, P = {agnz.load('radio').predict(row).table['p_lerg'][0]:.2f}" in bars
    with pytest.raises(AgnzError, match="does not predict photometry"):
        plots.photometry("glowacki2017", row, ax=ax)


def test_luminosities_and_known_redshifts_are_told_from_photometric_ones():
    table = radio_sources()
    table = table.append_column("some", [np.where(np.arange(400) < 100, 0.3, np.nan)])
    result, (_, (left, right)) = agnz.load("radio").predict(table, known_z="some", luminosity=True), panels(2)
    rows = result.table
    known = plots.luminosities(rows, ax=left).collections[-2].get_offsets()
    drawn = rows[:100][(np.isfinite(rows["log_l_radio"]) & (rows["best_class"] != "star"))[:100]]
    np.testing.assert_allclose(known, np.column_stack([drawn["z_best"], drawn["log_l_radio"]]))
    bars = plots.best_redshifts(rows["z_best"], rows["z_source"], ax=right).containers
    assert [each.datavalues.sum() for each in bars] == [100, np.isfinite(rows["z_median"][100:]).sum()]


def test_a_prediction_is_a_short_table_in_a_notebook():
    table = radio_sources().append_column("<b>name", [[f"<i>{row}" for row in range(400)]])
    result = agnz.load("radio").predict(table, known_z="z_spec", luminosity=True)
    page = result._repr_html_()
    assert (page.count("<tr>"), "<i>" in page, "<b>" in page) == (12, False, False)
    assert f"<td>{result.table['log_l_radio'][0]:.3f}</td>" in page
    assert "<th>z_source</th>" in page


def test_nz_is_drawn_as_a_density(ax):
    result = agnz.nz(radio_sources(), "radio", reference=radio_sources())
    plots.nz(result, ax=ax)
    lengths = np.ptp(ax.collections[0].get_segments(), axis=1)[:, 1]
    np.testing.assert_allclose(lengths * np.diff(result.edges), 2 * result.stacked_error)
    steps = {patch.get_label(): patch.get_data() for patch in ax.patches}
    for name in ("Reference", "Hierarchical, 68%", "Stacked $p(z)$", "Medians"):
        assert steps[name].values @ np.diff(steps[name].edges) == pytest.approx(1, abs=1e-6)


def test_completeness_has_both_selections(ax):
    selection = agnz.select(point_sources(), "quasar", area=4)
    x, y = lines_of(plots.completeness(selection, ax=ax))["Cut at 0.5"]
    assert x == len(selection) / 4
    assert 0.5 < y <= 1
    assert "W1-W2, W2 < 15" in lines_of(ax)


def test_an_adapted_model_is_drawn_before_and_after():
    figure = plots.figure_of(agnz.adapt("radio", radio_sources()[:40]))
    assert {"Before", "After"} <= set(lines_of(figure.axes[1]))
    with pytest.raises(AgnzError, match="no figure of a str"):
        plots.figure_of("radio")


def test_users_text_is_not_read_as_mathematics(ax, tmp_path):
    z = np.linspace(0.1, 1, 20)
    plots.magnitude_redshift(z, 15 + z, classes=[r"$\nonsense{$"] * 20, ax=ax)
    save(ax.figure, tmp_path / "figure.svg")
    assert "nonsense" in (tmp_path / "figure.svg").read_text()


@pytest.fixture
def catalogue(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["../up", r"$\bad{$", *(f"J{row}" for row in range(2, 400))]
    write_table(radio_sources().append_column("name", [names]), "radio.fits")
    write_table(point_sources(), "points.fits")
    return tmp_path


def test_plot_writes_a_figure_for_each_source_and_replaces_none(catalogue, capsys):
    line = ["plot", "radio.fits", "-m", "radio", "-o", "figures", "--rows"]
    assert main([*line, "0:2"]) == 0
    assert sorted(path.name for path in (catalogue / "figures").iterdir()) == ["0_.._up.png", "1__bad.png"]
    (catalogue / "figures/0_.._up.png").unlink()
    assert main([*line, "0,1"]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert [path.name for path in (catalogue / "figures").iterdir()] == ["1__bad.png"]


@pytest.mark.parametrize(
    "line",
    [
        "radio.fits -m glowacki2017 --kind colours",
        "radio.fits -m radio --kind magnitudes",
        "radio.fits -m radio --kind draws --plane w1,w1-w2",
        "radio.fits -m radio --kind luminosities --known-z z_spec",
        "radio.fits -m radio --kind known --known-z z_spec",
        "radio.fits -m radio --kind photometry --rows 1",
        "points.fits -m quasar --kind photoz",
        "points.fits -m quasar --kind bands --rows 1",
    ],
)
def test_every_kind_is_drawn(catalogue, line):
    from matplotlib.image import imread

    assert main(["plot", *line.split(), "-o", "figure.png"]) == 0
    picture = imread(catalogue / "figure.png")
    assert (np.ptp(picture[..., :3], axis=-1) > 0.2).sum() > 500, "nothing was drawn in colour"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-o figures", "--rows"),
        ("-o figures --rows 400", "0 to 399"),
        ("-o figures --rows a", "row numbers"),
        ("-o one.png --rows 0,1", "directory"),
        ("-o one.png --kind known", "--known-z"),
        ("-o one.png --kind photoz --plane w1,w2", "--plane is for"),
        ("-o one.png --kind pie", "--kind is one of"),
        ("-o one.png --kind draws --plane x,y", "no band x"),
    ],
)
def test_bad_plots_name_the_remedy(catalogue, capsys, line, message):
    assert main(["plot", "radio.fits", "-m", "radio", *line.split()]) == 1
    assert message in capsys.readouterr().err
    assert len(list(catalogue.iterdir())) == 2
