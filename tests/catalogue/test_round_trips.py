import io
import sys

import numpy as np
import pandas
import pyarrow as pa
import pytest
from astropy.table import Table
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from agnz.catalogue import open_catalogue, open_writer, write_table
from agnz.core.columns import description_of, floats, make_table, unit_of
from agnz.core.errors import AgnzError

RICH = ["fits", "fits.gz", "parquet", "ecsv", "vot", "hdf5"]
PLAIN = ["csv", "csv.gz", "tsv", "tbl"]
META = {"model": 'it\'s é & "x" / y', "edges": [0.4, 1e-7], "long": {"text": "a b  ' & " * 40}}
DESCRIPTION = "The source's flux in µJy, as the survey's 'best' / first pipeline measured it, at some length"
TABLE = make_table(
    {
        "id": (pa.array([1237652943176138869, None, -3]), None, None),
        "specobjid": (np.array([2**64 - 2, 1, 2], np.uint64), None, None),
        "code": (np.array(["0012", "-0012", "+27 04"]), None, None),
        "name": (np.array(["Côté", "北京", 'a, "b"']), None, None),
        "small": (pa.array([255, 0, None], pa.uint8()), None, None),
        "flag": (np.array([True, False, True]), None, None),
        "flux": (pa.array([0.1, None, 1 / 3]), "mJy", DESCRIPTION),
        "vector": (np.arange(6, dtype=np.float32).reshape(3, 2), "mag", None),
    }
)


@pytest.mark.parametrize("suffix", RICH + PLAIN)
def test_nothing_is_lost(suffix, tmp_path):
    path = tmp_path / f"out.{suffix}"
    with open_writer(path, meta=META) as writer:
        for start, length in ((0, 0), (0, 1), (1, 2)):
            writer.write(TABLE.slice(start, length))
    source = open_catalogue(path)
    back = source.read()
    for name in ("id", "code", "name", "small"):
        assert back[name].to_pylist() == TABLE[name].to_pylist()
    assert [int(cell) for cell in back["specobjid"].to_pylist()] == [2**64 - 2, 1, 2]
    assert [str(cell) for cell in back["flag"].to_pylist()] == ["True", "False", "True"]
    assert_array_equal(floats(back["flux"]), [0.1, np.nan, 1 / 3])
    if suffix in RICH:
        assert back["vector"].equals(TABLE["vector"])
        assert description_of(back.field("flux")) == DESCRIPTION
    else:
        assert_array_equal(floats(back["vector_1"]), [1, 3, 5])
    if suffix in [*RICH, "tbl"]:
        assert unit_of(back.field("flux")) == "mJy"
        assert source.meta == META


@pytest.mark.parametrize("suffix", ["fits", "ecsv", "vot", "hdf5"])
def test_astropy_reads_what_is_written(suffix, tmp_path):
    write_table(TABLE, tmp_path / f"out.{suffix}", meta=META)
    table = Table.read(tmp_path / f"out.{suffix}")
    assert table["id"].tolist() == [1237652943176138869, None, -3]
    assert [table["name"][1], table["code"][0]] == ["北京", "0012"]
    assert table["flux"].unit == "mJy"
    assert table["flux"].description.startswith("The source's flux")
    assert_array_equal(table["vector"], [[0, 1], [2, 3], [4, 5]])


def test_csv_and_parquet_open_with_default_settings(tmp_path):
    table = TABLE.select(["specobjid", "name", "flag", "flux"])
    write_table(table, tmp_path / "out.csv", meta=META)
    write_table(table.select(["specobjid", "flux"]), tmp_path / "out.parquet", meta=META)
    frame = pandas.read_csv(tmp_path / "out.csv")
    assert frame.iloc[0].tolist() == [2**64 - 2, "Côté", True, 0.1, "mJy"]
    assert (
        Table.read(
            tmp_path / "out.csv",
            encoding="utf-8",
            fast_reader=False,
            include_names=["name", "flux"],
            converters={"specobjid": str},
        )["name"][2]
        == 'a, "b"'
    )
    assert Table.read(tmp_path / "out.parquet")["flux"].unit == "mJy"


@pytest.mark.parametrize("suffix", RICH + PLAIN)
def test_no_rows(suffix, tmp_path):
    table = TABLE.select(["id", "name", "flux"]).slice(0, 0)
    write_table(table, tmp_path / f"out.{suffix}")
    (chunk,) = open_catalogue(tmp_path / f"out.{suffix}").chunks(10)
    assert (len(chunk), chunk.schema.names) == (0, table.schema.names)
    assert suffix not in RICH or chunk.schema.types == table.schema.types


@pytest.mark.parametrize("suffix", ["fits", "ecsv", "vot", "hdf5", "csv"])
def test_types_that_a_format_lacks_become_text_or_padded_vectors(suffix, tmp_path):
    table = pa.table(
        {
            "day": pa.array([1, 2], pa.date32()),
            "nested": [{"a": 1}, {"a": 2}],
            "kind": pa.array(["x", "y"]).dictionary_encode(),
            "ragged": [[1.5], [2.5, 3.5]],
        }
    )
    write_table(table, tmp_path / f"out.{suffix}")
    back = open_catalogue(tmp_path / f"out.{suffix}").read().to_pylist()[1]
    ragged = "[2.5,3.5]" if suffix == "csv" else [2.5, 3.5]
    assert back == {"day": "1970-01-03", "nested": '{"a":2}', "kind": "y", "ragged": ragged}


