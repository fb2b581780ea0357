import numpy as np
import pytest

import agnz
from agnz import AgnzError

Z = np.linspace(0, 7, 1401)


@pytest.fixture(scope="module")
def radio():
    return agnz.load("radio")


@pytest.fixture(scope="module")
def rows(radio):
    return agnz.simulate(radio, 300, bands=["w1", "w2", "w3"], seed=1)


def probabilities(model, rows):
    table = model.predict(rows).table
    return np.transpose([table[f"p_{name}"] for name in model.classes])


@pytest.mark.parametrize("name", ["radio", "quasar"])
def test_class_fractions_follow_bayes(name):
    model = agnz.load(name)
    rows = agnz.simulate(model, 200, bands=["g", "i", "w1"], class_fractions="equal")
    wanted = np.ones(len(model.classes))
    if name == "radio":  # its stars are matched by chance, and keep their share
        stars = model.class_fractions[-1]
        wanted = np.append(np.full(4, (1 - stars) / 4), stars)
    expected = probabilities(model, rows) * wanted / model.class_fractions
    found = probabilities(model.with_priors(class_fractions="equal"), rows)
    # The kernels work in single precision.
    np.testing.assert_allclose(found, expected / expected.sum(1, keepdims=True), rtol=1e-5, atol=1e-9)


def test_classes_left_out_share_the_rest(radio, rows):
    agn = radio.with_priors(class_fractions={"SF": 0})
    before, after = (np.delete(model.class_fractions, 3) for model in (radio, agn))
    np.testing.assert_allclose(after, before / before.sum())
    assert probabilities(agn, rows)[:, 3].max() < 1e-20


@pytest.mark.parametrize(
    "density", [Z**2 * np.exp(-Z / 0.4), np.exp(-0.5 * ((Z - 0.6) / 0.15) ** 2), 1.0 * ((Z > 0.4) & (Z < 1))]
)
def test_a_redshift_prior_is_that_of_exact_reweighting(radio, rows, density):
    changed = radio.with_priors(redshift_prior={"z": Z, "density": density})
    wanted = (density[1:] + density[:-1]) / (density[1:] + density[:-1]).sum()
    assert abs(np.cumsum(changed.redshift_prior(Z) - wanted)).max() < 0.02

    exact = radio.predict(rows).pdf.bin_probabilities(Z) * wanted / radio.redshift_prior(Z)
    gap = np.cumsum(
        changed.predict(rows).pdf.bin_probabilities(Z) - exact / exact.sum(1, keepdims=True), axis=1
    )
    assert np.median(abs(gap).max(axis=1)) < 0.03


def test_both_priors_hold_together(radio):
    density = Z**2 * np.exp(-Z / 0.25)
    fractions = {"lerg": 0.4, "herg": 0.2, "qso": 0.35, "sf": 0.04, "star": 0.01}
    changed = radio.with_priors(class_fractions=fractions, redshift_prior={"z": Z, "density": density})
    np.testing.assert_allclose(changed.class_fractions, list(fractions.values()))
    assert abs(np.cumsum(changed.redshift_prior(Z) - density[1:] / density.sum())).max() < 0.02


@pytest.mark.parametrize("i", [18.0, 21.0])
def test_the_luminosity_function_prior_depends_on_magnitude(i):
    model = agnz.load("quasar", redshift_prior="luminosity-function")
    pdf = model.predict({"psfMag_i": [i], "psfMagErr_i": [0.02]}, dereddened=True).pdf
    wanted = np.cumsum(model.redshift_priors["luminosity-function"].at(Z, i)) * Z[1]
    assert abs(pdf.cdf(Z)[0] - wanted).max() < 0.03


@pytest.mark.parametrize(
    ("priors", "cause"),
    [
        ({"class_fractions": {"nova": 1}}, "lerg, herg"),
        ({"class_fractions": {"qso": -1}}, "from 0 up"),
        ({"class_fractions": {"qso": 2}}, "over 1"),
        ({"redshift_prior": "flat"}, "neither a file nor"),
        ({"redshift_prior": {"z": [0, 1], "n": [1, 1]}}, "z and density"),
        ({"redshift_prior": {"z": [0, 1], "density": [1, -1]}}, "negative"),
        ({"redshift_prior": {"z": [8, 9], "density": [1, 1]}}, "zero over"),
    ],
)
def test_a_bad_prior_names_its_cause(radio, priors, cause):
    with pytest.raises(AgnzError, match=cause):
        radio.with_priors(**priors)
