"""A catalogue behind a TAP service: the rows in the cones are fetched, and then matched like a file.

Every word of a query is written here or was given by the service itself; the user only picks among them.
"""

import hashlib
import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from agnz.core.arrays import Floats
from agnz.core.columns import from_numpy
from agnz.core.errors import AgnzError
from agnz.core.files import atomic_path, cache_directory
from agnz.crossmatch.cones import Cones
from agnz.crossmatch.options import MatchOptions, Progress
from agnz.crossmatch.reference import InMemory, LocalReference, find_reference_positions
from agnz.crossmatch.tap import UPLOAD_NAME, CutOffError, TapClient


@dataclass(frozen=True)
class Preset:
    """A table at a service, and the columns that are fetched unless --keep says otherwise."""

    url: str
    table: str
    columns: str
    template: str


_JOIN = (
    "SELECT {columns} FROM {table} AS t, {upload} AS u "
    "WHERE CONTAINS(POINT('ICRS', {ra}, {dec}), CIRCLE('ICRS', u.cone_ra, u.cone_dec, {radius})) = 1"
)
# IRSA's own form of the join leaves the upload out of FROM.
_IRSA_JOIN = (
    "SELECT {columns} FROM {table} AS t "
    "WHERE CONTAINS(POINT(ra, dec), CIRCLE({upload}.cone_ra, {upload}.cone_dec, {radius})) = 1"
)
_IRSA = "https://irsa.ipac.caltech.edu/TAP"
_CDS = "https://tapvizier.cds.unistra.fr/TAPVizieR/tap"
PRESETS = {
    "allwise": Preset(
        _IRSA,
        "allwise_p3as_psd",
        "designation ra dec w1mpro w1sigmpro w2mpro w2sigmpro w3mpro w3sigmpro w4mpro w4sigmpro "
        "ph_qual cc_flags ext_flg",
        _IRSA_JOIN,
    ),
    "catwise": Preset(
        _IRSA,
        "catwise_2020",
        "source_name ra dec w1mpro w1sigmpro w2mpro w2sigmpro cc_flags ab_flags",
        _IRSA_JOIN,
    ),
    "allwise-cds": Preset(
        _CDS,
        '"II/328/allwise"',
        "AllWISE RAJ2000 DEJ2000 W1mag e_W1mag W2mag e_W2mag W3mag e_W3mag W4mag e_W4mag qph ccf ex",
        _JOIN,
    ),
    "catwise-cds": Preset(
        _CDS,
        '"II/365/catwise"',
        "Name RA_ICRS DE_ICRS W1mproPM e_W1mproPM W2mproPM e_W2mproPM ccf abf",
        _JOIN,
    ),
}

# Part of every key, so that chunks in another layout are never read.
_CACHE_VERSION = 1
_CACHE_SECONDS = 30 * 86_400
_PLAIN_NAME = r"[A-Za-z][A-Za-z0-9_]*"
_TABLE_NAME = rf'(?:{_PLAIN_NAME}|"[^"\n]+")(?:\.(?:{_PLAIN_NAME}|"[^"\n]+")){{0,2}}'
# One query has one radius, which lets the service use its index; radii are rounded up to these steps.
_SMALLEST_RADIUS, _RADIUS_STEP = 15.0, 2 ** (1 / 3)


def names_archive(against: object) -> bool:
    """Only a name or an address given as text, and not a file of that name, leads to an upload."""
    return (
        isinstance(against, str)
        and (against.lower() in PRESETS or against.lower().startswith(("http://", "https://")))
        and not os.path.lexists(against)
    )


