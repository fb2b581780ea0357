import csv
import gzip
import io

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agnz.catalogue import formats, open_catalogue, write_table
from agnz.core.columns import unit_of
from agnz.core.errors import AgnzError

CLEAN = "name,id,dec,w1\nA,1,-7.5,14.25\nCôté,2,21.25,\nC,3,0.5,9.125\n"
EXPECTED = {
    "name": ["A", "Côté", "C"],
    "id": [1, 2, 3],
    "dec": [-7.5, 21.25, 0.5],
    "w1": [14.25, None, 9.125],
}
HEADER, ROWS = CLEAN.split("\n", 1)
RESAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces": CLEAN.replace(",", " , "),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "no last line end": CLEAN.rstrip(),
    "title": "My sources, 2024\n\n" + CLEAN,
    "padded title": "My sources,,,\n,,,\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "skyserver": "#Table1\n" + CLEAN,
    "commented header": "# Made on Monday\n#" + CLEAN,
    "comments": CLEAN.replace("\nC,", "\n# checked\nC,") + "# end\n",
    "blank rows": CLEAN.replace("\nC,", "\n\n,,,\n  \nC,") + ",,,\n",
    "repeated header": CLEAN.replace("\nC,", f"\n{HEADER}\nC,"),
    "units row": f"{HEADER}\n,,deg,mag\n{ROWS}",
    "separator at line ends": CLEAN.replace("\n", ",\n"),
    "separator at row ends": HEADER + "\n" + ROWS.replace("\n", ",\n"),
    "quoted after spaces": CLEAN.replace(",14.25", ', "14.25"'),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "null": CLEAN.replace(",\n", ",null\n"),
    "whitespace": "# " + CLEAN.replace(",\n", ',""\n').replace(",", "  \t").replace("\n", " \n  "),
    "code fence": f"```csv\n{CLEAN}```\n",
    "tabs and spaces": '# name id\tdec w1\nA\t1 -7.5 14.25\nCôté 2\t\t21.25 ""\nC 3 \t0.5  9.125\n',
    "gzip": gzip.compress(CLEAN.encode()),
}
reusing_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.mark.parametrize("change", RESAVED)
def test_resaved_files_give_the_same_table(change, opened):
    source = opened(RESAVED[change])
    assert source.head(9).to_pydict() == source.read().to_pydict() == EXPECTED
    assert opened(RESAVED[change]).read(["DEC"]).to_pydict() == {"dec": EXPECTED["dec"]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "D,E,4,1.5,2.5\n", "line 5 .* 5 cells"),
        (CLEAN + "D,4,1.", "cut short"),
        (CLEAN + "Made by me\n", "line 5 .* note"),
        (CLEAN + "Total,6,14.25,23.375\n", "summary"),
        (CLEAN + 'D,4,1.5,"2\nE,5,1.5,2\n', "line 5 .* not closed"),
        (CLEAN + "#Table2\nx,y\n1,2\n", "another table"),
        (CLEAN.replace("2,21.25,", "21.25,3.5"), "line 3 .* 3 cells"),
        ("w1,w2,note\n1.5,2.5,a\n1.5,b\n", "line 3 .* 2 cells"),
        (ROWS, "no header"),
        ("# z   mag g   w1\n0.5\t19.5\t15.5\n", "4 names but its rows have 3 cells"),
        ("No style sheet.\n<VOTABLE>\n</VOTABLE>", "VOTable with text above"),
        ("S,S_unit\n1.5,Jy\n2.5,mJy\n", "several units"),
        ("1.5 2.5\n3.5 4.5\n", "no header"),
        ("a b c\n1 2 3\n4 5\n6 7 8\n", "line 3"),
        ("name\tflux\na\t1,234\n", "decimals or thousands"),
        (CLEAN.encode("cp1252"), "UTF-8"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("<!DOCTYPE html><p>Not found", "web page"),
        (b"PK\x03\x04....", "spreadsheet"),
        (" \n", "empty"),
        (gzip.compress(CLEAN.encode())[:-12], "incomplete"),
    ],
)
def test_what_is_ambiguous_or_broken_is_refused_by_name(content, cause, opened):
    with pytest.raises(AgnzError, match=cause):
        opened(content).read()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("0012 7", ["0012", "7"]),
        ("-0012 -00 +27", ["-0012", "-00", "+27"]),
        ("0x1F 2", ["0x1F", "2"]),
        ("1237652943176138869 null", [1237652943176138869, None]),
        ("18446744073709551615 1", [2**64 - 1, 1]),
        ("18446744073709551616 1", ["18446744073709551616", "1"]),
        ("1237652943176138869 1.5", ["1237652943176138869", "1.5"]),
        ("1237652943176138869.0", ["1237652943176138869.0"]),
        ("000.25 +21.5 3 1.0D+02", [0.25, 21.5, 3.0, 100.0]),
        ("NA Fornax", ["NA", "Fornax"]),
        ("True FALSE --", [True, False, None]),
        ("1234e567 2e5", ["1234e567", "2e5"]),
        ("1e-05 2e5", [1e-5, 2e5]),
        ("- -", ["-", "-"]),
    ],
)
def test_cells_keep_their_meaning(cells, expected, opened):
    found = opened("n,x\n" + "".join(f"1,{cell}\n" for cell in cells.split())).read()["x"].to_pylist()
    assert [(cell, type(cell)) for cell in found] == [(cell, type(cell)) for cell in expected]


