"""A catalogue in one file or many, or in memory, read whole or in chunks."""

import glob
import os
import re
import shutil
import sys
import tempfile
import warnings
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from agnz.catalogue import cells, formats
from agnz.catalogue.convert import to_arrow
from agnz.catalogue.formats import TableFile
from agnz.catalogue.sample import merge_samples, sample_rows
from agnz.core.columns import (
    cell_layout,
    conform,
    distinct_names,
    empty_table,
    from_numpy,
    is_text,
    regroup,
    require_column,
    to_numpy,
    unit_of,
)
from agnz.core.errors import AgnzError
from agnz.core.files import PathLike
from agnz.core.threads import ordered_map

# Named and not imported, so that a run loads only the libraries of its own format.
_READERS = {name: f"{name}:open_{name}" for name in ("fits", "parquet", "hdf5", "votable")}
_READERS |= {name: f"documents:open_{name}" for name in ("ecsv", "excel", "latex")}
_READERS |= dict.fromkeys(("csv", "tsv", "text"), "text:open_text")
_READERS |= dict.fromkeys(("ipac", "mrt", "cds"), "documents:open_fixed_width")
_READERS["sextractor"] = "documents:open_with_astropy"
_SAMPLED_ROWS = 20_000_000


class Source:
    """The rows of a catalogue, in order. Made by `open_catalogue`; it can be pickled.

    Attributes
    ----------
    paths, names, schema, n_rows
        The files, the columns' names, their types and units, and the number of rows.
    meta
        What an agnz writer recorded in the first file; empty for any other file.
    keywords, comments
        The header's keywords on which all the files agree, and the first file's comments.
    notes
        Liberties taken in reading, to show to the user.
    """

    def __init__(self, files: Sequence[TableFile], paths: Sequence[Path] = (), **options: Any) -> None:
        self._files, self.paths, self._options = list(files), list(paths), options
        self.schema = _common_schema([file.schema for file in files], paths)
        self.names: list[str] = self.schema.names
        self.n_rows = sum(file.n_rows for file in files)
        self.meta, self.comments = files[0].meta, list(files[0].comments)
        self.keywords = {
            k: v for k, v in files[0].keywords.items() if all(f.keywords.get(k) == v for f in files)
        }
        self.notes = [
            f"{path}: {note}" for path, file in zip(paths, files, strict=False) for note in file.notes
        ]

    def __getstate__(self) -> dict[str, Any]:
        files = [replace(file, held=None) for file in self._files] if self.paths else self._files
        return {**self.__dict__, "_files": files}

    def chunks(
        self, rows: int, columns: Iterable[str] | None = None, start: int = 0, stop: int | None = None
    ) -> Iterator[pa.Table]:
        """Rows [start, stop) in tables of exactly `rows`, but for the last; one empty table if none."""
        if rows < 1:
            raise AgnzError(f"a chunk must have at least one row, not {rows}")
        schema = self._schema_of(columns)
        wanted = min(self.n_rows if stop is None else stop, self.n_rows) - start
        if wanted <= 0:
            return iter([empty_table(schema)])
        # With no columns wanted, one is still read, for the number of rows.
        tables = regroup(self._tables(schema or self._schema_of(self.names[:1]), start, wanted), rows)
        return tables if schema else (table.select([]) for table in tables)

    def read(self, columns: Iterable[str] | None = None) -> pa.Table:
        """Every row, in memory."""
        if columns is None and not self.paths and self.n_rows and (held := self._files[0].held):
            return conform(held, self.schema)
        return next(self.chunks(sys.maxsize, columns))

    def head(self, n: int) -> pa.Table:
        """The first rows."""
        return next(self.chunks(sys.maxsize, stop=n))

    def sample(self) -> pa.Table:
        """As `sample_rows` of the whole. Past 20 million rows, only the longest files are drawn from."""
        order = sorted(range(len(self._files)), key=lambda n: (-self._files[n].n_rows, self.paths[n : n + 1]))
        before = accumulate((self._files[n].n_rows for n in order), initial=0)
        return merge_samples(
            self._sample(n, self.schema)
            for n, rows in zip(order, before, strict=False)
            if rows < _SAMPLED_ROWS
        )

    def file_samples(self, columns: Iterable[str]) -> Iterator[tuple[Path, pa.Table]]:
        """A sample of these columns from each file."""
        schema = self._schema_of(columns)
        return ((path, self._sample(number, schema)) for number, path in enumerate(self.paths))

    def _sample(self, number: int, schema: pa.Schema) -> pa.Table:
        rows = max(formats.piece_rows(8 * len(schema)), 8192)
        pieces = regroup(self._file_tables(number, schema, 0), rows)
        samples = ordered_map(sample_rows, pieces, at_most=formats.READING_THREADS)
        return merge_samples(chain([empty_table(schema)], samples))

    def _schema_of(self, names: Iterable[str] | None) -> pa.Schema:
        if names is None:
            return self.schema
        present = set(self.names)
        spelt = dict.fromkeys(name if name in present else require_column(self.names, name) for name in names)
        return pa.schema(map(self.schema.field, spelt))

    def _tables(self, schema: pa.Schema, start: int, wanted: int) -> Iterator[pa.Table]:
        for number, file in enumerate(self._files):
            for table in self._file_tables(number, schema, start) if start < file.n_rows else ():
                yield table[:wanted]
                if (wanted := wanted - len(table)) <= 0:
                    return
            start = max(start - file.n_rows, 0)

    def _file_tables(self, number: int, schema: pa.Schema, start: int) -> Iterator[pa.Table]:
        file = self._files[number]
        stored = pa.schema(
            [field for field in schema if field.name not in file.constants] or [file.schema[0]]
        )
        # Another file may have called for text where this one has numbers, whose spelling must be kept.
        is_retyped = any(
            is_text(field.type) and file.schema.field(field.name).type != field.type for field in stored
        )
        with _reading(self.paths[number]) if self.paths else nullcontext():
            if file.read and (file.held is None or is_retyped):
                tables = file.read(stored, start)
            else:
                held: pa.Table = file.held
                if held is None:
                    held = _open_file(self.paths[number], **self._options).held
                tables = [held[start:]]
            for table in tables:
                for name, value in file.constants.items():
                    table = table.append_column(name, pa.repeat(value, len(table)))
                yield conform(table, schema)


