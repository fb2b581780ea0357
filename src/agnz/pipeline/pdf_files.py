"""Files of p(z): a qp ensemble on a grid (.hdf5, .fits), or compact quantiles (.parquet)."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from agnz.catalogue import input_format, open_catalogue
from agnz.catalogue.formats import Meta, Write
from agnz.catalogue.source import find_files
from agnz.catalogue.writer import writer_into
from agnz.core.arrays import Floats
from agnz.core.columns import floats, make_table, to_numpy
from agnz.core.errors import AgnzError, option, require
from agnz.core.files import PathLike, atomic_path
from agnz.core.threads import ordered_map
from agnz.models import CHUNK_ROWS, Prediction, Predictor
from agnz.pipeline.resume import require_finished
from agnz.redshift import QuantilePDF, RedshiftPDF
from agnz.redshift.quantiles import LEVELS

PDF_FORMAT = 1
DEFAULT_STEP = 0.01
MOST_GRID_POINTS = 3001
_GRID_BLOCK_ROWS = 512
_HDF5_CHUNK_ROWS = 256
_COMPACT = (".parquet", ".pq")

# Each thread holds a chunk's p(z), so by default only as many work as fit well within 1 GB.
map_chunks = partial(ordered_map, at_most=6)


def density_on_grid(pdf: RedshiftPDF, grid: Floats) -> Floats:
    """(n, m) float32: the mean density around each point, so that no narrow peak falls between two."""
    edges = np.concatenate([grid[:1], (grid[1:] + grid[:-1]) / 2, grid[-1:]])
    density = np.empty((len(pdf), len(grid)), np.float32)
    for start in range(0, len(pdf), _GRID_BLOCK_ROWS):
        block = slice(start, start + _GRID_BLOCK_ROWS)
        np.divide(pdf[block].bin_probabilities(edges, exact=False), np.diff(edges), out=density[block])
    return density


def redshift_grid(z_range: tuple[float, float], step: float | None) -> Floats:
    """Evenly spaced points from end to end of the range, `step` apart or a little less."""
    low, high = z_range
    finest = (high - low) / (MOST_GRID_POINTS - 1)
    step = max(DEFAULT_STEP, finest) if step is None else step
    if not finest <= step <= high - low:
        raise AgnzError(
            f"{option('pdf_step')} must lie between {finest:.3g} and {high - low:g} here, not {step:g}"
        )
    return np.linspace(low, high, int(np.ceil((high - low) / step - 1e-6)) + 1)


def row_summaries(prediction: Prediction, *, with_classes: bool = True) -> dict[str, Any]:
    """What is stored beside each p(z). The median lets a reader check that rows still match the result's."""
    origin = prediction.origin
    classes = origin.model.classes if isinstance(origin, Predictor) else prediction.meta.get("classes", ())
    names = {"z_median": "z_median", "zmode": "z_peak", "quality_flags": "quality_flags"}
    names |= {f"p_{name}": f"p_{name}" for name in classes if with_classes}
    return {name: prediction.arrow[column] for name, column in names.items()}


