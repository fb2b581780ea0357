import shutil
import subprocess

import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord, angular_separation, match_coordinates_sky
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

from agnz import AgnzError
from agnz.crossmatch import cones, match, simulate
from agnz.crossmatch.cones import ConeIndex, Cones, displace


def arcsec_between(ra, dec, other_ra, other_dec):
    return np.degrees(angular_separation(*map(np.radians, (ra, dec, other_ra, other_dec)))) * 3600


def patch(ra, dec, radius, n, rng):
    return displace(np.full(n, ra), np.full(n, dec), radius * np.sqrt(rng.random(n)), rng.uniform(0, 7, n))


@given(
    ra=st.sampled_from([0.0, 359.9999, 180.0]) | st.floats(0, 360),
    dec=st.sampled_from([90.0, -90.0, 89.999, 0.0]) | st.floats(-90, 90),
    decades=st.floats(0, 5.8),
    seed=st.integers(0, 100),
)
def test_the_index_finds_exactly_the_pairs_that_brute_force_does(ra, dec, decades, seed):
    rng = np.random.default_rng(seed)
    centres, points = patch(ra, dec, 10**decades, 60, rng), patch(ra, dec, 10**decades, 400, rng)
    centres[0][0], centres[1][0], points[0][0], points[1][0] = ra, dec, ra, dec
    radius = 10 ** (decades - rng.uniform(0, 2.5, 60))
    pairs = ConeIndex(Cones(*centres, radius)).find(*points)
    separation = arcsec_between(*centres, *(axis[:, None] for axis in points))
    rows, expected = np.nonzero(separation <= radius)
    np.testing.assert_array_equal([pairs.row, pairs.cone], [rows, expected])
    np.testing.assert_allclose(pairs.separation, separation[rows, expected], atol=1e-7, rtol=1e-9)


@pytest.mark.parametrize("dec", [-90.0, -60.0, 0.0, 89.9999])
def test_offsets_and_displacements_agree_with_astropy(dec):
    bearing, centre = np.linspace(0, 6, 13), SkyCoord(359.9999, dec, unit="deg")
    points = displace(np.full(13, 359.9999), np.full(13, dec), np.full(13, 5.0), bearing)
    expected = centre.directional_offset_by(bearing * u.rad, 5 * u.arcsec)
    assert expected.separation(SkyCoord(*points, unit="deg")).arcsec.max() < 1e-4
    pairs = ConeIndex(Cones(np.array([359.9999]), np.array([dec]), np.array([6.0]))).find(*points)
    np.testing.assert_allclose(
        [pairs.east, pairs.north], [5 * np.sin(bearing), 5 * np.cos(bearing)], atol=1e-4
    )


def test_nan_is_in_no_pair():
    odd = np.array([np.nan, np.inf, 1.0, 1.0])
    pairs = ConeIndex(Cones(odd, np.ones(4), np.array([9, 9, np.nan, 9]))).find(
        odd, np.array([1, 1, 91, 1.0])
    )
    assert (list(pairs.cone), list(pairs.row)) == ([3], [3])


def test_too_many_pairs_are_refused(monkeypatch):
    monkeypatch.setattr(cones, "MAX_PAIRS", 9999)
    with pytest.raises(AgnzError, match="in parts"):
        ConeIndex(Cones(*np.ones((3, 100)))).find(*np.ones((2, 100)))


@pytest.fixture(scope="module")
def awkward_sky():
    """Crowded patches on both poles, across RA = 0 and at high declination."""
    rng = np.random.default_rng(1)
    places = [(0, 90), (0, -90), (0, 0), (0, 75), (123, -40)]
    radio, wise = (np.hstack([patch(*place, 300, n, rng) for place in places]) for n in (400, 3000))
    return Table(list(radio), names=["ra", "dec"]), Table(
        [*wise, np.arange(15000)], names=["ra", "dec", "source_id"]
    )


@pytest.mark.parametrize("radius", [2.5, 40.0])
def test_nearest_matches_equal_astropys(awkward_sky, radius):
    result = match(*awkward_sky, radius=radius)
    nearest, separation, _ = match_coordinates_sky(
        *(SkyCoord(t["ra"], t["dec"], unit="deg") for t in awkward_sky)
    )
    inside = separation.arcsec <= radius
    assert inside.sum() > 300
    np.testing.assert_array_equal(simulate.chosen_ids(result), np.where(inside, nearest, -1))
    np.testing.assert_allclose(
        result.table["match_separation"], np.where(inside, separation.arcsec, np.nan), atol=1e-7
    )


def test_nearest_matches_equal_those_of_stilts(awkward_sky, tmp_path, require):
    require(shutil.which("stilts"), "STILTS is not installed")
    for name, table in zip(("a.fits", "b.fits"), awkward_sky, strict=True):
        table.write(tmp_path / name)
    task = "tskymatch2 in1=a.fits in2=b.fits ra1=ra dec1=dec ra2=ra dec2=dec error=5 join=all1 find=best1"
    subprocess.run(["stilts", *task.split(), "out=c.fits"], cwd=tmp_path, check=True, capture_output=True)
    theirs, ours = Table.read(tmp_path / "c.fits"), match(tmp_path / "a.fits", tmp_path / "b.fits", radius=5)
    np.testing.assert_array_equal(simulate.chosen_ids(ours), theirs["source_id"].filled(-1))
    np.testing.assert_allclose(ours.table["match_separation"], theirs["Separation"].filled(np.nan), atol=1e-4)
