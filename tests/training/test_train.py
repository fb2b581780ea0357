from contextlib import contextmanager

import numpy as np
import pytest
from astropy.table import Table

import agnz
from agnz import AgnzError
from agnz.cli.app import main
from tests.training.surveys import QUICK, survey


@pytest.fixture(scope="module")
def model():
    return agnz.train(survey(3000), bands=QUICK["bands"], members=2)


def test_it_reaches_the_known_accuracy_on_fresh_rows(model):
    found = agnz.evaluate(survey(4000, seed=1), model)
    assert model.classes == ("red", "blue", "star")
    assert found["accuracy"].value > 0.99
    assert found["scatter"].value == pytest.approx(0.041 / 1.72, rel=0.15)
    assert found["coverage_68"].value == pytest.approx(0.683, abs=0.035)
    assert found["coverage_95"].value == pytest.approx(0.954, abs=0.02)
    assert 0.15 < model.provenance["held_out"]["n_rows"] / 3000 < 0.25


def test_missing_bands_widen_the_answer_honestly(model):
    rows = survey(3000, seed=2)
    rows["mag_b"][:] = np.nan
    found = agnz.evaluate(rows, model)
    assert found["scatter"].value > 0.06
    assert found["coverage_68"].value == pytest.approx(0.683, abs=0.04)


def test_the_seed_alone_fixes_the_file(tmp_path):
    for name, seed, threads in [("a", 1, 1), ("b", 1, 2), ("c", 2, 2)]:
        agnz.set_threads(threads)
        agnz.train(survey(400), seed=seed, **QUICK).save(tmp_path / name)
    agnz.set_threads(None)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes() != (tmp_path / "c").read_bytes()


def test_unknown_and_narrowed_labels_go_to_their_true_classes():
    rows = survey(3000)
    is_red = rows["spec_class"] == "Red"
    rows["spec_class"][is_red & (np.arange(3000) % 10 < 4)] = "either"
    rows["spec_class"][is_red & (np.arange(3000) % 10 > 5)] = ""
    fitted = agnz.train(rows, labels={"Either": ["red", "blue"]}, **QUICK)
    fractions = dict(zip(fitted.classes, fitted.class_fractions, strict=True))
    assert fractions == pytest.approx({"red": 0.5, "blue": 0.3, "star": 0.2}, abs=0.04)


def test_tables_are_weighted_and_need_not_share_their_bands():
    rows = Table(survey(2000))
    red, blue = rows[rows["spec_class"] == "Red"][:500], rows[rows["spec_class"] == "BLUE"][:500]
    blue["mag_c"][50:] = np.nan
    fitted = agnz.train([blue, red], weights=[3, 1], **QUICK)
    assert fitted.class_fractions[fitted.classes.index("blue")] == pytest.approx(0.75, abs=0.04)


def test_the_sizes_of_pooled_tables_do_not_set_the_class_fractions():
    rows = Table(survey(4000))
    red, blue = (rows[rows["spec_class"] == name] for name in ("Red", "BLUE"))
    apart = agnz.train([red[:1500], blue[:150]], **QUICK)
    np.testing.assert_allclose(apart.class_fractions, 0.5, atol=0.02)
    topped_up = agnz.train([survey(1000, seed=1), blue], **QUICK)
    fractions = dict(zip(topped_up.classes, topped_up.class_fractions, strict=True))
    assert fractions == pytest.approx({"red": 0.5, "blue": 0.3, "star": 0.2}, abs=0.04)


def test_bands_that_no_labelled_row_has_sharpen_redshifts_and_leave_the_classes():
    labelled, unlabelled, fresh = survey(1000), survey(2000, seed=1), survey(1500, seed=2)
    del labelled["mag_b"], labelled["mag_b_err"], unlabelled["spec_class"]
    pooled = agnz.train([labelled, unlabelled], **QUICK)
    assert pooled.redshift_only == ("mag_b",)
    whole, partial = (
        pooled.predict(rows).table for rows in (fresh, fresh | {"mag_b": np.full(1500, np.nan)})
    )
    for name in pooled.classes:
        np.testing.assert_allclose(whole[f"p_{name}"], partial[f"p_{name}"], atol=1e-4)
    found = agnz.evaluate(fresh, pooled)
    assert found["accuracy"].value > 0.99
    assert found["scatter"].value < 0.035


def test_a_model_remembers_how_its_columns_were_read(tmp_path):
    rows = survey(400)
    table = {"FIRST": rows["mag_a"], "SECOND": rows["mag_b"], "z_spec": rows["z_spec"]}
    reading = {"columns": {"w1": "FIRST", "w2": "SECOND"}, "wise_system": "ab", "assumed_error": 0.02}
    agnz.train(table, components=3, members=1, **reading).save(tmp_path / "m")
    fitted = agnz.load(tmp_path / "m")
    np.testing.assert_array_equal(
        fitted.predict(table).table["z_median"], fitted.predict(table, **reading).table["z_median"]
    )


def test_bands_may_be_declared_as_dicts():
    bands = [{"name": name, "column": f"mag_{name}", "unit": "ab", "assumed_error": 0.02} for name in "abc"]
    fitted = agnz.train(survey(400), **QUICK | {"bands": bands})
    assert fitted.request.names == ("a", "b", "c")
    assert agnz.evaluate(survey(400, seed=1), fitted)["accuracy"].value > 0.97