@pytest.mark.parametrize("kept_bytes", [0, 1 << 20])
@pytest.mark.parametrize("rows", [7, 1000])
def test_a_type_may_change_in_the_last_row(rows, kept_bytes, opened, tiny_blocks, monkeypatch):
    monkeypatch.setattr(formats, "KEPT_BYTES", kept_bytes)
    monkeypatch.setattr("agnz.catalogue.text._CHUNK_COLUMN_BYTES", 0)
    source = opened("a,b,c,d\n" + "1,1.50,,5\n" * 200 + "2.5,bad,1237652943176138869,007\n")
    table = pa.concat_tables(source.chunks(rows))
    assert table.schema == source.schema
    assert table.take([0, 200]).to_pydict() == {
        "a": [1.0, 2.5],
        "b": ["1.50", "bad"],
        "c": [None, 1237652943176138869],
        "d": ["5", "007"],
    }
    assert source.n_rows == 201
    assert source.head(201).equals(table)


@pytest.mark.parametrize(
    ("start", "repeated", "count"),
    [("", "a,", 20_000), ("a,b\n", "1", 5 << 20), ("", "#\n", 1 << 20)],
)
def test_text_past_a_limit_is_refused(start, repeated, count, opened):
    with pytest.raises(AgnzError, match=r"limit|over 50,000"):
        opened(start + repeated * count).read()


