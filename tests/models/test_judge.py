"""Readings that the model overturns, settles or lets pass. Simulated sources, then real ones."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import agnz
from agnz.catalogue import as_arrow, open_catalogue, write_table
from agnz.cli.app import main
from agnz.core.columns import floats
from agnz.models import Predictor
from agnz.models.coordinates import Coordinates
from agnz.models.judge import evidence
from agnz.photometry import BANDS, SURVEYS, Photometry, resolve
from agnz.photometry.units import flux_of_magnitude, magnitude_of_flux

TYPICAL_QUASAR = {"u": 18.9, "g": 18.7, "r": 18.5, "i": 18.4, "z": 18.4, "w1": 17.6, "w2": 17.0}  # AB


def quasars(n, system, wise="W{}mag", error="e_W{}mag"):
    rng = np.random.default_rng(0)
    offset, columns = rng.uniform(-1, 1, n) * (n > 1), {"ebv": np.zeros(n)}
    for band, typical in TYPICAL_QUASAR.items():
        magnitudes = typical + offset + rng.normal(0, 0.05, n)
        if band in "ugriz":
            columns |= {f"modelMag_{band}": magnitudes, f"modelMagErr_{band}": np.full(n, 0.03)}
        else:
            columns[wise.format(band[1])] = magnitudes - BANDS[band].ab_offset * (system == "vega")
            columns[error.format(band[1])] = np.full(n, 0.04)
    return pa.table(columns)


def answers(table, model="quasar", **options):
    return floats(agnz.load(model).predict(table, **options).arrow["z_median"])


@pytest.mark.parametrize("n", [1, 400])
@pytest.mark.parametrize("model", ["quasar", "radio"])
def test_ab_under_a_vega_name_stops_and_either_option_is_obeyed(model, n):
    with pytest.raises(agnz.AgnzError, match=r'like AB.*wise_system="ab"'):
        answers(quasars(n, "ab"), model)
    right = answers(quasars(n, "vega"), model)
    assert_allclose(answers(quasars(n, "ab"), model, wise_system="ab"), right, atol=2e-3)
    assert not np.allclose(answers(quasars(n, "ab"), model, wise_system="vega"), right, atol=0.01)


def test_errors_that_wise_cannot_reach_count_against_a_reading():
    table = quasars(50, "ab").select(["W1mag", "W2mag", "e_W1mag", "e_W2mag"])
    with pytest.raises(agnz.AgnzError, match="like AB"):
        answers(table, "radio")


@pytest.mark.parametrize("system", ["ab", "vega"])
def test_a_system_that_the_values_leave_open_is_noted(system):
    table = quasars(50, system).select(["W1mag", "W2mag"])
    model = agnz.load("quasar")
    for options, is_noted in ({}, system == "ab"), ({"wise_system": "vega"}, False):
        notes = Predictor.plan(model, table, **options).column_map.notes
        assert any(note.startswith("Check the system of W1mag, W2mag") for note in notes) == is_noted


def test_a_published_model_borrows_a_judge():
    table = {"W1mag": [17.1, 17.4], "W2mag": [16.6, 16.9], "W3mag": [15.4, 15.7]}
    table |= {f"e_{name}": [0.05, 0.05] for name in table}
    with pytest.raises(agnz.AgnzError, match="like AB"):
        answers(table, "glowacki2017")


@pytest.mark.parametrize("system", ["ab", "vega"])
def test_bare_names_are_settled_by_the_evidence(system):
    bare = quasars(30, system, "w{}", "w{}_err")
    assert_allclose(answers(bare), answers(quasars(30, "vega")), atol=2e-3)


def test_bare_names_that_the_evidence_cannot_settle_are_asked_about():
    with pytest.raises(agnz.AgnzError, match=r'wise_system="vega" or wise_system="ab"'):
        answers({"w1": [17.0], "w1_err": [0.1], "w2": [16.7], "w2_err": [0.2]})


def test_w1_and_w2_in_ab_beside_w3_in_vega_stop_and_the_remedy_works():
    w3 = [[11.8] * 20], [[0.2] * 20]
    wrong, right = (
        quasars(20, system).append_column("W3mag", w3[0]).append_column("e_W3mag", w3[1])
        for system in ("ab", "vega")
    )
    with pytest.raises(agnz.AgnzError, match=r'"w1": "W1mag:ab", "w2": "W2mag:ab"}'):
        answers(wrong)
    assert_allclose(answers(wrong, columns={"w1": "W1mag:ab", "w2": "W2mag:ab"}), answers(right), atol=2e-3)


def test_fluxes_that_are_out_by_a_thousand_stop():
    table = quasars(20, "ab")
    for band in "12":
        flux = 10 ** (0.4 * (23.9 - floats(table[f"W{band}mag"])))
        table = table.drop_columns([f"W{band}mag", f"e_W{band}mag"])
        table = table.append_column(f"w{band}_mjy", [flux]).append_column(f"w{band}_mjy_err", [0.04 * flux])
    with pytest.raises(agnz.AgnzError, match="uJy"):
        answers(table)


def fluxes(pattern, magnitude, zero_point, n=30):
    """Simulated galaxies' colours in griz, at an i magnitude, as fluxes with 5% errors."""
    rng, survey = np.random.default_rng(1), "sdss" if "sdss" in pattern else "lsst"
    drawn = agnz.load("general").draw(n, rng, of_class="galaxy", magnitude=21.0, band="i").photometry
    columns = {"ebv": np.zeros(n)}
    for letter in "griz":
        flux = drawn.flux[drawn.index(SURVEYS[survey].words[letter])]
        flux = flux * 10 ** (0.4 * (zero_point - 22.5 + 21.0 - magnitude))
        columns |= {pattern.format(letter): flux, pattern.format(letter) + "Err": 0.05 * flux}
    return pa.table(columns)


