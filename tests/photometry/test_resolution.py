"""Row order, rival readings, options with no effect, unused columns, and what a model remembers."""

import json
from dataclasses import replace

import numpy as np
import pytest

from agnz import AgnzError
from agnz.photometry import Photometry, ReadOptions, resolve
from tests.photometry import spellings as sources
from tests.photometry.helpers import EVERY, QUASAR, RADIO, flux_of, mapped, notes, read, table_of

WISE, SDSS = sources.WISE_FILES["IRSA"], sources.SDSS_FILES["SkyServer"]
MAGS = np.linspace(18, 20, sources.N)


def test_the_order_of_rows_does_not_matter():
    n, rng = 6000, np.random.default_rng(0)
    is_late = np.arange(n) >= n - 20
    table = {letter: rng.uniform(18, 20, n) for letter in "ugri"}
    table |= {"z": np.where(is_late, 1.5, np.nan), "type": np.where(is_late, "GALAXY", "")}
    for rows in (slice(None), slice(None, None, -1)):
        column_map = mapped({name: values[rows] for name, values in table.items()}, QUASAR)
        assert (column_map.bands, column_map.context.shape_columns) == (tuple("ugri"), ["type"])


def test_a_plan_is_reused_only_if_no_value_went_into_it():
    assert mapped({"w1mpro": [14.0]}) is mapped({"w1mpro": [15.0]})
    ugri = dict.fromkeys("ugri", (19.0,))
    tables = [
        {name: [value] for name, value in (dict.fromkeys(ugri, 19.0) | {"z": z}).items()} for z in (19.0, 1.0)
    ]
    assert ["z" in mapped(table, QUASAR).bands for table in tables] == [True, False]


def as_options(text):
    keyword, *pairs = text.removeprefix("--").replace("--column ", "").split()
    return (
        {"wise_system": pairs[0]}
        if keyword == "wise-system"
        else {"columns": dict(one.split("=") for one in pairs)}
    )


@pytest.mark.parametrize(
    ("table", "adopted", "must_settle"),
    [
        (WISE, ["--wise-system ab"], False),
        ({"w1": MAGS, "w2": MAGS}, ["--wise-system ab"], True),
        (sources.WISE_FILES["radio script"], ["--wise-system ab"], False),
        (sources.WISE_FILES["Legacy"], ["--wise-system vega"], False),
        (sources.WISE_FILES["AB by name"], [], False),
        ({"vista_j": MAGS, "vista_h": MAGS}, ["--column vista=ab"], True),
        (sources.WISE_FILES["mJy by name"], ["--column wise=uJy", "--column wise=Jy"], False),
        (sources.SDSS_FILES["letters"], ["--column z=none"], False),
        (SDSS | {"S1.4": MAGS}, ["--column radio=S1.4:Jy"], False),
    ],
)
def test_a_rival_is_what_its_option_gives(table, adopted, must_settle):
    rivals, photometry = mapped(table, EVERY).rivals(), read(table, EVERY)
    whole = [(rival.adopt, rival.must_settle) for rival in rivals if not rival.is_partial]
    assert whole == [(text, must_settle) for text in adopted]
    for rival in rivals:
        expected = read(table, EVERY, **as_options(rival.adopt)).flux
        gains = np.array([rival.gains.get(band, 1.0) for band in photometry.bands])
        np.testing.assert_allclose(photometry.flux * gains[:, None], expected)
        np.testing.assert_allclose(rival.column_map.extract(table_of(table)).flux, expected)
        insisted = mapped(table, EVERY, **as_options(rival.insist))
        assert not insisted.rivals()
        np.testing.assert_allclose(insisted.extract(table_of(table)).flux, photometry.flux)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (SDSS, {"wise_system": "ab"}),
        (sources.WISE_FILES["mJy by name"], {"wise_system": "ab"}),
        (SDSS, {"optical": "ps1"}),
        (WISE, {"aperture": "psf"}),
        (WISE, {"frequency": 144}),
        (WISE, {"spectral_index": -1}),
        (WISE, {"assumed_error": 0.1}),
        (WISE, {"missing_value": 9.9999}),
        (sources.WISE_FILES["Legacy"], {"nondetect_val": np.nan}),
        ({"dered_g": MAGS}, {"ebv": 0.1}),
        (WISE, {"columns": {"w3": "w3mpro"}}),
        (WISE, {"columns": {"g_err": "w3sigmpro"}}),
        (SDSS | {"Q": ["AAAA"] * sources.N}, {"columns": {"ph_qual": "Q"}}),
    ],
)
def test_an_option_with_no_effect_is_an_error(table, options):
    with pytest.raises(AgnzError, match=r"^--.* has no effect"):
        mapped(table, QUASAR, **options)
    assert resolve(table_of(table), QUASAR, ReadOptions(**options), strict=False).bands


