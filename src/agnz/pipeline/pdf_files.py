"""Files of p(z): a qp ensemble on a grid (.hdf5, .fits), or compact quantiles (.parquet)."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from agnz.catalogue import open_catalogue, open_writer
from agnz.catalogue.discovery import find_files
from agnz.catalogue.editing import regroup
from agnz.catalogue.formats import input_format
from agnz.core.arrays import Floats
from agnz.core.columns import floats, make_table
from agnz.core.errors import AgnzError, require
from agnz.core.files import PathLike, atomic_path
from agnz.models.prediction import Prediction
from agnz.models.predictor import CHUNK_ROWS
from agnz.pipeline import qp_files
from agnz.pipeline.manifest import require_finished
from agnz.pipeline.rows import map_chunks
from agnz.redshift import QuantilePDF, RedshiftPDF
from agnz.redshift.quantiles import LEVELS

PDF_FORMAT = 1
DEFAULT_STEP = 0.01
MOST_GRID_POINTS = 3001
_GRID_BLOCK_ROWS = 512
_COMPACT = (".parquet", ".pq")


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
        raise AgnzError(f"--pdf-step must lie between {finest:.3g} and {high - low:g} here, not {step:g}")
    return np.linspace(low, high, int(np.ceil((high - low) / step - 1e-6)) + 1)


def row_summaries(prediction: Prediction) -> dict[str, Any]:
    """What is stored beside each p(z). The median lets a reader check that rows still match the result's."""
    table = prediction.arrow
    return {"z_median": table["z_median"], "zmode": table["z_peak"], "quality_flags": table["quality_flags"]}


@dataclass(frozen=True)
class PdfLayout:
    """How p(z) is stored: on `grid`, or as quantiles if that is None."""

    suffix: str
    grid: Floats | None

    @classmethod
    def choose(cls, suffix: str, z_range: tuple[float, float] | None, step: float | None) -> PdfLayout:
        suffix = suffix.lower()
        if z_range is None:
            raise AgnzError("this model has no p(z) to write; drop --pdf, or use xdqsoz or quasar")
        if suffix in _COMPACT:
            if step is not None:
                raise AgnzError(
                    "--pdf-step sets the grid of a .hdf5 or .fits file; the compact form has none"
                )
            return cls(suffix, None)
        if suffix not in (".hdf5", ".fits"):
            raise AgnzError("the name after --pdf must end in .parquet (compact), or .hdf5 or .fits (for qp)")
        if suffix == ".hdf5":
            require("h5py", "qp")
        return cls(suffix, redshift_grid(z_range, step))

    def encode(self, prediction: Prediction) -> pa.Table:
        assert prediction.pdf is not None
        columns = row_summaries(prediction)
        if self.grid is None:
            columns["z_quantiles"] = QuantilePDF.from_pdf(prediction.pdf).quantiles
        else:
            columns["yvals"] = density_on_grid(prediction.pdf, self.grid)
        return make_table({name: (data, None, None) for name, data in columns.items()})

    @contextmanager
    def writer(self, draft: Path, meta: dict[str, Any]) -> Iterator[qp_files.Write]:
        """Yield a function that appends what `encode` returns, to be called at least once."""
        meta = {**meta, "pdf_format": PDF_FORMAT}
        if self.grid is None:
            with open_writer(draft, meta={**meta, "levels": LEVELS.tolist()}, format="parquet") as table:
                yield table.write
        else:
            open_qp = qp_files.write_hdf5 if self.suffix == ".hdf5" else qp_files.write_fits
            with open_qp(draft, self.grid, meta) as write:
                yield write


class PdfFile:
    """A p(z) file, or a directory of parts. `decode` turns each of its `chunks` into a batch of p(z)."""

    def __init__(self, path: PathLike) -> None:
        self.path = path
        paths = find_files([path], None)
        require_finished(paths)
        kind = input_format(paths[0])
        self._parts: list[Any]
        if kind in ("fits", "hdf5"):
            self._parts = [
                qp_files.Hdf5File(one) if kind == "hdf5" else qp_files.FitsFile(one) for one in paths
            ]
            self._grid = self._parts[0].grid
            if any(not np.array_equal(part.grid, self._grid) for part in self._parts):
                raise AgnzError(f"the files of {path} have different redshift grids; read them separately")
        else:
            self._parts, self._grid = [open_catalogue(paths)], None
            if "levels" not in self._parts[0].meta:
                raise AgnzError(f"{path} is not a p(z) file; `agnz predict --pdf FILE` writes one")
        self.meta: dict[str, Any] = self._parts[0].meta
        if self.meta.get("pdf_format", 0) > PDF_FORMAT:
            raise AgnzError(f"{path} was written by a newer agnz; upgrade to read it")
        self.n_rows: int = sum(part.n_rows for part in self._parts)

    def chunks(self, rows: int) -> Iterator[pa.Table]:
        if len(self._parts) == 1:
            return self._parts[0].chunks(rows)
        return regroup(chain.from_iterable(part.chunks(rows) for part in self._parts), rows)

    def decode(self, chunk: pa.Table) -> QuantilePDF:
        if self._grid is not None:
            return QuantilePDF.from_grid(self._grid, floats(chunk["yvals"]))
        low, high = self.meta["z_range"]
        return QuantilePDF(floats(chunk["z_quantiles"]), levels=self.meta["levels"], z_min=low, z_max=high)


def read_pdf(path: PathLike) -> RedshiftPDF:
    """Every p(z) of a file that `--pdf` wrote, or of any qp "interp" ensemble, in the compact form."""
    file = PdfFile(path)
    return RedshiftPDF.concatenate(list(map_chunks(file.decode, file.chunks(CHUNK_ROWS))))


def write_pdf(
    prediction: Prediction, path: PathLike, *, step: float | None = None, overwrite: bool = False
) -> None:
    """Save a prediction's p(z) as `--pdf` does. `step` is the spacing of a qp file's grid."""
    layout = PdfLayout.choose(Path(path).suffix, prediction.meta["z_range"], step)
    with atomic_path(path, overwrite=overwrite) as draft, layout.writer(draft, prediction.meta) as write:
        for chunk in map_chunks(layout.encode, prediction.chunks(CHUNK_ROWS)):
            write(chunk)
