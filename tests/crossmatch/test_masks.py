import gzip

import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table
from pyarrow.parquet import read_table

from agnz import AgnzError
from agnz.cli.app import main
from agnz.crossmatch import apply_masks, read_mask

_rng = np.random.default_rng(0)
SKY = SkyCoord(_rng.uniform(0, 360, 20_000), np.degrees(np.arcsin(_rng.uniform(-1, 1, 20_000))), unit="deg")
TABLE = {"ra": SKY.ra.deg, "dec": SKY.dec.deg}


def flagged(mask):
    return np.asarray(apply_masks(TABLE, {"flag": mask})["flag"])


def test_circles_of_any_size_agree_with_astropy():
    circles = {
        "ra": [359.0, 10.0, 200.0],
        "dec": [1.0, 88.0, -30.0],
        "radius": [300.0, 600.0, 1500.0] * u.arcmin,
    }
    centres = SkyCoord(circles["ra"], circles["dec"], unit="deg")
    np.testing.assert_array_equal(
        flagged(circles), (SKY[:, None].separation(centres) < circles["radius"]).any(1)
    )


@pytest.mark.parametrize(
    ("columns", "remedy"),
    [({}, "--mask-radius"), ({"radius": [1.0]}, "radius_arcsec"), ({"radius_deg": [np.nan]}, "circle 1")],
)
def test_circles_need_a_radius_with_a_unit(columns, remedy):
    with pytest.raises(AgnzError, match=remedy):
        read_mask({"ra": [1.0], "dec": [1.0], **columns})


@pytest.mark.parametrize("format", ["fits", "json"])
def test_a_moc_and_its_outside(tmp_path, format):
    moc = pytest.importorskip("mocpy").MOC.from_cone(
        lon=0 * u.deg, lat=80 * u.deg, radius=20 * u.deg, max_depth=9
    )
    moc.save(tmp_path / f"cone.{format}", format)
    distance = SKY.separation(SkyCoord(0, 80, unit="deg")).deg
    clear = np.abs(distance - 20) > 0.3
    np.testing.assert_array_equal(flagged(tmp_path / f"cone.{format}")[clear], distance[clear] < 20)
    np.testing.assert_array_equal(
        flagged(read_mask(tmp_path / f"cone.{format}", outside=True))[clear], distance[clear] > 20
    )
    (packed := tmp_path / f"cone.{format}.gz").write_bytes(
        gzip.compress((tmp_path / f"cone.{format}").read_bytes())
    )
    np.testing.assert_array_equal(flagged(packed)[clear], distance[clear] < 20)


@pytest.mark.parametrize("partial", [False, True])
@pytest.mark.parametrize("nest", [False, True])
@pytest.mark.parametrize("coord", ["C", "G"])
def test_healpix_maps_agree_with_healpy(tmp_path, coord, nest, partial):
    healpy = pytest.importorskip("healpy")
    cells = np.random.default_rng(1).choice([0.0, 1.0, healpy.UNSEEN], 12 * 32**2)
    healpy.write_map(tmp_path / "map.fits", cells, nest=nest, coord=coord, partial=partial, dtype=np.float32)
    point = (SKY.galactic if coord == "G" else SKY).spherical
    expected = cells[healpy.ang2pix(32, point.lon.deg, point.lat.deg, nest, lonlat=True)] == 1
    np.testing.assert_array_equal(flagged(tmp_path / "map.fits"), expected)


@pytest.mark.parametrize("kind", ["moc", "map"])
def test_a_mask_file_cut_short_is_refused(tmp_path, kind):
    path = tmp_path / "mask.fits"
    if kind == "moc":
        pytest.importorskip("mocpy").MOC.from_cone(
            lon=0 * u.deg, lat=0 * u.deg, radius=9 * u.deg, max_depth=10
        ).save(path)
    else:
        pytest.importorskip("healpy").write_map(path, np.ones(12 * 16**2, np.float32), coord="C")
    content = path.read_bytes()
    for length in np.random.default_rng(0).integers(1, len(content) - 2880, 15):
        path.write_bytes(content[:length])
        with pytest.raises(AgnzError):
            read_mask(path)


def test_a_maps_frame_is_not_guessed(tmp_path):
    pytest.importorskip("astropy_healpix")
    hdu = fits.table_to_hdu(Table({"T": np.arange(12) < 4}, meta={"ORDERING": "RING", "NSIDE": 1}))
    hdu.writeto(tmp_path / "map.fits")
    with pytest.raises(AgnzError, match="--mask-frame"):
        read_mask(tmp_path / "map.fits")
    assert flagged(read_mask(tmp_path / "map.fits", frame="galactic"))[SKY.galactic.b.deg > 45].all()


def test_the_command_flags_any_catalogue(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "quasars.csv").write_text("name,RA,Dec\na,0.001,0\nb,5,5\nc,,\n")
    (tmp_path / "stars.csv").write_text("ra,dec\n359.999,0\n")
    command = ["mask", "quasars.csv", "--mask-radius", "10", "-o", "out.parquet", "--overwrite"]
    assert main([*command, "--mask", "bright_star=stars.csv", "--mask-outside", "stars.csv"]) == 0

    assert read_table("out.parquet").select(["name", "bright_star", "outside_stars"]).to_pydict() == {
        "name": ["a", "b", "c"],
        "bright_star": [True, False, None],
        "outside_stars": [False, True, None],
    }
    assert main([*command, "--mask", "stars.csv", "--mask", "stars.csv"]) == 1
    assert "two masks are called stars" in capsys.readouterr().err
