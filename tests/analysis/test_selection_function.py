import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import agnz
from agnz.analysis.selection_function import _passes, read_completeness
from agnz.catalogue import as_arrow
from agnz.cli.app import main
from agnz.core.columns import floats
from agnz.photometry import BANDS, SDSS, Photometry, ReadOptions, resolve

SMALL = {"surveys": "sdss", "z_bins": [1.0, 2.0], "magnitude_bins": [19.0, 20.0], "sources": 300}


def test_a_flux_cut_rolls_off_as_the_noise_says():
    edges = np.array([20.0, 21.7, 21.9, 22.1, 22.3, 24.0])
    found = agnz.completeness(
        "quasar",
        cuts="g > -99",
        brighter_than={"i": 22},
        bands="g,i",
        depth={"i": 22},
        z_bins=[1, 2],
        magnitude_bins=edges,
        sources=2000,
    )
    flux = 10 ** (0.4 * (22 - np.linspace(edges[:-1], edges[1:], 200)))
    assert (abs(found.completeness - norm.cdf(5 * (flux - 1)).mean(axis=0)) < 3.5 * found.error).all()
    np.testing.assert_array_equal(found.within_limit, 1)


def test_it_is_what_select_keeps_of_such_sources():
    criteria = {"z_range": (2.2, 3.5), "min_probability": 0.3}
    found = agnz.completeness("quasar", **criteria, **SMALL | {"z_bins": [1.0, 2.4, 3.0], "sources": 1500})
    sources = agnz.simulate(
        "quasar", 1500, of_class="qso", z=(2.4, 3.0), magnitude=(19, 20), surveys="sdss", seed=5
    )
    kept = len(agnz.select(sources, "quasar", of_class="qso", **criteria).table) / 1500
    assert abs(found.completeness[1, 0] - kept) < 0.06 and found.completeness[0, 0] < kept / 2


def test_a_shallower_survey_is_less_complete():
    deep, shallow = (agnz.completeness("quasar", depth={"sdss": depth}, **SMALL) for depth in (24, 19.5))
    assert shallow.completeness < deep.completeness - 0.2


def test_text_and_functions_cut_alike():
    as_text = agnz.completeness(
        "quasar", cuts=["1.4 < z_median < 9", "not (G - r)*2 > 0.4 or p_qso < -1"], **SMALL
    )

    def cut(table):
        g, r = (-2.5 * np.log10(table[f"sdss_{band}_ab_nmgy"]) for band in "gr")
        return (table["z_median"] > 1.4) & (g - r <= 0.2)

    as_function = agnz.completeness("quasar", cuts=cut, **SMALL)
    assert 0.05 < as_text.completeness < 0.7
    assert as_text.completeness == pytest.approx(as_function.completeness, abs=0.01)


def test_a_dropout_keeps_its_colour():
    photometry = Photometry.of(
        ("u", "decam_g", "i"), np.array([[-0.1], [-0.1], [10.0]]), np.full((3, 1), 0.1)
    )
    bands = [BANDS[name] for name in photometry.bands]
    assert _passes("u - i > 4 and decam_g - i > 4.9", as_arrow({"n": [1]}), photometry, bands)


@given(
    st.lists(
        st.sampled_from([*"i n<>=()+-*/.,[]'0", "1e999", " and ", " or ", "not ", "**", "__import__", "\0"]),
        max_size=9,
    )
)
def test_any_cut_gives_a_mask_or_a_message(words):
    photometry = Photometry.of(("i",), np.array([[1.0, np.nan]]))
    try:
        passes = _passes("".join(words), as_arrow({"n": [1, 2]}), photometry, [BANDS["i"]])
    except agnz.AgnzError:
        return
    assert passes.shape == (2,) and passes.dtype == bool


def test_radio_classes_by_flux_and_stars_by_magnitude():
    found = agnz.completeness(
        "radio",
        of_class="lerg,herg",
        z_bins=[0.2, 0.6],
        flux_bins=[1, 10, 100],
        cuts="radio > 10",
        sources=200,
    )
    assert found.completeness[0, 0] < 0.05 < 0.95 < found.completeness[0, 1]
    np.testing.assert_array_equal(
        read_completeness(found.table, "radio")(0.3, np.array([15.0, 12.0, 5.0]), 0.0),
        found.completeness[0, [0, 1, 1]],
    )
    stars = agnz.completeness(
        "quasar", of_class="star", cuts="p_qso > 0.5", surveys="sdss", magnitude_bins=[18, 20], sources=300
    )
    assert stars.completeness < 0.1 and np.isnan(stars.z_edges).all()
    assert agnz.plots.selection_function(stars).get_ylabel() == "Share selected"


