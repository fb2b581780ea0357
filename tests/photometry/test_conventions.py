"""The same sources give the same fluxes, however they are written."""

import pickle

import numpy as np
import pytest

from agnz.photometry import BANDS, Band, Photometry, Request, choose_bands, to_table
from tests.photometry import spellings as sources
from tests.photometry.helpers import QUASAR, RADIO, error_of, flux_of, mapped, read, request_for, table_of


def assert_same(photometry, bands, ebv=0.0):
    for band in bands:
        name = f"ukidss_{band}" if band in "yjhk" else band
        brightening = 10 ** (0.4 * sources.DUST[band] * ebv)
        np.testing.assert_allclose(flux_of(photometry, name), sources.FLUX[band] * brightening, rtol=1e-10)
        np.testing.assert_allclose(error_of(photometry, name), sources.ERROR[band] * brightening, rtol=1e-10)
    assert not photometry.is_limit.any()
    assert not photometry.flags.any()


@pytest.mark.parametrize("name", sources.WISE_FILES)
def test_wise(name):
    assert_same(read(sources.WISE_FILES[name]), sources.WISE)


@pytest.mark.parametrize("name", sources.SDSS_FILES)
def test_sdss(name):
    assert_same(read(sources.SDSS_FILES[name], QUASAR, dereddened=True), "ugriz")


@pytest.mark.parametrize("name", sources.OTHER_FILES)
def test_galex_and_ukidss(name):
    assert_same(read(sources.OTHER_FILES[name], QUASAR, dereddened=True), ["nuv", "fuv", *"yjhk"])


@pytest.mark.parametrize("name", sources.DUST_FILES)
def test_dust(name):
    table = sources.SDSS_FILES["SkyServer"] | sources.OTHER_FILES["DR16Q"] | sources.WISE_FILES["IRSA"]
    bands = [*"ugriz", "nuv", "fuv", *"yjhk", "w1", "w2"]
    assert_same(read(table | sources.DUST_FILES[name], QUASAR), bands, sources.EBV)


@pytest.mark.parametrize(
    ("name", "form", "unit"),
    [
        ("radio_flux_mjy", "mJy", None),
        ("S1.4", "mJy", None),
        ("S1400", "Jy", "Jy"),
        ("Fint", "uJy", "uJy/beam"),
    ],
)
def test_radio(name, form, unit):
    table = sources.WISE_FILES["IRSA"] | sources.columns(["radio"], name, f"e_{name}", form, unit)
    assert_same(read(table), ["radio"])


def test_an_error_keeps_its_own_unit():
    flux, error = sources.values("w1", "mJy")
    assert_same(read({"w1_flux": (flux, "mJy"), "w1_flux_err": (error * 1e3, "uJy")}), ["w1"])


def test_column_order_does_not_matter():
    table = sources.WISE_FILES["VizieR"]
    assert_same(read(dict(reversed(table.items()))), sources.WISE)


def test_mapping_by_option_and_by_file(tmp_path):
    table = sources.columns(["w1"], "A", "B", "vega") | sources.columns(["w2"], "C", "D_ivar", "uJy")
    table["MAGS"], table["SIGS"] = sources.vectors("m", "e", "asinh").values()
    columns = {
        "W1": "a",
        "w1_err": "B",
        "w2": "C:uJy",
        "w2_ivar": "D_ivar",
        "g": "MAGS[1]",
        "g_err": "SIGS[1]",
    }
    assert_same(read(table, columns=columns, dereddened=True), ["w1", "w2", "g"])

    path = tmp_path / "map.toml"
    lines = [f'{key} = "{name}"' for key, name in (columns | {"W1": "wrong"}).items()]
    path.write_text("\n".join(["dereddened = true", "[columns]", *lines]))
    assert_same(read(table, mapping_file=path, columns={"w1": "A"}), ["w1", "w2", "g"])


def test_a_renamed_magnitude_keeps_its_error_and_its_system():
    table = dict(sources.WISE_FILES["IRSA"])
    table["magnitude_lab"] = table.pop("w1mpro")
    assert_same(read(table, columns={"w1": "magnitude_lab"}), sources.WISE)
    table["mine_AB"] = sources.values("w1", "ab")[0]
    assert_same(read(table, columns={"w1": "mine_AB"}), sources.WISE)


def test_the_map_pickles_and_needs_only_its_columns():
    table = table_of(sources.WISE_FILES["IRSA"] | {"name": ["a"] * sources.N, "ebv": sources.EBV})
    column_map = pickle.loads(pickle.dumps(mapped(table)))
    assert "name" not in column_map.columns
    assert_same(column_map.extract(table.select(column_map.columns)), sources.WISE, sources.EBV)
    record = {"column": "w1mpro", "error": "w1sigmpro", "system": "Vega magnitudes"}
    assert column_map.to_dict()["bands"]["w1"] == record


def test_magnitudes_come_back():
    photometry = read(sources.WISE_FILES["Legacy"] | sources.SDSS_FILES["flux vectors"], QUASAR, ebv=0)
    for band, system in [("w1", "vega"), ("w2", "ab"), ("u", "asinh")]:
        np.testing.assert_allclose(photometry.magnitude(band, system), sources.values(band, system))


def test_export_reads_back_with_limits_and_declared_bands():
    declared = [Band("ch1", column="irac1", unit="mag"), Band("size", column="R50", is_feature=True)]
    bands = (*RADIO.bands, BANDS["ps1_y"], *declared)
    rng = np.random.default_rng(0)
    flux = rng.uniform(1, 500, (len(bands), 40))
    is_limit = rng.random(flux.shape) < 0.2
    flux[5, :3], is_limit[5, :3] = -0.4, False
    flux[rng.random(flux.shape) < 0.2] = np.nan
    is_limit &= ~np.isnan(flux)
    error = np.abs(flux) * np.where(is_limit, 0.5, 0.1)
    given = Photometry(tuple(band.name for band in bands), flux, error, is_limit, np.zeros(40, np.int32))

    table = to_table(given, bands)
    again = read(table, Request(bands, aperture="model"))
    np.testing.assert_allclose(again.flux, flux, rtol=1e-15)
    np.testing.assert_allclose(again.error, error, rtol=1e-15)
    np.testing.assert_array_equal(again.is_limit, is_limit)
    assert not again.flags.any()
    assert {band.name for band in choose_bands(table)} == set(given.bands) - {"size"}


def test_rail():
    table = {"mag_u_lsst": [24.0, 99.0, 99.0, -99.0], "mag_err_u_lsst": [0.1, 27.5, 99.0, -99.0]}
    photometry = read(table, request_for("lsst_u"), dereddened=True)
    assert photometry.is_limit[0].tolist() == [False, True, True, False]
    np.testing.assert_allclose(photometry.flux[0], [10**-0.6, 0.02, 2 * BANDS["lsst_u"].noise, np.nan])
