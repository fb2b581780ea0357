"""Workbooks, papers' tables, fixed-width text and source finders' files."""

import datetime
import io
import zipfile

import openpyxl
import pytest
from astropy.table import Table
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agnz.catalogue import as_arrow, open_catalogue
from agnz.core.columns import unit_of
from agnz.core.errors import AgnzError


def test_a_workbook_with_a_title_units_and_several_sheets(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Made on Monday"])
    sheet = book.create_sheet("Sources")
    for row in (
        ["My sample"],
        [],
        ["id", "code", "S", "n", "seen"],
        [None, None, "Jy"],
        ["1.10", "0012", 0.1 + 0.2, 123456789012, datetime.date(2024, 1, 2)],
        [],
        ["1.1", "7", None, 2],
    ):
        sheet.append(row)
    book.create_sheet("Other").append(["x"])
    book.save(tmp_path / "in.xlsx")
    source = open_catalogue(tmp_path / "in.xlsx")
    assert source.read().to_pydict() == {
        "id": ["1.10", "1.1"],
        "code": ["0012", "7"],
        "S": [0.3, None],
        "n": [123456789012, 2],
        "seen": ["2024-01-02", None],
    }
    assert unit_of(source.schema.field("S")) == "Jy"
    assert "3 (Other)" in source.notes[0]
    assert open_catalogue(f"{tmp_path}/in.xlsx[other]").names == ["x"]


def test_a_zip_archive_is_no_workbook(opened):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", "x\n1\n")
    with pytest.raises(AgnzError, match="unpack"):
        opened(content.getvalue())


PAPER_ROWS = r"""
3C~273\tablenotemark{a} & $-$7.5 & $8.37 \pm 0.02$ & $1.5\times10^{3}$ \\ % the brightest
A\_1 & $+21.25$ &
   \nodata & 2.5 \\[2pt]
"""
LATEX = {
    "tabular": r"""\begin{table*}\caption{Sources \& {\it fluxes}}
\begin{tabular}{l@{\hspace{1em}}rrr}\toprule
& & \multicolumn{2}{c}{Photometry} \\ \cmidrule(lr){3-4}
\textbf{Name} & Dec & $W1$ & $S_{1.4}$ \\ & (deg) & (mag) & (mJy) \\ (1) & (2) & (3) & (4) \\ \midrule"""
    + PAPER_ROWS
    + r"\bottomrule\end{tabular}\end{table*}",
    "deluxetable": r"""\begin{deluxetable*}{lrrr}\tablecaption{Sources}
\tablehead{\colhead{Name} & \colhead{Dec} &
  \colhead{$W1$} & \colhead{$S_{1.4}$} \\ \colhead{} & \colhead{(deg)} & \colhead{(mag)} & \colhead{(mJy)}}
\colnumbers \startdata"""
    + PAPER_ROWS
    + r"\enddata\end{deluxetable*}",
}


@pytest.mark.parametrize("kind", LATEX)
def test_a_table_from_a_paper(kind, opened):
    table = opened(LATEX[kind], "table.tex").read()
    assert table.to_pydict() == {
        "Name": ["3C 273", "A_1"],
        "Dec": [-7.5, 21.25],
        "W1": [8.37, None],
        "e_W1": [0.02, None],
        "S_1.4": [1500, 2.5],
    }
    assert [unit_of(field) for field in table.schema] == [None, "deg", "mag", "mag", "mJy"]


RULE = "-" * 80
MRT = f"""Title: Invented
{"=" * 80}
Byte-by-byte Description of file: t.txt
{RULE}
   Bytes Format Units   Label     Explanations
{RULE}
       1 A1     ---     DE-       Sign
   2-  3 I2     deg     DEd       Degrees
   5-  9 F5.2   mag     W1mag     Magnitude
  11- 15 F5.1   mJy     S         ?=-99.0 Flux
{RULE}
-07 14.25 -99.0
+00   ---  12.5
"""
IPAC = """\\fixlen = T
\\RowsRetrieved =     2
|  name|   flags|   w1mpro|
|  char|    char|   double|
|      |        |      mag|
|  null|    null|     null|
   Côté     0000      null 
   null     00h0    14.250 
"""  # noqa: W291


def test_dashes_and_declared_fillers_in_a_cds_table_are_blank(opened):
    expected = {"DE-": ["-", "+"], "DEd": [7, 0], "W1mag": [14.25, None], "S": [None, 12.5]}
    assert opened(MRT).read().to_pydict() == opened(MRT.replace("\n", "\r\n")).read().to_pydict() == expected


def test_ipac_is_read_by_its_bars(opened):
    expected = {"name": ["Côté", None], "flags": ["0000", "00h0"], "w1mpro": [None, 14.25]}
    assert opened(IPAC).read().to_pydict() == opened(IPAC.rstrip()).read().to_pydict() == expected


@pytest.mark.parametrize("lost", [3, 7, 12, 20, 28])
def test_an_ipac_file_that_was_cut_is_refused(lost, opened):
    with pytest.raises(AgnzError, match="cut short"):
        opened(IPAC[:-lost])


@pytest.mark.parametrize("separator", [" ", ", "])
def test_pybdsf_text_keeps_its_stated_frequency(separator, opened):
    stated = '# Reference frequency of the detection ("ch0") image: 1.44000e+08 Hz'
    rows = [["# Source_id", "RA", "Total_flux", "S_Code"], ["   0", " 150.25", " 0.0125", "   S"]]
    lines = ["# Source list for field.fits", stated, "# Equinox : 2000.0 ", "", *map(separator.join, rows)]
    source = opened("\n".join(lines) + "\n")
    assert source.read().to_pylist() == [{"Source_id": 0, "RA": 150.25, "Total_flux": 0.0125, "S_Code": "S"}]
    assert stated in source.comments


def test_selavy_text_has_units_and_a_blank_last_column(opened):
    table = opened(
        "#  island_id  ra_deg_cont  flux_int  comment\n"
        "#         --        [deg]     [mJy]         \n"
        "    island_1        150.5      2.25         \n"
    ).read()
    assert table.to_pylist() == [{"island_id": "island_1", "ra_deg_cont": 150.5, "flux_int": 2.25}]
    assert unit_of(table.field("flux_int")) == "mJy"


VOTABLE = """<VOTABLE version="1.4"><RESOURCE><TABLE nrows="3">
<FIELD name="name" datatype="char" arraysize="*"/><FIELD name="S" datatype="float" unit="mJy"/>
<FIELD name="n" datatype="short"><VALUES null="-1"/></FIELD><FIELD name="ok" datatype="boolean"/>
<DATA><TABLEDATA>
<TR><TD>a &amp; b/c</TD> <TD>1.5</TD><TD>-1</TD><TD>true</TD></TR>
<TR> <TD/><TD>NaN</TD><TD>+2</TD><TD/></TR><TR><TD> &#62;0012 </TD><TD></TD><TD>3</TD><TD>false</TD></TR>
</TABLEDATA></DATA></TABLE></RESOURCE></VOTABLE>"""


@pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")
@pytest.mark.parametrize(
    "change",
    [
        ("", ""),
        ("true", "T"),
        (">3<", ">0x1F<"),
        ("a &amp; b", "<![CDATA[<TD>]]>"),
        ("<TR> ", "<!-- <TD> --><TR>"),
    ],
)
def test_votable_rows_are_read_as_astropy_reads_them(change, opened):
    source = opened(VOTABLE.replace(*change), "in.xml")
    assert source.read().equals(as_arrow(Table.read(source.paths[0], format="votable")), check_metadata=True)


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from([MRT, IPAC, VOTABLE, *LATEX.values()]),
    st.integers(0, 500),
    st.integers(0, 9),
    st.text("{}&\\| -9\n"),
)
def test_a_damaged_document_is_read_or_refused(opened, text, start, length, inserted):
    try:
        table = opened(text[:start] + inserted + text[start + length :]).read()
    except AgnzError:
        return
    table.validate(full=True)