def test_the_command_saves_a_table_and_a_figure(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    line = "completeness -m quasar --surveys sdss --z-bins 1,2,3 --magnitude-bins 19,20 --sources 100"
    assert main([*line.split(), "-o", "c.csv", "--figure", "c.png", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    found = agnz.completeness("quasar", **SMALL | {"z_bins": [1, 2, 3], "sources": 100})
    np.testing.assert_allclose(floats(as_arrow("c.csv")["completeness"]), np.ravel(printed["completeness"]))
    np.testing.assert_allclose(printed["completeness"], found.completeness)
    assert (tmp_path / "c.png").stat().st_size > 5000 and "P(qso) &gt; 0.5" in found._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cuts": "w1 - w2 > 0.8"}, "neither a simulated band"),
        ({"cuts": "g - r"}, "true or false"),
        ({"cuts": "print(1) > 0"}, "true or false"),
        ({"of_class": "comet"}, "no class"),
        ({"of_class": "star"}, "no redshift"),
        ({"z_bins": [1, 30]}, "within the range"),
        ({"magnitude_bins": [20, 19]}, "increasing"),
        ({"brighter_than": {"w1": 16}}, "not simulated"),
        ({"min_probability": 50}, "fraction"),
        ({"sources": 10**9}, "takes 1 to"),
    ],
)
def test_bad_calls_are_refused(options, message):
    with pytest.raises(agnz.AgnzError, match=message):
        agnz.completeness("quasar", **SMALL | options)


# DR5's colour cuts lost many quasars that look like stars, so more of its own pass than of a fair sample.
@pytest.mark.parametrize(
    ("survey", "z_bins", "excess"),
    [("dr5q", [0.5, 2.2], 0.12), ("dr5q", [2.2, 3.5], 0.2), ("boss_stripe82", [2.2, 3.5], 0.12)],
)
def test_it_matches_the_completeness_of_real_quasars(shared, survey, z_bins, excess):
    table = pq.read_table(shared / "data" / "quasars" / f"{survey}.parquet")
    table = table.select([name for name in table.column_names if not name.startswith("w")])
    z, magnitude = (
        floats(table["z_spec"]),
        resolve(table, agnz.load("quasar").request, ReadOptions()).extract(table).magnitude("i")[0],
    )
    rows = np.flatnonzero((z > z_bins[0]) & (z < z_bins[1]) & (magnitude > 18) & (magnitude < 22))
    rows = rows[:: len(rows) // 1500]
    real = len(agnz.select(table.take(rows), "quasar", of_class="qso").table) / len(rows)
    grid = agnz.completeness(
        "quasar",
        like=table,
        bands=SDSS,
        z_bins=np.linspace(*z_bins, 11),
        magnitude_bins=np.arange(18, 22.1, 0.5),
        sources=30,
    )
    assert -0.1 < real - read_completeness(grid, "i")(z[rows], magnitude[rows], 0.0).mean() < excess


def test_it_allows_for_the_shapes_of_real_quasars(shared):
    table = pq.read_table(shared / "data" / "surveys" / "desi_legacy.parquet")
    z = floats(table["z_spec"])
    table = table.filter((np.array(table["spec_class"].to_pylist()) == "QSO") & (z > 1) & (z < 2.2))
    table = table.filter(abs(22.5 - 2.5 * np.log10(floats(table["flux_r"])) - 22) < 0.75)
    bins = {"z_bins": [1, 2.2], "magnitude_bins": [21.25, 22.75], "sources": 1000}
    for rows in (table, table.drop_columns("type")):
        real = len(agnz.select(rows, "quasar")) / len(rows)
        assert agnz.completeness("quasar", like=rows, **bins).completeness.item() == pytest.approx(
            real, abs=0.12
        )


def test_letters_and_survey_names_mean_what_a_catalogue_has():
    bands = "decam_g,decam_r,bass_g,bass_r,gaia_g"
    like = agnz.simulate("general", 200, of_class="qso", magnitude=(19, 21), bands=bands)
    for name in like.colnames:
        if name.startswith(("decam", "bass")):
            like[name][name.startswith("bass") :: 2] = np.nan
    grid = {"z_bins": [1, 2], "magnitude_bins": [19, 19.5, 20.5, 21], "sources": 100}
    found = agnz.completeness("general", like=like, brighter_than={"r": 20}, cuts="g - r < 9", **grid)
    assert found.completeness[0] == pytest.approx([1, 0.5, 0], abs=0.15)
    assert agnz.completeness("general", surveys="des,allwise", depth={"des": 24}, **grid).band == "decam_i"
