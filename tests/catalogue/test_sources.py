import pickle
import subprocess
import sys

import h5py
import numpy as np
import pandas
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.table import MaskedColumn, QTable, Table

from agnz.catalogue import as_arrow, formats, open_catalogue, to_astropy, write_table
from agnz.core.columns import make_table, unit_of
from agnz.core.errors import AgnzError


@pytest.mark.parametrize("suffix", ["fits", "fits.gz", "parquet", "csv", "ecsv", "hdf5"])
def test_chunks_run_across_the_files_of_a_directory(suffix, tmp_path, tiny_blocks, monkeypatch):
    monkeypatch.setattr(formats, "PIECE_BYTES", 200)
    for name, rows in {
        "part-2": range(130),
        "part-9": range(0),
        "part-10": range(130, 300),
        "_index": [7],
    }.items():
        write_table({"n": np.array(rows, int), "x": np.array(rows) + 0.5}, tmp_path / f"{name}.{suffix}")
    source = pickle.loads(pickle.dumps(open_catalogue(tmp_path)))
    assert [len(chunk) for chunk in source.chunks(128)] == [128, 128, 44]
    assert source.n_rows == len(source.read([])) == 300
    assert source.head(140)["n"].to_pylist() == list(range(140))
    for start, stop in ((0, None), (100, 131), (130, 130), (299, 400), (300, None)):
        chunks = source.chunks(50, ["N"], start, stop)
        assert pa.concat_tables(chunks)["n"].to_pylist() == list(range(300))[start:stop]


def test_parquet_seeks_among_row_groups(tmp_path):
    pq.write_table(pa.table({"n": range(100)}), tmp_path / "in.parquet", row_group_size=16)
    assert next(open_catalogue(tmp_path / "in.parquet").chunks(40, start=35))["n"].to_pylist() == list(
        range(35, 75)
    )


def test_files_may_differ_in_types_and_order_but_not_in_columns_or_units(tmp_path):
    (tmp_path / "a.csv").write_text("id,code,x\n,1.50,1\n")
    (tmp_path / "b.csv").write_text("x,id,code\n2.5,1237652943176138869,007\n")
    expected = {"id": [None, 1237652943176138869], "code": ["1.50", "007"], "x": [1.0, 2.5]}
    assert open_catalogue(tmp_path / "*.csv").read().to_pydict() == expected
    for name, unit in (("jy", "Jy"), ("mjy", "mJy")):
        write_table(make_table({"x": (np.ones(1), unit, None)}), tmp_path / f"{name}.fits")
    for place, cause in (
        ("*.fits", "in mJy .* in Jy"),
        ("*.*", "differ in the columns code, id"),
        ("", "several formats"),
    ):
        with pytest.raises(AgnzError, match=cause):
            open_catalogue(tmp_path / place).read()


def test_hdf5_groups_of_columns(tmp_path):
    with h5py.File(tmp_path / "in.hdf5", "w") as file:
        file["photometry/mag"] = [1.5, 2.5]
        file["photometry/mag"].attrs["unit"] = "mag"
        file["photometry/name"] = ["é", "b"]
    table = open_catalogue(tmp_path / "in.hdf5").read()
    assert (table.to_pydict(), unit_of(table.field("mag"))) == (
        {"mag": [1.5, 2.5], "name": ["é", "b"]},
        "mag",
    )


@pytest.mark.parametrize("dtype", ["f8", [("x", "f8")]])
def test_hdf5_that_claims_too_much_is_refused(dtype, tmp_path):
    with h5py.File(tmp_path / "in.hdf5", "w") as file:
        file.create_dataset("x", (10**12,), dtype, chunks=(10,))
    with pytest.raises(AgnzError, match="claims"):
        open_catalogue(tmp_path / "in.hdf5")


