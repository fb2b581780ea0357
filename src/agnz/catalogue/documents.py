"""Tables whose headers or cells a library parses: ECSV, IPAC, CDS, SExtractor, LaTeX and Excel."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from agnz.catalogue import formats
from agnz.catalogue.convert import parse_astropy_header, to_arrow
from agnz.catalogue.formats import META_KEY, TableFile, check_size, choose_table, parse_meta
from agnz.catalogue.text import TextRows, text_start
from agnz.catalogue.text_header import TextLayout, find_layout, first_lines
from agnz.core.columns import distinct_names, make_field
from agnz.core.errors import AgnzError

# A command's argument, with braces up to three deep inside it.
_ARGUMENT = r"\{" + r"(?:[^{}]|\{" * 3 + r"[^{}]*+" + r"\})*+" * 3 + r"\}"
# What a paper's table says in LaTeX, and the same as plain text, in the order of replacing.
_LATEX = {
    r"\\(?:tablenotemark|footnotemark|tablefootmark|textsuperscript|phantom)\{[^}]*\}|\^\{?[a-z*,]+\}?": "",
    r"\\(?:nodata|[lc]?dots)|^-+$": "",
    r"\\pm": "±",
    r"\\mu ?": "u",
    r"\$?\s*\\times\s*10\^": "e",
    r"\\[,;! ]|~": " ",
    r"\\(?:text|math)?(?:rm|bf|it|tt|sc)\b|\\(?:text|colhead|ph[nds])\b|(?<!\\)[${}]|\\(?=[&_%#])": "",
    r"^\s*-- ?(?=\d)": "-",
}


def open_ecsv(path: Path, format: str, hdu: int | str | None) -> TableFile:
    """Astropy parses each cell in Python, so it is left only the files with vectors or objects."""
    opener = partial(formats.open_bytes, path)
    lines = first_lines(text_start(opener))
    if not (header := next((line for line in lines if not line.is_comment), None)):
        raise ValueError("it has no line of column names")
    yaml = [
        line.text.lstrip()[2:] for line in lines[1 : lines.index(header)] if not line.text.startswith("##")
    ]
    document = parse_astropy_header(yaml)
    entries, delimiter, meta = document["datatype"], document.get("delimiter", " "), document["meta"] or {}
    if "__serialized_columns__" in meta or not all(
        "subtype" not in entry
        and re.fullmatch(r"string|bool|float(32|64)|u?int\d+", entry.get("datatype", ""))
        for entry in entries.values()
    ):
        return open_with_astropy(path, format, hdu)
    if delimiter not in (" ", ",") or distinct_names(header.cells(delimiter)) != list(entries):
        raise ValueError("its column names differ from those that its header declares")
    check_size(columns=len(entries))
    schema = pa.schema(
        make_field(name, pa.type_for_alias(entry["datatype"]), entry.get("unit"), entry.get("description"))
        for name, entry in entries.items()
    )
    file = TextRows(opener, TextLayout(schema, header.end, delimiter)).survey()
    return replace(file, meta=parse_meta(meta.get(META_KEY)))


def open_with_astropy(path: Path, format: str, hdu: int | str | None) -> TableFile:
    from astropy.io import ascii

    table = ascii.read(
        re.split(r"\r\n?|\n", formats.whole_content(path).decode("utf-8-sig")), format=format, guess=False
    )
    held = to_arrow(table)
    return TableFile(held.schema, len(held), held=held, meta=parse_meta(table.meta.get(META_KEY)))


def open_fixed_width(path: Path, format: str, hdu: int | str | None) -> TableFile:
    """IPAC and CDS tables. Astropy finds the columns, and the rows are streamed."""
    from astropy.io import ascii

    opener = partial(formats.open_bytes, path)
    start = text_start(opener)
    if format == "cds":
        reader, header = ascii.get_reader(ascii.Cds, readme=str(path.with_name("ReadMe"))), ""
        reader.data.table_name = path.name.removesuffix(".gz")
    else:
        reader = ascii.get_reader(ascii.Ipac if format == "ipac" else ascii.Mrt)
        found = re.match(
            r"(?:\s*^[\\|].*)*" if format == "ipac" else r"(?s:.*)^(?:-{6,}|={6,})\s*?$", start, re.M
        )
        header = found[0] if found else ""
    reader.header.get_cols(header.splitlines())
    stated = re.findall(r"(?m)^\\(\w+) *= *(['\"]?)(.*?)\2\s*$", header)
    keywords = {key: value for key, _, value in stated}
    described = parse_meta(keywords.get(formats.DESCRIPTIONS_KEY))
    fields, spans, columns = [], [], reader.header.cols
    check_size(columns=len(columns), row_bytes=max(column.end for column in columns))
    for name, column in zip(distinct_names([column.name for column in columns]), columns, strict=True):
        kinds = {ascii.FloatType: pa.float64(), ascii.IntType: pa.int64()}
        unit = str(getattr(column, "unit", None) or "")
        description = str(described.get(name) or getattr(column, "description", None) or "")
        fields.append(make_field(name, kinds.get(column.type, pa.string()), unit, description))
        blanks = [blank for blank, _, *named in reader.data.fill_values if column.name in named]
        spans.append((column.start, column.end, blanks))
    # An archive pads every row to the full width. By hand, the last column need only begin.
    shortest = 0 if format != "ipac" else spans[-1][1] if "RowsRetrieved" in keywords else spans[-1][0] + 1
    layout = TextLayout(pa.schema(fields), len(header), spans=spans, shortest_line=shortest)
    file = TextRows(opener, layout).survey()
    if (claimed := keywords.get("RowsRetrieved", "").strip()).isdecimal() and int(claimed) > file.n_rows:
        raise AgnzError(
            f"its header states {int(claimed):,} rows but it holds {file.n_rows:,}, so it seems to be "
            "cut short; download it again or, if you removed rows, delete the line with RowsRetrieved"
        )
    return replace(file, meta=parse_meta(keywords.get(META_KEY)), keywords=keywords)


def open_excel(path: Path, format: str, hdu: int | str | None) -> TableFile:
    from python_calamine import CalamineError, CalamineWorkbook

    content = io.BytesIO(formats.whole_content(path))
    if zipfile.is_zipfile(content):
        check_size(whole_bytes=sum(member.file_size for member in zipfile.ZipFile(content).infolist()))
    content.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(content)
    except CalamineError:
        raise AgnzError(
            f"{path} is a zip archive or a damaged spreadsheet; unpack it, or save it as CSV"
        ) from None
    sheets = [(number, name, book.get_sheet_by_name(name)) for number, name in enumerate(book.sheet_names, 1)]
    sheets.sort(key=lambda one: -one[2].height * one[2].width)  # a sheet of notes often comes first
    sheet, notes = choose_table(path, [one for one in sheets if one[2].height], hdu)
    # A spreadsheet holds every number as a float, of which 15 digits count.
    return _from_rows(
        ([f"{c:.15g}" if isinstance(c, float) else c for c in row] for row in sheet.iter_rows()), notes
    )


def open_latex(path: Path, format: str, hdu: int | str | None) -> TableFile:
    from astropy.io.ascii.latex import LatexSplitter

    text = re.sub(r"(?<!\\)%.*", "", formats.whole_content(path).decode("utf-8-sig"))
    text = re.sub(r"\\(?:hline|tableline|(?:top|mid|bottom)rule|end(?:first)?(?:head|foot))\b", "", text)
    text = re.sub(
        r"\\(?:cline|cmidrule(?:\(\w*\))?|noalign|label|caption|tablecaption)" + _ARGUMENT, "", text
    )
    plain = (
        rf"\\begin\{{(?:super)?(?:tabular\*?|longtable)\}}(?:\[\w\])?(?:{_ARGUMENT})+(?P<rows>.*?)\\end\{{"
    )
    deluxe = rf"\\tablehead\s*(?P<head>{_ARGUMENT}).*?\\startdata(?P<data>.*?)\\enddata"
    bodies = [
        found["rows"] or rf"{found['head'][1:-1]}\\{found['data']}"
        for found in re.finditer(f"(?s){plain}|{deluxe}", text)
    ]
    body, notes = choose_table(path, [(number, "", body) for number, body in enumerate(bodies, 1)], hdu)
    body = re.sub(r"\\multicolumn\{(\d\d?)\}" + _ARGUMENT, lambda found: "&" * (int(found[1]) - 1), body)
    lines = [
        " ".join(line.split()) + r"\\" for line in re.split(r"\\\\(?:\[[\d.]+\w\w\])?", body) if "&" in line
    ]
    rows = [[_plain_text(cell) for cell in row] for row in LatexSplitter()(lines)]
    rows = [row for row in rows if row != [f"({number + 1})" for number in range(len(row))]]
    # A column of `value ± error` becomes two, with VizieR's name for the error.
    for n in sorted({n for row in rows[1:] for n, cell in enumerate(row) if "±" in cell}, reverse=True):
        start = next(at for at, row in enumerate(rows) if re.search(r"\d *±", "".join(row[n : n + 1])))
        for at, row in enumerate(rows):
            value, _, error = "".join(row[n : n + 1]).partition("±")
            is_name = at < start and re.match(r"[A-Za-z]", value)
            row[n : n + 1] = [
                value,
                f"e_{value}" if is_name else value if value.startswith(("(", "[")) else error,
            ]
    return _from_rows(rows, notes)


def _plain_text(cell: str) -> str:
    for pattern, replacement in _LATEX.items():
        cell = re.sub(pattern, replacement, cell)
    return cell.strip()


def _from_rows(rows: Iterable[Sequence[Any]], notes: list[str]) -> TableFile:
    """By way of CSV, so that titles, units and types are understood as they are there."""
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    opener = partial(io.BytesIO, text.getvalue().encode())
    file = TextRows(opener, find_layout(text_start(opener), ",")).survey()
    return replace(file, notes=[*file.notes, *notes])
