"""Adapting, on simulated surveys whose difference from the base model's is known."""

import json

import numpy as np
import pytest
from astropy.table import Table

import agnz
from agnz import AgnzError
from agnz.cli.app import main
from tests.training.surveys import survey

BANDS = [f"mag_{name}" for name in "abcde"]


def wide(n, seed):
    """With two more bands, which follow the first."""
    rows, rng = survey(n, seed), np.random.default_rng([seed, 1])
    for name, colour in [("mag_d", 0.5), ("mag_e", -0.3)]:
        rows |= {name: rows["mag_a"] + rng.normal(colour, 0.04, n), f"{name}_err": np.full(n, 0.02)}
    return rows


def bent(n, seed):
    """Fainter, and with another relation between colour and redshift."""
    rows = wide(n, seed)
    rows["mag_b"] += 0.4 * (rows["z_spec"] - 0.7) ** 2
    return rows | {name: rows[name] + 0.5 for name in BANDS}


@pytest.fixture(scope="module")
def base():
    return agnz.train(wide(3000, 0), bands=BANDS, components=9, members=1)


def test_an_offset_and_a_floor_are_recovered_in_their_own_bands(base):
    rows = wide(600, 1)
    rows |= {name: rows[name] + 0.7 for name in BANDS}
    rows["mag_b"] += 0.1
    rows["mag_d"] += np.random.default_rng(0).normal(0, 0.1, 600)
    found = agnz.adapt(base, rows).adaptation
    offsets = {name: offset.value for name, offset in found.offsets.items()}
    assert offsets == pytest.approx(dict.fromkeys(BANDS, 0.0) | {"mag_b": 0.1}, abs=0.02)
    assert found.error_floors["mag_d"] == pytest.approx(0.1, abs=0.02)
    assert found.error_floors["mag_e"] < 0.03


def test_it_follows_a_new_population_and_its_scores_hold_on_fresh_rows(base):
    adapted, fresh = agnz.adapt(base, bent(400, 1)), bent(2000, 2)
    before, after = (agnz.evaluate(fresh, model) for model in (base, adapted))
    assert after["crps"].value < 0.6 * before["crps"].value
    assert after["coverage_68"].value == pytest.approx(0.683, abs=0.06)
    assert adapted.adaptation.before["crps"].value == pytest.approx(before["crps"].value, rel=0.25)
    assert adapted.adaptation.after["crps"].value == pytest.approx(after["crps"].value, rel=0.25)


def test_a_few_rows_of_the_same_population_do_little_harm(base):
    fresh = wide(2000, 2)
    before, after = (agnz.evaluate(fresh, model) for model in (base, agnz.adapt(base, wide(50, 1))))
    assert after["crps"].value < 1.1 * before["crps"].value
    assert after["accuracy"].value > 0.99


def test_the_classes_and_bands_that_the_sample_lacks_are_kept(base):
    rows = Table(wide(700, 1))
    rows = rows[(rows["spec_class"] == "BLUE") | (rows["spec_class"] == "Red") & (np.arange(700) < 150)]
    rows.remove_columns(["mag_b", "mag_b_err"])
    adapted = agnz.adapt(base, rows)
    shares = dict(zip(adapted.classes, adapted.class_fractions, strict=True))
    assert shares["star"] == pytest.approx(base.class_fractions[base.classes.index("star")])
    assert shares["blue"] / (1 - shares["star"]) == pytest.approx(
        np.mean(rows["spec_class"] == "BLUE"), abs=0.03
    )
    assert "class star" in adapted.adaptation.notes[0]
    found = agnz.evaluate(wide(2000, 2), adapted)
    assert found["accuracy"].value > 0.99
    assert found["scatter"].value == pytest.approx(0.041 / 1.72, rel=0.25)


def test_rows_with_no_labels_or_strange_ones_keep_their_classes(base):
    rows = bent(400, 1)
    rows["spec_class"][:] = "odd"
    adapted = agnz.adapt(base, rows)
    assert "The labels odd are none of" in adapted.adaptation.notes[0]
    assert agnz.evaluate(bent(1000, 2), adapted)["accuracy"].value > 0.98


def test_the_command_saves_an_ordinary_model_that_can_be_adapted_again(base, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    base.save("base.agnz")
    Table(bent(45, 1)).write("rows.fits")
    assert main(["adapt", "rows.fits", "-m", "base.agnz", "-o", "a.agnz", "--figure", "a.png"]) == 0
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("Offset", "Before", "After", "CRPS"))
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert main(["adapt", "rows.fits", "-m", "a.agnz", "-o", "b.agnz", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == agnz.load("b.agnz").provenance["adaptation"]
    assert main(["adapt", "rows.fits", "-m", "a.agnz", "-o", "a.agnz", "--overwrite"]) == 1


def test_a_built_in_model_gives_the_same_file_on_any_number_of_threads(tmp_path):
    rows = agnz.simulate(agnz.load("radio"), 60, seed=1, bands="w1,w2,radio")
    for threads in (1, 2):
        agnz.set_threads(threads)
        adapted = agnz.adapt("radio", rows)
        adapted.save(tmp_path / str(threads))
    agnz.set_threads(None)
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()
    assert agnz.load(tmp_path / "1").identity() == adapted.identity()
    assert "<table>" in adapted._repr_html_()


def test_a_bad_call_names_its_cause(base):
    with pytest.raises(AgnzError, match="only 5 rows"):
        agnz.adapt(base, wide(5, 1))
    with pytest.raises(AgnzError, match="follows its paper"):
        agnz.adapt("glowacki2017", wide(50, 1))
    with pytest.raises(AgnzError, match="found no redshifts"):
        agnz.adapt(base, {name: wide(50, 1)[name] for name in BANDS})


@pytest.mark.parametrize("factor", [0.7, 1.35])
def test_a_model_whose_intervals_are_the_wrong_width_is_put_right(base, factor):
    def sample(n, seed):
        rows = Table(wide(n, seed))
        middle = np.ma.filled(base.predict(rows).table["z_median"], np.nan)
        rows["z_spec"] = middle + factor * (rows["z_spec"] - middle)
        return rows

    fresh = sample(3000, 2)
    before, after = (
        agnz.evaluate(fresh, model)["coverage_68"].value for model in (base, agnz.adapt(base, sample(600, 1)))
    )
    assert abs(after - 0.683) < 0.6 * abs(before - 0.683)