def open_catalogue(source: Any, *, hdu: int | str | None = None, format: str | None = None) -> Source:
    """Open a catalogue, to read it whole or in chunks. Blank and masked cells become nulls.

    Parameters
    ----------
    source
        A file, a list of files, a wildcard, a directory, `-` for standard input, or a table in memory.
    hdu
        The table, by number or name, in a file that holds several; or write `file.fits[2]`.
    format
        The format's name. By default it is recognised from the content.
    """
    if isinstance(source, Source):
        return source
    places = (
        list(source)
        if isinstance(source, list | tuple | set | Iterator) and not hasattr(source, "schema")
        else [source]
    )
    if not all(isinstance(place, str | os.PathLike) for place in places):
        table = to_arrow(source if places[0] is source else places)
        if (names := distinct_names(table.schema.names)) != table.schema.names:
            table = table.rename_columns(names)
        return Source([TableFile(table.schema, len(table), held=table)])
    if (format := format and format.lower()) and format not in formats.READABLE:
        raise AgnzError(f"unknown format {format!r}; the formats are {', '.join(formats.READABLE)}")
    place = os.fspath(places[0]) if len(places) == 1 else ""
    if place == "-" or Path(place).is_fifo():
        return _spooled(place, hdu=hdu, format=format)
    picked = re.fullmatch(r"(.+)\[([^][]+)\]", place)
    if picked and hdu is None and Path(picked[1]).is_file() and not Path(place).exists():
        places, hdu = [picked[1]], picked[2]
    options: dict[str, Any] = {
        "hdu": int(hdu) if isinstance(hdu, str) and hdu.isdecimal() else hdu,
        "format": format,
    }
    paths, files, room = find_files(places, format), [], formats.KEPT_BYTES
    for path, constants in zip(paths, _partition_values(places, paths), strict=True):
        file = _open_file(path, **options)
        room -= file.held.get_total_buffer_size() if file.held else 0
        file.held = file.held if room > 0 or len(paths) == 1 else None
        file.constants = {name: value for name, value in constants.items() if name not in file.schema.names}
        file.schema = pa.schema(
            [*file.schema, *((name, value.type) for name, value in file.constants.items())]
        )
        files.append(file)
    return Source(files, paths, **options)


