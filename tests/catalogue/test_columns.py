import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_array_equal

from agnz.catalogue import append_columns, find_column
from agnz.core.columns import fixed_width_text, floats, from_numpy
from agnz.core.errors import AgnzError

NUMBERS = hnp.boolean_dtypes() | hnp.integer_dtypes() | hnp.unsigned_integer_dtypes() | hnp.floating_dtypes()


@given(hnp.arrays(NUMBERS, hnp.array_shapes(max_dims=3)), st.integers(0, 3))
def test_masked_numbers_of_any_type_and_shape_survive_slicing(data, start):
    masked = np.ma.array(data, mask=np.arange(data.size).reshape(data.shape) % 3 == 1)
    with np.errstate(invalid="ignore"):
        expected = masked.astype(float).filled(np.nan)
    assert_array_equal(floats(from_numpy(masked)[start:]), expected[start:])


@given(st.lists(st.text(st.characters(min_codepoint=1, codec="utf-8")), min_size=1))
def test_text_matches_pyarrow(cells):
    assert from_numpy(cells).equals(pa.array(cells))
    assert fixed_width_text(pa.array([None, *cells])[1:]).tolist() == [cell.encode() for cell in cells]


def test_floats_reads_text_ragged_vectors_and_categories():
    assert_array_equal(
        floats(pa.array([" 1.5", "+27", "x", None, "-inf"])), [1.5, 27, np.nan, np.nan, -np.inf]
    )
    assert_array_equal(floats(pa.array([[1, 2], None, [3]])), [[1, 2], [np.nan, np.nan], [3, np.nan]])
    assert_array_equal(floats(pa.chunked_array([pa.array([2, None]).dictionary_encode()])), [2, np.nan])


def test_a_clash_keeps_both_columns():
    old = pa.table({"Z_median": [1], "z_median_input": [2]})
    assert append_columns(old, pa.table({"z_median": [3]})).to_pydict() == {
        "Z_median_input_2": [1],
        "z_median_input": [2],
        "z_median": [3],
    }


def test_find_column_prefers_the_exact_name_and_does_not_guess():
    schema = pa.table({"Ra": [], "RA": [], "Dec": []}).schema
    assert [find_column(schema, *names) for names in (["RA"], ["de", "dec"], ["z"])] == ["RA", "Dec", None]
    with pytest.raises(AgnzError, match="Ra, RA"):
        find_column(schema, "ra")


def test_small_runs_do_not_import_pandas(tmp_path):
    script = """
import sys
from agnz.catalogue import *
open("0.csv", "w").write("a,b,c,d\\n1,x,,True\\n-2,=y,2.5,\\n")
for name in ("1.fits", "2.parquet", "3.csv", "4.ecsv"):
    table = open_catalogue("0.csv").read()
    write_table(table, name)
    to_astropy(open_catalogue(name).head(5))
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
