import numpy as np
import pytest
from matplotlib.contour import ContourSet

import agnz
from agnz import AgnzError, plots
from agnz.photometry import Photometry
from agnz.plots import colours, quantities
from agnz.plots.style import panels


@pytest.fixture
def ax():
    return panels()[1][0]


def detected_in(bands):
    flux = np.full((len(bands.split()), 3), 100.0)
    return Photometry.of(tuple(bands.split()), flux, flux / 50)


@pytest.mark.parametrize(
    ("model", "bands", "labels"),
    [
        ("quasar", "u g r i z w1 w2", ["u - g (AB)", "g - r (AB)"]),
        ("general", "decam_g decam_r decam_z bass_g w1 w2 gaia_g", ["g - z (AB)", "z - W1 (AB - Vega)"]),
        ("quasar", "ps1_g ps1_r ps1_i ps1_z ps1_y", ["g - r (AB)", "r - i (AB)"]),
        ("quasar", "gaia_g gaia_bp gaia_rp", ["BP - G (AB)", "G - RP (AB)"]),
        ("quasar", "r ps1_g ps1_r ps1_i", ["g - Pan-STARRS r (AB)", "Pan-STARRS r - i (AB)"]),
        ("radio", "w1 w2 w3 radio g r i", ["W2 - W3 (Vega)", "W1 - W2 (Vega)"]),
        ("radio", "w1 w2 radio", ["W1 - W2 (Vega)", "W1 (Vega)"]),
    ],
)
def test_the_plane_suits_the_bands(model, bands, labels):
    data = quantities.measured(detected_in(bands))
    plane = quantities.chosen_plane(agnz.load(model), data, None)
    assert [quantities.label_of(each, data.bands).replace("\N{MINUS SIGN}", "-") for each in plane] == labels


def test_a_letter_names_a_band_unless_two_surveys_share_it():
    model, data = agnz.load("general"), detected_in("decam_g decam_r ps1_r gaia_g gaia_bp")
    assert quantities.chosen_plane(model, data, ["g-ps1_r", "BP-G"]) == ("decam_g-ps1_r", "gaia_bp-gaia_g")
    with pytest.raises(AgnzError, match="r could be any of decam_r, ps1_r"):
        quantities.chosen_plane(model, data, ["g-r", "g"])


def test_northern_legacy_rows_are_drawn_with_the_southern():
    data = quantities.measured(Photometry.of(("decam_g", "bass_g"), np.array([[1, np.nan], [np.nan, 10.0]])))
    assert (data.bands, data.flux.tolist()) == (("decam_g",), [[1, 10]])


def test_contours_are_single_loops_that_hold_their_shares(ax):
    points = np.random.default_rng(0).normal([20, 19], [0.5, 0.1], (4000, 2))
    colours._Outline.of(("g", "r"), Photometry.of(("g", "r"), 10 ** (9 - 0.4 * points.T))).draw(ax, "k", "")
    lines = next(each for each in ax.collections if isinstance(each, ContourSet) and not each.filled)
    for path, share in zip(lines.get_paths(), (0.95, 0.68), strict=True):
        radii = np.hypot(*((path.vertices - [20, 19]) / [0.5, 0.1]).T)
        np.testing.assert_allclose(radii, np.sqrt(-2 * np.log(1 - share)), rtol=0.1)


def test_draws_have_the_magnitudes_and_classes_of_the_sample(ax, monkeypatch):
    # The model's own sources are mostly faint stars.
    bands = ["ps1_g", "ps1_r", "ps1_i", "w1"]
    table = agnz.simulate("quasar", 400, of_class="qso", magnitude=(17, 18), band="ps1_i", bands=bands)
    outlined = []
    monkeypatch.setattr(colours._Outline, "of", lambda plane, sample, size: outlined.append(sample))
    plots.draws_beside_data("quasar", table, classes=table["spec_class"], ax=ax)
    for quantity, tolerance in (("ps1_i", 0.03), ("ps1_g-ps1_i", 0.1), ("ps1_i-w1", 0.15)):
        real, drawn = (
            np.nanpercentile(quantities.values_of(quantity, each), [25, 50, 75]) for each in outlined
        )
        np.testing.assert_allclose(drawn, real, atol=tolerance)


def test_the_locus_covers_the_redshifts_of_the_model():
    _, (left, right) = panels(2)
    plots.quasar_locus("quasar", ax=left)
    z = np.concatenate([each.get_array() for each in left.collections[-2:]])
    assert (z.min(), z.max()) == (0.1, agnz.load("quasar").z_range[1])
    assert np.diff(np.sort(z)).max() < 0.11
    curves = {
        line.get_label(): line.get_xydata().T for line in plots.quasar_colours("quasar", ax=right).lines
    }
    # Lyman-alpha absorption reaches the r band at z = 4.
    assert (
        np.interp(2, *curves["r \N{MINUS SIGN} i (AB)"])
        < 0.5
        < 1
        < np.interp(5.2, *curves["r \N{MINUS SIGN} i (AB)"])
    )
