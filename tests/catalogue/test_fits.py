import gzip
import shutil
import subprocess

import numpy as np
import pyarrow as pa
import pytest
from astropy.io import fits
from astropy.table import MaskedColumn, Table
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from agnz.catalogue import open_catalogue, open_writer, write_table
from agnz.core.columns import description_of, floats, unit_of
from agnz.core.errors import AgnzError

reusing_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def cells(kind):
    limit = np.iinfo(kind)
    return st.none() | st.sampled_from([limit.min, 0, 1, limit.max - (limit.bits == 64)])


ROW = st.fixed_dictionaries(
    {kind: cells(kind) for kind in ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")}
    | {"bool": st.none() | st.booleans(), "string": st.text("aé北", max_size=9)}
)


@reusing_fixtures
@given(st.lists(ROW, min_size=1, max_size=8), st.integers(1, 3))
def test_later_rows_may_need_more_room_and_the_file_is_the_same(tmp_path, rows, step):
    table = pa.Table.from_pylist(rows, pa.schema([(name, pa.type_for_alias(name)) for name in rows[0]]))
    write_table(table, tmp_path / "whole.fits", overwrite=True)
    with open_writer(tmp_path / "parts.fits", overwrite=True) as writer:
        for start in range(0, len(table), step):
            writer.write(table.slice(start, step))
    assert (tmp_path / "parts.fits").read_bytes() == (tmp_path / "whole.fits").read_bytes()
    assert open_catalogue(tmp_path / "parts.fits").read().to_pylist() == rows


def test_widening_moves_many_rows_and_pads_vectors(tmp_path):
    count = 150_000
    first = pa.table({"n": np.arange(count), "name": ["a"] * count, "v": [[1]] * count})
    with open_writer(tmp_path / "out.fits") as writer:
        writer.write(first)
        writer.write(pa.table({"n": [count], "name": ["longer"], "v": [[2, 3]]}))
    table = Table.read(tmp_path / "out.fits")
    assert_array_equal(table["n"], np.arange(count + 1))
    assert table["name"][[0, -2, -1]].tolist() == ["a", "a", "longer"]
    assert table["v"][[0, -2, -1]].tolist() == [[1, None], [1, None], [2, 3]]


def test_reads_what_astropy_writes(tmp_path):
    table = Table(
        {kind: np.array([0, 1, 100], kind) for kind in ("u1", "u2", "u4", "u8", "i2", "f4", "bool")}
    )
    table["masked"] = MaskedColumn(
        [1, 2, 3], mask=[0, 1, 0], unit="mJy", description="A long story " * 9 + "ends"
    )
    table["matrix"] = np.arange(18.0).reshape(3, 2, 3)
    table["words"] = [["a", "bc"], ["", "d"], ["e", "f"]]
    table.write(tmp_path / "in.fits")
    back = open_catalogue(tmp_path / "in.fits").read()
    assert back.to_pydict() == {name: table[name].tolist() for name in table.colnames}
    assert (unit_of(back.field("masked")), description_of(back.field("masked"))) == (
        "mJy",
        table["masked"].description,
    )


def test_extensions_scaling_and_the_rarer_kinds_of_table(tmp_path):
    scaled = fits.BinTableHDU.from_columns([fits.Column("x", "I", array=[2, -1], null=-1)], name="SCALED")
    scaled.header.update(TSCAL1=0.5, TZERO1=10)
    text = fits.TableHDU.from_columns([fits.Column("x", "F5.1", array=[1.5])])
    ragged = fits.BinTableHDU.from_columns([fits.Column("x", "PE()", array=[[1.0], [2.0, 3.0]])])
    path = tmp_path / "in.fits"
    fits.HDUList([fits.PrimaryHDU(np.ones((40, 40))), fits.ImageHDU(), scaled, text, ragged]).writeto(path)
    assert "read table 2 of" in open_catalogue(path).notes[0]
    for source in (open_catalogue(path), open_catalogue(path, hdu="scaled"), open_catalogue(f"{path}[2]")):
        assert_array_equal(floats(source.read()["x"]), [11, np.nan])
    assert open_catalogue(path, hdu=3).read()["x"].to_pylist() == [1.5]
    assert open_catalogue(path, hdu=4).read()["x"].to_pylist() == [[1], [2, 3]]
    with pytest.raises(AgnzError, match=r"its tables are 2 \(SCALED\), 3"):
        open_catalogue(path, hdu=1)


def test_names_that_a_header_cannot_hold_come_back(tmp_path):
    table = pa.table({"δ": [1], "x" * 80: [2], "x" * 81: [3], "b": [4], "B": [5], "it's": [6]})
    write_table(table, tmp_path / "out.fits")
    with fits.open(tmp_path / "out.fits") as file:
        file.verify("exception")
    assert open_catalogue(tmp_path / "out.fits").read().equals(table)


@pytest.mark.skipif(not shutil.which("stilts"), reason="needs STILTS")
def test_stilts_reads_what_is_written(tmp_path):
    table = pa.table({"id": [2**62 + 1, None], "u": pa.array([65535, 0], pa.uint16()), "name": ["a", "b c"]})
    write_table(table, tmp_path / "out.fits", meta={"long": "x" * 200})
    done = subprocess.run(
        ["stilts", "tcopy", tmp_path / "out.fits", "ofmt=csv"], capture_output=True, text=True
    )
    assert done.stdout.splitlines() == ["id,u,name", f"{2**62 + 1},65535,a", ",0,b c"]


@pytest.fixture
def content(tmp_path):
    write_table(
        {"a": [1, None], "v": np.ones((2, 3)), "s": ["x", "yz"]}, tmp_path / "good.fits", meta={"a": 1}
    )
    return (tmp_path / "good.fits").read_bytes()


def with_card(content, keyword, value):
    start = content.index(keyword.ljust(8).encode(), 2880)
    return content[:start] + f"{keyword:8}= {value}".ljust(80).encode() + content[start + 80 :]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("NAXIS2", 10**15),
        ("NAXIS2", -1),
        ("NAXIS1", 10**12),
        ("TFIELDS", 10**9),
        ("NAXIS", 10**9),
        ("PCOUNT", 10**15),
        ("TFORM2", "'9999999999D'"),
    ],
)
def test_a_header_that_claims_too_much_is_refused(keyword, value, pack, content, opened):
    with pytest.raises(AgnzError, match=r"claims|limit|header has"):
        opened(pack(with_card(content, keyword, value)))