@pytest.mark.parametrize("model", ["radio", "general"])
@pytest.mark.parametrize(
    ("pattern", "magnitude", "zero_point"), [("{}_cModelFlux", 26.0, 31.4), ("sdss_{}_mjy", 14.5, 16.4)]
)
def test_a_deep_or_a_bright_sample_is_not_taken_for_a_wrong_unit(model, pattern, magnitude, zero_point):
    table = fluxes(pattern, magnitude, zero_point)
    for rows in (table, table[:1]):
        assert np.isfinite(answers(rows, model)).all()


@pytest.mark.parametrize(("zero_point", "unit"), [(23.9, "uJy"), (8.9, "Jy")])
def test_a_whole_table_in_another_unit_stops(zero_point, unit):
    with pytest.raises(agnz.AgnzError, match=f"like {unit}, not mJy"):
        answers(fluxes("sdss_{}_mjy", 19.0, zero_point), "general")


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_a_stack_of_two_systems_stops_in_any_order(order, tmp_path, capsys):
    parts = [quasars(3000, "vega"), quasars(1000, "ab")][order]
    with pytest.raises(agnz.AgnzError, match="one system"):
        answers(pa.concat_tables(parts))
    for number, part in enumerate([quasars(3000, "vega"), quasars(5, "ab")][order]):
        write_table(part, tmp_path / f"{number}.fits")
    assert main(["predict", str(tmp_path), "-m", "quasar", "-o", "-"]) == 1
    printed = capsys.readouterr()
    assert "like AB" in printed.err
    assert not printed.out


def test_whatever_reads_a_folder_judges_each_file(tmp_path, capsys):
    (folder := tmp_path / "parts").mkdir()
    for name, n in ("vega", 300), ("ab", 5):
        write_table(quasars(n, name).append_column("z_spec", [np.ones(n)]), folder / f"{name}.fits")
    for call in (answers, agnz.train, lambda source: agnz.adapt("quasar", source)):
        with pytest.raises(agnz.AgnzError, match=r"ab\.fits cannot be read as the other files"):
            call(folder)
    assert main(["inspect", str(folder), "-o", str(tmp_path / "out.fits")]) == 1
    assert main(["inspect", str(folder)]) == 0
    assert "in doubt" in capsys.readouterr().out


class OneBand:
    """Sources with i = 22 +- 1 in plain magnitudes, as a density in very soft asinh ones."""

    coordinates = Coordinates((BANDS["i"],), (3.0,), 1.0)

    def log_density(self, photometry):
        flux = photometry.flux[0]
        step = (magnitude_of_flux(flux * 1.0001, 3.0) - magnitude_of_flux(flux, 3.0)) / (
            -2.5 * np.log10(1.0001)
        )
        return np.nan_to_num(stats.norm.logpdf(magnitude_of_flux(flux), 22) - np.log(step))


def test_evidence_is_a_ratio_of_densities_of_the_same_numbers():
    magnitudes = np.array([21.0, 22.0, 23.0])
    flux = flux_of_magnitude(magnitudes)[0][None]
    (gaps,) = evidence(OneBand(), Photometry.of(("i",), flux), [{"i": 10**0.4}])
    assert_allclose(
        gaps, stats.norm.logpdf(magnitudes - 1, 22) - stats.norm.logpdf(magnitudes, 22), atol=2e-3
    )


def test_a_band_is_taken_for_a_redshift_only_if_it_could_be_one():
    flux = flux_of_magnitude(np.array([1.5, 15.0]))[0][None]
    (gaps,) = evidence(OneBand(), Photometry.of(("i",), flux), [{"i": np.nan}])
    assert gaps[0] > 5 and gaps[1] <= 0


@pytest.mark.parametrize("name", ["radio", "quasar", "general"])
def test_no_real_table_is_stopped(name, shared):
    model, judged = agnz.load(name), 0
    for path in shared.glob("data/*/*.parquet"):
        sample = open_catalogue(path).head(400) if path.parent.name != "spectra" else pa.table({})
        try:
            judged += bool(resolve(sample, model.request).rivals())
        except agnz.AgnzError:
            continue  # it has none of the model's bands
        Predictor.plan(model, sample)
    assert judged > 15


@pytest.mark.parametrize("bands", [("w1", "w2"), ("w1", "w2", "w3")])
@pytest.mark.parametrize("name", ["radio/largess", "radio/g4jy", "surveys/blazars"])
def test_real_radio_sources_under_bare_names_are_never_misread(shared, name, bands):
    table = as_arrow(shared / f"data/{name}.parquet")[:300]
    errors = {f"{band}_err": table[f"{band}sigmpro"] for band in bands}
    right = answers(errors | {band: table[f"{band}mpro"] for band in bands}, "radio")
    in_ab = errors | {band: floats(table[f"{band}mpro"]) + BANDS[band].ab_offset for band in bands}
    with suppress(agnz.AgnzError):
        assert_allclose(answers(in_ab, "radio"), right, atol=2e-3)


def test_real_quasars_in_ab_are_stopped(shared):
    table = as_arrow(shared / "data/quasars/dr5q.parquet")
    for band in ("w1", "w2"):
        place = table.schema.get_field_index(f"{band}mpro")
        table = table.set_column(place, f"{band}mpro", [floats(table[place]) + BANDS[band].ab_offset])
    with pytest.raises(agnz.AgnzError, match="like AB"):
        answers(table)