def _delimited(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _column(name: str) -> str:
    return "t." + (name if re.fullmatch(_PLAIN_NAME, name) else _delimited(name))


class Archive:
    def __init__(self, address: str, options: MatchOptions, progress: Progress) -> None:
        preset = PRESETS.get(address.lower())
        self._client = TapClient(
            preset.url if preset else address, timeout=options.timeout, retries=options.retries
        )
        self._options, self._progress = options, progress
        self._cache = Path(options.cache) if options.cache else cache_directory("archives")
        self._cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._table = preset.table if preset else self._listed_table(options.table)
        self.name = f"{self._table} at {self._client.name}"
        self._empty = self._ask(f"SELECT TOP 1 * FROM {self._table}").slice(0, 0)
        self._selection, self._template = "t.*", preset.template if preset else _JOIN
        self.positions = find_reference_positions(self._empty.schema, options)
        if preset:
            wanted = [*preset.columns.split(), *(options.keep or []), options.magnitude or ""]
            wanted = [name.lower() for name in [*wanted, self.positions.ra, self.positions.dec]]
            self._empty = self._empty.select([n for n in self._empty.schema.names if n.lower() in wanted])
            self._selection = ", ".join(map(_column, self._empty.schema.names))
        self.schema = self._empty.schema

    def _listed_table(self, wanted: str | None) -> str:
        """The service's own spelling of a table's name."""
        names = [str(name) for name in self._ask("SELECT table_name FROM TAP_SCHEMA.tables")[0].to_pylist()]
        for name in names:
            if wanted and name.replace('"', "").lower() == wanted.replace('"', "").lower():
                return name if re.fullmatch(_TABLE_NAME, name) else _delimited(name)
        listing = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
        problem = f"has no table {wanted!r}" if wanted else "needs a table's name"
        raise AgnzError(f"{self._client.name} {problem}; give --table one of: {listing}")

    def _path(self, adql: str, *positions: Floats) -> Path:
        question = f"{_CACHE_VERSION}\n{self._client.name}\n{adql}\n".encode()
        return (
            self._cache / hashlib.sha256(b"".join([question, *(p.tobytes() for p in positions)])).hexdigest()
        )

    def _ask(self, adql: str, positions: tuple[Floats, Floats] | None = None) -> pa.Table:
        """An answer from the cache, or else from the service and into the cache."""
        import pyarrow.parquet as pq

        path = self._path(adql, *positions or ()).with_suffix(".parquet")
        # What a table holds is asked afresh, so that a new table or column shows at once.
        if positions is None:
            return self._client.query(adql)
        if path.exists() and time.time() - path.stat().st_mtime < _CACHE_SECONDS:
            try:
                return pq.ParquetFile(path).read()
            except pa.ArrowInvalid, OSError:
                path.unlink()
        answer = self._client.query(adql, positions)
        with atomic_path(path, overwrite=True) as draft:
            pq.write_table(answer, draft)
        return answer

    def _fetch(self, adql: str, ra: Floats, dec: Floats, advance: Callable[[int], None]) -> list[pa.Table]:
        """The answer for these positions, or for each half of them if it is cut off."""
        too_large = self._path(adql, ra, dec).with_suffix(".split")
        if not too_large.exists():
            try:
                answer = self._ask(adql, (ra, dec))
                advance(len(ra))
                return [answer]
            except CutOffError:
                if len(ra) == 1:
                    raise
                too_large.touch()
        halves = slice(len(ra) // 2), slice(len(ra) // 2, None)
        return [answer for half in halves for answer in self._fetch(adql, ra[half], dec[half], advance)]

    def around(self, cones: Cones) -> LocalReference:
        """A local catalogue that holds every row in the cones, once each and sorted by position."""
        steps = np.ceil(np.log(cones.radius / _SMALLEST_RADIUS) / np.log(_RADIUS_STEP))
        answers = []
        with self._progress(f"Asking {self._client.name}", len(cones)) as advance:
            for step in np.unique(steps):
                adql = self._template.format(
                    columns=self._selection,
                    table=self._table,
                    upload=f"TAP_UPLOAD.{UPLOAD_NAME}",
                    ra=_column(self.positions.ra),
                    dec=_column(self.positions.dec),
                    radius=f"{(_SMALLEST_RADIUS * _RADIUS_STEP**step + 0.01) / 3600:.8f}",
                )
                rows = np.flatnonzero(steps == step)
                for start in range(0, len(rows), self._options.chunk_rows):
                    chunk = rows[start : start + self._options.chunk_rows]
                    answers += self._fetch(adql, cones.ra[chunk], cones.dec[chunk], advance)
        filled = [answer for answer in answers if len(answer)] or [self._empty]
        table = pa.concat_tables(filled, promote_options="permissive")
        ra, dec = self.positions.read(table)
        table = table.take(from_numpy(np.unique(ra + 1j * dec, return_index=True)[1]))
        return LocalReference(InMemory(table), self.positions, self.name, self._progress)