@pytest.mark.parametrize(
    ("table", "field", "data", "cause"),
    [
        ('nrows="9999999999"', "", "<TABLEDATA/>", "claims"),
        ("", 'arraysize="99999x99999"', "<TABLEDATA/>", "claims"),
        ("", "", '<BINARY><STREAM href="rows.bin"/></BINARY>', "links"),
        ("", "", "<TABLEDATA><TR>", "damaged"),
    ],
)
def test_bad_votables_are_refused(table, field, data, cause, opened):
    with pytest.raises(AgnzError, match=cause):
        opened(
            f'<VOTABLE><RESOURCE><TABLE {table}><FIELD name="x" datatype="double" {field}/>'
            f"<DATA>{data}</DATA></TABLE></RESOURCE></VOTABLE>"
        )


@pytest.mark.parametrize(
    "format", ["mrt", "ipac", "ecsv", "commented_header", "basic", "fixed_width_two_line"]
)
def test_astropy_text_formats_are_recognised_whatever_the_name(format, tmp_path):
    table = Table({"name": ["a", "b"], "flux": [1.5, 2.5] * units.mJy})
    table.write(tmp_path / "in.txt", format=f"ascii.{format}")
    assert open_catalogue(tmp_path / "in.txt").read().to_pydict() == {"name": ["a", "b"], "flux": [1.5, 2.5]}


def test_cds_with_a_readme_and_sextractor(opened, tmp_path):
    rule = "-" * 80
    (tmp_path / "ReadMe").write_text(
        f"Byte-by-byte Description of file: table1.dat\n{rule}\n"
        f"   Bytes Format Units   Label     Explanations\n{rule}\n"
        f"   1-  4  A4    ---     Name      Name\n   5-  8  F4.1  mJy     S         ? Flux\n{rule}\n"
    )
    assert opened("3C 112.5\n3C 2\n", "table1.dat").read().to_pydict() == {
        "Name": ["3C 1", "3C 2"],
        "S": [12.5, None],
    }
    text = "#   1 NUMBER  Running number\n#   2 MAG_AUTO  Magnitude  [mag]\n 1 14.5\n"
    assert opened(text).read().to_pydict() == {"NUMBER": [1], "MAG_AUTO": [14.5]}


EXPECTED = {"id": [2**62 + 1, None], "name": ["é", "b"], "x": [1.5, 2.5]}


@pytest.mark.parametrize(
    "table",
    [
        EXPECTED,
        pa.table(EXPECTED),
        pa.table(EXPECTED).to_batches()[0],
        pa.table(EXPECTED).to_pylist(),
        polars.DataFrame(EXPECTED),
        polars.DataFrame(EXPECTED, schema_overrides={"name": polars.Categorical}),
        pandas.DataFrame(EXPECTED | {"id": pandas.array(EXPECTED["id"], "Int64")}, index=[5, 3]),
        pandas.DataFrame(EXPECTED | {"id": pandas.array(EXPECTED["id"], "Int64")}).set_index("id"),
        Table(EXPECTED | {"id": MaskedColumn([2**62 + 1, 0], mask=[0, 1], dtype=">i8")}),
        np.ma.array(
            [(2**62 + 1, "é", 1.5), (0, "b", 2.5)],
            [("id", "i8"), ("name", "U1"), ("x", ">f4")],
            mask=[(0, 0, 0), (1, 0, 0)],
        ),
    ],
    ids=lambda table: type(table).__name__,
)
def test_tables_from_python(table):
    before = repr(table)
    assert as_arrow(table).to_pydict() == EXPECTED
    assert repr(table) == before