@dataclass(frozen=True)
class PdfStorage:
    """How p(z) is stored: on `grid`, or as quantiles if that is None."""

    suffix: str
    grid: Floats | None

    @classmethod
    def choose(cls, suffix: str, z_range: tuple[float, float] | None, step: float | None) -> PdfStorage:
        suffix = suffix.lower()
        if z_range is None:
            raise AgnzError(f"this model has no p(z) to write; drop {option('pdf')}, or use xdqsoz or quasar")
        if suffix in _COMPACT:
            if step is not None:
                raise AgnzError(
                    f"{option('pdf_step')} sets the grid of a .hdf5 or .fits file; the compact form has none"
                )
            return cls(suffix, None)
        if suffix not in (".hdf5", ".fits"):
            raise AgnzError("a p(z) file's name must end in .parquet (compact), or .hdf5 or .fits (for qp)")
        if suffix == ".hdf5":
            require("h5py", "qp")
        return cls(suffix, redshift_grid(z_range, step))

    def encode(self, prediction: Prediction) -> pa.Table:
        assert prediction.pdf is not None
        columns = row_summaries(prediction, with_classes=self.grid is not None)
        if self.grid is None:
            columns["z_quantiles"] = QuantilePDF.from_pdf(prediction.pdf).quantiles
        else:
            columns["yvals"] = density_on_grid(prediction.pdf, self.grid)
        return make_table({name: (data, None, None) for name, data in columns.items()})

    @contextmanager
    def writer(self, draft: Path, meta: dict[str, Any]) -> Iterator[Write]:
        """Yield a function that appends what `encode` returns, to be called at least once."""
        meta = {**meta, "pdf_format": PDF_FORMAT}
        if self.grid is None:
            record = {**meta, "levels": LEVELS.tolist()}
            with draft.open("wb") as file, writer_into(file, "parquet", record, draft.parent) as writer:
                yield writer.write
        else:
            open_qp = _write_qp_hdf5 if self.suffix == ".hdf5" else _write_qp_fits
            with open_qp(draft, self.grid, meta) as write:
                yield write


def _qp_description(grid: Floats) -> dict[str, Any]:
    return {"pdf_name": np.array([b"interp"]), "pdf_version": np.array([0]), "xvals": grid[None]}


@contextmanager
def _write_qp_hdf5(path: Path, grid: Floats, meta: Meta) -> Iterator[Write]:
    """All on a thread of its own: h5py swallows a Ctrl-C that lands in one of its callbacks."""

    def start() -> Any:
        # With no cache, a full disk fails the write itself and not, beyond recovery, a dataset's closing.
        file = stack.enter_context(h5py.File(stack.enter_context(path.open("w+b")), "w", rdcc_nbytes=0))
        file.attrs["agnz"] = json.dumps(meta)
        file.create_group("meta").update(_qp_description(grid))
        return file

    def append(chunk: pa.Table) -> None:
        for name, column in zip(chunk.schema.names, chunk.columns, strict=True):
            data, name = to_numpy(column)[0], "data/yvals" if name == "yvals" else f"ancil/{name}"
            if name not in file:
                row = data.shape[1:]
                file.create_dataset(
                    name, (0, *row), data.dtype, maxshape=(None, *row), chunks=(_HDF5_CHUNK_ROWS, *row)
                )
            first = len(dataset := file[name])
            dataset.resize(first + len(data), axis=0)
            dataset[first:] = data

    h5py, stack = require("h5py", "qp"), ExitStack()
    with ThreadPoolExecutor(1) as thread:
        try:
            file = thread.submit(start).result()
            yield lambda chunk: thread.submit(append, chunk).result()
        finally:
            thread.submit(stack.close).result()


@contextmanager
def _write_qp_fits(path: Path, grid: Floats, meta: Meta) -> Iterator[Write]:
    """The tables META, DATA and ANCIL. The last waits in a file of its own until DATA is complete."""
    from astropy.io import fits

    from agnz.catalogue.fits import write_fits

    def append(chunk: pa.Table) -> None:
        pieces = {"DATA": (file, chunk.select(["yvals"])), "ANCIL": (spool, chunk.drop_columns("yvals"))}
        for name, (target, table) in pieces.items():
            if name not in writers:
                writers[name] = tables.enter_context(write_fits(target, table.schema, {}, name))
            writers[name](table)

    writers: dict[str, Write] = {}
    with path.open("w+b") as file, tempfile.TemporaryFile(dir=path.parent) as spool:
        primary = fits.PrimaryHDU().header
        # In hexadecimal, because Astropy alters long strings that hold quotes or spaces.
        primary["AGNZMETA"] = json.dumps(meta).encode().hex()
        file.write(primary.tostring().encode())
        description = make_table({name: (data, None, None) for name, data in _qp_description(grid).items()})
        with write_fits(file, description.schema, {}, "META") as write:
            write(description)
        with ExitStack() as tables:
            yield append
        spool.seek(0)
        shutil.copyfileobj(spool, file)