def test_a_large_table_is_fitted_as_well_by_carrying_on_from_the_trial():
    stages = []

    @contextmanager
    def progress(title, total):
        stages.append(total)
        yield lambda done: None

    fitted = agnz.train(survey(21_000), **QUICK | {"members": 1, "effort": 0.2}, progress=progress)
    assert stages[1] < stages[0] / 4
    assert agnz.evaluate(survey(4000, seed=1), fitted)["scatter"].value == pytest.approx(
        0.041 / 1.72, rel=0.15
    )


def test_a_band_that_a_class_lacks_is_never_made_up():
    def table(kind, w1, **more):
        values = w1 + np.random.default_rng(0).normal(0, 0.3, (2, 100))
        return {"w1mpro": values[0], "w2mpro": values[1], "spec_class": [kind] * 100, **more}

    tables = [table("a", 14, w3mpro=np.linspace(9, 11, 100)), table("b", 15)]
    fitted = agnz.train(tables, members=1)
    assert (fitted.request.names, fitted.provenance["bands_left_out"]) == (("w1", "w2"), ["w3"])
    with pytest.raises(AgnzError, match="w3 is measured in no row of the class b"):
        agnz.train(tables, bands=["w1", "w3"])


def test_a_toml_recipe_declares_bands_features_and_number_counts(tmp_path, monkeypatch):
    rows = Table(survey(2000))
    rows["size"] = rows["mag_c"] - rows["mag_a"]
    rows["mag_a", "mag_b", "size", "z_spec", "spec_class"].write(tmp_path / "rows.csv")
    for name, density in [("red", 1), ("blue", 1), ("star", 98)]:
        (tmp_path / f"{name}.csv").write_text(f"magnitude,density\n17,{density}\n21,{density}\n")
    (tmp_path / "recipe.toml").write_text("""
        name = "mine"
        credit = "A simulation"
        components = {red = 2, blue = 2, star = 1}
        bands = [
            {name = "a", column = "mag_a", unit = "mag", assumed_error = 0.02},
            {name = "b", column = "mag_b", unit = "mag", assumed_error = 0.02},
            {name = "size", column = "size", is_feature = true},
        ]
        number_counts = {band = "a", red = "red.csv", blue = "blue.csv", star = "star.csv"}
    """)
    monkeypatch.chdir(tmp_path)
    assert main(["train", "rows.csv", "--recipe", "recipe.toml", "-o", "mine.agnz"]) == 0
    fitted = agnz.load("mine.agnz")
    assert fitted.provenance["credit"] == "A simulation"
    assert agnz.evaluate("rows.csv", fitted)["accuracy"].value > 0.98
    # With nothing but the magnitude, the answer is the counts' own.
    alone = fitted.predict({"mag_a": [18.0, 20.0]}).table
    np.testing.assert_allclose(alone["p_star"], 0.98, atol=0.002)


def test_the_commands_train_predict_and_simulate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Table(survey(600)).write("rows.fits")
    assert (
        main(["train", "rows.fits", "-o", "m.agnz", "--bands", "mag_a,mag_b,mag_c", "--class-column", "none"])
        == 0
    )
    assert "68% interval" in capsys.readouterr().out
    assert main(["simulate", "--model", "m.agnz", "-n", "2000", "-o", "fake.parquet"]) == 0
    assert main(["predict", "fake.parquet", "--model", "m.agnz", "-o", "out.fits"]) == 0
    out = Table.read("out.fits", unit_parse_strict="silent")
    assert np.mean((out["z_lo68"] < out["z_spec"]) & (out["z_spec"] < out["z_hi68"])) == pytest.approx(
        0.683, abs=0.04
    )


def test_a_model_of_classes_alone_has_no_redshifts():
    rows = survey(500)
    del rows["z_spec"]
    result = agnz.train(rows, **QUICK).predict(rows)
    assert result.pdf is None
    assert np.mean(np.char.lower(result.table["best_class"]) == np.char.lower(rows["spec_class"])) > 0.97


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: {name: np.tile(column[:12], 30) for name, column in rows.items()},
        lambda rows: rows | {"mag_c": np.full(360, 19.0)},
        lambda rows: rows | {"z_spec": np.full(360, 1.0)},
        lambda rows: rows | {"mag_a_err": np.zeros(360)},
        lambda rows: rows | {"mag_a_err": np.where(np.arange(360) % 2, 1e6, 0.02)},
        lambda rows: rows | {"ra": np.zeros(360)},
        lambda rows: rows | {"spec_class": np.where(np.arange(360) == 7, "rare", rows["spec_class"])},
    ],
)
def test_awkward_tables_give_a_valid_model(change, tmp_path):
    rows = change(survey(360))
    agnz.train(rows, bands=QUICK["bands"], members=1).save(tmp_path / "m")
    assert np.isfinite(agnz.load(tmp_path / "m").predict(rows).table["z_median"]).all()


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (5, {}, "only 5 rows"),
        (100, {"components": 500}, "more components"),
        (100, {"components": 10**6}, "components must be"),
        (100, {"z_column": "nope"}, "no column 'nope' for z_column="),
        (100, {"bands": ["nope"]}, "nope"),
        (100, {"weights": [1, 2]}, "one weight for each table"),
        (100, {"colour": "red"}, "no option colour"),
        (100, {"recipe": "nope.toml"}, "neither xdqsoz nor"),
        (100, {"recipe": "xdqsoz"}, "xdqsoz recipe takes"),
        (100, {"class_column": "ra"}, "100 classes"),
    ],
)
def test_a_bad_call_names_its_cause(rows, options, cause):
    with pytest.raises(AgnzError, match=cause):
        agnz.train(survey(rows), **QUICK | options)
