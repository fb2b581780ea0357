import numpy as np
import pyarrow as pa

from agnz.catalogue import SAMPLE_ROWS, open_catalogue, sample_rows, write_table


def sparse_catalogue(n=150_000):
    rng = np.random.default_rng(0)
    late = np.arange(n) >= n - 30
    return pa.table(
        {
            "name": [f"source {row}" for row in range(n)],
            "mag": rng.normal(20, 1, n).round(1),
            "flux": pa.FixedSizeListArray.from_arrays(np.ones(2 * n), 2),
            "z": np.where(late, 1.5, -99),
            "type": pa.array(["PSF"] * n, mask=~late),
        }
    )


def test_the_sample_is_the_same_in_any_order_of_rows_and_files(tmp_path):
    table = sparse_catalogue()
    sample = sample_rows(table)
    shuffled = table.take(np.random.default_rng(1).permutation(len(table)))
    assert sample_rows(shuffled).equals(sample)
    assert sample_rows(sample).equals(sample)
    write_table(shuffled[:1000], tmp_path / "b.parquet")
    write_table(shuffled[1000:], tmp_path / "a.parquet")
    assert open_catalogue(tmp_path).sample().equals(sample)


def test_the_sample_is_fair_and_shows_the_sparse_columns():
    sample = sample_rows(sparse_catalogue())
    rows = np.array([int(name.split()[1]) for name in sample["name"].to_pylist()[:SAMPLE_ROWS]])
    counts, _ = np.histogram(rows, 10, (0, 150_000))
    assert np.abs(counts - 200).max() < 4 * 200**0.5
    assert sample["z"].to_pylist().count(1.5) == sample["type"].to_pylist().count("PSF") == 30
    assert len(sample) <= SAMPLE_ROWS + 30