@settings(reusing_fixtures, max_examples=200)
@given(
    st.sampled_from(
        [
            "XTENSION",
            "BITPIX",
            "NAXIS",
            "NAXIS1",
            "NAXIS2",
            "TFIELDS",
            "TTYPE1",
            "TFORM1",
            "TFORM2",
            "TNULL1",
            "AGNZMETA",
            "END",
        ]
    ),
    st.sampled_from(
        [
            "",
            "0",
            "1",
            "3",
            "1.5",
            "T",
            "'",
            "''",
            "'v'",
            "'0A'",
            "'8A'",
            "'64X'",
            "'PE()'",
            "'Z'",
            "'TABLE'",
            "'[1'",
            "9" * 25,
        ]
    ),
    st.none() | st.integers(0, 8640),
)
def test_a_damaged_file_is_read_or_refused(content, opened, keyword, value, length):
    try:
        table = opened(with_card(content, keyword, value)[:length]).read()
    except AgnzError:
        return
    table.validate(full=True)


def test_blanks_are_found_in_the_stored_cells_of_any_table(tmp_path):
    binary = fits.BinTableHDU.from_columns(
        [fits.Column("m", "I", array=[5, -32768], null=-32768), fits.Column("bits", "3X", array=np.eye(2, 3))]
    )
    binary.header.update(TSCAL1=0.5, TZERO1=10, FREQ0=1.44e8)
    text = fits.TableHDU.from_columns(
        [fits.Column("m", "F6.2", array=[12.5, 77]), fits.Column("n", "I2", array=[1, 2])]
    )
    fits.HDUList([fits.PrimaryHDU(), binary, text]).writeto(path := tmp_path / "in.fits")
    content = path.read_bytes().replace(b" 77.00", b"   NaN")
    end = content.rindex(b"END".ljust(80))
    path.write_bytes(
        content[:end] + b"TNULL1  = 'NaN     '".ljust(80) + content[end : end + 80] + content[end + 160 :]
    )
    assert open_catalogue(path).read().to_pydict() == {"m": [12.5, None], "bits": np.eye(2, 3).tolist()}
    assert open_catalogue(path).keywords["FREQ0"] == 1.44e8
    assert open_catalogue(path, hdu=2).read().to_pydict() == {"m": [12.5, None], "n": [1, 2]}