@pytest.mark.parametrize("suffix", ["fits", "ecsv", "parquet", "vot", "hdf5", "tbl"])
@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(meta=st.dictionaries(st.text(), st.text("ab &'\"\\/=é\n", min_size=50, max_size=300), max_size=3))
def test_any_record_survives(suffix, tmp_path, meta):
    write_table({"a": [1]}, tmp_path / f"out.{suffix}", meta=meta, overwrite=True)
    assert open_catalogue(tmp_path / f"out.{suffix}").meta == meta


@pytest.mark.parametrize("format", [None, "fits", "parquet", "votable"])
def test_standard_output_feeds_standard_input(format, capfdbinary, monkeypatch):
    table = TABLE.select(["id", "code"])
    write_table(table, "-", format=format)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(capfdbinary.readouterr().out)))
    source = open_catalogue("-")
    assert source.read().to_pydict() == table.to_pydict()
    copy = source.paths[0]
    del source
    assert not copy.exists()


@pytest.mark.parametrize("suffix", RICH + PLAIN)
def test_an_interrupt_leaves_the_old_file_and_nothing_else(suffix, tmp_path):
    path = tmp_path / f"out.{suffix}"
    path.write_text("old")
    with pytest.raises(AgnzError, match="overwrite"):
        write_table(TABLE, path)
    with pytest.raises(KeyboardInterrupt), open_writer(path, overwrite=True) as writer:
        writer.write(TABLE)
        raise KeyboardInterrupt
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_plain_text_keeps_the_units_of_fluxes_and_its_names(suffix, tmp_path):
    units = {"S1.4": "Jy", "W1": "mag(AB)", "ra": "deg", "flux_mjy": "mJy", "FLUX_G": "nanomaggy"}
    units["w1_ab_nmgy_err"] = "nmgy"
    table = make_table({name: (np.array([0.5]), unit, None) for name, unit in units.items()})
    write_table(table, path := tmp_path / f"out.{suffix}")
    assert path.read_text().replace("\t", ",").split()[0] == ",".join([*units, "S1.4_unit", "W1_unit"])
    back = open_catalogue(path).read()
    assert back.to_pydict() == table.to_pydict()
    assert [unit_of(field) for field in back.schema] == ["Jy", "mag(AB)", None, None, None, None]


@pytest.mark.parametrize("suffix", ["csv", "tbl"])
def test_what_decides_a_columns_meaning_comes_back(suffix, tmp_path):
    notes = {
        "psfMag_g": ("mag", "Dereddened, in SDSS's filter"),
        "W1mag": (None, "AB magnitude"),
        "mag_w2": ("mag", "On the Vega system"),
        "ra": ("h", None),
        "exposure": ("h", "Time on source"),
    }
    table = make_table({name: (np.array([0.5]), *note) for name, note in notes.items()})
    write_table(table, path := tmp_path / f"out.{suffix}")
    back = open_catalogue(path).read()
    assert back.to_pydict() == table.to_pydict()
    assert [description_of(field) for field in back.schema][:4] == [text for _, text in notes.values()][:4]
    assert unit_of(back.field("ra")) == "h"
    assert "exposure_" not in path.read_text()


def test_astropy_reads_our_ipac_whatever_the_names(tmp_path):
    table = TABLE.select(["id", "name", "flux"]).rename_columns(["[3.6]", "a name", "flux"])
    write_table(table, tmp_path / "out.tbl")
    back = Table.read(tmp_path / "out.tbl", format="ascii.ipac")
    assert {name: back[name].tolist() for name in back.colnames} == table.to_pydict()
    with pytest.raises(AgnzError, match="IPAC cannot hold"):
        write_table({"a|b": [1]}, tmp_path / "bar.tbl")


@pytest.mark.parametrize("suffix", ["fits", "hdf5", "tbl"])
def test_the_last_chunk_may_bring_the_first_blank_and_the_longest_text(suffix, tmp_path):
    table = pa.table({"n": [1, 2, None], "name": ["a", "b", "a longer name"]})
    with open_writer(tmp_path / f"out.{suffix}") as writer:
        for row in range(3):
            writer.write(table.slice(row, 1))
    assert open_catalogue(tmp_path / f"out.{suffix}").read().equals(table)


def test_a_killed_runs_draft_is_cleared_and_a_live_ones_is_not(tmp_path):
    (tmp_path / ".partial-0123abcd-out.csv").write_text("left by a killed run")
    with open_writer(tmp_path / "out.csv", overwrite=True) as writer:
        writer.write(pa.table({"a": [1]}))
        write_table({"a": [2]}, tmp_path / "out.csv")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "a\n1\n")]