def as_arrow(table: Any) -> pa.Table:
    """An Arrow table from Astropy, pandas, polars, a dict of columns, a structured array, or a path.

    A dict of scalars is one row, and a named pandas index becomes a column. Masked cells become nulls.
    The original is never modified, and memory is shared where possible.
    """
    return open_catalogue(table).read()


def _spooled(place: str, **options: Any) -> Source:
    """A stream can be read only once, so it is kept in a temporary file while its Source lives."""
    with ExitStack() as cleanup:
        path = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="agnz-")), "standard-input")
        with (
            nullcontext(sys.stdin.buffer) if place == "-" else Path(place).open("rb") as stream,
            path.open("wb") as copy,
        ):
            shutil.copyfileobj(stream, copy)
        source = open_catalogue(path, **options)
        weakref.finalize(source, cleanup.pop_all().close)
        return source


def _open_file(path: Path, hdu: int | str | None, format: str | None) -> TableFile:
    # Astropy warns of every departure from a standard, such as `nanomaggies`, which does no harm here.
    with _reading(path), warnings.catch_warnings(action="ignore"):
        format = format or formats.input_format(path)
        if hdu not in (None, 1) and format not in ("fits", "hdf5", "votable", "excel", "latex"):
            raise AgnzError(f"{path} holds only one table, so it has no table {hdu}")
        file = resolve_name(f"agnz.catalogue.{_READERS[format]}")(path, format, hdu)
    # Astropy saves the mask of a column x as a column x.mask.
    names = set(file.schema.names)
    masks = {
        field.name: field
        for field in file.schema
        if field.name.endswith(".mask")
        and field.name[:-5] in names
        and cell_layout(field.type)[0] == pa.bool_()
    }
    if masks and file.read and file.held is None:
        schema = pa.schema(field for field in file.schema if field.name not in masks)
        return replace(file, schema=schema, read=partial(_read_masked, file.read, masks))
    return file


def _read_masked(read: Any, masks: dict[str, pa.Field], schema: pa.Schema, start: int) -> Iterator[pa.Table]:
    masked = [name for name in schema.names if f"{name}.mask" in masks]
    for table in read(pa.schema([*schema, *(masks[f"{name}.mask"] for name in masked)]), start):
        for name in masked:
            column = from_numpy(to_numpy(table[name])[0], mask=to_numpy(table[f"{name}.mask"])[0])
            table = table.set_column(table.schema.get_field_index(name), name, column)
        yield table


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Name the file in whatever a parser raises, which for a damaged file can be anything."""
    try:
        yield
    except AgnzError as error:
        raise AgnzError(str(error) if str(path) in str(error) else f"{path}: {error}") from None
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 10]
        raise AgnzError(
            f"{path} is damaged, or is not UTF-8 text (near {near!r}); save it as UTF-8"
        ) from None
    except Exception as error:
        reason = " ".join(str(error).split())[:300] or type(error).__name__
        raise AgnzError(f"cannot read {path}, which may be damaged or incomplete: {reason}") from error


def find_files(places: Iterable[PathLike], format: str | None = None) -> list[Path]:
    """Files in the order given, with each directory and wildcard expanded in natural order."""
    files: list[Path] = []
    for place in places:
        if (path := Path(place).expanduser()).is_dir():
            files += _catalogue_in(path, format)
        elif path.exists():
            files.append(path)
        elif found := glob.glob(str(path)):  # noqa: PTH207
            files += find_files(sorted(found, key=_natural_order), format)
        else:
            raise AgnzError(f"{place} does not exist")
    if not files:
        raise AgnzError("no input file was given")
    return files


def _natural_order(path: PathLike) -> list[str | int]:
    """So that part-2 comes before part-10."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", str(path)))]


