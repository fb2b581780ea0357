"""qp's "interp" ensembles in HDF5 and FITS, written and read in chunks without qp itself.

In memory a chunk is a table whose column `yvals` holds the densities; its other columns are qp's `ancil`.
"""

import json
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from agnz.catalogue import open_catalogue
from agnz.core.arrays import Floats
from agnz.core.columns import floats, make_table, values, whole
from agnz.core.errors import AgnzError, require

Write = Callable[[pa.Table], None]
_FITS_BLOCK = 2880
_HDF5_CHUNK_ROWS = 256


def _arrays(chunk: pa.Table) -> tuple[Floats, dict[str, Any]]:
    density = whole(chunk["yvals"])
    ancil = {name: values(chunk[name]) for name in chunk.schema.names if name != "yvals"}
    return values(density.flatten()).reshape(len(chunk), density.type.list_size), ancil


def _qp_meta(grid: Floats) -> dict[str, Any]:
    return {"pdf_name": np.array([b"interp"]), "pdf_version": np.array([0]), "xvals": grid[None]}


@contextmanager
def write_hdf5(path: Path, grid: Floats, meta: dict[str, Any]) -> Iterator[Write]:
    """All on a thread of its own: h5py swallows a Ctrl-C that lands in one of its callbacks."""
    stack = ExitStack()
    with ThreadPoolExecutor(1) as thread:
        try:
            write = thread.submit(stack.enter_context, _hdf5_writer(path, grid, meta)).result()
            yield lambda chunk: thread.submit(write, chunk).result()
        finally:
            thread.submit(stack.close).result()


@contextmanager
def _hdf5_writer(path: Path, grid: Floats, meta: dict[str, Any]) -> Iterator[Write]:
    h5py = require("h5py", "qp")

    def write(chunk: pa.Table) -> None:
        density, ancil = _arrays(chunk)
        for name, data in {"data/yvals": density, **{f"ancil/{n}": a for n, a in ancil.items()}}.items():
            if name not in file:
                row = data.shape[1:]
                chunks = (_HDF5_CHUNK_ROWS, *row)
                file.create_dataset(name, (0, *row), data.dtype, maxshape=(None, *row), chunks=chunks)
            dataset = file[name]
            start = len(dataset)
            dataset.resize(start + len(data), axis=0)
            dataset[start:] = data

    # With no cache, a full disk fails the write itself and not, beyond recovery, the closing of a dataset.
    with path.open("w+b") as stream, h5py.File(stream, "w", rdcc_nbytes=0) as file:
        file.attrs["agnz"] = json.dumps(meta)
        for name, data in _qp_meta(grid).items():
            file[f"meta/{name}"] = data
        yield write


class _FitsTable:
    """A binary table at the end of an open file. Its header gains the number of rows in `finish`."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file, self._name, self._start, self._n_rows = file, name, file.tell(), 0
        self._header: Any = None

    def write(self, columns: dict[str, Any]) -> None:
        from astropy.io import fits

        layout = [(name, data.dtype.newbyteorder(">"), data.shape[1:]) for name, data in columns.items()]
        rows = np.empty(len(next(iter(columns.values()))), layout)
        for name, data in columns.items():
            rows[name] = data
        if self._header is None:
            self._header = fits.BinTableHDU(rows[:0], name=self._name).header
            self._file.write(self._header.tostring().encode())
        self._file.write(rows.view(np.uint8).data)
        self._n_rows += len(rows)

    def finish(self) -> None:
        self._file.write(bytes(-self._file.tell() % _FITS_BLOCK))
        end = self._file.tell()
        self._header["NAXIS2"] = self._n_rows
        self._file.seek(self._start)
        self._file.write(self._header.tostring().encode())
        self._file.seek(end)


@contextmanager
def write_fits(path: Path, grid: Floats, meta: dict[str, Any]) -> Iterator[Write]:
    from astropy.io import fits

    def write(chunk: pa.Table) -> None:
        density, others = _arrays(chunk)
        data.write({"yvals": density})
        ancil.write(others)

    with path.open("wb") as file, tempfile.TemporaryFile(dir=path.parent) as spool:
        primary = fits.PrimaryHDU().header
        # In hexadecimal, because Astropy alters long strings that hold quotes or spaces.
        primary["AGNZMETA"] = json.dumps(meta).encode().hex()
        file.write(primary.tostring().encode())
        description = _FitsTable(file, "META")
        description.write(_qp_meta(grid))
        description.finish()
        data, ancil = _FitsTable(file, "DATA"), _FitsTable(spool, "ANCIL")
        yield write
        data.finish()
        ancil.finish()
        spool.seek(0)
        shutil.copyfileobj(spool, file)


class QpFile(ABC):
    """An ensemble on disk. If agnz did not write it, `meta` is empty and chunks lack `z_median`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            kind, grid, self.n_rows, meta = self._describe()
            self.grid, self.meta = np.ravel(grid).astype(float), json.loads(meta or "{}")
        except (KeyError, IndexError, OSError, TypeError, ValueError) as error:
            raise AgnzError(f"cannot read {path} as a p(z) file of qp's type interp: {error}") from None
        if kind != "interp":
            raise AgnzError(f"{path} is a qp ensemble of type {kind}; convert it to interp with qp")

    @abstractmethod
    def _describe(self) -> tuple[str, Floats, int, str | bytes]:
        """qp's name for the type, the grid, the number of rows, and agnz's record as JSON."""

    @abstractmethod
    def chunks(self, rows: int) -> Iterator[pa.Table]: ...


class Hdf5File(QpFile):
    def _describe(self) -> tuple[str, Floats, int, str | bytes]:
        with require("h5py", "qp").File(self._path) as file:
            kind = file["meta/pdf_name"][0].decode()
            return kind, file["meta/xvals"][:], len(file["data/yvals"]), file.attrs.get("agnz", "")

    def chunks(self, rows: int) -> Iterator[pa.Table]:
        with require("h5py", "qp").File(self._path) as file:
            stored = {"yvals": file["data/yvals"]} | (
                {"z_median": file["ancil/z_median"]} if self.meta else {}
            )
            for start in range(0, max(self.n_rows, 1), rows):
                yield make_table({n: (data[start : start + rows], None, None) for n, data in stored.items()})


class FitsFile(QpFile):
    def _describe(self) -> tuple[str, Floats, int, str | bytes]:
        from astropy.io import fits

        description = open_catalogue(self._path, hdu="META").read(["pdf_name", "xvals"])
        n_rows = open_catalogue(self._path, hdu="DATA").n_rows or 0
        meta = bytes.fromhex(fits.getheader(self._path).get("AGNZMETA", ""))
        return description[0][0].as_py(), floats(description[1]), n_rows, meta

    def chunks(self, rows: int) -> Iterator[pa.Table]:
        densities = open_catalogue(self._path, hdu="DATA").chunks(rows, ["yvals"])
        if not self.meta:
            return densities
        medians = open_catalogue(self._path, hdu="ANCIL").chunks(rows, ["z_median"])
        return (one.append_column("z_median", two[0]) for one, two in zip(densities, medians, strict=True))
