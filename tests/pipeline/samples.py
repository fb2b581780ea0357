"""Simulated catalogues and comparisons that the tests of running agnz share."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa

from agnz.catalogue import open_catalogue

MODEL = "glowacki2017"


def wise_sources(n, seed=0):
    """Radio galaxies' WISE magnitudes. Every 50th row, from the 7th, has none."""
    rng = np.random.default_rng(seed)
    w1 = rng.uniform(12, 16.5, n)
    w2 = w1 - rng.uniform(0, 1.2, n)
    columns = {"w1mpro": w1, "w2mpro": w2, "w3mpro": w2 - rng.uniform(1.5, 3.8, n)}
    for band in "123":
        columns[f"w{band}mpro"][7::50] = np.nan
        columns[f"w{band}sigmpro"] = rng.uniform(0.02, 0.1, n)
    position = {"ra": rng.uniform(10, 30, n), "dec": rng.uniform(-10, 10, n)}
    return pa.table({"id": np.arange(n) + 2**60, **position, **columns})


def names_in(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


def read(path):
    return open_catalogue(path).read()


def assert_same(actual, expected):
    """Equal bit for bit, in Arrow or pandas form. Missing text equals empty text, and null equals NaN."""
    actual, expected = (t.to_pandas() if isinstance(t, pa.Table) else t for t in (actual, expected))
    assert list(actual.columns) == list(expected.columns)
    for name in expected.columns:
        if name == "best_class":
            assert list(actual[name].fillna("")) == list(expected[name].fillna(""))
        elif expected[name].dtype.kind == "f":
            pair = (table[name].to_numpy(float, na_value=np.nan) for table in (actual, expected))
            np.testing.assert_array_equal(*pair, err_msg=name)
        else:
            assert list(actual[name]) == list(expected[name]), name


def start_agnz(*arguments, **options):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-m", "agnz", *map(str, arguments)], **streams | options)
