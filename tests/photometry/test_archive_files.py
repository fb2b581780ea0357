"""Catalogues as archives write them. Expected values come from Astropy's readers and plain formulae."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

from agnz import Quality
from agnz.catalogue import as_arrow
from agnz.cli.app import main
from tests.photometry.helpers import (
    EVERY,
    QUASAR,
    asinh_nanomaggies,
    error_of,
    flux_of,
    mapped,
    nanomaggies,
    read,
    states,
)
from tests.photometry.spellings import SFD, VEGA, WISE

WITH_PHOTOMETRY = {
    "g4jy.csv": "W1mag",
    "irsa_gator_allsky.tbl": "w1mpro",
    "irsa_w1_only.csv": "w1mpro",
    "legacy_dr9_quasars_and_dwarfs.csv": "flux_w1",
    "legacy_sweep.fits": "FLUX_W1",
    "sdss_dr16q.fits": "W1_FLUX",
    "stripe82_vla_wide.fits": "W1mag",
}


def filled(column):
    return np.ma.filled(np.ma.asarray(column).astype(float), np.nan)


def assert_wise(photometry, table, value_name, error_name):
    for band in WISE:
        value, error = (filled(table[name.format(band[1])]) for name in (value_name, error_name))
        value[value < -90] = np.nan
        np.testing.assert_allclose(flux_of(photometry, band), nanomaggies(value + VEGA[band]), rtol=1e-6)
        assert states(photometry, band) == "".join(
            np.where(np.isnan(value), "-", np.where(error > 0, "d", "l"))
        )


def test_every_file_is_read_or_sent_to_match(shared, capsys):
    for path in sorted((shared / "files").iterdir()):
        code = main(["inspect", str(path)])
        printed = capsys.readouterr()
        if path.name in WITH_PHOTOMETRY:
            assert code == 0, path.name
            assert ["w1", WITH_PHOTOMETRY[path.name]] in [
                line.split()[:2] for line in printed.out.splitlines()
            ]
        elif path.name in ("cds_xmatch.csv", "vizier_votable.xml"):
            assert (code, "twomass_j" in printed.out) == (0, True)
        else:
            assert (code, printed.out) == (1, ""), path.name
            assert "found none of the bands w1" in printed.err and "agnz match" in printed.err, path.name


def test_g4jy(shared):
    path = shared / "files/g4jy.csv"
    photometry, table = read(path), Table.read(path)
    assert_wise(photometry, table, "W{}mag", "err_W{}mag")
    np.testing.assert_allclose(flux_of(photometry, "radio") * 3631e-9, filled(table["S_1400"]))
    assert np.isnan(flux_of(photometry, "g")).all()  # Legacy's g is not SDSS's


def test_irsa(shared):
    path = shared / "files/irsa_gator_allsky.tbl"
    photometry, table = read(path), Table.read(path, format="ascii.ipac")
    assert_wise(photometry, table, "w{}mpro", "w{}sigmpro")
    dirty = [str(flags).strip("0-") != "" for flags in table["cc_flags"]]
    assert (photometry.flags & Quality.CONTAMINATED != 0).tolist() == dirty
    assert photometry.flags[0] == Quality.SATURATED | Quality.CONTAMINATED  # NGC 1068


def test_irsa_without_errors(shared):
    path = shared / "files/irsa_w1_only.csv"
    photometry, w1 = read(path), np.genfromtxt(path, delimiter=",", names=True)["w1mpro"]
    np.testing.assert_allclose(photometry.magnitude("w1", "vega")[0], w1)
    assert not photometry.is_limit.any()
    np.testing.assert_array_equal(photometry.flags & Quality.ASSUMED_ERRORS != 0, np.isfinite(w1))


def test_legacy(shared):
    path = shared / "files/legacy_sweep.fits"
    photometry, table = read(path, QUASAR), fits.getdata(path, 1, memmap=False)
    np.testing.assert_allclose(
        flux_of(photometry, "w1"), table["FLUX_W1"] / table["MW_TRANSMISSION_W1"], rtol=1e-5
    )
    assert (photometry.flags & Quality.EXTENDED != 0).tolist() == [
        kind.strip() != "PSF" for kind in table["TYPE"]
    ]
    assert photometry.counts()[:, 0].tolist() == [0] * 11 + [6, 6]

    path = shared / "files/legacy_dr9_quasars_and_dwarfs.csv"
    table = Table.read(path)
    bright = table["flux_w2"] > 0
    np.testing.assert_allclose(read(path).magnitude("w2")[0][bright], table["mag_w2"][bright], atol=1e-4)


def test_dr16q(shared):
    path = shared / "files/sdss_dr16q.fits"
    photometry, table = read(path, QUASAR), fits.getdata(path, 1, memmap=False)
    a_u, a_g = table["EXTINCTION"][:, :2].T.astype(float)
    ebv = np.where(a_u > 0, a_u / np.where(a_u / a_g > 1.32, 5.155, 4.239), 0)
    brightening = 10 ** (0.4 * np.outer(SFD, ebv))
    has_sdss = table["PSFFLUX_IVAR"].T > 0
    np.testing.assert_allclose(
        photometry.flux[:5], np.where(has_sdss, table["PSFFLUX"].T * brightening, np.nan), rtol=1e-5
    )
    np.testing.assert_allclose(
        error_of(photometry, "u")[0], table["PSFFLUX_IVAR"][0][0] ** -0.5 * brightening[0][0], rtol=1e-5
    )
    w1 = np.where(table["W1_MAG"] > 0, table["W1_MAG"] - 0.184 * ebv, np.nan)
    np.testing.assert_allclose(photometry.magnitude("w1", "vega")[0], w1, atol=1e-4)
    assert states(photometry, "fuv") == "-dd-d-dddd-dd"
    assert states(photometry, "ukidss_k") == "-" * 13


def test_stripe82(shared):
    path = shared / "files/stripe82_vla_wide.fits"
    table, galaxies, points = (
        fits.getdata(path, 1, memmap=False),
        read(path, ebv=0),
        read(path, QUASAR, ebv=0),
    )
    assert_wise(galaxies, table, "W{}mag", "e_W{}mag")
    np.testing.assert_allclose(flux_of(galaxies, "radio") * 3631e-6, table["Fint"], rtol=1e-6)
    np.testing.assert_allclose(flux_of(galaxies, "z"), asinh_nanomaggies(filled(table["modelMag_z"]), "z"))
    np.testing.assert_allclose(flux_of(points, "u"), asinh_nanomaggies(filled(table["psfMag_u"]), "u"))
    assert (read(path).flags & Quality.NO_DUST).all()


def test_the_radio_scripts_input(shared):
    name = "golden/glowacki2017/input.csv"
    table = Table.read(shared / name)
    assert_wise(read(shared / name), table, "W{}", "W{}err")


def test_the_tables_of_todays_surveys_need_no_option(shared):
    for path in sorted((shared / "data/surveys").glob("*.parquet")):
        column_map = mapped(path, EVERY)
        assert not [note for note in column_map.notes if note.startswith(("Left out", "Found no"))], path.name
    table = as_arrow(shared / "data/surveys/desi_legacy.parquet")
    by_release, by_place = (
        read(table, EVERY),
        read(table.drop_columns("release"), EVERY),
    )
    is_north = np.isfinite(flux_of(by_release, "bass_r"))
    np.testing.assert_array_equal(is_north, table["release"].to_numpy() == 9011)
    assert np.mean(is_north == np.isfinite(flux_of(by_place, "bass_r"))) > 0.99


@pytest.mark.parametrize(
    ("name", "reference", "bands"),
    [
        ("topcat_vectors.csv", "quasars", "u g r i z w1 w2"),
        ("suffix_optical.csv", "quasars", "u g r i z w1 w2"),
        ("cigale.txt", "quasars", "u g r i z w1 w2"),
        ("suffix_lsdb.csv", "radio", "w1 w2 w3 w4"),
        ("cigale_limits.txt", "radio", "w1 w2 w3"),
        ("unwise_vizier.csv", "radio", "w1 w2"),
        ("datalab_dered_flux.csv", "radio", "w1 w2"),
        ("w3sig.csv", "radio", "w1 w2 w3"),
    ],
)
def test_the_same_sources_under_other_names(shared, name, reference, bands):
    paths = shared / "cases" / name, shared / f"cases/reference_{reference}.csv"
    found, expected = (read(path, EVERY, dereddened=True).only(bands.split()) for path in paths)
    np.testing.assert_allclose(found.flux, expected.flux, rtol=0.015)
    np.testing.assert_allclose(found.error, expected.error, rtol=0.015)
    np.testing.assert_array_equal(found.is_limit, expected.is_limit)


def test_the_dust_assumed_at_a_latitude_is_that_of_the_map(shared):
    healpix = pytest.importorskip("astropy_healpix")
    pixels = np.arange(0, 12 * 256**2, 17)
    true = np.array(Table.read(shared / "data/sfd_nside256.parquet")["ebv_millimag"])[pixels] / 1000
    ra, dec = healpix.healpix_to_lonlat(pixels, 256, order="nested")
    found = read({"ra": ra.deg, "dec": dec.deg, "hsc_g": np.full(len(ra), 20.0)}, EVERY)
    assumed, latitude = (20 - found.magnitude("hsc_g")[0]) / 3.24, np.abs(found.context["galactic_b"])
    for low, high in [(5, 15), (15, 30), (30, 50), (50, 90)]:
        rows = (latitude > low) & (latitude < high)
        assert 0.42 < np.mean(true[rows] > assumed[rows]) < 0.58
        assert 0.92 < np.mean(np.abs(true - assumed)[rows] < 1.96 * found.context["ebv_error"][rows]) < 0.98
