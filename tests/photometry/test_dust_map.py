"""The dustmaps package, on a small map of our own making."""

import numpy as np
import pytest
from astropy.io import fits

from agnz import AgnzError, Quality
from agnz.photometry import dust
from tests.photometry.helpers import read

pytestmark = pytest.mark.filterwarnings("ignore:::dustmaps", "ignore:.*[Cc]onfiguration file")
# Near the north and the south Galactic pole, and nowhere.
TABLE = {
    "ra": [190.0, 10.0, np.nan],
    "dec": [30.0, -30.0, 0.0],
    "modelMag_g": [18.0] * 3,
    "modelMagErr_g": [0.1] * 3,
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("dustmaps.sfd"), "data_dir", lambda: str(tmp_path))
    dust._sfd_map.cache_clear()
    yield tmp_path / "sfd"
    dust._sfd_map.cache_clear()


def test_reddening_from_positions(folder):
    folder.mkdir()
    for pole, latitude, ebv in [("ngp", 90, 0.1), ("sgp", -90, 0.2)]:
        axes = {"CTYPE1": "GLON-ZEA", "CTYPE2": "GLAT-ZEA", "CRVAL2": latitude, "CRPIX1": 16, "CRPIX2": 16}
        header = fits.Header(axes | {"CDELT1": 6.0, "CDELT2": 6.0})
        fits.writeto(folder / f"SFD_dust_4096_{pole}.fits", np.full((32, 32), ebv, "f4"), header)
    photometry = read(TABLE, ebv="sfd")
    np.testing.assert_allclose(
        photometry.magnitude("g")[0], 18 - 3.793 * np.array([0.1, 0.2, 0.032]), atol=1e-4
    )
    assert photometry.flags.tolist() == [0, 0, Quality.NO_DUST]
    with pytest.raises(AgnzError, match="needs positions"):
        read({"modelMag_g": [18.0]}, ebv="sfd")


def test_without_the_map_it_says_how_to_get_it(folder, capsys):
    with pytest.raises(AgnzError, match="fetch"):
        read(TABLE, ebv="sfd")
    assert not capsys.readouterr().out