def _catalogue_in(directory: Path, format: str | None) -> list[Path]:
    # A HATS collection also holds margins and indexes, and its catalogue a thumbnail: all repeat its rows.
    if (collection := directory / "collection.properties").is_file():
        main = re.search(r"(?m)^hats_primary_table_url *= *(.*\S)", collection.read_text())
        directory /= Path(main[1]).name if main else ""
    pixels = [*directory.glob("dataset/Norder=*/"), *directory.glob("Norder=*/")]
    by_format: dict[str | None, list[Path]] = {}
    for folder, folders, names in chain.from_iterable(top.walk() for top in pixels or [directory]):
        folders[:] = [name for name in folders if not name.startswith((".", "_")) or "=" in name]
        for name in names:
            if not name.lower().startswith((".", "_", "~$", "readme")):
                by_format.setdefault(formats.named_format(name), []).append(folder / name)
    if not (found := [name for name in by_format if name is not None and format in (None, name)]):
        raise AgnzError(f"{directory} holds no {format or 'catalogue'} files")
    # Workbooks and papers lie about in many folders of tables.
    found = [name for name in found if name not in ("excel", "latex")] or found
    if len(found) > 1:
        raise AgnzError(
            f"{directory} holds files of several formats ({', '.join(sorted(found))}); "
            f"name the ones to read, as in {directory}/*{by_format[found[0]][0].suffix}"
        )
    return sorted(by_format[found[0]], key=_natural_order)


def _partition_values(places: Iterable[PathLike], paths: list[Path]) -> list[dict[str, pa.Scalar]]:
    """The cells that Hive keeps in folder names such as `field=3`, below the folder that was named."""
    folders = [path.absolute().parent for path in paths]
    named = [Path(place).expanduser().absolute() for place in places]
    depth = len(Path(os.path.commonpath([*folders, *filter(Path.is_dir, named)])).parts)
    found = [
        dict(unquote(part).split("=", 1) for part in one.parts[depth:] if "=" in part) for one in folders
    ]
    values = {}
    for name in dict.fromkeys(
        name for pairs in found for name in pairs if name not in ("Norder", "Dir", "Npix")
    ):
        texts = [pairs.get(name, "").replace("__HIVE_DEFAULT_PARTITION__", "") for pairs in found]
        values[name] = cells.infer(from_numpy(texts), frozenset(cells.TYPES))[1]
    return [{name: column[number] for name, column in values.items()} for number in range(len(paths))]


def _common_schema(schemas: Sequence[pa.Schema], paths: Sequence[Path]) -> pa.Schema:
    """The first schema, widened to hold them all. A column with no value anywhere is float64."""
    fields = list(schemas[0])
    for schema, path in zip(schemas[1:], paths[1:], strict=True):
        if schema.equals(schemas[0], check_metadata=True):
            continue
        if odd := ", ".join(sorted(set(schema.names) ^ set(schemas[0].names))[:8]):
            raise AgnzError(f"{path} and {paths[0]} differ in the columns {odd}; run them separately")
        fields = [_wider(field, schema.field(field.name), path, paths[0]) for field in fields]
    for number, field in enumerate(fields):
        kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        kind = (
            pa.float64() if pa.types.is_null(kind) else pa.string() if pa.types.is_string_view(kind) else kind
        )
        fields[number] = field.with_type(kind).with_nullable(True)
    return pa.schema(fields)


def _wider(field: pa.Field, other: pa.Field, path: Path, first: Path) -> pa.Field:
    was, now = unit_of(field) or "no unit", unit_of(other) or "no unit"
    if pa.types.is_null(field.type) and not unit_of(field):
        return other
    if was == now or pa.types.is_null(other.type):
        if field.type != other.type and (is_text(field.type) or is_text(other.type)):
            return field.with_type(pa.string())
        if {field.type, other.type} == {pa.int64(), pa.uint64()}:
            return field.with_type(pa.uint64())
        with suppress(pa.ArrowException):
            return pa.unify_schemas([pa.schema([field]), pa.schema([other])], promote_options="permissive")[0]
        was, now = field.type, other.type
    raise AgnzError(f"column {field.name} is in {now} in {path} but in {was} in {first}; run them separately")
