"""Where an analysis puts the rows that it makes: in a file, or in memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from agnz.analysis.run import Run
from agnz.catalogue import open_writer, to_astropy
from agnz.core.errors import AgnzError
from agnz.core.files import PathLike

if TYPE_CHECKING:
    from astropy.table import Table


@dataclass(frozen=True)
class TabularResult:
    #: None where the rows went to a file.
    arrow: pa.Table | None = field(repr=False, kw_only=True)

    @property
    def table(self) -> Table:
        if self.arrow is None:
            raise AgnzError("the rows were not kept in memory; read them from the output file")
        return to_astropy(self.arrow)


class RowSink:
    def __init__(self, write: Callable[[pa.Table], Any] | None = None) -> None:
        self._kept: list[pa.Table] = []
        self.write = write or self._kept.append

    def table(self) -> pa.Table | None:
        return pa.concat_tables(self._kept) if self._kept else None


@contextmanager
def row_sink(output: PathLike | None, *, overwrite: bool, run: Run, wanted: bool) -> Iterator[RowSink]:
    """Rows go to `output`, which appears only on success; with none, they are kept if `wanted`."""
    if output is None:
        yield RowSink(None if wanted else lambda table: None)
        return
    run.protect_inputs(output)
    with open_writer(output, overwrite=overwrite, meta=run.meta) as writer:
        yield RowSink(writer.write)