def test_a_mapping_file_may_serve_several_tables(tmp_path):
    (tmp_path / "map.toml").write_text('wise_system = "ab"\nfrequency = 144')
    assert mapped(SDSS, QUASAR, mapping_file=tmp_path / "map.toml").bands == tuple("ugriz")


def test_every_unused_photometric_column_is_named():
    unused = ["fiberMag_u", "Jmag", "Ks", "F814W_flux", "gmag", "hsc_g", "modelMag_g"]
    unused += ["F606W", "mips24", "S250"]
    quiet = ["fiberMagErr_u", "e_Jmag", "q_W3", "snr_w3", "w1_w2", "image_id", "extinction_u", "extinction_g"]
    quiet += ["F606W_err", "e_S250", "S7"]
    text = notes(WISE | SDSS | dict.fromkeys(unused + quiet, MAGS), QUASAR)
    left_out = " ".join(note for note in text.split(". ") if note.startswith(("Left out", "Found no")))
    assert [name for name in unused + quiet if name in left_out] == unused
    assert "--column twomass_j=Jmag" in left_out


def test_flags_and_residuals_are_not_offered_as_bands():
    radio = {"f_resFlux": ["P*"] * sources.N, "Isl_mean": (MAGS, "Jy/beam"), "Total_Q": (MAGS, "Jy")}
    assert "Left out" not in notes(WISE | radio)


def test_a_model_remembers_how_its_own_columns_were_read():
    table = {"mine": MAGS - 4, "W2mag": MAGS, "S": MAGS}
    options = {"columns": {"w1": "mine:ab", "radio": "S:Jy"}, "wise_system": "ab", "frequency": 144}
    record = json.loads(json.dumps(mapped(table, **options).remembered()))
    request = replace(RADIO, remembered=(record,))
    np.testing.assert_array_equal(read(table, request).flux, read(table, **options).flux)
    assert "as the model's training table was" in notes(table, request)
    assert mapped(table, request).rivals()[0].adopt == "--wise-system vega"
    assert flux_of(read(table, request, frequency=1400), "radio") == pytest.approx(MAGS / 3.631e-6)

    other = WISE | {"radio_flux_mjy": MAGS}
    np.testing.assert_array_equal(read(other, request).flux, read(other).flux)
    with pytest.raises(AgnzError, match="unknown option, mapping_file"):
        replace(RADIO, remembered=({"columns": {}, "options": {"mapping_file": "x"}},))


def test_sparse_photometry_of_two_tables_joins():
    request = replace(EVERY, sparse=True)
    tables = [
        table_of(table) for table in ({"w1_ab": [15.0], "type": ["PSF"]}, {"hsc_g": [20.0], "ebv": [0.0]})
    ]
    joined = Photometry.concatenate([resolve(table, request).extract(table) for table in tables])
    assert joined.bands == ("w1", "hsc_g")
    np.testing.assert_allclose(joined.flux, [[1000, np.nan], [np.nan, 10]])
    np.testing.assert_array_equal(joined.context["extended"], [0, np.nan])