def _qp_grid(path: Path) -> Floats:
    description = open_catalogue(path, hdu="meta").read()
    if (kind := description["pdf_name"][0].as_py()) != "interp":
        raise AgnzError(f"it is an ensemble of type {kind}; convert it with qp")
    return floats(description["xvals"])[0]


def _qp_record(path: Path) -> Meta:
    """Empty if agnz did not write the file."""
    if input_format(path) == "hdf5":
        with require("h5py", "qp").File(path) as file:
            return dict(json.loads(file.attrs.get("agnz", "{}")))
    from astropy.io import fits

    return dict(json.loads(bytes.fromhex(fits.getheader(path).get("AGNZMETA", "")) or "{}"))


class PdfFile:
    """A p(z) file, or a directory of parts. `decode` turns each of its `chunks` into a batch of p(z)."""

    def __init__(self, path: PathLike) -> None:
        self.path, paths = path, find_files([path])
        require_finished(paths)
        self._grid, self._medians = None, None
        if input_format(paths[0]) in ("fits", "hdf5"):
            try:
                self._grid, *others = map(_qp_grid, paths)
                self._rows, self.meta = open_catalogue(paths, hdu="data"), _qp_record(paths[0])
                self._medians = open_catalogue(paths, hdu="ancil") if self.meta else None
            except (KeyError, IndexError, OSError, ValueError) as error:
                raise AgnzError(f"cannot read {path} as a p(z) file of qp's type interp: {error}") from None
            if any(not np.array_equal(grid, self._grid) for grid in others):
                raise AgnzError(f"the files of {path} have different redshift grids; read them separately")
        else:
            self._rows = open_catalogue(paths)
            self.meta = self._rows.meta
            if "levels" not in self.meta:
                raise AgnzError(f"{path} is not a p(z) file; `agnz predict --pdf FILE` writes one")
        if self.meta.get("pdf_format", 0) > PDF_FORMAT:
            raise AgnzError(f"{path} was written by a newer agnz; upgrade to read it")
        self.n_rows = self._rows.n_rows

    def chunks(self, rows: int) -> Iterator[pa.Table]:
        if self._medians is None:
            return self._rows.chunks(rows)
        pairs = zip(self._rows.chunks(rows), self._medians.chunks(rows, ["z_median"]), strict=True)
        return (table.append_column("z_median", medians[0]) for table, medians in pairs)

    def decode(self, chunk: pa.Table) -> QuantilePDF:
        if self._grid is not None:
            return QuantilePDF.from_grid(self._grid, floats(chunk["yvals"]))
        low, high = self.meta["z_range"]
        return QuantilePDF(floats(chunk["z_quantiles"]), levels=self.meta["levels"], z_min=low, z_max=high)


def read_pdf(path: PathLike) -> RedshiftPDF:
    """Every p(z) of a file, in the compact form. A row with no answer has NaN throughout.

    Parameters
    ----------
    path
        A p(z) file or directory that agnz wrote, or any qp ensemble of type "interp".
    """
    file = PdfFile(path)
    return RedshiftPDF.concatenate(list(map_chunks(file.decode, file.chunks(CHUNK_ROWS))))


def write_pdf(
    prediction: Prediction, path: PathLike, *, step: float | None = None, overwrite: bool = False
) -> None:
    """Save a prediction's p(z), as `agnz predict --pdf` does. A row with no answer is saved as NaN.

    Parameters
    ----------
    prediction
        From `Model.predict`.
    path
        Ending in .parquet for the compact form, or in .hdf5 or .fits for a qp ensemble.
    step
        The spacing of a qp ensemble's grid.
    overwrite
        Whether an existing file may be replaced.
    """
    storage = PdfStorage.choose(Path(path).suffix, prediction.meta["z_range"], step)
    with atomic_path(path, overwrite=overwrite) as draft, storage.writer(draft, prediction.meta) as write:
        for chunk in map_chunks(storage.encode, prediction.chunks(CHUNK_ROWS)):
            write(chunk)