def test_an_empty_row_among_bare_measurements_keeps_its_place(opened):
    assert opened("w1,w2\n1.5,2.5\n,\n3.5,4.5\n").read()["w1"].to_pylist() == [1.5, None, 3.5]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("w1\n1.5\n", {"w1": [1.5]}),
        ("# name dec\na +10:00:00\n", {"name": ["a"], "dec": ["+10:00:00"]}),
        ("Three words here\n\nw1 w2\n1 2\n", {"w1": [1], "w2": [2]}),
        ("w1,w1\n1,2\n", {"w1_1": [1], "w1_2": [2]}),
        ("refs,x\na;b,1\nc;d,2\n", {"refs": ["a;b", "c;d"], "x": [1, 2]}),
        ("w1,w2,note\n1,2,a\n3,4\n", {"w1": [1, 3], "w2": [2, 4], "note": ["a", None]}),
        (",a\nx,b\ny,1\n", {"col1": ["x", "y"], "a": ["b", "1"]}),
        ("w1,w2\n", {"w1": [], "w2": []}),
        ("# w1 w2\n", {"w1": [], "w2": []}),
        (",w1\n0,1.5\n", {"col1": [0], "w1": [1.5]}),
        ("name,kind,1400\na,b,1.5\nc,d,2\n", {"name": ["a", "c"], "kind": ["b", "d"], "1400": [1.5, 2]}),
        ("name,flux,1400\na,2,1.5\n", {"name": ["a"], "flux": [2], "1400": [1.5]}),
        (
            "a,b,c,d,e\nx,,,,\ny,1,2,3,4\n",
            {"a": ["x", "y"], **{k: [None, v] for v, k in enumerate("bcde", 1)}},
        ),
        ("a,b\n--,--\n1,2\n", {"a": [None, 1], "b": [None, 2]}),
        ('size,n\n5",1\n6,2\n', {"size": ['5"', "6"], "n": [1, 2]}),
        ('# name  w1\n "3C  273" 8.5\n', {"name": ["3C  273"], "w1": [8.5]}),
        ("w1,id\n1.10,1.10\n", {"w1": [1.1], "id": ["1.10"]}),
        ("knot,w1\n1.1,2.5\n1.10,2.50\n", {"knot": ["1.1", "1.10"], "w1": [2.5, 2.5]}),
        ("a\tb c\n1\t2.5 3.5\n", {"a": [1], "b": [2.5], "c": [3.5]}),
        ("name\tW1 mag\n3C 273\t8.5\n", {"name": ["3C 273"], "W1 mag": [8.5]}),
        ('v,refs\n"(1.5, 2.0)","(1, 2)"\n', {"v": [[1.5, 2]], "refs": ["(1, 2)"]}),
        ("a;b\n1,5;2,5\nbad;3,5\n", {"a": ["1.5", "bad"], "b": [2.5, 3.5]}),
        ("n\tm w1\n1\t2 3.5\n4\t5\t6.5\n", {"n": [1, 4], "m": [2, 5], "w1": [3.5, 6.5]}),
        ("a;b\n1.209,5;1,5\n", {"a": [1209.5], "b": [1.5]}),
    ],
)
def test_small_layouts(content, expected, opened):
    assert opened(content).read().to_pydict() == expected


def test_vizier_units_and_descriptions(opened):
    table = opened(
        "#Column\tS\t(F6.1)\tFlux density\t[ucd=phot.flux]\n"
        "Name\tS\n \t10-3Jy\n----\t-----\nab  \t  1.5\ncd  \t     \n\n"
    ).read()
    assert table.to_pydict() == {"Name": ["ab", "cd"], "S": [1.5, None]}
    assert table.field("S").metadata == {
        b"unit": b"10-3Jy",
        b"description": b"Flux density",
        b"ucd": b"phot.flux",
    }
    assert unit_of(table.field("Name")) is None


def test_formulas_stay_text_and_names_stay_as_they_are(tmp_path):
    formulas = ["=1+1", "@SUM(A1)", "+cmd|'/c calc'!A0", "-2+3", "'=x", "-SUM(A1)"]
    names = ["-0012", "+27 04", "-00:30:12.5", "+05-12-003", "=", "-", "'quoted'", "a=b"]
    table = pa.table({"=name": formulas + names})
    write_table(table, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open() as file:
        assert [row[0] for row in csv.reader(file)] == ["'=name", *(f"'{cell}" for cell in formulas), *names]
    assert open_catalogue(tmp_path / "out.csv").read().equals(table)


@reusing_fixtures
@given(
    st.lists(
        st.tuples(st.text("ab,;\t|\"' #é\n"), st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False)),
        min_size=1,
        max_size=30,
    ),
    st.sampled_from(",;\t|"),
)
def test_agrees_with_the_csv_module(opened, tiny_blocks, rows, delimiter):
    rows = [(f"x{text}x", whole, real) for text, whole, real in rows]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("name", "id", "flux"), *rows])
    assert [tuple(row.values()) for row in opened(text.getvalue()).read().to_pylist()] == rows


@settings(reusing_fixtures, max_examples=300)
@given(
    st.lists(st.sampled_from([*'ab1,,;\t|"# \n\n\r-+.', "deg", "---", "1.5", "\ufeff", "\x00"]), max_size=30)
)
def test_any_text_is_read_consistently_or_refused(opened, pieces):
    try:
        source = opened("".join(pieces))
        table = source.read()
    except AgnzError:
        return
    table.validate(full=True)
    assert len(opened("".join(pieces)).read(source.names[-1:])) == len(table)