def test_units_masks_coordinates_and_single_rows():
    flux = MaskedColumn([1.0, 2.0], mask=[0, 1], unit="mJy", description="Flux")
    table = QTable({"flux": flux, "c": SkyCoord([10, 20], [-5, 5], unit="deg")})
    back = to_astropy(as_arrow(table))
    assert back.colnames == ["flux", "c.ra", "c.dec"]
    assert (back["flux"].tolist(), back["flux"].unit, back["flux"].description) == ([1, None], "mJy", "Flux")
    assert as_arrow(table[1])["c.dec"].to_pylist() == [5]
    single = as_arrow({"flux": 2 * units.Jy, "name": "a", "w1": 14.5})
    assert (single.to_pylist(), unit_of(single.field("flux"))) == (
        [{"flux": 2, "name": "a", "w1": 14.5}],
        "Jy",
    )
    assert as_arrow(pandas.DataFrame({"x": [1, "a", None]}))["x"].to_pylist() == ["1", "a", None]
    for bad, cause in (({"a": [1], "b": [1, 2]}, "differ in length"), (np.ones((2, 2)), "named columns")):
        with pytest.raises(AgnzError, match=cause):
            as_arrow(bad)


def test_a_full_disk_leaves_no_file(tmp_path):
    script = """
import resource, signal, numpy
from agnz.catalogue import write_table
table = {"x": numpy.random.default_rng(0).random(5000)}
import h5py, astropy.table, astropy.io.votable
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))
for suffix in ("fits", "fits.gz", "parquet", "csv", "csv.gz", "ecsv", "vot", "hdf5"):
    try:
        write_table(table, f"out.{suffix}")
    except OSError as error:
        print(error.errno)
"""
    done = subprocess.run([sys.executable, "-B", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr, list(tmp_path.iterdir())) == (["27"] * 8, "", [])


def test_memory_does_not_grow_with_a_fits_file(tmp_path):
    path = tmp_path / "sparse.fits"
    write_table({"x": np.zeros((1, 100))}, path)
    rows = 1_500_000
    path.write_bytes(path.read_bytes().replace(b"NAXIS2  = %20d" % 1, b"NAXIS2  = %20d" % rows))
    with path.open("r+b") as file:
        file.truncate(5760 + 800 * rows)
    script = "import sys, agnz, agnz.catalogue as c; agnz.set_threads(2); "
    script += "print(sum(map(len, c.open_catalogue(sys.argv[1]).chunks(8192))))"
    script += "; print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, check=True)
    counted, peak_kb = map(int, done.stdout.split())
    assert counted == rows
    assert peak_kb < 500_000


def test_hive_folders_become_columns(tmp_path):
    table = pa.table({"x": [1.5, 2.5, 3.5], "field": ["a b", "c", None], "night": [10, 2, 2]})
    pq.write_to_dataset(table, root := tmp_path / "seed=1", ["field", "night"])
    for place in (root, root / "*" / "*" / "*.parquet"):
        assert open_catalogue(place).read().sort_by("x").equals(table)
    assert sorted(open_catalogue(root).read(["night"])["night"].to_pylist()) == [2, 2, 10]


@pytest.mark.parametrize("suffix", ["hdf5", "parquet"])
def test_masks_that_astropy_saves_as_columns(suffix, tmp_path):
    table = Table({"n": MaskedColumn([1, 2], mask=[0, 1], unit="mJy"), "v": np.eye(2), "name": ["a", "b"]})
    options = {"path": "sources", "serialize_meta": True} if suffix == "hdf5" else {}
    table.write(tmp_path / f"in.{suffix}", **options)
    back = open_catalogue(tmp_path / f"in.{suffix}").read()
    assert back.to_pydict() == {"n": [1, None], "v": [[1, 0], [0, 1]], "name": ["a", "b"]}
    assert unit_of(back.field("n")) == "mJy"


def test_a_damaged_hdf5_file_is_read_or_refused(tmp_path, opened):
    write_table({"x": np.arange(50.0)}, tmp_path / "good.hdf5")
    content, refused = (tmp_path / "good.hdf5").read_bytes(), 0
    for start in range(8, len(content), 64):
        try:
            opened(content[:start] + b"\xff" * 16 + content[start + 16 :], "bad.hdf5").read()
        except AgnzError:
            refused += 1
    assert refused > 5
