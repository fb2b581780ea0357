import numpy as np
import pytest

import agnz
from agnz.catalogue import as_arrow, to_astropy
from agnz.models import xdqso


def test_it_comes_near_the_published_model_on_held_out_quasars(shared, tmp_path):
    quasars = to_astropy(as_arrow(shared / "data/quasars/dr5q.parquet"))
    stars = to_astropy(as_arrow(shared / "data/quasars/dr7_stars.parquet"))
    is_held = np.floor(quasars["ra"] / 0.2) % 5 == 0
    options = {"recipe": "xdqsoz", "bands": list("ugriz"), "effort": 0.2}
    agnz.train([quasars[~is_held][::2], stars[::4]], **options).save(tmp_path / "mine.agnz")

    test = quasars[is_held & (quasars["z_spec"] > 0.3)]
    test.remove_columns([name for name in test.colnames if name.startswith("w")])
    mine = agnz.load(tmp_path / "mine.agnz")
    assert [len(bins) for bins in mine.fit().mixtures.values()] == [47, 47]
    assert [len(bins[0]) for bins in mine.fit().mixtures.values()] == [60, 20]
    shares = []
    for model in (mine, xdqso.load("xdqsoz", directory=shared / "data/published/xdqso")):
        miss = np.ma.filled(abs(model.predict(test).table["z_peak"] - test["z_spec"]), np.nan)
        shares.append([np.mean(miss[np.isfinite(miss)] < limit) for limit in (0.1, 0.3)])
    # The whole recipe is within 0.02; this one has half the rows and a fifth of the passes.
    assert shares[0] == pytest.approx(shares[1], abs=0.03)
    assert np.nanmedian(mine.predict(stars[1::4]).table["p_qso"]) < 0.01
