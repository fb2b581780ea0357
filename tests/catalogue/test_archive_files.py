"""Files as archives and source finders write them, against Astropy and pandas told how to read each."""

import numpy as np
import pandas
import pytest
from astropy.table import Table
from numpy.testing import assert_array_equal

from agnz.catalogue import open_catalogue, write_table
from agnz.core.columns import floats, is_text, unit_of

pytestmark = pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")

FITS = [
    "aegean_components.fits",
    "legacy_sweep.fits",
    "pybdsf_sources.FITS",
    "sdss_dr16q.fits",
    "stripe82_vla_wide.fits",
]
TEXT = {
    "cds_xmatch.csv": {},
    "g4jy.csv": {},
    "irsa_w1_only.csv": {},
    "legacy_dr9_quasars_and_dwarfs.csv": {},
    "selavy_components.csv": {},
    "skyserver.csv": {"skiprows": 1},
    "nvss_bright.csv": {"sep": ";"},
    "sumss_bright.csv": {"sep": ";"},
    "vizier_3lac.tsv": {"sep": "\t", "comment": "#"},
}


@pytest.mark.parametrize("name", FITS)
def test_fits_is_read_and_copied_as_astropy_reads_it(name, shared, tmp_path):
    expected = Table.read(shared / "files" / name, format="fits")
    write_table(shared / "files" / name, tmp_path / "copy.fits")
    copy = Table.read(tmp_path / "copy.fits")
    assert copy.colnames == expected.colnames
    for column in expected.itercols():
        found = copy[column.name]
        if column.dtype.kind == "S":
            column, found = (np.strings.rstrip(np.asarray(text)) for text in (column, found))
        else:
            assert str(found.unit) == str(column.unit)
        assert found.tolist() == column.tolist()


@pytest.mark.parametrize("name", TEXT)
def test_text_is_read_as_pandas_reads_it(name, shared):
    expected = pandas.read_csv(shared / "files" / name, dtype=str, keep_default_na=False, **TEXT[name])
    expected = expected[2:] if name.startswith("vizier") else expected
    table = open_catalogue(shared / "files" / name).read()
    assert table.schema.names == list(expected)
    for field, column in zip(table.schema, table.columns, strict=True):
        cells = expected[field.name].fillna("").str.strip()
        if is_text(field.type) or field.type == "bool":
            assert [str(cell).lower() if cell is not None else "" for cell in column.to_pylist()] == list(
                cells.str.lower()
            )
        else:
            assert_array_equal(
                floats(column), [float("nan" if cell in ("", "NA") else cell) for cell in cells]
            )


def test_selavy_text_and_votable_agree(shared):
    text, votable = (
        open_catalogue(shared / f"files/selavy_components.{end}").read() for end in ("txt", "xml")
    )
    assert text["component_name"].equals(votable["component_name"])
    assert_array_equal(floats(text["ra_deg_cont"]).round(4), floats(votable["ra_deg_cont"]).round(4))
    assert [unit_of(text.field(name)) for name in ("ra_hms_cont", "ra_deg_cont", "flux_int")] == [
        None,
        "deg",
        "mJy",
    ]


def test_archive_flags_stay_text(shared):
    table = open_catalogue(shared / "files/irsa_gator_allsky.tbl").read()
    assert (len(table), unit_of(table.field("w1mpro"))) == (197, "mag")
    assert "0000" in table["cc_flags"].to_pylist()
    assert open_catalogue(shared / "files/vizier_votable.xml").n_rows == 50
